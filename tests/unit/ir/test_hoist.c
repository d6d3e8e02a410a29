/* What moves out of a loop. test_random_simplify.c checks that values do not change. */
#include "tests/support/hlo.h"

#include "exec/kernels/kernel.h"
#include "ir/builder.h"
#include "ir/simplify.h"

/* The simplified body of a loop of unknown length that multiplies its state by `y`, which `work`
 * computes from the invariant `w`. Both are vectors of that length. */
static const sm_region *body_of(sm_arena *arena, const char *type, int length, const char *work)
{
    const char *state = sm_format(arena, "(s32[], f32[%d], %s[%d])", length, type, length);
    const char *unpack = sm_format(arena,
                                   "s = %s parameter(0) i = s32[] get-tuple-element(s), index=0"
                                   " x = f32[%d] get-tuple-element(s), index=1"
                                   " w = %s[%d] get-tuple-element(s), index=2",
                                   state, length, type, length);
    const char *text =
        sm_format(arena,
                  "test { %s z = s32[] constant(0) r = pred[] compare(i, z), direction=GT }"
                  " body { %s %s one = s32[] constant(1) j = s32[] subtract(i, one)"
                  " m = f32[%d] multiply(x, y) r = %s tuple(j, m, w) }"
                  " ENTRY e { s = %s parameter(0) l = %s while(s), condition=test, body=body"
                  " r = f32[%d] get-tuple-element(l), index=1 }",
                  unpack, unpack, work, length, state, state, state, length);
    sm_graph *graph;
    assert_done(
        sm_simplify(arena, hlo_graph(arena, text), sm_kernel_evaluate, &graph, &fixture_error));
    assert_done(sm_verify(graph, &fixture_error));
    return graph->body->results.at[0]->node->regions[1];
}

static bool has(const sm_region *region, sm_op op)
{
    for (int n = 0; n < region->nodes.count; n++)
        if (region->nodes.at[n]->op == op)
            return true;
    return false;
}

static bool stays(sm_arena *arena, const char *type, int length, sm_op op)
{
    const char *work = sm_format(arena, "y = f32[%d] %s(w)", length, sm_op_name(op));
    return has(body_of(arena, type, length, work), op);
}

static void small_or_costly_work_moves(void **state)
{
    assert_false(stays(*state, "f32", 100, SM_OP_NEGATE));
    assert_false(stays(*state, "f32", 1 << 20, SM_OP_EXP));
}

static void a_large_widening_cast_stays(void **state)
{
    assert_false(stays(*state, "s8", 100, SM_OP_CONVERT));
    assert_true(stays(*state, "s8", 1 << 20, SM_OP_CONVERT));
    assert_false(stays(*state, "f64", 1 << 20, SM_OP_CONVERT));
}

static void what_exceeds_the_budget_stays(void **state)
{
    assert_true(stays(*state, "f32", 1 << 25, SM_OP_EXP));
    const sm_region *body = body_of(*state, "f32", 3 << 22,
                                    "a = f32[12582912] sine(w) b = f32[12582912] cosine(w)"
                                    " c = f32[12582912] add(a, x) y = f32[12582912] add(b, c)");
    assert_true(has(body, SM_OP_SIN) || has(body, SM_OP_COS));
}

static void what_may_fail_or_has_an_effect_stays(void **state)
{
    assert_true(
        has(body_of(*state, "f32", 8, "y = f32[8] custom-call(w), custom_call_target=\"f\""),
            SM_OP_CUSTOM_CALL));
    assert_true(
        has(body_of(*state, "f32", 8, "b = f32[8] opt-barrier(w) y = f32[8] sine(b)"), SM_OP_SIN));
    assert_true(has(body_of(*state, "f32", 8, "y = f32[8] sine(x)"), SM_OP_SIN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(small_or_costly_work_moves),
        arena_test(a_large_widening_cast_stays),
        arena_test(what_exceeds_the_budget_stays),
        arena_test(what_may_fail_or_has_an_effect_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
