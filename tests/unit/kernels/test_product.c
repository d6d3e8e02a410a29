/* Dots, ragged dots and convolutions against their definitions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <math.h>

#include "tests/support/products.h"

/* Those that micro-kernels of their own serve. */
static const sm_type tuned_types[][3] = {{SM_F32, SM_F32, SM_F32},  {SM_BF16, SM_BF16, SM_BF16},
                                         {SM_BF16, SM_F32, SM_F32}, {SM_F32, SM_BF16, SM_F32},
                                         {SM_F64, SM_F64, SM_F64},  {SM_S8, SM_S8, SM_S32},
                                         {SM_C64, SM_C64, SM_C64}};

/* The others differ only in their units, which test_product_kernels takes one by one. */
static bool is_tested(sm_isa isa)
{
    return sm_isa_available(isa) && (isa == sm_isa_best() || sm_isa_vectors(isa) == isa);
}

static void check_every_way(product_maker *make, int count)
{
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        if (!is_tested(isa))
            continue;
        for (int i = 0; i < SM_COUNT(tuned_types); i++)
            check_products(make, isa, tuned_types[i], i < 2 ? count : count / 4);
        check_products(make, isa, NULL, count);
    }
}

static void dots_match_their_definition(void **state)
{
    (void)state;
    check_every_way(make_dot, 250);
}

static void ragged_dots_match_their_definition(void **state)
{
    (void)state;
    check_every_way(make_ragged_dot, 60);
}

static void convolutions_match_their_definition(void **state)
{
    (void)state;
    check_every_way(make_convolution, 120);
    check_products(make_long_convolution, sm_isa_best(), NULL, 200);
    check_products(make_depthwise_convolution, sm_isa_best(), tuned_types[0], 300);
}

static void image_convolutions_match_their_definition(void **state)
{
    (void)state;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++)
        for (int i = 0; i < 3 && is_tested(isa); i++)
            check_products(make_image_convolution, isa, tuned_types[i], 12);
}

/* Passes an image through a 3 x 3 kernel that should copy it, and gives the largest error. */
static float error_of_copying(sm_precision precision)
{
    enum { SIDE = 8, FEATURES = 16, COUNT = SIDE * SIDE * FEATURES };
    product_case c = {.arena = sm_arena_create(), .cpu = sm_cpu_plain(sm_isa_best())};
    product_set_attr(&c, SM_ATTR_INPUT_DIMS, (int64_t[]){0, 3, 1, 2}, 4);
    product_set_attr(&c, SM_ATTR_KERNEL_DIMS, (int64_t[]){3, 2, 0, 1}, 4);
    product_set_attr(&c, SM_ATTR_OUTPUT_DIMS, (int64_t[]){0, 3, 1, 2}, 4);
    product_set_attr(&c, SM_ATTR_PAD_LOW, (int64_t[]){1, 1}, 2);
    product_set_attr(&c, SM_ATTR_PAD_HIGH, (int64_t[]){1, 1}, 2);
    product_set_attr(&c, SM_ATTR_PRECISION, (int64_t[]){precision}, 1);
    sm_shape shapes[] = {{SM_F32, 4, {1, SIDE, SIDE, FEATURES}},
                         {SM_F32, 4, {3, 3, FEATURES, FEATURES}}};
    product_build(&c, SM_OP_CONVOLUTION, shapes, 2, &shapes[0]);

    float image[COUNT], copy[COUNT], kernel[3][3][FEATURES][FEATURES] = {0}, error = 0;
    for (int i = 0; i < COUNT; i++)
        image[i] = (float)product_draw(&c, -9999, 9999) / 9999;
    for (int i = 0; i < FEATURES; i++)
        kernel[1][1][i][i] = 1;
    sm_box image_box = sm_box_whole(&shapes[0]), kernel_box = sm_box_whole(&shapes[1]);
    c.operands[0] = sm_view_dense(SM_F32, &image_box, image);
    c.operands[1] = sm_view_dense(SM_F32, &kernel_box, kernel);
    c.result = sm_view_dense(SM_F32, &image_box, copy);
    product_run(&c);
    for (int i = 0; i < COUNT; i++)
        error = fmaxf(error, fabsf(copy[i] - image[i]));
    sm_arena_destroy(c.arena);
    return error;
}

static void a_filter_that_copies_is_exact_at_any_precision(void **state)
{
    (void)state;
    assert_true(error_of_copying(SM_PRECISION_DEFAULT) == 0);
    assert_true(error_of_copying(SM_PRECISION_HIGH) == 0);
    assert_true(error_of_copying(SM_PRECISION_HIGHEST) == 0);
}

static void threads_change_no_bit(void **state)
{
    (void)state;
    check_products_on_threads(make_dot, sm_isa_best(), SM_F32, 200);
    check_products_on_threads(make_ragged_dot, sm_isa_best(), SM_F32, 50);
    check_products_on_threads(make_convolution, sm_isa_best(), SM_F32, 50);
    check_products_on_threads(make_long_convolution, sm_isa_best(), SM_F32, 20);
    check_products_on_threads(make_depthwise_convolution, sm_isa_best(), SM_F32, 30);
    check_products_on_threads(make_image_convolution, sm_isa_best(), SM_F32, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dots_match_their_definition),
        cmocka_unit_test(ragged_dots_match_their_definition),
        cmocka_unit_test(convolutions_match_their_definition),
        cmocka_unit_test(image_convolutions_match_their_definition),
        cmocka_unit_test(a_filter_that_copies_is_exact_at_any_precision),
        cmocka_unit_test(threads_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
