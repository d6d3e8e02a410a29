/* The graph's containers. */
#include "ir/graph.h"

#include <stdio.h>
#include <string.h>

sm_graph *sm_graph_create(sm_arena *arena, const char *file)
{
    sm_graph *graph = SM_NEW(arena, sm_graph, 1);
    *graph = (sm_graph){.arena = arena, .file = file, .replica_count = 1};
    graph->body = sm_region_create(graph);
    return graph;
}

sm_graph *sm_graph_create_like(sm_arena *arena, const sm_graph *model)
{
    sm_graph *graph = sm_graph_create(arena, model->file);
    graph->name = model->name;
    graph->partition_count = model->partition_count;
    graph->replica_count = model->replica_count;
    graph->replica_count_open = model->replica_count_open;
    graph->directives = model->directives;
    for (int i = 0; i < model->inputs.count; i++)
        SM_PUSH(arena, graph->inputs, model->inputs.at[i]);
    for (int i = 0; i < model->outputs.count; i++)
        SM_PUSH(arena, graph->outputs, model->outputs.at[i]);
    for (int i = 0; i < model->warnings.count; i++)
        SM_PUSH(arena, graph->warnings, sm_format(arena, "%s", model->warnings.at[i]));
    return graph;
}

static void describe(sm_error *err, sm_status code, const sm_origin *origin, const char *format,
                     va_list arguments) SM_PRINTF(4, 0);

static void describe(sm_error *err, sm_status code, const sm_origin *origin, const char *format,
                     va_list arguments)
{
    sm_text who = sm_origin_text(origin);
    sm_error_vset(err, code, *who.text ? SM_NOWHERE : origin->at, format, arguments);
    if (*who.text)
        sm_error_wrap(err, origin->at, "%s", who.text);
}

void sm_origin_set_error(sm_error *err, sm_status code, const sm_origin *origin, const char *format,
                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(err, code, origin, format, arguments);
    va_end(arguments);
}

void sm_graph_warn(sm_graph *graph, const sm_origin *origin, const char *format, ...)
{
    sm_error line;
    va_list arguments;
    va_start(arguments, format);
    describe(&line, SM_OK, origin, format, arguments);
    va_end(arguments);
    for (int i = 0; i < graph->warnings.count; i++)
        if (!strcmp(graph->warnings.at[i], line.text))
            return;
    SM_PUSH(graph->arena, graph->warnings, sm_format(graph->arena, "%s", line.text));
}

sm_text sm_origin_text(const sm_origin *origin)
{
    sm_text out;
    const char *name = origin->name ? origin->name : "";
    if (origin->source.file)
        snprintf(out.text, sizeof out.text, *name ? "%s (%s:%d)" : "%s%s:%d", name,
                 origin->source.file, origin->source.line);
    else
        snprintf(out.text, sizeof out.text, "%s", name);
    return out;
}

sm_region *sm_region_create(sm_graph *graph)
{
    return SM_NEW(graph->arena, sm_region, 1);
}

static sm_value *create_value(sm_graph *graph, sm_region *region, sm_node *node, int index,
                              const sm_shape *shape)
{
    sm_value *value = SM_NEW(graph->arena, sm_value, 1);
    *value = (sm_value){.id = graph->value_count++,
                        .shape = *shape,
                        .node = node,
                        .region = region,
                        .index = index};
    return value;
}

sm_value *sm_region_add_parameter(sm_graph *graph, sm_region *region, const sm_shape *shape)
{
    sm_value *value = create_value(graph, region, NULL, region->parameters.count, shape);
    SM_PUSH(graph->arena, region->parameters, value);
    return value;
}

void sm_region_add_result(sm_graph *graph, sm_region *region, sm_value *value)
{
    SM_PUSH(graph->arena, region->results, value);
}

