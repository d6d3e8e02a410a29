/* The spec key "recompute" saves memory and keeps the results, and the search turns to it. */
#include <string.h>

#include "base/text/scanner.h"
#include "exec/kernels/kernel.h"
#include "partition/prepare/spec.h"
#include "partition/search/search.h"
#include "tests/support/fixture.h"
#include "tests/support/graphs/whole.h"

enum { LAYERS = 16, WIDTH = 8, HIDDEN = 32 };

typedef struct {
    whole_program *p;
    lettered up, down; /* stacked by layer */
} network;

/* Adds a layer to x, and gives its hidden value. */
static lettered forward(const network *n, lettered *x, lettered layer)
{
    const einsum *e = &n->p->e;
    const lettered hidden = einsum_dot(e, *x, einsum_row(e, n->up, layer), "m");
    const lettered active = einsum_unary(e, SM_OP_SIN, hidden);
    *x = einsum_binary(e, SM_OP_ADD, *x, einsum_dot(e, active, einsum_row(e, n->down, layer), "h"));
    return active;
}

static void backward(const network *n, lettered *x, lettered layer, lettered first, lettered second)
{
    const einsum *e = &n->p->e;
    lettered slope = einsum_dot(e, *x, einsum_row(e, n->down, layer), "m");
    slope = einsum_binary(e, SM_OP_ADD, einsum_binary(e, SM_OP_MULTIPLY, slope, first), second);
    *x = einsum_dot(e, slope, einsum_row(e, n->up, layer), "h");
}

static lettered unrolled(const network *n, lettered x)
{
    const einsum *e = &n->p->e;
    lettered kept[LAYERS][2];
    for (int i = 0; i < LAYERS; i++) {
        kept[i][0] = forward(n, &x, einsum_number(e, SM_S32, i));
        kept[i][1] = einsum_unary(e, SM_OP_COS, kept[i][0]);
        const lettered down = einsum_row(e, n->down, einsum_number(e, SM_S32, i));
        x = einsum_binary(e, SM_OP_ADD, x, einsum_dot(e, kept[i][1], down, "h"));
    }
    for (int i = LAYERS - 1; i >= 0; i--)
        backward(n, &x, einsum_number(e, SM_S32, i), kept[i][0], kept[i][1]);
    return x;
}

/* The one stack has both hidden values side by side. */
static lettered scanned(const network *n, lettered x)
{
    einsum *e = &n->p->e;
    lettered stack = einsum_spread(e, einsum_number(e, SM_F32, 0), "lbht");
    einsum_scan scan = einsum_begin_scan(e, &x, &stack);
    const lettered factors = einsum_convert(e, einsum_iota(e, "t"), SM_F32);
    const lettered both = einsum_binary(e, SM_OP_ADD, forward(n, &x, scan.trip), factors);
    stack = einsum_set_row(e, stack, scan.trip, both);
    einsum_end_scan(e, &scan, &x, &stack);

    scan = einsum_begin_scan(e, &x, &stack);
    const lettered layer =
        einsum_binary(e, SM_OP_SUBTRACT, einsum_number(e, SM_S32, LAYERS - 1), scan.trip);
    const lettered row = einsum_row(e, stack, layer);
    backward(n, &x, layer, einsum_reduce(e, row, "t", SM_MIN), einsum_reduce(e, row, "t", SM_MAX));
    einsum_end_scan(e, &scan, &x, &stack);
    return x;
}

static whole_program *program(void **state, bool scans, int64_t batch)
{
    network n = {.p = whole_create(*state)};
    const int64_t sizes[] = {LAYERS, batch, WIDTH, HIDDEN, 2};
    for (int i = 0; i < SM_COUNT(sizes); i++)
        n.p->e.size[(int)"lbmht"[i]] = sizes[i];
    const lettered x = whole_input(n.p, SM_F32, "bm", -1, 1);
    n.up = whole_input(n.p, SM_F32, "lmh", -0.2, 0.2);
    n.down = whole_input(n.p, SM_F32, "lhm", -0.2, 0.2);
    whole_output(n.p, scans ? scanned(&n, x) : unrolled(&n, x));
    return n.p;
}

