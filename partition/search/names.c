/* Chooses a name for each class of dimensions. */
#include "partition/search/names.h"

#include <string.h>

typedef struct {
    sm_arena *arena;
    const sm_dimension_classes *classes;
    sm_class_name *names;
    sm_map inputs; /* a name -> its first input, or this map if there are several */
    sm_map ops;    /* a name -> a list of the first results of the ops that have it */
} namer;

static void **slot_of(sm_map *map, const char *name)
{
    return sm_map_slot(map, name, strlen(name));
}

static bool is_number(const char *text)
{
    return !text[strspn(text, "0123456789")];
}

static void name_after_inputs(namer *n, const sm_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        sm_port *port = &graph->inputs.at[i];
        void **slot = slot_of(&n->inputs, port->name ? port->name : "");
        *slot = *slot ? (void *)&n->inputs : port;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_value *input = graph->body->parameters.at[i];
        const char *name = graph->inputs.at[i].name;
        if (!name || is_number(name) || strstr(name, " unless ") ||
            *slot_of(&n->inputs, name) == &n->inputs)
            name = sm_format(n->arena, "%d", i);
        for (int d = 0; d < input->shape.rank; d++) {
            int class = sm_class_of(n->classes, input, d);
            sm_class_name *own = class == SM_NO_CLASS ? NULL : &n->names[class];
            const sm_value *rival =
                own && own->text ? graph->body->parameters.at[own->dimension.input] : NULL;
            if (own && (!rival || sm_shape_bytes(&input->shape) >= sm_shape_bytes(&rival->shape)))
                *own =
                    (sm_class_name){{.input = i, .dim = d}, sm_format(n->arena, "%s:%d", name, d)};
        }
    }
}

static sm_status note_source_op(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    namer *n = context;
    const char *name = node->origin->name;
    if (name && !is_number(name) && !sm_map_get(&n->inputs, name, strlen(name)) &&
        !*slot_of(&n->ops, name))
        *slot_of(&n->ops, name) = SM_NEW(n->arena, sm_values, 1);
    return SM_OK;
}

static sm_values *namesakes_of(const namer *n, const sm_value *value)
{
    const char *name = value->node && !value->index ? value->node->origin->name : NULL;
    return name ? sm_map_get(&n->ops, name, strlen(name)) : NULL;
}

static bool all_in_class(const namer *n, const sm_values *values, int dim, int class)
{
    for (int i = 0; i < values->count; i++) {
        const sm_value *value = values->at[i];
        int own = dim < value->shape.rank ? sm_class_of(n->classes, value, dim) : SM_NO_CLASS;
        if (own != class && own != SM_NO_CLASS)
            return false;
    }
    return true;
}

static void name_after_ops(namer *n, sm_values values)
{
    for (int v = 0; v < values.count; v++) {
        sm_values *namesakes = namesakes_of(n, values.at[v]);
        if (namesakes)
            SM_PUSH(n->arena, *namesakes, values.at[v]);
    }
    for (int v = 0; v < values.count; v++) {
        const sm_value *value = values.at[v];
        const sm_values *namesakes = namesakes_of(n, value);
        for (int d = 0; namesakes && d < value->shape.rank; d++) {
            int class = sm_class_of(n->classes, value, d);
            const char *op = value->node->origin->name;
            if (class != SM_NO_CLASS && !n->names[class].text &&
                all_in_class(n, namesakes, d, class))
                n->names[class] =
                    (sm_class_name){{.op = op, .dim = d}, sm_format(n->arena, "%s:%d", op, d)};
        }
    }
}

sm_class_name *sm_name_classes(sm_arena *arena, const sm_graph *source,
                               const sm_prepared_program *program,
                               const sm_dimension_classes *classes)
{
    namer n = {arena,
               classes,
               SM_NEW(arena, sm_class_name, classes->count),
               {.arena = arena},
               {.arena = arena}};
    name_after_inputs(&n, program->graph);
    sm_region_walk(source->body, note_source_op, &n, NULL);
    name_after_ops(&n, sm_all_values(arena, program->graph));
    return n.names;
}
