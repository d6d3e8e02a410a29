/* Inlines one task: reads its operands, computes or rearranges them, and writes its results. */
#include "base/scalar.h"
#include "exec/bind/procedure/solves.h"
#include "exec/bind/procedure/writer.h"
#include "exec/kernels/alias.h"

/* Ops that only rearrange */

/* Each gives the result's element at `index`, which it may change. */
typedef sm_lane element_finder(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                               int64_t *index);

static sm_lane copied(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                      int64_t *index)
{
    (void)r;
    return operands[0][sm_element_number(&call->operands->box, index)];
}

static sm_lane reshaped(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                        int64_t *index)
{
    (void)r;
    return operands[0][sm_element_number(&call->results->box, index)];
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
    const int64_t number = sm_element_number(&call->operands->box, index);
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
    return operands[i][sm_element_number(&call->operands[i].box, index)];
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

/* Any task */

static sm_inline_kernel *kernel_for(const sm_node *node)
{
    if (node->op == SM_OP_FUSION || sm_op_describe(node->op)->elementwise)
        return sm_inline_fusion;
    if (node->op == SM_OP_REDUCE || node->op == SM_OP_REDUCE_TILE)
        return sm_inline_reduce;
    return node->op == SM_OP_DOT ? sm_inline_dot : finders[node->op] ? rearrange : sm_inline_solve;
}

static bool is_indexed(sm_op op)
{
    return op == SM_OP_DYNAMIC_SLICE || op == SM_OP_DYNAMIC_UPDATE || op == SM_OP_GATHER ||
           op == SM_OP_SCATTER;
}

bool sm_can_inline(const sm_task *task)
{
    const sm_node *node = task->call.node;
    if (is_indexed(node->op))
        return sm_can_inline_indexed(&task->call);
    if (kernel_for(node) == sm_inline_solve && !sm_has_whole_matrices(&task->call))
        return false;
    bool has_terms = true;
    for (int i = 0; !finders[node->op] && i < node->operand_count + node->result_count; i++)
        has_terms &= sm_box_elements(&sm_call_view(&task->call, i)->box) > 0;
    return has_terms && task->prepare == sm_kernel_prepare;
}

void sm_inline_task(sm_procedure_writer *w, const sm_task *task)
{
    const sm_call *call = &task->call;
    const sm_node *node = call->node;
    if (is_indexed(node->op)) {
        sm_inline_indexed(w, call);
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
