/* Inlines the ops that find their elements by indices: dynamic slices and updates, gathers and
 * scatters. A window whose place is known only at run time is reached through memory. */
#include <stdlib.h>

#include "exec/bind/procedure/writer.h"
#include "exec/codegen/elementwise.h"
#include "exec/codegen/ops/instructions.h"
#include "exec/kernels/structured/indexing.h"

/* A window of a tensor. With no `moved` address, the patch itself says where it is. */
typedef struct {
    sm_patch patch;
    sm_code_pointer moved;
    sm_code_value in_range; /* whether no start had to be clamped; no value if none can be */
    bool out_of_range;      /* known already */
} window;

static window window_at_origin(const sm_patch *whole)
{
    return (window){.patch = *whole};
}

/* Narrows dimension `d` to `span`, counted from `start`, which is clamped to [0, last]. */
static void place_window(sm_procedure_writer *w, window *at, int d, sm_span span,
                         sm_code_value start, int64_t last)
{
    sm_view *view = &at->patch.view;
    const int64_t step = view->stride[d] * sm_type_size(view->type);
    int64_t known = span.start - view->box.span[d].start;
    if (start.text && sm_code_is_constant(start) && start.type != SM_U64 && start.type != SM_U32) {
        const int64_t asked = strtoll(start.text, NULL, 10);
        known += sm_clamp(asked, 0, last);
        at->out_of_range |= asked < 0 || asked > last;
    } else if (start.text) {
        sm_code *code = w->code;
        const sm_type type = start.type == SM_U64 ? SM_U64 : SM_S64;
        const sm_code_value asked = sm_code_convert(code, start, type);
        start = sm_code_binary(code, SM_OP_MAXIMUM, asked, sm_code_integer(code, type, 0));
        start = sm_code_binary(code, SM_OP_MINIMUM, start, sm_code_integer(code, type, last));
        const sm_code_value same = sm_code_compare(code, SM_EQ, start, asked);
        at->in_range =
            at->in_range.text ? sm_code_binary(code, SM_OP_AND, at->in_range, same) : same;
        at->moved = sm_code_offset(
            code, at->moved.text ? at->moved : sm_patch_address(w, &at->patch), start, step, 0);
    }
    if (at->moved.text)
        at->moved = sm_code_offset(w->code, at->moved, (sm_code_value){0}, 0, known * step);
    view->data += known * step;
    view->box.span[d] = span;
}

static sm_lane *read_window(sm_procedure_writer *w, const window *at)
{
    return at->moved.text ? sm_load_view(w, &at->patch.view, at->moved)
                          : sm_read_patch(w, &at->patch);
}

static void write_window(sm_procedure_writer *w, const window *at, const sm_lane *elements)
{
    if (at->moved.text)
        sm_store_view(w, &at->patch.view, at->moved, elements);
    else
        sm_write_patch(w, &at->patch, elements);
}

static sm_code_value element_of(sm_procedure_writer *w, const sm_lane *tensor, int64_t number)
{
    return sm_registers_gather(&w->registers, tensor, (sm_lane_group){(int[]){(int)number}, 1});
}

static sm_lane *read_operand(sm_procedure_writer *w, const sm_call *call, int i)
{
    const sm_patch patch = sm_patch_of_view(w, &call->operands[i]);
    return sm_read_patch(w, &patch);
}

/* The tensor that an op picks from, with its memory up to date. */
static sm_patch source_of(sm_procedure_writer *w, const sm_call *call)
{
    const sm_patch whole = sm_patch_of_view(w, call->operands);
    if (whole.slot && !sm_track_slot(w, whole.slot)->is_in_memory)
        sm_flush_slot(w, whole.slot);
    return whole;
}

/* The result of an op that updates its first operand, filled with that. */
static sm_patch target_of(sm_procedure_writer *w, const sm_call *call)
{
    const sm_patch result = sm_patch_of_view(w, call->results);
    if (sm_patch_of_view(w, call->operands).slot != result.slot)
        sm_write_patch(w, &result, read_operand(w, call, 0));
    return result;
}

/* Dynamic slices and updates */

