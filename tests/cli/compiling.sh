# shellcheck shell=bash disable=SC2154
# Generated code, as a user meets it.

orbit=$root/tests/cli/programs/orbit.hlo

test_compiled_runs_give_the_same_bits_with_any_cache_and_ranks() {
    export SHARDMILL_CACHE=$work/cache
    SHARDMILL_COMPILE=never launch 0 run "$orbit" --outputs "$work/interpreted.npz"
    [[ ! -e $work/cache ]]
    launch 3 run "$orbit" --outputs "$work/cold.npz"
    [[ -n $(find "$work/cache" -type f) ]]
    launch 0 run "$orbit" --outputs "$work/warm.npz"
    cmp "$work"/{interpreted,cold}.npz
    cmp "$work"/{interpreted,warm}.npz
}

test_only_compiling_needs_llvm() {
    export SHARDMILL_LLVM=$work/absent.so
    ends_with 1 'install the package libllvm19, or set SHARDMILL_COMPILE=never to interpret them' \
        launch 2 run "$orbit"
    SHARDMILL_COMPILE=never launch 0 run "$orbit"
    launch 0 run tests/errors/scale.hlo --inputs tests/data/tensors/scale.npz
    launch 0 plan "$orbit" --dump "$work/passes"
    grep -q '^; while loop' "$work"/passes/*-code.txt
    grep -q 'fmul <2 x float>' "$work"/passes/*-code.txt
}

test_an_unknown_mode_of_compiling_is_refused() {
    SHARDMILL_COMPILE=yes ends_with 2 "SHARDMILL_COMPILE is 'yes', but must be never, auto or always" \
        launch 0 run "$orbit"
}

# The fifth step's loop never ends, and only ranks that run it in the same way can stop it together.
test_ranks_compile_alike_whatever_their_own_settings() {
    local endless
    start_endless_loop
    SHARDMILL_COMPILE=always ends_with 1 'a loop in step 5 ran for the timeout of 1 s' \
        launch 1 "${endless[@]}" --timeout 1 : -n 1 env SHARDMILL_COMPILE=never \
        "${shardmill[@]}" "${endless[@]}" --timeout 1
}

# One pass over these elements would be too short to load LLVM for, but nests interpret slowly.
test_a_short_program_is_compiled_for_its_nest() {
    echo 'ENTRY e { x = f32[65536] parameter(0) i = s32[65536,1] parameter(1) j = add(i, i)
        ROOT y = f32[65536] gather(x, j), offset_dims={}, collapsed_slice_dims={0},
            start_index_map={0}, index_vector_dim=1, slice_sizes={1} }' >"$work/short.hlo"
    launch 0 plan "$work/short.hlo" --dump "$work/passes"
    grep -q '^; nest y' "$work"/passes/*-code.txt
}
