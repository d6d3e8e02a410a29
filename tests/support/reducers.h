/* Reducers for tests of kernels, each as HLO and as C. All are associative, and exact on the values
 * that they ask for. Some do not commute. */
#ifndef SM_TESTS_SUPPORT_REDUCERS_H
#define SM_TESTS_SUPPORT_REDUCERS_H

#include "tests/support/kernels.h"

typedef struct {
    const char *instructions;
    void (*fold)(double *totals, const double *terms);
    int count;        /* of operands */
    sm_type types[4]; /* any of which the first operand may have; a second is u32 */
} reducer;

/* Draws one of at most `count` operands, gives it to the node, and keeps it as c->context. */
sm_type reducer_draw(kernel_case *c, int count);

/* Adds one operand of these dimensions for each of the reducer's. */
void reducer_add_operands(kernel_case *c, sm_shape shape);

/* These take one element from each operand from `first` on. */
void reducer_read(kernel_case *c, double *totals, int first, const int64_t *index);
void reducer_fold(kernel_case *c, double *totals, int first, const int64_t *index);

void reducer_store(const kernel_case *c, const double *totals, char *const *elements);

#endif
