/* Spells out a nest's results element by element along the unrolled dimensions, and asks each node
 * in turn for the elements that those need. */
#include "exec/kernels/nest/lower.h"

#include "base/scalar.h"
#include "exec/codegen/elementwise.h"
#include "exec/kernels/loop/micro_op.h"
#include "exec/kernels/nest/look_up.h"
#include "partition/nests/node.h"

static sm_terms *create_terms(sm_arena *arena)
{
    return SM_COPY(arena, &((sm_terms){.arena = arena, .known = {.arena = arena}}), 1);
}

static sm_term *fold_by_monoid(sm_terms *terms, sm_term *x, sm_monoid monoid, sm_loop_set reduced,
                               sm_loop_set kept)
{
    reduced = sm_terms_moving(terms, reduced);
    if (reduced)
        return sm_term_reduce(
            terms, &(sm_term){.in = &x, .in_count = 1, .reduced = reduced, .monoid = monoid}, kept);
    /* A sum starts from +0, so it never gives -0. */
    return monoid == SM_SUM && sm_type_is_inexact(x->type)
               ? sm_term_op(terms, SM_OP_ADD, x, sm_term_integer(terms, x->type, 0), NULL)
               : x;
}

/* Fusions */

typedef struct {
    sm_terms *terms;
    const sm_call *call;
    bool goes_on;
    sm_loop_set reduced, kept;
    int unrolled; /* a dimension, or -1 */
    int copies;   /* its length, or 1 */
} fusion;

/* `missing` has the dimensions that the view lacks. */
static sm_affine along_dimensions(const fusion *f, const sm_view *view, sm_loop_set missing,
                                  int copy)
{
    sm_affine at = {0};
    for (int loop = 0, d = 0; loop < f->terms->loop_count; loop++)
        at.stride[loop] = missing >> loop & 1 ? 0 : view->stride[d++];
    at.offset = f->unrolled < 0 ? 0 : copy * at.stride[f->unrolled];
    return at;
}

/* Whether rows are too short for vectors, and cannot be joined into longer ones. */
static bool has_short_rows(const fusion *f, const sm_box *box)
{
    enum { SHORT_ROW = 4, MOST_OPS = 400 };
    const int last = box->rank - 1;
    const int64_t length = last > 0 ? sm_span_length(box->span[last]) : 0;
    if (length < 2 || length > SHORT_ROW ||
        length * f->call->node->regions[0]->nodes.count > MOST_OPS)
        return false;
    const sm_ints reduced = sm_attr_list(f->call->node, SM_ATTR_DIMENSIONS);
    bool joins = sm_ints_has(reduced, last) == sm_ints_has(reduced, last - 1);
    for (int i = 0; i < f->call->node->operand_count; i++)
        joins &=
            f->call->operands[i].stride[last - 1] == length * f->call->operands[i].stride[last];
    return !joins;
}

static sm_term **apply_function(const fusion *f, int copy)
{
    const sm_node *node = f->call->node;
    sm_term **inputs = SM_NEW(f->terms->arena, sm_term *, node->operand_count);
    sm_term **outputs = SM_NEW(f->terms->arena, sm_term *, node->result_count);
    for (int i = 0; i < node->operand_count; i++) {
        const sm_affine at = along_dimensions(f, &f->call->operands[i], 0, copy);
        inputs[i] = sm_term_load(f->terms, f->call, i, &at, NULL);
    }
    sm_term_function(f->terms, node->regions[0], inputs, outputs);
    return outputs;
}

