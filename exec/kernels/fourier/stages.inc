/* Stockham's self-sorting transform of points, and Bluestein's on top of it. */

typedef struct {
    REAL re, im;
} ROOT;

/* A stage splits each of `stride` interleaved transforms into `radix` of `count` points. */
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

ALWAYS_INLINE void NAME(even_butterflies)(STAGE s, int64_t p, const POINT *x, POINT *y, bool turns)
{
    const int64_t gap = s.count * s.stride;
    const ROOT w1 = s.roots[p], w2 = s.roots[2 * p], w3 = s.roots[3 * p];
    for (const POINT *end = x + s.stride; x < end; x++, y++) {
        const POINT even_sum = NAME(plus)(x[0], x[2 * gap]),
                    odd_sum = NAME(plus)(x[gap], x[3 * gap]);
        const POINT even_difference = NAME(minus)(x[0], x[2 * gap]);
        const POINT odd_difference = NAME(turned_difference)(x[gap], x[3 * gap]);
        const POINT y1 = NAME(plus)(even_difference, odd_difference);
        const POINT y2 = NAME(minus)(even_sum, odd_sum);
        const POINT y3 = NAME(minus)(even_difference, odd_difference);
        y[0] = NAME(plus)(even_sum, odd_sum);
        y[s.stride] = turns ? NAME(times)(y1, w1) : y1;
        y[2 * s.stride] = turns ? NAME(times)(y2, w2) : y2;
        y[3 * s.stride] = turns ? NAME(times)(y3, w3) : y3;
    }
}

static void NAME(split_in_four)(STAGE s, const POINT *from, POINT *to)
{
    NAME(even_butterflies)(s, 0, from, to, false);
    for (int64_t p = s.stride; p < s.count * s.stride; p += s.stride)
        NAME(even_butterflies)(s, p, from + p, to + 4 * p, true);
}

/* Two butterflies of four, of the sums and of the turned differences. */
ALWAYS_INLINE void NAME(wide_butterflies)(STAGE s, int64_t p, const POINT *x, POINT *y, bool turns)
{
    const int64_t gap = s.count * s.stride;
    const REAL half_root = (REAL)M_SQRT1_2;
    for (const POINT *end = x + s.stride; x < end; x++, y++) {
        UNROLLED
        for (int odd = 0; odd < 2; odd++) {
            POINT z[4];
            UNROLLED
            for (int j = 0; j < 4; j++) {
                const POINT a = x[j * gap], b = x[(j + 4) * gap];
                z[j] = !odd    ? NAME(plus)(a, b)
                       : j < 2 ? NAME(minus)(a, b)
                               : NAME(turned_difference)(a, b);
                if (odd && j % 2)
                    z[j] =
                        (POINT){(z[j].re + z[j].im) * half_root, (z[j].im - z[j].re) * half_root};
            }
            const POINT even_sum = NAME(plus)(z[0], z[2]), odd_sum = NAME(plus)(z[1], z[3]);
            const POINT even_difference = NAME(minus)(z[0], z[2]);
            const POINT odd_difference = NAME(turned_difference)(z[1], z[3]);
            z[0] = NAME(plus)(even_sum, odd_sum);
            z[1] = NAME(plus)(even_difference, odd_difference);
            z[2] = NAME(minus)(even_sum, odd_sum);
            z[3] = NAME(minus)(even_difference, odd_difference);
            UNROLLED
            for (int64_t k = odd; k < 8; k += 2)
                y[k * s.stride] = turns && k ? NAME(times)(z[k / 2], s.roots[k * p]) : z[k / 2];
        }
    }
}

static void NAME(split_in_eight)(STAGE s, const POINT *from, POINT *to)
{
    NAME(wide_butterflies)(s, 0, from, to, false);
    for (int64_t p = s.stride; p < s.count * s.stride; p += s.stride)
        NAME(wide_butterflies)(s, p, from + p, to + 8 * p, true);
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
        NAME(split_in_eight)(s, from, to);
    else if (s.radix == 4)
        NAME(split_in_four)(s, from, to);
    else if (s.radix == 2)
        NAME(split_in_two)(s, from, to);
    else if (s.radix == 3)
        NAME(split_in)(3, s, from, to);
    else if (s.radix == 5)
        NAME(split_in)(5, s, from, to);
    else
        NAME(split_in)(s.radix, s, from, to);
}

/* Works to and fro between the halves of `work`, and gives the one that holds the result. */
static POINT *NAME(stockham)(const sm_fourier *plan, POINT *work)
{
    POINT *from = work, *to = work + plan->size;
    for (STAGE s = {plan->roots, 1, plan->size, 1}; s.count > 1; s.stride *= s.radix) {
        s.radix = sm_next_radix(s.count);
        s.count /= s.radix;
        NAME(split)(s, from, to);
        POINT *filled = to;
        to = from;
        from = filled;
    }
    return from;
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
