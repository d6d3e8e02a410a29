/* What runs while exchanges are under way. That the values stay right is test_random_programs'
 * job. */
#include "partition/cost/load.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

static const char add[] = "\nadd { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                          "ROOT c = f32[] add(a, b) }\n";

/* The step in short: "(" and ")" for an exchange's start and end, "+" for a start that waits for
 * the next, and "x" for a product. */
static const char *outline(sm_arena *arena, const sm_plan *plan)
{
    const sm_region *body = plan->graph->body;
    const char *text = "";
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        if (sm_node_is_exchange(node))
            text = sm_format(arena, "%s%c", text, plan->pending[node->id].joins_next ? '+' : '(');
        else if (node->op == SM_OP_DOT)
            text = sm_format(arena, "%sx", text);
        for (int k = 0; k <= n; k++) {
            const sm_node *earlier = body->nodes.at[k];
            const sm_pending_exchange *flight = &plan->pending[earlier->id];
            if (sm_node_is_exchange(earlier) && !flight->joins_next &&
                (flight->until ? flight->until : earlier) == node)
                text = sm_format(arena, "%s)", text);
        }
    }
    return text;
}

/* Each layer gathers a weight of 256 KiB. */
static const char *gathering_layers(sm_arena *arena, int layers, int batch)
{
    const char *text = sm_format(arena, "h0 = f32[%d,256] parameter(0)" ROWS, batch);
    for (int i = 1; i <= layers; i++)
        text =
            sm_format(arena,
                      "%sw%d = f32[256,256] parameter(%d)" ROWS "g%d = f32[256,256] copy(w%d)" WHOLE
                      "%sh%d = f32[%d,256] dot(h%d, g%d)" MATMUL ROWS,
                      text, i, i, i, i, i == layers ? "ROOT " : "", i, batch, i - 1, i);
    return text;
}

static void weights_are_gathered_while_earlier_layers_run(void **state)
{
    const sm_plan *plan = plan_with(*state, "", gathering_layers(*state, 4, 4096));
    assert_string_equal(outline(*state, plan), "()((x)(x)x)x");
}

static void overlap_can_be_turned_off(void **state)
{
    const sm_plan *plan = plan_with_options(*state, "", gathering_layers(*state, 4, 4096),
                                            (sm_plan_options){.no_overlap = true});
    assert_string_equal(outline(*state, plan), "()x()x()x()x");
}

static void overlap_adds_at_most_a_quarter_to_the_memory(void **state)
{
    for (int batch = 4; batch <= 4096; batch *= 4) {
        const char *text = gathering_layers(*state, 4, batch);
        const sm_plan *plain =
            plan_with_options(*state, "", text, (sm_plan_options){.no_overlap = true});
        assert_in_range(plan_with(*state, "", text)->summary.peak_bytes, 1,
                        plain->summary.peak_bytes * 5 / 4);
    }
}

static void an_update_waits_while_the_next_gradient_is_computed(void **state)
{
    const sm_plan *plan =
        plan_with(*state, "",
                  "x = f32[1024,128] parameter(0)" ROWS "y = f32[1024,128] parameter(1)" ROWS
                  "v = f32[128,128] parameter(2)" WHOLE "w = f32[128,128] parameter(3)" WHOLE
                  "dv = f32[128,128] dot(x, x)" GRAM WHOLE "v2 = f32[128,128] multiply(v, dv)" WHOLE
                  "dw = f32[128,128] dot(y, y)" GRAM WHOLE "w2 = f32[128,128] multiply(w, dw)" WHOLE
                  "ROOT t = (f32[128,128], f32[128,128]) tuple(v2, w2)\n");
    assert_string_equal(outline(*state, plan), "x(x())");
}

/* The schedule puts `dx` before the first reduction, since it frees `d`. */
static void a_gradient_travels_through_all_of_the_backward_pass(void **state)
{
    const sm_plan *plan = plan_with(
        *state, "",
        "x = f32[16384,128] parameter(0)" ROWS "y = f32[16384,128] parameter(1)" ROWS
        "v = f32[128,128] parameter(2)" WHOLE "w = f32[128,128] parameter(3)" WHOLE
        "d = f32[16384,128] sine(y)" ROWS "dw = f32[128,128] dot(x, d)" GRAM WHOLE
        "w2 = f32[128,128] multiply(w, dw)" WHOLE "dx = f32[16384,128] dot(d, w)" MATMUL ROWS
        "dv = f32[128,128] dot(y, dx)" GRAM WHOLE "v2 = f32[128,128] multiply(v, dv)" WHOLE
        "ROOT t = (f32[128,128], f32[128,128]) tuple(v2, w2)\n");
    assert_string_equal(outline(*state, plan), "x(xx())");
}

static void independent_small_reductions_travel_together(void **state)
{
    const sm_plan *plan = plan_with(
        *state, add,
        "x = f32[64,8] parameter(0)" ROWS "y = f32[64,8] parameter(1)" ROWS
        "zero = f32[] constant(0)\n"
        "a = f32[8] reduce(x, zero), dimensions={0}, to_apply=add\n sa = f32[8] sine(a)" WHOLE
        "b = f32[8,8] dot(y, y)" GRAM "\n sb = f32[8,8] sine(b)" WHOLE
        "c = f32[] reduce(y, zero), dimensions={0,1}, to_apply=add\n sc = f32[] sine(c)" WHOLE
        "ROOT t = (f32[8], f32[8,8], f32[]) tuple(sa, sb, sc)\n");
    assert_string_equal(outline(*state, plan), "x++()");
}

static void a_reduction_that_needs_another_is_not_joined_to_it(void **state)
{
    const sm_plan *plan =
        plan_with(*state, add,
                  "x = f32[64] parameter(0)"
                  ", sharding={devices=[4]<=[4]}\n"
                  "zero = f32[] constant(0)\n"
                  "a = f32[] reduce(x, zero), dimensions={0}, to_apply=add\n"
                  "wide = f32[64] broadcast(a), dimensions={}\n d = f32[64] divide(x, wide)\n"
                  "e = f32[64] exponential(d)\n"
                  "ROOT b = f32[] reduce(e, zero), dimensions={0}, to_apply=add" WHOLE);
    assert_string_equal(outline(*state, plan), "()()");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(weights_are_gathered_while_earlier_layers_run),
        arena_test(overlap_can_be_turned_off),
        arena_test(overlap_adds_at_most_a_quarter_to_the_memory),
        arena_test(an_update_waits_while_the_next_gradient_is_computed),
        arena_test(a_gradient_travels_through_all_of_the_backward_pass),
        arena_test(independent_small_reductions_travel_together),
        arena_test(a_reduction_that_needs_another_is_not_joined_to_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
