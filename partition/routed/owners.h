/* Finds the device that owns each window of a routed gather or scatter, and the window's place in
 * that device's tile. A device numbers its windows in the row-major order of their positions. */
#ifndef SM_PARTITION_ROUTED_OWNERS_H
#define SM_PARTITION_ROUTED_OWNERS_H

#include "base/view.h"
#include "partition/routed/routed.h"

/* How one dimension of the table is addressed. */
typedef struct {
    int component;         /* of the index vector, which gives the start; or -1 */
    int batch;             /* the position dimension that gives the start instead; or -1 */
    int window_dim;        /* the dimension of the windows that runs along it; or -1 */
    int64_t last_start;    /* at which a window fits */
    int64_t length;        /* of the device's own span */
    const sm_split *split; /* if the dimension is routed; else NULL */
} sm_table_dim;

/* How one device addresses the table. */
typedef struct {
    bool clamps; /* a start out of range is clamped; otherwise its window is dropped */
    int rank, vector_dim;
    sm_table_dim dim[SM_MAX_RANK];
    sm_box positions;
    int windows_dim[SM_MAX_RANK], indices_dim[SM_MAX_RANK]; /* for each position dimension */
} sm_addressing;

sm_addressing sm_addressing_of(const sm_node *node, int device);

/* For each of a range of windows, gives the owner's position in the group, or -1 if the window is
 * dropped, and the row-major offset of the window's first element in the owner's tile. */
void sm_find_owners(const sm_addressing *a, const sm_view *indices, sm_span windows,
                    int32_t *owners, int64_t *offsets);

/* For each of a range of windows, gives the offset in elements at which it starts in `view`, which
 * is the device's tile of the windows. */
void sm_find_windows(const sm_addressing *a, const sm_view *view, sm_span windows,
                     int64_t *offsets);

/* A view of all of a node's constant indices. */
sm_view sm_constant_indices_view(const sm_node *node);

#endif
