/* Stockham's self-sorting transform for lengths with small factors, and Bluestein's for the rest.
 */
#include "exec/kernels/portable/fourier.h"

#include <math.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { LARGEST_RADIX = 31 };

struct sm_fourier {
    int64_t length;
    int64_t size;       /* of the Stockham transform: the length, or else Bluestein's padded one */
    sm_complex *roots;  /* exp(-2 pi i k / size) */
    sm_complex *chirp;  /* exp(-pi i k^2 / length), or NULL if it is not needed */
    sm_complex *filter; /* the transform of the conjugate chirp, over size */
};

static inline sm_complex times_minus_i(sm_complex z)
{
    return sm_conjugate(__builtin_shufflevector(z, z, 1, 0));
}

static inline sm_complex times(sm_complex z, sm_complex w)
{
    return z * w[0] - times_minus_i(z) * w[1];
}

/* exp(-2 pi i k / n), exact at the quarter turns. */
static sm_complex root_of_unity(int64_t k, int64_t n)
{
    double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    sm_complex root = {cos(angle), -sin(angle)};
    for (int64_t quarters = 4 * k / n; quarters > 0; quarters--)
        root = times_minus_i(root);
    return root;
}

/* The radix of the next stage, or 0 if `n` has no small factor. */
static int next_radix(int64_t n)
{
    if (n % 4 == 0)
        return 4;
    for (int radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0)
            return radix;
    return 0;
}

/* A stage splits each of `stride` interleaved transforms into `radix` of `count` points. */
typedef struct {
    const sm_complex *roots;
    int64_t radix, count, stride;
} stage;

static void split_in_two(stage s, const sm_complex *from, sm_complex *to)
{
    int64_t gap = s.count * s.stride;
    for (int64_t p = 0; p < gap; p += s.stride) {
        for (int64_t q = 0; q < s.stride; q++) {
            sm_complex a = from[p + q], b = from[p + q + gap];
            to[2 * p + q] = a + b;
            to[2 * p + q + s.stride] = times(a - b, s.roots[p]);
        }
    }
}

static void split_in_four(stage s, const sm_complex *from, sm_complex *to)
{
    int64_t gap = s.count * s.stride;
    for (int64_t p = 0; p < gap; p += s.stride) {
        sm_complex w1 = s.roots[p], w2 = s.roots[2 * p], w3 = s.roots[3 * p];
        for (int64_t q = 0; q < s.stride; q++) {
            const sm_complex *x = from + p + q;
            sm_complex even_sum = x[0] + x[2 * gap], even_difference = x[0] - x[2 * gap];
            sm_complex odd_sum = x[gap] + x[3 * gap];
            sm_complex odd_difference = times_minus_i(x[gap] - x[3 * gap]);
            sm_complex *y = to + 4 * p + q;
            y[0] = even_sum + odd_sum;
            y[s.stride] = times(even_difference + odd_difference, w1);
            y[2 * s.stride] = times(even_sum - odd_sum, w2);
            y[3 * s.stride] = times(even_difference - odd_difference, w3);
        }
    }
}

/* Outputs k and radix - k share their products, since their roots are conjugate. */
ALWAYS_INLINE void odd_butterfly(stage s, int64_t p, const sm_complex *x, sm_complex *y)
{
    int64_t gap = s.count * s.stride, half = s.radix / 2;
    sm_complex sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1], total = x[0];
#pragma GCC unroll 2
    for (int64_t j = 1; j <= half; j++) {
        sums[j] = x[j * gap] + x[(s.radix - j) * gap];
        differences[j] = times_minus_i(x[j * gap] - x[(s.radix - j) * gap]);
        total += sums[j];
    }
    y[0] = total;
