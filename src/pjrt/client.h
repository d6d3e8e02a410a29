/* The client: this rank's runtime, and the devices of all ranks. MPI can start only once, so a
 * process has one client, which every request for one gets and which lasts until it exits. */
#ifndef SM_PJRT_CLIENT_H
#define SM_PJRT_CLIENT_H

#include "exec/host/plugins.h"
#include "exec/runtime/runtime.h"
#include "pjrt/device.h"
#include "pjrt/host_extension.h"
#include "pjrt/lock.h"
#include "pjrt/ranks.h"

struct sm_pjrt_client {
    sm_arena *arena;
    pid_t process; /* a forked child has a copy of the client, but is no rank */
    sm_pjrt_device **devices, **local_devices; /* a rank's devices have consecutive ids */
    sm_pjrt_memory **memories;
    int device_count, local_device_count;
    sm_plugins plugins;
    _Atomic(sm_pjrt_callback *) run_callback; /* or NULL */

    sm_pjrt_lock lock; /* guards the rest */
    sm_runtime *runtime;
    sm_pjrt_ranks ranks;
    sm_pjrt_claim shared_run;        /* of a program that other ranks take part in */
    sm_pjrt_executable *executables; /* a list of all that are alive */
};

/* The target of the custom calls that `run_callback` serves. */
#define SM_PJRT_CALLBACK_TARGET "xla_shardmill_python_callback"

/* Leaves the other ranks, after any run that another thread shares with them. */
void sm_pjrt_client_leave(sm_pjrt_client *client);

/* The client of this process, or NULL if none has been made. */
sm_pjrt_client *sm_pjrt_client_find(void);

#endif
