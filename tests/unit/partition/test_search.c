/* The search finds each kind of parallelism from the op rules alone. All times are modelled. */
#include "tests/support/hlo.h"
#include "tests/support/plans.h"

#include <string.h>

#include "base/text/scanner.h"
#include "base/text/strbuf.h"
#include "exec/kernels/kernel.h"
#include "partition/cost/cost_model.h"
#include "partition/prepare/spec.h"
#include "partition/search/search.h"
#include "sharding/placement.h"

static sm_error *const err = &fixture_error;

typedef struct {
    const char *spec;
    sm_plan *plan;
    double seconds;
} outcome;

static outcome plan_spec(sm_arena *arena, const char *text, int devices, const char *spec)
{
    outcome o = {.spec = spec};
    sm_machine machine;
    sm_graph *graph = hlo_graph(arena, text);
    const sm_plan_options options = {
        .device_count = devices, .evaluate = sm_kernel_evaluate, .verify = true};
    assert_done(sm_machine_load(arena, "tpu-v5e", &machine, err));
    assert_done(sm_spec_apply(graph, "spec", sm_bytes_of(spec), err));
    assert_done(sm_plan_create(arena, graph, &options, &o.plan, err));
    o.seconds = sm_plan_cost(arena, o.plan, &machine).step_seconds;
    return o;
}

/* `memory` is a device's, in MiB. */
static outcome search(sm_arena *arena, const char *text, int devices, double memory)
{
    sm_machine machine;
    const char *spec;
    const sm_plan_options options = {.device_count = devices, .evaluate = sm_kernel_evaluate};
    assert_done(sm_machine_load(arena, "tpu-v5e", &machine, err));
    machine.memory_bytes = memory * (1 << 20);
    assert_done(sm_search_sharding(arena, hlo_graph(arena, text), &options, &machine, &spec, err));
    return plan_spec(arena, text, devices, spec);
}

static int tiles(outcome o, int input, int dim)
{
    return sm_axis_size(o.plan->graph->body->parameters.at[input]->placement->dim[dim]->axis);
}

/* Residual layers: input 0 is the batch, and each layer has an input `up` and an input `down`. */
static const char *layers(sm_arena *arena, int count, int batch, int width, int hidden)
{
    sm_strbuf text = {.arena = arena};
    sm_strbuf_print(&text, "ENTRY e {\n x0 = bf16[%d,%d] parameter(0)\n", batch, width);
    for (int i = 0; i < count; i++) {
        sm_strbuf_print(&text, "up%d = bf16[%d,%d] parameter(%d)\n", i, width, hidden, 2 * i + 1);
        sm_strbuf_print(&text, "down%d = bf16[%d,%d] parameter(%d)\n", i, hidden, width, 2 * i + 2);
        sm_strbuf_print(&text, "h%d = dot(x%d, up%d)" MATMUL "\n t%d = tanh(h%d)\n", i, i, i, i, i);
        sm_strbuf_print(&text, "y%d = dot(t%d, down%d)" MATMUL "\n", i, i, i);
        sm_strbuf_print(&text, "x%d = add(x%d, y%d)\n", i + 1, i, i);
    }
    sm_strbuf_print(&text, "}");
    return text.data;
}

static void a_large_batch_is_split(void **state)
{
    for (int devices = 3; devices <= 12; devices += 4) {
        outcome o = search(*state, layers(*state, 2, 1 << 16, 256, 1024), devices, 0);
        assert_int_equal(tiles(o, 0, 0), devices);
        assert_int_equal(o.plan->summary.bytes_sent, 0);
    }
}

static void a_small_batch_meets_split_weights_with_one_sum_a_layer(void **state)
{
    outcome o = search(*state, layers(*state, 6, 1, 4096, 16384), 4, 0);
    for (int layer = 0; layer < 6; layer++) {
        assert_int_equal(tiles(o, 2 * layer + 1, 1), 4);
        assert_int_equal(tiles(o, 2 * layer + 2, 0), 4);
    }
    assert_in_range(o.plan->summary.bytes_sent, 1, 6 * 2 * 4096 * 2);
    assert_in_range(strlen(o.spec), 1, 100);
}

static void weights_are_split_as_well_where_memory_is_short(void **state)
{
    const char *text = layers(*state, 24, 8192, 1024, 4096);
    assert_true(search(*state, text, 8, 0).plan->summary.peak_bytes > 384 << 20);
    assert_true(search(*state, text, 8, 200).plan->summary.peak_bytes <= 200 << 20);
}

static void where_nothing_fits_the_least_memory_is_taken(void **state)
{
    const char *text = layers(*state, 24, 8192, 1024, 4096);
    assert_in_range(search(*state, text, 8, 1).plan->summary.peak_bytes, 48 << 20, 120 << 20);
}

static void a_stencil_is_cut_along_both_dimensions(void **state)
{
    const char *text =
        "add { a = f32[] parameter(0) b = f32[] parameter(1) c = add(a, b) }\n"
        "ENTRY e { x = f32[4096,4096] parameter(0) zero = f32[] constant(0)\n"
        "y = reduce-window(x, zero), window={size=65x65 pad=32_32x32_32}, to_apply=add }";
    outcome o = search(*state, text, 64, 0);
    assert_true(tiles(o, 0, 0) > 1 && tiles(o, 0, 1) > 1);
}

