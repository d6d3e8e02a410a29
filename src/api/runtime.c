/* shardmill.h: runtimes, and binding plans to them. */
#include "api/runtime.h"

#include "api/messages.h"
#include "collectives/world/adopt.h"
#include "exec/runtime/agreement.h"
#include "exec/runtime/memory_check.h"
#include "job/files/inputs.h"

/* Runtimes */

typedef struct {
    sm_runtime_options_t options;
    sm_api_runtime *made;
} starting;

static sm_status prepare(starting *s, const sm_runtime_options_t *options, sm_error *err)
{
    SM_TRY(sm_api_take(options, &s->options, sizeof s->options, err));
    if (s->options.threads < 0 || s->options.threads > SM_MAX_THREADS)
        return sm_api_refuse(err, "'threads' must be from 0 to %d", SM_MAX_THREADS);
    return sm_handle_create(SM_RUNTIME_HANDLE, sizeof *s->made, NULL, &s->made, err);
}

static sm_status stay_alone(void *context, sm_error *err)
{
    (void)err;
    sm_api_runtime *r = context;
    r->world = sm_world_alone(r->handle.arena);
    return SM_OK;
}

/* Tells all ranks whether each has prepared a runtime. `r` may be NULL on one that has not. */
static sm_status join(sm_api_runtime *r, MPI_Comm communicator, sm_status status, sm_error *err)
{
    if (communicator == MPI_COMM_SELF)
        return status == SM_OK ? sm_handle_enter(&r->handle, stay_alone, r, err) : status;
    sm_world *world;
    SM_TRY(sm_world_adopt(r ? r->handle.arena : NULL, communicator, status, &world, err));
    if (r)
        r->world = world;
    return status;
}

static sm_status compare_versions(void *context, sm_error *err)
{
    const starting *s = context;
    return sm_agreement_versions(s->made->handle.arena, s->made->world, err);
}

static sm_status start_threads(void *context, sm_error *err)
{
    const starting *s = context;
    return sm_runtime_create(s->made->handle.arena, s->made->world, s->options.isa,
                             (int)s->options.threads, &s->made->runtime, err);
}

sm_status sm_api_start_runtime(MPI_Comm communicator, const sm_runtime_options_t *options,
                               sm_status status, sm_api_runtime **out, sm_error *err)
{
    starting s = {0};
    if (status == SM_OK)
        status = prepare(&s, options, err);
    *out = s.made;
    SM_TRY(join(s.made, communicator, status, err));
    sm_handle_work *const stages[] = {compare_versions, start_threads};
    for (int i = 0; status == SM_OK && i < SM_COUNT(stages); i++)
        status = sm_world_agree(s.made->world, sm_handle_enter(&s.made->handle, stages[i], &s, err),
                                err);
    if (status != SM_OK && s.made)
        sm_api_stop_runtime(s.made);
    return status;
}

void sm_api_stop_runtime(sm_api_runtime *runtime)
{
    sm_world_finish(runtime->world);
    runtime->world = NULL;
}

sm_status sm_api_check_running(const sm_api_runtime *runtime, sm_error *err)
{
    if (!runtime->world)
        return sm_api_refuse(err, "the runtime has been freed");
    return sm_world_is_orphaned(runtime->world) ? sm_api_refuse(err, "MPI has been finalized")
                                                : SM_OK;
}

sm_status_t sm_runtime_new(MPI_Comm communicator, const sm_runtime_options_t *options,
                           sm_runtime_t **runtime)
{
    sm_error err;
    sm_api_runtime *made;
    sm_status status = runtime ? SM_OK : sm_api_refuse(&err, "'runtime' is NULL");
    status = sm_api_start_runtime(communicator, options, status, &made, &err);
    return sm_handle_deliver(made, SM_RUNTIME_HANDLE, runtime, status, &err);
}

sm_status_t sm_runtime_free(sm_runtime_t *runtime)
{
    sm_error err;
    sm_api_runtime *r;
    if (runtime && sm_handle_find(runtime, SM_RUNTIME_HANDLE, &r, &err) == SM_OK)
        sm_api_stop_runtime(r);
    return sm_handle_free(runtime, SM_RUNTIME_HANDLE);
}

/* Executables */

sm_status sm_api_together(const sm_api_executable *executable, sm_handle_work *work, void *context,
                          sm_error *err)
{
    return sm_world_agree(executable->runtime->world,
                          sm_handle_enter(&executable->handle, work, context, err), err);
}

typedef struct {
    sm_job *job;
    sm_handle_work *work;
    void *context;
    sm_arena *scratch;
    bool is_under_way;
} stage;

static sm_status make_scratch(void *context, sm_error *err)
{
    (void)err;
    stage *s = context;
    s->scratch = sm_arena_child(s->job->arena);
    return SM_OK;
}

