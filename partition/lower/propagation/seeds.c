/* Starts tilings from annotations. */
#include <limits.h>

#include "partition/lower/policies.h"
#include "partition/lower/propagation/propagator.h"

static void join_group(sm_propagator *p, sm_value_tiling *s, int64_t group, const sm_shape *shape)
{
    int64_t key[SM_MAX_RANK + 1] = {group};
    for (int d = 0; d < shape->rank; d++)
        key[d + 1] = shape->dim[d];
    void **l = sm_map_slot(&p->groups, key, (size_t)(shape->rank + 1) * sizeof *key);
    if (!*l)
        *l = sm_add_tiling_link(p, NULL, true);
    sm_attach_tiling(p, *l, s);
}

/* Applies an annotation to the dimensions whose priority has been reached. The others stay closed
 * until their priority is. */
static void seed(sm_propagator *p, sm_value_tiling *s, sm_site site, const sm_placement *resolved)
{
    const sm_sharding *sharding = site.sharding;
    if (sharding->kind == SM_SHARDING_UNKNOWN)
        return;
    p->source = NULL;
    if (!s->causes) {
        site.origin = s->origin;
        sm_cause annotation = {.site = SM_COPY(p->devices->arena, &site, 1), .origin = s->origin};
        s->causes = SM_COPY(p->devices->arena, &annotation, 1);
    }
    uint32_t open = sharding->open_dims;
    s->closed = open ? 0 : SM_HOLDERS_BIT;
    for (int d = 0; d < resolved->rank; d++) {
        bool due = sharding->priority[d] <= p->priority;
        if (due)
            sm_merge_dim(p, s, d, resolved->dim[d]);
        else if (sharding->priority[d] < p->next_priority)
            p->next_priority = sharding->priority[d];
        s->closed |= (uint32_t)(!due || !(open >> d & 1)) << d;
    }
    sm_merge_holders(p, s, resolved->holders);
}

static void seed_value(sm_propagator *p, sm_value_tiling *s, sm_site site, const sm_shape *shape)
{
    const sm_sharding *sharding = site.sharding;
    if (!sharding)
        return;
    if (sharding->in_group && p->priority == 0)
        join_group(p, s, sharding->group, shape);
    seed(p, s, site, sm_placement_resolve(p->devices, sharding, shape, p->program->partitions));
}

static sm_status seed_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    sm_propagator *p = context;
    if (node->op != SM_OP_CONSTRAIN && !node->boundary)
        return SM_OK;
    const sm_value *result = node->results[0];
    sm_site site = {SM_ON_OP, .sharding = node->boundary ? node->boundary : result->sharding};
    if (node->op != SM_OP_TO_LOCAL) {
        seed_value(p, sm_tiling_of(p, result), site, &result->shape);
        return SM_OK;
    }
    const sm_placement *global = sm_placement_resolve(
        p->devices, node->boundary, &node->operands[0]->shape, p->program->partitions);
    sm_placement local = {.rank = global->rank};
    for (int d = 0; d < local.rank; d++)
        local.dim[d] = sm_split_within_block(p, node->blocks, global->dim[d], result->shape.dim[d]);
    seed(p, sm_tiling_of(p, result), site, &local);
    return SM_OK;
}

/* Whether a node's first result is its first operand, changed in a part or only rearranged. */
static bool keeps_tensor(const sm_node *node)
{
    return node->op == SM_OP_DYNAMIC_UPDATE || node->op == SM_OP_SCATTER ||
           node->op == SM_OP_RESHAPE || node->op == SM_OP_TRANSPOSE || node->op == SM_OP_CONVERT ||
           (node->op == SM_OP_BROADCAST && !sm_repeats_elements(node));
}

typedef SM_LIST(sm_value_tiling *) tiling_list;

static void keep(const sm_propagator *p, tiling_list *kept, sm_value_tiling *s,
                 const void *annotated)
{
    if (s->kept_with)
        return;
    s->kept_with = annotated;
    SM_PUSH(p->arena, *kept, s);
}

/* Marks the tensors that have a closed annotation, with their slices and other forms. */
static void keep_annotated(const sm_propagator *p)
{
    const sm_graph *graph = p->program->graph;
    tiling_list kept = {0};
    for (int i = 0; i < graph->value_count + graph->outputs.count; i++) {
        sm_value_tiling *s =
            i < graph->value_count ? &p->tilings[i] : &p->outputs[i - graph->value_count];
        if (s->closed & SM_HOLDERS_BIT)
            keep(p, &kept, s, s);
    }
    for (int k = 0; k < kept.count; k++) {
        const sm_value_tiling *s = kept.at[k];
        for (int i = 0; i < s->links.count; i++) {
            const sm_tiling_link *l = s->links.at[i];
            const sm_node *node = l->node;
            for (int t = 0; t < l->tied.count; t++)
                keep(p, &kept, l->tied.at[t], s->kept_with);
            const bool slices =
                node && (node->op == SM_OP_SLICE || node->op == SM_OP_DYNAMIC_SLICE);
            if (!slices && !(node && keeps_tensor(node)))
                continue;
            if (s == sm_tiling_of(p, node->operands[0]))
                keep(p, &kept, sm_tiling_of(p, node->results[0]), s->kept_with);
            else if (!slices && s == sm_tiling_of(p, node->results[0]))
                keep(p, &kept, sm_tiling_of(p, node->operands[0]), s->kept_with);
        }
    }
}

static sm_status seed_batch(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    sm_propagator *p = context;
    const sm_preferred_placements *before = p->policy.batches_first;
    for (int i = 0; node->op == SM_OP_DOT && i < 2; i++) {
        const int id = node->operands[i]->id;
        const sm_placement *moved = sm_batch_first(p->devices, node, i, before->values[id]);
        const sm_value_tiling source = {.causes = before->provenance[id].causes};
        if (moved)
            sm_offer_tiling(p, &source, &p->tilings[id], moved);
        p->source = NULL;
    }
    return SM_OK;
}

static void seed_graph(sm_propagator *p)
{
    const sm_graph *graph = p->program->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_value *value = graph->body->parameters.at[i];
        seed_value(p, sm_tiling_of(p, value),
                   (sm_site){SM_ON_INPUT, i, .sharding = graph->inputs.at[i].sharding},
                   &value->shape);
    }
    sm_region_walk(graph->body, seed_node, p, NULL);
    for (int i = 0; i < graph->outputs.count; i++)
        seed_value(p, &p->outputs[i],
                   (sm_site){SM_ON_OUTPUT, i, .sharding = graph->outputs.at[i].sharding},
                   &graph->body->results.at[i]->shape);
}

void sm_seed_tilings(sm_propagator *p)
{
    p->next_priority = INT_MAX;
    seed_graph(p);
    if (p->policy.keeps_annotated)
        keep_annotated(p);
    if (p->policy.batches_first && p->next_priority == INT_MAX)
        sm_region_walk(p->program->graph->body, seed_batch, p, NULL);
}
