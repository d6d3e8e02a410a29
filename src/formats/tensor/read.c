/* Reads tiles of a tensor from its file. */
#include "formats/tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"
#include "formats/tensor/convert.h"
#include "formats/tensor/crc.h"
#include "formats/tensor/npy.h"
#include "formats/tensor/slabs.h"
#include "formats/tensor/stream.h"

/* A gap shorter than a page is read and not skipped, since the disk delivers it anyway. */
enum { GAP_BYTES = 4096 };

static bool has_type(const sm_tensor *tensor, sm_type type)
{
    return tensor->untyped ? sm_npy_is_untyped(type) : tensor->shape.type == type;
}

sm_status sm_tensor_check(const sm_tensor *tensor, const sm_shape *shape, const char *role,
                          sm_error *err)
{
    sm_loc at = {.file = tensor->place};
    if (tensor->flaw)
        return sm_fail(err, SM_BAD_INPUT, at, "%s", tensor->flaw);
    bool same_dims = sm_shape_same_dims(&tensor->shape, shape);
    bool converts = !tensor->untyped && sm_can_convert(&tensor->shape, shape->type);
    if (same_dims && (has_type(tensor, shape->type) || converts))
        return SM_OK;
    sm_text found = sm_shape_text(&tensor->shape);
    return sm_fail(err, SM_BAD_INPUT, at, "wrong %s: this is %s%s, but %s is %s",
                   same_dims ? "type" : "shape", tensor->untyped ? "V1" : "",
                   tensor->untyped ? strchr(found.text, '[') : found.text, role,
                   sm_shape_text(shape).text);
}

typedef struct {
    sm_tensor_stream stream;
    sm_shape shape; /* row-major, and of the type that is in the file */
    sm_type wanted;
    char *buffer, *spare;
    char *converted; /* a slab in the wanted type, if that is not the file's */
    bool rounded;
} reader;

/* A column-major tensor is the row-major one with its dimensions reversed. */
static sm_view in_file_order(const sm_tensor *tensor, const sm_view *view)
{
    sm_view turned = *view;
    for (int d = 0, rank = view->box.rank; tensor->column_major && d < rank; d++) {
        turned.box.span[d] = view->box.span[rank - 1 - d];
        turned.stride[d] = view->stride[rank - 1 - d];
    }
    return turned;
}

static uint32_t crc_share(const reader *r, const sm_slab *slab)
{
    sm_view own = slab->view;
    if (sm_box_elements(&own.box) * sm_type_size(own.type) < slab->size) {
        /* The gaps belong to other tiles, and count as zeros. */
        own.data = memset(r->spare, 0, (size_t)slab->size);
        sm_view_copy(&own, &slab->view);
    }
    int64_t after = sm_shape_bytes(&r->shape) - slab->offset - slab->size;
    return r->stream.tensor->in_checkpoint ? sm_crc32c_share(own.data, slab->size, after)
                                           : sm_crc_share(own.data, slab->size, after);
}

/* Converts the slab's elements to the wanted type, in the form that they have in memory. */
static sm_status decode(reader *r, sm_slab *slab, sm_error *err)
{
    const sm_tensor *tensor = r->stream.tensor;
    sm_loc at = {.file = tensor->place};
    sm_type stored = r->shape.type;
    const char *invalid = sm_npy_find_invalid(stored, r->buffer, slab->size);
    if (invalid)
        return sm_fail(err, SM_BAD_INPUT, at,
                       "the byte 0x%02x is no %s; the file holds another type of one byte",
                       (unsigned char)*invalid, sm_type_name(stored));
    sm_npy_decode(stored, tensor->big_endian, r->buffer, slab->size);
    if (stored == r->wanted)
        return SM_OK;
    int64_t size = sm_type_size(stored), count = slab->size / size;
    int64_t done = sm_convert(r->wanted, r->converted, stored, r->buffer, count, &r->rounded);
    if (done < count && sm_type_kind(stored) == SM_KIND_COMPLEX)
        return sm_fail(err, SM_BAD_INPUT, at, "a real or imaginary part does not fit %s",
                       sm_type_name(r->wanted));
    if (done < count)
        return sm_fail(err, SM_BAD_INPUT, at, "the value %.*g does not fit %s",
                       sm_type_is_integer(stored) ? 20 : 9,
                       sm_scalar_real(stored, r->buffer + done * size), sm_type_name(r->wanted));
    slab->view.type = r->wanted;
    slab->view.data = r->converted;
    return SM_OK;
}

