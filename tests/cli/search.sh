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
