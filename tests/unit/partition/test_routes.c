/* When ops are routed by their data, and what they then send and hold. That they compute the right
 * values is test_random_programs' job. */
#include "partition/routed/routed.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define OVER(devices) ", sharding={devices=[" devices "]<=[16]}\n"
#define TAKE_ROWS                                                                            \
    ", offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, " \
    "slice_sizes={1,32}"
#define CELLS "inserted_window_dims={0,1,2}, scatter_dims_to_operand_dims={0,1,2}"

static const char add[] = "\nadd { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                          "ROOT c = f32[] add(a, b) }\n";

static const char *kinds_of(sm_arena *arena, const sm_plan *plan)
{
    const char *kinds = "";
    for (int i = 0; i < plan->collectives.count; i++)
        kinds = sm_format(arena, "%s%s%s", kinds, i ? " " : "", plan->collectives.at[i].kind);
    return kinds;
}

static const sm_plan *plan_look_up(sm_arena *arena, int rows, int indices)
{
    return plan_with(
        arena, "",
        sm_format(arena,
                  "table = f32[%d,32] parameter(0)" OVER("16,1") "i = s32[%d] parameter(1)" OVER(
                      "16") "ROOT y = f32[%d,32] gather(table, i)" TAKE_ROWS OVER("16,1"),
                  rows, indices, indices));
}

static void a_look_up_in_a_large_table_is_routed(void **state)
{
    enum { OWN_ROWS = 1024 / 16, ROW_BYTES = 32 * 4 };
    const sm_plan *plan = plan_look_up(*state, 65536, 1024);
    assert_string_equal(kinds_of(*state, plan), "routed-gather");
    /* In the worst case, one device owns the rows that all the others ask for. */
    assert_in_range(plan->summary.bytes_sent, 15 * OWN_ROWS * ROW_BYTES, 16 * OWN_ROWS * ROW_BYTES);
    assert_in_range(sm_attr_int(plan->collectives.at->node, SM_ATTR_USUAL_BYTES),
                    OWN_ROWS * ROW_BYTES * 15 / 16, OWN_ROWS * ROW_BYTES * 9 / 8);
}

static void a_small_table_is_gathered(void **state)
{
    assert_string_equal(kinds_of(*state, plan_look_up(*state, 64, 16384)), "all-gather");
}

static void constant_indices_send_each_row_once(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "",
        "table = f32[1024,32] parameter(0)" OVER(
            "16,1") "n = s32[16,64] iota(), iota_dimension=0\n k = s32[16,64] iota(), "
                    "iota_dimension=1\n"
                    "s = s32[] constant(16)\n stride = s32[16,64] broadcast(s), dimensions={}\n"
                    "far = s32[16,64] multiply(k, stride)\n dealt = s32[16,64] add(far, n)\n"
                    "i = s32[1024] reshape(dealt)\n ROOT y = f32[1024,32] gather(table, "
                    "i)" TAKE_ROWS OVER("16,1"));
    assert_string_equal(kinds_of(*state, plan), "routed-gather");
    assert_in_range(plan->summary.bytes_sent, 60 * 32 * 4, 64 * 32 * 4);
}

static void a_roll_and_its_gradient_send_one_tile(void **state)
{
    static const char *const endings[] = {
        "twice = f32[8192] concatenate(x, x), dimensions={0}\n"
        "ROOT y = f32[4096] dynamic-slice(twice, shift), dynamic_slice_sizes={4096}" OVER("16"),
        "zero = f32[] constant(0)\n zeros = f32[8192] broadcast(zero), dimensions={}\n"
        "placed = f32[8192] dynamic-update-slice(zeros, x, shift)\n"
        "a = f32[4096] slice(placed), slice={[0:4096]}\n"
        "b = f32[4096] slice(placed), slice={[4096:8192]}\n ROOT y = f32[4096] add(a, b)" OVER(
            "16")};
    for (int i = 0; i < SM_COUNT(endings); i++) {
        const sm_plan *plan = plan_with(
            *state, "",
            sm_format(*state,
                      "x = f32[4096] parameter(0)" OVER("16") "shift = s32[] parameter(1)\n%s",
                      endings[i]));
        assert_string_equal(kinds_of(*state, plan), "routed-slice");
        assert_int_equal(plan->summary.bytes_sent, 4096 / 16 * 4);
    }
}

