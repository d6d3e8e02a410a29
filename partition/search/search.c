/* Sets up a search, plans its strategies, and writes the best as a spec. */
#include "partition/search/search.h"

#include "base/text/json.h"
#include "partition/cost/cost_model.h"
#include "partition/prepare/annotations.h"
#include "partition/prepared.h"
#include "partition/search/explore.h"
#include "partition/search/names.h"
#include "sharding/mesh.h"

typedef struct {
    sm_arena *arena;
    const sm_graph *program;
    sm_plan_options options;
    const sm_machine *machine;
    const sm_mesh *kept_mesh;            /* the program's or the spec's, or NULL */
    int mesh_axes[SM_MAX_STRATEGY_AXES]; /* of that mesh, for each of a strategy's axes */
    const sm_class_name *names;
    sm_recompute_level recompute; /* that the program's directives give */
} searcher;

static const char *const axis_names[SM_MAX_STRATEGY_AXES] = {"x", "y", "z", "w", "v"};

static const sm_mesh *mesh_of(const searcher *s, sm_arena *arena,
                              const sm_sharding_strategy *strategy)
{
    if (s->kept_mesh)
        return s->kept_mesh;
    sm_mesh_axis *axes = SM_NEW(arena, sm_mesh_axis, strategy->axis_count);
    for (int a = 0; a < strategy->axis_count; a++)
        axes[a] = (sm_mesh_axis){axis_names[a], strategy->axes[a].size};
    const sm_mesh mesh = {.name = "mesh", .axes = axes, .axis_count = strategy->axis_count};
    return SM_COPY(arena, &mesh, 1);
}

static int mesh_axis_of(const searcher *s, int axis)
{
    return s->kept_mesh ? s->mesh_axes[axis] : axis;
}

static sm_directives directives_of(const searcher *s, sm_arena *arena,
                                   const sm_sharding_strategy *strategy)
{
    const sm_mesh *mesh = mesh_of(s, arena, strategy);
    sm_dimension_entries *dimensions = SM_NEW(arena, sm_dimension_entries, mesh->axis_count);
    for (int a = 0; a < strategy->axis_count; a++)
        for (int i = 0; i < strategy->axes[a].count; i++) {
            sm_strategy_entry entry = strategy->axes[a].entries[i];
            SM_PUSH(arena, dimensions[mesh_axis_of(s, a)],
                    (sm_dimension_entry){s->names[entry.class].dimension,
                                         s->names[sm_max(entry.unless - 1, 0)].dimension,
                                         entry.unless > 0});
        }
    return (sm_directives){.mesh = mesh, .dimensions = dimensions, .recompute = s->recompute};
}

/* What making the plan took, counted in nodes. The weights were fitted to the times of 22
 * programs. */
static double planning_work(const sm_graph *program, const sm_devices *devices)
{
    const double answers = (double)devices->tables[SM_ANSWER_TABLE].count;
    return program->node_count + answers * devices->count / 550 +
           (double)devices->routes_counted / 75;
}

/* Plans the strategy or, if that is NULL, the program as it stands. */
static sm_status plan_strategy(void *context, const sm_sharding_strategy *strategy,
                               sm_strategy_cost *out, sm_error *err)
{
    const searcher *s = context;
    sm_arena *scratch = sm_arena_child(s->arena);
    sm_graph program = *s->program;
    sm_directives directives;
    if (strategy) {
        directives = directives_of(s, scratch, strategy);
        program.directives = &directives;
    }
    sm_plan *plan;
    sm_status status = sm_plan_create(scratch, &program, &s->options, &plan, err);
    if (status == SM_OK)
        *out = (sm_strategy_cost){sm_plan_cost(scratch, plan, s->machine).step_seconds,
                                  (double)plan->summary.peak_bytes,
                                  planning_work(&program, plan->devices)};
    sm_arena_destroy(scratch);
    return status;
}

static json_t *text_of(const searcher *s, sm_strategy_entry entry)
{
    const char *name = s->names[entry.class].text;
    return entry.unless ? json_sprintf("%s unless %s", name, s->names[entry.unless - 1].text)
                        : json_string(name);
}

static void add_strategy(const searcher *s, const sm_sharding_strategy *strategy, json_t *spec)
{
    const sm_mesh *mesh = mesh_of(s, s->arena, strategy);
    json_t *sizes = json_object(), *dimensions = json_object();
    for (int a = 0; a < strategy->axis_count; a++) {
        const sm_strategy_axis *axis = &strategy->axes[a];
        const char *name = mesh->axes[mesh_axis_of(s, a)].name;
        json_t *list = json_array();
        for (int i = 0; i < axis->count; i++)
            json_array_append_new(list, text_of(s, axis->entries[i]));
        json_object_set_new(sizes, name, json_integer(axis->size));
        json_object_set_new(dimensions, name, list);
    }
    if (!s->kept_mesh)
        json_object_set(spec, "mesh", sizes);
    json_object_set_new(spec, "dimensions", dimensions);
    json_decref(sizes);
}

