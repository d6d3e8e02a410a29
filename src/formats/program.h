/* Reads a program in any format. */
#ifndef SM_FORMATS_PROGRAM_H
#define SM_FORMATS_PROGRAM_H

#include "ir/graph.h"

/* The format is told from the content. `file` names it in messages. */
sm_status sm_program_parse(sm_arena *arena, const char *file, sm_bytes content, sm_graph **out,
                           sm_error *err);

sm_status sm_program_read(sm_arena *arena, const char *path, sm_graph **out, sm_error *err);

#endif
