/* Plans of ops that work along split dimensions, and of choices that look further than one op. The
 * tensors are large, but are never allocated. test_random_programs checks the results. */
#include <string.h>

#include "partition/memory/memory.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#define LINE ", sharding={devices=[64]<=[64]}\n"
#define STRIPS ", sharding={devices=[64,1]<=[64]}\n"
#define SIDES ", sharding={devices=[1,64]<=[64]}\n"
#define BLOCKS ", sharding={devices=[8,8]<=[64]}\n"
#define SLABS ", sharding={devices=[64,1,1]<=[64]}\n"
#define PENCILS ", sharding={devices=[8,8,1]<=[64]}\n"

#define FUNCTIONS                                                                           \
    "\nless { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"                            \
    "ROOT c = pred[] compare(a, b), direction=LT }\n"                                       \
    "by_key { a = f32[] parameter(0)\n b = f32[] parameter(1)\n i = s64[] parameter(2)\n"   \
    "j = s64[] parameter(3)\n ROOT c = pred[] compare(a, b), direction=LT }\n"              \
    "by_key32 { a = f32[] parameter(0)\n b = f32[] parameter(1)\n i = u32[] parameter(2)\n" \
    "j = u32[] parameter(3)\n ROOT c = pred[] compare(a, b), direction=LT }\n"              \
    "add { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }\n"

enum { MIB = 1 << 20 };

/* The plan's peak is at most six times one device's part of the inputs and outputs. */
static const sm_plan_summary *within_share(sm_arena *arena, const char *entry)
{
    const sm_plan *plan = plan_with(arena, FUNCTIONS, entry);
    const sm_values *ports[] = {&plan->graph->body->parameters, &plan->graph->body->results};
    int64_t bytes = 0;
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < ports[side]->count; i++)
            bytes += sm_shape_bytes(&ports[side]->at[i]->shape);
    assert_in_range(plan->summary.peak_bytes, 0, 6 * bytes / plan->device_count);
    return &plan->summary;
}

static void a_real_fft_and_its_inverse_take_one_transpose_each(void **state)
{
#define THERE_AND_BACK(tiles)                                                     \
    "x = f32[1024,1024,1024] parameter(0)" tiles                                  \
    "s = c64[1024,1024,513] fft(x), fft_type=RFFT, fft_length={1024,1024,1024}\n" \
    "t = c64[1024,1024,513] multiply(s, s)\n"                                     \
    "ROOT y = f32[1024,1024,1024] fft(t), fft_type=IRFFT, fft_length={1024,1024,1024}" tiles
    assert_in_range(within_share(*state, THERE_AND_BACK(SLABS))->bytes_sent, 0, 2 * 64 * MIB);
    assert_in_range(within_share(*state, THERE_AND_BACK(PENCILS))->bytes_sent, 0, 4 * 64 * MIB);
}

static void a_complex_fft_and_its_inverse_take_one_transpose_each(void **state)
{
    static const char *const slabs[] = {"[64,1,1]", "[1,64,1]", "[1,1,64]"};
    for (int i = 0; i < SM_COUNT(slabs); i++) {
        const char *entry =
            sm_format(*state,
                      "x = c64[512,512,512] parameter(0), sharding={devices=%s<=[64]}\n"
                      "s = c64[512,512,512] fft(x), fft_type=FFT, fft_length={512,512,512}\n"
                      "t = c64[512,512,512] multiply(s, s)\n"
                      "ROOT y = c64[512,512,512] fft(t), fft_type=IFFT, fft_length={512,512,512}, "
                      "sharding={devices=%s<=[64]}\n",
                      slabs[i], slabs[i]);
        assert_in_range(within_share(*state, entry)->bytes_sent, 1, 2 * 16 * MIB);
    }
}

