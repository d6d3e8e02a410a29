/* Runs the program again with no sharding, and compares the outputs. If one differs, both programs
 * run once more under observation, to find the first op that differs. */
#include "job/checks/verify.h"

#include <math.h>

#include "exec/kernels/kernel.h"
#include "exec/runtime/memory_check.h"
#include "formats/tensor/slabs.h"
#include "job/checks/gather.h"
#include "job/ports.h"
#include "job/steps/carries.h"
#include "report/run/values.h"

/* Values beyond this many bytes are not recorded, so a difference among them is reported at the
 * output that it reaches. */
static const int64_t most_recorded_bytes = (int64_t)2 << 30;

typedef struct {
    sm_job *job;
    sm_job plain;
    const sm_inputs *inputs; /* or NULL for those that the job holds */
    sm_tile_copies backups;  /* of those of them that a run overwrites */
    int64_t run_number;
    double asked, tolerance; /* the caller's, and that of the narrowest sum */
    sm_map recorded;         /* a record_key to the unsharded run's sm_view */
    int64_t recorded_bytes;
    int64_t first_position; /* at which this rank saw a difference; INT64_MAX for none */
    sm_error finding;
} verifier;

typedef struct {
    int64_t value, device;
    uint64_t trips;
} record_key;

static sm_status loosen(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    double *tolerance = context;
    bool sums = sm_op_describe(node->op)->product || node->op == SM_OP_SETTLE ||
                node->op == SM_OP_CUMULATIVE || sm_attr_present(node, SM_ATTR_MONOIDS);
    for (int i = 0; sums && i < node->result_count; i++)
        *tolerance = fmax(*tolerance, sm_usual_tolerance(node->results[i]->shape.type));
    return SM_OK;
}

/* A sum in a narrow type leaves its rounding in all that follows. */
static double tolerance_for(const verifier *v, sm_type type)
{
    if (!sm_type_is_inexact(type))
        return 0;
    return v->asked >= 0 ? v->asked : fmax(v->tolerance, sm_usual_tolerance(type));
}

/* NULL if the tile agrees with its part of the whole. */
static const char *difference_text(const verifier *v, const sm_shape *shape, const sm_view *tile,
                                   const sm_view *whole)
{
    if (!sm_box_contains(&whole->box, &tile->box))
        return NULL;
    sm_arena *scratch = sm_arena_child(v->job->arena);
    sm_view expected = *sm_tiles_like(scratch, (sm_tiles){(sm_view *)tile, 1, 1}).at;
    sm_copy_overlap(&expected, whole);
    sm_difference difference = {0};
    sm_difference_add(&difference, shape, tile, &expected, 0);
    if (difference.error >
        tolerance_for(v, shape->type)) { /* only then is it worth measuring the whole tensor */
        sm_magnitudes magnitudes = {0};
        sm_magnitudes_add(&magnitudes, whole);
        difference = (sm_difference){0};
        sm_difference_add(&difference, shape, tile, &expected, sm_ordinary_magnitude(&magnitudes));
    }
    sm_arena_destroy(scratch);
    bool agrees = difference.error <= tolerance_for(v, shape->type);
    return agrees ? NULL : sm_difference_text(v->job->arena, &difference, shape);
}

/* With no manual regions, each rank's one unsharded device stands for all. */
static int plain_device(const verifier *v, int device)
{
    return v->plain.map.devices == 1 ? 0 : device;
}

static void record(void *context, const sm_observation *seen)
{
    verifier *v = context;
    record_key key = {seen->value->stands_for, seen->device, seen->trips};
    v->recorded_bytes += sm_box_elements(&seen->tile.box) * sm_type_size(seen->tile.type);
    if (v->recorded_bytes > most_recorded_bytes)
        return;
    sm_view *copy = sm_tiles_like(v->job->arena, (sm_tiles){(sm_view *)&seen->tile, 1, 1}).at;
    sm_view_copy(copy, &seen->tile);
    *sm_map_slot(&v->recorded, &key, sizeof key) = copy;
}

