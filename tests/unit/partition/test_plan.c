/* What plans send and hold. That they compute the right values is test_random_programs' job. */
#include <string.h>

#include "tests/support/fixture.h"
#include "tests/support/plans.h"

static const char add[] = "\nadd { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                          "ROOT c = f32[] add(a, b) }\n";

static void assert_sends(sm_arena *arena, const sm_plan *plan, const char *kinds, int64_t bytes)
{
    const char *listed = "";
    for (int i = 0; i < plan->collectives.count; i++)
        listed = sm_format(arena, "%s%s%s", listed, i ? " " : "", plan->collectives.at[i].kind);
    assert_string_equal(listed, kinds);
    assert_int_equal(plan->summary.bytes_sent, bytes);
}

static void a_tiled_user_gets_a_reduce_scatter(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "x = f32[16,64] parameter(0)" COLUMNS "w = f32[64,16] parameter(1)" ROWS
                  "ROOT y = f32[16,16] dot(x, w)" MATMUL ROWS);
    assert_sends(*state, plan, "reduce-scatter", 16 * 16 * 4 * 3 / 4);
}

static void partial_sums_are_added_before_they_are_settled(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "x = f32[64,8] parameter(0)" ROWS "y = f32[64,8] parameter(1)" ROWS
                  "a = f32[8,8] dot(x, x)" GRAM "\nb = f32[8,8] dot(y, y)" GRAM
                  "\nROOT sum = f32[8,8] add(a, b)" WHOLE);
    assert_sends(*state, plan, "all-reduce", 2 * 8 * 8 * 4 * 3 / 4);
}

static void a_loop_settles_its_accumulator_once(void **state)
{
    const sm_plan *plan = plan_with(
        *state,
        "\nmore { s = (s32[], f32[16,32], f32[32,32]) parameter(0)\n"
        "i = s32[] get-tuple-element(s), index=0\n n = s32[] constant(9)\n"
        "ROOT c = pred[] compare(i, n), direction=LT }\n"
        "step { s = (s32[], f32[16,32], f32[32,32]) parameter(0)\n"
        "i = s32[] get-tuple-element(s), index=0\n x = f32[16,32] get-tuple-element(s), index=1\n"
        "g = f32[32,32] get-tuple-element(s), index=2\n one = s32[] constant(1)\n"
        "j = s32[] add(i, one)\n y = f32[16,32] sine(x)\n d = f32[32,32] dot(y, y)" GRAM "\n"
        "h = f32[32,32] add(g, d)\n ROOT t = (s32[], f32[16,32], f32[32,32]) tuple(j, y, h) }",
        "x = f32[16,32] parameter(0)" ROWS "g = f32[32,32] parameter(1)" WHOLE
        "i = s32[] constant(0)\n t = (s32[], f32[16,32], f32[32,32]) tuple(i, x, g)\n"
        "w = (s32[], f32[16,32], f32[32,32]) while(t), condition=more, body=step\n"
        "ROOT y = f32[32,32] get-tuple-element(w), index=2" WHOLE);
    assert_sends(*state, plan, "all-reduce", 2 * 32 * 32 * 4 * 3 / 4);
}

static void an_operand_with_several_users_moves_once(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "x = f32[8,8] parameter(0)" ROWS "a = f32[8,8] sine(x)" COLUMNS
                  "b = f32[8,8] cosine(x)" COLUMNS "ROOT t = (f32[8,8], f32[8,8]) tuple(a, b)\n");
    assert_sends(*state, plan, "all-to-all", 2 * 6 * 4);
}

static void narrow_types_travel_narrow(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "", "x = bf16[8,8] parameter(0)" ROWS "ROOT y = f32[8,8] convert(x)" WHOLE);
    assert_sends(*state, plan, "all-gather", 6 * 8 * 2);
}

static void a_flattened_grid_is_summed_where_it_lies(void **state)
{
    const sm_plan *plan =
        plan_with(*state, add,
                  "x = f32[8,8] parameter(0)" GRID "flat = f32[64] reshape(x)\n"
                  "e = f32[64] exponential(flat)\n zero = f32[] constant(0)\n"
                  "sum = f32[] reduce(e, zero), dimensions={0}, to_apply=add\n"
                  "d = f32[] dot(e, flat)" GRAM "\n ROOT y = f32[] add(sum, d)" WHOLE);
    assert_sends(*state, plan, "all-reduce", 6);
}

static void a_shift_sends_and_stores_only_its_edge(void **state)
{
    const sm_plan *plan = plan_with(*state, "",
                                    "x = f32[64,64] parameter(0)" ROWS "zero = f32[] constant(0)\n"
                                    "shifted = f32[64,64] pad(x, zero), padding=1_-1x0_0\n"
                                    "ROOT y = f32[64,64] add(x, shifted)" ROWS);
    assert_sends(*state, plan, "collective-permute", 64 * 4);
    assert_int_equal(plan->summary.temp_bytes, 64 * 4);
}

static void an_update_at_a_constant_place_goes_to_its_owners(void **state)
{
    const sm_plan *plan = plan_with(
        *state, add,
        "x = f32[64,8] parameter(0)" ROWS "y = f32[60,8] parameter(1)" ROWS
        "at = s32[1] constant({2})\n"
        "ROOT z = f32[64,8] scatter(x, at, y), update_window_dims={0,1}, inserted_window_dims={}, "
        "scatter_dims_to_operand_dims={0}, index_vector_dim=0, to_apply=add" ROWS);
    assert_sends(*state, plan, "collective-permute", 8 * 4);
}

