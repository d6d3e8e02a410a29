/* Types of under 32 bits: from their bits in memory to a register, and back. */
#include "base/arith.h"
#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"
#include "exec/codegen/maths/scalar_maths.h"
#include "exec/codegen/module.h"
#include "exec/codegen/ops/instructions.h"

const char *sm_code_stored_type(sm_type type)
{
    const sm_type part = sm_type_component(type);
    const int size = sm_type_size(part);
    if (size < 4)
        return size == 1 ? "i8" : "i16";
    if (sm_type_is_integer(part))
        return size == 4 ? "i32" : "i64";
    return size == 4 ? "float" : "double";
}

sm_type sm_code_wide_type(sm_type type)
{
    if (sm_type_bits(type) >= 32 || type == SM_PRED)
        return type;
    const sm_kind kind = sm_type_kind(type);
    return kind == SM_KIND_REAL ? SM_F32 : kind == SM_KIND_SIGNED ? SM_S32 : SM_U32;
}

static const char *cast_text(sm_code *code, const char *name, int lanes, const char *from,
                             const char *x, const char *to)
{
    return sm_code_assign(code, "%s %s %s to %s", name, sm_code_vector_of(code, from, lanes), x,
                          sm_code_vector_of(code, to, lanes));
}

/* Floats of at most eight bits go through the interpreter's tables. */
static sm_code_value look_up(sm_code *code, sm_type tiny, bool encodes, sm_code_value index)
{
    const sm_tiny_float *tables = sm_tiny_float_tables(tiny);
    const char *name = sm_format(sm_code_arena(code), "@sm_%s_%s", sm_type_name(tiny),
                                 encodes ? "codes" : "values");
    sm_code_global(code, "%s = external constant i8", name);
    sm_code_import(code, name + 1, encodes ? (uintptr_t)tables->code : (uintptr_t)tables->value);
    return sm_code_load(code, &(sm_code_access){.base = {name},
                                                .type = encodes ? SM_U8 : SM_F32,
                                                .lanes = index.lanes,
                                                .offsets = sm_code_retype(index, SM_S32)});
}

sm_code_value sm_code_from_stored(sm_code *code, sm_type type, int lanes, const char *stored)
{
    sm_code_value x = {.type = type, .lanes = lanes, .text = stored};
    if (sm_type_size(type) >= 4)
        return x;
    const char *element = sm_code_stored_type(type);
    if (type == SM_PRED) {
        x.text = sm_code_assign(code, "icmp ne %s %s, zeroinitializer",
                                sm_code_vector_of(code, element, lanes), stored);
        return x;
    }
    if (type == SM_F16) {
        const char *half = cast_text(code, "bitcast", lanes, element, stored, "half");
        x.text = cast_text(code, "fpext", lanes, "half", half, "float");
        x.stored = stored;
        return x;
    }
    const bool is_signed = sm_type_kind(type) == SM_KIND_SIGNED;
    x.text = cast_text(code, is_signed ? "sext" : "zext", lanes, element, stored, "i32");
    if (sm_type_is_integer(type))
        return x;
    const sm_code_value bits = sm_code_retype(x, SM_U32);
    if (type == SM_BF16) {
        x.text =
            sm_code_cast(code, "bitcast", sm_code_immediate(code, "shl", bits, 16), SM_F32).text;
        return x;
    }
    x.text = look_up(code, type, false, bits).text;
    x.stored = stored;
    return x;
}

/* With SVE, LLVM 19 aborts on some fptruncs of shuffled vectors. NEON's conversion avoids that. */
static const char *encode_by_neon(sm_code *code, sm_code_value x)
{
    enum { WIDTH = 4 };
    const int count = (int)sm_ceil_div(x.lanes, WIDTH);
    sm_code_value *parts = SM_NEW(sm_code_arena(code), sm_code_value, count);
    for (int i = 0; i < count; i++) {
        int picks[WIDTH];
        for (int lane = 0; lane < WIDTH; lane++)
            picks[lane] = (int)sm_min(i * WIDTH + lane, x.lanes - 1);
        const char *bits =
            sm_code_assign(code, "call <4 x i16> @llvm.aarch64.neon.vcvtfp2hf(<4 x float> %s)",
                           sm_code_pick(code, "float", x.lanes, x.text, NULL, picks, WIDTH));
        parts[i] = (sm_code_value){.type = SM_U32,
                                   .lanes = WIDTH,
                                   .text = cast_text(code, "zext", WIDTH, "i16", bits, "i32")};
    }
    const sm_code_value all =
        sm_code_slice(code, sm_code_concatenate(code, parts, count), 0, x.lanes);
    return cast_text(code, "trunc", x.lanes, "i32", all.text, "i16");
}

