/* One engine: its points, and their way to and from memory. Takes NAME, REAL and LANES, and
 * undefines them. */

typedef REAL VECTOR __attribute__((vector_size(LANES * sizeof(REAL)), may_alias));
typedef VECTOR NAME(unaligned) __attribute__((aligned(1), may_alias));
#define VECTOR_AT(address) (*(NAME(unaligned) *)(address))

typedef struct {
    VECTOR re, im;
} POINT;

#include "exec/kernels/fourier/stages.inc"
#include "exec/kernels/shuffles.inc"

#define SWAP_BLOCKS(square, width)                                  \
    UNROLLED                                                        \
    for (int i = 0; i < LANES; i++) {                               \
        if (i & (width))                                            \
            continue;                                               \
        const VECTOR x = (square)[i], y = (square)[i + (width)];    \
        (square)[i] = SHUFFLE(x, y, SWAP_LANE, width, 0);           \
        (square)[i + (width)] = SHUFFLE(x, y, SWAP_LANE, width, 1); \
    }

/* Transposes a square of vectors, with one instruction for each vector in each round. */
ALWAYS_INLINE void NAME(flip)(VECTOR *square)
{
#if LANES == 2
    SWAP_BLOCKS(square, 1)
#else
    if (sizeof(REAL) == 8) {
        SWAP_BLOCKS(square, 1)
    } else {
        UNROLLED
        for (int i = 0; i < LANES; i += 4) {
            const VECTOR a = square[i], b = square[i + 1], c = square[i + 2], d = square[i + 3];
            square[i] = SHUFFLE(a, b, ZIP_LANE, 0);
            square[i + 1] = SHUFFLE(a, b, ZIP_LANE, 1);
            square[i + 2] = SHUFFLE(c, d, ZIP_LANE, 0);
            square[i + 3] = SHUFFLE(c, d, ZIP_LANE, 1);
        }
    }
    SWAP_BLOCKS(square, 2)
    UNROLLED
    for (int i = 0; sizeof(REAL) == 4 && i < LANES; i += 4) {
        const VECTOR second = square[i + 2];
        square[i + 2] = square[i + 1];
        square[i + 1] = second;
    }
#endif
#if LANES > 4
    SWAP_BLOCKS(square, 4)
#endif
#if LANES > 8
    SWAP_BLOCKS(square, 8)
#endif
}

static int64_t NAME(element_bytes)(const sm_fourier_lines *lines)
{
    return (int64_t)sizeof(REAL) * (lines->is_real ? 1 : 2);
}

static bool NAME(lie_side_by_side)(const sm_fourier_lines *lines)
{
    for (int lane = 1; lane < LANES; lane++)
        if (lines->start[lane] - lines->start[lane - 1] != NAME(element_bytes)(lines))
            return false;
    return true;
}

/* How many elements of each line can go as transposed squares, and how many go in one. */
static int64_t NAME(in_squares)(const sm_fourier_lines *lines, int64_t *side)
{
    *side = lines->is_real ? LANES : LANES / 2;
    return lines->step == NAME(element_bytes)(lines) ? lines->count / *side * *side : 0;
}

/* Fetches a square's worth of what follows the last line, where the next lines usually are. */
ALWAYS_INLINE void NAME(prefetch_next)(const sm_fourier_lines *lines, int64_t first)
{
    enum { CACHE_LINE = 64 };
    const char *next = lines->start[LANES - 1] + (lines->count + first * LANES) * lines->step;
    UNROLLED
    for (size_t at = 0; at < LANES * sizeof(VECTOR); at += CACHE_LINE)
        __builtin_prefetch(next + at);
}

ALWAYS_INLINE void NAME(load_square)(POINT *points, const sm_fourier_lines *lines, int64_t first,
                                     REAL re, REAL im)
{
    VECTOR square[LANES];
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        square[lane] = VECTOR_AT(lines->start[lane] + first * lines->step);
    NAME(prefetch_next)(lines, first);
    NAME(flip)(square);
    if (lines->is_real) {
        UNROLLED
        for (int i = 0; i < LANES; i++)
            points[first + i] = (POINT){square[i] * re, {0}};
    } else {
        UNROLLED
        for (int i = 0; i < LANES / 2; i++)
            points[first + i] = (POINT){square[2 * i] * re, square[2 * i + 1] * im};
    }
}

/* Loads points from `first` on, for lines of any layout. */
static void NAME(load_lanes)(POINT *points, const sm_fourier_lines *restrict lines, int64_t first,
                             REAL re, REAL im)
{
    const int64_t step = lines->step, count = lines->count;
    for (int64_t i = first; i < count; i++) {
        __builtin_prefetch(lines->start[LANES - 1] + i * step + 2 * sizeof(POINT));
        if (lines->is_real) {
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                memcpy((REAL *)&points[i] + lane, lines->start[lane] + i * step, sizeof(REAL));
        } else {
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                memcpy((REAL *)&points[i] + 2 * lane, lines->start[lane] + i * step,
                       2 * sizeof(REAL));
        }
    }
    for (int64_t i = first; i < count; i++) {
        const VECTOR low = points[i].re, high = points[i].im;
        points[i] = lines->is_real ? (POINT){low * re, {0}}
                                   : (POINT){NAME(unzip)(low, high, false) * re,
                                             NAME(unzip)(low, high, true) * im};
    }
}

