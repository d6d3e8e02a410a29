/* Loops and conditionals. Their state and results keep one placement on every path. */
#include "partition/lower/lowering.h"

#include <math.h>

#include "partition/scans/scans.h"

/* The trip count that is assumed for a loop of unknown length, only to compare costs. */
enum { USUAL_TRIPS = 8 };

static sm_lowered_region *enter(sm_lowering *l, double runs, bool is_branch)
{
    sm_lowered_region *scope = SM_NEW(l->arena, sm_lowered_region, 1);
    *scope = (sm_lowered_region){.parent = l->scope,
                                 .region = sm_region_create(l->plan),
                                 .frequency = fmin(l->scope->frequency * runs, 1e100),
                                 .is_branch = is_branch};
    return l->scope = scope;
}

static sm_value *own_copy(sm_lowering *l, const sm_value *source, const sm_placement *placement)
{
    return sm_emit_plain(l, SM_OP_COPY, sm_materialise(l, sm_lowered_of(l, source), placement),
                         &source->shape, placement);
}

static sm_value *materialise_everywhere(sm_lowering *l, const sm_value *scalar)
{
    return sm_materialise(l, sm_lowered_of(l, scalar),
                          sm_placement_whole(l->devices, &scalar->shape, NULL));
}

static void add_state(sm_lowering *l, const sm_value *parameter, const sm_placement *placement)
{
    sm_value *state = sm_region_add_parameter(l->plan, l->scope->region, &parameter->shape);
    state->placement = placement;
    sm_define(l, parameter, state);
}

static sm_lowered_region *lower_body(sm_lowering *l, const sm_node *node, double trips)
{
    const sm_region *body = node->regions[1];
    sm_lowered_region *scope = enter(l, trips, false);
    for (int i = 0; i < node->result_count; i++) {
        add_state(l, body->parameters.at[i], l->preferred->values[node->results[i]->id]);
        sm_lowered_of(l, body->parameters.at[i])->may_accumulate = sm_is_accumulator(l, node, i);
    }
    sm_lower_region(l, body);
    l->origin = node->origin;
    for (int i = 0; i < node->result_count; i++)
        sm_region_add_result(
            l->plan, scope->region,
            own_copy(l, body->results.at[i], scope->region->parameters.at[i]->placement));
    l->scope = scope->parent;
    return scope;
}

static sm_lowered_region *lower_condition(sm_lowering *l, const sm_node *node, double trips,
                                          const sm_values *state)
{
    const sm_region *condition = node->regions[0];
    sm_lowered_region *scope = enter(l, trips, false);
    for (int i = 0; i < node->result_count; i++)
        add_state(l, condition->parameters.at[i], state->at[i]->placement);
    sm_lower_region(l, condition);
    l->origin = node->origin;
    sm_region_add_result(l->plan, scope->region,
                         materialise_everywhere(l, condition->results.at[0]));
    l->scope = scope->parent;
    return scope;
}

static void emit_control(sm_lowering *l, const sm_node *node, sm_value **operands,
                         sm_region **regions)
{
    sm_node model = *node;
    model.regions = regions;
    sm_node *lowered = sm_emit_like(l, &model, operands, node->operand_count);
    for (int i = 0; i < node->result_count; i++) {
        lowered->results[i]->placement = regions[node->region_count - 1]->results.at[i]->placement;
        sm_define(l, node->results[i], lowered->results[i]);
    }
}

/* A pipeline's stacks may start with any contents, so runs must not check them before its end. */
static sm_status leave_update_unchecked(void *context, sm_node *node, sm_error *err)
{
    (void)context;
    (void)err;
    if (node->op == SM_OP_DYNAMIC_UPDATE)
        node->results[0]->stands_for = 0;
    return SM_OK;
}

void sm_lower_while(sm_lowering *l, const sm_node *node)
{
    bool counted = sm_most_trips(node) >= 0;
    double trips = counted ? fmax((double)sm_most_trips(node), 1) : USUAL_TRIPS;
    const sm_lowered_region *body = lower_body(l, node, trips);
    if (sm_attr_present(node, SM_ATTR_PIPELINE))
        sm_region_walk(body->region, leave_update_unchecked, NULL, NULL);
    const sm_values *state = &body->region->parameters;
    const sm_lowered_region *condition = lower_condition(l, node, trips, state);
    l->scope->cost += body->cost + condition->cost;
    l->scope->flops +=
        sm_busy_share(node) * (body->flops + condition->flops) / (counted ? 1 : USUAL_TRIPS);

    sm_value **initial = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        initial[i] = own_copy(l, node->operands[i], state->at[i]->placement);
    emit_control(l, node, initial, (sm_region *[]){condition->region, body->region});
}

void sm_lower_conditional(sm_lowering *l, const sm_node *node)
{
    sm_value *index = materialise_everywhere(l, node->operands[0]);
    sm_region **branches = SM_NEW(l->arena, sm_region *, node->region_count);
    double cost = 0, flops = 0;
    for (int r = 0; r < node->region_count; r++) {
        const sm_lowered_region *scope = enter(l, 1, true);
        branches[r] = scope->region;
        sm_lower_region(l, node->regions[r]);
        l->origin = node->origin;
        for (int i = 0; i < node->result_count; i++)
            sm_region_add_result(l->plan, scope->region,
                                 own_copy(l, node->regions[r]->results.at[i],
                                          l->preferred->values[node->results[i]->id]));
        cost = fmax(cost, scope->cost);
        flops = fmax(flops, scope->flops);
        l->scope = scope->parent;
    }
    l->scope->cost += cost;
    l->scope->flops += flops;
    emit_control(l, node, &index, branches);
}
