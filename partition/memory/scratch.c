/* One bound for each op whose kernel has scratch that grows with its tensors. test_workspace.c
 * compares them with what the kernels ask for. */
#include "partition/memory/scratch.h"

#include <math.h>

#include "ir/matrix_op.h"
#include "partition/blockwise/blockwise.h"
#include "partition/rules/fft_stages.h"
#include "sharding/placement.h"

typedef struct {
    const sm_node *node;
    bool whole;
} sized_node;

static double length_of(const sized_node *n, const sm_value *value, int d)
{
    return (double)(n->whole ? sm_max(value->shape.dim[d], 0) : value->placement->dim[d]->longest);
}

/* The product of the lengths from dimension `first` on. */
static double elements_from(const sized_node *n, const sm_value *value, int first)
{
    double elements = 1;
    for (int d = (int)sm_max(first, 0); d < value->shape.rank; d++)
        elements *= length_of(n, value, d);
    return elements;
}

static double line_count(const sized_node *n, const sm_value *value, int along)
{
    return elements_from(n, value, 0) / fmax(length_of(n, value, along), 1);
}

/* Narrow types are summed and factorised in f32. */
static double working_size(const sm_value *value)
{
    return fmax(sm_type_size(value->shape.type), 4);
}

/* The scratch of a kernel whose threads each take `bytes` to work on one of its items. */
static double for_threads(double bytes, double items)
{
    return bytes > SM_LARGE_SCRATCH_BYTES ? bytes * fmin(items, SM_MAX_LARGE_SCRATCHES) : 0;
}

/* A sort needs a permutation, a spare array and, unless its lines lie along memory, a copy of each
 * operand's line. */
static sm_scratch sort_scratch(const sized_node *n)
{
    const sm_node *node = n->node;
    int along = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    double copies = 0, spare = 8;
    for (int i = 0; i < node->operand_count; i++) {
        if (along < node->operands[i]->shape.rank - 1)
            copies += sm_type_size(node->operands[i]->shape.type);
        spare = fmax(spare, sm_type_size(node->operands[i]->shape.type));
    }
    double line = length_of(n, node->operands[0], along) * (copies + 8 + spare);
    return (sm_scratch){.bytes = for_threads(line, line_count(n, node->operands[0], along))};
}

/* A merge needs a further word of each key and, for more than two runs, two arrays of items. */
static sm_scratch merge_scratch(const sized_node *n)
{
    const sm_value *x = n->node->operands[0];
    double runs = length_of(n, x, x->shape.rank - 2), line = elements_from(n, x, x->shape.rank - 2);
    return (sm_scratch){.bytes = for_threads((runs > 2 ? 20 : 4) * line + 48 * runs,
                                             elements_from(n, x, 0) / fmax(line, 1))};
}

static sm_scratch top_k_scratch(const sized_node *n)
{
    enum { HEAP_ENTRY_BYTES = 32 };
    const sm_value *best = n->node->results[0];
    int last = best->shape.rank - 1;
    return (sm_scratch){.bytes = for_threads(HEAP_ENTRY_BYTES * length_of(n, best, last),
                                             line_count(n, best, last))};
}

/* A length with a large prime factor is padded to a power of two, for Bluestein's method. */
static double padded_length(int64_t length)
{
    enum { LARGEST_RADIX = 31 };
    int64_t rest = length;
    for (int factor = 2; factor <= LARGEST_RADIX; factor++)
        while (rest > 1 && rest % factor == 0)
            rest /= factor;
    return rest > 1 ? exp2(ceil(log2(2 * (double)length - 1))) : (double)length;
}

/* The scratch for one dimension of an FFT, with vectors of `lanes` complex numbers of `size` bytes.
 * A long line is split among the lanes if it divides into enough parts, and otherwise uses the
 * narrowest vectors. */
