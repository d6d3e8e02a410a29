#include "partition/scans/stages.h"

#include <string.h>

#include "partition/scans/stager.h"

/* Constants that shrink have other elements in each microbatch, so the caller gives them. */
static sm_status give_shrunk_constant(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    sm_copier *c = context;
    if (!node->operand_count && node->result_count &&
        sm_shrunk_dim(c->shrinking, node->results[0]) >= 0)
        sm_copier_give(c, node->results[0]);
    return SM_OK;
}

sm_copier sm_start_trip_copier(const sm_staging *staging)
{
    const sm_scan_loop *scan = staging->scan;
    sm_copier c = sm_copier_start(staging->program->arena, sm_scan_body(scan), staging->shrinking);
    for (int i = 0; i < scan->reads.count; i++)
        sm_copier_give(&c, scan->reads.at[i].slice->results[0]);
    sm_region_walk(sm_scan_body(scan), give_shrunk_constant, &c, NULL);
    return c;
}

void sm_start_staging(sm_staging *staging)
{
    const sm_scan_loop *scan = staging->scan;
    sm_arena *arena = staging->program->arena;
    sm_copier *c = &staging->copier;
    *c = sm_start_trip_copier(staging);
    sm_values wanted = {0};
    for (int i = 0; i < scan->loop->result_count; i++)
        if (scan->states[i].role != SM_COUNTER_STATE)
            SM_PUSH(arena, wanted, scan->states[i].next);
    sm_copier_want(c, wanted);
    staging->states = SM_NEW(arena, sm_staged_state, scan->loop->result_count);
    staging->inputs = SM_NEW(arena, sm_batched, c->inputs.count);
    staging->stacks = SM_NEW(arena, sm_batched, scan->reads.count);
}

bool sm_is_staging_input(const sm_staging *staging, const sm_value *input)
{
    return input->region != sm_scan_body(staging->scan) ||
           (input->node && !input->node->operand_count);
}

/* Boundaries */

/* A boundary at which each stage's block is its span of `blocks`, along dimension `dim`. */
static sm_value *cross_at(const sm_stager *s, const sm_emitter *e, sm_op op, sm_value *x, int dim,
                          const sm_split *blocks, const sm_axis *manual)
{
    sm_devices *devices = s->staging->program->devices;
    sm_shape global = x->shape, local = x->shape;
    global.dim[dim] = blocks->extent;
    local.dim[dim] = blocks->longest;
    sm_node model = {.op = op,
                     .origin = e->origin,
                     .operands = &x,
                     .operand_count = 1,
                     .result_count = 1,
                     .blocks = sm_placement_with_dim(
                         devices, sm_placement_whole(devices, &global, manual), dim, blocks)};
    return sm_region_append(e->graph, e->region, &model, op == SM_OP_TO_LOCAL ? &local : &global)
        ->results[0];
}

static sm_value *cross(const sm_stager *s, const sm_emitter *e, sm_op op, sm_value *x, int dim,
                       const sm_axis *manual)
{
    int64_t extent = x->shape.dim[dim] * (op == SM_OP_TO_LOCAL ? 1 : s->stages);
    return cross_at(s, e, op, x, dim,
                    sm_split_even(s->staging->program->devices, s->staging->axis, extent), manual);
}

static sm_value *slice_along(const sm_emitter *e, sm_value *x, int dim, sm_span span)
{
    sm_box box = sm_box_whole(&x->shape);
    box.span[dim] = span;
    return sm_span_length(span) == x->shape.dim[dim] ? x : sm_emit_slice(e, x, &box);
}

/* A stage's slices of a stack. The last stages' are filled up, if they have fewer. */
static sm_value *own_slices(const sm_stager *s, const sm_emitter *e, sm_value *stack, int dim)
{
    sm_shape filling = stack->shape;
    filling.dim[dim] =
        filling.dim[dim] / s->scan->trips * (s->longest * s->stages - s->scan->trips);
    if (filling.dim[dim])
        stack =
            sm_emit_concatenate(e, (sm_value *[]){stack, sm_emit_splat(e, &filling, 0)}, 2, dim);
    return cross(s, e, SM_OP_TO_LOCAL, stack, dim, NULL);
}

static const sm_axis *instances_of(const sm_stager *s, int state)
{
    return s->staging->program->manual[s->scan->loop->results[state]->id];
}

/* The stages' values of a state, joined along a new first dimension. */
static sm_value *of_all_stages(const sm_stager *s, const sm_emitter *e, sm_value *x, int state)
{
    sm_shape row = sm_shape_stacked(&x->shape, 1);
    return cross(s, e, SM_OP_TO_GLOBAL, sm_emit_reshape(e, x, &row), 0, instances_of(s, state));
}

