/* Finds the patterns for which a policy is worth its pass over the program. */
#include "partition/lower/policies.h"

#include "partition/cost/load.h"
#include "partition/lower/flattened.h"

const sm_placement *sm_batch_first(sm_devices *devices, const sm_node *dot, int operand,
                                   const sm_placement *placement)
{
    const sm_ints batch = sm_attr_list(dot, operand ? SM_ATTR_RHS_BATCH : SM_ATTR_LHS_BATCH);
    const sm_ints summed =
        sm_attr_list(dot, operand ? SM_ATTR_RHS_CONTRACTING : SM_ATTR_LHS_CONTRACTING);
    for (int s = 0; s < summed.count; s++) {
        const sm_split *from = placement->dim[summed.at[s]];
        for (int b = 0; from->axis && b < batch.count; b++) {
            const sm_split *to = placement->dim[batch.at[b]];
            if (2 * to->longest < sm_round_up(to->longest, from->axis->size) + 1)
                continue;
            sm_placement moved = *placement;
            moved.dim[summed.at[s]] = sm_split_even(devices, NULL, from->extent);
            moved.dim[batch.at[b]] = sm_split_subdivide(devices, to, from->axis);
            return sm_placement_intern(devices, &moved);
        }
    }
    return NULL;
}

typedef struct {
    const sm_prepared_program *program;
    const sm_preferred_placements *best;
} pattern_search;

typedef bool node_pattern(const pattern_search *s, const sm_node *node);

static bool has_pattern(const pattern_search *s, const sm_region *region, node_pattern *matches)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (matches(s, node))
            return true;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            if (has_pattern(s, node->regions[r], matches))
                return true;
    }
    return false;
}

static const sm_placement *preferred_of(const pattern_search *s, const sm_value *value)
{
    return s->best->values[value->id];
}

/* Whether a tensor is updated in a part that is split as the update is. */
static bool follows_its_update(const pattern_search *s, const sm_node *node)
{
    if (node->op != SM_OP_DYNAMIC_UPDATE && node->op != SM_OP_SCATTER)
        return false;
    const sm_value *update = node->operands[node->op == SM_OP_SCATTER ? node->result_count + 1 : 1];
    const sm_placement *part = preferred_of(s, update), *all = preferred_of(s, node->results[0]);
    return part->tiles != part->manual && all->tiles != all->manual;
}

/* For a node of the plan: whether each trip of a loop recuts a tensor of the size of its state, or
 * each of very many trips waits for an exchange. */
static bool reshards_state(const pattern_search *s, const sm_node *node)
{
    enum { MANY_TRIPS = 512 };
    (void)s;
    const sm_node *loop = node->parent->owner;
    if (!sm_node_is_exchange(node) || !loop || loop->op != SM_OP_WHILE)
        return false;
    if (sm_attr_int(loop, SM_ATTR_TRIP_COUNT) >= MANY_TRIPS)
        return true;
    if (node->op != SM_OP_EXCHANGE || !node->results[0]->placement->exact)
        return false;
    for (int i = 0; i < loop->result_count; i++)
        if (sm_shape_same_dims(&loop->results[i]->shape, &node->results[0]->shape))
            return true;
    return false;
}

static bool sums_within_batch(const pattern_search *s, const sm_node *node)
{
    return node->op == SM_OP_DOT &&
           sm_batch_first(s->program->devices, node, 0, preferred_of(s, node->operands[0])) &&
           sm_batch_first(s->program->devices, node, 1, preferred_of(s, node->operands[1]));
}

bool sm_change_policy(const sm_prepared_program *program, const sm_preferred_placements *best,
                      const sm_graph *lowered, int change, sm_policy *out)
{
    const pattern_search s = {program, best};
    const sm_region *body = program->graph->body;
    *out = best->policy;
    switch (change) {
    case 0:
        out->flattened = sm_find_flattened(program, best->values);
        return out->flattened != NULL;
    case 1:
        out->keeps_annotated = true;
        return has_pattern(&s, body, follows_its_update);
    case 2:
        out->follows_bodies = true;
        return has_pattern(&s, lowered->body, reshards_state);
    default:
        out->batches_first = SM_COPY(program->arena, best, 1);
        return has_pattern(&s, body, sums_within_batch);
    }
}
