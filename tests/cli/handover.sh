# shellcheck shell=bash disable=SC2154
# Tests of plan --stablehlo. run.sh calls each test_* function.

test_handover_is_read_back_with_the_same_results() {
    local name folder
    for name in adam_by_name conjugate_gradient expanded_ops packed_shardy perturbed_tridiagonal \
        pipeline_gradient routed_embedding; do
        folder=tests/programs/$name
        launch 0 plan "$folder"/program.* --stablehlo "$work/written.mlir"
        same 1 "$(grep -c sdy.manual_computation "$work/written.mlir")"
        launch 0 run "$work/written.mlir" --inputs "$folder/inputs.npz" --expect "$folder/expected.npz"
    done
}

test_handover_keeps_names_and_donation() {
    cd "$work" || return
    cat >odd.mlir <<'END'
module @"a \22module\22" {
  sdy.mesh @grid = <["x\22"=2]>
  func.func public @main(%w: tensor<4xf32> {jax.buffer_donor = true,
      sdy.sharding = #sdy.sharding<@grid, [{"x\22"}]>} loc("w[\22a\5C\0A\22]"))
      -> (tensor<4xf32> {jax.result_info = "next \22w\22"}) {
    %0 = stablehlo.reverse %w, dims = [0] : tensor<4xf32> loc("flip\22"("my \22file\22.py":7:3))
    return %0 : tensor<4xf32>
  }
}
END
    launch 0 plan odd.mlir --stablehlo written.mlir --json - >before.json
    launch 0 plan written.mlir --json after.json
    local ports='[.inputs[], .outputs[] | {name, shape, donated}]'
    same "$(jq "$ports" before.json)" "$(jq "$ports" after.json)"
    grep -F 'jax.buffer_donor = true} loc("w[\22a\5C\0A\22]")' written.mlir
    grep -F 'loc("flip\22"("my \22file\22.py":7:3))' written.mlir
    same "$(<written.mlir)" "$(launch 0 plan odd.mlir --stablehlo -)"
}

# Seven elements over four devices are padded to two each, so each device sends six to gather them.
test_handover_reports_its_padding_and_its_changed_ports() {
    cd "$work" || return
    echo 'HloModule m ENTRY main { x = f32[7] parameter(0), sharding={devices=[4]<=[4]}
        y = f32[7] tanh(x), sharding={devices=[4]<=[4]}
        ROOT z = f32[7] copy(y), sharding={replicated} }' >uneven.hlo
    launch 0 plan uneven.hlo --stablehlo written.mlir --json plan.json 2>warnings.txt
    grep 'x.*becomes.*equal tiles on one mesh' warnings.txt
    grep 'stablehlo.all_gather.*(tensor<2xf32>) -> (tensor<8xf32>)' written.mlir
    same 24 "$(jq .summary.bytes_sent_per_device plan.json)"
}

test_handover_folds_a_stem_on_request() {
    cd "$work" || return
    echo 'HloModule m ENTRY main { x = f32[2,16,16,3] parameter(0), sharding={devices=[1,2,1,1]0,1}
        k = f32[7,7,3,64] parameter(1), sharding={replicated}
        y = f32[2,8,8,64] convolution(x, k), window={size=7x7 stride=2x2 pad=3_3x3_3}, dim_labels=b01f_01io->b01f
        g = f32[7,7,3,64] convolution(x, y), window={size=8x8 rhs_dilate=2x2 pad=3_2x3_2}, dim_labels=f01b_i01o->01bf
        ROOT both = tuple(y, g) }' >stem.hlo
    /usr/bin/python3 -c 'import numpy as np; r = np.random.default_rng(0)
np.savez("in.npz", x=r.integers(-3, 4, (2, 16, 16, 3)).astype("f4"), k=r.integers(-3, 4, (7, 7, 3, 64)).astype("f4"))'
    launch 0 run stem.hlo --inputs in.npz --outputs expected.npz
    launch 0 plan stem.hlo --stablehlo plain.mlir
    launch 0 plan stem.hlo --stablehlo folded.mlir --space-to-depth
    same 0 "$(grep -c 'tensor<4x4x12x' plain.mlir)"
    same 2 "$(grep -c 'stablehlo.convolution.*tensor<4x4x12x' folded.mlir)"
    launch 0 run folded.mlir --inputs in.npz --expect expected.npz
    ends_with 2 'give both' launch 0 plan stem.hlo --space-to-depth
}

test_handover_refuses_by_name_and_writes_nothing() {
    local plan=(launch 0 plan --stablehlo "$work/written.mlir")
    ends_with 2 'head: cannot be handed over: negate is host code' "${plan[@]}" tests/cli/host.hlo
    ends_with 2 'replicas, and a manual computation has only partitions' "${plan[@]}" tests/errors/replica-id.hlo
    ends_with 2 'cannot be handed over: the op ragged-all-to-all' "${plan[@]}" tests/programs/ragged_all_to_all/program.mlir
    echo 'HloModule m ENTRY main { x = f32[8] parameter(0), sharding={devices=[2]0,1}
        ROOT y = f32[8] custom-call(x), custom_call_target="tpu_custom_call",
            metadata={source_file="model.py" source_line=12} }' >"$work/kernel.hlo"
    ends_with 2 '(model.py:12): cannot be handed over: the custom call tpu_custom_call' "${plan[@]}" "$work/kernel.hlo"
    [[ ! -e $work/written.mlir ]]
}

test_handover_replaces_only_its_own_files() {
    cp examples/tutorial/step.mlir "$work/mine.mlir"
    local plan=(launch 0 plan examples/tutorial/step.mlir)
    ends_with 2 'a partitioned program does not replace it' "${plan[@]}" --stablehlo "$work/mine.mlir"
    cmp examples/tutorial/step.mlir "$work/mine.mlir"
    ends_with 2 '--json and --stablehlo' "${plan[@]}" --stablehlo - --json -
    ends_with 2 'writes one plan' "${plan[@]}" --stablehlo "$work/new.mlir" --sweep
}
