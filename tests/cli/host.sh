# shellcheck shell=bash disable=SC2154
# Tests of host code, plugins and --verify. run.sh calls each test_* function.

plugin=$(dirname "${shardmill[-1]}")/median.so

# All the strings after "KEY": in a JSON file, on one line.
strings_of() {
    sed -n "s/^ *\"$2\": \"\(.*\)\",\?$/\1/p" "$1" | xargs
}

test_host_clusters_and_their_transfers_are_listed() {
    launch 0 plan tests/cli/host.hlo --json "$work/plan.json"
    same 'head middle middle tail' "$(strings_of "$work/plan.json" position)"
    # The second cluster finds `squares` on the host already.
    same 'squares first sum second' "$(jq -r '.transfers[].value' "$work/plan.json" | xargs)"
    same 'to_host to_device to_host to_device' "$(strings_of "$work/plan.json" direction)"
    same 0 "$(number "$work/plan.json" bytes_sent_per_device)"
}

test_plugin_gets_whole_values() {
    same '  0  f32[2]  13, 15' \
        "$(launch 2 run configs/plugin/whole.hlo --plugin "$plugin" --verify | grep '^  ')"
}

test_plugin_gets_each_tile_in_a_manual_region() {
    same '  0  f32[4]  1, 2, 16, 17' \
        "$(launch 2 run configs/plugin/per_tile.hlo --plugin "$plugin" --verify | grep '^  ')"
}

# Runs a command that must end with a status and a message that holds some words.
fails_with() {
    local expected=$1 words=$2 status=0
    shift 2
    launch "$@" 2>"$work/stderr" || status=$?
    same "$expected" "$status"
    same 1 "$(wc -l <"$work/stderr")"
    grep -qF "$words" "$work/stderr"
}

test_plugin_complaint_ends_all_ranks() {
    sed 's/f32/f64/g' configs/plugin/per_tile.hlo >"$work/wide.hlo"
    fails_with 1 'median: row_median: it takes an f32[m,n]' 2 run "$work/wide.hlo" --plugin "$plugin"
}

test_plugin_that_is_missing_or_unusable_is_refused() {
    fails_with 2 "without a --plugin that serves it" 2 run configs/plugin/whole.hlo
    fails_with 2 'cannot load the plugin' 0 run configs/plugin/whole.hlo --plugin README.md
    fails_with 2 "'row_median' is served already" \
        0 run configs/plugin/whole.hlo --plugin "$plugin" --plugin "$plugin"
}

test_verify_accepts_another_order_of_summation() {
    launch 3 "${run_mlp[@]}" --verify | grep -q 'match those of an unsharded run'
}

# With no tolerance, the first sum that is split differs, and ops before it do not.
test_verify_names_the_first_op_that_differs() {
    fails_with 1 'total: this is the first op to differ from the unsharded run: on device 0' \
        2 run tests/cli/cancelling.hlo --verify --tolerance 0 
}
