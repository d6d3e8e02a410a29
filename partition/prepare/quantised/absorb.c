/* Replaces each dot whose weights have a recipe by a QUANTISED_DOT. The digits of the recipe become
 * dimensions, so every operand is reshaped to them, and the result is reshaped back. */
#include <math.h>
#include <string.h>

#include "ir/emit.h"
#include "partition/blockwise/scores.h"
#include "partition/prepare/quantised/recipe.h"
#include "partition/prepare/quantised/slices.h"
#include "partition/uses.h"

enum { SHORTEST_LINE = 8 }; /* adjacent codes, below which unpacking them first is quicker */

typedef SM_LIST(int64_t) numbers;

typedef struct {
    sm_arena *arena;
    sm_emitter emitter;
    const sm_node *dot;
    int side; /* the operand that holds the weights */
    sm_weight_recipe recipe;
    SM_LIST(sm_attr) attrs;
} absorber;

static sm_ints batch_of(const sm_node *dot, int side)
{
    return sm_attr_list(dot, side ? SM_ATTR_RHS_BATCH : SM_ATTR_LHS_BATCH);
}

static sm_ints summed_of(const sm_node *dot, int side)
{
    return sm_attr_list(dot, side ? SM_ATTR_RHS_CONTRACTING : SM_ATTR_LHS_CONTRACTING);
}

/* The weights' dimension that goes with dimension d of an operand, or -1. */
static int weight_dimension(const absorber *a, int side, int d)
{
    int batch = sm_ints_find(batch_of(a->dot, side), d);
    int summed = sm_ints_find(summed_of(a->dot, side), d);
    if (batch >= 0)
        return (int)batch_of(a->dot, a->side).at[batch];
    return summed >= 0 ? (int)summed_of(a->dot, a->side).at[summed] : side == a->side ? d : -1;
}

/* Appends the sizes of the dimensions that dimension d of an operand turns into. */
static void append_sizes(const absorber *a, numbers *sizes, int side, int d)
{
    int shared = weight_dimension(a, side, d);
    sm_digits digits = {0};
    if (shared < 0)
        SM_PUSH(a->arena, *sizes, a->dot->operands[side]->shape.dim[d]);
    else
        sm_digits_append(a->arena, &digits, a->recipe.weight.index[shared]);
    for (int i = 0; i < digits.count; i++)
        SM_PUSH(a->arena, *sizes, digits.at[i]->size);
}

/* The sizes that an operand's dimensions before `stop` turn into. */
static numbers sizes_before(const absorber *a, int side, int stop)
{
    numbers sizes = {0};
    for (int d = 0; d < stop; d++)
        append_sizes(a, &sizes, side, d);
    return sizes;
}

static numbers activation_sizes(const absorber *a)
{
    return sizes_before(a, !a->side, a->dot->operands[!a->side]->shape.rank);
}

static numbers result_sizes(const absorber *a)
{
    numbers sizes = {0};
    for (int i = 0; i < batch_of(a->dot, 0).count; i++)
        append_sizes(a, &sizes, 0, (int)batch_of(a->dot, 0).at[i]);
    for (int side = 0; side < 2; side++)
        for (int d = 0; d < a->dot->operands[side]->shape.rank; d++)
            if (!sm_ints_has(batch_of(a->dot, side), d) && !sm_ints_has(summed_of(a->dot, side), d))
                append_sizes(a, &sizes, side, d);
    return sizes;
}

static sm_shape shape_of(sm_type type, numbers sizes)
{
    sm_shape shape = {.type = type, .rank = sizes.count};
    for (int d = 0; d < sizes.count; d++)
        shape.dim[d] = sizes.at[d];
    return shape;
}

/* Operands */

static sm_value *reshaped(const absorber *a, sm_value *x, const sm_shape *shape)
{
    return sm_shape_same_dims(&x->shape, shape) ? x : sm_emit_reshape(&a->emitter, x, shape);
}

/* The weights' shape, with a size of 1 for each digit that is not among `kept`. */
static sm_shape reduced_shape(const absorber *a, const sm_digits *kept)
{
    const sm_digits *all = &a->recipe.digits;
    sm_shape shape = {.rank = all->count};
    for (int d = 0; d < all->count; d++)
        shape.dim[d] = sm_digits_find(kept, all->at[d]) < 0 ? 1 : all->at[d]->size;
    return shape;
}

