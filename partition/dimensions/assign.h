/* Places values by the classes of their dimensions, as the "dimensions" of a spec ask. */
#ifndef SM_PARTITION_DIMENSIONS_ASSIGN_H
#define SM_PARTITION_DIMENSIONS_ASSIGN_H

#include "partition/dimensions/classes.h"
#include "partition/lower/propagate.h"

/* What one axis does with one class. */
typedef struct {
    int priority; /* 0 if the axis does not split the class */
    int unless;   /* 1 + the class whose tensors are passed over, or 0 */
} sm_class_choice;

/* The dimension of a tensor that an axis of `size` devices splits, or -1. It is the one whose class
 * has the highest priority, of those whose tiles still have an element for each device. `choices`
 * are by class. `tiles` holds the tiles' sizes so far, and is updated. */
int sm_choose_dimension(int rank, const int *classes, const sm_class_choice *choices, int64_t size,
                        int64_t *tiles);

/* Propagates the annotations, and gives each value the axes that the graph's directives assign to
 * its classes. An input that has no annotation gets one that says so. */
sm_preferred_placements sm_place_by_dimensions(const sm_prepared_program *program);

#endif
