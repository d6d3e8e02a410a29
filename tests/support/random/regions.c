/* Steps that hold other steps: loops, conditionals, and manual regions with their collectives. */
#include "tests/support/random/regions.h"

#include "tests/support/random/routes.h"

enum { MAX_CARRIED = 3 };

outside enter_region(generator *g, sm_region *region)
{
    outside saved = {g->emit.region, g->pool.count, g->diverges};
    g->emit.region = region;
    g->nesting++;
    return saved;
}

void leave_region(generator *g, outside saved)
{
    g->emit.region = saved.region;
    g->pool.count = saved.pooled;
    g->diverges = saved.diverges;
    g->nesting--;
}

static bool devices_may_differ(const generator *g)
{
    return g->manual_depth || g->emit.graph->replica_count > 1;
}

sm_value *made_small(generator *g, sm_value *x)
{
    return facts_of(g, x)->bound > SMALL ? clamped(g, x) : x;
}

sm_value *derived_like(generator *g, const sm_shape *shape)
{
    sm_value *x = converted(g, pick(g, SM_ON_ANY, 0), shape->type);
    if (sm_shape_same_dims(&x->shape, shape) || one_in(g, 4))
        return made_small(g, sm_shape_same_dims(&x->shape, shape) ? x : operand_like(g, shape));
    x = made_small(g, x);
    int64_t have = sm_shape_elements(&x->shape), need = sm_shape_elements(shape);
    x = sm_emit_reshape(&g->emit, x, &(sm_shape){shape->type, 1, {have}});
    sketch pad = sketch_of(g, SM_OP_PAD, x, small_constant(g, shape->type, 1));
    set_attr(g, &pad, SM_ATTR_PAD_LOW, SM_INTS(0));
    set_attr(g, &pad, SM_ATTR_PAD_HIGH, SM_INTS(need - have));
    x = build_value(g, &pad);
    if (!x)
        return made_small(g, operand_like(g, shape));
    x = sm_emit_reshape(&g->emit, x, shape);
    facts_of(g, x)->bound = SMALL;
    return x;
}

static sm_value *next_state(generator *g, sm_value *state)
{
    int64_t form = draw(g, 6);
    if (form == 5)
        return state;
    bool accumulates = form >= 3 && state->shape.type != SM_PRED &&
                       sm_shape_elements(&state->shape) <= most_elements(g) / 6;
    sm_value *next = accumulates ? add_totals(g, &state->shape, state) : NULL;
    if (next)
        return made_small(g, next);
    next = derived_like(g, &state->shape);
    if (form < 2 || state->shape.type == SM_PRED)
        return next;
    return clamped(g, sm_emit_binary(&g->emit, SM_OP_ADD, state, next));
}

sm_region *region_taking(generator *g, const sm_values *values)
{
    sm_region *region = sm_region_create(g->emit.graph);
    for (int i = 0; i < values->count; i++)
        facts_of(g, sm_region_add_parameter(g->emit.graph, region, &values->at[i]->shape))->bound =
            sm_type_is_inexact(values->at[i]->shape.type) ? SMALL : 0;
    return region;
}

/* `watches`: the loop may also end early, on something that it works out from its state. */
static sm_region *draw_condition(generator *g, const sm_values *state, sm_value *limit,
                                 int64_t step, bool watches)
{
    sm_region *region = region_taking(g, state);
    outside saved = enter_region(g, region);
    g->diverges |= devices_may_differ(g);
    sm_direction direction = (step > 0 ? SM_LT : SM_GT) + (sm_direction)draw(g, 2);
    sm_value *goes_on = sm_emit_compare(&g->emit, direction, region->parameters.at[0], limit);
    if (watches) {
        offer(g, region->parameters.at[1]);
        take_steps(g, (int)draw(g, 2));
        goes_on = sm_emit_binary(&g->emit, SM_OP_AND, goes_on, derived_like(g, &goes_on->shape));
    }
    sm_region_add_result(g->emit.graph, region, goes_on);
    leave_region(g, saved);
    return region;
}

