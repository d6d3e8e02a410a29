/* The table of inference rules, and what is checked for every op. */
#include "ir/infer/infer.h"

static const struct {
    sm_infer_rule *infer;
    int region_count;
    int least_operands; /* the fewest operands of a variadic op */
} rules[SM_OP_COUNT] = {
    [SM_OP_CONSTANT] = {sm_infer_constant, 0, 0},
    [SM_OP_IOTA] = {sm_infer_iota, 0, 0},
    [SM_OP_BROADCAST] = {sm_infer_broadcast, 0, 0},
    [SM_OP_RESHAPE] = {sm_infer_reshape, 0, 0},
    [SM_OP_TRANSPOSE] = {sm_infer_transpose, 0, 0},
    [SM_OP_REVERSE] = {sm_infer_reverse, 0, 0},
    [SM_OP_SLICE] = {sm_infer_slice, 0, 0},
    [SM_OP_PAD] = {sm_infer_pad, 0, 0},
    [SM_OP_CONCATENATE] = {sm_infer_concatenate, 0, 1},
    [SM_OP_REPACK] = {sm_infer_repack, 0, 0},
    [SM_OP_DYNAMIC_SLICE] = {sm_infer_dynamic_slice, 0, 1},
    [SM_OP_DYNAMIC_UPDATE] = {sm_infer_dynamic_update, 0, 2},
    [SM_OP_GATHER] = {sm_infer_gather, 0, 0},
    [SM_OP_SCATTER] = {sm_infer_scatter, 1, 3},
    [SM_OP_DOT] = {sm_infer_dot, 0, 0},
    [SM_OP_RAGGED_DOT] = {sm_infer_ragged_dot, 0, 0},
    [SM_OP_CONVOLUTION] = {sm_infer_convolution, 0, 0},
    [SM_OP_REDUCE] = {sm_infer_reduce, 1, 2},
    [SM_OP_REDUCE_WINDOW] = {sm_infer_reduce_window, 1, 2},
    [SM_OP_CUMULATIVE] = {sm_infer_cumulative, 1, 2},
    [SM_OP_SELECT_AND_SCATTER] = {sm_infer_select_and_scatter, 2, 0},
    [SM_OP_SORT] = {sm_infer_sort, 1, 1},
    [SM_OP_TOP_K] = {sm_infer_top_k, 0, 1},
    [SM_OP_FFT] = {sm_infer_fft, 0, 0},
    [SM_OP_CHOLESKY] = {sm_infer_cholesky, 0, 0},
    [SM_OP_TRIANGULAR_SOLVE] = {sm_infer_triangular_solve, 0, 0},
    [SM_OP_RNG_BITS] = {sm_infer_rng_bits, 0, 0},
    [SM_OP_CUSTOM_CALL] = {sm_infer_custom_call, 0, 0},
    [SM_OP_WHILE] = {sm_infer_while, 2, 0},
    [SM_OP_CONDITIONAL] = {sm_infer_conditional, SM_VARIADIC, 0},
    [SM_OP_BARRIER] = {sm_infer_barrier, 0, 0},
    [SM_OP_RELOCATE] = {sm_infer_barrier, 0, 0},
    [SM_OP_CONSTRAIN] = {sm_infer_constrain, 0, 0},
    [SM_OP_TO_LOCAL] = {sm_infer_boundary, 0, 0},
    [SM_OP_TO_GLOBAL] = {sm_infer_boundary, 0, 0},
    [SM_OP_PARTITION_ID] = {sm_infer_id, 0, 0},
    [SM_OP_REPLICA_ID] = {sm_infer_id, 0, 0},
    [SM_OP_ALL_REDUCE] = {sm_infer_all_reduce, 1, 0},
    [SM_OP_ALL_GATHER] = {sm_infer_all_gather, 0, 0},
    [SM_OP_REDUCE_SCATTER] = {sm_infer_reduce_scatter, 1, 0},
    [SM_OP_ALL_TO_ALL] = {sm_infer_all_to_all, 0, 0},
    [SM_OP_RAGGED_ALL_TO_ALL] = {sm_infer_ragged_all_to_all, 0, 0},
    [SM_OP_COLLECTIVE_PERMUTE] = {sm_infer_collective_permute, 0, 0},
    [SM_OP_COLLECTIVE_BROADCAST] = {sm_infer_collective_broadcast, 0, 0},
    [SM_OP_SIZE] = {sm_infer_size, 0, 0},
    [SM_OP_UNIQUE] = {sm_infer_unique, 0, 0},
    [SM_OP_WHERE] = {sm_infer_where, 0, 0},
    [SM_OP_SIZED_IOTA] = {sm_infer_sized_iota, 0, 0},
    [SM_OP_SIZED_BROADCAST] = {sm_infer_sized_broadcast, 0, 0},
    [SM_OP_SIZED_RESHAPE] = {sm_infer_sized_reshape, 0, 0},
    [SM_OP_SIZED_SLICE] = {sm_infer_sized_slice, 0, 0},
    [SM_OP_PRINT] = {sm_infer_message, 0, 0},
    [SM_OP_CHECK] = {sm_infer_message, 0, 1},
    [SM_OP_RUN_NUMBER] = {sm_infer_run_number, 0, 0},
};