static sm_scratch fft_pass_scratch(int64_t length, double lines, int size, int lanes, bool real)
{
    enum { FEWEST_PARTS = 4, NARROWEST_POINT_BYTES = 32, ROOT_BYTES = 16, SHORT_LINE = 1 << 15 };
    int parts = lanes;
    while (length % parts)
        parts--;
    bool dealt = parts >= FEWEST_PARTS && length > SHORT_LINE;
    int64_t points = dealt ? length / parts : length;
    double padded = padded_length(points), point = dealt ? lanes * size : NARROWEST_POINT_BYTES;
    double roots = padded > (double)points ? 2 * padded + (double)points : padded;
    double thread = 2 * padded * point + (dealt && real ? (double)length * size : 0);
    return (sm_scratch){for_threads(thread, dealt ? lines : ceil(lines * size / point)),
                        roots * ROOT_BYTES + (dealt ? (double)points * point : 0)};
}

static sm_scratch fft_scratch(const sized_node *n)
{
    const sm_node *node = n->node;
    int64_t type = sm_attr_int(node, SM_ATTR_FFT_TYPE);
    sm_ints lengths = sm_attr_list(node, SM_ATTR_FFT_LENGTHS);
    const sm_value *spectrum = type == SM_IRFFT ? node->operands[0] : node->results[0];
    int size = sm_type_size(spectrum->shape.type);
    sm_scratch all = {0};
    for (int i = 0; i < lengths.count && elements_from(n, spectrum, 0) > 0; i++) {
        double lines = line_count(n, spectrum, sm_fft_dimension(node, i)), tables = 0;
        for (int vector_bytes = 16; vector_bytes <= 64; vector_bytes *= 2) {
            sm_scratch pass = fft_pass_scratch(lengths.at[i], lines, size, 2 * vector_bytes / size,
                                               type == SM_RFFT || type == SM_IRFFT);
            all.bytes = fmax(all.bytes, pass.bytes);
            tables = fmax(tables, pass.table_bytes);
        }
        all.table_bytes += tables;
    }
    if (type != SM_IRFFT || lengths.count == 1)
        return all;
    /* A real result cannot hold the passes' spectra. */
    double whole = elements_from(n, spectrum, 0) * size;
    double plane = fmax(elements_from(n, spectrum, sm_fft_dimension(node, 0)) * size, 1);
    bool by_planes = lengths.count == 2 && sm_fft_goes_by_planes(whole / plane, whole);
    double points =
        fmin(256 * (double)sm_max(lengths.at[0], lengths.at[1]), SM_LARGE_SCRATCH_BYTES);
    all.bytes += by_planes ? for_threads(plane + points, whole / plane) : whole;
    return all;
}

/* A scatter copies its operands and updates if there are several, or if they are summed in a wider
 * type. */
static sm_scratch scatter_scratch(const sized_node *n)
{
    const sm_node *node = n->node;
    sm_type type = node->results[0]->shape.type;
    sm_monoid monoid = sm_region_monoid(node->regions[0]);
    bool widens = (monoid == SM_SUM || monoid == SM_PRODUCT) &&
                  sm_type_kind(type) == SM_KIND_REAL && sm_type_bits(type) < 32;
    int count = node->result_count;
    bool copies = count > 1 || widens || node->operands[2]->shape.type != type ||
                  node->regions[0]->results.at[0]->shape.type != type;
    double bytes = 0;
    for (int i = 0; copies && i < count; i++)
        bytes += (elements_from(n, node->operands[i], 0) +
                  elements_from(n, node->operands[count + 1 + i], 0)) *
                 working_size(node->regions[0]->results.at[i]);
    return (sm_scratch){.bytes = bytes};
}

/* A reduction by a monoid keeps its totals until the initial value is folded in. */
static sm_scratch reduce_scratch(const sized_node *n)
{
    const sm_region *reducer = n->node->regions[0];
    double totals = elements_from(n, n->node->results[0], 0) * working_size(reducer->results.at[0]);
    return (sm_scratch){.bytes = sm_region_monoid(reducer) == SM_NO_MONOID ? 0 : totals};
}