/* Gives each stage the carry of the stage before it. The first keeps its own. */
static sm_value *pass_on(const sm_stager *s, const sm_emitter *e, sm_value *carry, int state)
{
    sm_span *sources = SM_NEW(s->arena, sm_span, s->stages);
    for (int stage = 0; stage < s->stages; stage++) {
        int64_t source = sm_clamp(stage + (s->scan->reversed ? 1 : -1), 0, s->stages - 1);
        sources[stage] = (sm_span){source, source + 1};
    }
    const sm_split *rows =
        sm_split_from(s->staging->program->devices, s->staging->axis, s->stages, sources);
    sm_value *taken =
        cross_at(s, e, SM_OP_TO_LOCAL, of_all_stages(s, e, carry, state), 0, rows, NULL);
    return sm_emit_reshape(e, taken, &carry->shape);
}

/* Ticks */

static int64_t tick_count(const sm_stager *s)
{
    return s->staging->microbatches + s->stages - 1;
}

/* The microbatch that a stage has in a tick, or the nearest one if it has none. */
static sm_value *microbatch_at(const sm_stager *s, const sm_emitter *e, sm_value *due)
{
    return sm_emit_binary(e, SM_OP_MINIMUM,
                          sm_emit_binary(e, SM_OP_MAXIMUM, due, sm_emit_index(e, 0)),
                          sm_emit_index(e, s->staging->microbatches - 1));
}

/* A stage with no microbatch sits out. A loop of at most one trip does that without copying the
 * stacks, which a conditional would. */
static sm_value **emit_busy_stages(const sm_stager *s, const sm_emitter *e, sm_body_phase *phase,
                                   sm_value **state, sm_value *due, sm_value *microbatch)
{
    sm_value *idle = sm_emit_convert(e, sm_emit_compare(e, SM_NE, due, microbatch), SM_S32);
    sm_loop_draft guard = sm_open_loop(e, idle, sm_updated_entries(s, phase, state));
    sm_value **inside = sm_with_updates(s, phase, state, guard.state);
    inside = sm_emit_own_trips(s, &guard.body, phase, inside, microbatch);
    guard.state = sm_updated_entries(s, phase, inside).at;
    sm_loop_set_attr(&guard, SM_ATTR_TRIP_BOUND, SM_INTS(1));
    sm_loop_set_attr(&guard, SM_ATTR_BUSY_SHARE, SM_INTS(s->staging->microbatches, tick_count(s)));
    return sm_with_updates(s, phase, state, sm_close_loop(&guard, sm_emit_index(e, 1)));
}

/* All stages do a microbatch's deferred phase in the tick in which it is on the last of them. */
static sm_value **emit_deferred(const sm_stager *s, const sm_emitter *e, sm_value **state,
                                sm_value *tick)
{
    sm_value *due = sm_emit_binary(e, SM_OP_SUBTRACT, tick, sm_emit_index(e, s->stages - 1));
    return emit_busy_stages(s, e, s->deferred, state, due, microbatch_at(s, e, due));
}

static bool is_carry(const sm_stager *s, int state)
{
    return s->scan->states[state].role == SM_CARRY_STATE;
}

static bool is_collected(const sm_stager *s, int state)
{
    return is_carry(s, state) && s->staging->program->uses[s->scan->loop->results[state]->id].count;
}

static sm_value *initial_carry(const sm_stager *s, const sm_emitter *e, int state,
                               sm_value *microbatch)
{
    sm_batched initial = s->staging->states[state].initial;
    return sm_read_part(s, e, initial.all, sm_row_part(initial.dim, microbatch),
                        s->scan->loop->results[state]);
}

/* With one microbatch the first stage starts from the initial carries, and the last tick stands
 * outside the loop, since nothing is passed on after it. */
static sm_value **emit_relay(const sm_stager *s, const sm_emitter *e, sm_value **state)
{
    sm_value *zero = sm_emit_index(e, 0);
    sm_loop_draft loop = sm_open_loop(e, zero, (sm_values){state, s->entries, 0});
    loop.state =
        emit_busy_stages(s, &loop.body, s->prompt, loop.state,
                         sm_emit_binary(&loop.body, SM_OP_SUBTRACT, loop.counter, s->place), zero);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (is_carry(s, i))
            loop.state[s->entry_of[i]] = pass_on(s, &loop.body, loop.state[s->entry_of[i]], i);
    sm_loop_set_attr(&loop, SM_ATTR_PIPELINE, SM_INTS(s->stages, 1));
    state = sm_close_counted_loop(&loop, s->stages - 1);
    sm_value *due = sm_emit_binary(e, SM_OP_SUBTRACT, sm_emit_index(e, s->stages - 1), s->place);
    return emit_busy_stages(s, e, s->prompt, state, due, zero);
}