static sm_region *draw_body(generator *g, const sm_values *state, int64_t step, bool diverges)
{
    sm_region *region = region_taking(g, state);
    outside saved = enter_region(g, region);
    g->diverges |= diverges;
    for (int i = 0; i < state->count; i++)
        offer(g, region->parameters.at[i]);
    take_steps(g, (int)draw(g, 5));
    sm_value *increment = small_constant(g, SM_S32, (double)step);
    sm_region_add_result(g->emit.graph, region,
                         sm_emit_binary(&g->emit, SM_OP_ADD, region->parameters.at[0], increment));
    for (int i = 1; i < state->count; i++) {
        sm_value *other = region->parameters.at[1 + draw(g, state->count - 1)];
        bool swaps = sm_shape_equal(&other->shape, &state->at[i]->shape) && one_in(g, 6);
        sm_region_add_result(g->emit.graph, region,
                             swaps ? other : next_state(g, region->parameters.at[i]));
    }
    leave_region(g, saved);
    return region;
}

void offer_small_results(generator *g, const sketch *node)
{
    const sm_node *built = build(g, node);
    for (int i = 0; built && i < built->result_count; i++) {
        if (sm_type_is_inexact(built->results[i]->shape.type))
            facts_of(g, built->results[i])->bound = SMALL;
        offer(g, built->results[i]);
    }
}

/* A counter comes first in the state, and its limit is a constant or an input. */
void step_while(generator *g)
{
    if (g->nesting == MAX_NESTING)
        return;
    if (one_in(g, 3)) {
        draw_scan(g);
        return;
    }
    int64_t step = one_in(g, 4) ? -1 : draw_between(g, 1, 2), reach = step > 0 ? 3 : -3;
    bool counted = !one_in(g, 4), watches = one_in(g, 5);
    sm_value *limit =
        counted ? small_constant(g, SM_S32, (double)((step > 0 ? 1 : -1) * (3 - draw(g, 3))))
                : fresh_input(g, &(sm_shape){.type = SM_S32}, sm_min(reach, 0), sm_max(reach, 0));
    sketch node = sketch_of(g, SM_OP_WHILE, small_constant(g, SM_S32, (double)draw(g, 2)), NULL);
    for (int64_t count = 1 + draw(g, MAX_CARRIED); count > 0; count--)
        SM_PUSH(g->arena, node.operands, made_small(g, pick(g, NO_COMPLEX, 0)));
    SM_PUSH(g->arena, node.regions, draw_condition(g, &node.operands, limit, step, watches));
    SM_PUSH(g->arena, node.regions,
            draw_body(g, &node.operands, step, (!counted || watches) && devices_may_differ(g)));
    offer_small_results(g, &node);
}

static sm_region *draw_branch(generator *g, const sm_region *first)
{
    sm_region *region = sm_region_create(g->emit.graph);
    outside saved = enter_region(g, region);
    g->diverges |= devices_may_differ(g);
    take_steps(g, (int)draw(g, 3));
    int64_t count = first ? first->results.count : 1 + draw(g, 2);
    for (int i = 0; i < count; i++)
        sm_region_add_result(g->emit.graph, region,
                             first ? derived_like(g, &first->results.at[i]->shape)
                                   : made_small(g, pick(g, NO_COMPLEX, 0)));
    leave_region(g, saved);
    return region;
}

void step_conditional(generator *g)
{
    if (g->nesting == MAX_NESTING)
        return;
    sm_value *index = converted(g, indices_like(g, (sm_shape){0}, 1), SM_S32);
    sketch node = sketch_of(g, SM_OP_CONDITIONAL, index, NULL);
    const sm_region *first = NULL;
    for (int64_t count = 2 + draw(g, 2); count > 0; count--) {
        SM_PUSH(g->arena, node.regions, draw_branch(g, first));
        first = node.regions.at[0];
    }
    offer_small_results(g, &node);
}