static sm_status call_stage(void *context, sm_error *err)
{
    stage *s = context;
    s->job->arena = s->scratch;
    const sm_status status = s->work(s->context, err);
    s->is_under_way = false;
    return status;
}

/* Work that ran out of memory may have left out a collective call, for which the other ranks would
 * wait for ever. */
sm_status sm_api_stage(sm_api_executable *executable, sm_handle_work *work, void *context,
                       sm_error *err)
{
    sm_job *job = &executable->job;
    stage s = {job, work, context, NULL, true};
    sm_status status = sm_api_together(executable, make_scratch, &s, err);
    if (status == SM_OK) {
        const sm_api_plan *outer = sm_api_direct_prints(executable->plan);
        status = sm_handle_enter(&executable->handle, call_stage, &s, err);
        sm_api_direct_prints(outer);
        if (s.is_under_way && sm_world_size(job->world) > 1)
            sm_world_abort(job->world, 1);
        status = sm_world_agree(job->world, status, err);
    }
    job->arena = executable->handle.arena;
    sm_arena_destroy(s.scratch);
    return status;
}

typedef struct {
    sm_api_runtime *runtime;
    sm_api_plan *plan;
    const int *owners;
    bool with_inputs;
    uint64_t owners_hash;
    sm_api_executable *made;
} binding;

/* With fewer devices than ranks, the last ranks get none. */
static sm_status assign_devices(binding *b, sm_job *job, sm_error *err)
{
    const int devices = job->plan->device_count, ranks = sm_world_size(job->world);
    if (!b->owners && devices >= ranks)
        return sm_device_map_create(devices, ranks, &job->map, err);
    int *owners = SM_NEW(job->arena, int, devices);
    for (int d = 0; d < devices; d++)
        owners[d] = b->owners ? b->owners[d] : d;
    b->owners_hash = sm_hash(0, owners, (size_t)devices * sizeof *owners);
    return sm_device_map_assign(job->arena, devices, ranks, owners, &job->map, err);
}

static sm_status describe_job(void *context, sm_error *err)
{
    binding *b = context;
    sm_api_executable *x = b->made;
    sm_handle_keep(x->handle.arena, &b->runtime->handle);
    sm_handle_keep(x->handle.arena, &b->plan->handle);
    x->runtime = b->runtime;
    x->plan = b->plan;
    x->job = (sm_job){.arena = x->handle.arena,
                      .world = b->runtime->world,
                      .runtime = b->runtime->runtime,
                      .plugins = &b->plan->plugins,
                      .program = b->plan->program,
                      .plan = b->plan->plan,
                      .warn = sm_api_pass_warning,
                      .warn_context = b->plan};
    SM_TRY(assign_devices(b, &x->job, err));
    const int rank = sm_world_rank(x->job.world);
    x->device_count = sm_local_device_count(x->job.map, rank);
    x->devices = SM_NEW(x->handle.arena, int, x->device_count);
    for (int i = 0; i < x->device_count; i++)
        x->devices[i] = sm_local_device(x->job.map, rank, i);
    x->hash = sm_hash(b->owners_hash, &x->job.plan->hash, sizeof x->job.plan->hash);
    return SM_OK;
}

static sm_status compare_plans(void *context, sm_error *err)
{
    const binding *b = context;
    const sm_job *job = &b->made->job;
    const sm_fact facts[] = {{.what = "plan", .value = job->plan->hash},
                             {.what = "assignment of devices", .value = b->owners_hash}};
    return sm_agreement_check(job->arena, job->world, facts, SM_COUNT(facts), err);
}

static sm_status check_memory(void *context, sm_error *err)
{
    const binding *b = context;
    const sm_job *job = &b->made->job;
    const sm_plan_summary *needs = &job->plan->summary;
    if ((double)(needs->peak_bytes + needs->offloaded_bytes) * job->map.devices <
        SM_UNCHECKED_BYTES)
        return SM_OK;
    const int64_t there = sm_memory_in_place(job->runtime, job->map, sm_world_rank(job->world),
                                             job->plan, !b->with_inputs);
    return sm_memory_check(job->arena, job->world, job->map, job->plan,
                           sm_pool_threads(job->runtime->cpu.pool), -there, err);
}

static sm_status bind(void *context, sm_error *err)
{
    sm_api_executable *x = ((const binding *)context)->made;
    sm_job *job = &x->job;
    x->outputs = SM_NEW(job->arena, sm_buffer_t *, job->program->outputs.count);
    SM_TRY(sm_executable_bind(job->arena, job->runtime, job->plan, job->map, job->plugins,
                              &job->executable, err));
    job->arguments = sm_arguments_empty(job->arena, job->executable);
    if (sm_world_warning(job->world))
        sm_job_warn(job, "%s", sm_world_warning(job->world));
    return SM_OK;
}

