/* Classes of dimensions. Two dimensions are in one class if data moves unless they are split alike,
 * as the batch of every activation, or if they repeat each other, as the hidden sizes of equal
 * layers. The op rules alone decide. No tensor has two dimensions in one class. */
#ifndef SM_PARTITION_DIMENSIONS_CLASSES_H
#define SM_PARTITION_DIMENSIONS_CLASSES_H

#include "partition/prepare/program.h"

enum { SM_NO_CLASS = -1 };

typedef struct {
    int count;
    const int *first;    /* by value id: the position in `class_at` of its first dimension */
    const int *class_at; /* SM_NO_CLASS for a dimension of size 1 and for one of a free value */
    /* By value id: constants and the like, which any device can compute, and values that have
     * instances. Neither ties any dimensions together. */
    const bool *is_free;
    /* By input: the output that is its value in the next step or takes its memory, or -1. */
    const int *successor;
} sm_dimension_classes;

sm_dimension_classes sm_find_dimension_classes(sm_arena *arena, const sm_prepared_program *program);

static inline int sm_class_of(const sm_dimension_classes *classes, const sm_value *value, int dim)
{
    return classes->class_at[classes->first[value->id] + dim];
}

/* The first of a range of dimensions that has more than one element, or -1. */
int sm_major_dimension(const sm_shape *shape, sm_span dims);

/* Every value of the graph outside scalar functions: the inputs, and then the rest in their
 * order. */
sm_values sm_all_values(sm_arena *arena, const sm_graph *graph);

#endif
