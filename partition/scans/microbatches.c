/* Turns the independent trips of an outer loop into the microbatches of the scans in its body.
 *
 * The body is cut at those scans. Each becomes a pipeline over all microbatches, and the nodes
 * between two of them become a loop of their own. What passes from one part to the next is stacked
 * along a new first dimension. */
#include "partition/scans/loops.h"
#include "partition/scans/rewrites.h"
#include "partition/scans/stages.h"

/* The stacks between two pipelines are kept for all microbatches, which a loop that accumulates
 * gradients is there to avoid. So there may be only so many, unless they are small. */
enum { MICROBATCHES_PER_STAGE = 8, SMALL_BYTES = 64 << 20 };

typedef struct {
    /* 0 if it is the same on all trips; else 1 + the number of pipelines that must run before it */
    int level;
    sm_value *stacked; /* its values on all trips, by slice; or NULL */
    sm_value *sum;     /* of those, instead */
} body_facts;

typedef struct {
    sm_scan_loop scan;
    const sm_axis *axis;
} inner_scan;

typedef struct {
    const sm_prepared_program *program;
    sm_arena *arena;
    const sm_emitter *emit;
    const sm_scan_loop *outer;
    const sm_region *body;
    sm_map facts; /* by value id */
    SM_LIST(inner_scan) pipelines;
    sm_value **results; /* of the outer loop; NULL for those that are still to be computed */
} cutter;

static body_facts *facts_of(cutter *c, const sm_value *value)
{
    void **slot = sm_map_slot(&c->facts, &value->id, sizeof value->id);
    if (!*slot)
        *slot = SM_NEW(c->arena, body_facts, 1);
    return *slot;
}

/* Finding the pipelines */

static int level_of_all(cutter *c, sm_value *const *values, int count)
{
    int level = 0;
    for (int i = 0; i < count; i++)
        if (values[i]->region == c->body)
            level = (int)sm_max(level, facts_of(c, values[i])->level);
    return level;
}

static int level_of_node(cutter *c, const sm_node *node)
{
    int level = level_of_all(c, node->operands, node->operand_count);
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++) {
        const sm_region *region = node->regions[r];
        level = (int)sm_max(level, level_of_all(c, region->results.at, region->results.count));
        for (int n = 0; n < region->nodes.count; n++)
            level = (int)sm_max(level, level_of_node(c, region->nodes.at[n]));
    }
    return level;
}

static void find_pipelines(cutter *c, const sm_preferred_placements *preferred)
{
    for (int i = 0; i < c->body->parameters.count; i++)
        facts_of(c, c->body->parameters.at[i])->level = 1;
    for (int n = 0; n < c->body->nodes.count; n++) {
        const sm_node *node = c->body->nodes.at[n];
        int level = level_of_node(c, node);
        inner_scan inner = {0};
        if (level && sm_find_scan(c->program, node, &inner.scan) && sm_scan_has_carry(&inner.scan))
            inner.axis = sm_scan_axis(c->program, preferred, &inner.scan);
        if (inner.axis) {
            SM_PUSH(c->arena, c->pipelines, inner);
            level = 1 + c->pipelines.count;
        }
        for (int i = 0; i < node->result_count; i++)
            facts_of(c, node->results[i])->level = level;
    }
}

static bool only_reshapes(const sm_node *node)
{
    return node->op == SM_OP_RESHAPE ||
           (node->op == SM_OP_BROADCAST && sm_shape_elements(&node->results[0]->shape) ==
                                               sm_shape_elements(&node->operands[0]->shape));
}

static bool scales_term(cutter *c, const sm_use *use)
{
    const sm_node *user = use->node;
    bool inexact = sm_type_is_inexact(user->operands[0]->shape.type);
    if (user->op == SM_OP_MULTIPLY || (user->op == SM_OP_DIVIDE && !use->index && inexact))
        return !level_of_all(c, &user->operands[!use->index], 1);
    if (user->op == SM_OP_CONVERT)
        return inexact && sm_type_is_inexact(user->results[0]->shape.type);
    return only_reshapes(user) || user->op == SM_OP_TRANSPOSE || user->op == SM_OP_NEGATE ||
           user->op == SM_OP_CONSTRAIN;
}

/* The outer total that a value is only added to, perhaps after being scaled, or -1. */
static int total_fed_by(cutter *c, const sm_value *value)
{
    for (;;) {
        const sm_uses *uses = &c->program->uses[value->id];
        if (uses->count != 1 || !uses->at->node || uses->at->region != c->body)
            return -1;
        for (int i = 0; i < c->outer->loop->result_count; i++)
            if (c->outer->states[i].role == SM_TOTAL_STATE &&
                c->outer->states[i].update == uses->at->node)
                return i;
        if (!scales_term(c, uses->at))
            return -1;
        value = uses->at->node->results[0];
    }
}

