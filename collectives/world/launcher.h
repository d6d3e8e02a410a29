/* What this rank can learn from, and do to, the launcher that started it. All calls are local. */
#ifndef SM_COLLECTIVES_WORLD_LAUNCHER_H
#define SM_COLLECTIVES_WORLD_LAUNCHER_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

bool sm_launcher_is_present(void);

/* Sets Open MPI's options in the environment, before it starts. The user's own settings win. */
void sm_launcher_tune_mpi(void);

/* Fails if the launcher has started several processes but MPI has only `joined` this one, as under
 * another MPI's launcher. Each would run the whole job alone, and all would write the same
 * files. */
sm_status sm_launcher_check_ranks(int joined, sm_error *err);

/* The nearest ancestor of this process that is Open MPI's launcher or its daemon, or 0. */
pid_t sm_launcher_process(void);

typedef enum {
    SM_BINDING_CHOSEN,  /* by the user or a batch system, or there is none */
    SM_BINDING_DEFAULT, /* Open MPI has bound the rank without being asked to */
    SM_BINDING_UNKNOWN  /* Open MPI may have done so, but does not say */
} sm_binding_origin;

/* Who has decided on which cores this rank runs. */
sm_binding_origin sm_launcher_binding(void);

/* Makes Open MPI's launcher or daemon on this host quit, which ends the ranks that
 * it can reach. The caller must then exit with a failure.
 * This is for a job that has lost a host: after MPI_Abort they would wait for each other until TCP
 * gives up. Returns false if this rank has no such ancestor. */
bool sm_launcher_stop(void);

#endif
