/* Sorts along a split dimension. Each device sorts its tile into a run, and the runs are merged.
 *
 * With few devices, or if only the first or last few elements are used, each device fetches the
 * runs as far as it needs them. Otherwise the runs are dealt out as in Leighton's columnsort: with
 * P devices, device j merges elements j, j + P, ... of every run into a column. Each run gives each
 * column its fair share of any range of keys, give or take one element. So what belongs in a tile
 * of the result lies in the same rows of all columns, give or take P rows, and a second merge finds
 * it. No route depends on the keys, and a device sends about two tiles. */
#include <assert.h>
#include <math.h>

#include "partition/lower/methods/methods.h"

/* The sorted dimension is the last of each value here. */
typedef struct {
    sm_subplan *p;
    int dim, last;             /* the sorted dimension: where it is, and where it is moved to */
    const sm_placement *batch; /* the tiles of the other dimensions */
    const sm_axis *axis;
    int64_t length, parts;
    int64_t *run_lengths;
    sm_values values; /* one for each operand, and then any that breaks ties */
} sorter;

static const sm_placement *with_batch(const sorter *s, const sm_split *const *splits, int count)
{
    return sm_subplan_respan(s->p, s->batch, s->last, 0, splits, count);
}

static sorter start(sm_subplan *p, const sm_placement *tiles)
{
    const int dim = (int)sm_attr_int(p->node, SM_ATTR_DIMENSION);
    return (sorter){.p = p,
                    .dim = dim,
                    .last = tiles->rank - 1,
                    .batch = sm_subplan_respan(p, tiles, dim, 1, NULL, 0),
                    .axis = tiles->dim[dim]->axis,
                    .length = tiles->dim[dim]->extent,
                    .parts = tiles->dim[dim]->axis->size};
}

/* Replaces the values by the results of a SORT or MERGE of them, whose dimensions are those of
 * `like`. */
static sm_node *apply(sorter *s, sm_node model, const sm_shape *like)
{
    sm_subplan *p = s->p;
    sm_region *comparator = sm_region_clone(p->emit.graph, p->node->regions[0]);
    model.regions = &comparator;
    model.region_count = 1;
    model.operands = s->values.at;
    model.operand_count = s->values.count;
    sm_shape *shapes = SM_NEW(p->arena, sm_shape, model.result_count);
    for (int i = 0; i < model.result_count; i++) {
        shapes[i] = *like;
        shapes[i].type = s->values.at[i]->shape.type;
    }
    sm_node *node = sm_subplan_node(p, model, shapes);
    s->values = (sm_values){SM_COPY(p->arena, node->results, node->result_count),
                            node->result_count, node->result_count};
    return node;
}

/* Sorts tiles of `run` elements, and pads the line to a run for each device. */
static void sort_tiles(sorter *s, int64_t run)
{
    sm_subplan *p = s->p;
    sm_span *spans = SM_NEW(p->arena, sm_span, s->parts);
    s->run_lengths = SM_NEW(p->arena, int64_t, s->parts);
    for (int64_t c = 0; c < s->parts; c++) {
        spans[c] = sm_span_intersect((sm_span){c * run, (c + 1) * run}, (sm_span){0, s->length});
        s->run_lengths[c] = sm_span_length(spans[c]);
    }
    assert(p->node->operand_count > 0);
    for (int i = 0; i < p->node->operand_count; i++)
        SM_PUSH(p->arena, s->values,
                sm_subplan_move_dim(p, sm_subplan_operand(p, i), s->dim, s->last));
    const sm_attr attrs[] = {{SM_ATTR_DIMENSION, SM_INTS(s->last)},
                             {SM_ATTR_SLICE_SIZES, SM_INTS(run)}};
    sm_node model = {
        .op = SM_OP_SORT, .result_count = s->values.count, .attrs = attrs, .attr_count = 2};
    apply(s, model, &s->values.at[0]->shape);
    sm_subplan_place(
        p, s->values.at[0],
        with_batch(s, SM_SPLITS(sm_split_from(p->devices, s->axis, s->length, spans))));
    for (int i = 0; i < s->values.count; i++)
        s->values.at[i] = sm_subplan_pad(p, s->values.at[i], s->last, s->parts * run);
}

/* A MERGE, as exec/kernels/kernel.h describes it. */
typedef struct {
    const sm_split *groups, *rows; /* of the operands */
    const sm_split *ranks;         /* of the results */
    const int64_t *starts, *lengths;
    int tie_breaker; /* an operand, or -1 */
    int result_count;
} merge_step;

