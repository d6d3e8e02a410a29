/* The probes, as HLO text. Their sizes follow from the machine's caches, and from no workload. */
#include "exec/probes.h"

#include <inttypes.h>
#include <math.h>

#include "base/buffer.h"

typedef struct {
    sm_arena *arena;
    sm_machine *machine;
    sm_probe_setting setting;
    sm_probes probes;
} writer;

static const double mebibyte = 1 << 20;
static const char *const arithmetic_ops[] = {"add", "multiply"};

static const char reducers[] =
    "sum { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }\n"
    "larger { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] maximum(a, b) }\n"
    "less { a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
    "  ROOT c = pred[] compare(a, b), direction=LT }\n"
    "argmax { a = f32[] parameter(0)\n i = s32[] parameter(1)\n"
    "  b = f32[] parameter(2)\n j = s32[] parameter(3)\n"
    "  above = pred[] compare(a, b), direction=GT\n nan = pred[] compare(a, a), direction=NE\n"
    "  wins = pred[] or(above, nan)\n same = pred[] compare(a, b), direction=EQ\n"
    "  first = pred[] compare(i, j), direction=LT\n ties = pred[] and(same, first)\n"
    "  keeps = pred[] or(wins, ties)\n c = f32[] select(wins, a, b)\n"
    "  k = s32[] select(keeps, i, j)\n ROOT t = (f32[], s32[]) tuple(c, k) }\n";

/* Gives the latest probe a further program. */
static void add_program(writer *w, const char *computations)
{
    const char **program = w->probes.at[w->probes.count - 1].programs;
    while (*program)
        program++;
    *program = sm_format(w->arena, "HloModule probe\n%s%s", reducers, computations);
}

static void add_probe(writer *w, double *figure, double slowest, double fastest,
                      const char *computations)
{
    SM_PUSH(w->arena, w->probes, (sm_probe){.figure = figure, slowest, fastest});
    add_program(w, computations);
}

static void add_rate(writer *w, double *figure, const char *computations)
{
    add_probe(w, figure, 1e3, 1e15, computations);
}

static void add_delay(writer *w, double *figure, const char *computations)
{
    add_probe(w, figure, 1, 1e-13, computations);
}

/* A program of x and y whose `body` makes `result`. */
static const char *straight(const writer *w, const char *x, const char *y, const char *body)
{
    return sm_format(w->arena,
                     "ENTRY main { x = %s parameter(0)\n y = %s parameter(1)\n"
                     "  zero = f32[] constant(0)\n lowest = f32[] constant(-inf)\n %s }",
                     x, y, body);
}

/* A program of one op on x and y. `root` is its shape and the rest of its line. */
static const char *once(const writer *w, const char *x, const char *y, const char *root)
{
    return straight(w, x, y, sm_format(w->arena, "ROOT result = %s", root));
}

