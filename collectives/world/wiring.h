/* The inside of a world: how its ranks reach each other. For collectives/ and its tests. */
#ifndef SM_COLLECTIVES_WORLD_WIRING_H
#define SM_COLLECTIVES_WORLD_WIRING_H

#include "collectives/world/progress.h"
#include "collectives/world/window.h"

/* The watch uses the first four tags, and each round of a channel adds its number to the last. */
enum {
    SM_TAG_PING,
    SM_TAG_INQUIRY,
    SM_TAG_ROLL_CALL,
    SM_TAG_REPORT,
    SM_TAG_SUBSET,
    SM_TAG_NEW_WORLD,
    SM_TAG_RAGGED,
    SM_TAG_FIRST_ROUND
};

/* The limits by which data is carried. Tests shrink them. */
typedef struct {
    int group;              /* ranks on a host share a window if they give the same number */
    int64_t ring_bytes;     /* the largest ring between two ranks of a window */
    int64_t uncached_bytes; /* pieces of this size or more enter a ring past the caches */
    int64_t bundle_bytes;   /* smaller pieces travel together, in one message for each peer */
    /* The largest message. MPI's counts are ints, and only the end of a message shows that a link
     * is alive. */
    int64_t message_bytes;
} sm_wiring;

struct sm_world {
    int rank, size;
    MPI_Comm all, host;        /* MPI_COMM_NULL in a world that is alone */
    int host_rank, host_size;  /* within `host` */
    bool owns_mpi, any_thread; /* whether it started MPI, and whether any thread may call MPI */
    sm_wiring wiring;
    sm_window window;
    /* By rank: the lowest rank that shares its window. Routing takes each window for a host. */
    int *host_of;
    sm_error warning; /* why a host has no window; the text is empty if all have one */

    MPI_Request *sends; /* room for one to each rank */
    sm_progress progress;
    const char *label;  /* what the calls of world.h wait for */
    int64_t bytes_sent; /* by channels */

    struct sm_watch *watch;                    /* or NULL */
    void (*end_watch)(struct sm_watch *watch); /* collective; sm_world_finish calls it first */
};

/* Collective, and only while the world has no channels. All but `group` must be the same on every
 * rank. */
sm_status sm_world_rewire(struct sm_world *world, sm_wiring wiring, sm_error *err);

/* As sm_world_gather, but in place and among the ranks of this host. */
void sm_world_gather_on_host(struct sm_world *world, void *all, int size);

#endif
