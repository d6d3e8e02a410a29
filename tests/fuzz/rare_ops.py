"""Small programs around the HLO and StableHLO ops that exported models seldom hold."""

import re
from collections.abc import Iterator
from pathlib import Path

HLO = """HloModule m, num_partitions=2
add { a = f32[] parameter(0) b = f32[] parameter(1) c = add(a, b) }
step { a = f32[4] parameter(0) b = f32[4] parameter(1) c = subtract(a, b) t = tuple(c, c) }
ENTRY e {
  m = f32[6,4] parameter(0), sharding={devices=[2,1]<=[2]}
  v = f32[4] parameter(1)
  s = f32[] parameter(2)
  i = s32[] parameter(3)
  r = OP
}"""

HLO_OPS = """
    f32[6,4] rng(s, s), distribution=rng_normal
    s32[6] rng(i, i), distribution=rng_uniform
    get-dimension-size(m), dimensions={1}
    after-all() d = add-dependency(m, r)
    f32[2] constant({nan(0x1), -inf})
    slice(m), slice={[1:6:2], [0:3]} q = slice(r), slice={[1:3], [0:3:2]}
    map(m, m), dimensions={0,1}, to_apply=add
    (f32[6,4], f32[4]) scan(m, v), dimensions={0}, num_carries=1, to_apply=step
    batch-norm-grad(m, v, v, v, m), epsilon=0.1, feature_index=1
    f32[4] collective-broadcast(v), replica_groups={{1,0}}, channel_id=1
    f32[6,4] custom-call(), custom_call_target="AllocateBuffer"
    f32[6,4] custom-call(m), custom_call_target="InspectSharding"
    f32[6,4] custom-call(m), custom_call_target="xla.sdy.PropagationBarrier"
    (f32[6,4], f32[4]) custom-call(m), custom_call_target="Qr"
    () custom-call(m), custom_call_target="xla.sdy.ShardingGroup", \
        frontend_attributes={xla.sdy.sharding_group_id="1"}
"""

STABLEHLO = """!m = tensor<6x4xf32> !v = tensor<4xf32> !s = tensor<f32> !p = tensor<6x4xi1>
!b = tensor<i1> !n = tensor<2xi64>
sdy.mesh @g = <["x"=2]>
func.func @main(%m: !m {sdy.sharding = #sdy.sharding<@g, [{"x"}, {}]>}, %v: !v, %s: !s, %b: !b)
    -> RESULT {
  %n = stablehlo.constant dense<[6, 4]> : !n
  %z = stablehlo.constant dense<0> : !n
  %o = stablehlo.constant dense<1> : !n
  %r = OP
  return %r : RESULT
}"""

STABLEHLO_OPS = """
    "stablehlo.batch_norm_inference"(%m, %v, %v, %v, %v) {epsilon = 0.1, feature_index = 1} : !m
    stablehlo.rng %s, %s, %n, distribution = NORMAL : !m
    stablehlo.get_dimension_size %m, dim = 1 : tensor<i32>
    "stablehlo.map"(%m) ({^bb0(%a: !s): %c = stablehlo.sine %a : !s return %c : !s}) : !m
    "stablehlo.if"(%b) ({return %m : !m}, {%c = stablehlo.sine %m : !m return %c : !m}) : !m
    "chlo.constant_like"(%m) {value = 2.5 : f32} : !m
    "chlo.broadcast_add"(%m, %v) {broadcast_dimensions = array<i64: 1>} : !m
    "chlo.scan"(%m, %v) ({^bb0(%a: !v, %c: !v): return %c : !v}) {dimension = 0} : !v
    stablehlo.dynamic_broadcast_in_dim %v, %n, dims = [1] : !m
    stablehlo.dynamic_iota %n, dim = 0 : !m
    stablehlo.dynamic_pad %m, %s, %z, %o, %z : tensor<7x5xf32>
    stablehlo.real_dynamic_slice %m, %o, %n, %o : tensor<5x3xf32>
    stablehlo.custom_call @mhlo.erf(%m) {mhlo.attributes = {}} : !m
    sdy.propagation_barrier %m allowed_direction=NONE : !m
    sdy.named_computation<"f">(%m) out_shardings=[<@g, [{}, {"x"}]>] (%a: !m) {return %a : !m} : !m
"""


def hlo() -> Iterator[bytes]:
    for op in HLO_OPS.strip().splitlines():
        yield HLO.replace("OP", op).encode()


def stablehlo() -> Iterator[bytes]:
    ops = STABLEHLO_OPS.strip().splitlines()
    table = Path("src/formats/stablehlo/forms.c").read_text()
    for name, arity in re.findall(r'\{"(\w+)", FUNCTION\(\w+, (\d)', table):
        result = "!p" if name.startswith("is_") else "!m"
        ops.append(f"chlo.{name} {', '.join(['%m'] * int(arity))} : {result}")
    for op in ops:
        yield STABLEHLO.replace("OP", op).replace("RESULT", op.split()[-1]).encode()
