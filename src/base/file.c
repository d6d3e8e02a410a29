/* Whole files. */
#include "base/file.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Reads to the end, starting with room for `expected` bytes, since a pipe has no size. */
static sm_bytes read_stream(sm_arena *arena, FILE *stream, size_t expected)
{
    size_t capacity = expected + 4096, size = 0;
    char *data = sm_alloc(arena, capacity, 1);
    while ((size += fread(data + size, 1, capacity - size, stream)) == capacity) {
        capacity *= 2;
        data = memcpy(sm_alloc(arena, capacity, 1), data, size);
    }
    return (sm_bytes){data, size};
}

sm_status sm_read_file(sm_arena *arena, const char *path, sm_bytes *out, sm_error *err)
{
    sm_loc at = {.file = path};
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return sm_fail(err, SM_BAD_INPUT, at, "cannot open: %s", strerror(errno));
    struct stat facts = {0};
    bool regular = fstat(fileno(stream), &facts) == 0 && S_ISREG(facts.st_mode);
    *out = read_stream(arena, stream, regular ? (size_t)facts.st_size : 0);
    int cause = ferror(stream) ? errno : 0;
    fclose(stream);
    return cause ? sm_fail(err, SM_BAD_INPUT, at, "cannot read: %s", strerror(cause)) : SM_OK;
}

static bool starts_with(sm_bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && !memcmp(bytes.data, prefix, strlen(prefix));
}

sm_status sm_text_content(sm_bytes bytes, const char *path, sm_bytes *out, sm_error *err)
{
    if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff"))
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = path},
                       "the text is UTF-16; save it as UTF-8");
    *out = starts_with(bytes, "\xef\xbb\xbf") ? (sm_bytes){bytes.data + 3, bytes.size - 3} : bytes;
    return SM_OK;
}
