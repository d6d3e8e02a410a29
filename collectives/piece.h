/* What a channel hands to its two carriers, messages and streams. */
#ifndef SM_COLLECTIVES_PIECE_H
#define SM_COLLECTIVES_PIECE_H

#include "collectives/channel.h"

/* The reduction of one box. */
typedef struct {
    const sm_view *target;
    int count;
    const sm_view **terms; /* NULL for one that is read from its sender's ring */
    int *senders;          /* the rank that holds each */
    sm_combiner combiner;
    sm_view *operands; /* room for `count` views, to call the combiner with */
} sm_fold;

/* A box that goes to or comes from another rank. Both list their pieces in the same order. */
typedef struct {
    const sm_view *view; /* where it is read or written; the data may move between runs */
    const sm_fold *fold; /* if set, it arrives as a term of this, whose target `view` is */
} sm_piece;

typedef SM_LIST(sm_piece) sm_pieces;

/* All that passes between this rank and one other. */
typedef struct {
    int peer;
    sm_pieces out, in;
} sm_cargo;

typedef SM_LIST(sm_cargo) sm_cargo_list;

static inline int64_t sm_piece_bytes(const sm_view *view)
{
    return sm_box_elements(&view->box) * sm_type_size(view->type);
}

/* Takes aligned room from a staging area that has `*size` bytes so far, and gives its offset. */
static inline int64_t sm_staging_take(int64_t *size, int64_t bytes)
{
    int64_t offset = *size;
    *size += sm_round_up(bytes, 64);
    return offset;
}

#endif
