/* How the ranks of a world reach each other. For this folder and its tests. */
#ifndef SM_COLLECTIVES_WIRING_H
#define SM_COLLECTIVES_WIRING_H

#include "collectives/watch.h"
#include "collectives/window.h"
#include "collectives/world.h"

typedef struct {
    int group;             /* ranks on a node share a window if they give the same number */
    int64_t ring_bytes;    /* at most, for each pair in a window */
    int64_t bundle_bytes;  /* smaller pieces travel together, in one message for each peer */
    int64_t message_bytes; /* at most, since MPI counts are ints */
} sm_wiring;

struct sm_world {
    int rank, size;
    MPI_Comm all, node; /* MPI_COMM_NULL in a world that is alone */
    bool owns_mpi;
    const char *label;
    double timeout;
    sm_fault_handler *handler;
    void *handler_context;
    sm_wiring wiring;
    sm_window window;
    struct sm_stream *streams; /* those started and not finished, oldest first */
};

/* Collective, and only while the world has no channels. All but `group` must be the same on every
 * rank. */
void sm_world_rewire(sm_arena *arena, sm_world *world, sm_wiring wiring);

/* One turn of any wait. It moves all started channels along, since the rank that is awaited may
 * itself be waiting for one of those. `idle_turns` starts at 0. */
void sm_world_poll(sm_world *world, int64_t *idle_turns);

void sm_world_complete(sm_world *world, MPI_Request *requests, int count);

#endif
