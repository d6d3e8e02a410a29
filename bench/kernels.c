/* Times products on one core, beside its measured peaks and OpenBLAS.
 *
 *     kernels OUTPUT.json [WORD [ISA]]
 *
 * WORD picks cases by name. Each time is the best of several runs. Successive runs take their
 * second operand from different parts of a large buffer, as the layers of a model do, unless the
 * case is marked as cached. */
#include <cblas.h>
#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/scalar.h"
#include "bench/peak.h"
#include "exec/kernels/product.h"
#include "ir/builder.h"

enum { BUFFER_BYTES = 256 << 20, HUGE_PAGE = 2 << 20, PATTERN_BYTES = 4096, LEAST_RUNS = 5 };
static const double CASE_SECONDS = 0.3, TIMED_SECONDS = 1e-3;

/* A dot names its operands' dimensions with letters. Those that both have are summed, but for the
 * capitals, which are the batch. A convolution names them as HLO does, and pads to keep sizes. */
typedef struct {
    const char *name;
    sm_type type;
    const char *left, *right;
    int64_t left_size[4], right_size[4];
    const char *result; /* of a convolution */
    int64_t stride, base_dilation, groups, pad;
    bool cached;
} product;

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
/* clang-format off */
static const product products[] = {
    {"square",             SM_F32,  "mk", "kn", {1024, 1024}, {1024, 1024}},
    {"square-large",       SM_F32,  "mk", "kn", {2048, 1024}, {1024, 2048}},
    {"square-odd",         SM_F32,  "mk", "kn", {1001, 999}, {999, 1003}},
    {"square-bf16",        SM_BF16, "mk", "kn", {1024, 2048}, {2048, 2048}},
    {"square-f16",         SM_F16,  "mk", "kn", {1024, 1024}, {1024, 1024}},
    {"square-f64",         SM_F64,  "mk", "kn", {768, 768}, {768, 768}},
    {"square-s8",          SM_S8,   "mk", "kn", {1024, 2048}, {2048, 2048}},
    {"square-u8",          SM_U8,   "mk", "kn", {1024, 2048}, {2048, 2048}},
    {"square-c64",         SM_C64,  "mk", "kn", {256, 256}, {256, 256}},
    {"layer",              SM_F32,  "mk", "kn", {256, 1024}, {1024, 1024}},
    {"layer-input-grad",   SM_F32,  "mk", "nk", {256, 1024}, {1024, 1024}},
    {"layer-weight-grad",  SM_F32,  "km", "kn", {256, 1024}, {256, 1024}},
    {"layer-bf16",         SM_BF16, "mk", "kn", {1024, 768}, {768, 1536}},
    {"layer-weight-grad-bf16", SM_BF16, "km", "kn", {1024, 1024}, {1024, 1024}},
    {"layer-32-rows",      SM_F32,  "mk", "kn", {32, 2048}, {2048, 2048}},
    {"logits",             SM_F32,  "mk", "nk", {512, 384}, {8192, 384}},
    {"logits-weight-grad", SM_F32,  "km", "kn", {512, 8192}, {512, 384}},
    {"attention-scores",   SM_F32,  "BsHe", "BtHe", {2, 512, 6, 64}, {2, 512, 6, 64}},
    {"attention-values",   SM_F32,  "BtHe", "BHst", {2, 512, 6, 64}, {2, 6, 512, 512}},
    {"attention-grad",     SM_F32,  "BsHe", "BHst", {2, 256, 6, 64}, {2, 6, 256, 256}},
    {"attention-scores-bf16", SM_BF16, "BsHe", "BtHe", {2, 512, 6, 64}, {2, 512, 6, 64}},
    {"attention-values-bf16", SM_BF16, "BtHe", "BHst", {2, 512, 6, 64}, {2, 6, 512, 512}},
    {"search",             SM_F32,  "mk", "nk", {64, 64}, {65536, 64}},
    {"decode",             SM_BF16, "mk", "kn", {1, 2048}, {2048, 4096}},
    {"decode-narrow",      SM_BF16, "mk", "kn", {1, 2048}, {2048, 1024}},
    {"decode-transposed",  SM_BF16, "mk", "nk", {1, 2048}, {4096, 2048}},
    {"decode-f32",         SM_F32,  "mk", "kn", {1, 2048}, {2048, 2048}},
    {"decode-f16",         SM_F16,  "mk", "kn", {1, 2048}, {2048, 4096}},
    {"decode-s8",          SM_S8,   "mk", "kn", {1, 2048}, {2048, 4096}},
    {"decode-4-rows",      SM_BF16, "mk", "kn", {4, 2048}, {2048, 4096}},
    {"decode-8-rows",      SM_BF16, "mk", "kn", {8, 2048}, {2048, 4096}},
    {"decode-16-rows",     SM_BF16, "mk", "kn", {16, 2048}, {2048, 4096}},
    {"decode-scores",      SM_BF16, "He", "tHe", {8, 128}, {512, 8, 128}},
    {"decode-values",      SM_BF16, "Ht", "tHe", {8, 512}, {512, 8, 128}},
    {"small-8",            SM_F32,  "mk", "kn", {8, 8}, {8, 8}, .cached = true},
    {"small-32",           SM_F32,  "mk", "kn", {32, 32}, {32, 32}, .cached = true},
    {"small-128",          SM_F32,  "mk", "kn", {128, 128}, {128, 128}, .cached = true},
    {"small-batched",      SM_F32,  "Bmk", "Bkn", {1024, 16, 16}, {1024, 16, 16}},
    {"tiny-batched",       SM_F32,  "Bmk", "Bkn", {8192, 4, 4}, {8192, 4, 4}},
    {"conv-stem-bf16",     SM_BF16, "b01f", "01io", {8, 112, 224, 3}, {7, 7, 3, 64}, "b01f", .stride = 2},
    {"conv-stem",          SM_F32,  "b01f", "01io", {8, 112, 224, 3}, {7, 7, 3, 64}, "b01f", .stride = 2},
    {"conv-3x3",           SM_F32,  "b01f", "01io", {8, 28, 56, 64}, {3, 3, 64, 64}, "b01f"},
    {"conv-3x3-bf16",      SM_BF16, "b01f", "01io", {8, 28, 56, 64}, {3, 3, 64, 64}, "b01f"},
    {"conv-3x3-deep",      SM_F32,  "b01f", "01io", {4, 7, 7, 512}, {3, 3, 512, 512}, "b01f"},
    {"conv-3x3-nchw",      SM_F32,  "bf01", "oi01", {8, 64, 28, 56}, {64, 64, 3, 3}, "bf01"},
    {"conv-input-grad",    SM_F32,  "b01f", "01oi", {8, 14, 28, 128}, {3, 3, 64, 128}, "b01f", .base_dilation = 2},
    {"conv-kernel-grad",   SM_F32,  "f01b", "i01o", {8, 28, 56, 64}, {8, 28, 56, 64}, "01bf", .pad = 2},
    {"conv-stem-grad",     SM_F32,  "f01b", "i01o", {8, 64, 64, 3}, {8, 64, 64, 32}, "01bf", .pad = 4},
    {"conv-depthwise",     SM_F32,  "b01f", "01io", {8, 28, 56, 128}, {3, 3, 1, 128}, "b01f", .groups = 128},
};
/* clang-format on */

