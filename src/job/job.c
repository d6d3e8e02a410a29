/* What all parts of a job share. */
#include "job/job.h"

#include "job/replicas.h"

bool sm_job_is_first(const sm_job *job)
{
    return sm_world_rank(job->world) == 0;
}

void sm_job_warn(const sm_job *job, const char *format, ...)
{
    if (!job->warn || !sm_job_is_first(job))
        return;
    sm_error line; /* its text is free of control characters */
    va_list arguments;
    va_start(arguments, format);
    sm_error_vset(&line, SM_OK, SM_NOWHERE, format, arguments);
    va_end(arguments);
    job->warn(job->warn_context, line.text);
}

sm_status sm_job_bind(sm_job *job, sm_error *err)
{
    sm_world_label(job->world, "the preparation of memory and kernels");
    SM_TRY(sm_executable_bind(job->arena, job->runtime, job->plan, job->map, job->plugins,
                              &job->executable, err));
    return sm_arguments_create(job->arena, job->executable, &job->arguments, err);
}

int sm_job_device_count(const sm_job *job)
{
    return sm_local_device_count(job->map, sm_world_rank(job->world));
}

int sm_job_device(const sm_job *job, int local)
{
    return sm_local_device(job->map, sm_world_rank(job->world), local);
}

int sm_job_most_devices(const sm_job *job)
{
    int64_t most = 0;
    for (int rank = 0; rank < job->map.ranks; rank++)
        most = sm_max(most, sm_local_device_count(job->map, rank));
    return (int)most;
}

sm_shape sm_job_shape(const sm_job *job, sm_port_side side, int port)
{
    const sm_shape *shape = &job->arguments.at[side][port]->layout->shape;
    const int rows = sm_replica_rows(job->plan, side, port);
    return rows ? sm_shape_stacked(shape, rows) : *shape;
}

static sm_view as_row(const sm_view *tile, int row)
{
    sm_box box = {tile->box.rank + 1, {{row, row + 1}}};
    for (int d = 0; d < tile->box.rank; d++)
        box.span[d + 1] = tile->box.span[d];
    sm_view raised = sm_view_dense(tile->type, &box, tile->data);
    raised.packed = tile->packed;
    return raised;
}

/* Replicas that must have the same value are one instance, whose tiles then fill several rows. */
static sm_tiles list_tiles(sm_arena *arena, const sm_job *job, sm_port_side side, int port,
                           bool only_primary)
{
    const sm_buffer *buffer = job->arguments.at[side][port];
    const int rows = sm_replica_rows(job->plan, side, port);
    sm_tiles tiles = {0};
    for (int i = 0; i < buffer->layout->tile_count; i++) {
        const sm_layout_tile *tile = &buffer->layout->tiles[i];
        if (!(only_primary ? tile->primary : tile->held))
            continue;
        const sm_view view = sm_buffer_view(buffer, i);
        if (!rows)
            SM_PUSH(arena, tiles, view);
        for (int row = 0; row < rows; row++)
            if (sm_instance_of_row(job->plan, side, port, rows, row) == tile->instance)
                SM_PUSH(arena, tiles, as_row(&view, row));
    }
    return tiles;
}

sm_tiles sm_job_tiles(sm_arena *arena, const sm_job *job, sm_port_side side, int port)
{
    return list_tiles(arena, job, side, port, side == SM_OUTPUT_SIDE);
}

sm_tiles sm_job_state_tiles(sm_arena *arena, const sm_job *job, int input)
{
    return list_tiles(arena, job, SM_INPUT_SIDE, input, true);
}

sm_tiles sm_tiles_like(sm_arena *arena, sm_tiles tiles)
{
    tiles.at = SM_COPY(arena, tiles.at, tiles.count);
    tiles.capacity = tiles.count;
    for (sm_view *tile = tiles.at; tile < tiles.at + tiles.count; tile++)
        tile->data = sm_alloc(arena, (size_t)sm_box_elements(&tile->box) >> tile->packed,
                              (size_t)sm_type_size(tile->type));
    return tiles;
}

void *sm_job_gather(sm_arena *arena, const sm_job *job, const void *mine, size_t size)
{
    void *all = sm_alloc(arena, (size_t)sm_world_size(job->world), size);
    sm_world_gather(job->world, mine, all, size);
    return all;
}