static void merge(sorter *s, const merge_step *step)
{
    const int runs = (int)s->parts;
    const sm_attr attrs[] = {{SM_ATTR_STARTS, {step->starts, step->starts ? runs : 0}},
                             {SM_ATTR_SLICE_SIZES, {step->lengths, runs}},
                             {SM_ATTR_K, SM_INTS(step->tie_breaker + 1)}};
    sm_shape shape = s->values.at[0]->shape;
    shape.dim[--shape.rank - 1] = step->ranks->extent;
    sm_node model = {.op = SM_OP_MERGE,
                     .result_count = step->result_count,
                     .attrs = attrs,
                     .attr_count = SM_COUNT(attrs)};
    const sm_node *node = apply(s, model, &shape);
    const sm_placement *operands =
        with_batch(s, SM_SPLITS(step->groups, sm_subplan_whole(s->p, runs), step->rows));
    sm_subplan_place_node(s->p, node, operands, with_batch(s, SM_SPLITS(step->groups, step->ranks)),
                          (double)operands->largest * ceil(log2(runs)));
}

/* The span of the sorted dimension that a use of a result takes. It sees through a reversal, which
 * is how a sort in descending order is often written. */
static sm_span span_taken(const sorter *s, const sm_use *use)
{
    const sm_span all = {0, s->length};
    const sm_node *user = use->region == s->p->node->parent ? use->node : NULL;
    if (user && user->op == SM_OP_SLICE)
        return (sm_span){sm_attr_list(user, SM_ATTR_STARTS).at[s->dim],
                         sm_attr_list(user, SM_ATTR_LIMITS).at[s->dim]};
    if (!user || user->op != SM_OP_REVERSE)
        return all;
    const sm_uses *uses = &s->p->l->program->uses[user->results[0]->id];
    const sm_ints reversed = sm_attr_list(user, SM_ATTR_DIMENSIONS);
    if (uses->count != 1 || !uses->at->node || uses->at->node->op != SM_OP_SLICE ||
        reversed.count != 1 || reversed.at[0] != s->dim)
        return all;
    const sm_span span = span_taken(s, uses->at);
    return (sm_span){s->length - span.stop, s->length - span.start};
}

/* The ranks that the program uses. */
static sm_span span_used(const sorter *s)
{
    const sm_node *node = s->p->node;
    sm_span hull = {s->length, 0};
    for (int i = 0; i < node->result_count; i++) {
        const sm_uses *uses = &s->p->l->program->uses[node->results[i]->id];
        for (int u = 0; u < uses->count; u++) {
            const sm_span span = span_taken(s, &uses->at[u]);
            hull = (sm_span){sm_min(hull.start, span.start), sm_max(hull.stop, span.stop)};
        }
    }
    return hull.start < hull.stop ? hull : (sm_span){0, s->length};
}

/* Defines the slice that a use of a result leads to. */
static void define_slice(const sorter *s, const sm_node *user, sm_value *sorted)
{
    sm_subplan *p = s->p;
    sm_node model = *user;
    model.operands = &sorted;
    sm_value *value = sm_subplan_node(p, model, &user->results[0]->shape)->results[0];
    if (user->op == SM_OP_REVERSE) {
        define_slice(s, p->l->program->uses[user->results[0]->id].at->node, value);
        sm_lowered_of(p->l, user->results[0])->defined_early |= !p->is_trial;
        return;
    }
    const sm_rule *rule = p->l->program->rules[user->id];
    sm_placement tiles = *sm_subplan_respan(
        p, s->batch, s->dim, 0, SM_SPLITS(sm_subplan_whole(p, value->shape.dim[s->dim])));
    for (int k = 0; k < tiles.rank; k++)
        if (k != s->dim)
            tiles.dim[k] =
                sm_rule_split_image(p->devices, rule, &rule->operands[0][k], tiles.dim[k]);
    sm_subplan_place(p, value, sm_placement_intern(p->devices, &tiles));
    sm_subplan_define(p, user->results[0], value);
}

