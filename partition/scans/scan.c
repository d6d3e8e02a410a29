#include "partition/scans/scan.h"

#include <stdlib.h>

/* The rewrites add dimensions for stages and microbatches, and must not exceed any limit. */
enum { ADDED_DIMS = 4 };
static const int64_t most_elements = (int64_t)1 << 38;

typedef struct {
    const sm_prepared_program *program;
    sm_scan_loop *scan;
    bool has_direction;
} recogniser;

static bool is_plain_value(const sm_value *value)
{
    return sm_shape_is_static(&value->shape) && value->shape.rank <= SM_MAX_RANK - ADDED_DIMS &&
           sm_shape_elements(&value->shape) > 0 && sm_shape_elements(&value->shape) < most_elements;
}

static sm_status refuse_unless_plain(void *context, sm_node *node, sm_error *err)
{
    (void)context;
    (void)err;
    bool plain = !node->has_side_effect && !node->cluster && !node->blocks &&
                 !sm_op_describe(node->op)->collective && !sm_op_describe(node->op)->host_only &&
                 node->op != SM_OP_RELOCATE && !sm_attr_present(node, SM_ATTR_TRIP_BOUND);
    for (int i = 0; i < node->operand_count; i++)
        plain &= is_plain_value(node->operands[i]);
    for (int i = 0; i < node->result_count; i++)
        plain &= is_plain_value(node->results[i]);
    return plain ? SM_OK : SM_UNSUPPORTED;
}

/* Whether a dynamic slice or update takes each slice of one dimension once, and all of the other
 * dimensions. The first that does so sets the scan's direction. */
static bool takes_own_slice(recogniser *r, const sm_node *node, int *dim)
{
    const sm_shape *whole = &node->operands[0]->shape;
    const sm_shape *slice =
        &(node->op == SM_OP_DYNAMIC_UPDATE ? node->operands[1] : node->results[0])->shape;
    int cut = 0;
    for (int d = 0; d < whole->rank; d++) {
        cut += slice->dim[d] != whole->dim[d];
        *dim = slice->dim[d] != whole->dim[d] ? d : *dim;
    }
    sm_trip_index start;
    if (cut != 1 || node->parent != sm_scan_body(r->scan) || whole->dim[*dim] % r->scan->trips ||
        whole->dim[*dim] / r->scan->trips != slice->dim[*dim] ||
        !sm_find_trip_index(r->scan->loop, node->operands[node->operand_count - whole->rank + *dim],
                            &start))
        return false;
    bool reversed = start.step < 0;
    if (llabs(start.step) != slice->dim[*dim] ||
        start.first != (reversed ? whole->dim[*dim] - slice->dim[*dim] : 0) ||
        (r->has_direction && reversed != r->scan->reversed))
        return false;
    r->has_direction = true;
    r->scan->reversed = reversed;
    return true;
}

static bool is_stack(recogniser *r, const sm_value *state, sm_scan_state *out)
{
    const sm_node *update = out->update;
    if (update->op != SM_OP_DYNAMIC_UPDATE || update->operands[0] != state ||
        !takes_own_slice(r, update, &out->dim))
        return false;
    const sm_uses *uses = &r->program->uses[state->id];
    for (const sm_use *use = uses->at; use < uses->at + uses->count; use++) {
        int dim = 0;
        if (use->node != update && !(use->node && use->node->op == SM_OP_DYNAMIC_SLICE &&
                                     takes_own_slice(r, use->node, &dim) && dim == out->dim))
            return false;
    }
    for (const sm_use *use = uses->at; use < uses->at + uses->count; use++)
        if (use->node != update)
            SM_PUSH(r->program->arena, r->scan->reads, (sm_scan_read){use->node, out->dim});
    out->is_read = uses->count > 1;
    out->next = update->operands[1];
    return true;
}

/* Sums of the narrowest reals depend too much on their order. */
static bool is_total(const recogniser *r, const sm_value *state, sm_scan_state *out)
{
    const sm_uses *uses = &r->program->uses[state->id];
    sm_type type = state->shape.type;
    if (out->update->op != SM_OP_ADD || uses->count != 1 || uses->at->node != out->update ||
        (sm_type_size(type) < 2 && !sm_type_is_integer(type)))
        return false;
    out->next = out->update->operands[!uses->at->index];
    return true;
}

static sm_scan_state classify(recogniser *r, int index)
{
    const sm_region *body = sm_scan_body(r->scan);
    const sm_value *state = body->parameters.at[index];
    sm_value *next = body->results.at[index];
    sm_scan_state found = {.update = next->node, .next = next};
    bool is_updated = next->node && next->region == body && r->program->uses[next->id].count == 1;
    if (sm_type_is_integer(state->shape.type) &&
        sm_find_trip_index(r->scan->loop, state, &found.index))
        found.role = SM_COUNTER_STATE;
    else if (is_updated && is_stack(r, state, &found))
        found.role = SM_STACK_STATE;
    else if (is_updated && is_total(r, state, &found))
        found.role = SM_TOTAL_STATE;
    else
        found.role = SM_CARRY_STATE;
    return found;
}

