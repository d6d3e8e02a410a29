# shellcheck shell=bash disable=SC2154
# Tests that no file and no finished step is lost.

# A job in $work that adds up the batches $1, with the checkpoint c.
start_sum() {
    cd "$work" || return
    tensor total.npy 'f32[]' "${2:-0}"
    tensor batch.npy "f32[$(wc -w <<<"$1")]" "{${1// /, }}"
    sum=(run "$programs/sum.hlo" --inputs total.npy --inputs batch.npy --carry "0=total" --checkpoint c)
}

step_in() {
    grep -aom 1 '"step":"[0-9]*' "$1" | tr -cd 0-9
}

last_float_in() {
    tail -c 4 "$1" | od -An -tf4 | xargs
}

# Repeats a command until it succeeds, as long as the job in $job_id lives.
await() {
    trap 'kill -KILL $job_id 2>/dev/null || true' EXIT
    until "$@"; do
        kill -0 "$job_id"
        sleep 0.01
    done
}

job_ends_with() {
    local status=0
    wait "$job_id" || status=$?
    cat "$scratch/stderr"
    [[ $status == 1 && $(tail -n 1 "$scratch/stderr") == *"$1"* ]]
}

test_overwriting_a_source_or_another_kind_is_refused() {
    cp "$mlp"/{step.hlo,inputs.npz,expected.npz,three-way.json} "$work"
    cd "$work" || return
    ln -s step.hlo soft.npz
    ln step.hlo hard.npz
    launch 0 plan step.hlo --dump passes >/dev/null
    ln -f step.hlo passes/00-*
    echo '<!DOCTYPE html>' >index.html
    echo '{"name": "mine"}' >other.json
    local job=(launch 0 run step.hlo --inputs inputs.npz) plan=(launch 0 plan step.hlo) before
    for _ in 1 2; do
        "${job[@]}" --stats stats.json --trace trace.json --outputs out.npz
        "${plan[@]}" --json plan.json --html plan.html
        launch 0 tiles '{replicated}' --shape 2 --json tiles.json
    done
    before=$(cksum ./*.*)
    ends_with 2 'this is the program' "${job[@]}" --outputs soft.npz
    ends_with 2 'this is the program' "${job[@]}" --outputs hard.npz
    ends_with 2 'this is the program' "${plan[@]}" --dump passes
    ends_with 2 'this is the spec' "${plan[@]}" --spec three-way.json --json three-way.json
    ends_with 2 'this is a file of inputs' "${job[@]}" --outputs ./inputs.npz
    ends_with 2 'this is a file of inputs' "${job[@]}" --carry 1:=0:2 --outputs inputs.npz
    ends_with 2 'of expected results' "${job[@]}" --expect expected.npz --outputs expected.npz
    ends_with 2 "this is a plan's report" "${job[@]}" --stats plan.json
    ends_with 2 "this is a run's stats" "${plan[@]}" --json stats.json
    ends_with 2 'this is a spec' "${job[@]}" --trace three-way.json
    ends_with 2 'this is a JSON file of another kind' "${job[@]}" --trace other.json
    ends_with 2 'this is a file of another kind' "${plan[@]}" --html index.html
    ends_with 2 'this is a file of another kind' launch 0 calibrate step.hlo --quick
    ends_with 2 'this is an .npz file' launch 0 tiles '{replicated}' --shape 2 --json out.npz
    same "$before" "$(cksum ./*.*)"
}

# The second job waits for its log to be read while a folder takes the name of a part. That stops the
# renaming of the parts half way, as a kill might.
test_overwriting_a_split_output_leaves_one_whole() {
    local index=state.safetensors.index.json part=state-00002-of-00003.safetensors first
    first_momentum
    tensor state.m.npy 'f32[2]' '{0, 0}'
    local job=("${momentum[@]}" "${carry_state[@]}" --outputs "$index" --part-size 8)
    launch 0 "${job[@]}" "${first[@]}" --steps 1
    tensor state.w.npy 'f32[2]' '{300, 400}'
    launch 0 "${job[@]}" "${first[@]}" --steps 20000 --log 1 |
        { read -r && rm $part && mkdir $part && cat >/dev/null; }
    launch 0 "${momentum[@]}" --inputs $index | grep 'result.state.w .* 300, 400'
    rmdir $part
    launch 2 "${job[@]}" --inputs $index --steps 1
    same "$(echo state-0000{1,2,3}-of-00003.safetensors)" "$(echo state-*)"
    launch 0 "${momentum[@]}" --inputs $index | grep 'result.state.w .* 300, 400'
    ends_with 2 'this is a file of inputs' \
        launch 0 "${momentum[@]}" --inputs $index --outputs state-00001-of-00003.safetensors
}

test_checkpoint_goes_where_a_link_leads() {
    local sum
    start_sum '1 2'
    mkdir far
    ln -s far/c c
    launch 0 "${sum[@]}" --steps 2
    [[ -L c ]]
    same '3 c' "$(last_float_in far/c) $(ls -A far)"
}

test_checkpoint_knows_its_program_and_data() {
    local sum
    start_sum '1 2 3 4 5'
    launch 0 "${sum[@]}" --steps 1
    # Stored checkpoints hold this number, so it must never change.
    grep -a '"program":"eb9601dd655e5f6a"' c >/dev/null
    sed 's/next/renamed/; s/add(.*/&, sharding={replicated}, metadata={source_line=9}/' \
        "$programs/sum.hlo" >same.hlo
    same '' "$(launch 2 "${sum[@]/*sum.hlo/same.hlo}" --devices 3 --steps 2 --resume 2>&1 >/dev/null)"
    sed s/add/multiply/ "$programs/sum.hlo" >other.hlo
    local other=(launch 0 "${sum[@]/*sum.hlo/other.hlo}" --resume)
    ends_with 2 'another program wrote this checkpoint' "${other[@]}" --steps 3
    "${other[@]}" --steps 3 --allow-other-program
    same 9 "$(last_float_in c)"
    tensor batch.npy 'f32[5]' '{1, 2, 3, 4, 6}'
    ends_with 0 'input 1 (batch) has other data than when c was written' "${other[@]}" --steps 4
}

test_checkpoint_is_kept_from_a_state_that_is_not_finite() {
    local sum
    start_sum '1 1 1 nan 1 1'
    ends_with 1 'after step 6, input 0 (total) holds NaN, so this stays as it was after step 2' \
        launch 2 "${sum[@]}" --devices 2 --steps 6 --checkpoint-every 2
    same '2 2 6' "$(last_float_in c) $(step_in c) $(step_in c.nonfinite)"
    ends_with 1 'the results are in nonfinite-total.npy' \
        launch 0 "${sum[@]:0:8}" --steps 6 --outputs total.npy
    same '0 nan' "$(last_float_in total.npy) $(last_float_in nonfinite-total.npy)"
}

# The infinity of the start is gone at the first checkpoint, and back at the last.
test_checkpoint_takes_infinities_like_those_of_the_start() {
    local sum
    start_sum '1 2 -inf inf' -inf
    sed 's/add(total, batch)/copy(batch)/' "$programs/sum.hlo" >last.hlo
    local job=(launch 0 "${sum[@]/*sum.hlo/last.hlo}" --resume)
    "${job[@]}" --steps 2
    "${job[@]}" --steps 3
    ends_with 1 'holds an infinity' "${job[@]}" --steps 4
    same -inf "$(last_float_in c)"
}

test_checkpoint_is_saved_when_a_later_file_is_not() {
    local sum option
    start_sum '1 2'
    for option in --outputs --stats --trace; do
        ends_with 1 'the state after step 2 is saved in c' launch 0 "${sum[@]}" --steps 2 $option /dev/full
        same 3 "$(last_float_in c)"
        rm c
    done
    ends_with 1 'No space left' launch 0 "${sum[@]:0:8}" --steps 2 --stats /dev/full --outputs out.npy
    same 3 "$(last_float_in out.npy)"
}

# Nobody reads the log, so the job saves and waits.
start_blocked_job() {
    start_sum '1 1'
    mkfifo log
    exec 3<>log
    "${shardmill[@]}" "${sum[@]}" --steps 10000000 --log 0 >log 2>"$scratch/stderr" 3>&- &
    job_id=$!
    await test -f c
}

test_checkpoint_is_saved_and_locked_behind_a_blocked_log() {
    local sum
    start_blocked_job
    ends_with 2 'c: another job is using this file' launch 0 "${sum[@]}" --steps 10000000 --resume
    kill -HUP "$job_id"
    job_ends_with "stopped by SIGHUP, and saved after step $(last_float_in c) of"
}

test_checkpoint_is_saved_when_the_log_is_closed() {
    local sum
    start_blocked_job
    exec 3>&-
    job_ends_with 'and saved after step'
    same "$(step_in c)" "$(last_float_in c)"
}

test_checkpoint_is_saved_when_the_batches_change() {
    local sum
    start_blocked_job
    tensor other.npy 'f32[2]' '{5, 5}'
    cat other.npy >batch.npy
    exec 4<log 3>&-
    cat <&4 >/dev/null
    job_ends_with 'batch.npy: the file has changed while it was in use, and saved after step'
    same "$(step_in c)" "$(last_float_in c)"
}

start_endless_loop() {
    cd "$work" || return
    tensor count.npy 's64[]' 0
    tensor state.npy 'f32[6]' '{0, 0, 0, 0, 0, 0}'
    endless=(run "$programs/endless.hlo" --inputs count.npy --inputs state.npy --carry 0:=0: --steps 9)
}

test_signals_reach_an_endless_loop() {
    local endless signal
    start_endless_loop
    for signal in USR2 XCPU; do
        rm -f c printed
        "${shardmill[@]}" "${endless[@]}" --checkpoint c --log 0 >printed 2>"$scratch/stderr" &
        job_id=$!
        await grep -qs ^4 printed
        kill -$signal $job_id
        job_ends_with "stopped by SIG$signal, and saved after step 4 of 9"
        same 6 "$(last_float_in c)"
    done
}

test_timeout_reaches_an_endless_loop() {
    local endless
    start_endless_loop
    ends_with 1 'a loop in step 5 ran for the timeout of 2 s, and saved after step 4' \
        launch 2 "${endless[@]}" --checkpoint c --timeout 2
    same 6 "$(last_float_in c)"
    sed 's/constant(3)/constant(1000000000000)/; s/=NE/=LT/; s/tuple(count, state)/tuple(zero, state)/
        /^  start/i zero = s64[] constant(0)' "$programs/endless.hlo" >counted.hlo
    ends_with 1 'a loop in step 1 ran for the timeout of 0.1 s' \
        launch 0 "${endless[@]/*endless.hlo/counted.hlo}" --timeout 0.1
}

test_files_of_release_0_2_0_still_open() {
    cp tests/data/release-0.2.0/* "$work"
    cd "$work" || return
    local job=(run step.mlir --carry 'result.state.*=state.*') file
    ends_with 0 'does not record its program, so it is taken to be of step.mlir' \
        launch 2 "${job[@]}" --spec spec.json --checkpoint run.ckpt --resume --steps 5 \
        --inputs state.safetensors.index.json --expect after-5.npz --tolerance 0
    cp "$root/tests/data/release-0.2.0/run.ckpt" .
    for file in run.ckpt state.safetensors.index.json; do
        launch 0 "${job[@]}" --inputs $file --steps 2 --expect after-5.npz --tolerance 0 --stats new.json
    done
    same '[]' "$(jq -cs '(.[0] | keys) - (.[1] | keys)' stats.json new.json)"
    launch 0 "${job[@]}" --inputs run.ckpt --stats stats.json
    launch 0 plan step.mlir --spec spec.json --machine machine.json --json new-plan.json
    launch 0 diff plan.json new-plan.json
    same "$(jq '.inputs | map(.placement)' plan.json)" "$(jq '.inputs | map(.placement)' new-plan.json)"
}

# The first four steps are too quick for a copy of 4 MiB before each, so they are taken again.
test_timeout_saves_a_larger_state() {
    local endless
    start_endless_loop
    sed 's/f32\[6\]/f32[1048576]/g' "$programs/endless.hlo" >large.hlo
    echo 'ENTRY e { ROOT x = f32[1048576] iota(), iota_dimension=0 }' >ramp.hlo
    launch 0 run ramp.hlo --outputs state.npy
    ends_with 1 'and saved after step 4' \
        launch 2 "${endless[@]/*endless.hlo/large.hlo}" --checkpoint c --timeout 2
    same 1048581 "$(last_float_in c)"
}