/* Reads a box, and gives each tile its part of it. `checksum` may be NULL. */
static sm_status read_box(reader *r, const sm_box *box, const sm_view *tiles, int count,
                          sm_read_checksum *checksum, sm_error *err)
{
    const sm_tensor *tensor = r->stream.tensor;
    sm_slabs slabs = sm_slabs_of(&r->shape, box, GAP_BYTES, r->buffer);
    for (sm_slab slab; sm_slabs_next(&slabs, &slab);) {
        SM_TRY(sm_tensor_stream_read(&r->stream, tensor->data_offset + slab.offset, r->buffer,
                                     slab.size, err));
        if (checksum) {
            checksum->offset = slab.offset;
            checksum->bytes += sm_box_elements(&slab.view.box) * sm_type_size(r->shape.type);
            checksum->crc_share ^= crc_share(r, &slab);
        }
        SM_TRY(decode(r, &slab, err));
        for (int i = 0; i < count; i++)
            sm_copy_overlap(&tiles[i], &slab.view);
    }
    return SM_OK;
}

static sm_status read_whole(reader *r, const sm_view *tiles, int count, sm_error *err)
{
    const sm_tensor *tensor = r->stream.tensor;
    /* The header is read too, since a member's CRC is summed from its start. */
    for (int64_t at = 0; tensor->archive && at < tensor->data_offset; at += SM_SLAB_BYTES)
        SM_TRY(sm_tensor_stream_read(&r->stream, at, r->buffer,
                                     sm_min(tensor->data_offset - at, SM_SLAB_BYTES), err));
    sm_box whole = sm_box_whole(&r->shape);
    SM_TRY(read_box(r, &whole, tiles, count, NULL, err));
    return sm_tensor_stream_finish(&r->stream, err);
}

static int first_with_same_box(const sm_view *tiles, int index)
{
    int first = 0;
    while (!sm_box_equal(&tiles[first].box, &tiles[index].box))
        first++;
    return first;
}

static bool has_crc(const sm_tensor *tensor)
{
    return tensor->archive || tensor->in_checkpoint || tensor->has_own_crc;
}

static sm_status open_reader(sm_arena *arena, const sm_tensor *tensor, sm_type type, reader *r,
                             sm_error *err)
{
    size_t bytes = (size_t)sm_min(tensor->size, SM_SLAB_BYTES);
    *r = (reader){.shape = tensor->shape,
                  .wanted = type,
                  .buffer = sm_alloc(arena, bytes, 1),
                  .spare = has_crc(tensor) ? sm_alloc(arena, bytes, 1) : NULL};
    if (has_type(tensor, type))
        r->shape.type = type;
    else
        r->converted = sm_alloc(arena, bytes / (size_t)sm_type_size(r->shape.type),
                                (size_t)sm_type_size(type));
    for (int d = 0; tensor->column_major && d < r->shape.rank; d++)
        r->shape.dim[d] = tensor->shape.dim[r->shape.rank - 1 - d];
    return sm_tensor_stream_open(arena, tensor, &r->stream, err);
}

/* Reads each tile by itself, and copies those with equal boxes. `checksums` may be NULL. */
static sm_status read_each(reader *r, const sm_view *tiles, int count, sm_read_checksum *checksums,
                           sm_error *err)
{
    for (int i = 0; i < count; i++) {
        int first = first_with_same_box(tiles, i);
        if (first < i)
            sm_copy_overlap(&tiles[i], &tiles[first]);
        else
            SM_TRY(read_box(r, &tiles[i].box, &tiles[i], 1, checksums ? &checksums[i] : NULL, err));
    }
    return SM_OK;
}

static sm_status read_tiles(sm_arena *scratch, const sm_tensor *tensor, const sm_view *given,
                            int count, sm_read_checksum *checksums, sm_error *err)
{
    reader r;
    SM_TRY(open_reader(scratch, tensor, given->type, &r, err));
    sm_view *tiles = SM_NEW(scratch, sm_view, count);
    int64_t wanted = 0;
    for (int i = 0; i < count; i++) {
        tiles[i] = in_file_order(tensor, &given[i]);
        wanted += first_with_same_box(tiles, i) == i ? sm_box_elements(&tiles[i].box) : 0;
    }
    bool needs_receipts = has_crc(tensor) && !tensor->archive; /* libzip checks whole members */
    if (tensor->compressed || (wanted == sm_shape_elements(&r.shape) && !needs_receipts))
        SM_TRY(read_whole(&r, tiles, count, err));
    else
        SM_TRY(read_each(&r, tiles, count, has_crc(tensor) ? checksums : NULL, err));
    checksums->rounded = r.rounded;
    return SM_OK;
}

/* Gives `status`, unless the file has changed. A change explains any other failure, and makes a
 * success untrustworthy. */
static sm_status finish_reading(const sm_tensor *tensor, sm_status status, sm_error *err)
{
    SM_TRY(sm_tensor_check_unchanged(tensor, err));
    return status;
}

sm_status sm_tensor_read(sm_arena *arena, const sm_tensor *tensor, const sm_view *tiles, int count,
                         sm_read_checksum *checksums, sm_error *err)
{
    if (count == 0)
        return SM_OK;
    memset(checksums, 0, (size_t)count * sizeof *checksums);
    sm_arena *scratch = sm_arena_child(arena);
    sm_status status = read_tiles(scratch, tensor, tiles, count, checksums, err);
    sm_arena_destroy(scratch);
    return finish_reading(tensor, status, err);
}

