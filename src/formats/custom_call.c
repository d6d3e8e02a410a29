/* Imports custom calls other than sharding annotations. */
#include "formats/import.h"

#include <stdlib.h>
#include <string.h>

#include "base/text/strbuf.h"
#include "formats/calls/sharding_rule.h"
#include "formats/expand.h"

typedef sm_status importer(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                           sm_error *err);

static sm_status keep_as_call(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                              sm_error *err)
{
    sm_bytes config = {sm_copy_text(e->graph->arena, call->config.data, call->config.size),
                       call->config.size};
    sm_attr attrs[2] = {{SM_ATTR_BATCH_RANK, {&call->batch_rank, 1}}};
    const bool has_rule = call->sharding_rule.size && call->result_count && !call->has_side_effect;
    if (has_rule)
        SM_TRY(sm_read_call_rule(e, call, attrs, err));
    sm_node model = {.op = SM_OP_CUSTOM_CALL,
                     .operands = call->operands.at,
                     .operand_count = call->operands.count,
                     .result_count = call->result_count,
                     .attrs = attrs,
                     .attr_count = has_rule ? 2 : call->batch_rank != 0,
                     .target = call->target,
                     .config = config,
                     .has_side_effect = call->has_side_effect};
    return sm_import_node(e, model, call->shapes, results, err);
}

/* Keeps a call that works on each matrix in the last two dimensions of its first operand. The other
 * dimensions become its batch. */
static sm_status keep_as_matrix_call(const sm_emitter *e, const sm_custom_call *call,
                                     sm_value **results, sm_error *err)
{
    sm_custom_call batched = *call;
    batched.sharding_rule.size = 0;
    if (call->operands.count)
        batched.batch_rank = sm_max(call->operands.at[0]->shape.rank - 2, 0);
    return keep_as_call(e, &batched, results, err);
}

/* Writes the dimensions of `layout` from major to minor. A NULL layout means LAPACK's, in which
 * each matrix of a batch is column-major. Returns false if the layout is not a permutation. */
static bool find_order(const sm_ints *layout, int rank, int64_t batch_rank, int64_t *order)
{
    uint32_t seen = 0;
    for (int d = 0; d < rank; d++) {
        bool swapped = rank - batch_rank == 2 && d >= batch_rank;
        order[d] = swapped ? 2 * rank - 3 - d : d;
        if (layout && layout->count)
            order[d] = layout->count == rank ? layout->at[rank - 1 - d] : -1;
        if (order[d] < 0 || order[d] >= rank || seen >> order[d] & 1)
            return false;
        seen |= 1U << order[d];
    }
    return true;
}

/* Writes `*x` to memory in one layout and reads it back in another. */
static sm_status reread(const sm_emitter *e, const sm_ints *written, const sm_ints *read,
                        int64_t batch_rank, sm_value **x, sm_error *err)
{
    const sm_shape *shape = &(*x)->shape;
    int64_t from[SM_MAX_RANK], to[SM_MAX_RANK], back[SM_MAX_RANK];
    if (!find_order(written, shape->rank, batch_rank, from) ||
        !find_order(read, shape->rank, batch_rank, to))
        return sm_fail_at(err, SM_BAD_INPUT, e->origin, "a layout does not fit %s",
                          sm_shape_text(shape).text);
    if (!memcmp(from, to, (size_t)shape->rank * sizeof *from) || !sm_shape_is_static(shape))
        return SM_OK;
    sm_shape stored = *shape;
    for (int d = 0; d < shape->rank; d++) {
        stored.dim[d] = shape->dim[to[d]];
        back[to[d]] = d;
    }
    sm_value *memory =
        sm_emit_reshape(e, sm_emit_transpose(e, *x, (sm_ints){from, shape->rank}), &stored);
    *x = sm_emit_transpose(e, memory, (sm_ints){back, shape->rank});
    return SM_OK;
}

