/* Looks at all of a program's annotations, drops them, or writes one for a spec. */
#include "partition/prepare/annotations.h"

#include "partition/prepare/directives.h"

typedef struct {
    bool drops;
    bool is_annotated;
    const sm_mesh *mesh;
    int64_t devices; /* of the first tiled annotation */
} survey;

static void notice(survey *s, const sm_sharding *sharding)
{
    s->is_annotated |= sharding && sharding->kind != SM_SHARDING_UNKNOWN;
    if (!s->mesh && sharding && sharding->named)
        s->mesh = sharding->named->mesh;
    if (!s->devices && sharding && sharding->kind == SM_SHARDING_TILED)
        s->devices = sm_sharding_device_count(sharding);
}

static bool changes_meaning(const sm_sharding *sharding)
{
    return sharding->kind == SM_SHARDING_MANUAL || sharding->kind == SM_SHARDING_UNREDUCED ||
           (sharding->kind == SM_SHARDING_TILED &&
            (sharding->manual > 1 || sharding->unreduced > 1));
}

static void visit(survey *s, const sm_sharding **sharding)
{
    notice(s, *sharding);
    if (s->drops && *sharding && !changes_meaning(*sharding))
        *sharding = NULL;
}

static sm_status visit_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    survey *s = context;
    s->is_annotated |= sm_op_describe(node->op)->collective || node->op == SM_OP_PARTITION_ID ||
                       node->op == SM_OP_REPLICA_ID;
    notice(s, node->boundary);
    for (int i = 0; i < node->result_count; i++)
        visit(s, &node->results[i]->sharding);
    return SM_OK;
}

static survey visit_graph(const sm_graph *graph, bool drops)
{
    survey s = {.drops = drops};
    for (int i = 0; i < graph->inputs.count; i++)
        visit(&s, &graph->inputs.at[i].sharding);
    for (int i = 0; i < graph->outputs.count; i++)
        visit(&s, &graph->outputs.at[i].sharding);
    sm_region_walk(graph->body, visit_node, &s, NULL);
    return s;
}

bool sm_is_annotated(const sm_graph *graph)
{
    return visit_graph(graph, false).is_annotated;
}

const sm_mesh *sm_find_mesh(const sm_graph *graph)
{
    const sm_directives *directives = graph->directives;
    return directives && directives->mesh ? directives->mesh : visit_graph(graph, false).mesh;
}

void sm_drop_annotations(sm_graph *graph)
{
    int64_t devices = visit_graph(graph, true).devices;
    graph->partition_count = devices ? (int)devices : graph->partition_count;
}

bool sm_is_partition_spec(const sm_sharding *sharding)
{
    const sm_named_sharding *named = sharding->named;
    bool is_plain =
        named && !sharding->open_dims && !sharding->in_group && !changes_meaning(sharding);
    for (int d = 0; is_plain && d < sharding->rank; d++) {
        is_plain = !sharding->priority[d];
        for (int i = 0; i < named->dim[d].count; i++)
            is_plain &=
                named->dim[d].at[i].size == named->mesh->axes[named->dim[d].at[i].axis].size;
    }
    return is_plain;
}

json_t *sm_axis_list_json(const sm_named_sharding *named, int rank)
{
    json_t *list = json_array();
    for (int d = 0; d < rank; d++) {
        const sm_axis_refs *refs = &named->dim[d];
        json_t *names = json_array();
        for (int i = 0; i < refs->count; i++)
            json_array_append_new(names, json_string(named->mesh->axes[refs->at[i].axis].name));
        json_array_append(list, refs->count > 1 ? names
                                : refs->count   ? json_array_get(names, 0)
                                                : json_null());
        json_decref(names);
    }
    return list;
}
