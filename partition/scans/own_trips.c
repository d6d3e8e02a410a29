/* Takes one microbatch through the trips of one stage. */
#include "partition/scans/stager.h"

int sm_sliced_dim(sm_batched stack, const sm_value *original, int dim)
{
    int added = stack.all->shape.rank - original->shape.rank;
    return stack.dim >= 0 && stack.dim - (added - 1) <= dim ? dim + added : dim;
}

/* The body of the loop over a stage's own trips. */
typedef struct {
    const sm_emitter *emit;
    sm_copier *copier;
    sm_value **state;
    sm_value *microbatch, *slice; /* numbers; the slice's is among the stage's own */
} trip;

static sm_tensor_part part_of(const sm_stager *s, sm_batched stack, const sm_value *original,
                              int dim, const trip *t)
{
    return (sm_tensor_part){{{stack.dim, 1, t->microbatch},
                             {sm_sliced_dim(stack, original, dim),
                              original->shape.dim[dim] / s->scan->trips, t->slice}}};
}

sm_value *sm_read_part(const sm_stager *s, const sm_emitter *e, sm_value *from, sm_tensor_part part,
                       const sm_value *original)
{
    sm_shape shape = sm_shrunk_shape(s->staging->shrinking, original);
    return sm_emit_read(e, from, part, &shape);
}

static void give_inputs(const sm_stager *s, const sm_emitter *e, sm_copier *c, sm_value *microbatch)
{
    const sm_values *inputs = &s->staging->copier.inputs;
    for (int i = 0; i < inputs->count; i++) {
        const sm_value *value = inputs->at[i];
        sm_batched input = s->staging->inputs[i];
        if (sm_is_staging_input(s->staging, value) && sm_copier_needs(c, value))
            sm_copier_set(c, value,
                          input.dim < 0 ? input.all
                                        : sm_read_part(s, e, input.all,
                                                       sm_row_part(input.dim, microbatch), value));
    }
}

static void give_slices(const sm_stager *s, const trip *t, bool of_states)
{
    for (int i = 0; i < s->scan->reads.count; i++) {
        sm_scan_read read = s->scan->reads.at[i];
        const sm_value *source = read.slice->operands[0], *slice = read.slice->results[0];
        bool of_state = sm_is_scan_state(s->scan, source);
        if (!sm_copier_needs(t->copier, slice) || (of_state && !of_states))
            continue;
        sm_batched stack =
            of_state ? s->staging->states[source->index].initial : s->staging->stacks[i];
        sm_value *local = of_state ? t->state[s->entry_of[source->index]] : s->local_stacks[i];
        sm_copier_set(
            t->copier, slice,
            sm_read_part(s, t->emit, local, part_of(s, stack, source, read.dim, t), slice));
    }
}

static void give_states(const sm_stager *s, const trip *t)
{
    const sm_emitter *e = t->emit;
    sm_value *first = sm_emit_counter(e, SM_S32, (sm_trip_index){0, s->longest}, s->stage);
    sm_value *number = sm_emit_binary(e, SM_OP_ADD, first, t->slice);
    if (s->scan->reversed)
        number = sm_emit_counter(e, SM_S32, (sm_trip_index){s->scan->trips - 1, -1}, number);
    for (int i = 0; i < s->scan->loop->result_count; i++) {
        const sm_scan_state *state = &s->scan->states[i];
        const sm_value *parameter = sm_scan_body(s->scan)->parameters.at[i];
        sm_copier_set(t->copier, parameter,
                      state->role == SM_COUNTER_STATE
                          ? sm_emit_counter(e, parameter->shape.type, state->index, number)
                          : t->state[s->entry_of[i]]);
    }
}

/* Stashes */

