/* Cuts a box of a row-major tensor into slabs: boxes that one read or write can each carry. */
#ifndef SM_FORMATS_TENSOR_SLABS_H
#define SM_FORMATS_TENSOR_SLABS_H

#include "base/view.h"

enum { SM_SLAB_BYTES = 1 << 20 }; /* the most that a slab spans */

typedef struct {
    sm_view view; /* as it lies in the file, with the buffer as its data */
    int64_t offset,
        size; /* bytes before its first element, and from there to the end of its last */
} sm_slab;

/* Walks the slabs in file order:
 *     sm_slabs slabs = sm_slabs_of(shape, box, 0, buffer);
 *     for (sm_slab slab; sm_slabs_next(&slabs, &slab);) */
typedef struct {
    sm_view tensor;
    sm_box box, grid;
    int64_t step[SM_MAX_RANK], index[SM_MAX_RANK];
    bool more;
} sm_slabs;

/* A slab may span gaps of up to `gap_bytes` that lie outside the box. */
sm_slabs sm_slabs_of(const sm_shape *shape, const sm_box *box, int64_t gap_bytes, void *buffer);
bool sm_slabs_next(sm_slabs *slabs, sm_slab *out);
int64_t sm_slabs_count(const sm_slabs *slabs);

/* Copies the elements that two views of one tensor have in common. */
void sm_copy_overlap(const sm_view *to, const sm_view *from);

#endif
