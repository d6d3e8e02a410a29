/* ROUTED_GATHER and ROUTED_SCATTER.
 *
 * For each chunk, every device sorts its windows by owner and tells the owners their counts. An
 * owner's queue is the windows of its group's members, one member after another, and each round
 * serves the next part of every queue. So the order of a scatter's updates depends on the plan
 * alone, and not on the ranks. */
#include <string.h>

#include "exec/run/routed/routed.h"
#include "exec/run/routed/windows.h"
#include "partition/routed/owners.h"

enum { SERVED_TOGETHER = 512 };

/* Windows in transit, and their offsets in the owner's tile. */
typedef struct {
    char *offsets, *windows;
} load;

/* A member's windows with each member of its group, by position. */
typedef struct {
    int32_t *counts;
    int64_t *queued_at; /* where they start in the owner's queue */
} shares;

typedef struct {
    sm_routed_member *member;
    sm_addressing addressing;
    const sm_view *table, *windows;
    sm_window_layout in_table, in_windows;
    int64_t positions, window_bytes;
    /* With constant indices: the member's queues end to end, and their counts by chunk. */
    const char *known_offsets;
    const int32_t *known_counts;

    /* The state of a run */
    const char *next_known; /* the queue of this chunk */
    sm_span chunk;
    int32_t *places;  /* of the chunk's windows in `sent`, or -1 */
    int64_t *offsets; /* of the chunk's windows: first in the owners' tiles, then in `windows` */
    int64_t *ends;    /* by position: where that owner's windows end in `sent` */
    shares asked, owned;
    load sent, served;
    int64_t queued;
} look_up_member;

typedef struct {
    sm_routed_steps steps;
    bool gathers, knows_offsets;
    look_up_member *members;
} look_up_state;

static void store_offset(char *offsets, int size, int64_t index, int64_t offset)
{
    if (size == 4)
        ((uint32_t *)(void *)offsets)[index] = (uint32_t)offset;
    else
        ((int64_t *)(void *)offsets)[index] = offset;
}

static int64_t load_offset(const char *offsets, int size, int64_t index)
{
    return size == 4 ? ((const uint32_t *)(const void *)offsets)[index]
                     : ((const int64_t *)(const void *)offsets)[index];
}

static sm_span chunk_of(const sm_routed_steps *steps, int64_t positions, int64_t chunk)
{
    return (sm_span){sm_min(chunk * steps->chunk, positions),
                     sm_min((chunk + 1) * steps->chunk, positions)};
}

static load take_load(sm_routed_member *member, const sm_routed_steps *steps, int64_t windows)
{
    char *offsets = sm_routed_take(member, windows * steps->offset_bytes);
    return (load){offsets, sm_routed_take(member, windows * steps->window_bytes)};
}

static void take_staging(const sm_routed_op *op, look_up_member *m)
{
    const sm_routed_steps *steps = &((const look_up_state *)op->state)->steps;
    int64_t size = op->group_size;
    m->ends = sm_routed_take(m->member, 4 * size * (int64_t)sizeof(int64_t));
    m->asked.queued_at = m->ends + size;
    m->owned.queued_at = m->ends + 2 * size;
    m->asked.counts = (int32_t *)(m->ends + 3 * size);
    m->owned.counts = m->asked.counts + size;
    m->places = sm_routed_take(m->member, steps->chunk * (int64_t)sizeof(int32_t));
    m->offsets = sm_routed_take(m->member, steps->chunk * (int64_t)sizeof(int64_t));
    m->sent = take_load(m->member, steps, steps->chunk);
    m->served = take_load(m->member, steps, steps->capacity);
    m->next_known = m->known_offsets;
}

/* The member's own windows of the chunk. This overwrites their offsets in the owners' tiles. */
static sm_window_list own_windows(const look_up_member *m)
{
    sm_find_windows(&m->addressing, m->windows, m->chunk, m->offsets);
    return (sm_window_list){&m->in_windows, m->windows->data, m->offsets, m->places,
                            sm_span_length(m->chunk)};
}

