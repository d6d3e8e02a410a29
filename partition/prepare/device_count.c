/* How many devices a program runs on, and whether its annotations and shapes can be planned. */
#include "partition/prepare/program.h"

#include <inttypes.h>

#include "partition/prepare/directives.h"
#include "sharding/mesh.h"

typedef struct {
    int partitions;  /* 0 while they are being counted */
    int64_t exactly; /* the device count of the first tiled annotation, or 0 */
    int64_t at_least;
    const sm_node *over_all_replicas; /* the first collective that names no groups */
    bool reads_replica_id;
} device_usage;

static sm_status visit_annotation(device_usage *c, const sm_sharding *sharding,
                                  const sm_shape *shape, const sm_origin *origin, sm_error *err)
{
    if (!sharding)
        return SM_OK;
    if (c->partitions && sm_sharding_check(sharding, shape, c->partitions, err) != SM_OK)
        return sm_fail_at(err, SM_BAD_INPUT, origin, "%s", err->text);
    if (sharding->kind == SM_SHARDING_TILED && !c->exactly)
        c->exactly = sm_sharding_device_count(sharding);
    c->at_least = sm_max(c->at_least, sm_sharding_device_count(sharding));
    return SM_OK;
}

static bool is_over_all_replicas(const sm_node *node)
{
    return sm_op_describe(node->op)->collective && node->op != SM_OP_COLLECTIVE_PERMUTE &&
           !sm_attr_list(node, SM_ATTR_GROUPS).count &&
           sm_attr_int(node, SM_ATTR_GROUP_MODE) != SM_CROSS_PARTITION;
}

static sm_status visit_node(void *context, sm_node *node, sm_error *err)
{
    device_usage *c = context;
    c->reads_replica_id |= node->op == SM_OP_REPLICA_ID;
    if (!c->over_all_replicas && is_over_all_replicas(node))
        c->over_all_replicas = node;
    for (int i = 0; i < node->result_count; i++)
        SM_TRY(visit_annotation(c, node->results[i]->sharding, &node->results[i]->shape,
                                node->origin, err));
    if (node->boundary) {
        const sm_value *global = node->op == SM_OP_TO_LOCAL ? node->operands[0] : node->results[0];
        SM_TRY(visit_annotation(c, node->boundary, &global->shape, node->origin, err));
    }
    return SM_OK;
}

static sm_status visit_graph(device_usage *c, const sm_graph *graph, sm_error *err)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_port *input = &graph->inputs.at[i];
        const sm_shape *shape = &graph->body->parameters.at[i]->shape;
        if (!sm_shape_is_static(shape))
            return sm_fail_at(
                err, SM_UNSUPPORTED, input->origin,
                "%s has a size that is not known until run time; export it with fixed "
                "shapes",
                sm_shape_text(shape).text);
        SM_TRY(visit_annotation(c, input->sharding, shape, input->origin, err));
    }
    SM_TRY(sm_region_walk(graph->body, visit_node, c, err));
    for (int i = 0; i < graph->outputs.count; i++)
        SM_TRY(visit_annotation(c, graph->outputs.at[i].sharding,
                                &graph->body->results.at[i]->shape, graph->outputs.at[i].origin,
                                err));
    return SM_OK;
}

/* Counts the replicas. Where the file gives no count, that is the number of devices asked for
 * divided by the partitions. In a partitioned program, only a collective across replicas alone
 * suggests that there are several, since JAX's manual regions always read the replica's id and span
 * all replicas. */
static sm_status count_replicas(const sm_graph *graph, const device_usage *c, int asked,
                                int64_t *out, sm_error *err)
{
    int64_t partitions = sm_max(sm_max(c->at_least, graph->partition_count), 1);
    const sm_node *collective = c->over_all_replicas;
    if (collective && partitions > 1 &&
        sm_attr_int(collective, SM_ATTR_GROUP_MODE) != SM_CROSS_REPLICA)
        collective = NULL;
    *out = graph->replica_count;
    if (!graph->replica_count_open || !(collective || (c->reads_replica_id && partitions == 1)))
        return SM_OK;
    if (!asked && collective)
        return sm_fail_at(err, SM_BAD_INPUT, collective->origin,
                          "this is a collective over all replicas, but the file does not say how "
                          "many there are; give --devices");
    *out = sm_max(asked / partitions, 1);
    return SM_OK;
}

sm_status sm_count_devices(const sm_graph *graph, int asked, int otherwise, sm_device_count *out,
                           sm_error *err)
{
    sm_loc at = {.file = graph->file};
    device_usage c = {0};
    SM_TRY(visit_graph(&c, graph, err));
    int64_t replicas;
    SM_TRY(count_replicas(graph, &c, asked, &replicas, err));
    int64_t implied = c.exactly ? c.exactly : graph->partition_count;
    if (implied <= 1 && replicas == 1 && !c.exactly)
        implied = sm_max(c.at_least, otherwise);
    int64_t count =
        asked ? asked : sm_max(sm_max(implied, c.exactly ? 1 : c.at_least), 1) * replicas;
    if (count > SM_MAX_DEVICES)
        return sm_fail(err, SM_UNSUPPORTED, at, "%" PRId64 " devices are more than the limit of %d",
                       count, SM_MAX_DEVICES);
    if (count % replicas)
        return sm_fail(err, SM_BAD_INPUT, at,
                       "%" PRId64 " devices cannot be divided among %" PRId64 " replicas", count,
                       replicas);
    c.partitions = (int)(count / replicas);
    SM_TRY(visit_graph(&c, graph, err));
    const sm_directives *directives = graph->directives;
    if (directives && directives->dimensions && sm_mesh_size(directives->mesh) != c.partitions)
        return sm_fail(err, SM_BAD_INPUT, at, "the spec's mesh has %" PRId64 " devices, not %d",
                       sm_mesh_size(directives->mesh), c.partitions);
    *out = (sm_device_count){(int)count, (int)replicas};
    return SM_OK;
}
