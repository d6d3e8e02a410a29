/* Binds the exchanges that start a trip early. */
#include "partition/schedule/prefetch.h"

#include "exec/bind/binder.h"
#include "exec/run/prefetch.h"
#include "partition/schedule/sweeps.h"

/* The same place, but in another slot. */
static sm_patch moved_to(sm_patch patch, sm_slot *slot)
{
    patch.view.data = slot->data + (patch.view.data - patch.slot->data);
    patch.slot = slot;
    return patch;
}

static void find_ends(const sm_binder *b, const sm_node *node, int local, sm_prefetch_ends *ends)
{
    const sm_executable *x = b->executable;
    const sm_prefetch *planned = x->plan->pending[node->id].prefetch;
    const int device = x->devices[local];
    ends->source.data = sm_slot_of(x, planned->slice->results[0], device)->data;
    ends->result = sm_slot_of(x, node->results[0], device);
    ends->spare = sm_slot_at(&x->slots, planned->spare, local);
    ends->spare->used_bytes = ends->result->used_bytes;
    sm_keep_view(b, &ends->stack, sm_patches_of(b, planned->slice->operands[0], device)->at);
    for (int d = 0; d < ends->stack.box.rank; d++) {
        const int64_t bytes = ends->stack.stride[d] * sm_type_size(ends->stack.type);
        ends->first += planned->starts[d].first * bytes;
        ends->step += planned->starts[d].step * bytes;
    }
}

/* While the channel is made, the operand and the result seem to lie in the prefetch's slots. */
void sm_bind_prefetch(const sm_binder *b, sm_instruction *instruction)
{
    const sm_executable *x = b->executable;
    const sm_node *node = instruction->node;
    sm_bound_prefetch *p = instruction->prefetch = SM_NEW(b->arena, sm_bound_prefetch, 1);
    p->ends = SM_NEW(b->arena, sm_prefetch_ends, x->device_count);
    p->trips = sm_attr_int(node->parent->owner, SM_ATTR_TRIP_COUNT);
    sm_patch *sources = SM_NEW(b->temporary, sm_patch, x->device_count);
    sm_patch *targets = SM_NEW(b->temporary, sm_patch, x->device_count);
    for (int local = 0; local < x->device_count; local++) {
        sm_patch *source = sm_patches_of(b, node->operands[0], x->devices[local])->at;
        sm_patch *target = sm_patches_of(b, node->results[0], x->devices[local])->at;
        find_ends(b, node, local, &p->ends[local]);
        sources[local] = *source;
        targets[local] = *target;
        if (source->slot) /* and not the identity that a partial value starts from */
            *source = moved_to(*source, &p->ends[local].source);
        *target = moved_to(*target, p->ends[local].spare);
    }
    sm_bind_exchange(b, instruction);
    p->channel = instruction->channel;
    for (int local = 0; local < x->device_count; local++) {
        *sm_patches_of(b, node->operands[0], x->devices[local])->at = sources[local];
        *sm_patches_of(b, node->results[0], x->devices[local])->at = targets[local];
    }
}

/* Within a host, only what fits in the ring buffers moves before it is waited for. */
bool sm_is_prefetched(const sm_executable *x, const sm_node *node)
{
    return x->plan->pending[node->id].prefetch && sm_world_size(x->world) > 1 &&
           (sm_world_has_network(x->world) || sm_fits_rings(x->plan, node));
}

/* The next trip's gathers start after all of this trip's, since links carry them in turn. */
static void add_early_starts(const sm_binder *b, sm_instruction *loop)
{
    sm_bound_region *body = &loop->regions[1];
    const sm_bound_region before = *body;
    int last = -1;
    for (int i = 0; i < before.instructions.count; i++) {
        const sm_instruction *instruction = before.instructions.at[i];
        if (instruction->prefetch && instruction->phase == SM_WAIT)
            SM_PUSH(b->arena, loop->prefetches, instruction->prefetch);
        if (instruction->prefetch ||
            (instruction->phase == SM_START && instruction->channel &&
             sm_reads_outside_slice(b->executable->plan, instruction->node)))
            last = i;
    }
    if (!loop->prefetches.count)
        return;
    *body = (sm_bound_region){.active = before.active, .masks = before.masks};
    for (int i = 0; i < before.instructions.count; i++) {
        SM_PUSH(b->arena, body->instructions, before.instructions.at[i]);
        for (int k = 0; i == last && k <= last; k++) {
            if (!before.instructions.at[k]->prefetch ||
                before.instructions.at[k]->phase != SM_START)
                continue;
            sm_instruction *ahead = SM_COPY(b->arena, before.instructions.at[k], 1);
            ahead->phase = SM_AHEAD;
            SM_PUSH(b->arena, body->instructions, ahead);
        }
    }
}

int64_t sm_bind_early_starts(const sm_binder *b, sm_instruction *loop, int64_t staging_bytes)
{
    add_early_starts(b, loop);
    for (int i = 0; i < loop->prefetches.count; i++) {
        sm_bound_prefetch *p = loop->prefetches.at[i];
        p->staging_offset = sm_round_up(staging_bytes, 64);
        staging_bytes = p->staging_offset + sm_channel_staging_bytes(p->channel);
    }
    return staging_bytes;
}
