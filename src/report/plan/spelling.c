/* Finds the mesh axes that a placement consists of, and writes them. */
#include "report/plan/spelling.h"

#include "base/text/strbuf.h"
#include "partition/lower/cause.h"
#include "partition/prepare/annotations.h"
#include "sharding/mesh.h"

static const sm_mesh *find_mesh(const sm_plan *plan)
{
    const sm_mesh *mesh = sm_find_mesh(plan->graph);
    for (int v = 0; !mesh && v < plan->provenance_count; v++) {
        const sm_cause *cause = plan->provenance[v].causes;
        const sm_named_sharding *named = cause && cause->site ? cause->site->sharding->named : NULL;
        mesh = named ? named->mesh : NULL;
    }
    return mesh && sm_mesh_size(mesh) == plan->device_count ? mesh : NULL;
}

static const sm_mesh *mesh_of(const sm_plan *plan)
{
    static const sm_mesh none = {0};
    void **slot = sm_devices_memo(plan->devices, "mesh of the reports", NULL, NULL, 0);
    const sm_mesh *mesh = *slot ? *slot : find_mesh(plan);
    *slot = (void *)(mesh ? mesh : &none);
    return mesh == &none ? NULL : mesh;
}

static const sm_axis *mesh_axis(sm_devices *devices, const sm_mesh *mesh, int axis)
{
    void **slot = sm_devices_memo(devices, "axis of a mesh", mesh, NULL, axis);
    if (*slot)
        return *slot;
    int64_t stride = 1;
    for (int a = axis + 1; a < mesh->axis_count; a++)
        stride *= mesh->axes[a].size;
    int32_t *coord = SM_NEW(devices->arena, int32_t, devices->count);
    for (int i = 0; i < devices->count; i++)
        coord[mesh->device_ids.count ? mesh->device_ids.at[i] : i] =
            (int32_t)(i / stride % mesh->axes[axis].size);
    return *slot = (void *)sm_axis_from(devices, coord);
}

/* Appends the mesh axes that `axis` consists of, major first. Gives whether they make up all of
 * it. */
static bool find_axes(sm_devices *devices, const sm_mesh *mesh, const sm_axis *axis,
                      sm_axis_refs *out)
{
    for (int a = 0; axis && a < mesh->axis_count; a++) {
        int size = (int)mesh->axes[a].size;
        if (size == 1 || axis->size % size ||
            sm_axis_major(devices, axis, size) != mesh_axis(devices, mesh, a))
            continue;
        SM_PUSH(devices->arena, *out, (sm_axis_ref){a, 1, size});
        axis = sm_axis_minor(devices, axis, size);
        a = -1;
    }
    return !axis;
}

static bool name_axes(const sm_plan *plan, const sm_placement *placement, sm_named_sharding *out)
{
    *out = (sm_named_sharding){.mesh = mesh_of(plan)};
    bool is_named = out->mesh && !placement->holders && !placement->manual;
    for (int d = 0; is_named && d < placement->rank; d++)
        is_named = find_axes(plan->devices, out->mesh, placement->dim[d]->axis, &out->dim[d]);
    return is_named;
}

static void print_axes(sm_strbuf *text, const sm_mesh *mesh, const sm_axis_refs *refs)
{
    sm_strbuf_print(text, "%s", refs->count > 1 ? "(" : refs->count ? "" : "None");
    for (int i = 0; i < refs->count; i++)
        sm_strbuf_print(text, "%s\"%s\"", i ? ", " : "", mesh->axes[refs->at[i].axis].name);
    sm_strbuf_print(text, "%s", refs->count > 1 ? ")" : "");
}

static sm_strbuf print_spec(sm_arena *arena, const sm_named_sharding *named, int rank)
{
    sm_strbuf text = {.arena = arena};
    sm_strbuf_print(&text, "P(");
    for (int d = 0; d < rank; d++) {
        sm_strbuf_print(&text, "%s", d ? ", " : "");
        print_axes(&text, named->mesh, &named->dim[d]);
    }
    sm_strbuf_print(&text, ")");
    return text;
}

