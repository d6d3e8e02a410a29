# shellcheck shell=bash disable=SC2154
# A stall on one host. Faults between hosts are in tests/cluster.

# The second rank's program is a pipe that nobody writes to.
test_timeout_names_the_missing_rank() {
    local status=0
    mkfifo "$work/pipe"
    launch 1 "${run_mlp[@]}" --timeout 2 : -n 1 "${shardmill[@]}" run "$work/pipe" \
        --inputs "$mlp/inputs.npz" 2>"$scratch/stderr" || status=$?
    cat "$scratch/stderr"
    grep -x 'shardmill: waited 2 s for the .*; missing: rank 1 (.*)' "$scratch/stderr"
    same 1 $status
}
