module @jit_accum attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["d"=4]> {stablehlo.mesh = {axes = [{name = "d", size = 4 : i64}]}}
  func.func public @main(%arg0: tensor<8x16x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"d"}, {}, {}]>}, %arg1: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"d"}, {}]>}, %arg2: tensor<16x3xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}, %arg3: tensor<6x2x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}, {}]>}) -> (tensor<f32> {jax.result_info = "result[0]", sdy.sharding = #sdy.sharding<@mesh, []>}, tensor<8x16x16xf32> {jax.result_info = "result[1][0][0]", sdy.sharding = #sdy.sharding<@mesh, [{"d"}, {}, {}]>}, tensor<8x16xf32> {jax.result_info = "result[1][0][1]", sdy.sharding = #sdy.sharding<@mesh, [{"d"}, {}]>}, tensor<16x3xf32> {jax.result_info = "result[1][1]", sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<8x16x16xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<8x16xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<16x3xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i64>
    %3:9 = stablehlo.while(%iterArg = %arg3, %iterArg_3 = %arg0, %iterArg_4 = %arg1, %iterArg_5 = %arg2, %iterArg_6 = %c, %iterArg_7 = %cst_2, %iterArg_8 = %0, %iterArg_9 = %1, %iterArg_10 = %2) : tensor<6x2x16xf32>, tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<16x3xf32>, tensor<i64>, tensor<f32>, tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<16x3xf32>
    cond {
      %c_11 = stablehlo.constant dense<6> : tensor<i64>
      %4 = stablehlo.compare LT, %iterArg_6, %c_11, SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      stablehlo.return %4 : tensor<i1>
    } do {
      %4 = func.call @dynamic_index_in_dim(%iterArg, %iterArg_6) : (tensor<6x2x16xf32>, tensor<i64>) -> tensor<2x16xf32>
      %cst_11 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %5 = stablehlo.broadcast_in_dim %cst_11, dims = [] : (tensor<f32>) -> tensor<8x2x16xf32>
      %cst_12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %6 = stablehlo.broadcast_in_dim %cst_12, dims = [] : (tensor<f32>) -> tensor<8x2x16xf32>
      %c_13 = stablehlo.constant dense<0> : tensor<i64>
      %7:6 = stablehlo.while(%iterArg_28 = %iterArg_3, %iterArg_29 = %iterArg_4, %iterArg_30 = %c_13, %iterArg_31 = %4, %iterArg_32 = %5, %iterArg_33 = %6) : tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<i64>, tensor<2x16xf32>, tensor<8x2x16xf32>, tensor<8x2x16xf32>
      cond {
        %c_34 = stablehlo.constant dense<8> : tensor<i64>
        %36 = stablehlo.compare LT, %iterArg_30, %c_34, SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
        stablehlo.return %36 : tensor<i1>
      } do {
        %36 = func.call @dynamic_index_in_dim_0(%iterArg_28, %iterArg_30) : (tensor<8x16x16xf32>, tensor<i64>) -> tensor<16x16xf32>
        %37 = func.call @dynamic_index_in_dim_1(%iterArg_29, %iterArg_30) : (tensor<8x16xf32>, tensor<i64>) -> tensor<16xf32>
        %38 = stablehlo.dot_general %iterArg_31, %36, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2x16xf32>, tensor<16x16xf32>) -> tensor<2x16xf32>
        %39 = stablehlo.broadcast_in_dim %37, dims = [1] : (tensor<16xf32>) -> tensor<1x16xf32>
        %40 = stablehlo.broadcast_in_dim %39, dims = [0, 1] : (tensor<1x16xf32>) -> tensor<2x16xf32>
        %41 = stablehlo.add %38, %40 : tensor<2x16xf32>
        %42 = stablehlo.tanh %41 : tensor<2x16xf32>
        %cst_34 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
        %43 = stablehlo.broadcast_in_dim %cst_34, dims = [] : (tensor<f32>) -> tensor<2x16xf32>
        %44 = stablehlo.add %43, %42 : tensor<2x16xf32>
        %cst_35 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
        %45 = stablehlo.broadcast_in_dim %cst_35, dims = [] : (tensor<f32>) -> tensor<2x16xf32>
        %46 = stablehlo.subtract %45, %42 : tensor<2x16xf32>
        %47 = stablehlo.multiply %44, %46 : tensor<2x16xf32>
        %48 = stablehlo.add %iterArg_31, %42 : tensor<2x16xf32>
        %49 = func.call @dynamic_update_index_in_dim(%iterArg_32, %iterArg_31, %iterArg_30) : (tensor<8x2x16xf32>, tensor<2x16xf32>, tensor<i64>) -> tensor<8x2x16xf32>
        %50 = func.call @dynamic_update_index_in_dim(%iterArg_33, %47, %iterArg_30) : (tensor<8x2x16xf32>, tensor<2x16xf32>, tensor<i64>) -> tensor<8x2x16xf32>
        %c_36 = stablehlo.constant dense<1> : tensor<i64>
        %51 = stablehlo.add %iterArg_30, %c_36 : tensor<i64>
        stablehlo.return %iterArg_28, %iterArg_29, %51, %48, %49, %50 : tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<i64>, tensor<2x16xf32>, tensor<8x2x16xf32>, tensor<8x2x16xf32>
      }
      %8 = stablehlo.dot_general %7#3, %iterArg_5, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2x16xf32>, tensor<16x3xf32>) -> tensor<2x3xf32>
      %9 = stablehlo.multiply %8, %8 : tensor<2x3xf32>
      %cst_14 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
      %10 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
      %11 = stablehlo.multiply %10, %8 : tensor<2x3xf32>
      %cst_15 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %12 = stablehlo.reduce(%9 init: %cst_15) applies stablehlo.add across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
      %cst_16 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
      %13 = stablehlo.divide %12, %cst_16 : tensor<f32>
      %cst_17 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %14 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<2x16xf32>
      %cst_18 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
      %cst_19 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
      %15 = stablehlo.divide %cst_18, %cst_19 : tensor<f32>
      %16 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
      %17 = stablehlo.multiply %16, %11 : tensor<2x3xf32>
      %18 = stablehlo.dot_general %17, %7#3, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2x3xf32>, tensor<2x16xf32>) -> tensor<3x16xf32>
      %19 = stablehlo.transpose %18, dims = [1, 0] : (tensor<3x16xf32>) -> tensor<16x3xf32>
      %20 = stablehlo.dot_general %17, %iterArg_5, contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x3xf32>, tensor<16x3xf32>) -> tensor<2x16xf32>
      %cst_20 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %21 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<8x16x16xf32>
      %cst_21 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %22 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<8x16xf32>
      %c_22 = stablehlo.constant dense<0> : tensor<i64>
      %23:7 = stablehlo.while(%iterArg_28 = %iterArg_3, %iterArg_29 = %7#4, %iterArg_30 = %7#5, %iterArg_31 = %c_22, %iterArg_32 = %20, %iterArg_33 = %21, %iterArg_34 = %22) : tensor<8x16x16xf32>, tensor<8x2x16xf32>, tensor<8x2x16xf32>, tensor<i64>, tensor<2x16xf32>, tensor<8x16x16xf32>, tensor<8x16xf32>
      cond {
        %c_35 = stablehlo.constant dense<8> : tensor<i64>
        %36 = stablehlo.compare LT, %iterArg_31, %c_35, SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
        stablehlo.return %36 : tensor<i1>
      } do {
        %c_35 = stablehlo.constant dense<8> : tensor<i64>
        %36 = stablehlo.subtract %c_35, %iterArg_31 : tensor<i64>
        %c_36 = stablehlo.constant dense<1> : tensor<i64>
        %37 = stablehlo.subtract %36, %c_36 : tensor<i64>
        %38 = func.call @dynamic_index_in_dim_0(%iterArg_28, %37) : (tensor<8x16x16xf32>, tensor<i64>) -> tensor<16x16xf32>
        %39 = func.call @dynamic_index_in_dim_2(%iterArg_29, %37) : (tensor<8x2x16xf32>, tensor<i64>) -> tensor<2x16xf32>
        %40 = func.call @dynamic_index_in_dim_2(%iterArg_30, %37) : (tensor<8x2x16xf32>, tensor<i64>) -> tensor<2x16xf32>
        %41 = stablehlo.multiply %iterArg_32, %40 : tensor<2x16xf32>
        %cst_37 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %42 = stablehlo.reduce(%41 init: %cst_37) applies stablehlo.add across dimensions = [0] : (tensor<2x16xf32>, tensor<f32>) -> tensor<16xf32>
        %43 = stablehlo.reshape %42 : (tensor<16xf32>) -> tensor<1x16xf32>
        %44 = stablehlo.reshape %43 : (tensor<1x16xf32>) -> tensor<16xf32>
        %45 = stablehlo.dot_general %41, %39, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<16x16xf32>
        %46 = stablehlo.transpose %45, dims = [1, 0] : (tensor<16x16xf32>) -> tensor<16x16xf32>
        %47 = stablehlo.dot_general %41, %38, contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<2x16xf32>, tensor<16x16xf32>) -> tensor<2x16xf32>
        %48 = stablehlo.add %iterArg_32, %47 : tensor<2x16xf32>
        %49 = func.call @dynamic_update_index_in_dim_3(%iterArg_33, %46, %37) : (tensor<8x16x16xf32>, tensor<16x16xf32>, tensor<i64>) -> tensor<8x16x16xf32>
        %50 = func.call @dynamic_update_index_in_dim_4(%iterArg_34, %44, %37) : (tensor<8x16xf32>, tensor<16xf32>, tensor<i64>) -> tensor<8x16xf32>
        %c_38 = stablehlo.constant dense<1> : tensor<i64>
        %51 = stablehlo.add %iterArg_31, %c_38 : tensor<i64>
        stablehlo.return %iterArg_28, %iterArg_29, %iterArg_30, %51, %48, %49, %50 : tensor<8x16x16xf32>, tensor<8x2x16xf32>, tensor<8x2x16xf32>, tensor<i64>, tensor<2x16xf32>, tensor<8x16x16xf32>, tensor<8x16xf32>
      }
      %cst_23 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
      %24 = stablehlo.divide %13, %cst_23 : tensor<f32>
      %25 = stablehlo.add %iterArg_7, %24 : tensor<f32>
      %cst_24 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
      %26 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<8x16x16xf32>
      %27 = stablehlo.divide %23#5, %26 : tensor<8x16x16xf32>
      %28 = stablehlo.add %iterArg_8, %27 : tensor<8x16x16xf32>
      %cst_25 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
      %29 = stablehlo.broadcast_in_dim %cst_25, dims = [] : (tensor<f32>) -> tensor<8x16xf32>
      %30 = stablehlo.divide %23#6, %29 : tensor<8x16xf32>
      %31 = stablehlo.add %iterArg_9, %30 : tensor<8x16xf32>
      %cst_26 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
      %32 = stablehlo.broadcast_in_dim %cst_26, dims = [] : (tensor<f32>) -> tensor<16x3xf32>
      %33 = stablehlo.divide %19, %32 : tensor<16x3xf32>
      %34 = stablehlo.add %iterArg_10, %33 : tensor<16x3xf32>
      %c_27 = stablehlo.constant dense<1> : tensor<i64>
      %35 = stablehlo.add %iterArg_6, %c_27 : tensor<i64>
      stablehlo.return %iterArg, %iterArg_3, %iterArg_4, %iterArg_5, %35, %25, %28, %31, %34 : tensor<6x2x16xf32>, tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<16x3xf32>, tensor<i64>, tensor<f32>, tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<16x3xf32>
    }
    return %3#5, %3#6, %3#7, %3#8 : tensor<f32>, tensor<8x16x16xf32>, tensor<8x16xf32>, tensor<16x3xf32>
  }
  func.func private @dynamic_index_in_dim(%arg0: tensor<6x2x16xf32>, %arg1: tensor<i64>) -> tensor<2x16xf32> {
    %c = stablehlo.constant dense<0> : tensor<i64>
    %c_0 = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, sizes = [1, 2, 16] : (tensor<6x2x16xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<1x2x16xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x2x16xf32>) -> tensor<2x16xf32>
    return %1 : tensor<2x16xf32>
  }
  func.func private @dynamic_index_in_dim_0(%arg0: tensor<8x16x16xf32>, %arg1: tensor<i64>) -> tensor<16x16xf32> {
    %c = stablehlo.constant dense<0> : tensor<i64>
    %c_0 = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, sizes = [1, 16, 16] : (tensor<8x16x16xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<1x16x16xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x16x16xf32>) -> tensor<16x16xf32>
    return %1 : tensor<16x16xf32>
  }
  func.func private @dynamic_index_in_dim_1(%arg0: tensor<8x16xf32>, %arg1: tensor<i64>) -> tensor<16xf32> {
    %c = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, sizes = [1, 16] : (tensor<8x16xf32>, tensor<i64>, tensor<i64>) -> tensor<1x16xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x16xf32>) -> tensor<16xf32>
    return %1 : tensor<16xf32>
  }
  func.func private @dynamic_update_index_in_dim(%arg0: tensor<8x2x16xf32>, %arg1: tensor<2x16xf32>, %arg2: tensor<i64>) -> tensor<8x2x16xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<2x16xf32>) -> tensor<1x2x16xf32>
    %c = stablehlo.constant dense<0> : tensor<i64>
    %c_0 = stablehlo.constant dense<0> : tensor<i64>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0 : (tensor<8x2x16xf32>, tensor<1x2x16xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<8x2x16xf32>
    return %1 : tensor<8x2x16xf32>
  }
  func.func private @dynamic_index_in_dim_2(%arg0: tensor<8x2x16xf32>, %arg1: tensor<i64>) -> tensor<2x16xf32> {
    %c = stablehlo.constant dense<0> : tensor<i64>
    %c_0 = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, %c_0, sizes = [1, 2, 16] : (tensor<8x2x16xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<1x2x16xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x2x16xf32>) -> tensor<2x16xf32>
    return %1 : tensor<2x16xf32>
  }
  func.func private @dynamic_update_index_in_dim_3(%arg0: tensor<8x16x16xf32>, %arg1: tensor<16x16xf32>, %arg2: tensor<i64>) -> tensor<8x16x16xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<16x16xf32>) -> tensor<1x16x16xf32>
    %c = stablehlo.constant dense<0> : tensor<i64>
    %c_0 = stablehlo.constant dense<0> : tensor<i64>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0 : (tensor<8x16x16xf32>, tensor<1x16x16xf32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<8x16x16xf32>
    return %1 : tensor<8x16x16xf32>
  }
  func.func private @dynamic_update_index_in_dim_4(%arg0: tensor<8x16xf32>, %arg1: tensor<16xf32>, %arg2: tensor<i64>) -> tensor<8x16xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<16xf32>) -> tensor<1x16xf32>
    %c = stablehlo.constant dense<0> : tensor<i64>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c : (tensor<8x16xf32>, tensor<1x16xf32>, tensor<i64>, tensor<i64>) -> tensor<8x16xf32>
    return %1 : tensor<8x16xf32>
  }
}
