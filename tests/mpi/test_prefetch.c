/* A scan whose weights are gathered during the trip before gives the bits of one rank alone, which
 * does not prefetch. */
#include "exec/arguments.h"
#include "exec/run/instructions.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define STATE "(s32[], f32[512,16], f32[5,16,16])"
#define UNPACK                                                               \
    "s = " STATE " parameter(0)\n i = s32[] get-tuple-element(s), index=0\n" \
    "x = f32[512,16] get-tuple-element(s), index=1\n"                        \
    "ws = f32[5,16,16] get-tuple-element(s), index=2\n"

static sm_world *world;

static const sm_plan *scan(sm_arena *arena, const char *layer)
{
    const char *before = sm_format(
        arena,
        "\ntest {\n" UNPACK "n = s32[] constant(5)\n r = pred[] compare(i, n), direction=LT\n}\n"
        "body {\n" UNPACK "z = s32[] constant(0)\n one = s32[] constant(1)\n"
        "four = s32[] constant(4)\n back = s32[] subtract(four, i)\n"
        "part = f32[1,16,16] dynamic-slice(ws, %s, z, z), dynamic_slice_sizes={1,16,16}\n"
        "w = f32[16,16] reshape(part)\n y = f32[512,16] dot(x, w)" MATMUL ROWS
        "j = s32[] add(i, one)\n r = " STATE " tuple(j, y, ws)\n}\n",
        layer);
    return plan_with_options(arena, before,
                             "x = f32[512,16] parameter(0)" ROWS
                             "ws = f32[5,16,16] parameter(1), sharding={devices=[1,1,4]<=[4]}\n"
                             "z = s32[] constant(0)\n s = " STATE " tuple(z, x, ws)\n"
                             "l = " STATE " while(s), condition=test, body=body\n"
                             "r = f32[512,16] get-tuple-element(l), index=1" ROWS,
                             (sm_plan_options){.small_bytes = 8});
}

static sm_executable *bind_in(sm_arena *arena, sm_world *ranks, const sm_plan *plan,
                              sm_arguments *arguments)
{
    sm_device_map map;
    assert_done(sm_device_map_create(4, sm_world_size(ranks), &map, &fixture_error));
    sm_executable *x;
    sm_runtime *runtime = sm_runtime_on_cpu(arena, ranks, sm_cpu_plain(sm_isa_best()));
    assert_done(sm_executable_bind(arena, runtime, plan, map, NULL, &x, &fixture_error));
    assert_done(sm_arguments_create(arena, x, arguments, &fixture_error));
    for (int input = 0; input < 2; input++)
        for (int device = 0; device < 4; device++) {
            uint64_t seed = 1 + (uint64_t)(4 * input + device);
            sm_view tile;
            if (sm_arguments_tile(arguments, SM_INPUT_SIDE, input, device, &tile))
                for (int64_t i = 0; i < sm_box_elements(&tile.box); i++)
                    ((float *)tile.data)[i] = (float)fixture_draw(&seed, 201) / 100 - 1;
        }
    return x;
}

static sm_status stop_at_second(void *context, int64_t loop_nanoseconds, sm_error *err)
{
    (void)loop_nanoseconds;
    return ++*(int *)context == 2 ? sm_fail(err, SM_FAILED, SM_NOWHERE, "stopped") : SM_OK;
}

static int prefetches_of(const sm_executable *x)
{
    int count = 0;
    for (int i = 0; i < x->body.instructions.count; i++)
        count += x->body.instructions.at[i]->prefetches.count;
    return count;
}

/* The first run is cut short while a gather is under way. */
static void check(sm_arena *arena, const char *layer)
{
    const sm_plan *plan = scan(arena, layer);
    sm_arguments alone, spread;
    sm_executable *one = bind_in(arena, sm_world_alone(arena), plan, &alone);
    sm_executable *x = bind_in(arena, world, plan, &spread);
    assert_int_equal(prefetches_of(x), sm_world_size(world) > 1);
    assert_done(sm_execute(one, &alone, &fixture_error));
    int asks = 0;
    sm_executable_set_interrupt(x, stop_at_second, &asks);
    assert_int_equal(sm_execute(x, &spread, &fixture_error), SM_FAILED);
    for (int run = 0; run < 2; run++) {
        assert_done(sm_execute(x, &spread, &fixture_error));
        assert_int_equal(sm_executable_bytes_sent(x), plan->summary.bytes_sent);
        for (int device = 0; device < 4; device++) {
            sm_view got, expected;
            if (sm_arguments_tile(&spread, SM_OUTPUT_SIDE, 0, device, &got) &&
                sm_arguments_tile(&alone, SM_OUTPUT_SIDE, 0, device, &expected))
                assert_memory_equal(got.data, expected.data,
                                    (size_t)sm_box_elements(&got.box) * sizeof(float));
        }
    }
}

static void scans_prefetch_in_either_direction(void **state)
{
    assert_done(sm_world_start(*state, &world, &fixture_error));
    check(*state, "i");
    check(*state, "back");
    sm_world_finish(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {arena_test(scans_prefetch_in_either_direction)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