/* Rounds an f32 to the bits of an f16 or of a smaller float. */
static const char *encode(sm_code *code, sm_code_value x, sm_type type)
{
    if (type == SM_F16 && x.lanes > 1 && sm_code_uses_sve(sm_code_isa(code)))
        return encode_by_neon(code, x);
    if (type == SM_F16) {
        const char *half = cast_text(code, "fptrunc", x.lanes, "float", x.text, "half");
        return cast_text(code, "bitcast", x.lanes, "half", half, "i16");
    }
    /* This is sm_tiny_float_index. */
    const sm_code_value bits = sm_code_cast(code, "bitcast", x, SM_U32);
    const sm_code_value low = sm_code_immediate(code, "and", bits, 0xffff);
    const sm_code_value inexact = sm_code_intrinsic(
        code, "umin", (sm_code_value[]){low, sm_code_integer(code, SM_U32, 1)}, 2);
    const sm_code_value high = sm_code_immediate(code, "lshr", bits, 16);
    return sm_code_to_stored(
        code, look_up(code, type, true, sm_code_instruction(code, "or", high, inexact)));
}

const char *sm_code_to_stored(sm_code *code, sm_code_value x)
{
    if (sm_type_size(x.type) >= 4)
        return x.text;
    if (x.stored)
        return x.stored;
    const char *element = sm_code_stored_type(x.type);
    if (x.type == SM_PRED)
        return cast_text(code, "zext", x.lanes, "i1", x.text, element);
    if (x.type == SM_BF16)
        x = sm_code_immediate(code, "lshr", sm_code_cast(code, "bitcast", x, SM_U32), 16);
    if (sm_type_is_integer(x.type))
        return cast_text(code, "trunc", x.lanes, "i32", x.text, element);
    return encode(code, x, x.type);
}

/* A NaN whose lower half is zero stays as it is. Any other is made quiet, so that it cannot turn
 * into infinity. */
static sm_code_value round_to_bf16(sm_code *code, sm_code_value x, bool own_nans)
{
    const sm_code_value bits = sm_code_cast(code, "bitcast", x, SM_U32);
    const sm_code_value odd =
        sm_code_immediate(code, "and", sm_code_immediate(code, "lshr", bits, 16), 1);
    sm_code_value rounded =
        sm_code_instruction(code, "add", sm_code_immediate(code, "add", bits, 0x7fff), odd);
    if (!own_nans) {
        const sm_code_value is_nan = sm_code_test(code, "uno", x, x);
        rounded =
            sm_code_select(code, is_nan, sm_code_immediate(code, "or", bits, 0x400000), rounded);
    }
    return sm_code_cast(code, "bitcast", sm_code_immediate(code, "and", rounded, ~0xffff), SM_BF16);
}

sm_code_value sm_code_round(sm_code *code, sm_code_value x, sm_type type, bool own_nans)
{
    const int spare = 32 - sm_type_bits(type);
    if (spare <= 0 || type == SM_PRED)
        return sm_code_retype(x, type);
    if (sm_type_kind(type) == SM_KIND_UNSIGNED)
        return sm_code_retype(sm_code_immediate(code, "and", x, UINT32_MAX >> spare), type);
    if (sm_type_kind(type) == SM_KIND_SIGNED) {
        x = sm_code_immediate(code, "shl", x, spare);
        return sm_code_retype(sm_code_immediate(code, "ashr", x, spare), type);
    }
    if (type == SM_BF16)
        return round_to_bf16(code, x, own_nans);
    return sm_code_from_stored(code, type, x.lanes, encode(code, x, type));
}
