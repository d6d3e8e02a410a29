/* What the rewrites of masked products share. */
#ifndef SM_PARTITION_PREPARE_MASKED_PRODUCT_H
#define SM_PARTITION_PREPARE_MASKED_PRODUCT_H

#include "partition/labels.h"

/* A DOT, seen from the operand that may be masked. */
typedef struct {
    sm_emitter emit;
    sm_labelled masked, other, result;
    sm_label_set batch, summed, masked_free, other_free;
    int64_t size[SM_MAX_LABELS];
} sm_masked_product;

/* Each emits what stands for the product, in any order of dimensions, or leaves out->value NULL. */
sm_status sm_rewrite_as_ragged(const sm_masked_product *p, sm_labelled *out, sm_error *err);
sm_status sm_rewrite_one_hot(const sm_masked_product *p, sm_labelled *out, sm_error *err);

/* As sm_labelled_source, but it sees through annotations too. */
sm_labelled sm_mask_source(sm_labelled x);

/* Whether the source of x is a result of that op. If so, x becomes the source. */
bool sm_mask_comes_from(sm_labelled *x, sm_op op);

/* Whether x is that real number everywhere. */
bool sm_mask_is_splat(sm_labelled x, double number);

/* The label along which x counts from 0, in an integer type that does not wrap; or SM_NO_LABEL. */
int sm_mask_counted_label(sm_labelled x);

/* Whether x is 1 where a predicate holds and 0 elsewhere. If so, x becomes the predicate. */
bool sm_mask_is_indicator(sm_labelled *x);

/* Appends a checked node whose one result has that type and those labels. */
sm_status sm_emit_labelled(const sm_masked_product *p, sm_node model, sm_type type,
                           const sm_label_list *labels, sm_labelled *out, sm_error *err);

/* The integers from `start` up to `stop`, for a list of dimensions. */
sm_ints sm_dimension_range(int start, int stop);

#endif