static void NAME(load)(void *to, const sm_fourier_lines *restrict lines)
{
    POINT *points = to;
    const REAL re = (REAL)lines->factor.re, im = (REAL)lines->factor.im;
    const int64_t step = lines->step, count = lines->count;
    const char *at = lines->start[0];
    int64_t i = 0, side;
    if (!NAME(lie_side_by_side)(lines)) {
        for (int64_t stop = NAME(in_squares)(lines, &side); i < stop; i += side)
            NAME(load_square)(points, lines, i, re, im);
        if (i < count)
            NAME(load_lanes)(points, lines, i, re, im);
    } else if (lines->is_real) {
        for (; i < count; i++, at += step)
            points[i] = (POINT){VECTOR_AT(at) * re, {0}};
    } else {
        for (; i < count; i++, at += step) {
            const VECTOR low = VECTOR_AT(at), high = VECTOR_AT(at + sizeof(VECTOR));
            __builtin_prefetch(at + 2 * sizeof(POINT));
            points[i] =
                (POINT){NAME(unzip)(low, high, false) * re, NAME(unzip)(low, high, true) * im};
        }
    }
}

ALWAYS_INLINE void NAME(store_square)(const sm_fourier_lines *lines, const POINT *points,
                                      int64_t first, REAL re, REAL im)
{
    VECTOR square[LANES];
    if (lines->is_real) {
        UNROLLED
        for (int i = 0; i < LANES; i++)
            square[i] = points[first + i].re * re;
    } else {
        UNROLLED
        for (int i = 0; i < LANES; i++)
            square[i] = i % 2 ? points[first + i / 2].im * im : points[first + i / 2].re * re;
    }
    NAME(flip)(square);
    NAME(prefetch_next)(lines, first);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        VECTOR_AT(lines->start[lane] + first * lines->step) = square[lane];
}

/* Stores points from `first` on, for lines of any layout. */
static void NAME(store_lanes)(const sm_fourier_lines *restrict lines, const POINT *points,
                              int64_t first, REAL re, REAL im)
{
    for (int64_t i = first; i < lines->count; i++) {
        const POINT z = {points[i].re * re, points[i].im * im};
        const POINT pairs = {NAME(zip)(z.re, z.im, false), NAME(zip)(z.re, z.im, true)};
        if (lines->is_real) {
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                *(REAL *)(lines->start[lane] + i * lines->step) = z.re[lane];
        } else {
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                memcpy(lines->start[lane] + i * lines->step, (const REAL *)&pairs + 2 * lane,
                       2 * sizeof(REAL));
        }
    }
}

static void NAME(store)(const sm_fourier_lines *restrict lines, const void *from)
{
    const POINT *points = from;
    const REAL re = (REAL)lines->factor.re, im = (REAL)lines->factor.im;
    const int64_t step = lines->step, count = lines->count;
    char *at = lines->start[0];
    int64_t i = 0, side;
    if (!NAME(lie_side_by_side)(lines)) {
        for (int64_t stop = NAME(in_squares)(lines, &side); i < stop; i += side)
            NAME(store_square)(lines, points, i, re, im);
        if (i < count)
            NAME(store_lanes)(lines, points, i, re, im);
    } else if (lines->is_real) {
        for (; i < count; i++, at += step)
            VECTOR_AT(at) = points[i].re * re;
    } else {
        for (; i < count; i++, at += step) {
            const POINT z = {points[i].re * re, points[i].im * im};
            __builtin_prefetch(at + 2 * sizeof(POINT), 1);
            VECTOR_AT(at) = NAME(zip)(z.re, z.im, false);
            VECTOR_AT(at + sizeof(VECTOR)) = NAME(zip)(z.re, z.im, true);
        }
    }
}

static bool NAME(transform_lines)(const sm_fourier *plan, const sm_fourier_lines *from,
                                  const sm_fourier_lines *to, void *work)
{
    if (plan->chirp || plan->length % 4 || from->is_real || to->is_real ||
        from->count != plan->length || to->count != plan->length || !NAME(lie_side_by_side)(from) ||
        !NAME(lie_side_by_side)(to))
        return false;
    NAME(stockham_of_lines)
    (plan, (ENDPOINT){from->start[0], from->step, true, 1, (REAL)from->factor.im},
     (ENDPOINT){to->start[0], to->step, true, (REAL)to->factor.re, (REAL)to->factor.im}, work);
    return true;
}

static void NAME(untangle)(void *spectrum, const void *table, int64_t half, bool to_signal)
{
    const ROOT *roots = table;
    POINT *points = spectrum;
    if (to_signal)
        points[0].im = points[half].im = (VECTOR){0};
    else
        points[half] = points[0];
    for (int64_t k = 0; 2 * k <= half; k++) {
        const POINT a = points[k], b = NAME(conjugate)(points[half - k]);
        const POINT even = NAME(plus)(a, b);
        const POINT odd = NAME(times)(NAME(turned_difference)(a, b), roots[k]);
        points[half - k] = (POINT){even.re - odd.re, odd.im - even.im};
        points[k] = NAME(plus)(even, odd);
    }
}

static void NAME(mirror)(void *spectrum, int64_t given, int64_t length)
{
    POINT *points = spectrum;
    for (int64_t i = given; i < length; i++)
        points[i] = NAME(conjugate)(points[length - i]);
}

static void NAME(twist)(void *to, const void *points, const void *factors, int64_t count)
{
    VECTOR re[LANES], im[LANES];
    for (int i = 0; i < LANES; i++) {
        const POINT z = ((const POINT *)points)[sm_min(i, count - 1)];
        const POINT w = ((const POINT *)factors)[sm_min(i, count - 1)];
        re[i] = z.re * w.re - z.im * w.im;
        im[i] = z.re * w.im + z.im * w.re;
    }
    NAME(flip)(re);
    NAME(flip)(im);
    for (int i = 0; i < LANES; i++)
        ((POINT *)to)[i] = (POINT){re[i], im[i]};
}

#undef SWAP_BLOCKS
#undef VECTOR_AT
#undef NAME
#undef REAL
#undef LANES
