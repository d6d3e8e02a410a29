/* A StableHLO module as a whole: its functions and meshes, and the ports of its entry. */
#include "formats/stablehlo/reader.h"

#include <string.h>

#include "formats/bytecode/bytecode.h"
#include "formats/hlo/importer.h"
#include "formats/program.h"
#include "formats/random_state.h"
#include "formats/stablehlo/importer.h"

/* Gives each argument or result its attributes, which the generic form lists apart from them. */
static sm_status spread_attrs(sm_mlir_file *file, const sm_mlir_op *function, const char *name,
                              const sm_mlir_values *values, sm_error *err)
{
    const sm_scanner *list = sm_mlir_find(&function->attrs, name);
    sm_mlir_attrs items = {0};
    if (!list)
        return SM_OK;
    SM_TRY(sm_mlir_read_list(file, *list, &items, err));
    if (items.count != values->count)
        return sm_fail(err, SM_BAD_INPUT, function->at, "%s needs %d entries, but has %d", name,
                       values->count, items.count);
    for (int i = 0; i < items.count; i++)
        SM_TRY(sm_mlir_read_fields(file, items.at[i].value, &values->at[i]->attrs, err));
    return SM_OK;
}

static sm_status complete_signature(sm_mlir_file *file, sm_mlir_op *function, sm_error *err)
{
    const sm_scanner *type = sm_mlir_find(&function->attrs, "function_type");
    if (type && !function->results.count) {
        sm_mlir_parser there = {.s = *type, .file = file};
        SM_TRY(sm_mlir_parse_signature(&there, function, 0, err));
    }
    SM_TRY(spread_attrs(file, function, "arg_attrs", &function->regions.at[0]->arguments, err));
    return spread_attrs(file, function, "res_attrs", &function->results, err);
}

static sm_status declare_function(sm_mlir_module *module, sm_mlir_op *function, sm_bytes name,
                                  sm_error *err)
{
    if (!function->regions.count || !function->regions.at[0]->ops.count)
        return SM_OK;
    void **slot = sm_map_slot(&module->functions, name.data, name.size);
    if (*slot)
        return sm_fail(err, SM_BAD_INPUT, function->at, "@%s is defined twice", name.data);
    *slot = function;
    return complete_signature(module->file, function, err);
}

static sm_status declare(sm_mlir_scope *scope, sm_mlir_op *op, sm_error *err)
{
    sm_bytes name = {0};
    SM_TRY(sm_mlir_get_text(&op->attrs, "sym_name", &name, err));
    if (name.data && sm_mlir_is(op, "func.func"))
        return declare_function(scope->module, op, name, err);
    const sm_scanner *mesh = sm_mlir_find(&op->attrs, "mesh");
    if (!name.data || !mesh || !sm_mlir_is(op, "sdy.mesh"))
        return sm_fail(err, SM_BAD_INPUT, op->at,
                       "expected a function or a mesh with a name, found %s", op->form->name);
    sm_scanner s = *mesh;
    s.arena = scope->at.graph->arena;
    return sm_shardy_scan_mesh(&s, sm_copy_text(s.arena, name.data, name.size), &scope->shardy,
                               err);
}

/* Adds the meshes that are packed in a string, except those that the module also declares as
 * ops. */
static sm_status add_packed_meshes(sm_mlir_scope *scope, sm_bytes text, sm_error *err)
{
    sm_scanner s = sm_scan(scope->at.graph->arena, NULL, text);
    sm_shardy_scope packed = {0};
    SM_TRY(sm_shardy_scan_meshes(&s, &packed, err));
    for (int i = 0; i < packed.meshes.count; i++)
        if (!sm_shardy_find_mesh(&scope->shardy, packed.meshes.at[i]->name))
            SM_PUSH(s.arena, scope->shardy.meshes, packed.meshes.at[i]);
    scope->module->is_packed = true;
    return SM_OK;
}

