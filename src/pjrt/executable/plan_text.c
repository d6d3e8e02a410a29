/* Collectives are written in the manner of HLO, since users search the text for "all-reduce(" and
 * count what they find. As there, those that travel together are one op with several operands. */
#include "pjrt/executable/plan_text.h"

#include <inttypes.h>
#include <string.h>

#include "ir/print.h"

static int count_joined(const sm_plan *plan, int first)
{
    const sm_collective *all = plan->collectives.at;
    int end = first + 1;
    while (end < plan->collectives.count && plan->pending[all[end - 1].node->id].joins_next &&
           !strcmp(all[end].kind, all[first].kind))
        end++;
    return end - first;
}

static void print_collectives(FILE *stream, const sm_collective *joined, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(stream, "%s%%%d", i ? ", " : "", joined[i].node->results[0]->id);
    fprintf(stream, " = %s(", joined->kind);
    for (int i = 0; i < count; i++)
        fprintf(stream, "%s%%%d", i ? ", " : "", joined[i].node->operands[0]->id);
    fputs(")\n", stream);
    for (const sm_collective *c = joined; c < joined + count; c++)
        fprintf(stream,
                "  %s from {%s} to {%s}, group_size=%d, bytes=%" PRId64 ", count=%" PRId64
                "%s  # %s\n",
                sm_shape_text(&c->shape).text, c->from, c->to, c->group_size, c->bytes, c->count,
                c->count_known ? "" : " for each trip", sm_origin_text(c->origin).text);
}

void sm_pjrt_print_plan(FILE *stream, const sm_plan *plan)
{
    fprintf(stream, "shardmill plan %s, devices=%d\n\n", plan->graph->name, plan->device_count);
    for (int i = 0, count; i < plan->collectives.count; i += count) {
        count = count_joined(plan, i);
        print_collectives(stream, &plan->collectives.at[i], count);
    }
    fputs(plan->collectives.count ? "\n" : "", stream);
    sm_graph_print_tiles(stream, plan->graph);
}