#pragma GCC unroll 2
    for (int64_t k = 1; k <= half; k++) {
        sm_complex even = x[0], odd = {0};
#pragma GCC unroll 2
        for (int64_t j = 1, turn = k; j <= half; j++) {
            even += sums[j] * s.roots[turn * gap][0];
            odd += differences[j] * s.roots[turn * gap][1];
            turn += turn + k < s.radix ? k : k - s.radix;
        }
        y[k * s.stride] = times(even - odd, s.roots[k * p]);
        y[(s.radix - k) * s.stride] = times(even + odd, s.roots[(s.radix - k) * p]);
    }
}

ALWAYS_INLINE void split_in(int64_t radix, stage s, const sm_complex *from, sm_complex *to)
{
    s.radix = radix;
    for (int64_t p = 0; p < s.count * s.stride; p += s.stride)
        for (int64_t q = 0; q < s.stride; q++)
            odd_butterfly(s, p, from + p + q, to + s.radix * p + q);
}

/* The commonest cases are compiled with their radix known. */
static void split_in_odd(stage s, const sm_complex *from, sm_complex *to)
{
    if (s.radix == 3)
        split_in(3, s, from, to);
    else if (s.radix == 5)
        split_in(5, s, from, to);
    else
        split_in(s.radix, s, from, to);
}

/* Works to and fro between the two arrays, and gives the one that holds the result. */
static sm_complex *stockham(const sm_fourier *plan, sm_complex *from, sm_complex *to)
{
    for (stage s = {plan->roots, 1, plan->size, 1}; s.count > 1; s.stride *= s.radix) {
        s.radix = next_radix(s.count);
        s.count /= s.radix;
        (s.radix == 4 ? split_in_four : s.radix == 2 ? split_in_two : split_in_odd)(s, from, to);
        sm_complex *filled = to;
        to = from;
        from = filled;
    }
    return from;
}

static void plan_chirp(sm_arena *arena, sm_fourier *plan)
{
    int64_t n = plan->length;
    sm_complex *kernel = SM_NEW(arena, sm_complex, 2 * plan->size);
    plan->chirp = SM_NEW(arena, sm_complex, n);
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        plan->chirp[k] = root_of_unity(square, 2 * n);
        kernel[k] = sm_conjugate(plan->chirp[k]) / (double)plan->size;
        kernel[k ? plan->size - k : 0] = kernel[k];
    }
    plan->filter = stockham(plan, kernel, kernel + plan->size);
}

const sm_fourier *sm_fourier_plan(sm_arena *arena, int64_t length)
{
    sm_fourier *plan = SM_NEW(arena, sm_fourier, 1);
    int64_t rest = length;
    for (int radix; (radix = next_radix(rest));)
        rest /= radix;
    plan->length = plan->size = length;
    if (rest > 1)
        for (plan->size = 1; plan->size < 2 * length - 1;)
            plan->size *= 2;
    plan->roots = SM_NEW(arena, sm_complex, plan->size);
    for (int64_t k = 0; k < plan->size; k++)
        plan->roots[k] = root_of_unity(k, plan->size);
    if (rest > 1)
        plan_chirp(arena, plan);
    return plan;
}

int64_t sm_fourier_room(const sm_fourier *plan)
{
    return 2 * plan->size;
}

sm_complex *sm_fourier_run(const sm_fourier *plan, sm_complex *work)
{
    sm_complex *spare = work + plan->size;
    if (!plan->chirp)
        return stockham(plan, work, spare);
    /* A convolution with the chirp. Conjugates turn the second transform into an inverse. */
    for (int64_t k = 0; k < plan->size; k++)
        work[k] = k < plan->length ? times(work[k], plan->chirp[k]) : (sm_complex){0};
    const sm_complex *spectrum = stockham(plan, work, spare);
    for (int64_t k = 0; k < plan->size; k++)
        work[k] = sm_conjugate(times(spectrum[k], plan->filter[k]));
    sm_complex *result = stockham(plan, work, spare);
    for (int64_t k = 0; k < plan->length; k++)
        result[k] = times(sm_conjugate(result[k]), plan->chirp[k]);
    return result;
}
