/* A plan's summary as text. */
#include "report/plan/report.h"

#include <stdlib.h>
#include <string.h>

#include "partition/memory/scratch.h"
#include "partition/memory/workspace.h"
#include "report/labels.h"
#include "report/plan/host_report.h"
#include "report/plan/pipelines.h"
#include "report/plan/spelling.h"
#include "report/search.h"
#include "report/table.h"
#include "report/units.h"

enum { INPUT_ROWS = 8, OUTPUT_ROWS = 4, COLLECTIVE_ROWS = 6, LIVE_ROWS = 3 };

static int by_index(const void *a, const void *b)
{
    return ((const sm_ranked *)a)->index - ((const sm_ranked *)b)->index;
}

/* Prints a list's heading and moves its heaviest items to the front, in their own order. Gives how
 * many of them are to be shown. */
static int begin_list(FILE *stream, const char *title, sm_ranked *items, int count, int rows)
{
    if (count <= rows) {
        fprintf(stream, "\n%s%s\n", title, count ? "" : ": none");
        return count;
    }
    sm_sort_heaviest_first(items, count);
    qsort(items, (size_t)rows, sizeof *items, by_index);
    fprintf(stream, "\n%s: the largest %d of %d (--json lists all)\n", title, rows, count);
    return rows;
}

static void print_ports(sm_arena *arena, FILE *stream, const sm_plan *plan, const char *title,
                        const sm_port *ports, sm_values values, int rows)
{
    sm_ranked *order = SM_NEW(arena, sm_ranked, values.count);
    for (int i = 0; i < values.count; i++) {
        const sm_shape *shape = &values.at[i]->shape;
        order[i] = (sm_ranked){i, sm_shape_is_static(shape) ? (double)sm_shape_bytes(shape) : 0};
    }
    int shown = begin_list(stream, title, order, values.count, rows);
    sm_table table = {.arena = arena, .alignment = "rllll"};
    for (int row = 0; row < shown; row++) {
        int i = order[row].index;
        sm_table_add(&table, "%d", i);
        sm_table_add(&table, "%s", ports[i].name ? ports[i].name : "");
        sm_table_add(&table, "%s",
                     sm_shape_text(ports == plan->graph->outputs.at ? sm_plan_output_shape(plan, i)
                                                                    : sm_plan_input_shape(plan, i))
                         .text);
        sm_table_add(&table, "%s", sm_placement_spelling(plan, values.at[i]->placement));
        sm_table_add(&table, "%s", ports[i].donated ? "donated" : "");
    }
    sm_table_print(stream, &table);
}

static void print_bytes_by_kind(sm_arena *arena, FILE *stream, const sm_plan *plan)
{
    const sm_collective *all = plan->collectives.at;
    SM_LIST(sm_ranked) kinds = {0}; /* each with the index of its first collective */
    for (int i = 0; i < plan->collectives.count; i++) {
        int k = 0;
        while (k < kinds.count && strcmp(all[kinds.at[k].index].kind, all[i].kind) != 0)
            k++;
        if (k == kinds.count)
            SM_PUSH(arena, kinds, (sm_ranked){i, 0});
        kinds.at[k].weight += (double)all[i].bytes * (double)all[i].count;
    }
    for (int k = 0; k < kinds.count; k++)
        fprintf(stream, "%s %s %s", k ? "," : "  In all:", all[kinds.at[k].index].kind,
                sm_bytes_text(kinds.at[k].weight).text);
    fputc('\n', stream);
}

static void print_sites(FILE *stream, const sm_analysis *a, const char *lead, const char *placement,
                        const sm_sites *sites, bool chosen)
{
    const sm_site *site = sites->at[0];
    if (!sites->count)
        sm_print_line(stream, "    %s %s", lead, placement);
    else
        sm_print_line(
            stream, "    %s %s, %s %s: %s%s", lead, placement,
            chosen ? "chosen for its cost after" : "by", sm_site_name(a->arena, a->plan, site),
            sm_annotation_spelling(a->arena, site->sharding), sites->count > 1 ? ", and more" : "");
}

