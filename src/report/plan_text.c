/* A plan's summary for people. */
#include "report/plan_report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "report/host_report.h"
#include "report/table.h"
#include "report/units.h"

enum { INPUT_ROWS = 12, OUTPUT_ROWS = 8, COLLECTIVE_ROWS = 8 };

typedef struct {
    int index;
    double weight;
} ranked;

static int by_index(const void *a, const void *b)
{
    return ((const ranked *)a)->index - ((const ranked *)b)->index;
}

static int heaviest_first(const void *a, const void *b)
{
    const ranked *x = a, *y = b;
    return x->weight != y->weight ? (x->weight < y->weight ? 1 : -1) : by_index(a, b);
}

/* Prints a list's heading and moves its heaviest items to the front, in their own order. Gives how
 * many of them are to be shown. */
static int begin_list(FILE *stream, const char *title, ranked *items, int count, int rows)
{
    if (count <= rows) {
        fprintf(stream, "\n%s%s\n", title, count ? "" : ": none");
        return count;
    }
    qsort(items, (size_t)count, sizeof *items, heaviest_first);
    qsort(items, (size_t)rows, sizeof *items, by_index);
    fprintf(stream, "\n%s: the largest %d of %d (--json lists all)\n", title, rows, count);
    return rows;
}

static void print_ports(sm_arena *arena, FILE *stream, const sm_plan *plan, const char *title,
                        const sm_port *ports, sm_values values, int rows)
{
    ranked *order = SM_NEW(arena, ranked, values.count);
    for (int i = 0; i < values.count; i++) {
        const sm_shape *shape = &values.at[i]->shape;
        order[i] = (ranked){i, sm_shape_is_static(shape) ? (double)sm_shape_bytes(shape) : 0};
    }
    int shown = begin_list(stream, title, order, values.count, rows);
    sm_table table = {.arena = arena, .alignment = "rllll"};
    for (int row = 0; row < shown; row++) {
        int i = order[row].index;
        sm_table_add(&table, "%d", i);
        sm_table_add(&table, "%s", ports[i].name ? ports[i].name : "");
        sm_table_add(&table, "%s",
                     sm_shape_text(ports == plan->graph->outputs.at ? sm_plan_output_shape(plan, i)
                                                                    : &values.at[i]->shape)
                         .text);
        sm_table_add(&table, "%s", sm_plan_placement_text(arena, plan, values.at[i]));
        sm_table_add(&table, "%s", ports[i].donated ? "donated" : "");
    }
    sm_table_print(stream, &table);
}

/* "dot_general.7 (model.py:12)", without the source file's folders. */
static sm_text short_origin_text(const sm_origin *origin)
{
    sm_origin brief = *origin;
    const char *slash = brief.source.file ? strrchr(brief.source.file, '/') : NULL;
    if (slash)
        brief.source.file = slash + 1;
    return sm_origin_text(&brief);
}

static void print_bytes_by_kind(sm_arena *arena, FILE *stream, const sm_plan *plan)
{
    const sm_collective *all = plan->collectives.at;
    SM_LIST(ranked) kinds = {0}; /* each with the index of its first collective */
    for (int i = 0; i < plan->collectives.count; i++) {
        int k = 0;
        while (k < kinds.count && strcmp(all[kinds.at[k].index].kind, all[i].kind) != 0)
            k++;
        if (k == kinds.count)
            SM_PUSH(arena, kinds, (ranked){i, 0});
        kinds.at[k].weight += (double)all[i].bytes * (double)all[i].count;
    }
    for (int k = 0; k < kinds.count; k++)
        fprintf(stream, "%s %s %s", k ? "," : "  In all:", all[kinds.at[k].index].kind,
                sm_bytes_text(kinds.at[k].weight).text);
    fputc('\n', stream);
}

static void print_collectives(sm_arena *arena, FILE *stream, const sm_plan *plan)
{
    int count = plan->collectives.count;
    ranked *order = SM_NEW(arena, ranked, count);
    for (int i = 0; i < count; i++) {
        const sm_collective *c = &plan->collectives.at[i];
        order[i] = (ranked){i, (double)c->bytes * (double)c->count};
    }
    int shown = begin_list(stream, "Collectives", order, count, COLLECTIVE_ROWS);
    sm_table table = {.arena = arena, .alignment = "llrlll"};
    for (int row = 0; row < shown; row++) {
        const sm_collective *c = &plan->collectives.at[order[row].index];
        sm_table_add(&table, "%s", c->kind);
        sm_table_add(&table, "over %d", c->group_size);
        sm_table_add(&table, "%s", sm_bytes_text((double)c->bytes).text);
        if (c->count == 1)
            sm_table_add(&table, "%s", c->count_known ? "" : "each trip");
        else
            sm_table_add(&table, "x%" PRId64 "%s", c->count, c->count_known ? "" : " each trip");
        sm_table_add(&table, "%s", sm_shape_text(&c->shape).text);
        sm_table_add(&table, "for %s", short_origin_text(c->origin).text);
    }
    sm_table_print(stream, &table);
    if (shown < count)
        print_bytes_by_kind(arena, stream, plan);
}

static void print_totals(FILE *stream, const sm_plan *plan, const sm_machine *machine)
{
    const sm_plan_summary *s = &plan->summary;
    sm_cost cost = sm_plan_cost(plan, machine);
    fputs("\nPer device and step, on the worst device\n", stream);
    fprintf(stream, "  sends    %s\n", sm_bytes_text((double)s->bytes_sent).text);
    fprintf(stream, "  memory   %s at the peak: inputs %s, outputs %s, temporaries %s\n",
            sm_bytes_text((double)s->peak_bytes).text, sm_bytes_text((double)s->input_bytes).text,
            sm_bytes_text((double)s->output_bytes).text, sm_bytes_text((double)s->temp_bytes).text);
    if (machine->memory_bytes > 0 && (double)s->peak_bytes > machine->memory_bytes)
        fprintf(stream, "           which is more than the %s of %s\n",
                sm_bytes_text(machine->memory_bytes).text, machine->name);
    fprintf(stream, "  work     %s%s\n", sm_flops_text(s->flops).text,
            s->flops_known ? "" : ", and custom calls of unknown cost");
    bool memory_bound = cost.memory_seconds > cost.arithmetic_seconds;
    fprintf(stream, "  time     %s, modelled for %s: %s %s, collectives %s\n",
            sm_seconds_text(cost.step_seconds).text, machine->name,
            memory_bound ? "memory traffic" : "arithmetic",
            sm_seconds_text(memory_bound ? cost.memory_seconds : cost.arithmetic_seconds).text,
            sm_seconds_text(cost.communication_seconds).text);
    if (!s->counts_known)
        fputs("  A loop of unknown length is counted as one trip.\n", stream);
}

void sm_plan_report_text(sm_arena *arena, FILE *stream, const sm_plan *plan,
                         const sm_machine *machine)
{
    const sm_graph *graph = plan->graph;
    fprintf(stream, "%s on %s\n", graph->file, sm_count_text(plan->device_count, "device").text);
    print_ports(arena, stream, plan, "Inputs", graph->inputs.at, graph->body->parameters,
                INPUT_ROWS);
    print_ports(arena, stream, plan, "Outputs", graph->outputs.at, graph->body->results,
                OUTPUT_ROWS);
    print_collectives(arena, stream, plan);
    sm_host_report_text(arena, stream, plan);
    print_totals(stream, plan, machine);
}
