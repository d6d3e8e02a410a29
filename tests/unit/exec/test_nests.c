/* Loop nests keep their intermediates out of memory, and give the results of the plain ops, both
 * generated and interpreted, with the same bits on any number of threads. */
#include <math.h>
#include <string.h>

#include "exec/arguments.h"
#include "exec/run/instructions.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define PAIR ", sharding={devices=[2]<=[2]}\n"
#define HALVES ", sharding={devices=[2,1]<=[2]}\n"
#define SLABS ", sharding={devices=[1,2,1]<=[2]}\n"

static const char reducers[] =
    "\nadd { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }\n"
    "max { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] maximum(a, b) }\n"
    "argmin { a = f32[] parameter(0)\n i = s32[] parameter(1)\n b = f32[] parameter(2)\n"
    " j = s32[] parameter(3)\n less = pred[] compare(a, b), direction=LE\n"
    " x = f32[] select(less, a, b)\n k = s32[] select(less, i, j)\n"
    " ROOT both = (f32[], s32[]) tuple(x, k) }\n";

/* Copies a whole tensor of f32 to its tiles, or the other way for an output. */
static void transfer(const sm_executable *x, const sm_arguments *arguments, sm_port_side side,
                     int port, const sm_view *whole)
{
    sm_view tile;
    for (int device = 0; device < x->plan->device_count; device++)
        if (sm_arguments_tile(arguments, side, port, device, &tile)) {
            const sm_view part = sm_view_crop(whole, &tile.box);
            sm_view_copy(side == SM_INPUT_SIDE ? &tile : &part,
                         side == SM_INPUT_SIDE ? &part : &tile);
        }
}

static sm_view new_tensor(sm_arena *arena, const sm_shape *shape)
{
    const sm_box all = sm_box_whole(shape);
    return sm_view_dense(SM_F32, &all, SM_NEW(arena, float, sm_box_elements(&all)));
}

/* Gives the first output, for inputs between -1 and 1. */
static const float *run(sm_arena *arena, const sm_plan *plan, sm_compile_mode mode, int threads)
{
    sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    sm_device_map map;
    sm_executable *x;
    sm_arguments arguments;
    uint64_t seed = 1;
    cpu.compile = mode;
    assert_done(sm_pool_create(arena, threads, NULL, &cpu.pool, &fixture_error));
    assert_done(sm_device_map_create(plan->device_count, 1, &map, &fixture_error));
    assert_done(sm_executable_bind(arena, sm_runtime_on_cpu(arena, sm_world_alone(arena), cpu),
                                   plan, map, NULL, &x, &fixture_error));
    assert_done(sm_arguments_create(arena, x, &arguments, &fixture_error));
    for (int i = 0; i < plan->graph->inputs.count; i++) {
        const sm_view input = new_tensor(arena, &plan->graph->body->parameters.at[i]->shape);
        for (int64_t k = 0; k < sm_box_elements(&input.box); k++)
            ((float *)input.data)[k] = (float)fixture_draw(&seed, 2049) / 1024 - 1;
        transfer(x, &arguments, SM_INPUT_SIDE, i, &input);
    }
    assert_done(sm_execute(x, &arguments, &fixture_error));
    const sm_view output = new_tensor(arena, sm_plan_output_shape(plan, 0));
    transfer(x, &arguments, SM_OUTPUT_SIDE, 0, &output);
    return (const float *)output.data;
}

static int count_nests(const sm_plan *plan)
{
    int count = 0;
    for (int n = 0; n < plan->graph->body->nodes.count; n++)
        count += plan->graph->body->nodes.at[n]->op == SM_OP_NEST;
    return count;
}

static void check(sm_arena *arena, const char *entry, int nests, int64_t most_temp_bytes)
{
    const sm_plan *plan = plan_with(arena, reducers, entry);
    const sm_plan *plain = plan_with_options(
        arena, reducers, entry, (sm_plan_options){.device_count = 1, .unsharded = true});
    assert_int_equal(count_nests(plan), nests);
    assert_in_range(plan->summary.temp_bytes, 0, most_temp_bytes);
    const int64_t elements = sm_shape_elements(sm_plan_output_shape(plan, 0));
    const float *expected = run(arena, plain, SM_COMPILE_NEVER, 1);
    static const sm_compile_mode modes[] = {SM_COMPILE_NEVER, SM_COMPILE_ALWAYS};
    for (int m = 0; m < SM_COUNT(modes); m++) {
        const float *alone = run(arena, plan, modes[m], 1);
        for (int64_t i = 0; i < elements; i++)
            assert_true(fabsf(alone[i] - expected[i]) <= 1e-4F * (1 + fabsf(expected[i])));
        assert_memory_equal(alone, run(arena, plan, modes[m], 5), (size_t)elements * sizeof *alone);
    }
}