static void print_reasons(FILE *stream, const sm_analysis *a, const sm_collective_group *group)
{
    const sm_collective *c = &a->plan->collectives.at[group->first];
    const sm_explanation *x = &a->explanations[group->first];
    sm_print_line(stream, "  The %s of %s for %s", c->kind, sm_shape_text(&c->shape).text,
                  sm_short_origin_text(c->origin).text);
    print_sites(stream, a, "from", sm_collective_side_text(a->plan, c, false), &x->from,
                x->from_is_chosen);
    print_sites(stream, a, "to  ", sm_collective_side_text(a->plan, c, true), &x->to, false);
    if (!sm_node_is_exchange(c->node))
        sm_print_line(stream, "    Note that %s", c->reason);
    if (x->uneven)
        sm_print_line(stream, "    Note that %s", x->uneven);
    if (!group->remedy)
        return;
    sm_print_line(stream, "    Remedy: %s", group->remedy->change);
    sm_print_line(stream, "      A step then %s", sm_remedy_effect(a, group->remedy));
}

/* Explains the largest collective, and the largest of those whose remedy gains most. */
static void print_main_reasons(FILE *stream, const sm_analysis *a, sm_ranked *order, int count)
{
    if (!count)
        return;
    sm_sort_heaviest_first(order, count);
    const sm_collective_group *largest = &a->groups.at[order[0].index], *best = largest;
    for (int row = 1; row < count; row++) {
        const sm_collective_group *group = &a->groups.at[order[row].index];
        if (group->remedy &&
            (!best->remedy || group->remedy->step_seconds < best->remedy->step_seconds))
            best = group;
    }
    print_reasons(stream, a, largest);
    if (best != largest)
        print_reasons(stream, a, best);
}

static void print_collectives(FILE *stream, const sm_analysis *a)
{
    int count = a->groups.count;
    sm_ranked *order = SM_NEW(a->arena, sm_ranked, count);
    for (int i = 0; i < count; i++)
        order[i] = (sm_ranked){i, a->groups.at[i].bytes};
    int shown = begin_list(stream, "Collectives", order, count, COLLECTIVE_ROWS);
    sm_table table = {.arena = a->arena, .alignment = "llrlrll"};
    for (int row = 0; row < shown; row++) {
        const sm_collective_group *group = &a->groups.at[order[row].index];
        const sm_collective *c = &a->plan->collectives.at[group->first];
        sm_table_add(&table, "%s", c->kind);
        sm_table_add(&table, "over %d", c->group_size);
        sm_table_add(&table, "%s", sm_bytes_text((double)c->bytes).text);
        if (group->count == 1)
            sm_table_add(&table, "%s", c->count_known ? "" : "each trip");
        else
            sm_table_add(&table, "x%.0f%s", group->count, c->count_known ? "" : " each trip");
        sm_table_add(&table, "%s", sm_seconds_text(group->seconds).text);
        sm_table_add(&table, "%s", sm_shape_text(&c->shape).text);
        sm_table_add(&table, "for %s", sm_short_origin_text(c->origin).text);
    }
    sm_table_print(stream, &table);
    if (shown < count)
        print_bytes_by_kind(a->arena, stream, a->plan);
    print_main_reasons(stream, a, order, count);
}

static void print_workspace(FILE *stream, const sm_workspace *w)
{
    if (sm_workspace_bytes(w))
        fprintf(stream, "           with scratch %s, staging %s, host values %s\n",
                sm_bytes_text((double)(w->scratch_bytes + w->table_bytes)).text,
                sm_bytes_text((double)w->staging_bytes).text,
                sm_bytes_text((double)w->host_value_bytes).text);
}

static void print_fit(FILE *stream, const sm_analysis *a)
{
    if (a->machine->memory_bytes > 0)
        sm_print_line(
            stream, "           This plan %s the %s of %s; XLA's own partition may need more",
            sm_machine_holds(a->machine, a->plan->summary.peak_bytes) ? "fits in" : "exceeds",
            sm_bytes_text(a->machine->memory_bytes).text, a->machine->name);
    else
        sm_print_line(stream, "           %s does not give its memory; --max-memory sets a limit",
                      a->machine->name);
    fprintf(stream, "           A run adds fixed buffers: up to %s a thread and %s a rank\n",
            sm_bytes_text(SM_FIXED_THREAD_BYTES).text, sm_bytes_text(SM_FIXED_RANK_BYTES).text);
}

