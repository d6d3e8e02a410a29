/* Imports calls, composites and custom calls. */
#include "formats/stablehlo/importer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/strbuf.h"

sm_status sm_mlir_import_call(sm_mlir_context *ctx, sm_error *err)
{
    sm_scanner symbol;
    sm_mlir_op *function;
    SM_TRY(sm_mlir_require(ctx, sm_mlir_is(ctx->op, "call") ? "callee" : "decomposition", &symbol,
                           err));
    SM_TRY(sm_mlir_find_function(ctx->scope->module, symbol, &function, err));
    if (function->is_being_inlined)
        return sm_fail_at(err, SM_UNSUPPORTED, ctx->emit.origin, "the call is recursive");
    const sm_mlir_region *body = function->regions.at[0];
    sm_mlir_scope scope = sm_mlir_inner_scope(ctx, ctx->emit.region);
    sm_bytes callee;
    SM_TRY(sm_mlir_read_text(symbol, &callee, err));
    SM_TRY(sm_mlir_enter_packed_region(ctx, callee, &scope, err));
    SM_TRY(sm_mlir_constrain_signature(ctx, &body->arguments, ctx->operands, err));
    function->is_being_inlined = true;
    SM_TRY(sm_mlir_inline(&scope, body, ctx->operands, &ctx->results, err));
    function->is_being_inlined = false;
    return sm_mlir_constrain_signature(ctx, &function->results, ctx->results, err);
}

/* A custom call's backend_config: a dictionary for a typed call, else a string. NULL if absent. */
static const sm_scanner *find_config(const sm_mlir_op *op)
{
    const sm_scanner *config = sm_mlir_find(&op->attrs, "mhlo.backend_config");
    return config ? config : sm_mlir_find(&op->attrs, "backend_config");
}

/* Reads the backend_config as HLO has it, where a dictionary is just its text. */
static sm_status read_config(const sm_mlir_op *op, sm_bytes *out, sm_error *err)
{
    *out = sm_bytes_of("");
    if (!find_config(op))
        return SM_OK;
    sm_scanner s = *find_config(op);
    return sm_scan_peek(&s) == '{' ? sm_scan_balanced(&s, out, err)
                                   : sm_mlir_read_text(s, out, err);
}

static sm_status import_ragged_all_to_all(sm_mlir_context *ctx, sm_error *err)
{
    sm_mlir_attrs config = {0};
    sm_mlir_draft draft = {0};
    int64_t channel = 0;
    if (find_config(ctx->op))
        SM_TRY(sm_mlir_read_fields(ctx->file, *find_config(ctx->op), &config, err));
    SM_TRY(sm_mlir_read_attrs(ctx, &config, SM_OP_ALL_TO_ALL, &draft, err));
    SM_TRY(sm_mlir_get_number(ctx->file, &config, "channel_id", &channel, err));
    sm_ints size = draft.lists[SM_ATTR_GROUP_SIZE];
    sm_collective_groups groups = {draft.lists[SM_ATTR_GROUPS], size.count ? size.at[0] : 0,
                                   sm_groups_mode(SM_OP_ALL_TO_ALL, channel > 0, false)};
    sm_value *output;
    SM_TRY(sm_expand_ragged_all_to_all(&ctx->emit, groups, ctx->operands, &output, err));
    SM_PUSH(ctx->file->arena, ctx->results, output);
    return SM_OK;
}

/* An op that StableHLO lacks is exported as a call, with its own attributes in one dictionary. */
static sm_status read_wrapped_attrs(const sm_mlir_context *ctx, const char *dictionary,
                                    sm_mlir_attrs *out, sm_error *err)
{
    const sm_scanner *bundle = sm_mlir_find(&ctx->op->attrs, dictionary);
    return bundle ? sm_mlir_read_fields(ctx->file, *bundle, out, err) : SM_OK;
}

/* In a composite, the dimension numbers of a ragged product are lists with no names. */
static sm_status name_ragged_dimensions(sm_mlir_file *file, sm_mlir_attrs *attrs, sm_error *err)
{
    static const char *const names[] = {"lhs_batching_dimensions",    "rhs_batching_dimensions",
                                        "lhs_contracting_dimensions", "rhs_contracting_dimensions",
                                        "lhs_ragged_dimensions",      "rhs_group_dimensions"};
    const sm_scanner *numbers = sm_mlir_find(attrs, "ragged_dot_dimension_numbers");
    sm_mlir_attrs lists = {0};
    if (numbers)
        SM_TRY(sm_mlir_read_list(file, *numbers, &lists, err));
    for (int i = 0; i < lists.count && i < SM_COUNT(names); i++)
        SM_PUSH(file->arena, *attrs, (sm_mlir_attr){sm_bytes_of(names[i]), lists.at[i].value});
    return SM_OK;
}