static sm_status read_header(sm_mlir_scope *scope, const sm_mlir_op *module, sm_error *err)
{
    sm_graph *graph = scope->at.graph;
    sm_mlir_file *file = scope->module->file;
    sm_bytes name = sm_bytes_of("main"), meshes;
    SM_TRY(sm_mlir_get_text(&module->attrs, "sym_name", &name, err));
    graph->name = sm_copy_text(graph->arena, name.data, name.size);
    SM_TRY(sm_mlir_frontend(file, &module->attrs, "xla.sdy.meshes", &meshes, err));
    if (meshes.size && add_packed_meshes(scope, meshes, err) != SM_OK)
        return sm_error_wrap(err, module->at, "xla.sdy.meshes");

    int64_t partitions = 0, replicas = INT64_MIN;
    SM_TRY(sm_mlir_get_number(file, &module->attrs, "mhlo.num_partitions", &partitions, err));
    SM_TRY(sm_mlir_get_number(file, &module->attrs, "mhlo.num_replicas", &replicas, err));
    graph->replica_count_open = replicas == INT64_MIN;
    if (graph->replica_count_open)
        replicas = 1;
    if (partitions < 0 || partitions > SM_MAX_DEVICES || replicas < 1 || replicas > SM_MAX_DEVICES)
        return sm_fail(err, SM_BAD_INPUT, module->at,
                       "num_partitions and num_replicas must be from 1 to %d", SM_MAX_DEVICES);
    graph->partition_count =
        (int)(partitions > 1 ? partitions : sm_import_mesh_devices(&scope->shardy));
    graph->replica_count = (int)replicas;
    return SM_OK;
}

/* Adds a port for each array of an argument or result. */
static sm_status add_ports(const sm_mlir_scope *scope, const sm_mlir_value *value, sm_port port,
                           bool is_input, sm_error *err)
{
    sm_graph *graph = scope->at.graph;
    const sm_mlir_type *type = value->type;
    const char *name = port.name;
    const sm_sharding *sharding;
    sm_bytes memory = sm_bytes_of("device");
    SM_TRY(sm_mlir_sharding_of(scope, &value->attrs, &sharding, err));
    SM_TRY(sm_mlir_get_text(&value->attrs, "mhlo.memory_kind", &memory, err));
    port.in_host_memory = strstr(memory.data, "host") != NULL;
    for (int leaf = 0; leaf < type->leaf_count; leaf++) {
        if (!type->leaves[leaf])
            continue;
        if (name && type->is_tuple)
            port.name = sm_format(graph->arena, "%s[%d]", name, leaf);
        SM_TRY(sm_hlo_leaf_sharding(sharding, leaf, type->leaf_count, port.origin, &port.sharding,
                                    err));
        if (is_input) {
            SM_PUSH(graph->arena, graph->inputs, port);
            sm_region_add_parameter(graph, graph->body, type->leaves[leaf]);
        } else {
            SM_PUSH(graph->arena, graph->outputs, port);
        }
    }
    return SM_OK;
}

static sm_status check_is_ordinary(const sm_mlir_value *argument, sm_error *err)
{
    sm_bytes role = {0};
    SM_TRY(sm_mlir_get_text(&argument->attrs, "jax.global_constant", &role, err));
    if (sm_bytes_equal(role, "_platform_index"))
        return sm_fail(err, SM_UNSUPPORTED, argument->at,
                       "the program was exported for several platforms; export it again for one: "
                       "jax.export.export(f, platforms=[\"cpu\"]), or \"tpu\"");
    if (role.size)
        return sm_fail(
            err, SM_UNSUPPORTED, argument->at,
            "the entry takes a symbolic size as an argument; " SM_MLIR_EXPORT_FIXED_SHAPES);
    return SM_OK;
}

/* Fills in the inputs' dynamic sizes from their feeds, and refuses a --shape that names no
 * input. */
static sm_status resolve_input_shapes(const sm_mlir_scope *scope, const sm_read_options *options,
                                      sm_error *err)
{
    const sm_graph *graph = scope->at.graph;
    sm_arena *arena = scope->module->file->arena;
    sm_feed_index index = sm_feed_index_of(arena, options);
    bool *used = SM_NEW(arena, bool, options->feeds.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_port *port = &graph->inputs.at[i];
        sm_shape *shape = &graph->body->parameters.at[i]->shape;
        const sm_feed *feed = sm_feed_find(&index, port->name, i);
        if (feed)
            used[feed - options->feeds.at] = true;
        if (!sm_shape_is_static(shape) || (feed && !feed->from_file))
            SM_TRY(sm_feed_resolve_shape(feed, port->name, true, port->origin->at, shape, err));
    }
    for (int i = 0; i < options->feeds.count; i++)
        if (!used[i] && !options->feeds.at[i].from_file)
            return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = graph->file},
                           "--shape names '%s', which is no input or is given twice",
                           options->feeds.at[i].name);
    return SM_OK;
}

