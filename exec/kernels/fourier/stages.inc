/* Stockham's self-sorting transform of points, and Bluestein's on top of it. */

typedef struct {
    REAL re, im;
} ROOT;

/* An sm_fourier_stage, with its roots. */
typedef struct {
    const ROOT *roots;
    int64_t radix, count, stride;
} STAGE;

ALWAYS_INLINE POINT NAME(plus)(POINT x, POINT y)
{
    return (POINT){x.re + y.re, x.im + y.im};
}

ALWAYS_INLINE POINT NAME(minus)(POINT x, POINT y)
{
    return (POINT){x.re - y.re, x.im - y.im};
}

ALWAYS_INLINE POINT NAME(conjugate)(POINT z)
{
    return (POINT){z.re, -z.im};
}

/* -i (x - y) */
ALWAYS_INLINE POINT NAME(turned_difference)(POINT x, POINT y)
{
    return (POINT){x.im - y.im, y.re - x.re};
}

ALWAYS_INLINE POINT NAME(plus_scaled)(POINT x, POINT y, REAL scale)
{
    return (POINT){x.re + y.re * scale, x.im + y.im * scale};
}

ALWAYS_INLINE POINT NAME(times)(POINT z, ROOT w)
{
    return (POINT){z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}

/* Only the last stage can have radix two, and its roots are all one. */
static void NAME(split_in_two)(STAGE s, const POINT *from, POINT *to)
{
    for (int64_t q = 0; q < s.stride; q++) {
        const POINT a = from[q], b = from[q + s.stride];
        to[q] = NAME(plus)(a, b);
        to[q + s.stride] = NAME(minus)(a, b);
    }
}

ALWAYS_INLINE void NAME(butterfly_of_four)(POINT *z)
{
    const POINT even_sum = NAME(plus)(z[0], z[2]), odd_sum = NAME(plus)(z[1], z[3]);
    const POINT even_difference = NAME(minus)(z[0], z[2]);
    const POINT odd_difference = NAME(turned_difference)(z[1], z[3]);
    z[0] = NAME(plus)(even_sum, odd_sum);
    z[1] = NAME(plus)(even_difference, odd_difference);
    z[2] = NAME(minus)(even_sum, odd_sum);
    z[3] = NAME(minus)(even_difference, odd_difference);
}

/* Where a stage reads or writes: in points, or in complex elements of lines that lie side by side.
 * Such elements are sorted into lanes in the order that is quickest, which writing undoes. */
typedef struct {
    char *first;
    int64_t step;
    bool is_lines;
    REAL re, im; /* factors for the parts of lines. Reading applies only the second. */
} ENDPOINT;

ALWAYS_INLINE POINT NAME(read)(ENDPOINT from, int64_t i)
{
    const char *at = from.first + i * from.step;
    if (!from.is_lines)
        return *(const POINT *)at;
    const VECTOR low = VECTOR_AT(at), high = VECTOR_AT(at + sizeof(VECTOR));
    __builtin_prefetch(at + 2 * sizeof(POINT));
#if LANES > 2
    if (sizeof(REAL) == 4)
        return (POINT){SHUFFLE(low, high, UNZIP_LANE, 0),
                       SHUFFLE(low, high, UNZIP_LANE, 1) * from.im};
#endif
    return (POINT){SHUFFLE(low, high, SWAP_LANE, 1, 0),
                   SHUFFLE(low, high, SWAP_LANE, 1, 1) * from.im};
}

ALWAYS_INLINE void NAME(write)(ENDPOINT to, int64_t i, POINT z)
{
    char *at = to.first + i * to.step;
    if (!to.is_lines) {
        *(POINT *)at = z;
        return;
    }
    z = (POINT){z.re * to.re, z.im * to.im};
    POINT pairs = {SHUFFLE(z.re, z.im, SWAP_LANE, 1, 0), SHUFFLE(z.re, z.im, SWAP_LANE, 1, 1)};
#if LANES > 2
    if (sizeof(REAL) == 4)
        pairs = (POINT){SHUFFLE(z.re, z.im, ZIP_LANE, 0), SHUFFLE(z.re, z.im, ZIP_LANE, 1)};
#endif
    __builtin_prefetch(at + 2 * sizeof(POINT), 1);
    VECTOR_AT(at) = pairs.re;
    VECTOR_AT(at + sizeof(VECTOR)) = pairs.im;
}

ALWAYS_INLINE ENDPOINT NAME(in_points)(const POINT *points)
{
    return (ENDPOINT){.first = (char *)points, .step = sizeof *points};
}

/* A butterfly of four or eight. One of eight is two of four: of the sums, and of the turned
 * differences. */
ALWAYS_INLINE void NAME(even_butterfly)(int radix, STAGE s, int64_t p, int64_t q, ENDPOINT from,
                                        ENDPOINT to, bool turns)
{
    const int64_t gap = s.count * s.stride;
    const REAL half_root = (REAL)M_SQRT1_2;
    POINT z[2][4];
    UNROLLED
    for (int j = 0; j < 4; j++) {
        z[0][j] = NAME(read)(from, p + q + j * gap);
        if (radix == 4)
            continue;
        const POINT a = z[0][j], b = NAME(read)(from, p + q + (j + 4) * gap);
        const POINT d = j < 2 ? NAME(minus)(a, b) : NAME(turned_difference)(a, b);
        z[0][j] = NAME(plus)(a, b);
        z[1][j] = j % 2 ? (POINT){(d.re + d.im) * half_root, (d.im - d.re) * half_root} : d;
    }
    UNROLLED
    for (int half = 0; half < radix / 4; half++) {
        NAME(butterfly_of_four)(z[half]);
        UNROLLED
        for (int j = 0; j < 4; j++) {
            const int64_t k = j * (radix / 4) + half;
            NAME(write)
            (to, radix * p + q + k * s.stride,
             turns && k ? NAME(times)(z[half][j], s.roots[k * p]) : z[half][j]);
        }
    }
}

ALWAYS_INLINE void NAME(split_evenly)(int radix, STAGE s, ENDPOINT from, ENDPOINT to)
{
    for (int64_t q = 0; q < s.stride; q++)
        NAME(even_butterfly)(radix, s, 0, q, from, to, false);
    for (int64_t p = s.stride; p < s.count * s.stride; p += s.stride)
        for (int64_t q = 0; q < s.stride; q++)
            NAME(even_butterfly)(radix, s, p, q, from, to, true);
}

/* Outputs k and radix - k share their products, since their roots are conjugate. */
ALWAYS_INLINE void NAME(odd_butterfly)(STAGE s, int64_t p, const POINT *x, POINT *y)
{
    const int64_t gap = s.count * s.stride, half = s.radix / 2;
    POINT sums[SM_LARGEST_RADIX / 2 + 1], differences[SM_LARGEST_RADIX / 2 + 1], total = x[0];
#pragma GCC unroll 2
    for (int64_t j = 1; j <= half; j++) {
        sums[j] = NAME(plus)(x[j * gap], x[(s.radix - j) * gap]);
        differences[j] = NAME(turned_difference)(x[j * gap], x[(s.radix - j) * gap]);
        total = NAME(plus)(total, sums[j]);
    }
    y[0] = total;
#pragma GCC unroll 2
    for (int64_t k = 1; k <= half; k++) {
        POINT even = x[0], odd = {{0}, {0}};
#pragma GCC unroll 2
        for (int64_t j = 1, turn = k; j <= half; j++) {
            even = NAME(plus_scaled)(even, sums[j], s.roots[turn * gap].re);
            odd = NAME(plus_scaled)(odd, differences[j], s.roots[turn * gap].im);
            turn += turn + k < s.radix ? k : k - s.radix;
        }
        y[k * s.stride] = NAME(times)(NAME(minus)(even, odd), s.roots[k * p]);
        y[(s.radix - k) * s.stride] =
            NAME(times)(NAME(plus)(even, odd), s.roots[(s.radix - k) * p]);
    }
}

ALWAYS_INLINE void NAME(split_in)(int64_t radix, STAGE s, const POINT *from, POINT *to)
{
    s.radix = radix;
    for (int64_t p = 0; p < s.count * s.stride; p += s.stride)
        for (int64_t q = 0; q < s.stride; q++)
            NAME(odd_butterfly)(s, p, from + p + q, to + s.radix * p + q);
}

/* The commonest cases are compiled with their radix known. */
static void NAME(split)(STAGE s, const POINT *from, POINT *to)
{
    if (s.radix == 8)
        NAME(split_evenly)(8, s, NAME(in_points)(from), NAME(in_points)(to));
    else if (s.radix == 4)
        NAME(split_evenly)(4, s, NAME(in_points)(from), NAME(in_points)(to));
    else if (s.radix == 2)
        NAME(split_in_two)(s, from, to);
    else if (s.radix == 3)
        NAME(split_in)(3, s, from, to);
    else if (s.radix == 5)
        NAME(split_in)(5, s, from, to);
    else
        NAME(split_in)(s.radix, s, from, to);
}

ALWAYS_INLINE STAGE NAME(stage_of)(const sm_fourier *plan, int i)
{
    const sm_fourier_stage *stage = &plan->stages[i];
    return (STAGE){plan->roots, stage->radix, stage->count, stage->stride};
}

/* Runs some stages to and fro between the halves of `work`, of which the first holds the points.
 * Gives the half that holds the result. */
static POINT *NAME(run_stages)(const sm_fourier *plan, POINT *work, int first, int stop)
{
    POINT *from = work, *to = work + plan->size;
    for (int i = first; i < stop; i++) {
        NAME(split)(NAME(stage_of)(plan, i), from, to);
        POINT *filled = to;
        to = from;
        from = filled;
    }
    return from;
}

static POINT *NAME(stockham)(const sm_fourier *plan, POINT *work)
{
    return NAME(run_stages)(plan, work, 0, plan->stage_count);
}

/* The first stage reads the lines, and the last one writes them if its radix allows. */
static void NAME(stockham_of_lines)(const sm_fourier *plan, ENDPOINT from, ENDPOINT to, POINT *work)
{
    from.is_lines = to.is_lines = true;
    STAGE first = NAME(stage_of)(plan, 0), last = NAME(stage_of)(plan, plan->stage_count - 1);
    first.stride = last.count = 1;
    if (first.radix == 8)
        NAME(split_evenly)(8, first, from, NAME(in_points)(work));
    else
        NAME(split_evenly)(4, first, from, NAME(in_points)(work));
    const bool writes = plan->stage_count > 1 && last.radix % 4 == 0;
    const POINT *points = NAME(run_stages)(plan, work, 1, plan->stage_count - writes);
    if (writes && last.radix == 8)
        NAME(split_evenly)(8, last, NAME(in_points)(points), to);
    else if (writes)
        NAME(split_evenly)(4, last, NAME(in_points)(points), to);
    else
        for (int64_t i = 0; i < plan->size; i++)
            NAME(write)(to, i, points[i]);
}

static void *NAME(transform)(const sm_fourier *plan, void *points)
{
    POINT *work = points;
    const ROOT *chirp = plan->chirp, *filter = plan->filter;
    if (!plan->chirp)
        return NAME(stockham)(plan, work);
    /* A convolution with the chirp. Conjugates turn the second transform into an inverse. */
    for (int64_t k = 0; k < plan->length; k++)
        work[k] = NAME(times)(work[k], chirp[k]);
    memset(work + plan->length, 0, (size_t)(plan->size - plan->length) * sizeof *work);
    const POINT *spectrum = NAME(stockham)(plan, work);
    for (int64_t k = 0; k < plan->size; k++)
        work[k] = NAME(conjugate)(NAME(times)(spectrum[k], filter[k]));
    POINT *result = NAME(stockham)(plan, work);
    for (int64_t k = 0; k < plan->length; k++)
        result[k] = NAME(times)(NAME(conjugate)(result[k]), chirp[k]);
    return result;
}