static int by_offset(const void *a, const void *b)
{
    const sm_read_checksum *x = a, *y = b;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

sm_status sm_tensor_verify(const sm_tensor *tensor, sm_read_checksum *checksums, int count,
                           sm_error *err)
{
    qsort(checksums, (size_t)count, sizeof *checksums, by_offset);
    int64_t covered = 0, previous = -1;
    uint32_t shares = tensor->header_crc_share;
    for (int i = 0; i < count; i++) {
        if (checksums[i].bytes == 0 || checksums[i].offset == previous) /* a copy of a tile */
            continue;
        previous = checksums[i].offset;
        covered += checksums[i].bytes;
        shares ^= checksums[i].crc_share;
    }
    int64_t size = tensor->archive ? tensor->size : covered;
    uint32_t crc =
        tensor->in_checkpoint ? sm_crc32c_of_shares(shares, size) : sm_crc_of_shares(shares, size);
    if (covered == 0 || covered != sm_shape_bytes(&tensor->shape) || crc == tensor->crc)
        return SM_OK;
    return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = tensor->place},
                   "the data is damaged (CRC error)");
}

static sm_status scan_part(sm_arena *scratch, const sm_tensor *tensor, sm_type type, int part,
                           int parts, sm_read_checksum *checksum, sm_error *err)
{
    reader r;
    SM_TRY(open_reader(scratch, tensor, type, &r, err));
    sm_box box = sm_box_whole(&r.shape);
    box.span[0] = sm_span_tile(r.shape.dim[0], parts, part);
    if (!tensor->compressed)
        SM_TRY(read_box(&r, &box, NULL, 0, has_crc(tensor) ? checksum : NULL, err));
    else if (part == 0)
        SM_TRY(read_whole(&r, NULL, 0, err));
    checksum->rounded = r.rounded;
    return SM_OK;
}

sm_status sm_tensor_scan(sm_arena *arena, const sm_tensor *tensor, sm_type type, int part,
                         int parts, sm_read_checksum *checksum, sm_error *err)
{
    *checksum = (sm_read_checksum){0};
    bool always_fits = has_type(tensor, type) && (sm_type_bits(type) >= 8 || type == SM_PRED);
    if (!has_crc(tensor) && always_fits)
        return SM_OK;
    sm_arena *scratch = sm_arena_child(arena);
    sm_status status = scan_part(scratch, tensor, type, part, parts, checksum, err);
    sm_arena_destroy(scratch);
    return finish_reading(tensor, status, err);
}

struct sm_stack_reader {
    sm_arena *arena;
    sm_arena *opened; /* the reader's arena; NULL until the first row is read */
    reader reader;
    const sm_tensor *tensor;
    sm_view *tiles; /* in file order, with a dimension for the row */
    int count;
    int64_t latest; /* the row that was read last */
};

sm_stack_reader *sm_stack_reader_create(sm_arena *arena, const sm_tensor *tensor,
                                        const sm_view *tiles, int count)
{
    sm_stack_reader rows = {
        .arena = arena, .tensor = tensor, .tiles = SM_NEW(arena, sm_view, count), .count = count};
    for (int i = 0; i < count; i++) {
        sm_view raised = tiles[i];
        raised.box = (sm_box){.rank = tensor->shape.rank};
        raised.stride[0] = 0;
        for (int d = 1; d < raised.box.rank; d++) {
            raised.box.span[d] = tiles[i].box.span[d - 1];
            raised.stride[d] = tiles[i].stride[d - 1];
        }
        rows.tiles[i] = in_file_order(tensor, &raised);
    }
    return SM_COPY(arena, &rows, 1);
}

static sm_status read_row(sm_stack_reader *rows, int64_t row, sm_error *err)
{
    const sm_tensor *tensor = rows->tensor;
    reader *r = &rows->reader;
    bool is_behind = tensor->compressed && (row <= rows->latest || tensor->column_major);
    if (!rows->opened || is_behind) {
        sm_arena_destroy(rows->opened);
        rows->opened = sm_arena_child(rows->arena);
        SM_TRY(open_reader(rows->opened, tensor, rows->tiles->type, r, err));
    }
    rows->latest = row;
    int along = tensor->column_major ? tensor->shape.rank - 1 : 0;
    sm_box whole_row = sm_box_whole(&r->shape);
    whole_row.span[along] = (sm_span){row, row + 1};
    for (int i = 0; i < rows->count; i++)
        rows->tiles[i].box.span[along] = whole_row.span[along];
    return tensor->compressed ? read_box(r, &whole_row, rows->tiles, rows->count, NULL, err)
                              : read_each(r, rows->tiles, rows->count, NULL, err);
}

sm_status sm_stack_reader_read(sm_stack_reader *rows, int64_t row, sm_error *err)
{
    return rows->count ? finish_reading(rows->tensor, read_row(rows, row, err), err) : SM_OK;
}
