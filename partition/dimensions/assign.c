/* Places values by the classes of their dimensions. */
#include "partition/dimensions/assign.h"

#include <string.h>

#include "partition/prepare/directives.h"
#include "sharding/mesh.h"

typedef struct {
    const sm_prepared_program *program;
    const sm_mesh *mesh;
    sm_dimension_classes classes;
    sm_values values;
    sm_class_choice *choices[SM_MAX_MESH_AXES]; /* by axis, then class */
    sm_map shardings; /* by the rank, and the dimension that each axis splits */
} assigner;

static bool has_class(int rank, const int *classes, int class)
{
    for (int d = 0; d < rank; d++)
        if (classes[d] == class)
            return true;
    return false;
}

int sm_choose_dimension(int rank, const int *classes, const sm_class_choice *choices, int64_t size,
                        int64_t *tiles)
{
    int best = -1, highest = 0;
    for (int d = 0; d < rank; d++) {
        sm_class_choice choice =
            classes[d] == SM_NO_CLASS ? (sm_class_choice){0} : choices[classes[d]];
        if (choice.priority > highest && tiles[d] >= size &&
            !(choice.unless && has_class(rank, classes, choice.unless - 1))) {
            best = d;
            highest = choice.priority;
        }
    }
    if (best >= 0)
        tiles[best] = sm_ceil_div(tiles[best], size);
    return best;
}

static int class_within(const assigner *a, const sm_value *value, int dim)
{
    return dim < value->shape.rank ? sm_class_of(&a->classes, value, dim) : SM_NO_CLASS;
}

/* An op may have been simplified away, and its name then stands for no class. */
static int class_named(const assigner *a, sm_dimension_name name)
{
    int class = name.op ? SM_NO_CLASS : class_within(a, a->values.at[name.input], name.dim);
    for (int v = 0; name.op && class == SM_NO_CLASS && v < a->values.count; v++) {
        const sm_value *value = a->values.at[v];
        const char *op = value->node && !value->index ? value->node->origin->name : NULL;
        if (op && !strcmp(op, name.op))
            class = class_within(a, value, name.dim);
    }
    return class;
}

static sm_class_choice *choices_of(const assigner *a, const sm_dimension_entries *entries)
{
    sm_class_choice *choices = SM_NEW(a->program->arena, sm_class_choice, a->classes.count);
    for (int i = entries->count - 1; i >= 0; i--) {
        const sm_dimension_entry *entry = &entries->at[i];
        int class = class_named(a, entry->dimension);
        if (class != SM_NO_CLASS)
            choices[class] = (sm_class_choice){
                entries->count - i, entry->has_exception ? 1 + class_named(a, entry->unless) : 0};
    }
    return choices;
}

static const sm_sharding *sharding_of(assigner *a, const sm_value *value)
{
    sm_arena *arena = a->program->devices->arena;
    const int *classes = &a->classes.class_at[a->classes.first[value->id]];
    sm_shape tiles = value->shape;
    int key[1 + SM_MAX_MESH_AXES] = {tiles.rank}, *dims = key + 1;
    for (int axis = 0; axis < a->mesh->axis_count; axis++)
        dims[axis] = sm_choose_dimension(tiles.rank, classes, a->choices[axis],
                                         a->mesh->axes[axis].size, tiles.dim);
    void **slot = sm_map_slot(&a->shardings, key, (size_t)(1 + a->mesh->axis_count) * sizeof *key);
    if (*slot)
        return *slot;
    sm_mesh_sharding draft = {.named.mesh = a->mesh, .rank = tiles.rank};
    for (int axis = 0; axis < a->mesh->axis_count; axis++)
        if (dims[axis] >= 0)
            SM_PUSH(arena, draft.named.dim[dims[axis]],
                    (sm_axis_ref){axis, 1, a->mesh->axes[axis].size});
    sm_sharding *sharding = NULL;
    sm_error unused; /* no axis is used twice, which is all that could fail */
    sm_mesh_sharding_finish(arena, &draft, &sharding, &unused);
    return *slot = sharding;
}

/* The assigned placement, with what propagation found on the axes that it leaves unused. Where the
 * two agree on a dimension's axis, propagation's spans are kept, since they follow slices. */
static const sm_placement *combine(sm_devices *devices, const sm_placement *assigned,
                                   const sm_placement *propagated)
{
    if (assigned == propagated || propagated->holders)
        return propagated;
    for (int d = 0; d < assigned->rank; d++) {
        const sm_split *own = assigned->dim[d], *offer = propagated->dim[d];
        if (!offer->axis || offer == own)
            continue;
        const sm_split *whole = sm_split_even(devices, NULL, own->extent);
        const sm_axis *taken = sm_placement_with_dim(devices, assigned, d, whole)->tiles;
        assigned = sm_placement_with_dim(
            devices, assigned, d,
            own->axis == offer->axis ? offer : sm_split_merge(devices, own, offer, taken));
    }
    return assigned;
}

/* Whether an annotation or a manual region has decided where the value lies. */
static bool is_decided(const assigner *a, const sm_value *value)
{
    const sm_node *node = value->node;
    if (!node)
        return !value->region->owner || a->classes.is_free[value->id];
    return a->classes.is_free[value->id] || node->op == SM_OP_CONSTRAIN;
}

static void annotate_ports(assigner *a)
{
    sm_graph *graph = a->program->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        sm_port *input = &graph->inputs.at[i];
        if (!input->sharding && !a->classes.is_free[a->values.at[i]->id])
            input->sharding = sharding_of(a, a->values.at[i]);
        int next = a->classes.successor[i];
        if (next >= 0 && !input->fed_by && !graph->outputs.at[next].sharding &&
            !a->program->manual[graph->body->results.at[next]->id])
            graph->outputs.at[next].sharding = input->sharding;
    }
}

sm_preferred_placements sm_place_by_dimensions(const sm_prepared_program *program)
{
    const sm_directives *directives = program->graph->directives;
    assigner a = {.program = program,
                  .mesh = directives->mesh,
                  .classes = sm_find_dimension_classes(program->arena, program),
                  .values = sm_all_values(program->arena, program->graph),
                  .shardings = {.arena = program->arena}};
    for (int axis = 0; axis < a.mesh->axis_count; axis++)
        a.choices[axis] = choices_of(&a, &directives->dimensions[axis]);
    annotate_ports(&a);
    sm_preferred_placements preferred = sm_propagate(program->arena, program, (sm_policy){0});
    for (int v = 0; v < a.values.count; v++) {
        const sm_value *value = a.values.at[v];
        if (is_decided(&a, value))
            continue;
        const sm_placement *assigned = sm_placement_resolve(
            program->devices, sharding_of(&a, value), &value->shape, program->partitions);
        preferred.values[value->id] =
            combine(program->devices, assigned, preferred.values[value->id]);
    }
    return preferred;
}