static const sm_box *slice_box(const sm_call *call)
{
    return call->node->op == SM_OP_DYNAMIC_UPDATE ? &call->operands[1].box : &call->results->box;
}

static int64_t last_start(const sm_node *node, int d)
{
    const sm_value *slice = node->op == SM_OP_DYNAMIC_UPDATE ? node->operands[1] : node->results[0];
    return node->operands[0]->shape.dim[d] - slice->shape.dim[d];
}

static bool holds_every_slice(const sm_call *call)
{
    sm_box reach = *slice_box(call);
    for (int d = 0; d < reach.rank; d++)
        reach.span[d].stop += last_start(call->node, d);
    return sm_box_elements(slice_box(call)) && sm_box_contains(&call->operands->box, &reach);
}

static window find_slice(sm_procedure_writer *w, const sm_call *call, const sm_patch *whole,
                         sm_lane *const *starts)
{
    window at = window_at_origin(whole);
    for (int d = 0; d < whole->view.box.rank; d++) {
        const int64_t last = last_start(call->node, d);
        place_window(w, &at, d, slice_box(call)->span[d],
                     last ? element_of(w, starts[d], 0) : (sm_code_value){0}, last);
    }
    return at;
}

static void inline_slice(sm_procedure_writer *w, const sm_call *call)
{
    const sm_node *node = call->node;
    sm_lane **starts = SM_NEW(w->arena, sm_lane *, SM_MAX_RANK);
    for (int d = 0, rank = call->results->box.rank; d < rank; d++)
        starts[d] = read_operand(w, call, node->operand_count - rank + d);
    if (node->op == SM_OP_DYNAMIC_UPDATE) {
        const sm_lane *update = read_operand(w, call, 1);
        const sm_patch target = target_of(w, call);
        const window at = find_slice(w, call, &target, starts);
        write_window(w, &at, update);
        return;
    }
    const sm_patch source = source_of(w, call), result = sm_patch_of_view(w, call->results);
    const window at = find_slice(w, call, &source, starts);
    if (w->binder->executable->plan->memory->storage[node->results[0]->id].is_cursor)
        sm_point_cursor(w, result.slot, at.moved.text ? at.moved : sm_patch_address(w, &at.patch));
    else
        sm_write_patch(w, &result, read_window(w, &at));
}

/* Gathers and scatters */

static const sm_box *windows_box(const sm_call *call)
{
    return call->node->op == SM_OP_GATHER ? &call->results->box : &call->operands[2].box;
}

/* What the windows of the positions in `positions` cover of dimension `d`, before any start. */
static sm_span covered(const sm_indexing *indexing, const sm_box *positions, const sm_box *windows,
                       int d)
{
    const sm_indexed_dim *dim = &indexing->dim[d];
    if (dim->batch >= 0)
        return positions->span[dim->batch];
    return dim->window_dim >= 0 ? windows->span[dim->window_dim] : (sm_span){0, 1};
}

static bool holds_every_window(const sm_call *call)
{
    const sm_indexing indexing =
        sm_indexing_describe(call->node, &call->operands->box, windows_box(call));
    sm_box reach = call->operands->box;
    bool fits = sm_box_elements(windows_box(call)) > 0;
    for (int d = 0; d < reach.rank; d++) {
        reach.span[d] = covered(&indexing, &indexing.positions, windows_box(call), d);
        reach.span[d].stop +=
            indexing.dim[d].component >= 0 ? sm_max(indexing.dim[d].last_start, 0) : 0;
        fits &= indexing.dim[d].last_start >= 0;
    }
    return fits && sm_box_contains(&call->operands->box, &reach);
}

/* One position of a gather or scatter. */
typedef struct {
    window at;
    int *numbers, count; /* of its window's elements among all windows, in row-major order */
} position;

