/* Moves the concatenation of a sink past each of its users, until the simplifier finds it
 * sliced. */
#include "partition/blockwise/sinks.h"

#include "partition/blockwise/scores.h"

enum { FURTHEST_PRODUCT = 8 }; /* ops between the product and the concatenation */

typedef struct {
    sm_arena *temporary;
    sm_graph *graph;
    bool any_size, changed;

    bool *has_sink; /* by the id of a value that the graph came with */
} separator;

static bool follows_heads_product(const sm_value *value, int reach)
{
    const sm_node *node = value->node;
    if (!node || node->op == SM_OP_DOT)
        return node && sm_attr_list(node, SM_ATTR_LHS_BATCH).count > 0;
    if (!reach || !(sm_op_describe(node->op)->elementwise || sm_keeps_dimensions(node)))
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (sm_shape_elements(&node->operands[i]->shape) == sm_shape_elements(&value->shape) &&
            follows_heads_product(node->operands[i], reach - 1))
            return true;
    return false;
}

static bool appends_sink(const separator *s, const sm_node *node)
{
    if (node->op != SM_OP_CONCATENATE || node->operand_count != 2)
        return false;
    const sm_shape *shape = &node->results[0]->shape;
    const int last = shape->rank - 1;
    if (sm_attr_int(node, SM_ATTR_DIMENSION) != last || !sm_shape_is_static(shape))
        return false;
    const int wide = node->operands[0]->shape.dim[last] == 1;
    return node->operands[!wide]->shape.dim[last] == 1 && shape->dim[last] > 2 &&
           (s->any_size || sm_scores_are_large(shape->dim[last], sm_shape_elements(shape))) &&
           follows_heads_product(node->operands[wide], FURTHEST_PRODUCT);
}

/* The concatenation behind an operand that has a sink, or NULL. */
static const sm_node *joining_of(const separator *s, const sm_node *node)
{
    for (int i = 0; i < node->operand_count; i++)
        if (s->has_sink[node->operands[i]->id])
            return node->operands[i]->node;
    return NULL;
}

static sm_value *emit_piece(const sm_emitter *e, const sm_node *joining, sm_value *x, int piece)
{
    sm_box box = sm_box_whole(&x->shape);
    sm_span *columns = &box.span[box.rank - 1];
    *(piece ? &columns->start : &columns->stop) = joining->operands[0]->shape.dim[box.rank - 1];
    return sm_emit_slice(e, x, &box);
}

/* Makes the node apply `op` to two values. */
static void become(sm_arena *arena, sm_node *node, sm_op op, sm_value *const *operands)
{
    node->op = op;
    node->operands = SM_COPY(arena, operands, 2);
    node->operand_count = 2;
    node->attr_count = node->region_count = 0;
}

static void split_elementwise(const sm_emitter *e, const sm_node *joining, sm_node *node)
{
    sm_value *pieces[2], *operands[3] = {0};
    for (int piece = 0; piece < 2; piece++) {
        sm_shape shape = joining->operands[piece]->shape;
        shape.type = node->results[0]->shape.type;
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = emit_piece(e, joining, node->operands[i], piece);
        sm_node model = *node;
        model.operands = operands;
        pieces[piece] = sm_region_append(e->graph, e->region, &model, &shape)->results[0];
    }
    become(e->graph->arena, node, SM_OP_CONCATENATE, pieces);
    node->attrs = joining->attrs;
    node->attr_count = joining->attr_count;
}

/* A sum in a narrow type is left alone, since it would be rounded twice. */
static bool reduces_rows(const sm_node *node)
{
    const sm_ints reduced = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    if (node->op != SM_OP_REDUCE || reduced.count != 1 ||
        reduced.at[0] != node->operands[0]->shape.rank - 1)
        return false;
    const sm_monoid monoid = sm_region_monoid(node->regions[0]);
    return monoid == SM_MAX ||
           (monoid == SM_SUM && sm_type_bits(node->results[0]->shape.type) >= 32);
}

static void split_reduction(const sm_emitter *e, const sm_node *joining, sm_node *node)
{
    const sm_monoid monoid = sm_region_monoid(node->regions[0]);
    const sm_ints reduced = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    sm_value *totals[2];
    for (int piece = 0; piece < 2; piece++) {
        sm_value *x = joining->operands[piece];
        totals[piece] = x->shape.dim[reduced.at[0]] == 1
                            ? sm_emit_reshape(e, x, &node->results[0]->shape)
                            : sm_emit_reduce(e, x, reduced, monoid);
    }
    become(e->graph->arena, node, sm_monoid_op(monoid), totals);
}

static void separate_in_region(separator *s, sm_region *region)
{
    const int count = region->nodes.count;
    sm_node **nodes = SM_COPY(s->temporary, region->nodes.at, count);
    region->nodes.count = 0;
    for (int n = 0; n < count; n++) {
        sm_node *node = nodes[n];
        const sm_emitter e = {s->graph, region, node->origin};
        const sm_node *joining = node->origin->on_host ? NULL : joining_of(s, node);
        const bool splits = joining && sm_op_describe(node->op)->elementwise;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            separate_in_region(s, node->regions[r]);
        if (splits)
            split_elementwise(&e, joining, node);
        else if (joining && reduces_rows(node))
            split_reduction(&e, joining, node);
        if (splits || appends_sink(s, node))
            s->changed = s->has_sink[node->results[0]->id] = true;
        SM_PUSH(s->graph->arena, region->nodes, node);
    }
}

sm_status sm_separate_sinks(sm_arena *arena, const sm_plan_options *options, sm_graph **graph,
                            sm_error *err)
{
    separator s = {
        .temporary = sm_arena_child(arena), .graph = *graph, .any_size = options->block_side > 0};
    s.has_sink = SM_NEW(s.temporary, bool, s.graph->value_count);
    separate_in_region(&s, s.graph->body);
    sm_arena_destroy(s.temporary);
    return s.changed ? sm_simplify(arena, *graph, options->evaluate, graph, err) : SM_OK;
}
