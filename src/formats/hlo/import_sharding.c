/* Imports GSPMD's and Shardy's annotations, and the custom calls that carry them. */
#include "formats/hlo/importer.h"

#include <string.h>

static bool is_per_value(sm_scanner s)
{
    return sm_scan_peek(&s) == '[' || sm_scan_accept(&s, "#sdy.sharding_per_value");
}

sm_status sm_hlo_parse_shardy(const sm_hlo_scope *scope, sm_bytes text, const sm_sharding **out,
                              sm_error *err)
{
    void **slot = sm_map_slot(scope->shardy_cache, text.size ? text.data : "", text.size);
    if (!*slot) {
        sm_scanner s = sm_scan(scope->module->arena, NULL, text);
        sm_sharding *sharding;
        SM_TRY(is_per_value(s) ? sm_shardy_scan_per_value(&s, &scope->shardy, &sharding, err)
                               : sm_shardy_scan_sharding(&s, &scope->shardy, &sharding, err));
        *slot = sharding;
    }
    *out = *slot;
    return SM_OK;
}

static sm_status wrap_attribute_error(const sm_origin *origin, const char *key, sm_error *err)
{
    return sm_error_wrap(err, origin->at, "%s: %s", sm_origin_text(origin).text, key);
}

/* JAX copies an op's frontend attributes to the tuples that go in and the elements that come
 * out. */
static const sm_bytes *shardy_text(const sm_hlo_instruction *hlo)
{
    const sm_bytes *text = sm_hlo_lookup(&hlo->frontend, "xla.sdy.sharding");
    return text && !sm_hlo_is(hlo, "tuple") && !sm_hlo_is(hlo, "get-tuple-element") ? text : NULL;
}

/* Whether this is a get-tuple-element whose sharding= only repeats, with less detail, what Shardy
 * says of its tuple. */
static bool repeats_its_tuple(const sm_hlo_instruction *hlo)
{
    if (!hlo->sharding || !hlo->operands.count || !sm_hlo_is(hlo, "get-tuple-element"))
        return false;
    const sm_hlo_instruction *tuple = hlo->operands.at[0];
    return tuple->manual_partner || (shardy_text(tuple) && !sm_hlo_is(tuple, "parameter"));
}

sm_status sm_hlo_sharding_of(const sm_hlo_scope *scope, const sm_hlo_instruction *hlo,
                             const sm_sharding **out, sm_error *err)
{
    const sm_bytes *text = shardy_text(hlo);
    *out = NULL;
    if (text)
        return sm_hlo_parse_shardy(scope, *text, out, err) == SM_OK
                   ? SM_OK
                   : wrap_attribute_error(&hlo->origin, "xla.sdy.sharding", err);
    /* Within Shardy's manual regions, sharding= leaves out the manual axes. Only a spelling with a
     * mesh lets them be put back. */
    bool incomplete = scope->all_manual || (scope->shardy.manual_axes.count && !scope->region_mesh);
    *out = incomplete || repeats_its_tuple(hlo) ? NULL : hlo->sharding;
    return SM_OK;
}

sm_status sm_hlo_leaf_sharding(const sm_sharding *sharding, int leaf, int count,
                               const sm_origin *origin, const sm_sharding **out, sm_error *err)
{
    if (sharding && sharding->kind == SM_SHARDING_TUPLE) {
        /* One maximal sharding stands for a whole op, however many results it has. */
        bool for_all =
            sharding->element_count == 1 && sharding->elements[0]->kind == SM_SHARDING_MAXIMAL;
        if (!for_all && sharding->element_count != count)
            return sm_fail_at(err, SM_BAD_INPUT, origin,
                              "its sharding is a tuple of %d, but it has %d value%s",
                              sharding->element_count, count, count == 1 ? "" : "s");
        sharding = sharding->elements[for_all ? 0 : leaf];
    }
    bool silent = sharding && sharding->kind == SM_SHARDING_UNKNOWN && !sharding->in_group;
    *out = silent ? NULL : sharding;
    return SM_OK;
}

/* The instruction's own sharding for one leaf, with its unspecified dimensions open and with the
 * manual axes around it. */
