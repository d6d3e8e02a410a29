/* Streams pieces through rings, in chunks that stay in cache between the writer and the reader.
 *
 * Nothing here blocks, and every ring carries its pieces in the one order that all ranks share. So
 * the earliest unfinished piece of all is at the front of every ring that it needs, and as waiting
 * ranks advance all their streams, it moves: there is no deadlock, however small the rings are. */
#include "collectives/stream.h"

#include <assert.h>

#include "collectives/wiring.h"

/* A stream's use of one ring. */
typedef struct {
    sm_ring *ring;
    uint64_t ticket;
    sm_pieces pieces;
    int piece;    /* the first that is not through */
    int64_t done; /* its elements that are, in row-major order */
} lane;

struct sm_stream {
    sm_world *world;
    sm_stream *next;
    int peers;
    lane *out, *in; /* by place in the window */
    int open_lanes;
};

sm_stream *sm_stream_create(sm_arena *arena, sm_world *world, sm_cargo_list cargo)
{
    sm_stream *stream = SM_NEW(arena, sm_stream, 1);
    stream->world = world;
    stream->peers = cargo.count > 0 ? world->window.count : 0;
    stream->out = SM_NEW(arena, lane, stream->peers);
    stream->in = SM_NEW(arena, lane, stream->peers);
    for (int i = 0; i < cargo.count; i++) {
        sm_neighbour *neighbour = sm_window_find(&world->window, cargo.at[i].peer);
        ptrdiff_t place = neighbour - world->window.neighbours;
        stream->out[place] = (lane){.ring = &neighbour->out, .pieces = cargo.at[i].out};
        stream->in[place] = (lane){.ring = &neighbour->in, .pieces = cargo.at[i].in};
    }
    return stream;
}

/* The largest box of at most `most` elements that continues `box` in row-major order after `done`
 * of them. */
static sm_box next_box(const sm_box *box, int64_t done, int64_t most)
{
    sm_box part = *box;
    for (int d = box->rank - 1; d >= 0; d--) {
        int64_t length = sm_span_length(box->span[d]);
        int64_t start = box->span[d].start + done % length;
        part.span[d] = (sm_span){start, sm_min(start + most, box->span[d].stop)};
        done /= length;
        most = sm_max(most / length, 1);
    }
    return part;
}

typedef struct {
    sm_box box;
    int64_t bytes;
} chunk;

/* The piece that the lane can work on now, or NULL. */
static const sm_piece *current_piece(const lane *way)
{
    bool open = way->piece < way->pieces.count && way->ring->now_serving == way->ticket;
    return open ? &way->pieces.at[way->piece] : NULL;
}

static chunk current_chunk(const sm_stream *stream, const lane *way)
{
    const sm_view *view = way->pieces.at[way->piece].view;
    int size = sm_type_size(view->type);
    chunk part = {.box = next_box(&view->box, way->done, stream->world->window.chunk_bytes / size)};
    part.bytes = sm_box_elements(&part.box) * size;
    return part;
}

static void pass_chunk(sm_stream *stream, lane *way, const chunk *part)
{
    way->done += sm_box_elements(&part->box);
    if (way->done < sm_box_elements(&way->pieces.at[way->piece].view->box))
        return;
    way->done = 0;
    if (++way->piece < way->pieces.count)
        return;
    way->ring->now_serving++;
    stream->open_lanes--;
}

static bool send_chunk(sm_stream *stream, lane *way)
{
    const sm_piece *piece = current_piece(way);
    if (!piece)
        return false;
    chunk part = current_chunk(stream, way);
    void *room = sm_ring_reserve(way->ring, part.bytes);
    if (!room)
        return false;
    sm_view to = sm_view_dense(piece->view->type, &part.box, room);
    sm_view from = sm_view_crop(piece->view, &part.box);
    sm_view_copy(&to, &from);
    sm_ring_publish(way->ring, part.bytes);
    pass_chunk(stream, way, &part);
    return true;
}

