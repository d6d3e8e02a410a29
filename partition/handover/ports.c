/* Finds one mesh for a program's inputs and outputs, and spells their placements in its axes. */
#include "partition/handover/ports.h"

#include <assert.h>
#include <stdlib.h>

#include "partition/prepare/annotations.h"
#include "sharding/mesh.h"

static const sm_axis *mesh_axis(sm_devices *devices, const sm_mesh *mesh, int index)
{
    void **slot = sm_devices_memo(devices, "mesh axis", mesh, NULL, index);
    if (!*slot && mesh->axes[index].size > 1) {
        int64_t stride = 1;
        for (int a = index + 1; a < mesh->axis_count; a++)
            stride *= mesh->axes[a].size;
        for (int i = 0; i < devices->count; i++)
            devices->scratch[mesh->device_ids.count ? mesh->device_ids.at[i] : i] =
                (int32_t)(i / stride % mesh->axes[index].size);
        *slot = (void *)sm_axis_from(devices, devices->scratch);
    }
    return *slot;
}

/* A placement that is being spelled in the axes of a mesh. */
typedef struct {
    sm_devices *devices;
    const sm_mesh *mesh;
    uint64_t used; /* a set of the mesh's axes */
    const sm_axis *axis[SM_MAX_RANK];
    int count;
    struct {
        int dim, axis;
    } refs[SM_MAX_MESH_AXES];
} spelling;

/* Cuts dimension d further by a free axis of the mesh, on the way to `split`. That axis must be the
 * next factor of the split's own if `is_strict`, and otherwise only of a suitable size. */
static bool add_axis(spelling *s, int d, const sm_split *split, bool is_strict)
{
    for (int a = 0; a < s->mesh->axis_count; a++) {
        const sm_axis *axis = mesh_axis(s->devices, s->mesh, a);
        const int parts = sm_axis_size(s->axis[d]) * sm_axis_size(axis);
        if (!axis || s->used >> a & 1 || sm_axis_size(split->axis) % parts || split->extent % parts)
            continue;
        const sm_axis *product = sm_axis_product(s->devices, s->axis[d], axis);
        if (is_strict && product != sm_axis_major(s->devices, split->axis, parts))
            continue;
        s->used |= (uint64_t)1 << a;
        s->axis[d] = product;
        s->refs[s->count].dim = d;
        s->refs[s->count++].axis = a;
        return true;
    }
    return false;
}

static bool is_divisible(const sm_split *split)
{
    return split->extent % sm_axis_size(split->axis) == 0;
}

/* Equal tiles in another order of devices keep their size, since they are then a permute away. */
static spelling spell(sm_devices *devices, const sm_mesh *mesh, const sm_placement *placement)
{
    spelling s = {devices, .mesh = mesh};
    for (int d = 0; d < placement->rank; d++)
        while (add_axis(&s, d, placement->dim[d], true))
            continue;
    for (int d = 0; d < placement->rank; d++)
        while (is_divisible(placement->dim[d]) && add_axis(&s, d, placement->dim[d], false))
            continue;
    return s;
}

const sm_placement *sm_port_placement(sm_devices *devices, const sm_mesh *mesh,
                                      const sm_placement *placement)
{
    if (placement->manual)
        return placement;
    const spelling s = spell(devices, mesh, placement);
    sm_placement even = {.rank = placement->rank};
    for (int d = 0; d < even.rank; d++)
        even.dim[d] = sm_split_even(devices, s.axis[d], placement->dim[d]->extent);
    return sm_placement_intern(devices, &even);
}

const sm_sharding *sm_port_sharding(sm_arena *arena, sm_devices *devices, const sm_mesh *mesh,
                                    const sm_placement *placement)
{
    const spelling s = spell(devices, mesh, placement);
    sm_mesh_sharding draft = {.named.mesh = mesh, .rank = placement->rank};
    for (int i = 0; i < s.count; i++)
        SM_PUSH(arena, draft.named.dim[s.refs[i].dim],
                (sm_axis_ref){s.refs[i].axis, 1, mesh->axes[s.refs[i].axis].size});
    sm_sharding *sharding = NULL;
    sm_error unused; /* no axis is used twice, which is all that could fail */
    sm_mesh_sharding_finish(arena, &draft, &sharding, &unused);
    return sharding;
}

typedef SM_LIST(const sm_placement *) placements;

/* The placements of the ports that have an annotation, or else of those that have none. */
static void list_ports(const sm_prepared_program *program, const sm_preferred_placements *preferred,
                       bool annotated, placements *out)
{
    const sm_graph *graph = program->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        if ((graph->inputs.at[i].sharding != NULL) == annotated)
            SM_PUSH(program->arena, *out, preferred->values[graph->body->parameters.at[i]->id]);
    for (int i = 0; i < graph->outputs.count; i++)
        if ((preferred->outputs[i] != NULL) == annotated)
            SM_PUSH(program->arena, *out,
                    annotated ? preferred->outputs[i]
                              : preferred->values[graph->body->results.at[i]->id]);
}

