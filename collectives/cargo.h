/* What a round hands to its two carriers, messages and streams. */
#ifndef SM_COLLECTIVES_CARGO_H
#define SM_COLLECTIVES_CARGO_H

#include "base/arena.h"
#include "collectives/fold.h"

typedef struct {
    sm_piece piece;
    const sm_fold *fold; /* if set, it arrives as a streamed term of this */
} sm_parcel;

typedef SM_LIST(sm_parcel) sm_parcels;

/* All that passes between this rank and one other. Both list their parcels in the same order. */
typedef struct {
    int peer;
    sm_parcels out, in;
} sm_cargo;

typedef SM_LIST(sm_cargo) sm_cargo_list;

#endif
