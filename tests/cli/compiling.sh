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
}

test_an_unknown_mode_of_compiling_is_refused() {
    SHARDMILL_COMPILE=yes ends_with 2 "SHARDMILL_COMPILE is 'yes', but must be never, auto or always" \
        launch 0 run "$orbit"
}
