/* Each figure of a machine has a probe: a small program whose time depends mostly on that figure.
 * The probes run through the ordinary planner and executor, on all ranks at once, and each figure
 * is then set so that the cost model gives its probe's measured time. */
#include "exec/calibrate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/scanner.h"
#include "exec/executable.h"
#include "exec/kernel.h"
#include "formats/program.h"
#include "partition/cost_model.h"

typedef struct {
    double *figure;
    double slowest, fastest; /* the values that it may take */
    const char *program;
    sm_plan *plan;
    double seconds;
} probe;

typedef struct {
    sm_arena *arena;
    sm_world *world;
    const sm_cpu *cpu;
    sm_machine *machine;
    int shrink; /* what lengths are divided by */
    int threads;
    SM_LIST(probe) probes;
} calibration;

/* The probes */

static void add_probe(calibration *c, double *figure, double slowest, double fastest,
                      const char *computations)
{
    const char *program = sm_format(c->arena,
                                    "HloModule probe\n"
                                    "larger { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                                    "  ROOT c = f32[] maximum(a, b) }\n"
                                    "less { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                                    "  ROOT c = pred[] compare(a, b), direction=LT }\n%s",
                                    computations);
    *figure = fastest;
    SM_PUSH(c->arena, c->probes, (probe){figure, slowest, fastest, .program = program});
}

static void add_rate(calibration *c, double *figure, const char *computations)
{
    add_probe(c, figure, 1e3, 1e15, computations);
}

static void add_delay(calibration *c, double *figure, const char *computations)
{
    add_probe(c, figure, 1, 1e-10, computations);
}

/* A program of one op on x and y. `root` is its shape and the rest of its line. */
static const char *once(const calibration *c, const char *x, const char *y, const char *root)
{
    return sm_format(c->arena,
                     "ENTRY main { x = %s parameter(0)\n y = %s parameter(1)\n"
                     "  ROOT result = %s }",
                     x, y, root);
}

/* A loop whose `body` makes `next` from x, which is its state, and y, which stays the same. */
static const char *looped(const calibration *c, const char *shape, const char *sharding,
                          int64_t trips, const char *body)
{
    sm_buffer text = {.arena = c->arena};
    const char *state = sm_format(c->arena, "(s32[], %s, %s)", shape, shape);
    const char *unpack = sm_format(c->arena,
                                   "s = %s parameter(0)\n"
                                   "i = s32[] get-tuple-element(s), index=0\n",
                                   state);
    sm_buffer_print(&text,
                    "more { %s n = s32[] constant(%" PRId64 ")\n"
                    "  ROOT go = pred[] compare(i, n), direction=LT }\n",
                    unpack, sm_max(trips / c->shrink / c->shrink, 2));
    sm_buffer_print(&text,
                    "trip { %s x = %s get-tuple-element(s), index=1\n"
                    "  y = %s get-tuple-element(s), index=2\n %s\n"
                    "  one = s32[] constant(1)\n j = s32[] add(i, one)\n"
                    "  ROOT t = %s tuple(j, next, y) }\n",
                    unpack, shape, shape, body, state);
    sm_buffer_print(&text,
                    "ENTRY main { x = %s parameter(0), sharding=%s\n"
                    "  y = %s parameter(1), sharding=%s\n zero = s32[] constant(0)\n"
                    "  s = %s tuple(zero, x, y)\n w = %s while(s), condition=more, body=trip\n"
                    "  ROOT result = %s get-tuple-element(w), index=1 }",
                    shape, sharding, shape, sharding, state, state, shape);
    return text.data;
}

static const char *vector_of(const calibration *c, double bytes)
{
    return sm_format(c->arena, "f32[%.0f]", ceil(bytes / 4));
}

/* Applies the two ops in turn, `count` times in all, to a tensor of that size. A binary op's second
 * operand is y. The trips add up to about `total` bytes. */
static const char *chain(const calibration *c, double bytes, double total, int count,
                         const char *const ops[2], bool binary)
{
    const char *shape = vector_of(c, bytes), *last = "x";
    sm_buffer body = {.arena = c->arena};
    for (int i = 0; i < count; i++) {
        const char *name = i == count - 1 ? "next" : sm_format(c->arena, "v%d", i);
        sm_buffer_print(&body, "%s = %s %s(%s%s)\n", name, shape, ops[i % 2], last,
                        binary ? ", y" : "");
        last = name;
    }
    return looped(c, shape, "{replicated}", (int64_t)(total / bytes), body.data);
}

