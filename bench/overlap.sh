#!/usr/bin/env bash
# Times a training step with and without overlap, on two hosts that are network namespaces. Their
# links are shaped so that the step's traffic takes as long as its compute. It takes root.
#
#   bench/overlap.sh PATH_TO_SHARDMILL OUTPUT.json
set -euo pipefail
shardmill=$(realpath "$1")
output=$(realpath "$2")
cd "$(dirname "$0")/.."
source tests/cluster/hosts.sh

program=bench/programs/dense.hlo
scratch=$(mktemp -d)
trap 'remove_cluster; rm -rf "$scratch"' EXIT
make_cluster 2

PYTHONPATH=bench "${PYTHON:-/usr/bin/python3}" -B -c 'import numpy, sys, workloads
numpy.savez(sys.argv[2], *workloads.random_inputs(open(sys.argv[1]).read()))' \
    $program "$scratch/inputs.npz"

# Gives the median seconds of a step, after the first. $1 names the run, and $2 its hosts.
measure() {
    local name=$1 hosts=$2
    shift 2
    mpirun_on node1 --host "$hosts" "$shardmill" run $program --inputs "$scratch/inputs.npz" \
        --threads 1 --repeat 12 --outputs "$scratch/$name.npz" --stats "$scratch/stats.json" "$@" \
        >/dev/null
    cmp "$scratch/compute.npz" "$scratch/$name.npz" >&2
    jq '.step_seconds[1:] | sort | .[length / 2 | floor]' "$scratch/stats.json"
}

shopt -s inherit_errexit
compute=$(measure compute node1:2)
bytes=$(jq .bytes_sent_per_device "$scratch/stats.json")
mbit=$(jq -n "$bytes * 8 / $compute / 1e6 | ceil")
shape_link node1 "$mbit"
shape_link node2 "$mbit"
serial=$(measure serial node1,node2 --no-overlap)
overlapped=$(measure overlapped node1,node2)

jq -n "{bytes_sent_per_device: $bytes, link_mbit: $mbit, compute_seconds: $compute,
    serial_seconds: $serial, overlapped_seconds: $overlapped, speedup: ($serial / $overlapped)}" |
    tee "$output"
