/* The ranks under a client. Each runs a script of its own, so nothing but a check before every
 * shared program keeps them in step. The caller holds the client's lock. */
#ifndef SM_PJRT_RANKS_H
#define SM_PJRT_RANKS_H

#include "collectives/world/subset.h"

/* What a rank is about to do. */
typedef struct {
    uint64_t hash;
    bool has_failed;
    char text[119]; /* "runs the program jit_step" */
} sm_pjrt_intent;

typedef struct {
    sm_subset subset;
    sm_world *world;
} sm_pjrt_subset_world;

typedef struct {
    sm_arena *arena;
    sm_world *all;
    sm_world *alone; /* for programs that no other rank takes part in */
    sm_subset everyone;
    SM_LIST(sm_pjrt_subset_world) subsets; /* in the order of their making */
    sm_pjrt_intent *intents;               /* room for each rank's */
    int *awaited;                          /* room for each rank */
    bool has_left;
} sm_pjrt_ranks;

/* Joins the other ranks, if a launcher has started this process. Collective. */
sm_status sm_pjrt_ranks_join(sm_arena *arena, sm_pjrt_ranks *out, sm_error *err);

/* Fails on all ranks of the subset unless they have one intent. It then gives them the world that
 * they share, and the error of the first whose `status` is a failure. */
sm_status sm_pjrt_ranks_agree(sm_pjrt_ranks *ranks, sm_subset subset, const sm_pjrt_intent *intent,
                              sm_status status, sm_world **world, sm_error *err);

/* The world of a subset, or NULL if its ranks have not agreed on anything yet. Local. */
sm_world *sm_pjrt_ranks_world(const sm_pjrt_ranks *ranks, sm_subset subset);

/* Waits until all ranks leave, and ends MPI. Any program that they start with this rank meanwhile
 * fails. Later calls do nothing. */
void sm_pjrt_ranks_leave(sm_pjrt_ranks *ranks);

/* Ends all ranks at once, if there are others. It needs no lock. */
void sm_pjrt_ranks_abort(const sm_pjrt_ranks *ranks, int exit_code);

#endif