/* The loop's state 0 is its counter. */
static void describe_ticks(const sm_stager *s, sm_loop_draft *loop)
{
    SM_LIST(int64_t) list = {0};
    SM_PUSH(s->arena, list, s->stages);
    SM_PUSH(s->arena, list, s->staging->microbatches);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (s->scan->states[i].role == SM_STACK_STATE && !s->scan->states[i].is_read &&
            !s->staging->states[i].is_summed)
            SM_PUSH(s->arena, list, 1 + s->entry_of[i]);
    for (int collected = 1 + s->entries; collected < loop->initial.count; collected++)
        SM_PUSH(s->arena, list, collected);
    sm_loop_set_attr(loop, SM_ATTR_PIPELINE, (sm_ints){list.at, list.count});
}

/* After the stage's state, the loop has a tensor for each carry whose result is used, in which a
 * stage collects what it gives for each microbatch. Those of the last stage are the results. */
static sm_value **emit_ticks(const sm_stager *s, const sm_emitter *e, sm_value **state)
{
    int count = s->scan->loop->result_count;
    sm_values all = {0};
    for (int i = 0; i < s->entries; i++)
        SM_PUSH(s->arena, all, state[i]);
    for (int i = 0; i < count; i++)
        if (is_collected(s, i))
            SM_PUSH(s->arena, all, sm_emit_splat(e, &s->staging->states[i].initial.all->shape, 0));
    sm_loop_draft loop = sm_open_loop(e, sm_emit_index(e, 0), all);
    const sm_emitter *tick = &loop.body;
    sm_value *due = sm_emit_binary(tick, SM_OP_SUBTRACT, loop.counter, s->place);
    sm_value *microbatch = microbatch_at(s, tick, due);
    sm_value *is_first = sm_emit_compare(tick, SM_EQ, s->place, sm_emit_index(tick, 0));
    for (int i = 0; i < count; i++)
        if (is_carry(s, i))
            loop.state[s->entry_of[i]] = sm_emit_select(
                tick, is_first, initial_carry(s, tick, i, microbatch), loop.state[s->entry_of[i]]);
    sm_value **after = emit_busy_stages(s, tick, s->prompt, loop.state, due, microbatch);
    if (s->deferred)
        after = emit_deferred(s, tick, after, loop.counter);
    memcpy(loop.state, after, (size_t)s->entries * sizeof(sm_value *));
    for (int i = 0, collected = s->entries; i < count; i++) {
        int entry = s->entry_of[i];
        if (is_carry(s, i))
            loop.state[entry] = pass_on(s, tick, after[entry], i);
        if (!is_collected(s, i))
            continue;
        sm_tensor_part part = sm_row_part(s->staging->states[i].initial.dim, microbatch);
        loop.state[collected] = sm_emit_write(tick, loop.state[collected], part, after[entry]);
        collected++;
    }
    describe_ticks(s, &loop);
    state = sm_close_counted_loop(&loop, tick_count(s));
    for (int i = 0, collected = s->entries; i < count; i++)
        if (is_carry(s, i))
            state[s->entry_of[i]] = is_collected(s, i) ? state[collected++] : NULL;
    return state;
}

/* The whole scan */

/* Narrow reals are summed in f32, so that microbatches add no rounding. */
static sm_value *empty_sum(const sm_emitter *e, sm_shape shape)
{
    if (sm_type_kind(shape.type) == SM_KIND_REAL && sm_type_size(shape.type) < 4)
        shape.type = SM_F32;
    return sm_emit_identity(e, &shape, SM_SUM);
}

static sm_value *first_state(const sm_stager *s, const sm_emitter *e, int index)
{
    const sm_value *result = s->scan->loop->results[index];
    sm_staged_state *staged = &s->staging->states[index];
    sm_shape shape = sm_shrunk_shape(s->staging->shrinking, result);
    if (s->scan->states[index].role == SM_TOTAL_STATE)
        return empty_sum(e, shape);
    if (is_carry(s, index))
        return s->staging->microbatches > 1 ? sm_emit_splat(e, &shape, 0) : staged->initial.all;
    if (staged->is_summed)
        staged->initial = (sm_batched){empty_sum(e, shape), -1};
    return own_slices(s, e, staged->initial.all,
                      sm_sliced_dim(staged->initial, result, s->scan->states[index].dim));
}

