// One of each way to write an op. sampler.generic.mlir is what MLIR prints for it in generic form.
#line = loc("model.py":12:4 to :30)
module @sampler attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>
  func.func public @main(
      %m: tensor<4x6xf32> {jax.buffer_donor = true, sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {?}]>} loc("p['m']"),
      %image: tensor<1x5x5x2xf32> {mhlo.memory_kind = "pinned_host", mhlo.sharding = "{maximal device=1}"} loc("image"),
      %at: tensor<3x1xi32> loc("at"), %token: !stablehlo.token loc("token"))
      -> (tensor<4x6xf32> {jax.result_info = "result['loss']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>}, !stablehlo.token) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %low = stablehlo.constant dense<0xFF800000> : tensor<2xf32>
    %small = stablehlo.constant dense<[-8, 7, -1]> : tensor<3xi4>
    %halves = stablehlo.constant dense<"0x003C00C0"> : tensor<2xf16>
    %flags = stablehlo.constant dense<[[true], [false]]> : tensor<2x1xi1>
    %roots = stablehlo.constant dense<[(1.0, -2.0), (0.5, 3.0)]> : tensor<2xcomplex<f32>>
    %most = stablehlo.constant dense<18446744073709551615> : tensor<ui64>
    %none = stablehlo.constant dense<> : tensor<0x3xf8E4M3FN>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %iota = stablehlo.iota dim = 1 : tensor<4x6xi32>

    %0 = stablehlo.pad %m, %zero, low = [1, 0], high = [0, -1], interior = [2, 0] : (tensor<4x6xf32>, tensor<f32>) -> tensor<11x5xf32>
    %1 = stablehlo.slice %m [1:4:2, 0:6] : (tensor<4x6xf32>) -> tensor<2x6xf32>
    %2 = stablehlo.dot_general %m, %m, contracting_dims = [1] x [1], precision = [DEFAULT, HIGHEST] : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x4xf32>
    %3 = stablehlo.dot_general %m, %m, batching_dims = [0] x [0], contracting_dims = [1] x [1], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4xf32>
    %4 = stablehlo.dot %2, %3 : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
    %kernel = stablehlo.broadcast %low, sizes = [3, 2, 2] : (tensor<2xf32>) -> tensor<3x2x2x2xf32>
    %5 = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, 1, f]x[o, 1, 0, i]->[b, f, 0, 1], window = {stride = [2, 1], pad = [[0, 1], [2, 0]], rhs_dilate = [1, 2], reverse = [false, true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x5x2xf32>, tensor<3x2x2x2xf32>) -> tensor<1x3x3x5xf32>
    %6 = stablehlo.compare GE, %m, %m, TOTALORDER : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x6xi1>
    %7 = stablehlo.select %6, %m, %m : tensor<4x6xi1>, tensor<4x6xf32>
    %8 = stablehlo.reduce_precision %m, format = e5m10 {mhlo.frontend_attributes = {_xla_compute_type = "host"}} : tensor<4x6xf32>
    %9 = stablehlo.dynamic_slice %m, %one, %one, sizes = [2, 3] : (tensor<4x6xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
    %10 = stablehlo.concatenate %m, %1, dim = 0 : (tensor<4x6xf32>, tensor<2x6xf32>) -> tensor<6x6xf32>
    %11 = stablehlo.cholesky %10, lower = true : tensor<6x6xf32>
    %12 = stablehlo.fft %m, type = RFFT, length = [6] : (tensor<4x6xf32>) -> tensor<4x4xcomplex<f32>>
    %best, %where = chlo.top_k(%m, k = 2) : tensor<4x6xf32> -> (tensor<4x2xf32>, tensor<4x2xi32>)
    %13 = chlo.broadcast_add %m, %3 {broadcast_dimensions = array<i64: 0>} : (tensor<4x6xf32>, tensor<4xf32>) -> tensor<4x6xf32>
    %14 = "stablehlo.gather"(%m, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 6>}> : (tensor<4x6xf32>, tensor<3x1xi32>) -> tensor<3x6xf32>

    %15 = stablehlo.reduce(%m init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<4x6xf32>, tensor<f32>) -> tensor<6xf32>
    %16:2 = stablehlo.reduce(%m init: %zero), (%iota init: %one) across dimensions = [1] : (tensor<4x6xf32>, tensor<4x6xi32>, tensor<f32>, tensor<i32>) -> (tensor<4xf32>, tensor<4xi32>)
     reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %sum = stablehlo.add %a, %b : tensor<f32>
      %last = stablehlo.maximum %j, %one : tensor<i32>
      stablehlo.return %sum, %last : tensor<f32>, tensor<i32>
    }
    %17 = "stablehlo.sort"(%m) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) : (tensor<4x6xf32>) -> tensor<4x6xf32>

    %pair = stablehlo.tuple %token, %one, %m : tuple<!stablehlo.token, tensor<i32>, tensor<4x6xf32>>
    %18 = stablehlo.get_tuple_element %pair[2] : (tuple<!stablehlo.token, tensor<i32>, tensor<4x6xf32>>) -> tensor<4x6xf32>
    %19:3 = stablehlo.while(%count = %one, %order = %token, %state = %18) : tensor<i32>, !stablehlo.token, tensor<4x6xf32>
    cond {
      %again = stablehlo.compare EQ, %count, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %again : tensor<i1>
    } do {
      %next = stablehlo.add %count, %one : tensor<i32>
      %value = func.call @"<lambda>"(%state) : (tensor<4x6xf32>) -> tensor<4x6xf32> loc("jit(f)/mlp"(#line))
      stablehlo.return %next, %order, %value : tensor<i32>, !stablehlo.token, tensor<4x6xf32>
    }
    %20 = stablehlo.composite "example.twice" %19#2 {decomposition = @"<lambda>"} : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %21 = stablehlo.custom_call @kernel(%20) {api_version = 4 : i32, backend_config = {mode = 86 : ui8}, mhlo.frontend_attributes = {num_batch_dims = "1"}} : (tensor<4x6xf32>) -> tensor<4x6xf32>

    %22 = sdy.sharding_constraint %21 <@mesh, [{"x", ?}p1, {}]> : tensor<4x6xf32>
    sdy.sharding_group %22 group_id=7 : tensor<4x6xf32>
    %23 = sdy.manual_computation(%22) in_shardings=[<@mesh, [{"x"}, {}]>] out_shardings=[<@mesh, [{}, {}]>] manual_axes={"x"} (%tile: tensor<2x6xf32>) {
      %inner = sdy.reshard %tile <@mesh, [{}, {"y"}]> : tensor<2x6xf32>
      %all = "stablehlo.all_gather"(%inner) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>, use_global_device_ids}> : (tensor<2x6xf32>) -> tensor<4x6xf32>
      sdy.return %all : tensor<4x6xf32>
    } : (tensor<4x6xf32>) -> tensor<4x6xf32>
    return %23, %19#1 : tensor<4x6xf32>, !stablehlo.token
  }
  func.func private @"<lambda>"(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
    %0 = stablehlo.tanh %x : tensor<4x6xf32> loc(#tanh)
    return %0 : tensor<4x6xf32>
  }
}
#library = loc("site-packages/flax/linear.py":400:1)
#tanh = loc("tanh:"("tanh"(callsite("apply"(#library) at "model"(#line)))))
