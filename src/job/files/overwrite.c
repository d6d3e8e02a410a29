/* Tells what an existing file is, before it is overwritten. */
#include "job/files/overwrite.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text/json.h"
#include "formats/stablehlo/write/writer.h"
#include "formats/tensor/npy.h"
#include "formats/tensor/safetensors.h"
#include "job/files/destination.h"

enum { HEAD_BYTES = 4096, MAX_JSON_BYTES = 1 << 30 };

/* `key` is at the top level of only that kind of JSON. A file that has `ending` and no known
 * content is taken for a damaged one of that kind. */
static const struct {
    const char *noun, *key, *ending;
} kinds[] = {
    [SM_FILE_UNKNOWN] = {"a file of another kind", NULL, NULL},
    [SM_FILE_NPZ] = {"an .npz file", NULL, ".npz"},
    [SM_FILE_NPY] = {"an .npy file", NULL, ".npy"},
    [SM_FILE_SAFETENSORS] = {"a .safetensors file", NULL, ".safetensors"},
    [SM_FILE_INDEX] = {"an index of tensors", "weight_map", ".safetensors.index.json"},
    [SM_FILE_CHECKPOINT] = {"a checkpoint", NULL, NULL},
    [SM_FILE_DUMP] = {"a dump", NULL, ".txt"},
    [SM_FILE_PLAN] = {"a plan's report", "program", NULL},
    [SM_FILE_PAGE] = {"a plan's page", NULL, NULL},
    [SM_FILE_SPEC] = {"a spec", "dimensions", NULL},
    [SM_FILE_HANDOVER] = {"a partitioned program", NULL, NULL},
    [SM_FILE_STATS] = {"a run's stats", "max_rss_bytes", NULL},
    [SM_FILE_TRACE] = {"a trace", "traceEvents", NULL},
    [SM_FILE_MACHINE] = {"a machine file", "flops_per_second", NULL},
    [SM_FILE_TILES] = {"a list of tiles", "tiles", NULL},
    [SM_FILE_OTHER_JSON] = {"a JSON file of another kind", NULL, NULL},
    [SM_FILE_OTHER_ZIP] = {"an archive of another kind", NULL, NULL},
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static sm_file_kind kind_of_archive(const char *head)
{
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    size_t end = NAME_AT + (unsigned char)head[NAME_LENGTH_AT] +
                 256 * (size_t)(unsigned char)head[NAME_LENGTH_AT + 1];
    bool is_empty = starts_with(head, "PK\5\6");
    return is_empty || (end < HEAD_BYTES && starts_with(head + end - strlen(".npy"), ".npy"))
               ? SM_FILE_NPZ
               : SM_FILE_OTHER_ZIP;
}

static sm_file_kind kind_of_json(sm_arena *arena, const char *path)
{
    sm_bytes text;
    json_t *value;
    sm_error ignored;
    if (sm_read_file(arena, path, &text, &ignored) != SM_OK ||
        sm_json_parse(arena, path, text, &value, &ignored) != SM_OK)
        return SM_FILE_UNKNOWN;
    for (int kind = 0; kind < SM_COUNT(kinds); kind++)
        if (kinds[kind].key && json_object_get(value, kinds[kind].key) &&
            (kind != SM_FILE_PLAN || json_object_get(value, "format_version")))
            return (sm_file_kind)kind;
    return json_is_object(json_object_get(value, "inputs")) ? SM_FILE_SPEC : SM_FILE_OTHER_JSON;
}

/* Traces and reports can be large, so as shardmill writes them they are known by their start. */
static sm_file_kind kind_of(sm_arena *arena, const char *path, const char *head, int64_t size)
{
    if (starts_with(head, SM_NPY_MAGIC))
        return SM_FILE_NPY;
    if (sm_is_safetensors(head))
        return starts_with(head + SM_SAFETENSORS_PREFIX, SM_CHECKPOINT_OPENING)
                   ? SM_FILE_CHECKPOINT
                   : SM_FILE_SAFETENSORS;
    if (starts_with(head, "PK"))
        return kind_of_archive(head);
    if (starts_with(head, "<!DOCTYPE html>") && strstr(head, "<title>shardmill plan</title>"))
        return SM_FILE_PAGE;
    if (starts_with(head, SM_STABLEHLO_OPENING))
        return SM_FILE_HANDOVER;
    if (starts_with(head, "{\"traceEvents\""))
        return SM_FILE_TRACE;
    if (starts_with(head, "{\n  \"format_version\"") && strstr(head, "\n  \"program\":"))
        return SM_FILE_PLAN;
    bool may_be_json = memchr(head, '{', HEAD_BYTES) && size < MAX_JSON_BYTES;
    return may_be_json ? kind_of_json(arena, path) : SM_FILE_UNKNOWN;
}

static sm_status check_kind(sm_arena *arena, const char *path, sm_file_kind kind, int64_t size,
                            sm_error *err)
{
    sm_loc at = {.file = path};
    char head[HEAD_BYTES + 1] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return sm_fail(err, SM_BAD_INPUT, at, "cannot open: %s", strerror(errno));
    bool was_read = read(descriptor, head, HEAD_BYTES) >= 0;
    close(descriptor);
    sm_file_kind found = was_read ? kind_of(arena, path, head, size) : SM_FILE_UNKNOWN;
    bool is_named_so =
        kinds[kind].ending && sm_ends_with(sm_follow_links(arena, path), kinds[kind].ending);
    if (found == kind || (found == SM_FILE_UNKNOWN && is_named_so))
        return SM_OK;
    return sm_fail(err, SM_BAD_INPUT, at,
                   "this is %s, so %s does not replace it; give another name, or remove it",
                   kinds[found].noun, kinds[kind].noun);
}

static bool is_file(const char *path, const struct stat *file)
{
    struct stat facts;
    return path && stat(path, &facts) == 0 && facts.st_dev == file->st_dev &&
           facts.st_ino == file->st_ino;
}

static sm_status check_unread(const char *path, const struct stat *file, sm_file_kind kind,
                              sm_source_files sources, sm_error *err)
{
    bool writes_state = kind >= SM_FILE_NPZ && kind <= SM_FILE_CHECKPOINT;
    for (const sm_source_file *source = sources.at; sources.count-- > 0; source++)
        if (!(writes_state && source->holds_only_state) && is_file(source->path, file))
            return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = path},
                           "this is %s, so it is not overwritten; give another name", source->role);
    return SM_OK;
}