static bool suits(sm_devices *devices, const sm_mesh *mesh, const placements *ports)
{
    if (!mesh || sm_mesh_size(mesh) != devices->count)
        return false;
    for (int i = 0; i < ports->count; i++) {
        const sm_placement *port = ports->at[i], *nearest = sm_port_placement(devices, mesh, port);
        for (int d = 0; d < port->rank; d++)
            if (is_divisible(port->dim[d]) && nearest->dim[d]->axis != port->dim[d]->axis)
                return false;
    }
    return true;
}

/* Independent axes of prime sizes. */
typedef struct {
    const sm_axis *at[SM_MAX_MESH_AXES], *product;
    int count;
} prime_axes;

static void add_prime_factors(sm_devices *devices, const sm_axis *axis, prime_axes *primes)
{
    for (int size = 2; axis; size++)
        while (axis && axis->size % size == 0) {
            const sm_axis *factor = sm_axis_major(devices, axis, size);
            axis = sm_axis_minor(devices, axis, size);
            if (!sm_axis_groups(devices, factor, primes->product).count)
                continue;
            primes->at[primes->count++] = factor;
            primes->product = sm_axis_product(devices, primes->product, factor);
        }
}

static int by_falling_stride(const void *a, const void *b)
{
    return sm_axis_first_member(*(const sm_axis *const *)b, 1) -
           sm_axis_first_member(*(const sm_axis *const *)a, 1);
}

static const sm_mesh *mesh_of(sm_devices *devices, prime_axes *primes)
{
    qsort(primes->at, (size_t)primes->count, sizeof(sm_axis *), by_falling_stride);
    const int count = (int)sm_max(primes->count, 1);
    sm_mesh_axis *axes = SM_NEW(devices->arena, sm_mesh_axis, count);
    const sm_axis *all = NULL;
    for (int a = 0; a < count; a++) {
        axes[a] =
            (sm_mesh_axis){sm_format(devices->arena, "axis%d", a), sm_axis_size(primes->at[a])};
        all = sm_axis_product(devices, all, primes->at[a]);
    }
    assert(sm_axis_size(all) == devices->count);
    int64_t *ids = SM_NEW(devices->arena, int64_t, devices->count);
    for (int i = 0; i < devices->count; i++)
        ids[i] = sm_axis_first_member(all, i);
    return SM_COPY(devices->arena, (&(sm_mesh){"mesh", axes, count, {ids, devices->count}}), 1);
}

/* Earlier ports win where two cannot be on one mesh. */
static const sm_mesh *derive_mesh(sm_devices *devices, const placements *ports)
{
    prime_axes primes = {0};
    for (int i = 0; i < ports->count; i++)
        for (int d = 0; d < ports->at[i]->rank; d++)
            add_prime_factors(devices, ports->at[i]->dim[d]->axis, &primes);
    add_prime_factors(devices, sm_axis_copies(devices, primes.product), &primes);
    return mesh_of(devices, &primes);
}

void sm_place_ports_on_mesh(const sm_prepared_program *program, sm_preferred_placements *preferred)
{
    sm_devices *devices = program->devices;
    const sm_graph *graph = program->graph;
    const sm_mesh *mesh = sm_find_mesh(graph);
    placements ports = {0};
    list_ports(program, preferred, true, &ports);
    if (!suits(devices, mesh, &ports)) {
        list_ports(program, preferred, false, &ports);
        mesh = derive_mesh(devices, &ports);
    }
    preferred->mesh = mesh;
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_placement **input = &preferred->values[graph->body->parameters.at[i]->id];
        *input = sm_port_placement(devices, mesh, *input);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        if (preferred->outputs[i])
            preferred->outputs[i] = sm_port_placement(devices, mesh, preferred->outputs[i]);
}

static void warn_if_moved(sm_devices *devices, const sm_mesh *mesh, sm_graph *graph,
                          const sm_port *port, const sm_value *value)
{
    if (!port->sharding || value->placement->manual || !sm_shape_elements(&value->shape))
        return;
    const sm_placement *stated =
        sm_placement_resolve(devices, port->sharding, &value->shape, devices->count);
    bool is_kept = !stated->holders && !stated->partial;
    for (int d = 0; d < stated->rank; d++)
        is_kept &= sm_axis_refines(devices, value->placement->dim[d]->axis, stated->dim[d]->axis) &&
                   sm_split_covers(devices, stated->dim[d], value->placement->dim[d]);
    if (!is_kept)
        sm_graph_warn(graph, port->origin,
                      "the sharding %s becomes %s in the hand-over, whose arguments and results "
                      "have equal tiles on one mesh",
                      sm_sharding_text(graph->arena, port->sharding),
                      sm_sharding_text(graph->arena, sm_port_sharding(graph->arena, devices, mesh,
                                                                      value->placement)));
}

void sm_warn_of_moved_ports(sm_devices *devices, const sm_mesh *mesh, sm_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++)
        warn_if_moved(devices, mesh, graph, &graph->inputs.at[i], graph->body->parameters.at[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        warn_if_moved(devices, mesh, graph, &graph->outputs.at[i], graph->body->results.at[i]);
}