static void a_long_line_stays_split(void **state)
{
    const sm_plan_summary *composite = within_share(
        *state, "x = c64[1073741824] parameter(0)" LINE
                "ROOT y = c64[1073741824] fft(x), fft_type=IFFT, fft_length={1073741824}" LINE);
    assert_in_range(composite->bytes_sent, 0, 3 * 128 * MIB);
    within_share(*state,
                 "x = f64[300000000] parameter(0)" LINE
                 "ROOT y = c128[150000001] fft(x), fft_type=RFFT, fft_length={300000000}" LINE);
    const sm_plan *prime =
        plan_with(*state, "",
                  "x = c64[1000000007] parameter(0)" LINE
                  "ROOT y = c64[1000000007] fft(x), fft_type=FFT, fft_length={1000000007}" LINE);
    assert_in_range(prime->summary.peak_bytes, 0, 24 * prime->summary.input_bytes);
}

static void an_argsort_sends_two_tiles(void **state)
{
    const sm_plan_summary *summary = within_share(
        *state,
        "x = f32[4294967296] parameter(0)" LINE "i = s64[4294967296] iota(), iota_dimension=0\n"
        "s = (f32[4294967296], s64[4294967296]) sort(x, i), dimensions={0}, to_apply=by_key\n"
        "ROOT y = s64[4294967296] get-tuple-element(s), index=1" LINE);
    assert_in_range(summary->bytes_sent, 0, 2 * (int64_t)12 * 64 * MIB);
}

static void an_argsort_with_narrow_indices_stays_within_its_share(void **state)
{
    within_share(
        *state,
        "x = f32[4294967296] parameter(0)" LINE "i = u32[4294967296] iota(), iota_dimension=0\n"
        "s = (f32[4294967296], u32[4294967296]) sort(x, i), dimensions={0}, to_apply=by_key32\n"
        "ROOT y = u32[4294967296] get-tuple-element(s), index=1" LINE);
}

#define ROWS_OF(table, rows)   \
    " gather(" table ", " rows \
    "), collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, "

static void the_indices_of_an_argsort_stay_split_for_a_look_up(void **state)
{
    within_share(
        *state,
        "x = f32[268435456] parameter(0)" LINE "i = u32[268435456] iota(), iota_dimension=0\n"
        "s = (f32[268435456], u32[268435456]) sort(x, i), dimensions={0}, to_apply=by_key32\n"
        "o = u32[268435456] get-tuple-element(s), index=1\n"
        "r = f32[268435456]" ROWS_OF("x", "o") "offset_dims={}, slice_sizes={1}\n"
                                               "ROOT y = f32[268435456]" ROWS_OF(
                                                   "r",
                                                   "o") "offset_dims={}, slice_sizes={1}" LINE);
}

static void the_frames_of_a_signal_need_only_a_halo(void **state)
{
    const sm_plan_summary *summary = within_share(
        *state,
        "x = f32[268435712] parameter(0)" LINE "i = s32[1048576] iota(), iota_dimension=0\n"
        "k = s32[] constant(256)\n h = s32[1048576] broadcast(k), dimensions={}\n"
        "starts = s32[1048576] multiply(i, h)\n"
        "ROOT y = f32[1048576,512] gather(x, starts), offset_dims={1}, collapsed_slice_dims={}, "
        "start_index_map={0}, index_vector_dim=1, slice_sizes={512}" STRIPS);
    assert_in_range(summary->bytes_sent, 1, MIB / 8);
}

static void a_permuted_identity_is_not_made_whole(void **state)
{
    within_share(
        *state,
        "p = s32[65536] parameter(0)" LINE "i = f32[65536,65536] iota(), iota_dimension=0\n"
        "j = f32[65536,65536] iota(), iota_dimension=1\n"
        "e = pred[65536,65536] compare(i, j), direction=EQ\n t = f32[65536,65536] convert(e)\n"
        "ROOT y = f32[65536,65536]" ROWS_OF("t",
                                            "p") "offset_dims={1}, slice_sizes={1,65536}" STRIPS);
}

/* Each step reads two windows of the one before, and no step needs traffic. Computing each
 * window on its own would take 2^STEPS nodes. */
