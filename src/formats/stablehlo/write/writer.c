/* Writes the module, its function and its regions. Ops are in the generic form, which changes less
 * between releases than their own. */
#include "formats/stablehlo/write/writer.h"

#include <inttypes.h>

#include "base/text/scanner.h"
#include "formats/stablehlo/write/printer.h"
#include "sharding/mesh.h"

static void start_line(sm_mlir_printer *p, int depth)
{
    sm_strbuf_print(&p->text, "\n%*s", 2 * depth, "");
}

static void put_names(sm_mlir_printer *p, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        sm_strbuf_print(&p->text, "%s%%%d", i ? ", " : "", values[i]->id);
}

static void put_types(sm_mlir_printer *p, sm_value *const *values, int count)
{
    sm_mlir_put(&p->text, "(");
    for (int i = 0; i < count; i++) {
        sm_mlir_put(&p->text, i ? ", " : "");
        sm_mlir_put_type(&p->text, &values[i]->shape);
    }
    sm_mlir_put(&p->text, ")");
}

/* The user's name and line, for XLA's messages and profiles. */
static void put_location(sm_mlir_printer *p, const sm_origin *origin)
{
    const char *name = origin->scope ? origin->scope : origin->name;
    if (!name)
        return;
    sm_strbuf place = {.arena = p->arena};
    sm_mlir_put(&place, "loc(");
    sm_mlir_put_string(&place, sm_bytes_of(name));
    if (origin->source.file) {
        sm_mlir_put(&place, "(");
        sm_mlir_put_string(&place, sm_bytes_of(origin->source.file));
        sm_strbuf_print(&place, ":%d:%d)", (int)sm_max(origin->source.line, 0),
                        (int)sm_max(origin->source.column, 0));
    }
    sm_mlir_put(&place, ")");
    sm_mlir_put(&p->text, " loc(");
    sm_mlir_put_alias(p, "loc", &place);
    sm_mlir_put(&p->text, ")");
}

static void put_region(sm_mlir_printer *p, const sm_region *region, const char *dialect, int depth);

static void put_node(sm_mlir_printer *p, const sm_node *node, int depth)
{
    start_line(p, depth);
    put_names(p, node->results, node->result_count);
    sm_mlir_put(&p->text, node->result_count ? " = \"" : "\"");
    sm_mlir_put_op_name(p, node);
    sm_mlir_put(&p->text, "\"(");
    put_names(p, node->operands, node->operand_count);
    sm_mlir_put(&p->text, ")");
    for (int r = 0; r < node->region_count; r++) {
        sm_mlir_put(&p->text, r ? ", " : " (");
        put_region(p, node->regions[r], "stablehlo", depth);
    }
    sm_mlir_put(&p->text, node->region_count ? ")" : "");
    sm_mlir_put_attributes(p, node);
    sm_mlir_put(&p->text, " : ");
    put_types(p, node->operands, node->operand_count);
    sm_mlir_put(&p->text, " -> ");
    put_types(p, node->results, node->result_count);
    put_location(p, node->origin);
}

static void put_region(sm_mlir_printer *p, const sm_region *region, const char *dialect, int depth)
{
    sm_mlir_put(&p->text, "{");
    for (int i = 0; i < region->parameters.count; i++) {
        if (!i)
            start_line(p, depth);
        sm_strbuf_print(&p->text, "%s%%%d: ", i ? ", " : "^bb0(", region->parameters.at[i]->id);
        sm_mlir_put_type(&p->text, &region->parameters.at[i]->shape);
    }
    sm_mlir_put(&p->text, region->parameters.count ? "):" : "");
    for (int n = 0; n < region->nodes.count; n++)
        put_node(p, region->nodes.at[n], depth + 1);
    start_line(p, depth + 1);
    sm_strbuf_print(&p->text, "\"%s.return\"(", dialect);
    put_names(p, region->results.at, region->results.count);
    sm_mlir_put(&p->text, ") : ");
    put_types(p, region->results.at, region->results.count);
    sm_mlir_put(&p->text, " -> ()");
    start_line(p, depth);
    sm_mlir_put(&p->text, "}");
}

/* The inputs or the outputs. */
typedef struct {
    const sm_port *ports;
    sm_value *const *tiles;
    int count;
    const char *prefix; /* of the whole tensors' names */
} side;

static void put_whole_type(sm_mlir_printer *p, side s, int i)
{
    sm_shape shape = s.tiles[i]->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] *= s.ports[i].sharding->tiles[d];
    sm_mlir_put_type(&p->text, &shape);
}

static void put_whole_types(sm_mlir_printer *p, side s)
{
    sm_mlir_put(&p->text, "(");
    for (int i = 0; i < s.count; i++) {
        sm_mlir_put(&p->text, i ? ", " : "");
        put_whole_type(p, s, i);
    }
    sm_mlir_put(&p->text, ")");
}

static void put_whole_names(sm_mlir_printer *p, side s)
{
    for (int i = 0; i < s.count; i++)
        sm_strbuf_print(&p->text, "%s%%%s%d", i ? ", " : "", s.prefix, i);
}

/* <@mesh, [{"x", "y"}, {}]> */
static void put_sharding(sm_mlir_printer *p, const sm_sharding *sharding)
{
    const sm_named_sharding *named = sharding->named;
    sm_mlir_put(&p->text, "<@mesh, [");
    for (int d = 0; d < sharding->rank; d++) {
        sm_mlir_put(&p->text, d ? ", {" : "{");
        for (int i = 0; i < named->dim[d].count; i++) {
            sm_mlir_put(&p->text, i ? ", " : "");
            sm_mlir_put_string(&p->text,
                               sm_bytes_of(named->mesh->axes[named->dim[d].at[i].axis].name));
        }
        sm_mlir_put(&p->text, "}");
    }
    sm_mlir_put(&p->text, "]>");
}

