/* What the steps that hold other steps share. */
#ifndef SM_TESTS_SUPPORT_RANDOM_REGIONS_H
#define SM_TESTS_SUPPORT_RANDOM_REGIONS_H

#include "tests/support/random/generator.h"

enum { NO_COMPLEX = SM_ON_ANY & ~SM_ON_COMPLEX };

/* What the generator goes back to when it leaves a region. */
typedef struct {
    sm_region *region;
    int pooled;
    bool diverges;
} outside;

outside enter_region(generator *g, sm_region *region);
void leave_region(generator *g, outside saved);
sm_region *region_taking(generator *g, const sm_values *values);
sm_value *made_small(generator *g, sm_value *x);

/* A value of that shape which depends on the latest one, whatever shape that has. */
sm_value *derived_like(generator *g, const sm_shape *shape);

void offer_small_results(generator *g, const sketch *node);

/* scans.c */
void draw_scan(generator *g);

#endif
