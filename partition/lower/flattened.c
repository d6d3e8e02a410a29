/* Follows a flat dimension from the reshape that makes it to every value that has it. */
#include "partition/lower/flattened.h"

#include <string.h>

#include "partition/rules/reshape.h"

typedef struct {
    const sm_value *value;
    int dim;
} value_dim;

typedef struct {
    const sm_node *node;
    sm_block_reshape reshape;
} border;

typedef struct {
    const sm_prepared_program *program;
    const sm_placement *const *preferred;
    sm_flattened *found;
    uint32_t *seen; /* by value id: the dimensions that some search has reached */
    /* The search in progress. */
    sm_ints sizes;
    SM_LIST(value_dim) members;
    SM_LIST(border) borders;
} tracer;

/* Whether the value is a broadcast along the dimension, so that it is the same in any order. */
static bool repeats_along(const tracer *t, const sm_value *value, int dim)
{
    const sm_node *node = value->node;
    if (!node || node->op != SM_OP_BROADCAST)
        return false;
    for (int d = 0; d < node->operands[0]->shape.rank; d++)
        if (t->program->rules[node->id]->operands[0][d].factor == dim)
            return false;
    return true;
}

static void reach(tracer *t, const sm_value *value, int dim)
{
    if (t->seen[value->id] >> dim & 1 || repeats_along(t, value, dim))
        return;
    t->seen[value->id] |= 1U << dim;
    SM_PUSH(t->program->arena, t->members, (value_dim){value, dim});
}

static int count_merged_groups(const sm_dim_group *groups, int count)
{
    int merged = 0;
    for (int g = 0; g < count; g++)
        merged += sm_span_length(groups[g].from) > 1 || sm_span_length(groups[g].to) > 1;
    return merged;
}

static bool cross_reshape(tracer *t, const sm_node *node, bool from_result, int dim)
{
    const sm_value *near = from_result ? node->results[0] : node->operands[0];
    const sm_value *far = from_result ? node->operands[0] : node->results[0];
    sm_dim_group groups[SM_MAX_GROUPS];
    const int count = sm_reshape_groups(&near->shape, &far->shape, groups);
    for (const sm_dim_group *g = groups; g < groups + count; g++) {
        if (g->from.start != dim || g->from.stop != dim + 1)
            continue;
        if (sm_span_length(g->to) == 1) {
            reach(t, far, (int)g->to.start);
            return true;
        }
        SM_PUSH(t->program->arena, t->borders,
                (border){node, {from_result, dim, g->to, NULL, NULL}});
        return sm_span_length(g->to) == t->sizes.count && count_merged_groups(groups, count) == 1 &&
               !t->program->manual[far->id] &&
               !memcmp(far->shape.dim + g->to.start, t->sizes.at,
                       (size_t)t->sizes.count * sizeof(int64_t));
    }
    return false;
}

static bool has_factor(const sm_dim_rule *dims, const sm_value *value, int factor)
{
    for (int d = 0; d < value->shape.rank; d++)
        if (dims[d].factor == factor)
            return true;
    return false;
}

/* Whether the op does the same for each index of a factor, wherever that lies. */
static bool ignores_order(const sm_node *node, const sm_rule *rule, int factor)
{
    if (factor == SM_WHOLE || rule->factors[factor].role == SM_STAGED)
        return false;
    switch (node->op) {
    case SM_OP_IOTA:
        return factor != sm_attr_int(node, SM_ATTR_DIMENSION);
    case SM_OP_GATHER:
        return !has_factor(rule->operands[0], node->operands[0], factor) &&
               has_factor(rule->operands[1], node->operands[1], factor);
    case SM_OP_SCATTER:
        return rule->factors[factor].role == SM_REDUCED;
    case SM_OP_BROADCAST:
    case SM_OP_TRANSPOSE:
    case SM_OP_SLICE:
    case SM_OP_PAD:
    case SM_OP_CONCATENATE:
    case SM_OP_REDUCE:
    case SM_OP_DOT:
    case SM_OP_SORT:
    case SM_OP_TOP_K:
    case SM_OP_CUMULATIVE:
        return true;
    default:
        return sm_op_describe(node->op)->elementwise;
    }
}