static lane *lane_from(const sm_stream *stream, int rank)
{
    const sm_window *window = &stream->world->window;
    return &stream->in[sm_window_find(window, rank) - window->neighbours];
}

/* Combines a chunk straight out of the senders' rings, if it has arrived in all of them. */
static bool fold_chunk(sm_stream *stream, const sm_fold *fold, const chunk *part)
{
    for (int i = 0; i < fold->count; i++) {
        if (fold->terms[i])
            continue;
        lane *way = lane_from(stream, fold->senders[i]);
        const sm_piece *piece = current_piece(way);
        void *data = piece && piece->fold == fold ? sm_ring_peek(way->ring, part->bytes) : NULL;
        if (!data)
            return false;
        fold->operands[i] = sm_view_dense(fold->target->type, &part->box, data);
    }
    for (int i = 0; i < fold->count; i++)
        if (fold->terms[i])
            fold->operands[i] = sm_view_crop(fold->terms[i], &part->box);
    sm_view target = sm_view_crop(fold->target, &part->box);
    fold->combiner.apply(fold->combiner.context, &target, fold->operands, fold->count);
    for (int i = 0; i < fold->count; i++) {
        if (fold->terms[i])
            continue;
        lane *way = lane_from(stream, fold->senders[i]);
        sm_ring_release(way->ring, part->bytes);
        pass_chunk(stream, way, part);
    }
    return true;
}

static bool receive_chunk(sm_stream *stream, lane *way)
{
    const sm_piece *piece = current_piece(way);
    if (!piece)
        return false;
    chunk part = current_chunk(stream, way);
    void *data = sm_ring_peek(way->ring, part.bytes);
    if (!data)
        return false;
    if (piece->fold)
        return fold_chunk(stream, piece->fold, &part);
    sm_view to = sm_view_crop(piece->view, &part.box);
    sm_view from = sm_view_dense(piece->view->type, &part.box, data);
    sm_view_copy(&to, &from);
    sm_ring_release(way->ring, part.bytes);
    pass_chunk(stream, way, &part);
    return true;
}

/* One chunk for each lane, so that no peer waits while another is served. */
static bool send_round(sm_stream *stream)
{
    bool moved = false;
    for (int i = 0; i < stream->peers; i++)
        moved |= send_chunk(stream, &stream->out[i]);
    return moved;
}

static bool receive_round(sm_stream *stream)
{
    bool moved = false;
    for (int i = 0; i < stream->peers; i++)
        moved |= receive_chunk(stream, &stream->in[i]);
    return moved;
}

bool sm_streams_advance(sm_world *world)
{
    bool moved = false;
    for (sm_stream **link = &world->streams; *link;) {
        sm_stream *stream = *link;
        moved |= send_round(stream);
        moved |= receive_round(stream);
        if (stream->open_lanes == 0)
            *link = stream->next;
        else
            link = &stream->next;
    }
    return moved;
}

static void open_lane(sm_stream *stream, lane *way)
{
    if (way->pieces.count == 0)
        return;
    way->piece = 0;
    way->ticket = way->ring->next_ticket++;
    stream->open_lanes++;
}

void sm_stream_start(sm_stream *stream)
{
    assert(stream->open_lanes == 0);
    for (int i = 0; i < stream->peers; i++) {
        open_lane(stream, &stream->out[i]);
        open_lane(stream, &stream->in[i]);
    }
    while (send_round(stream))
        continue;
    if (stream->open_lanes == 0)
        return;
    sm_stream **last = &stream->world->streams;
    while (*last)
        last = &(*last)->next;
    *last = stream;
    stream->next = NULL;
}

void sm_stream_wait(sm_stream *stream)
{
    int64_t idle_turns = 0;
    while (stream->open_lanes > 0)
        sm_world_poll(stream->world, &idle_turns);
}
