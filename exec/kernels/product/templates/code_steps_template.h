/* Part of codes_template.h: the operands of steps, and the steps themselves. */

enum { OPERANDS_AHEAD_BYTES = 1024 };

SPECIALISED int64_t operand_size(sm_type type)
{
    return type == SM_F32 ? 4 : type == SM_S8 || type == SM_U8 ? 1 : 2;
}

SPECIALISED vector read_operands(sm_type type, const char *from)
{
    if (type == SM_S8 || type == SM_U8)
        return real_of(type == SM_S8 ? (words)widen_s8(from) : (words)widen_u8(from));
    if (type != SM_F16)
        return type == SM_BF16 ? widen((const uint16_t *)from) : load(from);
#ifdef widen_f16
    return widen_f16((const uint16_t *)from);
#else
    vector values = splat(0);
    for (int64_t i = 0; i < LANES; i++)
        values[i] = (float)sm_scalar_real(SM_F16, from + 2 * i);
    return values;
#endif
}

/* Adjacent elements are read in place, where the last vector overlaps the one before. Others are
 * first gathered at the end of `to`, where converting them overwrites none that is still needed. */
SPECIALISED void widen_as(sm_type type, float *to, float *multiples, float factor,
                          const sm_step_operand *from, int64_t count)
{
    int64_t size = operand_size(type), stride = from->stride;
    const char *data = from->data;
    if (stride == 0) {
        memcpy(to, data, (size_t)size);
        vector value = splat(read_operands(type, (const char *)to)[0]);
        for (int64_t i = 0; i < count; i += LANES) {
            store(to + i, value);
            if (multiples)
                store(multiples + i, value * splat(factor));
        }
        return;
    }
    if (stride != 1 || count < LANES) {
        int64_t padded = sm_round_up(count, LANES);
        char *gathered = (char *)(to + padded) - padded * size;
        for (int64_t i = 0; i < padded; i++)
            memcpy(gathered + i * size, data + sm_min(i, count - 1) * stride * size, (size_t)size);
        data = gathered;
        count = padded;
    }
    for (int64_t done = 0; done < count; done += LANES) {
        int64_t i = sm_min(done, count - LANES);
        vector values = read_operands(type, data + i * size);
        __builtin_prefetch(data + i * size + OPERANDS_AHEAD_BYTES);
        store(to + i, values);
        if (multiples)
            store(multiples + i, values * splat(factor));
    }
}

static void widen_operand(float *to, float *multiples, float factor, const sm_step_operand *from,
                          int count)
{
    if (from->type == SM_BF16)
        widen_as(SM_BF16, to, multiples, factor, from, count);
    else if (from->type == SM_F32)
        widen_as(SM_F32, to, multiples, factor, from, count);
    else if (from->type == SM_F16)
        widen_as(SM_F16, to, multiples, factor, from, count);
    else if (from->type == SM_S8)
        widen_as(SM_S8, to, multiples, factor, from, count);
    else
        widen_as(SM_U8, to, multiples, factor, from, count);
}

SPECIALISED vector operate(sm_op op, vector x, vector y)
{
    if (op == SM_OP_ADD || op == SM_OP_SUBTRACT)
        return op == SM_OP_ADD ? x + y : x - y;
    return op == SM_OP_MULTIPLY ? x * y : x / y;
}

SPECIALISED void apply_as(sm_op op, float *xs, const float *operands, sm_code_groups groups,
                          int64_t count)
{
    int64_t i = 0;
    for (; groups.others == 1 && i < count; i += LANES)
        store(xs + i, operate(op, load(xs + i), load(operands + i)));
    for (int64_t stop = groups.first; i < count; stop += groups.others) {
        vector operand = splat(*operands++);
        for (int64_t end = sm_min(stop, count); i < end; i += LANES)
            store(xs + i, operate(op, load(xs + i), operand));
    }
}

static void apply_step(float *xs, sm_op op, const float *operands, sm_code_groups groups, int count)
{
    if (op == SM_OP_ADD)
        apply_as(SM_OP_ADD, xs, operands, groups, count);
    else if (op == SM_OP_SUBTRACT)
        apply_as(SM_OP_SUBTRACT, xs, operands, groups, count);
    else if (op == SM_OP_MULTIPLY)
        apply_as(SM_OP_MULTIPLY, xs, operands, groups, count);
    else
        apply_as(SM_OP_DIVIDE, xs, operands, groups, count);
}

/* Rounds to nearest even. A NaN is only cut short, since a carry could turn it into a number. */
SPECIALISED vector round_to_bf16(vector x)
{
    unsigned_words bits = (unsigned_words)x;
    unsigned_words is_number = (unsigned_words)(x == x); /* NOLINT(misc-redundant-expression) */
    return (vector)((bits + ((0x7fff + (bits >> 16 & 1)) & is_number)) & 0xffff0000);
}

static void round_to_type(float *xs, sm_type type, int count)
{
    if (type == SM_BF16) {
        for (int64_t i = 0; i < count; i += LANES)
            store(xs + i, round_to_bf16(load(xs + i)));
        return;
    }
    int32_t mask = (1 << sm_type_bits(type)) - 1;
    int32_t sign = sm_type_kind(type) == SM_KIND_SIGNED ? mask / 2 + 1 : 0;
    for (int64_t i = 0; i < count; i += LANES) {
        words integers = __builtin_convertvector(load(xs + i), words);
        store(xs + i, real_of(((integers & mask) ^ sign) - sign));
    }
}