typedef struct {
    sm_arena *arena;
    sm_cpu cpu;
    char *buffer[3]; /* for the two operands and the result */
    sm_attr attrs[12];
    int attr_count;
    sm_view views[3];
    sm_call call;
    sm_kernel kernel;
    void *scratch;
} bench;

/* Nodes */

static void add_attr(bench *b, sm_attr_key key, sm_ints list)
{
    list.at = SM_COPY(b->arena, list.at, list.count);
    b->attrs[b->attr_count++] = (sm_attr){key, list};
}

/* Where each letter of `letters` is in `names`, for those that are. */
static void add_positions(bench *b, sm_attr_key key, const char *names, const char *letters)
{
    int64_t list[4];
    int count = 0;
    for (; *letters; letters++)
        if (strchr(names, *letters))
            list[count++] = strchr(names, *letters) - names;
    add_attr(b, key, (sm_ints){list, count});
}

static void describe_dot(bench *b, const product *p)
{
    char batch[5] = "", summed[5] = "";
    for (const char *letter = p->left; *letter; letter++)
        if (strchr(p->right, *letter))
            strncat(*letter < 'a' ? batch : summed, letter, 1);
    add_positions(b, SM_ATTR_LHS_BATCH, p->left, batch);
    add_positions(b, SM_ATTR_RHS_BATCH, p->right, batch);
    add_positions(b, SM_ATTR_LHS_CONTRACTING, p->left, summed);
    add_positions(b, SM_ATTR_RHS_CONTRACTING, p->right, summed);
}