static sm_status own_leaf_sharding(const sm_hlo_context *ctx, int leaf, const sm_sharding **out,
                                   sm_error *err)
{
    const sm_hlo_instruction *hlo = ctx->hlo;
    SM_TRY(sm_hlo_sharding_of(ctx->scope, hlo, out, err));
    SM_TRY(sm_hlo_leaf_sharding(*out, leaf, hlo->shape->leaf_count, ctx->emit.origin, out, err));
    if (!*out || shardy_text(hlo))
        return SM_OK;
    if (hlo->target)
        SM_TRY(sm_import_open_dims(&ctx->emit, hlo->config, out, err));
    const sm_hlo_scope *scope = ctx->scope;
    if (scope->region_mesh && ((*out)->named || (*out)->kind == SM_SHARDING_REPLICATED) &&
        sm_shardy_within(scope->module->arena, &scope->shardy, scope->region_mesh,
                         hlo->shape->leaves[leaf]->rank, out, err) != SM_OK)
        return wrap_attribute_error(ctx->emit.origin, "sharding", err);
    return SM_OK;
}

sm_status sm_hlo_annotate(sm_hlo_context *ctx, sm_error *err)
{
    const sm_hlo_scope *scope = ctx->scope;
    const sm_hlo_instruction *hlo = ctx->hlo;
    if (ctx->sharding_used || scope->in_function || (!hlo->sharding && !hlo->frontend.count) ||
        (scope->on_port && scope->on_port[hlo->position]))
        return SM_OK;
    for (int i = 0; i < hlo->shape->leaf_count; i++) {
        const sm_sharding *sharding = NULL;
        if (ctx->leaves[i])
            SM_TRY(own_leaf_sharding(ctx, i, &sharding, err));
        if (sharding)
            ctx->leaves[i] = sm_import_annotate(&ctx->emit, ctx->leaves[i], sharding);
    }
    return SM_OK;
}

/* Sharding and xla.sdy.FuncResultSharding give their operand, which sm_hlo_annotate then wraps. */
static sm_status import_mark(sm_hlo_context *ctx, sm_error *err)
{
    return sm_hlo_give(ctx, sm_hlo_operands(ctx), err);
}

static sm_status import_propagation_barrier(sm_hlo_context *ctx, sm_error *err)
{
    sm_graph_warn(ctx->emit.graph, ctx->emit.origin,
                  "shardings propagate both ways through this propagation barrier");
    return import_mark(ctx, err);
}

static sm_status import_sharding_group(sm_hlo_context *ctx, sm_error *err)
{
    static const char key[] = "xla.sdy.sharding_group_id";
    const sm_hlo_instruction *hlo = ctx->hlo;
    sm_values members = sm_hlo_operands(ctx);
    if (!sm_hlo_lookup(&hlo->frontend, key))
        return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin, "it lacks the attribute %s", key);
    for (int i = 0; i < members.count && !ctx->scope->in_function; i++)
        sm_import_join_group(ctx->emit.graph->arena, members.at[i],
                             sm_hlo_lookup_integer(&hlo->frontend, key));
    ctx->sharding_used = true;
    return sm_hlo_give(ctx, hlo->shape && hlo->shape->leaf_count ? members : (sm_values){0}, err);
}

/* The sharding of the global side of a boundary, where no attribute lists it. */
static sm_status global_sharding(const sm_hlo_context *ctx, sm_op op, int leaf,
                                 const sm_value *value, const sm_sharding **out, sm_error *err)
{
    if (op == SM_OP_TO_GLOBAL)
        return own_leaf_sharding(ctx, leaf, out, err);
    *out = value->sharding;
    if (*out || ctx->hlo->operands.count != 1)
        return SM_OK;
    SM_TRY(sm_hlo_sharding_of(ctx->scope, ctx->hlo->operands.at[0], out, err));
    return sm_hlo_leaf_sharding(*out, leaf, ctx->hlo->shape->leaf_count, ctx->emit.origin, out,
                                err);
}

/* Takes each operand across the boundary of a manual region. `listed` and `axes` may be NULL. */
static sm_status cross_boundary(sm_hlo_context *ctx, sm_op op, const sm_sharding *listed,
                                const sm_names *axes, sm_error *err)
{
    const sm_shape *declared;
    int count;
    SM_TRY(sm_hlo_declared(ctx, &declared, &count, err));
    sm_values values = sm_hlo_operands(ctx);
    if (values.count != count)
        return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin, "%s has %d operands for %d results",
                          ctx->hlo->target, values.count, count);
    const sm_hlo_shape *shape = ctx->hlo->shape;
    for (int leaf = 0, i = 0; leaf < shape->leaf_count; leaf++) {
        if (!shape->leaves[leaf])
            continue;
        const sm_sharding *boundary;
        SM_TRY(listed ? sm_hlo_leaf_sharding(listed, leaf, shape->leaf_count, ctx->emit.origin,
                                             &boundary, err)
                      : global_sharding(ctx, op, leaf, values.at[i], &boundary, err));
        sm_shape sides[] = {values.at[i]->shape, declared[i]};
        if (listed && axes)
            SM_TRY(sm_import_manual_shapes(&ctx->emit, boundary, *axes,
                                           &sides[op == SM_OP_TO_GLOBAL],
                                           &sides[op == SM_OP_TO_LOCAL], err));
        SM_TRY(sm_import_boundary(&ctx->emit, op, values.at[i], &declared[i], boundary,
                                  &values.at[i], err));
        i++;
    }
    return sm_hlo_give(ctx, values, err);
}

