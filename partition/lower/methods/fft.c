/* FFTs of split tensors. Dimensions are transformed where they are whole, in the stages of
 * rules/fft_stages.h. A line that has to stay split is folded into a matrix, and takes the
 * four-step method. If its length has no good factors, Bluestein's method turns it into a
 * convolution of a length that has. */
#include <math.h>

#include "partition/lower/methods/methods.h"
#include "partition/rules/fft_stages.h"

/* Transforms dimensions that are whole. `shape` is that of the result. */
static sm_value *transform(sm_subplan *p, sm_value *x, sm_fft_type type, uint32_t dims,
                           const sm_shape *shape)
{
    const sm_shape *signal = type == SM_IRFFT ? shape : &x->shape;
    int64_t which[3], lengths[3];
    int count = 0;
    for (int k = 0; k < shape->rank; k++) {
        if (dims >> k & 1) {
            which[count] = k;
            lengths[count++] = signal->dim[k];
        }
    }
    const sm_attr attrs[] = {{SM_ATTR_DIMENSIONS, {which, count}},
                             {SM_ATTR_FFT_TYPE, SM_INTS(type)},
                             {SM_ATTR_FFT_LENGTHS, {lengths, count}}};
    sm_node model = {.op = SM_OP_FFT,
                     .operands = &x,
                     .operand_count = 1,
                     .result_count = 1,
                     .attrs = attrs,
                     .attr_count = SM_COUNT(attrs)};
    return sm_subplan_node(p, model, shape)->results[0];
}

/* A dimension that stays split while it is transformed. */
typedef struct {
    sm_subplan *p;
    const sm_placement *tiles;
    int dim;
    const sm_axis *axis;
    sm_type type; /* complex */
} long_line;

static const sm_placement *line_tiles(const long_line *line, int64_t length)
{
    return sm_subplan_respan(line->p, line->tiles, line->dim, 1,
                             SM_SPLITS(sm_split_even(line->p->devices, line->axis, length)));
}

/* The tiles of the line folded into a matrix, with its rows or else its columns split. */
static const sm_placement *matrix_tiles(const long_line *line, int64_t rows, int64_t columns,
                                        bool by_rows)
{
    sm_devices *devices = line->p->devices;
    return sm_subplan_respan(
        line->p, line->tiles, line->dim, 1,
        SM_SPLITS(sm_split_even(devices, by_rows ? line->axis : NULL, rows),
                  sm_split_even(devices, by_rows ? NULL : line->axis, columns)));
}

/* How much larger than its share the largest tile of `extent` is. */
static double imbalance(int64_t extent, int64_t parts)
{
    return (double)sm_round_up(extent, parts) / (double)extent;
}

/* The number of rows that folds a line into the matrix that is easiest to split both ways. */
static int64_t best_rows(int64_t length, int64_t parts)
{
    enum { MOST_ROWS = 1 << 20 };
    int64_t best = 1;
    double least = INFINITY;
    for (int64_t rows = 1; rows * rows <= length && rows <= MOST_ROWS; rows++) {
        if (length % rows)
            continue;
        const double waste = imbalance(rows, parts) + imbalance(length / rows, parts);
        if (waste <= least) {
            least = waste;
            best = rows;
        }
    }
    return best;
}

/* exp(-2 pi i turns), or its conjugate. `turns` is f64, from 0 to 1. */
static sm_value *root_of_unity(const long_line *line, sm_value *turns, bool conjugate)
{
    sm_subplan *p = line->p;
    const sm_emitter *e = &p->emit;
    turns = sm_emit_binary(e, SM_OP_SUBTRACT, turns, sm_emit_unary(e, SM_OP_ROUND_EVEN, turns));
    sm_value *angle = sm_subplan_with(p, SM_OP_MULTIPLY, turns, conjugate ? 2 * M_PI : -2 * M_PI);
    if (line->type == SM_C64)
        angle = sm_emit_convert(e, angle, SM_F32);
    return sm_emit_binary(e, SM_OP_COMPLEX, sm_emit_unary(e, SM_OP_COS, angle),
                          sm_emit_unary(e, SM_OP_SIN, angle));
}

