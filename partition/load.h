/* What one node of a plan asks of the busiest device, each time that it runs. */
#ifndef SM_PARTITION_LOAD_H
#define SM_PARTITION_LOAD_H

#include "partition/plan.h"
#include "sharding/placement.h"

/* Arithmetic that a machine does at different rates. */
typedef enum {
    SM_IN_PRODUCTS,
    SM_IN_NARROW_PRODUCTS, /* of 16 bits or fewer */
    SM_IN_SMALL_FILTERS,   /* 3 x 3 convolutions with no stride, which can save multiplications */
    SM_IN_VECTORS,         /* elementwise ops and reductions */
    SM_IN_FUNCTIONS,       /* exp, tanh and the like, each counted as one */
    SM_IN_SCALARS,         /* sorts, transforms and factorisations */
    SM_ARITHMETIC_KINDS
} sm_arithmetic;

typedef struct {
    double flops, flops_in[SM_ARITHMETIC_KINDS];
    double bytes; /* read and written in the device's memory */
    double written_bytes;
    double input_bytes;      /* of those, read from the program's inputs */
    double transposed_bytes; /* of those, read across their rows */
    int64_t bytes_sent;
} sm_load;

/* False for control flow, and for a node whose results are only views of other memory. */
bool sm_node_runs(const sm_plan *plan, const sm_node *node);

sm_load sm_node_load(sm_arena *scratch, const sm_plan *plan, const sm_node *node);

/* The node's largest operand or result: the one whose tiles show how its work is divided. NULL if
 * it has neither. */
const sm_value *sm_node_largest_value(const sm_node *node);

/* The op's name or, for an exchange, its pattern's. */
const char *sm_node_kind(const sm_plan *plan, const sm_node *node);

static inline bool sm_node_is_exchange(const sm_node *node)
{
    return node->op == SM_OP_EXCHANGE || node->op == SM_OP_SETTLE;
}

static inline double sm_tile_bytes(const sm_value *value)
{
    return (double)value->placement->largest * sm_type_size(value->shape.type);
}

#endif
