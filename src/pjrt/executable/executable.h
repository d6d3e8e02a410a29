/* A compiled program, bound to this rank's devices among its own. */
#ifndef SM_PJRT_EXECUTABLE_EXECUTABLE_H
#define SM_PJRT_EXECUTABLE_EXECUTABLE_H

#include "exec/executable.h"
#include "pjrt/executable/compile.h"

struct sm_pjrt_executable {
    sm_arena *arena;
    sm_pjrt_client *client;
    atomic_int references;
    atomic_bool is_deleted;
    sm_pjrt_compiled compiled;
    char fingerprint[17];
    const struct sm_pjrt_answers *answers;

    sm_subset ranks;   /* those that have any of its devices */
    sm_device_map map; /* its ranks are positions in `ranks` */
    sm_pjrt_device **local_devices;
    int local_device_count;
    sm_pjrt_intent intent;

    /* The client's lock guards the rest. */
    sm_executable *bound; /* by the first run at the latest */
    bool has_run;
    sm_pjrt_claim run;
    /* During a run: by sm_port_side, then the plan's port, then local device. */
    sm_buffer_memory **memories[2];
    char **tiles[2];
    sm_pjrt_deferred destruction;
    sm_pjrt_executable *next, **link; /* in the client's list */
};

/* Binds the plan, unless that has been done. The caller holds the client's lock. */
sm_status sm_pjrt_executable_bind(sm_pjrt_executable *executable, sm_world *world, sm_error *err);

/* Makes the lists that PJRT's questions about an executable are answered with. */
const struct sm_pjrt_answers *sm_pjrt_prepare_answers(sm_arena *arena,
                                                      const sm_pjrt_executable *executable);

sm_pjrt_error *sm_pjrt_parameter_shardings(sm_pjrt_lists_args *args);
sm_pjrt_error *sm_pjrt_output_shardings(sm_pjrt_lists_args *args);
sm_pjrt_error *sm_pjrt_parameter_layouts(sm_pjrt_count_first_args *args);
sm_pjrt_error *sm_pjrt_output_layouts(sm_pjrt_count_first_args *args);

#endif
