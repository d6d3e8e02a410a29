/* Carries pieces between ranks as point-to-point messages. */
#ifndef SM_COLLECTIVES_MESSAGES_H
#define SM_COLLECTIVES_MESSAGES_H

#include "collectives/piece.h"

typedef struct sm_messages sm_messages;

/* No piece has a fold. Takes the room that it needs for packing from `*staging_bytes`. */
sm_messages *sm_messages_create(sm_arena *arena, sm_world *world, sm_cargo_list cargo,
                                int64_t *staging_bytes);

void sm_messages_start(sm_messages *messages, char *staging);
void sm_messages_wait(sm_messages *messages, char *staging);

#endif
