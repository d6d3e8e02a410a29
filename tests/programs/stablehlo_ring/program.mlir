// Three devices each pass their two numbers two places along a ring.
module @ring attributes {mhlo.num_partitions = 3 : i32} {
  sdy.mesh @mesh = <["x"=3]>
  func.func @main() -> (tensor<2xi32> {jax.result_info = "picked"}, tensor<i32> {jax.result_info = "total"}) {
    %0 = stablehlo.iota dim = 0 : tensor<6xi32>
    %1 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>] manual_axes={"x"} (%tile: tensor<2xi32>) {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %two = stablehlo.constant dense<2> : tensor<i32>
      %end:2 = stablehlo.while(%turn = %one, %held = %tile) : tensor<i32>, tensor<2xi32>
      cond {
        %again = stablehlo.compare LE, %turn, %two, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %again : tensor<i1>
      } do {
        %next = stablehlo.add %turn, %one : tensor<i32>
        %passed = "stablehlo.collective_permute"(%held) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1], [1, 2], [2, 0]]> : tensor<3x2xi64>}> : (tensor<2xi32>) -> tensor<2xi32>
        stablehlo.return %next, %passed : tensor<i32>, tensor<2xi32>
      }
      sdy.return %end#1 : tensor<2xi32>
    } : (tensor<6xi32>) -> tensor<6xi32>
    %2 = sdy.reshard %1 <@mesh, [{}]> : tensor<6xi32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %3 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<6xi32>, tensor<i32>) -> tensor<i32>
    %4 = stablehlo.slice %2 [1:5:3] : (tensor<6xi32>) -> tensor<2xi32>
    return %4, %3 : tensor<2xi32>, tensor<i32>
  }
}
