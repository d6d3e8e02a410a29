/* Reads the header of a .safetensors file. */
#include "formats/tensor/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/text/json.h"
#include "formats/tensor/match.h"
#include "formats/tensor/stream.h"

static const struct {
    const char *name;
    sm_type type;
} dtypes[] = {
    {"BOOL", SM_PRED},
    {"I8", SM_S8},
    {"I16", SM_S16},
    {"I32", SM_S32},
    {"I64", SM_S64},
    {"U8", SM_U8},
    {"U16", SM_U16},
    {"U32", SM_U32},
    {"U64", SM_U64},
    {"F8_E4M3", SM_F8E4M3FN},
    {"F8_E5M2", SM_F8E5M2},
    {"F8_E4M3FNUZ", SM_F8E4M3FNUZ},
    {"F8_E5M2FNUZ", SM_F8E5M2FNUZ},
    {"F8_E8M0", SM_F8E8M0FNU},
    {"F16", SM_F16},
    {"BF16", SM_BF16},
    {"F32", SM_F32},
    {"F64", SM_F64},
    {"C64", SM_C64},
};

const char *sm_safetensors_dtype(sm_type type)
{
    for (int i = 0; i < SM_COUNT(dtypes); i++)
        if (type == dtypes[i].type)
            return dtypes[i].name;
    return NULL;
}

static void set_type(sm_arena *arena, sm_tensor *tensor, const char *dtype)
{
    for (int i = 0; i < SM_COUNT(dtypes); i++)
        if (!strcmp(dtype, dtypes[i].name)) {
            tensor->shape.type = dtypes[i].type;
            return;
        }
    if (!sm_type_from_name(dtype, strlen(dtype), &tensor->shape.type))
        tensor->flaw = sm_format(arena, "the type %s is not supported", dtype);
}

/* Reads a tensor's shape. One that is well formed but beyond the limits sets tensor->flaw. */
static bool set_sizes(sm_arena *arena, sm_tensor *tensor, const json_t *sizes)
{
    sm_shape *shape = &tensor->shape;
    for (size_t d = 0; d < json_array_size(sizes); d++) {
        const json_t *size = json_array_get(sizes, d);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        if (d < SM_MAX_RANK)
            shape->dim[shape->rank++] = json_integer_value(size);
        else if (!tensor->flaw)
            tensor->flaw = sm_format(arena, "it has more than %d dimensions", SM_MAX_RANK);
    }
    if (!sm_shape_is_valid(shape)) {
        tensor->flaw = "the shape is too large, with " SM_TOO_MANY_ELEMENTS;
        shape->rank = 0;
    }
    return json_is_array(sizes);
}

/* Narrows `tensor` from all the bytes after the header to those that its entry names. */
static sm_status read_entry(sm_arena *arena, json_t *entry, sm_tensor *tensor, sm_error *err)
{
    sm_loc at = {.file = tensor->place};
    const char *dtype;
    json_t *sizes;
    json_int_t start, stop;
    /* The format's own library also takes the three fields as an array. */
    int failed = json_is_array(entry)
                     ? json_unpack(entry, "[so[II!]!]", &dtype, &sizes, &start, &stop)
                     : json_unpack(entry, "{ss so s[II!]}", "dtype", &dtype, "shape", &sizes,
                                   "data_offsets", &start, &stop);
    if (failed || !set_sizes(arena, tensor, sizes) || start < 0 || stop < start)
        return sm_fail(err, SM_BAD_INPUT, at,
                       "bad header: a tensor needs a dtype, a shape and two data_offsets");
    if (stop > tensor->size - tensor->data_offset)
        return sm_fail(err, SM_BAD_INPUT, at, "the data is cut off");
    set_type(arena, tensor, dtype);
    if (!tensor->flaw && stop - start != sm_shape_bytes(&tensor->shape))
        return sm_fail(err, SM_BAD_INPUT, at, "bad header: %s takes %" PRId64 " bytes, not %lld",
                       sm_shape_text(&tensor->shape).text, sm_shape_bytes(&tensor->shape),
                       stop - start);
    tensor->size = tensor->data_offset + stop;
    tensor->data_offset += start;
    return SM_OK;
}

