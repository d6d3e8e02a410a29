/* Devices that run side by side on teams of threads give the bits that one thread gives. */
#include <string.h>

#include "exec/arguments.h"
#include "exec/run/instructions.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define STATE "(s32[], f32[8,6])"
#define UNPACK                                                               \
    "s = " STATE " parameter(0)\n i = s32[] get-tuple-element(s), index=0\n" \
    "x = f32[8,6] get-tuple-element(s), index=1\n one = s32[] constant(1)\n" \
    "j = s32[] add(i, one)\n"
#define UNTIL(name, trips)                                                          \
    name " {\n" UNPACK "n = s32[] constant(" trips ")\n r = pred[] compare(i, n), " \
         "direction=LT\n}\n"
#define LOOP(test, body)                                          \
    "z = s32[] constant(0)\n t = " STATE " tuple(z, x)\n"         \
    "l = " STATE " while(t), condition=" test ", body=" body "\n" \
    "y = f32[8,6] get-tuple-element(l), index=1"

/* The inner loop swaps its state an odd number of times. */
static const char loops[] = "\n" UNTIL("few", "11") UNTIL(
    "many", "3000") "inner {\n" UNPACK "b = f32[8,6] reverse(x), dimensions={1}\n c = f32[8,6] "
                    "cosine(b)\n y = f32[8,6] add(c, x)\n"
                    "r = " STATE " tuple(j, y)\n}\n"
                    "outer {\n" UNPACK LOOP("few", "inner") "\n w = f32[8,6] sine(y)\n r = " STATE
                                                            " tuple(j, w)\n}\n";

typedef struct {
    sm_executable *executable;
    sm_arguments arguments;
} bound_plan;

static bound_plan bind_on(sm_arena *arena, const sm_plan *plan, int threads)
{
    sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    assert_done(sm_pool_create(arena, threads, NULL, &cpu.pool, &fixture_error));
    sm_device_map map;
    assert_done(sm_device_map_create(plan->device_count, 1, &map, &fixture_error));
    bound_plan b;
    assert_done(sm_executable_bind(arena, sm_runtime_on_cpu(arena, sm_world_alone(arena), cpu),
                                   plan, map, NULL, &b.executable, &fixture_error));
    assert_done(sm_arguments_create(arena, b.executable, &b.arguments, &fixture_error));
    uint64_t seed = 1;
    for (int device = 0; device < plan->device_count; device++) {
        sm_view tile;
        if (sm_arguments_tile(&b.arguments, SM_INPUT_SIDE, 0, device, &tile))
            for (int64_t i = 0; i < sm_box_elements(&tile.box); i++)
                ((float *)tile.data)[i] = (float)fixture_draw(&seed, 2001) / 1000 - 1;
    }
    return b;
}

/* Ends the run when the count that it is given reaches 0. */
static sm_status count_down(void *context, int64_t loop_nanoseconds, sm_error *err)
{
    (void)loop_nanoseconds;
    return --*(int *)context ? SM_OK : sm_fail(err, SM_FAILED, SM_NOWHERE, "stopped");
}

static void expect_same_bits(sm_arena *arena, const sm_plan *plan)
{
    const bound_plan alone = bind_on(arena, plan, 1);
    assert_done(sm_execute(alone.executable, &alone.arguments, &fixture_error));
    static const int thread_counts[] = {2, 3, 4, 9};
    for (int t = 0; t < SM_COUNT(thread_counts); t++) {
        const bound_plan b = bind_on(arena, plan, thread_counts[t]);
        int never = -1;
        sm_executable_set_interrupt(b.executable, t % 2 ? count_down : NULL, &never);
        assert_done(sm_execute(b.executable, &b.arguments, &fixture_error));
        for (int device = 0; device < plan->device_count; device++) {
            sm_view got, expected;
            if (sm_arguments_tile(&b.arguments, SM_OUTPUT_SIDE, 0, device, &got) &&
                sm_arguments_tile(&alone.arguments, SM_OUTPUT_SIDE, 0, device, &expected))
                assert_memory_equal(got.data, expected.data,
                                    (size_t)sm_box_elements(&got.box) * sizeof(float));
        }
    }
}

static const sm_plan *nested_loops(sm_arena *arena)
{
    return plan_with(arena, loops, "x = f32[8,6] parameter(0)" ROWS LOOP("many", "outer") ROWS);
}

static void loops_give_the_same_bits(void **state)
{
    expect_same_bits(*state, nested_loops(*state));
}

static void shared_exchanges_give_the_same_bits(void **state)
{
    expect_same_bits(*state, plan_with(*state, "",
                                       "x = f32[70,203] parameter(0)" ROWS
                                       "g = f32[203,203] dot(x, x)" GRAM WHOLE));
    expect_same_bits(*state, plan_with(*state, "",
                                       "x = f32[301,203] parameter(0)" ROWS
                                       "y = f32[203,301] transpose(x), dimensions={1,0}" ROWS));
}

static void a_long_loop_can_be_stopped(void **state)
{
    const bound_plan b = bind_on(*state, nested_loops(*state), 2);
    int asks = 5;
    sm_executable_set_interrupt(b.executable, count_down, &asks);
    assert_int_equal(sm_execute(b.executable, &b.arguments, &fixture_error), SM_FAILED);
    assert_int_equal(asks, 0);
}

static const sm_task *first_task_of(const sm_executable *x, sm_op op)
{
    for (int i = 0; i < x->body.instructions.count; i++)
        if (x->body.instructions.at[i]->node->op == op)
            return x->body.instructions.at[i]->tasks.at;
    return NULL;
}

static int threads_of_product(sm_arena *arena, const char *sharding)
{
    const char *entry = sm_format(arena,
                                  "x = f32[4,128,128] parameter(0), sharding=%s\n"
                                  "y = f32[4,128,128] dot(x, x), lhs_batch_dims={0},"
                                  " rhs_batch_dims={0}, lhs_contracting_dims={2},"
                                  " rhs_contracting_dims={1}, sharding=%s\n",
                                  sharding, sharding);
    const sm_plan *plan = plan_with_options(arena, "", entry, (sm_plan_options){.device_count = 3});
    const sm_task *task = first_task_of(bind_on(arena, plan, 6).executable, SM_OP_DOT);
    assert_non_null(task);
    return sm_pool_threads(task->call.cpu->pool);
}

static void all_threads_share_uneven_work(void **state)
{
    assert_int_equal(threads_of_product(*state, "{devices=[3,1,1]<=[3]}"), 6);
    assert_int_equal(threads_of_product(*state, "{replicated}"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(loops_give_the_same_bits),
        arena_test(shared_exchanges_give_the_same_bits),
        arena_test(a_long_loop_can_be_stopped),
        arena_test(all_threads_share_uneven_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
