/* A cursor is a slot with no memory of its own, which is pointed at a slice of another tensor. */
#ifndef SM_EXEC_RUN_CURSORS_H
#define SM_EXEC_RUN_CURSORS_H

#include "exec/kernels/kernel.h"
#include "exec/run/slots.h"

/* The cursor of a stack on one device. On trip t it lies first + t * step bytes into the state. */
typedef struct {
    sm_slot *cursor;
    const sm_slot *state;
    int64_t first, step;
} sm_stack_cursor;

static inline void sm_stack_cursor_move(const sm_stack_cursor *c, int64_t trip)
{
    sm_slot_move(c->cursor, c->state->data + c->first + trip * c->step);
}

/* The kernel of a DYNAMIC_SLICE that points its result's slot at the slice. */
sm_kernel sm_cursor_kernel(sm_slot *const *cursor);

#endif