static const char *product(const calibration *c, const char *type, int m, int k, int n)
{
    return once(c, sm_format(c->arena, "%s[%d,%d]", type, m, k),
                sm_format(c->arena, "%s[%d,%d]", type, k, n),
                sm_format(c->arena,
                          "%s[%d,%d] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
                          type, m, n));
}

static const char *const arithmetic_ops[] = {"add", "multiply"};

static void add_memory_probes(calibration *c)
{
    const double mebibyte = 1 << 20, shrink = c->shrink * c->shrink;
    sm_machine *m = c->machine;
    add_delay(c, &m->op_seconds, chain(c, 4, 4 * 20000, 1, arithmetic_ops, true));
    if (m->near_cache_bytes > 0)
        add_rate(c, &m->near_cache_bytes_per_second,
                 chain(c, m->near_cache_bytes / 4, 64 * mebibyte, 1, arithmetic_ops, true));
    if (m->cache_bytes > 0)
        add_rate(c, &m->cache_bytes_per_second,
                 chain(c, m->cache_bytes / 6, 128 * mebibyte, 1, arithmetic_ops, true));
    double beyond = fmin(fmax(8 * m->cache_bytes, 64 * mebibyte), m->memory_bytes / 8) / shrink;
    double bytes = fmax(beyond, 2 * fmax(m->cache_bytes, m->near_cache_bytes));
    const char *large = vector_of(c, bytes);
    /* A vector times a matrix only reads. */
    add_rate(c, &m->memory_bytes_per_second,
             product(c, "f32", 1, (int)ceil(bytes / 4 / 4000), 4000));
    add_probe(c, &m->write_cost, 16, 0.25,
              once(c, large, "f32[]", sm_format(c->arena, "%s negate(x)", large)));
    /* Enough arithmetic to take about as long as its memory traffic. */
    add_probe(c, &m->memory_overlap, 0, 1, chain(c, bytes / 2, bytes, 12, arithmetic_ops, true));
    if (m->cache_bytes > 0) {
        /* Less of the last cache is of use than hwloc reports, above all if other jobs share it. */
        const char *half = vector_of(c, m->cache_bytes / 2);
        add_probe(c, &m->cache_bytes, m->cache_bytes / 2, m->cache_bytes,
                  once(c, half, "f32[]", sm_format(c->arena, "%s negate(x)", half)));
    }
    int side = 2560 / c->shrink;
    const char *square = sm_format(c->arena, "f32[%d,%d]", side, side);
    add_rate(c, &m->transposed_bytes_per_second,
             sm_format(c->arena,
                       "ENTRY main { x = %s parameter(0)\n t = %s transpose(x), dimensions={1,0}\n"
                       "  ROOT result = %s negate(t) }",
                       square, square, square));
}

static void add_arithmetic_probes(calibration *c)
{
    static const char *const functions[] = {"exponential", "tanh"};
    const double mebibyte = 1 << 20;
    sm_machine *m = c->machine;
    double *rate = m->flops_per_second, block = fmax(m->near_cache_bytes / 4, 1 << 16);
    int side = (int)(1024 * cbrt(c->threads)) / c->shrink;
    add_rate(c, &rate[SM_IN_VECTORS], chain(c, block, 32 * mebibyte, 12, arithmetic_ops, true));
    add_rate(c, &rate[SM_IN_FUNCTIONS], chain(c, block, 16 * mebibyte, 2, functions, false));
    const char *rows = sm_format(c->arena, "f32[%d,1024]", side / 4);
    add_rate(c, &rate[SM_IN_SCALARS],
             once(c, rows, "f32[]",
                  sm_format(c->arena, "%s sort(x), dimensions={1}, to_apply=less", rows)));
    add_rate(c, &rate[SM_IN_PRODUCTS], product(c, "f32", side, side, side));
    add_rate(c, &rate[SM_IN_NARROW_PRODUCTS], product(c, "bf16", side, side, side));
    const char *images = sm_format(c->arena, "f32[%d,%d,32,96]", side / 128, 32 / c->shrink);
    add_rate(c, &rate[SM_IN_SMALL_FILTERS],
             once(c, images, "f32[3,3,96,96]",
                  sm_format(c->arena,
                            "%s convolution(x, y), window={size=3x3 pad=1_1x1_1}, "
                            "dim_labels=b01f_01io->b01f",
                            images)));
    /* So thin that its arithmetic and its stores take about as long. */
    add_probe(c, &m->product_overlap, 0, 1, product(c, "f32", 4 * side, 24, 2 * side));
}

