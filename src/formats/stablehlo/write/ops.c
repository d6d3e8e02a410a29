/* The names and attributes that ops have in StableHLO's generic form. */
#include <inttypes.h>
#include <string.h>

#include "base/text/scanner.h"
#include "formats/stablehlo/write/printer.h"
#include "ir/matrix_op.h"

/* The names that are not "stablehlo." and HLO's, with underscores for its hyphens. */
static const char *const names[SM_OP_COUNT] = {
    [SM_OP_ACOS] = "chlo.acos",
    [SM_OP_ACOSH] = "chlo.acosh",
    [SM_OP_ASIN] = "chlo.asin",
    [SM_OP_ASINH] = "chlo.asinh",
    [SM_OP_ATANH] = "chlo.atanh",
    [SM_OP_COSH] = "chlo.cosh",
    [SM_OP_DIGAMMA] = "chlo.digamma",
    [SM_OP_ERF] = "chlo.erf",
    [SM_OP_LGAMMA] = "chlo.lgamma",
    [SM_OP_MULHI] = "chlo.mulhi",
    [SM_OP_SINH] = "chlo.sinh",
    [SM_OP_RAGGED_DOT] = "chlo.ragged_dot",
    [SM_OP_TOP_K] = "chlo.top_k",
    [SM_OP_BROADCAST] = "stablehlo.broadcast_in_dim",
    [SM_OP_REPACK] = "stablehlo.bitcast_convert",
    [SM_OP_DOT] = "stablehlo.dot_general",
    [SM_OP_CONDITIONAL] = "stablehlo.case",
    [SM_OP_BARRIER] = "stablehlo.optimization_barrier",
    [SM_OP_RELOCATE] = "stablehlo.custom_call",
};

void sm_mlir_put_op_name(sm_mlir_printer *p, const sm_node *node)
{
    sm_mlir_put(&p->text, names[node->op] ? names[node->op] : "stablehlo.");
    for (const char *at = sm_op_name(node->op); !names[node->op] && *at; at++)
        sm_strbuf_append(&p->text, *at == '-' ? "_" : at, 1);
}

typedef struct attribute attribute;

/* A dictionary of attributes that is being written. */
typedef struct {
    sm_mlir_printer *printer;
    sm_strbuf *out;
    const sm_node *node;
    int count;
} dictionary;

struct attribute {
    sm_op op;
    const char *name;
    void (*put)(dictionary *d, const attribute *a);
    sm_attr_key key;
};

static void put_key(dictionary *d, const char *name)
{
    sm_strbuf_print(d->out, "%s%s = ", d->count++ ? ", " : " {", name);
}

static void put_entry(dictionary *d, const char *name, const char *value)
{
    put_key(d, name);
    sm_mlir_put(d->out, value);
}

static void number(dictionary *d, const attribute *a)
{
    put_key(d, a->name);
    sm_strbuf_print(d->out, "%" PRId64 " : %s", sm_attr_int(d->node, a->key),
                    a->op == SM_OP_REDUCE_PRECISION ? "i32" : "i64");
}

static void flag(dictionary *d, const attribute *a)
{
    put_entry(d, a->name, sm_attr_int(d->node, a->key) ? "true" : "false");
}

static void array(dictionary *d, const attribute *a)
{
    const sm_ints list = sm_attr_list(d->node, a->key);
    put_entry(d, a->name, list.count ? "array<i64: " : "array<i64");
    sm_mlir_put_ints(d->out, list);
    sm_mlir_put(d->out, ">");
}

