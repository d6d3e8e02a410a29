/* Inlines one task: reads its operands, computes or rearranges them, and writes its results. */
#include "base/scalar.h"
#include "exec/bind/procedure/writer.h"
#include "exec/codegen/elementwise.h"
#include "exec/kernels/alias.h"

/* Ops that only rearrange */

/* The row-major number of an index in a box, or -1 if it lies outside. */
static int64_t number_in(const sm_box *box, const int64_t *index)
{
    int64_t number = 0;
    for (int d = 0; d < box->rank; d++) {
        if (index[d] < box->span[d].start || index[d] >= box->span[d].stop)
            return -1;
        number = number * sm_span_length(box->span[d]) + index[d] - box->span[d].start;
    }
    return number;
}

/* Each gives the result's element at `index`, which it may change. */
typedef sm_lane element_finder(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                               int64_t *index);

static sm_lane copied(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      int64_t *index)
{
    (void)r;
    return operands[0][number_in(&call->operands->box, index)];
}

static sm_lane reshaped(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                        int64_t *index)
{
    (void)r;
    return operands[0][number_in(&call->results->box, index)];
}

/* The lanes are as large as an s64, so a view of them is a view of such a tensor. */
static sm_lane aliased(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                       int64_t *index)
{
    _Static_assert(sizeof(sm_lane) == sizeof(int64_t), "a lane has the size of an s64");
    (void)r;
    const sm_view all = sm_view_dense(SM_S64, &call->operands->box, operands[0]);
    const sm_view alias = sm_alias_view(call->node, &all, &call->results->box);
    return *(const sm_lane *)(alias.data + sm_view_offset(&alias, index));
}

static sm_lane counted(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                       int64_t *index)
{
    (void)operands;
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_integer(call->results->type, element,
                          index[sm_attr_int(call->node, SM_ATTR_DIMENSION)]);
    return sm_registers_constant(r, call->results->type, element);
}

static sm_lane padded(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      int64_t *index)
{
    (void)r;
    const sm_ints low = sm_attr_list(call->node, SM_ATTR_PAD_LOW);
    const sm_ints interior = sm_attr_list(call->node, SM_ATTR_PAD_INTERIOR);
    for (int d = 0; d < low.count; d++) {
        const bool spread = d < interior.count && call->node->operands[0]->shape.dim[d] > 1;
        const int64_t step = spread ? interior.at[d] + 1 : 1, place = index[d] - low.at[d];
        index[d] = place % step ? -1 : place / step;
    }
    const int64_t number = number_in(&call->operands->box, index);
    return number < 0 ? *operands[1] : operands[0][number];
}

static sm_lane joined(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      int64_t *index)
{
    (void)r;
    const int64_t d = sm_attr_int(call->node, SM_ATTR_DIMENSION);
    int i = 0;
    while (index[d] >= call->node->operands[i]->shape.dim[d])
        index[d] -= call->node->operands[i++]->shape.dim[d];
    return operands[i][number_in(&call->operands[i].box, index)];
}

static element_finder *const finders[SM_OP_COUNT] = {
    [SM_OP_COPY] = copied,       [SM_OP_RESHAPE] = reshaped, [SM_OP_BROADCAST] = aliased,
    [SM_OP_TRANSPOSE] = aliased, [SM_OP_REVERSE] = aliased,  [SM_OP_SLICE] = aliased,
    [SM_OP_IOTA] = counted,      [SM_OP_PAD] = padded,       [SM_OP_CONCATENATE] = joined};

static void rearrange(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      sm_lane **results)
{
    const sm_box *box = &call->results->box;
    sm_lane *next = *results = SM_NEW(r->arena, sm_lane, sm_box_elements(box));
    int64_t index[SM_MAX_RANK] = {0};
    for (bool more = sm_box_first(box, index); more; more = sm_box_next(box, index))
        *next++ = finders[call->node->op](r, call, operands, SM_COPY(r->arena, index, SM_MAX_RANK));
}

/* Dynamic slices and updates */

static int window_stream(const sm_node *node)
{
    return node->op == SM_OP_DYNAMIC_UPDATE ? 1 : node->operand_count;
}

static int64_t last_start(const sm_node *node, int d)
{
    const sm_value *window =
        node->op == SM_OP_DYNAMIC_UPDATE ? node->operands[1] : node->results[0];
    return node->operands[0]->shape.dim[d] - window->shape.dim[d];
}

static bool holds_every_window(const sm_call *call)
{
    sm_box reach = sm_call_view(call, window_stream(call->node))->box;
    for (int d = 0; d < reach.rank; d++)
        reach.span[d].stop += last_start(call->node, d);
    return sm_box_elements(&reach) && sm_box_contains(&call->operands->box, &reach);
}