/* A view of the element's tensor in a shape that has the weights' dimensions. */
static sm_value *aligned(const absorber *a, const sm_traced_element *element, const sm_shape *shape)
{
    sm_digits own = sm_digits_of(a->arena, element);
    sm_shape split = {.rank = own.count};
    int64_t order[SM_MAX_RANK], places[SM_MAX_RANK];
    bool in_order = true;
    for (int d = 0, next = 0; d < a->recipe.digits.count; d++) {
        int position = sm_digits_find(&own, a->recipe.digits.at[d]);
        if (position < 0)
            continue;
        split.dim[position] = own.at[position]->size;
        in_order &= position == next;
        order[next] = position;
        places[next++] = d;
    }
    sm_value *x = reshaped(a, element->tensor, &split);
    if (!in_order)
        x = sm_emit_transpose(&a->emitter, x, (sm_ints){order, own.count});
    return own.count == shape->rank
               ? x
               : sm_emit_broadcast(&a->emitter, x, shape, (sm_ints){places, own.count});
}

static sm_value *emit_term(const absorber *a, const sm_step_term *term, const sm_shape *shape)
{
    if (!term->operands[0])
        return aligned(a, &term->element, shape);
    sm_node model = *term->element.tensor->node;
    sm_value *operands[SM_COUNT(term->operands)];
    for (int i = 0; i < model.operand_count; i++)
        operands[i] = emit_term(a, term->operands[i], shape);
    model.operands = operands;
    sm_shape made = *shape;
    made.type = term->element.tensor->shape.type;
    return sm_region_append(a->emitter.graph, a->emitter.region, &model, &made)->results[0];
}

static bool is_read_by_steps(sm_type type)
{
    return type == SM_F32 || type == SM_BF16 || type == SM_F16 || type == SM_S8 || type == SM_U8;
}

/* Whether a tensor is an exact cast of one that steps can read as it is. */
static bool is_needless_cast(const sm_value *tensor)
{
    if (sm_absorbable_op(tensor) != SM_OP_CONVERT)
        return false;
    sm_type from = tensor->node->operands[0]->shape.type, to = tensor->shape.type;
    bool keeps_values =
        sm_type_is_integer(from) ? sm_type_kind(to) != SM_KIND_UNSIGNED : sm_type_is_inexact(to);
    return is_read_by_steps(from) && sm_type_size(to) > sm_type_size(from) && keeps_values;
}

static sm_value *emit_step_operand(const absorber *a, sm_step_term term)
{
    while (is_needless_cast(term.element.tensor))
        term = term.operands[0] ? *term.operands[0]
                                : (sm_step_term){.element = sm_operand_element(&term.element, 0)};
    sm_digits digits = {0};
    sm_step_term_digits(a->arena, &term, &digits);
    sm_shape shape = reduced_shape(a, &digits);
    sm_value *x = emit_term(a, &term, &shape);
    if (is_read_by_steps(x->shape.type))
        return x;
    return sm_emit_convert(&a->emitter, x, sm_type_size(x->shape.type) == 1 ? SM_BF16 : SM_F32);
}

/* Attributes */

static void add_attr(absorber *a, sm_attr_key key, sm_ints value)
{
    if (value.count)
        SM_PUSH(a->arena, a->attrs,
                (sm_attr){key, {SM_COPY(a->arena, value.at, value.count), value.count}});
}

static void add_dimensions(absorber *a, sm_attr_key key, int side)
{
    sm_ints old = sm_attr_list(a->dot, key);
    numbers dimensions = {0};
    for (int i = 0; i < old.count; i++) {
        int stop = sizes_before(a, side, (int)old.at[i] + 1).count;
        for (int d = sizes_before(a, side, (int)old.at[i]).count; d < stop; d++)
            SM_PUSH(a->arena, dimensions, d);
    }
    add_attr(a, key, (sm_ints){dimensions.at, dimensions.count});
}

static bool counts_up(const sm_code_field *code, int flip)
{
    float first = code->values[flip];
    bool counts = first == floorf(first) && fabsf(first) <= 0x1p16F;
    for (int i = 0; i < 1 << code->bits; i++)
        counts &= code->values[i ^ flip] == first + (float)i;
    return counts;
}

