/* Compares each output with its expected tensor, tile by tile. */
#include "job/checks/expect.h"

#include <math.h>
#include <string.h>

#include "job/replicas.h"
#include "report/run/values.h"

/* A file of outputs may have a carried result under its input's name. */
static void name_by_position(const sm_job *job, sm_tensor *expected)
{
    for (int i = 0; i < job->program->inputs.count; i++) {
        const sm_port *port = &job->program->inputs.at[i];
        if (port->fed_by && port->name && !strcmp(port->name, expected->name))
            expected->name = sm_format(job->arena, "arr_%d", port->fed_by - 1);
    }
}

sm_status sm_expected_match(const sm_job *job, sm_tensors *tensors, sm_tensor_match *out,
                            sm_error *err)
{
    for (int i = 0; i < tensors->count; i++)
        if (tensors->at[i].among_results)
            name_by_position(job, &tensors->at[i]);
    return sm_tensors_match(job->arena, job->program, SM_OUTPUT_SIDE, SM_MATCH_ALL, tensors, out,
                            err);
}

sm_status sm_expected_check_shapes(const sm_job *job, const sm_tensor_match *expected,
                                   sm_error *err)
{
    for (int i = 0; i < job->program->outputs.count; i++) {
        const sm_shape *own = sm_plan_output_shape(job->plan, i);
        const int rows = sm_replica_rows(job->plan, SM_OUTPUT_SIDE, i);
        const sm_shape shape = rows ? sm_shape_stacked(own, rows) : *own;
        if (sm_shape_is_static(own))
            SM_TRY(sm_tensor_check(expected->tensors[i], &shape,
                                   sm_port_text(job->arena, job->program, SM_OUTPUT_SIDE, i), err));
    }
    return SM_OK;
}

/* Of one output. The arrays have an entry for each rank. */
typedef struct {
    const sm_job *job;
    sm_arena *scratch;
    int output;
    const sm_shape *shape;
    const sm_tensor *tensor;
    sm_tiles got, expected;
    sm_magnitudes *magnitudes;
    sm_difference *differences;
} comparison;

static sm_status read_expected(void *context, sm_error *err)
{
    comparison *c = context;
    sm_arena *scratch = c->scratch = sm_arena_child(c->job->arena);
    SM_TRY(sm_tensor_check(c->tensor, c->shape, sm_format(scratch, "output %d", c->output), err));
    c->magnitudes = SM_NEW(scratch, sm_magnitudes, c->job->map.ranks);
    c->differences = SM_NEW(scratch, sm_difference, c->job->map.ranks);
    c->got = sm_job_tiles(scratch, c->job, SM_OUTPUT_SIDE, c->output);
    for (int i = 0; i < c->got.count; i++)
        c->got.at[i] = sm_view_unpacked(scratch, &c->got.at[i]);
    c->expected = sm_tiles_like(scratch, c->got);
    return sm_tensor_read(scratch, c->tensor, c->expected.at, c->expected.count,
                          SM_NEW(scratch, sm_read_checksum, c->got.count), err);
}

static double ordinary_magnitude(const comparison *c)
{
    sm_magnitudes mine = {0};
    for (int i = 0; i < c->expected.count; i++)
        sm_magnitudes_add(&mine, &c->expected.at[i]);
    sm_world_gather(c->job->world, &mine, c->magnitudes, sizeof mine);
    for (int rank = 1; rank < c->job->map.ranks; rank++)
        sm_magnitudes_merge(c->magnitudes, &c->magnitudes[rank]);
    return sm_ordinary_magnitude(c->magnitudes);
}

static sm_difference worst_element(const comparison *c)
{
    double ordinary = ordinary_magnitude(c);
    sm_difference worst = {0};
    for (int i = 0; i < c->got.count; i++)
        sm_difference_add(&worst, c->shape, &c->got.at[i], &c->expected.at[i], ordinary);
    sm_world_gather(c->job->world, &worst, c->differences, sizeof worst);
    for (int rank = 0; rank < c->job->map.ranks; rank++)
        sm_difference_merge(&worst, &c->differences[rank]);
    return worst;
}

static sm_status judge(const comparison *c, const sm_difference *worst, double tolerance,
                       sm_error *err)
{
    sm_arena *arena = c->job->arena;
    if (tolerance < 0)
        tolerance = sm_usual_tolerance(c->shape->type);
    if (worst->error <= tolerance)
        return SM_OK;
    const char *margin =
        sm_format(arena, " (relative error %.3g, tolerance %g)", worst->error, tolerance);
    return sm_fail(err, SM_FAILED, (sm_loc){.file = c->tensor->place}, "output %d has %s%s",
                   c->output, sm_difference_text(arena, worst, c->shape),
                   isfinite(worst->error) ? margin : "");
}

sm_status sm_expected_check(const sm_job *job, const sm_tensor_match *expected, double tolerance,
                            double *worst_error, sm_error *err)
{
    sm_world_label(job->world, "the check of the results");
    *worst_error = 0;
    for (int output = 0; output < job->program->outputs.count; output++) {
        const sm_shape shape = sm_job_shape(job, SM_OUTPUT_SIDE, output);
        comparison c = {
            .job = job, .output = output, .shape = &shape, .tensor = expected->tensors[output]};
        SM_TRY(sm_world_allocate(job->world, job->arena, read_expected, &c, err));
        sm_difference worst = worst_element(&c);
        sm_arena_destroy(c.scratch);
        *worst_error = fmax(*worst_error, worst.error);
        SM_TRY(judge(&c, &worst, tolerance, err));
    }
    return SM_OK;
}
