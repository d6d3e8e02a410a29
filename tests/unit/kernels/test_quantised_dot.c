/* Dots that read quantised weights, against the program's own ops run one by one. */
#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "tests/support/hlo.h"
#include "tests/support/quantised/check.h"

static void every_spelling_gives_exact_sums_on_every_instruction_set(void **state)
{
    (void)state;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        const sm_cpu cpu = sm_cpu_plain(isa);
        if (sm_isa_available(isa))
            check_quantised_products(&cpu, isa == sm_isa_vectors(isa) ? 300 : 60, 6000);
    }
}

static sm_cpu cpu_with_threads(sm_arena *arena)
{
    sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    assert_done(sm_pool_create(arena, 3, NULL, &cpu.pool, &fixture_error));
    return cpu;
}

static void large_products_are_cut_into_parts_and_tasks(void **state)
{
    const sm_cpu cpu = cpu_with_threads(*state);
    check_quantised_products(&cpu, 30, 400000);
}

/* Programs in text. Their integers and 8-bit floats take any bits, and other reals lie in (-1,
 * 1). */

typedef struct {
    sm_arena *arena;
    const sm_graph *graph;
    void *inputs[4];
} program;

static program read_program(sm_arena *arena, const char *body)
{
    program p = {arena, .graph = hlo_graph(
                            arena, sm_format(arena, "HloModule m\nENTRY main {\n%s}\n", body))};
    uint64_t seed = 1;
    for (int i = 0; i < p.graph->inputs.count; i++) {
        const sm_shape *shape = &p.graph->body->parameters.at[i]->shape;
        int size = sm_type_size(shape->type);
        char *data = p.inputs[i] = SM_NEW(arena, char, sm_shape_bytes(shape));
        for (int64_t at = 0; at < sm_shape_bytes(shape); at++)
            data[at] = (char)fixture_draw(&seed, 256);
        for (int64_t at = 0;
             size > 1 && sm_type_is_inexact(shape->type) && at < sm_shape_bytes(shape); at += size)
            sm_scalar_set_real(shape->type, data + at,
                               (double)fixture_draw(&seed, 1999) / 1000 - 0.999);
    }
    return p;
}

static const char *run_absorbing(const program *p, const sm_cpu *cpu)
{
    return run_node_by_node(p->arena, with_absorbing_dots(p->arena, p->graph),
                            (const void **)p->inputs, cpu);
}

/* The tolerance is relative to the largest finite result. */
static void check_program(const program *p, double tolerance)
{
    const sm_shape *shape = &p->graph->body->results.at[0]->shape;
    const sm_cpu plain = sm_cpu_plain(SM_ISA_PORTABLE), best = sm_cpu_plain(sm_isa_best());
    const char *expected = run_node_by_node(p->arena, p->graph, (const void **)p->inputs, &plain);
    const char *results[] = {run_absorbing(p, &plain), run_absorbing(p, &best)};
    double largest = 0, worst = 0;
    for (int64_t at = 0; at < sm_shape_bytes(shape); at += sm_type_size(shape->type)) {
        for (int i = 0; i < SM_COUNT(results); i++) {
            double want = sm_scalar_real(shape->type, expected + at);
            double got = sm_scalar_real(shape->type, results[i] + at);
            assert_true(isfinite(want) ? isfinite(got) : isnan(want) ? isnan(got) : got == want);
            largest = isfinite(want) ? fmax(largest, fabs(want)) : largest;
            worst = isfinite(want) ? fmax(worst, fabs(got - want)) : worst;
        }
    }
    assert_true(worst <= tolerance * largest);
}

static program nibbles_program(sm_arena *arena, int rows, bool is_transposed, const char *result)
{
    return read_program(arena, sm_format(arena,
                                         "  x = bf16[%d,512] parameter(0)\n"
                                         "  q = u8[512,256] parameter(1)\n"
                                         "  s = bf16[512,16] parameter(2)\n"
                                         "  n = s4[512,256,2] bitcast-convert(q)\n"
                                         "  g = s4[512,16,32] reshape(n)\n"
                                         "  c = bf16[512,16,32] convert(g)\n"
                                         "  b = bf16[512,16,32] broadcast(s), dimensions={0,1}\n"
                                         "  m = bf16[512,16,32] multiply(c, b)\n"
                                         "  w = bf16[512,512] reshape(m)\n"
                                         "  ROOT y = %s[%d,512] dot(x, w), "
                                         "lhs_contracting_dims={1}, rhs_contracting_dims={%d}\n",
                                         rows, result, rows, is_transposed));
}

static void weights_are_rounded_if_the_result_is_wider(void **state)
{
    static const int rows[] = {1, 3, 40};
    for (int i = 0; i < 2 * SM_COUNT(rows); i++) {
        const program wide = nibbles_program(*state, rows[i / 2], i % 2, "f32");
        const program narrow = nibbles_program(*state, rows[i / 2], i % 2, "bf16");
        check_program(&wide, 1e-5);
        check_program(&narrow, 1e-2);
    }
}

static void results_do_not_depend_on_the_threads(void **state)
{
    static const int rows[] = {1, 6, 40};
    const sm_cpu one = sm_cpu_plain(sm_isa_best()), several = cpu_with_threads(*state);
    for (int i = 0; i < 2 * SM_COUNT(rows); i++) {
        const program p = nibbles_program(*state, rows[i / 2], i % 2, "f32");
        assert_memory_equal(run_absorbing(&p, &one), run_absorbing(&p, &several),
                            (size_t)rows[i / 2] * 512 * sizeof(float));
    }
}