static sm_value *as_complex(const long_line *line, sm_value *x)
{
    return x->shape.type == line->type ? x : sm_emit_convert(&line->p->emit, x, line->type);
}

/* The transform of a real or complex line, placed in rows of its transposed matrix. With
 * `real_part`, the imaginary part is dropped before it travels. */
static sm_value *four_steps(const long_line *line, sm_value *x, bool inverse, bool real_part)
{
    sm_subplan *p = line->p;
    const sm_emitter *e = &p->emit;
    const int dim = line->dim;
    const sm_fft_type type = inverse ? SM_IFFT : SM_FFT;
    const int64_t length = x->shape.dim[dim], rows = best_rows(length, line->axis->size);
    const int64_t columns = length / rows;
    const sm_placement *by_rows = matrix_tiles(line, rows, columns, true);
    const sm_placement *by_columns = matrix_tiles(line, rows, columns, false);
    x = sm_subplan_place(p, sm_subplan_reshape(p, x, dim, 1, SM_INTS(rows, columns)), by_rows);
    x = as_complex(line, x);
    x = sm_subplan_place(p, transform(p, x, type, 1U << dim, &x->shape), by_columns);

    sm_value *steps = sm_emit_binary(e, SM_OP_MULTIPLY, sm_subplan_index(p, &x->shape, dim, SM_F64),
                                     sm_subplan_index(p, &x->shape, dim + 1, SM_F64));
    sm_value *turns = sm_subplan_with(p, SM_OP_MULTIPLY, steps, 1 / (double)length);
    x = sm_emit_binary(e, SM_OP_MULTIPLY, x, root_of_unity(line, turns, inverse));
    sm_subplan_place(p, x, by_columns);

    x = transform(p, x, type, 2U << dim, &x->shape);
    x = sm_subplan_place(p, real_part ? sm_emit_unary(e, SM_OP_REAL, x) : x, by_rows);
    x = sm_subplan_reshape(p, sm_subplan_move_dim(p, x, dim, dim + 1), dim, 2, SM_INTS(length));
    const sm_split *rows_split = sm_split_even(p->devices, line->axis, columns);
    sm_span *spans = SM_NEW(p->arena, sm_span, line->axis->size);
    for (int c = 0; c < line->axis->size; c++) {
        const sm_span span = rows_split->spans[rows_split->axis ? c : 0];
        spans[c] = (sm_span){span.start * rows, span.stop * rows};
    }
    const sm_split *runs = sm_split_from(p->devices, line->axis, length, spans);
    return sm_subplan_place(p, x, sm_subplan_respan(p, line->tiles, dim, 1, SM_SPLITS(runs)));
}

/* exp(-pi i k^2 / length) for each u64 k, or its conjugate. */
static sm_value *chirp(const long_line *line, sm_value *k, int64_t length, bool conjugate)
{
    sm_subplan *p = line->p;
    sm_value *square = sm_emit_binary(&p->emit, SM_OP_MULTIPLY, k, k);
    square = sm_subplan_with(p, SM_OP_REMAINDER, square, 2 * (double)length);
    sm_value *turns = sm_subplan_with(p, SM_OP_MULTIPLY, sm_emit_convert(&p->emit, square, SM_F64),
                                      0.5 / (double)length);
    return root_of_unity(line, turns, conjugate);
}

/* The length of Bluestein's convolution, or 0 if the four steps serve the line as it is. */
static int64_t convolution_length(int64_t length, int64_t parts)
{
    enum { WORST_IMBALANCE = 4 };
    if (length < parts * parts || length > UINT32_MAX ||
        imbalance(best_rows(length, parts), parts) < WORST_IMBALANCE)
        return 0;
    int64_t padded = parts * parts;
    while (padded < 2 * length - 1)
        padded *= 2;
    return padded;
}

