/* What one core can do at best, as measured. */
#ifndef SM_BENCH_PEAK_H
#define SM_BENCH_PEAK_H

#include "exec/cpu.h"

/* Processor time, so that other work on the machine matters less. */
double thread_seconds(void);

/* f32 operations per second, in a loop of multiply-adds on registers. */
double peak_flops(sm_isa isa);

/* Bytes per second, reading a buffer that is far larger than the caches. */
double peak_bandwidth(const char *buffer, int64_t bytes);

#endif
