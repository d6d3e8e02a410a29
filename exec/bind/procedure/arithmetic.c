/* Fusions, reductions and products of tensors in registers. The order of each sum follows from the
 * tensors' sizes alone. */
#include "exec/bind/procedure/writer.h"
#include "exec/codegen/elementwise.h"
#include "exec/kernels/structured/function.h"

/* A product with fewer results than this sums across lanes. A longer chain of multiply-adds is cut
 * up, so that its parts run side by side. */
enum { FEW_RESULTS = 4, LONGEST_CHAIN = 6, MOST_CHAINS = 4 };

static sm_lane *new_tensor(sm_registers *r, const sm_box *box)
{
    return SM_NEW(r->arena, sm_lane, sm_box_elements(box));
}

static sm_type type_of(const sm_registers *r, const sm_lane *tensor)
{
    return r->vectors.at[tensor->vector].type;
}

static sm_type wider(sm_type a, sm_type b)
{
    return sm_type_size(sm_type_component(a)) >= sm_type_size(sm_type_component(b)) ? a : b;
}

/* Applies a scalar function, or else an elementwise node, to tensors of one box. */
static void apply(sm_registers *r, const sm_region *function, const sm_node *node,
                  const sm_box *box, sm_lane *const *inputs, sm_lane **outputs)
{
    const int input_count = function ? function->parameters.count : node->operand_count;
    const int output_count = function ? function->results.count : 1;
    sm_type widest = SM_PRED;
    for (int i = 0; i < input_count; i++)
        widest = wider(widest, type_of(r, inputs[i]));
    sm_lane **made = SM_NEW(r->arena, sm_lane *, output_count);
    for (int i = 0; i < output_count; i++) {
        widest = wider(widest, (function ? function->results.at : node->results)[i]->shape.type);
        made[i] = new_tensor(r, box);
    }
    sm_code_value *xs = SM_NEW(r->arena, sm_code_value, input_count + output_count),
                  *ys = xs + input_count;
    const sm_lane_groups groups = sm_registers_pack(r, box, widest);
    for (const sm_lane_group *group = groups.at; group < groups.at + groups.count; group++) {
        for (int i = 0; i < input_count; i++)
            xs[i] = sm_registers_gather(r, inputs[i], *group);
        if (function)
            sm_code_function(r->code, function, xs, ys);
        else
            *ys = sm_code_node(r->code, node, xs);
        for (int i = 0; i < output_count; i++)
            sm_registers_assign(r, made[i], *group, ys[i]);
    }
    for (int i = 0; i < output_count; i++)
        outputs[i] = made[i];
}

void sm_apply_in_registers(sm_registers *r, const sm_region *function, const sm_box *box,
                           sm_lane *const *inputs, sm_lane **outputs)
{
    apply(r, function, NULL, box, inputs, outputs);
}

static sm_lane *converted(sm_registers *r, const sm_box *box, sm_lane *x, sm_type to)
{
    if (type_of(r, x) == to)
        return x;
    sm_lane *y = new_tensor(r, box);
    const sm_lane_groups groups = sm_registers_pack(r, box, wider(type_of(r, x), to));
    for (const sm_lane_group *group = groups.at; group < groups.at + groups.count; group++)
        sm_registers_assign(r, y, *group,
                            sm_code_convert(r->code, sm_registers_gather(r, x, *group), to));
    return y;
}

static sm_lane *repeated(sm_registers *r, const sm_box *box, sm_lane element)
{
    sm_lane *x = new_tensor(r, box);
    for (int64_t i = 0; i < sm_box_elements(box); i++)
        x[i] = element;
    return x;
}

/* Reductions */

/* Copies `count` indices along dimension `d`. They are `step` apart in `from`. */
static void copy_along(int d, sm_lane *to, const sm_box *to_box, int64_t to_first,
                       const sm_lane *from, const sm_box *from_box, int64_t from_first,
                       int64_t step, int64_t count)
{
    int64_t outer = 1, inner = 1;
    for (int e = 0; e < to_box->rank; e++)
        if (e != d)
            *(e < d ? &outer : &inner) *= sm_span_length(to_box->span[e]);
    const int64_t to_length = sm_span_length(to_box->span[d]),
                  from_length = sm_span_length(from_box->span[d]);
    for (int64_t o = 0; o < outer; o++)
        for (int64_t k = 0; k < count; k++)
            for (int64_t i = 0; i < inner; i++)
                to[(o * to_length + to_first + k) * inner + i] =
                    from[(o * from_length + from_first + k * step) * inner + i];
}

/* Combines pairs along dimension `d`, and shortens the box. A monoid pairs the terms beyond a power
 * of two with the first, which keeps registers whole. Any other reducer pairs neighbours. */