static void describe_convolution(bench *b, const product *p)
{
    int64_t stride = sm_max(1, p->stride), base = sm_max(1, p->base_dilation);
    int64_t pad = p->pad ? p->pad : p->right_size[strcspn(p->right, "0")] - stride + base - 1;
    add_positions(b, SM_ATTR_INPUT_DIMS, p->left, "bf01");
    add_positions(b, SM_ATTR_KERNEL_DIMS, p->right, "oi01");
    add_positions(b, SM_ATTR_OUTPUT_DIMS, p->result, "bf01");
    add_attr(b, SM_ATTR_STRIDES, SM_INTS(stride, stride));
    add_attr(b, SM_ATTR_BASE_DILATIONS, SM_INTS(base, base));
    add_attr(b, SM_ATTR_PAD_LOW, SM_INTS(pad / 2, pad / 2));
    add_attr(b, SM_ATTR_PAD_HIGH, SM_INTS(pad - pad / 2, pad - pad / 2));
    add_attr(b, SM_ATTR_FEATURE_GROUPS, SM_INTS(sm_max(1, p->groups)));
}

static sm_value *add_operand(sm_graph *graph, sm_type type, const char *names, const int64_t *sizes)
{
    sm_shape shape = {.type = type, .rank = (int)strlen(names)};
    memcpy(shape.dim, sizes, (size_t)shape.rank * sizeof *sizes);
    return sm_region_add_parameter(graph, graph->body, &shape);
}

static sm_status prepare(bench *b, const product *p, sm_error *err)
{
    static const sm_origin origin = {.name = "product"};
    sm_graph *graph = sm_graph_create(b->arena, p->name);
    b->attr_count = 0;
    (p->result ? describe_convolution : describe_dot)(b, p);
    sm_value *operands[] = {add_operand(graph, p->type, p->left, p->left_size),
                            add_operand(graph, p->type, p->right, p->right_size)};
    sm_node *node, model = {.op = p->result ? SM_OP_CONVOLUTION : SM_OP_DOT,
                            .origin = &origin,
                            .operands = operands,
                            .attrs = b->attrs,
                            .operand_count = 2,
                            .result_count = 1,
                            .attr_count = b->attr_count};
    SM_TRY(sm_build(&(sm_builder){graph, graph->body}, &model, NULL, &node, err));
    if (sm_type_is_integer(p->type)) /* bytes are summed into words, as in a quantised model */
        node->results[0]->shape.type = SM_S32;
    for (int i = 0; i < 3; i++) {
        const sm_shape *shape = i < 2 ? &operands[i]->shape : &node->results[0]->shape;
        sm_box box = sm_box_whole(shape);
        b->views[i] = sm_view_dense(shape->type, &box, b->buffer[i]);
    }
    b->call = (sm_call){node, b->views, &b->views[2], &b->cpu};
    return (p->result ? sm_prepare_convolution : sm_prepare_dot)(b->arena, &b->call, &b->kernel,
                                                                 err);
}

/* Timing */

static int64_t elements(const sm_view *view)
{
    return sm_box_elements(&view->box);
}

static void fill_buffer(char *buffer, int64_t bytes, sm_type type)
{
    for (int at = 0; at < PATTERN_BYTES; at += sm_type_size(type))
        sm_scalar_set_real(type, buffer + at, 3 * sin(at));
    for (int64_t at = PATTERN_BYTES; at < bytes; at += PATTERN_BYTES)
        memcpy(buffer + at, buffer, PATTERN_BYTES);
}

static void run_kernel(bench *b, const product *p)
{
    (void)p;
    b->kernel.run(b->kernel.state, &b->call, b->scratch);
}