static void a_chain_of_windows_on_a_replicated_input_has_a_short_plan(void **state)
{
    enum { STEPS = 20 };
    int length = 1 << (STEPS + 1);
    const char *entry = sm_format(*state, "x0 = f32[%d] parameter(0)" WHOLE, length);
    for (int i = 0; i < STEPS; i++, length -= 1 << (i - 1))
        entry = sm_format(*state,
                          "%sa%d = slice(x%d), slice={[0:%d]}\n b%d = slice(x%d), slice={[%d:%d]}\n"
                          "x%d = add(a%d, b%d)%s",
                          entry, i, i, length - (1 << i), i, i, 1 << i, length, i + 1, i, i,
                          i + 1 < STEPS ? "\n" : LINE);
    assert_in_range(plan_with(*state, FUNCTIONS, entry)->graph->body->nodes.count, 1, 1000 * STEPS);
}

static void a_product_of_split_matrices_holds_a_panel_at_a_time(void **state)
{
    const sm_plan_summary *summary = within_share(
        *state,
        "a = f32[65536,65536] parameter(0)" STRIPS "b = f32[65536,65536] parameter(1)" STRIPS
        "ROOT c = dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}" STRIPS);
    assert_in_range(summary->bytes_sent, 1, (int64_t)16384 * MIB);
}

static void a_sliced_sort_sends_only_candidates(void **state)
{
    static const char *const ends[] = {
        "ROOT y = f32[10] slice(s), slice={[0:10]}" WHOLE,
        "ROOT y = f32[10] slice(s), slice={[63999990:64000000]}" WHOLE,
        "r = f32[64000000] reverse(s), dimensions={0}\n ROOT y = f32[10] slice(r), "
        "slice={[0:10]}" WHOLE};
    for (int i = 0; i < SM_COUNT(ends); i++) {
        const char *entry =
            sm_format(*state,
                      "x = f32[64000000] parameter(0)" LINE
                      "s = f32[64000000] sort(x), dimensions={0}, to_apply=less\n%s",
                      ends[i]);
        assert_in_range(plan_with(*state, FUNCTIONS, entry)->summary.bytes_sent, 1, 64 * 10 * 8);
    }
}

static void a_cholesky_solve_goes_by_panels(void **state)
{
#define SOLVE(tiles)                                                                    \
    "a = f32[131072,131072] parameter(0)" tiles "b = f32[131072,1] parameter(1)" STRIPS \
    "l = f32[131072,131072] cholesky(a), lower=true\n"                                  \
    "y = f32[131072,1] triangular-solve(l, b), left_side=true, lower=true\n"            \
    "ROOT x = f32[131072,1] triangular-solve(l, y), left_side=true, lower=true, "       \
    "transpose_a=TRANSPOSE" STRIPS
    const double flops = 131072.0 * 131072 * 131072 / 3;
    assert_true(within_share(*state, SOLVE(STRIPS))->flops < 1.1 * flops / 64);
    assert_true(within_share(*state, SOLVE(BLOCKS))->flops < 1.1 * flops / 64);
}

/* The factor reaches its rows through windows of panels, which have more room than a row. */
static void a_factor_is_not_left_in_memory_larger_than_its_output(void **state)
{
    const sm_plan *plan =
        plan_with(*state, FUNCTIONS,
                  "x = f32[10,10] parameter(0), sharding={devices=[12,1]<=[12]}\n"
                  "y = f32[10,10] custom-call(x), custom_call_target=\"Sharding\", "
                  "sharding={devices=[4,1,3]<=[2,3,2]T(0,2,1) last_tile_dim_replicate}\n"
                  "ROOT z = f32[10,10] cholesky(y), lower=true, sharding={devices=[12,1]<=[12]}\n");
    assert_int_equal(plan->memory->buffer_of[plan->graph->body->results.at[0]->id]->bytes, 40);
}

static void an_lu_factorisation_goes_by_panels(void **state)
{
    within_share(*state, "a = f64[50000,50000] parameter(0)" STRIPS
                         "f = (f64[50000,50000], s32[50000], s32[]) custom-call(a), "
                         "custom_call_target=\"lapack_dgetrf_ffi\"\n"
                         "ROOT y = f64[50000,50000] get-tuple-element(f), index=0" STRIPS);
}

