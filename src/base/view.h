/* A box of a tensor as it lies in memory. */
#ifndef SM_BASE_VIEW_H
#define SM_BASE_VIEW_H

#include "base/arena.h"
#include "base/shape.h"

typedef struct {
    sm_type type;
    sm_box box;
    char *data;                  /* the element at the box's start, aligned for its type */
    int64_t stride[SM_MAX_RANK]; /* in elements; zero repeats an element, and negative reverses */
    /* The tiles of 4-bit inputs and outputs may hold two elements in a byte, the first in its low
     * half. Such a view can only be cropped and copied, and no kernel is given one. */
    bool packed, starts_high;
} sm_view;

/* A row-major view with no gaps. */
sm_view sm_view_dense(sm_type type, const sm_box *box, void *data);
bool sm_view_is_dense(const sm_view *view);

/* The length of the runs of elements that are adjacent both in row-major order and in memory. */
int64_t sm_view_run(const sm_view *view);

/* Bytes from `data` to the element at a global index. */
int64_t sm_view_offset(const sm_view *view, const int64_t *index);

/* The part of a view that lies in `box`. The view must contain the box. NULL data stays NULL. */
sm_view sm_view_crop(const sm_view *view, const sm_box *box);

/* Copies between views of equal extents and element size that do not overlap. Their boxes may
 * start anywhere. Runs at memory speed for any strides, transposing in blocks where needed. */
void sm_view_copy(const sm_view *to, const sm_view *from);

/* The view itself or, if it is packed, a row-major copy that is not. */
sm_view sm_view_unpacked(sm_arena *arena, const sm_view *view);

void sm_view_fill(const sm_view *to, const void *element);

#endif
