/* The probes, as HLO text. Their sizes follow from the machine's caches, and from no workload. */
#include "exec/calibrate/probes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text/strbuf.h"

typedef struct {
    sm_arena *arena;
    sm_machine *machine;
    sm_probe_setting setting;
    sm_probes probes;
    bool in_place; /* the result of each program that is added takes the place of x */
} writer;

enum { FEW = 32 }; /* rows, columns or terms of a product, but too many for a thin one */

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
    *program = sm_format(w->arena, "HloModule probe%s\n%s%s",
                         w->in_place ? ", buffer_donor={(0, {})}" : "", reducers, computations);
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

static void add_share(writer *w, double *figure, const char *computations)
{
    add_probe(w, figure, 0, 1, computations);
}

/* Shrinks the size of a tensor for a quick calibration, along both of its sides. */
static double shrunk(const writer *w, double amount)
{
    return amount / w->setting.shrink / w->setting.shrink;
}

/* Caps a size so that the memory could hold that many tensors of it. */
static double affordable(const writer *w, double bytes, int times)
{
    double memory = w->machine->memory_bytes;
    return memory > 0 ? fmin(bytes, memory / times) : bytes;
}

/* The bytes of a tensor of which a few fit the near cache. */
static double small_bytes(const writer *w)
{
    return fmax(w->machine->near_cache_bytes / 4, 1 << 16);
}

/* The bytes of a tensor that is far too large for the near cache. */
static double large_bytes(const writer *w)
{
    return shrunk(w, affordable(w, fmax(16 * w->machine->near_cache_bytes, 24 * mebibyte), 100));
}