static void print_remarks(sm_strbuf *text, sm_devices *devices, const sm_mesh *mesh,
                          const sm_placement *placement)
{
    bool is_uneven = false;
    for (int d = 0; d < placement->rank; d++)
        is_uneven |= placement->dim[d]->longest * sm_axis_size(placement->dim[d]->axis) !=
                     placement->dim[d]->extent;
    sm_strbuf_print(text, "%s",
                    !placement->exact ? " in windows"
                    : is_uneven       ? " in uneven tiles"
                                      : "");
    if (!placement->partial)
        return;
    sm_strbuf_print(text, ", a partial %s over ", sm_monoid_name(placement->reduction));
    sm_axis_refs axes = {0};
    int64_t size = 1;
    for (int a = 0; a < mesh->axis_count; a++)
        if (mesh->axes[a].size > 1 &&
            sm_axis_refines(devices, placement->partial, mesh_axis(devices, mesh, a))) {
            SM_PUSH(devices->arena, axes, (sm_axis_ref){a, 1, mesh->axes[a].size});
            size *= mesh->axes[a].size;
        }
    if (size == placement->partial->size)
        print_axes(text, mesh, &axes);
    else
        sm_strbuf_print(text, "%d", placement->partial->size);
}

const char *sm_partition_spec_text(const sm_plan *plan, const sm_placement *placement)
{
    void **slot = sm_devices_memo(plan->devices, "partition spec", placement, NULL, 0);
    sm_named_sharding named;
    if (!*slot && name_axes(plan, placement, &named)) {
        sm_strbuf text = print_spec(plan->devices->arena, &named, placement->rank);
        print_remarks(&text, plan->devices, named.mesh, placement);
        *slot = text.data;
    }
    return *slot;
}

const char *sm_placement_spelling(const sm_plan *plan, const sm_placement *placement)
{
    const char *text = sm_partition_spec_text(plan, placement);
    return text ? text : sm_placement_text(plan->devices->arena, placement);
}

const char *sm_collective_side_text(const sm_plan *plan, const sm_collective *collective,
                                    bool is_after)
{
    const sm_node *node = collective->node;
    const sm_value *value = is_after ? node->results[0] : node->operands[0];
    const char *text =
        sm_op_describe(node->op)->exchange ? sm_partition_spec_text(plan, value->placement) : NULL;
    return text ? text : is_after ? collective->to : collective->from;
}

const char *sm_annotation_spelling(sm_arena *arena, const sm_sharding *sharding)
{
    return sm_is_partition_spec(sharding) ? print_spec(arena, sharding->named, sharding->rank).data
                                          : sm_sharding_text(arena, sharding);
}

/* An OpSharding lists the devices tile by tile, and the copies of a tile side by side. */
static json_t *op_sharding_of(sm_arena *arena, int devices, const sm_placement *placement)
{
    const sm_axis *tiles = placement->tiles;
    if (!tiles)
        return json_string("{replicated}");
    sm_strbuf text = {.arena = arena};
    sm_strbuf_print(&text, "{devices=[");
    for (int d = 0; d < placement->rank; d++)
        sm_strbuf_print(&text, "%d,", sm_axis_size(placement->dim[d]->axis));
    sm_strbuf_print(&text, "%d]", devices / tiles->size);
    for (int i = 0; i < devices; i++)
        sm_strbuf_print(&text, "%s%d", i ? "," : "", tiles->members[i]);
    sm_strbuf_print(&text, " last_tile_dim_replicate}");
    return json_string(text.data);
}

json_t *sm_placement_as_sharding(const sm_plan *plan, const sm_placement *placement)
{
    sm_named_sharding named;
    if (!placement->exact || placement->holders || placement->manual || placement->partial)
        return NULL;
    if (name_axes(plan, placement, &named))
        return sm_axis_list_json(&named, placement->rank);
    for (int c = 0, count = sm_axis_size(placement->tiles); placement->tiles && c < count; c++)
        if ((int64_t)placement->tiles->first[c + 1] * count !=
            (int64_t)(c + 1) * plan->device_count)
            return NULL;
    return op_sharding_of(plan->devices->arena, plan->device_count, placement);
}
