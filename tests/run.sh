#!/usr/bin/env bash
# Runs test programs, one for each core at a time, and ends with "N passed, N failed".
#
#   tests/run.sh LOG_FOLDER PROGRAM...
#
# A program in tests/mpi runs alone and on 2 and 3 ranks, and test_exchanges on 8 too. For shardmill
# itself, the end-to-end tests run.
# EMULATOR is put before each program, and TEST_TIMEOUT limits each job, in seconds.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/mpi-env.sh
source tests/cores.sh

logs=$1
shift
read -ra emulator <<<"${EMULATOR:-}"
read -ra launcher <<<"$MPIRUN"
if [[ -n ${EMULATOR:-} ]]; then
    export SM_TEST_SCALE=${SM_TEST_SCALE:-0.1}
fi
export LSAN_OPTIONS=suppressions=$PWD/tests/mpi-leaks.supp:print_suppressions=0
# The sanitizer guesses where a loaded library's thread-local memory lies. For LLVM it may guess
# wrong, and then crashes as it looks for leaks.
export ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0
without_leaks=ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0
# For tests that start MPI themselves, what the command chooses on one machine.
one_machine=(OMPI_MCA_pml=ob1 'OMPI_MCA_btl=self,vader' OMPI_MCA_ess_singleton_isolated=1)
export UBSAN_OPTIONS=print_stacktrace=1

# Prints how many cases passed and failed, from a log's own summary or else from cmocka's lines,
# which every rank repeats.
count_cases() {
    awk '/^[0-9]+ passed, [0-9]+ failed/ { summary = $1 " " $3 }
         /^\[       OK \] / && !seen[$0]++ { passed++ }
         /^\[  FAILED  \] [^ ]+$/ && !seen[$0]++ { failed++ }
         END { print summary ? summary : passed + 0 " " failed + 0 }' "$1"
}

run_job() {
    local name=$1 log=$logs/$1.log status=0 began=$SECONDS passed failed
    shift
    timeout --verbose -k 5 "${TEST_TIMEOUT:-600}" "$@" </dev/null >"$log" 2>&1 || status=$?
    read -r passed failed < <(count_cases "$log")
    if ((failed == 0 && (status != 0 || passed == 0))); then
        failed=1
    fi
    echo "$passed $failed" >"$logs/$name.count"
    if ((failed == 0)); then
        printf 'ok     %s (%d in %d s)\n' "$name" "$passed" $((SECONDS - began))
    else
        printf 'FAILED %s (exit status %d; all output is in %s)\n%s\n' "$name" "$status" "$log" \
            "$(grep -v '^\[ RUN  \|^\[       OK' "$log" | tail -n 60)"
    fi
}

start_job() {
    wait_for_a_core
    echo '0 1' >"$logs/$1.count" # until it says otherwise
    run_job "$@" &
}

mkdir -p "$logs"
rm -f "$logs"/*.log "$logs"/*.count
for program in "$@"; do
    name=${program##*/}
    case $program in
    */shardmill)
        start_job cli env SHARDMILL="${EMULATOR:+$EMULATOR }$(realpath "$program")" tests/cli/run.sh
        ;;
    */tests/mpi/*)
        start_job "mpi.$name.alone" env "${one_machine[@]}" "${emulator[@]}" "$program"
        # A rank that fails aborts, or the others would wait for it.
        counts=(2 3)
        [[ $name != test_exchanges ]] || counts+=(8)
        for ranks in "${counts[@]}"; do
            start_job "mpi.$name.$ranks-ranks" env "${one_machine[@]}" "$without_leaks" \
                CMOCKA_TEST_ABORT=1 "${launcher[@]}" -n "$ranks" "${emulator[@]}" "$program"
        done
        ;;
    *)
        start_job "$name" "${emulator[@]}" "$program"
        ;;
    esac
done
wait

cat "$logs"/*.count | awk '{ passed += $1; failed += $2 }
    END { print passed + 0 " passed, " failed + 0 " failed"; exit failed > 0 || passed == 0 }'
