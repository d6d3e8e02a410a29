/* Each kind of exchange gives every device the right values, sends what its plan says, and is bound
 * in memory that is linear in the devices. */
#include "tests/support/fixture.h"

#include "collectives/world/wiring.h"
#include "exec/arguments.h"
#include "tests/support/plans.h"

static sm_world *world;

/* How an f32[rows,columns] input becomes the output. */
typedef enum { COPY, SUM_ROWS, SHIFT_ROWS } operation;

typedef struct {
    const char *name;
    operation does;
    const char *from, *to; /* shardings */
} exchange;

typedef SM_LIST(exchange) exchanges;

static const char *tiled(sm_arena *arena, int rows, int columns, int devices, bool transposed)
{
    int copies = devices / (rows * columns);
    return sm_format(arena, "{devices=[%d,%d,%d]<=%s last_tile_dim_replicate}", rows, columns,
                     copies,
                     transposed ? sm_format(arena, "[%d,2]T(1,0)", devices / 2)
                                : sm_format(arena, "[%d]", devices));
}

static exchanges exchanges_among(sm_arena *arena, int n)
{
    const char *rows = tiled(arena, n, 1, n, false), *columns = tiled(arena, 1, n, n, false);
    const char *whole = "{replicated}", *one = "{maximal device=1}";
    exchanges all = {0};
    SM_PUSH(arena, all, (exchange){"all-gather", COPY, rows, whole});
    SM_PUSH(arena, all, (exchange){"strided all-gather", COPY, columns, whole});
    SM_PUSH(arena, all, (exchange){"all-to-all", COPY, rows, columns});
    SM_PUSH(arena, all, (exchange){"broadcast", COPY, one, whole});
    SM_PUSH(arena, all, (exchange){"scatter", COPY, one, rows});
    SM_PUSH(arena, all, (exchange){"gather", COPY, rows, one});
    SM_PUSH(arena, all, (exchange){"shift", SHIFT_ROWS, rows, rows});
    SM_PUSH(arena, all, (exchange){"all-reduce", SUM_ROWS, rows, whole});
    SM_PUSH(arena, all, (exchange){"reduce-scatter", SUM_ROWS, rows, columns});
    SM_PUSH(arena, all, (exchange){"reduce", SUM_ROWS, rows, one});
    if (n % 2 || n == 2)
        return all;
    const char *grid = tiled(arena, n / 2, 2, n, false);
    SM_PUSH(arena, all, (exchange){"permute", COPY, rows, tiled(arena, n, 1, n, true)});
    SM_PUSH(arena, all,
            (exchange){"all-gather in groups", COPY, grid, tiled(arena, 1, 2, n, true)});
    SM_PUSH(arena, all, (exchange){"broadcast of halves", COPY, one, tiled(arena, 2, 1, n, false)});
    SM_PUSH(arena, all, (exchange){"all-to-all of a grid", COPY, columns, grid});
    SM_PUSH(arena, all,
            (exchange){"all-reduce in groups", SUM_ROWS, grid, tiled(arena, 1, 2, n, true)});
    return all;
}

static const sm_plan *plan_of(sm_arena *arena, const exchange *e, int devices, int rows,
                              int columns)
{
    const char *entry =
        sm_format(arena, "x = f32[%d,%d] parameter(0), sharding=%s\nz = f32[] constant(0)\n", rows,
                  columns, e->from);
    const char *ops[] = {
        [COPY] = sm_format(arena, "ROOT y = f32[%d,%d] copy(x)", rows, columns),
        [SUM_ROWS] = sm_format(arena,
                               "s = f32[%d] reduce(x, z), dimensions={0}, to_apply=sum\n"
                               "ROOT y = f32[1,%d] reshape(s)",
                               columns, columns),
        [SHIFT_ROWS] =
            sm_format(arena, "ROOT y = f32[%d,%d] pad(x, z), padding=1_-1x0_0", rows, columns)};
    return plan_with_options(
        arena,
        "\nsum {\na = f32[] parameter(0)\nb = f32[] parameter(1)\nROOT c = f32[] add(a, b)\n}\n",
        sm_format(arena, "%s%s, sharding=%s\n", entry, ops[e->does], e->to),
        (sm_plan_options){.device_count = devices});
}

