/* What the files of sharding propagation share. */
#ifndef SM_PARTITION_LOWER_PROPAGATION_PROPAGATOR_H
#define SM_PARTITION_LOWER_PROPAGATION_PROPAGATOR_H

#include "partition/lower/propagate.h"

typedef enum {
    SM_PASSING,
    SM_FORWARDS,
    SM_BACKWARDS,
    SM_OUT_OF_BROADCASTS,
    SM_ACROSS_LOOPS
} sm_propagation_stage;

typedef struct sm_tiling_link sm_tiling_link;

/* The propagation state of a value, or of the annotation on an output. */
typedef struct {
    const sm_placement *placement;
    uint32_t closed; /* by dimension, with one more bit for the holders */
    /* Constants and the like can be computed on any device. They take tilings but pass none to
     * their users, since one shared zero would otherwise tie unrelated tensors together. */
    bool adaptable;
    /* If the policy keeps annotated tensors: the one that this is a form of, or NULL. */
    const void *kept_with;
    int depth; /* how many products and look-ups lead to it */
    SM_LIST(sm_tiling_link *) links;
    const sm_origin *origin;
    const sm_cause *causes;
} sm_value_tiling;

/* An op or, if `node` is NULL, a set of values that should have the same tiling. */
struct sm_tiling_link {
    const sm_node *node;
    SM_LIST(sm_value_tiling *) tied;
    bool passing, queued;
    sm_propagation_stage done; /* it has nothing new for this stage or earlier ones */
};

typedef struct {
    sm_arena *arena;
    const sm_prepared_program *program;
    sm_devices *devices;
    sm_policy policy;
    sm_value_tiling *tilings, *outputs;
    SM_LIST(sm_tiling_link *) links, queue;
    sm_map groups;
    int priority, next_priority;
    const sm_value_tiling *source; /* of an offer; NULL while annotations are applied */
} sm_propagator;

enum { SM_HOLDERS_BIT = 1U << SM_MAX_RANK };

static inline sm_value_tiling *sm_tiling_of(const sm_propagator *p, const sm_value *value)
{
    return &p->tilings[value->id];
}

/* A broadcast that only adds dimensions of size 1 is a mere reshape. */
static inline bool sm_repeats_elements(const sm_node *node)
{
    return node->op == SM_OP_BROADCAST && sm_shape_elements(&node->results[0]->shape) !=
                                              sm_shape_elements(&node->operands[0]->shape);
}

/* offers.c: refining a tiling. A merge does so as far as the tiling allows, and an offer only if
 * the annotations and the policy do too. */
void sm_merge_dim(sm_propagator *p, sm_value_tiling *s, int d, const sm_split *split);
void sm_merge_holders(sm_propagator *p, sm_value_tiling *s, const sm_axis *holders);
void sm_offer_dim(sm_propagator *p, sm_value_tiling *s, int d, const sm_split *split);
void sm_offer_holders(sm_propagator *p, sm_value_tiling *s, const sm_axis *holders);
void sm_offer_tiling(sm_propagator *p, const sm_value_tiling *source, sm_value_tiling *s,
                     const sm_placement *placement);

/* steps.c: passing tilings across one link. */
void sm_cross_link(sm_propagator *p, sm_tiling_link *l, sm_propagation_stage s);

/* The tiling that is left within a block when the global tensor has `split`. */
const sm_split *sm_split_within_block(const sm_propagator *p, const sm_placement *blocks,
                                      const sm_split *split, int64_t extent);

/* links.c: which tilings affect each other. */
void sm_link_tilings(sm_propagator *p);
sm_tiling_link *sm_add_tiling_link(sm_propagator *p, const sm_node *node, bool passing);
void sm_attach_tiling(sm_propagator *p, sm_tiling_link *l, sm_value_tiling *s);

/* seeds.c: applies the annotations of the present priority and what the policy adds to them, and
 * finds the next priority. */
void sm_seed_tilings(sm_propagator *p);

#endif
