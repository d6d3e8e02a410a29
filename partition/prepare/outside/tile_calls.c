/* Resizes a call to its tiles. */
#include "partition/prepare/outside/tile_calls.h"

sm_host_cluster *sm_cluster_of_call(sm_arena *arena, const sm_node *call, const sm_box *boxes)
{
    sm_host_cluster *cluster = SM_NEW(arena, sm_host_cluster, 1);
    sm_node *copy = SM_COPY(arena, call, 1);
    for (int i = 0; i < call->operand_count + call->result_count; i++) {
        const int r = i - call->operand_count;
        sm_value *value = SM_COPY(arena, r < 0 ? call->operands[i] : call->results[r], 1);
        value->id = i;
        value->node = r < 0 ? NULL : copy;
        for (int d = 0; d < value->shape.rank; d++)
            value->shape.dim[d] = sm_span_length(boxes[i].span[d]);
        sm_values *side = r < 0 ? &cluster->inputs : &cluster->outputs;
        SM_PUSH(arena, *side, value);
    }
    copy->operands = cluster->inputs.at;
    copy->results = cluster->outputs.at;
    SM_PUSH(arena, cluster->nodes, copy);
    SM_PUSH(arena, cluster->reasons,
            "it is a custom call, which its sharding rule cuts into tiles");
    return cluster;
}