static sm_tensor_part stash_row(const sm_stager *s, const trip *t)
{
    const sm_emitter *e = t->emit;
    sm_value *turn =
        sm_emit_binary(e, SM_OP_REMAINDER, t->microbatch, sm_emit_index(e, sm_stash_length(s)));
    sm_value *first = sm_emit_counter(e, SM_S32, (sm_trip_index){0, s->longest}, turn);
    return sm_row_part(0, sm_emit_binary(e, SM_OP_ADD, first, t->slice));
}

static void write_stashes(const sm_stager *s, const trip *t)
{
    for (int i = 0; i < s->stashes.count; i++) {
        const sm_stash *stash = &s->stashes.at[i];
        t->state[stash->entry] = sm_emit_write(t->emit, t->state[stash->entry], stash_row(s, t),
                                               sm_copier_image(t->copier, stash->value));
    }
}

static void read_stashes(const sm_stager *s, const trip *t)
{
    for (int i = 0; i < s->stashes.count; i++) {
        const sm_stash *stash = &s->stashes.at[i];
        sm_copier_set(
            t->copier, stash->value,
            sm_read_part(s, t->emit, t->state[stash->entry], stash_row(s, t), stash->value));
    }
}

/* The next state */

sm_value *sm_add_term(const sm_emitter *e, sm_value *total, sm_value *term)
{
    if (term->shape.type != total->shape.type)
        term = sm_emit_convert(e, term, total->shape.type);
    return sm_emit_binary(e, SM_OP_ADD, total, term);
}

static sm_value *next_state(const sm_stager *s, const trip *t, int index)
{
    const sm_emitter *e = t->emit;
    const sm_scan_state *state = &s->scan->states[index];
    const sm_staged_state *staged = &s->staging->states[index];
    sm_value *now = t->state[s->entry_of[index]];
    sm_value *next = sm_copier_image(t->copier, state->next);
    if (state->role != SM_STACK_STATE)
        return state->role == SM_TOTAL_STATE ? sm_add_term(e, now, next) : next;
    sm_tensor_part part = part_of(s, staged->initial, s->scan->loop->results[index], state->dim, t);
    if (staged->is_summed)
        next = sm_add_term(e, sm_emit_read(e, now, part, &next->shape), next);
    return sm_emit_write(e, now, part, next);
}

static void emit_trip(const sm_stager *s, const sm_body_phase *phase, const trip *t)
{
    const bool is_deferred = phase == s->deferred;
    give_states(s, t);
    give_slices(s, t, !is_deferred);
    if (is_deferred)
        read_stashes(s, t);
    sm_copier_copy(t->copier, t->emit);
    if (!is_deferred)
        write_stashes(s, t);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (s->entry_of[i] >= 0 && phase->updates[s->entry_of[i]])
            t->state[s->entry_of[i]] = next_state(s, t, i);
}

sm_value **sm_emit_own_trips(const sm_stager *s, const sm_emitter *e, sm_body_phase *phase,
                             sm_value **state, sm_value *microbatch)
{
    give_inputs(s, e, &phase->copier, microbatch);
    sm_value *trips = s->own_trips ? s->own_trips : sm_emit_index(e, s->longest);
    sm_value *last = sm_emit_binary(e, SM_OP_SUBTRACT, trips, sm_emit_index(e, 1));
    sm_loop_draft loop = sm_open_loop(e, sm_emit_index(e, 0), sm_updated_entries(s, phase, state));
    const trip t = {
        &loop.body, &phase->copier, sm_with_updates(s, phase, state, loop.state), microbatch,
        s->scan->reversed ? sm_emit_binary(&loop.body, SM_OP_SUBTRACT, last, loop.counter)
                          : loop.counter};
    emit_trip(s, phase, &t);
    loop.state = sm_updated_entries(s, phase, t.state).at;
    if (!s->own_trips)
        return sm_with_updates(s, phase, state, sm_close_counted_loop(&loop, s->longest));
    sm_loop_set_attr(&loop, SM_ATTR_TRIP_BOUND, SM_INTS(s->longest));
    return sm_with_updates(s, phase, state, sm_close_loop(&loop, trips));
}
