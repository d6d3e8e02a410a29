/* Combines the terms of a reduction.
 *
 * They are the leaves of a fixed binary tree: ((0 1) (2 3)) (4 5) for six. Any subtree can be
 * combined on the rank or host that holds it, and the result has the same bits. */
#ifndef SM_COLLECTIVES_CHANNEL_FOLD_H
#define SM_COLLECTIVES_CHANNEL_FOLD_H

#include "collectives/channel/piece.h"

/* Arithmetic on runs of contiguous elements. */
typedef struct sm_combiner sm_combiner;
struct sm_combiner {
    sm_type lane;    /* in which elements are combined; no wider than 32 bits if they are not */
    sm_type partial; /* holds a subtree's result exactly: `lane`, or the elements' type */
    /* `out` may be `left`. */
    void (*combine)(const sm_combiner *self, int64_t count, void *out, const void *left,
                    const void *right);
    /* Between the elements' type and `lane`, if they differ. */
    void (*widen)(const sm_combiner *self, int64_t count, void *out, const void *in);
    void (*narrow)(const sm_combiner *self, int64_t count, void *out, const void *in);
};

/* A leaf, or the result of a subtree. */
typedef struct {
    sm_span leaves;
    sm_piece piece;
    int sender;        /* the rank that has it */
    bool streamed;     /* it is read from the sender's ring, and the piece has no memory */
    const char *chunk; /* if so: the elements that are being folded */
} sm_fold_term;

/* The terms are in order, and make up a subtree. One may be all of it. */
typedef struct {
    sm_piece target;
    const sm_combiner *combiner;
    sm_fold_term *terms;
    int count;
} sm_fold;

/* The first leaf of a subtree's right half. */
int64_t sm_subtree_middle(sm_span leaves);

void sm_fold_run(const sm_fold *fold, sm_span elements);

/* The same into contiguous memory, in place of the target's. */
void sm_fold_read(const sm_fold *fold, sm_span elements, void *to);

#endif