static sm_status import_wrapped_op(sm_mlir_context *ctx, const sm_mlir_form *form,
                                   const char *dictionary, sm_error *err)
{
    sm_mlir_op *call = ctx->op, unwrapped = {.form = form, .operands = call->operands};
    SM_TRY(read_wrapped_attrs(ctx, dictionary, &unwrapped.attrs, err));
    if (sm_mlir_is(call, "composite"))
        SM_TRY(name_ragged_dimensions(ctx->file, &unwrapped.attrs, err));
    ctx->op = &unwrapped;
    sm_status status = form->import(ctx, err);
    ctx->op = call;
    return status;
}

/* A portable artifact holds each op of CHLO as a composite. The op's own kernel is quicker than its
 * decomposition, which for top_k is a whole sort. */
sm_status sm_mlir_import_composite(sm_mlir_context *ctx, sm_error *err)
{
    sm_bytes name = sm_bytes_of("");
    SM_TRY(sm_mlir_get_text(&ctx->op->attrs, "name", &name, err));
    const sm_mlir_form *form = strncmp(name.data, "chlo.", 5) ? NULL : sm_mlir_find_form(name);
    if (form && !strstr(name.data, "broadcast_") &&
        (form->import == sm_mlir_import_op || form->import == sm_mlir_import_function))
        return import_wrapped_op(ctx, form, "composite_attributes", err);
    return sm_mlir_import_call(ctx, err);
}

sm_status sm_mlir_import_called_function(const sm_mlir_context *ctx, sm_region **out, sm_error *err)
{
    sm_scanner list;
    sm_mlir_attrs symbols = {0};
    sm_mlir_op *function;
    SM_TRY(sm_mlir_require(ctx, "called_computations", &list, err));
    SM_TRY(sm_mlir_read_list(ctx->file, list, &symbols, err));
    if (symbols.count != 1)
        return sm_scan_unexpected(&list, "one function", err);
    SM_TRY(sm_mlir_find_function(ctx->scope->module, symbols.at[0].value, &function, err));
    if (function->is_being_inlined)
        return sm_fail_at(err, SM_UNSUPPORTED, ctx->emit.origin, "the call is recursive");
    function->is_being_inlined = true;
    SM_TRY(sm_mlir_import_region(ctx, function->regions.at[0], out, err));
    function->is_being_inlined = false;
    return SM_OK;
}

/* Leaves `*out` as it is unless the attribute has a layout for each of `count` arrays. */
static sm_status read_layouts(const sm_mlir_context *ctx, const char *name, int count,
                              const sm_ints **out, sm_error *err)
{
    const sm_scanner *list = sm_mlir_find(&ctx->op->attrs, name);
    sm_mlir_attrs items = {0};
    if (list)
        SM_TRY(sm_mlir_read_list(ctx->file, *list, &items, err));
    if (items.count < count)
        return SM_OK;
    sm_ints *layouts = SM_NEW(ctx->file->arena, sm_ints, count);
    for (int i = 0; i < count; i++) {
        sm_mlir_numbers order;
        SM_TRY(sm_mlir_read_numbers(ctx->file, items.at[i].value, &order, err));
        layouts[i] = (sm_ints){order.all.at, order.all.count};
    }
    *out = layouts;
    return SM_OK;
}

/* Evaluates the CHECK that a shape assertion has just made. If it is known to fail, the error comes
 * now and not in a run, before a later op can fail less clearly on the same shapes. */
static sm_status decide_assertion(const sm_mlir_context *ctx, sm_error *err)
{
    const sm_node *check = ctx->emit.region->nodes.at[ctx->emit.region->nodes.count - 1];
    sm_known *known = &ctx->scope->module->known;
    const char *holds = sm_known_elements(known, check->operands[0]);
    if (!holds || *holds || ctx->emit.region != ctx->emit.graph->body)
        return SM_OK;
    sm_strbuf text = {.arena = ctx->file->arena};
    int next = 1;
    for (const char *at = check->config.data; *at; at++) {
        sm_ints numbers = {0};
        if (*at == *SM_OPERAND_MARK && next < check->operand_count)
            SM_TRY(sm_mlir_read_sizes(ctx, check->operands[next++], 0, 1, &numbers, err));
        if (numbers.count)
            sm_strbuf_print(&text, "%" PRId64, numbers.at[0]);
        else
            sm_strbuf_append(&text, at, 1);
    }
    return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin, "%s", text.data);
}

