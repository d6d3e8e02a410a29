/* Which box of a tensor each device has, or needs. Nothing is padded: tiles are exact boxes. */
#ifndef SM_SHARDING_PLACEMENT_H
#define SM_SHARDING_PLACEMENT_H

#include "sharding/annotation.h"
#include "sharding/split.h"

/* To derive a placement, copy one, change the fields down to `dim`, and intern the copy. */
typedef struct sm_placement {
    const sm_axis *manual;  /* one instance of the tensor for each coordinate */
    const sm_axis *partial; /* the true value is `reduction` applied across this axis */
    const sm_axis *holders; /* of size 1; the devices that it leaves out have nothing */
    sm_monoid reduction;
    int rank;
    const sm_split *dim[SM_MAX_RANK];

    /* Whether the boxes tile each instance and each term, so that the tensor can be fetched from
     * them. What an op needs may instead have halos or gaps. */
    bool exact;
    const sm_axis *tiles; /* if exact: the product of all the axes above, in their order */
    int64_t largest;      /* the product of the longest spans, which no box exceeds */
} sm_placement;

const sm_placement *sm_placement_intern(sm_devices *devices, const sm_placement *model);

/* The placement in which every device has all of its instance. */
const sm_placement *sm_placement_whole(sm_devices *devices, const sm_shape *shape,
                                       const sm_axis *manual);

const sm_placement *sm_placement_with_dim(sm_devices *devices, const sm_placement *placement,
                                          int dim, const sm_split *split);
const sm_placement *sm_placement_with_manual(sm_devices *devices, const sm_placement *placement,
                                             const sm_axis *manual);

/* The placement made partial over `partial`, or not partial at all if that axis is NULL. */
const sm_placement *sm_placement_with_partial(sm_devices *devices, const sm_placement *placement,
                                              const sm_axis *partial, sm_monoid reduction);

/* As much of the placement's tiling as is independent of `taken`. */
const sm_placement *sm_placement_avoiding(sm_devices *devices, const sm_placement *placement,
                                          const sm_axis *taken);

/* Resolves an annotation that sm_sharding_check has accepted. The annotation is for `partitions`
 * devices, and applies to each replica in turn. Its manual subgroup becomes `manual`. */
const sm_placement *sm_placement_resolve(sm_devices *devices, const sm_sharding *sharding,
                                         const sm_shape *shape, int partitions);

static inline bool sm_placement_holds(const sm_placement *placement, int device)
{
    return sm_axis_coord(placement->holders, device) >= 0;
}

/* The bytes of the largest box. */
static inline int64_t sm_placement_bytes(const sm_placement *placement, sm_type type)
{
    return placement->largest * sm_type_size(type);
}

/* A device's box, which is meaningful only if the device is a holder. */
sm_box sm_placement_box(const sm_placement *placement, int device);

/* The elements of a device's box, or 0 if the device is no holder. */
int64_t sm_placement_elements(const sm_placement *placement, int device);

/* Whether every device finds what `need` asks for within what it has. */
bool sm_placement_covers(sm_devices *devices, const sm_placement *have, const sm_placement *need);

/* A placement as text, such as "[2,1] x2 copies", "replicated" or "[4,1] in windows". */
const char *sm_placement_text(sm_arena *arena, const sm_placement *placement);

#endif