/* Ranks form a grid of nodes by places in a node, and the probes go along one dimension of it. */
static void add_link_probes(calibration *c, sm_link *link, int nodes, int places, int along)
{
    const char *tiled =
        sm_format(c->arena, "{devices=[%d,%d,1]<=[%d]}", nodes, places, nodes * places);
    const char *small = sm_format(c->arena, "f32[%d,%d,1]", nodes, places);
    const char *body =
        sm_format(c->arena,
                  "lowest = f32[] constant(-inf)\n"
                  "most = f32[%d] reduce(x, lowest), dimensions={%d,2}, to_apply=larger\n"
                  "all = %s broadcast(most), dimensions={%d}\n next = %s minimum(x, all)",
                  along ? nodes : places, along, small, !along, small);
    add_delay(c, &link->latency_seconds, looped(c, small, tiled, 1024, body));

    int group = along ? places : nodes, length = (1 << 21) / group / c->shrink / c->shrink + 1;
    const char *large = sm_format(c->arena, "f32[%d,%d,%d]", nodes, places, length);
    const char *gathered =
        along ? sm_format(c->arena, "[%d,1,1,%d]<=[%d]", nodes, places, nodes * places)
              : sm_format(c->arena, "[1,%d,1,%d]<=[%d,%d]T(1,0)", places, nodes, nodes, places);
    add_rate(
        c, &link->bytes_per_second,
        sm_format(c->arena,
                  "ENTRY main { x = %s parameter(0), sharding=%s\n"
                  "  ROOT result = %s copy(x), sharding={devices=%s last_tile_dim_replicate} }",
                  large, tiled, large, gathered));
}

/* Measuring */

/* Each 16 bits are a bf16 from 2^-7 to 1, so each 32 are an f32 in that range too. */
static void fill_inputs(const sm_executable *executable, const sm_plan *plan, int device)
{
    uint32_t state = 1;
    for (int input = 0; input < plan->graph->inputs.count; input++) {
        sm_view tile;
        if (!sm_executable_input(executable, input, device, &tile))
            continue;
        int64_t count = sm_box_elements(&tile.box) * sm_type_size(tile.type) / 2;
        for (uint16_t *half = (uint16_t *)tile.data; count-- > 0; half++) {
            state = state * 1664525 + 1013904223;
            *half = (uint16_t)(0x3c00 + (state >> 16) * 0x380 / 0x10000);
        }
    }
}

typedef struct {
    const calibration *calibration;
    probe *probe;
    sm_arena *arena; /* for the executable */
    sm_executable *executable;
} trial;

static sm_status prepare(void *context, sm_error *err)
{
    trial *t = context;
    const calibration *c = t->calibration;
    int ranks = sm_world_size(c->world);
    const sm_plan_options options = {.device_count = ranks, .evaluate = sm_kernel_evaluate};
    sm_graph *graph;
    SM_TRY(sm_program_parse(c->arena, "a probe", sm_bytes_of(t->probe->program),
                            &(sm_read_options){0}, &graph, err));
    SM_TRY(sm_plan_create(c->arena, graph, &options, &t->probe->plan, err));
    SM_TRY(sm_executable_bind(t->arena, t->probe->plan, c->world, (sm_device_map){ranks, ranks},
                              c->cpu, NULL, &t->executable, err));
    fill_inputs(t->executable, t->probe->plan, sm_world_rank(c->world));
    return SM_OK;
}