static bool is_summed(cutter *c, const sm_scan_loop *scan, int state)
{
    return scan->states[state].role == SM_STACK_STATE && !scan->states[state].is_read &&
           total_fed_by(c, scan->loop->results[state]) >= 0;
}

/* Whether a value is only stacked by the outer loop, apart from being reshaped. */
static bool is_only_stacked(const cutter *c, const sm_value *value)
{
    const sm_uses *uses = &c->program->uses[value->id];
    const sm_node *user = uses->count == 1 ? uses->at->node : NULL;
    for (int i = 0; user && i < c->outer->loop->result_count; i++)
        if (c->outer->states[i].role == SM_STACK_STATE && c->outer->states[i].update == user)
            return true;
    return !uses->count || (user && only_reshapes(user) && is_only_stacked(c, user->results[0]));
}

static bool is_only_scanned(const cutter *c, const sm_value *value)
{
    const sm_uses *uses = &c->program->uses[value->id];
    for (int u = 0; u < uses->count; u++) {
        const sm_node *user = sm_user_within(c->body, &uses->at[u]);
        int p = 0;
        while (p < c->pipelines.count && c->pipelines.at[p].scan.loop != user)
            p++;
        if (p == c->pipelines.count)
            return false;
    }
    return true;
}

/* Whether the stacks that must now be kept for all microbatches take a fair amount of memory. */
static bool fits_in_memory(cutter *c, const inner_scan *inner)
{
    double kept = 0;
    bool only_residuals = true;
    for (int i = 0; i < inner->scan.loop->result_count; i++) {
        const sm_value *result = inner->scan.loop->results[i];
        if (inner->scan.states[i].role != SM_STACK_STATE || is_summed(c, &inner->scan, i) ||
            is_only_stacked(c, result))
            continue;
        kept += (double)sm_shape_bytes(&result->shape) / inner->axis->size;
        only_residuals &= is_only_scanned(c, result);
    }
    return kept * (double)c->outer->trips <= SMALL_BYTES ||
           (only_residuals &&
            c->outer->trips <= (int64_t)MICROBATCHES_PER_STAGE * inner->axis->size);
}

static bool can_cut(cutter *c)
{
    enum { MOST_TRIPS = 1 << 16 };
    bool can = c->pipelines.count && c->outer->trips <= MOST_TRIPS;
    for (int i = 0; i < c->outer->loop->result_count; i++) {
        const sm_scan_state *state = &c->outer->states[i];
        can &= state->role != SM_STACK_STATE ||
               (!state->is_read && state->dim == 0 && state->next->shape.dim[0] == 1);
    }
    for (int p = 0; can && p < c->pipelines.count; p++)
        can = fits_in_memory(c, &c->pipelines.at[p]);
    return can;
}

/* The parts between the pipelines */

static sm_shape stacked_shape(const cutter *c, const sm_value *value)
{
    return sm_shape_stacked(&value->shape, c->outer->trips);
}

/* The tensor that has a value's elements for all trips already, in any shape; or NULL. */
static sm_value *find_stacked(cutter *c, const sm_value *value)
{
    for (; value->region == c->body && value->node; value = value->node->operands[0]) {
        if (facts_of(c, value)->stacked)
            return facts_of(c, value)->stacked;
        for (const sm_scan_read *read = c->outer->reads.at;
             read && read < c->outer->reads.at + c->outer->reads.count; read++)
            if (read->slice == value->node && read->dim == 0)
                return value->node->operands[0];
        if (!only_reshapes(value->node))
            break;
    }
    return value->region == c->body ? facts_of(c, value)->stacked : NULL;
}

/* Computes a value once. It is the same on all trips, or else linear in values that have sums. */
static sm_value *emit_once(cutter *c, sm_value *value, const sm_value *summed)
{
    if (value->region != c->body)
        return value;
    sm_copier copier = sm_copier_start(c->arena, c->body, NULL);
    if (summed) {
        sm_copier_give(&copier, summed);
        sm_copier_set(&copier, summed, facts_of(c, summed)->sum);
    }
    sm_copier_want(&copier, (sm_values){&value, 1, 0});
    sm_copier_copy(&copier, c->emit);
    return sm_copier_image(&copier, value);
}