static void an_outer_difference_is_never_stored(void **state)
{
    const sm_plan *plan =
        plan_with(*state, add,
                  "x = f32[256] parameter(0)\n zero = f32[] constant(0)\n"
                  "a = f32[256,256] broadcast(x), dimensions={0}\n b = f32[256,256] broadcast(x), "
                  "dimensions={1}\n"
                  "d = f32[256,256] subtract(a, b)\n s = f32[256,256] sine(d)\n"
                  "rows = f32[256] reduce(s, zero), dimensions={1}, to_apply=add\n"
                  "columns = f32[256] reduce(d, zero), dimensions={0}, to_apply=add\n"
                  "ROOT y = f32[256] multiply(rows, columns)\n");
    assert_int_equal(plan->summary.temp_bytes, 0);
}

static void an_offloaded_value_is_host_memory(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "",
        "x = f32[64,64] parameter(0)" ROWS
        "away = f32[64,64] custom-call(x), custom_call_target=\"annotate_device_placement\", "
        "frontend_attributes={_xla_buffer_placement=\"pinned_host\"}\n"
        "back = f32[64,64] custom-call(away), custom_call_target=\"annotate_device_placement\", "
        "frontend_attributes={_xla_buffer_placement=\"device\"}\n"
        "ROOT y = f32[64,64] sine(back)" ROWS);
    assert_int_equal(plan->summary.offloaded_bytes, 16 * 64 * 4);
    assert_int_equal(plan->summary.temp_bytes, 0);
}

static void a_transposed_product_is_written_in_place(void **state)
{
    const sm_plan *plan = plan_with(*state, "",
                                    "x = f32[8,32] parameter(0)\n y = f32[8,64] parameter(1)\n"
                                    "d = f32[32,64] dot(x, y)" GRAM
                                    "\n ROOT t = f32[64,32] transpose(d), dimensions={1,0}\n");
    assert_int_equal(plan->summary.temp_bytes, 0);
}

static void a_donated_input_is_overwritten(void **state)
{
    const sm_plan *plan =
        plan_with(*state, ", buffer_donor={ (0, {}) }",
                  "x = f32[64,64] parameter(0)" ROWS "ROOT y = f32[64,64] sine(x)" ROWS);
    assert_int_equal(plan->summary.peak_bytes, 16 * 64 * 4);
}

/* Uses eight tiled square weights in turn, and then again in the opposite order. */
static int gathers_there_and_back(sm_arena *arena, int width)
{
    enum { LAYERS = 8 };
    const char *text = sm_format(arena, "x0 = f32[%d,%d] parameter(0)" ROWS, 16 * width, width);
    for (int i = 0; i < LAYERS; i++)
        text =
            sm_format(arena, "%sw%d = f32[%d,%d] parameter(%d)" ROWS, text, i, width, width, i + 1);
    for (int i = 0; i < 2 * LAYERS; i++)
        text = sm_format(arena, "%sx%d = f32[%d,%d] dot(x%d, w%d)" MATMUL ROWS, text, i + 1,
                         16 * width, width, i, i < LAYERS ? i : 2 * LAYERS - 1 - i);
    return plan_with(arena, "", text)->collectives.count;
}

static void only_small_weights_stay_gathered(void **state)
{
    assert_int_equal(gathers_there_and_back(*state, 64), 8);
    assert_in_range(gathers_there_and_back(*state, 8192), 12, 14);
}

/* Sixteen layers of experts, each with 256 MiB of weights in four tiles, there and back. */
static void ragged_layers_keep_the_budget_of_gathered_weights(void **state)
{
    enum { LAYERS = 16 };
    const char *text =
        "x0 = f32[131072,4096] parameter(0)" ROWS "sizes = s32[4] parameter(1)" WHOLE;
    for (int i = 0; i < LAYERS; i++)
        text = sm_format(
            *state, "%sw%d = f32[4,4096,4096] parameter(%d), sharding={devices=[1,4,1]<=[4]}\n",
            text, i, i + 2);
    for (int i = 0; i < 2 * LAYERS; i++)
        text = sm_format(
            *state,
            "%sx%d = f32[131072,4096] ragged-dot(x%d, w%d, sizes), lhs_contracting_dims={1}, "
            "rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}" ROWS,
            text, i + 1, i, i < LAYERS ? i : 2 * LAYERS - 1 - i);
    const sm_plan *plan = plan_with(*state, "", text);
    const int64_t weights = 256 << 20, activations = 512 << 20;
    assert_in_range(plan->collectives.count, LAYERS + 10, 2 * LAYERS);
    assert_in_range(plan->summary.temp_bytes, 1, 2 * activations + 5 * weights);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_tiled_user_gets_a_reduce_scatter),
        arena_test(partial_sums_are_added_before_they_are_settled),
        arena_test(a_loop_settles_its_accumulator_once),
        arena_test(an_operand_with_several_users_moves_once),
        arena_test(narrow_types_travel_narrow),
        arena_test(a_flattened_grid_is_summed_where_it_lies),
        arena_test(a_shift_sends_and_stores_only_its_edge),
        arena_test(an_update_at_a_constant_place_goes_to_its_owners),
        arena_test(an_outer_difference_is_never_stored),
        arena_test(an_offloaded_value_is_host_memory),
        arena_test(a_transposed_product_is_written_in_place),
        arena_test(a_donated_input_is_overwritten),
        arena_test(only_small_weights_stay_gathered),
        arena_test(ragged_layers_keep_the_budget_of_gathered_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
