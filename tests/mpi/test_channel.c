/* Channels deliver seeded random routes exactly, over every carrier. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "collectives/channel.h"
#include "collectives/wiring.h"

enum { CHANNELS = 3, MOST_ROUTES = 200, UNTOUCHED = 0xA5 };

typedef struct {
    sm_arena *arena;
    sm_world *world;
} fixture;

static int64_t random_below(uint64_t *seed, int64_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*seed >> 33) % bound;
}

/* Byte `byte` of element number `element` of a piece. */
static uint8_t source_byte(uint64_t piece, int64_t element, int byte)
{
    return (uint8_t)(((piece * 1000003 + element * 16 + byte) * 0x9E3779B97F4A7C15U) >> 56);
}

/* Neither commutative nor associative, so any change of order shows. */
static uint8_t combine_bytes(uint8_t sum, uint8_t term)
{
    return (uint8_t)(sum * 3 + term);
}

static uint8_t *element_at(const sm_view *view, const int64_t *index)
{
    return (uint8_t *)view->data + sm_view_offset(view, index);
}

static void combine(void *context, const sm_view *target, const sm_view *terms, int count)
{
    (void)context;
    int size = sm_type_size(target->type);
    for (int term = 0; term < count; term++) {
        assert_true(sm_box_equal(&terms[term].box, &target->box));
        assert_int_equal((uintptr_t)terms[term].data % size, 0);
        int64_t index[SM_MAX_RANK];
        for (bool more = sm_box_first(&target->box, index); more;
             more = sm_box_next(&target->box, index)) {
            uint8_t *sum = element_at(target, index);
            const uint8_t *next = element_at(&terms[term], index);
            for (int b = 0; b < size; b++)
                sum[b] = combine_bytes(term == 0 ? 0 : sum[b], next[b]);
        }
    }
}

/* Memory of its own for a view, which moves between runs. */
typedef struct {
    int64_t bytes, first; /* `first` is the offset of the view's data */
    uint8_t *at;
} storage;

/* Dense, or with gaps, reversed dimensions and column-major order at random. */
static storage choose_layout(uint64_t *seed, sm_type type, const sm_box *box, sm_view *view)
{
    *view = (sm_view){.type = type, .box = *box};
    bool dense = random_below(seed, 2), column_major = !dense && random_below(seed, 3) == 0;
    int64_t stride = 1, first = 0;
    for (int i = 0; i < box->rank; i++) {
        int d = column_major ? i : box->rank - 1 - i;
        int64_t length = sm_span_length(box->span[d]);
        bool reversed = !dense && random_below(seed, 4) == 0;
        view->stride[d] = reversed ? -stride : stride;
        first += reversed ? (length - 1) * stride : 0;
        stride *= length + (dense ? 0 : random_below(seed, 2));
    }
    return (storage){stride * sm_type_size(type), first * sm_type_size(type), NULL};
}

typedef struct {
    int piece; /* the route whose source this one reads */
    storage source, target;
} route_data;

/* The same on every rank. */
typedef struct {
    sm_device_map map;
    int rank, count;
    sm_transfer all[MOST_ROUTES], mine[MOST_ROUTES];
    route_data data[MOST_ROUTES];
    sm_channel *channel;
    void *staging;
} exchange;

static bool owns(const exchange *job, int device)
{
    return sm_rank_of_device(job->map, device) == job->rank;
}

static sm_box random_box(uint64_t *seed, int64_t most_elements)
{
    sm_box box = {.rank = (int)random_below(seed, 4)};
    for (int d = 0; d < box.rank; d++) {
        int64_t bound = random_below(seed, 2) ? most_elements : sm_min(most_elements, 9);
        int64_t start = random_below(seed, 5), length = 1 + random_below(seed, bound);
        box.span[d] = (sm_span){start, start + length};
        most_elements /= length;
    }
    return box;
}

