#include "partition/routed/constants.h"

/* These limits keep planning quick. */
enum { MAX_OPS = 64, MAX_ELEMENTS = 1 << 21 };

typedef struct {
    sm_arena *arena;
    sm_map seen;
    SM_LIST(const sm_node *) nodes; /* in an order in which they can run */
    int visited;
} expression;

static bool can_evaluate(const sm_node *node)
{
    if (node->op == SM_OP_CONSTANT)
        return node->literal;
    return sm_op_describe(node->op)->elementwise || node->op == SM_OP_IOTA ||
           node->op == SM_OP_BROADCAST || node->op == SM_OP_RESHAPE ||
           node->op == SM_OP_TRANSPOSE || node->op == SM_OP_REVERSE || node->op == SM_OP_SLICE ||
           node->op == SM_OP_PAD || node->op == SM_OP_CONCATENATE || node->op == SM_OP_GATHER ||
           node->op == SM_OP_SORT;
}

/* Only integers are computed, since every rank must get the same plan on any processor. */
static bool collect(expression *e, const sm_value *value)
{
    const sm_node *node = value->node;
    if (!node || !can_evaluate(node) || sm_type_is_inexact(value->shape.type) ||
        sm_shape_elements(&value->shape) > MAX_ELEMENTS)
        return false;
    if (sm_map_get(&e->seen, &node->id, sizeof node->id))
        return true;
    bool known = ++e->visited <= MAX_OPS;
    for (int i = 0; known && i < node->operand_count; i++)
        known = collect(e, node->operands[i]);
    *sm_map_slot(&e->seen, &node->id, sizeof node->id) =
        SM_NEW(e->arena, void *, node->result_count);
    SM_PUSH(e->arena, e->nodes, node);
    return known;
}

static void **results_of(const expression *e, const sm_node *node)
{
    return sm_map_get(&e->seen, &node->id, sizeof node->id);
}

static bool evaluate(const sm_prepared_program *program, const expression *e, const sm_node *node)
{
    const void **operands = SM_NEW(e->arena, const void *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = results_of(e, node->operands[i]->node)[node->operands[i]->index];
    void **results = results_of(e, node);
    for (int i = 0; i < node->result_count; i++)
        results[i] = SM_NEW(e->arena, char, sm_shape_bytes(&node->results[i]->shape));
    sm_error ignored; /* the op then runs with the rest of the program, and fails there */
    return program->evaluate(e->arena, node, operands, results, &ignored) == SM_OK;
}

const void *sm_constant_elements(const sm_prepared_program *program, const sm_value *value)
{
    sm_devices *devices = program->devices;
    void **slot = sm_devices_memo(devices, "constant elements", value, NULL, 0);
    if (*slot)
        return *(const void **)*slot;
    sm_arena *temporary = sm_arena_child(program->arena);
    expression e = {temporary, .seen = {.arena = temporary}};
    bool known = program->evaluate && collect(&e, value);
    for (int n = 0; known && n < e.nodes.count; n++)
        known = evaluate(program, &e, e.nodes.at[n]);
    const void *elements = known
                               ? sm_copy(devices->arena, results_of(&e, value->node)[value->index],
                                         (size_t)sm_shape_bytes(&value->shape), 1)
                               : NULL;
    sm_arena_destroy(temporary);
    *slot = SM_COPY(devices->arena, &elements, 1);
    return elements;
}