static void all_pairs_are_never_stored(void **state)
{
    check(*state,
          "x = f32[301,3] parameter(0)" HALVES "y = f32[203,3] parameter(1)" WHOLE
          "a = f32[301,203,3] broadcast(x), dimensions={0,2}\n"
          "b = f32[301,203,3] broadcast(y), dimensions={1,2}\n"
          "apart = f32[301,203,3] subtract(a, b)\n"
          "squares = f32[301,203,3] multiply(apart, apart)\n"
          "zero = f32[] constant(0)\n"
          "distance = f32[301,203] reduce(squares, zero), dimensions={2}, to_apply=add\n"
          "pull = f32[301,203] tanh(distance)\n"
          "pulls = f32[301,203,3] broadcast(pull), dimensions={0,1}\n"
          "forces = f32[301,203,3] multiply(pulls, apart)\n"
          "force = f32[301,3] reduce(forces, zero), dimensions={1}, to_apply=add\n"
          "ROOT moved = f32[301,3] add(x, force)" HALVES,
          1, 256);
}

#define ROW_TOTALS                                                             \
    "x = f32[131,1003] parameter(0)" HALVES "least = f32[] constant(-inf)\n"   \
    "top = f32[131] reduce(x, least), dimensions={1}, to_apply=max\n"          \
    "tops = f32[131,1003] broadcast(top), dimensions={0}\n"                    \
    "shifted = f32[131,1003] subtract(x, tops)\n"                              \
    "weights = f32[131,1003] exponential(shifted)\nzero = f32[] constant(0)\n" \
    "total = f32[131] reduce(weights, zero), dimensions={1}, to_apply=add\n"

static void a_softmax_is_one_nest(void **state)
{
    check(*state,
          ROW_TOTALS "totals = f32[131,1003] broadcast(total), dimensions={0}\n"
                     "ROOT shares = f32[131,1003] divide(weights, totals)" HALVES,
          1, 256);
}

static void a_total_of_rows_totals_is_cut_into_parts(void **state)
{
    check(*state,
          ROW_TOTALS "logs = f32[131] log(total)\n"
                     "ROOT loss = f32[] reduce(logs, zero), dimensions={0}, to_apply=add" WHOLE,
          1, 256);
}

/* Many of the indices are out of range. */
static void indices_of_look_ups_are_never_stored(void **state)
{
    check(*state,
          "x = f32[170001] parameter(0)" PAIR "table = f32[50] parameter(1)" WHOLE
          "scale = f32[] constant(60)\nscales = f32[170001] broadcast(scale), dimensions={}\n"
          "scaled = f32[170001] multiply(x, scales)\nfrom = s32[170001] convert(scaled)\n"
          "found = f32[170001] gather(table, from), offset_dims={}, collapsed_slice_dims={0}, "
          "start_index_map={0}, index_vector_dim=1, slice_sizes={1}\n"
          "terms = f32[170001] multiply(found, x)\nto = s32[170001] negate(from)\n"
          "ROOT sums = f32[50] scatter(table, to, terms), update_window_dims={}, "
          "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
          "to_apply=add" WHOLE,
          1, 1024);
}

static void threads_share_the_columns_of_a_scatter(void **state)
{
    check(*state,
          "x = f32[700,300] parameter(0)" WHOLE "y = f32[700] parameter(1)" WHOLE
          "table = f32[500,300] parameter(2)" WHOLE
          "scale = f32[] constant(520)\nscales = f32[700] broadcast(scale), dimensions={}\n"
          "scaled = f32[700] multiply(y, scales)\nto = s32[700] convert(scaled)\n"
          "terms = f32[700,300] tanh(x)\n"
          "ROOT sums = f32[500,300] scatter(table, to, terms), update_window_dims={1}, "
          "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
          "to_apply=add" WHOLE,
          1, 256);
}

