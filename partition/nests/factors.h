/* How the ops that a loop nest can hold index their operands. */
#ifndef SM_PARTITION_NESTS_FACTORS_H
#define SM_PARTITION_NESTS_FACTORS_H

#include "ir/graph.h"
#include "sharding/placement.h"

enum {
    SM_MAX_NEST_FACTORS = 2 * SM_MAX_RANK,
    SM_LONGEST_UNROLLED = 32,
    /* These two stand in place of a factor's or a loop's number. */
    SM_UNROLLED = -1, /* each index is a constant in the code */
    SM_LOOKED_UP = -2 /* the index of a table, which depends on data or on two factors */
};

/* The loops of one node. The first `kept` are the dimensions of its result, or of a scatter's
 * updates. The node reduces over the others. */
typedef struct {
    int count, kept;
    const sm_split *split[SM_MAX_NEST_FACTORS];
    uint32_t unrolled; /* a bit for each factor that the op can only take as a constant */
} sm_nest_factors;

sm_nest_factors sm_nest_factors_of(const sm_node *node);

/* The factor whose index is that of an operand's dimension, or one of the two values above. */
int sm_followed_factor(const sm_node *node, int operand, int dim);

/* The factor that runs along a dimension of a table within each window, or -1. */
int sm_window_factor(const sm_node *node, int dim);

/* Whether the operand is the table of a gather or a scatter. */
static inline bool sm_is_table(const sm_node *node, int operand)
{
    return operand == 0 && (node->op == SM_OP_GATHER || node->op == SM_OP_SCATTER);
}

/* Whether a nest must read the operand from memory, since the node picks its elements freely. */
static inline bool sm_needs_memory(const sm_node *node, int operand)
{
    return sm_is_table(node, operand) || (operand == 0 && node->op == SM_OP_CONVOLUTION);
}

/* Whether a nest can compute the node, once a convolution's padding is split off. No tile of its
 * values is empty then. */
bool sm_can_nest(const sm_node *node);

/* The product of the lengths of a range of factors, on the device that has most. */
double sm_factor_elements(const sm_nest_factors *factors, int first, int stop);

#endif
