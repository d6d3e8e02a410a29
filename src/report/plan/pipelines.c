#include "report/plan/pipelines.h"

#include <inttypes.h>

#include "report/labels.h"
#include "report/table.h"

typedef struct {
    const sm_origin *origin;
    int64_t stages, microbatches;
    double bubble; /* the share of the ticks in which a stage has no microbatch */
} pipeline;

typedef struct {
    sm_arena *arena;
    SM_LIST(pipeline) all;
} pipeline_list;

static sm_status add_pipeline(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    pipeline_list *list = context;
    sm_ints sizes = sm_attr_list(node, SM_ATTR_PIPELINE);
    if (sizes.count)
        SM_PUSH(list->arena, list->all,
                (pipeline){node->origin, sizes.at[0], sizes.at[1],
                           (double)(sizes.at[0] - 1) / (double)(sizes.at[0] + sizes.at[1] - 1)});
    return SM_OK;
}

static pipeline_list find_pipelines(sm_arena *arena, const sm_plan *plan)
{
    pipeline_list list = {.arena = arena};
    sm_region_walk(plan->graph->body, add_pipeline, &list, NULL);
    return list;
}

void sm_pipelines_text(sm_arena *arena, FILE *stream, const sm_plan *plan)
{
    enum { ROWS = 6 };
    pipeline_list list = find_pipelines(arena, plan);
    fputs(list.all.count ? "\nPipelines\n" : "", stream);
    for (int i = 0; i < list.all.count && i < ROWS; i++) {
        const pipeline *p = &list.all.at[i];
        sm_print_line(stream,
                      "  %" PRId64 " stages, %" PRId64 " microbatch%s, %.0f%% bubble  for %s",
                      p->stages, p->microbatches, p->microbatches == 1 ? "" : "es", 100 * p->bubble,
                      sm_short_origin_text(p->origin).text);
    }
    if (list.all.count > ROWS)
        fprintf(stream, "  and %d more\n", list.all.count - ROWS);
}

json_t *sm_pipelines_json(sm_arena *arena, const sm_plan *plan)
{
    pipeline_list list = find_pipelines(arena, plan);
    json_t *array = json_array();
    for (int i = 0; i < list.all.count; i++) {
        const pipeline *p = &list.all.at[i];
        /* clang-format off */
        array = sm_json_append(array, json_pack("{so so sI sI sf}",
            "op", sm_json_string(arena, p->origin->name),
            "source", sm_json_place(arena, p->origin->source),
            "stages", (json_int_t)p->stages,
            "microbatches", (json_int_t)p->microbatches,
            "bubble", p->bubble));
        /* clang-format on */
    }
    return array;
}