/* `outputs` has the function's results for each copy. */
static void store_output(const fusion *f, int result, sm_term **const *outputs)
{
    const sm_ints monoids = sm_attr_list(f->call->node, SM_ATTR_MONOIDS);
    const sm_monoid monoid = result < monoids.count ? (sm_monoid)monoids.at[result] : SM_NO_MONOID;
    const sm_view *view = &f->call->results[result];
    const sm_type wide = sm_code_wide_type(view->type);
    const int together =
        monoid && sm_ints_has(sm_attr_list(f->call->node, SM_ATTR_DIMENSIONS), f->unrolled)
            ? f->copies
            : 1;
    for (int copy = 0; copy < f->copies; copy += together) {
        const sm_affine at = along_dimensions(f, view, monoid ? f->reduced : 0, copy);
        sm_term *x = outputs[copy][result];
        if (monoid) {
            x = sm_term_convert(f->terms, x, wide);
            for (int other = 1; other < together; other++)
                x = sm_term_op(f->terms, sm_lane_monoid_op(monoid, wide), x,
                               sm_term_convert(f->terms, outputs[other][result], wide), NULL);
            x = sm_term_convert(f->terms, fold_by_monoid(f->terms, x, monoid, f->reduced, f->kept),
                                view->type);
        }
        sm_term_store(f->terms, f->call->node->operand_count + result, &at, NULL,
                      f->goes_on ? monoid : SM_NO_MONOID, x);
    }
}

sm_terms *sm_terms_of_fusion(sm_arena *arena, const sm_call *call, bool goes_on, bool in_parts)
{
    const sm_box *box = &sm_call_view(call, 0)->box;
    const sm_ints reduced = sm_attr_list(call->node, SM_ATTR_DIMENSIONS);
    fusion f = {create_terms(arena), call, goes_on, .unrolled = -1, .copies = 1};
    f.terms->loop_count = box->rank;
    for (int d = 0; d < box->rank; d++) {
        f.terms->length[d] = sm_span_length(box->span[d]);
        *(sm_ints_has(reduced, d) ? &f.reduced : &f.kept) |= 1u << d;
    }
    if (!in_parts && has_short_rows(&f, box)) {
        f.unrolled = box->rank - 1;
        f.copies = (int)f.terms->length[f.unrolled];
        f.terms->length[f.unrolled] = 1;
    }
    sm_term ***outputs = SM_NEW(arena, sm_term **, f.copies);
    for (int copy = 0; copy < f.copies; copy++)
        outputs[copy] = apply_function(&f, copy);
    for (int i = 0; i < call->node->result_count; i++)
        store_output(&f, i, outputs);
    return f.terms;
}

/* Nests */

typedef struct {
    sm_nest_lowering nest;
    sm_map known; /* terms, by value and position */
} lowering;

static sm_term *element_of(lowering *l, const sm_value *value, const sm_coordinate *position);

/* The factors of a node at the first of its unrolled positions. */
static int start_factors(const sm_node *node, sm_coordinate *at)
{
    const sm_nest_factors factors = sm_nest_factors_of(node);
    const sm_ints loops = sm_attr_list(node, SM_ATTR_LOOPS);
    for (int f = 0; f < factors.count; f++)
        at[f] = (sm_coordinate){loops.at[f], loops.at[f] < 0 ? factors.split[f]->spans->start : 0};
    return factors.count;
}

/* Steps through the unrolled factors in a range, in row-major order. */
static bool next_position(const sm_node *node, sm_coordinate *at, int first, int stop)
{
    const sm_nest_factors factors = sm_nest_factors_of(node);
    for (int f = stop - 1; f >= first; f--) {
        if (at[f].loop >= 0)
            continue;
        if (++at[f].index < factors.split[f]->spans->stop)
            return true;
        at[f].index = factors.split[f]->spans->start;
    }
    return false;
}

static sm_loop_set loops_among(const sm_coordinate *at, int first, int stop)
{
    sm_loop_set set = 0;
    for (int f = first; f < stop; f++)
        set |= at[f].loop >= 0 ? 1u << at[f].loop : 0;
    return set;
}

/* The index of an operand's dimension that follows no factor. `index` is the result's along the
 * same dimension. */
static int64_t picked_index(const sm_node *node, int dim, int64_t index)
{
    switch (node->op) {
    case SM_OP_SLICE:
        return sm_attr_list(node, SM_ATTR_STARTS).at[dim] +
               index * sm_attr_list(node, SM_ATTR_STRIDES).at[dim];
    case SM_OP_REVERSE:
        return node->results[0]->shape.dim[dim] - 1 - index;
    case SM_OP_CROP:
    case SM_OP_CONCATENATE:
        return index;
    default:
        return 0;
    }
}