static void compare(void *context, const sm_observation *seen)
{
    verifier *v = context;
    const sm_value *value = seen->value;
    record_key key = {value->stands_for, plain_device(v, seen->device), seen->trips};
    const sm_view *whole = sm_map_get(&v->recorded, &key, sizeof key);
    const char *text = whole && v->first_position == INT64_MAX
                           ? difference_text(v, &value->shape, &seen->tile, whole)
                           : NULL;
    if (!text)
        return;
    v->first_position = seen->instruction;
    /* A node that settles a partial value is reported as the op that computed that value. */
    const sm_node *node = value->node;
    while (node->op == SM_OP_SETTLE && node->operands[0]->node)
        node = node->operands[0]->node;
    sm_origin_set_error(&v->finding, SM_FAILED, node->origin,
                        "this is the first op to differ from the unsharded run: on device %d its "
                        "%s has %s",
                        seen->device, node->op == SM_OP_EXCHANGE ? "operand" : "result", text);
}

static sm_status compare_output(const verifier *v, int output, sm_error *err)
{
    const sm_buffer *buffer = v->job->arguments.at[SM_OUTPUT_SIDE][output];
    const sm_shape *shape = &buffer->layout->shape;
    const sm_shape *expected = &v->plain.arguments.at[SM_OUTPUT_SIDE][output]->layout->shape;
    const sm_origin *origin = v->job->program->outputs.at[output].origin;
    if (!sm_shape_equal(shape, expected))
        return sm_fail_at(err, SM_FAILED, origin, "output %d is %s, but %s in the unsharded run",
                          output, sm_shape_text(shape).text, sm_shape_text(expected).text);
    for (int local = 0; local < sm_job_device_count(v->job); local++) {
        int device = sm_job_device(v->job, local);
        sm_view tile = sm_buffer_view(buffer, local), whole;
        if (!buffer->layout->tiles[local].primary ||
            !sm_arguments_tile(&v->plain.arguments, SM_OUTPUT_SIDE, output, plain_device(v, device),
                               &whole))
            continue;
        tile = sm_view_unpacked(v->job->arena, &tile);
        const char *text = difference_text(v, shape, &tile, &whole);
        if (text)
            return sm_fail_at(err, SM_FAILED, origin,
                              "output %d differs from the unsharded run: on device %d it has %s",
                              output, device, text);
    }
    return SM_OK;
}

static sm_status compare_outputs(void *context, sm_error *err)
{
    const verifier *v = context;
    for (int output = 0; output < v->job->program->outputs.count; output++)
        SM_TRY(compare_output(v, output, err));
    return SM_OK;
}

static sm_status plan_plain(void *context, sm_error *err)
{
    verifier *v = context;
    sm_job *plain = &v->plain;
    *plain = *v->job;
    plain->program = sm_ports_copy(plain->arena, plain->program);
    bool alone = !v->job->plan->has_instances;
    if (alone) {
        plain->world = sm_world_alone(plain->arena);
        plain->runtime = sm_runtime_on_cpu(plain->arena, plain->world, v->job->runtime->cpu);
    }
    const sm_plan_options options = {.device_count = alone ? 1 : v->job->map.devices,
                                     .unsharded = true,
                                     .replica_count = v->job->plan->replica_count,
                                     .evaluate = sm_kernel_evaluate,
                                     .handler_of = sm_call_handler_of,
                                     .handler_context = v->job->plugins};
    SM_TRY(sm_plan_create(plain->arena, plain->program, &options, &plain->plan, err));
    return sm_device_map_create(options.device_count, sm_world_size(plain->world), &plain->map,
                                err);
}

