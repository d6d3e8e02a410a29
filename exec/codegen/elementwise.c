/* Sends each elementwise op to the code for its kind of type, and rounds the result. */
#include "exec/codegen/elementwise.h"

#include <assert.h>

#include "base/map.h"
#include "exec/codegen/ops/arithmetic.h"

typedef sm_code_value value;

/* Whether the op's result needs no rounding or wrapping. */
static bool stays_in_type(sm_op op)
{
    return op == SM_OP_MAXIMUM || op == SM_OP_MINIMUM || op == SM_OP_AND || op == SM_OP_OR ||
           op == SM_OP_XOR;
}

static value apply(sm_code *code, sm_op op, const value *xs)
{
    const sm_type type = xs[0].type;
    const int count = sm_op_describe(op)->operand_count;
    for (int i = 1; i < count; i++)
        assert(xs[i].type == type);
    if (sm_type_kind(type) == SM_KIND_COMPLEX)
        return sm_code_complex_op(code, op, xs);
    if (op == SM_OP_REAL)
        return xs[0];
    value wide[3] = {0};
    for (int i = 0; i < count; i++)
        wide[i] = sm_code_retype(xs[i], sm_code_wide_type(type));
    const value result = sm_type_is_inexact(type) ? sm_code_real_op(code, op, wide)
                                                  : sm_code_integer_op(code, op, xs);
    if (op == SM_OP_IS_FINITE)
        return result;
    if (stays_in_type(op))
        return sm_code_retype(result, type);
    return sm_code_round(code, result, type,
                         op == SM_OP_ADD || op == SM_OP_SUBTRACT || op == SM_OP_MULTIPLY ||
                             op == SM_OP_DIVIDE);
}

value sm_code_unary(sm_code *code, sm_op op, value x)
{
    return apply(code, op, (value[3]){x});
}

value sm_code_binary(sm_code *code, sm_op op, value x, value y)
{
    value xs[3] = {x, y};
    if (op != SM_OP_COMPLEX)
        return apply(code, op, xs);
    const int lanes = sm_code_match_lanes(code, xs, 2);
    return (value){.type = x.type == SM_F64 ? SM_C128 : SM_C64,
                   .lanes = lanes,
                   .text = xs[0].text,
                   .imaginary = xs[1].text};
}

value sm_code_fma(sm_code *code, value x, value y, value z)
{
    return apply(code, SM_OP_FMA, (value[]){x, y, z});
}

static const char *choose(sm_code *code, value pred, const char *type, const char *x, const char *y)
{
    return x && y ? sm_code_assign(code, "select %s %s, %s %s, %s %s",
                                   sm_code_type(code, SM_PRED, pred.lanes), pred.text, type, x,
                                   type, y)
                  : NULL;
}

value sm_code_select(sm_code *code, value pred, value x, value y)
{
    assert(pred.type == SM_PRED && x.type == y.type);
    value xs[] = {x, y, pred};
    const int lanes = sm_code_match_lanes(code, xs, pred.lanes == 1 ? 2 : 3);
    const char *type = sm_code_type(code, x.type, lanes);
    value result = {.type = x.type, .lanes = lanes};
    result.text = choose(code, pred, type, xs[0].text, xs[1].text);
    result.imaginary = choose(code, pred, type, xs[0].imaginary, xs[1].imaginary);
    if (x.stored && y.stored)
        result.stored =
            choose(code, pred, sm_code_vector_of(code, sm_code_stored_type(x.type), lanes),
                   xs[0].stored, xs[1].stored);
    return result;
}

value sm_code_compare(sm_code *code, sm_direction direction, value x, value y)
{
    static const char *const predicates[][6] = {
        [SM_KIND_PRED] = {"eq", "ne", "ult", "ule", "ugt", "uge"},
        [SM_KIND_SIGNED] = {"eq", "ne", "slt", "sle", "sgt", "sge"},
        [SM_KIND_UNSIGNED] = {"eq", "ne", "ult", "ule", "ugt", "uge"},
        [SM_KIND_REAL] = {"oeq", "une", "olt", "ole", "ogt", "oge"}};
    assert(x.type == y.type);
    const sm_kind kind = sm_type_kind(x.type);
    return kind == SM_KIND_COMPLEX ? sm_code_complex_compare(code, direction, x, y)
                                   : sm_code_test(code, predicates[kind][direction], x, y);
}