static const sm_plan *plan_of_spec(const whole_program *p, const char *spec, int devices)
{
    assert_done(sm_spec_apply(p->e.emit.graph, "spec", sm_bytes_of(spec), &fixture_error));
    return whole_plan(p, (sm_plan_options){.device_count = devices});
}

static void each_level_holds_less_and_gives_the_same_results(void **state)
{
    for (int scans = 0; scans < 2; scans++) {
        const whole_program *p = program(state, scans, 128);
        sm_plan_summary summaries[3];
        for (int level = 0; level < 3; level++) {
            const sm_plan *plan =
                plan_of_spec(p, sm_format(*state, "{\"recompute\": %d}", level), 1);
            summaries[level] = plan->summary;
            whole_check(p, whole_run(p, plan, 1), 1e-4);
        }
        assert_true(summaries[2].temp_bytes < summaries[1].temp_bytes);
        assert_true(summaries[2].temp_bytes < summaries[0].temp_bytes / 2);
        assert_true(summaries[1].temp_bytes < summaries[0].temp_bytes * 4 / 5);
        assert_true(summaries[2].flops < 1.7 * summaries[0].flops);
    }
}

static const char *search_within(const whole_program *p, double bytes)
{
    sm_graph *graph = p->e.emit.graph;
    sm_machine machine;
    const char *spec;
    const sm_plan_options options = {.device_count = 2, .evaluate = sm_kernel_evaluate};
    assert_done(sm_machine_load(graph->arena, "tpu-v5e", &machine, &fixture_error));
    machine.memory_bytes = bytes;
    assert_done(sm_search_sharding(graph->arena, graph, &options, &machine, &spec, &fixture_error));
    return spec;
}

static void the_search_recomputes_only_as_much_as_memory_needs(void **state)
{
    enum { BATCH = 4096, KEPT_BYTES = LAYERS * 2 * 4 * HIDDEN * BATCH / 2 };
    static const double limits[] = {2, 0.9, 0.45, 0.01};
    static const char *const found[] = {NULL, "\"recompute\": 1", "\"recompute\": 2",
                                        "\"recompute\": 2"};
    for (int i = 0; i < SM_COUNT(limits); i++) {
        const whole_program *p = program(state, true, BATCH);
        const char *spec = search_within(p, limits[i] * KEPT_BYTES);
        if (found[i])
            assert_holds(spec, found[i]);
        else
            assert_null(strstr(spec, "recompute"));
        const bool fits =
            (double)plan_of_spec(p, spec, 2)->summary.peak_bytes <= limits[i] * KEPT_BYTES;
        assert_int_equal(fits, i < 3);
    }
}

static void the_search_keeps_a_level_that_is_given(void **state)
{
    const whole_program *p = program(state, true, 4096);
    assert_done(
        sm_spec_apply(p->e.emit.graph, "spec", sm_bytes_of("{\"recompute\": 0}"), &fixture_error));
    assert_null(strstr(search_within(p, 1), "recompute"));
}

static void other_levels_are_refused(void **state)
{
    static const char *const specs[] = {"{\"recompute\": 3}", "{\"recompute\": true}",
                                        "{\"recompute\": -1}"};
    for (int i = 0; i < SM_COUNT(specs); i++)
        assert_refused(sm_spec_apply(program(state, true, 2)->e.emit.graph, "spec",
                                     sm_bytes_of(specs[i]), &fixture_error),
                       "2 for products too");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(each_level_holds_less_and_gives_the_same_results),
        arena_test(the_search_recomputes_only_as_much_as_memory_needs),
        arena_test(the_search_keeps_a_level_that_is_given), arena_test(other_levels_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
