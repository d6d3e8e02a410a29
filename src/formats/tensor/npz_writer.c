/* Writes .npz files. libzip cannot leave room for bytes that others write, so the few records of
 * PKWARE's APPNOTE.TXT are made here: always in their ZIP64 form, so that large files take the same
 * path as small ones, and with a fixed date, so that equal results give equal files. */
#include "formats/tensor/npz_writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "formats/tensor/crc.h"
#include "formats/tensor/npy.h"

enum {
    LOCAL_HEADER = 0x04034b50,
    CENTRAL_HEADER = 0x02014b50,
    ZIP64_END = 0x06064b50,
    ZIP64_LOCATOR = 0x07064b50,
    END = 0x06054b50,
    ZIP64_VERSION = 45,
    ZIP64_FIELD = 1,
    MADE_ON_UNIX = 3 << 8,
    REGULAR_FILE_MODE = 0100644,
    FIRST_OF_1980 = 1 << 5 | 1,
    SEE_ZIP64 = -1 /* all ones, in a field of any width */
};

struct sm_npz_member {
    const char *name;
    sm_shape shape;
    sm_bytes npy_header;
    int64_t offset, data_offset; /* of its local header and of its elements */
};

typedef struct sm_npz_member npz_member;

typedef struct {
    char bytes[128];
    int size;
} record;

static void put(record *r, int width, int64_t value)
{
    for (int i = 0; i < width; i++)
        r->bytes[r->size++] = (char)((uint64_t)value >> 8 * i);
}

static int64_t member_size(const npz_member *m)
{
    return (int64_t)m->npy_header.size + sm_shape_bytes(&m->shape);
}

static record member_record(const npz_member *m, uint32_t crc, bool central)
{
    int zip64_bytes = central ? 24 : 16;
    record r = {0};
    put(&r, 4, central ? CENTRAL_HEADER : LOCAL_HEADER);
    if (central)
        put(&r, 2, MADE_ON_UNIX | ZIP64_VERSION);
    put(&r, 2, ZIP64_VERSION);
    put(&r, 6, 0); /* no flags, stored, at midnight */
    put(&r, 2, FIRST_OF_1980);
    put(&r, 4, crc);
    put(&r, 8, SEE_ZIP64); /* the sizes, packed and unpacked */
    put(&r, 2, (int64_t)strlen(m->name));
    put(&r, 2, 4 + zip64_bytes);
    if (central) {
        put(&r, 8, 0); /* no comment, first disk, binary, no DOS attributes */
        put(&r, 2, REGULAR_FILE_MODE);
        put(&r, 4, SEE_ZIP64); /* the local header's offset */
    }
    for (const char *c = m->name; *c; c++)
        put(&r, 1, *c);
    put(&r, 2, ZIP64_FIELD);
    put(&r, 2, zip64_bytes);
    put(&r, 8, member_size(m));
    put(&r, 8, member_size(m));
    if (central)
        put(&r, 8, m->offset);
    return r;
}

static record end_records(int count, int64_t directory_offset, int64_t directory_size)
{
    record r = {0};
    if (count > 0) { /* NumPy knows an empty archive only by an END record at its start */
        put(&r, 4, ZIP64_END);
        put(&r, 8, 44); /* the size of the rest of this record */
        put(&r, 2, MADE_ON_UNIX | ZIP64_VERSION);
        put(&r, 2, ZIP64_VERSION);
        put(&r, 8, 0); /* disk numbers */
        put(&r, 8, count);
        put(&r, 8, count);
        put(&r, 8, directory_size);
        put(&r, 8, directory_offset);

        put(&r, 4, ZIP64_LOCATOR);
        put(&r, 4, 0); /* its disk */
        put(&r, 8, directory_offset + directory_size);
        put(&r, 4, 1); /* disks in all */
    }
    put(&r, 4, END);
    put(&r, 4, 0); /* disk numbers */
    put(&r, 2, sm_min(count, UINT16_MAX));
    put(&r, 2, sm_min(count, UINT16_MAX));
    put(&r, 4, sm_min(directory_size, UINT32_MAX));
    put(&r, 4, sm_min(directory_offset, UINT32_MAX));
    put(&r, 2, 0); /* no comment */
    return r;
}

sm_npz_writer sm_npz_writer_create(sm_arena *arena, const sm_shape *shapes, int count)
{
    sm_npz_writer writer = {.descriptor = -1,
                            .crc_shares = SM_NEW(arena, uint32_t, count),
                            .buffer = sm_alloc(arena, SM_SLAB_BYTES, 1),
                            .members = SM_NEW(arena, npz_member, count),
                            .count = count};
    for (int i = 0; i < count; i++) {
        npz_member *m = &writer.members[i];
        *m = (npz_member){.name = sm_format(arena, "arr_%d.npy", i),
                          .shape = shapes[i],
                          .npy_header = sm_npy_header(arena, &shapes[i]),
                          .offset = writer.directory_offset};
        m->data_offset = m->offset + member_record(m, 0, false).size + (int64_t)m->npy_header.size;
        writer.directory_offset = m->data_offset + sm_shape_bytes(&m->shape);
    }
    return writer;
}

static void write_at(sm_npz_writer *writer, int64_t offset, const char *bytes, int64_t size)
{
    for (int64_t done = 0; done < size && writer->descriptor >= 0 && !writer->cause;) {
        size_t left = (size_t)(size - done);
        ssize_t written = writer->in_order
                              ? write(writer->descriptor, bytes + done, left)
                              : pwrite(writer->descriptor, bytes + done, left, offset + done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            writer->cause = errno;
    }
}

void sm_npz_write_slab(sm_npz_writer *writer, int member, const sm_slab *slab)
{
    const npz_member *m = &writer->members[member];
    char *bytes = slab->view.data;
    sm_npy_encode(m->shape.type, bytes, slab->size);
    writer->crc_shares[member] ^=
        sm_crc_share(bytes, slab->size, sm_shape_bytes(&m->shape) - slab->offset - slab->size);
    write_at(writer, m->data_offset + slab->offset, bytes, slab->size);
}

void sm_npz_write_tile(sm_npz_writer *writer, int member, const sm_view *tile)
{
    sm_slabs slabs = sm_slabs_of(&writer->members[member].shape, &tile->box, 0, writer->buffer);
    for (sm_slab slab; !writer->cause && sm_slabs_next(&slabs, &slab);) {
        sm_copy_overlap(&slab.view, tile);
        sm_npz_write_slab(writer, member, &slab);
    }
}

static uint32_t member_crc(const sm_npz_writer *writer, int member)
{
    const npz_member *m = &writer->members[member];
    uint32_t header_share =
        sm_crc_share(m->npy_header.data, (int64_t)m->npy_header.size, sm_shape_bytes(&m->shape));
    return sm_crc_of_shares(header_share ^ writer->crc_shares[member], member_size(m));
}

void sm_npz_write_header(sm_npz_writer *writer, int member)
{
    const npz_member *m = &writer->members[member];
    record local = member_record(m, member_crc(writer, member), false);
    write_at(writer, m->offset, local.bytes, local.size);
    write_at(writer, m->offset + local.size, m->npy_header.data, (int64_t)m->npy_header.size);
}

void sm_npz_write_directory(sm_npz_writer *writer)
{
    int64_t start = writer->directory_offset, size = 0;
    for (int i = 0; i < writer->count; i++) {
        record entry = member_record(&writer->members[i], member_crc(writer, i), true);
        write_at(writer, start + size, entry.bytes, entry.size);
        size += entry.size;
    }
    record end = end_records(writer->count, start, size);
    write_at(writer, start + size, end.bytes, end.size);
}
