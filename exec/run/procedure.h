/* A procedure is a run of instructions, loops and branches included, that each device does in one
 * generated function. exec/bind/procedure/ writes them. */
#ifndef SM_EXEC_RUN_PROCEDURE_H
#define SM_EXEC_RUN_PROCEDURE_H

#include "exec/codegen/compiler.h"
#include "exec/run/instructions.h"

typedef struct {
    const sm_compiled *function; /* takes the table, the scratch, and the run */
    const void *const *table;    /* the slots, tasks and constants that the function uses */
    sm_swap *const *swaps;       /* to be undone if the function stops early */
    int table_size, swap_count;
} sm_device_procedure;

struct sm_procedure {
    sm_bound_region plain; /* the instructions that it replaces, which an observer still gets */
    const sm_instance_mask *mask;
    sm_device_procedure *devices; /* by local device */
    bool is_brief;                /* it never asks the interrupt */
    bool in_teams;
};

/* Collective, if the executable has an interrupt and the procedure is not brief. */
sm_status sm_run_procedure(sm_executable *x, const sm_procedure *procedure, sm_error *err);

/* The generated functions call this now and then, with their third argument. */
bool sm_procedure_must_stop(void *run);

#endif