static void right_hand_sides_stay_where_they_are(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "",
        "a = f32[100,100] parameter(0)" WHOLE "b = f32[100,6400] parameter(1)" SIDES
        "ROOT x = f32[100,6400] triangular-solve(a, b), left_side=true, lower=true" SIDES);
    assert_int_equal(plan->summary.bytes_sent, 0);
    assert_true(plan->summary.flops == 100 * 100 * 100);
}

static void singular_values_of_a_tall_matrix_need_no_vectors(void **state)
{
#define VALUES(tiles)                                                                          \
    "a = f32[1000000,50] parameter(0)" tiles                                                   \
    "f = (f32[1000000,50], f32[50], f32[1000000,1000000], f32[50,50], s32[]) custom-call(a), " \
    "custom_call_target=\"lapack_sgesdd_ffi\", backend_config=\"{mode = 78 : ui8}\"\n"         \
    "ROOT s = f32[50] get-tuple-element(f), index=1\n"
    const sm_plan_summary *split = within_share(*state, VALUES(STRIPS));
    assert_in_range(split->bytes_sent, 0, 8 * 50 * 50 * 4);
    assert_true(split->flops_known);
    within_share(*state, VALUES(WHOLE));
}

static void a_small_update_does_not_split_a_replicated_cache(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "",
        "cache = f32[4096,64] parameter(0)" WHOLE "entry = f32[1,64] parameter(1)" COLUMNS
        "at = s32[] parameter(2)\n zero = s32[] constant(0)\n w = f32[64,64] parameter(3)" COLUMNS
        "new = f32[4096,64] dynamic-update-slice(cache, entry, at, zero)\n"
        "twice = f32[4096,64] dynamic-update-slice(new, entry, zero, zero)\n"
        "ROOT y = f32[4096,64] dot(twice, w)" MATMUL COLUMNS);
    assert_in_range(plan->summary.bytes_sent, 0, 64 * 4);
}

static void a_loop_keeps_its_state_as_the_body_wants_it(void **state)
{
    const sm_plan *plan = plan_with(
        *state,
        "\nmore { s = (s32[], f32[64,64]) parameter(0)\n i = s32[] get-tuple-element(s), index=0\n"
        "n = s32[] constant(100)\n ROOT c = pred[] compare(i, n), direction=LT }\n"
        "step { s = (s32[], f32[64,64]) parameter(0)\n i = s32[] get-tuple-element(s), index=0\n"
        "x = f32[64,64] get-tuple-element(s), index=1\n one = s32[] constant(1)\n j = s32[] add(i, "
        "one)\n"
        "r = f32[64,64] reverse(x), dimensions={0}\n y = f32[64,64] multiply(r, x)" COLUMNS
        "z = f32[64,64] sine(y)\n ROOT t = (s32[], f32[64,64]) tuple(j, z) }\n",
        "x = f32[64,64] parameter(0)" ROWS
        "zero = s32[] constant(0)\n s = (s32[], f32[64,64]) tuple(zero, x)\n"
        "w = (s32[], f32[64,64]) while(s), condition=more, body=step\n"
        "ROOT y = f32[64,64] get-tuple-element(w), index=1" ROWS);
    assert_in_range(plan->summary.bytes_sent, 0, 2 * 64 * 64);
}

static void a_stack_of_products_is_split_by_matrix(void **state)
{
#define GRAM_STEP(x, y)                                                                          \
    "g" #y " = f32[4,64,64] dot(" #x ", " #x "), lhs_batch_dims={0}, rhs_batch_dims={0}, "       \
    "lhs_contracting_dims={2}, rhs_contracting_dims={2}\n" #y " = f32[4,64,64] dot(g" #y ", " #x \
    "), lhs_batch_dims={0}, rhs_batch_dims={0}, "                                                \
    "lhs_contracting_dims={2}, rhs_contracting_dims={1}"
#define LAST ", sharding={devices=[1,1,4]<=[4]}\n"
    const sm_plan *plan = plan_with(*state, "",
                                    "a = f32[4,64,64] parameter(0)" LAST GRAM_STEP(
                                        a, b) "\n" GRAM_STEP(b, c) "\n" GRAM_STEP(c, d) LAST);
    assert_in_range(plan->summary.bytes_sent, 0, 2 * 3 * 64 * 64);
}

