#!/usr/bin/env bash
# Usage: run.sh BUILD SECONDS [WORD]
# Fuzzes each target whose name holds WORD. Corpora grow in BUILD/fuzz/targets.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=$1/fuzz seconds=$2 word=${3:-}

SM_FUZZ_FOLDER=$(mktemp -d)
trap 'rm -rf "$SM_FUZZ_FOLDER"' EXIT
export SM_FUZZ_FOLDER UBSAN_OPTIONS=print_stacktrace=1

python3 tests/fuzz/seed.py "$folder/targets" "$1/shardmill"
status=0
for target in "$folder"/targets/*"$word"*; do
    name=${target##*/}
    if SM_FUZZ_TARGET=$name "$folder/libfuzzer" "$target/corpus" -dict="$target/dictionary" \
        -max_total_time="$seconds" -max_len=16000 -malloc_limit_mb=600 \
        -entropic_scale_per_exec_time=1 -artifact_prefix="$target/" >"$target/log" 2>&1; then
        awk -v name="$name" '$2 == "DONE" {
            print "ok     " name " (" substr($1, 2) " runs reach " $4 " edges)" }' "$target/log"
    else
        echo "FAILED $name (all output is in $target/log)"
        grep -a 'SUMMARY\|Test unit written' "$target/log" || true
        status=1
    fi
done
exit "$status"
