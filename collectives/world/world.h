/* The ranks of a job. Unless a call is local, all ranks must make it, in the same order. One thread
 * at a time may use a world and its channels; different worlds share nothing. */
#ifndef SM_COLLECTIVES_WORLD_WORLD_H
#define SM_COLLECTIVES_WORLD_WORLD_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct sm_world sm_world;

/* Whether mpirun, srun or the like started this process. Local. */
bool sm_world_has_launcher(void);

/* Starts MPI, with or without a launcher. Refuses a launcher that has started several processes
 * which this MPI cannot join. */
sm_status sm_world_start(sm_arena *arena, sm_world **out, sm_error *err);

/* As sm_world_start, for a process in which other code or other worlds may call MPI at any time.
 * If MPI is running already, this joins all of its ranks. */
sm_status sm_world_join(sm_arena *arena, sm_world **out, sm_error *err);

/* Also ends MPI, if the world started it. Until then a world serves any number of programs. */
void sm_world_finish(sm_world *world);

/* A world of one rank that never touches MPI. */
sm_world *sm_world_alone(sm_arena *arena);

/* The calls from here to sm_world_warning are local. */
int sm_world_rank(const sm_world *world);
int sm_world_size(const sm_world *world);
bool sm_world_has_network(const sm_world *world); /* whether some ranks share no memory */

/* The lowest rank that shares memory with `rank`. */
int sm_world_host_of(const sm_world *world, int rank);

/* The bytes that this rank's channels have put into rings and MPI's sends so far. Call it while no
 * channel is pending. */
int64_t sm_world_bytes_sent(const sm_world *world);

/* Why the ranks of some host share no memory, for the user; or NULL. The same on every rank. */
const char *sm_world_warning(const sm_world *world);

/* Gives every rank the status and error of the lowest rank that failed, or SM_OK. Call it after any
 * step that can fail on some ranks only, so that none is left waiting. */
sm_status sm_world_agree(sm_world *world, sm_status status, sm_error *err);

/* Calls `allocate` under sm_arena_protect, and fails on all ranks if it does on one. Memory that is
 * taken before a collective call must be taken so, or one rank could unwind past that call. */
sm_status sm_world_allocate(sm_world *world, sm_arena *arena,
                            sm_status (*allocate)(void *context, sm_error *err), void *context,
                            sm_error *err);

void sm_world_barrier(sm_world *world);
void sm_world_broadcast(sm_world *world, int root, void *bytes, size_t size);

/* `all` receives `size` bytes from each rank, in rank order. */
void sm_world_gather(sm_world *world, const void *mine, void *all, size_t size);

/* Replaces each value by its maximum over the ranks. */
void sm_world_max(sm_world *world, int64_t *values, int count);

/* XORs the bytes of all ranks into those of `root`. `size` is below 2^31. */
void sm_world_xor(sm_world *world, int root, void *bytes, size_t size);

#endif
