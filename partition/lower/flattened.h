/* Flattened tensors that keep their blocks. A tile that is cut along two dimensions is no run of
 * the flattened tensor. But if every op treats all indices of the flat dimension alike, until it is
 * summed away or unflattened again, their order does not matter. The plan then numbers them block
 * by block, and nothing moves. */
#ifndef SM_PARTITION_LOWER_FLATTENED_H
#define SM_PARTITION_LOWER_FLATTENED_H

#include "partition/prepare/program.h"

/* A reshape into or out of a flat dimension that is numbered by blocks. */
typedef struct {
    bool flattens;
    int flat_dim;
    sm_span dims;                  /* those that the flat one stands for */
    const sm_split *const *blocks; /* a split for each of them */
    const sm_split *runs;          /* of the flat dimension: each block's place in it */
} sm_block_reshape;

typedef struct sm_flattened {
    const sm_block_reshape **reshapes; /* by node id; NULL for other nodes */
    bool *renumbered;                  /* by value id */
} sm_flattened;

/* Returns NULL if no flat dimension would gain from being numbered by blocks. */
const sm_flattened *sm_find_flattened(const sm_prepared_program *program,
                                      const sm_placement *const *preferred);

typedef struct {
    const sm_placement *operand, *result;
} sm_reshape_ends;

/* Placements under which the reshape moves nothing. In the other dimensions they follow `near`,
 * which is an exact placement of the operand, or with `of_result` of the result. */
sm_reshape_ends sm_block_reshape_ends(sm_devices *devices, const sm_node *node,
                                      const sm_block_reshape *reshape, const sm_placement *near,
                                      bool of_result);

#endif
