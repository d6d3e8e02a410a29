/* Writing a file under a temporary name. */
#include "cli/destination.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static sm_destination *volatile unfinished;

static void remove_unfinished_and_end(int signal_number)
{
    for (const sm_destination *d = unfinished; d; d = d->next_unfinished)
        unlink(d->temporary);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void remember(sm_destination *destination)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    destination->next_unfinished = unfinished;
    unfinished = destination;
    for (int i = 0; i < SM_COUNT(endings); i++)
        if (signal(endings[i], remove_unfinished_and_end) == SIG_IGN) /* as under nohup */
            signal(endings[i], SIG_IGN);
}

static void forget(sm_destination *destination)
{
    sm_destination *volatile *link = &unfinished;
    while (*link != destination)
        link = &(*link)->next_unfinished;
    *link = destination->next_unfinished;
    destination->temporary = NULL;
}

static void discard(void *resource)
{
    sm_destination *destination = resource;
    if (destination->stream && destination->stream != stdout)
        fclose(destination->stream);
    if (destination->temporary) {
        unlink(destination->temporary);
        forget(destination);
    }
}

bool sm_is_standard_output(const char *path)
{
    return path && (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"));
}

static bool is_pipe_or_device(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

/* An older file keeps its permissions, and a link to it stays a link. False sets errno. */
static bool find_target(sm_arena *arena, sm_destination *destination)
{
    struct stat old;
    if (stat(destination->path, &old) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        destination->mode = 0666 & ~mask;
        destination->target = destination->path;
        return errno == ENOENT;
    }
    if (S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        return false;
    }
    destination->mode = old.st_mode & 0777;
    destination->target = realpath(destination->path, sm_alloc(arena, PATH_MAX, 1));
    return destination->target && access(destination->target, W_OK) == 0;
}

/* It lies beside the target, since a rename cannot cross file systems. NULL sets errno. */
static FILE *create_temporary(sm_arena *arena, sm_destination *destination)
{
    if (!find_target(arena, destination))
        return NULL;
    const char *slash = strrchr(destination->target, '/');
    int folder_length = slash ? (int)(slash + 1 - destination->target) : 0;
    char *name = sm_format(arena, "%.*s.shardmill-XXXXXX", folder_length, destination->target);
    int descriptor = mkstemp(name);
    if (descriptor < 0)
        return NULL;
    destination->temporary = name;
    remember(destination);
    return fdopen(descriptor, "wb");
}

sm_status sm_destination_open(sm_arena *arena, const char *path, sm_destination **out,
                              sm_error *err)
{
    sm_destination *destination = SM_NEW(arena, sm_destination, 1);
    sm_arena_defer(arena, discard, destination);
    destination->path = sm_is_standard_output(path) ? "standard output" : path;
    if (sm_is_standard_output(path))
        destination->stream = stdout;
    else if (is_pipe_or_device(path))
        destination->stream = fopen(path, "wb");
    else
        destination->stream = create_temporary(arena, destination);
    if (!destination->stream)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = path}, "cannot create: %s",
                       strerror(errno));
    *out = destination;
    return SM_OK;
}

sm_status sm_destination_close(sm_destination *destination, sm_error *err)
{
    FILE *stream = destination->stream;
    bool written = fflush(stream) == 0 && !ferror(stream);
    if (destination->temporary)
        fchmod(fileno(stream), destination->mode); /* some file systems have no permissions */
    if (written && stream != stdout) {
        destination->stream = NULL;
        written = fclose(stream) == 0;
    }
    if (!written ||
        (destination->temporary && rename(destination->temporary, destination->target) != 0))
        return sm_fail(err, SM_FAILED, (sm_loc){.file = destination->path}, "cannot write: %s",
                       strerror(errno));
    if (destination->temporary)
        forget(destination);
    return SM_OK;
}

sm_status sm_destination_try(sm_arena *arena, const char *path, sm_error *err)
{
    if (!path || is_pipe_or_device(path)) /* a pipe's reader would take the trial for the file */
        return SM_OK;
    sm_arena *scratch = sm_arena_child(arena);
    sm_destination *trial;
    sm_status status = sm_destination_open(scratch, path, &trial, err);
    sm_arena_destroy(scratch);
    return status;
}

sm_status sm_destinations_differ(const char *option, const char *path, const char *other_option,
                                 const char *other_path, sm_error *err)
{
    if ((path && other_path && !strcmp(path, other_path)) ||
        (sm_is_standard_output(path) && sm_is_standard_output(other_path)))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s and %s both name '%s'", option,
                       other_option, other_path);
    return SM_OK;
}
