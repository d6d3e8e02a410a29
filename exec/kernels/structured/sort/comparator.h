/* Finding the keys that a comparator sorts by. */
#ifndef SM_EXEC_KERNELS_STRUCTURED_SORT_COMPARATOR_H
#define SM_EXEC_KERNELS_STRUCTURED_SORT_COMPARATOR_H

#include "ir/graph.h"

typedef enum { SM_NANS_UNPLACED, SM_NANS_FIRST, SM_NANS_LAST } sm_nan_place;

typedef struct {
    sm_value *value; /* a function of the comparator's first element */
    bool descending, total_order;
    sm_nan_place nans; /* where the comparator itself puts them, outside the total order */
} sm_sort_key;

typedef SM_LIST(sm_sort_key) sm_sort_keys;

/* The keys, most significant first, or none if the comparator is not known to order by keys. */
sm_sort_keys sm_comparator_keys(sm_arena *arena, const sm_graph *graph,
                                const sm_region *comparator);

#endif
