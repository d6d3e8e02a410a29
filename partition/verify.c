/* Checks of the planner's passes. They share no logic with the passes that they check. */
#include "partition/verify.h"

#include <stdlib.h>
#include <string.h>

#include "partition/cost/load.h"
#include "partition/memory/memory.h"
#include "partition/rules/rule.h"

static sm_status require(bool holds, const sm_node *node, const char *fault, sm_error *err)
{
    return holds ? SM_OK
                 : sm_fail_at(err, SM_FAILED, node->origin, "faulty plan: %s %s",
                              sm_op_name(node->op), fault);
}

/* Placements */

typedef struct {
    sm_arena *arena;
    sm_devices *devices;
} placement_checker;

static bool are_placed(sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const sm_placement *placement = values[i]->placement;
        if (!placement || placement->rank != values[i]->shape.rank)
            return false;
        for (int d = 0; d < placement->rank; d++)
            if (placement->dim[d]->extent != values[i]->shape.dim[d])
                return false;
    }
    return true;
}

static bool are_placed_alike(sm_value *const *a, sm_value *const *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i]->placement != b[i]->placement)
            return false;
    return true;
}

static sm_status check_control(const sm_node *node, sm_error *err)
{
    int count = node->result_count;
    bool loops = node->op == SM_OP_WHILE;
    bool alike = !loops || are_placed_alike(node->operands, node->results, count);
    for (int r = 0; r < node->region_count; r++) {
        const sm_region *region = node->regions[r];
        alike &= !loops || are_placed_alike(region->parameters.at, node->results, count);
        alike &= (loops && r == 0) || are_placed_alike(region->results.at, node->results, count);
    }
    return require(alike, node, "has a result whose placement depends on the path", err);
}

static sm_status check_exchange(const sm_node *node, sm_error *err)
{
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    SM_TRY(require(from->exact, node, "reads boxes that do not tile the tensor", err));
    SM_TRY(require(from->manual == to->manual, node, "mixes instances", err));
    return require(node->op == SM_OP_SETTLE
                       ? from->partial && !to->partial
                       : from->partial == to->partial && from->reduction == to->reduction,
                   node, "loses or invents terms of a partial value", err);
}

static sm_status check_crop(sm_devices *devices, const sm_node *node, sm_error *err)
{
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    if (!from->partial)
        to = sm_placement_with_partial(devices, to, NULL, SM_NO_MONOID);
    return require(sm_placement_covers(devices, from, to), node, "takes what a device lacks", err);
}

static sm_status check_fusion(const sm_node *node, sm_error *err)
{
    const sm_placement *boxes =
        (node->operand_count ? node->operands : node->results)[0]->placement;
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        int result = i - node->operand_count;
        if (result >= 0 && sm_fusion_reduces(node, result))
            continue;
        const sm_placement *p = (result < 0 ? node->operands[i] : node->results[result])->placement;
        SM_TRY(require(p->rank == boxes->rank &&
                           !memcmp(p->dim, boxes->dim, (size_t)p->rank * sizeof(sm_split *)),
                       node, "has values in different boxes", err));
    }
    return SM_OK;
}

/* Records the split of each factor in `splits`, and gives whether the value agrees with those that
 * are there. The second stage of a staged factor has sizes of its own. */
static bool follows_rule(const sm_rule *rule, const sm_dim_rule *dims, const sm_value *value,
                         const sm_split **splits)
{
    for (int d = 0; d < value->shape.rank; d++) {
        const sm_split *split = value->placement->dim[d];
        int f = dims[d].factor;
        if (f == SM_WHOLE && !sm_split_is_whole(split))
            return false;
        if (f == SM_WHOLE || dims[d].reach != SM_SAME || rule->factors[f].role == SM_STAGED)
            continue;
        if (splits[f] && splits[f] != split)
            return false;
        splits[f] = split;
    }
    return true;
}