static position find_position(sm_procedure_writer *w, const sm_call *call,
                              const sm_indexing *indexing, const sm_patch *whole,
                              const sm_lane *indices, const int64_t *index)
{
    const sm_box *all_indices = &call->operands[1].box;
    sm_box one = indexing->positions, own = *windows_box(call);
    int64_t in_indices[SM_MAX_RANK + 1] = {0}, element[SM_MAX_RANK];
    for (int p = 0; p < one.rank; p++) {
        one.span[p] = own.span[indexing->windows_dim[p]] = (sm_span){index[p], index[p] + 1};
        in_indices[indexing->indices_dim[p]] = index[p];
    }
    position found = {window_at_origin(whole), SM_NEW(w->arena, int, sm_box_elements(&own)), 0};
    for (int d = 0; d < whole->view.box.rank; d++) {
        const sm_indexed_dim *dim = &indexing->dim[d];
        in_indices[indexing->vector_dim] = dim->component;
        const sm_code_value start =
            dim->component < 0 ? (sm_code_value){0}
                               : element_of(w, indices, sm_element_number(all_indices, in_indices));
        place_window(w, &found.at, d, covered(indexing, &one, windows_box(call), d), start,
                     dim->last_start);
    }
    for (bool more = sm_box_first(&own, element); more; more = sm_box_next(&own, element))
        found.numbers[found.count++] = (int)sm_element_number(windows_box(call), element);
    return found;
}

static void inline_gather(sm_procedure_writer *w, const sm_call *call)
{
    const sm_indexing indexing =
        sm_indexing_describe(call->node, &call->operands->box, windows_box(call));
    const sm_lane *indices = read_operand(w, call, 1);
    const sm_patch source = source_of(w, call), result = sm_patch_of_view(w, call->results);
    sm_lane *gathered = SM_NEW(w->arena, sm_lane, sm_box_elements(windows_box(call)));
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&indexing.positions, index); more;
         more = sm_box_next(&indexing.positions, index)) {
        const position p = find_position(w, call, &indexing, &source, indices, index);
        const sm_lane *elements = read_window(w, &p.at);
        for (int i = 0; i < p.count; i++)
            gathered[p.numbers[i]] = elements[i];
    }
    sm_write_patch(w, &result, gathered);
}

static void combine_window(sm_procedure_writer *w, const sm_region *combiner, const position *p,
                           const sm_lane *updates)
{
    sm_lane *sides[] = {read_window(w, &p->at), SM_NEW(w->arena, sm_lane, p->count)};
    for (int i = 0; i < p->count; i++)
        sides[1][i] = updates[p->numbers[i]];
    sm_apply_in_registers(&w->registers, combiner, &p->at.patch.view.box, sides, sides);
    write_window(w, &p->at, sides[0]);
}

static void inline_scatter(sm_procedure_writer *w, const sm_call *call)
{
    const sm_indexing indexing =
        sm_indexing_describe(call->node, &call->operands->box, windows_box(call));
    const sm_lane *indices = read_operand(w, call, 1), *updates = read_operand(w, call, 2);
    const sm_patch target = target_of(w, call);
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&indexing.positions, index); more;
         more = sm_box_next(&indexing.positions, index)) {
        const position p = find_position(w, call, &indexing, &target, indices, index);
        if (p.at.out_of_range)
            continue;
        if (!p.at.in_range.text) {
            combine_window(w, call->node->regions[0], &p, updates);
            continue;
        }
        sm_code_if(w->code, p.at.in_range);
        const sm_writer_mark mark = sm_writer_enter(w);
        combine_window(w, call->node->regions[0], &p, updates);
        sm_writer_leave(w, mark);
        sm_code_end(w->code);
    }
}

/* Any of them */

bool sm_can_inline_indexed(const sm_call *call)
{
    const sm_op op = call->node->op;
    return op == SM_OP_GATHER || op == SM_OP_SCATTER ? holds_every_window(call)
                                                     : holds_every_slice(call);
}

bool sm_updates_in_memory(const sm_procedure_writer *w, const sm_call *call)
{
    const sm_node *node = call->node;
    if (node->op != SM_OP_SCATTER)
        return node->op == SM_OP_DYNAMIC_UPDATE;
    const sm_type type = call->operands[1].type;
    return sm_patch_of_view(w, &call->operands[1]).slot || type == SM_U32 || type == SM_U64;
}

void sm_inline_indexed(sm_procedure_writer *w, const sm_call *call)
{
    const sm_op op = call->node->op;
    (op == SM_OP_GATHER    ? inline_gather
     : op == SM_OP_SCATTER ? inline_scatter
                           : inline_slice)(w, call);
}