static void extreme_activations_give_what_the_program_gives(void **state)
{
    static const double factors[] = {INFINITY, 0x1p-120, 0x1p115};
    for (int i = 0; i < SM_COUNT(factors); i++) {
        const program p = nibbles_program(*state, 1, true, "bf16");
        for (int64_t k = isinf(factors[i]) ? 511 : 0; k < 512; k++) {
            char *x = (char *)p.inputs[0] + 2 * k;
            sm_scalar_set_real(SM_BF16, x, sm_scalar_real(SM_BF16, x) * factors[i]);
        }
        check_program(&p, 1e-2);
    }
}

static void every_8_bit_float_has_its_value(void **state)
{
    for (sm_type type = SM_F8E3M4; type < SM_F8E8M0FNU; type++) {
        program p =
            read_program(*state, sm_format(*state,
                                           "  x = f32[1,2] parameter(0)\n"
                                           "  q = %s[2,256] parameter(1)\n"
                                           "  w = f32[2,256] convert(q)\n"
                                           "  ROOT y = f32[1,256] dot(x, w), "
                                           "lhs_contracting_dims={1}, rhs_contracting_dims={0}\n",
                                           sm_type_name(type)));
        memcpy(p.inputs[0], (float[]){1, 1}, 2 * sizeof(float));
        uint8_t *codes = memset(p.inputs[1], 0, 512);
        for (int code = 0; code < 256; code++)
            codes[code] = (uint8_t)code;
        check_program(&p, 0);
    }
}

static void a_codebook_is_looked_up(void **state)
{
    const program p = read_program(
        *state,
        "  x = f32[2,64] parameter(0)\n"
        "  q = u8[24,32] parameter(1)\n"
        "  t = f32[16] "
        "constant({-1,-0.7,-0.5,-0.4,-0.3,-0.2,-0.1,0,0.08,0.16,0.25,0.3,0.4,0.6,0.7,1})\n"
        "  n = u4[24,32,2] bitcast-convert(q)\n"
        "  i = s32[24,32,2] convert(n)\n"
        "  j = s32[24,64,1] reshape(i)\n"
        "  w = f32[24,64] gather(t, j), offset_dims={}, collapsed_slice_dims={0}, "
        "start_index_map={0}, index_vector_dim=2, slice_sizes={1}\n"
        "  ROOT y = f32[2,24] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n");
    check_program(&p, 1e-5);
    assert_null(strstr(hlo_listing(*state, with_absorbing_dots(*state, p.graph)), "gather"));
}

static void fields_may_be_reordered_and_scales_may_divide(void **state)
{
    const program p = read_program(
        *state,
        "  x = f32[3,16] parameter(0)\n"
        "  q = s32[16,12] parameter(1)\n"
        "  s = f32[96] parameter(2)\n"
        "  order = s32[8,1] constant({{0},{4},{1},{5},{2},{6},{3},{7}})\n"
        "  n = u4[16,12,8] bitcast-convert(q)\n"
        "  o = u4[16,12,8] gather(n, order), offset_dims={0,1}, collapsed_slice_dims={2}, "
        "start_index_map={2}, index_vector_dim=1, slice_sizes={16,12,1}\n"
        "  r = u4[16,96] reshape(o)\n"
        "  c = f32[16,96] convert(r)\n"
        "  b = f32[16,96] broadcast(s), dimensions={1}\n"
        "  w = f32[16,96] divide(c, b)\n"
        "  ROOT y = f32[3,96] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n");
    check_program(&p, 1e-5);
    assert_holds(hlo_listing(*state, with_absorbing_dots(*state, p.graph)),
                 "field_shifts=0,16,4,20,8,24,12,28");
}

static void a_slice_of_dequantised_weights_is_absorbed(void **state)
{
    static const char *const slices[] = {
        "f32[1,8,32] slice(all), slice={[2:3], [0:8], [0:32]}",
        "f32[1,8,32] dynamic-slice(all, i, zero, zero), dynamic_slice_sizes={1,8,32}",
        "f32[4,2,32] slice(all), slice={[0:4], [5:7], [0:32]}"};
    for (int i = 0; i < SM_COUNT(slices); i++) {
        const program p =
            read_program(*state, sm_format(*state,
                                           "  x = f32[3,32] parameter(0)\n"
                                           "  q = u8[4,8,16] parameter(1)\n"
                                           "  s = f32[4,8] parameter(2)\n"
                                           "  i = s32[] parameter(3)\n"
                                           "  zero = s32[] constant(0)\n"
                                           "  n = s4[4,8,16,2] bitcast-convert(q)\n"
                                           "  r = s4[4,8,32] reshape(n)\n"
                                           "  c = f32[4,8,32] convert(r)\n"
                                           "  b = f32[4,8,32] broadcast(s), dimensions={0,1}\n"
                                           "  all = f32[4,8,32] multiply(c, b)\n"
                                           "  part = %s\n"
                                           "  w = f32[8,32] reshape(part)\n"
                                           "  ROOT y = f32[3,8] dot(x, w), "
                                           "lhs_contracting_dims={1}, rhs_contracting_dims={1}\n",
                                           slices[i]));
        sm_scalar_set_integer(SM_S32, p.inputs[3], 1);
        check_program(&p, 1e-5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_exact_sums_on_every_instruction_set),
        arena_test(large_products_are_cut_into_parts_and_tasks),
        arena_test(weights_are_rounded_if_the_result_is_wider),
        arena_test(results_do_not_depend_on_the_threads),
        arena_test(extreme_activations_give_what_the_program_gives),
        arena_test(every_8_bit_float_has_its_value),
        arena_test(a_codebook_is_looked_up),
        arena_test(fields_may_be_reordered_and_scales_may_divide),
        arena_test(a_slice_of_dequantised_weights_is_absorbed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
