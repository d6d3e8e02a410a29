/* Streams pieces through rings, in chunks that stay in cache between the writer and the reader.
 *
 * Nothing here blocks, and every ring carries its streams in the one order that all ranks share. So
 * the earliest unfinished stream of all is at the front of every ring that it needs, and as waiting
 * ranks advance all their streams, it moves: there is no deadlock, however small the rings are. */
#include "collectives/channel/stream.h"

#include <assert.h>

#include "collectives/channel/uncached.h"
#include "collectives/world/wiring.h"

/* A stream's use of one ring. */
typedef struct {
    sm_ring *ring;
    uint64_t ticket;
    sm_peer_pieces pieces;
    int entry;    /* the first piece that has not passed whole */
    int64_t done; /* how many of that piece's elements have passed */
} lane;

struct sm_stream {
    int64_t chunk_bytes, uncached_bytes;
    int64_t *bytes_sent; /* the world's count */
    int peers, open_lanes;
    int *ranks;
    lane *out, *in;
};

sm_stream *sm_stream_create(sm_arena *arena, sm_world *world, sm_peers peers)
{
    sm_stream *stream = SM_NEW(arena, sm_stream, 1);
    *stream = (sm_stream){.chunk_bytes = world->window.chunk_bytes,
                          .uncached_bytes = world->wiring.uncached_bytes,
                          .bytes_sent = &world->bytes_sent,
                          .peers = peers.count,
                          .ranks = SM_NEW(arena, int, peers.count),
                          .out = SM_NEW(arena, lane, peers.count),
                          .in = SM_NEW(arena, lane, peers.count)};
    for (int i = 0; i < peers.count; i++) {
        sm_neighbour *neighbour = sm_window_find(&world->window, peers.at[i].rank);
        stream->ranks[i] = peers.at[i].rank;
        stream->out[i] = (lane){.ring = &neighbour->out, .pieces = peers.at[i].out};
        stream->in[i] = (lane){.ring = &neighbour->in, .pieces = peers.at[i].in};
    }
    return stream;
}

/* The piece that the lane can work on now, or NULL. */
static const sm_peer_piece *current_piece(const lane *way)
{
    bool open = way->entry < way->pieces.count && way->ring->now_serving == way->ticket;
    return open ? &way->pieces.at[way->entry] : NULL;
}

typedef struct {
    sm_span elements;
    int64_t bytes;
} chunk;

/* Narrow elements are counted as 32 bits, so that all terms of a fold are cut alike. */
static chunk current_chunk(const sm_stream *stream, const lane *way)
{
    const sm_piece *piece = &way->pieces.at[way->entry].piece;
    int64_t most = stream->chunk_bytes >> __builtin_ctz((unsigned)sm_max(piece->size, 4));
    int64_t count = sm_min(most, piece->elements - way->done);
    return (chunk){{way->done, way->done + count}, count * piece->size};
}

static void pass_chunk(sm_stream *stream, lane *way, chunk part)
{
    way->done = part.elements.stop;
    if (way->done < way->pieces.at[way->entry].piece.elements)
        return;
    way->done = 0;
    if (++way->entry < way->pieces.count)
        return;
    way->ring->now_serving++;
    stream->open_lanes--;
}

static bool send_chunk(sm_stream *stream, lane *way)
{
    const sm_peer_piece *entry = current_piece(way);
    if (!entry)
        return false;
    chunk part = current_chunk(stream, way);
    void *room = sm_ring_reserve(way->ring, part.bytes);
    if (!room)
        return false;
    if (sm_piece_bytes(&entry->piece) >= stream->uncached_bytes)
        sm_peer_piece_read_uncached(entry, part.elements, room);
    else
        sm_peer_piece_read(entry, part.elements, room);
    sm_ring_publish(way->ring, part.bytes);
    *stream->bytes_sent += part.bytes;
    pass_chunk(stream, way, part);
    return true;
}

static void release_chunk(sm_stream *stream, lane *way)
{
    chunk part = current_chunk(stream, way);
    sm_ring_release(way->ring, part.bytes);
    pass_chunk(stream, way, part);
}

static lane *lane_from(const sm_stream *stream, int rank)
{
    int i = 0;
    while (stream->ranks[i] != rank)
        i++;
    return &stream->in[i];
}

/* Combines a chunk straight out of the senders' rings, if it has arrived in all of them. */
static bool fold_chunk(sm_stream *stream, const sm_fold *fold, sm_span elements)
{
    for (sm_fold_term *term = fold->terms; term < fold->terms + fold->count; term++) {
        if (!term->streamed)
            continue;
        lane *way = lane_from(stream, term->sender);
        const sm_peer_piece *entry = current_piece(way);
        if (!entry || entry->fold != fold)
            return false;
        term->chunk = sm_ring_peek(way->ring, current_chunk(stream, way).bytes);
        if (!term->chunk)
            return false;
    }
    sm_fold_run(fold, elements);
    for (int i = 0; i < fold->count; i++)
        if (fold->terms[i].streamed)
            release_chunk(stream, lane_from(stream, fold->terms[i].sender));
    return true;
}

static bool receive_chunk(sm_stream *stream, lane *way)
{
    const sm_peer_piece *entry = current_piece(way);
    if (!entry)
        return false;
    chunk part = current_chunk(stream, way);
    void *data = sm_ring_peek(way->ring, part.bytes);
    if (!data)
        return false;
    if (entry->fold)
        return fold_chunk(stream, entry->fold, part.elements);
    sm_piece_write(&entry->piece, part.elements, data);
    release_chunk(stream, way);
    return true;
}

/* Sends one chunk on each lane, so that no peer waits while another is served. */
bool sm_stream_send(sm_stream *stream)
{
    bool moved = false;
    for (int i = 0; i < stream->peers; i++)
        moved |= send_chunk(stream, &stream->out[i]);
    return moved;
}

bool sm_stream_receive(sm_stream *stream)
{
    bool moved = false;
    for (int i = 0; i < stream->peers; i++)
        moved |= receive_chunk(stream, &stream->in[i]);
    return moved;
}

static void open_lane(sm_stream *stream, lane *way)
{
    if (way->pieces.count == 0)
        return;
    way->entry = 0;
    way->ticket = way->ring->next_ticket++;
    stream->open_lanes++;
}

void sm_stream_queue(sm_stream *stream)
{
    assert(stream->open_lanes == 0);
    for (int i = 0; i < stream->peers; i++) {
        open_lane(stream, &stream->out[i]);
        open_lane(stream, &stream->in[i]);
    }
}

bool sm_stream_is_done(const sm_stream *stream)
{
    return stream->open_lanes == 0;
}
