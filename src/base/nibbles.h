/* Copies of 4-bit elements between views that hold two in a byte and views that hold one. */
#ifndef SM_BASE_NIBBLES_H
#define SM_BASE_NIBBLES_H

#include "base/view.h"

/* Evenly spaced elements of a view, counted in elements from the first of its box. */
typedef struct {
    const sm_view *view;
    int64_t offset, stride;
} sm_nibble_line;

/* At least one of the two views is packed. */
void sm_copy_nibbles(sm_nibble_line to, sm_nibble_line from, int64_t count);

#endif