/* Pooling keeps a few buffers of a few windows, along the innermost dimension that has windows. */
static sm_scratch window_scratch(const sized_node *n)
{
    enum { BUFFERS = 5, WINDOWS = 5, LONGEST_WINDOW = 1 << 18 };
    const sm_node *node = n->node;
    sm_ints sizes = sm_attr_list(node, SM_ATTR_WINDOW_SIZES);
    sm_ints dilations = sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS);
    double window = elements_from(n, node->operands[0], 1);
    for (int d = 0; d < sizes.count; d++)
        if (sizes.at[d] > 1)
            window = ((double)(sizes.at[d] - 1) * (double)dilations.at[d] + 1) *
                     elements_from(n, node->operands[0], d + 1);
    double thread =
        BUFFERS * WINDOWS * fmin(window, LONGEST_WINDOW) * working_size(node->results[0]);
    return (sm_scratch){.bytes = for_threads(thread, elements_from(n, node->results[0], 0))};
}

/* A ragged dot keeps two lists of spans, with a span for each index of the dimensions summed
 * outside the ragged one. */
static sm_scratch ragged_scratch(const sized_node *n)
{
    sm_ints summed = sm_attr_list(n->node, SM_ATTR_LHS_CONTRACTING);
    double bytes = 2 * sizeof(sm_span);
    for (int i = 0; i < summed.count; i++) {
        if (summed.at[i] == sm_attr_int(n->node, SM_ATTR_LHS_RAGGED))
            return (sm_scratch){.bytes = bytes};
        bytes *= length_of(n, n->node->operands[0], (int)summed.at[i]);
    }
    return (sm_scratch){0};
}

static sm_scratch blockwise_scratch(const sized_node *n)
{
    return (sm_scratch){.bytes = sm_blockwise_scratch_bytes(n->node)};
}

/* LAPACK works on a column-major copy of one problem of the batch, and has work arrays. */
static sm_scratch lapack_scratch(const sized_node *n)
{
    enum { WORK_PER_EDGE = 74 };
    const sm_node *node = n->node;
    const sm_matrix_op op = sm_matrix_op_of(node);
    if (!op.kind)
        return (sm_scratch){0};
    double rows = fmax((double)op.rows, 0), columns = fmax((double)op.columns, 0);
    double work = op.work == SM_NO_WORK ? 0 : WORK_PER_EDGE * columns;
    if (op.work >= SM_WORK_BY_EDGES)
        work += WORK_PER_EDGE * rows;
    if (op.work == SM_WORK_BY_AREA)
        work += 7 * pow(fmin(rows, columns), 2) + 2 * rows * columns;
    double bytes = work * working_size(node->operands[0]);
    for (int i = 0; i < node->operand_count; i++)
        bytes +=
            elements_from(n, node->operands[i], op.batch_rank) * working_size(node->operands[i]);
    for (int i = 0; i < node->result_count; i++)
        if (!(op.in_place >> i & 1))
            bytes +=
                elements_from(n, node->results[i], op.batch_rank) * working_size(node->results[i]);
    return (sm_scratch){.bytes = bytes};
}

static sm_scratch (*const bounds[SM_OP_COUNT])(const sized_node *n) = {
    [SM_OP_SORT] = sort_scratch,          [SM_OP_MERGE] = merge_scratch,
    [SM_OP_TOP_K] = top_k_scratch,        [SM_OP_FFT] = fft_scratch,
    [SM_OP_SCATTER] = scatter_scratch,    [SM_OP_REDUCE] = reduce_scratch,
    [SM_OP_REDUCE_TILE] = reduce_scratch, [SM_OP_REDUCE_WINDOW] = window_scratch,
    [SM_OP_RAGGED_DOT] = ragged_scratch,  [SM_OP_BLOCKWISE] = blockwise_scratch,
    [SM_OP_CHOLESKY] = lapack_scratch,    [SM_OP_TRIANGULAR_SOLVE] = lapack_scratch,
    [SM_OP_CUSTOM_CALL] = lapack_scratch,
};

sm_scratch sm_scratch_for_tiles(const sm_node *node)
{
    return bounds[node->op] ? bounds[node->op](&(sized_node){node, false}) : (sm_scratch){0};
}

sm_scratch sm_scratch_for_whole(const sm_node *node)
{
    return bounds[node->op] ? bounds[node->op](&(sized_node){node, true}) : (sm_scratch){0};
}
