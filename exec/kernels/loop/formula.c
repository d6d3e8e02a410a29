/* Spells elementwise ops on any element type in micro-ops on lanes. */
#include "exec/kernels/loop/formula.h"

#include <string.h>

#include "base/map.h"
#include "base/scalar.h"

enum { ABSENT = -1 };

/* The micro-ops that hold one value in each of the forms that micro_op.h describes. Each is made
 * when it is first needed. */
typedef struct {
    sm_type type;
    int stored, lane, raw;
    bool own_nans; /* as ROUND's `detail` */
} forms;

int sm_formula_add(sm_formula *formula, const sm_formula_op *formula_op)
{
    SM_PUSH(formula->arena, formula->ops, *formula_op);
    return formula->ops.count - 1;
}

static int unary(sm_formula *f, int code, sm_type type, sm_type made, int x, int detail)
{
    return sm_formula_add(f, &(sm_formula_op){code, detail, type, made, {x}, 1, {0}});
}

static int binary(sm_formula *f, int code, sm_type type, sm_type made, int x, int y)
{
    return sm_formula_add(f, &(sm_formula_op){code, 0, type, made, {x, y}, 2, {0}});
}

static int number(sm_formula *f, sm_type lane, double value)
{
    sm_formula_op formula_op = {.code = SM_MICRO_CONSTANT, .made = lane};
    sm_scalar_set_real(lane, formula_op.constant, value);
    return sm_formula_add(f, &formula_op);
}

static forms from_lane(sm_type type, int formula_op)
{
    return (forms){type, sm_lane_type(type) == type ? formula_op : ABSENT, formula_op, formula_op,
                   false};
}

static forms from_raw(sm_type type, int formula_op)
{
    return sm_lane_type(type) == type ? from_lane(type, formula_op)
                                      : (forms){type, ABSENT, ABSENT, formula_op, false};
}

static forms from_stored(sm_type type, int formula_op)
{
    return sm_lane_type(type) == type ? from_lane(type, formula_op)
                                      : (forms){type, formula_op, ABSENT, ABSENT, false};
}

static int lane_of(sm_formula *f, forms *x)
{
    sm_type lane = sm_lane_type(x->type);
    if (x->lane == ABSENT)
        x->lane = x->raw == ABSENT ? unary(f, SM_MICRO_WIDEN, x->type, lane, x->stored, 0)
                                   : unary(f, SM_MICRO_ROUND, x->type, lane, x->raw, x->own_nans);
    return x->lane;
}

static int stored_of(sm_formula *f, forms *x)
{
    if (x->stored == ABSENT)
        x->stored = unary(f, SM_MICRO_NARROW, x->type, x->type, x->raw, x->own_nans);
    return x->stored;
}

static sm_type integer_type(sm_kind kind, int bits)
{
    sm_type type = 0;
    while (sm_type_kind(type) != kind || sm_type_bits(type) != bits)
        type++;
    return type;
}

static forms constant(sm_formula *f, sm_type type, const void *literal)
{
    sm_formula_op formula_op = {.code = SM_MICRO_CONSTANT, .made = type};
    memcpy(formula_op.constant, literal, (size_t)sm_type_size(type));
    forms x = from_stored(type, sm_formula_add(f, &formula_op));
    if (x.lane == ABSENT)
        x.lane = number(f, sm_lane_type(type), sm_scalar_real(type, literal));
    return x;
}

static forms convert(sm_formula *f, forms *x, sm_type to)
{
    if (x->type == to)
        return *x;
    sm_type route[2], lane = sm_lane_type(x->type);
    int formula_op = lane_of(f, x), count = sm_conversion_route(x->type, to, route);
    for (int i = 0; i < count; i++) {
        formula_op =
            unary(f, SM_OP_CONVERT, lane, sm_lane_type(route[i]), formula_op, (int)route[i]);
        lane = sm_lane_type(route[i]);
    }
    return to == SM_PRED ? from_lane(to, formula_op) : from_raw(to, formula_op);
}

static forms bitcast(sm_formula *f, forms *x, sm_type to)
{
    int bits = sm_type_bits(to), formula_op = stored_of(f, x);
    if (bits >= 8 || to == x->type)
        return from_stored(to, formula_op);
    /* The rest of the byte follows the type's sign. */
    sm_type like = sm_type_is_integer(to) ? to : integer_type(SM_KIND_UNSIGNED, bits);
    formula_op = unary(f, SM_MICRO_WIDEN, SM_U8, SM_U32, formula_op, 0);
    return from_stored(to, unary(f, SM_MICRO_NARROW, like, to, formula_op, 0));
}

/* Reduces precision on the type's own bits if it is laid out as in IEEE 754, or else on its
 * lane's. */