/* Defines the results or, if `ranks` has only some of their elements, the slices that use them. */
static void finish(const sorter *s, const sm_split *ranks)
{
    sm_subplan *p = s->p;
    for (int i = 0; i < p->node->result_count; i++) {
        const sm_value *result = p->node->results[i];
        sm_value *line = sm_subplan_reshape(p, s->values.at[i], s->last, 2, SM_INTS(s->length));
        sm_subplan_place(p, line, with_batch(s, SM_SPLITS(ranks)));
        sm_value *sorted = sm_subplan_move_dim(p, line, s->last, s->dim);
        const sm_uses *uses = &p->l->program->uses[result->id];
        if (ranks->exact) {
            sm_subplan_place(p, sorted,
                             sm_subplan_respan(p, s->batch, s->dim, 0, SM_SPLITS(ranks)));
            sm_subplan_define(p, result, sorted);
        }
        for (int u = 0; !ranks->exact && u < uses->count; u++)
            define_slice(s, uses->at[u].node, sorted);
    }
}

static const sm_split *mirrored(const sm_subplan *p, const sm_split *split)
{
    sm_span *spans = SM_NEW(p->arena, sm_span, sm_axis_size(split->axis));
    for (int c = 0; c < sm_axis_size(split->axis); c++)
        spans[c] =
            (sm_span){split->extent - split->spans[c].stop, split->extent - split->spans[c].start};
    return sm_split_from(p->devices, split->axis, split->extent, spans);
}

/* The split in which the users want the sorted dimension, as far as the batch leaves it free. */
static const sm_split *wanted_ranks(const sorter *s)
{
    const sm_subplan *p = s->p;
    int used = 0;
    while (used + 1 < p->node->result_count &&
           !p->l->program->uses[p->node->results[used]->id].count)
        used++;
    const sm_value *result = p->node->results[used];
    const sm_uses *uses = &p->l->program->uses[result->id];
    const sm_node *user = uses->count == 1 ? uses->at->node : NULL;
    const sm_split *split = sm_expected_placement(p->l, result)->dim[s->dim];
    if (user && user->op == SM_OP_REVERSE &&
        sm_ints_has(sm_attr_list(user, SM_ATTR_DIMENSIONS), s->dim))
        split = mirrored(p, sm_expected_placement(p->l, user->results[0])->dim[s->dim]);
    return sm_split_merge(p->devices, sm_subplan_whole(p, s->length), split, s->batch->tiles);
}

bool sm_sort_by_merging(sm_subplan *p, const sm_placement *tiles)
{
    sorter s = start(p, tiles);
    const int64_t run = sm_ceil_div(s.length, s.parts);
    if (s.parts > 4 * s.length)
        return false;
    sort_tiles(&s, run);
    for (int i = 0; i < s.values.count; i++) {
        s.values.at[i] = sm_subplan_reshape(p, s.values.at[i], s.last, 1, SM_INTS(1, s.parts, run));
        sm_subplan_place(p, s.values.at[i],
                         with_batch(&s, SM_SPLITS(sm_subplan_whole(p, 1),
                                                  sm_split_even(p->devices, s.axis, s.parts),
                                                  sm_subplan_whole(p, run))));
    }
    /* No element has fewer before it, or after it, than it has in its own run. */
    const sm_span used = span_used(&s);
    const int64_t shortest = s.run_lengths[(s.length - 1) / run];
    const sm_span rows = {sm_max(shortest - (s.length - used.start), 0), sm_min(run, used.stop)};
    const sm_split *ranks = sm_span_length(used) < s.length
                                ? sm_split_from(p->devices, NULL, s.length, &used)
                                : wanted_ranks(&s);
    merge(&s, &(merge_step){.groups = sm_subplan_whole(p, 1),
                            .rows = sm_split_from(p->devices, NULL, run, &rows),
                            .ranks = ranks,
                            .lengths = s.run_lengths,
                            .tie_breaker = -1,
                            .result_count = s.values.count});
    finish(&s, ranks);
    return true;
}

/* An operand that holds each element's position, as that of an argsort does, or -1. A merge reads
 * it as unsigned, so it may wrap around to negative numbers. */
static int position_operand(const sorter *s)
{
    for (int i = 0; i < s->p->node->operand_count; i++) {
        const sm_value *operand = s->p->node->operands[i];
        const sm_type type = operand->shape.type;
        if (operand->node && operand->node->op == SM_OP_IOTA && sm_type_is_integer(type) &&
            sm_attr_int(operand->node, SM_ATTR_DIMENSION) == s->dim &&
            (double)s->length <= ldexp(1, sm_type_bits(type)))
            return i;
    }
    return -1;
}

/* Adds a value that numbers the rows of all runs in order. With the order of the columns, that
 * tells which of two equal keys came first. */