void step_barrier(generator *g)
{
    sketch node = sketch_of(g, SM_OP_BARRIER, NULL, NULL);
    for (int64_t count = 1 + draw(g, 2); count > 0; count--)
        SM_PUSH(g->arena, node.operands, pick(g, SM_ON_ANY, 0));
    build_and_offer(g, &node);
}

void step_relocate(generator *g)
{
    sketch node = sketch_of(g, SM_OP_RELOCATE, pick(g, SM_ON_ANY, 0), NULL);
    set_attr(g, &node, SM_ATTR_TO_HOST, SM_INTS(draw(g, 2)));
    build_and_offer(g, &node);
}

/* Whether the axis becomes manual on entering the region at `depth`. */
static bool turns_manual(const generator *g, int depth, int axis)
{
    return (g->manual[depth] & ~g->manual[depth - 1]) >> axis & 1;
}

/* The edge of the region at `depth`. `roles` has those of the axes that turn manual there, and they
 * are the major ones. */
static sketch draw_boundary(generator *g, sm_op op, int depth, int rank, int *roles)
{
    int64_t drawn[MAX_AXES], order[MAX_AXES];
    int placed = 0;
    draw_order(g, g->mesh.axes, drawn);
    for (int major = 1; major >= 0; major--)
        for (int i = 0; i < g->mesh.axes; i++)
            if (turns_manual(g, depth, (int)drawn[i]) == major)
                order[placed++] = drawn[i];
    for (int a = 0; a < g->mesh.axes; a++)
        if (g->manual[depth - 1] >> a & 1)
            roles[a] = ROLE_MANUAL;
        else if (!turns_manual(g, depth, a))
            roles[a] = rank && one_in(g, 2) ? (int)draw(g, rank) : ROLE_REPLICATED;
    sketch node = sketch_of(g, op, NULL, NULL);
    node.boundary = sharding_of_roles(g, &g->mesh, rank, roles, order);
    return node;
}

static sm_value *cross(generator *g, sketch *boundary, sm_value *x, const sm_shape *shape)
{
    SM_PUSH(g->arena, boundary->operands, x);
    SM_PUSH(g->arena, boundary->declared, *shape);
    return build_value(g, boundary);
}

static sm_value *input_at_depth(generator *g, int depth, const sm_shape *shape, int64_t low,
                                int64_t high)
{
    if (!depth)
        return global_input(g, shape, low, high);
    sm_shape local = *shape;
    bool boxed = !local.rank; /* a scalar can differ between devices only as part of a vector */
    if (boxed)
        local.dim[local.rank++] = 1;
    sm_shape global = local;
    int roles[MAX_AXES];
    for (int a = 0; a < g->mesh.axes; a++) {
        roles[a] = one_in(g, 4) ? ROLE_REPLICATED : (int)draw(g, local.rank);
        if (roles[a] < local.rank && turns_manual(g, depth, a))
            global.dim[roles[a]] *= g->mesh.size[a];
    }
    sketch boundary = draw_boundary(g, SM_OP_TO_LOCAL, depth, local.rank, roles);
    sm_value *x = cross(g, &boundary, input_at_depth(g, depth - 1, &global, low, high), &local);
    double bound = facts_of(g, x)->bound;
    x = boxed ? sm_emit_reshape(&g->emit, x, shape) : x;
    facts_of(g, x)->bound = bound;
    return x;
}

sm_value *fresh_input(generator *g, const sm_shape *shape, int64_t low, int64_t high)
{
    return input_at_depth(g, g->manual_depth, shape, low, high);
}

