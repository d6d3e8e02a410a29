/* Splits each exchange's instruction into a start and a wait, which stand where the plan says.
 * Channels that are pending together get staging of their own. */
#include "exec/bind/binder.h"
#include "partition/cost/load.h"
#include "partition/schedule/sweeps.h"

/* An exchange's staging, whose life is counted in the instructions of its region. */
typedef struct {
    sm_instruction *start;
    sm_planned_buffer staging;
    int until; /* the position, in the memory plan, of the last node before its wait */
} pending_exchange;

typedef struct {
    const sm_binder *binder;
    sm_bound_region *region;
    SM_LIST(pending_exchange *) all, pending;
    /* With one rank nothing moves before the wait. An earlier start would only interrupt the
     * teams. */
    bool starts_late;
} splitter;

static bool moves_data(const sm_node *node)
{
    return sm_node_is_exchange(node) || node->op == SM_OP_SEND || node->op == SM_OP_RECEIVE;
}

static void start(splitter *s, sm_instruction *instruction)
{
    const sm_binder *b = s->binder;
    const sm_plan *plan = b->executable->plan;
    const sm_node *until =
        sm_pending_until(plan, instruction->node, sm_world_has_network(b->executable->world));
    pending_exchange *pending = SM_NEW(b->temporary, pending_exchange, 1);
    *pending = (pending_exchange){instruction,
                                  {.id = s->all.count, .first = s->region->instructions.count},
                                  plan->memory->positions[until->id]};
    if (instruction->channel && !instruction->prefetch)
        pending->staging.bytes = sm_round_up(sm_channel_staging_bytes(instruction->channel), 64);
    instruction->phase = SM_START;
    SM_PUSH(b->temporary, s->all, pending);
    SM_PUSH(b->temporary, s->pending, pending);
}

/* Adds the waits that are due before a node. The latest exchange is awaited first, because among
 * joined exchanges it is the one that has the channel. */
static void wait_before(splitter *s, int plan_step)
{
    for (int i = s->pending.count - 1; i >= 0; i--) {
        pending_exchange *pending = s->pending.at[i];
        if (pending->until >= plan_step)
            continue;
        sm_instruction *wait = SM_COPY(s->binder->arena, pending->start, 1);
        wait->phase = SM_WAIT;
        if (s->starts_late)
            SM_PUSH(s->binder->arena, s->region->instructions, pending->start);
        pending->staging.last = s->region->instructions.count;
        SM_PUSH(s->binder->arena, s->region->instructions, wait);
        s->pending.at[i] = NULL;
    }
    int left = 0;
    for (int i = 0; i < s->pending.count; i++)
        if (s->pending.at[i])
            s->pending.at[left++] = s->pending.at[i];
    s->pending.count = left;
}

static int64_t place_staging(const splitter *s)
{
    sm_arena *temporary = s->binder->temporary;
    SM_LIST(sm_planned_buffer *) buffers = {0};
    for (int i = 0; i < s->all.count; i++)
        if (s->all.at[i]->staging.bytes)
            SM_PUSH(temporary, buffers, &s->all.at[i]->staging);
    int64_t bytes = buffers.count ? sm_place_buffers(temporary, buffers.at, buffers.count) : 0;
    for (int i = 0; i < s->all.count; i++)
        s->all.at[i]->start->staging_offset = s->all.at[i]->staging.offset;
    return bytes;
}

static int64_t bind_within(const sm_binder *b, sm_instruction *control)
{
    int64_t bytes = 0;
    for (int r = 0; r < control->node->region_count; r++)
        bytes = sm_max(bytes, sm_bind_pending_exchanges(b, &control->regions[r]));
    return control->node->op == SM_OP_WHILE ? sm_bind_early_starts(b, control, bytes) : bytes;
}

/* Only prefetches are pending around control flow, so each region may use the staging from its
 * start. */
int64_t sm_bind_pending_exchanges(const sm_binder *b, sm_bound_region *region)
{
    const sm_memory_plan *memory = b->executable->plan->memory;
    const sm_bound_region bound = *region;
    splitter s = {.binder = b,
                  .region = region,
                  .starts_late =
                      b->executable->team_count && sm_world_size(b->executable->world) == 1};
    *region = (sm_bound_region){.active = bound.active, .masks = bound.masks};
    int64_t bytes = 0;
    for (int i = 0; i < bound.instructions.count; i++) {
        sm_instruction *instruction = bound.instructions.at[i];
        wait_before(&s, memory->positions[instruction->node->id]);
        if (moves_data(instruction->node))
            start(&s, instruction);
        if (!s.starts_late || instruction->phase != SM_START)
            SM_PUSH(b->arena, region->instructions, instruction);
        if (instruction->regions)
            bytes = sm_max(bytes, bind_within(b, instruction));
    }
    wait_before(&s, memory->position_count);
    return sm_max(bytes, place_staging(&s));
}
