/* A temporary folder for a test's files. */
#ifndef SM_TESTS_SUPPORT_FOLDER_H
#define SM_TESTS_SUPPORT_FOLDER_H

#include "base/arena.h"

/* Makes an empty one, which is removed with the arena. */
const char *temporary_folder(sm_arena *arena);

#endif
