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

/* A dot that sums over those of `summed` that its operands have. */
lettered einsum_dot(const einsum *e, lettered x, lettered y, const char *summed);

/* Where the index along `ragged` is in the group that `group` numbers, as JAX spells it. */
lettered einsum_group_mask(const einsum *e, lettered sizes, char group, const char *ragged);

/* These change the size of x's last letter by one. */
lettered einsum_append_column(einsum *e, lettered x, lettered column);
lettered einsum_drop_column(einsum *e, lettered x);

/* A loop with a trip for each row of a stack. Between these two calls, nodes go in its body, and
 * `carry` and `stack` are its states. Afterwards they are its results. */
typedef struct {
    lettered trip;
    sm_region *outer, *regions[2];
    sm_value *initial[3];
} einsum_scan;

einsum_scan einsum_begin_scan(einsum *e, lettered *carry, lettered *stack);
void einsum_end_scan(einsum *e, einsum_scan *scan, lettered *carry, lettered *stack);
lettered einsum_row(const einsum *e, lettered stack, lettered index);
lettered einsum_set_row(const einsum *e, lettered stack, lettered index, lettered row);

#endif
