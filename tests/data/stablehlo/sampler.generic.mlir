"builtin.module"() <{sym_name = "sampler"}> ({
  "sdy.mesh"() <{mesh = #sdy.mesh<["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{jax.buffer_donor = true, sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {?}]>}, {mhlo.memory_kind = "pinned_host", mhlo.sharding = "{maximal device=1}"}, {}, {}], function_type = (tensor<4x6xf32>, tensor<1x5x5x2xf32>, tensor<3x1xi32>, !stablehlo.token) -> (tensor<4x6xf32>, !stablehlo.token), res_attrs = [{jax.result_info = "result['loss']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}, {}], sym_name = "main", sym_visibility = "public"}> ({
  ^bb0(%arg1: tensor<4x6xf32>, %arg2: tensor<1x5x5x2xf32>, %arg3: tensor<3x1xi32>, %arg4: !stablehlo.token):
    %1 = "stablehlo.constant"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %2 = "stablehlo.constant"() <{value = dense<0xFF800000> : tensor<2xf32>}> : () -> tensor<2xf32>
    %3 = "stablehlo.constant"() <{value = dense<[-8, 7, -1]> : tensor<3xi4>}> : () -> tensor<3xi4>
    %4 = "stablehlo.constant"() <{value = dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf16>}> : () -> tensor<2xf16>
    %5 = "stablehlo.constant"() <{value = dense<[[true], [false]]> : tensor<2x1xi1>}> : () -> tensor<2x1xi1>
    %6 = "stablehlo.constant"() <{value = dense<[(1.000000e+00,-2.000000e+00), (5.000000e-01,3.000000e+00)]> : tensor<2xcomplex<f32>>}> : () -> tensor<2xcomplex<f32>>
    %7 = "stablehlo.constant"() <{value = dense<18446744073709551615> : tensor<ui64>}> : () -> tensor<ui64>
    %8 = "stablehlo.constant"() <{value = dense<> : tensor<0x3xf8E4M3FN>}> : () -> tensor<0x3xf8E4M3FN>
    %9 = "stablehlo.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %10 = "stablehlo.iota"() <{iota_dimension = 1 : i64}> : () -> tensor<4x6xi32>
    %11 = "stablehlo.pad"(%arg1, %1) <{edge_padding_high = array<i64: 0, -1>, edge_padding_low = array<i64: 1, 0>, interior_padding = array<i64: 2, 0>}> : (tensor<4x6xf32>, tensor<f32>) -> tensor<11x5xf32>
    %12 = "stablehlo.slice"(%arg1) <{limit_indices = array<i64: 4, 6>, start_indices = array<i64: 1, 0>, strides = array<i64: 2, 1>}> : (tensor<4x6xf32>) -> tensor<2x6xf32>
    %13 = "stablehlo.dot_general"(%arg1, %arg1) <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision HIGHEST>]}> : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x4xf32>
    %14 = "stablehlo.dot_general"(%arg1, %arg1) <{algorithm = #stablehlo.dot_algorithm<lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false>, dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>}> : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4xf32>
    %15 = "stablehlo.dot"(%13, %14) : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
    %16 = "stablehlo.broadcast"(%2) <{broadcast_sizes = array<i64: 3, 2, 2>}> : (tensor<2xf32>) -> tensor<3x2x2x2xf32>
    %17 = "stablehlo.convolution"(%arg2, %16) <{batch_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, 0, 1, f]x[o, 1, 0, i]->[b, f, 0, 1]>, feature_group_count = 1 : i64, padding = dense<[[0, 1], [2, 0]]> : tensor<2x2xi64>, rhs_dilation = array<i64: 1, 2>, window_reversal = array<i1: false, true>, window_strides = array<i64: 2, 1>}> : (tensor<1x5x5x2xf32>, tensor<3x2x2x2xf32>) -> tensor<1x3x3x5xf32>
    %18 = "stablehlo.compare"(%arg1, %arg1) <{compare_type = #stablehlo<comparison_type TOTALORDER>, comparison_direction = #stablehlo<comparison_direction GE>}> : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xi1>
    %19 = "stablehlo.select"(%18, %arg1, %arg1) : (tensor<4x6xi1>, tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xf32>
    %20 = "stablehlo.reduce_precision"(%arg1) <{exponent_bits = 5 : i32, mantissa_bits = 10 : i32}> {mhlo.frontend_attributes = {_xla_compute_type = "host"}} : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %21 = "stablehlo.dynamic_slice"(%arg1, %9, %9) <{slice_sizes = array<i64: 2, 3>}> : (tensor<4x6xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
    %22 = "stablehlo.concatenate"(%arg1, %12) <{dimension = 0 : i64}> : (tensor<4x6xf32>, tensor<2x6xf32>) -> tensor<6x6xf32>
    %23 = "stablehlo.cholesky"(%22) <{lower = true}> : (tensor<6x6xf32>) -> tensor<6x6xf32>
    %24 = "stablehlo.fft"(%arg1) <{fft_length = array<i64: 6>, fft_type = #stablehlo<fft_type RFFT>}> : (tensor<4x6xf32>) -> tensor<4x4xcomplex<f32>>
    %25:2 = "chlo.top_k"(%arg1) <{k = 2 : i64}> : (tensor<4x6xf32>) -> (tensor<4x2xf32>, tensor<4x2xi32>)
    %26 = "chlo.broadcast_add"(%arg1, %14) <{broadcast_dimensions = array<i64: 0>}> : (tensor<4x6xf32>, tensor<4xf32>) -> tensor<4x6xf32>
    %27 = "stablehlo.gather"(%arg1, %arg3) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 6>}> : (tensor<4x6xf32>, tensor<3x1xi32>) -> tensor<3x6xf32>
    %28 = "stablehlo.reduce"(%arg1, %1) <{dimensions = array<i64: 0>}> ({
    ^bb0(%arg18: tensor<f32>, %arg19: tensor<f32>):
      %46 = "stablehlo.maximum"(%arg18, %arg19) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%46) : (tensor<f32>) -> ()
    }) : (tensor<4x6xf32>, tensor<f32>) -> tensor<6xf32>
    %29:2 = "stablehlo.reduce"(%arg1, %10, %1, %9) <{dimensions = array<i64: 1>}> ({
    ^bb0(%arg14: tensor<f32>, %arg15: tensor<i32>, %arg16: tensor<f32>, %arg17: tensor<i32>):
      %44 = "stablehlo.add"(%arg14, %arg16) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      %45 = "stablehlo.maximum"(%arg17, %9) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      "stablehlo.return"(%44, %45) : (tensor<f32>, tensor<i32>) -> ()
    }) : (tensor<4x6xf32>, tensor<4x6xi32>, tensor<f32>, tensor<i32>) -> (tensor<4xf32>, tensor<4xi32>)
    %30 = "stablehlo.sort"(%arg1) ({
    ^bb0(%arg12: tensor<f32>, %arg13: tensor<f32>):
      %43 = "stablehlo.compare"(%arg12, %arg13) <{comparison_direction = #stablehlo<comparison_direction LT>}> : (tensor<f32>, tensor<f32>) -> tensor<i1>
      "stablehlo.return"(%43) : (tensor<i1>) -> ()
    }) : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %31 = "stablehlo.tuple"(%arg4, %9, %arg1) : (!stablehlo.token, tensor<i32>, tensor<4x6xf32>) -> tuple<!stablehlo.token, tensor<i32>, tensor<4x6xf32>>
    %32 = "stablehlo.get_tuple_element"(%31) <{index = 2 : i32}> : (tuple<!stablehlo.token, tensor<i32>, tensor<4x6xf32>>) -> tensor<4x6xf32>
    %33:3 = "stablehlo.while"(%9, %arg4, %32) ({
    ^bb0(%arg9: tensor<i32>, %arg10: !stablehlo.token, %arg11: tensor<4x6xf32>):
      %42 = "stablehlo.compare"(%arg9, %9) <{comparison_direction = #stablehlo<comparison_direction EQ>}> : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "stablehlo.return"(%42) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg6: tensor<i32>, %arg7: !stablehlo.token, %arg8: tensor<4x6xf32>):
      %40 = "stablehlo.add"(%arg6, %9) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %41 = "func.call"(%arg8) <{callee = @"<lambda>"}> : (tensor<4x6xf32>) -> tensor<4x6xf32>
      "stablehlo.return"(%40, %arg7, %41) : (tensor<i32>, !stablehlo.token, tensor<4x6xf32>) -> ()
    }) : (tensor<i32>, !stablehlo.token, tensor<4x6xf32>) -> (tensor<i32>, !stablehlo.token, tensor<4x6xf32>)
    %34 = "stablehlo.composite"(%33#2) <{decomposition = @"<lambda>", name = "example.twice"}> : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %35 = "stablehlo.custom_call"(%34) <{api_version = 4 : i32, backend_config = {mode = 86 : ui8}, call_target_name = "kernel"}> {mhlo.frontend_attributes = {num_batch_dims = "1"}} : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %36 = "sdy.sharding_constraint"(%35) <{sharding = #sdy.sharding<@mesh, [{"x", ?}p1, {}]>}> : (tensor<4x6xf32>) -> tensor<4x6xf32>
    "sdy.sharding_group"(%36) <{group_id = 7 : i64}> : (tensor<4x6xf32>) -> ()
    %37 = "sdy.manual_computation"(%36) <{in_shardings = #sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>]>, manual_axes = #sdy<manual_axes{"x"}>, out_shardings = #sdy.sharding_per_value<[<@mesh, [{}, {}]>]>}> ({
    ^bb0(%arg5: tensor<2x6xf32>):
      %38 = "sdy.reshard"(%arg5) <{sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}> : (tensor<2x6xf32>) -> tensor<2x6xf32>
      %39 = "stablehlo.all_gather"(%38) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, use_global_device_ids}> : (tensor<2x6xf32>) -> tensor<4x6xf32>
      "sdy.return"(%39) : (tensor<4x6xf32>) -> ()
    }) : (tensor<4x6xf32>) -> tensor<4x6xf32>
    "func.return"(%37, %33#1) : (tensor<4x6xf32>, !stablehlo.token) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<4x6xf32>) -> tensor<4x6xf32>, sym_name = "<lambda>", sym_visibility = "private"}> ({
  ^bb0(%arg0: tensor<4x6xf32>):
    %0 = "stablehlo.tanh"(%arg0) : (tensor<4x6xf32>) -> tensor<4x6xf32>
    "func.return"(%0) : (tensor<4x6xf32>) -> ()
  }) : () -> ()
}) {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} : () -> ()