/* `strategy` is NULL to leave the sharding as it is. */
static const char *spec_of(const searcher *s, sm_arena *arena, const sm_sharding_strategy *strategy)
{
    json_t *spec = json_object();
    if (strategy)
        add_strategy(s, strategy, spec);
    if (s->recompute)
        json_object_set_new(spec, "recompute", json_integer(s->recompute));
    const char *text = sm_json_text(arena, spec).data;
    json_decref(spec);
    return text;
}

/* The mesh with no classes: the kept one, less its axes of one device, or else a single axis. */
static sm_sharding_strategy start_of(searcher *s, int partitions)
{
    if (!s->kept_mesh)
        return (sm_sharding_strategy){1, {{.size = partitions}}};
    sm_sharding_strategy start = {0};
    for (int a = 0; a < s->kept_mesh->axis_count && start.axis_count < SM_MAX_STRATEGY_AXES; a++)
        if (s->kept_mesh->axes[a].size > 1) {
            s->mesh_axes[start.axis_count] = a;
            start.axes[start.axis_count++].size = (int)s->kept_mesh->axes[a].size;
        }
    return start;
}

static sm_status explore(searcher *s, const sm_prepared_program *prepared,
                         sm_sharding_strategy *best, sm_strategy_cost *cost, sm_error *err)
{
    sm_dimension_classes classes = sm_find_dimension_classes(s->arena, prepared);
    s->names = sm_name_classes(s->arena, s->program, prepared, &classes);
    bool *is_usable = SM_NEW(s->arena, bool, classes.count);
    for (int c = 0; c < classes.count; c++)
        is_usable[c] = s->names[c].text != NULL;
    sm_sketch sketch = sm_sketch_program(s->arena, prepared, &classes, s->kept_mesh, s->machine);
    const sm_exploration exploration = {
        .estimator = sm_estimator_create(s->arena, &sketch, s->machine, s->mesh_axes),
        .is_usable = is_usable,
        .class_count = classes.count,
        .start = start_of(s, prepared->partitions),
        .keeps_mesh = s->kept_mesh != NULL,
        .max_bytes = s->machine->memory_bytes,
        /* Few devices leave few choices, and there a run should start soon. */
        .most_plans = (int)sm_min(6 * (int64_t)prepared->devices->count, 200),
        .plan = plan_strategy,
        .context = s};
    return sm_explore(s->arena, &exploration, best, cost, err);
}

/* The best that has been found at any level of recomputation. */
typedef struct {
    const char *spec;
    sm_strategy_cost cost;
    int node_count; /* of the program at the last level */
} finding;

static void offer(const searcher *s, sm_arena *arena, const sm_sharding_strategy *strategy,
                  sm_strategy_cost cost, finding *best)
{
    const double limit = s->machine->memory_bytes;
    if (best->spec && sm_strategy_score(cost, limit) >= sm_strategy_score(best->cost, limit))
        return;
    best->spec = spec_of(s, arena, strategy);
    best->cost = cost;
}

static sm_status search(searcher *s, sm_arena *arena, finding *best, sm_error *err)
{
    sm_prepared_program prepared;
    SM_TRY(sm_plan_prepare(s->arena, s->program, &s->options, &prepared, err));
    if (best->spec && prepared.graph->node_count == best->node_count)
        return SM_OK; /* this level finds nothing more to compute again */
    best->node_count = prepared.graph->node_count;
    s->options.device_count = prepared.devices->count;
    sm_strategy_cost cost = {0};
    const bool is_single = prepared.partitions == 1;
    if (is_single || sm_is_annotated(s->program)) {
        if (!is_single || s->machine->memory_bytes > 0)
            SM_TRY(plan_strategy(s, NULL, &cost, err));
        offer(s, arena, NULL, cost, best);
    }
    if (is_single)
        return SM_OK;
    s->kept_mesh = sm_find_mesh(s->program);
    if (s->kept_mesh && sm_mesh_size(s->kept_mesh) != prepared.partitions)
        s->kept_mesh = NULL;
    sm_sharding_strategy strategy = {0};
    SM_TRY(explore(s, &prepared, &strategy, &cost, err));
    offer(s, arena, &strategy, cost, best);
    return SM_OK;
}

sm_status sm_search_sharding(sm_arena *arena, const sm_graph *program,
                             const sm_plan_options *options, const sm_machine *machine,
                             const char **spec, sm_error *err)
{
    sm_graph levelled = *program;
    sm_directives directives = program->directives ? *program->directives : (sm_directives){0};
    levelled.directives = &directives;
    finding best = {0};
    for (;; directives.recompute++) {
        searcher s = {sm_arena_child(arena), &levelled, *options, .machine = machine,
                      .recompute = directives.recompute};
        const sm_status status = search(&s, arena, &best, err);
        sm_arena_destroy(s.arena);
        *spec = best.spec;
        const bool fits = machine->memory_bytes <= 0 || best.cost.bytes <= machine->memory_bytes;
        if (status != SM_OK || fits || directives.fixes_recompute ||
            directives.recompute == SM_RECOMPUTE_PRODUCTS)
            return status;
    }
}
