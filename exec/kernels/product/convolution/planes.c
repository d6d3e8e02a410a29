/* Packs planes and runs their taps. The loops wait for loads more than for arithmetic, so the
 * vectors that every processor has are enough. */
#include "exec/kernels/product/convolution/planes.h"

#include <math.h>
#include <string.h>

#include "base/shape.h"

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

enum {
    QUADS = 4,
    CHUNK = 4 * QUADS,     /* elements in one turn of a loop */
    STRIP_ELEMENTS = 2048, /* of the positions of a strip, unless one row has more */
    MAX_ELEMENTS = 1 << 17 /* of the scratch */
};

typedef struct {
    int64_t packed, filter; /* offsets */
} plane_tap;

/* The positions whose indices leave these remainders by the base dilations have the same taps. */
typedef struct {
    int64_t row, column;
    SM_LIST(plane_tap) taps;
} position_phase;

struct sm_planes {
    sm_plane_axis y, x;
    int64_t first_row, first_column; /* of the input, at the start of the packed planes */
    int64_t extra_rows;              /* that taps reach beyond a strip */
    int64_t strip_rows, pitch, plane_elements;
    int64_t packed_elements, elements; /* of the input's planes, and with the positions' plane */
    SM_LIST(position_phase) phases;
};

/* Layout */

static int64_t first_input(const sm_plane_axis *a)
{
    return sm_floor_div(a->origin, a->base_dilation);
}

static int64_t reach_of(const sm_plane_axis *a)
{
    const int64_t last = a->origin + a->base_dilation - 1 + (a->taps - 1) * a->dilation;
    return (sm_floor_div(last, a->base_dilation) - first_input(a)) / a->step;
}

/* The input that a tap of a position reads, counted from the first; or -1 if it meets a hole. */
static int64_t input_of(const sm_plane_axis *a, int64_t position, int64_t tap)
{
    const int64_t dilated = a->origin + position * a->step + tap * a->dilation;
    return dilated % a->base_dilation ? -1 : dilated / a->base_dilation - first_input(a);
}

static void add_phase(sm_arena *arena, sm_planes *p, int64_t row, int64_t column)
{
    position_phase phase = {row, column, {0}};
    for (int64_t i = 0; i < p->y.taps; i++)
        for (int64_t j = 0; j < p->x.taps; j++) {
            const int64_t y = input_of(&p->y, row, i), x = input_of(&p->x, column, j);
            const int64_t plane = y % p->y.step * p->x.step + x % p->x.step;
            if (y >= 0 && x >= 0)
                SM_PUSH(arena, phase.taps,
                        (plane_tap){plane * p->plane_elements + y / p->y.step * p->pitch +
                                        x / p->x.step,
                                    i * p->y.tap_stride + j * p->x.tap_stride});
        }
    SM_PUSH(arena, p->phases, phase);
}

const sm_planes *sm_planes_create(sm_arena *arena, const sm_plane_axis *axes)
{
    sm_planes p = {.y = axes[0], .x = axes[1]};
    p.first_row = first_input(&p.y);
    p.first_column = first_input(&p.x);
    p.extra_rows = reach_of(&p.y);
    p.pitch = sm_ceil_div(p.x.positions, p.x.base_dilation) + reach_of(&p.x);
    if (p.pitch > MAX_ELEMENTS)
        return NULL;
    p.strip_rows =
        sm_clamp(STRIP_ELEMENTS / p.pitch, 1, sm_ceil_div(p.y.positions, p.y.base_dilation));
    p.plane_elements = sm_round_up((p.strip_rows + p.extra_rows + 1) * p.pitch + CHUNK, CHUNK);
    p.packed_elements = p.y.step * p.x.step * p.plane_elements;
    p.elements = p.packed_elements + sm_round_up(p.strip_rows * p.pitch + CHUNK, CHUNK);
    if (p.elements > MAX_ELEMENTS)
        return NULL;
    for (int64_t row = 0; row < sm_min(p.y.base_dilation, p.y.positions); row++)
        for (int64_t column = 0; column < sm_min(p.x.base_dilation, p.x.positions); column++)
            add_phase(arena, &p, row, column);
    return SM_COPY(arena, &p, 1);
}