static sm_status import_input(const sm_mlir_scope *scope, const sm_mlir_value *argument,
                              sm_error *err)
{
    sm_mlir_module *module = scope->module;
    sm_arena *arena = scope->at.graph->arena;
    SM_TRY(check_is_ordinary(argument, err));
    sm_mlir_place place;
    SM_TRY(sm_mlir_read_location(module->file, argument->location, arena, &module->places, &place,
                                 err));
    sm_origin origin = {.name = sm_copy_text(arena, argument->name.data, argument->name.size),
                        .scope = place.name,
                        .at = argument->at};
    if (sm_mlir_find(&argument->attrs, SM_HOISTED_CONSTANT))
        origin.scope = SM_HOISTED_CONSTANT;
    sm_bytes name = sm_bytes_of(place.name ? place.name : origin.name);
    SM_TRY(sm_mlir_get_text(&argument->attrs, "jax.arg_info", &name, err));
    int64_t donor = 0;
    SM_TRY(sm_mlir_get_number(module->file, &argument->attrs, "jax.buffer_donor", &donor, err));
    sm_port port = {.name = sm_copy_text(arena, name.data, name.size),
                    .origin = SM_COPY(arena, &origin, 1),
                    .donated = donor || sm_mlir_find(&argument->attrs, "tf.aliasing_output")};
    return add_ports(scope, argument, port, true, err);
}

static sm_status import_outputs(const sm_mlir_scope *scope, const sm_mlir_op *entry, sm_error *err)
{
    sm_arena *arena = scope->at.graph->arena;
    const sm_mlir_region *body = entry->regions.at[0];
    const sm_mlir_op *last = body->ops.at[body->ops.count - 1];
    if (last->operands.count != entry->results.count)
        return sm_fail(err, SM_BAD_INPUT, last->at, "the function declares %d results, not %d",
                       entry->results.count, last->operands.count);
    for (int i = 0; i < entry->results.count; i++) {
        const sm_mlir_value *result = entry->results.at[i];
        const sm_mlir_type *returned = last->operands.at[i]->type;
        if (!sm_hlo_shapes_agree(result->type, returned))
            return sm_fail(err, SM_BAD_INPUT, last->at, "result %d is declared as %s, but is %s", i,
                           sm_hlo_shape_text(arena, result->type),
                           sm_hlo_shape_text(arena, returned));
        sm_bytes name = {0};
        SM_TRY(sm_mlir_get_text(&result->attrs, "jax.result_info", &name, err));
        sm_origin origin = {.name = sm_format(arena, "result %d", i), .at = last->at};
        sm_port port = {.name = name.size ? sm_copy_text(arena, name.data, name.size) : NULL,
                        .origin = SM_COPY(arena, &origin, 1)};
        SM_TRY(add_ports(scope, result, port, false, err));
    }
    return SM_OK;
}

static sm_status list_declared(sm_arena *arena, const sm_mlir_values *values,
                               sm_declared_ports *out, sm_error *err)
{
    for (int i = 0; i < values->count; i++) {
        const sm_mlir_value *value = values->at[i];
        sm_bytes memory = sm_bytes_of("device");
        SM_TRY(sm_mlir_get_text(&value->attrs, "mhlo.memory_kind", &memory, err));
        const char *kind = sm_copy_text(arena, memory.data, memory.size);
        for (int leaf = 0; leaf < value->type->leaf_count; leaf++)
            SM_PUSH(arena, *out, (sm_declared_port){!value->type->leaves[leaf], kind});
    }
    return SM_OK;
}

/* jax.export wraps a function with symbolic shapes or ordered effects in an entry whose arguments
 * have no names. They take the locations, and so the names, of the wrapped function's. */
