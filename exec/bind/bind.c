/* Makes an instruction of each node that has work to do at run time. */
#include "exec/bind/binder.h"
#include "exec/bind/margins.h"
#include "exec/kernels/nest.h"
#include "exec/run/cluster.h"
#include "partition/memory/stacks.h"
#include "partition/prepare/outside/tile_calls.h"
#include "partition/routed/routed.h"

static const sm_instance_mask *mask_for(const sm_binder *b, sm_bound_region *bound,
                                        const sm_axis *axis)
{
    if (!bound->active || !axis)
        return NULL;
    for (int i = 0; i < bound->masks.count; i++)
        if (bound->masks.at[i]->axis == axis)
            return bound->masks.at[i];
    sm_instance_mask mask = {axis, SM_NEW(b->arena, bool, axis->size)};
    SM_PUSH(b->arena, bound->masks, SM_COPY(b->arena, &mask, 1));
    return bound->masks.at[bound->masks.count - 1];
}

static bool is_cursor(const sm_executable *x, const sm_node *node)
{
    return node->op == SM_OP_DYNAMIC_SLICE &&
           x->plan->memory->storage[node->results[0]->id].is_cursor;
}

/* `parts` holds the operands and then the results. */
static sm_status add_task(const sm_binder *b, sm_instruction *instruction, const sm_node *node,
                          int device, const sm_patch *parts, sm_prepare *prepare, sm_error *err)
{
    int count = node->operand_count + node->result_count;
    sm_executable *x = b->executable;
    /* A spare view keeps the views of two teams, which both move them, out of one cache line. */
    sm_view *views = SM_NEW(b->arena, sm_view, count + instruction->in_teams);
    sm_team *team = instruction->in_teams ? sm_team_of(x, device) : NULL;
    for (int i = 0; i < count; i++)
        sm_keep_view(b, &views[i], &parts[i]);
    sm_task task = {.device = device,
                    .team = team,
                    .call = {node, views, views + node->operand_count, team ? &team->cpu : &x->cpu},
                    .prepare = prepare};
    if (is_cursor(x, node))
        task.kernel = sm_cursor_kernel(SM_COPY(b->arena, &parts[count - 1].slot, 1));
    else if (node->op != SM_OP_HOST)
        SM_TRY(prepare(b->arena, &task.call, &task.kernel, err));
    sm_need_scratch(x, &task, task.kernel.scratch_bytes);
    SM_PUSH(b->arena, instruction->tasks, task);
    return SM_OK;
}

/* A fusion's box on one device, as it is cut into cells in which each operand is one patch. */
typedef struct {
    const sm_binder *binder;
    sm_instruction *instruction;
    int device;
    sm_box tile;
    sm_patched_fusion fusion;
    sm_patch *chosen; /* the operands, and then the results */
    bool accumulates; /* the cells that are wanted are those that add to a reduction */
} cutter;

static sm_status add_cell(const cutter *c, const sm_box *cell, sm_error *err)
{
    const sm_node *node = c->fusion.node;
    sm_ints reduced = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    sm_box kept = {0};
    bool accumulates = false;
    for (int d = 0; d < cell->rank; d++) {
        if (sm_ints_has(reduced, d))
            accumulates |= cell->span[d].start > c->tile.span[d].start;
        else
            kept.span[kept.rank++] = cell->span[d];
    }
    if (accumulates != c->accumulates)
        return SM_OK;
    int count = node->operand_count + node->result_count;
    sm_patch *parts = SM_NEW(c->binder->temporary, sm_patch, count);
    for (int i = 0; i < count; i++)
        parts[i] =
            sm_patch_crop(&c->chosen[i], c->chosen[i].view.box.rank < cell->rank ? &kept : cell);
    return add_task(c->binder, c->instruction, node, c->device, parts,
                    accumulates ? sm_prepare_further_fusion : sm_kernel_prepare, err);
}

/* Adds a task for each part of `cell` in which the operands from `next` on are one patch each. */
static sm_status add_cells(const cutter *c, int next, const sm_box *cell, sm_error *err)
{
    const sm_node *node = c->fusion.node;
    if (next == node->operand_count)
        return add_cell(c, cell, err);
    const sm_patches *patches = &c->fusion.operands[next];
    for (int i = 0; i < patches->count; i++) {
        c->chosen[next] = patches->at[i];
        sm_box part = sm_box_intersect(cell, &patches->at[i].view.box);
        if (sm_box_elements(&part))
            SM_TRY(add_cells(c, next + 1, &part, err));
    }
    return SM_OK;
}

