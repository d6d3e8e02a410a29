/* A way to shard a whole program: a mesh, and the classes of dimensions that each axis splits. Data
 * parallelism is one axis for the batch's class. Adding a class of the weights after it makes that
 * fully sharded, since only tensors with no batch then give way to the second class. */
#ifndef SM_PARTITION_SEARCH_STRATEGY_H
#define SM_PARTITION_SEARCH_STRATEGY_H

#include <stdbool.h>
#include <stdint.h>

enum { SM_MAX_STRATEGY_AXES = 5, SM_MAX_AXIS_CLASSES = 14 };

typedef struct {
    int class;
    int unless; /* 1 + the class whose tensors are passed over, or 0 */
} sm_strategy_entry;

/* Unused entries are zero, so that equal strategies have equal bytes. */
typedef struct {
    int size, count;
    sm_strategy_entry entries[SM_MAX_AXIS_CLASSES]; /* in their order of priority */
} sm_strategy_axis;

typedef struct {
    int axis_count;
    sm_strategy_axis axes[SM_MAX_STRATEGY_AXES]; /* from major to minor */
} sm_sharding_strategy;

/* What a strategy is worth, by the estimate or by a full plan. */
typedef struct {
    double seconds, bytes; /* of a step, and at the peak on one device */
    double work;           /* that making the plan took; 0 for an estimate */
} sm_strategy_cost;

#endif