static forms reduce_precision(sm_formula *f, const sm_node *node, forms *x)
{
    sm_type type = sm_type_bits(x->type) >= 16 ? x->type : SM_F32;
    int exponent = type == SM_F64 ? 11 : type == SM_F16 ? 5 : 8;
    int mantissa = sm_type_bits(type) - 1 - exponent;
    sm_precision_change change = {
        .bits = {(uint8_t)exponent, (uint8_t)mantissa,
                 (uint8_t)sm_min(exponent, sm_attr_int(node, SM_ATTR_EXPONENT_BITS)),
                 (uint8_t)sm_min(mantissa, sm_attr_int(node, SM_ATTR_MANTISSA_BITS))}};

    forms wide = convert(f, x, type);
    forms bits = bitcast(f, &wide, integer_type(SM_KIND_UNSIGNED, sm_type_bits(type)));
    sm_type lane = sm_lane_type(bits.type);
    int formula_op = unary(f, SM_OP_REDUCE_PRECISION, lane, lane, lane_of(f, &bits), change.detail);
    bits = from_lane(bits.type, formula_op);
    wide = bitcast(f, &bits, type);
    return convert(f, &wide, x->type);
}

/* An f16 goes by its own bits, since widening would make a signalling NaN quiet. */
static int order_key(sm_formula *f, forms *x, sm_type key)
{
    if (x->type != SM_F16)
        return unary(f, SM_MICRO_ORDER_KEY, key, key, lane_of(f, x), 0);
    forms bits = bitcast(f, x, SM_S16);
    return unary(f, SM_MICRO_ORDER_KEY, key, key, lane_of(f, &bits), 0);
}

static forms compare(sm_formula *f, const sm_node *node, forms *left, forms *right)
{
    static const int codes[] = {
        [SM_EQ] = SM_MICRO_EQ, [SM_NE] = SM_MICRO_NE, [SM_LT] = SM_MICRO_LT,
        [SM_LE] = SM_MICRO_LE, [SM_GT] = SM_MICRO_LT, [SM_GE] = SM_MICRO_LE};
    sm_type lane = sm_lane_type(left->type);
    bool total = sm_attr_int(node, SM_ATTR_TOTAL_ORDER) && sm_type_kind(lane) == SM_KIND_REAL;
    if (total)
        lane = integer_type(SM_KIND_SIGNED, sm_type_bits(lane));
    int x = total ? order_key(f, left, lane) : lane_of(f, left);
    int y = total ? order_key(f, right, lane) : lane_of(f, right);
    int64_t direction = sm_attr_int(node, SM_ATTR_DIRECTION);
    bool swap = direction == SM_GT || direction == SM_GE;
    return from_lane(SM_PRED,
                     binary(f, codes[direction], lane, SM_U32, swap ? y : x, swap ? x : y));
}

/* The lane of a narrow integer, with its upper bits as they would be for the given sign. */
static int extended(sm_formula *f, forms *x, sm_kind kind)
{
    if (sm_lane_type(x->type) == x->type || sm_type_kind(x->type) == kind)
        return lane_of(f, x);
    sm_type like = integer_type(kind, sm_type_bits(x->type));
    return unary(f, SM_MICRO_ROUND, like, sm_lane_type(like), lane_of(f, x), 0);
}

/* 1 / (1 + exp(-x)) */
static int logistic_f64(sm_formula *f, int x)
{
    int one = number(f, SM_F64, 1);
    x = unary(f, SM_OP_NEGATE, SM_F64, SM_F64, x, 0);
    x = unary(f, SM_OP_EXP, SM_F64, SM_F64, x, 0);
    x = binary(f, SM_OP_ADD, SM_F64, SM_F64, x, one);
    return binary(f, SM_OP_DIVIDE, SM_F64, SM_F64, one, x);
}

/* Whether the op's result needs no rounding or wrapping. */
static bool stays_in_type(sm_op op, sm_type made)
{
    return made == SM_PRED || op == SM_OP_SELECT || op == SM_OP_MAXIMUM || op == SM_OP_MINIMUM ||
           op == SM_OP_AND || op == SM_OP_OR || op == SM_OP_XOR;
}

/* Adds an op that takes just one micro-op on lanes. */
static forms plain(sm_formula *f, sm_op op, forms *const *xs, int count, sm_type made)
{
    sm_type type = xs[count - 1]->type;
    sm_formula_op formula_op = {
        op, sm_type_bits(type), sm_lane_type(type), sm_lane_type(made), {0}, count, {0}};
    if (op == SM_OP_CLZ || op == SM_OP_POPCOUNT || op == SM_OP_SHIFT_RIGHT_LOGICAL)
        formula_op.in[0] = extended(f, xs[0], SM_KIND_UNSIGNED);
    else if (op == SM_OP_SHIFT_RIGHT_ARITHMETIC)
        formula_op.in[0] = extended(f, xs[0], SM_KIND_SIGNED);
    else
        formula_op.in[0] = lane_of(f, xs[0]);
    for (int i = 1; i < count; i++)
        formula_op.in[i] = lane_of(f, xs[i]);
    forms result =
        (stays_in_type(op, made) ? from_lane : from_raw)(made, sm_formula_add(f, &formula_op));
    result.own_nans =
        op == SM_OP_ADD || op == SM_OP_SUBTRACT || op == SM_OP_MULTIPLY || op == SM_OP_DIVIDE;
    return result;
}

