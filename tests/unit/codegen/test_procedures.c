/* Loops over small tensors give as procedures what they give when they are interpreted. The
 * property test draws their moves, reductions and control flow; these are the cases that it
 * lacks. */
#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/arguments.h"
#include "exec/run/procedure.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

typedef struct {
    sm_executable *executable;
    sm_arguments arguments;
} trial;

/* Each '@' becomes the type. */
static const char *typed(sm_arena *arena, const char *text, sm_type type)
{
    const char *at = strchr(text, '@');
    return at ? sm_format(arena, "%.*s%s%s", (int)(at - text), text, sm_type_name(type),
                          typed(arena, at + 1, type))
              : text;
}

/* A loop whose `step` makes `y` from its state `x`, which is of that shape and split by rows. It
 * makes three trips, unless it is endless. */
static const sm_plan *plan_loop(sm_arena *arena, sm_type type, const char *shape, const char *step,
                                int devices, bool endless)
{
    const char *state = sm_format(arena, "(s32[], %s)", shape);
    const char *computations =
        sm_format(arena,
                  "\nadd { a = @[] parameter(0)\n b = @[] parameter(1)\n ROOT c = @[] add(a, b) }\n"
                  "test { s = %s parameter(0)\n i = s32[] get-tuple-element(s), index=0\n n = "
                  "s32[] constant(3)\n"
                  " ROOT r = pred[] compare(i, n), direction=LT }\n"
                  "body { s = %s parameter(0)\n i = s32[] get-tuple-element(s), index=0\n"
                  " x = %s get-tuple-element(s), index=1\n one = s32[] constant(1)\n j = s32[] "
                  "%s(i, one)\n%s\n"
                  " ROOT r = %s tuple(j, y) }\n",
                  state, state, shape, endless ? "xor" : "add", step, state);
    const char *entry = sm_format(
        arena,
        "x = %s parameter(0), sharding={devices=[%d,1,1]<=[%d]}\n zero = s32[] constant(0)\n"
        "s = %s tuple(zero, x)\n w = %s while(s), condition=test, body=body\n"
        "ROOT y = %s get-tuple-element(w), index=1\n",
        shape, devices, devices, state, state, shape);
    return plan_with(arena, typed(arena, computations, type), typed(arena, entry, type));
}

/* The last two dimensions get a heavy diagonal. */
static void fill(const sm_view *tile, double diagonal)
{
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&tile->box, index); more; more = sm_box_next(&tile->box, index)) {
        uint64_t seed = (uint64_t)(index[0] * 1000 + index[1] * 30 + index[2]);
        sm_scalar_set_real(tile->type, tile->data + sm_view_offset(tile, index),
                           (double)fixture_draw(&seed, 64) / 32 - 1 +
                               (index[1] == index[2] ? diagonal : 0));
    }
}

static trial start(sm_arena *arena, const sm_plan *plan, sm_compile_mode mode, int threads,
                   double diagonal)
{
    sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    cpu.compile = mode;
    assert_done(sm_pool_create(arena, threads, NULL, &cpu.pool, &fixture_error));
    sm_device_map map;
    assert_done(sm_device_map_create(plan->device_count, 1, &map, &fixture_error));
    trial t;
    assert_done(sm_executable_bind(arena, sm_runtime_on_cpu(arena, sm_world_alone(arena), cpu),
                                   plan, map, NULL, &t.executable, &fixture_error));
    assert_done(sm_arguments_create(arena, t.executable, &t.arguments, &fixture_error));
    for (int i = 0; i < plan->device_count; i++) {
        const sm_view tile = sm_buffer_view(t.arguments.at[SM_INPUT_SIDE][0], i);
        fill(&tile, diagonal);
    }
    return t;
}

/* How many procedures there are, and how many kernels they call on the first device. */
typedef struct {
    int procedures, calls;
} census;

static void count_calls(const sm_bound_region *region, const sm_device_procedure *function,
                        int *calls)
{
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_instruction *instruction = region->instructions.at[i];
        for (int k = 0; instruction->tasks.count && k < function->table_size; k++)
            *calls += function->table[k] == instruction->tasks.at;
        for (int r = 0; instruction->regions && r < instruction->node->region_count; r++)
            count_calls(&instruction->regions[r], function, calls);
    }
}

static void take_census(const sm_bound_region *region, census *found)
{
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_instruction *instruction = region->instructions.at[i];
        found->procedures += instruction->procedure != NULL;
        if (instruction->procedure)
            count_calls(&instruction->procedure->plain, instruction->procedure->devices,
                        &found->calls);
        for (int r = 0; instruction->regions && r < instruction->node->region_count; r++)
            take_census(&instruction->regions[r], found);
    }
}

