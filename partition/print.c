/* Plans and the graphs of their passes as text, for --dump. */
#include <inttypes.h>
#include <limits.h>

#include "ir/print.h"
#include "partition/cost/load.h"
#include "partition/memory/memory.h"
#include "partition/schedule/sweeps.h"

static void print_placement(FILE *stream, const sm_value *value, const void *context)
{
    if (value->placement)
        fprintf(stream, " %s", sm_placement_text((sm_arena *)context, value->placement));
}

void sm_plan_print(FILE *stream, const sm_graph *graph)
{
    sm_arena *temporary = sm_arena_child(graph->arena);
    sm_graph_print(stream, graph, print_placement, temporary);
    sm_arena_destroy(temporary);
}

static void print_storage(FILE *stream, const sm_value *value, const void *context)
{
    static const char *const kinds[] = {[SM_STORED] = "in",
                                        [SM_LITERAL] = "literal",
                                        [SM_VIEW] = "view of",
                                        [SM_PATCHES] = "patches of"};
    const sm_memory_plan *memory = context;
    if (value->region->owner && !sm_op_is_control(value->region->owner->op)) /* never stored */
        return;
    const sm_storage *storage = &memory->storage[value->id];
    fprintf(stream, " %s", kinds[storage->kind]);
    for (int r = 0; r < storage->roots.count; r++)
        fprintf(stream, " b%d", memory->buffer_of[storage->roots.at[r]->id]->id);
    if (storage->kind != SM_LITERAL && !storage->roots.count)
        fputs(" literals", stream);
    if (value->node && value->index == value->node->result_count - 1)
        fprintf(stream, " at %d", memory->positions[value->node->id]);
}

static void print_buffer(FILE *stream, const sm_planned_buffer *buffer)
{
    if (buffer->cursor_bytes) {
        fprintf(stream, "b%d: a cursor of %" PRId64 " bytes\n", buffer->id, buffer->cursor_bytes);
        return;
    }
    fprintf(stream, "b%d: %" PRId64 " bytes at offset %" PRId64 "%s, live from %d", buffer->id,
            buffer->bytes, buffer->offset, buffer->offloaded ? " of host memory" : "",
            buffer->first);
    if (buffer->last != INT_MAX)
        fprintf(stream, " to %d", buffer->last);
    fputc('\n', stream);
}

static void print_pending(FILE *stream, const sm_plan *plan, const sm_node *node)
{
    const sm_node *until = plan->pending[node->id].until;
    if (plan->pending[node->id].prefetch)
        fprintf(stream, "%%%d is fetched during the trip before\n", node->results[0]->id);
    if (until && until != node)
        fprintf(stream, "%%%d is pending from %d to %d%s\n", node->results[0]->id,
                plan->memory->positions[node->id], plan->memory->positions[until->id],
                plan->pending[node->id].joins_next ? ", joined with the next" : "");
}

typedef struct {
    FILE *stream;
    sm_arena *arena;
    const sm_plan *plan;
    const sm_sweep_choice *choices;
} choice_printer;

static sm_status print_choices(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const choice_printer *p = context;
    const sm_sweep_choice *choice = &p->choices[node->id];
    int id = node->result_count ? node->results[0]->id : -1;
    if (sm_node_is_product(node))
        fprintf(p->stream, "%%%d is a %s product\n", id,
                sm_product_method_name(sm_node_load(p->arena, p->plan, node).method));
    if (choice->first == node)
        fprintf(p->stream, "%%%d %s %%%d\n", id,
                choice->has_epilogue ? "has the epilogue" : "starts a sweep that ends with",
                choice->last->results[0]->id);
    if (choice->cut)
        fprintf(p->stream, "%%%d runs in %" PRId64 " bands\n", id, choice->cut->bands);
    if (choice->overlapped_trips)
        fprintf(p->stream, "%%%d overlaps %d trips\n", id, choice->overlapped_trips);
    return SM_OK;
}

/* Prints the sweeps for a typical machine, since a plan is not tied to any. */
static void print_sweeps(FILE *stream, const sm_plan *plan)
{
    static const sm_sweep_target usual = {32 << 10, 1 << 20, 32 << 20, 1, false};
    sm_arena *arena = sm_arena_child(plan->graph->arena);
    fputs("\nOn one host, with one thread and caches of 32 KiB, 1 MiB and 32 MiB:\n", stream);
    choice_printer p = {stream, arena, plan, sm_choose_sweeps(arena, plan, &usual)};
    sm_region_walk(plan->graph->body, print_choices, &p, NULL);
    sm_arena_destroy(arena);
}

void sm_plan_print_memory(FILE *stream, const sm_plan *plan)
{
    sm_graph_print(stream, plan->graph, print_storage, plan->memory);
    fputc('\n', stream);
    for (int i = 0; i < plan->memory->buffers.count; i++)
        print_buffer(stream, plan->memory->buffers.at[i]);
    for (int i = 0; i < plan->collectives.count; i++)
        print_pending(stream, plan, plan->collectives.at[i].node);
    print_sweeps(stream, plan);
}
