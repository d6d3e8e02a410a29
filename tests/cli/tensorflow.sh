# shellcheck shell=bash disable=SC2154
# Scenarios of TensorFlow's files. run.sh sources this, and sets the variables.

copy_saved_model() {
    cp -r "$root"/tests/programs/tf_saved_model/. "$work"
    cd "$work" || return
}

# Runs the copy on $1 ranks, and expects it to be refused with the message $2.
refuse_saved_model() {
    local status=0
    launch "$1" run program.model --inputs inputs.npz --spec spec.json 2>said || status=$?
    same "2 shardmill: program.model/$2" "$status $(<said)"
}

spoil_byte() {
    printf '\377' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

test_tensorflow_plan_takes_shapes_and_shows_restored_tiles() {
    copy_saved_model
    launch 0 plan program.model --shape x=9,5 --spec spec.json --fetch odds >printed
    grep -E '^  0 +x +f32\[9,5\]' printed
    grep -E '^  . +kernel +f32\[5,7\] +P\(None, "model"\)' printed
    grep -E '^  0 +odds +f32\[9,7\]' printed
}

# The kernel is tiled, so on 3 ranks none of them reads all of it.
test_tensorflow_checkpoint_data_is_verified() {
    local data=variables/variables.data-00000-of-00001 key=kernel/.ATTRIBUTES/VARIABLE_VALUE ranks
    copy_saved_model
    spoil_byte "program.model/$data" 50
    for ranks in 0 3; do
        refuse_saved_model "$ranks" "$data: $key: the data is damaged (CRC error)"
    done
    truncate -s 100 "program.model/$data"
    refuse_saved_model 0 "saved_model.pb: RestoreV2: program.model/$data: $key: the data is cut off"
}

test_tensorflow_checkpoint_index_is_verified() {
    local index=program.model/variables/variables.index node="saved_model.pb: RestoreV2"
    copy_saved_model
    spoil_byte "$index" 30
    refuse_saved_model 0 "$node: $index: the index is damaged: a block has a wrong checksum"
    truncate -s -1 "$index"
    refuse_saved_model 0 "$node: $index: this is no checkpoint's index, or it is cut off"
    rm "$index"
    refuse_saved_model 0 "$node: $index: cannot open: No such file or directory"
}

test_tensorflow_text_may_have_crlf_and_a_bom() {
    local folder=$root/tests/programs/tf_open_sizes options
    read -ra options <"$folder/options.txt"
    { printf '\357\273\277' && sed 's/$/ \r/' "$folder/program.pbtxt"; } >"$work/saved.pbtxt"
    same "$(<"$folder/expected.txt")" "$(launch 0 run "$work/saved.pbtxt" "${options[@]}" | grep '^  ')"
}

# The count was saved as 1, and each step adds an input whose default is 2.
test_tensorflow_steps_carry_the_variables_of_a_model() {
    local said
    said=$(launch 3 run tests/programs/tf_main_op/program.model --signature count --devices 3 --steps 3 --log 0)
    same '3 5 7' "$(grep -E '^[0-9]' <<<"$said" | cut -f 2 | xargs)"
}

# With its result carried to the amount that it adds, the count doubles: 1 + 2, 3 + 3, 6 + 6.
test_tensorflow_variables_last_beside_carries_and_in_checkpoints() {
    cd "$work" || return
    local job=(run "$root/tests/programs/tf_main_op/program.model" --signature count --devices 3)
    counts() { log_of "$@" | tail -n +2 | cut -f 2 | xargs; }
    tensor by.npy 'f32[]' 2
    same '3 6 12' "$(counts 0 "${job[@]}" --inputs by.npy --carry n=by --steps 3)"
    same '3 5' "$(counts 3 "${job[@]}" --steps 2 --checkpoint c)"
    same '7 9' "$(counts 0 "${job[@]}" --steps 4 --checkpoint c --resume)"
    same '  0  n  f32[]  5' "$(launch 0 "${job[@]}" --carry 0:=count --steps 2 | grep '^  ')"
}

test_tensorflow_steps_refuse_a_variable_that_would_start_over() {
    cat >"$work/g.pbtxt" <<'END'
node { name: "v" op: "VarHandleOp" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "one" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1 } } } }
node { name: "is_set" op: "VarIsInitializedOp" input: "v" }
node { name: "set" op: "AssignVariableOp" input: "v" input: "one" input: "^is_set" }
END
    local step=(run "$work/g.pbtxt" --fetch is_set:0)
    launch 0 "${step[@]}" --fetch ^set | grep 'pred\[\] *false$'
    launch 0 "${step[@]}" --steps 2 | grep 'pred\[\] *false$'
    ends_with 2 'asks whether the variable v is initialized' launch 0 "${step[@]}" --fetch ^set --steps 2
}
