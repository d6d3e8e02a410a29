/* Opens a tensor file and lists what it holds. */
#include "formats/tensor/tensor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "formats/tensor/match.h"
#include "formats/tensor/npy.h"
#include "formats/tensor/safetensors.h"

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

static void close_archive(void *archive)
{
    zip_discard(archive);
}

/* The name less ".npy", or NULL if it does not end so. */
static const char *npy_stem(sm_arena *arena, const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && !strcmp(dot, ".npy") ? sm_copy_text(arena, name, (size_t)(dot - name)) : NULL;
}

static sm_status refuse_archive(const char *path, int code, sm_error *err)
{
    sm_loc at = {.file = path};
    if (code == ZIP_ER_NOZIP)
        return sm_fail(err, SM_BAD_INPUT, at, "the archive is cut off: it has no directory");
    zip_error_t cause;
    zip_error_init_with_code(&cause, code);
    sm_error_set(err, SM_BAD_INPUT, at, "cannot read the archive: %s", zip_error_strerror(&cause));
    zip_error_fini(&cause);
    return SM_BAD_INPUT;
}

static sm_status add_member(sm_arena *arena, const char *path, zip_t *archive, int64_t index,
                            sm_tensors *list, sm_error *err)
{
    zip_stat_t facts;
    if (zip_stat_index(archive, (zip_uint64_t)index, 0, &facts) != 0)
        return refuse_archive(path, zip_error_code_zip(zip_get_error(archive)), err);
    const char *stem = npy_stem(arena, facts.name);
    sm_tensor tensor = {.name = stem ? stem : sm_format(arena, "%s", facts.name),
                        .archive = archive,
                        .member = index,
                        .compressed = facts.comp_method != ZIP_CM_STORE,
                        .size = (int64_t)(facts.size & INT64_MAX),
                        .crc = facts.crc};
    tensor.place = sm_format(arena, "%s: %s", path, tensor.name);
    if (stem)
        SM_TRY(sm_npy_read_header(arena, &tensor, err));
    else
        tensor.flaw = "this is no NumPy array";
    SM_PUSH(arena, *list, tensor);
    return SM_OK;
}

static sm_status open_npz(sm_arena *arena, const char *path, sm_tensors *list, sm_error *err)
{
    int code;
    zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
    if (!archive)
        return refuse_archive(path, code, err);
    sm_arena_defer(arena, close_archive, archive);
    for (int64_t i = 0; i < zip_get_num_entries(archive, 0); i++)
        SM_TRY(add_member(arena, path, archive, i, list, err));
    return SM_OK;
}

sm_status sm_tensor_open_plain(sm_arena *arena, const char *path, sm_tensor *out, sm_error *err)
{
    sm_loc at = {.file = path};
    int *descriptor = SM_NEW(arena, int, 1);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* not to wait on a pipe */
    if (*descriptor < 0)
        return sm_fail(err, SM_BAD_INPUT, at, "cannot open: %s", strerror(errno));
    sm_arena_defer(arena, close_descriptor, descriptor);
    struct stat facts;
    if (fstat(*descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
        return sm_fail(err, SM_BAD_INPUT, at,
                       "tensors must come from a regular file, not from a folder, pipe or device");
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    const char *stem = npy_stem(arena, base);
    *out = (sm_tensor){.name = stem ? stem : base,
                       .place = path,
                       .descriptor = *descriptor,
                       .size = facts.st_size};
    return SM_OK;
}

/* The bytes that are skipped are blanks, those of byte-order marks, and the zeros of UTF-16. */
static bool starts_json(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size && strchr(" \t\r\n\xef\xbb\xbf\xfe\xff", text[at]))
        at++;
    return at < size && text[at] == '{';
}

sm_status sm_tensor_file_open(sm_arena *arena, const char *path, const char *name, sm_tensors *list,
                              sm_error *err)
{
    sm_loc at = {.file = path};
    sm_tensor file;
    SM_TRY(sm_tensor_open_plain(arena, path, &file, err));
    char start[256] = "";
    if (pread(file.descriptor, start, sizeof start - 1, 0) < 0)
        return sm_fail(err, SM_BAD_INPUT, at, "cannot read: %s", strerror(errno));

    if (!strncmp(start, SM_NPY_MAGIC, strlen(SM_NPY_MAGIC))) {
        file.name = name ? name : file.name;
        SM_TRY(sm_npy_read_header(arena, &file, err));
        SM_PUSH(arena, *list, file);
        return SM_OK;
    }
    bool is_safetensors = sm_is_safetensors(start), is_archive = !strncmp(start, "PK", 2);
    if (!is_safetensors && !is_archive && !starts_json(start, sizeof start))
        return sm_fail(err, SM_BAD_INPUT, at,
                       "%s; tensors come in .npz, .npy or .safetensors files",
                       file.size ? "this is no tensor file" : "the file is empty");
    if (name && sm_position_in_name(name) >= 0)
        return sm_fail(err, SM_BAD_INPUT, at,
                       "this file names its own tensors, so it cannot stand for one position");
    int first = list->count;
    if (is_safetensors)
        SM_TRY(sm_safetensors_open(arena, path, list, &(sm_safetensors_notes){0}, err));
    else
        SM_TRY((is_archive ? open_npz : sm_safetensors_open_index)(arena, path, list, err));
    for (int i = first; name && i < list->count; i++)
        list->at[i].name = sm_format(arena, "%s.%s", name, list->at[i].name);
    return SM_OK;
}
