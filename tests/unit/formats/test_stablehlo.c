/* The StableHLO reader. */
#include "tests/support/hlo.h"

#include <string.h>

#include "base/text/scanner.h"
#include "base/text/strbuf.h"
#include "ir/builder.h"

static sm_error *const err = &fixture_error;

static const char *sampler(sm_arena *arena, bool generic)
{
    sm_bytes content;
    assert_done(sm_read_file(arena,
                             generic ? "tests/data/stablehlo/sampler.generic.mlir"
                                     : "tests/data/stablehlo/sampler.mlir",
                             &content, err));
    return content.data;
}

static char *listing(sm_arena *arena, const char *text)
{
    return hlo_listing(arena, hlo_graph(arena, text));
}

/* Without the names, which differ between forms. */
static const char *bare_listing(sm_arena *arena, const char *text)
{
    sm_strbuf bare = {.arena = arena};
    char *rest = listing(arena, text);
    for (const char *line; (line = strsep(&rest, "\n"));)
        sm_strbuf_print(&bare, "%.*s\n", (int)strcspn(line, "#"), line);
    return bare.data;
}

/* A program whose third line is `line`. */
static const char *around(sm_arena *arena, const char *line)
{
    return sm_format(arena,
                     "sdy.mesh @m = <[\"a\"=2, \"b\"=2]>\nfunc.func @main(%%x: tensor<2xf32>) {\n"
                     "%s\nreturn }",
                     line);
}

static void the_pretty_form_is_read(void **state)
{
    static const char *const expected[] = {
        "[{\"x\"}, {?}] donated  # p['m']",
        "{maximal device=1} in_host_memory  # image",
        "f32[] = constant(-inf)",
        "s4[3] = constant(-8, 7, -1)",
        "f16[2] = constant(1, -2)",
        "constant(1-2i, 0.5+3i)",
        "constant(18446744073709551615)",
        "pad_low=1,0 pad_high=0,-1 pad_interior=2,0",
        "starts=1,0 limits=4,6 strides=2,1",
        "lhs_contracting=1 rhs_contracting=1 precision=2  # dot_general.2",
        "bf16[4,6] = convert(%0)",
        "lhs_contracting=1 rhs_contracting=0  # dot.4",
        "strides=2,1 pad_low=0,2 pad_high=1,0",
        "window_reversal=0,1 input_dims=0,3,1,2 kernel_dims=0,3,2,1 output_dims=0,1,2,3",
        "direction=5 total_order=1",
        "exponent_bits=5 mantissa_bits=10 on_host",
        "k=2 largest=1",
        "dimensions=0  # add.13",
        "window_dims=1 collapsed_dims=0 index_map=0 index_vector_dim=1",
        "dimensions=0 reducer=maximum",
        "sort(%0) dimension=1",
        "while(%13, %0)",
        "# tanh.0 (model.py:12)",
        "batch_rank=1 target=kernel",
        "[{\"x\", ?}p1, {}] = sharding(",
        "[{}, {\"y\"}] manual={\"x\"} = sharding(",
        "groups=3,1,2,0 group_size=2 group_mode=3",
        "[{}, {\"y\"}]  # result['loss']",
    };
    const char *text = listing(*state, sampler(*state, false));
    for (int i = 0; i < SM_COUNT(expected); i++)
        assert_holds(text, expected[i]);
}

static void both_forms_give_one_graph(void **state)
{
    assert_string_equal(bare_listing(*state, sampler(*state, true)),
                        bare_listing(*state, sampler(*state, false)));
}

static void what_listings_leave_out_is_kept(void **state)
{
    const sm_graph *graph = hlo_graph(*state, sampler(*state, false));
    assert_true(graph->partition_count == 4 && graph->inputs.count == 3);
    const sm_value *constrained = graph->body->results.at[0];
    while (constrained->node->op != SM_OP_TO_LOCAL)
        constrained = constrained->node->operands[0];
    constrained = constrained->node->operands[0];
    assert_true(constrained->sharding->in_group && constrained->sharding->group == 7);

    const sm_node *call = constrained->node->operands[0]->node;
    assert_string_equal(call->config.data, "{mode = 86 : ui8}");
    const sm_node *loop = call->operands[0]->node->operands[0]->node;
    assert_string_equal(loop->regions[1]->results.at[1]->node->origin->scope, "jit(f)/mlp/tanh");
}

