#!/usr/bin/env bash
# Applies every remedy that is offered for each program, and checks that the plan then has the figures
# that the remedy promised, and that its step is no slower. Fails too if there is no remedy at all.
#
#   tests/remedies.sh 'COMMAND' PROGRAM...
set -euo pipefail
read -ra shardmill <<<"$1"
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

applied=0
for program; do
    "${shardmill[@]}" plan "$program" --json - >"$work/before.json"
    while read -r remedy; do
        jq .spec <<<"$remedy" >"$work/spec.json"
        "${shardmill[@]}" plan "$program" --spec "$work/spec.json" --remedies 0 --json - >"$work/after.json"
        if ! jq -e --argjson promise "$remedy" --slurpfile before "$work/before.json" '.summary
            | {step_seconds, peak_bytes_per_device, bytes_sent_per_device} == ($promise | del(.spec))
              and .step_seconds <= $before[0].summary.step_seconds' "$work/after.json" >/dev/null; then
            echo "$program: this remedy does not hold: $remedy" >&2
            exit 1
        fi
        applied=$((applied + 1))
    done < <(jq -c '[.collectives[].remedy_plan | values] | unique[]' "$work/before.json")
done
echo "$applied remedies gave their figures"
((applied > 0))