static void add_code_attrs(absorber *a)
{
    const sm_weight_recipe *recipe = &a->recipe;
    const sm_code_field *code = &recipe->code;
    int64_t list[1 << SM_MAX_CODE_BITS];
    int count = 0;
    for (int d = 0; d < recipe->digits.count; d++)
        if (recipe->digits.at[d]->selects_field)
            list[count++] = d;
    add_attr(a, SM_ATTR_CODES_OPERAND, SM_INTS(a->side));
    add_attr(a, SM_ATTR_FIELD_DIMS, (sm_ints){list, count});
    add_attr(a, SM_ATTR_FIELD_SHIFTS, (sm_ints){recipe->shifts, recipe->field_count});
    add_attr(a, SM_ATTR_CODE_BITS, SM_INTS(code->bits));
    int flip = counts_up(code, 0) ? 0 : 1 << (code->bits - 1);
    if (counts_up(code, flip)) {
        add_attr(a, SM_ATTR_CODE_FLIP, SM_INTS(flip));
        add_attr(a, SM_ATTR_CODE_BIAS, SM_INTS((int64_t)code->values[flip]));
        return;
    }
    for (count = 0; count < 1 << code->bits; count++) {
        uint32_t bits;
        memcpy(&bits, &code->values[count], sizeof bits);
        list[count] = bits;
    }
    add_attr(a, SM_ATTR_CODE_VALUES, (sm_ints){list, count});
}

static void add_attrs(absorber *a)
{
    add_dimensions(a, SM_ATTR_LHS_BATCH, 0);
    add_dimensions(a, SM_ATTR_RHS_BATCH, 1);
    add_dimensions(a, SM_ATTR_LHS_CONTRACTING, 0);
    add_dimensions(a, SM_ATTR_RHS_CONTRACTING, 1);
    add_attr(a, SM_ATTR_PRECISION, sm_attr_list(a->dot, SM_ATTR_PRECISION));
    add_code_attrs(a);
    int64_t ops[SM_MAX_DECODING_STEPS], types[SM_MAX_DECODING_STEPS];
    for (int i = 0; i < a->recipe.step_count; i++) {
        sm_type type = a->recipe.steps[i].result.tensor->shape.type;
        ops[i] = a->recipe.steps[i].op;
        types[i] = sm_type_bits(type) >= 32 ? SM_F32 : type;
    }
    add_attr(a, SM_ATTR_STEP_OPS, (sm_ints){ops, a->recipe.step_count});
    add_attr(a, SM_ATTR_STEP_TYPES, (sm_ints){types, a->recipe.step_count});
}

/* The dot */

static void emit_quantised_dot(absorber *a)
{
    sm_value *operands[2 + SM_MAX_DECODING_STEPS], *activations = a->dot->operands[!a->side];
    sm_shape shape = shape_of(activations->shape.type, activation_sizes(a));
    operands[!a->side] = reshaped(a, activations, &shape);
    sm_digits digits = sm_digits_of(a->arena, &a->recipe.code.source);
    shape = reduced_shape(a, &digits);
    operands[a->side] = aligned(a, &a->recipe.code.source, &shape);
    int count = 2;
    for (int i = 0; i < a->recipe.step_count; i++)
        if (a->recipe.steps[i].operand)
            operands[count++] = emit_step_operand(a, *a->recipe.steps[i].operand);
    add_attrs(a);

    sm_value *result = a->dot->results[0];
    const sm_node model = {.op = SM_OP_QUANTISED_DOT,
                           .origin = a->dot->origin,
                           .operands = operands,
                           .operand_count = count,
                           .result_count = 1,
                           .attrs = a->attrs.at,
                           .attr_count = a->attrs.count};
    shape = shape_of(result->shape.type, result_sizes(a));
    sm_node *dot = sm_region_append(a->emitter.graph, a->emitter.region, &model, &shape);
    /* The last node takes over the dot's result, so that its users need no change. */
    result->node = reshaped(a, dot->results[0], &result->shape)->node;
    result->node->results[0] = result;
}

/* Whether a digit of the weights belongs to one of the dimensions in a list. */
static bool is_among(const absorber *a, const sm_digit *digit, sm_ints dimensions)
{
    sm_digits digits = {0};
    for (int i = 0; i < dimensions.count; i++)
        sm_digits_append(a->arena, &digits, a->recipe.weight.index[dimensions.at[i]]);
    return sm_digits_find(&digits, digit) >= 0;
}

/* The kernels read lines of adjacent codes, which all are summed over or all give other results. */
static bool has_long_lines(const absorber *a)
{
    sm_digits digits = sm_digits_of(a->arena, &a->recipe.code.source);
    sm_ints batch = batch_of(a->dot, a->side), summed = summed_of(a->dot, a->side);
    int64_t length = 1;
    for (int i = digits.count - 1; i >= 0; i--) {
        if (is_among(a, digits.at[i], batch) ||
            is_among(a, digits.at[i], summed) != is_among(a, digits.at[digits.count - 1], summed))
            break;
        length *= digits.at[i]->size;
    }
    return length >= SHORTEST_LINE;
}