static void number_rows(sorter *s, int64_t rows)
{
    sm_subplan *p = s->p;
    const int64_t count = s->parts * rows;
    const sm_type type = count <= 1 << 8             ? SM_U8
                         : count <= 1 << 16          ? SM_U16
                         : count <= (int64_t)1 << 32 ? SM_U32
                                                     : SM_U64;
    sm_value *numbers = sm_emit_iota(&p->emit, &(sm_shape){type, 1, {count}}, 0);
    numbers = sm_subplan_reshape(p, numbers, 0, 1, SM_INTS(s->parts, rows));
    numbers = sm_emit_broadcast(&p->emit, numbers, &s->values.at[0]->shape,
                                SM_INTS(s->last + 1, s->last + 2));
    SM_PUSH(p->arena, s->values, numbers);
}

/* Deals the runs out and merges them into columns, of which column j starts in row j. Gives the
 * operand that breaks ties. */
static int merge_columns(sorter *s, int64_t rows)
{
    sm_subplan *p = s->p;
    const sm_split *by_device = sm_split_even(p->devices, s->axis, s->parts);
    const sm_split *all_rows = sm_subplan_whole(p, rows);
    const sm_placement *hands =
        with_batch(s, SM_SPLITS(sm_subplan_whole(p, s->parts), by_device, all_rows));
    for (int i = 0; i < s->values.count; i++) {
        sm_value *x =
            sm_subplan_reshape(p, s->values.at[i], s->last, 1, SM_INTS(s->parts, rows, s->parts));
        x = sm_subplan_move_dim(p, x, s->last + 2, s->last);
        /* The copy makes what each device gets one run of memory. */
        s->values.at[i] = sm_subplan_apply(p, SM_OP_COPY, SM_VALUES(x), NULL, 0, &x->shape);
        sm_subplan_place_node(p, s->values.at[i]->node, hands, hands, 0);
    }
    int tie_breaker = position_operand(s);
    if (tie_breaker < 0) {
        tie_breaker = s->values.count;
        number_rows(s, rows);
    }
    merge(s, &(merge_step){.groups = by_device,
                           .rows = all_rows,
                           .ranks = sm_subplan_whole(p, s->parts * rows + s->parts - 1),
                           .lengths = s->run_lengths,
                           .tie_breaker = -1,
                           .result_count = s->values.count});
    return tie_breaker;
}

/* The rows of the columns that hold the ranks of each tile. */
static const sm_split *rows_holding(const sorter *s, const sm_split *ranks, int64_t extent)
{
    sm_span *spans = SM_NEW(s->p->arena, sm_span, sm_axis_size(ranks->axis));
    for (int i = 0; i < ranks->filled; i++) {
        const sm_span span = ranks->spans[ranks->order[i]];
        spans[ranks->order[i]] = (sm_span){
            span.start / s->parts, sm_min(sm_ceil_div(span.stop, s->parts) + s->parts - 1, extent)};
    }
    return sm_split_from(s->p->devices, ranks->axis, extent, spans);
}

bool sm_sort_by_dealing(sm_subplan *p, const sm_placement *tiles)
{
    sorter s = start(p, tiles);
    if (s.length < s.parts * s.parts)
        return false;
    const int64_t rows = sm_ceil_div(s.length, s.parts * s.parts);
    sort_tiles(&s, rows * s.parts);
    const int tie_breaker = merge_columns(&s, rows);
    const int64_t height = s.values.at[0]->shape.dim[s.last + 1];
    for (int i = 0; i < s.values.count; i++)
        s.values.at[i] = sm_subplan_place(
            p, sm_subplan_reshape(p, s.values.at[i], s.last, 1, SM_INTS(1, s.parts)),
            with_batch(&s,
                       SM_SPLITS(sm_subplan_whole(p, 1), sm_split_even(p->devices, s.axis, s.parts),
                                 sm_subplan_whole(p, height))));
    int64_t *starts = SM_NEW(p->arena, int64_t, s.parts);
    int64_t *lengths = SM_NEW(p->arena, int64_t, s.parts);
    for (int64_t j = 0; j < s.parts; j++) {
        starts[j] = j;
        lengths[j] = sm_ceil_div(s.length - j, s.parts);
    }
    const sm_split *ranks = wanted_ranks(&s);
    if (sm_axis_size(ranks->axis) < s.parts)
        ranks = sm_split_even(p->devices, s.axis, s.length);
    merge(&s, &(merge_step){.groups = sm_subplan_whole(p, 1),
                            .rows = rows_holding(&s, ranks, height),
                            .ranks = ranks,
                            .starts = starts,
                            .lengths = lengths,
                            .tie_breaker = tie_breaker,
                            .result_count = p->node->result_count});
    finish(&s, ranks);
    return true;
}
