/* Imports the HLO ops that the graph has too. */
#include "formats/hlo/importer.h"

#include <string.h>

#include "formats/expand.h"
#include "ir/builder.h"

_Static_assert(SM_ATTR_TO_HOST < 64, "the attributes that HLO has fit one word");

#define A(key) ((uint64_t)1 << SM_ATTR_##key)
#define WINDOW                                                                     \
    (A(WINDOW_SIZES) | A(STRIDES) | A(PAD_LOW) | A(PAD_HIGH) | A(BASE_DILATIONS) | \
     A(WINDOW_DILATIONS))
#define INDEXING                                                                                  \
    (A(WINDOW_DIMS) | A(COLLAPSED_DIMS) | A(INDEX_MAP) | A(INDEX_VECTOR_DIM) | A(OPERAND_BATCH) | \
     A(INDICES_BATCH))
#define PRODUCT \
    (A(LHS_BATCH) | A(RHS_BATCH) | A(LHS_CONTRACTING) | A(RHS_CONTRACTING) | A(PRECISION))
#define GROUPED (A(GROUPS) | A(GROUP_SIZE) | A(GROUP_MODE))

/* Each op's attributes and scalar functions. An op that is not listed has neither. */
static const struct {
    uint64_t attrs;
    int functions;
} forms[SM_OP_COUNT] = {
    [SM_OP_REDUCE_PRECISION] = {A(EXPONENT_BITS) | A(MANTISSA_BITS), 0},
    [SM_OP_COMPARE] = {A(DIRECTION) | A(TOTAL_ORDER), 0},
    [SM_OP_IOTA] = {A(DIMENSION), 0},
    [SM_OP_BROADCAST] = {A(DIMENSIONS), 0},
    [SM_OP_TRANSPOSE] = {A(DIMENSIONS), 0},
    [SM_OP_REVERSE] = {A(DIMENSIONS), 0},
    [SM_OP_SLICE] = {A(STARTS) | A(LIMITS) | A(STRIDES), 0},
    [SM_OP_PAD] = {A(PAD_LOW) | A(PAD_HIGH) | A(PAD_INTERIOR), 0},
    [SM_OP_CONCATENATE] = {A(DIMENSION), 0},
    [SM_OP_DYNAMIC_SLICE] = {A(SLICE_SIZES), 0},
    [SM_OP_GATHER] = {INDEXING | A(SLICE_SIZES), 0},
    [SM_OP_SCATTER] = {INDEXING, 1},
    [SM_OP_DOT] = {PRODUCT, 0},
    [SM_OP_RAGGED_DOT] = {PRODUCT | A(LHS_RAGGED) | A(RHS_GROUP), 0},
    [SM_OP_CONVOLUTION] = {WINDOW | A(WINDOW_REVERSAL) | A(INPUT_DIMS) | A(KERNEL_DIMS) |
                               A(OUTPUT_DIMS) | A(FEATURE_GROUPS) | A(BATCH_GROUPS) | A(PRECISION),
                           0},
    [SM_OP_REDUCE] = {A(DIMENSIONS), 1},
    [SM_OP_REDUCE_WINDOW] = {WINDOW, 1},
    [SM_OP_SELECT_AND_SCATTER] = {WINDOW, 2},
    [SM_OP_SORT] = {A(DIMENSION), 1},
    [SM_OP_TOP_K] = {A(K) | A(LARGEST), 0},
    [SM_OP_FFT] = {A(FFT_TYPE) | A(FFT_LENGTHS), 0},
    [SM_OP_CHOLESKY] = {A(LOWER), 0},
    [SM_OP_TRIANGULAR_SOLVE] = {A(LEFT_SIDE) | A(LOWER) | A(UNIT_DIAGONAL) | A(TRANSPOSE_A), 0},
    [SM_OP_RNG_BITS] = {A(RNG_ALGORITHM), 0},
    [SM_OP_ALL_REDUCE] = {GROUPED, 1},
    [SM_OP_ALL_GATHER] = {GROUPED | A(DIMENSION), 0},
    [SM_OP_REDUCE_SCATTER] = {GROUPED | A(DIMENSION), 1},
    [SM_OP_ALL_TO_ALL] = {GROUPED | A(DIMENSION) | A(CONCAT_DIMENSION), 0},
    [SM_OP_COLLECTIVE_PERMUTE] = {GROUPED, 0},
    [SM_OP_COLLECTIVE_BROADCAST] = {GROUPED, 0},
};

/* Attributes of one number that HLO leaves out when they have their default value. */
static const uint64_t zero_by_default =
    A(EXPONENT_BITS) | A(MANTISSA_BITS) | A(DIRECTION) | A(INDEX_VECTOR_DIM) | A(K) | A(LARGEST) |
    A(FFT_TYPE) | A(LEFT_SIDE) | A(LOWER) | A(UNIT_DIAGONAL) | A(RNG_ALGORITHM);
static const uint64_t one_by_default = A(FEATURE_GROUPS) | A(BATCH_GROUPS) | A(TRANSPOSE_A);