static sm_status name_wrapper_arguments(const sm_mlir_module *module, const sm_mlir_region *entry,
                                        sm_error *err)
{
    for (int i = 0; i < entry->ops.count; i++) {
        const sm_mlir_op *call = entry->ops.at[i];
        sm_bytes callee = {0};
        if (sm_mlir_is(call, "call"))
            SM_TRY(sm_mlir_get_text(&call->attrs, "callee", &callee, err));
        if (!sm_bytes_equal(callee, "_wrapped_jax_export_main"))
            continue;
        const sm_mlir_op *wrapped = sm_map_get(&module->functions, callee.data, callee.size);
        if (!wrapped || wrapped->regions.at[0]->arguments.count != call->operands.count)
            continue;
        sm_mlir_value *const *named = wrapped->regions.at[0]->arguments.at;
        for (int k = 0; k < call->operands.count; k++)
            if (named[k]->location.at)
                call->operands.at[k]->location = named[k]->location;
    }
    return SM_OK;
}

static sm_status import_entry(const sm_mlir_scope *scope, sm_mlir_op *entry,
                              const sm_read_options *options, sm_error *err)
{
    const sm_mlir_region *region = entry->regions.at[0];
    sm_region *body = scope->at.region;
    SM_TRY(name_wrapper_arguments(scope->module, region, err));
    for (int i = 0; i < region->arguments.count; i++)
        SM_TRY(import_input(scope, region->arguments.at[i], err));
    SM_TRY(resolve_input_shapes(scope, options, err));
    for (sm_port_side side = SM_INPUT_SIDE; options->declared && side <= SM_OUTPUT_SIDE; side++)
        SM_TRY(list_declared(scope->at.graph->arena,
                             side == SM_INPUT_SIDE ? &region->arguments : &entry->results,
                             &options->declared[side], err));
    entry->is_being_inlined = true;
    SM_TRY(sm_mlir_inline(scope, region, body->parameters, &body->results, err));
    sm_random_connect_counters(scope->at.graph);
    return import_outputs(scope, entry, err);
}

static sm_status import_file(sm_graph *graph, sm_mlir_file *file, const sm_read_options *options,
                             sm_error *err)
{
    sm_map shardings = {.arena = file->arena};
    sm_mlir_module module = {file, shardings, shardings, {options->evaluate, shardings}, false};
    sm_mlir_scope scope = {
        .module = &module, .at = {graph, graph->body, NULL}, .shardings = &shardings};

    const sm_mlir_op *header;
    sm_mlir_op *entry;
    SM_TRY(sm_mlir_choose_entry(file, graph->file, options->entry, &header, &entry, err));
    for (int i = 0; i < header->regions.at[0]->ops.count; i++)
        SM_TRY(declare(&scope, header->regions.at[0]->ops.at[i], err));
    SM_TRY(read_header(&scope, header, err));
    SM_TRY(sm_mlir_check_size(&module, entry, err));
    return import_entry(&scope, entry, options, err);
}

static sm_status read_text(sm_arena *arena, sm_scanner text, const sm_read_options *options,
                           sm_graph **out, sm_error *err)
{
    sm_mlir_file tree;
    *out = sm_graph_create(arena, text.file);
    SM_TRY(sm_mlir_parse(text, &tree, err));
    return import_file(*out, &tree, options, err);
}

sm_status sm_stablehlo_read(sm_arena *arena, const char *file, sm_bytes text,
                            const sm_read_options *options, sm_graph **out, sm_error *err)
{
    sm_arena *scratch = sm_arena_child(arena);
    sm_status status = read_text(arena, sm_scan(scratch, file, text), options, out, err);
    sm_arena_destroy(scratch);
    return status;
}

sm_status sm_stablehlo_read_bytecode(sm_arena *arena, const char *file, sm_bytes bytecode,
                                     const sm_read_options *options, sm_graph **out, sm_error *err)
{
    sm_arena *scratch = sm_arena_child(arena);
    sm_bytes text;
    sm_status status = sm_bytecode_to_text(scratch, file, bytecode, &text, err);
    if (status == SM_OK) {
        sm_scanner s = sm_scan(scratch, file, text);
        s.line = 0; /* The user never sees this text, so messages must not point into it. */
        status = read_text(arena, s, options, out, err);
    }
    sm_arena_destroy(scratch);
    return status;
}
