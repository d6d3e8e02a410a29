/* The ops that each level of recomputation repeats. */
#include "partition/recompute/repeat.h"

/* A result this many times smaller than its operand is kept, since that costs little. */
enum { SMALL_SHARE = 16 };

static bool is_cheap(const sm_node *node)
{
    const sm_op op = node->op;
    return sm_op_describe(op)->elementwise || (sm_op_describe(op)->view && op != SM_OP_BARRIER) ||
           op == SM_OP_CONSTANT || op == SM_OP_IOTA || op == SM_OP_PAD || op == SM_OP_CONCATENATE ||
           op == SM_OP_REPACK || op == SM_OP_DYNAMIC_SLICE || op == SM_OP_GATHER ||
           op == SM_OP_CONSTRAIN || op == SM_OP_RNG_BITS;
}

/* Whether a dot with heads gives more than it reads, as that of attention's scores does. */
static bool expands(const sm_node *node)
{
    return node->op == SM_OP_DOT && sm_attr_list(node, SM_ATTR_LHS_BATCH).count &&
           sm_shape_elements(&node->results[0]->shape) >=
               sm_shape_elements(&node->operands[0]->shape) +
                   sm_shape_elements(&node->operands[1]->shape);
}

static bool has_static_shapes(const sm_node *node)
{
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        if (!sm_shape_is_static(i < node->operand_count
                                    ? &node->operands[i]->shape
                                    : &node->results[i - node->operand_count]->shape))
            return false;
    return true;
}

/* Barriers, offloading, boundaries and collectives say what their author wants kept, so they
 * stay. */
bool sm_repeats(const sm_node *node, sm_recompute_level level)
{
    const sm_op op = node->op;
    if (node->has_side_effect || node->origin->on_host || !has_static_shapes(node))
        return false;
    if (op == SM_OP_REDUCE)
        return SMALL_SHARE * sm_shape_elements(&node->results[0]->shape) >
               sm_shape_elements(&node->operands[0]->shape);
    const bool costly = sm_op_describe(op)->product || op == SM_OP_REDUCE_WINDOW ||
                        op == SM_OP_CUMULATIVE || op == SM_OP_SCATTER ||
                        op == SM_OP_DYNAMIC_UPDATE || op == SM_OP_FFT;
    return is_cheap(node) || expands(node) || (costly && level >= SM_RECOMPUTE_PRODUCTS);
}

sm_node *sm_emit_again(const sm_emitter *e, const sm_node *node, sm_value **operands)
{
    sm_arena *arena = e->graph->arena;
    sm_node model = *node;
    model.operands = operands;
    model.regions = SM_NEW(arena, sm_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++)
        model.regions[r] = sm_region_clone(e->graph, node->regions[r]);
    sm_shape *shapes = SM_NEW(arena, sm_shape, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = node->results[i]->shape;
    sm_node *copy = sm_region_append(e->graph, e->region, &model, shapes);
    for (int i = 0; i < node->result_count; i++)
        copy->results[i]->sharding = node->results[i]->sharding;
    return copy;
}
