/* Runs the routed ops of partition/routed/routed.h. All ranks take part in each, and it has ended
 * when the instruction has. Its staging lies in the executable's scratch. */
#ifndef SM_EXEC_RUN_ROUTED_ROUTED_H
#define SM_EXEC_RUN_ROUTED_ROUTED_H

#include "collectives/channel/fold.h"
#include "collectives/channel/ragged.h"
#include "exec/run/instructions.h"
#include "partition/routed/routed.h"

/* One of this rank's devices, in one routed op. */
typedef struct {
    int device, position;
    const int64_t *group; /* the devices of its group, by position */
    const sm_view *operands, *result;

    /* These are set at the start of each run. */
    bool active;         /* false while its instance sits out a branch or a loop */
    sm_parcel *out, *in; /* by position; empty */
    char *staging;       /* the part of its staging that is not taken yet */
} sm_routed_member;

typedef struct sm_routed_op sm_routed_op;
struct sm_routed_op {
    const sm_node *node;
    sm_executable *executable;
    const sm_instance_mask *mask;
    int group_size, member_count;
    sm_routed_member *members;   /* by local device */
    int64_t staging_bytes;       /* of each member */
    const sm_combiner *combiner; /* of a scatter, unless it overwrites */
    sm_ragged_channel *channel;
    void (*run)(sm_routed_op *op);
    void *state; /* for `run` */
};

/* These set `run` and `state`, and give the size of the largest parcel. */
int64_t sm_prepare_routed_look_up(sm_arena *arena, sm_routed_op *op);
int64_t sm_prepare_routed_box(sm_arena *arena, sm_routed_op *op);
int64_t sm_prepare_ragged_rows(sm_arena *arena, sm_routed_op *op);

void sm_run_routed(sm_routed_op *op);

/* Takes memory from a member's staging. Each call uses up a multiple of 16 bytes. */
void *sm_routed_take(sm_routed_member *member, int64_t bytes);

/* Carries all members' parcels, counts their bytes as sent, and empties them. */
void sm_routed_exchange(sm_routed_op *op);

/* Sets a member's parcels so that it swaps one item of `size` bytes with each member of its group.
 * `out` and `in` hold the items by position. Members that sit out send and receive none. */
void sm_routed_offer_items(const sm_routed_op *op, sm_routed_member *member, void *out, void *in,
                           int64_t size);

/* Copies operand 0 to the result of each active member, unless they are the same memory. */
void sm_routed_keep_operand(const sm_routed_op *op);

#endif
