# shellcheck shell=bash disable=SC2154
# Tests of custom calls that have a sharding rule. run.sh calls each test_* function.

# Prints a program that takes the medians of five rows, which lie on four devices, with that rule.
medians_with_rule() {
    cat <<EOF
HloModule medians
ENTRY main {
  column = f32[3,5] iota(), iota_dimension=0
  row = f32[3,5] iota(), iota_dimension=1
  sums = f32[3,5] add(row, column), sharding={devices=[1,4]<=[4]}
  x = f32[5,3] transpose(sums), dimensions={1,0}
  ROOT median = f32[5] custom-call(x), custom_call_target="row_median", frontend_attributes={xla.sdy.sharding_rule="#sdy.op_sharding_rule<$1, custom>"}, sharding={devices=[4]<=[4]}
}
EOF
}

test_plugin_gets_uneven_tiles_of_a_call_with_a_rule() {
    medians_with_rule '([i, j])->([i]) {i=5, j=3} need_replication={j}' >"$work/rule.hlo"
    local library
    library=$(dirname "${shardmill[-1]}")/median.so
    same '  0  f32[5]  min 1, mean 3, max 5' \
        "$(launch 3 run "$work/rule.hlo" --plugin "$library" --verify | grep '^  ')"
    launch 0 plan "$work/rule.hlo" --json "$work/plan.json"
    same 0 "$(number "$work/plan.json" bytes_sent_per_device)"
    same 0 "$(jq '.transfers | length' "$work/plan.json")"
}

test_rule_that_does_not_fit_its_call_is_refused() {
    medians_with_rule '([i])->([i]) {i=5}' >"$work/rule.hlo"
    fails_with 2 'the sharding rule of row_median should name each dimension' 0 plan "$work/rule.hlo"
}