static forms lower(sm_formula *f, const sm_node *node, forms *const *xs)
{
    sm_type made = node->results[0]->shape.type;
    sm_op op = node->op;
    if (op == SM_OP_CONSTANT)
        return constant(f, made, node->literal);
    sm_kind kind = sm_type_kind(xs[0]->type);
    if (op == SM_OP_CONVERT || op == SM_OP_REAL || (op == SM_OP_ABS && kind == SM_KIND_UNSIGNED))
        return convert(f, xs[0], made);
    if (op == SM_OP_BITCAST)
        return bitcast(f, xs[0], made);
    if (op == SM_OP_REDUCE_PRECISION)
        return reduce_precision(f, node, xs[0]);
    if (op == SM_OP_COMPARE)
        return compare(f, node, xs[0], xs[1]);
    if (op == SM_OP_IMAG && kind == SM_KIND_REAL)
        return from_raw(made, number(f, sm_lane_type(made), 0));
    if (op == SM_OP_LOGISTIC && made == SM_F64)
        return from_lane(made, logistic_f64(f, lane_of(f, xs[0])));
    if (op == SM_OP_CLAMP) {
        forms raised = plain(f, SM_OP_MAXIMUM, xs, 2, made);
        return plain(f, SM_OP_MINIMUM, (forms *[]){&raised, xs[2]}, 2, made);
    }
    if (op == SM_OP_NOT && made == SM_PRED) {
        forms one = from_lane(made, number(f, SM_U32, 1));
        return plain(f, SM_OP_XOR, (forms *[]){xs[0], &one}, 2, made);
    }
    if (op == SM_OP_ADD)
        op = sm_lane_monoid_op(SM_SUM, made);
    return plain(f, op, xs, node->operand_count, made);
}

static sm_formula start(sm_arena *arena, int input_count, int output_count)
{
    return (sm_formula){.arena = arena,
                        .outputs = SM_NEW(arena, sm_formula_output, output_count),
                        .input_count = input_count,
                        .output_count = output_count};
}

static forms input(sm_formula *f, const sm_value *value)
{
    sm_type type = value->shape.type;
    return from_stored(type,
                       sm_formula_add(f, &(sm_formula_op){.code = SM_MICRO_INPUT, .made = type}));
}

static sm_formula_output output(sm_formula *f, forms *x, sm_monoid monoid)
{
    sm_type lane = sm_lane_type(x->type);
    if (monoid == SM_NO_MONOID)
        return (sm_formula_output){stored_of(f, x), SM_OP_COUNT, lane};
    return (sm_formula_output){lane_of(f, x), sm_lane_monoid_op(monoid, x->type), lane};
}

static void **slot_of(sm_map *known, const sm_value *value)
{
    return sm_map_slot(known, &value->id, sizeof value->id);
}

sm_formula sm_formula_of_function(sm_arena *arena, const sm_region *function, sm_ints monoids)
{
    sm_formula f = start(arena, function->parameters.count, function->results.count);
    forms *next = SM_NEW(arena, forms, f.input_count + function->nodes.count);
    sm_map known = {.arena = arena};
    for (int i = 0; i < f.input_count; i++) {
        *next = input(&f, function->parameters.at[i]);
        *slot_of(&known, function->parameters.at[i]) = next++;
    }
    for (int i = 0; i < function->nodes.count; i++) {
        const sm_node *node = function->nodes.at[i];
        forms *xs[3] = {next, next, next};
        for (int j = 0; j < node->operand_count; j++)
            xs[j] = *slot_of(&known, node->operands[j]);
        *next = lower(&f, node, xs);
        *slot_of(&known, node->results[0]) = next++;
    }
    for (int i = 0; i < f.output_count; i++)
        f.outputs[i] = output(&f, *slot_of(&known, function->results.at[i]),
                              i < monoids.count ? (sm_monoid)monoids.at[i] : SM_NO_MONOID);
    return f;
}

sm_formula sm_formula_of_node(sm_arena *arena, const sm_node *node)
{
    sm_formula f = start(arena, node->operand_count, 1);
    forms xs[3] = {0};
    for (int i = 0; i < f.input_count; i++)
        xs[i] = input(&f, node->operands[i]);
    forms result = lower(&f, node, (forms *[]){&xs[0], &xs[1], &xs[2]});
    f.outputs[0] = output(&f, &result, SM_NO_MONOID);
    return f;
}
