# shellcheck shell=bash disable=SC2154
# Tests of the search for shardings. run.sh calls each test_* function.

write_step_with_no_annotation() {
    echo 'HloModule m ENTRY main { x = f32[96,512] parameter(0) w = f32[512,512] parameter(1)
        y = dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        i = f32[96,512] iota(), iota_dimension=1
        z = add(y, i)
        ROOT t = tanh(z) }' >step.hlo
    /usr/bin/python3 -c 'import numpy as np; r = np.random.default_rng(0)
np.savez("in.npz", x=r.normal(size=(96, 512)).astype("f4"), w=r.normal(size=(512, 512)).astype("f4") / 99)'
}

test_search_is_the_default_and_its_spec_gives_the_same_plan() {
    cd "$work" || return
    write_step_with_no_annotation
    local plan=(launch 0 plan step.hlo --devices 6 --machine cpu-cluster)
    "${plan[@]}" --write-spec spec.json --json found.json | grep '^Sharding chosen for cpu-cluster: '
    "${plan[@]}" --no-auto --spec spec.json --json again.json
    "${plan[@]}" --no-auto --json whole.json
    same "$(jq .summary found.json)" "$(jq .summary again.json)"
    same "$(jq -c .search.spec found.json)" "$(jq -c . spec.json)"
    jq -e --slurpfile whole whole.json '.summary.step_seconds < $whole[0].summary.step_seconds / 3' found.json
    jq -e 'has("search") | not' again.json
    ends_with 2 "the spec's mesh has 6 devices, not 4" launch 0 plan step.hlo --spec spec.json --devices 4
    ends_with 2 'does not go with --no-auto' "${plan[@]}" --auto --no-auto
}

test_search_gives_all_ranks_one_plan() {
    cd "$work" || return
    write_step_with_no_annotation
    launch 3 run step.hlo --inputs in.npz --verify >three.txt
    launch 0 run step.hlo --inputs in.npz --devices 3 >alone.txt
    grep '^Sharding chosen for cpu-cluster: .*"dimensions"' three.txt
    same "$(grep '^Sharding\|^  ' three.txt)" "$(grep '^Sharding\|^  ' alone.txt)"
}

test_search_is_kept_in_a_checkpoint() {
    cd "$work" || return
    write_step_with_no_annotation
    local job=(launch 0 run step.hlo --inputs in.npz --carry '0=0' --checkpoint run.ckpt)
    "${job[@]}" --devices 4 --steps 1 --machine tpu-v4 | grep 'chosen for tpu-v4'
    "${job[@]}" --devices 4 --steps 2 --resume | grep 'chosen for tpu-v4'
    "${job[@]}" --devices 4 --steps 3 --resume | grep 'chosen for tpu-v4'
    "${job[@]}" --devices 3 --steps 4 --resume | grep 'chosen for cpu-cluster'
}

test_search_can_ignore_annotations() {
    local plan=(launch 0 plan "$mlp/step.hlo")
    "${plan[@]}" --ignore-annotations --write-spec "$work/spec.json" --json "$work/found.json"
    jq -e '.devices == 4 and .summary.bytes_sent_per_device == 0' "$work/found.json"
    same "$(jq .summary "$work/found.json")" "$("${plan[@]}" --spec "$work/spec.json" --json - | jq .summary)"
    launch 2 run "$mlp/step.hlo" --ignore-annotations --inputs "$mlp/inputs.npz" --expect "$mlp/expected.npz"
}

test_search_writes_the_annotations_if_it_does_not_run() {
    local plan=(launch 0 plan examples/tutorial/step.mlir)
    "${plan[@]}" --write-spec "$work/spec.json" --json "$work/own.json"
    jq -e '.inputs | length > 0' "$work/spec.json"
    same "$(jq .summary "$work/own.json")" "$("${plan[@]}" --spec "$work/spec.json" --json - | jq .summary)"
}

test_remedies_give_the_figures_that_they_promise() {
    tests/remedies.sh "${shardmill[*]}" examples/tutorial/step.mlir tests/cli/gather.hlo "$mlp/step.hlo"
}

# Gathering the input takes no time here, but with no tiling each device would do all the work.
# With x replicated nothing is sent, but each device multiplies the whole matrices.
test_remedies_that_are_slower_are_not_offered() {
    echo 'HloModule m ENTRY main { x = f32[8192,8192] parameter(0), sharding={devices=[2,1]0,1}
        ROOT y = f32[8192,8192] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0} }' \
        >"$work/program.hlo"
    jq '.link_bytes_per_second = 1e13' configs/machines/tpu-v4.json >"$work/quick.json"
    jq '.link_bytes_per_second = 1e8' configs/machines/tpu-v4.json >"$work/slow.json"
    local remedies='[.collectives[].remedy]'
    plan_has "$remedies == [null]" "$work/program.hlo" --machine "$work/quick.json"
    plan_has "$remedies"' == ["shard input x as replicated"]' "$work/program.hlo" --machine "$work/slow.json"
    plan_has "$remedies == [null]" "$work/program.hlo" --machine "$work/slow.json" --remedies 0
}

