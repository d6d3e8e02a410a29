/* Custom calls that are no sharding annotations. */
#include "formats/import.h"

#include <string.h>

/* They say where or in which layout a value is stored. */
static const char *const storage_marks[] = {"annotate_device_placement", "LayoutConstraint",
                                            "MoveToHost", "MoveToDevice"};

/* They work on each matrix in the last two dimensions of their first operand. */
static const char *const matrix_calls[] = {"LuDecomposition", "Qr", "Eigh",
                                           "ProductOfElementaryHouseholderReflectors"};

static bool is_one_of(const char *target, const char *const *targets, int count)
{
    for (int i = 0; i < count; i++)
        if (!strcmp(target, targets[i]))
            return true;
    return false;
}

static int64_t batch_rank(const sm_custom_call *call)
{
    if (call->operands.count && is_one_of(call->target, matrix_calls, SM_COUNT(matrix_calls)))
        return sm_max(call->operands.at[0]->shape.rank - 2, 0);
    return call->batch_rank;
}

static sm_status pass_through(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                              sm_error *err)
{
    bool same = call->operands.count == call->result_count;
    for (int i = 0; same && i < call->result_count; i++) {
        results[i] = call->operands.at[i];
        same = sm_shape_equal(&results[i]->shape, &call->shapes[i]);
    }
    return same ? SM_OK
                : sm_fail_at(err, SM_BAD_INPUT, e->origin, "%s must keep its operands' shapes",
                             call->target);
}

/* What jax.lax.empty gives may hold anything. */
static bool allocate(const sm_emitter *e, const sm_custom_call *call, sm_value **results)
{
    if (call->operands.count || call->result_count != 1 || !sm_shape_is_static(call->shapes))
        return false;
    results[0] = sm_emit_splat(e, call->shapes, 0);
    return true;
}

sm_status sm_import_custom_call(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                                sm_error *err)
{
    if (is_one_of(call->target, storage_marks, SM_COUNT(storage_marks)))
        return pass_through(e, call, results, err);
    if (!strcmp(call->target, "AllocateBuffer") && allocate(e, call, results))
        return SM_OK;
    if (!call->result_count && strstr(call->target, "python") && strstr(call->target, "callback")) {
        sm_graph_warn(e->graph, e->origin,
                      "this Python callback is skipped: the file does not hold its code");
        return SM_OK;
    }
    sm_arena *arena = e->graph->arena;
    int64_t rank = batch_rank(call);
    sm_node model = {.op = SM_OP_CUSTOM_CALL,
                     .operands = call->operands.at,
                     .operand_count = call->operands.count,
                     .result_count = call->result_count,
                     .attrs = &(sm_attr){SM_ATTR_BATCH_RANK, {&rank, 1}},
                     .attr_count = rank != 0,
                     .target = call->target,
                     .config = {call->config.size
                                    ? sm_copy_text(arena, call->config.data, call->config.size)
                                    : "",
                                call->config.size},
                     .has_side_effect = call->has_side_effect};
    return sm_import_node(e, model, call->shapes, results, err);
}
