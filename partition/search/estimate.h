/* Estimates what a strategy costs, from the sketch. That takes microseconds where a plan takes
 * milliseconds, but knows little of fusion, overlap and reuse. So it only picks what is planned. */
#ifndef SM_PARTITION_SEARCH_ESTIMATE_H
#define SM_PARTITION_SEARCH_ESTIMATE_H

#include "partition/search/sketch.h"
#include "partition/search/strategy.h"

typedef struct sm_estimator sm_estimator;

typedef struct {
    sm_strategy_cost cost;
    const float *op_seconds; /* by op of the sketch; one array for all that place tensors alike */
} sm_estimate;

/* If the search keeps the program's mesh, `mesh_axes` gives its axis for each of a strategy's. */
sm_estimator *sm_estimator_create(sm_arena *arena, const sm_sketch *sketch,
                                  const sm_machine *machine, const int *mesh_axes);

/* A strategy may use fewer devices than there are. Estimates are cached. */
sm_estimate sm_estimate_strategy(sm_estimator *e, const sm_sharding_strategy *strategy);

/* How much two estimates differ op by op, as a share of their time. Gains and losses do not cancel,
 * so this also tells how far the difference of their totals can be trusted. */
double sm_estimates_distance(const sm_estimator *e, sm_estimate a, sm_estimate b);

/* How much work the estimates so far have taken, counted in ops of the sketch. */
int64_t sm_estimator_work(const sm_estimator *e);

/* The time that one device would spend on ops that have a dimension of each class. */
double *sm_estimate_class_weights(const sm_estimator *e);

#endif
