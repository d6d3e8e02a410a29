/* Plans the changes that might remove a plan's dearest collectives, and keeps those that gain. */
#include "report/plan/analysis.h"

#include <string.h>

#include "base/text/json.h"
#include "ir/clone.h"
#include "partition/prepare/spec.h"
#include "report/labels.h"
#include "report/plan/spelling.h"
#include "report/units.h"

enum { TRIALS_OF_A_GROUP = 3 };

typedef struct {
    sm_analysis *analysis;
    const sm_graph *program;
    sm_plan_options options;
    double max_memory;
    int trials_left;
    sm_map tried; /* a spec's text -> the sm_remedy that it makes, whether or not that gains */
} adviser;

static const char *key_of(sm_arena *arena, const sm_graph *program, const sm_site *site)
{
    if (site->kind == SM_ON_OP)
        return site->origin->name;
    const sm_port *ports = site->kind == SM_ON_INPUT ? program->inputs.at : program->outputs.at;
    int count = site->kind == SM_ON_INPUT ? program->inputs.count : program->outputs.count;
    const char *name = ports[site->port].name;
    for (int i = 0; name && i < count; i++)
        if (i != site->port && ports[i].name && !strcmp(ports[i].name, name))
            name = NULL;
    return name && name[strspn(name, "0123456789")] ? name : sm_format(arena, "%d", site->port);
}

static bool add_to_spec(const adviser *a, json_t *spec, sm_change change)
{
    static const char *const sections[] = {
        [SM_ON_INPUT] = "inputs", [SM_ON_OUTPUT] = "outputs", [SM_ON_OP] = "ops"};
    const char *section = sections[change.site->kind];
    const char *key = key_of(a->analysis->arena, a->program, change.site);
    if (!json_object_get(spec, section))
        json_object_set_new(spec, section, json_object());
    return json_object_set_new(json_object_get(spec, section), key,
                               sm_placement_as_sharding(a->analysis->plan, change.placement)) == 0;
}

/* The spec that makes change `choice` for each collective of a group, as for each layer, and the
 * number of sites that it changes. NULL if no spec can say it. */
static const char *spec_for(const adviser *a, int group, int choice, int *sites)
{
    const sm_analysis *analysis = a->analysis;
    json_t *spec = json_object(), *section;
    bool can_be_said = true;
    for (int i = 0; i < analysis->plan->collectives.count; i++) {
        const sm_explanation *x = &analysis->explanations[i];
        if (x->group == group && choice < x->changes.count)
            can_be_said &= add_to_spec(a, spec, x->changes.at[choice]);
    }
    const char *name, *text = can_be_said ? sm_json_text(analysis->arena, spec).data : NULL;
    *sites = 0;
    json_object_foreach(spec, name, section) *sites += (int)json_object_size(section);
    json_decref(spec);
    return text;
}

/* A spec can be refused, as when two ops of different ranks share a name. It is then no remedy. */
static void plan_with(const adviser *a, sm_remedy *remedy)
{
    sm_arena *scratch = sm_arena_child(a->analysis->arena);
    sm_graph *program = sm_graph_clone(scratch, a->program);
    sm_plan *plan;
    sm_error ignored;
    const sm_bytes spec = {remedy->spec, strlen(remedy->spec)};
    if (sm_spec_apply(program, "a remedy", spec, &ignored) == SM_OK &&
        sm_plan_create(scratch, program, &a->options, &plan, &ignored) == SM_OK) {
        remedy->step_seconds = sm_plan_cost(scratch, plan, a->analysis->machine).step_seconds;
        remedy->peak_bytes = plan->summary.peak_bytes;
        remedy->bytes_sent = plan->summary.bytes_sent;
    }
    sm_arena_destroy(scratch);
}

static bool gains(const adviser *a, const sm_remedy *remedy)
{
    const sm_plan_summary *now = &a->analysis->plan->summary;
    double seconds = a->analysis->cost.step_seconds;
    bool fits = a->max_memory <= 0 || (double)remedy->peak_bytes <= a->max_memory ||
                remedy->peak_bytes <= now->peak_bytes;
    return remedy->step_seconds >= 0 && fits && remedy->step_seconds <= seconds &&
           (remedy->step_seconds < 0.99 * seconds ||
            (double)remedy->bytes_sent < 0.9 * (double)now->bytes_sent);
}

