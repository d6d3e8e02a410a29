/* Tells a program's format from its content, and hands it to that format's reader. */
#include "formats/program.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text/scanner.h"
#include "formats/bytecode/bytecode.h"
#include "formats/hlo/module.h"
#include "formats/stablehlo/reader.h"
#include "formats/tensorflow/reader.h"

#define EXPECTED                                                                                  \
    "a program is StableHLO text or bytecode, HLO text, a serialized HloModuleProto, a GraphDef " \
    "or a "                                                                                       \
    "SavedModel"

typedef struct {
    const char *start, *what;
} signature;

static const signature binary_signatures[] = {
    {"PK\x03\x04", "a zip archive, such as an .npz of tensors"},
    {"PK\x05\x06", "an empty zip archive"},
    {"\x93NUMPY", "a NumPy array"},
    {"\x1f\x8b", "compressed with gzip, and must be unpacked first"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd, and must be unpacked first"},
    {"\xfd\x37zXZ", "compressed with xz, and must be unpacked first"},
    {"\x80\x04\x95", "a Python pickle"},
    {"\x89HDF", "an HDF5 file"},
    {"\177ELF", "an executable"},
};

/* The ways in which StableHLO text can start, each as tokens with spaces between them. */
static const char *const stablehlo_starts[] = {
    "module @",     "module attributes {", "module { }",     "module { func",
    "module { sdy", "module { \"",         "builtin.module", "\"builtin.module\"",
    "func.func",    "\"func.func\"",       "sdy.mesh",       "#loc"};

static const signature text_signatures[] = {
    {"name :", "a protobuf in text form"},
    {"saved_model_schema_version :", "a SavedModel in text form, of which only the .pb is read"},
    {"hlo_module {", "a protobuf in text form"},
    {"{", "JSON or a sharding"},
    {"version https", "a Git LFS pointer to a file that was not fetched"},
    {"<", "HTML or XML"},
    {"import", "Python source"},
    {"from jax", "Python source"},
};

static sm_status refuse(const char *file, const char *what, sm_error *err)
{
    return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = file}, "this seems to be %s; " EXPECTED,
                   what);
}

static bool contains(sm_bytes bytes, const char *text)
{
    return memmem(bytes.data, bytes.size, text, strlen(text)) != NULL;
}

/* Whether the first bytes hold a control character, as a protobuf's tags and lengths soon do and
 * text does not. */
static bool is_binary(sm_bytes bytes)
{
    enum { SAMPLE = 512 };
    for (size_t i = 0; i < bytes.size && i < SAMPLE; i++) {
        unsigned char c = (unsigned char)bytes.data[i];
        if (c < ' ' && (c < '\t' || c > '\r'))
            return true;
    }
    return false;
}

static const char *describe_by_magic(sm_bytes bytes)
{
    for (int i = 0; i < SM_COUNT(binary_signatures); i++) {
        size_t size = strlen(binary_signatures[i].start);
        if (bytes.size >= size && !memcmp(bytes.data, binary_signatures[i].start, size))
            return binary_signatures[i].what;
    }
    return NULL;
}

/* Guesses what binary bytes are, once they have failed to read as an HLO protobuf. */
static const char *describe_binary(sm_bytes bytes)
{
    if (bytes.size > 9 && bytes.data[7] == 0 && bytes.data[8] == '{')
        return "a .safetensors file of tensors";
    if (contains(bytes, "StableHLO_v"))
        return "a serialized jax.export or MLIR bytecode that is cut off or damaged";
    if (contains(bytes, "\x1b[0m"))
        return "text with a terminal's colour codes";
    if (bytes.data[0] != '\n') /* the tag of a protobuf's first field */
        return "binary data of another kind";
    return "a protobuf that is cut off, damaged or no HLO module";
}

static bool starts_with_tokens(sm_scanner s, const char *tokens)
{
    while (*tokens) {
        size_t size = strcspn(tokens, " ");
        if (!sm_scan_accept(&s, sm_copy_text(s.arena, tokens, size)))
            return false;
        tokens += size + (tokens[size] == ' ');
    }
    return true;
}

