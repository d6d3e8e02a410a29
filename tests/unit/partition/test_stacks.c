/* Scans that copy nothing. The random programs check that their values are right. */
#include "tests/support/fixture.h"

#include "partition/cost/load.h"
#include "partition/memory/memory.h"
#include "tests/support/plans.h"

#define STATE "(s32[], f32[6,8,16], f32[6,8,16])"
#define UNPACK                                          \
    "s = " STATE " parameter(0)\n"                      \
    "i = s32[] get-tuple-element(s), index=0\n"         \
    "xs = f32[6,8,16] get-tuple-element(s), index=1\n"  \
    "ys = f32[6,8,16] get-tuple-element(s), index=2\n"  \
    "z = s32[] constant(0)\n one = s32[] constant(1)\n" \
    "five = s32[] constant(5)\n back = s32[] subtract(five, i)\n"
#define SLICE(of, at) \
    "x = f32[1,8,16] dynamic-slice(" of ", " at ", z, z), dynamic_slice_sizes={1,8,16}\n"
#define STACK(at) "next = f32[6,8,16] dynamic-update-slice(ys, y, " at ", z, z)\n"
#define SINE "y = f32[1,8,16] sine(x)\n"
#define SET_ROW                                   \
    "row = f32[1,8,1] iota(), iota_dimension=1\n" \
    "y = f32[1,8,16] dynamic-update-slice(x, row, z, z, i)\n"

/* A loop of `trips` whose `work` gives `next`, the new ys, which starts as zeros. */
static const sm_plan *scan(sm_arena *arena, const char *header, int trips, const char *work)
{
    const char *before = sm_format(arena,
                                   "%s\ntest {\n" UNPACK "n = s32[] constant(%d)\n"
                                   "r = pred[] compare(i, n), direction=LT\n}\n"
                                   "body {\n" UNPACK "%s j = s32[] add(i, one)\n r = " STATE
                                   " tuple(j, xs, next)\n}",
                                   header, trips, work);
    return plan_with(arena, before,
                     "xs = f32[6,8,16] parameter(0), sharding={devices=[1,4,1]<=[4]}\n"
                     "z = s32[] constant(0)\n zero = f32[] constant(0)\n"
                     "ys = f32[6,8,16] broadcast(zero), dimensions={}\n"
                     "s = " STATE " tuple(z, xs, ys)\n"
                     "l = " STATE " while(s), condition=test, body=body\n"
                     "r = f32[6,8,16] get-tuple-element(l), index=2,"
                     " sharding={devices=[1,4,1]<=[4]}\n");
}

typedef struct {
    const sm_plan *plan;
    int fills, slices, updates; /* that move data: into the stack, out of one, and back */
} copies;

static sm_status count_copy(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    copies *c = context;
    if (!sm_node_runs(c->plan, node))
        return SM_OK;
    const sm_value *result = node->results[0];
    const bool is_whole = sm_shape_elements(&result->shape) == 6 * 8 * 16;
    c->fills += node->op == SM_OP_COPY && is_whole;
    c->updates += node->op == SM_OP_DYNAMIC_UPDATE && is_whole;
    c->slices += node->op == SM_OP_DYNAMIC_SLICE && !c->plan->memory->storage[result->id].is_cursor;
    return SM_OK;
}

static void expect_copies(const sm_plan *plan, int fills, int slices, int updates)
{
    copies c = {.plan = plan};
    sm_region_walk(plan->graph->body, count_copy, &c, NULL);
    assert_int_equal(c.fills, fills);
    assert_int_equal(c.slices, slices);
    assert_int_equal(c.updates, updates);
}

static void a_scan_copies_nothing_in_either_direction(void **state)
{
    expect_copies(scan(*state, "", 6, SLICE("xs", "i") SINE STACK("i")), 0, 0, 0);
    expect_copies(scan(*state, "", 6, SLICE("xs", "back") SINE STACK("back")), 0, 0, 0);
}

static void a_stack_is_filled_if_its_zeros_are_read_or_left(void **state)
{
    expect_copies(scan(*state, "", 5, SLICE("xs", "i") SINE STACK("i")), 1, 0, 0);
    expect_copies(scan(*state, "", 6, SLICE("ys", "i") SINE STACK("i")), 1, 0, 0);
}

static void a_slice_from_another_trip_is_not_overwritten(void **state)
{
    expect_copies(scan(*state, "", 6, SLICE("ys", "back") SINE STACK("i")), 1, 0, 1);
}

static void a_donated_cache_is_updated_where_it_lies(void **state)
{
    static const char work[] = SLICE("xs", "i") SET_ROW STACK("i");
    const sm_plan *kept = scan(*state, "", 6, work);
    const sm_plan *donated = scan(*state, ", buffer_donor={ (0, {}) }", 6, work);
    expect_copies(kept, 0, 0, 0);
    expect_copies(donated, 0, 0, 0);
    const sm_region *body = donated->graph->body;
    assert_ptr_equal(donated->memory->buffer_of[body->results.at[0]->id],
                     donated->memory->buffer_of[body->parameters.at[0]->id]);
    assert_int_equal(kept->memory->allocations.count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_scan_copies_nothing_in_either_direction),
        arena_test(a_stack_is_filled_if_its_zeros_are_read_or_left),
        arena_test(a_slice_from_another_trip_is_not_overwritten),
        arena_test(a_donated_cache_is_updated_where_it_lies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