/* LAPACK sees only memory, so a layout other than its own changes which matrix it works on. */
static sm_status call_lapack(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                             sm_error *err)
{
    sm_custom_call seen = *call;
    seen.sharding_rule.size =
        0; /* the partitioner knows more of these calls than their rules say */
    seen.operands.at = SM_COPY(e->graph->arena, call->operands.at, call->operands.count);
    int64_t batch_rank = 0;
    for (int i = 0; i < call->operands.count; i++)
        batch_rank = sm_max(batch_rank, call->operands.at[i]->shape.rank - 2);
    for (int i = 0; call->operand_layouts && i < call->operands.count; i++)
        SM_TRY(reread(e, &call->operand_layouts[i], NULL, batch_rank, &seen.operands.at[i], err));
    SM_TRY(keep_as_call(e, &seen, results, err));
    for (int i = 0; call->result_layouts && i < call->result_count; i++)
        SM_TRY(reread(e, NULL, &call->result_layouts[i], batch_rank, &results[i], err));
    return SM_OK;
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

static sm_status relocate(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                          sm_error *err)
{
    SM_TRY(pass_through(e, call, results, err));
    bool to_host = !strcmp(call->target, "MoveToHost") ||
                   (call->memory.size && memmem(call->memory.data, call->memory.size, "host", 4));
    for (int i = 0; i < call->result_count; i++) {
        sm_node model = {.op = SM_OP_RELOCATE,
                         .operands = &call->operands.at[i],
                         .operand_count = 1,
                         .result_count = 1,
                         .attrs = &(sm_attr){SM_ATTR_TO_HOST, SM_INTS(to_host)},
                         .attr_count = 1};
        SM_TRY(sm_import_node(e, model, NULL, &results[i], err));
    }
    return SM_OK;
}

/* The result of jax.lax.empty may hold anything, so zeros serve. */
static sm_status allocate(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                          sm_error *err)
{
    if (call->operands.count || call->result_count != 1 || !sm_shape_is_static(call->shapes))
        return keep_as_call(e, call, results, err);
    results[0] = sm_emit_splat(e, call->shapes, 0);
    return SM_OK;
}

/* When JAX lowers for the CPU, lgamma and digamma become custom calls. */
static sm_status gamma_function(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                                sm_error *err)
{
    sm_node model = {.op = strstr(call->target, "digamma") ? SM_OP_DIGAMMA : SM_OP_LGAMMA,
                     .operands = call->operands.at,
                     .operand_count = call->operands.count,
                     .result_count = call->result_count};
    return sm_import_node(e, model, call->shapes, results, err);
}

static sm_status skip_inspection(const sm_emitter *e, const sm_custom_call *call,
                                 sm_value **results, sm_error *err)
{
    sm_graph_warn(e->graph, e->origin,
                  "this debug print of a sharding is skipped; plan shows shardings");
    return pass_through(e, call, results, err);
}

/* dce_sink only keeps XLA from dropping its operands. */
static sm_status give_nothing(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                              sm_error *err)
{
    return call->result_count ? keep_as_call(e, call, results, err) : SM_OK;
}

static sm_status sparse_product(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                                sm_error *err)
{
    if (call->result_count != 1)
        return sm_fail_at(err, SM_BAD_INPUT, e->origin, "%s gives one result", call->target);
    return sm_expand_sparse_product(e, call->operands, results, err);
}

/* The TopK call, whose k is the last size of its results. */
static sm_status top_k(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                       sm_error *err)
{
    int64_t k =
        call->result_count && call->shapes->rank ? call->shapes->dim[call->shapes->rank - 1] : 0;
    const sm_attr attrs[] = {{SM_ATTR_K, SM_INTS(k)}, {SM_ATTR_LARGEST, SM_INTS(true)}};
    sm_node model = {.op = SM_OP_TOP_K,
                     .operands = call->operands.at,
                     .operand_count = call->operands.count,
                     .result_count = call->result_count,
                     .attrs = attrs,
                     .attr_count = SM_COUNT(attrs)};
    return sm_import_node(e, model, call->shapes, results, err);
}

/* (condition, numbers...). The message has {0} for the first number, and so on. */
static sm_status assert_shapes(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                               sm_error *err)
{
    (void)results;
    if (!call->operands.count || call->result_count)
        return sm_fail_at(err, SM_BAD_INPUT, e->origin, "%s takes a condition and gives nothing",
                          call->target);
    sm_arena *arena = e->graph->arena;
    sm_strbuf text = {.arena = arena};
    sm_values shown = {0};
    SM_PUSH(arena, shown, call->operands.at[0]);
    for (const char *at = call->message ? call->message : ""; *at; at++) {
        char *end = NULL;
        long number = *at == '{' ? strtol(at + 1, &end, 10) : -1;
        bool is_mark =
            end && end > at + 1 && *end == '}' && number >= 0 && number < call->operands.count - 1;
        sm_strbuf_append(&text, is_mark ? SM_OPERAND_MARK : at, 1);
        if (is_mark) {
            SM_PUSH(arena, shown, call->operands.at[number + 1]);
            at = end;
        }
    }
    return sm_import_message(
        e, SM_OP_CHECK, text.size ? text.data : "an assertion about shapes failed", shown, err);
}

/* The integer after `key` in a config that is JSON or an MLIR dictionary, or -1. */
static int64_t config_integer(sm_bytes config, const char *key)
{
    const char *found = config.size ? memmem(config.data, config.size, key, strlen(key)) : NULL;
    if (!found)
        return -1;
    found += strlen(key);
    sm_scanner s = sm_scan(NULL, NULL, (sm_bytes){found, config.data + config.size - found});
    sm_scan_accept(&s, "\"");
    int64_t value;
    sm_error ignored;
    bool assigns = sm_scan_accept(&s, ":") || sm_scan_accept(&s, "=");
    return assigns && sm_scan_integer(&s, &value, &ignored) == SM_OK ? value : -1;
}

/* Older HLO text leaves out the config, but the dimension shows in the shapes. */
static int64_t reduced_dimension(const sm_custom_call *call)
{
    for (int d = 0; call->result_count && call->operands.count && d < call->shapes->rank; d++)
        if (call->shapes->dim[d] != call->operands.at[0]->shape.dim[d])
            return d;
    return config_integer(call->config, "reduction_dim");
}

static bool top_k_fits(const sm_custom_call *call, int64_t dimension)
{
    if (!call->function || !call->result_count || call->operands.count != 2 * call->result_count)
        return false;
    for (int i = 0; i < call->result_count; i++) {
        sm_shape shape = call->operands.at[i]->shape;
        if (dimension < 0 || dimension >= shape.rank)
            return false;
        shape.dim[dimension] = call->shapes->dim[dimension];
        if (!sm_shape_equal(&shape, &call->shapes[i]))
            return false;
    }
    return true;
}

/* An approximate top-k of (xs..., initial values...) asks for some of the best elements, so the
 * exact top k are a valid answer. */
static sm_status exact_top_k(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                             sm_error *err)
{
    int64_t dimension = reduced_dimension(call);
    if (!top_k_fits(call, dimension))
        return sm_fail_at(err, SM_BAD_INPUT, e->origin,
                          "%s needs a comparator, a reduction_dim, and for each result an operand "
                          "at least as long and an initial value",
                          call->target);
    sm_sort_start sort = {{call->operands.at, call->result_count, call->result_count},
                          call->function,
                          dimension,
                          call->shapes->dim[dimension]};
    return sm_expand_sort_start(e, &sort, results, err);
}

static const struct {
    const char *target;
    importer *import;
} importers[] = {
    /* Calls that say where, or in which layout, a value is stored. */
    {"annotate_device_placement", relocate},
    {"LayoutConstraint", pass_through},
    {"MoveToHost", relocate},
    {"MoveToDevice", relocate},

    {"AllocateBuffer", allocate},
    {"ApproxTopK", exact_top_k},
    {"PartialReduce", exact_top_k},
    {"cpu_digamma_ffi", gamma_function},
    {"cpu_lgamma_ffi", gamma_function},
    {"InspectSharding", skip_inspection},
    {"TopK", top_k},
    {"cpu_csr_sparse_dense_ffi", sparse_product},
    {"tridiagonal_solve_perturbed_ffi", call_lapack},
    {"dce_sink", give_nothing},
    {"ShardBarrierFrom", pass_through},
    {"ShardBarrierTo", pass_through},
    {"shape_assertion", assert_shapes},

    {"LuDecomposition", keep_as_matrix_call},
    {"Qr", keep_as_matrix_call},
    {"Eigh", keep_as_matrix_call},
    {"ProductOfElementaryHouseholderReflectors", keep_as_matrix_call},
};

static importer *find_importer(const char *target)
{
    for (int i = 0; i < SM_COUNT(importers); i++)
        if (!strcmp(target, importers[i].target))
            return importers[i].import;
    return !strncmp(target, "lapack_", strlen("lapack_")) ? call_lapack : keep_as_call;
}

bool sm_import_takes_function(const char *target)
{
    return find_importer(target) == exact_top_k;
}

sm_status sm_import_custom_call(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                                sm_error *err)
{
    return find_importer(call->target)(e, call, results, err);
}
