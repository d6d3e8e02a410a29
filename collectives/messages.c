/* Small pieces for a peer share one message. A large one has its own, which each end sends from or
 * receives into its view if that is dense. The two ends agree on this from sizes alone, and as MPI
 * keeps messages between two ranks in order, one tag serves all. */
#include "collectives/messages.h"

#include "collectives/wiring.h"

enum { TAG = 1 };

typedef struct {
    int peer;
    int64_t bytes;
    const sm_view *direct; /* or NULL, and then it lies in staging at `offset` */
    int64_t offset;
} message;

/* A piece that passes through staging. */
typedef struct {
    const sm_view *view;
    int64_t offset;
} packing;

typedef struct {
    SM_LIST(message) messages;
    SM_LIST(packing) packings;
} direction;

struct sm_messages {
    sm_world *world;
    direction out, in;
    MPI_Request *requests;
    int pending;
};

static void add_bundle(sm_arena *arena, direction *way, int peer, sm_pieces pieces, int64_t below,
                       int64_t *staging_bytes)
{
    int64_t size = 0;
    for (int i = 0; i < pieces.count; i++) {
        const sm_view *view = pieces.at[i].view;
        if (sm_piece_bytes(view) >= below)
            continue;
        size = sm_round_up(size, sm_type_size(view->type));
        SM_PUSH(arena, way->packings, (packing){view, *staging_bytes + size});
        size += sm_piece_bytes(view);
    }
    if (size > 0)
        SM_PUSH(arena, way->messages,
                (message){peer, size, .offset = sm_staging_take(staging_bytes, size)});
}

static void add_single(sm_arena *arena, direction *way, int peer, const sm_view *view,
                       int64_t *staging_bytes)
{
    message single = {.peer = peer, .bytes = sm_piece_bytes(view)};
    if (sm_view_is_dense(view)) {
        single.direct = view;
    } else {
        single.offset = sm_staging_take(staging_bytes, single.bytes);
        SM_PUSH(arena, way->packings, (packing){view, single.offset});
    }
    SM_PUSH(arena, way->messages, single);
}

static void add_pieces(sm_arena *arena, direction *way, int peer, sm_pieces pieces,
                       const sm_wiring *wiring, int64_t *staging_bytes)
{
    int64_t bundle_below = pieces.count > 1 ? wiring->bundle_bytes : 0;
    add_bundle(arena, way, peer, pieces, bundle_below, staging_bytes);
    for (int i = 0; i < pieces.count; i++)
        if (sm_piece_bytes(pieces.at[i].view) >= bundle_below)
            add_single(arena, way, peer, pieces.at[i].view, staging_bytes);
}

static int64_t count_requests(const direction *way, const sm_wiring *wiring)
{
    int64_t count = 0;
    for (int i = 0; i < way->messages.count; i++)
        count += sm_ceil_div(way->messages.at[i].bytes, wiring->message_bytes);
    return count;
}

sm_messages *sm_messages_create(sm_arena *arena, sm_world *world, sm_cargo_list cargo,
                                int64_t *staging_bytes)
{
    sm_messages *messages = SM_NEW(arena, sm_messages, 1);
    messages->world = world;
    const sm_wiring *wiring = &world->wiring;
    for (int i = 0; i < cargo.count; i++) {
        const sm_cargo *with = &cargo.at[i];
        add_pieces(arena, &messages->out, with->peer, with->out, wiring, staging_bytes);
        add_pieces(arena, &messages->in, with->peer, with->in, wiring, staging_bytes);
    }
    int64_t requests =
        count_requests(&messages->out, wiring) + count_requests(&messages->in, wiring);
    messages->requests = SM_NEW(arena, MPI_Request, requests);
    return messages;
}

static void post(sm_messages *messages, const direction *way, char *staging)
{
    int64_t most = messages->world->wiring.message_bytes;
    MPI_Comm all = messages->world->all;
    for (int i = 0; i < way->messages.count; i++) {
        const message *whole = &way->messages.at[i];
        char *data = whole->direct ? whole->direct->data : staging + whole->offset;
        for (int64_t done = 0; done < whole->bytes; done += most) {
            int bytes = (int)sm_min(whole->bytes - done, most);
            MPI_Request *request = &messages->requests[messages->pending++];
            if (way == &messages->out)
                MPI_Isend(data + done, bytes, MPI_BYTE, whole->peer, TAG, all, request);
            else
                MPI_Irecv(data + done, bytes, MPI_BYTE, whole->peer, TAG, all, request);
        }
    }
}

static sm_view packed_view(const packing *piece, char *staging)
{
    return sm_view_dense(piece->view->type, &piece->view->box, staging + piece->offset);
}

void sm_messages_start(sm_messages *messages, char *staging)
{
    messages->pending = 0;
    post(messages, &messages->in, staging);
    for (int i = 0; i < messages->out.packings.count; i++) {
        const packing *piece = &messages->out.packings.at[i];
        sm_view packed = packed_view(piece, staging);
        sm_view_copy(&packed, piece->view);
    }
    post(messages, &messages->out, staging);
}

void sm_messages_wait(sm_messages *messages, char *staging)
{
    sm_world_complete(messages->world, messages->requests, messages->pending);
    for (int i = 0; i < messages->in.packings.count; i++) {
        const packing *piece = &messages->in.packings.at[i];
        sm_view packed = packed_view(piece, staging);
        sm_view_copy(piece->view, &packed);
    }
}