bool sm_find_scan(const sm_prepared_program *program, const sm_node *loop, sm_scan_loop *out)
{
    *out = (sm_scan_loop){.loop = loop, .trips = sm_attr_int(loop, SM_ATTR_TRIP_COUNT)};
    if (loop->op != SM_OP_WHILE || out->trips < 2 || out->trips > INT32_MAX / 2)
        return false;
    const sm_region alone = {.nodes = {(sm_node **)&loop, 1, 1}}, *body = loop->regions[1];
    if (sm_region_walk(&alone, refuse_unless_plain, NULL, NULL) != SM_OK)
        return false;
    recogniser r = {program, out, false};
    out->states = SM_NEW(program->arena, sm_scan_state, loop->result_count);
    for (int i = 0; i < loop->result_count; i++)
        out->states[i] = classify(&r, i);
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        int dim = 0;
        if (node->op == SM_OP_DYNAMIC_SLICE && node->operands[0]->region != body &&
            takes_own_slice(&r, node, &dim))
            SM_PUSH(program->arena, out->reads, (sm_scan_read){node, dim});
    }
    return true;
}

bool sm_scan_has_carry(const sm_scan_loop *scan)
{
    for (int i = 0; i < scan->loop->result_count; i++)
        if (scan->states[i].role == SM_CARRY_STATE)
            return true;
    return false;
}

void sm_carry_total(const sm_scan_loop *scan, int state)
{
    scan->states[state].role = SM_CARRY_STATE;
    scan->states[state].next = sm_scan_body(scan)->results.at[state];
}

typedef struct {
    const sm_prepared_program *program;
    const sm_preferred_placements *preferred;
    const sm_axis *axis;
    int64_t bytes; /* of the tensor that gave it */
} axis_finder;

static void offer_axis(axis_finder *f, const sm_value *tensor, int dim)
{
    const sm_axis *axis = f->preferred->values[tensor->id]->dim[dim]->axis;
    if (axis && sm_shape_bytes(&tensor->shape) > f->bytes) {
        f->axis = axis;
        f->bytes = sm_shape_bytes(&tensor->shape);
    }
}

/* Each stage has its own instance of every value. So no value may have instances along the axis
 * already, or an annotation that tiles it there or puts it on one device. */
static sm_status refuse_if_tied(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const axis_finder *f = context;
    sm_devices *devices = f->program->devices;
    bool is_free = true;
    for (int i = 0; i < node->result_count; i++)
        is_free &= sm_axes_independent(devices, f->program->manual[node->results[i]->id], f->axis);
    if (node->op == SM_OP_CONSTRAIN && node->results[0]->sharding) {
        const sm_value *value = node->results[0];
        const sm_placement *stated =
            sm_placement_resolve(devices, value->sharding, &value->shape, f->program->partitions);
        is_free &= sm_axes_independent(devices, stated->tiles, f->axis);
    }
    return is_free ? SM_OK : SM_UNSUPPORTED;
}

/* Whether every device reaches the loop. Control flow around it may leave instances out, and with
 * them all the devices of a stage, even if each predicate alone is independent of the stages. */
static bool is_reached_by_all(const sm_prepared_program *program, const sm_node *loop)
{
    for (const sm_node *outer = loop->parent->owner; outer; outer = outer->parent->owner) {
        const sm_value *predicate =
            outer->op == SM_OP_WHILE ? outer->regions[0]->results.at[0] : outer->operands[0];
        if (program->manual[predicate->id])
            return false;
    }
    return true;
}

const sm_axis *sm_scan_axis(const sm_prepared_program *program,
                            const sm_preferred_placements *preferred, const sm_scan_loop *scan)
{
    axis_finder f = {program, preferred, NULL, 0};
    for (int i = 0; i < scan->reads.count; i++)
        offer_axis(&f, scan->reads.at[i].slice->operands[0], scan->reads.at[i].dim);
    for (int i = 0; i < scan->loop->result_count; i++)
        if (scan->states[i].role == SM_STACK_STATE)
            offer_axis(&f, scan->loop->results[i], scan->states[i].dim);
    const sm_region alone = {.nodes = {(sm_node **)&scan->loop, 1, 1}};
    bool can_move = f.axis && is_reached_by_all(program, scan->loop) &&
                    sm_region_walk(&alone, refuse_if_tied, &f, NULL) == SM_OK;
    return can_move ? f.axis : NULL;
}

bool sm_is_defined_within(const sm_value *value, const sm_region *region)
{
    const sm_region *at = value->region;
    while (at != region && at->owner)
        at = at->owner->parent;
    return at == region;
}
