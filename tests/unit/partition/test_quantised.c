/* What quantised weights and 4-bit tensors cost in a plan. */
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

enum { WEIGHTS = 1024 * 1024, SCALE_BYTES = WEIGHTS / 32 * 2 };

/* Dequantises q and s, which the caller defines, and multiplies x by the result. */
#define PRODUCT(rows)                                         \
    "  g = s4[1024,32,32] reshape(q)\n"                       \
    "  c = bf16[1024,32,32] convert(g)\n"                     \
    "  b = bf16[1024,32,32] broadcast(s), dimensions={0,1}\n" \
    "  m = bf16[1024,32,32] multiply(c, b)\n"                 \
    "  w = bf16[1024,1024] reshape(m)\n"                      \
    "  y = bf16[" rows ",1024] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"

static void weights_take_half_a_byte_and_are_never_unpacked(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "  x = bf16[4,1024] parameter(0)" WHOLE "  q = s4[1024,1024] parameter(1)" ROWS
                  "  s = bf16[1024,32] parameter(2)" ROWS PRODUCT(
                      "4") "  ROOT r = bf16[4,1024] copy(y)" COLUMNS);
    assert_int_equal(plan->summary.input_bytes, 4 * 1024 * 2 + (WEIGHTS / 2 + SCALE_BYTES) / 4);
    assert_int_equal(plan->summary.bytes_sent, 0);
    assert_true(plan->summary.temp_bytes <= 4096);
    assert_string_equal(sm_shape_text(sm_plan_input_shape(plan, 1)).text, "s4[1024,1024]");
}

static void weights_travel_packed(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "  x = bf16[8192,1024] parameter(0)" ROWS "  q = s4[1024,1024] parameter(1)" ROWS
                  "  s = bf16[1024,32] parameter(2)" ROWS PRODUCT(
                      "8192") "  ROOT r = bf16[8192,1024] copy(y)" ROWS);
    assert_int_equal(plan->summary.bytes_sent, (WEIGHTS / 2 + SCALE_BYTES) / 4 * 3);
}

static void a_stack_of_weights_stays_packed(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "",
        "  x = bf16[1,1024] parameter(0)\n"
        "  all = s4[6,1024,1024] parameter(1)\n"
        "  s = bf16[1024,32] parameter(2)\n"
        "  i = s32[] parameter(3)\n"
        "  z = s32[] constant(0)\n"
        "  one = s4[1,1024,1024] dynamic-slice(all, i, z, z), dynamic_slice_sizes={1,1024,1024}\n"
        "  q = s4[1024,1024] reshape(one)\n" PRODUCT("1") "  ROOT r = bf16[1,1024] copy(y)\n");
    assert_true(plan->summary.temp_bytes <= WEIGHTS / 2 + 4096);
}

static const sm_plan *plan_reshard(sm_arena *arena, int columns)
{
    return plan_with(
        arena, "",
        sm_format(arena, "  q = u4[64,%d] parameter(0)" ROWS "  ROOT r = u4[64,%d] copy(q)" COLUMNS,
                  columns, columns));
}

static void a_reshard_sends_half_a_byte_for_each_element(void **state)
{
    const sm_plan *plan = plan_reshard(*state, 128);
    assert_int_equal(plan->summary.output_bytes, 64 * 128 / 2 / 4);
    assert_int_equal(plan->summary.bytes_sent, 3 * 16 * 32 / 2);
}

static void tiles_that_would_share_a_byte_are_not_packed(void **state)
{
    const sm_plan *plan = plan_reshard(*state, 12);
    assert_int_equal(plan->summary.input_bytes, 16 * 12 / 2);
    assert_int_equal(plan->summary.output_bytes, 64 * 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(weights_take_half_a_byte_and_are_never_unpacked),
        arena_test(weights_travel_packed),
        arena_test(a_stack_of_weights_stays_packed),
        arena_test(a_reshard_sends_half_a_byte_for_each_element),
        arena_test(tiles_that_would_share_a_byte_are_not_packed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