static void fold_once(sm_registers *r, const sm_region *reducer, int d, sm_box *box,
                      sm_lane **terms)
{
    const int n = reducer->results.count;
    const bool commutes = sm_region_monoid(reducer) != SM_NO_MONOID;
    const int64_t length = sm_span_length(box->span[d]);
    const int64_t kept =
        commutes ? (int64_t)1 << (63 - __builtin_clzll((uint64_t)length - 1)) : (length + 1) / 2;
    const int64_t pairs = length - kept, step = commutes ? 1 : 2;
    sm_box paired = *box, shorter = *box;
    paired.span[d] = (sm_span){0, pairs};
    shorter.span[d] = (sm_span){0, kept};
    sm_lane **sides = SM_NEW(r->arena, sm_lane *, 2 * n);
    for (int i = 0; i < 2 * n; i++) {
        sides[i] = new_tensor(r, &paired);
        copy_along(d, sides[i], &paired, 0, terms[i % n], box,
                   i < n      ? 0
                   : commutes ? kept
                              : 1,
                   step, pairs);
    }
    apply(r, reducer, NULL, &paired, sides, sides);
    for (int i = 0; i < n; i++) {
        sm_lane *folded = new_tensor(r, &shorter);
        copy_along(d, folded, &shorter, 0, sides[i], &paired, 0, 1, pairs);
        copy_along(d, folded, &shorter, pairs, terms[i], box, pairs * step, 1, kept - pairs);
        terms[i] = folded;
    }
    *box = shorter;
}

/* Replaces `terms` by their totals, which start from `initial` unless that is NULL. */
static void reduce(sm_registers *r, const sm_region *reducer, sm_box box, sm_ints dimensions,
                   sm_lane **terms, sm_lane *const *initial)
{
    const int n = reducer->results.count;
    for (int i = 0; i < n; i++)
        terms[i] = converted(r, &box, terms[i], reducer->results.at[i]->shape.type);
    for (int d = box.rank - 1; d >= 0; d--)
        while (sm_ints_has(dimensions, d) && sm_span_length(box.span[d]) > 1)
            fold_once(r, reducer, d, &box, terms);
    if (!initial)
        return;
    sm_lane **sides = SM_NEW(r->arena, sm_lane *, 2 * n);
    for (int i = 0; i < n; i++) {
        sides[i] = repeated(r, &box, *converted(r, &(sm_box){0}, initial[i], type_of(r, terms[i])));
        sides[n + i] = terms[i];
    }
    apply(r, reducer, NULL, &box, sides, terms);
}

static sm_lane *reduce_by_monoid(sm_registers *r, const sm_node *node, sm_monoid monoid,
                                 const sm_box *box, sm_ints dimensions, sm_lane *terms)
{
    const sm_type type = sm_code_wide_type(type_of(r, terms));
    const sm_emitter draft = sm_function_draft(r->arena, node, NULL);
    sm_lane zero = sm_registers_constant(r, type, (char[SM_MAX_ELEMENT_SIZE]){0}), *initial = &zero;
    reduce(r, sm_emit_monoid_function(&draft, type, monoid), *box, dimensions, &terms,
           monoid == SM_SUM && sm_type_is_inexact(type) ? &initial : NULL);
    return terms;
}

void sm_inline_reduce(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      sm_lane **results)
{
    const sm_node *node = call->node;
    const int n = node->result_count;
    for (int i = 0; i < n; i++)
        results[i] = operands[i];
    reduce(r, sm_widen_reducer(r->arena, node, node->regions[0]), call->operands->box,
           sm_attr_list(node, SM_ATTR_DIMENSIONS), results,
           node->op == SM_OP_REDUCE ? operands + n : NULL);
    for (int i = 0; i < n; i++)
        results[i] = converted(r, &call->results[i].box, results[i], call->results[i].type);
}

void sm_inline_fusion(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      sm_lane **results)
{
    const sm_node *node = call->node;
    const sm_box *box = &sm_call_view(call, 0)->box;
    apply(r, node->op == SM_OP_FUSION ? node->regions[0] : NULL, node, box, operands, results);
    const sm_ints monoids = sm_attr_list(node, SM_ATTR_MONOIDS);
    for (int i = 0; i < monoids.count; i++) {
        if (monoids.at[i] == SM_NO_MONOID)
            continue;
        results[i] = reduce_by_monoid(r, node, (sm_monoid)monoids.at[i], box,
                                      sm_attr_list(node, SM_ATTR_DIMENSIONS), results[i]);
        results[i] = converted(r, &call->results[i].box, results[i], call->results[i].type);
    }
}

/* Products */

/* One operand's factors, by term of the sum and then by result. `first_free` is the result's
 * dimension that follows the operand's first free one. */
