/* Graphs that tests build by hand, and runs of their plans on whole tensors. */
#ifndef SM_TESTS_SUPPORT_WHOLE_H
#define SM_TESTS_SUPPORT_WHOLE_H

#include "partition/plan.h"
#include "tests/support/graphs/einsum.h"

/* A program with the row-major elements of its inputs. */
typedef struct {
    einsum e;
    SM_LIST(const void *) inputs;
    uint64_t seed;
} whole_program;

whole_program *whole_create(sm_arena *arena);

/* Reals are drawn evenly between `low` and `high`, and other types from the integers there. */
lettered whole_input(whole_program *p, sm_type type, const char *letters, double low, double high);
void *whole_elements(const whole_program *p, lettered input);

/* Splits an input over all devices along one letter. */
void whole_split(const whole_program *p, lettered input, char letter, int devices);
void whole_output(const whole_program *p, lettered x);

const sm_plan *whole_plan(const whole_program *p, sm_plan_options options);
int whole_count(const sm_plan *plan, sm_op op);

/* The row-major elements of each output. */
const void *const *whole_run(const whole_program *p, const sm_plan *plan, int threads);

/* Compares outputs with those of the graph run one node at a time. `tolerance` is a share of each
 * output's largest finite element. NaNs must be in the same places. */
void whole_check(const whole_program *p, const void *const *outputs, double tolerance);

#endif
