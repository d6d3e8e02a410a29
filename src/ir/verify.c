/* Checks a whole graph: scopes, links between its parts, and each node's shapes. */
#include "ir/builder.h"
#include "ir/infer/infer.h"

typedef struct {
    const sm_graph *graph;
    sm_arena *arena;
    /* Each value that is in scope, by id; NULL for the others. */
    const sm_value **visible;
    sm_error *err;
} verifier;

/* Whether the node has a form that only a plan holds, for which there is no inference rule. */
static bool is_planned(const sm_node *node)
{
    return sm_op_describe(node->op)->plan_only || (node->blocks && !node->boundary) ||
           (node->op == SM_OP_CUMULATIVE && node->operand_count == 3) ||
           (node->op == SM_OP_FFT && sm_attr_present(node, SM_ATTR_DIMENSIONS)) ||
           (node->op == SM_OP_TOP_K && node->results[0]->placement);
}

static sm_status fault(const verifier *v, const sm_node *node, const char *text)
{
    const sm_origin whole = {.at.file = v->graph->file};
    return sm_fail_at(v->err, SM_FAILED, node ? node->origin : &whole, "faulty graph: %s %s",
                      node ? sm_op_name(node->op) : "the body", text);
}

static sm_status define(verifier *v, const sm_region *region, const sm_node *node,
                        sm_value *const *values, int count)
{
    const sm_node *blamed = node ? node : region->owner;
    for (int i = 0; i < count; i++) {
        const sm_value *value = values[i];
        if (value->id < 0 || value->id >= v->graph->value_count || v->visible[value->id])
            return fault(v, blamed, "defines a value with a wrong or repeated id");
        if (value->region != region || value->node != node || value->index != i)
            return fault(v, blamed, "defines a value that claims another place");
        if (!sm_shape_is_valid(&value->shape))
            return fault(v, blamed, "defines a value of an impossible shape");
        v->visible[value->id] = value;
    }
    return SM_OK;
}

static void forget(verifier *v, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        v->visible[values[i]->id] = NULL;
}

static bool is_function(const sm_region *region)
{
    return region->owner && !sm_op_is_control(region->owner->op);
}

static sm_status check_uses(const verifier *v, const sm_region *region, const sm_node *user,
                            sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const sm_value *value = values[i];
        if (!value || value->id < 0 || value->id >= v->graph->value_count ||
            v->visible[value->id] != value || (is_function(region) && value->region != region))
            return fault(v, user, "uses a value that is not in scope");
    }
    return SM_OK;
}

static sm_status check_shapes(const verifier *v, const sm_node *node)
{
    sm_shape *shapes = SM_NEW(v->arena, sm_shape, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = node->results[i]->shape;
    sm_inference in;
    return sm_infer(&in, v->arena, node, shapes, v->err);
}

static bool is_scalar_work(const sm_node *node)
{
    return (node->op == SM_OP_CONSTANT || sm_op_describe(node->op)->elementwise) &&
           node->result_count == 1 && node->results[0]->shape.rank == 0;
}

static sm_status verify_region(verifier *v, const sm_region *region);

static sm_status verify_node(verifier *v, const sm_region *region, const sm_node *node)
{
    if (node->parent != region || node->id < 0 || node->id >= v->graph->node_count)
        return fault(v, node, "claims another place");
    if (is_function(region) && region->owner->op != SM_OP_NEST && !is_scalar_work(node))
        return fault(v, node, "cannot be in a scalar function");
    SM_TRY(check_uses(v, region, node, node->operands, node->operand_count));
    for (int r = 0; r < node->region_count; r++) {
        if (node->regions[r]->owner != node)
            return fault(v, node, "has another node's region");
        SM_TRY(verify_region(v, node->regions[r]));
    }
    SM_TRY(define(v, region, node, node->results, node->result_count));
    return is_planned(node) ? SM_OK : check_shapes(v, node);
}

static sm_status verify_region(verifier *v, const sm_region *region)
{
    SM_TRY(define(v, region, NULL, region->parameters.at, region->parameters.count));
    for (int i = 0; i < region->nodes.count; i++)
        SM_TRY(verify_node(v, region, region->nodes.at[i]));
    SM_TRY(check_uses(v, region, region->owner, region->results.at, region->results.count));
    forget(v, region->parameters.at, region->parameters.count);
    for (int i = 0; i < region->nodes.count; i++)
        forget(v, region->nodes.at[i]->results, region->nodes.at[i]->result_count);
    return SM_OK;
}

sm_status sm_verify(const sm_graph *graph, sm_error *err)
{
    verifier v = {.graph = graph, .err = err};
    if (graph->inputs.count != graph->body->parameters.count ||
        graph->outputs.count != graph->body->results.count)
        return fault(&v, NULL, "does not match the inputs and outputs");
    v.arena = sm_arena_child(graph->arena);
    v.visible = SM_NEW(v.arena, const sm_value *, graph->value_count);
    sm_status status = verify_region(&v, graph->body);
    sm_arena_destroy(v.arena);
    return status;
}