/* A loop whose `body` makes `next` from x, which is its state, and y, which stays the same. */
static const char *looped(const writer *w, const char *shape, const char *sharding, int64_t trips,
                          const char *body)
{
    sm_buffer text = {.arena = w->arena};
    const char *state = sm_format(w->arena, "(s32[], %s, %s)", shape, shape);
    const char *unpack = sm_format(w->arena,
                                   "s = %s parameter(0)\n"
                                   "i = s32[] get-tuple-element(s), index=0\n",
                                   state);
    sm_buffer_print(&text,
                    "more { %s n = s32[] constant(%" PRId64 ")\n"
                    "  ROOT go = pred[] compare(i, n), direction=LT }\n",
                    unpack, sm_max(trips / w->setting.shrink / w->setting.shrink, 2));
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

static const char *vector_of(const writer *w, double bytes)
{
    return sm_format(w->arena, "f32[%.0f]", ceil(bytes / 4));
}

/* Applies the two ops in turn, `count` times in all, to a tensor of that size. A binary op's second
 * operand is y. The trips add up to about `total` bytes. */
static const char *chain(const writer *w, double bytes, double total, int count,
                         const char *const ops[2], bool binary)
{
    const char *shape = vector_of(w, bytes), *last = "x";
    sm_buffer body = {.arena = w->arena};
    for (int i = 0; i < count; i++) {
        const char *name = i == count - 1 ? "next" : sm_format(w->arena, "v%d", i);
        sm_buffer_print(&body, "%s = %s %s(%s%s)\n", name, shape, ops[i % 2], last,
                        binary ? ", y" : "");
        last = name;
    }
    return looped(w, shape, "{replicated}", (int64_t)(total / bytes), body.data);
}

static const char *product(const writer *w, const char *type, int m, int k, int n)
{
    return once(w, sm_format(w->arena, "%s[%d,%d]", type, m, k),
                sm_format(w->arena, "%s[%d,%d]", type, k, n),
                sm_format(w->arena,
                          "%s[%d,%d] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
                          type, m, n));
}

/* Reads a tensor and writes another, which have that many bytes together. */
static const char *copying(const writer *w, double bytes)
{
    const char *half = vector_of(w, bytes / 2);
    return once(w, half, "f32[]", sm_format(w->arena, "%s negate(x)", half));
}

static void add_cache_probes(writer *w)
{
    sm_machine *m = w->machine;
    if (m->near_cache_bytes > 0)
        add_rate(w, &m->near_cache_bytes_per_second,
                 chain(w, m->near_cache_bytes / 4, 32 * mebibyte, 1, arithmetic_ops, true));
    if (m->cache_bytes == 0)
        return;
    double least = fmax(2 * m->near_cache_bytes, m->cache_bytes / 32);
    double within = fmax(least, fmin(2 * least, m->cache_bytes / 4));
    add_rate(w, &m->cache_bytes_per_second,
             chain(w, within / 2, 32 * mebibyte, 1, arithmetic_ops, true));
    if (m->cache_bytes <= within)
        return;
    /* Less of the last cache is of use than hwloc reports, above all if other jobs share it. */
    add_probe(w, &m->cache_bytes, within, m->cache_bytes, copying(w, m->cache_bytes));
    for (int part = 2; part <= 4 && m->cache_bytes / part > within; part *= 2)
        add_program(w, copying(w, m->cache_bytes / part));
}

static void add_memory_probes(writer *w)
{
    sm_machine *m = w->machine;
    double shrink = w->setting.shrink * w->setting.shrink;
    double beyond = fmin(fmax(4 * m->cache_bytes, 64 * mebibyte), m->memory_bytes / 16) / shrink;
    double bytes = fmax(beyond, 2 * fmax(m->cache_bytes, m->near_cache_bytes));
    /* A vector times a matrix only reads. */
    add_rate(w, &m->memory_bytes_per_second,
             product(w, "f32", 1, (int)ceil(bytes / 4 / 4000), 4000));
    add_probe(w, &m->write_cost, 16, 0.25, copying(w, bytes));
    /* Enough arithmetic to take about as long as its memory traffic. */
    add_probe(w, &m->memory_overlap, 0, 1, chain(w, bytes / 2, 0, 12, arithmetic_ops, true));
    int side = 2560 / w->setting.shrink;
    const char *square = sm_format(w->arena, "f32[%d,%d]", side, side);
    add_rate(w, &m->transposed_bytes_per_second,
             straight(w, square, "f32[]",
                      sm_format(w->arena,
                                "t = %s transpose(x), dimensions={1,0}\n"
                                "ROOT result = %s negate(t)",
                                square, square)));
}

/* Steps of other kinds than a chain has: a reduction of each row, its broadcast, and a choice. */
static const char *mixture(const writer *w, double bytes)
{
    int rows = (int)ceil(bytes / 4 / 512);
    const char *shape = sm_format(w->arena, "f32[%d,512]", rows);
    const char *body =
        sm_format(w->arena,
                  "lowest = f32[] constant(-inf)\n p = %s multiply(x, y)\n"
                  "most = f32[%d] reduce(p, lowest), dimensions={1}, to_apply=larger\n"
                  "all = %s broadcast(most), dimensions={0}\n q = %s add(x, all)\n"
                  "low = pred[%d,512] compare(q, y), direction=LT\n next = %s select(low, q, y)",
                  shape, rows, shape, shape, rows, shape);
    return looped(w, shape, "{replicated}", (int64_t)(16 * mebibyte / bytes), body);
}

static void add_loop_probes(writer *w)
{
    static const char *const functions[] = {"exponential", "tanh"};
    static const char *const divisions[] = {"divide", "multiply"};
    sm_machine *m = w->machine;
    double *rate = m->flops_per_second, block = fmax(m->near_cache_bytes / 4, 1 << 16);
    add_delay(w, &m->op_seconds, chain(w, 4, 4 * 20000, 1, arithmetic_ops, true));
    add_rate(w, &rate[SM_IN_VECTORS], chain(w, block, 16 * mebibyte, 12, arithmetic_ops, true));
    add_program(w, mixture(w, block));
    add_rate(w, &rate[SM_IN_FUNCTIONS], chain(w, block, 8 * mebibyte, 2, functions, false));
    add_rate(w, &rate[SM_IN_DIVISIONS], chain(w, block, 8 * mebibyte, 4, divisions, true));
}

static int product_side(const writer *w)
{
    return (int)(768 * cbrt(w->setting.threads)) / w->setting.shrink;
}

static void add_product_probes(writer *w)
{
    sm_machine *m = w->machine;
    double *rate = m->flops_per_second;
    int side = product_side(w);
    add_rate(w, &rate[SM_IN_PRODUCTS], product(w, "f32", side, side, side));
    add_rate(w, &rate[SM_IN_NARROW_PRODUCTS], product(w, "bf16", side, side, side));
    const char *images =
        sm_format(w->arena, "f32[%d,%d,32,96]", (side + 127) / 128, 32 / w->setting.shrink);
    add_rate(w, &rate[SM_IN_SMALL_FILTERS],
             once(w, images, "f32[3,3,96,96]",
                  sm_format(w->arena,
                            "%s convolution(x, y), window={size=3x3 pad=1_1x1_1}, "
                            "dim_labels=b01f_01io->b01f",
                            images)));
    add_rate(w, &m->thin_flops_per_second, product(w, "f32", 8, 2 * side, 2 * side));
    /* Few rows use each packed element, and then few terms go into each stored one. */
    add_delay(w, &m->packing_seconds, product(w, "f32", 24, 2 * side, 2 * side));
    add_probe(w, &m->product_overlap, 0, 1, product(w, "f32", 4 * side, 24, 2 * side));
}

/* Looks up single elements of x, at places that y's bits scatter over all of it. */
static void add_look_up_probes(writer *w, int count)
{
    const char *table = sm_format(w->arena, "f32[%d]", count);
    const char *indices = sm_format(w->arena, "u32[%d,1]", count);
    const char *places = sm_format(w->arena,
                                   "last = u32[] constant(%d)\n"
                                   "mask = %s broadcast(last), dimensions={}\n"
                                   "places = %s and(y, mask)\n ROOT result = %s",
                                   count - 1, indices, indices, table);
    add_rate(w, &w->machine->op_rates[SM_OP_GATHER],
             straight(w, table, indices,
                      sm_format(w->arena,
                                "%s gather(x, places), offset_dims={}, collapsed_slice_dims={0}, "
                                "start_index_map={0}, index_vector_dim=1, slice_sizes={1}",
                                places)));
    add_rate(w, &w->machine->op_rates[SM_OP_SCATTER],
             straight(w, table, indices,
                      sm_format(w->arena,
                                "%s scatter(x, places, x), update_window_dims={}, "
                                "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
                                "index_vector_dim=1, to_apply=sum",
                                places)));
}

/* Each of these ops has a kernel unlike any other. */
static void add_kernel_probes(writer *w)
{
    double *rate = w->machine->op_rates;
    int rows = (int)sm_max(128 * w->setting.threads / w->setting.shrink / w->setting.shrink, 8);
    const char *x = sm_format(w->arena, "f32[%d,1024]", rows);
    add_rate(
        w, &w->machine->flops_per_second[SM_IN_SCALARS],
        once(w, x, "f32[]", sm_format(w->arena, "%s sort(x), dimensions={1}, to_apply=less", x)));
    add_rate(
        w, &rate[SM_OP_FFT],
        once(w, x, "f32[]",
             sm_format(w->arena, "c64[%d,513] fft(x), fft_type=RFFT, fft_length={1024}", rows)));
    add_rate(w, &rate[SM_OP_CUMULATIVE],
             once(w, x, "f32[]",
                  sm_format(w->arena,
                            "%s reduce-window(x, zero), "
                            "window={size=1x1024 pad=0_0x1023_0}, to_apply=sum",
                            x)));
    add_rate(
        w, &rate[SM_OP_REDUCE],
        straight(
            w, x, "s32[]",
            sm_format(
                w->arena,
                "places = s32[%d,1024] iota(), iota_dimension=1\n"
                "ROOT result = (f32[%d], s32[%d]) reduce(x, places, lowest, y), dimensions={1}, "
                "to_apply=argmax",
                rows, rows, rows)));
    add_rate(w, &rate[SM_OP_TOP_K],
             once(w, sm_format(w->arena, "f32[%d,32768]", rows / 8), "f32[]",
                  sm_format(w->arena, "(f32[%d,8], s32[%d,8]) topk(x), k=8, largest=true", rows / 8,
                            rows / 8)));
    add_rate(w, &rate[SM_OP_REDUCE_WINDOW],
             once(w, sm_format(w->arena, "f32[%d,32,96]", rows), "f32[]",
                  sm_format(w->arena,
                            "f32[%d,30,96] reduce-window(x, lowest), "
                            "window={size=3x3x1}, to_apply=larger",
                            rows - 2)));
    add_look_up_probes(w, (1 << 17) / w->setting.shrink / w->setting.shrink);
}

/* Of a tensor with `length` elements on each rank. */
static const char *reducing(const writer *w, const char *tiled, int along, int length, int trips)
{
    int nodes = w->setting.nodes, places = w->setting.places;
    const char *shape = sm_format(w->arena, "f32[%d,%d,%d]", nodes, places, length);
    const char *body =
        sm_format(w->arena,
                  "lowest = f32[] constant(-inf)\n"
                  "most = f32[%d,%d] reduce(x, lowest), dimensions={%d}, to_apply=larger\n"
                  "all = %s broadcast(most), dimensions={%d,2}\n next = %s minimum(x, all)",
                  along ? nodes : places, length, along, shape, !along, shape);
    return looped(w, shape, tiled, trips, body);
}

/* Lines of a program that gather its parameter 0, which is `tiled`, as `gathered`. */
static const char *gathering(const writer *w, const char *tiled, int along, const char **shape)
{
    int nodes = w->setting.nodes, places = w->setting.places;
    int length = (1 << 21) / (along ? places : nodes) / w->setting.shrink / w->setting.shrink + 1;
    const char *devices =
        along ? sm_format(w->arena, "[%d,1,1,%d]<=[%d]", nodes, places, nodes * places)
              : sm_format(w->arena, "[1,%d,1,%d]<=[%d,%d]T(1,0)", places, nodes, nodes, places);
    *shape = sm_format(w->arena, "f32[%d,%d,%d]", nodes, places, length);
    return sm_format(w->arena,
                     "x = %s parameter(0), sharding=%s\n"
                     "gathered = %s copy(x), sharding={devices=%s last_tile_dim_replicate}\n",
                     *shape, tiled, *shape, devices);
}

/* The exchanges go along one dimension of the grid of ranks. `overlap` may be NULL. */
static void add_link_probes(writer *w, sm_link *link, double *overlap, int along)
{
    int nodes = w->setting.nodes, places = w->setting.places, shrink = w->setting.shrink;
    const char *tiled =
        sm_format(w->arena, "{devices=[%d,%d,1]<=[%d]}", nodes, places, nodes * places);
    add_delay(w, &link->latency_seconds, reducing(w, tiled, along, 1, 512));
    const char *shape, *gather = gathering(w, tiled, along, &shape);
    add_rate(w, &link->bytes_per_second, sm_format(w->arena, "ENTRY main { %s }", gather));
    add_program(w, reducing(w, tiled, along, (1 << 18) / shrink / shrink, 4));
    if (!overlap)
        return;
    const char *square = sm_format(w->arena, "f32[%d,%d]", product_side(w), product_side(w));
    add_probe(w, overlap, 0, 1,
              sm_format(w->arena,
                        "ENTRY main { %s y = %s parameter(1), sharding={replicated}\n"
                        "  work = %s dot(y, y), lhs_contracting_dims={1}, "
                        "rhs_contracting_dims={0}, sharding={replicated}\n"
                        "  ROOT result = (%s, %s) tuple(gathered, work) }",
                        gather, square, square, shape, square));
}

sm_probes sm_probes_for(sm_arena *arena, sm_machine *machine, sm_probe_setting setting)
{
    writer w = {arena, machine, setting, {0}};
    add_loop_probes(&w);
    add_memory_probes(&w);
    add_cache_probes(&w);
    add_product_probes(&w);
    add_kernel_probes(&w);
    /* Within a node the processors do the copying, so nothing overlaps there. */
    if (setting.places > 1)
        add_link_probes(&w, &machine->link, NULL, 1);
    if (setting.nodes > 1)
        add_link_probes(&w, &machine->network, &machine->network_overlap, 0);
    return w.probes;
}
