/* `plan --why`: traces how a value got its sharding. */
#include "report/plan/analysis.h"

#include <string.h>

#include "base/text/names.h"
#include "report/labels.h"
#include "report/plan/spelling.h"
#include "report/table.h"

typedef struct {
    sm_arena *arena;
    FILE *stream;
    const sm_plan *plan;
    /* By value of the simplified program: the plan's values that hold it in other placements. */
    sm_values *forms;
} tracer;

static void print_site(const tracer *t, const char *lead, const sm_site *site)
{
    sm_print_line(t->stream, "%s the annotation on %s: %s", lead,
                  sm_site_name(t->arena, t->plan, site),
                  sm_annotation_spelling(t->arena, site->sharding));
}

static void print_chain(const tracer *t, const sm_cause *cause)
{
    enum { EACH_END = 3 };
    sm_print_line(t->stream, "  dimension %d is cut %d ways", cause->dim,
                  sm_axis_size(cause->axis));
    int length = 0, at = 0;
    for (const sm_cause *c = cause->from; c && c->from; c = c->from)
        length++;
    for (const sm_cause *c = cause->from; c && c->from; c = c->from, at++) {
        if (at < EACH_END || at >= length - EACH_END || length == 2 * EACH_END + 1)
            sm_print_line(t->stream, "    as is dimension %d of %s", c->dim,
                          sm_short_origin_text(c->origin).text);
        else if (at == EACH_END)
            sm_print_line(t->stream, "    and of %d more values", length - 2 * EACH_END);
    }
    if (cause->site)
        print_site(t, "    by", cause->site);
}

static sm_status note_forms(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const tracer *t = context;
    for (int i = 0; i < node->result_count; i++) {
        sm_value *result = node->results[i];
        int id = result->stands_for - 1;
        bool is_new = id >= 0 && result->placement != t->plan->provenance[id].preferred;
        for (int k = 0; is_new && k < t->forms[id].count; k++)
            is_new = t->forms[id].at[k]->placement != result->placement;
        if (is_new)
            SM_PUSH(t->arena, t->forms[id], result);
    }
    return SM_OK;
}

static void trace(const tracer *t, int id, const char *name)
{
    const sm_provenance *value = &t->plan->provenance[id];
    sm_print_line(t->stream, "%s is %s", name, sm_placement_spelling(t->plan, value->preferred));
    bool explained = false;
    for (int d = 0; d < value->preferred->rank; d++)
        for (const sm_cause *cause = value->causes; cause; cause = cause->next)
            if (cause->axis && cause->dim == d) {
                print_chain(t, cause);
                explained = true;
            }
    if (!explained && value->causes)
        print_site(t, "  by", value->causes->site);
    else if (!explained &&
             sm_axis_size(value->preferred->tiles) > sm_axis_size(value->preferred->manual))
        sm_print_line(t->stream, "  by the \"dimensions\" of the spec");
    else if (!explained)
        sm_print_line(t->stream, "  as no annotation that tiles a dimension reaches it");
    for (int k = 0; k < t->forms[id].count; k++) {
        const sm_value *form = t->forms[id].at[k];
        sm_print_line(t->stream, "  the plan %s it as %s, for %s",
                      sm_node_is_exchange(form->node) ? "moves" : "has",
                      sm_placement_spelling(t->plan, form->placement),
                      sm_short_origin_text(form->node->origin).text);
    }
}

typedef struct {
    int id;
    const char *name;
} match;

typedef SM_LIST(match) matches;

static bool is_named(sm_arena *arena, const char *pattern, const char *name)
{
    return !strcmp(pattern, "*") || (name && sm_name_matches(arena, pattern, name));
}

static matches find_matches(sm_arena *arena, const sm_plan *plan, const char *pattern)
{
    const sm_graph *graph = plan->graph;
    matches found = {0};
    for (int side = SM_ON_INPUT; side <= SM_ON_OUTPUT; side++) {
        const sm_port *ports = side == SM_ON_INPUT ? graph->inputs.at : graph->outputs.at;
        const sm_values *values =
            side == SM_ON_INPUT ? &graph->body->parameters : &graph->body->results;
        for (int i = 0; i < values->count; i++) {
            const sm_value *value = values->at[i];
            while (!value->stands_for && value->node && value->node->operand_count)
                value = value->node->operands[0];
            const sm_site site = {side, .port = i};
            if (value->stands_for && is_named(arena, pattern, ports[i].name))
                SM_PUSH(arena, found,
                        (match){value->stands_for - 1, sm_site_name(arena, plan, &site)});
        }
    }
    if (found.count && strcmp(pattern, "*") != 0)
        return found;
    bool *is_listed = SM_NEW(arena, bool, plan->provenance_count);
    for (int i = 0; i < found.count; i++)
        is_listed[found.at[i].id] = true;
    for (int id = 0; id < plan->provenance_count; id++) {
        const sm_origin *origin = plan->provenance[id].origin;
        if (origin && !is_listed[id] &&
            (is_named(arena, pattern, origin->name) || is_named(arena, pattern, origin->scope)))
            SM_PUSH(arena, found,
                    (match){id, sm_format(arena, "%s", sm_short_origin_text(origin).text)});
    }
    return found;
}

sm_status sm_why_report(sm_arena *arena, FILE *stream, const sm_plan *plan, const char *pattern,
                        sm_error *err)
{
    matches found = find_matches(arena, plan, pattern);
    if (!found.count)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = plan->graph->file},
                       "--why: no input, output or op is named '%s'; an op may have been "
                       "simplified away, and --dump shows those that are left",
                       pattern);
    tracer t = {arena, stream, sm_plan_view(arena, plan),
                SM_NEW(arena, sm_values, plan->provenance_count)};
    sm_region_walk(plan->graph->body, note_forms, &t, NULL);
    for (int i = 0; i < found.count; i++) {
        fputs(i ? "\n" : "", stream);
        trace(&t, found.at[i].id, found.at[i].name);
    }
    return SM_OK;
}
