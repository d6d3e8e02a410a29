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
    return sm_subplan_apply(p, SM_OP_FFT, SM_VALUES(x), attrs, SM_COUNT(attrs), shape);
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

/* The number of rows that folds a line into the matrix that is easiest to split both ways. A
 * squarer one has shorter lines, which need less scratch. */
static int64_t best_rows(int64_t length, int64_t parts)
{
    enum { MOST_ROWS = 1 << 20 };
    int64_t best = 1;
    double least = INFINITY;
    for (int64_t rows = 1; rows * rows <= length && rows <= MOST_ROWS; rows++) {
        if (length % rows)
            continue;
        const int64_t columns = length / rows;
        const double waste = imbalance(rows, parts) + imbalance(columns, parts) +
                             log2((double)columns / (double)rows) / 100;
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

/* Multiplies element [k, n] of the matrix by root k n of unity. */
static sm_value *twiddled(const long_line *line, sm_value *x, int64_t length, bool inverse)
{
    sm_subplan *p = line->p;
    sm_value *steps =
        sm_emit_binary(&p->emit, SM_OP_MULTIPLY, sm_subplan_index(p, &x->shape, line->dim, SM_F64),
                       sm_subplan_index(p, &x->shape, line->dim + 1, SM_F64));
    sm_value *turns = sm_subplan_with(p, SM_OP_MULTIPLY, steps, 1 / (double)length);
    return sm_emit_binary(&p->emit, SM_OP_MULTIPLY, x, root_of_unity(line, turns, inverse));
}

typedef struct {
    int64_t length; /* zeros are added to the operand up to this */
    int64_t kept;   /* the elements of the result that are wanted */
    bool inverse;
    bool real_part; /* the imaginary part of the result is dropped */
} line_transform;

/* Transforms a real or complex line. Neither the zeros nor what is dropped travel. */
static sm_value *four_steps(const long_line *line, sm_value *x, line_transform t)
{
    sm_subplan *p = line->p;
    const int dim = line->dim;
    const sm_fft_type type = t.inverse ? SM_IFFT : SM_FFT;
    const int64_t rows = best_rows(t.length, line->axis->size), columns = t.length / rows;
    const int64_t given_rows = sm_ceil_div(x->shape.dim[dim], columns);
    const int64_t kept_columns = sm_ceil_div(t.kept, rows);
    const sm_placement *by_columns = matrix_tiles(line, rows, columns, false);
    x = sm_subplan_pad(p, x, dim, given_rows * columns);
    x = sm_subplan_reshape(p, x, dim, 1, SM_INTS(given_rows, columns));
    sm_subplan_place(p, x, matrix_tiles(line, given_rows, columns, true));
    x = as_complex(line, sm_subplan_pad(p, x, dim, rows));
    x = sm_subplan_place(p, transform(p, x, type, 1U << dim, &x->shape), by_columns);
    x = sm_subplan_place(p, twiddled(line, x, t.length, t.inverse), by_columns);
    x = transform(p, x, type, 2U << dim, &x->shape);
    x = t.real_part ? sm_emit_unary(&p->emit, SM_OP_REAL, x) : x;
    sm_subplan_place(p, x, matrix_tiles(line, rows, columns, true));

    x = sm_subplan_move_dim(p, sm_subplan_slice(p, x, dim + 1, (sm_span){0, kept_columns}), dim,
                            dim + 1);
    x = sm_subplan_reshape(p, x, dim, 2, SM_INTS(kept_columns * rows));
    sm_span *spans = SM_NEW(p->arena, sm_span, line->axis->size);
    for (int c = 0; c < line->axis->size; c++) {
        const sm_span span = sm_span_tile(kept_columns, line->axis->size, c);
        spans[c] = (sm_span){span.start * rows, span.stop * rows};
    }
    const sm_split *runs = sm_split_from(p->devices, line->axis, kept_columns * rows, spans);
    sm_subplan_place(p, x, sm_subplan_respan(p, line->tiles, dim, 1, SM_SPLITS(runs)));
    return sm_subplan_slice(p, x, dim, (sm_span){0, t.kept});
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

static sm_value *times_chirp(const long_line *line, sm_value *x, line_transform t)
{
    sm_value *k = sm_subplan_index(line->p, &x->shape, line->dim, SM_U64);
    return sm_emit_binary(&line->p->emit, SM_OP_MULTIPLY, x, chirp(line, k, t.length, t.inverse));
}

static sm_value *convolve_with_chirp(const long_line *line, sm_value *x, line_transform t,
                                     int64_t padded)
{
    sm_subplan *p = line->p;
    const sm_emitter *e = &p->emit;
    const line_transform forward = {padded, padded, false, false};
    x = times_chirp(line, as_complex(line, x), t);
    x = four_steps(line, sm_subplan_place(p, x, line_tiles(line, x->shape.dim[line->dim])),
                   forward);

    /* The filter's middle meets no element that is kept, so it need not be zero. */
    sm_value *k = sm_subplan_index(p, &x->shape, line->dim, SM_U64);
    sm_value *back =
        sm_emit_binary(e, SM_OP_SUBTRACT, sm_emit_splat(e, &k->shape, (double)padded), k);
    k = sm_subplan_with(p, SM_OP_MINIMUM, sm_emit_binary(e, SM_OP_MINIMUM, k, back),
                        (double)t.length);
    sm_value *filter = four_steps(line, chirp(line, k, t.length, !t.inverse), forward);

    x = sm_emit_binary(e, SM_OP_MULTIPLY, x, filter);
    x = times_chirp(line, four_steps(line, x, (line_transform){padded, t.kept, true, false}), t);
    x = t.real_part ? sm_emit_unary(e, SM_OP_REAL, x) : x;
    return t.inverse ? sm_subplan_with(p, SM_OP_MULTIPLY, x, 1 / (double)t.length) : x;
}

/* Doubles each element of half a spectrum that stands for its mirror image too. The signal is then
 * the real part of the inverse, with zeros for the other half. */
static sm_value *weighted_half(sm_subplan *p, sm_value *half, int dim, int64_t length)
{
    const sm_emitter *e = &p->emit;
    sm_value *k = sm_subplan_index(p, &half->shape, dim, SM_S64);
    sm_value *paired =
        sm_emit_binary(e, SM_OP_AND, sm_subplan_compare(p, SM_GT, k, 0),
                       sm_subplan_compare(p, SM_LT, k, (double)sm_ceil_div(length, 2)));
    return sm_emit_select(e, paired, sm_emit_binary(e, SM_OP_ADD, half, half), half);
}

static sm_value *transform_long_line(sm_subplan *p, sm_value *x, sm_fft_type type,
                                     const sm_fft_stage *stage, const sm_shape *shape)
{
    const int dim = __builtin_ctz(stage->dims);
    const bool to_real = type == SM_IRFFT;
    const long_line line = {p, stage->operand, dim, stage->operand->dim[dim]->axis,
                            to_real ? x->shape.type : shape->type};
    const line_transform t = {to_real ? shape->dim[dim] : x->shape.dim[dim], shape->dim[dim],
                              type == SM_IFFT || to_real, to_real};
    if (to_real)
        x = weighted_half(p, x, dim, t.length);
    const int64_t padded = convolution_length(t.length, line.axis->size);
    return padded ? convolve_with_chirp(&line, x, t, padded) : four_steps(&line, x, t);
}

bool sm_fft_in_stages(sm_subplan *p, const sm_placement *tiles)
{
    const sm_value *result = p->node->results[0];
    const sm_fft_type type = (sm_fft_type)sm_attr_int(p->node, SM_ATTR_FFT_TYPE);
    const sm_fft_type complex_type = type == SM_FFT || type == SM_RFFT ? SM_FFT : SM_IFFT;
    const sm_fft_stages stages =
        sm_fft_stages_of(p->devices, p->node, tiles, p->l->preferred->values[result->id], false);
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
