/* A call with no kernel is host code, so a plan lists these calls in its host clusters. */
#include "pjrt/executable/inspection.h"

#include <string.h>

#include "partition/lower/cause.h"
#include "pjrt/callbacks.h"
#include "pjrt/executable/shardings.h"

static bool is_inspection(const sm_node *node)
{
    return node->op == SM_OP_CUSTOM_CALL && !strcmp(node->target, SM_PJRT_INSPECTION_TARGET) &&
           node->operand_count == 1 && !node->result_count;
}

static sm_status answer(sm_arena *arena, sm_pjrt_client *client, const sm_plan *plan,
                        const sm_node *node, sm_error *err)
{
    static const sm_sharding whole = {.kind = SM_SHARDING_REPLICATED};
    const sm_value *value = node->operands[0];
    const sm_placement *placement = plan->provenance[value->id].preferred; /* NULL on the host */
    bool is_same;
    const sm_bytes bytes = sm_pjrt_serialize_sharding(
        arena, placement ? sm_pjrt_even_sharding(arena, placement, &value->shape,
                                                 plan->device_count, &is_same)
                         : &whole);
    const int64_t size = (int64_t)bytes.size;
    const sm_plugin_tensor sharding = {"u8", 1, &size, (void *)bytes.data};
    const sm_plugin_call call = {.operands = &sharding,
                                 .operand_count = 1,
                                 .config = node->config.data,
                                 .config_size = node->config.size};
    const char *failure = sm_pjrt_call_back(client, &call);
    return failure ? sm_fail_at(err, SM_FAILED, node->origin, "%s", failure) : SM_OK;
}

sm_status sm_pjrt_answer_inspections(sm_arena *arena, sm_pjrt_client *client, const sm_plan *plan,
                                     sm_error *err)
{
    for (int c = 0; c < plan->clusters.count; c++) {
        const sm_host_cluster *cluster = plan->clusters.at[c];
        for (int n = 0; n < cluster->nodes.count; n++)
            if (is_inspection(cluster->nodes.at[n]))
                SM_TRY(answer(arena, client, plan, cluster->nodes.at[n], err));
    }
    return SM_OK;
}

bool sm_pjrt_remove_inspections(sm_region *region)
{
    bool any = false;
    int kept = 0;
    for (int n = 0; n < region->nodes.count; n++) {
        sm_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++)
            any |= sm_pjrt_remove_inspections(node->regions[r]);
        if (is_inspection(node))
            any = true;
        else
            region->nodes.at[kept++] = node;
    }
    region->nodes.count = kept;
    return any;
}