/* Whole numbers whose sums are exact, and can be worked out without a loop. */
static float input_at(int64_t row, int64_t column)
{
    return (float)(row + column % 8191);
}

static float output_at(operation does, int64_t rows, int64_t row, int64_t column)
{
    int64_t sum = rows * (rows - 1) / 2 + rows * (column % 8191);
    if (does == SHIFT_ROWS)
        return row ? input_at(row - 1, column) : 0;
    return does == COPY ? input_at(row, column) : (float)sum;
}

static void fill(const sm_arguments *arguments, int device)
{
    sm_view tile;
    if (!sm_arguments_tile(arguments, SM_INPUT_SIDE, 0, device, &tile))
        return;
    float *at = (float *)tile.data;
    for (int64_t row = tile.box.span[0].start; row < tile.box.span[0].stop; row++)
        for (int64_t column = tile.box.span[1].start; column < tile.box.span[1].stop; column++)
            *at++ = input_at(row, column);
}

/* Checks copies of a tile too, and not only the one that would be written to a file. */
static void check_output(const sm_arguments *arguments, const exchange *e, int rows, int device)
{
    sm_view tile;
    if (!sm_arguments_tile(arguments, SM_OUTPUT_SIDE, 0, device, &tile))
        return;
    const float *at = (const float *)tile.data;
    for (int64_t row = tile.box.span[0].start; row < tile.box.span[0].stop; row++)
        for (int64_t column = tile.box.span[1].start; column < tile.box.span[1].stop; column++)
            if (*at++ != output_at(e->does, rows, row, column))
                fail_msg("the %s left a wrong value on device %d", e->name, device);
}

/* Returns the bytes that the busiest rank sent. */
static int64_t run(sm_arena *arena, const sm_plan *plan, const exchange *e, int rows)
{
    sm_device_map map;
    assert_done(sm_device_map_create(plan->device_count, world->size, &map, &fixture_error));
    sm_runtime *runtime = sm_runtime_on_cpu(arena, world, sm_cpu_plain(sm_isa_best()));
    sm_executable *x;
    assert_done(sm_executable_bind(arena, runtime, plan, map, NULL, &x, &fixture_error));
    sm_arguments arguments;
    assert_done(sm_arguments_create(arena, x, &arguments, &fixture_error));
    int count = sm_local_device_count(map, world->rank);
    for (int i = 0; i < count; i++)
        fill(&arguments, sm_local_device(map, world->rank, i));
    int64_t before = sm_world_bytes_sent(world);
    assert_done(sm_execute(x, &arguments, &fixture_error));
    int64_t sent = sm_world_bytes_sent(world) - before;
    for (int i = 0; i < count; i++)
        check_output(&arguments, e, rows, sm_local_device(map, world->rank, i));
    sm_world_max(world, &sent, 1);
    return sent;
}

/* Ranks that give the same number count as one host. */
static void join_host(int host)
{
    sm_wiring wiring = world->wiring;
    wiring.group = host;
    assert_done(sm_world_rewire(world, wiring, &fixture_error));
}

static void check_bytes(sm_arena *parent, int host)
{
    int n = world->size;
    if (n == 1)
        return;
    join_host(host);
    exchanges all = exchanges_among(parent, n);
    for (const exchange *e = all.at; e < all.at + all.count; e++) {
        sm_arena *arena = sm_arena_child(parent);
        int columns = e->does == SUM_ROWS ? 262147 : 262147 / n + 1; /* a payload just over 1 MiB */
        const sm_plan *plan = plan_of(arena, e, n, n, columns);
        int64_t planned = plan->summary.bytes_sent, sent = run(arena, plan, e, n);
        if (planned == 0 || sent < planned - planned / 10 || sent > planned + planned / 10)
            fail_msg("the %s sent %ld bytes, and planned %ld", e->name, (long)sent, (long)planned);
        sm_arena_destroy(arena);
    }
}

