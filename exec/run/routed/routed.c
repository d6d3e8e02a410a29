/* The steps that all routed ops share. The scratch holds every member's outgoing parcels, then the
 * incoming ones, and then the rest of each member's staging. */
#include "exec/run/routed/routed.h"

#include <string.h>

static int64_t parcel_count(const sm_routed_op *op)
{
    return (int64_t)op->member_count * op->group_size;
}

static sm_parcel *all_parcels(const sm_routed_op *op)
{
    return (sm_parcel *)(void *)op->executable->scratch;
}

static void empty_parcels(const sm_routed_op *op)
{
    memset(all_parcels(op), 0, 2 * (size_t)parcel_count(op) * sizeof(sm_parcel));
}

static void share_out_staging(const sm_routed_op *op)
{
    int64_t rest = op->staging_bytes - 2 * op->group_size * (int64_t)sizeof(sm_parcel);
    char *staging = (char *)(all_parcels(op) + 2 * parcel_count(op));
    for (int i = 0; i < op->member_count; i++) {
        sm_routed_member *member = &op->members[i];
        member->active = sm_mask_includes(op->mask, member->device);
        member->out = all_parcels(op) + (int64_t)i * op->group_size;
        member->in = member->out + parcel_count(op);
        member->staging = staging + i * rest;
    }
    empty_parcels(op);
}

void sm_run_routed(sm_routed_op *op)
{
    if (op->member_count)
        share_out_staging(op);
    op->run(op);
}

void *sm_routed_take(sm_routed_member *member, int64_t bytes)
{
    void *taken = member->staging;
    member->staging += sm_round_up(bytes, 16);
    return taken;
}

void sm_routed_exchange(sm_routed_op *op)
{
    if (!op->member_count)
        return;
    for (int i = 0; i < op->member_count; i++)
        for (int to = 0; to < op->group_size; to++)
            if (to != op->members[i].position)
                op->executable->sent[i] += op->members[i].out[to].bytes;
    sm_ragged_channel_run(op->channel, op->members->out, op->members->in);
    empty_parcels(op);
}

void sm_routed_offer_items(const sm_routed_op *op, sm_routed_member *member, void *out, void *in,
                           int64_t size)
{
    for (int other = 0; member->active && other < op->group_size; other++) {
        if (!sm_mask_includes(op->mask, (int)member->group[other]))
            continue;
        member->out[other] = (sm_parcel){(char *)out + other * size, size};
        member->in[other] = (sm_parcel){(char *)in + other * size, size};
    }
}

void sm_routed_keep_operand(const sm_routed_op *op)
{
    for (const sm_routed_member *m = op->members; m < op->members + op->member_count; m++)
        if (m->active && sm_box_elements(&m->result->box) && m->result->data != m->operands->data)
            sm_view_copy(m->result, m->operands);
}
