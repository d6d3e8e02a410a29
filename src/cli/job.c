/* The stages that make a program ready to run. */
#include "cli/job.h"

#include <string.h>

#include "cli/console.h"

typedef struct {
    sm_stage *stage;
    sm_job *job;
} stage_call;

static sm_status call_stage(void *context, sm_error *err)
{
    const stage_call *call = context;
    return call->stage(call->job, err);
}

static sm_status run_stages(sm_job *job, sm_stage *const *stages, sm_error *err)
{
    for (int i = 0; stages[i]; i++) {
        /* Running out of memory is one more way for a single rank to fail. */
        stage_call call = {stages[i], job};
        sm_status status = sm_arena_protect(job->arena, call_stage, &call, err);
        SM_TRY(sm_world_agree(job->world, status, err));
    }
    return SM_OK;
}

sm_status sm_job_perform(sm_arena *arena, const sm_request *request, sm_stage *const *stages,
                         sm_error *err)
{
    sm_job job = {.arena = sm_arena_child(arena), .request = request};
    if (sm_world_has_launcher())
        SM_TRY(sm_world_start(arena, &job.world, err));
    else
        job.world = sm_world_alone(arena); /* starting MPI takes longer than a small program */
    job.speaks = sm_world_rank(job.world) == 0;
    sm_status status = run_stages(&job, stages, err);

    /* Once a rank exits with a failure, mpirun stops the others. So all is said and tidied before
     * any rank leaves MPI. */
    if (status != SM_OK && job.speaks)
        sm_console_error(err->text);
    *err->text = '\0';
    sm_arena_destroy(job.arena);
    sm_world_finish(job.world);
    return status;
}

sm_option sm_threads_option(sm_request *request)
{
    enum { MOST_THREADS = 1024 };
    return (sm_option){"--threads", "T",
                       "threads in each rank (default: one for each of its cores)",
                       .count = &request->threads, .most = MOST_THREADS};
}

sm_option sm_isa_option(sm_request *request)
{
    return (sm_option){"--isa", "NAME", "the kernels' instruction set (default: the best)",
                       .text = &request->isa};
}

sm_status sm_job_find_cpu(sm_job *job, sm_error *err)
{
    const sm_request *request = job->request;
    sm_topology *topology = &job->topology;
    SM_TRY(sm_topology_discover(job->arena, job->world, topology, err));
    sm_isa isa = sm_isa_best();
    if (request->isa)
        SM_TRY(sm_isa_from_name(request->isa, &isa, err));
    sm_cpu plain = sm_cpu_plain(isa);
    job->cpu = (sm_cpu){.isa = isa,
                        .l1_bytes = topology->l1_bytes ? topology->l1_bytes : plain.l1_bytes,
                        .l2_bytes = topology->l2_bytes ? topology->l2_bytes : plain.l2_bytes,
                        .l3_bytes = topology->l3_bytes ? topology->l3_bytes : plain.l3_bytes};
    return sm_pool_create(job->arena, request->threads ? request->threads : topology->cores,
                          topology, &job->cpu.pool, err);
}

sm_status sm_job_read_program(sm_job *job, sm_error *err)
{
    SM_TRY(sm_planning_load_plugins(job->arena, &job->request->planning, &job->plugins, err));
    return sm_planning_read(job->arena, &job->request->planning, job->given, &job->program, err);
}

sm_status sm_job_plan(sm_job *job, sm_error *err)
{
    const sm_planning *planning = &job->request->planning;
    int ranks = sm_world_size(job->world);
    SM_TRY(sm_planning_plan(job->arena, planning, job->program, &job->plugins, ranks, &job->plan,
                            err));
    if (sm_device_map_create(job->plan->device_count, ranks, &job->map, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "%s", planning->program);
    return SM_OK;
}

sm_status sm_job_compare_plans(sm_job *job, sm_error *err)
{
    /* The options that decide which collective calls a rank makes must agree as well. */
    const sm_request *request = job->request;
    uint64_t mine[] = {job->plan->hash,
                       (uint64_t)request->repeat,
                       request->outputs != NULL,
                       request->expect != NULL,
                       request->verify,
                       sm_is_standard_output(request->stats),
                       sm_is_standard_output(request->trace),
                       request->trace != NULL,
                       request->profile};
    uint64_t *first = SM_COPY(job->arena, mine, SM_COUNT(mine));
    sm_world_broadcast(job->world, 0, first, sizeof mine);
    if (memcmp(first, mine, sizeof mine) == 0)
        return SM_OK;
    return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = request->planning.program},
                   "rank %d has another %s than rank 0; all need the same program, spec, options "
                   "and version of shardmill",
                   sm_world_rank(job->world), first[0] != mine[0] ? "plan" : "command line");
}

sm_status sm_job_bind(sm_job *job, sm_error *err)
{
    return sm_executable_bind(job->arena, job->plan, job->world, job->map, &job->cpu, &job->plugins,
                              &job->executable, err);
}

sm_tiles sm_job_tiles(sm_arena *arena, const sm_job *job, sm_side side, int port)
{
    sm_tiles tiles = {0};
    sm_span devices = sm_devices_of_rank(job->map, sm_world_rank(job->world));
    for (int device = (int)devices.start; device < devices.stop; device++) {
        sm_view tile;
        bool held = side == SM_INPUT_SIDE
                        ? sm_executable_input(job->executable, port, device, &tile)
                        : sm_executable_output(job->executable, port, device, &tile);
        if (held && sm_box_elements(&tile.box) > 0)
            SM_PUSH(arena, tiles, tile);
    }
    return tiles;
}

sm_tiles sm_tiles_like(sm_arena *arena, sm_tiles tiles)
{
    tiles.at = SM_COPY(arena, tiles.at, tiles.count);
    tiles.capacity = tiles.count;
    for (sm_view *tile = tiles.at; tile < tiles.at + tiles.count; tile++)
        tile->data =
            sm_alloc(arena, (size_t)sm_box_elements(&tile->box), (size_t)sm_type_size(tile->type));
    return tiles;
}

void *sm_job_gather(sm_arena *arena, const sm_job *job, const void *mine, size_t size)
{
    void *all = sm_alloc(arena, (size_t)job->map.ranks, size);
    sm_world_gather(job->world, mine, all, size);
    return all;
}
