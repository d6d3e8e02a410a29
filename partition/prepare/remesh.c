/* Rebuilds a program's named shardings for a mesh of other sizes. */
#include "partition/prepare/remesh.h"

#include <string.h>

#include "partition/prepare/directives.h"
#include "sharding/mesh.h"

typedef struct visitor visitor;
struct visitor {
    sm_status (*visit)(visitor *v, const sm_sharding **sharding, const sm_origin *origin,
                       sm_error *err);
    sm_arena *arena;
    const sm_mesh *mesh;
};

static sm_status visit_node(void *context, sm_node *node, sm_error *err)
{
    visitor *v = context;
    if (node->boundary || sm_op_describe(node->op)->collective || node->op == SM_OP_PARTITION_ID)
        return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                          "this manual region has the mesh's sizes built into its shapes; export "
                          "the program again to try another mesh");
    for (int i = 0; i < node->result_count; i++)
        if (node->results[i]->sharding)
            SM_TRY(v->visit(v, &node->results[i]->sharding, node->origin, err));
    return SM_OK;
}

static sm_status visit_ports(visitor *v, sm_port *ports, int count, sm_error *err)
{
    for (int i = 0; i < count; i++)
        if (ports[i].sharding)
            SM_TRY(v->visit(v, &ports[i].sharding, ports[i].origin, err));
    return SM_OK;
}

static sm_status visit_graph(visitor *v, sm_graph *graph, sm_error *err)
{
    SM_TRY(sm_region_walk(graph->body, visit_node, v, err));
    SM_TRY(visit_ports(v, graph->inputs.at, graph->inputs.count, err));
    return visit_ports(v, graph->outputs.at, graph->outputs.count, err);
}

static bool same_axes(const sm_mesh *a, const sm_mesh *b)
{
    bool same = a->axis_count == b->axis_count;
    for (int i = 0; same && i < a->axis_count; i++)
        same = a->axes[i].size == b->axes[i].size && !strcmp(a->axes[i].name, b->axes[i].name);
    return same;
}

/* The axes that tile dimension d or, if d equals the rank, the unreduced axes. */
static sm_axis_refs *refs_of(sm_named_sharding *named, int rank, int d)
{
    return d < rank ? &named->dim[d] : &named->unreduced;
}

static bool tiles_nothing(const sm_sharding *sharding)
{
    return sharding->kind == SM_SHARDING_TILED && sharding->replicated == sharding->devices.count;
}

static sm_status check(visitor *v, const sm_sharding **slot, const sm_origin *origin, sm_error *err)
{
    const sm_sharding *sharding = *slot;
    if (sharding->kind != SM_SHARDING_TILED || (!sharding->named && tiles_nothing(sharding)))
        return SM_OK;
    if (!sharding->named)
        return sm_fail_at(err, SM_UNSUPPORTED, origin,
                          "the sharding %s names no mesh axes, so it cannot follow another mesh; "
                          "export with Shardy, or give it in a spec file",
                          sm_sharding_text(v->arena, sharding));
    sm_named_sharding named = *sharding->named;
    if (v->mesh && !same_axes(v->mesh, named.mesh))
        return sm_fail_at(err, SM_UNSUPPORTED, origin,
                          "this sharding is on a second mesh, and only one can be resized");
    v->mesh = named.mesh;
    for (int d = 0; d <= sharding->rank; d++) {
        const sm_axis_refs *refs = refs_of(&named, sharding->rank, d);
        for (int i = 0; i < refs->count; i++)
            if (refs->at[i].size != v->mesh->axes[refs->at[i].axis].size)
                return sm_fail_at(err, SM_UNSUPPORTED, origin,
                                  "the sharding %s has a sub-axis, whose size is built in",
                                  sm_sharding_text(v->arena, sharding));
    }
    return SM_OK;
}

sm_status sm_find_resizable_mesh(sm_graph *graph, const sm_mesh **out, sm_error *err)
{
    const sm_directives *directives = graph->directives;
    visitor v = {check, graph->arena,
                 directives && directives->dimensions ? directives->mesh : NULL};
    SM_TRY(visit_graph(&v, graph, err));
    if (!v.mesh)
        return sm_fail(err, SM_UNSUPPORTED, (sm_loc){.file = graph->file},
                       "no sharding names a mesh axis; export with Shardy, or give a spec file");
    *out = v.mesh;
    return SM_OK;
}

static sm_status resize(visitor *v, const sm_sharding **slot, const sm_origin *origin,
                        sm_error *err)
{
    const sm_sharding *old = *slot;
    if (old->kind != SM_SHARDING_TILED)
        return SM_OK;
    sm_mesh_sharding draft = {
        .rank = old->rank, .open_dims = old->open_dims, .reduction = old->reduction};
    memcpy(draft.priority, old->priority, sizeof draft.priority);
    if (old->named)
        draft.named = *old->named;
    draft.named.mesh = v->mesh;
    for (int d = 0; d <= old->rank; d++) {
        sm_axis_refs *refs = refs_of(&draft.named, old->rank, d);
        refs->at = SM_COPY(v->arena, refs->at, refs->count);
        for (int i = 0; i < refs->count; i++)
            refs->at[i].size = v->mesh->axes[refs->at[i].axis].size;
    }
    sm_sharding *resized;
    if (sm_mesh_sharding_finish(v->arena, &draft, &resized, err) != SM_OK)
        return sm_fail_at(err, SM_BAD_INPUT, origin, "%s", err->text);
    resized->in_group = old->in_group;
    resized->group = old->group;
    *slot = resized;
    return SM_OK;
}

sm_status sm_resize_mesh(sm_graph *graph, const sm_mesh *mesh, sm_error *err)
{
    visitor v = {resize, graph->arena, mesh};
    graph->partition_count = (int)sm_mesh_size(mesh);
    if (graph->directives) {
        sm_directives *resized = SM_COPY(graph->arena, graph->directives, 1);
        resized->mesh = mesh;
        graph->directives = resized;
    }
    return visit_graph(&v, graph, err);
}