bool sm_is_safetensors(const char *start)
{
    char first = start[SM_SAFETENSORS_PREFIX]; /* of JSON, after a length below 4 GiB */
    return !memcmp(start + 4, "\0\0\0\0", 4) && first && strchr("{ \t\r\n", first);
}

static sm_status read_header(sm_arena *arena, const sm_tensor *file, sm_bytes *out, sm_error *err)
{
    sm_loc at = {.file = file->place};
    sm_tensor_stream stream;
    char start[SM_SAFETENSORS_PREFIX + 1] = "";
    SM_TRY(sm_tensor_stream_open(arena, file, &stream, err));
    SM_TRY(sm_tensor_stream_read(&stream, 0, start, sm_min(sizeof start, file->size), err));
    if (!sm_is_safetensors(start))
        return sm_fail(err, SM_BAD_INPUT, at, "this is no .safetensors file");
    int64_t length;
    memcpy(&length, start, sizeof length);
    if (length > file->size - SM_SAFETENSORS_PREFIX)
        return sm_fail(err, SM_BAD_INPUT, at, "the header is cut off");
    if (length > SM_SAFETENSORS_MAX_HEADER)
        return sm_fail(err, SM_UNSUPPORTED, at, "the header is longer than %d bytes",
                       SM_SAFETENSORS_MAX_HEADER);
    char *text = sm_alloc(arena, (size_t)length + 1, 1);
    *out = (sm_bytes){text, (size_t)length};
    return sm_tensor_stream_read(&stream, SM_SAFETENSORS_PREFIX, text, length, err);
}

static void release_json(void *value)
{
    json_decref(value);
}

/* Parses the header as leniently as the format's own library, which takes the last of two equal
 * keys and any character in a string. */
static sm_status parse_header(sm_arena *arena, const char *path, sm_bytes text, json_t **out,
                              sm_error *err)
{
    char *plain = sm_copy_text(arena, text.data, text.size);
    for (char *c = plain; (c = strchr(c, '\\')) && c[1]; c += 2)
        if (!strncmp(c, "\\u0000", 6))
            c[4] = '2'; /* \u0000 becomes a blank, since names here end at a NUL */
    *out = json_loadb(plain, text.size, 0, NULL);
    if (*out)
        sm_arena_defer(arena, release_json, *out);
    else
        SM_TRY(sm_json_parse(arena, path, text, out, err));
    if (!json_is_object(*out))
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = path}, "bad header: it is no object");
    return SM_OK;
}

static const char *text_at(const json_t *metadata, const char *key)
{
    return json_string_value(json_object_get(metadata, key));
}

/* The key's value as a number in that base, or -1 if it is absent or anything else. */
static int64_t number_at(const json_t *metadata, const char *key, int base)
{
    const char *text = text_at(metadata, key);
    const char *digits = base == 16 ? "0123456789abcdef" : "0123456789";
    size_t most = base == 16 ? SM_CRC_DIGITS : 18;
    if (!text || !*text || text[strspn(text, digits)] || strlen(text) > most)
        return -1;
    return strtoll(text, NULL, base);
}