static void a_general_reducer_takes_a_nests_totals(void **state)
{
    check(*state,
          "x = f32[1001,12] parameter(0)" HALVES "c = f32[9,12] parameter(1)" WHOLE
          "a = f32[1001,9,12] broadcast(x), dimensions={0,2}\n"
          "b = f32[1001,9,12] broadcast(c), dimensions={1,2}\n"
          "apart = f32[1001,9,12] subtract(a, b)\nlengths = f32[1001,9,12] abs(apart)\n"
          "zero = f32[] constant(0)\nfar = f32[] constant(inf)\nfirst = s32[] constant(0)\n"
          "distance = f32[1001,9] reduce(lengths, zero), dimensions={2}, to_apply=add\n"
          "numbers = s32[1001,9] iota(), iota_dimension=1\n"
          "best = (f32[1001], s32[1001]) reduce(distance, numbers, far, first), dimensions={1}, "
          "to_apply=argmin\nnearest = s32[1001] get-tuple-element(best), index=1\n"
          "ROOT result = f32[1001] convert(nearest)" PAIR,
          1, 256);
}

static void short_dots_with_a_constant_join_their_neighbours(void **state)
{
    check(*state,
          "f = f32[5,61,203] parameter(0)" SLABS
          "c = f32[5,2] constant({{0,0},{1,0},{0,1},{-1,0},{0,-1}})\n"
          "u = f32[2,61,203] dot(c, f)" GRAM "\nsquares = f32[2,61,203] multiply(u, u)\n"
          "back = f32[5,61,203] dot(c, squares)" MATMUL "\n"
          "ROOT next = f32[5,61,203] subtract(f, back)" SLABS,
          1, 256);
}

/* Only the rows that cross between the devices are stored on the way. */
static void a_stack_of_rolls_is_copied_once(void **state)
{
    check(*state,
          "x = f32[128,96] parameter(0)" HALVES "a = f32[127,96] slice(x), slice={[1:128],[0:96]}\n"
          "b = f32[1,96] slice(x), slice={[0:1],[0:96]}\n"
          "up = f32[128,96] concatenate(a, b), dimensions={0}\n"
          "c = f32[128,95] slice(up), slice={[0:128],[1:96]}\n"
          "d = f32[128,1] slice(up), slice={[0:128],[0:1]}\n"
          "left = f32[128,96] concatenate(c, d), dimensions={1}\n"
          "first = f32[1,128,96] reshape(left)\nsecond = f32[1,128,96] reshape(x)\n"
          "ROOT both = f32[2,128,96] concatenate(first, second), dimensions={0}" SLABS,
          0, 2048);
}

/* With no annotation, the values could also be computed anew for each window. */
static void a_stencil_reads_a_nests_result(void **state)
{
    check(*state,
          "x = f32[200,300] parameter(0)\nzero = f32[] constant(0)\n"
          "total = f32[200] reduce(x, zero), dimensions={1}, to_apply=add\n"
          "totals = f32[200,300] broadcast(total), dimensions={0}\n"
          "scaled = f32[200,300] multiply(x, totals)\ny = f32[200,300] tanh(scaled)\n"
          "up = f32[198,300] slice(y), slice={[0:198],[0:300]}\n"
          "down = f32[198,300] slice(y), slice={[2:200],[0:300]}\n"
          "ROOT slope = f32[198,300] subtract(down, up)\n",
          1, 200 * 300 * 4 + 256);
}

static void a_sum_down_columns_goes_in_parts(void **state)
{
    check(*state,
          "x = f32[1500,203] parameter(0)" HALVES "squares = f32[1500,203] multiply(x, x)\n"
          "zero = f32[] constant(0)\n"
          "ROOT sums = f32[203] reduce(squares, zero), dimensions={0}, to_apply=add" WHOLE,
          0, 2048);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(all_pairs_are_never_stored),
        arena_test(a_softmax_is_one_nest),
        arena_test(a_total_of_rows_totals_is_cut_into_parts),
        arena_test(indices_of_look_ups_are_never_stored),
        arena_test(threads_share_the_columns_of_a_scatter),
        arena_test(a_general_reducer_takes_a_nests_totals),
        arena_test(short_dots_with_a_constant_join_their_neighbours),
        arena_test(a_stack_of_rolls_is_copied_once),
        arena_test(a_stencil_reads_a_nests_result),
        arena_test(a_sum_down_columns_goes_in_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
