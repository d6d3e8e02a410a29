/* Computes the rows of a scan's stack again where they are read, from stacks of other values. */
#ifndef SM_PARTITION_RECOMPUTE_REPLAY_H
#define SM_PARTITION_RECOMPUTE_REPLAY_H

#include "base/map.h"
#include "partition/recompute/repeat.h"
#include "partition/uses.h"

typedef struct {
    sm_arena *temporary;
    sm_graph *graph;
    sm_node *loop;
    const sm_node *update; /* that stacks the row */
    sm_value *row;
    const sm_uses *reads;
    sm_values leaves;         /* of the loop's body, which are read from stacks */
    SM_LIST(sm_node *) nodes; /* that are repeated, in order */
    sm_map images;            /* of the values that those give, by id */
} sm_replay;

typedef SM_LIST(sm_node *) sm_loop_list;

/* The loops that run on devices, each before those within it. */
sm_loop_list sm_list_loops(sm_arena *arena, const sm_graph *graph);

/* Gives false unless the loop writes each row of the state in one trip, and only single rows of its
 * result are read. The caller then adds the leaves and nodes that give out->row. */
bool sm_replay_start(sm_arena *temporary, sm_graph *graph, const sm_uses *uses, sm_node *loop,
                     int state, sm_replay *out);

/* Whether the value is the loop body's own, and has not been added yet. */
bool sm_replay_lacks(const sm_replay *r, const sm_value *value);
bool sm_replay_can_stack(const sm_value *leaf);
void sm_replay_add_leaf(sm_replay *r, sm_value *leaf);
void sm_replay_add_node(sm_replay *r, sm_node *node); /* after its operands */

/* Rewrites the reads. The stack is left dead, and equal work is left for the simplifier to
 * share. */
void sm_replay_at_reads(sm_replay *r);

#endif