/* One loop over the microbatches. It stacks some values, and computes some of the outer states. */
typedef struct {
    sm_values wanted, initial;
    SM_LIST(int) states; /* for each wanted value: the outer state that it is for, or -1 */
} part;

static void want_stacked(cutter *c, part *p, sm_value *value)
{
    if (!level_of_all(c, &value, 1) || find_stacked(c, value))
        return;
    for (int i = 0; i < p->wanted.count; i++)
        if (p->wanted.at[i] == value)
            return;
    sm_shape shape = stacked_shape(c, value);
    SM_PUSH(c->arena, p->wanted, value);
    SM_PUSH(c->arena, p->initial, sm_emit_splat(c->emit, &shape, 0));
    SM_PUSH(c->arena, p->states, -1);
}

static void want_ready_states(cutter *c, part *p, int level)
{
    const sm_node *loop = c->outer->loop;
    for (int i = 0; i < loop->result_count; i++) {
        sm_scan_state *state = &c->outer->states[i];
        if (c->results[i] || level_of_all(c, &state->next, 1) > level)
            continue;
        sm_value *stacked = state->role == SM_STACK_STATE ? find_stacked(c, state->next) : NULL;
        if (stacked) {
            c->results[i] = sm_emit_as(c->emit, stacked, &loop->results[i]->shape);
            continue;
        }
        SM_PUSH(c->arena, p->wanted, state->next);
        SM_PUSH(c->arena, p->initial, loop->operands[i]);
        SM_PUSH(c->arena, p->states, i);
    }
}

static void give_inputs(cutter *c, sm_copier *copier, const sm_loop_draft *loop)
{
    const sm_emitter *e = &loop->body;
    sm_value *trip = loop->counter;
    if (c->outer->reversed)
        trip = sm_emit_counter(e, SM_S32, (sm_trip_index){c->outer->trips - 1, -1}, trip);
    for (int i = 0; i < copier->inputs.count; i++) {
        const sm_value *input = copier->inputs.at[i];
        if (input->region != c->body)
            continue;
        sm_copier_set(copier, input,
                      input->node ? sm_emit_read(e, facts_of(c, input)->stacked,
                                                 sm_row_part(0, loop->counter), &input->shape)
                                  : sm_emit_counter(e, input->shape.type,
                                                    c->outer->states[input->index].index, trip));
    }
}

static void emit_part(cutter *c, const part *p)
{
    sm_copier copier = sm_copier_start(c->arena, c->body, NULL);
    for (int n = 0; n < c->body->nodes.count; n++)
        for (int i = 0; i < c->body->nodes.at[n]->result_count; i++)
            if (facts_of(c, c->body->nodes.at[n]->results[i])->stacked)
                sm_copier_give(&copier, c->body->nodes.at[n]->results[i]);
    sm_copier_want(&copier, p->wanted);
    sm_loop_draft loop = sm_open_loop(c->emit, sm_emit_index(c->emit, 0), p->initial);
    give_inputs(c, &copier, &loop);
    sm_copier_copy(&copier, &loop.body);
    for (int i = 0; i < p->wanted.count; i++) {
        sm_value *next = sm_copier_image(&copier, p->wanted.at[i]);
        bool adds =
            p->states.at[i] >= 0 && c->outer->states[p->states.at[i]].role == SM_TOTAL_STATE;
        loop.state[i] =
            adds ? sm_emit_binary(&loop.body, SM_OP_ADD, loop.state[i], next)
                 : sm_emit_write(&loop.body, loop.state[i], sm_row_part(0, loop.counter), next);
    }
    sm_value **results = sm_close_counted_loop(&loop, c->outer->trips);
    for (int i = 0; i < p->wanted.count; i++) {
        if (p->states.at[i] >= 0)
            c->results[p->states.at[i]] = results[i];
        else
            facts_of(c, p->wanted.at[i])->stacked = results[i];
    }
}

/* The pipelines */

static sm_batched batched(cutter *c, sm_value *value)
{
    if (!level_of_all(c, &value, 1))
        return (sm_batched){emit_once(c, value, NULL), -1};
    sm_shape shape = stacked_shape(c, value);
    return (sm_batched){sm_emit_as(c->emit, find_stacked(c, value), &shape), 0};
}

/* A state has a value for each microbatch, even if they all start alike. */
static sm_batched batched_state(cutter *c, sm_value *value)
{
    sm_batched given = batched(c, value);
    if (given.dim >= 0)
        return given;
    int64_t dims[SM_MAX_RANK];
    for (int d = 0; d < value->shape.rank; d++)
        dims[d] = d + 1;
    sm_shape shape = stacked_shape(c, value);
    return (sm_batched){
        sm_emit_broadcast(c->emit, given.all, &shape, (sm_ints){dims, value->shape.rank}), 0};
}

