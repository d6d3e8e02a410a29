/* Splits a pipeline's body in two if it sums products that no carry needs, as a backward scan sums
 * the gradients of its weights. These are deferred until all stages have work, so that the pipeline
 * fills and drains sooner. */
#include "partition/scans/stager.h"

enum { STACK_BYTES_PER_STASH_BYTE = 4 };

static void mark(sm_map *marks, sm_value *value)
{
    *sm_map_slot(marks, &value->id, sizeof value->id) = value;
}

static bool is_marked(const sm_map *marks, const sm_value *value)
{
    return sm_map_get(marks, &value->id, sizeof value->id);
}

static bool reads_marked(const sm_map *marks, const sm_node *node)
{
    for (int i = 0; i < node->operand_count; i++)
        if (is_marked(marks, node->operands[i]))
            return true;
    return false;
}

static bool is_sum(const sm_stager *s, int state)
{
    sm_state_role role = s->scan->states[state].role;
    return role == SM_TOTAL_STATE ||
           (role == SM_STACK_STATE && s->staging->states[state].is_summed);
}

/* Has a copier want the next values of the states that `updates` names by their entries. */
static void want_states(const sm_stager *s, sm_copier *c, const bool *updates)
{
    sm_values wanted = {0};
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (s->entry_of[i] >= 0 && updates[s->entry_of[i]])
            SM_PUSH(s->arena, wanted, s->scan->states[i].next);
    sm_copier_want(c, wanted);
}

/* Marks the values that come from a product which only sums need. */
static sm_map find_deferrable(const sm_stager *s)
{
    bool *urgent = SM_NEW(s->arena, bool, s->entries);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (s->entry_of[i] >= 0)
            urgent[s->entry_of[i]] = !is_sum(s, i);
    sm_copier c = sm_start_trip_copier(s->staging);
    want_states(s, &c, urgent);
    sm_map marks = {.arena = s->arena};
    const sm_region *body = sm_scan_body(s->scan);
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        for (int i = 0; i < node->result_count; i++)
            if ((sm_op_describe(node->op)->product || reads_marked(&marks, node)) &&
                !sm_copier_needs(&c, node->results[i]))
                mark(&marks, node->results[i]);
    }
    return marks;
}

static bool only_rearranges(const sm_node *node)
{
    return node->op == SM_OP_RESHAPE || node->op == SM_OP_TRANSPOSE || node->op == SM_OP_BROADCAST;
}

static bool is_quick(const sm_node *node)
{
    return sm_op_describe(node->op)->elementwise || only_rearranges(node) ||
           node->op == SM_OP_SLICE || node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA;
}

static bool reads_stack_from_outside(const sm_scan_loop *scan, const sm_node *node)
{
    for (int i = 0; i < scan->reads.count; i++)
        if (scan->reads.at[i].slice == node)
            return !sm_is_scan_state(scan, node->operands[0]);
    return false;
}

/* Marks the values that the deferred phase cannot quickly compute again from the counters and from
 * tensors outside the loop. */
static sm_map find_transient(const sm_stager *s)
{
    sm_map marks = {.arena = s->arena};
    const sm_region *body = sm_scan_body(s->scan);
    for (int i = 0; i < body->parameters.count; i++)
        if (s->entry_of[i] >= 0)
            mark(&marks, body->parameters.at[i]);
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        bool lasts =
            is_quick(node) ? !reads_marked(&marks, node) : reads_stack_from_outside(s->scan, node);
        for (int i = 0; !lasts && i < node->result_count; i++)
            mark(&marks, node->results[i]);
    }
    return marks;
}

/* The deferred phase is given the transient values of the prompt one. It repeats their
 * rearrangements, so that no stash holds a broadcast, or one tensor in two shapes. */
static void give_transient(const sm_stager *s, const sm_map *transient)
{
    const sm_region *body = sm_scan_body(s->scan);
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        for (int i = 0; !only_rearranges(node) && i < node->result_count; i++)
            if (is_marked(transient, node->results[i]) &&
                sm_copier_needs(&s->prompt->copier, node->results[i]))
                sm_copier_give(&s->deferred->copier, node->results[i]);
    }
}