static const unsigned kind_sets[] = {
    [SM_KIND_PRED] = SM_ON_PRED,        [SM_KIND_SIGNED] = SM_ON_INTEGER,
    [SM_KIND_UNSIGNED] = SM_ON_INTEGER, [SM_KIND_REAL] = SM_ON_REAL,
    [SM_KIND_COMPLEX] = SM_ON_COMPLEX,
};

static sm_status check_signature(sm_inference *in)
{
    const sm_node *node = &in->node;
    const sm_op_info *info = sm_op_describe(node->op);
    SM_REQUIRE(in, !info->plan_only, "%s cannot appear in a program", info->name);
    int least = rules[node->op].least_operands, regions = rules[node->op].region_count;
    SM_REQUIRE(in, node->operand_count >= least, "%s needs at least %d operand%s, but has %d",
               info->name, least, least == 1 ? "" : "s", node->operand_count);
    SM_REQUIRE(in, info->operand_count == SM_VARIADIC || node->operand_count == info->operand_count,
               "%s needs %d operand%s, but has %d", info->name, info->operand_count,
               info->operand_count == 1 ? "" : "s", node->operand_count);
    SM_REQUIRE(in, regions == SM_VARIADIC || node->region_count == regions,
               "%s needs %d computation%s, but has %d", info->name, regions,
               regions == 1 ? "" : "s", node->region_count);
    if (node->operand_count) {
        const sm_shape *last = sm_operand_shape(in, node->operand_count - 1);
        SM_REQUIRE(in, info->kinds & kind_sets[sm_type_kind(last->type)],
                   "%s cannot take %s as operand %d", info->name, sm_shape_text(last).text,
                   node->operand_count - 1);
    }
    return SM_OK;
}

static sm_status check_valid(sm_inference *in, const sm_shape *shapes, int count)
{
    for (int i = 0; i < count; i++)
        SM_REQUIRE(in, sm_shape_is_valid(&shapes[i]),
                   "the result has a negative size or " SM_TOO_MANY_ELEMENTS);
    return SM_OK;
}

static sm_status reconcile(sm_inference *in, int declared_count)
{
    const char *name = sm_op_name(in->node.op);
    int count = in->node.result_count;
    SM_REQUIRE(in, count == declared_count, "%s gives %d result%s here, but is declared with %d",
               name, count, count == 1 ? "" : "s", declared_count);
    for (int i = 0; i < count; i++) {
        SM_REQUIRE(in, sm_shapes_agree(&in->results[i], &in->declared[i]),
                   "%s gives %s here, but is declared as %s", name,
                   sm_shape_text(&in->results[i]).text, sm_shape_text(&in->declared[i]).text);
        sm_shape_refine(&in->results[i], &in->declared[i]);
    }
    return check_valid(in, in->results, count);
}

static void start(sm_inference *in, const sm_node *model)
{
    in->node = *model;
    in->node.attrs = in->attrs;
    in->node.attr_count = 0;
    /* The attributes are added in reverse, so that the first of two with one key wins. */
    for (int i = model->attr_count - 1; i >= 0; i--)
        sm_infer_put_attr(in, model->attrs[i]);
    in->declared_count = model->result_count;
    sm_infer_set_result_count(in, 1);
    in->results[0] = model->operand_count ? *sm_operand_shape(in, 0) : (sm_shape){0};
}

sm_status sm_infer(sm_inference *in, sm_arena *arena, const sm_node *model,
                   const sm_shape *declared, sm_error *err)
{
    in->arena = arena;
    in->declared = declared;
    in->err = err;
    start(in, model);
    SM_TRY(check_signature(in));
    if (declared)
        SM_TRY(check_valid(in, declared, model->result_count));
    bool elementwise = sm_op_describe(model->op)->elementwise;
    SM_TRY(elementwise ? sm_infer_elementwise(in) : rules[model->op].infer(in));
    SM_TRY(check_valid(in, in->results, in->node.result_count));
    return declared ? reconcile(in, model->result_count) : SM_OK;
}