/* A copy, a piece for several devices, or a reduction. */
static void add_routes(exchange *job, uint64_t *seed, int64_t most_elements)
{
    static const sm_type types[] = {SM_U8, SM_BF16, SM_F32, SM_F64, SM_C128};
    enum { COPY, BROADCAST, REDUCTION } kind = random_below(seed, 3);
    sm_type type = types[random_below(seed, SM_COUNT(types))];
    int count = kind == COPY ? 1 : 2 + (int)random_below(seed, 4), first = job->count;
    sm_route route = {.terms = kind == REDUCTION ? count : 1,
                      .box = random_box(seed, most_elements)};
    for (int i = first; i < first + count; i++) {
        if (i == first || kind == REDUCTION)
            route.from = (int)random_below(seed, job->map.devices);
        if (i == first || kind == BROADCAST)
            route.to = (int)random_below(seed, job->map.devices);
        sm_transfer *transfer = &job->all[i];
        route_data *data = &job->data[i];
        *transfer = (sm_transfer){.route = route, .piece = kind == BROADCAST ? first + 1 : 0};
        data->piece = kind == BROADCAST ? first : i;
        data->source = choose_layout(seed, type, &route.box, &transfer->source);
        data->target = choose_layout(seed, type, &route.box, &transfer->target);
    }
    job->count += count;
}

/* Copies this rank's transfers to `mine`, without the views that it does not own. */
static int select_mine(exchange *job)
{
    int count = 0;
    for (int i = 0; i < job->count; i++) {
        sm_transfer transfer = job->all[i];
        bool sends = owns(job, transfer.route.from), receives = owns(job, transfer.route.to);
        transfer.source = sends ? job->all[job->data[i].piece].source : (sm_view){0};
        transfer.target = receives ? transfer.target : (sm_view){0};
        if (sends || receives)
            job->mine[count++] = transfer;
    }
    return count;
}

static exchange *random_exchange(sm_arena *arena, sm_world *world, uint64_t *seed,
                                 int64_t most_elements)
{
    exchange *job = SM_NEW(arena, exchange, 1);
    int ranks = sm_world_size(world);
    job->map = (sm_device_map){ranks + (int)random_below(seed, 5), ranks};
    job->rank = sm_world_rank(world);
    for (int64_t groups = random_below(seed, 12); groups > 0; groups--)
        add_routes(job, seed, most_elements);
    job->channel = sm_channel_create(arena, world, job->map, job->mine, select_mine(job),
                                     (sm_combiner){.apply = combine});
    job->staging = aligned_alloc(64, sm_round_up(sm_channel_staging_bytes(job->channel) + 1, 64));
    assert_non_null(job->staging);
    sm_arena_defer(arena, free, job->staging);
    return job;
}

static void allocate(sm_arena *arena, storage *memory, sm_view *view)
{
    memory->at = SM_NEW(arena, uint8_t, memory->bytes);
    memset(memory->at, UNTOUCHED, memory->bytes);
    view->data = (char *)memory->at + memory->first;
}

/* Writes what the routes from `first` on combine to. */
static void write_expected(const exchange *job, int run, int first, int terms, const sm_view *view)
{
    int size = sm_type_size(view->type);
    int64_t index[SM_MAX_RANK], element = 0;
    for (bool more = sm_box_first(&view->box, index); more; more = sm_box_next(&view->box, index)) {
        uint8_t *bytes = element_at(view, index);
        for (int b = 0; b < size; b++) {
            bytes[b] = 0;
            for (int i = first; i < first + terms; i++)
                bytes[b] = combine_bytes(
                    bytes[b], source_byte(run * MOST_ROUTES + job->data[i].piece, element, b));
        }
        element++;
    }
}

static void prepare_run(sm_arena *arena, exchange *job, int run)
{
    for (int i = 0; i < job->count; i++) {
        sm_transfer *transfer = &job->all[i];
        if (owns(job, transfer->route.from)) {
            allocate(arena, &job->data[i].source, &transfer->source);
            write_expected(job, run, i, 1, &transfer->source);
        }
        if (owns(job, transfer->route.to))
            allocate(arena, &job->data[i].target, &transfer->target);
    }
    select_mine(job);
}

/* Compares the gaps too. */
static void check_run(sm_arena *arena, const exchange *job, int run)
{
    for (int i = 0; i < job->count; i += job->all[i].route.terms) {
        if (!owns(job, job->all[i].route.to))
            continue;
        storage expected = job->data[i].target;
        sm_view view = job->all[i].target;
        allocate(arena, &expected, &view);
        write_expected(job, run, i, job->all[i].route.terms, &view);
        assert_int_equal(memcmp(job->data[i].target.at, expected.at, expected.bytes), 0);
    }
}

