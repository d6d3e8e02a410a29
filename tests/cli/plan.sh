# shellcheck shell=bash disable=SC2154
# Tests of plan, diff and calibrate. run.sh calls each test_* function, from the project's root.

# Whether a jq expression is true of the JSON report for the rest of the words.
plan_has() {
    local claim=$1
    shift
    launch 0 plan "$@" --json "$work/plan.json" >/dev/null
    jq -e "def near(x): (. - x | fabs) <= 1e-6 * x; $claim" "$work/plan.json" ||
        { jq -c '.modelled, .collectives[], .warnings[]' "$work/plan.json" && false; }
}

# Runs the rest of the words, which must fail with that status and a message that has that text.
exits_with() {
    local expected=$1 message=$2 status=0
    shift 2
    launch 0 "$@" >"$work/stdout" 2>"$work/stderr" || status=$?
    same "$expected 1" "$status $(wc -l <"$work/stderr")"
    grep -F -- "$message" "$work/stderr" || { cat "$work/stderr" && false; }
}

test_plan_summary() {
    same "$(<tests/cli/plan.txt)" "$(launch 0 plan tests/cli/gather.hlo --machine tests/cli/slow.json)"
}

test_plan_summary_of_a_long_program_fits_a_screen() {
    local i
    {
        echo 'HloModule many ENTRY main {'
        for i in {0..39}; do
            echo "x$i = f32[2,$((i + 1))] parameter($i), sharding={devices=[2,1]0,1}"
            echo "y$i = f32[2,$((i + 1))] copy(x$i), sharding={replicated}"
        done
        echo "ROOT all = ($(seq -s , -f 'f32[2,%g]' 40)) tuple($(seq -s , -f y%g 0 39)) }"
    } >"$work/many.hlo"
    launch 0 plan "$work/many.hlo" >"$work/summary"
    (($(wc -l <"$work/summary") <= 50))
    grep 'Inputs: the largest 8 of 40' "$work/summary"
    grep '39  x39  f32\[2,40\]' "$work/summary"
    grep 'In all: all-gather 3.20 KiB' "$work/summary"
}