sm_status sm_check_destination(sm_arena *arena, const char *path, sm_file_kind kind,
                               sm_source_files sources, sm_error *err)
{
    struct stat file;
    if (path && !sm_is_standard_output(path) && stat(path, &file) == 0 && S_ISREG(file.st_mode)) {
        SM_TRY(check_unread(path, &file, kind, sources, err));
        sm_arena *scratch = sm_arena_child(arena);
        sm_status status =
            file.st_size ? check_kind(scratch, path, kind, file.st_size, err) : SM_OK;
        sm_arena_destroy(scratch);
        SM_TRY(status);
    }
    return sm_destination_try(arena, path, err);
}

bool sm_is_source_file(const char *path, sm_source_files sources)
{
    struct stat file;
    bool exists = path && stat(path, &file) == 0;
    for (int i = 0; exists && i < sources.count; i++)
        if (is_file(sources.at[i].path, &file))
            return true;
    return false;
}

static bool name_one_file(sm_arena *arena, const char *a, const char *b)
{
    if (sm_is_standard_output(a) || sm_is_standard_output(b))
        return sm_is_standard_output(a) && sm_is_standard_output(b);
    struct stat facts;
    if (!strcmp(a, b) || (stat(a, &facts) == 0 && S_ISREG(facts.st_mode) && is_file(b, &facts)))
        return true;
    a = sm_follow_links(arena, a); /* the file need not exist yet */
    b = sm_follow_links(arena, b);
    return !strcmp(basename(a), basename(b)) && stat(sm_folder_of(arena, a), &facts) == 0 &&
           is_file(sm_folder_of(arena, b), &facts);
}

sm_status sm_destinations_differ(sm_arena *arena, const sm_file_option *all, int count,
                                 sm_error *err)
{
    for (const sm_file_option *a = all; a < all + count; a++)
        for (const sm_file_option *b = a + 1; b < all + count; b++)
            if (a->path && b->path && name_one_file(arena, a->path, b->path))
                return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s and %s both name '%s'", a->option,
                               b->option, b->path);
    return SM_OK;
}
