/* When the trips of scans move to their data, and what the plans then send, hold and take. */
#include <string.h>

#include "partition/cost/cost_model.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define STATE "(s32[], f32[16,512,512], f32[BATCH,512], f32[16,BATCH,512])"
#define BACKWARD_STATE \
    "(s32[], f32[16,512,512], f32[BATCH,512], f32[16,BATCH,512], f32[16,512,512])"
#define BY_LAYER ", sharding={devices=[8,1,1]<=[8]}\n"

enum { STAGES = 8, LAYERS = 16, WIDTH = 512, WEIGHT_BYTES = LAYERS * WIDTH * WIDTH * 4 };

static const char *with_rows(sm_arena *arena, const char *text, int rows)
{
    for (const char *at; (at = strstr(text, "BATCH"));)
        text = sm_format(arena, "%.*s%d%s", (int)(at - text), text, rows, at + strlen("BATCH"));
    return text;
}

/* A scan that multiplies `h` by each layer's weights, and stacks the products `y`. `next` defines
 * the next `h` from them. */
static const sm_plan *plan_scan(sm_arena *arena, int rows, const char *next, const char *sharding)
{
    const char *functions = sm_format(
        arena,
        "\nmore { s = " STATE " parameter(0)\n n = s32[] constant(16)\n"
        "ROOT c = compare(s#0, n), direction=LT }\n"
        "layer { s = " STATE " parameter(0)\n zero = s32[] constant(0)\n one = s32[] constant(1)\n"
        "h = f32[BATCH,512] get-tuple-element(s), index=2\n"
        "slice = dynamic-slice(s#1, s#0, zero, zero), dynamic_slice_sizes={1,512,512}\n"
        "w = f32[512,512] reshape(slice)\n y = dot(h, w)" MATMUL "\n next = %s\n"
        "row = f32[1,BATCH,512] reshape(y)\n ys = dynamic-update-slice(s#3, row, s#0, zero, zero)\n"
        "i = add(s#0, one)\n ROOT t = tuple(i, s#1, next, ys) }\n",
        next);
    const char *entry = sm_format(
        arena,
        "ws = f32[16,512,512] parameter(0)%s x = f32[BATCH,512] parameter(1)" WHOLE
        "i = s32[] constant(0)\n zero = f32[] constant(0)\n"
        "none = f32[16,BATCH,512] broadcast(zero), dimensions={}\n start = tuple(i, ws, x, none)\n"
        "end = while(start), condition=more, body=layer\n ROOT ys = copy(end#3)\n",
        sharding);
    return plan_with(arena, with_rows(arena, functions, rows), with_rows(arena, entry, rows));
}

static sm_status note_pipeline(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    if (sm_attr_present(node, SM_ATTR_PIPELINE))
        *(int64_t *)context = sm_attr_list(node, SM_ATTR_PIPELINE).at[1];
    return SM_OK;
}

/* 0 if the plan has no pipeline. */
static int64_t microbatches_of(const sm_plan *plan)
{
    int64_t microbatches = 0;
    sm_region_walk(plan->graph->body, note_pipeline, &microbatches, NULL);
    return microbatches;
}

static void independent_trips_send_nothing(void **state)
{
    const sm_plan *plan = plan_scan(*state, 64, "copy(h)", BY_LAYER);
    assert_int_equal(plan->summary.bytes_sent, 0);
    assert_int_equal(microbatches_of(plan), 0);
    assert_true(plan->summary.flops < 1.01 * LAYERS / STAGES * 2 * 64 * WIDTH * WIDTH);
}

static void a_carry_moves_and_weights_stay(void **state)
{
    const sm_plan *plan = plan_scan(*state, 4, "tanh(y)", BY_LAYER);
    assert_int_equal(microbatches_of(plan), 1);
    assert_int_equal(plan->summary.bytes_sent, (STAGES - 1) * 4 * WIDTH * 4);
    assert_in_range(plan->summary.peak_bytes, WEIGHT_BYTES / STAGES, 2 * WEIGHT_BYTES / STAGES);
}

