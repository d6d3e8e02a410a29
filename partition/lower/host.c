/* Host clusters, and the transfers at their edges. */
#include "partition/lower/lowering.h"
#include "partition/prepare/outside/marks.h"
#include "partition/prepare/outside/tile_calls.h"

/* The placement of a host value: whole, on the first device of each instance, whose host does the
 * work. */
static const sm_placement *on_host(sm_lowering *l, const sm_shape *shape, const sm_axis *manual,
                                   const sm_axis *instances)
{
    int32_t *coord = SM_NEW(l->arena, int32_t, l->devices->count);
    for (int d = 0; d < l->devices->count; d++)
        coord[d] = d == sm_axis_first_member(instances, sm_axis_coord(instances, d)) ? 0 : -1;
    sm_placement placement = *sm_placement_whole(l->devices, shape, manual);
    placement.holders = sm_axis_from(l->devices, coord);
    return sm_placement_intern(l->devices, &placement);
}

/* Sends a tensor to the host, unless the host has it already. */
static sm_value *send(sm_lowering *l, const sm_node *host, sm_lowered_value *tensor,
                      const sm_axis *instances)
{
    const sm_placement *need = on_host(l, &tensor->shape, tensor->home->manual, instances);
    const sm_copy_of *have = &tensor->on_host;
    if (have->value && have->value->placement == need &&
        sm_copy_is_usable(l, l->scope, tensor, have))
        return have->value;
    sm_value *source = sm_materialise(
        l, tensor, sm_placement_with_partial(l->devices, tensor->home, NULL, SM_NO_MONOID));
    sm_lowered_region *user = l->scope;
    l->scope = sm_materialise_region(l, user, tensor, source->placement);
    sm_value *sent = sm_emit_plain(l, SM_OP_SEND, source, &tensor->shape, need);
    sent->node->cluster = host->cluster;
    tensor->on_host = (sm_copy_of){.value = sent, .scope = l->scope, .kept = true};
    l->scope = user;
    return sent;
}

void sm_warn_of_gathering(const sm_lowering *l, const sm_node *call, const sm_value *operand)
{
    const sm_lowered_value *tensor = sm_lowered_of(l, operand);
    const int batch_rank = (int)sm_attr_int(call, SM_ATTR_BATCH_RANK);
    bool is_split = false;
    for (int d = batch_rank; d < tensor->shape.rank; d++)
        is_split |= tensor->home->dim[d]->axis != NULL;
    if (is_split && !tensor->anywhere && !sm_attr_present(call, SM_ATTR_DIMENSIONS))
        sm_graph_warn(l->plan, call->origin,
                      "the custom call %s has no sharding rule, so its operand %s is made whole",
                      call->target, sm_shape_text(&tensor->shape).text);
}

static sm_status count_cluster(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    *(int *)context += node->op == SM_OP_HOST;
    return SM_OK;
}

static sm_box largest_box(const sm_placement *placement)
{
    sm_box box = {.rank = placement->rank};
    for (int d = 0; d < box.rank; d++)
        box.span[d].stop = placement->dim[d]->longest;
    return box;
}

bool sm_lower_tile_call(sm_lowering *l, const sm_node *node, const sm_work *work)
{
    if (!sm_is_tile_call(node) || sm_is_accelerator_kernel(node->target))
        return false;
    sm_value **operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    sm_box *boxes = SM_NEW(l->arena, sm_box, node->operand_count + node->result_count);
    for (int i = 0; i < node->operand_count; i++) {
        sm_value *tile = sm_materialise(l, sm_lowered_of(l, node->operands[i]),
                                        sm_operand_need(l, node, work, i));
        /* A plugin reads row-major memory, which a view may not be. */
        operands[i] =
            tile->node ? sm_emit_plain(l, SM_OP_COPY, tile, &tile->shape, tile->placement) : tile;
        boxes[i] = largest_box(tile->placement);
    }
    sm_node *host = sm_emit_like(l, node, operands, node->operand_count);
    for (int i = 0; i < node->result_count; i++) {
        host->results[i]->placement = sm_result_placement(l, node, work, i);
        boxes[node->operand_count + i] = largest_box(host->results[i]->placement);
        sm_define(l, node->results[i], host->results[i]);
    }
    sm_host_cluster *cluster = sm_cluster_of_call(l->plan->arena, host, boxes);
    if (!l->clusters)
        sm_region_walk(l->program->graph->body, count_cluster, &l->clusters, NULL);
    cluster->number = l->clusters++;
    host->op = SM_OP_HOST;
    host->cluster = cluster;
    return true;
}

void sm_lower_host(sm_lowering *l, const sm_node *node)
{
    const sm_axis *instances = NULL;
    for (int i = 0; i < node->operand_count; i++)
        instances = sm_axis_join(l->devices, instances, l->program->manual[node->operands[i]->id]);
    sm_value **operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = send(l, node, sm_lowered_of(l, node->operands[i]), instances);
    const sm_node *host = sm_emit_like(l, node, operands, node->operand_count);
    for (int i = 0; i < node->result_count; i++) {
        sm_value *result = host->results[i];
        result->placement = on_host(l, &result->shape, instances, instances);
        sm_value *received = sm_emit_plain(l, SM_OP_RECEIVE, result, &result->shape,
                                           sm_expected_placement(l, node->results[i]));
        received->node->cluster = node->cluster;
        sm_define(l, node->results[i], received);
        sm_lowered_of(l, node->results[i])->on_host =
            (sm_copy_of){.value = result, .scope = l->scope, .kept = true};
    }
    for (int n = 0; n < node->cluster->nodes.count; n++) {
        const sm_node *call = node->cluster->nodes.at[n];
        l->flops_known &= call->op != SM_OP_CUSTOM_CALL;
        if (call->op != SM_OP_CUSTOM_CALL || call->origin->on_host ||
            sm_is_python_callback(call->target))
            continue;
        for (int i = 0; i < call->operand_count; i++)
            if (sm_lowered_of(l, call->operands[i])->home)
                sm_warn_of_gathering(l, call, call->operands[i]);
    }
}