/* Gives false if a stash would have too many dimensions. */
static bool add_stashes(sm_stager *s, const sm_map *transient)
{
    const sm_values *inputs = &s->deferred->copier.inputs;
    for (int i = 0; i < inputs->count; i++) {
        if (!is_marked(transient, inputs->at[i]))
            continue;
        sm_shape row = sm_shrunk_shape(s->staging->shrinking, inputs->at[i]);
        if (row.rank == SM_MAX_RANK)
            return false;
        SM_PUSH(s->arena, s->stashes,
                (sm_stash){inputs->at[i], sm_shape_stacked(&row, sm_stash_length(s) * s->longest),
                           s->entries++});
    }
    return true;
}

static bool are_stashes_small(const sm_stager *s)
{
    double stacks = 0, stashes = 0;
    for (int i = 0; i < s->scan->reads.count; i++)
        if (s->local_stacks[i])
            stacks += (double)sm_shape_bytes(&s->local_stacks[i]->shape);
    for (int i = 0; i < s->stashes.count; i++)
        stashes += (double)sm_shape_bytes(&s->stashes.at[i].shape);
    return stashes * STACK_BYTES_PER_STASH_BYTE <= stacks;
}

/* A phase's entries, given which of the first `count` are deferred. The rest are stashes, and pass
 * through both phases, so that they are updated in place whatever the schedule. */
static bool *entries_of(const sm_stager *s, bool is_deferred, const bool *deferred, int count)
{
    bool *updates = SM_NEW(s->arena, bool, s->entries);
    for (int entry = 0; entry < s->entries; entry++)
        updates[entry] = entry >= count || deferred[entry] == is_deferred;
    return updates;
}

static bool *choose_deferred_sums(const sm_stager *s)
{
    const sm_map deferrable = find_deferrable(s);
    bool *deferred = SM_NEW(s->arena, bool, s->entries), any = false;
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (is_sum(s, i) && is_marked(&deferrable, s->scan->states[i].next))
            any = deferred[s->entry_of[i]] = true;
    return any ? deferred : NULL;
}

static sm_body_phase *start_phase(const sm_stager *s)
{
    return SM_COPY(s->arena, (&(sm_body_phase){sm_start_trip_copier(s->staging), NULL}), 1);
}

static bool defer_sums(sm_stager *s)
{
    const bool *sums = choose_deferred_sums(s);
    if (!sums)
        return false;
    const int states = s->entries;
    const sm_map transient = find_transient(s);
    s->prompt = start_phase(s);
    s->deferred = start_phase(s);
    want_states(s, &s->prompt->copier, entries_of(s, false, sums, states));
    give_transient(s, &transient);
    want_states(s, &s->deferred->copier, sums);
    if (!add_stashes(s, &transient) ||
        !(are_stashes_small(s) || s->staging->program->always_methods))
        return false;
    s->prompt->updates = entries_of(s, false, sums, states);
    s->deferred->updates = entries_of(s, true, sums, states);
    /* A stash may hold a carry or a slice of a state that the prompt phase has no other use for. */
    for (int i = 0; i < s->stashes.count; i++)
        sm_copier_want(&s->prompt->copier, (sm_values){&s->stashes.at[i].value, 1, 0});
    return true;
}

void sm_choose_phases(sm_stager *s)
{
    sm_stager split = *s;
    if (s->staging->microbatches > 1 && sm_scan_has_carry(s->scan) && defer_sums(&split))
        *s = split;
    else
        s->prompt = SM_COPY(
            s->arena, (&(sm_body_phase){s->staging->copier, entries_of(s, false, NULL, 0)}), 1);
}

sm_values sm_updated_entries(const sm_stager *s, const sm_body_phase *phase, sm_value *const *state)
{
    sm_values updated = {0};
    for (int entry = 0; entry < s->entries; entry++)
        if (phase->updates[entry])
            SM_PUSH(s->arena, updated, state[entry]);
    return updated;
}

sm_value **sm_with_updates(const sm_stager *s, const sm_body_phase *phase, sm_value *const *state,
                           sm_value *const *updates)
{
    sm_value **next = SM_NEW(s->arena, sm_value *, s->entries);
    for (int entry = 0; entry < s->entries; entry++)
        next[entry] = phase->updates[entry] ? *updates++ : state[entry];
    return next;
}
