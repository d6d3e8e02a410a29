/* Prices a plan on a described machine. The times are modelled from peak figures, not measured. */
#ifndef SM_PARTITION_COST_MODEL_H
#define SM_PARTITION_COST_MODEL_H

#include "partition/plan.h"

#define SM_DEFAULT_MACHINE "tpu-v5e"

/* One logical device, and its link to the others. */
typedef struct {
    const char *name;
    double flops_per_second;
    double memory_bytes; /* 0 if it is not known */
    double memory_bytes_per_second;
    double link_bytes_per_second; /* one way */
    double link_latency_seconds;
} sm_machine;

/* `word` is the name of a machine in configs/machines, which are built in, or the path of a file
 * like them. */
sm_status sm_machine_load(sm_arena *arena, const char *word, sm_machine *out, sm_error *err);

/* "a64fx, grace, ..." */
const char *sm_machine_names(sm_arena *arena);

/* Kernels take the longer of their arithmetic and their memory traffic. Collectives overlap
 * neither with them nor with each other. */
typedef struct {
    double arithmetic_seconds, memory_seconds, communication_seconds, step_seconds;
} sm_cost;

sm_cost sm_plan_cost(const sm_plan *plan, const sm_machine *machine);

/* For all its trips together. */
double sm_collective_seconds(const sm_collective *collective, const sm_machine *machine);

#endif