static bool blas_can_run(const product *p)
{
    return !p->result && strlen(p->left) == 2 && strlen(p->right) == 2 &&
           (p->type == SM_F32 || p->type == SM_F64);
}

static void run_blas(bench *b, const product *p)
{
    bool flip_left = p->left[0] == 'k', flip_right = p->right[1] == 'k';
    int m = (int)p->left_size[flip_left], k = (int)p->left_size[!flip_left];
    int n = (int)p->right_size[!flip_right];
    CBLAS_TRANSPOSE left = flip_left ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE right = flip_right ? CblasTrans : CblasNoTrans;
    void *x = b->views[0].data, *y = b->views[1].data, *z = b->views[2].data;
    int x_pitch = (int)p->left_size[1], y_pitch = (int)p->right_size[1];
    if (p->type == SM_F32)
        cblas_sgemm(CblasRowMajor, left, right, m, n, k, 1, x, x_pitch, y, y_pitch, 0, z, n);
    else
        cblas_dgemm(CblasRowMajor, left, right, m, n, k, 1, x, x_pitch, y, y_pitch, 0, z, n);
}

/* Seconds for one run, from enough of them that the clock's own cost does not show. */
static double time_once(bench *b, const product *p, void (*run)(bench *, const product *))
{
    sm_view *right = &b->views[1];
    int64_t bytes = sm_round_up(elements(right) * sm_type_size(p->type), PATTERN_BYTES);
    double start = thread_seconds();
    for (int64_t done = 0, count = 1;; count *= 2) {
        for (; done < count; done++) {
            if (!p->cached)
                right->data += bytes;
            if (right->data + bytes > b->buffer[1] + BUFFER_BYTES)
                right->data = b->buffer[1];
            run(b, p);
        }
        double seconds = thread_seconds() - start;
        if (seconds > TIMED_SECONDS)
            return seconds / (double)done;
    }
}

/* Counts the taps that fall on padding, as is usual, but not those on the holes of a dilation. */
static double flops_of(const bench *b, const product *p)
{
    double terms = 1, base = (double)sm_max(1, p->base_dilation);
    for (int d = 0; p->right[d]; d++) {
        char letter = p->right[d];
        if (p->result ? letter != 'o' : letter >= 'a' && strchr(p->left, letter))
            terms *= (double)p->right_size[d];
    }
    double per_term = sm_type_kind(p->type) == SM_KIND_COMPLEX ? 8 : 2;
    return per_term * terms * (double)elements(&b->views[2]) / (base * base);
}

static json_t *measure(bench *b, const product *p, double bandwidth)
{
    double peak = 0; /* measured between the runs, since the clock rate wanders */
    double ours = INFINITY, blas = INFINITY, stop = thread_seconds() + CASE_SECONDS;
    for (int i = 0; i < LEAST_RUNS || thread_seconds() < stop; i++) {
        peak = fmax(peak, peak_flops(b->cpu.isa, p->type));
        ours = fmin(ours, time_once(b, p, run_kernel));
        if (blas_can_run(p))
            blas = fmin(blas, time_once(b, p, run_blas));
    }
    double flops = flops_of(b, p) / ours, bytes = 0;
    for (int i = 0; i < 3; i++)
        bytes += (double)(elements(&b->views[i]) * sm_type_size(b->views[i].type)) / ours;
    printf("%-22s %10.2f %8.1f %7.0f%% %7.1f %7.0f%%", p->name, ours * 1e6, flops / 1e9,
           100 * flops / peak, bytes / 1e9, 100 * bytes / bandwidth);
    printf(blas_can_run(p) ? " %8.2fx\n" : "\n", blas / ours);
    return json_pack("{ss ss sf sf sf sf so*}", "name", p->name, "type", sm_type_name(p->type),
                     "seconds", ours, "flops_per_second", flops, "peak_flops_per_second", peak,
                     "bytes_per_second", bytes, "openblas_seconds",
                     blas_can_run(p) ? json_real(blas) : NULL);
}

