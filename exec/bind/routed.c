/* Binds a routed op to this rank's devices. */
#include "exec/run/routed/routed.h"

#include "exec/bind/binder.h"
#include "exec/bind/combiner.h"

static sm_routed_member bind_member(const sm_binder *b, const sm_node *node,
                                    sm_device_groups groups, int place)
{
    int device = (int)groups.devices.at[place], position = place % groups.size;
    sm_view *views = SM_NEW(b->arena, sm_view, node->operand_count + 1);
    for (int i = 0; i <= node->operand_count; i++) {
        const sm_value *value = i < node->operand_count ? node->operands[i] : node->results[0];
        sm_keep_view(b, &views[i], sm_patches_of(b, value, device)->at);
    }
    return (sm_routed_member){.device = device,
                              .position = position,
                              .group = &groups.devices.at[place - position],
                              .operands = views,
                              .result = &views[node->operand_count]};
}

void sm_bind_routed(const sm_binder *b, sm_instruction *instruction)
{
    sm_executable *x = b->executable;
    const sm_node *node = instruction->node;
    sm_device_groups groups = {sm_attr_list(node, SM_ATTR_GROUPS),
                               (int)sm_attr_int(node, SM_ATTR_GROUP_SIZE)};
    sm_routed_op *op = instruction->routed = SM_NEW(b->arena, sm_routed_op, 1);
    *op = (sm_routed_op){.node = node,
                         .executable = x,
                         .mask = instruction->mask,
                         .group_size = groups.size,
                         .member_count = x->device_count,
                         .members = SM_NEW(b->arena, sm_routed_member, x->device_count),
                         .staging_bytes = sm_routed_staging_bytes(x->plan->memory->storage, node)};
    for (int place = 0; place < groups.devices.count; place++)
        if (sm_owns_device(x, (int)groups.devices.at[place]))
            op->members[sm_local_index(x->map, (int)groups.devices.at[place])] =
                bind_member(b, node, groups, place);
    sm_monoid monoid = (sm_monoid)sm_attr_int(node, SM_ATTR_MONOIDS);
    if (monoid != SM_NO_MONOID)
        op->combiner =
            sm_combiner_of(b->arena, x->cpu.isa, sm_routed_windows(node)->shape.type, monoid);
    int64_t largest_parcel = sm_is_routed_look_up(node) ? sm_prepare_routed_look_up(b->arena, op)
                             : node->op == SM_OP_RAGGED_ALL_TO_ALL
                                 ? sm_prepare_ragged_rows(b->arena, op)
                                 : sm_prepare_routed_box(b->arena, op);
    op->channel =
        sm_ragged_channel_create(b->arena, x->world, x->map, groups, largest_parcel,
                                 sm_format(b->arena, "the %s for %s", sm_op_name(node->op),
                                           sm_origin_text(node->origin).text));
    x->scratch_bytes = sm_max(x->scratch_bytes, op->staging_bytes * op->member_count);
}