static void a_spectrum_is_left_transposed(void **state)
{
    const char *text =
        "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
        "ENTRY e { x = c64[512,512,512] parameter(0) filter = c64[512,512,512] parameter(1)\n"
        "s = fft(x), fft_type=FFT, fft_length={512,512,512}\n t = multiply(s, filter)\n"
        "y = fft(t), fft_type=IFFT, fft_length={512,512,512} }";
    const outcome o = search(*state, text, 8, 1200);
    assert_in_range(o.plan->summary.bytes_sent, 1, 2 * 7 * (16 << 20));
    for (int d = 0; d < 3; d++)
        assert_true(tiles(o, 0, d) == 1 || tiles(o, 1, d) == 1);
}

/* Estimates leave out the candidates that a top-k sends, so only a plan shows the gain. */
static void a_mesh_that_estimates_do_not_favour_is_tried(void **state)
{
    const char *text =
        "ENTRY e { q = bf16[1024,768] parameter(0) keys = bf16[33554432,768] parameter(1)\n"
        "s = dot(q, keys), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"
        "w = f32[1024,33554432] convert(s)\n"
        "y = (f32[1024,100], s32[1024,100]) topk(w), k=100, largest=true }";
    const char *keys_alone = "{\"mesh\": {\"x\": 64}, \"dimensions\": {\"x\": [\"1:0\"]}}";
    assert_true(search(*state, text, 64, 0).seconds <
                0.98 * plan_spec(*state, text, 64, keys_alone).seconds);
}

static void a_donated_input_leaves_as_it_came(void **state)
{
    const char *text =
        "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
        "ENTRY e { x = f32[4096,4096] parameter(0) y = transpose(x), dimensions={1,0}\n"
        "z = add(y, y) }";
    const sm_region *body = search(*state, text, 4, 0).plan->graph->body;
    assert_ptr_equal(body->results.at[0]->placement, body->parameters.at[0]->placement);
}

static void annotations_are_kept_and_the_rest_is_searched(void **state)
{
    const char *text =
        "ENTRY e { a = f32[64,64] parameter(0)" COLUMNS
        "b = f32[8192,8192] parameter(1)\n c = tanh(a)\n d = tanh(b)\n t = tuple(c, d) }";
    outcome o = search(*state, text, 4, 0);
    assert_int_equal(tiles(o, 0, 1), 4);
    assert_int_equal(tiles(o, 1, 0) * tiles(o, 1, 1), 4);
    assert_true(o.seconds < plan_spec(*state, text, 4, "{}").seconds / 3);
}

static void an_axis_takes_the_first_of_its_dimensions_that_a_tensor_has(void **state)
{
    const char *text = layers(*state, 3, 64, 32, 128);
    outcome o = plan_spec(*state, text, 6,
                          "{\"mesh\": {\"data\": 3, \"model\": 2}, \"dimensions\":"
                          " {\"data\": [\"x0:0\", \"x0:1\"], \"model\": [\"up0:1\"]}}");
    const int expected[][2] = {{3, 1}, {3, 2}, {2, 3}, {3, 2}, {2, 3}, {3, 2}, {2, 3}};
    for (int input = 0; input < SM_COUNT(expected); input++)
        for (int dim = 0; dim < 2; dim++)
            assert_int_equal(tiles(o, input, dim), expected[input][dim]);
}

static void a_tensor_with_the_exception_takes_the_next_dimension(void **state)
{
    outcome o = plan_spec(
        *state, layers(*state, 1, 64, 32, 128), 4,
        "{\"mesh\": {\"d\": 4}, \"dimensions\": {\"d\": [\"x0:1 unless x0:0\", \"x0:0\"]}}");
    assert_int_equal(tiles(o, 0, 0), 4);
    assert_int_equal(tiles(o, 1, 0), 4);
}

static void a_pattern_passes_over_tensors_of_lower_rank(void **state)
{
    outcome o = plan_spec(*state,
                          "ENTRY e { m.count = s32[] parameter(0) m.w = f32[8,8] parameter(1)"
                          " t = tuple(m.count, m.w) }",
                          4, "{\"mesh\": {\"d\": 4}, \"inputs\": {\"m.*\": [null, \"d\"]}}");
    assert_int_equal(tiles(o, 1, 1), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_large_batch_is_split),
        arena_test(a_small_batch_meets_split_weights_with_one_sum_a_layer),
        arena_test(weights_are_split_as_well_where_memory_is_short),
        arena_test(where_nothing_fits_the_least_memory_is_taken),
        arena_test(a_stencil_is_cut_along_both_dimensions),
        arena_test(a_spectrum_is_left_transposed),
        arena_test(a_mesh_that_estimates_do_not_favour_is_tried),
        arena_test(a_donated_input_leaves_as_it_came),
        arena_test(annotations_are_kept_and_the_rest_is_searched),
        arena_test(an_axis_takes_the_first_of_its_dimensions_that_a_tensor_has),
        arena_test(a_tensor_with_the_exception_takes_the_next_dimension),
        arena_test(a_pattern_passes_over_tensors_of_lower_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
