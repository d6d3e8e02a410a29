/* What one node of a plan asks of the busiest device, each time that it runs. */
#ifndef SM_PARTITION_COST_LOAD_H
#define SM_PARTITION_COST_LOAD_H

#include "partition/plan.h"
#include "partition/schedule/product_method.h"
#include "sharding/placement.h"

/* Arithmetic that a machine does at different rates. */
typedef enum {
    SM_IN_PRODUCTS,
    SM_IN_NARROW_PRODUCTS, /* of bf16 */
    SM_IN_HALF_PRODUCTS,   /* all others of 16 bits or fewer, which have no matrix unit */
    SM_IN_BYTE_PRODUCTS,   /* of 8-bit integers */
    SM_IN_SMALL_FILTERS,   /* 3 x 3 convolutions that suit Winograd's method */
    SM_IN_VECTORS,         /* elementwise ops other than those below */
    SM_IN_CHOICES,         /* comparisons, selections and conversions */
    SM_IN_REDUCTIONS,      /* fused reductions */
    SM_IN_DIVISIONS,       /* divisions and square roots */
    SM_IN_FUNCTIONS,       /* exp, tanh and the like, each counted as one */
    SM_IN_SCALARS,         /* sorts, transforms and factorisations */
    SM_ARITHMETIC_KINDS
} sm_arithmetic;

/* A pass over all or part of a value's memory. */
typedef struct {
    const sm_value *value;
    double bytes;
    bool writes;
} sm_touch;

typedef struct {
    double flops;
    double flops_in[SM_ARITHMETIC_KINDS]; /* the flops that take time of their own, by kind */
    /* The further flops that slower work is worth: a factorisation, or the wide and complex ops of
     * a fusion or a nest. */
    double surcharge_in[SM_ARITHMETIC_KINDS];
    double look_ups; /* of a gather or scatter, or of a nest's gathers */
    double updates;  /* of a nest's scatter */
    sm_product_method method;
    double packed_elements, stored_elements; /* of a product that is not thin */
    double rows; /* that a fusion must take one by one, to reduce or to follow a view */
    /* Rows that lie in several patches, as rolled ones do, or that it sends parts of. */
    double edges;

    double bytes;            /* read and written in the device's memory */
    double transposed_bytes; /* the part of `bytes` that is read across rows */
    double reread_bytes;     /* beyond `bytes`: read again through other views, as in a stencil */
    double crossing_bytes;   /* of an exchange's `bytes`, those that come or go over links */
    SM_LIST(sm_touch) touches;
    int64_t bytes_sent;
} sm_load;

/* False for control flow, and for a node whose results are only views of other memory. */
bool sm_node_runs(const sm_plan *plan, const sm_node *node);

sm_load sm_node_load(sm_arena *arena, const sm_plan *plan, const sm_node *node);

/* The node's largest operand or result, whose tiles show how its work is divided, or NULL if the
 * node has neither. */
const sm_value *sm_node_largest_value(const sm_node *node);

/* The op's name or, for an exchange, its pattern's. */
const char *sm_node_kind(const sm_plan *plan, const sm_node *node);

static inline bool sm_node_is_exchange(const sm_node *node)
{
    return sm_op_describe(node->op)->exchange;
}

static inline bool sm_node_is_product(const sm_node *node)
{
    return sm_op_describe(node->op)->product;
}

static inline double sm_tile_bytes(const sm_value *value)
{
    return (double)sm_placement_bytes(value->placement, value->shape.type);
}

/* The factor by which an op's type slows it, since rates are for f32. A vector holds half as many
 * f64. A complex flop is four real ones, except in an FFT, whose flops are counted as real ones. */
double sm_type_cost(const sm_node *node);

#endif
