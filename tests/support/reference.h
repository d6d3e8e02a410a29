/* Runs a graph one node at a time on whole tensors, with no plan. */
#ifndef SM_TESTS_SUPPORT_REFERENCE_H
#define SM_TESTS_SUPPORT_REFERENCE_H

#include "ir/graph.h"

/* Inputs and outputs are row-major, and the outputs are device 0's. Collectives list their groups,
 * and with several replicas run either across those or across partitions. */
sm_status reference_run(sm_arena *arena, const sm_graph *graph, int devices,
                        const void *const *inputs, const void ***outputs, sm_error *err);

#endif
