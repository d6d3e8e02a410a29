/* Writes a graph as text. */
#include "ir/print.h"

#include "base/scalar.h"
#include "ir/infer/infer.h"
#include "sharding/placement.h"

/* Longer lists and literals are cut short. */
enum { MAX_NUMBERS = 24 };

typedef struct {
    FILE *stream;
    sm_arena *arena;
    void (*note)(FILE *stream, const sm_value *value, const void *context);
    const void *context;
    bool shows_tiles;
} printer;

static sm_shape largest_tile(const sm_placement *placement, sm_type type)
{
    sm_shape tile = {.type = type, .rank = placement->rank};
    for (int d = 0; d < tile.rank; d++)
        tile.dim[d] = placement->dim[d]->longest;
    return tile;
}

static void print_sharding(const printer *p, const char *label, const sm_sharding *sharding)
{
    if (sharding)
        fprintf(p->stream, " %s%s", label, sm_sharding_text(p->arena, sharding));
}

static void print_definitions(const printer *p, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const sm_placement *placement = p->shows_tiles ? values[i]->placement : NULL;
        const sm_shape shape =
            placement ? largest_tile(placement, values[i]->shape.type) : values[i]->shape;
        fprintf(p->stream, "%s%%%d: %s", i ? ", " : "", values[i]->id, sm_shape_text(&shape).text);
        if (placement)
            fprintf(p->stream, " {%s}", sm_placement_text(p->arena, placement));
        print_sharding(p, "", values[i]->sharding);
        if (p->note)
            p->note(p->stream, values[i], p->context);
    }
}

static void print_uses(const printer *p, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(p->stream, "%s%%%d", i ? ", " : "", values[i]->id);
}

static void print_element(FILE *stream, sm_type type, const char *element)
{
    sm_type part = sm_type_component(type);
    if (!sm_type_is_inexact(type)) {
        fprintf(stream, type == SM_U64 ? "%" PRIu64 : "%" PRId64,
                sm_scalar_index(type == SM_U64 ? SM_S64 : type, element));
        return;
    }
    int digits = part == SM_F64 ? 17 : 9; /* enough digits to tell any two values apart */
    fprintf(stream, "%.*g", digits, sm_scalar_real(part, element));
    if (part != type)
        fprintf(stream, "%+.*gi", digits, sm_scalar_real(part, element + sm_type_size(part)));
}

static void print_literal(FILE *stream, const sm_shape *shape, const char *literal)
{
    int64_t count = sm_shape_elements(shape), shown = literal ? sm_min(count, MAX_NUMBERS) : 0;
    for (int64_t i = 0; i < shown; i++) {
        fputs(i ? ", " : "", stream);
        print_element(stream, shape->type, literal + i * sm_type_size(shape->type));
    }
    if (shown < count)
        fputs(shown ? ", ..." : "...", stream);
}

static void print_attr(FILE *stream, const sm_attr *attr)
{
    if (!attr->value.count)
        return;
    fprintf(stream, " %s=", sm_attr_text(attr->key).text);
    for (int i = 0; i < attr->value.count && i < MAX_NUMBERS; i++)
        fprintf(stream, "%s%" PRId64, i ? "," : "", attr->value.at[i]);
    if (attr->value.count > MAX_NUMBERS)
        fputs(",...", stream);
}

/* The name of the one op that a node's function applies, which then needs no lines of its own. */
static const char *reducer_name(const sm_node *node)
{
    if (node->region_count != 1 || sm_op_is_control(node->op))
        return NULL;
    sm_monoid monoid = sm_region_monoid(node->regions[0]);
    return monoid ? sm_op_name(sm_monoid_op(monoid)) : NULL;
}

static void print_nodes(const printer *p, const sm_region *region, int depth);

static void print_region(const printer *p, const sm_region *region, int depth)
{
    fprintf(p->stream, "%*s(", 2 * depth, "");
    print_definitions(p, region->parameters.at, region->parameters.count);
    fputs(") {\n", p->stream);
    print_nodes(p, region, depth + 1);
    fprintf(p->stream, "%*sreturn ", 2 * (depth + 1), "");
    print_uses(p, region->results.at, region->results.count);
    fprintf(p->stream, "\n%*s}\n", 2 * depth, "");
}

static void print_node(const printer *p, const sm_node *node, int depth)
{
    FILE *stream = p->stream;
    fprintf(stream, "%*s", 2 * depth, "");
    print_definitions(p, node->results, node->result_count);
    fprintf(stream, "%s%s(", node->result_count ? " = " : "", sm_op_name(node->op));
    print_uses(p, node->operands, node->operand_count);
    if (node->op == SM_OP_CONSTANT)
        print_literal(stream, &node->results[0]->shape, node->literal);
    fputc(')', stream);
    for (int i = 0; i < node->attr_count; i++)
        print_attr(stream, &node->attrs[i]);
    if (node->target)
        fprintf(stream, " target=%s", node->target);
    print_sharding(p, "boundary=", node->boundary);
    const char *reducer = reducer_name(node);
    if (reducer)
        fprintf(stream, " reducer=%s", reducer);
    sm_text origin = sm_origin_text(node->origin);
    fprintf(stream, "%s%s%s\n", node->origin->on_host ? " on_host" : "", *origin.text ? "  # " : "",
            origin.text);
    for (int r = 0; !reducer && r < node->region_count; r++)
        print_region(p, node->regions[r], depth + 1);
}

static void print_nodes(const printer *p, const sm_region *region, int depth)
{
    for (int i = 0; i < region->nodes.count; i++)
        print_node(p, region->nodes.at[i], depth);
}

static void print_port(const printer *p, const sm_port *port)
{
    print_sharding(p, "", port->sharding);
    fprintf(p->stream, "%s%s%s%s\n", port->donated ? " donated" : "",
            port->in_host_memory ? " in_host_memory" : "", port->name ? "  # " : "",
            port->name ? port->name : "");
}

static void print_graph(printer p, const sm_graph *graph)
{
    FILE *stream = p.stream;
    p.arena = sm_arena_child(graph->arena);
    for (int i = 0; i < graph->inputs.count; i++) {
        fputs("input ", stream);
        print_definitions(&p, &graph->body->parameters.at[i], 1);
        print_port(&p, &graph->inputs.at[i]);
    }
    print_nodes(&p, graph->body, 0);
    for (int i = 0; i < graph->outputs.count; i++) {
        fprintf(stream, "output %%%d", graph->body->results.at[i]->id);
        print_port(&p, &graph->outputs.at[i]);
    }
    sm_arena_destroy(p.arena);
}

void sm_graph_print(FILE *stream, const sm_graph *graph,
                    void (*note)(FILE *stream, const sm_value *value, const void *context),
                    const void *context)
{
    print_graph((printer){.stream = stream, .note = note, .context = context}, graph);
}

void sm_graph_print_tiles(FILE *stream, const sm_graph *graph)
{
    print_graph((printer){.stream = stream, .shows_tiles = true}, graph);
}
