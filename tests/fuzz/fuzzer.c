/* libFuzzer's entry, for the target in $SM_FUZZ_TARGET. Files go to $SM_FUZZ_FOLDER. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/support/fuzz_targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void report_hang(int number)
{
    static const char text[] = "SUMMARY: one input took too long\n";
    (void)number;
    (void)!write(STDERR_FILENO, text, sizeof text - 1);
    abort();
}

/* libFuzzer's own limit is on wall time, which a busy machine passes with any input. */
static void limit_processor_time(time_t seconds)
{
    signal(SIGPROF, report_hang);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

/* Any input must be taken, or refused as the input's fault. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *target = getenv("SM_FUZZ_TARGET"), *folder = getenv("SM_FUZZ_FOLDER");
    sm_error err = {.text = "SM_FUZZ_TARGET and SM_FUZZ_FOLDER must be set"};
    sm_bytes input = {(const char *)data, size};
    limit_processor_time(10);
    sm_status status = target && folder ? fuzz_target_try(target, folder, input, &err) : SM_FAILED;
    if (status == SM_OK || status == SM_BAD_INPUT || status == SM_UNSUPPORTED)
        return 0;
    fprintf(stderr, "SUMMARY: %s\n", err.text);
    abort();
}
