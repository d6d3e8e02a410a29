/* Sharding rules: one for each op, in the manner of an einsum. Propagation, partitioning and
 * costing all read them. Reshape has its own (reshape.h), and control flow and manual boundaries
 * need none. */
#ifndef SM_PARTITION_RULES_RULE_H
#define SM_PARTITION_RULES_RULE_H

#include "ir/graph.h"
#include "sharding/placement.h"

enum { SM_MAX_FACTORS = 3 * SM_MAX_RANK, SM_WHOLE = -1 };

/* A factor is one loop of the op. Splitting it gives each device a span of that loop. */
typedef enum {
    SM_PARALLEL, /* the results are split with it */
    SM_REDUCED,  /* the results are left partial */
    SM_STAGED    /* each tile gives candidates or a carry, which a second stage merges */
} sm_factor_role;

typedef struct {
    int64_t size;
    sm_factor_role role;
    int64_t candidates; /* STAGED: how many each tile gives */
} sm_factor;

/* Which indices of a dimension a span of the loops touches. */
typedef enum {
    SM_SAME,   /* index i, for each i in the factor's span */
    SM_WINDOW, /* (i * stride + tap * dilation + offset) / spacing, where that is whole */
    SM_GROUPS, /* the groups of `stride` indices that go with the factor's groups of `spacing` */
    SM_WINDOWS_OVER, /* the windows that touch the span: a WINDOW read backwards */
    SM_WINDOWS_HULL  /* all that those windows touch */
} sm_reach;

typedef struct {
    int factor;     /* or SM_WHOLE: every device needs all of the dimension */
    int tap_factor; /* the loop over the taps, or SM_WHOLE for all of them */
    sm_reach reach;
    int64_t stride, offset, taps, dilation, spacing;
    int64_t windows; /* WINDOWS_HULL: how many there are */
} sm_dim_rule;

typedef struct {
    sm_factor *factors;
    int factor_count;
    sm_dim_rule **operands, **results; /* by position, then dimension */
    sm_monoid reduction;               /* when a REDUCED factor is split */
    bool first_is_addend;  /* operand 0 enters the result once, so it must be partial too */
    double flops_per_step; /* for each point of the factors' product */
    bool cost_unknown;
} sm_rule;

/* The rule of a node's op, or NULL if the op has no rule of this form. */
const sm_rule *sm_rule_of(sm_arena *arena, const sm_node *node);

/* Whether an op has methods for split dimensions, along which result r is tiled like the
 * operand. */
bool sm_shapes_result(const sm_node *node, int operand, int r);

/* How an op's work is divided: an exact split for each factor, on independent axes. */
typedef struct {
    const sm_split *split[SM_MAX_FACTORS];
    const sm_axis *holders;
    const sm_axis *partial; /* across which partial operands pass through unsettled */
    sm_monoid reduction;
} sm_work;

/* The factor that a dimension's tiling should split, or SM_WHOLE. For a window it is the longer of
 * the loops over the windows and over the taps. */
int sm_rule_leading_factor(const sm_rule *rule, const sm_dim_rule *dim);

/* Converts a split of a dimension to a split of its leading factor, or the reverse. `extent` is the
 * size of the one converted to. */
const sm_split *sm_rule_carry_split(sm_devices *devices, const sm_dim_rule *dim,
                                    const sm_split *split, int64_t extent);

/* The spans of the factor whose windows lie within the tiles of `split`. For a slice, this is where
 * the operand's tiles fall in the result. */
const sm_split *sm_rule_split_image(sm_devices *devices, const sm_rule *rule,
                                    const sm_dim_rule *dim, const sm_split *split);

/* The work in which no factor is split. */
sm_work sm_work_whole(sm_devices *devices, const sm_rule *rule);

/* The product of `manual` and of all the axes that the work uses, except the axis of `factor`. */
const sm_axis *sm_work_other_axes(sm_devices *devices, const sm_rule *rule, const sm_work *work,
                                  const sm_axis *manual, int factor);

/* Adds to the work as much of an operand's or result's tiling as fits the splits that it has
 * already. */
void sm_work_absorb(sm_devices *devices, const sm_rule *rule, const sm_axis *manual,
                    const sm_dim_rule *dims, const sm_placement *placement, sm_work *work);

/* The boxes of an operand or result that the work touches. They are not partial. */
const sm_placement *sm_rule_boxes(sm_devices *devices, const sm_dim_rule *dims,
                                  const sm_shape *shape, const sm_axis *manual,
                                  const sm_work *work);

/* The product of the axes of the factors in a role. */
const sm_axis *sm_work_axis(sm_devices *devices, const sm_rule *rule, const sm_work *work,
                            sm_factor_role role);

/* The flops of the busiest device. */
double sm_work_flops(const sm_rule *rule, const sm_work *work);

#endif
