/* Collects the elements of small results. */
#include "job/steps/watched.h"

bool sm_can_watch(const sm_graph *program, int output)
{
    const sm_shape *shape = &program->body->results.at[output]->shape;
    return sm_shape_is_static(shape) && sm_shape_elements(shape) <= SM_MAX_WATCHED_ELEMENTS &&
           sm_type_kind(shape->type) != SM_KIND_COMPLEX;
}

sm_watched sm_watched_start(const sm_job *job, sm_port_list outputs)
{
    sm_watched watched = {.outputs = outputs,
                          .shapes = SM_NEW(job->arena, sm_shape, outputs.count),
                          .tiles = SM_NEW(job->arena, sm_tiles, outputs.count)};
    for (int i = 0; i < outputs.count; i++) {
        watched.tiles[i] = sm_job_tiles(job->arena, job, SM_OUTPUT_SIDE, outputs.at[i]);
        watched.shapes[i] = sm_job_shape(job, SM_OUTPUT_SIDE, outputs.at[i]);
        watched.element_count += (int)sm_shape_elements(&watched.shapes[i]);
    }
    return watched;
}

static void collect_tile(const sm_shape *shape, const sm_view *tile, int64_t *elements)
{
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&tile->box, index); more; more = sm_box_next(&tile->box, index)) {
        int64_t offset = 0;
        for (int d = 0; d < tile->box.rank; d++)
            offset = offset * shape->dim[d] + index[d];
        sm_box one = {.rank = tile->box.rank};
        for (int d = 0; d < one.rank; d++)
            one.span[d] = (sm_span){index[d], index[d] + 1};
        elements[offset] = 0;
        const sm_view to = sm_view_dense(tile->type, &one, &elements[offset]),
                      from = sm_view_crop(tile, &one);
        sm_view_copy(&to, &from);
    }
}

void sm_watched_collect(const sm_watched *watched, int64_t *elements)
{
    for (int i = 0; i < watched->element_count; i++)
        elements[i] = INT64_MIN;
    for (int i = 0; i < watched->outputs.count; i++) {
        const sm_shape *shape = &watched->shapes[i];
        for (int t = 0; t < watched->tiles[i].count; t++)
            collect_tile(shape, &watched->tiles[i].at[t], elements);
        elements += sm_shape_elements(shape);
    }
}