/* The ops that the graph has and HLO lacks. */
static const sm_op not_in_hlo[] = {
    SM_OP_DIGAMMA,  SM_OP_LGAMMA,    SM_OP_REPACK, SM_OP_CUMULATIVE, SM_OP_CONSTRAIN,
    SM_OP_TO_LOCAL, SM_OP_TO_GLOBAL, SM_OP_PRINT,  SM_OP_CHECK,      SM_OP_RUN_NUMBER};

static sm_status find_op(const sm_hlo_context *ctx, sm_op *op, sm_error *err)
{
    bool is_dot = sm_hlo_is(ctx->hlo, "dot-general") || sm_hlo_is(ctx->hlo, "scaled-dot");
    const char *name = is_dot ? "dot" : ctx->hlo->opcode;
    bool known = sm_op_from_name(name, strlen(name), op) && !sm_op_describe(*op)->plan_only;
    for (int i = 0; known && i < SM_COUNT(not_in_hlo); i++)
        known = *op != not_in_hlo[i];
    if (known)
        return SM_OK;
    return sm_fail_at(err, SM_UNSUPPORTED, ctx->emit.origin,
                      "the op '%s' is unknown or not supported%s", name,
                      ctx->scope->module->is_scheduled
                          ? "; the module is compiled, so try XLA's *before_optimizations.txt dump"
                          : "");
}

/* A node being built. */
typedef struct {
    sm_node model;
    sm_attr attrs[SM_ATTR_COUNT];
    int64_t numbers[SM_ATTR_COUNT];
    sm_region *functions[2];
} draft;

static void add_number(draft *d, sm_attr_key key, int64_t value)
{
    d->numbers[key] = value;
    d->attrs[d->model.attr_count++] = (sm_attr){key, {&d->numbers[key], 1}};
}

static sm_status add_attr(const sm_hlo_context *ctx, draft *d, sm_attr_key key, sm_error *err)
{
    const sm_hlo_instruction *hlo = ctx->hlo;
    uint64_t bit = (uint64_t)1 << key;
    sm_ints list = sm_hlo_list(hlo, key);
    if (bit & (A(DIMENSION) | A(CONCAT_DIMENSION))) {
        list = sm_hlo_list(hlo, SM_ATTR_DIMENSIONS);
        if (list.count != 1)
            return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin,
                              "%s needs one entry in dimensions={...}, not %d", hlo->opcode,
                              list.count);
    }
    if (key == SM_ATTR_TOTAL_ORDER &&
        !(d->model.operand_count && sm_type_is_inexact(d->model.operands[0]->shape.type)))
        return SM_OK; /* integers have no other order */
    if (key == SM_ATTR_GROUP_MODE)
        add_number(d, key,
                   sm_groups_mode(d->model.op, sm_hlo_int(hlo, SM_HLO_CHANNEL) > 0,
                                  sm_hlo_int(hlo, SM_HLO_GLOBAL_IDS)));
    else if (key == SM_ATTR_PRECISION && d->numbers[key])
        add_number(d, key, d->numbers[key]);
    else if (list.count)
        d->attrs[d->model.attr_count++] = (sm_attr){key, list};
    else if (bit & (zero_by_default | one_by_default))
        add_number(d, key, (bit & one_by_default) != 0);
    return SM_OK;
}

static sm_status apply_scales(const sm_hlo_context *ctx, sm_values *operands, sm_error *err)
{
    sm_ints at = sm_hlo_is(ctx->hlo, "scaled-dot") ? SM_INTS(2, 3, 0, 0)
                                                   : sm_hlo_list(ctx->hlo, SM_HLO_BLOCK_SCALING);
    if (!at.count)
        return SM_OK;
    sm_block_scaling scaling = {{at.at[0], at.at[1]}, {at.at[2], at.at[3]}};
    return sm_expand_block_scaling(&ctx->emit, &scaling, operands, err);
}

/* Builds one node. `root` is the root of a broadcast that takes it as an operand, or NULL. */
static sm_status build(const sm_hlo_context *ctx, sm_op op, sm_values operands, sm_value *root,
                       const sm_shape *declared, int result_count, sm_values *out, sm_error *err)
{
    if (op == SM_OP_DOT || op == SM_OP_CONVOLUTION)
        SM_TRY(apply_scales(ctx, &operands, err));
    draft d;
    d.model = (sm_node){.op = op,
                        .origin = ctx->emit.origin,
                        .operands = operands.at,
                        .operand_count = operands.count,
                        .result_count = result_count,
                        .regions = d.functions,
                        .region_count = forms[op].functions,
                        .attrs = d.attrs};
    d.numbers[SM_ATTR_PRECISION] = 0;
    if (forms[op].attrs & A(PRECISION))
        SM_TRY(sm_expand_dot_algorithm(&ctx->emit, sm_hlo_int(ctx->hlo, SM_HLO_DOT_ALGORITHM),
                                       operands, &d.numbers[SM_ATTR_PRECISION], err));
    for (uint64_t keys = forms[op].attrs; keys; keys &= keys - 1)
        SM_TRY(add_attr(ctx, &d, (sm_attr_key)__builtin_ctzll(keys), err));
    for (int i = 0; i < forms[op].functions; i++)
        SM_TRY(sm_hlo_import_function(ctx, ctx->hlo->callees.at[i], &d.functions[i], err));
    if (sm_op_describe(op)->collective) {
        SM_PUSH(ctx->scratch, *out, NULL);
        return sm_expand_collective(&ctx->emit, &d.model, declared, root, &out->at[out->count - 1],
                                    err);
    }
    sm_builder builder = {ctx->emit.graph, ctx->emit.region};
    sm_node *node;
    SM_TRY(sm_build(&builder, &d.model, declared, &node, err));
    for (int i = 0; i < node->result_count; i++)
        SM_PUSH(ctx->scratch, *out, node->results[i]);
    return SM_OK;
}

