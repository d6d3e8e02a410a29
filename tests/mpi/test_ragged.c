/* Ragged channels deliver parcels of changing sizes exactly, over every carrier. */
#include "collectives/channel/ragged.h"
#include "collectives/world/wiring.h"
#include "tests/support/fixture.h"

enum { DEVICES = 12, GROUP_SIZE = 4, MOST_BYTES = 3000, RUNS = 6 };

static const int64_t members[DEVICES] = {7, 0, 11, 3, 1, 2, 9, 8, 10, 4, 6, 5};

/* A third of the parcels are empty. */
static int64_t size_of(int run, int64_t from, int64_t to)
{
    uint64_t seed = (uint64_t)((run * (int64_t)DEVICES + from) * DEVICES + to);
    return fixture_draw(&seed, 3) ? fixture_draw(&seed, MOST_BYTES + 1) : 0;
}

static char byte_of(int run, int64_t from, int64_t to, int64_t index)
{
    return (char)(run + 7 * from + 31 * to + index + index / 251);
}

/* The other end of a parcel of this rank's. */
static int64_t peer_of(int device, int position)
{
    int place = sm_ints_find((sm_ints){members, DEVICES}, device);
    return members[place - place % GROUP_SIZE + position];
}

static void check_run(sm_arena *arena, sm_world *world, sm_device_map map,
                      sm_ragged_channel *channel, int run)
{
    int rank = sm_world_rank(world), count = sm_local_device_count(map, rank) * GROUP_SIZE;
    sm_parcel *out = SM_NEW(arena, sm_parcel, count), *in = SM_NEW(arena, sm_parcel, count);
    int64_t leaving = 0, sent = sm_world_bytes_sent(world);
    for (int i = 0; i < count; i++) {
        int device = sm_local_device(map, rank, i / GROUP_SIZE);
        int64_t peer = peer_of(device, i % GROUP_SIZE);
        out[i] = (sm_parcel){SM_NEW(arena, char, MOST_BYTES), size_of(run, device, peer)};
        in[i] = (sm_parcel){SM_NEW(arena, char, MOST_BYTES + 1), size_of(run, peer, device)};
        for (int64_t k = 0; k < out[i].bytes; k++)
            out[i].data[k] = byte_of(run, device, peer, k);
        leaving += sm_rank_of_device(map, (int)peer) == rank ? 0 : out[i].bytes;
    }
    sm_ragged_channel_run(channel, out, in);
    assert_int_equal(sm_world_bytes_sent(world) - sent, leaving);
    for (int i = 0; i < count; i++) {
        int device = sm_local_device(map, rank, i / GROUP_SIZE);
        int64_t peer = peer_of(device, i % GROUP_SIZE), wrong = 0;
        for (int64_t k = 0; k <= in[i].bytes; k++)
            wrong += in[i].data[k] != (k < in[i].bytes ? byte_of(run, peer, device, k) : 0);
        assert_int_equal(wrong, 0);
    }
}

/* Tiny limits make parcels wrap rings and span several messages. */
static void parcels_arrive_within_and_between_hosts(void **state)
{
    sm_world *world;
    sm_device_map map;
    assert_done(sm_world_start(*state, &world, &fixture_error));
    assert_done(sm_device_map_create(DEVICES, sm_world_size(world), &map, &fixture_error));
    for (int ranks_per_host = 1; ranks_per_host <= 3; ranks_per_host++) {
        sm_wiring tiny = world->wiring;
        tiny.group = sm_world_rank(world) / ranks_per_host;
        tiny.ring_bytes = 1024;
        tiny.message_bytes = 1000;
        assert_done(sm_world_rewire(world, tiny, &fixture_error));
        sm_ragged_channel *channel = sm_ragged_channel_create(
            *state, world, map, (sm_device_groups){{members, DEVICES}, GROUP_SIZE}, MOST_BYTES,
            "test");
        for (int run = 0; run < RUNS; run++)
            check_run(*state, world, map, channel, run);
    }
    sm_world_finish(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {arena_test(parcels_arrive_within_and_between_hosts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
