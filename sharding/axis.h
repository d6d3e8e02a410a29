/* Axes: ways to number the devices. A mesh axis, a sub-axis, a product of axes and a list of
 * devices in any order are all the same thing here. */
#ifndef SM_SHARDING_AXIS_H
#define SM_SHARDING_AXIS_H

#include "base/arith.h"
#include "base/map.h"

typedef enum {
    SM_AXIS_TABLE,
    SM_SPLIT_TABLE,
    SM_PLACEMENT_TABLE,
    SM_ANSWER_TABLE,
    SM_DEVICES_TABLE_COUNT
} sm_devices_table;

/* The logical devices, and all that has been computed about them. Axes, splits and placements are
 * interned here, so equal ones are one pointer, and operations on them are memoised. */
typedef struct sm_devices {
    sm_arena *arena;
    int count;
    bool pads_tiles; /* traffic is that of sharding/padded.h */
    sm_map tables[SM_DEVICES_TABLE_COUNT];
    int32_t *scratch;                /* one for each device */
    struct sm_recent_answer *recent; /* NULL once frozen, and in a layer */
    const struct sm_devices *base;   /* the devices that this is a layer over, or NULL */
    int64_t routes_counted;          /* one by one, which can be most of planning's work */
} sm_devices;

/* A coordinate for each device. A NULL axis has size 1 and puts every device at 0. */
typedef struct {
    int size;
    const int32_t *coord; /* by device; -1 for one that takes no part */
    /* The devices at coordinate c are members[first[c]], ..., members[first[c + 1] - 1]. */
    const int32_t *first, *members;
} sm_axis;

sm_devices *sm_devices_create(sm_arena *arena, int count);

/* Makes look-ups of memoised results read-only, so that threads may do them together. Anything that
 * is not memoised yet must then be computed in a layer. */
void sm_devices_freeze(sm_devices *devices);

/* Returns devices that see everything memoised in `base`, and keep new results in `arena`. They
 * never write to `base`, and what it has interned keeps its address. */
sm_devices *sm_devices_layer(sm_arena *arena, const sm_devices *base);

/* The slot of a key in one of the tables. It holds NULL if no layer has the key. */
void **sm_devices_slot(sm_devices *devices, sm_devices_table table, const void *key, size_t size);

/* The memo slot for the result of `question` on a, b and n. It holds NULL until the result is
 * stored. `question` is any string with static storage. */
void **sm_devices_memo(sm_devices *devices, const char *question, const void *a, const void *b,
                       int64_t n);

/* The axis with these coordinates, which are copied. */
const sm_axis *sm_axis_from(sm_devices *devices, const int32_t *coord);

/* The axis that puts devices together if their keys are equal, numbered in order of appearance. */
const sm_axis *sm_axis_from_keys(sm_devices *devices, const int64_t *keys);

static inline int sm_axis_size(const sm_axis *axis)
{
    return axis ? axis->size : 1;
}

static inline int sm_axis_coord(const sm_axis *axis, int device)
{
    return axis ? axis->coord[device] : 0;
}

static inline int sm_axis_first_member(const sm_axis *axis, int coord)
{
    return axis ? axis->members[axis->first[coord]] : 0;
}

/* Whether some device has each pair of coordinates, so that one tensor can use both axes. */
bool sm_axes_independent(sm_devices *devices, const sm_axis *a, const sm_axis *b);

/* The product of independent axes, whose coordinate is major * size of minor + minor. */
const sm_axis *sm_axis_product(sm_devices *devices, const sm_axis *major, const sm_axis *minor);

/* The axis that tells devices apart if either axis does. Equal groupings give the same axis. */
const sm_axis *sm_axis_join(sm_devices *devices, const sm_axis *a, const sm_axis *b);

/* Whether a device's coordinate on `fine` determines that on `coarse`. */
bool sm_axis_refines(sm_devices *devices, const sm_axis *fine, const sm_axis *coarse);

/* The two factors of an axis whose size `parts` divides; the major one has size `parts`. */
const sm_axis *sm_axis_major(sm_devices *devices, const sm_axis *axis, int parts);
const sm_axis *sm_axis_minor(sm_devices *devices, const sm_axis *axis, int parts);

/* The largest major factor of `axis` that is independent of `used`, or failing that the largest
 * minor one. NULL if there is neither. */
const sm_axis *sm_axis_free_part(sm_devices *devices, const sm_axis *axis, const sm_axis *used);

/* Gives the devices in groups that have one member at each coordinate of `within`, in order, and
 * agree on `fixed`. The list is empty if the axes do not allow that. */
sm_ints sm_axis_groups(sm_devices *devices, const sm_axis *within, const sm_axis *fixed);

/* The axis that numbers the devices at each coordinate of `axis`, which must leave none out. */
const sm_axis *sm_axis_copies(sm_devices *devices, const sm_axis *axis);

#endif