static sm_status import_other_call(sm_mlir_context *ctx, sm_bytes target, sm_error *err)
{
    const sm_mlir_attrs *attrs = &ctx->op->attrs;
    int count = ctx->declared.count;
    sm_custom_call call = {.target = sm_copy_text(ctx->emit.graph->arena, target.data, target.size),
                           .operands = ctx->operands,
                           .shapes = ctx->declared.at,
                           .result_count = count};
    sm_bytes batch_rank;
    int64_t has_side_effect = false;
    SM_TRY(read_config(ctx->op, &call.config, err));
    SM_TRY(sm_mlir_frontend(ctx->file, attrs, "num_batch_dims", &batch_rank, err));
    SM_TRY(sm_mlir_frontend(ctx->file, attrs, "_xla_buffer_placement", &call.memory, err));
    SM_TRY(sm_mlir_get_number(ctx->file, attrs, "has_side_effect", &has_side_effect, err));
    SM_TRY(read_layouts(ctx, "operand_layouts", call.operands.count, &call.operand_layouts, err));
    SM_TRY(read_layouts(ctx, "result_layouts", count, &call.result_layouts, err));
    SM_TRY(sm_mlir_frontend(ctx->file, attrs, "xla.sdy.sharding_rule", &call.sharding_rule, err));
    const sm_scanner *rule = sm_mlir_find(attrs, "sdy.sharding_rule");
    if (rule)
        call.sharding_rule = (sm_bytes){rule->at, (size_t)(rule->end - rule->at)};
    sm_bytes message = {0};
    SM_TRY(sm_mlir_get_text(attrs, "error_message", &message, err));
    call.message = message.data;
    call.batch_rank = strtoll(batch_rank.data, NULL, 10);
    call.has_side_effect = has_side_effect;
    if (sm_import_takes_function(call.target))
        SM_TRY(sm_mlir_import_called_function(ctx, &call.function, err));
    ctx->results = (sm_values){SM_NEW(ctx->file->arena, sm_value *, count), count, count};
    SM_TRY(sm_import_custom_call(&ctx->emit, &call, ctx->results.at, err));
    return sm_bytes_equal(target, "shape_assertion") ? decide_assertion(ctx, err) : SM_OK;
}

static const struct {
    const char *target;
    sm_mlir_handler *import;
} targets[] = {
    {"Sharding", sm_mlir_import_operands}, /* sm_mlir_annotate then adds the sharding */
    {"SPMDFullToShardShape", sm_mlir_import_full_to_shard},
    {"SPMDShardToFullShape", sm_mlir_import_shard_to_full},
    {"ragged_all_to_all", import_ragged_all_to_all},
    {"xla.sdy.FuncResultSharding", sm_mlir_import_operands},
    {"xla.sdy.PropagationBarrier", sm_mlir_import_propagation_barrier},
    {"xla.sdy.ShardingGroup", sm_mlir_import_packed_group},
    {"xla.sdy.GlobalToLocalShape", sm_mlir_import_packed_boundary},
    {"xla.sdy.LocalToGlobalShape", sm_mlir_import_packed_boundary},
    {"stablehlo.dynamic_reduce_window", sm_mlir_import_sized_window},
    {"stablehlo.dynamic_top_k", sm_mlir_import_sized_top_k},
    {"stablehlo.dynamic_rng_bit_generator", sm_mlir_import_sized_bits},
};

sm_status sm_mlir_import_custom_call(sm_mlir_context *ctx, sm_error *err)
{
    sm_scanner name;
    sm_bytes target;
    SM_TRY(sm_mlir_require(ctx, "call_target_name", &name, err));
    SM_TRY(sm_mlir_read_text(name, &target, err));
    for (int i = 0; i < SM_COUNT(targets); i++)
        if (sm_bytes_equal(target, targets[i].target))
            return targets[i].import(ctx, err);
    const sm_mlir_form *form = strncmp(target.data, "mhlo.", 5) ? NULL : sm_mlir_find_form(target);
    if (form && form->import == sm_mlir_import_op)
        return import_wrapped_op(ctx, form, "mhlo.attributes", err);
    return import_other_call(ctx, target, err);
}
