/* The parcels for a rank of this host pass through its ring as one stream of bytes, and those for
 * any other rank are messages. Two ranks list their parcels in the same order: by group, then by
 * sender, then by receiver. */
#include "collectives/channel/ragged.h"

#include <string.h>

#include "collectives/world/wiring.h"

/* The parcels that go one way between this rank and one other. */
typedef struct {
    SM_LIST(int64_t) parcels; /* their indices */
    int rank;
    bool incoming;
    sm_ring *ring; /* NULL for a rank on another host */

    /* The state of a run through the ring */
    uint64_t ticket;
    int64_t left; /* bytes */
    int next;     /* the first parcel that has not passed whole */
    int64_t done; /* how many of that parcel's bytes have passed */
} lane;

typedef struct {
    int64_t out, in;
} local_parcel;

struct sm_ragged_channel {
    sm_world *world;
    const char *label;
    SM_LIST(lane *) lanes;
    SM_LIST(local_parcel) local;
    MPI_Request *requests;
    int posted;
};

typedef struct {
    sm_arena *arena;
    sm_ragged_channel *channel;
    sm_device_map map;
    sm_device_groups groups;
    lane **lanes; /* by rank, the outgoing one first */
    int64_t remote_parcels;
} ragged_builder;

static void add_to_lane(ragged_builder *b, int rank, bool incoming, int64_t parcel)
{
    sm_world *world = b->channel->world;
    lane **way = &b->lanes[2 * rank + incoming];
    if (!*way) {
        *way = SM_COPY(b->arena, (&(lane){.rank = rank, .incoming = incoming}), 1);
        if (world->host_of[rank] == world->host_of[world->rank]) {
            sm_neighbour *neighbour = sm_window_find(&world->window, rank);
            (*way)->ring = incoming ? &neighbour->in : &neighbour->out;
        }
        SM_PUSH(b->arena, b->channel->lanes, *way);
    }
    SM_PUSH(b->arena, (*way)->parcels, parcel);
    b->remote_parcels += !(*way)->ring;
}

static void add_pair(ragged_builder *b, const int64_t *members, int from, int to)
{
    int rank = b->channel->world->rank;
    int sender = sm_rank_of_device(b->map, (int)members[from]);
    int receiver = sm_rank_of_device(b->map, (int)members[to]);
    local_parcel ends = {(int64_t)sm_local_index(b->map, (int)members[from]) * b->groups.size + to,
                         (int64_t)sm_local_index(b->map, (int)members[to]) * b->groups.size + from};
    if (sender == receiver)
        SM_PUSH(b->arena, b->channel->local, ends);
    else if (sender == rank)
        add_to_lane(b, receiver, false, ends.out);
    else
        add_to_lane(b, sender, true, ends.in);
}

/* Visits only the pairs that have an end on this rank. `own` has room for a group's positions. */
static void add_group(ragged_builder *b, const int64_t *members, int *own)
{
    int rank = b->channel->world->rank, own_count = 0;
    for (int i = 0; i < b->groups.size; i++)
        if (sm_rank_of_device(b->map, (int)members[i]) == rank)
            own[own_count++] = i;
    for (int from = 0; from < b->groups.size; from++) {
        bool sends = sm_rank_of_device(b->map, (int)members[from]) == rank;
        for (int i = 0; i < (sends ? b->groups.size : own_count); i++)
            add_pair(b, members, from, sends ? i : own[i]);
    }
}

sm_ragged_channel *sm_ragged_channel_create(sm_arena *arena, sm_world *world, sm_device_map map,
                                            sm_device_groups groups, int64_t most_bytes,
                                            const char *label)
{
    sm_arena *temporary = sm_arena_child(arena);
    sm_ragged_channel *channel = SM_NEW(arena, sm_ragged_channel, 1);
    *channel = (sm_ragged_channel){.world = world, .label = label};
    ragged_builder b = {arena, channel, map, groups, SM_NEW(temporary, lane *, 2 * world->size), 0};
    int *own = SM_NEW(temporary, int, groups.size);
    for (int first = 0; first < groups.devices.count; first += groups.size)
        add_group(&b, &groups.devices.at[first], own);
    if (b.remote_parcels) {
        int64_t messages = b.remote_parcels * sm_ceil_div(most_bytes, world->wiring.message_bytes);
        channel->requests = SM_NEW(arena, MPI_Request, messages);
    }
    sm_arena_destroy(temporary);
    return channel;
}