static const sm_remedy *try_change(adviser *a, int group, int choice)
{
    sm_analysis *analysis = a->analysis;
    int sites;
    const char *spec = spec_for(a, group, choice, &sites);
    void **slot = spec ? sm_map_slot(&a->tried, spec, strlen(spec)) : NULL;
    if (!slot || *slot || a->trials_left == 0)
        return slot ? *slot : NULL;
    a->trials_left--;
    sm_change first = analysis->explanations[analysis->groups.at[group].first].changes.at[choice];
    sm_remedy *remedy = *slot = SM_NEW(analysis->arena, sm_remedy, 1);
    *remedy = (sm_remedy){.spec = spec, .step_seconds = -1};
    remedy->change =
        sm_format(analysis->arena, "shard %s%s as %s",
                  sm_site_name(analysis->arena, analysis->plan, first.site),
                  sites > 1 ? sm_format(analysis->arena, " and %d like it", sites - 1) : "",
                  sm_placement_spelling(analysis->plan, first.placement));
    plan_with(a, remedy);
    return remedy;
}

static void advise_on(adviser *a, int number)
{
    sm_collective_group *group = &a->analysis->groups.at[number];
    int choices = a->analysis->explanations[group->first].changes.count;
    for (int choice = 0; choice < choices && choice < TRIALS_OF_A_GROUP; choice++) {
        const sm_remedy *remedy = try_change(a, number, choice);
        if (remedy && gains(a, remedy) &&
            (!group->remedy || remedy->step_seconds < group->remedy->step_seconds))
            group->remedy = remedy;
    }
}

int sm_usual_remedy_trials(const sm_graph *program, int devices)
{
    return (int)sm_min(12000 / (program->node_count + 2 * (int64_t)devices + 1), 12);
}

void sm_plan_remedies(sm_analysis *analysis, const sm_graph *program,
                      const sm_plan_options *options, double max_memory, int trials)
{
    adviser a = {analysis, program,
                 *options, max_memory > 0 ? max_memory : analysis->machine->memory_bytes,
                 trials,   .tried = {.arena = analysis->arena}};
    a.options.device_count = analysis->plan->device_count;
    int count = analysis->plan->replica_count == 1 ? analysis->groups.count : 0;
    sm_ranked *order = SM_NEW(analysis->arena, sm_ranked, count);
    /* Reductions can seldom be removed, since they are the price of dividing a sum. */
    for (int i = 0; i < count; i++) {
        const sm_collective_group *group = &analysis->groups.at[i];
        bool reduces = analysis->plan->collectives.at[group->first].node->op == SM_OP_SETTLE;
        order[i] = (sm_ranked){i, group->seconds * (reduces ? 0.1 : 1)};
    }
    sm_sort_heaviest_first(order, count);
    for (int i = 0; i < count && trials > 0 && (a.trials_left > 0 || i < 4 * trials); i++)
        advise_on(&a, order[i].index);
}

static const char *comparison(sm_arena *arena, double after, double before,
                              sm_quantity (*text)(double))
{
    if (after == before || before == 0)
        return sm_format(arena, "%s", text(after).text);
    return sm_format(arena, "%s (%+.0f%%)", text(after).text, 100 * (after / before - 1));
}

const char *sm_remedy_effect(const sm_analysis *analysis, const sm_remedy *remedy)
{
    sm_arena *arena = analysis->arena;
    const sm_plan_summary *now = &analysis->plan->summary;
    return sm_format(
        arena, "takes %s, holds %s and sends %s",
        comparison(arena, remedy->step_seconds, analysis->cost.step_seconds, sm_seconds_text),
        comparison(arena, (double)remedy->peak_bytes, (double)now->peak_bytes, sm_bytes_text),
        comparison(arena, (double)remedy->bytes_sent, (double)now->bytes_sent, sm_bytes_text));
}
