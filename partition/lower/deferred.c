/* Ops that are computed only when, and where, a user needs them. */
#include "partition/lower/lowering.h"
#include "partition/rules/reshape.h"

/* Bounds the recursion and the time that pricing one need can take. */
enum { MAX_DEFERRED_OPS = 64 };

static bool only_rearranges(sm_op op)
{
    return op == SM_OP_RESHAPE || op == SM_OP_TRANSPOSE || op == SM_OP_REVERSE || op == SM_OP_SLICE;
}

static bool only_places(sm_op op)
{
    return op == SM_OP_CONSTANT || op == SM_OP_IOTA || op == SM_OP_BROADCAST || op == SM_OP_PAD ||
           op == SM_OP_CONCATENATE;
}

/* Whether the node is a widening cast, which is deferred so that data travels in its narrow
 * type. */
static bool widens(const sm_node *node)
{
    return node->op == SM_OP_CONVERT &&
           sm_type_size(node->results[0]->shape.type) > sm_type_size(node->operands[0]->shape.type);
}

const sm_placement *sm_deferred_need(const sm_lowering *l, const sm_lowered_value *tensor,
                                     const sm_placement *need, int i)
{
    const sm_node *node = tensor->deferred;
    const sm_shape *operand = &node->operands[i]->shape;
    if (node->op == SM_OP_RESHAPE)
        return sm_reshape_image(l->devices, need, &tensor->shape, operand);
    const sm_rule *rule = l->program->rules[node->id];
    sm_work work = {.holders = need->holders};
    for (int d = 0; d < need->rank; d++)
        work.split[rule->results[0][d].factor] = need->dim[d];
    const sm_placement *boxes =
        sm_rule_boxes(l->devices, rule->operands[i], operand, need->manual, &work);
    return sm_placement_with_partial(l->devices, boxes, need->partial, need->reduction);
}

/* The result's placement in which the operand's tiles stay on their devices, so that nothing
 * moves. */
static const sm_placement *rearranged_home(const sm_lowering *l, const sm_node *node)
{
    const sm_placement *from = sm_lowered_of(l, node->operands[0])->home;
    if (node->op == SM_OP_RESHAPE)
        return sm_reshape_nearest(l->devices, from, &node->operands[0]->shape,
                                  &node->results[0]->shape);
    const sm_rule *rule = l->program->rules[node->id];
    sm_work work = {.holders = from->holders};
    for (int d = 0; d < from->rank; d++) {
        const sm_dim_rule *dim = &rule->operands[0][d];
        work.split[dim->factor] =
            node->op == SM_OP_SLICE
                ? sm_rule_split_image(l->devices, rule, dim, from->dim[d])
                : sm_rule_carry_split(l->devices, dim, from->dim[d], from->dim[d]->extent);
    }
    const sm_placement *home =
        sm_rule_boxes(l->devices, rule->results[0], &node->results[0]->shape, from->manual, &work);
    return sm_placement_with_partial(l->devices, home, from->partial, from->reduction);
}

static const sm_placement *placed_home(const sm_lowering *l, const sm_node *node)
{
    const sm_rule *rule = l->program->rules[node->id];
    const sm_placement *preferred = l->preferred->values[node->results[0]->id];
    sm_work work = sm_work_whole(l->devices, rule);
    for (int i = 0; i < node->operand_count; i++) {
        const sm_lowered_value *operand = sm_lowered_of(l, node->operands[i]);
        if (!operand->anywhere)
            sm_work_absorb(l->devices, rule, preferred->manual, rule->operands[i], operand->home,
                           &work);
    }
    if (!widens(node) || sm_lowered_of(l, node->operands[0])->anywhere)
        sm_work_absorb(l->devices, rule, preferred->manual, rule->results[0], preferred, &work);
    return sm_rule_boxes(l->devices, rule->results[0], &node->results[0]->shape, preferred->manual,
                         &work);
}

/* Whether a slice takes part of a value that has another user too, perhaps behind a pad. */
static bool is_read_in_windows(const sm_lowering *l, const sm_value *value)
{
    const sm_uses *uses = &l->program->uses[value->id];
    for (int u = 0; u < uses->count; u++) {
        const sm_node *user = uses->at[u].node;
        if (user && (user->op == SM_OP_SLICE ? uses->count > 1
                                             : user->op == SM_OP_PAD && uses->at[u].index == 0 &&
                                                   is_read_in_windows(l, user->results[0])))
            return true;
    }
    return false;
}

/* Arithmetic that is deferred is done again for each window of a stencil or a roll, which gains
 * nothing if every device wants all of it. */
static bool is_better_whole(const sm_lowering *l, const sm_value *value)
{
    const sm_placement *preferred = l->preferred->values[value->id];
    return sm_axis_size(preferred->tiles) == sm_axis_size(preferred->manual) &&
           is_read_in_windows(l, value);
}

bool sm_defer(sm_lowering *l, const sm_node *node)
{
    if (node->result_count != 1)
        return false;
    const sm_value *result = node->results[0];
    sm_lowered_value tensor = {.shape = result->shape,
                               .stands_for = result->id + 1,
                               .scope = l->scope,
                               .deferred = node,
                               .deferred_size = 1,
                               .anywhere = true,
                               .one_user = l->program->uses[result->id].count == 1};
    for (int i = 0; i < node->operand_count; i++) {
        const sm_lowered_value *operand = sm_lowered_of(l, node->operands[i]);
        tensor.anywhere &= operand->anywhere;
        tensor.one_user &= operand->one_user;
        /* Pricing stops at a tensor that is anywhere, so only the depth of its deferred ops
         * matters. */
        tensor.deferred_size = operand->anywhere
                                   ? (int)sm_max(tensor.deferred_size, operand->deferred_size + 1)
                                   : tensor.deferred_size + operand->deferred_size;
    }
    bool elementwise = sm_op_describe(node->op)->elementwise;
    if (only_rearranges(node->op))
        tensor.home = rearranged_home(l, node);
    else if (only_places(node->op) || widens(node) ||
             (elementwise && tensor.anywhere && !is_better_whole(l, result)))
        tensor.home = placed_home(l, node);
    else
        return false;
    if (node->op == SM_OP_RESHAPE && tensor.anywhere)
        tensor.home = sm_placement_whole(l->devices, &tensor.shape, tensor.home->manual);

    sm_lowered_value *stored = sm_lowered_of(l, result);
    *stored = tensor;
    if (tensor.deferred_size > MAX_DEFERRED_OPS) {
        l->origin = node->origin;
        sm_define(l, result, sm_materialise(l, stored, sm_expected_placement(l, result)));
    }
    return true;
}