static void sends_the_planned_bytes_within_a_host(void **state)
{
    check_bytes(*state, 0);
}

static void sends_the_planned_bytes_between_hosts(void **state)
{
    check_bytes(*state, world->rank);
}

static void sends_the_planned_bytes_on_hosts_of_two_ranks(void **state)
{
    check_bytes(*state, world->rank / 2);
}

static void sends_the_planned_bytes_on_unlike_hosts(void **state)
{
    check_bytes(*state, world->rank % 3 == 1);
}

static void a_gather_from_one_tile_is_passed_on(void **state)
{
    sm_arena *arena = *state;
    enum { LENGTH = 1 << 18 };
    const exchange e = {"gather of one row", COPY, tiled(arena, world->size, 1, world->size, false),
                        "{replicated}"};
    join_host(world->rank);
    const int64_t sent = run(arena, plan_of(arena, &e, world->size, 1, LENGTH), &e, 1);
    assert_int_equal(sent, world->size > 1 ? LENGTH * sizeof(float) : 0);
}

/* Tiles are uneven, and in the second shape some are empty. */
static void devices_that_receive_together_get_their_own_values(void **state)
{
    join_host(world->rank / 2);
    exchanges all = exchanges_among(*state, 40);
    for (const exchange *e = all.at; e < all.at + all.count; e++) {
        run(*state, plan_of(*state, e, 40, 79, 118), e, 79);
        run(*state, plan_of(*state, e, 40, 41, 30), e, 41);
    }
}

/* The linker sends every call of calloc here, and arenas take their memory by it. */
static _Atomic int64_t allocated_bytes;
void *__real_calloc(size_t count, size_t size); /* NOLINT */
void *__wrap_calloc(size_t count, size_t size); /* NOLINT */
void *__wrap_calloc(size_t count, size_t size)  /* NOLINT */
{
    allocated_bytes += (int64_t)(count * size);
    return __real_calloc(count, size);
}

static int64_t bytes_to_bind(sm_arena *parent, int kind, int devices)
{
    sm_arena *arena = sm_arena_child(parent);
    const exchange *e = &exchanges_among(arena, devices).at[kind];
    const sm_plan *plan = plan_of(arena, e, devices, devices, devices);
    int64_t before = allocated_bytes;
    run(arena, plan, e, devices);
    int64_t bytes = allocated_bytes - before;
    sm_arena_destroy(arena);
    return bytes;
}

/* With a route for each pair of devices, four times as many would take 16 times the memory. */
static void binding_is_linear_in_the_devices(void **state)
{
    join_host(0);
    exchanges all = exchanges_among(*state, 48);
    for (int kind = 0; kind < all.count; kind++) {
        int64_t few = bytes_to_bind(*state, kind, 48), many = bytes_to_bind(*state, kind, 192);
        assert_true(many > 0);
        if (many > 8 * few + (1 << 20))
            fail_msg("binding the %s took %ld bytes, then %ld", all.at[kind].name, (long)few,
                     (long)many);
    }
}

int main(void)
{
    sm_arena *arena = sm_arena_create();
    if (sm_world_start(arena, &world, &fixture_error) != SM_OK)
        return 1;
    const struct CMUnitTest tests[] = {
        arena_test(sends_the_planned_bytes_within_a_host),
        arena_test(sends_the_planned_bytes_between_hosts),
        arena_test(sends_the_planned_bytes_on_hosts_of_two_ranks),
        arena_test(sends_the_planned_bytes_on_unlike_hosts),
        arena_test(a_gather_from_one_tile_is_passed_on),
        arena_test(devices_that_receive_together_get_their_own_values),
        arena_test(binding_is_linear_in_the_devices),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    sm_world_finish(world);
    sm_arena_destroy(arena);
    return failures;
}