static void an_update_of_the_interior_is_local(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "u = f32[64,64] parameter(0)" GRID "margin = s32[] constant(6)\n"
                  "inner = f32[40,40] slice(u), slice={[6:46], [6:46]}\n"
                  "a = f32[40,40] sine(inner)\n b = f32[40,40] add(a, inner)\n"
                  "ROOT v = f32[64,64] dynamic-update-slice(u, b, margin, margin)" GRID);
    assert_string_equal(kinds_of(*state, plan), "");
}

/* Each particle adds its shares to the 8 cells around it, and then feels the differences of the
 * density there. Only the particles are annotated. */
static void a_particle_mesh_step_holds_no_whole_mesh(void **state)
{
    const char *text =
        "x = f32[1073741824,3] parameter(0), sharding={devices=[64,1]<=[64]}\n"
        "v = f32[1073741824,3] parameter(1), sharding={devices=[64,1]<=[64]}\n"
        "zero = f32[] constant(0)\n last = s32[] constant(1023)\n"
        "cube = f32[8,3] "
        "constant({{0,0,0},{0,0,1},{0,1,0},{0,1,1},{1,0,0},{1,0,1},{1,1,0},{1,1,1}})\n"
        "low = f32[1073741824,3] floor(x)\n"
        "lows = f32[1073741824,8,3] broadcast(low), dimensions={0,2}\n"
        "cubes = f32[1073741824,8,3] broadcast(cube), dimensions={1,2}\n"
        "corners = f32[1073741824,8,3] add(lows, cubes)\n"
        "xs = f32[1073741824,8,3] broadcast(x), dimensions={0,2}\n"
        "apart = f32[1073741824,8,3] subtract(xs, corners)\n"
        "shares = f32[1073741824,8] reduce(apart, zero), dimensions={2}, to_apply=add\n"
        "whole = s32[1073741824,8,3] convert(corners)\n"
        "lasts = s32[1073741824,8,3] broadcast(last), dimensions={}\n"
        "cells = s32[1073741824,8,3] and(whole, lasts)\n"
        "empty = f32[1024,1024,1024] broadcast(zero), dimensions={}\n"
        "density = f32[1024,1024,1024] scatter(empty, cells, shares), update_window_dims={}, " CELLS
        ", index_vector_dim=2, to_apply=add\n";
    static const char *const paddings[] = {"1_-1x0_0x0_0", "0_0x1_-1x0_0", "0_0x0_0x1_-1"};
    for (int d = 0; d < SM_COUNT(paddings); d++)
        text = sm_format(
            *state,
            "%s moved%d = f32[1024,1024,1024] pad(density, zero), padding=%s\n"
            "field%d = f32[1024,1024,1024] subtract(moved%d, density)\n"
            "felt%d = f32[1073741824,8] gather(field%d, cells), offset_dims={}, "
            "collapsed_slice_dims={0,1,2}, start_index_map={0,1,2}, index_vector_dim=2, "
            "slice_sizes={1,1,1}\n weighed%d = f32[1073741824,8] multiply(felt%d, shares)\n"
            "force%d = f32[1073741824] reduce(weighed%d, zero), dimensions={1}, to_apply=add\n"
            "column%d = f32[1073741824,1] reshape(force%d)\n",
            text, d, paddings[d], d, d, d, d, d, d, d, d, d, d);
    const sm_plan *plan =
        plan_with(*state, add,
                  sm_format(*state,
                            "%s forces = f32[1073741824,3] concatenate(column0, column1, column2), "
                            "dimensions={1}\n w = f32[1073741824,3] add(v, forces)\n"
                            "y = f32[1073741824,3] add(x, w)\n"
                            "ROOT next = (f32[1073741824,3], f32[1073741824,3]) tuple(y, w)\n",
                            text));
    const int64_t share = 4 * ((int64_t)3 << 30) * 4 / 64;
    assert_int_equal(plan->summary.input_bytes + plan->summary.output_bytes, share);
    assert_in_range(plan->summary.peak_bytes, share, 6 * share);
}

int main(void)
{
    const struct CMUnitTest tests[] = {arena_test(a_look_up_in_a_large_table_is_routed),
                                       arena_test(a_small_table_is_gathered),
                                       arena_test(constant_indices_send_each_row_once),
                                       arena_test(a_roll_and_its_gradient_send_one_tile),
                                       arena_test(an_update_of_the_interior_is_local),
                                       arena_test(a_particle_mesh_step_holds_no_whole_mesh)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