static sm_value *to_local(generator *g, sm_value *x)
{
    sm_shape local = x->shape;
    int roles[MAX_AXES];
    for (int a = 0; a < g->mesh.axes; a++) {
        int d = (int)draw(g, local.rank);
        bool cuts = local.rank && local.dim[d] % g->mesh.size[a] == 0;
        roles[a] = cuts ? d : ROLE_REPLICATED;
        if (cuts && turns_manual(g, g->manual_depth, a))
            local.dim[d] /= g->mesh.size[a];
    }
    sketch boundary = draw_boundary(g, SM_OP_TO_LOCAL, g->manual_depth, local.rank, roles);
    return cross(g, &boundary, x, &local);
}

/* The groups of a collective, end to end. */
typedef struct {
    sm_group_mode mode;
    sm_ints ids;
    int size;
} grouping;

static grouping groups_along(generator *g, unsigned axes)
{
    int roles[MAX_AXES];
    int64_t order[MAX_AXES];
    for (int a = 0; a < g->mesh.axes; a++)
        roles[a] = axes >> a & 1 ? ROLE_REPLICATED : 0;
    draw_order(g, g->mesh.axes, order);
    const sm_sharding *grid = sharding_of_roles(g, &g->mesh, 1, roles, order);
    bool flattened = g->emit.graph->replica_count == 1 && !one_in(g, 2);
    return (grouping){flattened ? SM_FLATTENED_IDS : SM_CROSS_PARTITION, grid->devices,
                      (int)grid->replicated};
}

static sketch start_collective(generator *g, sm_op op, sm_value *x, const grouping *groups)
{
    sketch node = sketch_of(g, op, x, NULL);
    node.terms = groups->size;
    set_attr(g, &node, SM_ATTR_GROUP_MODE, SM_INTS(groups->mode));
    set_attr(g, &node, SM_ATTR_GROUP_SIZE, SM_INTS(groups->size));
    if (op != SM_OP_COLLECTIVE_PERMUTE)
        set_attr(g, &node, SM_ATTR_GROUPS, groups->ids);
    if (op == SM_OP_ALL_REDUCE || op == SM_OP_REDUCE_SCATTER)
        SM_PUSH(g->arena, node.regions, draw_reducer(g, x->shape.type));
    return node;
}

/* Instances along an axis are joined, summed as the terms of an unreduced tensor, or made equal. */
static sm_value *to_global(generator *g, sm_value *x)
{
    sm_shape global = x->shape;
    int roles[MAX_AXES];
    unsigned equalled = 0;
    double terms = 1;
    for (int a = 0; a < g->mesh.axes; a++) {
        if (!turns_manual(g, g->manual_depth, a))
            continue;
        if (global.rank && !one_in(g, 4)) {
            roles[a] = (int)draw(g, global.rank);
            global.dim[roles[a]] *= g->mesh.size[a];
        } else if (global.type != SM_PRED && one_in(g, 3)) {
            roles[a] = ROLE_UNREDUCED;
            terms *= (double)g->mesh.size[a];
        } else {
            roles[a] = ROLE_REPLICATED;
            equalled |= 1U << a;
        }
    }
    if (equalled) {
        grouping groups = groups_along(g, equalled);
        sketch sum = start_collective(g, SM_OP_ALL_REDUCE, x, &groups);
        x = build_value(g, &sum);
    }
    sketch boundary = draw_boundary(g, SM_OP_TO_GLOBAL, g->manual_depth, global.rank, roles);
    boundary.terms = terms;
    return x ? cross(g, &boundary, x, &global) : NULL;
}

void step_manual(generator *g)
{
    unsigned outer = g->manual[g->manual_depth], all = (1U << g->mesh.axes) - 1;
    unsigned axes = outer | (all - (one_in(g, 2) ? (unsigned)draw(g, all) : 0));
    if (axes == outer || g->nesting == MAX_NESTING || g->diverges)
        return;
    sm_value *x = pick(g, SM_ON_ANY, 0), *results[2] = {0};
    sm_values pool = g->pool;
    g->pool = (sm_values){0};
    g->manual[++g->manual_depth] = axes;
    g->nesting++;
    offer(g, to_local(g, x));
    take_steps(g, (int)draw(g, 6));
    for (int64_t i = draw(g, 2); i >= 0; i--)
        results[i] = to_global(g, pick(g, SM_ON_ANY, 0));
    g->nesting--;
    g->manual_depth--;
    g->pool = pool;
    offer(g, results[0]);
    offer(g, results[1]);
}