static void post_parcel(sm_ragged_channel *channel, const lane *way, sm_parcel parcel)
{
    sm_world *world = channel->world;
    for (int64_t done = 0; done < parcel.bytes; done += world->wiring.message_bytes) {
        int bytes = (int)sm_min(parcel.bytes - done, world->wiring.message_bytes);
        MPI_Request *request = &channel->requests[channel->posted++];
        if (way->incoming)
            MPI_Irecv(parcel.data + done, bytes, MPI_BYTE, way->rank, SM_TAG_RAGGED, world->all,
                      request);
        else
            MPI_Isend(parcel.data + done, bytes, MPI_BYTE, way->rank, SM_TAG_RAGGED, world->all,
                      request);
    }
}

/* Posts a lane's messages, or queues it for its ring behind the channels that are pending. */
static void open_lane(sm_ragged_channel *channel, lane *way, const sm_parcel *parcels)
{
    int64_t bytes = 0;
    for (int i = 0; i < way->parcels.count; i++) {
        bytes += parcels[way->parcels.at[i]].bytes;
        if (!way->ring)
            post_parcel(channel, way, parcels[way->parcels.at[i]]);
    }
    channel->world->bytes_sent += way->incoming ? 0 : bytes;
    way->left = way->ring ? bytes : 0;
    way->done = way->next = 0;
    if (way->left)
        way->ticket = way->ring->next_ticket++;
}

/* Copies the lane's next bytes between its parcels and a chunk of the ring. */
static void copy_chunk(lane *way, const sm_parcel *parcels, char *chunk, int64_t bytes)
{
    for (int64_t copied = 0; copied < bytes;) {
        sm_parcel parcel = parcels[way->parcels.at[way->next]];
        int64_t part = sm_min(parcel.bytes - way->done, bytes - copied);
        if (part && way->incoming)
            memcpy(parcel.data + way->done, chunk + copied, (size_t)part);
        else if (part)
            memcpy(chunk + copied, parcel.data + way->done, (size_t)part);
        copied += part;
        way->done += part;
        if (way->done == parcel.bytes) {
            way->done = 0;
            way->next++;
        }
    }
}

static bool pass_chunk(const sm_world *world, lane *way, const sm_parcel *parcels)
{
    if (!way->left || way->ring->now_serving != way->ticket)
        return false;
    int64_t bytes = sm_min(way->left, world->window.chunk_bytes);
    char *chunk = (way->incoming ? sm_ring_peek : sm_ring_reserve)(way->ring, bytes);
    if (!chunk)
        return false;
    copy_chunk(way, parcels, chunk, bytes);
    (way->incoming ? sm_ring_release : sm_ring_publish)(way->ring, bytes);
    way->left -= bytes;
    way->ring->now_serving += !way->left;
    return true;
}

static void stream_lanes(sm_ragged_channel *channel, const sm_parcel *out, const sm_parcel *in)
{
    sm_progress *progress = &channel->world->progress;
    sm_wait wait = {.label = channel->label};
    for (;;) {
        bool moved = false, open = false;
        for (int i = 0; i < channel->lanes.count; i++) {
            lane *way = channel->lanes.at[i];
            moved |= pass_chunk(channel->world, way, way->incoming ? in : out);
            open |= way->left > 0;
        }
        progress->moves += moved;
        if (!open)
            return;
        moved |= progress->pending && progress->advance(progress);
        sm_progress_end_turn(progress, channel->world->all, &wait, moved);
    }
}

void sm_ragged_channel_run(sm_ragged_channel *channel, const sm_parcel *out, const sm_parcel *in)
{
    sm_world *world = channel->world;
    sm_progress_lock(&world->progress);
    channel->posted = 0;
    for (int incoming = 0; incoming < 2; incoming++)
        for (int i = 0; i < channel->lanes.count; i++)
            if (channel->lanes.at[i]->incoming == incoming)
                open_lane(channel, channel->lanes.at[i], incoming ? in : out);
    stream_lanes(channel, out, in);
    for (int i = 0; i < channel->local.count; i++) {
        local_parcel ends = channel->local.at[i];
        if (out[ends.out].bytes)
            memcpy(in[ends.in].data, out[ends.out].data, (size_t)out[ends.out].bytes);
    }
    for (int i = 0; i < channel->posted; i++)
        sm_progress_complete(&world->progress, world->all, &channel->requests[i], channel->label);
    sm_progress_unlock(&world->progress);
}
