/* The names of each op's own attributes, which bytecode leaves out. It lists the values in the
 * alphabetical order of their names. The tables call a channel_id `handle`, as StableHLO text does.
 * They leave out result_accuracy, which the reader ignores, and the ops that it refuses. */
#include "formats/bytecode/module.h"

#include <string.h>

typedef struct {
    const char *op, *names;
} property_row;

#define CONVOLUTION                                                                        \
    "batch_group_count feature_group_count input_batch_dimension input_feature_dimension " \
    "input_spatial_dimensions kernel_input_feature_dimension "                             \
    "kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation "              \
    "output_batch_dimension output_feature_dimension output_spatial_dimensions padding "   \
    "precision_config rhs_dilation window_reversal window_strides"

static const property_row vhlo_rows[] = {
    {"all_gather_v1", "all_gather_dim handle replica_groups use_global_device_ids"},
    {"all_gather_v2", "all_gather_dim handle replica_groups use_global_device_ids"},
    {"all_reduce_v1", "handle replica_groups use_global_device_ids"},
    {"all_reduce_v2", "handle replica_groups use_global_device_ids"},
    {"all_to_all_v1", "handle concat_dimension replica_groups split_count split_dimension"},
    {"all_to_all_v2", "handle concat_dimension replica_groups split_count split_dimension"},
    {"batch_norm_grad_v1", "epsilon feature_index"},
    {"batch_norm_inference_v1", "epsilon feature_index"},
    {"batch_norm_training_v1", "epsilon feature_index"},
    {"broadcast_in_dim_v1", "broadcast_dimensions"},
    {"broadcast_v1", "broadcast_sizes"},
    {"call_v1", "callee"},
    {"cholesky_v1", "lower"},
    {"collective_broadcast_v1", "handle replica_groups"},
    {"collective_broadcast_v2", "handle has_dynamic_root replica_groups"},
    {"collective_permute_v1", "handle source_target_pairs"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1", "composite_attributes decomposition name version"},
    {"composite_v2", "composite_attributes decomposition name version"},
    {"concatenate_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1", CONVOLUTION},
    {"custom_call_v1",
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts"},
    {"custom_call_v2",
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts result_tilings"},
    {"dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions precision_config "
                       "rhs_batching_dimensions rhs_contracting_dimensions"},
    {"dot_general_v2", ".accumulation_type .allow_imprecise_accumulation lhs_batching_dimensions "
                       ".lhs_component_count lhs_contracting_dimensions .lhs_precision_type "
                       ".num_primitive_operations precision_config rhs_batching_dimensions "
                       ".rhs_component_count rhs_contracting_dimensions .rhs_precision_type"},
    {"dot_general_v3", ".accumulation_type .allow_imprecise_accumulation block_scaling_config "
                       "lhs_batching_dimensions .lhs_component_count lhs_contracting_dimensions "
                       ".lhs_precision_type .num_primitive_operations precision_config "
                       "rhs_batching_dimensions .rhs_component_count rhs_contracting_dimensions "
                       ".rhs_precision_type sparsity_config"},
    {"dot_v1", "precision_config"},
    {"dynamic_broadcast_in_dim_v1",
     "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
    {"dynamic_conv_v1", CONVOLUTION},
    {"dynamic_conv_v2",
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension "
     "kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation "
     "output_batch_dimension output_feature_dimension output_spatial_dimensions "
     "precision_config rhs_dilation window_reversal window_strides"},
    {"dynamic_gather_v1",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"},
    {"dynamic_gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
                          "operand_batching_dims start_index_map start_indices_batching_dims"},
    {"dynamic_iota_v1", "iota_dimension"},
    {"dynamic_slice_v1", "slice_sizes"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"gather_v1",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes "
     "start_index_map"},
    {"gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
                  "operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"},
    {"get_dimension_size_v1", "dimension"},
    {"get_tuple_element_v1", "index"},
    {"iota_v1", "iota_dimension"},
    {"map_v1", "dimensions"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_scatter_v1", "handle replica_groups scatter_dimension use_global_device_ids"},
    {"reduce_v1", "dimensions"},
    {"reduce_window_v1",
     "base_dilations padding window_dilations window_dimensions window_strides"},
    {"reverse_v1", "dimensions"},
    {"rng_bit_generator_v1", "rng_algorithm"},
    {"rng_v1", "rng_distribution"},
    {"scatter_v1", "index_vector_dim indices_are_sorted inserted_window_dims "
                   "scatter_dims_to_operand_dims unique_indices update_window_dims"},
    {"scatter_v2", "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
                   "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
                   "update_window_dims"},
    {"select_and_scatter_v1", "padding window_dimensions window_strides"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension is_stable"},
    {"transpose_v1", "permutation"},
    {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
    {NULL, NULL}};

static const property_row sdy_rows[] = {
    {"all_gather", "gathering_axes out_sharding"},
    {"all_reduce", "out_sharding"},
    {"all_slice", "out_sharding"},
    {"all_to_all", "out_sharding"},
    {"collective_permute", "out_sharding"},
    {"constant", "value"},
    {"data_flow_edge", "?sharding"},
    {"manual_computation", "in_shardings manual_axes out_shardings"},
    {"mesh", "mesh sym_name"},
    {"named_computation", "?in_shardings name ?out_shardings"},
    {"reduce_scatter", "out_sharding"},
    {"replicated_to_unreduced", "axes out_sharding"},
    {"reshard", "sharding"},
    {"sharded_to_unreduced", "axes out_sharding"},
    {"sharding_constraint", "sharding"},
    {"sharding_group", "group_id"},
    {NULL, NULL}};

static const property_row builtin_rows[] = {{"module", "?sym_name"}, {NULL, NULL}};

/* An op's first version needs no row. Nor does the second of a function such as sine, which adds
 * only result_accuracy. Any later version may have an attribute that changes the result. */
static bool is_known_without_names(const char *name)
{
    const char *version = strrchr(name, '_');
    return version && (!strcmp(version, "_v1") || !strcmp(version, "_v2"));
}

const char *sm_bytecode_property_names(const sm_bytecode_op_name *op)
{
    static const property_row *const tables[] = {[SM_BUILTIN_DIALECT] = builtin_rows,
                                                 [SM_VHLO_DIALECT] = vhlo_rows,
                                                 [SM_SDY_DIALECT] = sdy_rows};
    for (const property_row *row = tables[op->dialect]; row->op; row++)
        if (!strcmp(row->op, op->name))
            return row->names;
    return op->dialect == SM_VHLO_DIALECT && !is_known_without_names(op->name) ? NULL : "";
}