/* Runs what a pipeline needs and the outer states that are ready by then, in one loop. */
static void emit_part_before(cutter *c, const sm_staging *staging, int level)
{
    const sm_scan_loop *scan = staging->scan;
    part p = {0};
    for (int i = 0; i < scan->loop->result_count; i++)
        if (scan->states[i].role != SM_COUNTER_STATE && !is_summed(c, scan, i))
            want_stacked(c, &p, scan->loop->operands[i]);
    for (int i = 0; i < staging->copier.inputs.count; i++)
        want_stacked(c, &p, staging->copier.inputs.at[i]);
    for (int i = 0; i < scan->reads.count; i++)
        want_stacked(c, &p, scan->reads.at[i].slice->operands[0]);
    if (!p.wanted.count)
        return;
    want_ready_states(c, &p, level);
    emit_part(c, &p);
}

static void take_results(cutter *c, const sm_scan_loop *scan, sm_value **results)
{
    for (int i = 0; i < scan->loop->result_count; i++) {
        const sm_value *result = scan->loop->results[i];
        sm_shape shape = stacked_shape(c, result);
        if (scan->states[i].role == SM_COUNTER_STATE)
            results[i] = sm_emit_broadcast(c->emit, results[i], &shape, (sm_ints){0});
        if (!is_summed(c, scan, i)) {
            facts_of(c, result)->stacked = results[i];
            continue;
        }
        int total = total_fed_by(c, result);
        facts_of(c, result)->sum = results[i];
        c->results[total] = sm_emit_binary(c->emit, SM_OP_ADD, c->outer->loop->operands[total],
                                           emit_once(c, c->outer->states[total].next, result));
    }
}

static void emit_pipeline(cutter *c, const inner_scan *inner, int level)
{
    const sm_scan_loop *scan = &inner->scan;
    const sm_node *loop = scan->loop;
    for (int i = 0; i < loop->result_count; i++)
        if (scan->states[i].role == SM_TOTAL_STATE)
            sm_carry_total(scan, i);
    sm_staging staging = {c->program, scan, inner->axis, .microbatches = c->outer->trips};
    sm_start_staging(&staging);
    emit_part_before(c, &staging, level);
    for (int i = 0; i < loop->result_count; i++) {
        staging.states[i].is_summed = is_summed(c, scan, i);
        if (scan->states[i].role != SM_COUNTER_STATE && !staging.states[i].is_summed)
            staging.states[i].initial = batched_state(c, loop->operands[i]);
    }
    for (int i = 0; i < staging.copier.inputs.count; i++)
        if (sm_is_staging_input(&staging, staging.copier.inputs.at[i]))
            staging.inputs[i] = batched(c, staging.copier.inputs.at[i]);
    for (int i = 0; i < scan->reads.count; i++)
        if (scan->reads.at[i].slice->operands[0]->region != sm_scan_body(scan))
            staging.stacks[i] = batched(c, scan->reads.at[i].slice->operands[0]);
    sm_emitter e = {c->emit->graph, c->emit->region, loop->origin};
    take_results(c, scan, sm_emit_stages(&e, &staging));
}

sm_value **sm_pipeline_trips(const sm_prepared_program *program,
                             const sm_preferred_placements *preferred, const sm_emitter *e,
                             const sm_scan_loop *scan)
{
    const sm_node *loop = scan->loop;
    cutter c = {program, program->arena,     e,
                scan,    sm_scan_body(scan), .facts = {.arena = program->arena}};
    if (sm_scan_has_carry(scan))
        return NULL;
    find_pipelines(&c, preferred);
    if (!can_cut(&c))
        return NULL;
    c.results = SM_NEW(c.arena, sm_value *, loop->result_count);
    for (int i = 0; i < loop->result_count; i++)
        if (scan->states[i].role == SM_COUNTER_STATE)
            c.results[i] = sm_emit_counter(e, loop->results[i]->shape.type, scan->states[i].index,
                                           sm_emit_index(e, scan->trips));
    for (int p = 0; p < c.pipelines.count; p++)
        emit_pipeline(&c, &c.pipelines.at[p], 1 + p);
    part last = {0};
    want_ready_states(&c, &last, 1 + c.pipelines.count);
    if (last.wanted.count)
        emit_part(&c, &last);
    return c.results;
}
