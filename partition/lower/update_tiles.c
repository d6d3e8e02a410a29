#include "partition/lower/update_tiles.h"

typedef struct {
    const sm_prepared_program *program;
    const sm_placement **values; /* the preferred placements */
    bool *recut;                 /* by value id */
} recutter;

static bool is_update(const sm_use *use)
{
    const sm_node *user = use->node;
    return (user->op == SM_OP_DYNAMIC_UPDATE && use->index == 1) ||
           (user->op == SM_OP_SCATTER && use->index > user->result_count);
}

/* The boxes in which a use takes its value without traffic, if it is one that recuts it; or
 * NULL. */
static const sm_placement *wanted_by(const recutter *r, const sm_value *value, const sm_use *use)
{
    const sm_node *user = use->node;
    if (!user || !user->result_count)
        return NULL;
    sm_devices *devices = r->program->devices;
    const sm_placement *result = r->values[user->results[0]->id];
    const sm_axis *manual = r->values[value->id]->manual;
    if (sm_op_describe(user->op)->elementwise && r->recut[user->results[0]->id])
        return sm_placement_with_manual(devices, result, manual);
    if (!is_update(use))
        return NULL;
    const sm_rule *rule = r->program->rules[user->id];
    sm_work work = sm_work_whole(devices, rule);
    sm_work_absorb(devices, rule, result->manual, rule->results[0], result, &work);
    return sm_rule_boxes(devices, rule->operands[use->index], &value->shape, manual, &work);
}

static bool has_same_axes(const sm_placement *a, const sm_placement *b)
{
    bool same = a->holders == b->holders;
    for (int d = 0; d < a->rank; d++)
        same &= a->dim[d]->axis == b->dim[d]->axis;
    return same;
}

static void recut(const recutter *r, const sm_value *value)
{
    const sm_uses *uses = &r->program->uses[value->id];
    const sm_placement *even = r->values[value->id];
    const sm_placement *wanted = uses->count ? wanted_by(r, value, uses->at) : NULL;
    if (!wanted || wanted == even || !wanted->exact || !has_same_axes(wanted, even))
        return;
    for (int u = 1; u < uses->count; u++)
        if (wanted_by(r, value, &uses->at[u]) != wanted)
            return;
    r->values[value->id] = wanted;
    r->recut[value->id] = true;
}

static void recut_region(const recutter *r, const sm_region *region)
{
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const sm_node *node = region->nodes.at[n];
        for (int i = 0; sm_op_is_control(node->op) && i < node->region_count; i++)
            recut_region(r, node->regions[i]);
        if (sm_op_describe(node->op)->elementwise)
            recut(r, node->results[0]);
    }
}

void sm_prefer_update_tiles(const sm_prepared_program *program,
                            const sm_preferred_placements *preferred)
{
    sm_arena *temporary = sm_arena_child(program->arena);
    recutter r = {program, preferred->values, SM_NEW(temporary, bool, program->graph->value_count)};
    recut_region(&r, program->graph->body);
    sm_arena_destroy(temporary);
}
