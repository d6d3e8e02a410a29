/* Conversions and bitcasts between element types. */
#include <math.h>

#include "exec/codegen/ops/arithmetic.h"

typedef sm_code_value value;

/* An f64 as an f32 whose last bit is set if it is inexact, so that rounding it again is like
 * rounding once. */
static value round_to_odd(sm_code *code, value x)
{
    const value nearest = sm_code_cast(code, "fptrunc", x, SM_F32);
    const value back = sm_code_cast(code, "fpext", nearest, SM_F64);
    const value size = sm_code_unary(code, SM_OP_ABS, x);
    const value too_far = sm_code_test(code, "ogt", sm_code_unary(code, SM_OP_ABS, back), size);
    value bits = sm_code_cast(code, "bitcast", nearest, SM_U32);
    bits = sm_code_instruction(code, "sub", bits, sm_code_cast(code, "zext", too_far, SM_U32));
    const value inexact = sm_code_cast(code, "zext", sm_code_test(code, "une", back, x), SM_U32);
    return sm_code_cast(code, "bitcast", sm_code_instruction(code, "or", bits, inexact), SM_F32);
}

/* Truncates and saturates, and gives 0 for a NaN. LLVM's intrinsic for that is scalar code on
 * x86. */
static value real_to_integer(sm_code *code, value x, sm_type to)
{
    const bool is_signed = sm_type_kind(to) == SM_KIND_SIGNED;
    const int bits = sm_type_bits(to) - is_signed;
    const uint64_t highest = UINT64_MAX >> (64 - bits);
    const value top = sm_code_real(code, x.type, ldexp(1, bits));
    const value bottom = sm_code_real(code, x.type, is_signed ? -ldexp(1, bits) : 0);
    const value zero = sm_code_integer(code, to, 0);
    value y = sm_code_cast(code, is_signed || bits < 32 ? "fptosi" : "fptoui", x, to);
    y = sm_code_select(code, sm_code_test(code, "ogt", x, bottom), y, zero);
    if (is_signed) {
        const value below = sm_code_test(code, "ole", x, bottom);
        y = sm_code_select(code, below, sm_code_integer(code, to, (int64_t)~highest), y);
    }
    const value above = sm_code_test(code, "oge", x, top);
    return sm_code_select(code, above, sm_code_integer(code, to, (int64_t)highest), y);
}

static value from_real(sm_code *code, value x, sm_type to)
{
    if (sm_type_is_integer(to))
        return real_to_integer(code, x, to);
    if (sm_type_bits(to) >= 32)
        return sm_code_cast(code, to == SM_F64 ? "fpext" : "fptrunc", x, to);
    return sm_code_round(code, x.type == SM_F64 ? round_to_odd(code, x) : x, to, false);
}

static value from_integer(sm_code *code, value x, sm_type to)
{
    const sm_type wide = sm_code_wide_type(to);
    const bool is_signed = sm_type_kind(x.type) == SM_KIND_SIGNED;
    if (x.type == SM_PRED && to != SM_F8E8M0FNU) {
        const value one = sm_code_integer(code, to, 1);
        return sm_code_select(code, x, one, sm_code_integer(code, to, 0));
    }
    const char *name = is_signed ? "sext" : "zext";
    if (sm_type_is_inexact(to))
        name = is_signed || (x.type != SM_PRED && sm_type_bits(x.type) < 32) ? "sitofp" : "uitofp";
    else if (sm_type_bits(x.type) == 64)
        name = "trunc";
    return sm_code_round(code, sm_code_cast(code, name, x, wide), to, true);
}

value sm_code_convert(sm_code *code, value x, sm_type to)
{
    if (x.type == to)
        return x;
    const sm_type from = sm_type_component(x.type), part = sm_type_component(to);
    if (part != to) {
        value imaginary = sm_code_real(code, part, 0);
        if (x.imaginary)
            imaginary = sm_code_convert(
                code, (value){.type = from, .lanes = x.lanes, .text = x.imaginary}, part);
        return sm_code_binary(code, SM_OP_COMPLEX, sm_code_convert(code, x, part), imaginary);
    }
    if (!sm_type_is_inexact(from))
        return to == SM_PRED
                   ? sm_code_test(code, "ne", x, sm_code_integer(code, sm_code_wide_type(from), 0))
                   : from_integer(code, x, to);
    x = sm_code_retype(x, sm_code_wide_type(from));
    return to == SM_PRED ? sm_code_test(code, "une", x, sm_code_real(code, x.type, 0))
                         : from_real(code, x, to);
}

static value c64_to_bits(sm_code *code, value x)
{
    value halves[] = {sm_code_retype(x, SM_F32), sm_code_retype(x, SM_F32)};
    halves[1].text = x.imaginary;
    for (int i = 0; i < 2; i++)
        halves[i] = sm_code_convert(code, sm_code_bitcast(code, halves[i], SM_U32), SM_U64);
    return sm_code_instruction(code, "or", halves[0],
                               sm_code_immediate(code, "shl", halves[1], 32));
}

static value bits_to_c64(sm_code *code, value bits)
{
    value halves[] = {bits, sm_code_immediate(code, "lshr", bits, 32)};
    for (int i = 0; i < 2; i++)
        halves[i] = sm_code_bitcast(code, sm_code_convert(code, halves[i], SM_U32), SM_F32);
    return sm_code_binary(code, SM_OP_COMPLEX, halves[0], halves[1]);
}

value sm_code_bitcast(sm_code *code, value x, sm_type to)
{
    if (x.type == to)
        return x;
    if (x.type == SM_C64)
        return sm_code_bitcast(code, c64_to_bits(code, x), to);
    if (to == SM_C64)
        return bits_to_c64(code, sm_code_bitcast(code, x, SM_U64));
    if (sm_type_bits(to) >= 32)
        return sm_code_cast(code, "bitcast", x, to);
    const char *stored = sm_code_to_stored(code, x);
    if (sm_type_bits(to) < 8) {
        /* The rest of the byte follows the type's sign. */
        const value byte = sm_code_from_stored(code, SM_U8, x.lanes, stored);
        stored = sm_code_to_stored(
            code, sm_code_round(code, byte, sm_type_is_integer(to) ? to : SM_U4, false));
    }
    return sm_code_from_stored(code, to, x.lanes, stored);
}