sm_node *sm_region_append(sm_graph *graph, sm_region *region, const sm_node *model,
                          const sm_shape *shapes)
{
    sm_arena *arena = graph->arena;
    sm_node *node = SM_COPY(arena, model, 1);
    node->id = graph->node_count++;
    node->parent = region;
    node->operands = SM_COPY(arena, model->operands, model->operand_count);
    node->regions = SM_COPY(arena, model->regions, model->region_count);
    for (int i = 0; i < node->region_count; i++)
        node->regions[i]->owner = node;
    sm_attr *attrs = SM_COPY(arena, model->attrs, model->attr_count);
    for (int i = 0; i < node->attr_count; i++)
        attrs[i].value.at = SM_COPY(arena, attrs[i].value.at, attrs[i].value.count);
    node->attrs = attrs;
    node->results = SM_NEW(arena, sm_value *, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        node->results[i] = create_value(graph, region, node, i, &shapes[i]);
    SM_PUSH(arena, region->nodes, node);
    return node;
}

/* The value of `clone` that stands where `value` does in `function`. */
static sm_value *counterpart(const sm_region *function, const sm_region *clone,
                             const sm_value *value)
{
    if (!value->node)
        return clone->parameters.at[value->index];
    int i = clone->nodes.count - 1;
    while (function->nodes.at[i] != value->node)
        i--;
    return clone->nodes.at[i]->results[0];
}

sm_region *sm_region_clone(sm_graph *graph, const sm_region *function)
{
    sm_region *clone = sm_region_create(graph);
    for (int i = 0; i < function->parameters.count; i++)
        sm_region_add_parameter(graph, clone, &function->parameters.at[i]->shape);
    for (int i = 0; i < function->nodes.count; i++) {
        sm_node model = *function->nodes.at[i];
        sm_value *operands[3];
        for (int j = 0; j < model.operand_count; j++)
            operands[j] = counterpart(function, clone, model.operands[j]);
        model.operands = operands;
        sm_region_append(graph, clone, &model, &model.results[0]->shape);
    }
    for (int i = 0; i < function->results.count; i++)
        sm_region_add_result(graph, clone, counterpart(function, clone, function->results.at[i]));
    return clone;
}

static const sm_op monoid_ops[] = {
    [SM_SUM] = SM_OP_ADD,      [SM_PRODUCT] = SM_OP_MULTIPLY, [SM_MAX] = SM_OP_MAXIMUM,
    [SM_MIN] = SM_OP_MINIMUM,  [SM_ALL_BITS] = SM_OP_AND,     [SM_ANY_BITS] = SM_OP_OR,
    [SM_ODD_BITS] = SM_OP_XOR,
};

sm_op sm_monoid_op(sm_monoid monoid)
{
    return monoid_ops[monoid];
}

sm_monoid sm_region_monoid(const sm_region *function)
{
    if (function->parameters.count != 2 || function->results.count != 1)
        return SM_NO_MONOID;
    const sm_node *node = function->results.at[0]->node;
    if (!node || node->operand_count != 2 || node->operands[0]->node || node->operands[1]->node ||
        node->operands[0] == node->operands[1])
        return SM_NO_MONOID;
    for (int monoid = SM_SUM; monoid < SM_COUNT(monoid_ops); monoid++)
        if (monoid_ops[monoid] == node->op)
            return (sm_monoid)monoid;
    return SM_NO_MONOID;
}

bool sm_is_python_callback(const char *target)
{
    /* JAX has a name for each platform and calling convention. */
    return !strncmp(target, "xla_", 4) && strstr(target, "_python_");
}

bool sm_op_is_control(sm_op op)
{
    return op == SM_OP_WHILE || op == SM_OP_CONDITIONAL;
}

sm_status sm_region_walk(const sm_region *region,
                         sm_status (*visit)(void *context, sm_node *node, sm_error *err),
                         void *context, sm_error *err)
{
    for (int i = 0; i < region->nodes.count; i++) {
        sm_node *node = region->nodes.at[i];
        SM_TRY(visit(context, node, err));
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            SM_TRY(sm_region_walk(node->regions[r], visit, context, err));
    }
    return SM_OK;
}

static const sm_attr *find_attr(const sm_node *node, sm_attr_key key)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].key == key)
            return &node->attrs[i];
    return NULL;
}

bool sm_attr_present(const sm_node *node, sm_attr_key key)
{
    return find_attr(node, key) != NULL;
}

sm_ints sm_attr_list(const sm_node *node, sm_attr_key key)
{
    const sm_attr *attr = find_attr(node, key);
    return attr ? attr->value : (sm_ints){0};
}

int64_t sm_attr_int(const sm_node *node, sm_attr_key key)
{
    sm_ints list = sm_attr_list(node, key);
    return list.count ? list.at[0] : 0;
}