static char *allocate(sm_arena *arena)
{
    char *memory = sm_alloc(arena, 1, BUFFER_BYTES + HUGE_PAGE);
    memory += -(uintptr_t)memory % HUGE_PAGE;
    madvise(memory, BUFFER_BYTES, MADV_HUGEPAGE);
    return memory;
}

static json_t *list_untimed(void)
{
    json_t *names = json_array();
    printf("Not timed, since this processor cannot run them:");
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        if (sm_isa_available(isa))
            continue;
        printf(" %s", sm_isa_name(isa));
        json_array_append_new(names, json_string(sm_isa_name(isa)));
    }
    printf("\n\n");
    return names;
}

static sm_status measure_all(bench *b, const char *path, const char *word, sm_error *err)
{
    for (int i = 0; i < 3; i++)
        b->buffer[i] = allocate(b->arena);
    b->scratch = allocate(b->arena);
    sm_type held = SM_F32;
    fill_buffer(b->buffer[1], BUFFER_BYTES, held);
    double bandwidth = peak_bandwidth(b->buffer[1], BUFFER_BYTES);
    printf("%s: %.1f GFLOP/s in f32, %.1f GB/s from memory; OpenBLAS for %s\n",
           sm_isa_name(b->cpu.isa), peak_flops(b->cpu.isa, SM_F32) / 1e9, bandwidth / 1e9,
           openblas_get_corename());
    json_t *untimed = list_untimed();
    printf("%-22s %10s %8s %8s %7s %8s %9s\n", "", "us", "GFLOP/s", "of peak", "GB/s", "of peak",
           "vs BLAS");

    json_t *cases = json_array();
    json_t *report = json_pack("{ss sf ss so so}", "isa", sm_isa_name(b->cpu.isa),
                               "peak_bytes_per_second", bandwidth, "openblas",
                               openblas_get_config(), "not_timed", untimed, "cases", cases);
    for (const product *p = products; p < products + SM_COUNT(products); p++) {
        if (!strstr(p->name, word))
            continue;
        SM_TRY(prepare(b, p, err));
        fill_buffer(b->buffer[0], elements(&b->views[0]) * sm_type_size(p->type), p->type);
        if (p->type != held)
            fill_buffer(b->buffer[1], BUFFER_BYTES, held = p->type);
        json_array_append_new(cases, measure(b, p, bandwidth));
    }
    int failed = json_dump_file(report, path, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
    json_decref(report);
    return failed ? sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot write %s", path) : SM_OK;
}

/* OpenBLAS chooses its kernels as it is loaded, and takes old ones on a processor that it does not
 * know, or if the environment says so. Starts the program again to give it those for our
 * vectors. */
static sm_status match_openblas(sm_isa isa, char **argv, sm_error *err)
{
    sm_isa vectors = sm_isa_vectors(isa);
    const char *wanted = vectors == SM_ISA_AVX512 ? "SkylakeX" : "Haswell";
    const char *given = getenv("OPENBLAS_CORETYPE");
    if ((vectors != SM_ISA_AVX2 && vectors != SM_ISA_AVX512) ||
        (given && strcmp(given, wanted) == 0))
        return SM_OK;
    setenv("OPENBLAS_CORETYPE", wanted, 1);
    execv("/proc/self/exe", argv);
    return sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot start again: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 4) {
        fputs("usage: kernels OUTPUT.json [WORD [ISA]]\n", stderr);
        return 2;
    }
    bench b = {.arena = sm_arena_create(), .cpu = sm_cpu_plain(sm_isa_best())};
    if (sysconf(_SC_LEVEL3_CACHE_SIZE) > 0) {
        b.cpu.l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
        b.cpu.l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
        b.cpu.l3_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
    }
    openblas_set_num_threads(1);
    sm_error err;
    sm_status status = argc > 3 ? sm_isa_from_name(argv[3], &b.cpu.isa, &err) : SM_OK;
    if (status == SM_OK)
        status = match_openblas(b.cpu.isa, argv, &err);
    if (status == SM_OK)
        status = measure_all(&b, argv[1], argc > 2 ? argv[2] : "", &err);
    if (status != SM_OK)
        fprintf(stderr, "kernels: %s\n", err.text);
    sm_arena_destroy(b.arena);
    return status != SM_OK;
}
