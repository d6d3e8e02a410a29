#include "partition/routed/tables.h"

#include <string.h>

#include "partition/lower/propagate.h"
#include "sharding/grid.h"

/* A smaller table is better held whole, since routing each window takes time too. */
enum { LARGE_BYTES = 64 << 20, MAX_FOLLOWED = 4096 };

typedef struct {
    const sm_prepared_program *program;
    SM_LIST(sm_node *) scatters;
} table_finder;

/* Whether the table, and the tensors of about its size that come from it, are looked up and do not
 * leave their region. A table that is an output or a loop's state has a placement to keep. */
static bool is_only_looked_up(const sm_prepared_program *program, sm_value *table)
{
    sm_arena *temporary = sm_arena_child(program->arena);
    sm_map seen = {.arena = temporary};
    sm_values queue = {0};
    SM_PUSH(temporary, queue, table);
    bool stays = true, looked_up = false;
    for (int next = 0; stays && next < queue.count; next++) {
        const sm_uses *uses = &program->uses[queue.at[next]->id];
        for (int u = 0; stays && u < uses->count; u++) {
            const sm_node *user = uses->at[u].node;
            stays = user && !user->blocks && !user->cluster && queue.count < MAX_FOLLOWED;
            bool looks_up = stays && user->op == SM_OP_GATHER && uses->at[u].index == 0;
            looked_up |= looks_up;
            for (int i = 0; stays && !looks_up && i < user->result_count; i++) {
                sm_value *result = user->results[i];
                void **slot = sm_map_slot(&seen, &result->id, sizeof result->id);
                if (!*slot &&
                    4 * sm_shape_elements(&result->shape) >= sm_shape_elements(&table->shape))
                    SM_PUSH(temporary, queue, result);
                *slot = result;
            }
        }
    }
    sm_arena_destroy(temporary);
    return stays && looked_up;
}

static sm_status find_scatter(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    table_finder *f = context;
    if (node->op != SM_OP_SCATTER || node->result_count != 1)
        return SM_OK;
    const sm_value *start = node->operands[0];
    if (start->node && start->node->op == SM_OP_BROADCAST &&
        sm_shape_bytes(&start->shape) >= LARGE_BYTES && !f->program->manual[node->results[0]->id] &&
        is_only_looked_up(f->program, node->results[0]))
        SM_PUSH(f->program->arena, f->scatters, node);
    return SM_OK;
}

/* The annotation that splits the first indexed dimension that is long enough, or NULL. */
static const sm_sharding *sharding_along(const sm_prepared_program *program, const sm_node *scatter,
                                         const sm_axis *axis)
{
    const sm_shape *table = &scatter->results[0]->shape;
    int devices = program->devices->count, copies = devices / axis->size, dim = 0;
    while (dim < table->rank && (table->dim[dim] < axis->size ||
                                 !sm_ints_has(sm_attr_list(scatter, SM_ATTR_COLLAPSED_DIMS), dim)))
        dim++;
    bool even =
        dim < table->rank && program->partitions == devices && copies * axis->size == devices;
    for (int c = 0; even && c <= axis->size; c++)
        even = axis->first[c] == c * copies;
    if (!even)
        return NULL;
    sm_arena *arena = program->devices->arena; /* the report names the annotation */
    int64_t *members = SM_NEW(arena, int64_t, devices);
    for (int i = 0; i < devices; i++)
        members[i] = axis->members[i];
    sm_sharding *sharding = sm_sharding_create(arena, SM_SHARDING_TILED);
    sharding->rank = table->rank;
    for (int d = 0; d < table->rank; d++)
        sharding->tiles[d] = d == dim ? axis->size : 1;
    sharding->replicated = copies;
    sharding->devices = (sm_ints){members, devices};
    return sharding;
}

static void constrain_table(const sm_prepared_program *program, sm_node *scatter,
                            const sm_sharding *sharding)
{
    sm_region *region = scatter->parent;
    sm_node model = {.op = SM_OP_CONSTRAIN,
                     .origin = scatter->origin,
                     .operands = scatter->operands,
                     .operand_count = 1,
                     .result_count = 1};
    sm_node *constraint =
        sm_region_append(program->graph, region, &model, &scatter->operands[0]->shape);
    constraint->results[0]->sharding = sharding;
    scatter->operands[0] = constraint->results[0];
    int place = 0;
    while (region->nodes.at[place] != scatter)
        place++;
    memmove(&region->nodes.at[place + 1], &region->nodes.at[place],
            (size_t)(region->nodes.count - 1 - place) * sizeof(sm_node *));
    region->nodes.at[place] = constraint;
}

bool sm_split_large_tables(const sm_prepared_program *program)
{
    table_finder f = {.program = program};
    if (program->devices->count > 1)
        sm_region_walk(program->graph->body, find_scatter, &f, NULL);
    if (!f.scatters.count)
        return false;
    const sm_placement **preferred = sm_propagate(program->arena, program, (sm_policy){0}).values;
    bool changed = false;
    for (int i = 0; i < f.scatters.count; i++) {
        sm_node *scatter = f.scatters.at[i];
        const sm_placement *indices = preferred[scatter->operands[1]->id];
        const sm_placement *updates = preferred[scatter->operands[2]->id];
        /* With more updates on each device than the table has elements, summing tables is
         * cheaper. */
        bool is_worth = !preferred[scatter->results[0]->id]->tiles && indices->tiles &&
                        !indices->holders &&
                        2 * updates->largest <= sm_shape_elements(&scatter->results[0]->shape);
        const sm_sharding *sharding =
            is_worth ? sharding_along(program, scatter, indices->tiles) : NULL;
        if (sharding)
            constrain_table(program, scatter, sharding);
        changed |= sharding != NULL;
    }
    return changed;
}
