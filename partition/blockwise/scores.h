/* Finds scores: the large results of shallow products, and all that follows from them element by
 * element. */
#ifndef SM_PARTITION_BLOCKWISE_SCORES_H
#define SM_PARTITION_BLOCKWISE_SCORES_H

#include "partition/blockwise/blockwise.h"
#include "partition/uses.h"

typedef struct sm_scores sm_scores;

typedef struct {
    const sm_scores *scores; /* that the value is among, or NULL */
    const sm_labelled *labelled;
    bool escapes;  /* a node that cannot work on blocks uses it */
    bool exported; /* a BLOCKWISE node gives it, so later ones read it */
    int visited;   /* the number of the last search that met it */
    int follows;   /* the number of the last draft on whose results it depends */
} sm_score_facts;

/* The state of the pass. */
typedef struct {
    sm_arena *arena;
    sm_devices *devices;
    sm_graph *plan;
    const sm_uses *uses;
    int side;                        /* sm_plan_options.block_side */
    SM_LIST(sm_score_facts *) facts; /* by value id */
    int last_number;                 /* of any search or draft */
} sm_blocker;

sm_score_facts *sm_score_facts_of(sm_blocker *b, const sm_value *value);

/* A node whose result is not scores, or is scores that must be stored. */
typedef struct {
    sm_node *node;
    sm_labelled scores; /* its operand, or its result if that is stored */
    sm_labelled other;  /* a DOT's other operand; otherwise its value is NULL */
    sm_labelled result;
} sm_score_user;

struct sm_scores {
    const sm_region *region;
    int loop_count;
    int64_t longest[SM_MAX_RANK];
    SM_LIST(sm_score_user) users;
};

static inline sm_label_set sm_all_loops(const sm_scores *scores)
{
    return sm_label_bit(scores->loop_count) - 1;
}

static inline bool sm_has_rows_and_columns(const sm_labelled *x)
{
    return (sm_labels_of(x) & SM_ROWS_AND_COLUMNS) == SM_ROWS_AND_COLUMNS;
}

/* What makes scores worth blocks. `shortest` is the lesser of their rows and columns. */
bool sm_product_is_shallow(int64_t depth, int64_t shortest, bool has_heads);
bool sm_scores_are_large(int64_t shortest, int64_t elements);

/* Whether a DOT's operand has the shape of keys or values that many queries attend to. */
bool sm_may_be_keys(const sm_node *dot, int side);

/* The scores that start at a node, or NULL if it makes none that are worth keeping in blocks. */
sm_scores *sm_find_scores(sm_blocker *b, const sm_node *node);

/* The monoid on reals by which a REDUCE works, or SM_NO_MONOID. Predicates count as 0 and 1. */
sm_monoid sm_score_monoid(const sm_node *reduce);

/* Labels the product behind some scores, with the operand that has the rows first. */
sm_labelled_dot sm_label_score_product(const sm_scores *scores, const sm_labelled *product);

/* The value whose memory x is a view of, through crops too. */
sm_labelled sm_uncropped_source(sm_labelled x);

#endif