/* HLO's collectives take any number of operands, and the graph's take one. */
static sm_status build_each(const sm_hlo_context *ctx, sm_op op, sm_values operands, sm_values *out,
                            sm_error *err)
{
    const sm_shape *declared;
    int count;
    SM_TRY(sm_hlo_declared(ctx, &declared, &count, err));
    sm_value **roots = NULL;
    if (op == SM_OP_COLLECTIVE_BROADCAST && sm_hlo_int(ctx->hlo, SM_HLO_DYNAMIC_ROOT))
        SM_TRY(sm_expand_roots(&ctx->emit, &operands, &roots, err));
    if (count != operands.count)
        return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin, "%s has %d operands for %d results",
                          ctx->hlo->opcode, operands.count, count);
    for (int i = 0; i < count; i++)
        SM_TRY(build(ctx, op, (sm_values){&operands.at[i], 1, 1}, roots ? roots[i] : NULL,
                     &declared[i], 1, out, err));
    return SM_OK;
}

/* rng-bit-generator may be declared without its next state. */
static sm_status build_bits_alone(const sm_hlo_context *ctx, sm_values operands,
                                  const sm_shape *bits, sm_values *out, sm_error *err)
{
    SM_TRY(build(ctx, SM_OP_RNG_BITS, operands, NULL, (sm_shape[]){operands.at[0]->shape, *bits}, 2,
                 out, err));
    *out = (sm_values){out->at + 1, 1, 1};
    return SM_OK;
}

static sm_status check_operands_are_arrays(const sm_hlo_context *ctx, sm_error *err)
{
    for (int i = 0; i < ctx->hlo->operands.count; i++) {
        const sm_hlo_shape *shape = ctx->hlo->operands.at[i]->shape;
        if (shape->is_tuple || !shape->leaves[0])
            return sm_fail_at(err, SM_BAD_INPUT, ctx->emit.origin,
                              "%s takes arrays, but operand %d is %s", ctx->hlo->opcode, i,
                              sm_hlo_shape_text(ctx->scratch, shape));
    }
    return SM_OK;
}

static sm_status check_window_runs_forward(const sm_hlo_context *ctx, sm_op op, sm_error *err)
{
    if (op != SM_OP_CONVOLUTION && sm_ints_has(sm_hlo_list(ctx->hlo, SM_ATTR_WINDOW_REVERSAL), 1))
        return sm_fail_at(err, SM_UNSUPPORTED, ctx->emit.origin,
                          "only a convolution can reverse its window");
    return SM_OK;
}

sm_status sm_hlo_import_op(sm_hlo_context *ctx, sm_error *err)
{
    sm_op op;
    SM_TRY(find_op(ctx, &op, err));
    SM_TRY(sm_hlo_expect(ctx, SM_VARIADIC, forms[op].functions, err));
    SM_TRY(check_window_runs_forward(ctx, op, err));
    bool collective = sm_op_describe(op)->collective;
    if (op != SM_OP_BARRIER && !collective)
        SM_TRY(check_operands_are_arrays(ctx, err));
    sm_values operands = sm_hlo_operands(ctx), results = {0};
    const sm_shape *declared = NULL;
    int count = 0;
    if (ctx->hlo->shape)
        SM_TRY(sm_hlo_declared(ctx, &declared, &count, err));
    if (collective)
        SM_TRY(build_each(ctx, op, operands, &results, err));
    else if (op == SM_OP_RNG_BITS && count == 1 && operands.count)
        SM_TRY(build_bits_alone(ctx, operands, declared, &results, err));
    else if (op != SM_OP_BARRIER || operands.count)
        SM_TRY(build(ctx, op, operands, NULL, declared, count, &results, err));
    return sm_hlo_give(ctx, results, err);
}

sm_status sm_hlo_import_constant(sm_hlo_context *ctx, sm_error *err)
{
    const sm_hlo_shape *shape = ctx->hlo->shape;
    ctx->leaves = SM_NEW(ctx->scratch, sm_value *, shape->leaf_count);
    for (int i = 0; i < shape->leaf_count; i++) {
        sm_node model = {.op = SM_OP_CONSTANT, .result_count = 1, .literal = ctx->hlo->literals[i]};
        if (shape->leaves[i])
            SM_TRY(sm_import_node(&ctx->emit, model, shape->leaves[i], &ctx->leaves[i], err));
    }
    return SM_OK;
}