/* The signed integer that sorts as a float does in the total order. An f16 goes by its own bits,
 * since widening would make a signalling NaN quiet. */
static value order_key(sm_code *code, value x)
{
    const value bits = x.type == SM_F16
                           ? sm_code_retype(sm_code_bitcast(code, x, SM_S16), SM_S32)
                           : sm_code_cast(code, "bitcast", x, x.type == SM_F64 ? SM_S64 : SM_S32);
    const value sign = sm_code_immediate(code, "ashr", bits, sm_type_bits(bits.type) - 1);
    return sm_code_instruction(code, "xor", bits, sm_code_immediate(code, "lshr", sign, 1));
}

static value compare_node(sm_code *code, const sm_node *node, value x, value y)
{
    if (sm_attr_int(node, SM_ATTR_TOTAL_ORDER) && sm_type_kind(x.type) == SM_KIND_REAL) {
        x = order_key(code, x);
        y = order_key(code, y);
    }
    return sm_code_compare(code, (sm_direction)sm_attr_int(node, SM_ATTR_DIRECTION), x, y);
}

/* `replacement` where the exponent field of `size` compares so with `exponent`. */
static value replace_if(sm_code *code, value size, const char *predicate, int64_t exponent,
                        int mantissa, int64_t replacement)
{
    const value field = sm_code_immediate(code, "lshr", size, mantissa);
    const value holds =
        sm_code_test(code, predicate, field, sm_code_integer(code, size.type, exponent));
    return sm_code_select(code, holds, sm_code_integer(code, size.type, replacement), size);
}

/* Rounds the mantissa to even, then sends exponents out of range to infinity or zero. It works on
 * the type's own bits if they are laid out as in IEEE 754, and else on those of an f32. */
static value reduce_precision(sm_code *code, const sm_node *node, value x)
{
    const sm_type type = sm_type_bits(x.type) >= 16 ? x.type : SM_F32;
    const sm_type word = type == SM_F64 ? SM_U64 : type == SM_F32 ? SM_U32 : SM_U16;
    const int exponent = type == SM_F64 ? 11 : type == SM_F16 ? 5 : 8;
    const int mantissa = sm_type_bits(type) - 1 - exponent;
    const int kept_exponent = (int)sm_min(exponent, sm_attr_int(node, SM_ATTR_EXPONENT_BITS));
    const int dropped = mantissa - (int)sm_min(mantissa, sm_attr_int(node, SM_ATTR_MANTISSA_BITS));
    const int64_t magnitude = INT64_MAX >> (64 - sm_type_bits(type));
    const int64_t infinity = magnitude >> mantissa << mantissa, last = (int64_t)1 << dropped;
    const int bias = (1 << (exponent - 1)) - 1, kept_bias = (1 << (kept_exponent - 1)) - 1;

    const value bits = sm_code_retype(sm_code_bitcast(code, sm_code_convert(code, x, type), word),
                                      sm_code_wide_type(word));
    value size = sm_code_immediate(code, "and", bits, magnitude);
    const value is_nan =
        sm_code_test(code, "ugt", size, sm_code_integer(code, size.type, infinity));
    if (dropped > 0) {
        const value odd =
            sm_code_immediate(code, "and", sm_code_immediate(code, "lshr", size, dropped), 1);
        size = sm_code_instruction(code, "add", sm_code_immediate(code, "add", size, last / 2 - 1),
                                   odd);
        size = sm_code_immediate(code, "and", size, -last);
    }
    if (kept_bias < bias) {
        size = replace_if(code, size, "ugt", bias + kept_bias, mantissa, infinity);
        size = replace_if(code, size, "ule", bias - kept_bias, mantissa, 0);
    }
    size = sm_code_instruction(code, "or", size, sm_code_immediate(code, "and", bits, ~magnitude));
    const value reduced = sm_code_retype(sm_code_select(code, is_nan, bits, size), word);
    return sm_code_convert(code, sm_code_bitcast(code, reduced, type), x.type);
}

