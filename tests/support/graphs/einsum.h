/* Builds graphs from tensors whose dimensions are named by letters. */
#ifndef SM_TESTS_SUPPORT_EINSUM_H
#define SM_TESTS_SUPPORT_EINSUM_H

#include "ir/emit.h"

typedef struct {
    sm_emitter emit;
    int64_t size[128]; /* by letter */
} einsum;

typedef struct {
    sm_value *value;
    const char *letters;
} lettered;

sm_shape einsum_shape(const einsum *e, sm_type type, const char *letters);
lettered einsum_number(const einsum *e, sm_type type, double number);
lettered einsum_iota(const einsum *e, const char *letter); /* of s32 */

/* Transposes and broadcasts x. The letters include all of its own. */
lettered einsum_spread(const einsum *e, lettered x, const char *letters);

lettered einsum_unary(const einsum *e, sm_op op, lettered x);
lettered einsum_convert(const einsum *e, lettered x, sm_type type);

/* These have the letters of x, and then those that only the other operands have. */
lettered einsum_binary(const einsum *e, sm_op op, lettered x, lettered y);
lettered einsum_with(const einsum *e, sm_op op, lettered x, double number);
lettered einsum_compare(const einsum *e, sm_direction direction, lettered x, lettered y);
lettered einsum_where(const einsum *e, lettered mask, lettered x, double otherwise);

lettered einsum_reduce(const einsum *e, lettered x, const char *reduced, sm_monoid monoid);

/* Any other node, which must be valid. */
sm_node *einsum_build(const einsum *e, sm_node model);

/* A dot that sums over those of `summed` that its operands have. */
lettered einsum_dot(const einsum *e, lettered x, lettered y, const char *summed);

/* Where the index along `ragged` is in the group that `group` numbers, as JAX spells it. */
lettered einsum_group_mask(const einsum *e, lettered sizes, char group, const char *ragged);

#endif