static void compare(const trial *got, const trial *wanted, double tolerance, const char *step)
{
    for (int i = 0; i < got->executable->device_count; i++) {
        const sm_view a = sm_buffer_view(got->arguments.at[SM_OUTPUT_SIDE][0], i);
        const sm_view b = sm_buffer_view(wanted->arguments.at[SM_OUTPUT_SIDE][0], i);
        int64_t index[SM_MAX_RANK];
        for (bool more = sm_box_first(&a.box, index); more; more = sm_box_next(&a.box, index)) {
            const double x = sm_scalar_real(a.type, a.data + sm_view_offset(&a, index));
            const double y = sm_scalar_real(b.type, b.data + sm_view_offset(&b, index));
            if (!(fabs(x - y) <= tolerance * (1 + fabs(y))) && !(isnan(x) && isnan(y)))
                fail_msg("%g should be %g after\n%s", x, y, step);
        }
    }
}

static census check(sm_arena *parent, sm_type type, const char *shape, const char *step,
                    double diagonal)
{
    sm_arena *arena = sm_arena_child(parent);
    const sm_plan *plan = plan_loop(arena, type, shape, step, 2, false);
    const trial trials[] = {start(arena, plan, SM_COMPILE_NEVER, 1, diagonal),
                            start(arena, plan, SM_COMPILE_ALWAYS, 1, diagonal),
                            start(arena, plan, SM_COMPILE_ALWAYS, 3, diagonal)};
    for (int i = 0; i < SM_COUNT(trials); i++)
        assert_done(sm_execute(trials[i].executable, &trials[i].arguments, &fixture_error));
    compare(&trials[1], &trials[0], type == SM_F64 ? 1e-11 : 1e-3, step);
    compare(&trials[2], &trials[1], 0, step);
    census found = {0};
    take_census(&trials[1].executable->body, &found);
    sm_arena_destroy(arena);
    return found;
}

static void check_inlined(sm_arena *arena, sm_type type, const char *shape, const char *step,
                          double diagonal)
{
    const census found = check(arena, type, shape, step, diagonal);
    assert_int_equal(found.procedures, 1);
    assert_int_equal(found.calls, 0);
}

static void triangular_solves_are_inlined(void **state)
{
    for (int k = 0; k < fixture_rounds(16); k++) {
        const int i = k * 7 % 16;
        const char *flags[] = {"false", "true"}, *b = i & 1 ? "@[3,3,2]" : "@[3,2,3]";
        const char *step =
            sm_format(*state,
                      "b = %s slice(x), slice={[0:3], [0:%d], [0:%d]}\n"
                      "z = %s triangular-solve(x, b), left_side=%s, lower=%s, unit_diagonal=%s, "
                      "transpose_a=%s\n"
                      "zero = @[] constant(0)\n p = @[3,3,3] pad(z, zero), padding=0_0x0_%dx0_%d\n "
                      "y = @[3,3,3] add(x, p)",
                      b, 2 + (i & 1), 3 - (i & 1), b, flags[i & 1], flags[i >> 1 & 1],
                      flags[i >> 2 & 1], i >> 3 ? "TRANSPOSE" : "NO_TRANSPOSE", 1 - (i & 1), i & 1);
        check_inlined(*state, i % 3 ? SM_F64 : SM_F32, "@[3,3,3]", step, 4);
    }
}

static void each_device_solves_for_its_own_right_hand_sides(void **state)
{
    check_inlined(
        *state, SM_F64, "@[4,1,3]",
        "a = @[3,3] constant({{2, 0, 0}, {1, 3, 0}, {-1, 1, 4}})\n b = @[4,3] reshape(x)\n"
        "c = @[3,4] transpose(b), dimensions={1,0}\n"
        "z = @[3,4] triangular-solve(a, c), left_side=true, lower=true, transpose_a=NO_TRANSPOSE\n"
        "t = @[4,3] transpose(z), dimensions={1,0}\n y = @[4,1,3] reshape(t)",
        0);
}

#define FFI ", api_version=API_VERSION_TYPED_FFI, frontend_attributes={num_batch_dims=\"1\"}"
#define PLUS_STATUS(index)                                                                \
    "\nf = @[3,3,3] get-tuple-element(c), index=0\n info = s32[3] get-tuple-element(c), " \
    "index=" index                                                                        \
    "\nreal = @[3] convert(info)\n all = @[3,3,3] broadcast(real), dimensions={0}\n"

#define X_IF_NAN "\nbad = pred[3,3,3] compare(f, f), direction=NE\n y = @[3,3,3] select(bad, x, f)"

