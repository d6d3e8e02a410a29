/* Constant powers as products and roots, against the C library's pow. */
#include "tests/support/hlo.h"

#include <math.h>

#include "base/scalar.h"
#include "exec/kernels/kernel.h"
#include "ir/simplify.h"
#include "tests/support/reference.h"

static const double bases[] = {0,      -0.0,  1,    -1,   2,     -3,   0.37,     -0.81,    1.01,
                               7.3,    113.7, 1e-3, 1e26, 1e-26, 3e38, 1e-42,    -1e-42,   1e300,
                               1e-310, 1e10,  5,    -7,   0.99,  NAN,  INFINITY, -INFINITY};

static sm_status count_powers(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    *(int *)context += node->op == SM_OP_POWER;
    return SM_OK;
}

/* Simplifies and runs power(`operands`), where x holds the bases and c the constant. Gives the
 * number of powers that were left. */
static int run_power(sm_arena *arena, sm_type type, const char *operands, double constant,
                     const char **x, const char **result)
{
    const char *name = sm_type_name(type);
    const int count = SM_COUNT(bases);
    const char *text = sm_format(arena,
                                 "e { x = %s[%d] parameter(0) k = %s[] constant(%g)"
                                 " c = %s[%d] broadcast(k), dimensions={} r = %s[%d] power(%s) }",
                                 name, count, name, constant, name, count, name, count, operands);
    sm_graph *graph;
    assert_done(
        sm_simplify(arena, hlo_graph(arena, text), sm_kernel_evaluate, &graph, &fixture_error));
    char *input = sm_alloc(arena, (size_t)count, SM_MAX_ELEMENT_SIZE);
    for (int i = 0; i < count; i++)
        sm_scalar_set_real(type, input + i * sm_type_size(type), bases[i]);
    const void **outputs;
    assert_done(reference_run(arena, graph, 1, (const void *[]){input}, &outputs, &fixture_error));
    *x = input;
    *result = outputs[0];
    int left = 0;
    sm_region_walk(graph->body, count_powers, &left, NULL);
    return left;
}

static double rounded(sm_type type, double value)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_real(type, element, value);
    return sm_scalar_real(type, element);
}

static void expect_close(double got, double exact, double tolerance, double least)
{
    const bool same =
        isnan(exact) ? isnan(got)
                     : !signbit(got) == !signbit(exact) &&
                           (got == exact || fabs(got - exact) <= tolerance * fabs(exact) + least);
    if (!same || !isinf(got) != !isinf(exact))
        fail_msg("got %.17g for %.17g", got, exact);
}

static void real_powers_agree_with_pow(void **state)
{
    static const double exponents[] = {0,   1,   2,    3,    7,   16,   -1,    -2,   -3,
                                       -12, 0.5, -0.5, -1.5, 2.5, 0.25, -0.75, 1.75, -7.5};
    static const struct {
        sm_type type;
        double epsilon, least;
    } types[] = {{SM_F32, 0x1p-23, 0x1p-148}, {SM_F64, 0x1p-52, 0x1p-1073}, {SM_BF16, 0, 0}};
    for (int t = 0; t < SM_COUNT(types); t++)
        for (int e = 0; e < SM_COUNT(exponents); e++) {
            const sm_type type = types[t].type;
            const char *x, *result;
            assert_int_equal(run_power(*state, type, "x, c", exponents[e], &x, &result), 0);
            for (int i = 0; i < SM_COUNT(bases); i++) {
                const int at = i * sm_type_size(type);
                expect_close(sm_scalar_real(type, result + at),
                             rounded(type, pow(sm_scalar_real(type, x + at), exponents[e])),
                             (2 * fabs(exponents[e]) + 2) * types[t].epsilon, types[t].least);
            }
        }
}

static void integer_powers_wrap_around(void **state)
{
    for (int exponent = 0; exponent <= 5; exponent++) {
        const char *x, *result;
        assert_int_equal(run_power(*state, SM_U8, "x, c", exponent, &x, &result), 0);
        for (int i = 0; i < SM_COUNT(bases); i++)
            assert_int_equal((uint8_t)result[i], (uint64_t)pow((uint8_t)x[i], exponent) % 256);
    }
}

static void a_power_of_two_is_an_exponential(void **state)
{
    const char *x, *result;
    assert_int_equal(run_power(*state, SM_F32, "c, x", 2, &x, &result), 0);
    for (int i = 0; i < SM_COUNT(bases); i++)
        expect_close(sm_scalar_real(SM_F32, result + 4 * i),
                     rounded(SM_F32, pow(2, sm_scalar_real(SM_F32, x + 4 * i))), 0x1p-22, 0);
}

static void other_powers_stay(void **state)
{
    const char *x, *result;
    assert_int_equal(run_power(*state, SM_F32, "x, c", 0.3, &x, &result), 1);
    assert_int_equal(run_power(*state, SM_F32, "x, c", 100, &x, &result), 1);
    assert_int_equal(run_power(*state, SM_F32, "x, c", INFINITY, &x, &result), 1);
    assert_int_equal(run_power(*state, SM_F32, "x, c", NAN, &x, &result), 1);
    assert_int_equal(run_power(*state, SM_S32, "x, c", -1, &x, &result), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(real_powers_agree_with_pow),
        arena_test(integer_powers_wrap_around),
        arena_test(a_power_of_two_is_an_exponential),
        arena_test(other_powers_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
