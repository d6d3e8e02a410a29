/* A simplified program on a known number of devices, and the passes that get it ready to be
 * partitioned. */
#ifndef SM_PARTITION_PREPARE_PROGRAM_H
#define SM_PARTITION_PREPARE_PROGRAM_H

#include "ir/simplify.h"
#include "partition/rules/rule.h"
#include "partition/uses.h"

typedef struct {
    sm_arena *arena;
    sm_graph *graph;
    sm_devices *devices;
    sm_evaluator evaluate; /* or NULL */
    bool always_methods;   /* as in sm_plan_options */
    bool for_handover;     /* as in sm_plan_options */
    int partitions;        /* in each replica. Device d is partition d % partitions. */

    /* By value id: the axis along which devices hold different instances of the value. It covers
     * only what the value really varies over, which may be less than the axes of the manual region
     * around it. */
    const sm_axis **manual;
    sm_uses *uses;         /* by value id */
    const sm_rule **rules; /* by node id */
} sm_prepared_program;

typedef struct {
    int devices, replicas;
} sm_device_count;

/* Decides the device count: `asked`, else what the graph implies, else `otherwise`. Refuses an
 * annotation that does not fit the count or its tensor. */
sm_status sm_count_devices(const sm_graph *graph, int asked, int otherwise, sm_device_count *out,
                           sm_error *err);

/* Folds a transpose into the dot before it, where swapping the operands does that. */
void sm_fold_dot_transposes(const sm_prepared_program *program);

/* Sets `blocks` on the manual boundaries: the global tensor's placement by instance. TO_GLOBAL's
 * result varies over blocks->manual, and TO_LOCAL's is not tiled over it. */
sm_status sm_resolve_boundaries(sm_prepared_program *program, sm_error *err);

/* Fills program->manual, which has a NULL for each value on entry. */
sm_status sm_find_instances(sm_prepared_program *program, sm_error *err);

/* Rewrites the program's own collectives and device ids as manual boundaries around ordinary ops,
 * so that they need no rules or kernels and are optimised like any other movement. Also divides
 * each reshape that both merges and splits dimensions into two. */
sm_status sm_expand(sm_prepared_program *program, sm_error *err);

/* The placement of the global tensor in which each instance's block is tiled as `local` says. */
const sm_placement *sm_blocks_compose(sm_devices *devices, const sm_placement *blocks,
                                      const sm_placement *local, const sm_axis *manual);

/* The axes that a boundary itself uses, which cannot also tile its local side. */
const sm_axis *sm_blocks_axes(sm_devices *devices, const sm_placement *blocks);

#endif
