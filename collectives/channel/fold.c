/* Folds block by block, so that the results of subtrees stay in the first cache. */
#include "collectives/channel/fold.h"

#include <stdalign.h>
#include <string.h>

enum { BLOCK_BYTES = 8192 };

typedef struct {
    alignas(64) char bytes[BLOCK_BYTES];
} buffer;

typedef struct {
    const sm_combiner *combiner;
    sm_span elements;
    int64_t count;
    int64_t chunk_start; /* the element with which the chunks of streamed terms begin */
    buffer packed;       /* elements on their way to or from lanes */
} block;

int64_t sm_subtree_middle(sm_span leaves)
{
    int64_t half = 1;
    while (2 * half < sm_span_length(leaves))
        half *= 2;
    return leaves.start + half;
}

/* A term as contiguous lanes: in place, or else in `room`. */
static const char *load(block *b, const sm_fold_term *term, char *room)
{
    const sm_piece *piece = &term->piece;
    bool in_lanes = piece->view->type == b->combiner->lane;
    char *packed = in_lanes ? room : b->packed.bytes;
    const char *elements = packed;
    if (term->streamed)
        elements = term->chunk + (b->elements.start - b->chunk_start) * piece->size;
    else if (sm_piece_is_dense(piece))
        elements = piece->view->data + b->elements.start * piece->size;
    else
        sm_piece_read(piece, b->elements, packed);
    if (in_lanes)
        return elements;
    b->combiner->widen(b->combiner, b->count, room, elements);
    return room;
}

/* Gives the lanes of a subtree. They are where a lone term lies or in `room`, or else in `out`,
 * which may be `room`. */
static const char *combine(block *b, const sm_fold_term *terms, int count, char *room, char *out)
{
    if (count == 1)
        return load(b, terms, room);
    int64_t middle =
        sm_subtree_middle((sm_span){terms->leaves.start, terms[count - 1].leaves.stop});
    int on_left = 1;
    while (terms[on_left].leaves.start < middle)
        on_left++;

    buffer own;
    const char *left = combine(b, terms, on_left, room, room);
    const char *right = combine(b, terms + on_left, count - on_left, own.bytes, own.bytes);
    b->combiner->combine(b->combiner, b->count, out, left, right);
    return out;
}

/* Into `place`, or if that is NULL, into a target that is not dense. */
static void fold_block(block *b, const sm_fold *fold, char *place)
{
    const sm_piece *target = &fold->target;
    char *out = place ? place : b->packed.bytes;
    bool in_lanes = target->view->type == b->combiner->lane;
    buffer room;
    const char *total =
        combine(b, fold->terms, fold->count, room.bytes, in_lanes ? out : room.bytes);
    if (!in_lanes) {
        b->combiner->narrow(b->combiner, b->count, out, total);
        total = out;
    }
    if (!place)
        sm_piece_write(target, b->elements, total);
    else if (total != place)
        memcpy(place, total, (size_t)(b->count * target->size));
}

static void fold_blocks(const sm_fold *fold, sm_span elements, char *to)
{
    block b; /* an initialiser would clear its buffer */
    b.combiner = fold->combiner;
    b.chunk_start = elements.start;
    int64_t most = BLOCK_BYTES / sm_type_size(fold->combiner->lane);
    for (int64_t start = elements.start; start < elements.stop; start += most) {
        b.count = sm_min(most, elements.stop - start);
        b.elements = (sm_span){start, start + b.count};
        fold_block(&b, fold, to ? to + (start - elements.start) * fold->target.size : NULL);
    }
}

void sm_fold_run(const sm_fold *fold, sm_span elements)
{
    const sm_piece *target = &fold->target;
    fold_blocks(fold, elements,
                sm_piece_is_dense(target) ? target->view->data + elements.start * target->size
                                          : NULL);
}

void sm_fold_read(const sm_fold *fold, sm_span elements, void *to)
{
    fold_blocks(fold, elements, to);
}
