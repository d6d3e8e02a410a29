/* A bound plan: the instructions that this rank runs. Every rank has the same instructions in the
 * same order, and takes all of its devices through one instruction before the next. */
#ifndef SM_EXEC_RUN_INSTRUCTIONS_H
#define SM_EXEC_RUN_INSTRUCTIONS_H

#include "collectives/channel/channel.h"
#include "collectives/world/spin.h"
#include "exec/host/plugins.h"
#include "exec/kernels/kernel.h"
#include "exec/run/cursors.h"
#include "exec/run/hooks.h"
#include "exec/run/slots.h"
#include "exec/runtime/buffer.h"
#include "exec/runtime/runtime.h"
#include "partition/plan.h"
#include "sharding/exchange.h"

/* Which instances along a manual axis have a device that is still at work. */
typedef struct {
    const sm_axis *axis;
    bool *included;
} sm_instance_mask;

typedef struct sm_executable sm_executable;
typedef struct sm_instruction sm_instruction;
typedef struct sm_bands sm_bands;
typedef struct sm_sweep sm_sweep;
typedef struct sm_procedure sm_procedure;
typedef struct sm_bound_prefetch sm_bound_prefetch;

typedef struct {
    SM_LIST(sm_instruction *) instructions;
    bool *active; /* by device; NULL where all devices always go the same way */
    SM_LIST(sm_instance_mask *) masks;
} sm_bound_region;

/* Some of a rank's threads, and the devices that they work for. See exec/run/teams.h. */
typedef struct {
    sm_cpu cpu;
    sm_span devices; /* by their local numbers */
    int64_t scratch_offset, scratch_bytes;
} sm_team;

typedef struct {
    int device;
    sm_team *team; /* whose threads and scratch it uses, or NULL for all of the rank's */
    sm_kernel kernel;
    sm_call call;
    sm_prepare *prepare;   /* that made the kernel */
    const sm_bands *bands; /* NULL unless it is cut */
} sm_task;

/* A loop's state on one device, whose next value the body leaves in another buffer. */
typedef struct {
    int device;
    const sm_instance_mask *mask;
    sm_slot *state, *next;
    int64_t bytes;
    bool swapped;                /* an odd number of times since the loop began */
    char padding[SM_CACHE_LINE]; /* so that teams write to no common line */
} sm_swap;

/* Each instance of a scalar is taken from one device, lest ranks that round differently
 * disagree. */
typedef struct {
    const sm_value *value;
    const sm_view **views; /* by instance; NULL for one whose device is another rank's */
    int64_t *agreed;
    /* It says whether a pipeline's stage is busy. Some stage always is, so the loop takes one trip,
     * and each rank reads only its own devices' copies. Agreeing would make every tick a
     * barrier. */
    bool is_local;
} sm_predicate;

/* An exchange takes two instructions, and others may run between them. One that is prefetched takes
 * a third, which starts it for the next trip. */
typedef enum { SM_AT_ONCE, SM_START, SM_WAIT, SM_AHEAD } sm_phase;

struct sm_instruction {
    const sm_node *node;
    const sm_instance_mask *mask; /* or NULL */

    SM_LIST(sm_task) tasks;
    sm_sweep *sweep;               /* that does this instruction and some that follow, or NULL */
    const sm_procedure *procedure; /* if set, it stands for other instructions, and has no tasks */

    bool in_teams;         /* each team can do its part without the others */
    const int *team_tasks; /* if so, and it is no loop: where each team's tasks start, and end */
    int team_run;          /* how many instructions from here on the teams do without waiting */
    bool run_is_slight;    /* one thread does those sooner than it could hand them over */

    /* EXCHANGE, SETTLE, SEND and RECEIVE */
    sm_channel *channel;       /* NULL if that of the next instruction serves this one too */
    const sm_traffic *traffic; /* NULL if it is not between devices */
    sm_phase phase;
    int64_t staging_offset;
    sm_bound_prefetch *prefetch; /* or NULL */

    struct sm_routed_op *routed; /* for a routed op; else NULL */

