/* Refuses what XLA cannot run, or what the graph no longer knows how to spell. */
#include "partition/handover/refusals.h"

#include <string.h>

#include "ir/matrix_op.h"
#include "partition/handover/localiser.h"

/* Padding and indexing add a dimension to some tensors, and make others a few times as large. */
enum { MOST_DIMENSIONS = SM_MAX_RANK - 1, MOST_TILE_BITS = 40 };

#define REFUSE(err, origin, format, ...) \
    sm_fail_at(err, SM_UNSUPPORTED, origin, "cannot be handed over: " format, __VA_ARGS__)

static sm_status check_value(const sm_value *value, const sm_origin *origin, sm_error *err)
{
    if (value->shape.rank > MOST_DIMENSIONS)
        return REFUSE(err, origin, "%s has more than %d dimensions",
                      sm_shape_text(&value->shape).text, MOST_DIMENSIONS);
    if (value->placement->largest > (int64_t)1 << MOST_TILE_BITS)
        return REFUSE(err, origin, "a tile of %s has more than 2^%d elements",
                      sm_shape_text(&value->shape).text, MOST_TILE_BITS);
    return SM_OK;
}

static sm_status check_port(const sm_port *port, const sm_value *value, sm_error *err)
{
    if (value->placement->manual)
        return REFUSE(err, port->origin, "it has %d instances, outside any manual region",
                      value->placement->manual->size);
    return check_value(value, port->origin, err);
}

static sm_status refuse_host_code(const sm_host_cluster *cluster, sm_error *err)
{
    int n = 0;
    while (n < cluster->nodes.count - 1 && !cluster->reasons.at[n])
        n++;
    const sm_node *node = cluster->nodes.at[n];
    return REFUSE(err, node->origin, "%s is host code, since %s",
                  node->target ? node->target : sm_op_name(node->op),
                  cluster->reasons.at[n] ? cluster->reasons.at[n] : "other host code needs it");
}

/* The writer copies a call's options into a dictionary as they are. */
static bool is_plain_config(sm_bytes config)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyz0123456789_=:,.- ";
    const size_t braces = config.size && *config.data == '{' && config.data[config.size - 1] == '}';
    return !config.size || strspn(config.data + braces, plain) == config.size - 2 * braces;
}

static sm_status check_call(const sm_node *call, sm_error *err)
{
    if (!sm_matrix_op_of(call).kind)
        return REFUSE(err, call->origin,
                      "the custom call %s is no routine of linear algebra, and shardmill does not "
                      "keep the layouts and attributes of others",
                      call->target);
    if (!is_plain_config(call->config))
        return REFUSE(err, call->origin, "the options of %s are not plain numbers and flags",
                      call->target);
    return SM_OK;
}

static bool is_dilated(const sm_node *node)
{
    const sm_ints base = sm_attr_list(node, SM_ATTR_BASE_DILATIONS);
    bool dilated = false;
    for (int d = 0; d < base.count; d++)
        dilated |= base.at[d] != 1 || sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[d] != 1;
    return dilated;
}

static sm_status check_node(void *context, sm_node *node, sm_error *err)
{
    (void)context;
    if (!sm_can_localise(node->op))
        return REFUSE(err, node->origin, "the op %s has no form with padded tiles",
                      sm_op_name(node->op));
    if (node->op == SM_OP_CONSTANT && !node->literal)
        return REFUSE(err, node->origin, "the file leaves out the elements of this %s",
                      sm_shape_text(&node->results[0]->shape).text);
    if (node->op == SM_OP_SELECT_AND_SCATTER && is_dilated(node))
        return REFUSE(err, node->origin, "StableHLO's %s has no dilation", "select_and_scatter");
    if (node->op == SM_OP_CUSTOM_CALL)
        SM_TRY(check_call(node, err));
    for (int i = 0; i < node->result_count; i++)
        SM_TRY(check_value(node->results[i], node->origin, err));
    return SM_OK;
}

sm_status sm_check_handover(const sm_plan *plan, sm_error *err)
{
    const sm_graph *graph = plan->partitioned;
    if (plan->replica_count > 1)
        return sm_fail(err, SM_UNSUPPORTED, (sm_loc){.file = graph->file},
                       "cannot be handed over: the program has %d replicas, and a manual "
                       "computation has only partitions",
                       plan->replica_count);
    if (plan->clusters.count)
        return refuse_host_code(plan->clusters.at[0], err);
    for (int i = 0; i < graph->inputs.count; i++)
        SM_TRY(check_port(&graph->inputs.at[i], graph->body->parameters.at[i], err));
    for (int i = 0; i < graph->outputs.count; i++)
        SM_TRY(check_port(&graph->outputs.at[i], graph->body->results.at[i], err));
    return sm_region_walk(graph->body, check_node, NULL, err);
}