static sm_status check_rule(const placement_checker *c, const sm_node *node, sm_error *err)
{
    /* Rules do not describe the stages that top-k and running sums are split into. */
    bool is_stage =
        node->op == SM_OP_TOP_K || (node->op == SM_OP_CUMULATIVE && node->operand_count == 3);
    const sm_rule *rule = is_stage ? NULL : sm_rule_of(c->arena, node);
    if (!rule)
        return SM_OK;
    const sm_split *splits[SM_MAX_FACTORS] = {0};
    bool follows = true;
    for (int i = 0; i < node->operand_count; i++)
        follows &= follows_rule(rule, rule->operands[i], node->operands[i], splits);
    for (int i = 0; i < node->result_count; i++)
        follows &= follows_rule(rule, rule->results[i], node->results[i], splits);
    SM_TRY(require(follows, node, "has placements that do not suit its rule", err));
    for (int f = 0; f < rule->factor_count; f++)
        if (rule->factors[f].role == SM_REDUCED && splits[f] && splits[f]->axis)
            SM_TRY(require(
                sm_axis_refines(c->devices, node->results[0]->placement->partial, splits[f]->axis),
                node, "reduces a tiled dimension, but its result is not partial", err));
    return SM_OK;
}

static sm_status check_placements(void *context, sm_node *node, sm_error *err)
{
    const placement_checker *c = context;
    SM_TRY(require(are_placed(node->operands, node->operand_count) &&
                       are_placed(node->results, node->result_count),
                   node, "has a value without a placement of its shape", err));
    if (sm_op_is_control(node->op))
        return check_control(node, err);
    if (sm_node_is_exchange(node))
        return check_exchange(node, err);
    if (node->op == SM_OP_CROP)
        return check_crop(c->devices, node, err);
    if (node->op == SM_OP_FUSION)
        return check_fusion(node, err);
    return sm_op_describe(node->op)->plan_only ? SM_OK : check_rule(c, node, err);
}

sm_status sm_verify_placements(sm_arena *arena, sm_devices *devices, const sm_graph *graph,
                               sm_error *err)
{
    sm_arena *temporary = sm_arena_child(arena);
    placement_checker c = {temporary, sm_devices_layer(temporary, devices)};
    sm_status status = sm_region_walk(graph->body, check_placements, &c, err);
    sm_arena_destroy(temporary);
    return status;
}

/* The schedule. A walk counts the writes to each buffer, and a value is intact while the count is
 * what it was when the value was defined. */

typedef struct {
    const sm_plan *plan;
    int position;      /* of the latest node */
    int *writes;       /* by buffer id */
    int *defined_at;   /* by value id: the writes to its buffer until then */
    int *read_until;   /* by buffer id: the position until which a pending exchange reads it */
    int *filled_until; /* by buffer id: the same for one that writes it */
    int pending_until; /* the last of those positions */
} schedule_checker;

static sm_status check_live(const schedule_checker *c, const sm_node *node, const sm_value *value,
                            int until, sm_error *err)
{
    const sm_planned_buffer *buffer = c->plan->memory->buffer_of[value->id];
    SM_TRY(require(buffer && buffer->bytes + buffer->cursor_bytes >=
                                 c->plan->memory->storage[value->id].bytes,
                   node, "uses a value that has no buffer of its size", err));
    return require(buffer->first <= c->position && until <= buffer->last, node,
                   "uses a buffer that is not live", err);
}

static int last_position(const sm_plan *plan, const sm_node *node)
{
    int last = plan->memory->positions[node->id];
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++) {
        const sm_region *region = node->regions[r];
        if (region->nodes.count)
            last = last_position(plan, region->nodes.at[region->nodes.count - 1]);
    }
    return last;
}

/* The last position at which a read needs `root`. A value from outside a loop is read again in each
 * trip, so it must last as long as the loop. */
static int needed_until(const sm_plan *plan, const sm_node *node, const sm_value *root, int until)
{
    for (const sm_region *at = node->parent; at != root->region && at->owner;
         at = at->owner->parent)
        if (at->owner->op == SM_OP_WHILE)
            until = last_position(plan, at->owner);
    return until;
}

