/* The table of ops. */
#include "formats/stablehlo/forms.h"

#include <string.h>

#include "formats/special.h"
#include "formats/stablehlo/importer.h"

/* An op that the graph has too, with the attributes that import_attrs.c lists. */
#define SAME(id) sm_mlir_import_op, .op = SM_OP_##id
#define WRITTEN(id, text) SAME(id), .pattern = (text)
#define FUNCTION(name, count, set) \
    sm_mlir_import_function, .function = sm_special_##name, .arity = (count), .kinds = SM_ON_##set
/* On global values, each of Shardy's collectives just changes the sharding. */
#define RESHARD(text) sm_mlir_import_constraint, .pattern = text " out_sharding = $sharding"
#define REDUCTION "?( sum )? ?( max )? ?( min )? "
#define PRECISION "?( , precision = $precision_config )? ?( , algorithm = $algorithm )?"

static const sm_mlir_form forms[] = {
    {"constant", sm_mlir_import_constant, .pattern = "& $value"},
    {"broadcast_in_dim", WRITTEN(BROADCAST, "% , dims = $broadcast_dimensions")},
    {"reshape", SAME(RESHAPE)},

    {"abs", SAME(ABS)},
    {"acos", SAME(ACOS)},
    {"acosh", SAME(ACOSH)},
    {"add", SAME(ADD)},
    {"and", SAME(AND)},
    {"asin", SAME(ASIN)},
    {"asinh", SAME(ASINH)},
    {"atan2", SAME(ATAN2)},
    {"atanh", SAME(ATANH)},
    {"bitcast_convert", SAME(BITCAST)},
    {"cbrt", SAME(CBRT)},
    {"ceil", SAME(CEIL)},
    {"clamp", SAME(CLAMP)},
    {"compare", WRITTEN(COMPARE, "$comparison_direction , % ?( , $compare_type )?")},
    {"complex", SAME(COMPLEX)},
    {"convert", SAME(CONVERT)},
    {"cosh", SAME(COSH)},
    {"cosine", SAME(COS)},
    {"count_leading_zeros", SAME(CLZ)},
    {"digamma", SAME(DIGAMMA)},
    {"divide", SAME(DIVIDE)},
    {"erf", SAME(ERF)},
    {"exp2", SAME(EXP2)},
    {"exponential", SAME(EXP)},
    {"exponential_minus_one", SAME(EXPM1)},
    {"floor", SAME(FLOOR)},
    {"fma", SAME(FMA)},
    {"imag", SAME(IMAG)},
    {"is_finite", SAME(IS_FINITE)},
    {"lgamma", SAME(LGAMMA)},
    {"log", SAME(LOG)},
    {"log2", SAME(LOG2)},
    {"log_plus_one", SAME(LOG1P)},
    {"logistic", SAME(LOGISTIC)},
    {"maximum", SAME(MAXIMUM)},
    {"minimum", SAME(MINIMUM)},
    {"mulhi", SAME(MULHI)},
    {"multiply", SAME(MULTIPLY)},
    {"negate", SAME(NEGATE)},
    {"not", SAME(NOT)},
    {"or", SAME(OR)},
    {"popcnt", SAME(POPCOUNT)},
    {"power", SAME(POWER)},
    {"real", SAME(REAL)},
    {"reduce_precision", WRITTEN(REDUCE_PRECISION, "% , format = $format")},
    {"remainder", SAME(REMAINDER)},
    {"round_nearest_afz", SAME(ROUND_AWAY)},
    {"round_nearest_even", SAME(ROUND_EVEN)},
    {"rsqrt", SAME(RSQRT)},
    {"select", SAME(SELECT)},
    {"shift_left", SAME(SHIFT_LEFT)},
    {"shift_right_arithmetic", SAME(SHIFT_RIGHT_ARITHMETIC)},
    {"shift_right_logical", SAME(SHIFT_RIGHT_LOGICAL)},
    {"sign", SAME(SIGN)},
    {"sine", SAME(SIN)},
    {"sinh", SAME(SINH)},
    {"sqrt", SAME(SQRT)},
    {"subtract", SAME(SUBTRACT)},
    {"tan", SAME(TAN)},
    {"tanh", SAME(TANH)},
    {"xor", SAME(XOR)},

    {"cholesky", WRITTEN(CHOLESKY, "% ?( , lower = $lower )?")},
    {"concatenate", WRITTEN(CONCATENATE, "% , dim = $dimension")},
    {"convolution",
     WRITTEN(CONVOLUTION, "( % ) dim_numbers = " SM_MLIR_CONVOLUTION_LABELS " , window = &")},
    {"dot", WRITTEN(DOT, "% " PRECISION)},
    {"dot_general", WRITTEN(DOT, "% ?( , [ % ] )? ?( , batching_dims = $lhs_batching_dimensions x "
                                 "$rhs_batching_dimensions )? , "
                                 "contracting_dims = $lhs_contracting_dimensions x "
                                 "$rhs_contracting_dimensions " PRECISION)},
    {"dynamic_slice", WRITTEN(DYNAMIC_SLICE, "% , sizes = $slice_sizes")},
    {"dynamic_update_slice", SAME(DYNAMIC_UPDATE)},
    {"fft", WRITTEN(FFT, "% , type = $fft_type , length = $fft_length")},
    {"gather", SAME(GATHER)},
    {"iota", WRITTEN(IOTA, "dim = $iota_dimension")},
    {"optimization_barrier", WRITTEN(BARRIER, "& ?( ( ) )? %")},
    {"pad", WRITTEN(PAD, "% , low = $edge_padding_low , high = $edge_padding_high , "
                         "interior = $interior_padding")},
    {"ragged_dot", SAME(RAGGED_DOT)},
    {"reduce", SAME(REDUCE), .parse = sm_mlir_parse_reduce},
    {"reduce_window", SAME(REDUCE_WINDOW)},
    {"reverse", WRITTEN(REVERSE, "% , dims = $dimensions")},
    {"rng_bit_generator", WRITTEN(RNG_BITS, "% , algorithm = $rng_algorithm")},
    {"scatter", SAME(SCATTER)},
    {"select_and_scatter", SAME(SELECT_AND_SCATTER)},
    {"slice", WRITTEN(SLICE, "% $ranges")},
    {"sort", SAME(SORT)},
    {"top_k", WRITTEN(TOP_K, "( % , k = $k ?( , is_stable = $is_stable )? )")},
    {"topk", WRITTEN(TOP_K, "( % , k = $k ?( , largest = $largest )? )")},
    {"transpose", WRITTEN(TRANSPOSE, "% , dims = $permutation")},
    {"triangular_solve", SAME(TRIANGULAR_SOLVE)},

    {"all_gather", SAME(ALL_GATHER)},
    {"all_reduce", SAME(ALL_REDUCE)},
    {"all_to_all", SAME(ALL_TO_ALL)},
    {"collective_broadcast", SAME(COLLECTIVE_BROADCAST)},
    {"collective_permute", SAME(COLLECTIVE_PERMUTE)},
    {"reduce_scatter", SAME(REDUCE_SCATTER)},
    {"partition_id", SAME(PARTITION_ID)},
    {"replica_id", SAME(REPLICA_ID)},

    {"builtin.module", .pattern = "?( @ $sym_name )? ?( attributes & )? ^"},
    {"func.func", .parse = sm_mlir_parse_function},
    {"return", .pattern = "& %"},
    {"call", sm_mlir_import_call, .pattern = "$callee ( % )"},
    {"composite", sm_mlir_import_composite, .pattern = "$name %"},
    {"custom_call", sm_mlir_import_custom_call, .pattern = "$call_target_name ( % )"},
    {"while", SAME(WHILE), .parse = sm_mlir_parse_while},
    {"case", SAME(CONDITIONAL)},
    {"if", sm_mlir_import_if, .op = SM_OP_CONDITIONAL},
    {"map", .import = sm_mlir_import_map},
    {"scan", sm_mlir_import_scan,
     .pattern = "( % ) inits ( % ) dimension = $dimension ?( attributes & )? ^"},

    {"tuple", .import = sm_mlir_import_operands},
    {"copy", .import = sm_mlir_import_operands},
    {"after_all", .import = sm_mlir_import_operands},
    {"create_token", .import = sm_mlir_import_operands},
    {"get_tuple_element", sm_mlir_import_tuple_element, .pattern = "% $index"},

    {"batch_norm_grad", .import = sm_mlir_import_batch_norm},
    {"batch_norm_inference", .import = sm_mlir_import_batch_norm},
    {"batch_norm_training", .import = sm_mlir_import_batch_norm},
    {"broadcast", WRITTEN(BROADCAST, "% , sizes = $broadcast_sizes")},
    {"constant_like", .import = sm_mlir_import_constant_like},
    {"get_dimension_size", sm_mlir_import_dimension_size, .pattern = "% , dim = $dimension"},
    {"rng", sm_mlir_import_rng, .pattern = "% , distribution = $rng_distribution"},

    /* The last operands of the dynamic ops are sizes, which must be constants or follow from the
     * result's type. */
    {"dynamic_broadcast_in_dim", sm_mlir_import_sized, .op = SM_OP_BROADCAST,
     .pattern = "% , dims = $broadcast_dimensions"},
    {"dynamic_conv", sm_mlir_import_sized, .op = SM_OP_CONVOLUTION},
    {"dynamic_gather", sm_mlir_import_sized, .op = SM_OP_GATHER},
    {"dynamic_iota", sm_mlir_import_sized, .op = SM_OP_IOTA,
     .pattern = "% , dim = $iota_dimension"},
    {"dynamic_pad", sm_mlir_import_sized, .op = SM_OP_PAD},
    {"dynamic_reshape", sm_mlir_import_sized, .op = SM_OP_RESHAPE},
    {"real_dynamic_slice", sm_mlir_import_sized, .op = SM_OP_SLICE},

    {"atan", FUNCTION(atan, 1, INEXACT)},
    {"bessel_i1e", FUNCTION(bessel_i1e, 1, REAL)},
    {"conj", FUNCTION(conjugate, 1, INEXACT)},
    {"erf_inv", FUNCTION(erf_inv, 1, REAL)},
    {"erfc", FUNCTION(erfc, 1, REAL)},
    {"is_inf", FUNCTION(is_inf, 1, REAL)},
    {"is_neg_inf", FUNCTION(is_negative_inf, 1, REAL)},
    {"is_pos_inf", FUNCTION(is_positive_inf, 1, REAL)},
    {"next_after", FUNCTION(next_after, 2, REAL)},
    {"polygamma", FUNCTION(polygamma, 2, REAL)},
    {"square", FUNCTION(square, 1, NUMBER)},
    {"zeta", FUNCTION(zeta, 2, REAL)},

    {"sdy.mesh", .pattern = "$sym_name = $mesh"},
    {"sdy.constant", sm_mlir_import_constant, .pattern = "& $value"},
    {"sdy.sharding_constraint", sm_mlir_import_constraint, .pattern = "% $sharding"},
    {"sdy.reshard", sm_mlir_import_constraint, .pattern = "% $sharding"},
    {"sdy.data_flow_edge", sm_mlir_import_constraint, .pattern = "% ?( sharding = $sharding )?"},
    {"sdy.all_gather", RESHARD("$axes %")},
    {"sdy.all_reduce", RESHARD(REDUCTION "$axes %")},
    {"sdy.all_slice", RESHARD("$axes %")},
    {"sdy.all_to_all", RESHARD("$axes %")},
    {"sdy.collective_permute", RESHARD("%")},
    {"sdy.reduce_scatter", RESHARD(REDUCTION "$axes %")},
    {"sdy.replicated_to_unreduced", RESHARD("$axes %")},
    {"sdy.sharded_to_unreduced", RESHARD("$axes %")},
    {"sdy.sharding_group", sm_mlir_import_group, .pattern = "% group_id = $group_id"},
    {"sdy.propagation_barrier", sm_mlir_import_propagation_barrier,
     .pattern = "% allowed_direction = $allowed_direction"},
    {"sdy.manual_computation", sm_mlir_import_manual_computation,
     .pattern = "( % ) in_shardings = $in_shardings out_shardings = $out_shardings "
                "manual_axes = $manual_axes ^"},
    {"sdy.named_computation", sm_mlir_import_named_computation,
     .pattern = "< $name > ( % ) ?( in_shardings = $in_shardings )? "
                "?( out_shardings = $out_shardings )? ^"},
};