/* Guesses what kind of text this is, for a message. Returns NULL if it may be HLO. */
static const char *describe_text(sm_arena *arena, sm_bytes text)
{
    sm_scanner s = sm_scan(arena, NULL, text);
    if (sm_scan_at_end(&s))
        return "an empty file";
    for (int i = 0; i < SM_COUNT(text_signatures); i++)
        if (starts_with_tokens(s, text_signatures[i].start))
            return text_signatures[i].what;
    return NULL;
}

static bool is_stablehlo(sm_arena *arena, sm_bytes text)
{
    if (is_binary(text))
        return false;
    sm_scanner s = sm_scan(arena, NULL, text);
    for (int i = 0; i < SM_COUNT(stablehlo_starts); i++)
        if (starts_with_tokens(s, stablehlo_starts[i]))
            return true;
    bool has_alias = sm_scan_peek(&s) == '#' || sm_scan_peek(&s) == '!';
    return has_alias && contains(text, "func.func");
}

/* If a protobuf starts with a string or message that has this tag, moves that field from `bytes` to
 * `payload`. The field may be cut short. */
static bool take_field(sm_bytes *bytes, char tag, sm_bytes *payload)
{
    if (!bytes->size || bytes->data[0] != tag)
        return false;
    size_t at = 1, size = 0;
    for (int shift = 0, more = true; more && at < bytes->size && shift < 35; shift += 7) {
        size |= (size_t)(bytes->data[at] & 0x7f) << shift;
        more = bytes->data[at++] & 0x80;
    }
    *payload = (sm_bytes){bytes->data + at, size < bytes->size - at ? size : bytes->size - at};
    *bytes = (sm_bytes){payload->data + payload->size, bytes->size - at - payload->size};
    return true;
}

/* Whether a protobuf starts as a GraphDef does, with a node. An HLO module starts with its name
 * instead. XLA's dumps wrap a module so that it looks like a node, except that they hold messages
 * where a node has its name or inputs. */
static bool starts_with_node(sm_bytes bytes)
{
    enum { FIRST = 0x0a, SECOND = 0x12, THIRD = 0x1a };
    sm_bytes node, name, op, input, inner;
    if (!take_field(&bytes, FIRST, &node) || !take_field(&node, FIRST, &name) ||
        take_field(&name, FIRST, &inner))
        return false;
    take_field(&node, SECOND, &op);
    return !take_field(&node, THIRD, &input) || !take_field(&input, FIRST, &inner);
}

/* Whether the content is TensorFlow's, and in which form. A SavedModel starts with its version,
 * which is 1. */
static bool is_tensorflow(sm_arena *arena, sm_bytes text, sm_tf_form *form)
{
    if (!is_binary(text)) {
        sm_scanner s = sm_scan(arena, NULL, text);
        s.hash_comments = true;
        *form = SM_TF_TEXT_GRAPH;
        bool named = sm_scan_accept(&s, "node") || sm_scan_accept(&s, "library") ||
                     sm_scan_accept(&s, "versions");
        return named && sm_scan_peek(&s) && strchr("{<:", sm_scan_peek(&s));
    }
    *form = starts_with_node(text) ? SM_TF_BINARY_GRAPH : SM_TF_SAVED_MODEL;
    return *form == SM_TF_BINARY_GRAPH || (text.size >= 3 && !memcmp(text.data, "\x08\x01\x12", 3));
}

static sm_status read_hlo(sm_hlo_module *module, sm_bytes content, sm_error *err)
{
    const char *other = describe_by_magic(content);
    if (other)
        return refuse(module->file, other, err);
    if (is_binary(content)) {
        bool recognised;
        SM_TRY(sm_hlo_read_proto(module, content, &recognised, err));
        return recognised ? SM_OK : refuse(module->file, describe_binary(content), err);
    }
    other = describe_text(module->scratch, content);
    return other ? refuse(module->file, other, err) : sm_hlo_read_text(module, content, err);
}

static sm_status check_options(const char *file, const sm_read_options *options, bool tensorflow,
                               bool stablehlo, sm_error *err)
{
    bool shaped = false;
    for (int i = 0; i < options->feeds.count; i++)
        shaped |= !options->feeds.at[i].from_file;
    const char *cause = NULL;
    if (!tensorflow && (options->fetches.count || options->signature))
        cause = "--fetch and --signature are for TensorFlow's graphs, but this program states its "
                "own results";
    else if (!tensorflow && !stablehlo && shaped)
        cause = "--shape is for TensorFlow and StableHLO, but this program states its own shapes";
    else if (!stablehlo && options->entry)
        cause = "--entry is for StableHLO, which this is not";
    return cause ? sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = file}, "%s", cause) : SM_OK;
}