/* Imports SPMDFullToShardShape, whose own sharding is that of the local side. */
static sm_status import_full_to_shard(sm_hlo_context *ctx, sm_error *err)
{
    return cross_boundary(ctx, SM_OP_TO_LOCAL, NULL, NULL, err);
}

static sm_status import_shard_to_full(sm_hlo_context *ctx, sm_error *err)
{
    ctx->sharding_used = true;
    return cross_boundary(ctx, SM_OP_TO_GLOBAL, NULL, NULL, err);
}

/* Shardy puts a region's attributes on the custom calls around its body, or else on the call. */
static const sm_bytes *region_attribute(const sm_hlo_instruction *hlo, const char *key)
{
    const sm_bytes *text = sm_hlo_lookup(&hlo->frontend, key);
    return text || !hlo->manual_partner ? text : sm_hlo_lookup(&hlo->manual_partner->frontend, key);
}

static sm_status import_shardy_boundary(sm_hlo_context *ctx, sm_error *err)
{
    bool enters = sm_hlo_calls(ctx->hlo, "xla.sdy.GlobalToLocalShape");
    const char *key = enters ? "xla.sdy.in_shardings" : "xla.sdy.out_shardings";
    const sm_bytes *text = region_attribute(ctx->hlo, key);
    const sm_sharding *shardings = NULL;
    if (text && sm_hlo_parse_shardy(ctx->scope, *text, &shardings, err) != SM_OK)
        return wrap_attribute_error(ctx->emit.origin, key, err);
    ctx->sharding_used = true;
    sm_names axes = {0};
    text = region_attribute(ctx->hlo, "xla.sdy.manual_axes");
    sm_scanner s = sm_scan(ctx->scratch, NULL, text ? *text : sm_bytes_of("{}"));
    if (sm_shardy_scan_manual_axes(&s, &axes, err) != SM_OK)
        return wrap_attribute_error(ctx->emit.origin, "xla.sdy.manual_axes", err);
    return cross_boundary(ctx, enters ? SM_OP_TO_LOCAL : SM_OP_TO_GLOBAL, shardings,
                          text ? &axes : NULL, err);
}

/* A part of `sharding` that tells a region's manual axes, or NULL. */
static const sm_sharding *with_manual_axes(const sm_sharding *sharding)
{
    if (!sharding || sharding->named || sharding->kind == SM_SHARDING_MANUAL)
        return sharding;
    for (int i = 0; i < sharding->element_count; i++)
        if (with_manual_axes(sharding->elements[i]))
            return sharding->elements[i];
    return NULL;
}

/* The sharding of a value that leaves or enters the body of a manual region. NULL if the call is
 * not of such a body. */
static const sm_sharding *local_sharding(const sm_hlo_instruction *call)
{
    const sm_hlo_instruction *partner = call->manual_partner;
    const sm_sharding *own = partner ? with_manual_axes(call->sharding) : NULL;
    if (own || !partner || !sm_hlo_calls(partner, "xla.sdy.GlobalToLocalShape"))
        return own;
    return with_manual_axes(partner->sharding);
}

static void add_axes_of(const sm_sharding *local, sm_hlo_scope *scope)
{
    const sm_named_sharding *named = local->named;
    scope->all_manual |= !named;
    if (!named)
        return;
    scope->region_mesh = named->mesh;
    for (int i = 0; i < named->manual.count; i++)
        SM_PUSH(scope->module->arena, scope->shardy.manual_axes,
                named->mesh->axes[named->manual.at[i].axis].name);
}

