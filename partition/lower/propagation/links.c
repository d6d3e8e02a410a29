/* Gives each value a tiling, and links those that an op or control flow relates. */
#include "partition/lower/propagation/propagator.h"

sm_tiling_link *sm_add_tiling_link(sm_propagator *p, const sm_node *node, bool passing)
{
    sm_tiling_link *l = SM_NEW(p->arena, sm_tiling_link, 1);
    *l = (sm_tiling_link){.node = node, .passing = passing, .queued = passing};
    SM_PUSH(p->arena, p->links, l);
    if (passing)
        SM_PUSH(p->arena, p->queue, l);
    return l;
}

void sm_attach_tiling(sm_propagator *p, sm_tiling_link *l, sm_value_tiling *s)
{
    SM_PUSH(p->arena, s->links, l);
    if (!l->node)
        SM_PUSH(p->arena, l->tied, s);
}

static void start_value(sm_propagator *p, const sm_value *value, int depth)
{
    sm_value_tiling *s = sm_tiling_of(p, value);
    s->placement = sm_placement_whole(p->devices, &value->shape, p->program->manual[value->id]);
    s->depth = depth;
    const sm_node *producer = value->node ? value->node : value->region->owner;
    s->origin = producer ? producer->origin : p->program->graph->inputs.at[value->index].origin;
}

static bool passes_unchanged(const sm_node *node)
{
    return sm_op_describe(node->op)->elementwise || node->op == SM_OP_TRANSPOSE ||
           node->op == SM_OP_RESHAPE || node->op == SM_OP_RELOCATE || node->blocks ||
           (node->op == SM_OP_BROADCAST && !sm_repeats_elements(node));
}

static bool is_adaptable(const sm_propagator *p, const sm_node *node)
{
    bool adaptable = node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA ||
                     node->op == SM_OP_BROADCAST || (passes_unchanged(node) && !node->blocks);
    for (int i = 0; adaptable && i < node->operand_count; i++)
        adaptable = sm_tiling_of(p, node->operands[i])->adaptable || !node->operands[i]->shape.rank;
    return adaptable;
}

/* Ties result i of control flow, a barrier or a constraint to every value that can become it. */
static void tie_result(sm_propagator *p, const sm_node *node, int i)
{
    const bool waits = node->op == SM_OP_WHILE && p->policy.follows_bodies;
    sm_tiling_link *l = sm_add_tiling_link(p, NULL, !waits);
    sm_attach_tiling(p, l, sm_tiling_of(p, node->results[i]));
    if (node->op != SM_OP_CONDITIONAL)
        sm_attach_tiling(p, l, sm_tiling_of(p, node->operands[i]));
    if (waits) {
        sm_attach_tiling(p, l, sm_tiling_of(p, node->regions[1]->parameters.at[i]));
        l = sm_add_tiling_link(p, NULL, true);
    }
    for (int r = 0; r < node->region_count; r++) {
        const sm_region *region = node->regions[r];
        if (node->op == SM_OP_WHILE) {
            start_value(p, region->parameters.at[i], sm_tiling_of(p, node->operands[i])->depth);
            sm_attach_tiling(p, l, sm_tiling_of(p, region->parameters.at[i]));
        }
        if (node->op != SM_OP_WHILE || r == 1)
            sm_attach_tiling(p, l, sm_tiling_of(p, region->results.at[i]));
    }
}

static sm_status link_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    sm_propagator *p = context;
    bool heavy = sm_op_describe(node->op)->product || node->op == SM_OP_GATHER;
    int depth = 0;
    for (int i = 0; i < node->operand_count; i++)
        depth = (int)sm_max(depth, sm_tiling_of(p, node->operands[i])->depth + heavy);
    bool ties =
        sm_op_is_control(node->op) || node->op == SM_OP_BARRIER || node->op == SM_OP_CONSTRAIN;
    sm_tiling_link *l =
        ties ? NULL : sm_add_tiling_link(p, node, passes_unchanged(node) || node->op == SM_OP_FFT);
    for (int i = 0; i < node->result_count; i++) {
        bool own_depth = node->op == SM_OP_BARRIER;
        start_value(p, node->results[i],
                    own_depth ? sm_tiling_of(p, node->operands[i])->depth : depth);
        sm_tiling_of(p, node->results[i])->adaptable = is_adaptable(p, node);
        if (ties)
            tie_result(p, node, i);
        else
            sm_attach_tiling(p, l, sm_tiling_of(p, node->results[i]));
    }
    for (int i = 0; !ties && i < node->operand_count; i++)
        sm_attach_tiling(p, l, sm_tiling_of(p, node->operands[i]));
    return SM_OK;
}

void sm_link_tilings(sm_propagator *p)
{
    const sm_graph *graph = p->program->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        start_value(p, graph->body->parameters.at[i], 0);
    sm_region_walk(graph->body, link_node, p, NULL);
    for (int i = 0; i < graph->outputs.count; i++) {
        const sm_value *value = graph->body->results.at[i];
        p->outputs[i].placement = sm_tiling_of(p, value)->placement;
        p->outputs[i].origin = graph->outputs.at[i].origin;
        sm_tiling_link *l = sm_add_tiling_link(p, NULL, true);
        sm_attach_tiling(p, l, sm_tiling_of(p, value));
        sm_attach_tiling(p, l, &p->outputs[i]);
    }
}
