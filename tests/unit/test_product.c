/* Dots, ragged dots and convolutions on every instruction set that is here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/support/products.h"

/* Those that micro-kernels of their own serve. */
static const sm_type tuned_types[][3] = {{SM_F32, SM_F32, SM_F32},  {SM_BF16, SM_BF16, SM_BF16},
                                         {SM_BF16, SM_F32, SM_F32}, {SM_F32, SM_BF16, SM_F32},
                                         {SM_F64, SM_F64, SM_F64},  {SM_S8, SM_S8, SM_S32},
                                         {SM_C64, SM_C64, SM_C64}};

static void check_every_way(product_maker *make, int count)
{
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        if (!sm_isa_available(isa))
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
}

static void image_convolutions_match_their_definition(void **state)
{
    (void)state;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++)
        for (int i = 0; i < 3 && sm_isa_available(isa); i++)
            check_products(make_image_convolution, isa, tuned_types[i], 12);
}

static void threads_change_no_bit(void **state)
{
    (void)state;
    check_products_on_threads(make_dot, sm_isa_best(), 200);
    check_products_on_threads(make_ragged_dot, sm_isa_best(), 50);
    check_products_on_threads(make_convolution, sm_isa_best(), 50);
    check_products_on_threads(make_image_convolution, sm_isa_best(), 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dots_match_their_definition),
        cmocka_unit_test(ragged_dots_match_their_definition),
        cmocka_unit_test(convolutions_match_their_definition),
        cmocka_unit_test(image_convolutions_match_their_definition),
        cmocka_unit_test(threads_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
