/* Reads the header of a .safetensors file. */
#include "formats/tensor/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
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

static void set_type(sm_arena *arena, sm_tensor *tensor, const char *dtype)
{
    for (int i = 0; i < SM_COUNT(dtypes); i++)
        if (!strcmp(dtype, dtypes[i].name)) {
            tensor->shape.type = dtypes[i].type;
            return;
        }
    tensor->flaw = sm_format(arena, "the type %s is not supported", dtype);
}

static bool set_sizes(sm_shape *shape, const json_t *sizes)
{
    if (!json_is_array(sizes) || json_array_size(sizes) > SM_MAX_RANK)
        return false;
    for (shape->rank = 0; shape->rank < (int)json_array_size(sizes); shape->rank++) {
        const json_t *size = json_array_get(sizes, (size_t)shape->rank);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        shape->dim[shape->rank] = json_integer_value(size);
    }
    return sm_shape_is_valid(shape);
}

/* Narrows `tensor` from all the bytes after the header to those that its entry names. */
static sm_status read_entry(sm_arena *arena, json_t *entry, sm_tensor *tensor, sm_error *err)
{
    sm_loc at = {.file = tensor->place};
    const char *dtype;
    json_t *sizes;
    json_int_t start, stop;
    if (json_unpack(entry, "{ss so s[II!]}", "dtype", &dtype, "shape", &sizes, "data_offsets",
                    &start, &stop) != 0 ||
        !set_sizes(&tensor->shape, sizes) || start < 0 || stop < start)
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

sm_status sm_safetensors_list(sm_arena *arena, const sm_tensor *file, sm_tensors *list,
                              sm_error *err)
{
    sm_tensor_stream stream;
    int64_t length;
    SM_TRY(sm_tensor_stream_open(arena, file, &stream, err));
    SM_TRY(sm_tensor_stream_read(&stream, 0, &length, SM_SAFETENSORS_PREFIX, err));
    if (length > file->size - SM_SAFETENSORS_PREFIX)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = file->place}, "the header is cut off");
    char *text = sm_alloc(arena, (size_t)length + 1, 1);
    SM_TRY(sm_tensor_stream_read(&stream, SM_SAFETENSORS_PREFIX, text, length, err));
    json_t *header;
    SM_TRY(sm_json_parse(arena, file->place, (sm_bytes){text, (size_t)length}, &header, err));

    for (void *item = json_object_iter(header); item; item = json_object_iter_next(header, item)) {
        sm_tensor tensor = *file;
        tensor.name = json_object_iter_key(item);
        if (!strcmp(tensor.name, "__metadata__"))
            continue;
        tensor.place = sm_format(arena, "%s: %s", file->place, tensor.name);
        tensor.data_offset = SM_SAFETENSORS_PREFIX + length;
        SM_TRY(read_entry(arena, json_object_iter_value(item), &tensor, err));
        SM_PUSH(arena, *list, tensor);
    }
    return SM_OK;
}
