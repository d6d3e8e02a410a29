# shellcheck shell=bash disable=SC2154
# The scaling benchmark. Sourced by run.sh, whose variables and functions these tests use.

scaling() {
    /usr/bin/python3 -B bench/scaling.py --shardmill "${shardmill[*]}" --repeat 1 \
        --json "$work/out.json" "$@"
}

# Makes $work/launch a script with the text on standard input.
make_launcher() {
    { echo '#!/bin/sh' && cat; } >"$work/launch"
    chmod +x "$work/launch"
}

test_scaling_keeps_results_around_failures() {
    local example=configs/examples/mlp status=0
    sed 's/ subtract(/ add(/' $example/step.hlo >"$work/wrong.hlo"
    # A job of 3 computes something else, and one of 4 is a single process.
    make_launcher <<END
ranks=\$1 && shift
[ \$ranks = 2 ] && exec ${launcher[*]} -n 2 "\$@"
[ \$ranks = 3 ] && set -- \$(echo "\$@" | sed 's|$example/step.hlo|$work/wrong.hlo|')
exec "\$@"
END
    scaling $example/step.hlo --inputs $example/inputs.npz --ranks 1,2,3,4 \
        --launcher "$work/launch {ranks}" || status=$?
    same 1 "$status"
    jq -e '.checked and (.simulated | not) and (.series[0].points |
        map([.ranks, .devices]) == [[1, 4], [2, 4], [3, null], [4, null]] and
        .[1].bytes_sent_per_device > 0 and
        .[0].speedup == 1 and .[1].efficiency == .[1].speedup / 2 and
        (.[1].speedup * .[1].seconds / .[0].seconds - 1 | fabs) < 1e-9 and
        (.[2].error | test("status 1: shardmill: .*expected.npz")) and
        (.[3].error | contains("size was 1")))' "$work/out.json"
}

# No host is contacted: the launcher notes what it was given, and fails.
test_scaling_places_ranks_by_hostfile() {
    printf '%b\r\n' '\xef\xbb\xbf# ours' 'a slots = 2 port=22 # old' '' me@b:1 'c ' c >"$work/hosts"
    make_launcher <<END
echo "\$1 \$(paste -sd/ "\$2")" >"$work/placed"
shift 3 && [ \$1 = env ] && exec "\$@"
echo 'shardmill: no such host' && exit 9
END
    scaling stencil --scaling weak --ranks 4 --no-check --hostfile "$work/hosts" \
        --launcher "$work/launch {hosts} {hostfile} {ranks}" && return 1
    same 'a:2,me@b:1,c:1 a slots=2 port=22/me@b slots=1/c slots=1' "$(<"$work/placed")"
    same '[{"ranks":4,"hosts":3,"error":"launch ended with status 9: shardmill: no such host"}]' \
        "$(jq -c '.series[0].points' "$work/out.json")"
    echo 'd slots=many' >>"$work/hosts"
    same "scaling: $work/hosts:7: 'many' is not a number of slots" \
        "$(scaling --hostfile "$work/hosts" 2>&1)"
}

# They are only planned, since under the emulator a run would take minutes.
test_scaling_programs_divide_their_work() {
    local folder
    PYTHONPATH=bench /usr/bin/python3 -B - "$work" <<'END'
import pathlib, sys, workloads
workloads.STRONG_UNITS = 2
for name in workloads.LAYOUTS:
    program, folder = workloads.BuiltIn(name, "strong", 1), pathlib.Path(sys.argv[1], name)
    folder.mkdir()
    program.prepare(8, folder)
    program.shard(8, folder)
END
    for folder in "$work"/{transformer,convnet,stencil,pipeline}; do
        launch 0 plan "$folder"/*.hlo --json "$work/whole.json"
        launch 0 plan "$folder"/*.hlo --spec "$folder/spec-8.json" --json "$work/split.json"
        jq -se 'map(.summary.flops_per_device) | .[1] < .[0] / 7' "$work"/{whole,split}.json
    done
}