static void flattened_blocks_move_only_if_their_order_matters(void **state)
{
#define FLATTENED(other)                                                                           \
    "x = f32[101,99] parameter(0)" GRID "f = f32[9999] reshape(x)\n"                               \
    "zero = f32[] constant(0)\n sum = f32[] reduce(f, zero), dimensions={0}, to_apply=add\n" other \
    "g = f32[9999] divide(f, o)\n ROOT y = f32[101,99] reshape(g)" GRID
    const sm_plan *scaled =
        plan_with(*state, FUNCTIONS, FLATTENED("o = f32[9999] broadcast(sum), dimensions={}\n"));
    assert_in_range(scaled->summary.bytes_sent, 0, 16);
    const sm_plan *counted =
        plan_with(*state, FUNCTIONS, FLATTENED("o = f32[9999] iota(), iota_dimension=0\n"));
    assert_true(counted->summary.bytes_sent > 1000);
}

static const sm_plan *call_with(sm_arena *arena, const char *tiles, const char *rule)
{
    const char *attribute =
        rule ? sm_format(arena,
                         ", frontend_attributes={xla.sdy.sharding_rule=\"#sdy.op_sharding_rule<%s, "
                         "custom>\"}",
                         rule)
             : "";
    return plan_with(arena, "",
                     sm_format(arena,
                               "x = f32[8,400] parameter(0)%s"
                               "ROOT y = f32[8] custom-call(x), custom_call_target=\"mine\"%s\n",
                               tiles, attribute));
}

static void a_custom_call_follows_its_rule_or_says_that_it_has_none(void **state)
{
    assert_int_equal(call_with(*state, ROWS, "([i, j])->([i]) {i=8, j=400}")->summary.bytes_sent,
                     0);
    const sm_plan *summed =
        call_with(*state, COLUMNS, "([i, j])->([i]) {i=8, j=400} reduction={j}");
    assert_in_range(summed->summary.bytes_sent, 1, 2 * 8 * 4);
    const sm_plan *whole =
        call_with(*state, COLUMNS, "([i, j])->([i]) {i=8, j=400} need_replication={i, j}");
    assert_int_equal(whole->summary.bytes_sent, 3 * 8 * 400);
    assert_int_equal(whole->graph->warnings.count, 0);
    const sm_plan *unknown = call_with(*state, ROWS, NULL);
    assert_int_equal(unknown->graph->warnings.count, 1);
    assert_non_null(strstr(unknown->graph->warnings.at[0], "mine has no sharding rule"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_real_fft_and_its_inverse_take_one_transpose_each),
        arena_test(a_complex_fft_and_its_inverse_take_one_transpose_each),
        arena_test(a_long_line_stays_split),
        arena_test(an_argsort_sends_two_tiles),
        arena_test(an_argsort_with_narrow_indices_stays_within_its_share),
        arena_test(the_indices_of_an_argsort_stay_split_for_a_look_up),
        arena_test(the_frames_of_a_signal_need_only_a_halo),
        arena_test(a_permuted_identity_is_not_made_whole),
        arena_test(a_chain_of_windows_on_a_replicated_input_has_a_short_plan),
        arena_test(a_product_of_split_matrices_holds_a_panel_at_a_time),
        arena_test(a_sliced_sort_sends_only_candidates),
        arena_test(a_cholesky_solve_goes_by_panels),
        arena_test(a_factor_is_not_left_in_memory_larger_than_its_output),
        arena_test(an_lu_factorisation_goes_by_panels),
        arena_test(right_hand_sides_stay_where_they_are),
        arena_test(singular_values_of_a_tall_matrix_need_no_vectors),
        arena_test(a_small_update_does_not_split_a_replicated_cache),
        arena_test(a_loop_keeps_its_state_as_the_body_wants_it),
        arena_test(a_stack_of_products_is_split_by_matrix),
        arena_test(flattened_blocks_move_only_if_their_order_matters),
        arena_test(a_custom_call_follows_its_rule_or_says_that_it_has_none)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
