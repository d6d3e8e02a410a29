/* Sharding propagation. It terminates because a value's tiling only ever gets finer.
 *
 * The order of the steps resolves conflicts. Tilings first cross the ops that pass them on
 * unchanged, then flow forwards through the rest, then backwards. They flow out of broadcasts last,
 * so that a small operand does not decide the tiling of a large result. */
#include "partition/lower/propagate.h"

#include <limits.h>

#include "partition/lower/propagation/propagator.h"

static void drain(sm_propagator *p)
{
    for (int i = 0; i < p->queue.count; i++) {
        p->queue.at[i]->queued = false;
        sm_cross_link(p, p->queue.at[i], SM_PASSING);
    }
    p->queue.count = 0;
}

/* Visits the ops of one stage that have something to pass on, and gives whether there were any. */
static bool visit_stage(sm_propagator *p, sm_propagation_stage s)
{
    bool stepped = false;
    for (int i = 0; i < p->links.count; i++) {
        sm_tiling_link *l = p->links.at[s == SM_BACKWARDS ? p->links.count - 1 - i : i];
        if (l->passing || l->done >= s)
            continue;
        l->done = s;
        sm_cross_link(p, l, s);
        drain(p);
        stepped = true;
    }
    return stepped;
}

static void run_to_fixed_point(sm_propagator *p)
{
    drain(p);
    const sm_propagation_stage last =
        p->policy.follows_bodies ? SM_ACROSS_LOOPS : SM_OUT_OF_BROADCASTS;
    for (sm_propagation_stage s = SM_FORWARDS; s <= last;)
        s = visit_stage(p, s) ? SM_FORWARDS : s + 1;
}

static sm_propagator start(sm_arena *arena, const sm_prepared_program *program, sm_policy policy)
{
    sm_arena *temporary = sm_arena_child(arena);
    sm_propagator p = {.arena = temporary,
                       .program = program,
                       .devices = program->devices,
                       .policy = policy,
                       .tilings = SM_NEW(temporary, sm_value_tiling, program->graph->value_count),
                       .outputs = SM_NEW(temporary, sm_value_tiling, program->graph->outputs.count),
                       .groups = {.arena = temporary}};
    sm_link_tilings(&p);
    return p;
}

/* The partitioner places a loop's state as the loop's result is preferred. */
static sm_status take_state_from_body(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const sm_preferred_placements *preferred = context;
    for (int i = 0; node->op == SM_OP_WHILE && i < node->result_count; i++)
        preferred->values[node->results[i]->id] =
            preferred->values[node->regions[1]->parameters.at[i]->id];
    return SM_OK;
}

static sm_preferred_placements preferred_placements_of(sm_arena *arena, const sm_propagator *p)
{
    const sm_graph *graph = p->program->graph;
    sm_provenance *provenance = SM_NEW(p->devices->arena, sm_provenance, graph->value_count);
    sm_preferred_placements preferred = {SM_NEW(arena, const sm_placement *, graph->value_count),
                                         SM_NEW(arena, const sm_placement *, graph->outputs.count),
                                         provenance, .policy = p->policy};
    for (int v = 0; v < graph->value_count; v++) {
        const sm_value_tiling *s = &p->tilings[v];
        preferred.values[v] = s->placement;
        provenance[v] = (sm_provenance){s->origin, s->placement, s->causes};
    }
    if (p->policy.follows_bodies)
        sm_region_walk(graph->body, take_state_from_body, &preferred, NULL);
    for (int i = 0; i < graph->outputs.count; i++)
        preferred.outputs[i] = graph->outputs.at[i].sharding ? p->outputs[i].placement : NULL;
    return preferred;
}

sm_preferred_placements sm_propagate(sm_arena *arena, const sm_prepared_program *program,
                                     sm_policy policy)
{
    sm_propagator p = start(arena, program, policy);
    for (; p.priority < INT_MAX; p.priority = p.next_priority) {
        sm_seed_tilings(&p);
        run_to_fixed_point(&p);
    }
    sm_preferred_placements preferred = preferred_placements_of(arena, &p);
    sm_arena_destroy(p.arena);
    return preferred;
}

sm_preferred_placements sm_prefer_whole(sm_arena *arena, const sm_prepared_program *program)
{
    const sm_graph *graph = program->graph;
    sm_propagator p = start(arena, program, (sm_policy){0});
    sm_preferred_placements preferred = preferred_placements_of(arena, &p);
    for (int i = 0; i < graph->outputs.count; i++)
        preferred.outputs[i] = p.outputs[i].placement;
    sm_arena_destroy(p.arena);
    return preferred;
}
