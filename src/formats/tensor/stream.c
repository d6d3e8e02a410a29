/* Reads bytes from a plain file or, through libzip, from a member of an archive. */
#include "formats/tensor/stream.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

static sm_status unreadable(const sm_tensor *tensor, const char *cause, sm_error *err)
{
    return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = tensor->place}, "cannot read: %s", cause);
}

static sm_status read_failed(const sm_tensor_stream *stream, sm_error *err)
{
    if (!stream->member)
        return unreadable(stream->tensor, strerror(errno), err);
    if (zip_error_code_zip(zip_file_get_error(stream->member)) == ZIP_ER_READ)
        return unreadable(stream->tensor, zip_file_strerror(stream->member), err);
    return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = stream->tensor->place},
                   "the data is damaged (%s)", zip_file_strerror(stream->member));
}

static void close_member(void *member)
{
    zip_fclose(member);
}

sm_status sm_tensor_stream_open(sm_arena *arena, const sm_tensor *tensor, sm_tensor_stream *out,
                                sm_error *err)
{
    *out = (sm_tensor_stream){.tensor = tensor};
    if (!tensor->archive)
        return SM_OK;
    out->member = zip_fopen_index(tensor->archive, (zip_uint64_t)tensor->member, 0);
    if (!out->member)
        return unreadable(tensor, zip_strerror(tensor->archive), err);
    sm_arena_defer(arena, close_member, out->member);
    return SM_OK;
}

sm_status sm_tensor_stream_read(sm_tensor_stream *stream, int64_t offset, void *bytes, int64_t size,
                                sm_error *err)
{
    while (stream->tensor->compressed && stream->position < offset) {
        char skipped[1 << 14];
        SM_TRY(sm_tensor_stream_read(stream, stream->position, skipped,
                                     sm_min(offset - stream->position, sizeof skipped), err));
    }
    if (stream->member && offset != stream->position &&
        zip_fseek(stream->member, offset, SEEK_SET) != 0)
        return read_failed(stream, err);
    for (stream->position = offset; stream->position < offset + size;) {
        char *rest = (char *)bytes + (stream->position - offset);
        size_t wanted = (size_t)(offset + size - stream->position);
        int64_t got = stream->member
                          ? zip_fread(stream->member, rest, wanted)
                          : pread(stream->tensor->descriptor, rest, wanted, stream->position);
        if (got < 0)
            return read_failed(stream, err);
        if (got == 0)
            return unreadable(stream->tensor, "the data is cut off", err);
        stream->position += got;
    }
    return SM_OK;
}

sm_status sm_tensor_stream_finish(sm_tensor_stream *stream, sm_error *err)
{
    char beyond; /* libzip compares the CRC when a read meets the end */
    int64_t surplus = stream->member ? zip_fread(stream->member, &beyond, 1) : 0;
    if (surplus < 0)
        return read_failed(stream, err);
    if (surplus > 0)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = stream->tensor->place},
                       "the data is damaged (it unpacks to more than its size)");
    return SM_OK;
}
