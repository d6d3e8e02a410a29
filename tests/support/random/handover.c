/* The property that a hand-over, when it is read back, gives the program's own results. */
#include <string.h>

#include "exec/kernels/kernel.h"
#include "formats/stablehlo/reader.h"
#include "job/ports.h"
#include "partition/handover/handover.h"
#include "tests/support/random/check.h"
#include "tests/support/reference.h"

static bool is_documented_refusal(const sm_error *err)
{
    return err->code == SM_UNSUPPORTED &&
           (strstr(err->text, "replicas") || strstr(err->text, "ragged-all-to-all"));
}

/* Host code is refused, which would leave few programs to try. */
static sm_status unmark(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    sm_origin *origin = SM_COPY(context, node->origin, 1);
    origin->on_host = false;
    node->origin = origin;
    return SM_OK;
}

static sm_status compare_outputs(sm_arena *arena, const random_program *program,
                                 const sm_graph *written, sm_error *err)
{
    const int devices = program->device_count, count = program->graph->outputs.count;
    const void **expected, **got;
    SM_TRY(reference_run(arena, program->graph, devices, program->inputs.at, &expected, err));
    SM_TRY(reference_run(arena, written, devices, program->inputs.at, &got, err));
    for (int i = 0; i < devices * count; i++) {
        const sm_shape *shape = &written->body->results.at[i % count]->shape;
        const sm_box all = sm_box_whole(shape);
        const sm_view view = sm_view_dense(shape->type, &all, (void *)got[i]);
        if (!sm_shape_equal(shape, &program->graph->body->results.at[i % count]->shape))
            return sm_fail(err, SM_FAILED, SM_NOWHERE, "output %d has become %s", i % count,
                           sm_shape_text(shape).text);
        if (compare_output(program, i % count, &view, expected[i], program->only_moves, err) !=
            SM_OK)
            return sm_error_wrap(err, SM_NOWHERE, "device %d", i / count);
    }
    return SM_OK;
}

sm_status handing_over_changes_nothing(sm_arena *arena, const random_program *program,
                                       sm_world *world, sm_error *err)
{
    (void)world;
    const sm_plan_options options = {.device_count = program->device_count,
                                     .for_handover = true,
                                     .always_methods = program->graph->node_count % 7 > 1,
                                     .evaluate = sm_kernel_evaluate,
                                     .verify = true};
    const sm_handover_options folding = {.space_to_depth = program->graph->value_count % 2};
    sm_plan *plan;
    sm_bytes text;
    sm_graph *written;
    SM_TRY(sm_region_walk(program->graph->body, unmark, arena, err));
    SM_TRY(sm_plan_create(arena, sm_ports_copy(arena, program->graph), &options, &plan, err));
    if (sm_hand_over(arena, plan, folding, &text, err) != SM_OK)
        return is_documented_refusal(err) ? SM_OK : err->code;
    SM_TRY(sm_stablehlo_read(arena, "written.mlir", text,
                             &(sm_read_options){.evaluate = sm_kernel_evaluate}, &written, err));
    return compare_outputs(arena, program, written, err);
}
