/* Whether a mask hides some scores: whether interval arithmetic shows that they change no reduction
 * and add only zeros to the results. That covers any spelling of a mask, and masks that are
 * data. */
#ifndef SM_PARTITION_BLOCKWISE_HIDING_H
#define SM_PARTITION_BLOCKWISE_HIDING_H

#include "partition/blockwise/blockwise.h"

typedef struct {
    sm_range range;
    bool known;
} sm_known_range;

typedef struct {
    const sm_blockwise *op;
    /* The range, over the scores in question, of an operand, a product, or a value of rows that has
     * a buffer. It is asked only for those that matter. */
    sm_range (*read)(const void *context, int value);
    const void *context;
    bool guesses;           /* only operands are read, and the others have typical ranges */
    sm_known_range *ranges; /* scratch, with an entry for each value */
} sm_hiding_test;

/* The caller checks that the zeros are multiplied by finite numbers only. */
bool sm_hides_scores(const sm_hiding_test *test);

/* The share of the busiest device's scores that masks made of indices or constants leave to be
 * computed. */
double sm_estimate_visible_share(sm_arena *temporary, const sm_blockwise *op);

#endif
