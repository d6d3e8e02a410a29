/* Element types. */
#include "base/type.h"

#include <string.h>

#define ROW(id, name, kind, bits) {name, SM_KIND_##kind, bits},
static const struct {
    const char *name;
    sm_kind kind;
    int bits;
} types[] = {SM_TYPES(ROW)};

const char *sm_type_name(sm_type type)
{
    return types[type].name;
}

sm_kind sm_type_kind(sm_type type)
{
    return types[type].kind;
}

int sm_type_bits(sm_type type)
{
    return types[type].bits;
}

int sm_type_size(sm_type type)
{
    return (types[type].bits + 7) / 8;
}

bool sm_type_is_integer(sm_type type)
{
    return types[type].kind == SM_KIND_SIGNED || types[type].kind == SM_KIND_UNSIGNED;
}

bool sm_type_is_inexact(sm_type type)
{
    return types[type].kind == SM_KIND_REAL || types[type].kind == SM_KIND_COMPLEX;
}

sm_type sm_type_component(sm_type type)
{
    if (type == SM_C64)
        return SM_F32;
    return type == SM_C128 ? SM_F64 : type;
}

bool sm_type_from_name(const char *name, size_t length, sm_type *out)
{
    for (sm_type type = 0; type < SM_TYPE_COUNT; type++)
        if (strlen(types[type].name) == length && !memcmp(types[type].name, name, length)) {
            *out = type;
            return true;
        }
    return false;
}

const char *sm_monoid_name(sm_monoid monoid)
{
    static const char *const names[] = {"none", "sum", "product", "max", "min", "and", "or", "xor"};
    return names[monoid];
}
