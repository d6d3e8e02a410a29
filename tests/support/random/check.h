/* What must hold of every random program, and the search for one that breaks it. */
#ifndef SM_TESTS_SUPPORT_RANDOM_CHECK_H
#define SM_TESTS_SUPPORT_RANDOM_CHECK_H

#include "base/view.h"
#include "collectives/world/world.h"
#include "tests/support/random/program.h"

/* Gives the same answer on every rank of `world`. */
typedef sm_status property(sm_arena *arena, const random_program *program, sm_world *world,
                           sm_error *err);

/* The simplified program is in the form that ir/simplify.h promises, and gives the same bits. */
property simplifying_changes_nothing;

/* The plan gives the program's outputs, twice over, and sends no more than it says. */
property sharding_changes_nothing;

/* With outputs feeding the inputs of their shape, those inputs hold the results after a step, on
 * all their devices. The other inputs and all outputs stay as they were. */
property carrying_changes_nothing;

/* The StableHLO that a hand-over writes gives the program's outputs on every device. */
property handing_over_changes_nothing;

/* Checks `count` seeds from 1, or $SM_RANDOM_COUNT seeds from $SM_RANDOM_SEED. Prints the first few
 * failures, shrunk, and gives how many it printed. With a NULL world, programs run on one rank in a
 * child process, so that a crash or a hang shrinks like any other failure. */
int search_programs(property *holds, sm_world *world, int count);

/* The same for the given seeds, whatever the environment says. */
int search_seeds(property *holds, sm_world *world, int64_t first, int64_t count);

/* Compares a tile of an output with the whole expected tensor. Any two NaNs are equal. If
 * `bitwise`, the signs of zeros count and no output may be approximate. */
sm_status compare_output(const random_program *program, int output, const sm_view *tile,
                         const void *expected, bool bitwise, sm_error *err);

#endif
