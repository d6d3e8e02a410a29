/* MLIR bytecode gives the graph that its text does, and damaged bytecode gives a message. */
#include "tests/support/hlo.h"

#include <string.h>

#include "base/text/scanner.h"
#include "base/text/strbuf.h"

#define FOLDER "tests/programs/portable_artifact/"

static sm_error *const err = &fixture_error;

static sm_bytes read_file(sm_arena *arena, const char *path)
{
    sm_bytes bytes;
    assert_done(sm_read_file(arena, path, &bytes, err));
    return bytes;
}

static sm_status parse(sm_arena *arena, sm_bytes bytes)
{
    sm_arena *scratch = sm_arena_child(arena);
    sm_graph *graph;
    sm_status status = sm_program_parse(scratch, "f", bytes, NULL, &graph, err);
    sm_arena_destroy(scratch);
    return status;
}

static sm_status describe_node(void *context, sm_node *node, sm_error *error)
{
    (void)error;
    const sm_origin *origin = node->origin;
    sm_strbuf_print(context, "%s %s %s:%d", sm_op_name(node->op),
                    origin->scope ? origin->scope : "",
                    origin->source.file ? origin->source.file : "", origin->source.line);
    for (int i = 0; i < node->result_count; i++)
        sm_strbuf_print(context, " %s%s", sm_shape_text(&node->results[i]->shape).text,
                        node->results[i]->sharding ? " sharded" : "");
    sm_strbuf_print(context, "\n");
    return SM_OK;
}

static const char *describe(sm_arena *arena, const char *path)
{
    sm_graph *graph;
    sm_strbuf text = {.arena = arena};
    assert_done(sm_program_read(arena, path, NULL, &graph, err));
    for (int i = 0; i < graph->inputs.count; i++)
        sm_strbuf_print(&text, "%s\n", graph->inputs.at[i].name);
    sm_region_walk(graph->body, describe_node, &text, NULL);
    return text.data;
}

static void each_form_gives_the_same_ops_names_and_source_lines(void **state)
{
    const char *text = describe(*state, FOLDER "module.mlir");
    assert_holds(text, "x\nw\nrows\n");
    assert_holds(text, "export.py:26");
    assert_string_equal(describe(*state, FOLDER "program.mlirbc"), text);
    assert_string_equal(describe(*state, FOLDER "program.jaxexport"), text);
}

static void a_composite_of_chlo_keeps_its_own_kernel(void **state)
{
    const char *text = describe(*state, FOLDER "program.mlirbc");
    assert_holds(text, "\ntopk ");
    assert_holds(text, "\nerf ");
}

static sm_bytes replaced(sm_arena *arena, sm_bytes bytes, const char *old, const char *new)
{
    char *copy = SM_COPY(arena, bytes.data, bytes.size);
    char *found = memmem(copy, bytes.size, old, strlen(old));
    assert_non_null(found);
    for (size_t i = 0; new[i]; i++)
        found[i] = new[i];
    return (sm_bytes){copy, bytes.size};
}

static void what_is_too_new_is_refused_by_name(void **state)
{
    sm_bytes good = read_file(*state, FOLDER "program.mlirbc");
    assert_refused(parse(*state, replaced(*state, good, "_v1.", "_v2.")), "of StableHLO 2.");
    assert_refused(parse(*state, replaced(*state, good, "R\r", "R\x0f")), "of version 7");
    assert_refused(parse(*state, replaced(*state, good, "vhlo", "tosa")), "dialect 'tosa'");
    assert_refused(parse(*state, replaced(*state, good, "sort_v1", "sift_v1")),
                   "f: the op 'stablehlo.sift' is unknown");
    assert_refused(parse(*state, replaced(*state, good, "sort_v1", "sort_v7")), "'sort_v7'");
}

static void a_file_that_is_cut_off_is_refused(void **state)
{
    sm_bytes good = read_file(*state, FOLDER "program.mlirbc");
    for (size_t size = 5; size < good.size; size += 7)
        assert_refused(parse(*state, (sm_bytes){SM_COPY(*state, good.data, size), size}),
                       "cut off");
}

static void a_changed_byte_is_read_or_refused(void **state)
{
    sm_bytes good = read_file(*state, FOLDER "program.jaxexport");
    char *copy = SM_COPY(*state, good.data, good.size);
    uint64_t seed = 1;
    for (int round = fixture_rounds(600); round > 0; round--) {
        int64_t at = fixture_draw(&seed, (int64_t)good.size);
        copy[at] = (char)fixture_draw(&seed, 256);
        assert_in_range(parse(*state, (sm_bytes){copy, good.size}), SM_OK, SM_UNSUPPORTED);
        copy[at] = good.data[at];
    }
}

static void append_section(sm_strbuf *file, char id, const sm_strbuf *content)
{
    char header[] = {id, (char)(content->size << 2 | 2), (char)(content->size >> 6)};
    sm_strbuf_append(file, header, sizeof header);
    sm_strbuf_append(file, content->data, content->size);
}

/* A module whose attributes are array 0. Array i holds array i + step twice, but the last of all is
 * empty. A number n below 128 is written as 2n + 1. */
static sm_bytes nested_arrays(sm_arena *arena, int count, int step)
{
    sm_strbuf file = {.arena = arena}, strings = file, dialects = file, arrays = file, sizes = file,
              ops = file;
    sm_strbuf_append(&file, "ML\xefR\r", 6);
    sm_strbuf_append(&strings, "\5\17\21builtin\0module", 18);
    sm_strbuf_print(&dialects, "\3\1\3\1\3\7");
    sm_strbuf_print(&sizes, "%c\1\1%c", 2 * count + 1, 2 * count + 1);
    for (int i = 0; i < count; i++) {
        int item = 2 * (i + step) + 1;
        sm_strbuf_print(&arrays, "\1%c%c%c", i + 1 < count ? 5 : 1, item, item);
        sm_strbuf_print(&sizes, "\23");
    }
    sm_strbuf_print(&ops, "\5\1\1\1\1");
    const sm_strbuf *sections[] = {&strings, &dialects, &arrays, &sizes, &ops};
    for (int id = 0; id < SM_COUNT(sections); id++)
        append_section(&file, (char)id, sections[id]);
    return (sm_bytes){file.data, file.size};
}

static void attributes_that_refer_to_each_other_meet_a_limit(void **state)
{
    assert_refused(parse(*state, nested_arrays(*state, 2, 0)), "nest more than 200 deep");
    assert_refused(parse(*state, nested_arrays(*state, 60, 1)), "bytes of text");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(each_form_gives_the_same_ops_names_and_source_lines),
        arena_test(a_composite_of_chlo_keeps_its_own_kernel),
        arena_test(what_is_too_new_is_refused_by_name),
        arena_test(a_file_that_is_cut_off_is_refused),
        arena_test(a_changed_byte_is_read_or_refused),
        arena_test(attributes_that_refer_to_each_other_meet_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
