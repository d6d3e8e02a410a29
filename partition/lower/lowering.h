/* State and functions that the partitioner's files share.
 *
 * Ops are visited in order. An op that does real work is computed where that is cheapest, and its
 * result stays there, partial or not, until a user asks for it in other boxes. An op that only
 * rearranges data is deferred until then: the user's boxes are traced back through it, so a chain
 * of such ops becomes one exchange. */
#ifndef SM_PARTITION_LOWER_LOWERING_H
#define SM_PARTITION_LOWER_LOWERING_H

#include "partition/lower/lower.h"
#include "partition/plan.h"

/* A region of the plan that is being filled. */
typedef struct sm_lowered_region {
    struct sm_lowered_region *parent;
    sm_region *region;
    double frequency; /* how often it runs in one run of the program */
    bool is_branch;
    double cost, flops; /* so far, with the frequency applied */
} sm_lowered_region;

typedef struct {
    sm_value *value;
    const sm_lowered_region *scope;
    int last_use; /* the count of lowered products when it was last used */
    bool kept;    /* it has been charged to `keeping_budget` */
} sm_copy_of;

/* A value of the program, with every form in which the plan has it so far. */
typedef struct {
    sm_shape shape;
    int stands_for; /* as in sm_value */
    sm_lowered_region *scope;
    const sm_placement *home; /* exact; where the value is, or would be cheapest to compute */
    SM_LIST(sm_copy_of) copies;
    struct sm_copy_index *index; /* of `copies` by placement, once there are many */
    sm_copy_of on_host;
    const sm_node *deferred; /* the op that computes it on demand, or NULL */
    int deferred_size;       /* how many deferred ops computing it may take */
    bool anywhere;           /* any device can have any part of it without traffic */
    bool one_user;           /* it has one user, as has each tensor that its deferred op reads */
    bool is_weight;          /* an input, or a cast or part of one */
    bool may_accumulate;     /* loop state that can still be made partial */
    bool defined_early;      /* by the method of an earlier node, so that its own is skipped */
} sm_lowered_value;

typedef struct {
    sm_arena *arena; /* for the partitioner's own data */
    const sm_prepared_program *program;
    const sm_preferred_placements *preferred;
    sm_devices *devices;
    sm_graph *plan;
    sm_lowered_value *tensors; /* by value id */
    sm_lowered_region *scope;
    const sm_origin *origin; /* of the op that data is being fetched for */
    sm_strategy strategy;
    int products;
    int clusters;           /* how many are numbered, once a call on tiles has needed a number */
    int64_t keeping_budget; /* bytes */
    bool flops_known;
} sm_lowering;

static inline sm_lowered_value *sm_lowered_of(const sm_lowering *l, const sm_value *value)
{
    return &l->tensors[value->id];
}

/* copies.c: the placements in which the plan already has a tensor. */

bool sm_copy_is_usable(const sm_lowering *l, const sm_lowered_region *at,
                       const sm_lowered_value *tensor, const sm_copy_of *copy);

/* Returns a usable copy of the tensor in that placement and records the use, or NULL if there is
 * none. */
sm_value *sm_use_copy(sm_lowering *l, sm_lowered_value *tensor, const sm_placement *placement);
void sm_add_copy(sm_lowering *l, sm_lowered_value *tensor, sm_value *value, bool kept);

/* The region in which to fetch a tensor: before any loop in which it does not change, but never
 * outside a branch, which may not run.
 */
sm_lowered_region *sm_materialise_region(const sm_lowering *l, const sm_lowered_region *at,
                                         const sm_lowered_value *tensor, const sm_placement *need);

/* The bytes of gathered weights that a device may keep, given the bytes of its inputs. */
int64_t sm_keeping_budget(int64_t input_bytes);

/* materialise.c: tensors in the boxes that are needed. `need` may name any manual axis. */

double sm_materialise_price(const sm_lowering *l, const sm_lowered_region *at,
                            const sm_lowered_value *tensor, const sm_placement *need);
sm_value *sm_materialise(sm_lowering *l, sm_lowered_value *tensor, const sm_placement *need);

