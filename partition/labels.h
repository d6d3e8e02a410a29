/* Names for the dimensions of tensors, as in an einsum. Passes that look for a pattern follow the
 * names through broadcasts and transposes, so the pattern may have any layout. */
#ifndef SM_PARTITION_LABELS_H
#define SM_PARTITION_LABELS_H

#include "ir/emit.h"

enum { SM_NO_LABEL = -1, SM_MAX_LABELS = 2 * SM_MAX_RANK };

/* A value with a label for each dimension. Dimensions of size 1 have none. */
typedef struct {
    sm_value *value;
    int label[SM_MAX_RANK];
} sm_labelled;

/* One bit for each label. */
typedef uint64_t sm_label_set;

static inline sm_label_set sm_label_bit(int label)
{
    return label == SM_NO_LABEL ? 0 : (sm_label_set)1 << label;
}

sm_labelled sm_unlabelled(sm_value *value);
sm_label_set sm_labels_of(const sm_labelled *x);
bool sm_labelled_equal(const sm_labelled *a, const sm_labelled *b);

/* The dimension that has the label, or -1. */
int sm_labelled_dimension(const sm_labelled *x, int label);

/* Whether the node only reorders its operand's dimensions, adds some, or drops some of size 1. */
bool sm_keeps_dimensions(const sm_node *node);

/* Operand `index` of the node behind x, which is elementwise or keeps dimensions. */
sm_labelled sm_labelled_operand(const sm_labelled *x, int index);

/* The result of a node that uses x, and is elementwise or keeps dimensions. The dimensions that the
 * node adds have no label. */
sm_labelled sm_labelled_result(const sm_node *node, const sm_labelled *x);

/* The value that x is a view of, through all nodes that keep dimensions. */
sm_labelled sm_labelled_source(sm_labelled x);

/* The operands and the result of a DOT. */
typedef struct {
    sm_labelled operand[2], result;
} sm_labelled_dot;

sm_labelled_dot sm_unlabelled_dot(const sm_node *dot);

/* Copies labels between the dimensions that the dot ties together. Unless `next` is SM_NO_LABEL,
 * dimensions that still have none get the labels from `next` on. */
void sm_label_dot(sm_labelled_dot *dot, int next);

/* Labels in some order. */
typedef struct {
    int count;
    int at[SM_MAX_LABELS];
} sm_label_list;

/* Appends those labels of x that are in `wanted`, in x's order. */
void sm_append_labels(sm_label_list *list, const sm_labelled *x, sm_label_set wanted);

/* Emits x with exactly these dimensions, which include all of its own. `size` is by label. */
sm_value *sm_emit_arranged(const sm_emitter *e, const sm_labelled *x, const sm_label_list *order,
                           const int64_t *size);

#endif
