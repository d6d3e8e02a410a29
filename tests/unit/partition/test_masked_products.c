/* Dots with a group mask or a one-hot operand do only the work that the mask leaves. */
#include <math.h>

#include "tests/support/fixture.h"
#include "tests/support/graphs/whole.h"

enum { GROUPS = 8, ROWS = 64, DEPTH = 24, COLUMNS = 16, CLASSES = 500 };

static whole_program *sized_program(void **state)
{
    whole_program *p = whole_create(*state);
    p->e.size['g'] = GROUPS;
    p->e.size['m'] = ROWS;
    p->e.size['k'] = DEPTH;
    p->e.size['n'] = COLUMNS;
    p->e.size['v'] = CLASSES;
    return p;
}

static lettered in_groups(whole_program *p, lettered sizes, const char *letters)
{
    const lettered mask = einsum_group_mask(&p->e, sizes, 'g', "m");
    const lettered x = whole_input(p, SM_F32, letters + 1, -1, 1);
    return einsum_where(&p->e, mask, einsum_spread(&p->e, x, letters), 0);
}

static void ragged_dots_and_their_gradients_multiply_each_row_once(void **state)
{
    for (int constant = 0; constant < 2; constant++) {
        whole_program *p = sized_program(state);
        const lettered sizes =
            constant ? einsum_iota(&p->e, "g") : whole_input(p, SM_S32, "g", 0, 20);
        const lettered x = in_groups(p, sizes, "gmk"), back = in_groups(p, sizes, "gmn");
        const lettered w = whole_input(p, SM_F32, "gkn", -1, 1);
        whole_output(p, einsum_dot(&p->e, x, w, "gk"));
        whole_output(p, einsum_dot(&p->e, w, back, "gn"));
        whole_output(p, einsum_dot(&p->e, x, back, "m"));
        const sm_plan *plan = whole_plan(p, (sm_plan_options){0});
        assert_int_equal(whole_count(plan, SM_OP_RAGGED_DOT), 3);
        assert_true(plan->summary.flops <= 3 * 2 * ROWS * DEPTH * COLUMNS);
        whole_check(p, whole_run(p, plan, 1), 1e-5);
    }
}

static void split_experts_stay_on_their_devices(void **state)
{
    whole_program *p = sized_program(state);
    p->e.size['k'] = 256;
    const lettered x = in_groups(p, whole_input(p, SM_S32, "g", 0, 16), "gmk");
    const lettered w = whole_input(p, SM_F32, "gkn", -1, 1);
    whole_split(p, w, 'g', 4);
    whole_output(p, einsum_dot(&p->e, x, w, "gk"));
    const sm_plan *plan = whole_plan(p, (sm_plan_options){0});
    assert_int_equal(whole_count(plan, SM_OP_RAGGED_DOT), 1);
    assert_true(plan->summary.bytes_sent <= (int64_t)sizeof(float) * 2 * ROWS * COLUMNS);
    whole_check(p, whole_run(p, plan, 1), 1e-5);
}

static lettered one_hot_of(const whole_program *p, lettered indices)
{
    return einsum_convert(&p->e, einsum_compare(&p->e, SM_EQ, indices, einsum_iota(&p->e, "v")),
                          SM_F32);
}

static void a_one_hot_matrix_is_never_stored(void **state)
{
    whole_program *p = sized_program(state);
    const lettered hot = one_hot_of(p, whole_input(p, SM_S32, "m", -100, CLASSES + 100));
    whole_output(p, einsum_dot(&p->e, hot, whole_input(p, SM_F32, "vn", -1, 1), "v"));
    whole_output(p, einsum_dot(&p->e, whole_input(p, SM_F32, "mn", -1, 1), hot, "m"));
    const sm_plan *plan = whole_plan(p, (sm_plan_options){0});
    assert_int_equal(whole_count(plan, SM_OP_DOT), 0);
    assert_true(plan->summary.temp_bytes < (int64_t)sizeof(float) * ROWS * CLASSES / 2);
    whole_check(p, whole_run(p, plan, 1), 1e-5);
}

static void an_infinity_reaches_only_the_rows_that_use_it(void **state)
{
    whole_program *p = sized_program(state);
    const lettered indices = whole_input(p, SM_S32, "m", 1, CLASSES - 1);
    const lettered table = whole_input(p, SM_F32, "vn", -1, 1);
    *(int32_t *)whole_elements(p, indices) = 0;
    *(float *)whole_elements(p, table) = INFINITY;
    whole_output(p, einsum_dot(&p->e, one_hot_of(p, indices), table, "v"));
    const float *rows = whole_run(p, whole_plan(p, (sm_plan_options){0}), 1)[0];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        assert_true(i ? isfinite(rows[i]) : isinf(rows[i]));
}

static void other_masks_stay_dense(void **state)
{
    whole_program *p = sized_program(state);
    const lettered x = in_groups(p, whole_input(p, SM_S32, "g", 0, 16), "gmk");
    const lettered y = in_groups(p, whole_input(p, SM_S32, "g", 0, 16), "gmn");
    whole_output(p, einsum_dot(&p->e, x, y, "m"));
    const lettered indices = whole_input(p, SM_S32, "mv", 0, 5);
    whole_output(
        p, einsum_dot(&p->e, one_hot_of(p, indices), whole_input(p, SM_F32, "vn", -1, 1), "v"));
    const sm_plan *plan = whole_plan(p, (sm_plan_options){0});
    assert_int_equal(whole_count(plan, SM_OP_DOT), 2);
    whole_check(p, whole_run(p, plan, 1), 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(ragged_dots_and_their_gradients_multiply_each_row_once),
        arena_test(split_experts_stay_on_their_devices),
        arena_test(a_one_hot_matrix_is_never_stored),
        arena_test(an_infinity_reaches_only_the_rows_that_use_it),
        arena_test(other_masks_stay_dense)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