/* Several channels are in flight at once, and each rank waits for them in an order of its own. Odd
 * ranks meet the others at a barrier before they wait, and even ranks after. */
static void run_together(sm_arena *arena, sm_world *world, exchange *const *jobs, int run)
{
    int rank = sm_world_rank(world);
    for (int i = 0; i < CHANNELS; i++) {
        prepare_run(arena, jobs[i], run);
        sm_channel_start(jobs[i]->channel, jobs[i]->staging);
    }
    if (run == 1 && rank % 2 == 1)
        sm_world_barrier(world);
    for (int i = 0; i < CHANNELS; i++) {
        const exchange *job = jobs[(i + rank + run) % CHANNELS];
        sm_channel_wait(job->channel);
        check_run(arena, job, run);
    }
    if (run == 1 && rank % 2 == 0)
        sm_world_barrier(world);
}

static void check_random_routes(const fixture *test, sm_world *world, int rounds,
                                int64_t most_elements)
{
    for (int round = 0; round < rounds; round++) {
        sm_arena *arena = sm_arena_child(test->arena);
        uint64_t seed = round;
        exchange *jobs[CHANNELS];
        for (int i = 0; i < CHANNELS; i++)
            jobs[i] = random_exchange(arena, world, &seed, most_elements);
        for (int run = 0; run < 2; run++)
            run_together(arena, world, jobs, run);
        sm_arena_destroy(arena);
    }
}

/* Tiny limits make small pieces wrap rings and span several messages. */
static void check_wiring(const fixture *test, int ranks_per_node)
{
    sm_wiring usual = test->world->wiring;
    sm_wiring tiny = {.group = sm_world_rank(test->world) / ranks_per_node,
                      .ring_bytes = 1024,
                      .bundle_bytes = 200,
                      .message_bytes = 1000};
    sm_world_rewire(test->arena, test->world, tiny);
    check_random_routes(test, test->world, 12, 400);
    usual.group = tiny.group;
    sm_world_rewire(test->arena, test->world, usual);
    check_random_routes(test, test->world, 1, 20000);
}

static void delivers_through_a_window(void **state)
{
    check_wiring(*state, INT32_MAX);
}

static void delivers_by_messages(void **state)
{
    check_wiring(*state, 1);
}

static void delivers_within_and_between_nodes(void **state)
{
    check_wiring(*state, 2);
}

static void delivers_in_a_world_alone(void **state)
{
    const fixture *test = *state;
    check_random_routes(test, sm_world_alone(test->arena), 3, 400);
}

/* The receiver's targets are strided, so each piece that crosses takes room in staging. */
static void sends_a_shared_piece_to_a_rank_once(void **state)
{
    const fixture *test = *state;
    int ranks = sm_world_size(test->world), rank = sm_world_rank(test->world);
    sm_wiring wiring = test->world->wiring;
    wiring.group = rank;
    sm_world_rewire(test->arena, test->world, wiring);
    if (rank == 0)
        return;
    sm_box box = {.rank = 1, .span = {{0, 64}}};
    sm_transfer transfers[4];
    for (int i = 0; i < 4; i++)
        transfers[i] =
            (sm_transfer){.route = {.from = 0, .to = 4 * rank + i, .terms = 1, .box = box},
                          .target = {.type = SM_U8, .box = box, .stride = {2}},
                          .piece = 1};
    sm_channel *channel =
        sm_channel_create(test->arena, test->world, (sm_device_map){4 * ranks, ranks}, transfers, 4,
                          (sm_combiner){0});
    assert_int_equal(sm_channel_staging_bytes(channel), 64);
}

static int start(void **state)
{
    sm_arena *arena = sm_arena_create();
    fixture *test = *state = SM_NEW(arena, fixture, 1);
    test->arena = arena;
    sm_error err;
    return sm_world_start(arena, &test->world, &err);
}

static int finish(void **state)
{
    fixture *test = *state;
    sm_world_finish(test->world);
    sm_arena_destroy(test->arena);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(delivers_through_a_window),
        cmocka_unit_test(delivers_by_messages),
        cmocka_unit_test(delivers_within_and_between_nodes),
        cmocka_unit_test(delivers_in_a_world_alone),
        cmocka_unit_test(sends_a_shared_piece_to_a_rank_once),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