static sm_status check_read(schedule_checker *c, const sm_node *node, const sm_value *value,
                            int until, sm_error *err)
{
    const sm_values *roots = &c->plan->memory->storage[value->id].roots;
    for (int r = 0; r < roots->count; r++) {
        const sm_value *root = roots->at[r];
        SM_TRY(check_live(c, node, root, needed_until(c->plan, node, root, until), err));
        int id = c->plan->memory->buffer_of[root->id]->id;
        SM_TRY(require(c->defined_at[root->id] == c->writes[id], node,
                       "reads a value that has been overwritten", err));
        SM_TRY(require(c->filled_until[id] < c->position, node,
                       "reads what a pending exchange writes", err));
        c->read_until[id] = (int)sm_max(c->read_until[id], until > c->position ? until : 0);
    }
    return SM_OK;
}

/* Checks and records a write. An exchange that fills in a halo around its operand leaves that
 * operand intact. */
static sm_status check_write(schedule_checker *c, const sm_node *node, const sm_value *value,
                             int until, sm_error *err)
{
    SM_TRY(check_live(c, node, value, until, err));
    int id = c->plan->memory->buffer_of[value->id]->id;
    bool fills_halo = node->op == SM_OP_EXCHANGE && c->plan->memory->storage[value->id].frame;
    SM_TRY(require(c->filled_until[id] < c->position &&
                       (fills_halo || c->read_until[id] < c->position),
                   node, "writes to the memory of a pending exchange", err));
    c->writes[id] += !fills_halo;
    c->filled_until[id] = until > c->position ? until : 0;
    return SM_OK;
}

static void define(const schedule_checker *c, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const sm_planned_buffer *buffer = c->plan->memory->buffer_of[values[i]->id];
        c->defined_at[values[i]->id] = buffer ? c->writes[buffer->id] : 0;
    }
}

static sm_status check_accesses(schedule_checker *c, const sm_node *node, sm_error *err)
{
    const sm_memory_plan *memory = c->plan->memory;
    const sm_node *last = c->plan->pending[node->id].until;
    SM_TRY(require(!last ||
                       (last->parent == node->parent && memory->positions[last->id] >= c->position),
                   node, "ends outside its region, or before it starts", err));
    int until = last ? memory->positions[last->id] : c->position;
    for (int i = 0; i < node->operand_count; i++)
        SM_TRY(check_read(c, node, node->operands[i], until, err));
    for (int i = 0; !sm_op_is_control(node->op) && i < node->result_count; i++)
        if (memory->buffer_of[node->results[i]->id])
            SM_TRY(check_write(c, node, node->results[i], until, err));
    c->pending_until = (int)sm_max(c->pending_until, until);
    return SM_OK;
}

static sm_status check_region(schedule_checker *c, const sm_region *region, sm_error *err)
{
    define(c, region->parameters.at, region->parameters.count);
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        bool is_control = sm_op_is_control(node->op);
        SM_TRY(require(c->plan->memory->positions[node->id] > c->position, node, "is out of order",
                       err));
        c->position = c->plan->memory->positions[node->id];
        if (is_control || node->cluster || node->has_side_effect)
            SM_TRY(require(c->pending_until < c->position, node,
                           "runs while an exchange is pending", err));
        if (is_control || sm_node_runs(c->plan, node))
            SM_TRY(check_accesses(c, node, err));
        for (int r = 0; is_control && r < node->region_count; r++)
            SM_TRY(check_region(c, node->regions[r], err));
        define(c, node->results, node->result_count);
    }
    return SM_OK;
}

static sm_status check_outputs(const schedule_checker *c, sm_error *err)
{
    const sm_memory_plan *memory = c->plan->memory;
    const sm_values *outputs = &c->plan->graph->body->results;
    for (int i = 0; i < outputs->count; i++) {
        const sm_value *output = outputs->at[i];
        const sm_planned_buffer *buffer = memory->buffer_of[output->id];
        SM_TRY(require(buffer && buffer->last >= memory->position_count &&
                           c->defined_at[output->id] == c->writes[buffer->id],
                       output->node, "gives an output that does not last", err));
    }
    return SM_OK;
}

