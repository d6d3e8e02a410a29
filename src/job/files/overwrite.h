/* Which files may be overwritten: none that is being read, and none of another kind. */
#ifndef SM_JOB_FILES_OVERWRITE_H
#define SM_JOB_FILES_OVERWRITE_H

#include <stdbool.h>

#include "base/arena.h"

typedef enum {
    SM_FILE_UNKNOWN,
    SM_FILE_NPZ,
    SM_FILE_NPY,
    SM_FILE_SAFETENSORS,
    SM_FILE_INDEX,
    SM_FILE_CHECKPOINT,
    SM_FILE_DUMP,
    SM_FILE_PLAN,
    SM_FILE_PAGE,
    SM_FILE_SPEC,
    SM_FILE_HANDOVER,
    SM_FILE_STATS,
    SM_FILE_TRACE,
    SM_FILE_MACHINE,
    SM_FILE_TILES,
    SM_FILE_OTHER_JSON,
    SM_FILE_OTHER_ZIP
} sm_file_kind;

typedef struct {
    const char *path;
    const char *role;      /* for messages: "the program" */
    bool holds_only_state; /* so a later state may replace it */
} sm_source_file;

typedef SM_LIST(sm_source_file) sm_source_files;

/* Refuses a path, which may be NULL, that a file of that kind must not or cannot be written to. It
 * leaves the path as it is, and is meant to come before any work. */
sm_status sm_check_destination(sm_arena *arena, const char *path, sm_file_kind kind,
                               sm_source_files sources, sm_error *err);

bool sm_is_source_file(const char *path, sm_source_files sources);

typedef struct {
    const char *option, *path; /* the path is NULL if the option is not given */
} sm_file_option;

/* Refuses two options that name one file. */
sm_status sm_destinations_differ(sm_arena *arena, const sm_file_option *all, int count,
                                 sm_error *err);

#endif