value sm_code_node(sm_code *code, const sm_node *node, const value *xs)
{
    const sm_type made = node->results[0]->shape.type;
    switch (node->op) {
    case SM_OP_CONSTANT:
        return sm_code_constant(code, made, node->literal);
    case SM_OP_CONVERT:
        return sm_code_convert(code, xs[0], made);
    case SM_OP_BITCAST:
        return sm_code_bitcast(code, xs[0], made);
    case SM_OP_REDUCE_PRECISION:
        return reduce_precision(code, node, xs[0]);
    case SM_OP_COMPARE:
        return compare_node(code, node, xs[0], xs[1]);
    case SM_OP_COMPLEX:
        return sm_code_binary(code, node->op, xs[0], xs[1]);
    case SM_OP_SELECT:
        return sm_code_select(code, xs[0], xs[1], xs[2]);
    case SM_OP_CLAMP:
        return sm_code_binary(code, SM_OP_MINIMUM, apply(code, SM_OP_MAXIMUM, xs), xs[2]);
    default:
        return apply(code, node->op, xs);
    }
}

static const value **slot_of(sm_map *known, const sm_value *defined)
{
    return (const value **)sm_map_slot(known, &defined->id, sizeof defined->id);
}

void sm_code_function(sm_code *code, const sm_region *function, const value *parameters,
                      value *results)
{
    sm_map known = {.arena = sm_code_arena(code)};
    value *made = SM_NEW(known.arena, value, function->nodes.count);
    for (int i = 0; i < function->parameters.count; i++)
        *slot_of(&known, function->parameters.at[i]) = &parameters[i];
    for (int i = 0; i < function->nodes.count; i++) {
        const sm_node *node = function->nodes.at[i];
        value xs[3] = {0};
        for (int j = 0; j < node->operand_count; j++)
            xs[j] = **slot_of(&known, node->operands[j]);
        made[i] = sm_code_node(code, node, xs);
        *slot_of(&known, node->results[0]) = &made[i];
    }
    /* `results` may be `parameters`. */
    value *found = SM_NEW(known.arena, value, function->results.count);
    for (int i = 0; i < function->results.count; i++)
        found[i] = **slot_of(&known, function->results.at[i]);
    for (int i = 0; i < function->results.count; i++)
        results[i] = found[i];
}

value sm_code_fold(sm_code *code, sm_monoid monoid, value x)
{
    const sm_op op = sm_monoid_op(monoid);
    if (x.type == SM_PRED && x.lanes > 1) {
        const bool is_any = monoid == SM_SUM || monoid == SM_MAX || monoid == SM_ANY_BITS;
        x.text = sm_code_assign(code, "call i1 @llvm.vector.reduce.%s.v%di1(<%d x i1> %s)",
                                monoid == SM_ODD_BITS ? "xor"
                                : is_any              ? "or"
                                                      : "and",
                                x.lanes, x.lanes, x.text);
        x.lanes = 1;
    }
    if (x.lanes == 1)
        return x;
    /* The lower part is the largest power of two, so that halves are whole registers. */
    const int half = 1 << (31 - __builtin_clz((unsigned)x.lanes - 1));
    value low = sm_code_slice(code, x, 0, half),
          high = sm_code_slice(code, x, half, x.lanes - half);
    if (low.lanes == high.lanes)
        return sm_code_fold(code, monoid, sm_code_binary(code, op, low, high));
    low = sm_code_fold(code, monoid, low);
    return sm_code_binary(code, op, low, sm_code_fold(code, monoid, high));
}