/* Other names of the table's ops. */
static const struct {
    const char *written, *name;
} synonyms[] = {{"module", "builtin.module"},  {"func.call", "call"}, {"func.return", "return"},
                {"sdy.return", "return"},      {"return", "return"},  {"call", "call"},
                {"arith.constant", "constant"}};

static const char broadcasting[] = "chlo.broadcast_";

static bool remove_prefix(sm_bytes *name, const char *prefix)
{
    size_t size = strlen(prefix);
    if (name->size <= size || memcmp(name->data, prefix, size) != 0)
        return false;
    *name = (sm_bytes){name->data + size, name->size - size};
    return true;
}

static const sm_mlir_form *find(sm_bytes name)
{
    for (int i = 0; name.size && i < SM_COUNT(forms); i++)
        if (*forms[i].name == *name.data && sm_bytes_equal(name, forms[i].name))
            return &forms[i];
    return NULL;
}

const sm_mlir_form *sm_mlir_find_form(sm_bytes name)
{
    static const char *const prefixes[] = {"stablehlo.", "mhlo.", broadcasting, "chlo."};
    for (int i = 0; i < SM_COUNT(prefixes); i++)
        if (remove_prefix(&name, prefixes[i]))
            return find(name);
    for (int i = 0; i < SM_COUNT(synonyms); i++)
        if (sm_bytes_equal(name, synonyms[i].written))
            return find(sm_bytes_of(synonyms[i].name));
    return name.size && memchr(name.data, '.', name.size) ? find(name) : NULL;
}

bool sm_mlir_is(const sm_mlir_op *op, const char *name)
{
    return !strcmp(op->form->name, name);
}

bool sm_mlir_broadcasts(const sm_mlir_op *op)
{
    sm_bytes name = op->name;
    return remove_prefix(&name, broadcasting);
}