static sm_status read_notes(const char *path, sm_bytes header, const json_t *metadata,
                            sm_safetensors_metadata *notes, sm_error *err)
{
    sm_loc at = {.file = path};
    *notes = (sm_safetensors_metadata){.marks_results = json_object_get(metadata, SM_KEY_RESULTS)};
    notes->holds_results = notes->marks_results || json_object_get(metadata, SM_KEY_WRITTEN);
    notes->program = text_at(metadata, SM_KEY_PROGRAM);
    const char *version = text_at(metadata, SM_KEY_VERSION);
    if (!version)
        return SM_OK;
    if (strcmp(version, SM_CHECKPOINT_VERSION) != 0)
        return sm_fail(err, SM_UNSUPPORTED, at,
                       "this checkpoint has format version %s, and this shardmill reads only "
                       "version " SM_CHECKPOINT_VERSION,
                       version);
    /* Another tool that saves a checkpoint again keeps its metadata, but in another order. Such a
     * file is read as plain tensors. */
    if (strncmp(header.data, SM_CHECKPOINT_OPENING, strlen(SM_CHECKPOINT_OPENING)) != 0)
        return SM_OK;
    size_t rest =
        (size_t)sm_min(strlen(SM_CHECKPOINT_OPENING) + SM_CRC_DIGITS, (int64_t)header.size);
    notes->header_crc = (uint32_t)crc32_z(0, (const Bytef *)header.data + rest, header.size - rest);
    notes->step = number_at(metadata, SM_KEY_STEP, 10);
    if (number_at(metadata, SM_KEY_HEADER_CRC, 16) != notes->header_crc)
        return sm_fail(err, SM_BAD_INPUT, at, "the checkpoint's header is damaged (CRC error)");
    if (notes->step < 1)
        return sm_fail(err, SM_BAD_INPUT, at, "bad header: a checkpoint needs a step");
    notes->data = text_at(metadata, SM_KEY_DATA);
    notes->search = text_at(metadata, SM_KEY_SEARCH);
    notes->infinities = text_at(metadata, SM_KEY_INFINITIES);
    notes->finished = text_at(metadata, SM_KEY_FINISHED);
    return SM_OK;
}

static sm_status read_crc(sm_arena *arena, const json_t *metadata, sm_tensor *tensor, sm_error *err)
{
    int64_t crc = number_at(metadata, sm_format(arena, SM_KEY_CRC_OF "%s", tensor->name), 16);
    if (crc < 0)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = tensor->place},
                       "bad header: a checkpoint needs a CRC for each tensor");
    tensor->crc = (uint32_t)crc;
    tensor->has_own_crc = true;
    return SM_OK;
}

sm_status sm_safetensors_open(sm_arena *arena, const char *path, sm_tensors *list,
                              sm_safetensors_metadata *notes, sm_error *err)
{
    sm_tensor file;
    sm_bytes text;
    json_t *header;
    SM_TRY(sm_tensor_open_plain(arena, path, &file, err));
    SM_TRY(read_header(arena, &file, &text, err));
    SM_TRY(parse_header(arena, path, text, &header, err));
    const json_t *metadata = json_object_get(header, SM_KEY_METADATA);
    SM_TRY(read_notes(path, text, metadata, notes, err));

    int64_t covered = SM_SAFETENSORS_PREFIX + (int64_t)text.size;
    for (void *item = json_object_iter(header); item; item = json_object_iter_next(header, item)) {
        sm_tensor tensor = file;
        tensor.name = json_object_iter_key(item);
        if (!strcmp(tensor.name, SM_KEY_METADATA))
            continue;
        tensor.place = sm_format(arena, "%s: %s", path, tensor.name);
        tensor.data_offset = SM_SAFETENSORS_PREFIX + (int64_t)text.size;
        tensor.among_results = notes->marks_results;
        tensor.is_result = notes->holds_results;
        if (tensor.is_result && notes->program)
            tensor.written_by = strtoull(notes->program, NULL, 16);
        if (tensor.is_result && sm_position_in_name(tensor.name) < 0)
            tensor.input_name = sm_result_stem(arena, tensor.name);
        SM_TRY(read_entry(arena, json_object_iter_value(item), &tensor, err));
        if (notes->step)
            SM_TRY(read_crc(arena, metadata, &tensor, err));
        SM_PUSH(arena, *list, tensor);
        covered += sm_min(tensor.size - tensor.data_offset, file.size - covered);
    }
    /* Bytes that belong to no tensor may be those of one whose name is given twice. The strict
     * parser refuses that. */
    return covered == file.size ? SM_OK : sm_json_parse(arena, path, text, &header, err);
}