sm_status sm_hlo_enter_manual_region(const sm_hlo_context *ctx, sm_hlo_scope *scope, sm_error *err)
{
    static const char key[] = "xla.sdy.manual_axes";
    const sm_bytes *text = region_attribute(ctx->hlo, key);
    const sm_sharding *local = local_sharding(ctx->hlo);
    if (!text && !local)
        return SM_OK;
    sm_arena *arena = scope->module->arena;
    sm_names *axes = &scope->shardy.manual_axes;
    axes->at = SM_COPY(arena, axes->at, axes->count); /* the caller keeps its own list */
    axes->capacity = axes->count;
    scope->shardy_cache = SM_NEW(ctx->scratch, sm_map, 1);
    scope->shardy_cache->arena = ctx->scratch;
    if (!text) {
        add_axes_of(local, scope);
        return SM_OK;
    }
    sm_scanner s = sm_scan(arena, NULL, *text);
    return sm_shardy_scan_manual_axes(&s, axes, err) == SM_OK
               ? SM_OK
               : wrap_attribute_error(ctx->emit.origin, key, err);
}

static const struct {
    const char *target;
    sm_hlo_handler *import;
} annotations[] = {
    {"Sharding", import_mark},
    {"SPMDFullToShardShape", import_full_to_shard},
    {"SPMDShardToFullShape", import_shard_to_full},
    {"xla.sdy.FuncResultSharding", import_mark},
    {"xla.sdy.GlobalToLocalShape", import_shardy_boundary},
    {"xla.sdy.LocalToGlobalShape", import_shardy_boundary},
    {"xla.sdy.ShardingGroup", import_sharding_group},
    {"xla.sdy.PropagationBarrier", import_propagation_barrier},
};

/* The layouts of the shapes, or NULL unless there is a shape for each of `wanted` arrays. */
static const sm_ints *layouts_of(sm_arena *arena, const sm_hlo_shape *const *shapes, int count,
                                 int wanted)
{
    sm_ints *layouts = count == wanted ? SM_NEW(arena, sm_ints, count) : NULL;
    for (int i = 0; layouts && i < count; i++)
        layouts[i] = shapes[i]->layout;
    return layouts;
}

/* As in XLA, the layouts of the results count only if the operands have layouts too. */
static void read_layouts(const sm_hlo_context *ctx, sm_custom_call *call)
{
    const sm_hlo_instruction *hlo = ctx->hlo;
    bool is_tuple = hlo->shape->is_tuple;
    call->operand_layouts = layouts_of(ctx->scratch, hlo->operand_layouts.at,
                                       hlo->operand_layouts.count, call->operands.count);
    if (call->operand_layouts)
        call->result_layouts =
            layouts_of(ctx->scratch, is_tuple ? hlo->shape->elements : &hlo->shape,
                       is_tuple ? hlo->shape->element_count : 1, call->result_count);
}

sm_status sm_hlo_import_custom_call(sm_hlo_context *ctx, sm_error *err)
{
    const sm_hlo_instruction *hlo = ctx->hlo;
    if (!hlo->target)
        return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin,
                          "custom-call needs the attribute custom_call_target");
    for (int i = 0; i < SM_COUNT(annotations); i++)
        if (!strcmp(hlo->target, annotations[i].target))
            return annotations[i].import(ctx, err);
    sm_custom_call call = {.target = hlo->target,
                           .config = hlo->config,
                           .operands = sm_hlo_operands(ctx),
                           .batch_rank = sm_hlo_lookup_integer(&hlo->frontend, "num_batch_dims"),
                           .has_side_effect = sm_hlo_int(hlo, SM_HLO_SIDE_EFFECT)};
    const sm_bytes *memory = sm_hlo_lookup(&hlo->frontend, "_xla_buffer_placement");
    call.memory = memory ? *memory : (sm_bytes){0};
    const sm_bytes *rule = sm_hlo_lookup(&hlo->frontend, "xla.sdy.sharding_rule");
    call.sharding_rule = rule ? *rule : (sm_bytes){0};
    SM_TRY(sm_hlo_declared(ctx, &call.shapes, &call.result_count, err));
    read_layouts(ctx, &call);
    if (hlo->callees.count == 1 && sm_import_takes_function(hlo->target))
        SM_TRY(sm_hlo_import_function(ctx, hlo->callees.at[0], &call.function, err));
    sm_value **results = SM_NEW(ctx->scratch, sm_value *, call.result_count);
    SM_TRY(sm_import_custom_call(&ctx->emit, &call, results, err));
    return sm_hlo_give(ctx, (sm_values){results, call.result_count, call.result_count}, err);
}
