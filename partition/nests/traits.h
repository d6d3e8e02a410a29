/* What each node of a plan would bring to a loop nest, as far as that follows from its operands. */
#ifndef SM_PARTITION_NESTS_TRAITS_H
#define SM_PARTITION_NESTS_TRAITS_H

#include "ir/graph.h"
#include "sharding/placement.h"

typedef struct {
    bool wanted;        /* a nest can compute it, and is no slower at that than its own kernel */
    bool is_stencil;    /* it stays with the fusions that read patches */
    bool heavy;         /* a product or control flow that no nest takes */
    bool beyond_fusion; /* it, or a node that leads to it, does what no fusion can hold inside */
    bool from_reduction;
    /* Cheap ops make it from broadcasts alone, and it has `source_bytes` behind it. */
    bool expanded;
    int depth; /* of those ops */
    int64_t source_bytes;
} sm_nest_traits;

/* Gives the traits by node id. `any_size` ignores the limits that only protect speed. */
const sm_nest_traits *sm_find_nest_traits(sm_arena *arena, sm_devices *devices,
                                          const sm_graph *plan, bool any_size);

/* Whether the node is cheap, and reads just one tensor. Repeating it reads no more data than
 * reading its result would. */
bool sm_is_cheap_on_one_tensor(const sm_node *node);

#endif