static sm_lane *factors_of(sm_registers *r, const sm_call *call, int side, const sm_lane *operand,
                           const sm_box *summed, int first_free)
{
    const sm_ints batch = sm_attr_list(call->node, side ? SM_ATTR_RHS_BATCH : SM_ATTR_LHS_BATCH);
    const sm_ints contracting =
        sm_attr_list(call->node, side ? SM_ATTR_RHS_CONTRACTING : SM_ATTR_LHS_CONTRACTING);
    const sm_box *box = &call->operands[side].box, *results = &call->results->box;
    sm_lane *factors =
        SM_NEW(r->arena, sm_lane, sm_box_elements(summed) * sm_box_elements(results));
    sm_lane *next = factors;
    int64_t term[SM_MAX_RANK], result[SM_MAX_RANK];
    for (bool terms = sm_box_first(summed, term); terms; terms = sm_box_next(summed, term))
        for (bool more = sm_box_first(results, result); more; more = sm_box_next(results, result)) {
            int64_t element = 0;
            for (int d = 0, free = first_free; d < box->rank; d++) {
                const int b = sm_ints_find(batch, d), c = sm_ints_find(contracting, d);
                const int64_t index = b >= 0 ? result[b] : c >= 0 ? term[c] : result[free++];
                element = element * sm_span_length(box->span[d]) + index - box->span[d].start;
            }
            *next++ = operand[element];
        }
    return factors;
}

static sm_code_value multiply_add(sm_code *code, sm_code_value x, sm_code_value y,
                                  sm_code_value sum)
{
    if (sm_type_kind(x.type) == SM_KIND_REAL)
        return sm_code_fma(code, x, y, sum);
    return sm_code_binary(code, SM_OP_ADD, sm_code_binary(code, SM_OP_MULTIPLY, x, y), sum);
}

/* Each lane sums the products for one element of `box`. */
static sm_lane *sum_in_lanes(sm_registers *r, const sm_box *box, int64_t depth,
                             sm_lane *const factors[2])
{
    const sm_type type = type_of(r, factors[0]);
    const int64_t count = sm_box_elements(box),
                  chains = sm_min(sm_ceil_div(depth, LONGEST_CHAIN), MOST_CHAINS);
    sm_lane *totals = new_tensor(r, box);
    const sm_lane_groups groups = sm_registers_pack(r, box, type);
    for (const sm_lane_group *group = groups.at; group < groups.at + groups.count; group++) {
        sm_code_value sums[MOST_CHAINS];
        for (int c = 0; c < MOST_CHAINS; c++)
            sums[c] = sm_code_integer(r->code, type, 0);
        for (int64_t k = 0; k < depth; k++) {
            const sm_code_value x = sm_registers_gather(r, factors[0] + k * count, *group);
            const sm_code_value y = sm_registers_gather(r, factors[1] + k * count, *group);
            sums[k % chains] = multiply_add(r->code, x, y, sums[k % chains]);
        }
        for (int c = 1; c < chains; c++)
            sums[0] = sm_code_binary(r->code, SM_OP_ADD, sums[0], sums[c]);
        sm_registers_assign(r, totals, *group, sums[0]);
    }
    return totals;
}

static sm_lane *sum_across_lanes(sm_registers *r, const sm_node *node, int64_t count, int64_t depth,
                                 sm_lane *const factors[2])
{
    const sm_box box = {2, {{0, count}, {0, depth}}};
    sm_lane *rows[] = {new_tensor(r, &box), new_tensor(r, &box)};
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < count * depth; i++)
            rows[side][i] = factors[side][i % depth * count + i / depth];
    sm_lane *products = sum_in_lanes(r, &box, 1, rows);
    const sm_emitter draft = sm_function_draft(r->arena, node, NULL);
    reduce(r, sm_emit_monoid_function(&draft, type_of(r, products), SM_SUM), box, SM_INTS(1),
           &products, NULL);
    return products;
}

void sm_inline_dot(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                   sm_lane **results)
{
    const sm_box *lhs = &call->operands->box, *box = &call->results->box;
    const sm_ints contracting = sm_attr_list(call->node, SM_ATTR_LHS_CONTRACTING);
    sm_box summed = {.rank = contracting.count};
    for (int i = 0; i < contracting.count; i++)
        summed.span[i] = lhs->span[contracting.at[i]];
    const int first_free[] = {sm_attr_list(call->node, SM_ATTR_LHS_BATCH).count,
                              lhs->rank - contracting.count};
    sm_lane *factors[2];
    for (int side = 0; side < 2; side++) {
        const sm_lane *wide = converted(r, &call->operands[side].box, operands[side],
                                        sm_code_wide_type(call->results->type));
        factors[side] = factors_of(r, call, side, wide, &summed, first_free[side]);
    }
    const int64_t count = sm_box_elements(box), depth = sm_box_elements(&summed);
    sm_lane *totals = count < FEW_RESULTS && depth > FEW_RESULTS
                          ? sum_across_lanes(r, call->node, count, depth, factors)
                          : sum_in_lanes(r, box, depth, factors);
    *results = converted(r, box, totals, call->results->type);
}
