/* Copies a graph node by node. */
#include "ir/clone.h"

/* `copies` are by the original's value id. */
static void clone_region(sm_graph *clone, const sm_region *region, sm_region *into,
                         sm_value **copies);

static void note_copy(const sm_value *value, sm_value *copy, sm_value **copies)
{
    copy->sharding = value->sharding;
    copy->placement = value->placement;
    copies[value->id] = copy;
}

static void clone_node(sm_graph *clone, const sm_node *node, sm_region *into, sm_value **copies)
{
    sm_node model = *node;
    model.operands = SM_NEW(clone->arena, sm_value *, node->operand_count);
    model.regions = SM_NEW(clone->arena, sm_region *, node->region_count);
    sm_shape *shapes = SM_NEW(clone->arena, sm_shape, node->result_count);
    for (int i = 0; i < node->operand_count; i++)
        model.operands[i] = copies[node->operands[i]->id];
    for (int r = 0; r < node->region_count; r++)
        clone_region(clone, node->regions[r], model.regions[r] = sm_region_create(clone), copies);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = node->results[i]->shape;
    const sm_node *copy = sm_region_append(clone, into, &model, shapes);
    for (int i = 0; i < node->result_count; i++)
        note_copy(node->results[i], copy->results[i], copies);
}

static void clone_region(sm_graph *clone, const sm_region *region, sm_region *into,
                         sm_value **copies)
{
    for (int i = 0; i < region->parameters.count; i++) {
        const sm_value *parameter = region->parameters.at[i];
        note_copy(parameter, sm_region_add_parameter(clone, into, &parameter->shape), copies);
    }
    for (int n = 0; n < region->nodes.count; n++)
        clone_node(clone, region->nodes.at[n], into, copies);
    for (int i = 0; i < region->results.count; i++)
        sm_region_add_result(clone, into, copies[region->results.at[i]->id]);
}

sm_graph *sm_graph_clone(sm_arena *arena, const sm_graph *graph)
{
    sm_graph *clone = sm_graph_create_like(arena, graph);
    clone_region(clone, graph->body, clone->body, SM_NEW(arena, sm_value *, graph->value_count));
    return clone;
}
