/* The stage of a run that searches for a sharding. */
#ifndef SM_CLI_RUN_SEARCH_H
#define SM_CLI_RUN_SEARCH_H

#include "cli/run/run.h"

/* Applies the spec that a search finds, or that the checkpoint has kept from one. Collective. */
sm_status sm_run_search(sm_run *run, sm_error *err);

#endif
