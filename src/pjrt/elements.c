#include "pjrt/elements.h"

#include "pjrt/abi.h"

static const int type_numbers[SM_TYPE_COUNT] = {
    [SM_PRED] = 1,        [SM_S8] = 2,          [SM_S16] = 3,
    [SM_S32] = 4,         [SM_S64] = 5,         [SM_U8] = 6,
    [SM_U16] = 7,         [SM_U32] = 8,         [SM_U64] = 9,
    [SM_F16] = 10,        [SM_F32] = 11,        [SM_F64] = 12,
    [SM_BF16] = 13,       [SM_C64] = 14,        [SM_C128] = 15,
    [SM_F8E5M2] = 16,     [SM_F8E4M3FN] = 17,   [SM_F8E4M3B11FNUZ] = 18,
    [SM_F8E5M2FNUZ] = 19, [SM_F8E4M3FNUZ] = 20, [SM_S4] = 21,
    [SM_U4] = 22,         [SM_S2] = 24,         [SM_U2] = 25,
    [SM_F8E4M3] = 26,     [SM_F8E3M4] = 27,     [SM_F8E8M0FNU] = 28,
    [SM_F4E2M1FN] = 29};

int sm_pjrt_type_number(sm_type type)
{
    return type_numbers[type];
}

sm_status sm_pjrt_read_shape(int type, const int64_t *dims, size_t rank, sm_shape *out,
                             sm_error *err)
{
    *out = (sm_shape){.type = SM_PRED, .rank = 1};
    if (type == SM_PJRT_TOKEN)
        return SM_OK;
    while (out->type < SM_TYPE_COUNT && type_numbers[out->type] != type)
        out->type++;
    if (out->type == SM_TYPE_COUNT)
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                       "shardmill has no 1-bit integers or 6-bit floats, nor any other type for "
                       "PJRT's element type %d",
                       type);
    if (rank > SM_MAX_RANK)
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                       "an array has %zu dimensions, more than the limit of %d", rank, SM_MAX_RANK);
    out->rank = (int)rank;
    for (int d = 0; d < out->rank; d++)
        out->dim[d] = dims[d];
    if (!sm_shape_is_valid(out) || !sm_shape_is_static(out))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "an array has a negative size, or " SM_TOO_MANY_ELEMENTS);
    return SM_OK;
}

void sm_pjrt_import_elements(sm_type type, char *elements, int64_t count)
{
    const int bits = sm_type_bits(type);
    if (bits >= 8)
        return;
    const int mask = (1 << bits) - 1;
    const int sign = sm_type_kind(type) == SM_KIND_SIGNED ? 1 << (bits - 1) : 0;
    for (int64_t i = 0; i < count; i++)
        elements[i] =
            (char)(type == SM_PRED ? elements[i] != 0 : ((elements[i] & mask) ^ sign) - sign);
}

void sm_pjrt_export_elements(sm_type type, char *elements, int64_t count)
{
    const int bits = sm_type_bits(type);
    if (bits >= 8 || sm_type_kind(type) != SM_KIND_SIGNED)
        return;
    for (int64_t i = 0; i < count; i++)
        elements[i] = (char)(elements[i] & ((1 << bits) - 1));
}
