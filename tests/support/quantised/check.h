/* Compares dots that absorb their weights' ops with the same ops run one by one. */
#ifndef SM_TESTS_SUPPORT_QUANTISED_CHECK_H
#define SM_TESTS_SUPPORT_QUANTISED_CHECK_H

#include "exec/kernels/kernel.h"

/* Runs a graph without control flow node by node, and gives the elements of its first result. */
const char *run_node_by_node(sm_arena *arena, const sm_graph *graph, const void *const *inputs,
                             const sm_cpu *cpu);

/* The graph as the planner prepares it. Fails the test unless that leaves it no plain dot. */
sm_graph *with_absorbing_dots(sm_arena *arena, const sm_graph *graph);

/* Checks `count` random spellings, scaled by $SM_TEST_SCALE. Their sums are exact. */
void check_quantised_products(const sm_cpu *cpu, int count, int64_t most_weights);

#endif