static void put_shardings(sm_mlir_printer *p, const char *name, side s)
{
    sm_strbuf_print(&p->text, "%s = #sdy.sharding_per_value<[", name);
    for (int i = 0; i < s.count; i++) {
        sm_mlir_put(&p->text, i ? ", " : "");
        put_sharding(p, s.ports[i].sharding);
    }
    sm_mlir_put(&p->text, "]>, ");
}

static void put_port(sm_mlir_printer *p, side s, int i, bool is_input)
{
    const sm_port *port = &s.ports[i];
    sm_mlir_put(&p->text, i ? "," : "");
    start_line(p, 3);
    if (is_input)
        sm_strbuf_print(&p->text, "%%%s%d: ", s.prefix, i);
    put_whole_type(p, s, i);
    sm_mlir_put(&p->text, " {sdy.sharding = #sdy.sharding");
    put_sharding(p, port->sharding);
    sm_mlir_put(&p->text, port->donated ? ", jax.buffer_donor = true" : "");
    sm_mlir_put(&p->text, port->in_host_memory ? ", mhlo.memory_kind = \"pinned_host\"" : "");
    if (port->name) {
        sm_mlir_put(&p->text, is_input ? "} loc(" : ", jax.result_info = ");
        sm_mlir_put_string(&p->text, sm_bytes_of(port->name));
    }
    sm_mlir_put(&p->text, port->name && is_input ? ")" : "}");
}

static void put_axes(sm_mlir_printer *p, const sm_mesh *mesh, bool with_sizes)
{
    for (int a = 0; a < mesh->axis_count; a++) {
        sm_mlir_put(&p->text, a ? ", " : "");
        sm_mlir_put_string(&p->text, sm_bytes_of(mesh->axes[a].name));
        if (with_sizes)
            sm_strbuf_print(&p->text, "=%" PRId64, mesh->axes[a].size);
    }
}

static void put_mesh(sm_mlir_printer *p, const sm_mesh *mesh)
{
    bool is_in_order = true; /* Shardy then refuses a list of devices */
    for (int i = 0; i < mesh->device_ids.count; i++)
        is_in_order &= mesh->device_ids.at[i] == i;
    sm_mlir_put(&p->text, "\n  sdy.mesh @mesh = <[");
    put_axes(p, mesh, true);
    if (!is_in_order) {
        sm_mlir_put(&p->text, "], device_ids=[");
        sm_mlir_put_ints(&p->text, mesh->device_ids);
    }
    sm_mlir_put(&p->text, "]>");
}

static void put_manual_computation(sm_mlir_printer *p, const sm_graph *graph, const sm_mesh *mesh,
                                   side inputs, side outputs)
{
    start_line(p, 2);
    put_whole_names(p, outputs);
    sm_mlir_put(&p->text, outputs.count ? " = " : "");
    sm_mlir_put(&p->text, "\"sdy.manual_computation\"(");
    put_whole_names(p, inputs);
    sm_mlir_put(&p->text, ") (");
    put_region(p, graph->body, "sdy", 2);
    sm_mlir_put(&p->text, ") {");
    put_shardings(p, "in_shardings", inputs);
    put_shardings(p, "out_shardings", outputs);
    sm_mlir_put(&p->text, "manual_axes = #sdy<manual_axes{");
    if (inputs.count || outputs.count) /* only their shardings can name the mesh */
        put_axes(p, mesh, false);
    sm_mlir_put(&p->text, "}>} : ");
    put_whole_types(p, inputs);
    sm_mlir_put(&p->text, " -> ");
    put_whole_types(p, outputs);
}

static void put_function(sm_mlir_printer *p, const sm_graph *graph, const sm_mesh *mesh)
{
    const side inputs = {graph->inputs.at, graph->body->parameters.at, graph->inputs.count, "arg"};
    const side outputs = {graph->outputs.at, graph->body->results.at, graph->outputs.count,
                          "result"};
    sm_mlir_put(&p->text, "\n  func.func public @main(");
    for (int i = 0; i < inputs.count; i++)
        put_port(p, inputs, i, true);
    sm_mlir_put(&p->text, ") -> (");
    for (int i = 0; i < outputs.count; i++)
        put_port(p, outputs, i, false);
    sm_mlir_put(&p->text, ") {");
    put_manual_computation(p, graph, mesh, inputs, outputs);
    sm_mlir_put(&p->text, "\n    \"func.return\"(");
    put_whole_names(p, outputs);
    sm_mlir_put(&p->text, ") : ");
    put_whole_types(p, outputs);
    sm_mlir_put(&p->text, " -> ()\n  }");
}

sm_bytes sm_stablehlo_write(sm_arena *arena, const sm_graph *graph, const sm_mesh *mesh)
{
    sm_arena *temporary = sm_arena_child(arena);
    sm_mlir_printer p = {
        temporary, {.arena = temporary}, {.arena = arena}, {.arena = temporary}, 0};
    sm_mlir_put(&p.aliases, SM_STABLEHLO_OPENING);
    sm_mlir_put(&p.text, "module @");
    sm_mlir_put_string(&p.text, sm_bytes_of(graph->name && *graph->name ? graph->name : "main"));
    sm_strbuf_print(&p.text,
                    " attributes {mhlo.num_partitions = %" PRId64
                    " : i32, mhlo.num_replicas = 1 : i32} {",
                    sm_mesh_size(mesh));
    put_mesh(&p, mesh);
    put_function(&p, graph, mesh);
    sm_mlir_put(&p.text, "\n}\n");
    sm_strbuf_append(&p.aliases, p.text.data, p.text.size);
    sm_arena_destroy(temporary);
    return (sm_bytes){p.aliases.data, p.aliases.size};
}