static int rising(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* The median of the slowest rank's times, after one run that is not counted. */
static sm_status time_runs(const trial *t, sm_error *err)
{
    enum { LEAST_RUNS = 5, MOST_RUNS = 101, NANOSECONDS = 400000000 };
    const calibration *c = t->calibration;
    int64_t times[MOST_RUNS], spent = 0;
    int runs = 0, most = c->shrink > 1 ? 1 : MOST_RUNS;
    SM_TRY(sm_executable_run(t->executable, err));
    while (runs < most && (runs < LEAST_RUNS || spent < NANOSECONDS)) {
        sm_world_barrier(c->world);
        int64_t start = sm_nanoseconds();
        SM_TRY(sm_executable_run(t->executable, err));
        times[runs] = sm_nanoseconds() - start;
        sm_world_max(c->world, &times[runs], 1);
        spent += times[runs++];
    }
    qsort(times, (size_t)runs, sizeof *times, rising);
    int64_t median = times[runs / 2];
    t->probe->seconds = (double)median * 1e-9;
    return SM_OK;
}

static sm_status measure(const calibration *c, probe *p, sm_error *err)
{
    trial t = {c, p, .arena = sm_arena_child(c->arena)};
    SM_TRY(sm_world_agree(c->world, sm_arena_protect(c->arena, prepare, &t, err), err));
    SM_TRY(time_runs(&t, err));
    sm_arena_destroy(t.arena);
    return SM_OK;
}

/* Fitting */

/* Bisects, on a logarithmic scale unless the range starts at 0. */
static void fit(const calibration *c, const probe *p)
{
    enum { HALVINGS = 24 };
    sm_arena *scratch = sm_arena_child(c->arena);
    double slow = p->slowest, fast = p->fastest;
    for (int i = 0; i < HALVINGS; i++) {
        *p->figure = p->slowest > 0 ? sqrt(slow * fast) : (slow + fast) / 2;
        bool too_slow = sm_plan_cost(scratch, p->plan, c->machine).step_seconds > p->seconds;
        *(too_slow ? &slow : &fast) = *p->figure;
    }
    sm_arena_destroy(scratch);
}

/* A probe depends a little on other figures too, so they are fitted in turn until they settle. */
static void fit_all(const calibration *c)
{
    enum { ROUNDS = 12 };
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < c->probes.count; i++)
            fit(c, &c->probes.at[i]);
}

static sm_status check_layout(sm_world *world, const sm_topology *topology, sm_error *err)
{
    int ranks = sm_world_size(world);
    if (ranks < 2)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "calibrate measures the links between ranks; start at least 2 with mpirun");
    int64_t worst[] = {topology->node_ranks, -topology->node_ranks,
                       sm_world_rank(world) % topology->node_ranks != topology->node_position};
    sm_world_max(world, worst, SM_COUNT(worst));
    if (worst[0] != -worst[1] || worst[2])
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "calibrate needs as many ranks on each node, numbered one node after "
                       "another; use mpirun --map-by ppr:N:node");
    return SM_OK;
}

sm_status sm_calibrate(sm_arena *arena, sm_world *world, const sm_topology *topology,
                       const sm_cpu *cpu, bool quick, sm_machine *out, sm_error *err)
{
    SM_TRY(check_layout(world, topology, err));
    /* All ranks must build the same probes, so they take the least that any has. */
    int64_t least[] = {-topology->memory_share, -topology->l3_share, -topology->l2_share,
                       -sm_pool_threads(cpu->pool)};
    sm_world_max(world, least, SM_COUNT(least));
    int places = topology->node_ranks, nodes = sm_world_size(world) / places;
    *out = (sm_machine){.name = "this machine",
                        .measured = true,
                        .memory_bytes = (double)-least[0],
                        .cache_bytes = (double)-least[1],
                        .near_cache_bytes = (double)-least[2],
                        .devices_per_node = nodes > 1 ? places : 0};
    calibration c = {arena, world, cpu, out, .shrink = quick ? 8 : 1, .threads = (int)-least[3]};
    add_memory_probes(&c);
    add_arithmetic_probes(&c);
    if (places > 1)
        add_link_probes(&c, &out->link, nodes, places, 1);
    if (nodes > 1)
        add_link_probes(&c, &out->network, nodes, places, 0);
    for (int i = 0; i < c.probes.count; i++)
        SM_TRY(measure(&c, &c.probes.at[i], err));
    fit_all(&c);
    if (out->cache_bytes == 0)
        out->cache_bytes_per_second = out->memory_bytes_per_second;
    if (out->near_cache_bytes == 0)
        out->near_cache_bytes_per_second = out->cache_bytes_per_second;
    out->link = places > 1 ? out->link : out->network;
    out->network = nodes > 1 ? out->network : out->link;
    out->host = out->network; /* host code runs on one of the ranks */
    return SM_OK;
}