static void find_position(const sm_node *node, int operand, const sm_coordinate *at,
                          sm_coordinate *position)
{
    for (int d = 0; d < node->operands[operand]->shape.rank; d++) {
        const int factor = sm_followed_factor(node, operand, d);
        position[d] = factor >= 0
                          ? at[factor]
                          : (sm_coordinate){SM_UNROLLED, picked_index(node, d, at[d].index)};
    }
}

static sm_term *operand_at(lowering *l, const sm_node *node, int operand, const sm_coordinate *at)
{
    sm_coordinate position[SM_MAX_RANK] = {0};
    find_position(node, operand, at, position);
    return element_of(l, node->operands[operand], position);
}

static sm_term *concatenated(lowering *l, const sm_node *node, sm_coordinate *at)
{
    const int64_t dim = sm_attr_int(node, SM_ATTR_DIMENSION);
    int operand = 0;
    for (; at[dim].index >= node->operands[operand]->shape.dim[dim]; operand++)
        at[dim].index -= node->operands[operand]->shape.dim[dim];
    return operand_at(l, node, operand, at);
}

static sm_term *counted(const lowering *l, const sm_node *iota, const sm_coordinate *at)
{
    const int64_t dim = sm_attr_int(iota, SM_ATTR_DIMENSION);
    const sm_shape *shape = &iota->results[0]->shape;
    const bool narrow = shape->dim[dim] <= INT32_MAX &&
                        (sm_type_bits(shape->type) == 32 || sm_type_is_inexact(shape->type));
    sm_affine index = {0};
    sm_add_coordinate(&l->nest, &index, at[dim], 0, 1);
    return sm_term_convert(
        l->nest.terms, sm_term_index(l->nest.terms, narrow ? SM_S32 : SM_S64, &index), shape->type);
}

/* The element of a convolution's input that a tap meets at a position. */
static sm_term *under_tap(lowering *l, const sm_node *node, const sm_coordinate *at)
{
    enum { FIRST_SPATIAL = 2 };
    const int input = node->operands[0]->index;
    const sm_view *view = &l->nest.call->operands[input];
    sm_affine place = {0};
    for (int role = 0; role < view->box.rank; role++) {
        const int d = (int)sm_attr_list(node, SM_ATTR_INPUT_DIMS).at[role],
                  i = role - FIRST_SPATIAL;
        const int64_t stride = view->stride[d];
        place.offset -= view->box.span[d].start * stride;
        if (i < 0) {
            sm_add_coordinate(&l->nest, &place, at[sm_followed_factor(node, 0, d)], 0, stride);
            continue;
        }
        const int tap =
            sm_followed_factor(node, 1, (int)sm_attr_list(node, SM_ATTR_KERNEL_DIMS).at[role]);
        sm_add_coordinate(&l->nest, &place, at[sm_attr_list(node, SM_ATTR_OUTPUT_DIMS).at[role]], 0,
                          sm_attr_list(node, SM_ATTR_STRIDES).at[i] * stride);
        sm_add_coordinate(&l->nest, &place, at[tap], 0,
                          sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[i] * stride);
    }
    return sm_term_load(l->nest.terms, l->nest.call, input, &place, NULL);
}

/* Adds a term of a reduction or a product to `total`, which is NULL at first. */
static sm_term *add_term(lowering *l, const sm_node *node, sm_monoid monoid,
                         const sm_coordinate *at, sm_term *total)
{
    sm_terms *terms = l->nest.terms;
    const sm_type wide = sm_code_wide_type(node->results[0]->shape.type);
    sm_term *x = sm_term_convert(
        terms, node->op == SM_OP_CONVOLUTION ? under_tap(l, node, at) : operand_at(l, node, 0, at),
        wide);
    if (node->op != SM_OP_REDUCE) {
        sm_term *y = sm_term_convert(terms, operand_at(l, node, 1, at), wide);
        if (total && sm_type_kind(wide) == SM_KIND_REAL)
            return sm_term_op(terms, SM_OP_FMA, x, y, total);
        x = sm_term_product(terms, x, y);
    }
    return total ? sm_term_op(terms, sm_lane_monoid_op(monoid, wide), total, x, NULL) : x;
}