/* How many rows of that many f32 make up those bytes. */
static int rows_in(double bytes, int length)
{
    return (int)ceil(bytes / 4 / length);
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
    sm_strbuf text = {.arena = w->arena};
    const char *state = sm_format(w->arena, "(s32[], %s, %s)", shape, shape);
    const char *unpack = sm_format(w->arena,
                                   "s = %s parameter(0)\n"
                                   "i = s32[] get-tuple-element(s), index=0\n",
                                   state);
    sm_strbuf_print(&text,
                    "more { %s n = s32[] constant(%" PRId64 ")\n"
                    "  ROOT go = pred[] compare(i, n), direction=LT }\n",
                    unpack, sm_max((int64_t)shrunk(w, (double)trips), 2));
    sm_strbuf_print(&text,
                    "trip { %s x = %s get-tuple-element(s), index=1\n"
                    "  y = %s get-tuple-element(s), index=2\n %s\n"
                    "  one = s32[] constant(1)\n j = s32[] add(i, one)\n"
                    "  ROOT t = %s tuple(j, next, y) }\n",
                    unpack, shape, shape, body, state);
    sm_strbuf_print(&text,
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

/* Lines that make `next` from x by the two ops in turn, `count` in all. A binary op's second
 * operand is y. */
static const char *steps(const writer *w, const char *shape, int count, const char *const ops[2],
                         bool binary)
{
    const char *last = "x";
    sm_strbuf body = {.arena = w->arena};
    for (int i = 0; i < count; i++) {
        const char *name = i == count - 1 ? "next" : sm_format(w->arena, "v%d", i);
        sm_strbuf_print(&body, "%s = %s %s(%s%s)\n", name, shape, ops[i % 2], last,
                        binary ? ", y" : "");
        last = name;
    }
    return body.data;
}

/* A loop of elementwise ops on a tensor of that size, whose trips add up to about `total` bytes. */
static const char *chain(const writer *w, double bytes, double total, int count,
                         const char *const ops[2], bool binary)
{
    const char *shape = vector_of(w, bytes);
    return looped(w, shape, "{replicated}", (int64_t)(total / bytes),
                  steps(w, shape, count, ops, binary));
}

static const char *product(const writer *w, const char *type, int m, int k, int n)
{
    return once(w, sm_format(w->arena, "%s[%d,%d]", type, m, k),
                sm_format(w->arena, "%s[%d,%d]", type, k, n),
                sm_format(w->arena,
                          "%s[%d,%d] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
                          strcmp(type, "s8") ? type : "s32", m, n));
}

/* A product whose right operand is stored by columns. */
static const char *turned_product(const writer *w, const char *type, int m, int k, int n)
{
    return once(w, sm_format(w->arena, "%s[%d,%d]", type, m, k),
                sm_format(w->arena, "%s[%d,%d]", type, n, k),
                sm_format(w->arena,
                          "%s[%d,%d] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
                          type, m, n));
}

/* Reads a tensor of that size, and writes another. */
static const char *copying(const writer *w, double bytes)
{
    const char *shape = vector_of(w, bytes);
    return once(w, shape, "f32[]", sm_format(w->arena, "%s negate(x)", shape));
}

static const char *transposing(const writer *w, int side)
{
    const char *square = sm_format(w->arena, "f32[%d,%d]", side, side);
    return straight(w, square, "f32[]",
                    sm_format(w->arena,
                              "t = %s transpose(x), dimensions={1,0}\n"
                              "ROOT result = %s negate(t)",
                              square, square));
}

/* Memory and caches */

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
    add_rate(w, &m->cache_bytes_per_second, copying(w, within / 2));
    if (m->cache_bytes <= within)
        return;
    /* Less of the last cache is of use than hwloc reports, above all if other jobs share it. */
    add_probe(w, &m->cache_bytes, within, m->cache_bytes, copying(w, m->cache_bytes / 2));
    for (int part = 2; part <= 4 && m->cache_bytes / part > within; part *= 2)
        add_program(w, copying(w, m->cache_bytes / part / 2));
}

static void add_memory_probes(writer *w)
{
    sm_machine *m = w->machine;
    double cached = fmax(m->cache_bytes, m->near_cache_bytes);
    double ample = affordable(w, fmin(fmax(8 * cached, 64 * mebibyte), 256 * mebibyte), 32);
    double bytes = fmax(shrunk(w, ample), 2 * cached);
    /* A vector times a matrix only reads. */
    add_rate(w, &m->memory_bytes_per_second, product(w, "f32", 1, rows_in(bytes, 4000), 4000));
    if (w->setting.shrink == 1)
        add_program(w, product(w, "bf16", 1, rows_in(bytes, 1500), 3000));
    add_probe(w, &m->write_cost, 16, 0.25, copying(w, bytes / 2));
    w->in_place = true;
    add_probe(w, &m->rewrite_cost, 16, 0.01, copying(w, bytes));
    w->in_place = false;
    /* Enough arithmetic to take about as long as its memory traffic. */
    const char *shape = vector_of(w, shrunk(w, bytes / 2));
    add_share(w, &m->memory_overlap,
              straight(w, shape, shape, steps(w, shape, 12, arithmetic_ops, true)));
    /* Rows of whole pages compete for the caches' sets. */
    int side = (int)sqrt(1.5 * large_bytes(w) / 4);
    add_rate(w, &m->transposed_bytes_per_second, transposing(w, side / 8 * 8 - 8));
    add_program(w, transposing(w, side < 1024 ? side : side / 1024 * 1024));
}

/* Fusions */

/* Lines that make `next` by reducing each row of a matrix and taking the result to all of the row,
 * that many times over. */
static const char *normalising(const writer *w, int rows, int length, const char *reducer,
                               int times)
{
    const char *shape = sm_format(w->arena, "f32[%d,%d]", rows, length), *last = "x";
    sm_strbuf body = {.arena = w->arena};
    sm_strbuf_print(&body, "start = f32[] constant(%s)\n", strcmp(reducer, "sum") ? "-inf" : "0");
    for (int i = 0; i < times; i++) {
        const char *name = i == times - 1 ? "next" : sm_format(w->arena, "v%d", i);
        sm_strbuf_print(&body,
                        "p%d = %s multiply(%s, y)\n"
                        "each%d = f32[%d] reduce(p%d, start), dimensions={1}, to_apply=%s\n"
                        "all%d = %s broadcast(each%d), dimensions={0}\n"
                        "%s = %s minimum(%s, all%d)\n",
                        i, shape, last, i, rows, i, reducer, i, shape, i, name, shape, last, i);
        last = sm_format(w->arena, "apart%d", i);
        if (i < times - 1) /* or all the steps would be one nest, which passes no data on */
            sm_strbuf_print(&body, "%s = %s opt-barrier(%s)\n", last, shape, name);
    }
    return body.data;
}

static const char *reducing_rows(const writer *w, int length, const char *reducer)
{
    int rows = rows_in(small_bytes(w), length);
    return looped(w, sm_format(w->arena, "f32[%d,%d]", rows, length), "{replicated}", 24,
                  normalising(w, rows, length, reducer, 1));
}

static const char *choosing(const writer *w)
{
    int count = rows_in(small_bytes(w), 1);
    const char *shape = sm_format(w->arena, "f32[%d]", count);
    return looped(w, shape, "{replicated}", 32,
                  sm_format(w->arena,
                            "p = %s multiply(x, y)\n short = bf16[%d] convert(p)\n"
                            "q = %s convert(short)\n low = pred[%d] compare(q, y), direction=LT\n"
                            "next = %s select(low, x, q)",
                            shape, count, shape, count, shape));
}

/* Trips that give each point of a plate the mean of itself and its four neighbours. */
static const char *blurring(const writer *w, double bytes, int length, int64_t trips,
                            const char *sharding)
{
    static const int taps[][2] = {{0, 1}, {1, 0}, {1, 2}, {2, 1}};
    int rows = rows_in(bytes, length);
    const char *shape = sm_format(w->arena, "f32[%d,%d]", rows, length), *sum = "x";
    sm_strbuf body = {.arena = w->arena};
    sm_strbuf_print(&body,
                    "rim = f32[] constant(0)\n all = f32[%d,%d] pad(x, rim), padding=1_1x1_1\n",
                    rows + 2, length + 2);
    for (int i = 0; i < SM_COUNT(taps); i++) {
        sm_strbuf_print(&body,
                        "tap%d = %s slice(all), slice={[%d:%d], [%d:%d]}\n"
                        "sum%d = %s add(%s, tap%d)\n",
                        i, shape, taps[i][0], taps[i][0] + rows, taps[i][1], taps[i][1] + length, i,
                        shape, sum, i);
        sum = sm_format(w->arena, "sum%d", i);
    }
    sm_strbuf_print(&body,
                    "fifth = f32[] constant(0.2)\n weight = %s broadcast(fifth), dimensions={}\n"
                    "next = %s multiply(%s, weight)",
                    shape, shape, sum);
    return looped(w, shape, sharding, trips, body.data);
}

/* Each trip takes the first element of each row round to its end. */
static const char *rolling(const writer *w, int length)
{
    int rows = rows_in(small_bytes(w), length);
    const char *shape = sm_format(w->arena, "f32[%d,%d]", rows, length);
    return looped(w, shape, "{replicated}", 32,
                  sm_format(w->arena,
                            "first = f32[%d,1] slice(x), slice={[0:%d], [0:1]}\n"
                            "rest = f32[%d,%d] slice(x), slice={[0:%d], [1:%d]}\n"
                            "rolled = %s concatenate(rest, first), dimensions={1}\n"
                            "next = %s add(x, rolled)",
                            rows, rows, rows, length - 1, rows, length, shape, shape));
}

static void add_fusion_probes(writer *w)
{
    static const char *const functions[] = {"exponential", "tanh"};
    static const char *const divisions[] = {"divide", "multiply"};
    sm_machine *m = w->machine;
    double *rate = m->flops_per_second, small = small_bytes(w);
    add_delay(w, &m->op_seconds, chain(w, 4, 4 * 10000, 1, arithmetic_ops, true));
    add_program(w, chain(w, 256, 256 * 10000, 1, arithmetic_ops, true));
    add_rate(w, &rate[SM_IN_VECTORS], chain(w, small, 16 * mebibyte, 12, arithmetic_ops, true));
    add_rate(w, &rate[SM_IN_CHOICES], choosing(w));
    add_rate(w, &rate[SM_IN_REDUCTIONS], reducing_rows(w, 1024, "sum"));
    add_program(w, reducing_rows(w, 1024, "larger"));
    add_rate(w, &rate[SM_IN_FUNCTIONS], chain(w, small, 8 * mebibyte, 2, functions, false));
    add_rate(w, &rate[SM_IN_DIVISIONS], chain(w, small, 8 * mebibyte, 4, divisions, true));
    add_delay(w, &m->row_seconds, reducing_rows(w, 24, "sum"));
    add_rate(w, &m->reread_bytes_per_second, blurring(w, small, 1536, 32, "{replicated}"));
    add_delay(w, &m->edge_seconds, rolling(w, 96));
}

/* Probes that would wait for memory if their ops, or their trips, did not run band by band. */
static void add_reuse_probes(writer *w)
{
    int rows = rows_in(large_bytes(w) / 2, 1024);
    const char *shape = sm_format(w->arena, "f32[%d,1024]", rows);
    add_rate(w, &w->machine->chained_bytes_per_second,
             straight(w, shape, shape, normalising(w, rows, 1024, "sum", 3)));
    add_rate(w, &w->machine->looped_bytes_per_second,
             blurring(w, large_bytes(w), 1536, 12, "{replicated}"));
    add_program(w, blurring(w, large_bytes(w) / 4, 1536, 24, "{replicated}"));
}

/* Products */

static int product_side(const writer *w)
{
    return (int)(640 * cbrt(w->setting.threads)) / w->setting.shrink;
}

static void add_peak_probe(writer *w, sm_arithmetic kind, const char *type, int parts)
{
    int side = product_side(w);
    add_rate(w, &w->machine->flops_per_second[kind],
             product(w, type, 3 * side / 2 / parts, 2 * side, 2 * side));
}

/* Few rows or columns use each packed element, and then few terms go into each stored one. */
static void add_handling_probes(writer *w, sm_handling *handling, const char *type)
{
    int length = 384 / w->setting.shrink, count = rows_in(small_bytes(w), 384);
    add_delay(w, &handling->packing_seconds, product(w, type, FEW, count, length));
    add_program(w, product(w, type, count, length, FEW));
    add_program(w, turned_product(w, type, FEW, count, length));
    add_delay(w, &handling->storing_seconds, product(w, type, count, FEW, length));
}

static void add_product_probes(writer *w)
{
    sm_machine *m = w->machine;
    int side = product_side(w), many = rows_in(large_bytes(w), 2 * side);
    add_peak_probe(w, SM_IN_PRODUCTS, "f32", 1);
    add_peak_probe(w, SM_IN_NARROW_PRODUCTS, "bf16", 1);
    add_peak_probe(w, SM_IN_HALF_PRODUCTS, "f16", 4);
    add_peak_probe(w, SM_IN_BYTE_PRODUCTS, "s8", 4);
    const char *images =
        sm_format(w->arena, "f32[%d,%d,32,96]", (side + 127) / 128, 32 / w->setting.shrink);
    add_rate(w, &m->flops_per_second[SM_IN_SMALL_FILTERS],
             once(w, images, "f32[3,3,96,96]",
                  sm_format(w->arena,
                            "%s convolution(x, y), window={size=3x3 pad=1_1x1_1}, "
                            "dim_labels=b01f_01io->b01f",
                            images)));
    add_rate(w, &m->thin_flops_per_second, product(w, "f32", 8, side, 2 * side));
    add_handling_probes(w, &m->handling, "f32");
    add_handling_probes(w, &m->narrow_handling, "bf16");
    add_share(w, &m->fetch_overlap, product(w, "f32", FEW, many, 2 * side));
    add_share(w, &m->product_overlap, product(w, "f32", many, FEW, 2 * side));
}

/* Other kernels */

/* Looks up single elements of x, at places that y's bits scatter over all of it. */
static void add_look_up_probes(writer *w, int count)
{
    const char *table = sm_format(w->arena, "f32[%d]", count);
    const char *indices = sm_format(w->arena, "u32[%d,1]", count);
    const char *host_ranks = sm_format(w->arena,
                                       "last = u32[] constant(%d)\n"
                                       "mask = %s broadcast(last), dimensions={}\n"
                                       "places = %s and(y, mask)\n ROOT result = %s",
                                       count - 1, indices, indices, table);
    add_rate(w, &w->machine->op_rates[SM_OP_GATHER],
             straight(w, table, indices,
                      sm_format(w->arena,
                                "%s gather(x, places), offset_dims={}, collapsed_slice_dims={0}, "
                                "start_index_map={0}, index_vector_dim=1, slice_sizes={1}",
                                host_ranks)));
    add_rate(w, &w->machine->op_rates[SM_OP_SCATTER],
             straight(w, table, indices,
                      sm_format(w->arena,
                                "%s scatter(x, places, x), update_window_dims={}, "
                                "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
                                "index_vector_dim=1, to_apply=sum",
                                host_ranks)));
}

static const char *finding_largest(const writer *w, int rows, int length)
{
    return straight(w, sm_format(w->arena, "f32[%d,%d]", rows, length), "s32[]",
                    sm_format(w->arena,
                              "places = s32[%d,%d] iota(), iota_dimension=1\n"
                              "ROOT result = (f32[%d], s32[%d]) reduce(x, places, lowest, y), "
                              "dimensions={1}, to_apply=argmax",
                              rows, length, rows, rows));
}

static const char *pooling(const writer *w, int rows, int stride)
{
    return once(w, sm_format(w->arena, "f32[%d,33,96]", rows), "f32[]",
                sm_format(w->arena,
                          "f32[%d,%d,96] reduce-window(x, lowest), "
                          "window={size=3x3x1 stride=%dx%dx1 pad=1_1x1_1x0_0}, to_apply=larger",
                          (rows - 1) / stride + 1, 32 / stride + 1, stride, stride));
}

/* Each of these ops has a kernel unlike any other. */
static void add_kernel_probes(writer *w)
{
    double *rate = w->machine->op_rates;
    int rows = (int)fmax(shrunk(w, 128.0 * w->setting.threads), 8);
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
    add_rate(w, &rate[SM_OP_REDUCE], finding_largest(w, 2 * rows, 512));
    add_rate(w, &rate[SM_OP_TOP_K],
             once(w, sm_format(w->arena, "f32[%d,32768]", rows / 8), "f32[]",
                  sm_format(w->arena, "(f32[%d,8], s32[%d,8]) topk(x), k=8, largest=true", rows / 8,
                            rows / 8)));
    add_rate(w, &rate[SM_OP_REDUCE_WINDOW], pooling(w, rows, 1));
    add_program(w, pooling(w, rows, 2));
    add_look_up_probes(w, (int)shrunk(w, 1 << 17));
}

/* Links */

/* A program that reduces a tensor with `length` elements on each rank. */
static const char *reducing(const writer *w, const char *tiled, int along, int length, int trips)
{
    int hosts = w->setting.hosts, host_ranks = w->setting.host_ranks;
    const char *shape = sm_format(w->arena, "f32[%d,%d,%d]", hosts, host_ranks, length);
    const char *body =
        sm_format(w->arena,
                  "none = f32[] constant(0)\n"
                  "total = f32[%d,%d] reduce(x, none), dimensions={%d}, to_apply=sum\n"
                  "all = %s broadcast(total), dimensions={%d,2}\n next = %s minimum(x, all)",
                  along ? hosts : host_ranks, length, along, shape, !along, shape);
    return looped(w, shape, tiled, trips, body);
}

/* The sharding in which each rank has the tiles of all that lie along that dimension. */
static const char *gathered(const writer *w, int along)
{
    int hosts = w->setting.hosts, host_ranks = w->setting.host_ranks;
    const char *devices =
        along ? sm_format(w->arena, "[%d,1,1,%d]<=[%d]", hosts, host_ranks, hosts * host_ranks)
              : sm_format(w->arena, "[1,%d,1,%d]<=[%d,%d]T(1,0)", host_ranks, hosts, hosts,
                          host_ranks);
    return sm_format(w->arena, "{devices=%s last_tile_dim_replicate}", devices);
}

/* The sharding in which each rank has its neighbour's tile. */
static const char *passed_on(const writer *w, int along)
{
    int hosts = w->setting.hosts, host_ranks = w->setting.host_ranks;
    sm_strbuf text = {.arena = w->arena};
    sm_strbuf_print(&text, "{devices=[%d,%d,1]", hosts, host_ranks);
    for (int i = 0; i < hosts * host_ranks; i++)
        sm_strbuf_print(&text, "%s%d", i ? "," : "",
                        (i / host_ranks + !along) % hosts * host_ranks + (i + along) % host_ranks);
    sm_strbuf_print(&text, "}");
    return text.data;
}

/* A program that moves tiles of that size. If `beside` is not 0, it also multiplies two matrices of
 * that side. */
static const char *moving(const writer *w, const char *from, const char *to, double bytes,
                          int beside)
{
    const char *shape = sm_format(w->arena, "f32[%d,%d,%d]", w->setting.hosts,
                                  w->setting.host_ranks, rows_in(bytes, 1));
    const char *square = sm_format(w->arena, "f32[%d,%d]", beside, beside);
    return sm_format(w->arena,
                     "ENTRY main { x = %s parameter(0), sharding=%s\n"
                     "  moved = %s copy(x), sharding=%s\n"
                     "  y = %s parameter(1), sharding={replicated}\n"
                     "  work = %s dot(y, y), lhs_contracting_dims={1}, "
                     "rhs_contracting_dims={0}, sharding={replicated}\n"
                     "  ROOT result = (%s, %s) tuple(moved, work) }",
                     shape, from, shape, to, square, square, shape, square);
}

/* The exchanges go along one dimension of the grid of ranks. `overlap` may be NULL. */
static void add_link_probes(writer *w, sm_link *link, double *overlap, int along)
{
    int hosts = w->setting.hosts, host_ranks = w->setting.host_ranks;
    const char *tiled =
        sm_format(w->arena, "{devices=[%d,%d,1]<=[%d]}", hosts, host_ranks, hosts * host_ranks);
    add_delay(w, &link->latency_seconds, reducing(w, tiled, along, 1, 512));
    add_program(w, reducing(w, tiled, along, 256, 512));
    double share = shrunk(w, 4 * mebibyte) / (along ? host_ranks : hosts);
    /* Within a host, what a link carries comes from memory too. A network may be slow. */
    add_rate(
        w, &link->bytes_per_second,
        moving(w, tiled, passed_on(w, along), along ? large_bytes(w) : shrunk(w, 2 * mebibyte), 0));
    add_program(w, moving(w, tiled, gathered(w, along), share, 0));
    if (!overlap)
        return;
    /* Whatever the link's speed, one of these should take about as long as the product. */
    int side = 3 * product_side(w) / 2;
    add_share(w, overlap, moving(w, tiled, passed_on(w, along), shrunk(w, mebibyte), side));
    add_program(w, moving(w, tiled, passed_on(w, along), shrunk(w, 8 * mebibyte), side));
}

/* Many short spells of work, with a halo between them. */
static void add_drift_probe(writer *w)
{
    int ranks = w->setting.hosts * w->setting.host_ranks;
    add_delay(w, &w->machine->drift_seconds,
              blurring(w, ranks * 65536.0, 512, 256,
                       sm_format(w->arena, "{devices=[%d,1]<=[%d]}", ranks, ranks)));
}

sm_probes sm_probes_for(sm_arena *arena, sm_machine *machine, sm_probe_setting setting)
{
    writer w = {arena, machine, .setting = setting};
    add_fusion_probes(&w);
    add_memory_probes(&w);
    add_cache_probes(&w);
    add_reuse_probes(&w);
    add_product_probes(&w);
    add_kernel_probes(&w);
    /* Within a host the processors do the copying, so nothing overlaps there. */
    if (setting.host_ranks > 1)
        add_link_probes(&w, &machine->link, NULL, 1);
    if (setting.hosts > 1)
        add_link_probes(&w, &machine->network, &machine->network_overlap, 0);
    add_drift_probe(&w);
    return w.probes;
}
