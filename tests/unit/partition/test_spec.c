/* Spec files. */
#include "tests/support/hlo.h"

#include "base/text/scanner.h"
#include "partition/prepare/spec.h"

#define MESH "\"mesh\": {\"data\": 2, \"model\": 2}, "

static const char program[] =
    "less { a = f32[] parameter(0) b = f32[] parameter(1) r = compare(a, b), direction=LT }\n"
    "ENTRY e {\n"
    " x = f32[4,4] parameter(0), sharding={maximal device=0}\n"
    " u = f32[4,4] parameter(1), metadata={op_name=\"p['mlp']['up']\"}\n"
    " d = f32[4] parameter(2), metadata={op_name=\"p['mlp']['down']\"}\n"
    " low = f32[] constant(0)\n"
    " clamp.7 = clamp(low, x, u), metadata={op_name=\"jit(f)/mlp/clip\"}\n"
    " sort.8 = sort(clamp.7), dimensions={1}, to_apply=less\n"
    " r = tuple(sort.8, d) }";

static sm_status try_spec(sm_graph *graph, const char *spec)
{
    return sm_spec_apply(graph, "spec.json", sm_bytes_of(spec), &fixture_error);
}

static const char *applied(sm_arena *arena, const char *spec)
{
    sm_graph *graph = hlo_graph(arena, program);
    assert_done(try_spec(graph, spec));
    return hlo_listing(arena, graph);
}

static void ports_are_chosen_by_position_name_or_pattern(void **state)
{
    const char *listing = applied(
        *state, "\xef\xbb\xbf{" MESH "\"inputs\": {\"0\": \"{replicated}\",\r\n"
                "\"p.mlp.up\": [null, [\"model\", \"data\", \"?\"]], \"*down\": [\"data\"]},"
                "\"outputs\": {\"1\": {\"type\": \"MAXIMAL\", "
                "\"tileAssignmentDevices\": [3]}}}");
    assert_holds(listing, "{replicated}  # x");
    assert_holds(listing, "[{}, {\"model\", \"data\", ?}]  # p['mlp']['up']");
    assert_holds(listing, "[{\"data\"}]  # p['mlp']['down']");
    assert_holds(listing, "output %2 {maximal device=3}");
}

static void the_most_specific_key_wins_in_any_order(void **state)
{
    const char *listing = applied(
        *state, "{" MESH "\"inputs\": {\"*up\": [\"model\"], \"*\": [\"data\"], \"x\": null}}");
    assert_holds(listing, "f32[4,4]  # x");
    assert_holds(listing, "[{\"model\"}, {}]  # p['mlp']['up']");
    assert_holds(listing, "[{\"data\"}]  # p['mlp']['down']");
}

static void a_star_matches_ports_with_no_name(void **state)
{
    const char *listing = applied(*state, "{\"outputs\": {\"*\": \"{maximal device=1}\"}}");
    assert_holds(listing, "output %2 {maximal device=1}");
}

static void an_op_is_annotated_but_not_its_helpers(void **state)
{
    static const char *const keys[] = {"clamp.7", "*mlp/clip"};
    for (int i = 0; i < SM_COUNT(keys); i++) {
        const char *listing =
            applied(*state, sm_format(*state, "{" MESH "\"ops\": {\"%s\": [\"data\"]}}", keys[i]));
        assert_holds(listing, "[{\"data\"}, {}] = clamp(");
        assert_holds(listing, "f32[4,4] = broadcast(");
    }
}

static void host_marks_and_the_mesh_reach_the_graph(void **state)
{
    sm_graph *graph = hlo_graph(*state, program);
    assert_done(try_spec(graph, "{" MESH "\"host\": [\"sort.*\"]}"));
    const sm_node *sort = graph->body->results.at[0]->node;
    assert_true(sort->origin->on_host);
    assert_false(sort->operands[0]->node->origin->on_host);
    assert_int_equal(graph->partition_count, 4);
}

static void the_programs_mesh_serves_if_the_spec_has_none(void **state)
{
    sm_graph *graph =
        hlo_graph(*state, "e { x = f32[4,4] parameter(0), sharding={mesh['i'=2], [{'i'}, {}]} }");
    assert_done(try_spec(graph, "{\"outputs\": {\"0\": [null, \"i\"]}}"));
    assert_holds(hlo_listing(*state, graph), "output %0 [{}, {\"i\"}]");
}

static void mistakes_are_explained(void **state)
{
    static const struct {
        const char *spec, *message;
    } mistakes[] = {
        {"{\n\"inputs\": }", "spec.json:2:11: bad JSON"},
        {"[]", "a JSON object"},
        {"{\"input\": {}}", "unknown key \"input\""},
        {"{\"mesh\": {\"x\": 0}}", "cannot have size 0"},
        {"{\"mesh\": {\"x\": \"2\"}}", "a whole number"},
        {"{\"inputs\": {\"3\": []}}", "\"3\" matches no input; the program has 3: input x, "},
        {"{\"ops\": {\"dot*\": []}}", "\"dot*\" matches no op"},
        {"{\"host\": [\"dot*\"]}", "\"dot*\" matches no op"},
        {"{\"host\": \"sort.8\"}", "should read like"},
        {"{\"inputs\": {\"x\": [\"data\"]}}", "needs a \"mesh\""},
        {"{\"inputs\": {\"x\": 2}}", "a sharding is"},
        {"{\"inputs\": {\"0\": [], \"x\": \"{manual}\"}}", "\"0\" and \"x\" disagree"},
        {"{\"inputs\": {\"2\": \"{devices=[2,1]0,1}\"}}", "rank 2, but this one has rank 1"},
        {"{" MESH "\"inputs\": {\"x\": [\"date\"]}}", "no axis \"date\""},
        {"{" MESH "\"inputs\": {\"x\": [\"data\", \"data\"]}}", "used twice"},
        {"{" MESH "\"inputs\": {\"*down\": [null, \"data\"]}}",
         "\"*down\", for input p['mlp']['down']: the list has 2 entries"},
        {"{\"dimensions\": {\"data\": [\"x:0\"]}}", "needs a \"mesh\""},
        {"{" MESH "\"dimensions\": {\"date\": [\"x:0\"]}}", "no axis \"date\""},
        {"{" MESH "\"dimensions\": {\"data\": \"x:0\"}}", "should read like"},
        {"{" MESH "\"dimensions\": {\"data\": [\"x\"]}}", "a name and a dimension"},
        {"{" MESH "\"dimensions\": {\"data\": [\"x:2\"]}}", "\"x\" has no dimension 2"},
        {"{" MESH "\"dimensions\": {\"data\": [\"x:0 unless y:0\"]}}", "\"y\" matches no input"},
        {"{\"ignore_annotations\": 1}", "true or false"},
    };
    for (int i = 0; i < SM_COUNT(mistakes); i++)
        assert_refused(try_spec(hlo_graph(*state, program), mistakes[i].spec), mistakes[i].message);

    sm_graph *twins = hlo_graph(*state, "e { a.1 = f32[] parameter(0) a.2 = f32[] parameter(1) }");
    assert_refused(try_spec(twins, "{\"inputs\": {\"a\": []}}"), "could be position 0 or 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(ports_are_chosen_by_position_name_or_pattern),
        arena_test(the_most_specific_key_wins_in_any_order),
        arena_test(a_star_matches_ports_with_no_name),
        arena_test(an_op_is_annotated_but_not_its_helpers),
        arena_test(host_marks_and_the_mesh_reach_the_graph),
        arena_test(the_programs_mesh_serves_if_the_spec_has_none),
        arena_test(mistakes_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