static void sort_by_owner(const sm_routed_op *op, look_up_member *m)
{
    const look_up_state *s = op->state;
    int64_t count = sm_span_length(m->chunk), total = 0;
    memset(m->ends, 0, 4 * (size_t)op->group_size * sizeof(int64_t));
    sm_find_owners(&m->addressing, &m->member->operands[1], m->chunk, m->places, m->offsets);
    for (int64_t i = 0; i < count; i++)
        if (m->places[i] >= 0)
            m->asked.counts[m->places[i]]++;
    for (int owner = 0; owner < op->group_size; owner++) {
        m->ends[owner] = total;
        total += m->asked.counts[owner];
    }
    for (int64_t i = 0; i < count; i++) {
        if (m->places[i] < 0)
            continue;
        m->places[i] = (int32_t)m->ends[m->places[i]]++;
        store_offset(m->sent.offsets, s->steps.offset_bytes, m->places[i], m->offsets[i]);
    }
    if (!s->gathers && count) {
        sm_window_list updates = own_windows(m);
        sm_pack_windows(&updates, m->sent.windows);
    }
}

static void share_counts(sm_routed_op *op, int64_t chunk)
{
    const look_up_state *s = op->state;
    for (look_up_member *m = s->members; m < s->members + op->member_count; m++) {
        if (!s->knows_offsets)
            sm_routed_offer_items(op, m->member, m->asked.counts, m->owned.counts, sizeof(int32_t));
        else if (m->member->active)
            memcpy(m->owned.counts, &m->known_counts[chunk * op->group_size],
                   (size_t)op->group_size * sizeof(int32_t));
    }
    if (!s->knows_offsets)
        sm_routed_exchange(op);
}

/* Gives the rounds that the longest queue needs. If one is enough, senders need not know their
 * places in the queues. */
static int64_t form_queues(sm_routed_op *op)
{
    const look_up_state *s = op->state;
    int64_t longest = 0;
    for (look_up_member *m = s->members; m < s->members + op->member_count; m++) {
        m->queued = 0;
        for (int from = 0; from < op->group_size; from++) {
            m->owned.queued_at[from] = m->queued;
            m->queued += m->owned.counts[from];
        }
        longest = sm_max(longest, m->queued);
    }
    sm_world_max(op->executable->world, &longest, 1);
    if (longest > s->steps.capacity) {
        for (look_up_member *m = s->members; m < s->members + op->member_count; m++)
            sm_routed_offer_items(op, m->member, m->owned.queued_at, m->asked.queued_at,
                                  sizeof(int64_t));
        sm_routed_exchange(op);
    }
    return sm_ceil_div(longest, s->steps.capacity);
}

/* The part of a share that a round serves, as a parcel of items that start at `first`. */
static sm_parcel served_part(const shares *share, int other, sm_span round, char *items,
                             int64_t first, int64_t item_bytes)
{
    int64_t start = share->queued_at[other];
    sm_span part = sm_span_intersect((sm_span){start, start + share->counts[other]}, round);
    if (part.start == part.stop)
        return (sm_parcel){0};
    return (sm_parcel){items + (first + part.start - start) * item_bytes,
                       sm_span_length(part) * item_bytes};
}

typedef enum { OFFSETS_TO_OWNERS, WINDOWS_TO_OWNERS, WINDOWS_FROM_OWNERS } transit;

static void move_round(sm_routed_op *op, sm_span round, transit what)
{
    const look_up_state *s = op->state;
    bool offsets = what == OFFSETS_TO_OWNERS, back = what == WINDOWS_FROM_OWNERS;
    for (look_up_member *m = s->members; m < s->members + op->member_count; m++) {
        int64_t bytes = offsets ? s->steps.offset_bytes : m->window_bytes;
        sm_parcel *as_asker = back ? m->member->in : m->member->out;
        sm_parcel *as_owner = back ? m->member->out : m->member->in;
        for (int other = 0; other < op->group_size; other++) {
            as_asker[other] =
                served_part(&m->asked, other, round, offsets ? m->sent.offsets : m->sent.windows,
                            m->ends[other] - m->asked.counts[other], bytes);
            as_owner[other] = served_part(&m->owned, other, round,
                                          offsets ? m->served.offsets : m->served.windows,
                                          m->owned.queued_at[other] - round.start, bytes);
        }
    }
    sm_routed_exchange(op);
}

