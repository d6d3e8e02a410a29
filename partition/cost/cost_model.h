/* Prices a plan on a described machine. */
#ifndef SM_PARTITION_COST_COST_MODEL_H
#define SM_PARTITION_COST_COST_MODEL_H

#include "partition/cost/machine.h"

/* What an op or an exchange waits for. */
typedef enum {
    SM_ON_ARITHMETIC,
    SM_ON_MEMORY,
    SM_ON_STARTING_OPS,
    SM_ON_LINKS,
    SM_ON_NETWORK,
    SM_ON_LATENCY,
    SM_ON_HOST,
    SM_RESOURCE_COUNT
} sm_resource;

const char *sm_resource_name(sm_resource resource);

typedef struct {
    const sm_node *node;
    double count;                              /* the trips of the loops around it */
    sm_load load;                              /* of one trip */
    double seconds;                            /* for all trips */
    double arithmetic_seconds, memory_seconds; /* of a kernel, each as if the other were free */
    double overlapped_seconds; /* of an exchange with ops, or of an op with exchanges */
    sm_resource bound;
    double busy; /* the share of the trips that a device takes part in; less than 1 in a pipeline */
} sm_op_cost;

typedef struct {
    SM_LIST(sm_op_cost) ops; /* in execution order, with each conditional's slowest branch */
    double *node_seconds;    /* by node id, in any branch */
    bool *crosses_network;   /* by node id */

    sm_resource bottleneck;
    double arithmetic_seconds, memory_seconds; /* each as if the other were free */
    double compute_seconds, communication_seconds, host_seconds;
    double hidden_seconds; /* of communication, behind compute */
    double step_seconds;   /* compute + communication + host - hidden */
    double utilization;    /* the share of the step that useful flops would take at peak rate */
} sm_cost;

sm_cost sm_plan_cost(sm_arena *arena, const sm_plan *plan, const sm_machine *machine);

#endif