static void choice(dictionary *d, const attribute *a)
{
    static const char *const choices[SM_ATTR_COUNT][6] = {
        [SM_ATTR_DIRECTION] = {"EQ", "NE", "LT", "LE", "GT", "GE"},
        [SM_ATTR_FFT_TYPE] = {"FFT", "IFFT", "RFFT", "IRFFT"},
        [SM_ATTR_TRANSPOSE_A] = {"NO_TRANSPOSE", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"},
        [SM_ATTR_RNG_ALGORITHM] = {"DEFAULT", "THREE_FRY", "PHILOX"}};
    put_key(d, a->name);
    sm_strbuf_print(d->out, "#stablehlo<%s %s>",
                    a->key == SM_ATTR_TRANSPOSE_A ? "transpose" : a->name,
                    choices[a->key][sm_attr_int(d->node, a->key)]);
}

static void total_order(dictionary *d, const attribute *a)
{
    if (sm_attr_int(d->node, a->key))
        put_entry(d, a->name, "#stablehlo<comparison_type TOTALORDER>");
}

static void stable(dictionary *d, const attribute *a)
{
    put_entry(d, a->name, "true");
}

static void literal(dictionary *d, const attribute *a)
{
    put_key(d, a->name);
    sm_mlir_put_dense(d->out, &d->node->results[0]->shape, d->node->literal);
}

static void precision(dictionary *d, const attribute *a)
{
    static const char *const levels[] = {"DEFAULT", "HIGH", "HIGHEST"};
    const char *dialect = a->op == SM_OP_RAGGED_DOT ? "chlo" : "stablehlo";
    const char *level = levels[sm_attr_int(d->node, a->key)];
    put_key(d, a->name);
    sm_strbuf_print(d->out, "[#%s<precision %s>, #%s<precision %s>]", dialect, level, dialect,
                    level);
}

static void padding(dictionary *d, const attribute *a)
{
    const sm_ints low = sm_attr_list(d->node, SM_ATTR_PAD_LOW),
                  high = sm_attr_list(d->node, SM_ATTR_PAD_HIGH);
    int64_t pairs[SM_MAX_RANK][2];
    for (int i = 0; i < low.count; i++) {
        pairs[i][0] = low.at[i];
        pairs[i][1] = high.at[i];
    }
    put_key(d, a->name);
    sm_mlir_put_dense(d->out, &(sm_shape){SM_S64, 2, {low.count, 2}}, pairs);
}

static void reversal(dictionary *d, const attribute *a)
{
    const sm_ints list = sm_attr_list(d->node, a->key);
    if (!sm_ints_has(list, true))
        return;
    put_entry(d, a->name, "array<i1");
    for (int i = 0; i < list.count; i++)
        sm_strbuf_print(d->out, "%s%s", i ? ", " : ": ", list.at[i] ? "true" : "false");
    sm_mlir_put(d->out, ">");
}

/* [b, 0, 1, f] */
static void put_labels(dictionary *d, sm_attr_key key, const char *letters)
{
    const sm_ints dims = sm_attr_list(d->node, key);
    for (int dim = 0; dim < dims.count; dim++) {
        const int role = sm_ints_find(dims, dim);
        sm_mlir_put(d->out, dim ? ", " : "[");
        if (role < 2)
            sm_strbuf_append(d->out, &letters[role], 1);
        else
            sm_strbuf_print(d->out, "%d", role - 2);
    }
    sm_mlir_put(d->out, "]");
}

static void labels(dictionary *d, const attribute *a)
{
    put_entry(d, a->name, "#stablehlo.conv<");
    put_labels(d, SM_ATTR_INPUT_DIMS, "bf");
    sm_mlir_put(d->out, "x");
    put_labels(d, SM_ATTR_KERNEL_DIMS, "oi");
    sm_mlir_put(d->out, "->");
    put_labels(d, SM_ATTR_OUTPUT_DIMS, "bf");
    sm_mlir_put(d->out, ">");
}

typedef struct {
    const char *name;
    sm_attr_key key;
} field;

static const field product_fields[] = {{"lhs_batching_dimensions", SM_ATTR_LHS_BATCH},
                                       {"rhs_batching_dimensions", SM_ATTR_RHS_BATCH},
                                       {"lhs_contracting_dimensions", SM_ATTR_LHS_CONTRACTING},
                                       {"rhs_contracting_dimensions", SM_ATTR_RHS_CONTRACTING},
                                       {"lhs_ragged_dimensions", SM_ATTR_LHS_RAGGED},
                                       {"rhs_group_dimensions", SM_ATTR_RHS_GROUP}};
static const field gather_fields[] = {{"offset_dims", SM_ATTR_WINDOW_DIMS},
                                      {"collapsed_slice_dims", SM_ATTR_COLLAPSED_DIMS},
                                      {"operand_batching_dims", SM_ATTR_OPERAND_BATCH},
                                      {"start_indices_batching_dims", SM_ATTR_INDICES_BATCH},
                                      {"start_index_map", SM_ATTR_INDEX_MAP}};
static const field scatter_fields[] = {{"update_window_dims", SM_ATTR_WINDOW_DIMS},
                                       {"inserted_window_dims", SM_ATTR_COLLAPSED_DIMS},
                                       {"input_batching_dims", SM_ATTR_OPERAND_BATCH},
                                       {"scatter_indices_batching_dims", SM_ATTR_INDICES_BATCH},
                                       {"scatter_dims_to_operand_dims", SM_ATTR_INDEX_MAP}};

/* Writes the lists that are not empty, and gives whether there was one. */
static bool put_fields(dictionary *d, const field *fields, int count)
{
    bool any = false;
    for (const field *f = fields; f < fields + count; f++) {
        if (!sm_attr_list(d->node, f->key).count)
            continue;
        sm_strbuf_print(d->out, "%s%s = [", any ? ", " : "", f->name);
        sm_mlir_put_ints(d->out, sm_attr_list(d->node, f->key));
        sm_mlir_put(d->out, "]");
        any = true;
    }
    return any;
}

static void product_dims(dictionary *d, const attribute *a)
{
    const bool is_ragged = a->op == SM_OP_RAGGED_DOT;
    put_entry(d, a->name, is_ragged ? "#chlo.ragged_dot<" : "#stablehlo.dot<");
    put_fields(d, product_fields, SM_COUNT(product_fields) - (is_ragged ? 0 : 2));
    sm_mlir_put(d->out, ">");
}

static void index_dims(dictionary *d, const attribute *a)
{
    const bool gathers = a->op == SM_OP_GATHER;
    put_entry(d, a->name, gathers ? "#stablehlo.gather<" : "#stablehlo.scatter<");
    const bool any =
        put_fields(d, gathers ? gather_fields : scatter_fields, SM_COUNT(gather_fields));
    sm_strbuf_print(d->out, "%sindex_vector_dim = %" PRId64 ">", any ? ", " : "",
                    sm_attr_int(d->node, SM_ATTR_INDEX_VECTOR_DIM));
}

/* A channel makes the ids those of partitions, and not of replicas. */
static void groups(dictionary *d, const attribute *a)
{
    const sm_ints members = sm_attr_list(d->node, SM_ATTR_GROUPS);
    const int size = (int)sm_attr_int(d->node, SM_ATTR_GROUP_SIZE);
    sm_arena *temporary = sm_arena_child(d->printer->arena);
    sm_strbuf list = {.arena = temporary};
    for (int first = 0; first < members.count; first += size) {
        sm_mlir_put(&list, first ? "], [" : "dense<[[");
        sm_mlir_put_ints(&list, (sm_ints){members.at + first, size});
    }
    sm_strbuf_print(&list, "]]> : tensor<%dx%dxi64>", members.count / size, size);
    put_key(d, a->name);
    sm_mlir_put_alias(d->printer, "devices", &list);
    sm_arena_destroy(temporary);
    put_key(d, "channel_handle");
    sm_strbuf_print(d->out, "#stablehlo.channel_handle<handle = %d, type = 1>",
                    ++d->printer->channels);
    if (sm_attr_int(d->node, SM_ATTR_GROUP_MODE) == SM_FLATTENED_IDS)
        sm_mlir_put(d->out, ", use_global_device_ids");
}

/* LAPACK wants each matrix of a batch column by column. */
static void put_layouts(dictionary *d, const char *name, sm_value *const *values, int count)
{
    const int batch_rank = sm_matrix_op_of(d->node).batch_rank;
    put_entry(d, name, "[");
    for (int i = 0; i < count; i++) {
        const int rank = values[i]->shape.rank;
        int64_t minor_to_major[SM_MAX_RANK];
        for (int k = 0; k < rank; k++)
            minor_to_major[k] = rank == batch_rank + 2 && k < 2 ? batch_rank + k : rank - 1 - k;
        sm_strbuf_print(d->out, "%sdense<%s", i ? ", " : "", rank ? "[" : "");
        sm_mlir_put_ints(d->out, (sm_ints){minor_to_major, rank});
        sm_strbuf_print(d->out, "%s> : tensor<%dxindex>", rank ? "]" : "", rank);
    }
    sm_mlir_put(d->out, "]");
}

static void call(dictionary *d, const attribute *a)
{
    const sm_node *node = d->node;
    put_key(d, a->name);
    sm_mlir_put_string(d->out, sm_bytes_of(node->target));
    put_key(d, "backend_config");
    if (!strstr(node->target, "_ffi")) { /* XLA expands the others itself */
        sm_mlir_put_string(d->out, node->config);
        return;
    }
    const char *options = node->config.size ? node->config.data : "";
    sm_strbuf_print(d->out, *options == '{' ? "%.*s" : "{%.*s}", (int)node->config.size, options);
    put_entry(d, "api_version", "4 : i32");
    put_layouts(d, "operand_layouts", node->operands, node->operand_count);
    put_layouts(d, "result_layouts", node->results, node->result_count);
}

static void relocation(dictionary *d, const attribute *a)
{
    put_entry(d, a->name, "\"annotate_device_placement\"");
    put_entry(d, "has_side_effect", "true");
    put_key(d, "mhlo.frontend_attributes");
    sm_strbuf_print(d->out, "{_xla_buffer_placement = \"%s\"}",
                    sm_attr_int(d->node, a->key) ? "pinned_host" : "device");
}

#define ROW(op, name, put, key)              \
    {                                        \
        SM_OP_##op, name, put, SM_ATTR_##key \
    }

/* The key is COUNT where the function needs none. */
static const attribute attributes[] = {
    ROW(COMPARE, "comparison_direction", choice, DIRECTION),
    ROW(COMPARE, "compare_type", total_order, TOTAL_ORDER),
    ROW(REDUCE_PRECISION, "exponent_bits", number, EXPONENT_BITS),
    ROW(REDUCE_PRECISION, "mantissa_bits", number, MANTISSA_BITS),

    ROW(CONSTANT, "value", literal, COUNT),
    ROW(IOTA, "iota_dimension", number, DIMENSION),
    ROW(BROADCAST, "broadcast_dimensions", array, DIMENSIONS),
    ROW(TRANSPOSE, "permutation", array, DIMENSIONS),
    ROW(REVERSE, "dimensions", array, DIMENSIONS),
    ROW(SLICE, "start_indices", array, STARTS),
    ROW(SLICE, "limit_indices", array, LIMITS),
    ROW(SLICE, "strides", array, STRIDES),
    ROW(PAD, "edge_padding_low", array, PAD_LOW),
    ROW(PAD, "edge_padding_high", array, PAD_HIGH),
    ROW(PAD, "interior_padding", array, PAD_INTERIOR),
    ROW(CONCATENATE, "dimension", number, DIMENSION),
    ROW(DYNAMIC_SLICE, "slice_sizes", array, SLICE_SIZES),
    ROW(GATHER, "dimension_numbers", index_dims, COUNT),
    ROW(GATHER, "slice_sizes", array, SLICE_SIZES),
    ROW(SCATTER, "scatter_dimension_numbers", index_dims, COUNT),

    ROW(DOT, "dot_dimension_numbers", product_dims, COUNT),
    ROW(DOT, "precision_config", precision, PRECISION),
    ROW(RAGGED_DOT, "ragged_dot_dimension_numbers", product_dims, COUNT),
    ROW(RAGGED_DOT, "precision_config", precision, PRECISION),
    ROW(CONVOLUTION, "dimension_numbers", labels, COUNT),
    ROW(CONVOLUTION, "window_strides", array, STRIDES),
    ROW(CONVOLUTION, "padding", padding, COUNT),
    ROW(CONVOLUTION, "lhs_dilation", array, BASE_DILATIONS),
    ROW(CONVOLUTION, "rhs_dilation", array, WINDOW_DILATIONS),
    ROW(CONVOLUTION, "window_reversal", reversal, WINDOW_REVERSAL),
    ROW(CONVOLUTION, "feature_group_count", number, FEATURE_GROUPS),
    ROW(CONVOLUTION, "batch_group_count", number, BATCH_GROUPS),
    ROW(CONVOLUTION, "precision_config", precision, PRECISION),

    ROW(REDUCE, "dimensions", array, DIMENSIONS),
    ROW(REDUCE_WINDOW, "window_dimensions", array, WINDOW_SIZES),
    ROW(REDUCE_WINDOW, "window_strides", array, STRIDES),
    ROW(REDUCE_WINDOW, "base_dilations", array, BASE_DILATIONS),
    ROW(REDUCE_WINDOW, "window_dilations", array, WINDOW_DILATIONS),
    ROW(REDUCE_WINDOW, "padding", padding, COUNT),
    ROW(SELECT_AND_SCATTER, "window_dimensions", array, WINDOW_SIZES),
    ROW(SELECT_AND_SCATTER, "window_strides", array, STRIDES),
    ROW(SELECT_AND_SCATTER, "padding", padding, COUNT),
    ROW(SORT, "dimension", number, DIMENSION),
    ROW(SORT, "is_stable", stable, COUNT),
    ROW(TOP_K, "k", number, K),

    ROW(FFT, "fft_type", choice, FFT_TYPE),
    ROW(FFT, "fft_length", array, FFT_LENGTHS),
    ROW(CHOLESKY, "lower", flag, LOWER),
    ROW(TRIANGULAR_SOLVE, "left_side", flag, LEFT_SIDE),
    ROW(TRIANGULAR_SOLVE, "lower", flag, LOWER),
    ROW(TRIANGULAR_SOLVE, "unit_diagonal", flag, UNIT_DIAGONAL),
    ROW(TRIANGULAR_SOLVE, "transpose_a", choice, TRANSPOSE_A),
    ROW(RNG_BITS, "rng_algorithm", choice, RNG_ALGORITHM),
    ROW(CUSTOM_CALL, "call_target_name", call, COUNT),
    ROW(RELOCATE, "call_target_name", relocation, TO_HOST),

    ROW(ALL_REDUCE, "replica_groups", groups, GROUPS),
    ROW(ALL_GATHER, "all_gather_dim", number, DIMENSION),
    ROW(ALL_GATHER, "replica_groups", groups, GROUPS),
    ROW(REDUCE_SCATTER, "scatter_dimension", number, DIMENSION),
    ROW(REDUCE_SCATTER, "replica_groups", groups, GROUPS),
    ROW(ALL_TO_ALL, "split_dimension", number, DIMENSION),
    ROW(ALL_TO_ALL, "concat_dimension", number, CONCAT_DIMENSION),
    ROW(ALL_TO_ALL, "split_count", number, GROUP_SIZE),
    ROW(ALL_TO_ALL, "replica_groups", groups, GROUPS),
    ROW(COLLECTIVE_PERMUTE, "source_target_pairs", groups, GROUPS),
};

void sm_mlir_put_attributes(sm_mlir_printer *p, const sm_node *node)
{
    dictionary d = {p, &p->text, node, 0};
    for (const attribute *a = attributes; a < attributes + SM_COUNT(attributes); a++)
        if (a->op == node->op)
            a->put(&d, a);
    sm_mlir_put(&p->text, d.count ? "}" : "");
}