/* Converts a row-major offset in a tile to an offset in a view of it. */
static int64_t offset_in_view(const sm_view *view, int64_t row_major)
{
    int64_t offset = 0;
    for (int d = view->box.rank - 1; d >= 0; d--) {
        offset += row_major % sm_span_length(view->box.span[d]) * view->stride[d];
        row_major /= sm_span_length(view->box.span[d]);
    }
    return offset;
}

/* Reads or updates the windows of one round in a member's tile. */
static void serve(const sm_routed_op *op, const look_up_member *m, sm_span round)
{
    const look_up_state *s = op->state;
    int size = s->steps.offset_bytes;
    int64_t count = sm_min(round.stop, m->queued) - round.start, offsets[SERVED_TOGETHER];
    bool dense = sm_view_is_dense(m->table);
    for (int64_t done = 0; done < count; done += SERVED_TOGETHER) {
        const char *queue =
            s->knows_offsets ? m->next_known + round.start * size : m->served.offsets;
        sm_window_list list = {&m->in_table, m->table->data, offsets, NULL,
                               sm_min(count - done, SERVED_TOGETHER)};
        for (int64_t i = 0; i < list.count; i++) {
            int64_t offset = load_offset(queue, size, done + i);
            offsets[i] = dense ? offset : offset_in_view(m->table, offset);
        }
        char *packed = m->served.windows + done * m->window_bytes;
        if (s->gathers)
            sm_pack_windows(&list, packed);
        else if (op->combiner)
            sm_combine_windows(&list, packed, m->windows->type,
                               (sm_monoid)sm_attr_int(op->node, SM_ATTR_MONOIDS), op->combiner);
        else
            sm_unpack_windows(&list, packed);
    }
}

static void run_round(sm_routed_op *op, sm_span round)
{
    const look_up_state *s = op->state;
    if (!s->knows_offsets)
        move_round(op, round, OFFSETS_TO_OWNERS);
    if (!s->gathers)
        move_round(op, round, WINDOWS_TO_OWNERS);
    for (int i = 0; i < op->member_count; i++)
        serve(op, &s->members[i], round);
    if (s->gathers)
        move_round(op, round, WINDOWS_FROM_OWNERS);
}

static void run_chunk(sm_routed_op *op, int64_t chunk)
{
    const look_up_state *s = op->state;
    for (look_up_member *m = s->members; m < s->members + op->member_count; m++) {
        m->chunk = chunk_of(&s->steps, m->member->active ? m->positions : 0, chunk);
        sort_by_owner(op, m);
    }
    share_counts(op, chunk);
    int64_t rounds = form_queues(op), capacity = s->steps.capacity;
    for (int64_t round = 0; round < rounds; round++)
        run_round(op, (sm_span){round * capacity, (round + 1) * capacity});
    for (look_up_member *m = s->members; m < s->members + op->member_count; m++) {
        if (s->knows_offsets)
            m->next_known += m->queued * s->steps.offset_bytes;
        if (s->gathers && sm_span_length(m->chunk)) {
            sm_window_list found = own_windows(m);
            sm_unpack_windows(&found, m->sent.windows);
        }
    }
}

static void run_look_up(sm_routed_op *op)
{
    const look_up_state *s = op->state;
    if (!s->gathers)
        sm_routed_keep_operand(op);
    for (int i = 0; i < op->member_count; i++)
        take_staging(op, &s->members[i]);
    for (int64_t chunk = 0; chunk < s->steps.chunks; chunk++)
        run_chunk(op, chunk);
}

