/* Random dots and convolutions, checked against their definitions.
 *
 * Operands are boxes in random layouts. They hold small whole numbers, so every order of summing
 * gives the same result, and results are compared exactly. */
#ifndef SM_TESTS_SUPPORT_PRODUCTS_H
#define SM_TESTS_SUPPORT_PRODUCTS_H

#include "exec/kernels/kernel.h"

typedef struct {
    sm_arena *arena;
    uint64_t random;
    sm_cpu cpu;
    sm_type type[3]; /* of the two operands and the result */
    bool row_major;  /* every view is, if with gaps */
    sm_node node;
    sm_attr attrs[16];
    sm_view operands[3], result;
} product_case;

/* Each makes up a node with its boxes and data. */
typedef void product_maker(product_case *c);
product_maker make_dot, make_ragged_dot, make_convolution;
product_maker make_matrix_dot;            /* of two matrices, several tiles large */
product_maker make_long_convolution;      /* with few positions and many taps */
product_maker make_depthwise_convolution; /* or its filter's gradient, with rows adjacent */
product_maker make_image_convolution;     /* 3 x 3, with enough features for Winograd's method */

/* Checks `count` cases, scaled by $SM_TEST_SCALE. With `types` NULL each case draws its own. */
void check_products(product_maker *make, sm_isa isa, const sm_type *types, int count);

/* The same, but against the portable kernels, which are much quicker than the definitions. */
void check_products_against_portable(product_maker *make, sm_isa isa, const sm_type *types,
                                     int count);

/* Checks that inexact sums have the same bits on any number of threads. */
void check_products_on_threads(product_maker *make, sm_isa isa, sm_type type, int count);

/* For makers */

int64_t product_draw(product_case *c, int64_t low, int64_t high);
void product_shuffle(product_case *c, int64_t *list, int count); /* of 0, ..., count - 1 */
sm_span product_part(product_case *c, int64_t size);             /* often the whole */
void product_set_attr(product_case *c, sm_attr_key key, const int64_t *list, int count);

/* Builds the node on operands of these shapes, and gives its result's shape. */
sm_shape product_build(product_case *c, sm_op op, const sm_shape *operands, int count,
                       const sm_shape *result);

/* A view in a random layout with no spare memory at its ends. An operand gets random values. */
sm_view product_operand(product_case *c, sm_type type, const sm_box *box);
sm_view product_result(product_case *c, const sm_box *box);

/* Prepares and runs the node's kernel. */
void product_run(product_case *c);

/* A sum, kept both as a number and as bits that wrap around. */
typedef struct {
    double _Complex number;
    uint64_t bits;
} product_sum;

/* Adds the product of the operands' elements at two indices, if both lie in their boxes. */
void product_add_term(const product_case *c, product_sum *sum, const int64_t *left,
                      const int64_t *right);

/* The definitions of one element of the result. */
product_sum dot_element(const product_case *c, const int64_t *index);
product_sum convolution_element(const product_case *c, const int64_t *index);

#endif
