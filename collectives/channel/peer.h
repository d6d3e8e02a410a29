/* The pieces that a round exchanges with each other rank, by messages or through a stream. */
#ifndef SM_COLLECTIVES_CHANNEL_PEER_H
#define SM_COLLECTIVES_CHANNEL_PEER_H

#include "base/arena.h"
#include "collectives/channel/fold.h"

typedef struct {
    sm_piece piece;
    /* If set, the piece has no memory: it leaves as the result of this fold, or arrives as a
     * term. */
    const sm_fold *fold;
} sm_peer_piece;

typedef SM_LIST(sm_peer_piece) sm_peer_pieces;

/* Puts some of an outgoing piece's elements in contiguous memory. */
static inline void sm_peer_piece_read(const sm_peer_piece *entry, sm_span elements, void *to)
{
    if (entry->fold)
        sm_fold_read(entry->fold, elements, to);
    else
        sm_piece_read(&entry->piece, elements, to);
}

/* All that passes between this rank and one other. Both list their pieces in the same order. */
typedef struct {
    int rank;
    sm_peer_pieces out, in;
} sm_peer;

typedef SM_LIST(sm_peer) sm_peers;

#endif