static sm_value **first_states(const sm_stager *s, const sm_emitter *e)
{
    sm_value **state = SM_NEW(s->arena, sm_value *, s->entries);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (s->entry_of[i] >= 0)
            state[s->entry_of[i]] = first_state(s, e, i);
    for (int i = 0; i < s->stashes.count; i++)
        state[s->stashes.at[i].entry] = sm_emit_splat(e, &s->stashes.at[i].shape, 0);
    return state;
}

static sm_value *as_type(const sm_emitter *e, sm_value *x, sm_type type)
{
    return x->shape.type == type ? x : sm_emit_convert(e, x, type);
}

static sm_value *last_state(const sm_stager *s, const sm_emitter *e, int index, sm_value *local)
{
    const sm_scan_state *state = &s->scan->states[index];
    const sm_value *result = s->scan->loop->results[index];
    sm_batched initial = s->staging->states[index].initial;
    sm_type type = result->shape.type;
    if (state->role == SM_COUNTER_STATE)
        return sm_emit_counter(e, type, state->index, sm_emit_index(e, s->scan->trips));
    if (state->role == SM_STACK_STATE) {
        int dim = sm_sliced_dim(initial, result, state->dim);
        sm_value *stack =
            cross(s, e, SM_OP_TO_GLOBAL, as_type(e, local, type), dim, instances_of(s, index));
        return slice_along(e, stack, dim, (sm_span){0, initial.all->shape.dim[dim]});
    }
    if (!local)
        return initial.all; /* it only stands for a result that nothing uses */
    sm_value *stages = of_all_stages(s, e, local, index);
    if (state->role == SM_TOTAL_STATE)
        return as_type(
            e, sm_add_term(e, sm_emit_reduce(e, stages, SM_INTS(0), SM_SUM), initial.all), type);
    int64_t last = s->scan->reversed ? 0 : s->stages - 1;
    return sm_emit_reshape(e, slice_along(e, stages, 0, (sm_span){last, last + 1}), &local->shape);
}

static void number_stages(sm_stager *s, const sm_emitter *e)
{
    sm_value *numbers = sm_emit_iota(e, &(sm_shape){SM_S32, 1, {s->stages}}, 0);
    s->stage = sm_emit_reshape(e, cross(s, e, SM_OP_TO_LOCAL, numbers, 0, NULL), &(sm_shape){0});
    s->place = s->scan->reversed
                   ? sm_emit_counter(e, SM_S32, (sm_trip_index){s->stages - 1, -1}, s->stage)
                   : s->stage;
    if (s->scan->trips % s->stages)
        s->own_trips = sm_emit_binary(
            e, SM_OP_MINIMUM, sm_emit_index(e, s->longest),
            sm_emit_counter(e, SM_S32, (sm_trip_index){s->scan->trips, -s->longest}, s->stage));
}

sm_value **sm_emit_stages(const sm_emitter *e, sm_staging *staging)
{
    const sm_scan_loop *scan = staging->scan;
    sm_arena *arena = staging->program->arena;
    int count = scan->loop->result_count;
    sm_stager s = {.staging = staging,
                   .scan = scan,
                   .arena = arena,
                   .stages = staging->axis->size,
                   .longest = sm_ceil_div(scan->trips, staging->axis->size),
                   .entry_of = SM_NEW(arena, int, count),
                   .local_stacks = SM_NEW(arena, sm_value *, scan->reads.count)};
    number_stages(&s, e);
    for (int i = 0; i < scan->reads.count; i++) {
        const sm_value *source = scan->reads.at[i].slice->operands[0];
        if (!sm_is_scan_state(scan, source))
            s.local_stacks[i] =
                own_slices(&s, e, staging->stacks[i].all,
                           sm_sliced_dim(staging->stacks[i], source, scan->reads.at[i].dim));
    }
    for (int i = 0; i < count; i++)
        s.entry_of[i] = scan->states[i].role == SM_COUNTER_STATE ? -1 : s.entries++;
    sm_choose_phases(&s);
    sm_value **state = first_states(&s, e);
    if (!sm_scan_has_carry(scan))
        state = sm_emit_own_trips(&s, e, s.prompt, state, NULL);
    else
        state = (staging->microbatches > 1 ? emit_ticks : emit_relay)(&s, e, state);
    sm_value **results = SM_NEW(arena, sm_value *, count);
    for (int i = 0; i < count; i++)
        results[i] = last_state(&s, e, i, s.entry_of[i] < 0 ? NULL : state[s.entry_of[i]]);
    return results;
}
