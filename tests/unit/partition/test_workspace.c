/* A plan's scratch, staging and host values. The tensors are large, but are never allocated. */
#include "partition/memory/scratch.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define FUNCTIONS                                                                             \
    "\nless { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"                              \
    "ROOT c = pred[] compare(a, b), direction=LT }\n"                                         \
    "keyed { a = f64[] parameter(0)\n b = f64[] parameter(1)\n i = s8[] parameter(2)\n"       \
    "j = s8[] parameter(3)\n ROOT c = pred[] compare(a, b), direction=GT }\n"                 \
    "add { a = bf16[] parameter(0)\n b = bf16[] parameter(1)\n ROOT c = bf16[] add(a, b) }\n" \
    "max { a = f64[] parameter(0)\n b = f64[] parameter(1)\n ROOT c = f64[] maximum(a, b) }\n"

/* The most that the plan's kernels ask for with that many threads, on any instruction set. */
static int64_t most_asked(sm_arena *arena, const sm_plan *plan, int threads)
{
    sm_arena *temporary = sm_arena_child(arena);
    sm_pool *pool;
    assert_done(sm_pool_create(temporary, threads, NULL, &pool, &fixture_error));
    int64_t most = 0, asked;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        if (!sm_isa_available(isa) || sm_isa_vectors(isa) != isa)
            continue;
        sm_cpu cpu = {.isa = isa,
                      .pool = pool,
                      .l1_bytes = 48 << 10,
                      .l2_bytes = 2 << 20,
                      .l3_bytes = 256 << 20};
        assert_done(scratch_asked(arena, plan, &cpu, &asked, &fixture_error));
        most = sm_max(most, asked);
    }
    sm_arena_destroy(temporary);
    return most;
}

static void scratch_is_what_kernels_ask_for(void **state)
{
    static const char *const programs[] = {
        "x = f32[50000000] parameter(0)\n y = sort(x), dimensions={0}, to_apply=less\n",
        "x = f32[400,3000000] parameter(0)" ROWS "y = sort(x), dimensions={1}, to_apply=less\n",
        "x = f64[5000000,3] parameter(0)\n i = s8[5000000,3] parameter(1)\n"
        "y = sort(x, i), dimensions={0}, to_apply=keyed\n",
        "x = f32[5,9000000] parameter(0)\n"
        "y = (f32[5,4000000], s32[5,4000000]) topk(x), k=4000000, largest=true\n",
        "x = c64[64,70001] parameter(0)\n y = c64[64,70001] fft(x), fft_type=FFT, "
        "fft_length={70001}\n",
        "x = c64[256,256,129] parameter(0)\n"
        "y = f32[256,256,256] fft(x), fft_type=IRFFT, fft_length={256,256,256}\n",
        "x = c64[90,2048,1025] parameter(0)\n"
        "y = f32[90,2048,2048] fft(x), fft_type=IRFFT, fft_length={2048,2048}\n",
        "x = bf16[90000,512] parameter(0)\n i = s32[7000,1] parameter(1)\n"
        "u = bf16[7000,512] parameter(2)\n y = bf16[90000,512] scatter(x, i, u), "
        "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
        "index_vector_dim=1, to_apply=add\n",
        "x = f64[64,4000000] parameter(0)\n z = f64[] constant(0)\n"
        "y = f64[64,3800001] reduce-window(x, z), window={size=1x200000}, to_apply=max\n",
        "x = c128[3,500,500] parameter(0)\n y = c128[3,500,500] cholesky(x), lower=true\n",
        "a = bf16[4000,4000] parameter(0)\n b = bf16[4000,30] parameter(1)\n"
        "y = bf16[4000,30] triangular-solve(a, b), left_side=true, lower=true\n",
        "x = f32[3000,3000] parameter(0)\n"
        "y = (f32[3000,3000], f32[3000]) custom-call(x), custom_call_target=\"Eigh\", "
        "backend_config=\"1,1,100,1e-6\"\n",
    };
    for (int i = 0; i < SM_COUNT(programs); i++) {
        const sm_plan *plan = plan_with(*state, FUNCTIONS, programs[i]);
        int64_t planned = plan->summary.workspace.scratch_bytes;
        assert_in_range(most_asked(*state, plan, 12), planned * 3 / 4, planned + (1 << 20));
        assert_true(plan->summary.peak_bytes >=
                    plan->summary.input_bytes + plan->summary.output_bytes + planned);
    }
}

static void fixed_buffers_hold_the_scratch_of_other_kernels(void **state)
{
    static const char *const programs[] = {
        "x = f32[30000,30000] parameter(0)\n y = dot(x, x)" MATMUL "\n",
        "x = f8e5m2[30000,30000] parameter(0)\n y = dot(x, x)" MATMUL "\n",
        "x = f32[64,56,56,2048] parameter(0)\n k = f32[3,3,2048,2048] parameter(1)\n"
        "y = f32[64,54,54,2048] convolution(x, k), window={size=3x3}, dim_labels=b01f_01io->b01f\n",
        "x = bf16[90000,90000] parameter(0)\n z = bf16[] constant(0)\n"
        "y = bf16[90000] reduce(x, z), dimensions={0}, to_apply=add\n",
        "x = f32[90000,9000] parameter(0)\n y = sort(x), dimensions={1}, to_apply=less\n",
    };
    for (int i = 0; i < SM_COUNT(programs); i++) {
        const sm_plan *plan = plan_with(*state, FUNCTIONS, programs[i]);
        assert_int_equal(plan->summary.workspace.scratch_bytes, 0);
        assert_in_range(most_asked(*state, plan, 1), 1, SM_FIXED_THREAD_BYTES);
    }
}

static int64_t staging_of(sm_arena *arena, const char *entry)
{
    return plan_with(arena, "", entry)->summary.workspace.staging_bytes;
}

static void terms_and_strided_pieces_are_staged(void **state)
{
    const int64_t quarter = 1024 * 1024 * 4 / 4;
    assert_int_equal(staging_of(*state, "x = f32[1024,1024] parameter(0)" ROWS
                                        "y = f32[1024,1024] copy(x)" WHOLE),
                     0);
    assert_int_equal(staging_of(*state, "x = f32[1024,1024] parameter(0)" COLUMNS
                                        "y = f32[1024,1024] copy(x)" WHOLE),
                     3 * quarter);
    assert_int_equal(staging_of(*state, "x = f32[16384,1024] parameter(0)" ROWS
                                        "y = f32[1024,1024] dot(x, x)" GRAM ROWS),
                     3 * quarter);
}

static void host_code_keeps_all_its_values(void **state)
{
#define ON_HOST ", frontend_attributes={_xla_compute_type=\"host\"}\n"
    const sm_plan *plan =
        plan_with(*state, "",
                  "x = f32[1000] parameter(0)\n a = f32[1000] sine(x)" ON_HOST
                  "b = f32[1000] cosine(a)" ON_HOST "c = f32[1000] add(a, b)" ON_HOST);
    assert_int_equal(plan->summary.workspace.host_value_bytes, 3 * 4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(scratch_is_what_kernels_ask_for),
        arena_test(fixed_buffers_hold_the_scratch_of_other_kernels),
        arena_test(terms_and_strided_pieces_are_staged),
        arena_test(host_code_keeps_all_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