/* Each group sends along the same partial permutation of its positions. */
static void set_pairs(generator *g, sketch *node, sm_ints devices, int size)
{
    int64_t targets[MAX_DEVICES], pairs[2 * MAX_DEVICES];
    int count = 0;
    draw_order(g, size, targets);
    for (int i = 0; i < size; i++) {
        if (one_in(g, 5))
            continue;
        for (int first = 0; first < devices.count; first += size) {
            pairs[count++] = devices.at[first + i];
            pairs[count++] = devices.at[first + targets[i]];
        }
    }
    set_attr(g, node, SM_ATTR_GROUPS, (sm_ints){pairs, count});
}

static void draw_collective(generator *g, grouping groups)
{
    sm_op op = (sm_op)draw_between(g, SM_OP_ALL_REDUCE, SM_OP_COLLECTIVE_BROADCAST);
    bool splits = op == SM_OP_REDUCE_SCATTER || op == SM_OP_ALL_TO_ALL;
    sm_value *x =
        pick(g, SM_ON_ANY, splits || op == SM_OP_ALL_GATHER || op == SM_OP_RAGGED_ALL_TO_ALL);
    sketch node = start_collective(g, op, x, &groups);
    int size = groups.size;
    if (op == SM_OP_RAGGED_ALL_TO_ALL) {
        draw_ragged_all_to_all(g, node, size);
        return;
    }
    int64_t d = draw(g, x->shape.rank);
    if (splits && x->shape.dim[d] % size) {
        sm_shape divisible = x->shape;
        divisible.dim[d] = sm_round_up(divisible.dim[d], size);
        node.operands.at[0] = operand_like(g, &divisible);
    }
    if (splits || op == SM_OP_ALL_GATHER)
        set_attr(g, &node, SM_ATTR_DIMENSION, SM_INTS(d));
    if (op == SM_OP_ALL_TO_ALL)
        set_attr(g, &node, SM_ATTR_CONCAT_DIMENSION, SM_INTS(draw(g, x->shape.rank)));
    if (op == SM_OP_COLLECTIVE_PERMUTE)
        set_pairs(g, &node, groups.ids, size);
    build_and_offer(g, &node);
}

/* Mixes the device's own number into a tensor. */
static void add_id(generator *g, sm_op op)
{
    sketch id = sketch_of(g, op, NULL, NULL);
    sm_value *x = pick(g, SM_ON_INTEGER, 0);
    sm_value *own = converted(g, build_value(g, &id), x->shape.type);
    own = sm_emit_broadcast(&g->emit, own, &x->shape, (sm_ints){0});
    offer(g, sm_emit_binary(&g->emit, SM_OP_ADD, x, own));
}

void step_collective(generator *g)
{
    unsigned manual = g->manual[g->manual_depth];
    if (manual + 1 == 1U << g->mesh.axes && one_in(g, 8))
        add_id(g, SM_OP_PARTITION_ID);
    else
        draw_collective(g, groups_along(g, manual & ~(one_in(g, 2) ? draw(g, manual) : 0)));
}

void step_across_replicas(generator *g)
{
    int replicas = g->emit.graph->replica_count;
    int64_t ids[MAX_DEVICES];
    draw_order(g, replicas, ids);
    if (one_in(g, 2))
        add_id(g, SM_OP_REPLICA_ID);
    else
        draw_collective(g, (grouping){SM_CROSS_REPLICA, {ids, replicas}, replicas});
}