/* `parts` holds the results. An empty tile has no patches, but its reductions have results. */
static sm_status bind_in_cells(const sm_binder *b, sm_instruction *instruction, int device,
                               sm_patch *parts, sm_error *err)
{
    const sm_node *node = instruction->node;
    cutter c = {.binder = b,
                .instruction = instruction,
                .device = device,
                .tile = sm_placement_box(node->operands[0]->placement, device)};
    if (!sm_box_elements(&c.tile)) {
        for (int i = 0; i < node->operand_count; i++)
            parts[i] =
                (sm_patch){sm_view_dense(node->operands[i]->shape.type, &c.tile, NULL), NULL};
        return add_task(b, instruction, node, device, parts, sm_kernel_prepare, err);
    }
    c.fusion = sm_mask_margins(b, node, device, &c.tile);
    c.chosen = SM_NEW(b->temporary, sm_patch, c.fusion.node->operand_count + node->result_count);
    for (int i = 0; i < node->result_count; i++)
        c.chosen[c.fusion.node->operand_count + i] = parts[node->operand_count + i];
    SM_TRY(add_cells(&c, 0, &c.tile, err));
    c.accumulates = true;
    return sm_attr_list(node, SM_ATTR_DIMENSIONS).count ? add_cells(&c, 0, &c.tile, err) : SM_OK;
}

/* The one that tells which instances a node runs for, or NULL if it runs just once. */
static const sm_placement *leading_placement(const sm_node *node)
{
    const sm_placement *finest = node->result_count ? node->results[0]->placement : NULL;
    for (int i = 0; !node->result_count && i < node->operand_count; i++) {
        const sm_placement *placement = node->operands[i]->placement;
        if (!finest || sm_axis_size(placement->manual) > sm_axis_size(finest->manual))
            finest = placement;
    }
    return finest;
}

static bool has_work(const sm_node *node, int device)
{
    if (node->op == SM_OP_HOST && !sm_is_tile_call(node))
        return leading_placement(node) ? sm_placement_holds(leading_placement(node), device)
                                       : device == 0;
    bool work = !node->result_count && device == 0;
    for (int i = 0; i < node->result_count; i++)
        work |= sm_placement_elements(node->results[i]->placement, device) > 0;
    return work;
}

static sm_status bind_on_device(const sm_binder *b, sm_instruction *instruction, int device,
                                sm_error *err)
{
    const sm_node *node = instruction->node;
    sm_patch *parts = SM_NEW(b->temporary, sm_patch, node->operand_count + node->result_count);
    sm_patch *results = parts + node->operand_count;
    for (int i = 0; i < node->result_count; i++)
        results[i] = *sm_patches_of(b, node->results[i], device)->at;
    for (int i = 0; i < node->operand_count; i++) {
        if (b->executable->plan->memory->storage[node->operands[i]->id].kind == SM_PATCHES)
            return bind_in_cells(b, instruction, device, parts, err);
        parts[i] = *sm_patches_of(b, node->operands[i], device)->at;
    }
    bool copied_in_place = node->op == SM_OP_COPY && parts->slot == results->slot;
    return copied_in_place ? SM_OK
                           : add_task(b, instruction, node, device, parts, sm_kernel_prepare, err);
}

static sm_predicate bind_predicate(const sm_binder *b, const sm_value *value, bool is_local)
{
    const sm_executable *x = b->executable;
    const sm_axis *instances = value->placement->manual;
    int count = sm_axis_size(instances);
    sm_predicate predicate = {value, SM_NEW(b->arena, const sm_view *, count),
                              SM_NEW(b->arena, int64_t, count), is_local};
    for (const int *device = x->devices; device < x->devices + x->device_count; device++) {
        const int i = sm_axis_coord(instances, *device);
        if (i < 0 ||
            (is_local ? predicate.views[i] != NULL : *device != sm_axis_first_member(instances, i)))
            continue;
        sm_view *view = SM_NEW(b->arena, sm_view, 1);
        sm_keep_view(b, view, sm_patches_of(b, value, *device)->at);
        predicate.views[i] = view;
    }
    return predicate;
}

/* Whether ranks go through a region alike without knowing which of the others' devices sit out. */
static bool has_fixed_course(const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (sm_op_is_control(node->op)
                ? !sm_attr_present(node, SM_ATTR_TRIP_COUNT) || !has_fixed_course(node->regions[1])
                : sm_node_is_routed(node))
            return false;
    }
    return true;
}

static void add_swaps(const sm_binder *b, sm_instruction *instruction, const sm_value *state,
                      const sm_value *next)
{
    const sm_executable *x = b->executable;
    for (int local = 0; local < x->device_count; local++) {
        const int device = x->devices[local];
        sm_swap swap = {.device = device,
                        .mask = mask_for(b, &instruction->regions[1], state->placement->manual),
                        .state = sm_slot_of(x, state, device),
                        .next = sm_slot_of(x, next, device),
                        .bytes = sm_placement_elements(state->placement, device) *
                                 sm_type_size(state->shape.type)};
        if (swap.state == swap.next)
            return;
        SM_PUSH(b->arena, instruction->swaps, swap);
    }
}

