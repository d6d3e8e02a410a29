#include "partition/scans/stages.h"

#include "partition/scans/loops.h"

typedef struct {
    sm_staging *staging;
    const sm_scan_loop *scan;
    sm_arena *arena;
    int stages;
    int64_t longest; /* the most trips of a stage */
    /* The stage's own coordinate, how many stages come before it, and its trips if they differ. */
    sm_value *stage, *place, *own_trips;
    /* A stage's state is a list with an entry for each of the loop's states but the counters. */
    int *entry_of, entries;
    sm_value **local_stacks; /* by read */
} stager;

static const sm_region *body_of(const sm_scan_loop *scan)
{
    return scan->loop->regions[1];
}

static bool is_state(const sm_scan_loop *scan, const sm_value *value)
{
    return !value->node && value->region == body_of(scan);
}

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

void sm_start_staging(sm_staging *staging)
{
    const sm_scan_loop *scan = staging->scan;
    sm_arena *arena = staging->program->arena;
    sm_copier *c = &staging->copier;
    *c = sm_copier_start(arena, body_of(scan), staging->shrinking);
    for (int i = 0; i < scan->reads.count; i++)
        sm_copier_give(c, scan->reads.at[i].slice->results[0]);
    sm_region_walk(body_of(scan), give_shrunk_constant, c, NULL);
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
    return input->region != body_of(staging->scan) || (input->node && !input->node->operand_count);
}

/* Boundaries */