    /* WHILE and CONDITIONAL */
    sm_bound_region *regions; /* one for each region */
    sm_predicate predicate;
    SM_LIST(sm_swap) swaps;           /* by state, then local device */
    SM_LIST(sm_stack_cursor) cursors; /* likewise */
    SM_LIST(sm_bound_prefetch *) prefetches;
    sm_sweep *trip_sweep; /* that does several trips, or NULL */
    bool is_brief;        /* a loop within a loop that need not ask the interrupt, on any rank */
    bool body_in_teams;
};

/* When a loop next asks the interrupt. That is at the same trip on all ranks. */
typedef struct {
    int64_t trips_left, interval;
    int64_t multiple; /* of the trips at which it may, so that it cuts no sweep; 0 at first */
    int64_t asked_at, bytes_sent; /* this rank's own, as of the last time */
} sm_loop_poll;

struct sm_executable {
    const sm_plan *plan;
    sm_runtime *runtime;
    sm_world *world; /* the runtime's */
    sm_device_map map;
    int *devices, device_count; /* this rank's, in ascending order */
    int rank;
    sm_cpu cpu; /* the runtime's */
    sm_team all, *teams;
    int team_count;   /* 0 if the rank has one thread or at most one device */
    sm_pool *leaders; /* a thread of each team */
    const sm_plugins *plugins;
    sm_arena *arena;
    sm_arena *run_arena;          /* for what host code makes in one run */
    sm_host_tensor *open_outputs; /* as in the plan; only device 0's rank has their data */
    sm_slots slots;
    sm_layout **layouts[2]; /* by sm_port_side, then port */
    sm_bound_region body;
    /* In the runtime's work memory, the temporaries are followed by staging for the channels that
     * are pending, and then by scratch for one kernel at a time in each team. */
    char *staging, *scratch;
    int64_t staging_bytes, scratch_bytes;
    struct sm_router *router; /* while binding: holds the exchanges that join the next one */
    int64_t run_number;       /* of the run that is under way, or else the next */
    sm_observer *observe;
    void *observer_context;
    sm_follower *follow;
    void *follower_context;
    sm_interrupt *interrupt;
    void *interrupt_context;
    sm_loop_poll *polls;     /* by node id */
    int64_t loop_start;      /* of the outermost loop that is under way, or 0 */
    sm_observation progress; /* its instruction and trips */
    int64_t *sent;           /* by local device */
};

sm_slot *sm_slot_of(const sm_executable *executable, const sm_value *value, int device);

/* A device's tile of a value that is SM_STORED. */
sm_view sm_stored_view(const sm_executable *x, const sm_value *value, int device);

/* Starts an exchange or waits for it, as the instruction says. */
void sm_run_exchange(sm_executable *executable, const sm_instruction *instruction);

/* Swaps the buffers of each of a loop's states, on the team's devices that are still in the
 * loop. */
void sm_swap_states(const sm_executable *x, const sm_instruction *loop, const sm_team *team);

/* After a loop, brings each state back to the buffer in which it started. */
void sm_restore_states(const sm_executable *x, const sm_instruction *loop, const sm_team *team);

/* The last two, for one state on one device. */
void sm_swap_state(sm_swap *swap);
void sm_restore_state(sm_swap *swap);

/* Points the cursors of a loop's stacks at the slices of that trip. */
void sm_move_cursors(const sm_executable *x, const sm_instruction *loop, const sm_team *team,
                     int64_t trip);

/* Tells the follower, which there must be, that an instruction has ended. */
void sm_report_instruction(const sm_executable *executable, const sm_instruction *instruction,
                           int64_t now);

/* Shows the observer, which there must be, the tiles that an instruction has written. */
void sm_show_results(sm_executable *executable, const sm_instruction *instruction);

static inline bool sm_mask_includes(const sm_instance_mask *mask, int device)
{
    return !mask || mask->included[mask->axis->coord[device]];
}

static inline char *sm_task_scratch(const sm_executable *x, const sm_task *task)
{
    return x->scratch + (task->team ? task->team->scratch_offset : 0);
}

static inline bool sm_owns_device(const sm_executable *executable, int device)
{
    return sm_rank_of_device(executable->map, device) == executable->rank;
}

#endif