sm_status sm_verify_schedule(sm_arena *arena, const sm_plan *plan, sm_error *err)
{
    sm_arena *temporary = sm_arena_child(arena);
    int buffers = plan->memory->buffers.count;
    schedule_checker c = {.plan = plan,
                          .writes = SM_NEW(temporary, int, buffers),
                          .defined_at = SM_NEW(temporary, int, plan->graph->value_count),
                          .read_until = SM_NEW(temporary, int, buffers),
                          .filled_until = SM_NEW(temporary, int, buffers)};
    sm_status status = check_region(&c, plan->graph->body, err);
    if (status == SM_OK)
        status = check_outputs(&c, err);
    sm_arena_destroy(temporary);
    return status;
}

/* Offsets */

static int by_offset(const void *a, const void *b)
{
    const sm_planned_buffer *x = *(sm_planned_buffer *const *)a,
                            *y = *(sm_planned_buffer *const *)b;
    return x->offset != y->offset ? (x->offset > y->offset) - (x->offset < y->offset)
                                  : x->id - y->id;
}

static sm_status check_offsets(const sm_plan *plan, sm_planned_buffer *const *sorted, sm_error *err)
{
    const sm_memory_plan *memory = plan->memory;
    const sm_loc file = {.file = plan->graph->file};
    for (int i = 0; i < memory->buffers.count; i++) {
        const sm_planned_buffer *a = sorted[i];
        int64_t end = a->offset + a->bytes;
        if (a->offset < 0 || end > (a->offloaded ? memory->offloaded_bytes : memory->bytes))
            return sm_fail(err, SM_FAILED, file, "faulty plan: buffer %d lies outside the memory",
                           a->id);
        for (int k = i + 1; k < memory->buffers.count && sorted[k]->offset < end; k++) {
            const sm_planned_buffer *b = sorted[k];
            if (b->bytes && a->offloaded == b->offloaded && a->first <= b->last &&
                b->first <= a->last)
                return sm_fail(err, SM_FAILED, file,
                               "faulty plan: buffers %d and %d are live together and overlap",
                               a->id, b->id);
        }
    }
    return SM_OK;
}

/* Checks that each buffer lies within its allocation, or among the temporaries if it has none. */
static sm_status check_allocations(const sm_plan *plan, sm_error *err)
{
    const sm_memory_plan *memory = plan->memory;
    for (int i = 0; i < memory->buffers.count; i++) {
        const sm_planned_buffer *buffer = memory->buffers.at[i];
        sm_span block = buffer->offloaded ? memory->offloaded_temporaries : memory->temporaries;
        if (buffer->allocation >= 0) {
            const sm_allocation *a = &memory->allocations.at[buffer->allocation];
            block = (sm_span){a->offset, a->offset + a->bytes};
        }
        if (buffer->offset < block.start || buffer->offset + buffer->bytes > block.stop)
            return sm_fail(err, SM_FAILED, (sm_loc){.file = plan->graph->file},
                           "buffer b%d reaches outside its allocation", buffer->id);
    }
    return SM_OK;
}

/* A run gives an output the memory of its tile, and no more. */
static sm_status check_output_sizes(const sm_plan *plan, sm_error *err)
{
    for (int i = 0; i < plan->memory->allocations.count; i++) {
        const sm_allocation *a = &plan->memory->allocations.at[i];
        const sm_value *output = a->output < 0 ? NULL : plan->graph->body->results.at[a->output];
        if (output && a->bytes != sm_placement_bytes(output->placement, output->shape.type))
            return sm_fail(err, SM_FAILED, (sm_loc){.file = plan->graph->file},
                           "the allocation of output %d is not the size of its tile", a->output);
    }
    return SM_OK;
}

sm_status sm_verify_offsets(sm_arena *arena, const sm_plan *plan, sm_error *err)
{
    sm_arena *temporary = sm_arena_child(arena);
    size_t count = (size_t)plan->memory->buffers.count;
    sm_planned_buffer **sorted =
        sm_copy(temporary, plan->memory->buffers.at, count, sizeof(sm_planned_buffer *));
    qsort(sorted, count, sizeof(sm_planned_buffer *), by_offset);
    sm_status status = check_offsets(plan, sorted, err);
    sm_arena_destroy(temporary);
    SM_TRY(status);
    SM_TRY(check_output_sizes(plan, err));
    return check_allocations(plan, err);
}
