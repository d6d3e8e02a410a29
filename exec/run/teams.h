/* A rank with several devices and several threads divides both into teams. Each team takes its own
 * devices through a run of instructions, as a rank would: its data stays in its cores' caches, and
 * it waits for the others only at the end of the run. */
#ifndef SM_EXEC_RUN_TEAMS_H
#define SM_EXEC_RUN_TEAMS_H

#include "exec/run/instructions.h"

/* Does the `team_run` of the first of these instructions. */
void sm_run_in_teams(const sm_executable *x, sm_instruction *const *instructions);

/* Does one instruction that is `in_teams` and is no loop. */
void sm_run_one_in_teams(const sm_executable *x, const sm_instruction *instruction);

/* Does some trips of a loop whose `body_in_teams` is set. */
void sm_run_trips_in_teams(const sm_executable *x, const sm_instruction *loop, sm_span trips);

/* Touches the pages of the temporaries, each from a thread that will use it. So the first run does
 * not wait for them, and they lie in the memory that is nearest to that thread. */
void sm_commit_temporaries(const sm_executable *x);

#endif