int64_t sm_planes_scratch_bytes(const sm_planes *planes)
{
    return planes->elements * (int64_t)sizeof(float);
}

void sm_planes_clear(const sm_planes *planes, void *scratch)
{
    memset(scratch, 0, (size_t)sm_planes_scratch_bytes(planes));
}

/* Packing */

static inline void copy_row(float *to, int64_t to_step, const float *from, int64_t from_step,
                            int64_t count)
{
    if (to_step != 1 || from_step != 1 || count < 4) {
        int64_t i = 0;
        for (; to_step == 1 && from_step == 2 && i + 4 <= count; i += 4) {
            const quad low = *(const quad *)(from + 2 * i),
                       high = *(const quad *)(from + 2 * i + 3);
            *(quad *)(to + i) = (quad){low[0], low[2], high[1], high[3]};
        }
        for (; i < count; i++)
            to[i * to_step] = from[i * from_step];
        return;
    }
    for (int64_t i = 0; i + 4 < count; i += 4)
        *(quad *)(to + i) = *(const quad *)(from + i);
    *(quad *)(to + count - 4) = *(const quad *)(from + count - 4);
}

/* Packs what `rows` rows of positions need, from row `top` of a phase on. The columns of padding
 * are never written, so they stay zero. */
static void pack_input(const sm_planes *p, float *packed, const float *input, int64_t top,
                       int64_t rows)
{
    for (int64_t right = 0; right < p->x.step; right++) {
        const int64_t column = p->first_column + right;
        const int64_t start = sm_clamp(sm_ceil_div(-column, p->x.step), 0, p->pitch);
        const int64_t count =
            sm_clamp(sm_ceil_div(p->x.inputs - column, p->x.step), start, p->pitch) - start;
        for (int64_t down = 0; count && down < p->y.step; down++) {
            float *to = packed + (down * p->x.step + right) * p->plane_elements + start;
            for (int64_t i = 0; i < rows + p->extra_rows; i++, to += p->pitch) {
                const int64_t row = p->first_row + down + (top + i) * p->y.step;
                if (row < 0 || row >= p->y.inputs)
                    memset(to, 0, (size_t)count * sizeof *to);
                else
                    copy_row(to, 1,
                             input + row * p->y.input_stride +
                                 (column + start * p->x.step) * p->x.input_stride,
                             p->x.step * p->x.input_stride, count);
            }
        }
    }
}

/* Plain loops, which skip padding */

/* The offset of the input that a tap of a position reads, if it reads any. */
static bool find_input(const sm_plane_axis *a, int64_t position, int64_t tap, int64_t *offset)
{
    const int64_t counted = input_of(a, position, tap), index = counted + first_input(a);
    *offset = index * a->input_stride;
    return counted >= 0 && index >= 0 && index < a->inputs;
}

static float sum_of_taps(const sm_planes *p, const float *input, const float *filter, int64_t row,
                         int64_t column)
{
    float sum = 0;
    for (int64_t i = 0, y, x; i < p->y.taps; i++)
        for (int64_t j = 0; find_input(&p->y, row, i, &y) && j < p->x.taps; j++)
            if (find_input(&p->x, column, j, &x))
                sum += input[y + x] * filter[i * p->y.tap_stride + j * p->x.tap_stride];
    return sum;
}

static float sum_of_positions(const sm_planes *p, const float *input, const float *gradient,
                              int64_t tap)
{
    float sum = 0;
    for (int64_t i = 0, y, x; i < p->y.positions; i++)
        for (int64_t j = 0; find_input(&p->y, i, tap / p->x.taps, &y) && j < p->x.positions; j++)
            if (find_input(&p->x, j, tap % p->x.taps, &x))
                sum += input[y + x] * gradient[i * p->y.position_stride + j * p->x.position_stride];
    return sum;
}

/* Convolving */

