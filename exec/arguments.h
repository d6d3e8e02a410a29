/* The buffers that a run reads and writes, and two ways to come by them. */
#ifndef SM_EXEC_ARGUMENTS_H
#define SM_EXEC_ARGUMENTS_H

#include "exec/executable.h"

/* Lists with NULL for every buffer. Whatever they hold is released with the arena. */
sm_arguments sm_arguments_empty(sm_arena *arena, const sm_executable *executable);

/* Makes a buffer for every input and output, for a caller that runs one program many times. They
 * are released with the arena. An output that has a donor lies in that input's buffer, so filling
 * the input again overwrites it. Local. */
sm_status sm_arguments_create(sm_arena *arena, const sm_executable *executable, sm_arguments *out,
                              sm_error *err);

/* Completes the arguments of a single run: refuses inputs that lie otherwise than the program
 * expects, and makes the outputs, which are NULL on entry. Each input has one reference for the
 * arguments and one for the caller. A donated input with more is replaced by a copy, so that its
 * other holders see no change. Local. */
sm_status sm_arguments_complete(const sm_executable *executable, const sm_arguments *arguments,
                                sm_error *err);

/* Releases every buffer, and leaves NULL in its place. */
void sm_arguments_release(const sm_arguments *arguments);

/* Gives a device's tile of an input or output, or false if the device holds nothing or is another
 * rank's. */
bool sm_arguments_tile(const sm_arguments *arguments, sm_port_side side, int port, int device,
                       sm_view *out);

#endif