/* The bytes sent to move a value from an exact placement to another placement. */
double sm_move_price(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                     sm_type type);

/* deferred.c: ops that are computed on demand. */

/* Defers the node's result if its op is computed on demand, and gives whether it did. */
bool sm_defer(sm_lowering *l, const sm_node *node);

/* The boxes of operand i that a deferred op needs to compute `need`, or NULL if it cannot compute
 * those boxes. */
const sm_placement *sm_deferred_need(const sm_lowering *l, const sm_lowered_value *tensor,
                                     const sm_placement *need, int i);

/* choose.c: dividing an op's work by cost. */

sm_work sm_choose_work(const sm_lowering *l, const sm_node *node);

/* The same, with what the work costs in bytes of traffic. */
sm_work sm_choose_priced_work(const sm_lowering *l, const sm_node *node, double *price);
const sm_placement *sm_operand_need(const sm_lowering *l, const sm_node *node, const sm_work *work,
                                    int i);
const sm_placement *sm_result_placement(const sm_lowering *l, const sm_node *node,
                                        const sm_work *work, int i);

/* Where the value's users are expected to want it. */
const sm_placement *sm_expected_placement(const sm_lowering *l, const sm_value *value);

/* What it costs to compute a gather's table on the spot. That needs no traffic, but each device
 * must make and hold all that it might look up. It is 0 for any other node. */
double sm_computed_table_price(const sm_lowering *l, const sm_node *node, const sm_work *work);

/* What `flops` of work are worth in bytes of traffic. */
double sm_work_price(double flops);

/* methods/: ops that work along a split dimension. */

/* Lowers the node by a method that beats the rule's `work` at its `price`, and gives whether there
 * was one. */
bool sm_lower_by_method(sm_lowering *l, const sm_node *node, const sm_work *work, double price);

/* partial.c: which partial values may stay partial for longer. */

/* Whether the op gives the right total when operand i is a term of `reduction`, and so are the
 * other operands for which this holds. */
bool sm_passes_partial(const sm_node *node, int i, sm_monoid reduction);

/* Whether a partial value would go on to be merged with another. */
bool sm_worth_waiting(const sm_lowering *l, const sm_value *value, sm_monoid reduction);

/* Estimates how many terms would share the cost of settling a partial result. */
double sm_terms_settled_together(const sm_lowering *l, const sm_value *value,
                                 const sm_placement *partial);

/* Whether loop state i is only ever added to. */
bool sm_is_accumulator(const sm_lowering *l, const sm_node *loop, int i);

/* Makes an accumulating loop state partial if the node adds a partial value to it. */
void sm_open_accumulator(sm_lowering *l, const sm_node *node);

/* staged.c, control.c and host.c: ops that become more than one node. */

void sm_lower_staged(sm_lowering *l, const sm_node *node, const sm_work *work);
void sm_lower_while(sm_lowering *l, const sm_node *node);
void sm_lower_conditional(sm_lowering *l, const sm_node *node);
void sm_lower_host(sm_lowering *l, const sm_node *node);

/* Lowers a call that a plugin serves tile by tile, and gives whether the node is one. */
bool sm_lower_tile_call(sm_lowering *l, const sm_node *node, const sm_work *work);

/* Tells the user if a call without a sharding rule gets a split operand whole. */
void sm_warn_of_gathering(const sm_lowering *l, const sm_node *call, const sm_value *operand);

/* lower.c */

void sm_lower_region(sm_lowering *l, const sm_region *region);

/* Appends a node like `model` with the given operands; model->results give the shapes. */
sm_node *sm_emit_like(sm_lowering *l, const sm_node *model, sm_value **operands, int count);

/* Appends a node that has one operand, one result and no attributes. */
sm_value *sm_emit_plain(sm_lowering *l, sm_op op, sm_value *operand, const sm_shape *shape,
                        const sm_placement *placement);

/* Initialises a tensor from its first value in the plan, which must have a placement. */
void sm_lowered_start(sm_lowering *l, sm_lowered_value *tensor, sm_value *value);
void sm_define(sm_lowering *l, const sm_value *source, sm_value *value);

void sm_count_flops(sm_lowering *l, double flops);

#endif