static void sum_taps(float *sums, int64_t count, const float *packed, const position_phase *phase,
                     const float *filter)
{
    quad weights[SM_MAX_PLANE_TAPS];
    for (int t = 0; t < phase->taps.count; t++) {
        const float weight = filter[phase->taps.at[t].filter];
        weights[t] = (quad){weight, weight, weight, weight};
    }
    for (int64_t i = 0; i < count; i += CHUNK) {
        quad a = {0}, b = {0}, c = {0}, d = {0};
        for (int t = 0; t < phase->taps.count; t++) {
            const quad *from = (const quad *)(packed + phase->taps.at[t].packed + i);
            a += from[0] * weights[t];
            b += from[1] * weights[t];
            c += from[2] * weights[t];
            d += from[3] * weights[t];
        }
        quad *to = (quad *)(sums + i);
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
    }
}

static bool is_finite(const sm_planes *p, const float *filter)
{
    bool finite = true;
    for (int64_t i = 0; i < p->y.taps; i++)
        for (int64_t j = 0; j < p->x.taps; j++)
            finite &= isfinite(filter[i * p->y.tap_stride + j * p->x.tap_stride]) != 0;
    return finite;
}

static void convolve_strip(const sm_planes *p, float *result, const float *filter, int64_t top,
                           float *packed)
{
    const int64_t down = p->y.base_dilation, across = p->x.base_dilation;
    float *sums = packed + p->packed_elements;
    for (const position_phase *f = p->phases.at; f < p->phases.at + p->phases.count; f++) {
        const int64_t rows =
            sm_min(p->strip_rows, (p->y.positions - f->row + down - 1) / down - top);
        const int64_t columns = (p->x.positions - f->column + across - 1) / across;
        sum_taps(sums, rows * p->pitch, packed, f, filter);
        for (int64_t i = 0; i < rows; i++)
            copy_row(result + (f->row + (top + i) * down) * p->y.position_stride +
                         f->column * p->x.position_stride,
                     across * p->x.position_stride, sums + i * p->pitch, 1, columns);
    }
}

void sm_planes_convolve(const sm_planes *planes, float *result, const float *input,
                        const float *filter, void *scratch)
{
    const sm_planes *p = planes;
    if (!is_finite(p, filter)) { /* the zeros of the padding would turn it into NaN */
        for (int64_t i = 0; i < p->y.positions; i++)
            for (int64_t j = 0; j < p->x.positions; j++)
                result[i * p->y.position_stride + j * p->x.position_stride] =
                    sum_of_taps(p, input, filter, i, j);
        return;
    }
    const int64_t rows = sm_ceil_div(p->y.positions, p->y.base_dilation);
    for (int64_t top = 0; top < rows; top += p->strip_rows) {
        pack_input(p, scratch, input, top, sm_min(p->strip_rows, rows - top));
        convolve_strip(p, result, filter, top, scratch);
    }
}

/* Correlating */

static float dot_product(const float *left, const float *right, int64_t count)
{
    quad a = {0}, b = {0}, c = {0}, d = {0};
    for (int64_t i = 0; i < count; i += CHUNK) {
        const quad *x = (const quad *)(left + i), *y = (const quad *)(right + i);
        a += x[0] * y[0];
        b += x[1] * y[1];
        c += x[2] * y[2];
        d += x[3] * y[3];
    }
    const quad sum = (a + b) + (c + d);
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

void sm_planes_correlate(const sm_planes *planes, float *totals, const float *input,
                         const float *gradient, bool exactly, void *scratch)
{
    const sm_planes *p = planes;
    const position_phase *phase = p->phases.at;
    float *packed = scratch, *factors = packed + p->packed_elements;
    for (int t = 0; exactly && t < phase->taps.count; t++)
        totals[t] += sum_of_positions(p, input, gradient, t);
    for (int64_t top = 0; !exactly && top < p->y.positions; top += p->strip_rows) {
        const int64_t rows = sm_min(p->strip_rows, p->y.positions - top);
        pack_input(p, packed, input, top, rows);
        for (int64_t i = 0; i < rows; i++)
            copy_row(factors + i * p->pitch, 1, gradient + (top + i) * p->y.position_stride,
                     p->x.position_stride, p->x.positions);
        memset(factors + rows * p->pitch, 0, CHUNK * sizeof *factors);
        for (int t = 0; t < phase->taps.count; t++)
            totals[t] += dot_product(packed + phase->taps.at[t].packed, factors, rows * p->pitch);
    }
}