static sm_status parse(sm_arena *arena, sm_arena *scratch, const char *file, sm_bytes content,
                       const sm_read_options *options, sm_graph **out, sm_error *err)
{
    sm_bytes text;
    sm_tf_form form;
    if (sm_bytecode_find(content, &text)) {
        SM_TRY(sm_stablehlo_read_bytecode(arena, file, text, options, out, err));
        return check_options(file, options, false, true, err);
    }
    SM_TRY(sm_text_content(scratch, content, file, &text, err));
    bool tensorflow = is_tensorflow(scratch, text, &form);
    bool stablehlo = !tensorflow && is_stablehlo(scratch, text);
    if (tensorflow) {
        SM_TRY(sm_tf_read(arena, file, form, text, options, out, err));
    } else if (stablehlo) {
        SM_TRY(sm_stablehlo_read(arena, file, text, options, out, err));
    } else {
        sm_hlo_module module = {.arena = arena, .scratch = scratch, .file = file};
        SM_TRY(read_hlo(&module, text, err));
        SM_TRY(sm_hlo_link(&module, err));
        SM_TRY(sm_hlo_import(&module, out, err));
    }
    return check_options(file, options, tensorflow, stablehlo, err);
}

typedef struct {
    sm_graph *graph;
    bool warned;
} recoder;

static void recode(recoder *r, const sm_origin *origin, const char **name)
{
    const char *text = sm_text_as_utf8(r->graph->arena, *name);
    if (text != *name && !r->warned)
        sm_graph_warn(r->graph, &(sm_origin){.at = origin->at},
                      "names that are not UTF-8 are read as Latin-1, such as '%s'", text);
    r->warned |= text != *name;
    *name = text;
}

/* Casting const away is safe, since the reader has just made the origin. */
static void recode_origin(recoder *r, const sm_origin *origin)
{
    sm_origin *own = (sm_origin *)origin;
    recode(r, origin, &own->name);
    recode(r, origin, &own->scope);
    recode(r, origin, &own->source.file);
}

static sm_status recode_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    recode_origin(context, node->origin);
    return SM_OK;
}

/* Converts the graph's names to UTF-8, which reports, spec files and tensor files use. */
static void recode_names(sm_graph *graph)
{
    recoder r = {graph, false};
    recode(&r, &(sm_origin){.at.file = graph->file}, &graph->name);
    for (int i = 0, inputs = graph->inputs.count; i < inputs + graph->outputs.count; i++) {
        sm_port *port = i < inputs ? &graph->inputs.at[i] : &graph->outputs.at[i - inputs];
        recode(&r, port->origin, &port->name);
        recode_origin(&r, port->origin);
    }
    sm_region_walk(graph->body, recode_node, &r, NULL);
}

sm_status sm_program_parse(sm_arena *arena, const char *file, sm_bytes content,
                           const sm_read_options *options, sm_graph **out, sm_error *err)
{
    sm_arena *scratch = sm_arena_child(arena);
    sm_status status = parse(arena, scratch, file ? sm_format(arena, "%s", file) : NULL, content,
                             options ? options : &(sm_read_options){0}, out, err);
    if (status == SM_OK)
        recode_names(*out);
    sm_arena_destroy(scratch);
    return status;
}

sm_status sm_program_read(sm_arena *arena, const char *path, const sm_read_options *options,
                          sm_graph **out, sm_error *err)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode)) {
        const char *folder = path;
        path =
            sm_format(arena, "%s%ssaved_model.pb", path, path[strlen(path) - 1] == '/' ? "" : "/");
        if (stat(path, &facts) != 0)
            return refuse(folder, "a folder with no saved_model.pb", err);
    }
    sm_arena *scratch = sm_arena_child(arena);
    sm_bytes content;
    sm_status status = sm_read_file(scratch, path, &content, err);
    if (status == SM_OK)
        status = sm_program_parse(arena, path, content, options, out, err);
    sm_arena_destroy(scratch);
    return status;
}