static void add_cursors(const sm_binder *b, sm_instruction *instruction, const sm_value *state)
{
    const sm_executable *x = b->executable;
    const sm_planned_stack *planned = &x->plan->memory->stacks[state->id];
    for (int local = 0; planned->stack && local < x->device_count; local++) {
        const sm_view tile = sm_stored_view(x, state, x->devices[local]);
        sm_stack_cursor cursor = {.cursor = sm_slot_at(&x->slots, planned->cursor, local),
                                  .state = sm_slot_of(x, state, x->devices[local])};
        for (int d = 0; d < tile.box.rank; d++) {
            const int64_t bytes = tile.stride[d] * sm_type_size(tile.type);
            cursor.first += planned->stack->starts[d].first * bytes;
            cursor.step += planned->stack->starts[d].step * bytes;
        }
        SM_PUSH(b->arena, instruction->cursors, cursor);
    }
}

static sm_status bind_control(const sm_binder *b, sm_instruction *instruction, bool diverged,
                              sm_error *err)
{
    const sm_node *node = instruction->node;
    bool loops = node->op == SM_OP_WHILE;
    const sm_value *predicate = loops ? node->regions[0]->results.at[0] : node->operands[0];
    instruction->regions = SM_NEW(b->arena, sm_bound_region, node->region_count);
    for (int r = 0; (diverged || predicate->placement->manual) && r < node->region_count; r++)
        instruction->regions[r].active = SM_NEW(b->arena, bool, b->executable->plan->device_count);
    for (int i = 0; loops && i < node->result_count; i++) {
        add_swaps(b, instruction, node->regions[1]->parameters.at[i],
                  node->regions[1]->results.at[i]);
        add_cursors(b, instruction, node->regions[1]->parameters.at[i]);
    }
    for (int r = 0; r < node->region_count; r++)
        SM_TRY(sm_bind_region(b, node->regions[r], &instruction->regions[r], err));
    bool is_local = sm_attr_present(node, SM_ATTR_BUSY_SHARE) && predicate->placement->manual &&
                    has_fixed_course(node->regions[1]);
    instruction->predicate = bind_predicate(b, predicate, is_local);
    return SM_OK;
}

static sm_status bind_node(const sm_binder *b, const sm_node *node, sm_bound_region *bound,
                           sm_error *err)
{
    const sm_executable *x = b->executable;
    if (node->op == SM_OP_CONSTANT && !node->literal && sm_shape_elements(&node->results[0]->shape))
        return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                          "the file leaves out this constant's elements, so it can be planned but "
                          "not run; export it with as_text(\"hlo\") or as a protobuf");
    for (int i = 0; i < node->result_count; i++)
        sm_locate(b, node->results[i]);
    if (node->result_count && !x->plan->memory->buffer_of[node->results[0]->id])
        return SM_OK;

    sm_instruction *instruction = SM_NEW(b->arena, sm_instruction, 1);
    instruction->node = node;
    SM_PUSH(b->arena, bound->instructions, instruction);
    if (sm_op_is_control(node->op))
        return bind_control(b, instruction, bound->active != NULL, err);
    if (x->plan->memory->is_needless[node->id])
        return SM_OK;
    /* Instances that sit out still take part in exchanges, so their cursors must point
     * somewhere. */
    if (leading_placement(node) && !is_cursor(x, node))
        instruction->mask = mask_for(b, bound, leading_placement(node)->manual);
    if (sm_op_describe(node->op)->routed) {
        sm_bind_routed(b, instruction);
        return SM_OK;
    }
    if (node->op == SM_OP_HOST)
        SM_TRY(sm_check_cluster(x, node->cluster, err));
    else if (node->op == SM_OP_EXCHANGE || node->op == SM_OP_SETTLE || node->cluster) {
        (sm_is_prefetched(x, node) ? sm_bind_prefetch : sm_bind_exchange)(b, instruction);
        return SM_OK;
    }
    instruction->in_teams = sm_suits_teams(x, node);
    for (int local = 0; local < x->device_count; local++)
        if (has_work(node, x->devices[local]))
            SM_TRY(bind_on_device(b, instruction, x->devices[local], err));
    return SM_OK;
}

sm_status sm_bind_region(const sm_binder *b, const sm_region *region, sm_bound_region *bound,
                         sm_error *err)
{
    for (int i = 0; i < region->parameters.count; i++)
        sm_locate(b, region->parameters.at[i]);
    for (int n = 0; n < region->nodes.count; n++)
        SM_TRY(bind_node(b, region->nodes.at[n], bound, err));
    return SM_OK;
}