sm_status sm_api_bind(sm_api_runtime *runtime, sm_api_plan *plan, const int *owners,
                      bool with_inputs, sm_status status, sm_api_executable **out, sm_error *err)
{
    binding b = {runtime, plan, owners, with_inputs, 0, NULL};
    if (status == SM_OK)
        status = sm_handle_create(SM_EXECUTABLE_HANDLE, sizeof *b.made, NULL, &b.made, err);
    if (status == SM_OK)
        status = sm_handle_enter(&b.made->handle, describe_job, &b, err);
    *out = b.made;
    SM_TRY(sm_world_agree(runtime->world, status, err));
    SM_TRY(status);
    SM_TRY(sm_api_together(b.made, compare_plans, &b, err));
    SM_TRY(sm_api_together(b.made, check_memory, &b, err));
    return sm_api_together(b.made, bind, &b, err);
}

static sm_status restore(void *context, sm_error *err)
{
    stage *s = context;
    sm_job job = *s->job;
    job.arena = s->scratch;
    return sm_inputs_read_stored(&job, err);
}

sm_status sm_api_restore(sm_api_executable *executable, sm_error *err)
{
    stage s = {.job = &executable->job};
    sm_status status = sm_api_together(executable, make_scratch, &s, err);
    if (status == SM_OK)
        status = sm_api_together(executable, restore, &s, err);
    sm_arena_destroy(s.scratch);
    return status;
}

static sm_status execute(void *context, sm_error *err)
{
    const sm_job *job = context;
    return sm_execute(job->executable, &job->arguments, err);
}

sm_status sm_api_execute(sm_api_executable *executable, sm_error *err)
{
    const sm_api_plan *outer = sm_api_direct_prints(executable->plan);
    const sm_status status = sm_handle_enter(&executable->handle, execute, &executable->job, err);
    sm_api_direct_prints(outer);
    return status;
}

static sm_status make_executable(const sm_runtime_t *token, const sm_plan_t *plan_token,
                                 const sm_executable_options_t *theirs, bool can_deliver,
                                 sm_api_executable **out, sm_error *err)
{
    sm_api_runtime *runtime;
    SM_TRY(sm_handle_find(token, SM_RUNTIME_HANDLE, &runtime, err));
    SM_TRY(sm_api_check_running(runtime, err));
    sm_api_plan *plan;
    sm_executable_options_t options = {0};
    sm_status status = sm_handle_find(plan_token, SM_PLAN_HANDLE, &plan, err);
    if (status == SM_OK)
        status = can_deliver ? sm_api_take(theirs, &options, sizeof options, err)
                             : sm_api_refuse(err, "'executable' is NULL");
    return sm_api_bind(runtime, plan, options.owners, false, status, out, err);
}

sm_status_t sm_executable_new(sm_runtime_t *runtime, const sm_plan_t *plan,
                              const sm_executable_options_t *options, sm_executable_t **executable)
{
    sm_error err;
    sm_api_executable *made = NULL;
    sm_status status = make_executable(runtime, plan, options, executable != NULL, &made, &err);
    return sm_handle_deliver(made, SM_EXECUTABLE_HANDLE, executable, status, &err);
}

static sm_status list_devices(const sm_executable_t *token, const int **devices, int *count,
                              sm_error *err)
{
    SM_NEED(devices, err);
    SM_NEED(count, err);
    *devices = NULL;
    *count = 0;
    const sm_api_executable *x;
    SM_TRY(sm_handle_find(token, SM_EXECUTABLE_HANDLE, &x, err));
    *devices = x->devices;
    *count = x->device_count;
    return SM_OK;
}

sm_status_t sm_executable_devices(const sm_executable_t *executable, const int **devices,
                                  int *count)
{
    sm_error err;
    return sm_api_return(list_devices(executable, devices, count, &err), &err);
}

static sm_status set_step(const sm_executable_t *token, int64_t step, sm_error *err)
{
    const sm_api_executable *x;
    SM_TRY(sm_handle_find(token, SM_EXECUTABLE_HANDLE, &x, err));
    if (step < 0 || step > INT64_MAX / 2)
        return sm_api_refuse(err, "'step' must be from 0 to 2^62 - 1");
    sm_executable_set_run_number(x->job.executable, step);
    return SM_OK;
}

sm_status_t sm_executable_set_step(sm_executable_t *executable, int64_t step)
{
    sm_error err;
    return sm_api_return(set_step(executable, step, &err), &err);
}

sm_status_t sm_executable_free(sm_executable_t *executable)
{
    return sm_handle_free(executable, SM_EXECUTABLE_HANDLE);
}