static bool is_narrow_real(sm_type type)
{
    return sm_type_kind(type) == SM_KIND_REAL && type != SM_F64;
}

static bool has_recipe(absorber *a, sm_value *weights, sm_evaluator evaluate)
{
    return weights && sm_find_weight_recipe(a->arena, weights, evaluate, &a->recipe) &&
           has_long_lines(a) && activation_sizes(a).count <= SM_MAX_RANK &&
           result_sizes(a).count <= SM_MAX_RANK;
}

static bool can_absorb(absorber *a, sm_evaluator evaluate)
{
    sm_value *weights = a->dot->operands[a->side];
    if (!is_narrow_real(a->dot->operands[!a->side]->shape.type) ||
        !(is_narrow_real(weights->shape.type) || sm_type_is_integer(weights->shape.type)))
        return false;
    int node_count = a->emitter.region->nodes.count;
    if (has_recipe(a, weights, evaluate) ||
        has_recipe(a, sm_slice_sources(a->arena, &a->emitter, weights), evaluate))
        return true;
    a->emitter.region->nodes.count = node_count; /* which drops the slices */
    return false;
}

/* Tries the larger operand first, and appends what replaces the dot to its region. */
static bool replace_dot(sm_graph *graph, const sm_node *dot, sm_evaluator evaluate)
{
    if (sm_absorbable_op(dot->results[0]) != SM_OP_DOT ||
        !is_narrow_real(dot->results[0]->shape.type))
        return false;
    int64_t left = sm_shape_elements(&dot->operands[0]->shape);
    int64_t right = sm_shape_elements(&dot->operands[1]->shape);
    absorber a = {sm_arena_child(graph->arena), {graph, dot->parent, dot->origin}, .dot = dot};
    bool absorbs = false;
    for (int attempt = 0; attempt < 2 && left > 0 && right > 0 && !absorbs; attempt++) {
        a.side = (right >= left) != attempt;
        /* Attention in blocks reads its keys many times, so they are better made once. */
        absorbs = !sm_may_be_keys(dot, a.side) && can_absorb(&a, evaluate);
    }
    if (absorbs)
        emit_quantised_dot(&a);
    sm_arena_destroy(a.arena);
    return absorbs;
}

static bool replace_dots(sm_graph *graph, sm_region *region, sm_evaluator evaluate)
{
    sm_node **nodes = region->nodes.at;
    int count = region->nodes.count;
    memset(&region->nodes, 0, sizeof region->nodes);
    bool any = false;
    for (int n = 0; n < count; n++) {
        for (int r = 0; sm_op_is_control(nodes[n]->op) && r < nodes[n]->region_count; r++)
            any |= replace_dots(graph, nodes[n]->regions[r], evaluate);
        if (nodes[n]->op == SM_OP_DOT && replace_dot(graph, nodes[n], evaluate))
            any = true;
        else
            SM_PUSH(graph->arena, region->nodes, nodes[n]);
    }
    return any;
}

/* Removes the ops that made the weights, unless something else uses them. `used` is by value id. */
static void remove_unused(sm_region *region, bool *used)
{
    for (int i = 0; i < region->results.count; i++)
        used[region->results.at[i]->id] = true;
    int first = region->nodes.count;
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        sm_node *node = region->nodes.at[n];
        if (node->result_count == 1 && !used[node->results[0]->id] && node->op != SM_OP_HOST &&
            !sm_node_has_effect(node))
            continue;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            remove_unused(node->regions[r], used);
        for (int i = 0; i < node->operand_count; i++)
            used[node->operands[i]->id] = true;
        region->nodes.at[--first] = node;
    }
    region->nodes.count -= first;
    for (int n = 0; n < region->nodes.count; n++)
        region->nodes.at[n] = region->nodes.at[first + n];
}

void sm_absorb_dequantisation(sm_graph *graph, sm_evaluator evaluate)
{
    if (!evaluate || !replace_dots(graph, graph->body, evaluate))
        return;
    sm_arena *temporary = sm_arena_child(graph->arena);
    remove_unused(graph->body, SM_NEW(temporary, bool, graph->value_count));
    sm_arena_destroy(temporary);
}
