/* Looks for the best strategy. Estimates lead to a few good ones. Full plans then judge those and
 * their neighbours, the most promising first. No step depends on a clock. */
#ifndef SM_PARTITION_SEARCH_EXPLORE_H
#define SM_PARTITION_SEARCH_EXPLORE_H

#include "partition/search/estimate.h"

typedef struct {
    sm_estimator *estimator;
    const bool *is_usable; /* by class */
    int class_count;
    sm_sharding_strategy start; /* the mesh, with no classes */
    bool keeps_mesh;
    double max_bytes; /* 0 for no limit */
    int most_plans;
    sm_status (*plan)(void *context, const sm_sharding_strategy *strategy, sm_strategy_cost *out,
                      sm_error *err);
    void *context;
} sm_exploration;

/* Lower is better. What fits the limit comes first, by its time; the rest by its memory. */
double sm_strategy_score(sm_strategy_cost cost, double max_bytes);

sm_status sm_explore(sm_arena *arena, const sm_exploration *x, sm_sharding_strategy *best,
                     sm_strategy_cost *cost, sm_error *err);

#endif
