/* Copies and combines the windows of a routed gather or scatter. In transit they are packed: each
 * is row-major, and they lie end to end. */
#ifndef SM_EXEC_RUN_ROUTED_WINDOWS_H
#define SM_EXEC_RUN_ROUTED_WINDOWS_H

#include "collectives/channel/fold.h"

/* How a window lies in a view: as `runs` runs of `run` adjacent elements. */
typedef struct {
    sm_type type;
    int64_t size; /* of an element */
    int64_t run, runs;
    int rank; /* of the loops over the runs, the innermost first */
    int64_t length[SM_MAX_RANK], stride[SM_MAX_RANK];
} sm_window_layout;

/* The layout of a window with these lengths in the view's dimensions. */
sm_window_layout sm_window_layout_of(const sm_view *view, const int64_t *lengths);

/* Windows in a view, and their places among the packed ones. */
typedef struct {
    const sm_window_layout *layout;
    char *data;             /* the view's */
    const int64_t *offsets; /* in elements from `data` */
    const int32_t *places;  /* a negative one skips the window; NULL stands for 0, 1, 2, ... */
    int64_t count;
} sm_window_list;

void sm_pack_windows(const sm_window_list *list, char *packed);
void sm_unpack_windows(const sm_window_list *list, const char *packed);

/* Combines packed windows of `packed_type` into the list's, in order. That type is the list's own,
 * or else the combiner widens it to that. The list has no places. */
void sm_combine_windows(const sm_window_list *list, const char *packed, sm_type packed_type,
                        sm_monoid monoid, const sm_combiner *combiner);

#endif