static void rarer_spellings_are_read(void **state)
{
    static const struct {
        const char *line, *expected;
    } cases[] = {
        {"%0 = stablehlo.constant dense<\"0x0502\"> : tensor<10xi1>", "(1, 0, 1, 0, 0, 0, 0, 0"},
        {"%0 = stablehlo.constant dense<\"0x0F01\"> : tensor<2xi4>", "constant(-1, 1)"},
        {"%c = arith.constant dense<1.0> : tensor<f32> "
         "%0 = chlo.broadcast_compare %x, %c {comparison_direction = #chlo<comparison_direction "
         "LT>}"
         " : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>",
         "pred[2] = compare(%2, %3) direction=2"},
        {"%0:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 1 : i64}} : "
         "(tensor<2xf32>) -> (tensor<1xf32>, tensor<1xi32>)",
         "topk(%0) k=1 largest=1"},
        {"%0 = stablehlo.custom_call @Sharding(%x) {backend_config = \"\", mhlo.sharding = "
         "\"\\08\\03\\1A\\01\\02\\22\\02\\01\\00\"} : (tensor<2xf32>) -> tensor<2xf32>",
         "{devices=[2]1,0} = sharding(%0)"},
        {"%0 = stablehlo.abs %x : tensor<2xf32> "
         "%1 = sdy.sharding_constraint %0 <@m, [{\"b\"}]> : tensor<2xf32>",
         "[{\"b\"}] = abs(%0)"},
        {"%0 = sdy.all_slice [{\"a\"}] %x out_sharding=<@m, [{\"a\"}]> : tensor<2xf32>",
         "[{\"a\"}] = sharding(%0)"},
        {"%0 = sdy.named_computation<\"f\">(%x) out_shardings=[<@m, [{\"a\"}]>] "
         "(%y: tensor<2xf32>) { sdy.return %y : tensor<2xf32> } : (tensor<2xf32>) -> tensor<2xf32>",
         "[{\"a\"}] = sharding(%0)"},
        {"%0 = \"stablehlo.collective_broadcast\"(%x) {replica_groups = "
         "#stablehlo.replica_group_mesh_axes<mesh = @m, axes = [#stablehlo.axis_ref<name = \"a\">]>"
         "} : (tensor<2xf32>) -> tensor<2xf32>",
         "groups=0,2,1,3 group_size=2"},
        {"%c = stablehlo.constant dense<1> : tensor<1xi32> "
         "%d = stablehlo.constant dense<[2]> : tensor<1xi32> "
         "%0 = stablehlo.real_dynamic_slice %x, %c, %d, %c : "
         "(tensor<2xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<1xf32>",
         "slice(%0) starts=1 limits=2 strides=1"},
        {"%p = stablehlo.constant dense<true> : tensor<i1> %0 = \"stablehlo.if\"(%p) ("
         "{ stablehlo.return %x : tensor<2xf32> }, "
         "{ %n = stablehlo.negate %x : tensor<2xf32> stablehlo.return %n : tensor<2xf32> }"
         ") : (tensor<i1>) -> tensor<2xf32>",
         "return %3\n  }\n  () {\n    return %0"},
        {"%z = stablehlo.constant dense<0.0> : tensor<f32> "
         "%0:2 = chlo.scan(%x) inits (%z) dimension=0 attributes {is_reverse = true} {"
         "^bb0(%a: tensor<f32>, %b: tensor<f32>): %s = stablehlo.add %a, %b : tensor<f32> "
         "stablehlo.return %s, %s : tensor<f32>, tensor<f32> "
         "} : (tensor<2xf32>, tensor<f32>) -> (tensor<2xf32>, tensor<f32>)",
         "reversed=1"},
    };
    for (int i = 0; i < SM_COUNT(cases); i++)
        assert_holds(listing(*state, around(*state, cases[i].line)), cases[i].expected);
}

static void aliases_and_resources_are_followed(void **state)
{
    const sm_graph *graph = hlo_graph(
        *state, "!t = tensor<2xi16>\n#kept = dense_resource<weights> : !t\n"
                "func.func @forward() -> (!t, !t) {"
                " %0 = \"stablehlo.constant\"() {value = #kept} : () -> !t"
                " %1 = stablehlo.constant dense_resource<__elided__> : !t"
                " return %0, %1 : !t, !t }\n"
                "{-# dialect_resources: { builtin: { weights: \"0x020000000300FFFF\" } } #-}");
    assert_memory_equal(graph->body->results.at[0]->node->literal, ((int16_t[]){3, -1}), 4);
    assert_null(graph->body->results.at[1]->node->literal);
}

static void line_endings_and_marks_change_nothing(void **state)
{
    sm_strbuf saved = {.arena = *state};
    sm_strbuf_print(&saved, "\xef\xbb\xbf");
    for (const char *c = sampler(*state, false); *c; c++)
        sm_strbuf_print(&saved, "%s%c", *c == '\n' ? " \t\r" : "", *c);
    assert_string_equal(listing(*state, saved.data), listing(*state, sampler(*state, false)));
}

