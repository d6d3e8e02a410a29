/* Builds the nodes of a device's code. */
#include "partition/handover/localiser.h"

sm_local_draft *sm_local_op(const sm_localiser *l, sm_op op, sm_value *const *operands, int count)
{
    sm_local_draft *draft = SM_NEW(l->arena, sm_local_draft, 1);
    draft->node =
        (sm_node){.op = op,
                  .operands = sm_copy(l->arena, operands, (size_t)count, sizeof(sm_value *)),
                  .operand_count = count,
                  .result_count = 1,
                  .attrs = draft->attrs};
    return draft;
}

sm_local_draft *sm_local_op_like(const sm_localiser *l, const sm_node *node,
                                 sm_value *const *operands, int count)
{
    sm_local_draft *draft = sm_local_op(l, node->op, operands, count);
    draft->node.result_count = node->result_count;
    draft->node.literal = node->literal;
    draft->node.target = node->target;
    draft->node.config = node->config;
    for (int i = 0; i < node->attr_count; i++)
        sm_local_set(l, draft, node->attrs[i].key, node->attrs[i].value);
    draft->node.regions = SM_NEW(l->arena, sm_region *, node->region_count);
    draft->node.region_count = node->region_count;
    for (int r = 0; r < node->region_count; r++)
        draft->node.regions[r] = sm_region_clone(l->emit.graph, node->regions[r]);
    return draft;
}

static int64_t *set_copy(const sm_localiser *l, sm_local_draft *draft, sm_attr_key key,
                         sm_ints value)
{
    int i = 0;
    while (i < draft->node.attr_count && draft->attrs[i].key != key)
        i++;
    int64_t *copy = SM_COPY(l->arena, value.at, value.count);
    draft->attrs[i] = (sm_attr){key, {copy, value.count}};
    draft->node.attr_count += i == draft->node.attr_count;
    return copy;
}

void sm_local_set(const sm_localiser *l, sm_local_draft *draft, sm_attr_key key, sm_ints value)
{
    set_copy(l, draft, key, value);
}

int64_t *sm_local_edit(const sm_localiser *l, sm_local_draft *draft, sm_attr_key key)
{
    return set_copy(l, draft, key, sm_attr_list(&draft->node, key));
}

void sm_local_set_function(const sm_localiser *l, sm_local_draft *draft, sm_region *function)
{
    draft->node.regions = SM_NEW(l->arena, sm_region *, 1);
    draft->node.regions[0] = function;
    draft->node.region_count = 1;
}

sm_value **sm_local_emit(const sm_localiser *l, const sm_local_draft *draft, const sm_shape *shape)
{
    return sm_emit_node(&l->emit, draft->node, shape)->results;
}

static sm_value *apply_node(const sm_localiser *l, const sm_node *node, const sm_map *applied,
                            const sm_shape *like)
{
    sm_value **operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = sm_map_get(applied, &node->operands[i]->id, sizeof(int));
    sm_shape shape = node->operand_count ? *like : (sm_shape){0};
    shape.type = node->results[0]->shape.type;
    return sm_repeat(
        l, *sm_local_emit(l, sm_local_op_like(l, node, operands, node->operand_count), &shape),
        like);
}

sm_value **sm_apply_function(const sm_localiser *l, const sm_region *function,
                             sm_value *const *operands)
{
    sm_map applied = {.arena = l->arena}; /* by the id of the function's value */
    for (int i = 0; i < function->parameters.count; i++)
        *sm_map_slot(&applied, &function->parameters.at[i]->id, sizeof(int)) = operands[i];
    for (int n = 0; n < function->nodes.count; n++) {
        const sm_node *node = function->nodes.at[n];
        sm_value *result = apply_node(l, node, &applied, &operands[0]->shape);
        *sm_map_slot(&applied, &node->results[0]->id, sizeof(int)) = result;
    }
    sm_value **results = SM_NEW(l->arena, sm_value *, function->results.count);
    for (int i = 0; i < function->results.count; i++)
        results[i] = sm_map_get(&applied, &function->results.at[i]->id, sizeof(int));
    return results;
}

sm_value *sm_repeat(const sm_localiser *l, sm_value *x, const sm_shape *like)
{
    return x->shape.rank < like->rank ? sm_emit_broadcast(&l->emit, x, like, (sm_ints){0}) : x;
}

sm_value *sm_identity_for(const sm_localiser *l, const sm_value *x, sm_monoid monoid)
{
    return sm_emit_identity(&l->emit, &(sm_shape){.type = x->shape.type}, monoid);
}

sm_value *sm_zero_for(const sm_localiser *l, const sm_value *x)
{
    return sm_emit_splat(&l->emit, &(sm_shape){.type = x->shape.type}, 0);
}

sm_value *sm_as_type(const sm_localiser *l, sm_value *x, sm_type type)
{
    return x->shape.type == type ? x : sm_emit_convert(&l->emit, x, type);
}

sm_value *sm_as_shape(const sm_localiser *l, sm_value *x, const sm_shape *like)
{
    return sm_shape_same_dims(&x->shape, like) ? x : sm_emit_reshape(&l->emit, x, like);
}

sm_value *sm_transposed(const sm_localiser *l, sm_value *x, const int64_t *order)
{
    for (int d = 0; d < x->shape.rank; d++)
        if (order[d] != d)
            return sm_emit_transpose(&l->emit, x, (sm_ints){order, x->shape.rank});
    return x;
}

sm_value *sm_untransposed(const sm_localiser *l, sm_value *x, const sm_shape *shape,
                          const int64_t *order)
{
    sm_shape transposed = *shape;
    int64_t inverse[SM_MAX_RANK] = {0};
    for (int d = 0; d < shape->rank; d++) {
        transposed.dim[d] = shape->dim[order[d]];
        inverse[order[d]] = d;
    }
    return sm_transposed(l, sm_as_shape(l, x, &transposed), inverse);
}