# A whole copy of the stack would be quicker than gathering a matrix from it.
test_remedies_that_do_not_fit_are_not_offered() {
    echo 'HloModule m ENTRY main { x = f32[4096,256] parameter(0), sharding={devices=[2,1]0,1}
        layers = f32[64,256,256] parameter(1), sharding={devices=[1,2,1]0,1} i = s32[] parameter(2)
        zero = s32[] constant(0)
        one = f32[1,256,256] dynamic-slice(layers, i, zero, zero), dynamic_slice_sizes={1,256,256}
        w = f32[256,256] reshape(one)
        ROOT y = f32[4096,256] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }' \
        >"$work/program.hlo"
    local whole='[.collectives[].remedy] | index("shard input layers as replicated")'
    plan_has "$whole" "$work/program.hlo"
    plan_has "$whole | not" "$work/program.hlo" --max-memory 16MiB
}

test_reports_name_an_uneven_split() {
    echo 'HloModule m ENTRY main { x = f32[64,576] parameter(0)
        ROOT y = f32[64,9,64] reshape(x) }' >"$work/program.hlo"
    echo '{"mesh": {"m": 2}, "inputs": {"x": [null, "m"]}, "outputs": {"0": [null, "m"]}}' >"$work/spec.json"
    plan_has '(.collectives[0].uneven | test("size 576, is split unevenly over 2"))
        and .inputs[0].partition_spec == "P(None, \"m\")"' "$work/program.hlo" --spec "$work/spec.json"
}

test_why_lists_every_value() {
    launch 0 plan examples/tutorial/step.mlir --why '*' >"$work/why.txt"
    grep -F 'input x is P("data", None)' "$work/why.txt"
    grep -F 'tanh.1 (export.py:13) is P("data", "model")' "$work/why.txt"
    (($(grep -c '^[a-z].* is ' "$work/why.txt") > 25))
}

# The look-up and the sum over each bag run as one nest, which reads 2 MiB of a table of 1 GiB.
test_a_look_up_is_priced_by_the_rows_that_it_reads() {
    echo 'HloModule m add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
        ENTRY main { table = f32[67108864,4] parameter(0) ids = s32[32768,4,1] parameter(1)
        rows = f32[32768,4,4] gather(table, ids), offset_dims={2}, collapsed_slice_dims={0},
            start_index_map={0}, index_vector_dim=2, slice_sizes={1,4}
        zero = f32[] constant(0)
        ROOT bags = f32[32768,4] reduce(rows, zero), dimensions={1}, to_apply=add }' >"$work/program.hlo"
    plan_has '[.ops[] | [.kind, .bytes]] == [["nest", 3 * 1048576]]' "$work/program.hlo"
}

test_a_factorisation_is_priced_near_the_rate_of_products() {
    echo 'ENTRY e { x = f32[64,500,500] parameter(0) ROOT y = cholesky(x), lower=true }' >"$work/program.hlo"
    plan_has '.modelled.utilization | . > 0.2 and . < 0.4' "$work/program.hlo" --machine cpu-cluster
    sed -i 's/64,500,500/8192,8192/' "$work/program.hlo" # this one goes by panels
    plan_has '.modelled.utilization | . > 0.6 and . < 0.9' "$work/program.hlo" --machine cpu-cluster
}

# A halo of columns takes a few elements from every row, where a halo of rows is one run of memory.
test_a_stencil_on_cpus_is_cut_between_rows() {
    echo 'add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }
        ENTRY e { x = f32[2048,2048] parameter(0) zero = f32[] constant(0)
        ROOT y = reduce-window(x, zero), window={size=3x3 pad=1_1x1_1}, to_apply=add }' >"$work/program.hlo"
    local dimension seconds=()
    for dimension in 0 1; do
        echo '{"mesh": {"x": 2}, "dimensions": {"x": ["x:'$dimension'"]}}' >"$work/spec.json"
        seconds+=("$(launch 0 plan "$work/program.hlo" --spec "$work/spec.json" --machine cpu-cluster --json - |
            jq .summary.step_seconds)")
    done
    jq -en "${seconds[0]} * 1.002 < ${seconds[1]}"
}