static void a_batch_is_cut_only_if_its_rows_are_independent(void **state)
{
    assert_int_equal(
        microbatches_of(plan_scan(*state, 8192, "reverse(y), dimensions={1}", BY_LAYER)), 32);
    assert_int_equal(
        microbatches_of(plan_scan(*state, 1024, "reverse(y), dimensions={0}", BY_LAYER)), 1);
}

/* Without its bubble the pipeline would be 8 times as fast as one device. */
static void the_time_model_counts_the_bubble(void **state)
{
    sm_machine machine;
    assert_done(sm_machine_load(*state, "grace", &machine, &fixture_error));
    const sm_plan *split = plan_scan(*state, 32768, "tanh(y)", BY_LAYER);
    sm_cost alone = sm_plan_cost(*state, plan_scan(*state, 32768, "tanh(y)", WHOLE), &machine);
    sm_cost staged = sm_plan_cost(*state, sm_plan_view(*state, split), &machine);
    assert_int_equal(microbatches_of(split), 32);
    double ideal = 32.0 / (32 + STAGES - 1);
    assert_float_equal(alone.arithmetic_seconds / STAGES / staged.arithmetic_seconds, ideal, 0.03);
    assert_true(staged.utilization < ideal);
}

/* Each layer multiplies `h` by its weights and, as a backward scan does, sums a product of its
 * saved input and `h` over the rows. */
static const sm_plan *plan_gradients(sm_arena *arena, int rows, const char *sharding)
{
    const char *functions =
        "\nmore { s = " BACKWARD_STATE " parameter(0)\n n = s32[] constant(16)\n"
        "ROOT c = compare(s#0, n), direction=LT }\n"
        "layer { s = " BACKWARD_STATE " parameter(0)\n zero = s32[] constant(0)\n"
        "one = s32[] constant(1)\n"
        "slice = dynamic-slice(s#1, s#0, zero, zero), dynamic_slice_sizes={1,512,512}\n"
        "saved = dynamic-slice(s#3, s#0, zero, zero), dynamic_slice_sizes={1,BATCH,512}\n"
        "w = f32[512,512] reshape(slice)\n x = f32[BATCH,512] reshape(saved)\n"
        "next = dot(s#2, w)" MATMUL "\n"
        "g = dot(x, s#2), lhs_contracting_dims={0}, rhs_contracting_dims={0}\n"
        "row = f32[1,512,512] reshape(g)\n gs = dynamic-update-slice(s#4, row, s#0, zero, zero)\n"
        "i = add(s#0, one)\n ROOT t = tuple(i, s#1, next, s#3, gs) }\n";
    const char *entry = sm_format(
        arena,
        "ws = f32[16,512,512] parameter(0)%s xs = f32[16,BATCH,512] parameter(1)%s"
        "h = f32[BATCH,512] parameter(2)" WHOLE "i = s32[] constant(0)\n zero = f32[] constant(0)\n"
        "none = f32[16,512,512] broadcast(zero), dimensions={}\n"
        "start = tuple(i, ws, h, xs, none)\n end = while(start), condition=more, body=layer\n"
        "ROOT gs = copy(end#4)\n",
        sharding, sharding);
    return plan_with(arena, with_rows(arena, functions, rows), with_rows(arena, entry, rows));
}

/* Half of the products take 39 ticks, and the deferred half only 32. */
static void gradients_of_weights_have_no_bubble(void **state)
{
    sm_machine machine;
    assert_done(sm_machine_load(*state, "grace", &machine, &fixture_error));
    const sm_plan *split = plan_gradients(*state, 32768, BY_LAYER);
    sm_cost alone = sm_plan_cost(*state, plan_gradients(*state, 32768, WHOLE), &machine);
    sm_cost staged = sm_plan_cost(*state, sm_plan_view(*state, split), &machine);
    assert_int_equal(microbatches_of(split), 32);
    assert_float_equal(alone.arithmetic_seconds / STAGES / staged.arithmetic_seconds,
                       64.0 / (39 + 32), 0.03);
}

int main(void)
{
    const struct CMUnitTest tests[] = {arena_test(independent_trips_send_nothing),
                                       arena_test(a_carry_moves_and_weights_stay),
                                       arena_test(a_batch_is_cut_only_if_its_rows_are_independent),
                                       arena_test(the_time_model_counts_the_bubble),
                                       arena_test(gradients_of_weights_have_no_bubble)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