static void mistakes_are_placed_and_explained(void **state)
{
    static const struct {
        const char *line, *message;
    } mistakes[] = {
        {"%0 = stablehlo.add %x, %y : tensor<2xf32>", "f:3:24: %y is not defined"},
        {"%0 = stablehlo.abs %x#1 : tensor<2xf32>", "f:3:20: %x has no result 1"},
        {"%x = stablehlo.abs %x : tensor<2xf32>", "f:3:1: %x is defined twice"},
        {"%0 = stablehlo.frob %x : tensor<2xf32>", "f:3:6: the op 'stablehlo.frob' is unknown"},
        {"%0 = stablehlo.abs %x", "f:4:1: expected ':' and the types"},
        {"%0 = stablehlo.abs %x : tensor<2xf31>", "f:3:34: the element type f31"},
        {"%0 = stablehlo.abs %x : tensor<3xf32>", "f:3:1: abs.0: abs gives f32[2] here"},
        {"%0 = stablehlo.abs %x : tensor<*xf32>", "f:3:32: the tensor has no rank"},
        {"%0 = stablehlo.reverse %x, dim = [0] : tensor<2xf32>", "f:3:28: expected 'dims'"},
        {"%0 = stablehlo.compare XX, %x, %x : tensor<2xi1>", "f:3:24: expected EQ, NE, LT"},
        {"%0 = \"stablehlo.compare\"(%x, %x) : () -> tensor<2xi1>", "comparison_direction"},
        {"%0 = stablehlo.constant dense<[1, 2, 3]> : tensor<2xi8>", "needs 2 entries"},
        {"%0 = stablehlo.constant dense<\"0x010203\"> : tensor<2xi8>", "needs 2 bytes"},
        {"%0 = stablehlo.constant dense<0x1FFFF> : tensor<f16>", "a value of type f16"},
        {"%0 = chlo.erfc %x, %x : tensor<2xf32>", "erfc needs 1 operand, but has 2"},
        {"call @g() : () -> ()", "f:3:6: the file has no function @g"},
        {"call @main(%x) : (tensor<2xf32>) -> ()", "recursive"},
        {"%0 = stablehlo.abs %x : tensor<2xf32> loc(#loc9)", "#loc9 is not defined"},
        {"%0 = sdy.reshard %x <@m, [{\"c\"}]> : tensor<2xf32>", "f:3:28: bad sharding"},
        {"return", "f:3:1: return cannot stand here"},
    };
    for (int i = 0; i < SM_COUNT(mistakes); i++)
        assert_refused(hlo_try(*state, around(*state, mistakes[i].line)), mistakes[i].message);
}

static void other_exports_are_refused_with_a_remedy(void **state)
{
    assert_refused(hlo_try(*state, "func.func @main(%p: tensor<i32> {jax.global_constant = "
                                   "\"_platform_index\"}) { return }"),
                   "platforms=[\"cpu\"]");
    assert_refused(hlo_try(*state, "ML\xefR\1"), "save the program as text");
    assert_refused(hlo_try(*state, "\4\1ML\xefR\rStableHLO_v1"),
                   "jax.export or MLIR bytecode that is cut off");
    assert_refused(hlo_try(*state, "module { }"), "needs a function @main");
}

static void runaway_nesting_is_refused(void **state)
{
    sm_strbuf modules = {.arena = *state}, calls = {.arena = *state};
    for (int i = 0; i < 300; i++) {
        sm_strbuf_print(&modules, "module @m {");
        sm_strbuf_print(&calls, "func.func private @f%d() { call @f%d() : () -> () return }", i,
                        i + 1);
    }
    sm_strbuf_print(&calls, "func.func @main() { call @f0() : () -> () return }");
    assert_refused(hlo_try(*state, modules.data), "regions nest more");
    assert_refused(hlo_try(*state, calls.data), "calls and regions nest more");
    assert_refused(hlo_try(*state, "!t = tuple<!t> func.func @main(%x: !t) { return }"),
                   "aliases nest more");
    assert_refused(
        hlo_try(*state, "#loc = loc(#loc) func.func @main(%x: tensor<i1> loc(#loc)) { return }"),
        "refers to itself");
}

/* Either a sound graph, or a refusal that names the file. */
static void damaged_files_do_no_harm(void **state)
{
    static const char replacements[] = "0129-%#@<>{}[](),:=\"x ";
    uint64_t seed = 0;
    const char *const forms[] = {sampler(*state, false), sampler(*state, true)};
    for (int round = fixture_rounds(3000); round > 0; round--) {
        sm_arena *arena = sm_arena_child(*state);
        char *text = sm_format(arena, "%s", forms[round % 2]);
        char *at = text + fixture_draw(&seed, (int64_t)strlen(text));
        const char *later = at + fixture_draw(&seed, sm_min(40, (int64_t)strlen(at)));
        if (round % 16 < 2)
            *at = 0;
        else if (round % 16 < 8)
            memmove(at, later, strlen(later) + 1);
        else
            *at = replacements[fixture_draw(&seed, sizeof replacements - 1)];
        sm_graph *graph;
        sm_status status = sm_program_parse(arena, "f", sm_bytes_of(text), NULL, &graph, err);
        if (status == SM_OK) {
            assert_done(sm_verify(graph, err));
        } else {
            assert_refused(status, "");
            assert_memory_equal(err->text, "f:", 2);
        }
        sm_arena_destroy(arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(the_pretty_form_is_read),
        arena_test(both_forms_give_one_graph),
        arena_test(what_listings_leave_out_is_kept),
        arena_test(rarer_spellings_are_read),
        arena_test(aliases_and_resources_are_followed),
        arena_test(line_endings_and_marks_change_nothing),
        arena_test(mistakes_are_placed_and_explained),
        arena_test(other_exports_are_refused_with_a_remedy),
        arena_test(runaway_nesting_is_refused),
        arena_test(damaged_files_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
