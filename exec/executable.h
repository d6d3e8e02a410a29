/* A plan, bound to this rank's devices on a runtime. It owns neither threads nor tensors: each run
 * is given buffers for its inputs and outputs, and borrows the runtime's memory for the rest. */
#ifndef SM_EXEC_EXECUTABLE_H
#define SM_EXEC_EXECUTABLE_H

#include "exec/host/plugins.h"
#include "exec/run/hooks.h"
#include "exec/runtime/buffer.h"
#include "exec/runtime/runtime.h"
#include "partition/plan.h"

typedef struct sm_executable sm_executable;

/* Prepares every kernel and channel. Local, so it can fail on some ranks only: follow it with
 * sm_world_agree. Destroying the arena frees it, which is local too. `plugins` may be NULL. */
sm_status sm_executable_bind(sm_arena *arena, sm_runtime *runtime, const sm_plan *plan,
                             sm_device_map map, const sm_plugins *plugins, sm_executable **out,
                             sm_error *err);

/* The same among the ranks of `world`, which may be fewer than the runtime's. */
sm_status sm_executable_bind_among(sm_arena *arena, sm_runtime *runtime, sm_world *world,
                                   const sm_plan *plan, sm_device_map map,
                                   const sm_plugins *plugins, sm_executable **out, sm_error *err);

/* Writes the code that binding all devices would compile, but neither loads LLVM nor takes memory
 * for tensors. *out is NULL if nothing would be compiled. */
sm_status sm_generate_code(sm_arena *arena, sm_cpu cpu, const sm_plan *plan,
                           const sm_plugins *plugins, const sm_compiler **out, sm_error *err);

const sm_plan *sm_executable_plan(const sm_executable *executable);

/* How the buffer of an input or output must lie. An output whose sizes depend on data has an empty
 * layout here. */
sm_layout *sm_executable_layout(const sm_executable *executable, sm_port_side side, int port);

/* Whether a run overwrites that input, as it does a donated one. */
bool sm_executable_consumes(const sm_executable *executable, int input);

/* The donated input whose memory an output takes over, or -1. */
int sm_output_donor(const sm_plan *plan, int output);
int sm_executable_donor(const sm_executable *executable, int output);

/* A buffer for each input and output. exec/arguments.h makes them. */
typedef struct {
    sm_buffer **at[2]; /* by sm_port_side, then port */
    int count[2];
} sm_arguments;

/* Runs the program once. Collective: if it fails or is interrupted, it does so on all ranks. An
 * output that has a donor must lie in that input's memory, and no other buffer that the run writes
 * may overlap any. The buffer of an output whose sizes depend on data is replaced by a new one. */
sm_status sm_execute(sm_executable *executable, const sm_arguments *arguments, sm_error *err);

/* The same for a caller that keeps each tile in an sm_buffer_memory of its own. `tiles` gives their
 * data by sm_port_side, then port, then local device. No output's sizes may depend on data. */
sm_status sm_execute_on_tiles(sm_executable *executable, char **const tiles[2], sm_error *err);

/* Sets the number of the next run, which seeds `rng`. Runs count up from it, or else from 0. */
void sm_executable_set_run_number(sm_executable *executable, int64_t number);

/* Has later runs ask `interrupt`. NULL ends that. All ranks must do alike. */
void sm_executable_set_interrupt(sm_executable *executable, sm_interrupt *interrupt, void *context);

/* Has later runs show `observe` each tile that stands for a value of the program. NULL ends
 * that. */
void sm_executable_observe(sm_executable *executable, sm_observer *observe, void *context);

/* Has later runs call `follow` as each instruction ends, alike on all ranks. A loop or a branch is
 * not reported, but what it runs is. NULL ends that. */
void sm_executable_follow(sm_executable *executable, sm_follower *follow, void *context);

/* The most that one of this rank's devices sent in the last run, as the plan counts bytes. */
int64_t sm_executable_bytes_sent(const sm_executable *executable);

#endif
