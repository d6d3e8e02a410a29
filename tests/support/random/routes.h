/* Steps for the ops that are routed by data, and for scans that can be pipelines. */
#ifndef SM_TESTS_SUPPORT_RANDOM_ROUTES_H
#define SM_TESTS_SUPPORT_RANDOM_ROUTES_H

#include "tests/support/random/generator.h"

generator_step step_split_table, step_frames, step_roll, step_layers;

/* Completes a ragged all-to-all, which has its groups and one operand so far. */
void draw_ragged_all_to_all(generator *g, sketch node, int group_size);

#endif