static sm_code_value clamped_start(sm_procedure_writer *w, const sm_view *start, int64_t last)
{
    const sm_patch patch = sm_patch_of_view(w, start);
    sm_code_value x = sm_registers_gather(&w->registers, sm_read_patch(w, &patch),
                                          (sm_lane_group){(int[]){0}, 1});
    const sm_type type = x.type == SM_U64 ? SM_U64 : SM_S64;
    x = sm_code_binary(w->code, SM_OP_MAXIMUM, sm_code_convert(w->code, x, type),
                       sm_code_integer(w->code, type, 0));
    return sm_code_binary(w->code, SM_OP_MINIMUM, x, sm_code_integer(w->code, type, last));
}

/* Gives the address of the window in `whole`, and its view there. */
static sm_code_pointer find_window(sm_procedure_writer *w, const sm_call *call,
                                   const sm_patch *whole, sm_view *window)
{
    const sm_node *node = call->node;
    *window = whole->view;
    window->box = sm_call_view(call, window_stream(node))->box;
    sm_code_pointer at = sm_patch_address(w, whole);
    for (int d = 0; d < window->box.rank; d++) {
        const int64_t step = window->stride[d] * sm_type_size(window->type),
                      last = last_start(node, d);
        const sm_view *start = &call->operands[node->operand_count - window->box.rank + d];
        at = sm_code_offset(w->code, at, last ? clamped_start(w, start, last) : (sm_code_value){0},
                            step,
                            (window->box.span[d].start - whole->view.box.span[d].start) * step);
    }
    return at;
}

static void inline_dynamic_slice(sm_procedure_writer *w, const sm_call *call)
{
    const sm_patch whole = sm_patch_of_view(w, call->operands),
                   result = sm_patch_of_view(w, call->results);
    if (!sm_track_slot(w, whole.slot) || !sm_track_slot(w, whole.slot)->is_in_memory)
        sm_flush_slot(w, whole.slot);
    sm_view window;
    const sm_code_pointer at = find_window(w, call, &whole, &window);
    if (w->binder->executable->plan->memory->storage[call->node->results[0]->id].is_cursor)
        sm_point_cursor(w, result.slot, at);
    else
        sm_write_patch(w, &result, sm_load_view(w, &window, at));
}

/* The result's slot is one that stays in memory. */
static void inline_dynamic_update(sm_procedure_writer *w, const sm_call *call)
{
    const sm_patch whole = sm_patch_of_view(w, call->operands),
                   result = sm_patch_of_view(w, call->results);
    const sm_patch update = sm_patch_of_view(w, &call->operands[1]);
    const sm_lane *elements = sm_read_patch(w, &update);
    sm_view window;
    const sm_code_pointer at = find_window(w, call, &result, &window);
    if (whole.slot != result.slot)
        sm_write_patch(w, &result, sm_read_patch(w, &whole));
    sm_store_view(w, &window, at, elements);
}

/* Any task */

static sm_inline_kernel *kernel_for(const sm_node *node)
{
    if (node->op == SM_OP_FUSION || sm_op_describe(node->op)->elementwise)
        return sm_inline_fusion;
    if (node->op == SM_OP_REDUCE || node->op == SM_OP_REDUCE_TILE)
        return sm_inline_reduce;
    return node->op == SM_OP_DOT ? sm_inline_dot : rearrange;
}

bool sm_can_inline(const sm_task *task)
{
    const sm_node *node = task->call.node;
    if (node->op == SM_OP_DYNAMIC_SLICE || node->op == SM_OP_DYNAMIC_UPDATE)
        return holds_every_window(&task->call);
    bool has_terms = true;
    for (int i = 0; !finders[node->op] && i < node->operand_count + node->result_count; i++)
        has_terms &= sm_box_elements(&sm_call_view(&task->call, i)->box) > 0;
    return has_terms && task->prepare == sm_kernel_prepare;
}

void sm_inline_task(sm_procedure_writer *w, const sm_task *task)
{
    const sm_call *call = &task->call;
    const sm_node *node = call->node;
    if (node->op == SM_OP_DYNAMIC_SLICE || node->op == SM_OP_DYNAMIC_UPDATE) {
        (node->op == SM_OP_DYNAMIC_SLICE ? inline_dynamic_slice : inline_dynamic_update)(w, call);
        return;
    }
    sm_lane **tensors = SM_NEW(w->arena, sm_lane *, node->operand_count + node->result_count);
    sm_lane **results = tensors + node->operand_count;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_patch patch = sm_patch_of_view(w, &call->operands[i]);
        tensors[i] = sm_read_patch(w, &patch);
    }
    kernel_for(node)(&w->registers, call, tensors, results);
    for (int i = 0; i < node->result_count; i++) {
        const sm_patch patch = sm_patch_of_view(w, &call->results[i]);
        sm_write_patch(w, &patch, results[i]);
    }
}