/* Ranks that each run the whole program alone still share their hosts' memory. */
static sm_status check_memory(const verifier *v, sm_error *err)
{
    const sm_job *plain = &v->plain;
    if (sm_memory_check(plain->arena, v->job->world, plain->map, plain->plan, 0, 0, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "--verify");
    return SM_OK;
}

static sm_status bind(void *job, sm_error *err)
{
    return sm_job_bind(job, err);
}

static sm_status together(const verifier *v, sm_status (*body)(void *context, sm_error *err),
                          void *context, sm_error *err)
{
    return sm_world_agree(v->job->world, sm_arena_protect(v->job->arena, body, context, err), err);
}

static sm_status fill_inputs(const verifier *v, const sm_job *job, sm_error *err)
{
    if (v->inputs)
        return sm_inputs_read(job, v->inputs, &(int){0}, err);
    sm_copy_tiles_back(v->backups);
    if (job != v->job)
        sm_job_gather_inputs(job, v->job);
    return SM_OK;
}

static sm_status run_again(verifier *v, sm_job *job, sm_observer *observe, sm_error *err)
{
    SM_TRY(sm_world_agree(v->job->world, fill_inputs(v, job, err), err));
    sm_executable_set_run_number(job->executable, v->run_number);
    sm_executable_observe(job->executable, observe, v);
    const sm_status status = sm_execute(job->executable, &job->arguments, err);
    sm_executable_observe(job->executable, NULL, NULL);
    return sm_world_agree(v->job->world, status, err);
}

/* Leaves *err as it is if no op can be blamed. */
static sm_status blame_first_op(verifier *v, sm_error *err)
{
    SM_TRY(run_again(v, &v->plain, record, &v->finding));
    SM_TRY(run_again(v, v->job, compare, &(sm_error){0}));
    int64_t earliest = -v->first_position;
    sm_world_max(v->job->world, &earliest, 1);
    bool mine = v->first_position == -earliest && v->first_position != INT64_MAX;
    if (sm_world_agree(v->job->world, mine ? SM_FAILED : SM_OK, &v->finding) != SM_OK)
        *err = v->finding;
    return SM_FAILED;
}

static sm_status verify(void *context, sm_error *err)
{
    verifier *v = context;
    v->recorded.arena = v->job->arena;
    v->first_position = INT64_MAX;
    SM_TRY(sm_region_walk(v->job->plan->graph->body, loosen, &v->tolerance, err));
    SM_TRY(together(v, plan_plain, v, err));
    SM_TRY(check_memory(v, err));
    SM_TRY(together(v, bind, &v->plain, err));
    SM_TRY(run_again(v, &v->plain, NULL, err));
    if (!v->inputs)
        SM_TRY(run_again(v, v->job, NULL, err));
    return together(v, compare_outputs, v, err) == SM_OK ? SM_OK : blame_first_op(v, err);
}

sm_status sm_job_verify(sm_job *job, const sm_inputs *inputs, double tolerance, sm_error *err)
{
    return verify(&(verifier){.job = job, .inputs = inputs, .asked = tolerance}, err);
}

static sm_status back_up_inputs(void *context, sm_error *err)
{
    (void)err;
    verifier *v = context;
    for (int input = 0; input < v->job->program->inputs.count; input++)
        if (sm_executable_consumes(v->job->executable, input))
            sm_add_backups(v->job, input, &v->backups);
    sm_copy_tiles(v->backups);
    return SM_OK;
}

/* A lone rank that runs out of memory carries on, so it must still get its inputs back. */
sm_status sm_job_verify_next(sm_job *job, int64_t run_number, double tolerance, sm_error *err)
{
    verifier v = {.job = job, .run_number = run_number, .asked = tolerance};
    SM_TRY(together(&v, back_up_inputs, &v, err));
    const sm_status status = sm_world_size(job->world) == 1
                                 ? sm_arena_protect(job->arena, verify, &v, err)
                                 : verify(&v, err);
    sm_executable_observe(job->executable, NULL, NULL);
    sm_copy_tiles_back(v.backups);
    return status;
}
