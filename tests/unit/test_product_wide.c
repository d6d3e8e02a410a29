/* The micro-kernel templates with the vectors and tiles of AVX-512, in plain C for any processor.
 *
 * The kernels defined here take the name of the portable ones, so the linker uses them instead. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "exec/kernels/product/gemm.h"
#include "exec/kernels/x86/product_avx512.h"
#include "tests/support/products.h"

#define MICRO sm_micro_f32
#define SUM_TYPE SM_F32
#define SUMS_IN_F32
#define UNSPECIALISED
typedef float element;
enum { LANES = VECTOR_BYTES / sizeof(element) };

#include "exec/kernels/product/lanes_template.h"

#include "exec/kernels/product/micro_template.h"

static vector zip_from(vector a, vector b, int first)
{
    vector zipped = {0};
    for (int i = 0; i < LANES; i++)
        zipped[i] = i % 2 ? b[first + i / 2] : a[first + i / 2];
    return zipped;
}

#define zip_low(a, b) zip_from(a, b, 0)
#define zip_high(a, b) zip_from(a, b, LANES / 2)
#define transpose transpose_by_zipping
#include "exec/kernels/product/zip_template.h"

static void zipping_transposes(void **state)
{
    (void)state;
    vector square[LANES];
    for (int n = 0; n < LANES * LANES; n++)
        square[n / LANES][n % LANES] = (element)n;
    transpose_by_zipping(square);
    for (int n = 0; n < LANES * LANES; n++)
        assert_int_equal((int)square[n % LANES][n / LANES], n);
}

static void products_match_their_definition(void **state)
{
    (void)state;
    sm_view view = {.type = SM_F32};
    sm_cpu cpu = sm_cpu_plain(SM_ISA_PORTABLE);
    sm_call call = {.operands = (sm_view[]){view, view}, .results = &view, .cpu = &cpu};
    assert_int_equal(sm_micro_choose(&call)->lanes, LANES);

    static const sm_type types[][3] = {{SM_F32, SM_F32, SM_F32}, {SM_BF16, SM_BF16, SM_BF16}};
    for (int i = 0; i < SM_COUNT(types); i++) {
        check_products(make_dot, SM_ISA_PORTABLE, types[i], 500);
        check_products(make_convolution, SM_ISA_PORTABLE, types[i], 150);
        check_products(make_image_convolution, SM_ISA_PORTABLE, types[i], 15);
    }
    check_products_on_threads(make_dot, SM_ISA_PORTABLE, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zipping_transposes),
        cmocka_unit_test(products_match_their_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