static sm_term *reduced_by_monoid(lowering *l, const sm_node *node, sm_monoid monoid,
                                  sm_coordinate *at, int count)
{
    const sm_shape *shape = &node->results[0]->shape;
    sm_term *total = NULL;
    do
        total = add_term(l, node, monoid, at, total);
    while (next_position(node, at, shape->rank, count));
    total = fold_by_monoid(l->nest.terms, total, monoid, loops_among(at, shape->rank, count),
                           loops_among(at, 0, shape->rank));
    return sm_term_convert(l->nest.terms, total, shape->type);
}

/* Each unrolled position goes on from the totals of the one before. */
static sm_term *reduced_by_function(lowering *l, const sm_value *result, sm_coordinate *at,
                                    int count)
{
    const sm_node *node = result->node;
    sm_terms *terms = l->nest.terms;
    const int width = node->result_count, rank = result->shape.rank;
    const sm_loop_set reduced = sm_terms_moving(terms, loops_among(at, rank, count));
    sm_term **in = SM_NEW(terms->arena, sm_term *, 2 * width);
    sm_term **totals = reduced ? in + width : in, **xs = reduced ? in : in + width;
    for (int i = 0; i < width; i++)
        totals[i] = operand_at(l, node, width + i, at);
    do {
        for (int i = 0; i < width; i++)
            xs[i] = operand_at(l, node, i, at);
        if (!reduced) {
            sm_term_function(terms, node->regions[0], in, totals);
            continue;
        }
        const sm_term model = {
            .in = in, .in_count = 2 * width, .reduced = reduced, .reducer = node->regions[0]};
        sm_term *reduce = sm_term_reduce(terms, &model, loops_among(at, 0, rank));
        for (int i = 0; i < width; i++)
            totals[i] = sm_term_total(terms, reduce, i);
    } while (next_position(node, at, rank, count));
    return totals[result->index];
}

/* Finds the window of a gather or a scatter that a position lies in. */
static sm_look_up look_up(lowering *l, const sm_node *node, const sm_coordinate *at,
                          const sm_view *table)
{
    const int64_t vector = sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM);
    sm_coordinate position[SM_MAX_RANK + 1] = {0};
    sm_term *starts[SM_MAX_RANK];
    find_position(node, 1, at, position);
    for (int i = 0; i < sm_attr_list(node, SM_ATTR_INDEX_MAP).count; i++) {
        position[vector] = (sm_coordinate){SM_UNROLLED, i};
        starts[i] = element_of(l, node->operands[1], position);
    }
    return sm_look_up_window(&l->nest, node, at, starts, table);
}