static bool cross_rule(tracer *t, const sm_node *node, const sm_rule *rule, int factor)
{
    bool alike = ignores_order(node, rule, factor);
    for (int i = 0; factor != SM_WHOLE && i < node->operand_count + node->result_count; i++) {
        const int r = i - node->operand_count;
        const sm_value *value = r < 0 ? node->operands[i] : node->results[r];
        const sm_dim_rule *dims = r < 0 ? rule->operands[i] : rule->results[r];
        for (int d = 0; d < value->shape.rank; d++) {
            if (dims[d].factor != factor)
                continue;
            alike &= dims[d].reach == SM_SAME;
            if (dims[d].reach == SM_SAME)
                reach(t, value, d);
        }
    }
    return alike;
}

/* Reaches all that can become result i of control flow or of a barrier. */
static bool cross_tie(tracer *t, const sm_node *node, int i, int dim)
{
    reach(t, node->results[i], dim);
    if (node->op != SM_OP_CONDITIONAL)
        reach(t, node->operands[i], dim);
    for (int r = 0; r < node->region_count; r++) {
        if (node->op == SM_OP_WHILE)
            reach(t, node->regions[r]->parameters.at[i], dim);
        if (node->op != SM_OP_WHILE || r == 1)
            reach(t, node->regions[r]->results.at[i], dim);
    }
    return true;
}

/* Follows dimension `dim` of a node's operand or result i to its other values. `node` is NULL for
 * an input or output of the program, whose order matters. */
static bool cross(tracer *t, const sm_node *node, bool from_result, int i, int dim)
{
    if (!node)
        return false;
    if (sm_op_is_control(node->op) || node->op == SM_OP_BARRIER)
        return cross_tie(t, node, i, dim);
    if (node->op == SM_OP_RESHAPE)
        return cross_reshape(t, node, from_result, dim);
    const sm_rule *rule = t->program->rules[node->id];
    return rule &&
           cross_rule(t, node, rule, (from_result ? rule->results : rule->operands)[i][dim].factor);
}

/* Reaches all members even after a failure, so that no later search starts among them. */
static bool trace(tracer *t)
{
    bool alike = true;
    for (int m = 0; m < t->members.count; m++) {
        const value_dim at = t->members.at[m];
        const sm_value *value = at.value;
        const sm_uses *uses = &t->program->uses[value->id];
        alike &= !t->program->manual[value->id];
        alike &=
            cross(t, value->node ? value->node : value->region->owner, true, value->index, at.dim);
        for (const sm_use *use = uses->at; uses->count && use < uses->at + uses->count; use++)
            alike &=
                cross(t, use->node ? use->node : use->region->owner, false, use->index, at.dim);
    }
    return alike;
}

static const sm_split *runs_of(sm_devices *devices, const sm_split *const *blocks, int count)
{
    const sm_axis *axis = NULL;
    for (int k = 0; k < count; k++)
        axis = sm_axis_product(devices, axis, blocks[k]->axis);
    sm_span *spans = SM_NEW(devices->arena, sm_span, axis->size);
    int64_t total = 0;
    for (int c = 0; c < axis->size; c++) {
        int64_t elements = 1;
        for (int k = 0; k < count; k++)
            elements *= sm_span_length(sm_split_span(blocks[k], sm_axis_first_member(axis, c)));
        spans[c] = (sm_span){total, total + elements};
        total += elements;
    }
    return sm_split_from(devices, axis, total, spans);
}

/* Starts a search at a dimension of `flat` that stands for several of `blocked`, which is the
 * reshape's other value. */
