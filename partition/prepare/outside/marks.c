/* The reasons for which a node runs on the host instead of the devices. */
#include "partition/prepare/outside/marks.h"

#include <string.h>

#include "partition/prepare/outside/tile_calls.h"

bool sm_is_generated(const sm_node *node)
{
    while (node && node->op == SM_OP_BROADCAST && sm_shape_is_static(&node->results[0]->shape))
        node = node->operands[0]->node;
    return node && (node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA);
}

static bool is_inside(const sm_value *value, const sm_node *node)
{
    const sm_node *owner = value->region->owner;
    while (owner && owner != node)
        owner = owner->parent->owner;
    return owner != NULL;
}

static void add_inputs(sm_arena *arena, const sm_node *top, const sm_node *node, sm_values *inputs)
{
    for (int i = 0; i < node->operand_count; i++)
        if (!is_inside(node->operands[i], top))
            SM_PUSH(arena, *inputs, node->operands[i]);
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++) {
        const sm_region *region = node->regions[r];
        for (int n = 0; n < region->nodes.count; n++)
            add_inputs(arena, top, region->nodes.at[n], inputs);
        for (int i = 0; i < region->results.count; i++)
            if (!is_inside(region->results.at[i], top))
                SM_PUSH(arena, *inputs, region->results.at[i]);
    }
}

sm_values sm_node_inputs(sm_arena *arena, const sm_node *node)
{
    sm_values inputs = {0};
    add_inputs(arena, node, node, &inputs);
    return inputs;
}

static const sm_value *first_dynamic(const sm_node *node)
{
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        const sm_value *value =
            i < node->operand_count ? node->operands[i] : node->results[i - node->operand_count];
        if (!sm_shape_is_static(&value->shape))
            return value;
    }
    return NULL;
}

/* Finds a manual boundary, which only devices can run, in the node or its regions. NULL if there is
 * none. */
static const sm_node *find_device_work(const sm_node *node)
{
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
        for (int n = 0; n < node->regions[r]->nodes.count; n++) {
            const sm_node *found = find_device_work(node->regions[r]->nodes.at[n]);
            if (found)
                return found;
        }
    return node->blocks || node->op == SM_OP_RAGGED_ALL_TO_ALL ? node : NULL;
}

static bool asks_for_tiles(const sm_node *node)
{
    const sm_sharding *sharding = node->op == SM_OP_CONSTRAIN ? node->results[0]->sharding : NULL;
    for (int d = 0; sharding && sharding->kind == SM_SHARDING_TILED && d < sharding->rank; d++)
        if (sharding->tiles[d] > 1)
            return true;
    return false;
}

static sm_status check_dynamic(const sm_node *node, const sm_value *dynamic, sm_error *err)
{
    const sm_node *device = asks_for_tiles(node) ? node : find_device_work(node);
    if (!device)
        return SM_OK;
    const sm_origin *producer = dynamic->node ? dynamic->node->origin : node->origin;
    return sm_fail_at(err, SM_UNSUPPORTED, device->origin,
                      "device code needs fixed sizes, but the %s from %s depends on data; pad or "
                      "reduce it on the host first",
                      sm_shape_text(&dynamic->shape).text, sm_origin_text(producer).text);
}

bool sm_is_accelerator_kernel(const char *target)
{
    return !strcmp(target, "tpu_custom_call") || strstr(target, "mosaic") ||
           strstr(target, "triton");
}

static sm_call_handler handler_of(const sm_plan_options *options, const sm_node *node)
{
    return options->handler_of ? options->handler_of(options->handler_context, node->target)
                               : SM_HANDLER_KERNEL;
}

/* JAX ends an op's scope, and starts its name in HLO, with the name of its primitive. */
bool sm_is_skipped_print(const sm_plan_options *options, const sm_node *node)
{
    static const char primitive[] = "debug_print";
    if (node->op != SM_OP_CUSTOM_CALL || node->result_count ||
        !sm_is_python_callback(node->target) || handler_of(options, node) == SM_HANDLER_PLUGIN)
        return false;
    const char *name = node->origin->scope ? node->origin->scope : node->origin->name;
    if (name && strrchr(name, '/'))
        name = strrchr(name, '/') + 1;
    return name && strcspn(name, ".[") == strlen(primitive) &&
           !strncmp(name, primitive, strlen(primitive));
}

static void custom_call_reason(const sm_plan_options *options, const sm_node *node,
                               const char **reason)
{
    sm_call_handler server = handler_of(options, node);
    if (server == SM_HANDLER_PLUGIN)
        *reason = "a plugin serves it";
    else if (sm_is_python_callback(node->target))
        *reason = "it is a Python callback";
    else if (server == SM_HANDLER_NONE && !sm_is_accelerator_kernel(node->target))
        *reason = "it is a custom call with no built-in kernel";
}

sm_status sm_host_reason(const sm_plan_options *options, const sm_node *node, const char **reason,
                         sm_error *err)
{
    *reason = NULL;
    const sm_value *dynamic = first_dynamic(node);
    if (dynamic || sm_op_describe(node->op)->host_only) {
        static const char *const reasons[SM_OP_COUNT] = {[SM_OP_PRINT] = "it prints",
                                                         [SM_OP_CHECK] = "it can end the run",
                                                         [SM_OP_RUN_NUMBER] =
                                                             "it seeds the run's random numbers"};
        *reason = reasons[node->op] ? reasons[node->op] : "its sizes depend on data";
        return dynamic ? check_dynamic(node, dynamic, err) : SM_OK;
    }
    if (node->origin->on_host && node->op != SM_OP_CONSTRAIN && !sm_is_generated(node) &&
        !find_device_work(node))
        *reason = "it is marked for the host";
    if (node->op == SM_OP_CUSTOM_CALL && !sm_is_tile_call(node))
        custom_call_reason(options, node, reason);
    return SM_OK;
}