/* The windows of a device. It has none if its part of each window is empty. */
static int64_t positions_of(const sm_node *node, const sm_addressing *a, int device)
{
    bool any = sm_placement_elements(sm_routed_windows(node)->placement, device) > 0;
    return any ? sm_box_elements(&a->positions) : 0;
}

/* Works out an owner's queues from constant indices. */
static void learn_queues(sm_arena *arena, const sm_routed_op *op, look_up_member *m)
{
    const sm_routed_steps *steps = &((const look_up_state *)op->state)->steps;
    sm_arena *temporary = sm_arena_child(arena);
    int32_t *owners = SM_NEW(temporary, int32_t, steps->chunk);
    int64_t *offsets = SM_NEW(temporary, int64_t, steps->chunk), queued = 0;
    int32_t *counts = SM_NEW(arena, int32_t, steps->chunks * op->group_size);
    char *queues = sm_alloc(arena, (size_t)sm_attr_int(op->node, SM_ATTR_K), steps->offset_bytes);
    sm_view indices = sm_constant_indices_view(op->node);
    for (int64_t share = 0; share < steps->chunks * op->group_size; share++) {
        int sender = (int)m->member->group[share % op->group_size];
        sm_addressing a = sm_addressing_of(op->node, sender);
        sm_span chunk = chunk_of(steps, positions_of(op->node, &a, sender), share / op->group_size);
        sm_find_owners(&a, &indices, chunk, owners, offsets);
        for (int64_t i = 0; i < sm_span_length(chunk); i++) {
            if (owners[i] != m->member->position)
                continue;
            store_offset(queues, steps->offset_bytes, queued++, offsets[i]);
            counts[share]++;
        }
    }
    m->known_offsets = queues;
    m->known_counts = counts;
    sm_arena_destroy(temporary);
}

static look_up_member describe_member(const sm_node *node, sm_routed_member *member)
{
    bool gathers = node->op == SM_OP_ROUTED_GATHER;
    look_up_member m = {.member = member,
                        .addressing = sm_addressing_of(node, member->device),
                        .table = gathers ? member->operands : member->result,
                        .windows = gathers ? member->result : &member->operands[2]};
    int64_t in_windows[SM_MAX_RANK] = {0}, in_table[SM_MAX_RANK] = {0};
    for (int d = 0; d < m.windows->box.rank; d++)
        in_windows[d] = sm_ints_has(sm_attr_list(node, SM_ATTR_WINDOW_DIMS), d)
                            ? sm_span_length(m.windows->box.span[d])
                            : 1;
    for (int d = 0; d < m.addressing.rank; d++) {
        int window_dim = m.addressing.dim[d].window_dim;
        in_table[d] = window_dim < 0 ? 1 : in_windows[window_dim];
    }
    m.in_table = sm_window_layout_of(m.table, in_table);
    m.in_windows = sm_window_layout_of(m.windows, in_windows);
    m.window_bytes = m.in_windows.run * m.in_windows.runs * m.in_windows.size;
    m.positions = positions_of(node, &m.addressing, member->device);
    return m;
}

int64_t sm_prepare_routed_look_up(sm_arena *arena, sm_routed_op *op)
{
    look_up_state *s = SM_NEW(arena, look_up_state, 1);
    *s = (look_up_state){.steps = sm_routed_steps_of(op->node),
                         .gathers = op->node->op == SM_OP_ROUTED_GATHER,
                         .knows_offsets = sm_constant_indices(op->node) != NULL,
                         .members = SM_NEW(arena, look_up_member, op->member_count)};
    op->run = run_look_up;
    op->state = s;
    for (int i = 0; i < op->member_count; i++) {
        s->members[i] = describe_member(op->node, &op->members[i]);
        if (s->knows_offsets)
            learn_queues(arena, op, &s->members[i]);
    }
    return s->steps.chunk * sm_max(s->steps.window_bytes, sizeof(int64_t));
}