test_machines_by_name_equal_their_files() {
    local file
    for file in configs/machines/*.json; do
        launch 0 plan tests/cli/gather.hlo --machine "$file" --json "$work/file.json"
        launch 0 plan tests/cli/gather.hlo --machine "$(basename "$file" .json)" \
            --json "$work/name.json"
        same "$(grep _seconds "$work/file.json")" "$(grep _seconds "$work/name.json")"
    done
}

test_dump_writes_each_pass() {
    launch 0 plan "$mlp"/step.hlo --dump "$work/passes"
    grep -q tanh "$work"/passes/00-*.txt
    grep -q tanh "$work"/passes/02-*.txt
}

# --dump also verifies each pass. A dump that is kept beside its program must not change unnoticed.
test_plans_are_verified_and_match_their_dumps() {
    local program folder options kept known compared=0
    known=$(launch 0 plan --help | grep -Eo -- '--[a-z-]+' | paste -sd '|')
    for program in tests/programs/*/program.*; do
        folder=${program%/*} options=()
        [[ ! -f $folder/spec.json ]] || options=(--spec "$folder/spec.json")
        [[ ! -f $folder/options.txt ]] ||
            read -ra options < <(grep -Eo -- "($known) [^-][^ ]*" "$folder/options.txt" |
                xargs echo "${options[@]}")
        rm -rf "$work/passes"
        if ! launch 0 plan "$program" "${options[@]}" --dump "$work/passes" >/dev/null 2>"$work/stderr"; then
            # Only a program whose shapes come with its inputs cannot be planned alone.
            grep -- 'its shape to plan with --shape' "$work/stderr" || { cat "$work/stderr" && false; }
        fi
        kept=$folder/dump-${program##*.}.txt
        [[ -f $kept ]] || continue
        diff "$kept" "$work"/passes/*-memory.txt
        compared=$((compared + 1))
    done
    ((compared >= 3))
}

test_utilisation_counts_repeated_work_once() {
    local dot='ROOT z = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}'
    step_takes 1 'flops_per_second: 1024' "x = f32[8,8] parameter(0) $dot" --devices 4 --no-auto
    jq -e '.modelled.utilization == 0.25' "$work/plan.json"
    step_takes 1 'flops_per_second: 1024' "x = f32[8,8] parameter(0), sharding={maximal device=1} $dot,
        sharding={maximal device=1}" --devices 2
    jq -e '.modelled.utilization == 0.5' "$work/plan.json"
}

test_plan_json_has_reasons_and_memory() {
    plan_has '(.collectives | length == 1) and (.collectives[0] | .kind == "all-gather"
            and .bytes == 6144 and .group_size == 4 and .op == "y" and .seconds == 7
            and (.source | endswith("model.py:7")) and .from_annotations[0].on == "input x"
            and .to_annotations[0].sharding == "{replicated}" and (.remedy | endswith("as [4,1]")))
        and (.memory | .fits == false and .peak.op == "y" and [.largest[].bytes] == [8192, 2048])
        and .grids[.inputs[0].grid] == {tiles: [4, 1], holders: [0, 1, 2, 3]}' \
        tests/cli/gather.hlo --machine tests/cli/slow.json
}

# The schema lets reports gain keys. Closing it here shows that it describes all that they have.
test_plan_reports_match_the_schema() {
    local program reports=()
    for program in tests/cli/{gather,host}.hlo "$mlp"/step.hlo \
        tests/programs/{conjugate_gradient,dumped_nested_regions}/program.hlo; do
        reports+=(--instance "$work/${#reports[@]}.json")
        launch 0 plan "$program" --json "${reports[-1]}" >/dev/null
    done
    jq 'walk(if type == "object" and has("required") then .additionalProperties = false else . end)' \
        docs/plan.schema.json >"$work/schema"
    /usr/bin/python3 -m jsonschema "${reports[@]}" "$work/schema"
}

test_planned_bytes_equal_counted_bytes() {
    local folder options inputs compared=0
    for folder in tests/programs/*; do
        [[ -f $folder/program.hlo && ! -f $folder/options.txt ]] || continue
        options=() inputs=()
        [[ ! -f $folder/spec.json ]] || options=(--spec "$folder/spec.json")
        [[ ! -f $folder/inputs.npz ]] || inputs=(--inputs "$folder/inputs.npz")
        launch 0 plan "$folder/program.hlo" "${options[@]}" --json - >"$work/plan.json"
        jq -e .summary.counts_known "$work/plan.json" || continue
        launch 0 run "$folder/program.hlo" "${options[@]}" "${inputs[@]}" --stats - >"$work/stats.json"
        # For routes that depend on data, the plan gives the worst case.
        if jq -e 'any(.collectives[].kind; test("^(routed|ragged)"))' "$work/plan.json"; then
            (($(number "$work/stats.json" bytes_sent_per_device) <= $(number "$work/plan.json" bytes_sent_per_device)))
            continue
        fi
        same "$folder $(number "$work/plan.json" bytes_sent_per_device)" \
            "$folder $(number "$work/stats.json" bytes_sent_per_device)"
        compared=$((compared + 1))
    done
    ((compared >= 3))
}

# 16 devices in a 4 x 4 mesh gather 3 KiB along one axis, on links of 1 KiB/s and 1 s.
gather_takes() {
    local axes=$1 figures=$2 claim=$3
    echo "{\"mesh\": {\"a\": 4, \"b\": 4}, \"inputs\": {\"x\": $axes}}" >"$work/spec.json"
    echo 'HloModule m ENTRY main { x = f32[4,256] parameter(0)
        ROOT y = f32[4,256] copy(x), sharding={replicated} }' >"$work/program.hlo"
    jq ". + {link_latency_seconds: 1} + {$figures}" tests/cli/slow.json >"$work/machine.json"
    plan_has ".collectives[0] | $claim" "$work/program.hlo" --spec "$work/spec.json" \
        --machine "$work/machine.json"
}

test_collectives_are_priced_on_the_links_that_they_cross() {
    local network='network_bytes_per_second: 128, network_latency_seconds: 10'
    gather_takes '["b", null]' "devices_per_node: 4, $network" \
        '(.seconds | near(2 + 3)) and (.crosses_network | not)'
    gather_takes '["a", null]' "devices_per_node: 4, $network" \
        '(.seconds | near(20 + 24)) and .crosses_network'
    # 2 KiB within each pair, and then 1 KiB between the pairs.
    gather_takes '["b", null]' "devices_per_node: 2, $network" '.seconds | near(1 + 2 + 10 + 8)'
    gather_takes '["a", null]' 'torus: [4, 4]' '.seconds | near(3 + 3)'
    gather_takes '["a", null]' 'torus: [4, 4], wraparound: 4' '.seconds | near(2 + 1.5)'
    # Four groups interleave along one line.
    gather_takes '["a", null]' 'torus: [16]' '.seconds | near(12 + 12)'
}

test_ops_are_priced_by_a_roofline() {
    echo 'HloModule m ENTRY main { x = f32[8,8] parameter(0) y = f32[8,8] parameter(1)
        ROOT z = f32[8,8] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0} }' \
        >"$work/dot.hlo"
    local figures seconds bottleneck
    while IFS=';' read -r figures seconds bottleneck; do
        jq ". + {flops_per_second: 1024, $figures}" tests/cli/slow.json >"$work/machine.json"
        plan_has "(.summary.step_seconds | near($seconds)) and .modelled.bottleneck == \"$bottleneck\"
            and (.modelled.utilization | near(1 / $seconds))" "$work/dot.hlo" --machine "$work/machine.json"
    done <<END
memory_bytes_per_second: 1536;1;arithmetic
memory_bytes_per_second: 256;3;memory bandwidth
memory_bytes_per_second: 1024, product_overlap: 0;1.25;arithmetic
memory_bytes_per_second: 256, cache_bytes: 4096, cache_bytes_per_second: 384;2;memory bandwidth
memory_bytes_per_second: 1536, thin_flops_per_second: 256, packing_seconds: 1;4;arithmetic
END
}

# Whether the program, given as its entry's lines, takes that long with those figures.
step_takes() {
    local seconds=$1 figures=$2 lines=$3
    shift 3
    echo "HloModule m
        sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
        ENTRY main { $lines }" >"$work/program.hlo"
    jq ". + {$figures}" tests/cli/slow.json >"$work/machine.json"
    plan_has ".summary.step_seconds | near($seconds)" "$work/program.hlo" \
        --machine "$work/machine.json" "$@"
}

test_kernels_are_priced_by_what_they_do() {
    local dot='dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}'
    local convolve='convolution(x, w), window={size=3x3}, dim_labels=b01f_01io->b01f'
    local rates='flops_per_second: 9, small_filter_flops_per_second: 18'
    step_takes 512 'packing_seconds: 1, thin_flops_per_second: 1' \
        "x = f32[16,16] parameter(0) ROOT y = f32[16,16] $dot"
    step_takes 4+1 'flops_per_second: 2048, memory_bytes_per_second: 1024, fetch_overlap: 0' \
        "x = f32[16,16] parameter(0) ROOT y = f32[16,16] $dot"
    local images='x = TYPE[12,4,4,16] parameter(0) w = TYPE[3,3,16,16] parameter(1) ROOT y = TYPE[12,2,2,16]'
    step_takes "48*256" "$rates" "${images//TYPE/f32} $convolve"
    # The kernel refuses Winograd's method to f64, to features that are not last, and to few results.
    step_takes "48*512*2" "$rates" "${images//TYPE/f64} $convolve"
    step_takes "48*512" "$rates" "x = f32[12,16,4,4] parameter(0) w = f32[3,3,16,16] parameter(1)
        ROOT y = f32[12,16,2,2] ${convolve//b01f/bf01}"
    step_takes 512 "$rates" \
        "x = f32[1,3,3,16] parameter(0) w = f32[3,3,16,16] parameter(1) ROOT y = f32[1,1,1,16] $convolve"
    step_takes 96 "$rates" \
        "x = f32[1,3,3,3] parameter(0) w = f32[3,3,3,16] parameter(1) ROOT y = f32[1,1,1,16] $convolve"
    step_takes 8+4 'divisions_per_second: 1, functions_per_second: 2' \
        'x = f32[8] parameter(0) y = f32[8] sqrt(x) ROOT z = f32[8] tanh(y)'
    step_takes 5 'gathers_per_second: 1' 'x = f32[9,4] parameter(0) i = s32[5,1] parameter(1)
        ROOT y = f32[5,4] gather(x, i), offset_dims={1}, collapsed_slice_dims={0},
            start_index_map={0}, index_vector_dim=1, slice_sizes={1,4}'
}

test_products_are_priced_by_their_type() {
    local type seconds rates='flops_per_second: 8192, narrow_flops_per_second: 4096,
        half_flops_per_second: 2048, byte_flops_per_second: 1024, storing_seconds: (1 / 16),
        narrow_storing_seconds: (1 / 8)'
    while read -r type seconds; do
        step_takes "$seconds" "$rates" "x = ${type}[16,16] parameter(0)
            ROOT y = ${type}[16,16] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    done <<<$'f32 1+16\nbf16 2+32\nf16 4+32\ns8 8+32'
    step_takes 4+32 "$rates" 'x = bf16[16,16] parameter(0) ROOT y = bf16[16,16] dot(x, x),
        lhs_contracting_dims={1}, rhs_contracting_dims={0}, operand_precision={highest,highest}'
    # Half of a dilated input is holes.
    step_takes 12 'flops_per_second: 2' 'x = f32[1,4,1] parameter(0) w = f32[4,1,1] parameter(1)
        ROOT y = f32[1,6,1] convolution(x, w), window={size=4 pad=1_1 lhs_dilate=2},
            dim_labels=b0f_0io->b0f'
}

test_fusions_pay_for_rows_and_edges() {
    local costs='row_seconds: 1, edge_seconds: 10' x='x = f32[5,8] parameter(0) zero = f32[] constant(0)'
    step_takes 20 "$costs, vector_flops_per_second: 2" "$x ROOT y = f32[5,8] negate(x)"
    step_takes 20 'vector_flops_per_second: 2' "$x three = f32[] constant(3)
        all = f32[5,8] broadcast(three), dimensions={} p = f32[5,8] multiply(x, all) ROOT y = f32[5,8] add(x, p)"
    jq -e '.ops[0].flops == 80' "$work/plan.json"
    step_takes 5+20 "$costs, reductions_per_second: 2" \
        "$x ROOT y = f32[5] reduce(x, zero), dimensions={1}, to_apply=sum"
    step_takes 5+50 "$costs" "$x z = f32[5,1] parameter(1)
        p = f32[5,9] concatenate(x, z), dimensions={1} ROOT y = f32[5,9] negate(p)"
    step_takes 6 "$costs" "$x z = f32[1,8] parameter(1)
        p = f32[6,8] concatenate(x, z), dimensions={0} ROOT y = f32[6,8] negate(p)"
}

# Caches of 1 KiB hold nothing of these tensors of 16 KiB, and a pass over one takes 16 s.
small_caches='memory_bytes_per_second: 1024, near_cache_bytes: 1024, near_cache_bytes_per_second: 1e30'

test_chains_pass_their_data_along() {
    local rest='zero = f32[] constant(0) s = f32[64] reduce(x, zero), dimensions={D}, to_apply=sum
        all = f32[64,64] broadcast(s), dimensions={0} ROOT y = f32[64,64] divide(x, all)'
    local rows="x = f32[64,64] parameter(0) ${rest/D/1}" columns="x = f32[64,64] parameter(0) ${rest/D/0}"
    step_takes 48.5 "$small_caches" "$rows"
    step_takes '16.25+16.25/4+16' "$small_caches, chained_bytes_per_second: 4096" "$rows"
    step_takes 48.5 "$small_caches, chained_bytes_per_second: 4096" "$columns"
}

# Four trips write their state in place, after one copy of it.
test_trips_pass_their_data_along() {
    echo 'HloModule m
        more { s = (s32[], f32[4096]) parameter(0) i = s32[] get-tuple-element(s), index=0
            n = s32[] constant(4) ROOT go = pred[] compare(i, n), direction=LT }
        trip { s = (s32[], f32[4096]) parameter(0) i = s32[] get-tuple-element(s), index=0
            x = f32[4096] get-tuple-element(s), index=1 y = f32[4096] tanh(x) one = s32[] constant(1)
            j = s32[] add(i, one) ROOT t = (s32[], f32[4096]) tuple(j, y) }
        ENTRY main { x = f32[4096] parameter(0) i = s32[] constant(0) s = (s32[], f32[4096]) tuple(i, x)
            w = (s32[], f32[4096]) while(s), condition=more, body=trip
            ROOT y = f32[4096] get-tuple-element(w), index=1 }' >"$work/program.hlo"
    local figures seconds
    while IFS=';' read -r figures seconds; do
        jq ". + {$small_caches, $figures}" tests/cli/slow.json >"$work/machine.json"
        plan_has ".ops[] | select(.op == \"y\" and .kind == \"fusion\").seconds | near($seconds)" \
            "$work/program.hlo" --machine "$work/machine.json"
    done <<END
write_cost: 2;4 * (16 + 32)
write_cost: 2, rewrite_cost: 0.5;4 * (16 + 8)
looped_bytes_per_second: 4096;32 + 3 * 8
END
}

test_an_exchange_waits_for_the_last_device() {
    step_takes '4+0.5+6' 'reductions_per_second: 1, link_bytes_per_second: 1e30, drift_seconds: 9' \
        'zero = f32[] constant(0) x = f32[8] parameter(0), sharding={devices=[2]0,1}
        ROOT s = f32[] reduce(x, zero), dimensions={0}, to_apply=sum'
}

test_machine_files_of_the_first_release_open() {
    local keys=({,narrow_,small_filter_,vector_,scalar_}flops_per_second functions_per_second
        {memory,transposed,cache,near_cache,link,network,host}_bytes_per_second op_seconds write_cost
        {memory,cache,near_cache}_bytes {link,network,host}_latency_seconds devices_per_node wraparound
        {memory,product,communication}_overlap)
    jq -n '[$ARGS.positional[] | {(.): 1}] | add' --args "${keys[@]}" >"$work/machine.json"
    plan_has '.summary.step_seconds > 0' "$mlp"/step.hlo --machine "$work/machine.json"
}

# The weights are cut for memory's sake, and each layer gathers its own.
test_remedy_names_the_input_that_is_gathered() {
    echo 'HloModule m ENTRY main { x = f32[512,8] parameter(0), sharding={devices=[2,1]0,1}
        layers = f32[3,8,8] parameter(1), sharding={devices=[1,2,1]0,1} i = s32[] parameter(2)
        zero = s32[] constant(0) one = f32[1,8,8] dynamic-slice(layers, i, zero, zero), dynamic_slice_sizes={1,8,8}
        w = f32[8,8] reshape(one)
        ROOT y = f32[512,8] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }' >"$work/program.hlo"
    plan_has '[.collectives[].remedy] == ["shard input layers as replicated"]' "$work/program.hlo"
    sed -i 's/{devices=\[1,2,1\]0,1}/{replicated}/' "$work/program.hlo"
    plan_has '.collectives == []' "$work/program.hlo"
}

test_results_of_one_fusion_have_their_own_names() {
    echo 'HloModule m
        sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
        ENTRY main { x = f32[8,8] parameter(0) zero = f32[] constant(0) e = f32[8,8] exponential(x)
            s = f32[8] reduce(e, zero), dimensions={1}, to_apply=sum
            ROOT all = (f32[8,8], f32[8]) tuple(e, s) }' >"$work/program.hlo"
    plan_has '[.ops[].kind] == ["fusion"] and ([.memory.largest[].value] | sort) == ["e", "input x", "s"]' \
        "$work/program.hlo"
}

# Each sort reads 1 KiB and writes 1 KiB. Only the second one's operand is fresh.
test_caches_serve_what_was_used_lately() {
    echo 'HloModule m
        less { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = pred[] compare(a, b), direction=LT }
        ENTRY main { x = f32[16,16] parameter(0) y = f32[16,16] sort(x), dimensions={0}, to_apply=less
            z = f32[16,16] sort(y), dimensions={1}, to_apply=less
            large = f32[4096] parameter(1) flushed = f32[4096] negate(large)
            ROOT all = (f32[16,16], f32[4096]) tuple(z, flushed) }' >"$work/program.hlo"
    jq '. + {memory_bytes_per_second: 1024, cache_bytes: 2048, cache_bytes_per_second: 1e30}' \
        tests/cli/slow.json >"$work/machine.json"
    plan_has '[.ops[] | [.op, (.seconds | round)]] == [["flushed", 32], ["y", 2], ["z", 1]]' \
        "$work/program.hlo" --machine "$work/machine.json"
}

# A gather of 32.5 s, and a product of 16 s that either needs it or does not.
test_exchanges_hide_behind_ops_that_do_not_need_them() {
    local dot='lhs_contracting_dims={1}, rhs_contracting_dims={1}, sharding={replicated}'
    local gather='x = f32[128,128] parameter(0), sharding={devices=[2,1]0,1}
        y = f32[128,128] copy(x), sharding={replicated}'
    local apart="$gather w = f32[128,128] parameter(1), sharding={replicated}
        z = f32[128,128] dot(w, w), $dot ROOT all = (f32[128,128], f32[128,128]) tuple(y, z)"
    local rate='flops_per_second: 262144'
    step_takes 48.5 "$rate" "$apart"
    step_takes 32.5 "$rate, link_overlap: 1" "$apart"
    jq -e '[.modelled.hidden_seconds, ([.timeline[].hidden_seconds] | add),
        ([.timeline[].hiding_seconds] | add)] == [16, 16, 16]' "$work/plan.json"
    step_takes 48.5-32.5/4 "$rate, link_overlap: 0.25" "$apart"
    step_takes 48.5 "$rate, link_overlap: 1" "$apart" --no-overlap
    step_takes 48.5 "$rate, network_overlap: 1" "$apart"
    step_takes 32.5 "$rate, network_overlap: 1, devices_per_node: 1" "$apart"
    local chained="$gather ROOT z = f32[128,128] dot(y, y), $dot"
    step_takes 48.5 "$rate, link_overlap: 1" "$chained"
    step_takes 32.5 "$rate, communication_overlap: 1" "$chained"
}

test_joined_reductions_wait_once() {
    local sums='zero = f32[] constant(0)
        x = f32[2] parameter(0), sharding={devices=[2]0,1} y = f32[2] parameter(1), sharding={devices=[2]0,1}
        s = f32[] reduce(x, zero), dimensions={0}, to_apply=sum
        t = f32[] reduce(y, zero), dimensions={0}, to_apply=sum ROOT all = (f32[], f32[]) tuple(s, t)'
    step_takes 0.5 'link_bytes_per_second: 1e30' "$sums"
    step_takes 1 'link_bytes_per_second: 1e30' "$sums" --no-overlap
}

test_plan_warns_of_waste() {
    echo 'HloModule m ENTRY main { x = f32[5,1024] parameter(0) w = f32[1024,2048] parameter(1)
        ROOT y = f32[5,2048] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }' \
        >"$work/dot.hlo"
    plan_has '.warnings | any(test("^input w, .* replicated on 4")) and any(test("^75% .* repeated"))' \
        "$work/dot.hlo" --devices 4 --no-auto
    sed -i 's/1024/8192/g' "$work/dot.hlo"
    echo '{"mesh": {"d": 4}, "inputs": {"x": ["d", null], "w": [null, null]}, "outputs": {"0": ["d", null]}}' \
        >"$work/spec.json"
    plan_has '.warnings | any(test("has 1.60 times the mean"))' "$work/dot.hlo" --spec "$work/spec.json"
    plan_has '.warnings == []' "$mlp"/step.hlo
}

test_plan_page_keeps_names_as_text() {
    sed 's|model.py|</script><b>.py|' tests/cli/gather.hlo >"$work/marked.hlo"
    launch 0 plan "$work/marked.hlo" --json "$work/plan.json" --html "$work/plan.html"
    same 0 "$(grep -c '<b>\|innerHTML\|src=\|href=' "$work/plan.html" || true)"
    sed -n 's|^<script type="application/json" id="report">\(.*\)</script>$|\1|p' "$work/plan.html" |
        jq -e '.collectives[0].source | contains("</script><b>.py")'
}

test_plan_limits() {
    local gather=(plan tests/cli/gather.hlo --machine tests/cli/slow.json)
    launch 0 "${gather[@]}" --max-memory 10KiB --max-bytes 6144 --max-seconds 7.5
    exits_with 1 'holds 10.0 KiB, which is 240 B over --max-memory' "${gather[@]}" --max-memory 10kB
    exits_with 1 'over --max-bytes; a step takes 7.00 s' "${gather[@]}" --max-bytes 0 --max-seconds 6
    grep -q all-gather "$work/stdout"
    exits_with 2 "not '3 apples'" "${gather[@]}" --max-bytes '3 apples'
}

test_other_meshes() {
    plan_has '.devices == 6 and .inputs[2].placement == "[3,1] x2 copies"' "$mlp"/step.hlo --mesh data=3
    plan_has '.devices == 8' "$mlp"/step.hlo --spec "$mlp"/three-way.json --mesh data=8
    plan_has '([.meshes[].mesh] | sort) == ["data=1,model=4", "data=2,model=2", "data=4,model=1"]
        and ([.meshes[] | select(.fits).step_seconds] | length > 0 and . == sort)
        and (.meshes[-1] | .mesh == "data=4,model=1" and (.fits | not))' \
        "$mlp"/step.hlo --sweep --max-memory 17K
    exits_with 2 'the mesh has no axis "rows"' plan "$mlp"/step.hlo --mesh rows=2
    exits_with 2 'names no mesh axes' plan tests/cli/gather.hlo --sweep
    exits_with 2 'manual region' plan tests/programs/ragged_all_to_all/program.mlir --mesh x=2
}

test_diff_and_why_refuse_what_they_cannot_find() {
    launch 0 plan tests/cli/gather.hlo --json "$work/plan.json"
    launch 0 diff "$work/plan.json" "$work/plan.json" | grep 'Nothing changed'
    exits_with 2 'slow.json: this is no report' diff "$work/plan.json" tests/cli/slow.json
    exits_with 2 'diff needs OLD.json NEW.json' diff "$work/plan.json"
    exits_with 2 "is named 'z'" plan tests/cli/gather.hlo --why z
}

test_calibrate_writes_a_machine() {
    launch 2 calibrate "$work/here.json" --quick --threads 1
    plan_has '.modelled.measured and .summary.step_seconds > 0 and .memory.fits' "$mlp"/step.hlo \
        --machine "$work/here.json"
    exits_with 2 'start at least 2' calibrate "$work/here.json"
}

test_offloaded_values_are_not_in_the_memory_curve() {
    local place='custom_call_target="annotate_device_placement", frontend_attributes={_xla_buffer_placement'
    echo "ENTRY e { x = f32[] parameter(0) a = f32[1000] broadcast(x), dimensions={}
        b = f32[1000] custom-call(a), $place=\"pinned_host\"}
        c = f32[1000] custom-call(b), $place=\"device\"} ROOT y = sine(c) }" >"$work/offload.hlo"
    plan_has '.memory.live_bytes_at_peak | . >= 4000 and . < 8000' "$work/offload.hlo"
}