static void print_memory(FILE *stream, const sm_analysis *a)
{
    const sm_plan_summary *s = &a->plan->summary;
    const sm_node *peak = a->memory_curve.at[a->peak].node;
    double shared = (double)s->input_bytes + (double)s->output_bytes + (double)s->temp_bytes +
                    (double)sm_workspace_bytes(&s->workspace) - (double)s->peak_bytes;
    fprintf(stream, "  memory   %s at the peak: inputs %s, outputs %s, temporaries %s\n",
            sm_bytes_text((double)s->peak_bytes).text, sm_bytes_text((double)s->input_bytes).text,
            sm_bytes_text((double)s->output_bytes).text, sm_bytes_text((double)s->temp_bytes).text);
    print_workspace(stream, &s->workspace);
    if (shared > 0)
        fprintf(stream, "           (%s of the outputs lie where inputs did)\n",
                sm_bytes_text(shared).text);
    print_fit(stream, a);
    if (a->live_at_peak.count)
        sm_print_line(stream, "           The peak is at %s, where the largest values are",
                      peak ? sm_short_origin_text(peak->origin).text : "the start");
    for (int i = 0; i < a->live_at_peak.count && i < LIVE_ROWS; i++) {
        const sm_live_value *live = &a->live_at_peak.at[i];
        sm_print_line(stream, "           %10s  %s, %s", sm_bytes_text((double)live->bytes).text,
                      sm_value_name(a->arena, a->plan, live->value),
                      sm_shape_text(&live->value->shape).text);
    }
}

static void print_time(FILE *stream, const sm_analysis *a)
{
    const sm_cost *cost = &a->cost;
    fprintf(stream, "  time     %s, modelled for %s%s: compute %s, collectives %s",
            sm_seconds_text(cost->step_seconds).text, a->machine->name,
            a->machine->measured ? " as measured" : "", sm_seconds_text(cost->compute_seconds).text,
            sm_seconds_text(cost->communication_seconds).text);
    if (cost->hidden_seconds > 0)
        fprintf(stream, " (%s overlapped)", sm_seconds_text(cost->hidden_seconds).text);
    if (cost->host_seconds > 0)
        fprintf(stream, ", host transfers %s", sm_seconds_text(cost->host_seconds).text);
    fputc('\n', stream);
    if (cost->step_seconds > 0)
        fprintf(stream, "           %.0f%% utilisation; the bottleneck is %s\n",
                100 * cost->utilization, sm_resource_name(cost->bottleneck));
}

static void print_totals(FILE *stream, const sm_analysis *a)
{
    const sm_plan_summary *s = &a->plan->summary;
    fputs("\nPer device and step, on the worst device\n", stream);
    fprintf(stream, "  sends    %s\n", sm_bytes_text((double)s->bytes_sent).text);
    print_memory(stream, a);
    fprintf(stream, "  work     %s%s\n", sm_flops_text(s->flops).text,
            s->flops_known ? "" : ", and custom calls of unknown cost");
    print_time(stream, a);
    if (a->plan->clusters.count || !s->flops_known)
        fputs("  The time leaves out host code and the arithmetic of custom calls.\n", stream);
    if (!s->counts_known)
        fputs("  A loop of unknown length is counted as one trip.\n", stream);
}

void sm_plan_report_text(FILE *stream, const sm_analysis *analysis)
{
    const sm_plan *plan = analysis->plan;
    const sm_graph *graph = plan->graph;
    sm_arena *arena = analysis->arena;
    fprintf(stream, "%s on %s\n", graph->file, sm_count_text(plan->device_count, "device").text);
    sm_search_report_text(stream, graph);
    print_ports(arena, stream, plan, "Inputs", graph->inputs.at, graph->body->parameters,
                INPUT_ROWS);
    print_ports(arena, stream, plan, "Outputs", graph->outputs.at, graph->body->results,
                OUTPUT_ROWS);
    print_collectives(stream, analysis);
    sm_pipelines_text(arena, stream, plan);
    sm_host_report_text(arena, stream, plan);
    print_totals(stream, analysis);
    fputs(analysis->warnings.count ? "\nWarnings\n" : "", stream);
    for (int i = 0; i < analysis->warnings.count; i++)
        sm_print_line(stream, "  %s", analysis->warnings.at[i]);
}