/* Gives `x`, or the identity of the monoid where the look-up misses the device's box. */
static sm_term *unless_missed(sm_terms *terms, const sm_look_up *found, sm_term *x,
                              sm_monoid monoid)
{
    char identity[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_identity(x->type, identity, monoid);
    return found->hits ? sm_term_op(terms, SM_OP_SELECT, found->hits, x,
                                    sm_term_constant(terms, x->type, identity))
                       : x;
}

static sm_term *gathered(lowering *l, const sm_node *node, const sm_coordinate *at)
{
    const int table = node->operands[0]->index;
    const sm_look_up found = look_up(l, node, at, &l->nest.call->operands[table]);
    sm_term *x = sm_term_load(l->nest.terms, l->nest.call, table, &found.at, found.offset);
    return unless_missed(l->nest.terms, &found, x, SM_SUM);
}

static sm_affine place_in(const lowering *l, const sm_view *view, const sm_coordinate *position)
{
    sm_affine at = {0};
    for (int d = 0; d < view->box.rank; d++)
        sm_add_coordinate(&l->nest, &at, position[d], view->box.span[d].start, view->stride[d]);
    return at;
}

static sm_term *computed(lowering *l, const sm_value *value, const sm_coordinate *position)
{
    const sm_node *node = value->node;
    sm_coordinate at[SM_MAX_NEST_FACTORS] = {0};
    const int count = start_factors(node, at);
    for (int d = 0; d < value->shape.rank; d++)
        at[d] = position[d];
    switch (node->op) {
    case SM_OP_IOTA:
        return counted(l, node, at);
    case SM_OP_CONCATENATE:
        return concatenated(l, node, at);
    case SM_OP_GATHER:
        return gathered(l, node, at);
    case SM_OP_DOT:
    case SM_OP_CONVOLUTION:
        return reduced_by_monoid(l, node, SM_SUM, at, count);
    case SM_OP_REDUCE:
        return sm_region_monoid(node->regions[0])
                   ? reduced_by_monoid(l, node, sm_region_monoid(node->regions[0]), at, count)
                   : reduced_by_function(l, value, at, count);
    default:
        break;
    }
    sm_term *xs[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        xs[i] = operand_at(l, node, i, at);
    return sm_op_describe(node->op)->view ? xs[0] : sm_term_node(l->nest.terms, node, xs);
}

static sm_term *element_of(lowering *l, const sm_value *value, const sm_coordinate *position)
{
    if (!value->node) {
        const sm_affine at = place_in(l, &l->nest.call->operands[value->index], position);
        return sm_term_load(l->nest.terms, l->nest.call, value->index, &at, NULL);
    }
    int64_t key[1 + SM_MAX_RANK] = {value->id};
    for (int d = 0; d < value->shape.rank; d++)
        key[1 + d] = position[d].index;
    void **known = sm_map_slot(&l->known, key, (size_t)(1 + value->shape.rank) * sizeof *key);
    if (!*known)
        *known = computed(l, value, position);
    return *known;
}

static void scatter(lowering *l, const sm_node *node, const sm_coordinate *at, int count,
                    int stream)
{
    const sm_monoid monoid = sm_region_monoid(node->regions[0]);
    const sm_look_up found = look_up(l, node, at, sm_call_view(l->nest.call, stream));
    sm_term *x = unless_missed(l->nest.terms, &found, operand_at(l, node, 2, at), monoid);
    sm_term *store = sm_term_store(l->nest.terms, stream, &found.at, found.offset, monoid, x);
    store->apart &= found.followed;
    /* Equal updates at one place must still be applied once each. */
    store->loops |= sm_terms_moving(l->nest.terms, loops_among(at, 0, count));
}

static void store_result(lowering *l, const sm_value *result, int stream)
{
    const sm_node *node = result->node;
    sm_coordinate at[SM_MAX_NEST_FACTORS] = {0};
    const int count = start_factors(node, at);
    do {
        if (node->op == SM_OP_SCATTER) {
            scatter(l, node, at, count, stream);
            continue;
        }
        const sm_affine place = place_in(l, sm_call_view(l->nest.call, stream), at);
        sm_term_store(l->nest.terms, stream, &place, NULL, SM_NO_MONOID, element_of(l, result, at));
    } while (next_position(node, at, 0, node->op == SM_OP_SCATTER ? count : result->shape.rank));
}

static void set_span(sm_nest_lowering *nest, int64_t loop, sm_span span)
{
    if (loop < 0)
        return;
    nest->start[loop] = span.start;
    nest->terms->length[loop] = sm_span_length(span);
    nest->terms->loop_count = (int)sm_max(nest->terms->loop_count, loop + 1);
}

/* A loop that no view follows is the same on all devices. */
static void find_spans(sm_nest_lowering *nest)
{
    const sm_node *node = nest->call->node;
    for (int n = 0; n < node->regions[0]->nodes.count; n++) {
        const sm_node *member = node->regions[0]->nodes.at[n];
        const sm_nest_factors factors = sm_nest_factors_of(member);
        for (int f = 0; f < factors.count; f++)
            set_span(nest, sm_attr_list(member, SM_ATTR_LOOPS).at[f], factors.split[f]->spans[0]);
    }
    for (int s = 0; s < node->operand_count + node->result_count; s++) {
        const sm_ints loops = sm_nest_loops_of(node, s);
        for (int d = 0; d < loops.count; d++)
            set_span(nest, loops.at[d], sm_call_view(nest->call, s)->box.span[d]);
    }
}

sm_terms *sm_terms_of_nest(sm_arena *arena, const sm_call *call)
{
    const sm_node *node = call->node;
    lowering l = {.nest = {.terms = create_terms(arena), .call = call}, .known = {.arena = arena}};
    find_spans(&l.nest);
    for (int i = 0; i < node->result_count; i++)
        store_result(&l, node->regions[0]->results.at[i], node->operand_count + i);
    return l.nest.terms;
}