static void search(tracer *t, const sm_value *blocked, const sm_value *flat, sm_dim_group group)
{
    const sm_split *const *blocks = t->preferred[blocked->id]->dim + group.from.start;
    const int count = (int)sm_span_length(group.from);
    bool is_cut_within = false;
    for (int k = 1; k < count; k++)
        is_cut_within |= blocks[k]->axis && blocks[k - 1]->longest > 1;
    if (!is_cut_within || sm_span_length(group.to) != 1)
        return;
    for (int k = 0; t->program->for_handover && k < count; k++)
        if (blocks[k]->longest * sm_axis_size(blocks[k]->axis) != blocks[k]->extent)
            return; /* a padded block is no run of the flat dimension */
    t->sizes = (sm_ints){blocked->shape.dim + group.from.start, count};
    t->members.count = t->borders.count = 0;
    reach(t, flat, (int)group.to.start);
    if (!trace(t) || !t->borders.count)
        return;
    const sm_split *runs = runs_of(t->program->devices, blocks, count);
    for (border *b = t->borders.at; b < t->borders.at + t->borders.count; b++) {
        b->reshape.blocks = blocks;
        b->reshape.runs = runs;
        t->found->reshapes[b->node->id] = SM_COPY(t->program->arena, &b->reshape, 1);
    }
    for (int m = 0; m < t->members.count; m++)
        t->found->renumbered[t->members.at[m].value->id] = true;
}

static sm_status search_from(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    if (node->op != SM_OP_RESHAPE || !sm_shape_elements(&node->results[0]->shape))
        return SM_OK;
    const sm_value *ends[] = {node->operands[0], node->results[0]};
    for (int blocked = 0; blocked < 2; blocked++) {
        sm_dim_group groups[SM_MAX_GROUPS];
        const int count = sm_reshape_groups(&ends[blocked]->shape, &ends[!blocked]->shape, groups);
        for (int g = 0; g < count; g++)
            search(context, ends[blocked], ends[!blocked], groups[g]);
    }
    return SM_OK;
}

const sm_flattened *sm_find_flattened(const sm_prepared_program *program,
                                      const sm_placement *const *preferred)
{
    sm_arena *arena = program->arena;
    const sm_graph *graph = program->graph;
    sm_flattened found = {SM_NEW(arena, const sm_block_reshape *, graph->node_count),
                          SM_NEW(arena, bool, graph->value_count)};
    tracer t = {.program = program,
                .preferred = preferred,
                .found = &found,
                .seen = SM_NEW(arena, uint32_t, graph->value_count)};
    sm_region_walk(graph->body, search_from, &t, NULL);
    for (int v = 0; v < graph->value_count; v++)
        if (found.renumbered[v])
            return SM_COPY(arena, &found, 1);
    return NULL;
}

sm_reshape_ends sm_block_reshape_ends(sm_devices *devices, const sm_node *node,
                                      const sm_block_reshape *reshape, const sm_placement *near,
                                      bool of_result)
{
    const sm_shape *blocked = &(reshape->flattens ? node->operands : node->results)[0]->shape;
    const sm_shape *flat = &(reshape->flattens ? node->results : node->operands)[0]->shape;
    const bool near_is_flat = reshape->flattens == of_result;
    const sm_span cut =
        near_is_flat ? (sm_span){reshape->flat_dim, reshape->flat_dim + 1} : reshape->dims;
    sm_placement others = {.rank = near->rank};
    for (int d = 0; d < near->rank; d++)
        others.dim[d] = d < cut.start || d >= cut.stop
                            ? near->dim[d]
                            : sm_split_even(devices, NULL, near->dim[d]->extent);
    const sm_placement *rest =
        sm_placement_avoiding(devices, sm_placement_intern(devices, &others), reshape->runs->axis);
    if (!near_is_flat)
        rest = sm_reshape_nearest(devices, rest, blocked, flat);
    sm_placement in_blocks = *sm_reshape_nearest(devices, rest, flat, blocked);
    rest = sm_reshape_image(devices, sm_placement_intern(devices, &in_blocks), blocked, flat);
    for (int64_t d = reshape->dims.start; d < reshape->dims.stop; d++)
        in_blocks.dim[d] = reshape->blocks[d - reshape->dims.start];
    const sm_placement *ends[] = {
        sm_placement_intern(devices, &in_blocks),
        sm_placement_with_dim(devices, rest, reshape->flat_dim, reshape->runs)};
    return (sm_reshape_ends){ends[!reshape->flattens], ends[reshape->flattens]};
}
