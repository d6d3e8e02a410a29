/* Finds the bytecode in a file. */
#include "formats/bytecode/module.h"

#include <string.h>

static bool starts_with_magic(sm_bytes bytes)
{
    size_t size = strlen(SM_BYTECODE_MAGIC);
    return bytes.size >= size && !memcmp(bytes.data, SM_BYTECODE_MAGIC, size);
}

/* The little-endian number of `size` bytes at `offset`, or 0 if it lies outside the content. */
static uint32_t number_at(sm_bytes content, int64_t offset, size_t size)
{
    uint32_t value = 0;
    if (offset >= 0 && (size_t)offset + size <= content.size)
        memcpy(&value, content.data + offset, size);
    return value;
}

/* A serialized jax.export is a FlatBuffer. Its root table starts with the distance back to a list
 * of its fields' offsets, and one of the fields leads to the bytes of the module. */
static sm_bytes module_of_export(sm_bytes content)
{
    enum { MODULE_FIELD = 13, FIRST_FIELD = 4 };
    int64_t table = number_at(content, 0, 4);
    int64_t offsets = table - (int32_t)number_at(content, table, 4);
    int64_t field =
        table + number_at(content, offsets + FIRST_FIELD + 2 * (int64_t)MODULE_FIELD, 2);
    int64_t vector = field + number_at(content, field, 4);
    size_t size = number_at(content, vector, 4), start = (size_t)vector + 4;
    if (!size)
        return (sm_bytes){0};
    return (sm_bytes){content.data + start,
                      size < content.size - start ? size : content.size - start};
}

bool sm_bytecode_find(sm_bytes content, sm_bytes *bytecode)
{
    *bytecode = starts_with_magic(content) ? content : module_of_export(content);
    return starts_with_magic(*bytecode);
}
