/* Carries pieces between the ranks of a node, through their shared window. */
#ifndef SM_COLLECTIVES_STREAM_H
#define SM_COLLECTIVES_STREAM_H

#include "collectives/piece.h"

typedef struct sm_stream sm_stream;

/* Every peer shares the world's window. A piece with a fold is the last that its peer sends for
 * that fold, and all of the fold's terms are local or in this stream. */
sm_stream *sm_stream_create(sm_arena *arena, sm_world *world, sm_cargo_list cargo);

void sm_stream_start(sm_stream *stream);
void sm_stream_wait(sm_stream *stream);

/* Does what can be done for every started stream without waiting. False if that was nothing. */
bool sm_streams_advance(sm_world *world);

#endif
