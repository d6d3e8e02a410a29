/* Hands a device's tensors to the interpreter, and takes its results back. */
#include "exec/run/cluster.h"

#include <string.h>

#include "partition/prepare/outside/tile_calls.h"

/* A Python callback fails only when it is reached: many report errors that never happen. */
static sm_status check_node(void *context, sm_node *node, sm_error *err)
{
    if (node->op != SM_OP_CUSTOM_CALL ||
        sm_call_handler_of(context, node->target) != SM_HANDLER_NONE ||
        sm_is_python_callback(node->target))
        return SM_OK;
    return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                      "there is no kernel for the custom call '%s', so this program can be planned "
                      "but not run without a --plugin that serves it",
                      node->target);
}

sm_status sm_check_cluster(const sm_executable *executable, const sm_host_cluster *cluster,
                           sm_error *err)
{
    const sm_region members = {.nodes = {cluster->nodes.at, cluster->nodes.count, 0}};
    return sm_region_walk(&members, check_node, (void *)executable->plugins, err);
}

typedef struct {
    sm_executable *executable;
    const sm_task *task;
    sm_arena *arena;
} visit;

/* A result of open size is kept beside the plan's memory until the next run. */
static void keep_open_output(const visit *v, const sm_value *value, const sm_host_tensor *tensor)
{
    sm_executable *x = v->executable;
    for (int i = 0; v->task->device == 0 && i < x->plan->open_outputs.count; i++) {
        if (x->plan->open_outputs.at[i].value != value)
            continue;
        x->open_outputs[i].shape = tensor->shape;
        x->open_outputs[i].data =
            sm_copy(x->run_arena, tensor->data, (size_t)sm_shape_bytes(&tensor->shape), 1);
    }
}

static const sm_host_cluster *cluster_for_tiles(sm_arena *arena, const sm_call *call)
{
    const int count = call->node->operand_count + call->node->result_count;
    sm_box *boxes = SM_NEW(arena, sm_box, count);
    for (int i = 0; i < count; i++)
        boxes[i] = sm_call_view(call, i)->box;
    return sm_cluster_of_call(arena, call->node->cluster->nodes.at[0], boxes);
}

static sm_status interpret(void *context, sm_error *err)
{
    visit *v = context;
    if (!v->executable->run_arena)
        v->executable->run_arena = sm_arena_child(v->executable->arena);
    v->arena = sm_arena_child(v->executable->run_arena);
    const sm_call *call = &v->task->call;
    const sm_host_cluster *cluster =
        sm_is_tile_call(call->node) ? cluster_for_tiles(v->arena, call) : call->node->cluster;
    const sm_plugins *plugins = v->executable->plugins;
    sm_interpreter interpreter = {.arena = v->arena,
                                  .cpu = call->cpu,
                                  .values.arena = v->arena,
                                  .foreign = sm_plugins_call,
                                  .foreign_context = (void *)plugins,
                                  .print = plugins ? plugins->print : NULL,
                                  .run_number = v->executable->run_number};
    for (int i = 0; i < cluster->inputs.count; i++) {
        const sm_value *input = cluster->inputs.at[i];
        sm_host_tensor tensor = {input->shape, call->operands[i].data};
        *sm_map_slot(&interpreter.values, &input->id, sizeof input->id) =
            SM_COPY(v->arena, &tensor, 1);
    }
    SM_TRY(sm_interpret(&interpreter, cluster->nodes.at, cluster->nodes.count, err));
    for (int i = 0; i < cluster->outputs.count; i++) {
        const sm_value *output = cluster->outputs.at[i];
        const sm_host_tensor *tensor =
            sm_map_get(&interpreter.values, &output->id, sizeof output->id);
        if (!sm_shape_is_static(&output->shape))
            keep_open_output(v, output, tensor);
        else if (sm_shape_bytes(&tensor->shape))
            memcpy(call->results[i].data, tensor->data, (size_t)sm_shape_bytes(&tensor->shape));
    }
    return SM_OK;
}

sm_status sm_run_cluster(sm_executable *executable, const sm_task *task, sm_error *err)
{
    visit v = {executable, task, NULL};
    sm_status status = sm_arena_protect(executable->arena, interpret, &v, err);
    sm_arena_destroy(v.arena);
    return status;
}