static sm_value *convolve_with_chirp(const long_line *line, sm_value *x, int64_t padded,
                                     bool inverse)
{
    sm_subplan *p = line->p;
    const sm_emitter *e = &p->emit;
    const int dim = line->dim;
    const int64_t length = x->shape.dim[dim];
    const sm_placement *tiles = line_tiles(line, length);
    sm_value *factors = chirp(line, sm_subplan_index(p, &x->shape, dim, SM_U64), length, inverse);
    x = sm_subplan_place(p, sm_emit_binary(e, SM_OP_MULTIPLY, as_complex(line, x), factors), tiles);
    x = four_steps(line, sm_subplan_pad(p, x, dim, padded), false, false);

    /* The filter's middle meets no element that is kept, so it need not be zero. */
    sm_value *k = sm_subplan_index(p, &x->shape, dim, SM_U64);
    sm_value *back =
        sm_emit_binary(e, SM_OP_SUBTRACT, sm_emit_splat(e, &k->shape, (double)padded), k);
    k = sm_subplan_with(p, SM_OP_MINIMUM, sm_emit_binary(e, SM_OP_MINIMUM, k, back),
                        (double)length);
    sm_value *filter = four_steps(line, chirp(line, k, length, !inverse), false, false);

    x = four_steps(line, sm_emit_binary(e, SM_OP_MULTIPLY, x, filter), true, false);
    x = sm_emit_binary(e, SM_OP_MULTIPLY, sm_subplan_slice(p, x, dim, (sm_span){0, length}),
                       factors);
    return inverse ? sm_subplan_with(p, SM_OP_MULTIPLY, x, 1 / (double)length) : x;
}

/* A whole spectrum whose inverse has the signal of this half as its real part. Each element counts
 * for its mirror image too, unless it is its own. */
static sm_value *whole_spectrum(sm_subplan *p, sm_value *half, int dim, int64_t length)
{
    const sm_emitter *e = &p->emit;
    sm_value *k = sm_subplan_index(p, &half->shape, dim, SM_S64);
    sm_value *paired = sm_emit_binary(e, SM_OP_AND, sm_subplan_compare(p, SM_GT, k, 0),
                                      sm_subplan_compare(p, SM_LT, k, (double)((length + 1) >> 1)));
    half = sm_emit_select(e, paired, sm_emit_binary(e, SM_OP_ADD, half, half), half);
    return sm_subplan_pad(p, half, dim, length);
}

static sm_value *transform_long_line(sm_subplan *p, sm_value *x, sm_fft_type type,
                                     const sm_fft_stage *stage, const sm_shape *shape)
{
    const int dim = __builtin_ctz(stage->dims);
    const long_line line = {p, stage->operand, dim, stage->operand->dim[dim]->axis,
                            type == SM_IRFFT ? x->shape.type : shape->type};
    const bool inverse = type == SM_IFFT || type == SM_IRFFT;
    if (type == SM_IRFFT)
        x = whole_spectrum(p, x, dim, shape->dim[dim]);
    const int64_t padded = convolution_length(x->shape.dim[dim], line.axis->size);
    x = padded ? convolve_with_chirp(&line, x, padded, inverse)
               : four_steps(&line, x, inverse, type == SM_IRFFT);
    if (x->shape.type != shape->type)
        x = sm_emit_unary(&p->emit, SM_OP_REAL, x);
    return sm_subplan_slice(p, x, dim, (sm_span){0, shape->dim[dim]});
}

bool sm_fft_in_stages(sm_subplan *p, const sm_placement *tiles)
{
    const sm_value *result = p->node->results[0];
    const sm_fft_type type = (sm_fft_type)sm_attr_int(p->node, SM_ATTR_FFT_TYPE);
    const sm_fft_type complex_type = type == SM_FFT || type == SM_RFFT ? SM_FFT : SM_IFFT;
    const sm_fft_stages stages = sm_fft_stages_of(p->devices, p->node, tiles, false);
    sm_value *x = sm_subplan_operand(p, 0);
    for (const sm_fft_stage *stage = stages.at; stage < stages.at + stages.count; stage++) {
        const bool has_last = stage->dims >> (tiles->rank - 1);
        const sm_shape *shape = has_last ? &result->shape : &x->shape;
        const sm_fft_type part = has_last ? type : complex_type;
        x = stage->is_long_line ? transform_long_line(p, x, part, stage, shape)
                                : transform(p, x, part, stage->dims, shape);
        sm_subplan_place(p, x, stage->result);
    }
    sm_subplan_define(p, result, x);
    return true;
}
