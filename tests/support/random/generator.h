/* What the files that draw a random program share.
 *
 * Sums come out the same in any order because every float is a whole number, and the generator
 * tracks a bound on each tensor's magnitude and drops any op that could leave the exact range. */
#ifndef SM_TESTS_SUPPORT_RANDOM_GENERATOR_H
#define SM_TESTS_SUPPORT_RANDOM_GENERATOR_H

#include "ir/emit.h"
#include "tests/support/random/program.h"

enum { MAX_DEVICES = 16, MAX_AXES = 4, MAX_DRAWN_RANK = 5, MAX_NESTING = 3 };

typedef struct {
    int axes;
    int64_t size[MAX_AXES];
    int64_t device[MAX_DEVICES]; /* row-major over the axes */
} mesh;

/* What a sharding does with a mesh axis, if it does not cut a dimension (0 and up) along it. */
enum { ROLE_MANUAL = SM_MAX_RANK, ROLE_UNREDUCED, ROLE_REPLICATED };

typedef struct {
    double bound; /* on a float's magnitude */
    bool used;
    bool shown;                   /* it becomes an output even if it is used */
    const sm_sharding *as_output; /* drawn by the step that makes it, and so deleted with that */
} value_facts;

typedef struct {
    random_program *program;
    sm_arena *arena;
    sm_emitter emit;
    const recipe *source;
    int row, next_row, column[RECIPE_ROWS];

    int theme;           /* which family of steps is favoured */
    int annotation_odds; /* one value in so many is annotated */

    mesh mesh;
    unsigned manual[MAX_NESTING + 1]; /* the set of manual axes at each depth of manual regions */
    int manual_depth, nesting;
    bool diverges; /* devices may be on different paths, so no collective can run */

    sm_values pool;             /* what a step may use */
    SM_LIST(value_facts) facts; /* by value id */
} generator;

/* A step adds values to the pool, or nothing if what it drew does not fit. */
typedef void generator_step(generator *g);

/* A node being put together. */
typedef struct {
    sm_op op;
    sm_values operands;
    SM_LIST(sm_attr) attrs;
    SM_LIST(sm_region *) regions;
    SM_LIST(sm_shape) declared;
    const sm_sharding *boundary;
    double terms; /* how many operand elements, or products of them, one result may add up */
} sketch;

/* random_program.c: choices, and the steps in a row. */
int64_t draw(generator *g, int64_t limit);
int64_t draw_between(generator *g, int64_t low,
                     int64_t high); /* inclusive; nearest 0 is simplest */
bool one_in(generator *g, int odds);
void draw_order(generator *g, int count, int64_t *order);
sm_ints draw_subset(generator *g, int count);
sm_ints draw_list(generator *g, int count, int64_t low, int64_t high);
void take_steps(generator *g, int count);
void add_output(generator *g, sm_value *value, bool approximate);

/* random_values.c: types, shapes and operands. */
int64_t most_elements(const generator *g); /* in one result */
int64_t draw_size(generator *g);
sm_type draw_type(generator *g, unsigned kinds);
sm_shape draw_shape(generator *g, sm_type type, int rank);
value_facts *facts_of(generator *g, const sm_value *value);
sm_value *pick(generator *g, unsigned kinds, int least_rank);
sm_value *operand_like(generator *g, const sm_shape *shape);
sm_value *indices_like(generator *g, sm_shape shape, int64_t limit); /* draws the type */
sm_value *converted(generator *g, sm_value *x, sm_type type);
sm_value *clamped(generator *g, sm_value *x); /* a real to within SMALL; any other as it is */
sm_value *small_constant(generator *g, sm_type type, double value);
void offer(generator *g, sm_value *value); /* NULL is allowed */
enum { SMALL = 3 };

sketch sketch_of(generator *g, sm_op op, sm_value *first, sm_value *second); /* or NULLs */
void set_attr(generator *g, sketch *node, sm_attr_key key, sm_ints value);

/* NULL if the node is invalid, too large or might round. */
sm_node *build(generator *g, const sketch *node);
sm_value *build_value(generator *g, const sketch *node);
void build_and_offer(generator *g, const sketch *node);

/* random_shardings.c */
void draw_mesh(generator *g);
const sm_sharding *sharding_of_roles(generator *g, const mesh *m, int rank, const int *roles,
                                     const int64_t *order);
const sm_sharding *draw_sharding(generator *g, const sm_shape *shape,
                                 unsigned manual); /* or NULL */

/* These two respect the manual region that is being filled. A NULL sharding leaves x alone. */
const sm_sharding *draw_tiled_along(generator *g, const sm_shape *shape, int dimension);
sm_value *constrained(generator *g, sm_value *x, const sm_sharding *sharding);

/* random_layout.c */
generator_step step_unary, step_binary, step_select, step_cast, step_broadcast, step_reshape,
    step_transpose, step_reverse, step_slice, step_pad, step_concatenate, step_dynamic_slice,
    step_dynamic_update, step_gather, step_scatter;

/* random_algebra.c */
generator_step step_dot, step_ragged_dot, step_convolution, step_reduce, step_argmax,
    step_reduce_window, step_cumulative, step_select_and_scatter, step_sort, step_top_k,
    step_random_bits, step_fft, step_solve, step_transcendental;
sm_region *draw_reducer(generator *g, sm_type type);

/* split_work.c */
generator_step step_split_sort, step_split_fft, step_split_matrix, step_flatten;

/* masked.c */
generator_step step_grouped_dot, step_one_hot, step_attention, step_scanned_attention,
    step_layers_and_back;
/* nests.c */
generator_step step_normalise, step_restack;

/* quantised.c */
generator_step step_quantised_dot, step_four_bits;

/* random_partials.c */
generator_step step_add_totals, step_disturb;

/* Folds a few partial values into `start`, or into one another if that is NULL. May give NULL. */
sm_value *add_totals(generator *g, const sm_shape *shape, sm_value *start);

/* random_regions.c */
generator_step step_while, step_conditional, step_barrier, step_relocate, step_manual,
    step_collective, step_across_replicas;

/* An input, or in a manual region a block of one, with elements from low to high. */
sm_value *fresh_input(generator *g, const sm_shape *shape, int64_t low, int64_t high);
sm_value *global_input(generator *g, const sm_shape *shape, int64_t low, int64_t high);

#endif