/* A boundary at which each stage's block is its span of `blocks`, along dimension `dim`. */
static sm_value *cross_at(const stager *s, const sm_emitter *e, sm_op op, sm_value *x, int dim,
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

static sm_value *cross(const stager *s, const sm_emitter *e, sm_op op, sm_value *x, int dim,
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
static sm_value *own_slices(const stager *s, const sm_emitter *e, sm_value *stack, int dim)
{
    sm_shape filling = stack->shape;
    filling.dim[dim] =
        filling.dim[dim] / s->scan->trips * (s->longest * s->stages - s->scan->trips);
    if (filling.dim[dim])
        stack =
            sm_emit_concatenate(e, (sm_value *[]){stack, sm_emit_splat(e, &filling, 0)}, 2, dim);
    return cross(s, e, SM_OP_TO_LOCAL, stack, dim, NULL);
}

static const sm_axis *instances_of(const stager *s, int state)
{
    return s->staging->program->manual[s->scan->loop->results[state]->id];
}

/* The stages' values of a state, joined along a new first dimension. */
static sm_value *of_all_stages(const stager *s, const sm_emitter *e, sm_value *x, int state)
{
    sm_shape row = sm_shape_stacked(&x->shape, 1);
    return cross(s, e, SM_OP_TO_GLOBAL, sm_emit_reshape(e, x, &row), 0, instances_of(s, state));
}

/* Gives each stage the carry of the stage before it. The first keeps its own. */
static sm_value *pass_on(const stager *s, const sm_emitter *e, sm_value *carry, int state)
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

/* One microbatch on one stage */

/* The dimension of a batched stack that is dimension `dim` of the scan's own. */
static int sliced_dim(sm_batched stack, const sm_value *original, int dim)
{
    int added = stack.all->shape.rank - original->shape.rank;
    return stack.dim >= 0 && stack.dim - (added - 1) <= dim ? dim + added : dim;
}

typedef struct {
    sm_value *microbatch, *slice; /* numbers; the slice's is among the stage's own */
} trip_place;

static sm_tensor_part part_of(const stager *s, sm_batched stack, const sm_value *original, int dim,
                              trip_place at)
{
    return (sm_tensor_part){
        {{stack.dim, 1, at.microbatch},
         {sliced_dim(stack, original, dim), original->shape.dim[dim] / s->scan->trips, at.slice}}};
}

static sm_value *read_part(const stager *s, const sm_emitter *e, sm_value *from,
                           sm_tensor_part part, const sm_value *original)
{
    sm_shape shape = sm_shrunk_shape(s->staging->shrinking, original);
    return sm_emit_read(e, from, part, &shape);
}

static void give_slices(const stager *s, const sm_loop_draft *loop, trip_place at)
{
    for (int i = 0; i < s->scan->reads.count; i++) {
        sm_scan_read read = s->scan->reads.at[i];
        const sm_value *source = read.slice->operands[0], *slice = read.slice->results[0];
        bool of_state = is_state(s->scan, source);
        sm_batched stack =
            of_state ? s->staging->states[source->index].initial : s->staging->stacks[i];
        sm_value *local = of_state ? loop->state[s->entry_of[source->index]] : s->local_stacks[i];
        sm_copier_set(
            &s->staging->copier, slice,
            read_part(s, &loop->body, local, part_of(s, stack, source, read.dim, at), slice));
    }
}

static void give_states(const stager *s, const sm_loop_draft *loop, sm_value *slice)
{
    const sm_emitter *e = &loop->body;
    sm_value *first = sm_emit_counter(e, SM_S32, (sm_trip_index){0, s->longest}, s->stage);
    sm_value *trip = sm_emit_binary(e, SM_OP_ADD, first, slice);
    if (s->scan->reversed)
        trip = sm_emit_counter(e, SM_S32, (sm_trip_index){s->scan->trips - 1, -1}, trip);
    for (int i = 0; i < s->scan->loop->result_count; i++) {
        const sm_scan_state *state = &s->scan->states[i];
        const sm_value *parameter = body_of(s->scan)->parameters.at[i];
        sm_copier_set(&s->staging->copier, parameter,
                      state->role == SM_COUNTER_STATE
                          ? sm_emit_counter(e, parameter->shape.type, state->index, trip)
                          : loop->state[s->entry_of[i]]);
    }
}

static sm_value *add_term(const sm_emitter *e, sm_value *total, sm_value *term)
{
    if (term->shape.type != total->shape.type)
        term = sm_emit_convert(e, term, total->shape.type);
    return sm_emit_binary(e, SM_OP_ADD, total, term);
}

static sm_value *next_state(const stager *s, const sm_loop_draft *loop, int index, trip_place at)
{
    const sm_emitter *e = &loop->body;
    const sm_scan_state *state = &s->scan->states[index];
    const sm_staged_state *staged = &s->staging->states[index];
    sm_value *now = loop->state[s->entry_of[index]];
    sm_value *next = sm_copier_image(&s->staging->copier, state->next);
    if (state->role != SM_STACK_STATE)
        return state->role == SM_TOTAL_STATE ? add_term(e, now, next) : next;
    sm_tensor_part part =
        part_of(s, staged->initial, s->scan->loop->results[index], state->dim, at);
    if (staged->is_summed)
        next = add_term(e, sm_emit_read(e, now, part, &next->shape), next);
    return sm_emit_write(e, now, part, next);
}

/* Takes a microbatch through a stage's own trips, and gives the state after them. */
static sm_value **emit_own_trips(const stager *s, const sm_emitter *e, sm_value **state,
                                 sm_value *microbatch)
{
    sm_copier *c = &s->staging->copier;
    for (int i = 0; i < c->inputs.count; i++) {
        sm_batched input = s->staging->inputs[i];
        if (sm_is_staging_input(s->staging, c->inputs.at[i]))
            sm_copier_set(c, c->inputs.at[i],
                          input.dim < 0
                              ? input.all
                              : read_part(s, e, input.all, sm_row_part(input.dim, microbatch),
                                          c->inputs.at[i]));
    }
    sm_value *trips = s->own_trips ? s->own_trips : sm_emit_index(e, s->longest);
    sm_value *last = sm_emit_binary(e, SM_OP_SUBTRACT, trips, sm_emit_index(e, 1));
    sm_loop_draft loop = sm_open_loop(e, sm_emit_index(e, 0), (sm_values){state, s->entries, 0});
    trip_place at = {microbatch, s->scan->reversed ? sm_emit_binary(&loop.body, SM_OP_SUBTRACT,
                                                                    last, loop.counter)
                                                   : loop.counter};
    give_states(s, &loop, at.slice);
    give_slices(s, &loop, at);
    sm_copier_copy(c, &loop.body);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (s->entry_of[i] >= 0)
            loop.state[s->entry_of[i]] = next_state(s, &loop, i, at);
    if (!s->own_trips)
        return sm_close_counted_loop(&loop, s->longest);
    sm_loop_set_attr(&loop, SM_ATTR_TRIP_BOUND, SM_INTS(s->longest));
    return sm_close_loop(&loop, trips);
}

/* Ticks */

static int64_t tick_count(const stager *s)
{
    return s->staging->microbatches + s->stages - 1;
}

/* The microbatch that a stage has in a tick, or the nearest one if it has none. */
static sm_value *microbatch_at(const stager *s, const sm_emitter *e, sm_value *due)
{
    return sm_emit_binary(e, SM_OP_MINIMUM,
                          sm_emit_binary(e, SM_OP_MAXIMUM, due, sm_emit_index(e, 0)),
                          sm_emit_index(e, s->staging->microbatches - 1));
}

/* A stage with no microbatch sits out. A loop of at most one trip does that without copying the
 * stacks, which a conditional would. */
static sm_value **emit_busy_stages(const stager *s, const sm_emitter *e, sm_value **state,
                                   sm_value *due, sm_value *microbatch)
{
    sm_value *idle = sm_emit_convert(e, sm_emit_compare(e, SM_NE, due, microbatch), SM_S32);
    sm_loop_draft guard = sm_open_loop(e, idle, (sm_values){state, s->entries, 0});
    guard.state = emit_own_trips(s, &guard.body, guard.state, microbatch);
    sm_loop_set_attr(&guard, SM_ATTR_TRIP_BOUND, SM_INTS(1));
    sm_loop_set_attr(&guard, SM_ATTR_BUSY_SHARE, SM_INTS(s->staging->microbatches, tick_count(s)));
    return sm_close_loop(&guard, sm_emit_index(e, 1));
}

static bool is_carry(const stager *s, int state)
{
    return s->scan->states[state].role == SM_CARRY_STATE;
}

static bool is_collected(const stager *s, int state)
{
    return is_carry(s, state) && s->staging->program->uses[s->scan->loop->results[state]->id].count;
}

static sm_value *initial_carry(const stager *s, const sm_emitter *e, int state,
                               sm_value *microbatch)
{
    sm_batched initial = s->staging->states[state].initial;
    return read_part(s, e, initial.all, sm_row_part(initial.dim, microbatch),
                     s->scan->loop->results[state]);
}

/* With one microbatch the first stage starts from the initial carries, and the last tick stands
 * outside the loop, since nothing is passed on after it. */
static sm_value **emit_relay(const stager *s, const sm_emitter *e, sm_value **state)
{
    sm_value *zero = sm_emit_index(e, 0);
    sm_loop_draft loop = sm_open_loop(e, zero, (sm_values){state, s->entries, 0});
    loop.state =
        emit_busy_stages(s, &loop.body, loop.state,
                         sm_emit_binary(&loop.body, SM_OP_SUBTRACT, loop.counter, s->place), zero);
    for (int i = 0; i < s->scan->loop->result_count; i++)
        if (is_carry(s, i))
            loop.state[s->entry_of[i]] = pass_on(s, &loop.body, loop.state[s->entry_of[i]], i);
    sm_loop_set_attr(&loop, SM_ATTR_PIPELINE, SM_INTS(s->stages, 1));
    state = sm_close_counted_loop(&loop, s->stages - 1);
    sm_value *due = sm_emit_binary(e, SM_OP_SUBTRACT, sm_emit_index(e, s->stages - 1), s->place);
    return emit_busy_stages(s, e, state, due, zero);
}

/* The loop's state 0 is its counter. */
static void describe_ticks(const stager *s, sm_loop_draft *loop)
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
static sm_value **emit_ticks(const stager *s, const sm_emitter *e, sm_value **state)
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
    sm_value **after = emit_busy_stages(s, tick, loop.state, due, microbatch);
    for (int i = 0, collected = s->entries; i < count; i++) {
        int entry = s->entry_of[i];
        if (entry >= 0)
            loop.state[entry] = is_carry(s, i) ? pass_on(s, tick, after[entry], i) : after[entry];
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

static sm_value *first_state(const stager *s, const sm_emitter *e, int index)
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
                      sliced_dim(staged->initial, result, s->scan->states[index].dim));
}

static sm_value *as_type(const sm_emitter *e, sm_value *x, sm_type type)
{
    return x->shape.type == type ? x : sm_emit_convert(e, x, type);
}

static sm_value *last_state(const stager *s, const sm_emitter *e, int index, sm_value *local)
{
    const sm_scan_state *state = &s->scan->states[index];
    const sm_value *result = s->scan->loop->results[index];
    sm_batched initial = s->staging->states[index].initial;
    sm_type type = result->shape.type;
    if (state->role == SM_COUNTER_STATE)
        return sm_emit_counter(e, type, state->index, sm_emit_index(e, s->scan->trips));
    if (state->role == SM_STACK_STATE) {
        int dim = sliced_dim(initial, result, state->dim);
        sm_value *stack =
            cross(s, e, SM_OP_TO_GLOBAL, as_type(e, local, type), dim, instances_of(s, index));
        return slice_along(e, stack, dim, (sm_span){0, initial.all->shape.dim[dim]});
    }
    if (!local)
        return initial.all; /* it only stands for a result that nothing uses */
    sm_value *stages = of_all_stages(s, e, local, index);
    if (state->role == SM_TOTAL_STATE)
        return as_type(e, add_term(e, sm_emit_reduce(e, stages, SM_INTS(0), SM_SUM), initial.all),
                       type);
    int64_t last = s->scan->reversed ? 0 : s->stages - 1;
    return sm_emit_reshape(e, slice_along(e, stages, 0, (sm_span){last, last + 1}), &local->shape);
}

static void number_stages(stager *s, const sm_emitter *e)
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
    stager s = {.staging = staging,
                .scan = scan,
                .arena = arena,
                .stages = staging->axis->size,
                .longest = sm_ceil_div(scan->trips, staging->axis->size),
                .entry_of = SM_NEW(arena, int, count),
                .local_stacks = SM_NEW(arena, sm_value *, scan->reads.count)};
    number_stages(&s, e);
    for (int i = 0; i < scan->reads.count; i++) {
        const sm_value *source = scan->reads.at[i].slice->operands[0];
        if (!is_state(scan, source))
            s.local_stacks[i] =
                own_slices(&s, e, staging->stacks[i].all,
                           sliced_dim(staging->stacks[i], source, scan->reads.at[i].dim));
    }
    sm_value **state = SM_NEW(arena, sm_value *, count);
    for (int i = 0; i < count; i++) {
        s.entry_of[i] = scan->states[i].role == SM_COUNTER_STATE ? -1 : s.entries++;
        if (s.entry_of[i] >= 0)
            state[s.entry_of[i]] = first_state(&s, e, i);
    }
    if (!sm_scan_has_carry(scan))
        state = emit_own_trips(&s, e, state, NULL);
    else
        state = (staging->microbatches > 1 ? emit_ticks : emit_relay)(&s, e, state);
    sm_value **results = SM_NEW(arena, sm_value *, count);
    for (int i = 0; i < count; i++)
        results[i] = last_state(&s, e, i, s.entry_of[i] < 0 ? NULL : state[s.entry_of[i]]);
    return results;
}