static void cholesky_factors_are_inlined(void **state)
{
    const char *const steps[] = {
        "f = @[3,3,3] cholesky(x), lower=true" X_IF_NAN,
        "f = @[3,3,3] cholesky(x), lower=false" X_IF_NAN,
        "c = (@[3,3,3], s32[3]) custom-call(x), custom_call_target=\"lapack_dpotrf_ffi\"" FFI
        ", backend_config={uplo = 85 : ui8}" PLUS_STATUS(
            "1") "bad = pred[3,3,3] convert(all)\n g = @[3,3,3] multiply(x, all)\n y = @[3,3,3] "
                 "select(bad, g, f)"};
    for (int i = 0; i < SM_COUNT(steps); i++) {
        check_inlined(*state, SM_F64, "@[3,3,3]", steps[i], 9);
        check_inlined(*state, SM_F64, "@[3,3,3]", steps[i], 0.7); /* some have no factor */
    }
}

static void lu_factors_are_inlined(void **state)
{
#define LU(a)                                                                                 \
    "c = (@[3,3,3], s32[3,3], s32[3]) custom-call(" a                                         \
    "), custom_call_target=\"lapack_dgetrf_ffi\"" FFI PLUS_STATUS(                            \
        "2") "pivots = s32[3,3] get-tuple-element(c), index=1\n p = @[3,3] convert(pivots)\n" \
             "q = @[3,3,3] broadcast(p), dimensions={0,1}\n g = @[3,3,3] add(f, all)\n y = "  \
             "@[3,3,3] multiply(g, q)"
    check_inlined(*state, SM_F64, "@[3,3,3]", LU("x"), 0);
    check_inlined(*state, SM_F64, "@[3,3,3]",
                  "k = @[3] constant({1, 0, 2})\n m = @[3,3,3] broadcast(k), dimensions={2}\n"
                  "singular = @[3,3,3] multiply(x, m)\n" LU("singular"),
                  0);
}

#define PRODUCT(shape)                                                                            \
    "p = " shape " dot(x, x), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, " \
    "rhs_contracting_dims={1}\n y = " shape " tanh(p)"

static void small_products_are_inlined_and_larger_ones_called(void **state)
{
    check_inlined(*state, SM_F32, "@[3,3,3]", PRODUCT("@[3,3,3]"), 0);
    check_inlined(*state, SM_F64, "@[2,4,4]", PRODUCT("@[2,4,4]"), 0);
    const census found = check(*state, SM_F64, "@[2,40,40]", PRODUCT("@[2,40,40]"), 0);
    assert_int_equal(found.procedures, 1);
    assert_true(found.calls > 0);
}

static void a_loop_with_an_exchange_gets_a_procedure_on_each_side(void **state)
{
    const census found =
        check(*state, SM_F32, "@[4,2,3]",
              "zero = @[] constant(0)\n t = @[4,2,3] tanh(x)\n"
              "sum = @[2,3] reduce(t, zero), dimensions={0}, to_apply=add\n"
              "all = @[4,2,3] broadcast(sum), dimensions={1,2}\n y = @[4,2,3] subtract(x, all)",
              0);
    assert_true(found.procedures >= 2);
}

static sm_status stop_at_second_call(void *context, int64_t loop_nanoseconds, sm_error *err)
{
    assert_true(loop_nanoseconds > 0);
    return ++*(int *)context < 2 ? SM_OK : sm_fail(err, SM_FAILED, SM_NOWHERE, "stopped");
}

/* The larger state stays in memory, where its buffers swap, and they must be put back. */
static void an_endless_loop_can_be_stopped(void **state)
{
    const char *const shapes[] = {"@[2,2,2]", "@[2,40,40]"};
    for (int i = 0; i < 4; i++) {
        const char *step =
            sm_format(*state, "y = %s transpose(x), dimensions={0,2,1}", shapes[i % 2]);
        const trial t = start(*state, plan_loop(*state, SM_F32, shapes[i % 2], step, 2, true),
                              SM_COMPILE_ALWAYS, 1 + i / 2, 0);
        census found = {0};
        take_census(&t.executable->body, &found);
        assert_int_equal(found.procedures, 1);
        int calls = 0;
        sm_executable_set_interrupt(t.executable, stop_at_second_call, &calls);
        assert_int_equal(sm_execute(t.executable, &t.arguments, &fixture_error), SM_FAILED);
        assert_int_equal(calls, 2);
        for (int s = 0; s < t.executable->body.instructions.count; s++) {
            const sm_procedure *procedure = t.executable->body.instructions.at[s]->procedure;
            for (int k = 0; procedure && k < procedure->devices->swap_count; k++)
                assert_false(procedure->devices->swaps[k]->swapped);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(triangular_solves_are_inlined),
        arena_test(each_device_solves_for_its_own_right_hand_sides),
        arena_test(cholesky_factors_are_inlined),
        arena_test(lu_factors_are_inlined),
        arena_test(small_products_are_inlined_and_larger_ones_called),
        arena_test(a_loop_with_an_exchange_gets_a_procedure_on_each_side),
        arena_test(an_endless_loop_can_be_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
