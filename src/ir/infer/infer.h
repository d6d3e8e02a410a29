/* Shape inference: one rule for each op, and the checks that the rules share. Used within
 * src/ir. */
#ifndef SM_IR_INFER_INFER_H
#define SM_IR_INFER_INFER_H

#include <inttypes.h>

#include "ir/graph.h"

/* A node being checked. The struct points into itself, so it must not be copied. */
typedef struct {
    sm_node node;             /* the model, with its default attributes and its result count */
    sm_shape *results;        /* what a rule fills in */
    const sm_shape *declared; /* or NULL */
    int declared_count;
    sm_error *err;

    /* Storage that `node` and `results` point into. */
    sm_arena *arena;
    sm_attr attrs[SM_ATTR_COUNT];
    int64_t lists[SM_ATTR_COUNT][SM_MAX_RANK];
    sm_shape few_results[2];
} sm_inference;

/* Checks `model` as it stands, and changes no graph. `declared` is as for sm_build. */
sm_status sm_infer(sm_inference *in, sm_arena *arena, const sm_node *model,
                   const sm_shape *declared, sm_error *err);

/* A rule may rely on its op's number of regions, and of operands if that is fixed. It starts with
 * one result, which has the shape of the first operand. */
typedef sm_status sm_infer_rule(sm_inference *in);

sm_infer_rule sm_infer_elementwise;

/* layout.c */
sm_infer_rule sm_infer_constant, sm_infer_iota, sm_infer_broadcast, sm_infer_reshape,
    sm_infer_transpose, sm_infer_reverse, sm_infer_slice, sm_infer_pad, sm_infer_concatenate,
    sm_infer_repack;

/* index.c */
sm_infer_rule sm_infer_dynamic_slice, sm_infer_dynamic_update, sm_infer_gather, sm_infer_scatter;

/* algebra.c */
sm_infer_rule sm_infer_dot, sm_infer_ragged_dot, sm_infer_convolution, sm_infer_fft,
    sm_infer_cholesky, sm_infer_triangular_solve, sm_infer_rng_bits;

/* reduce.c */
sm_infer_rule sm_infer_reduce, sm_infer_reduce_window, sm_infer_cumulative,
    sm_infer_select_and_scatter, sm_infer_sort, sm_infer_top_k;

/* program.c */
sm_infer_rule sm_infer_custom_call, sm_infer_message, sm_infer_run_number, sm_infer_while,
    sm_infer_conditional, sm_infer_barrier, sm_infer_constrain, sm_infer_boundary, sm_infer_id,
    sm_infer_all_reduce, sm_infer_all_gather, sm_infer_reduce_scatter, sm_infer_all_to_all,
    sm_infer_ragged_all_to_all, sm_infer_collective_permute, sm_infer_collective_broadcast;

/* dynamic.c */
sm_infer_rule sm_infer_size, sm_infer_unique, sm_infer_where, sm_infer_sized_iota,
    sm_infer_sized_broadcast, sm_infer_sized_reshape, sm_infer_sized_slice;

/* Returns from a rule, with a message, unless `condition` holds. */
#define SM_REQUIRE(in, condition, ...)                                                  \
    do {                                                                                \
        if (!(condition))                                                               \
            return sm_fail_at((in)->err, SM_BAD_INPUT, (in)->node.origin, __VA_ARGS__); \
    } while (0)

static inline const sm_shape *sm_operand_shape(const sm_inference *in, int index)
{
    return &in->node.operands[index]->shape;
}

/* Whether two sizes can be equal at run time. */
static inline bool sm_sizes_agree(int64_t a, int64_t b)
{
    return a == b || a == SM_DYNAMIC || b == SM_DYNAMIC;
}

/* Whether `size` can be at most `bound` at run time. */
static inline bool sm_size_fits(int64_t size, int64_t bound)
{
    return size <= bound || bound == SM_DYNAMIC;
}

/* Whether `parts` can divide `size` at run time. */
static inline bool sm_size_divides(int64_t size, int64_t parts)
{
    return size == SM_DYNAMIC || size % parts == 0;
}

static inline int64_t sm_size_part(int64_t size, int64_t parts)
{
    return size == SM_DYNAMIC ? size : size / parts;
}

static inline bool sm_dims_has(uint32_t set, int64_t dimension)
{
    return set >> dimension & 1;
}

bool sm_dims_agree(const sm_shape *a, const sm_shape *b);
bool sm_shapes_agree(const sm_shape *a, const sm_shape *b);

/* Fills the unknown sizes of `shape` from another that agrees with it. */
void sm_shape_refine(sm_shape *shape, const sm_shape *other);

/* The size once `gap` elements are put between neighbours. False if that is too large. */
bool sm_size_spread(int64_t size, int64_t gap, int64_t *out);

/* An attribute's name in lower case, for messages. */
sm_text sm_attr_text(sm_attr_key key);

void sm_infer_set_result_count(sm_inference *in, int count);

/* Adds or replaces an attribute, keeping them in the order of their keys. `put` borrows the list,
 * and `set` copies one of at most SM_MAX_RANK numbers. */
void sm_infer_put_attr(sm_inference *in, sm_attr attr);
void sm_infer_set_attr(sm_inference *in, sm_attr_key key, sm_ints value);

/* Gives an attribute that is absent or empty `count` copies of `value`. */
void sm_infer_default(sm_inference *in, sm_attr_key key, int count, int64_t value);

/* Sets the results to the declared ones, of which there must be `count`. */
sm_status sm_infer_declared(sm_inference *in, int count);

/* Adds a dimension to the first result. */
sm_status sm_infer_append(sm_inference *in, int64_t size);

/* Reads an attribute of one number, from `low` to `high`. */
sm_status sm_check_number(sm_inference *in, sm_attr_key key, int64_t low, int64_t high,
                          int64_t *out);

/* Reads an attribute of `count` numbers, from `low` to SM_MAX_ELEMENTS. */
sm_status sm_check_list(sm_inference *in, sm_attr_key key, int count, int64_t low, sm_ints *out);

/* Reads an attribute that names one dimension of a tensor of that rank. */
sm_status sm_check_dimension(sm_inference *in, sm_attr_key key, int rank, int *out);

/* Checks that an attribute names distinct dimensions that are not yet in `set`, and adds them. */
sm_status sm_check_dimensions(sm_inference *in, sm_attr_key key, int rank, uint32_t *set);

/* As sm_check_dimensions with an empty set, and sorts the attribute. Use it where the order of the
 * dimensions means nothing. */
sm_status sm_check_dimension_set(sm_inference *in, sm_attr_key key, int rank, uint32_t *set);

/* Checks that each of `keys` is 0 or 1. */
sm_status sm_check_flags(sm_inference *in, sm_ints keys);

sm_status sm_check_scalar(sm_inference *in, int operand, sm_type type, const char *what);
sm_status sm_check_same_type(sm_inference *in, int operand, int other);
sm_status sm_check_same_dims(sm_inference *in, int first, int count);

/* Checks that a scalar function takes two of each of the first `count` operands' elements: the
 * reducer (a0, a1, ..., b0, b1, ...) gives one of each, the comparator (a0, b0, a1, ...) a pred. */
sm_status sm_check_reducer(sm_inference *in, int region, int count);
sm_status sm_check_comparator(sm_inference *in, int region, int count);

/* Completes and checks the WINDOW attributes for `count` dimensions, and turns each of `sizes` into
 * the number of windows along it. */
sm_status sm_check_window(sm_inference *in, int count, int64_t *sizes);

#endif
