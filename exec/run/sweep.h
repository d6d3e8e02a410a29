/* A sweep does the work of several instructions, or of several trips of a loop, in an order that
 * keeps data in cache: each band of a task runs as soon as the bands that it depends on have.
 *
 * Dependence is read off the addresses that bands touch, so any such order gives the same bits as
 * running the instructions in turn. Exchanges keep their order, so each rank chooses its own. */
#ifndef SM_EXEC_RUN_SWEEP_H
#define SM_EXEC_RUN_SWEEP_H

#include "exec/run/bands.h"
#include "exec/run/epilogue.h"

typedef struct {
    int trip, instruction;
    const sm_task *task;   /* NULL for an exchange */
    sm_span bands;         /* if the task has any */
    const sm_fused *fused; /* the task together with the next instruction's, or NULL */
} sm_visit;

struct sm_sweep {
    sm_instruction *const *instructions;
    int instruction_count;
    const sm_instruction *loop; /* whose body they are, or NULL */
    int trips;                  /* an even number for a loop, and otherwise 1 */
    SM_LIST(sm_visit) visits;
    bool in_teams;        /* each team does its own visits between two exchanges */
    int64_t *nanoseconds; /* by trip, then instruction */
};

/* `first_trip` matters only to the sweep of a loop. */
void sm_run_sweep(sm_executable *x, const sm_sweep *sweep, int64_t first_trip);

/* Does a team's part of a sweep that has no exchange. */
void sm_run_sweep_in_team(const sm_executable *x, const sm_sweep *sweep, const sm_team *team);

#endif
