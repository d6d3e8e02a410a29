/* The method of LAPACK's LAGTF and LAGTS, which exist for real types only: elimination with scaled
 * pivoting, and back substitution that moves a pivot away from zero until nothing overflows. */
#include "exec/kernels/lapack/tridiagonal.h"

#include <complex.h>
#include <float.h>
#include <math.h>

#include "base/scalar.h"

/* Row k of U ends up in DIAGONAL, ABOVE and, for the second superdiagonal, BELOW. */
enum { BELOW, DIAGONAL, ABOVE, RIGHT };

static double complex get(const sm_problem *x, int operand, int64_t i)
{
    sm_type part = sm_type_component(x->type);
    const char *at = (const char *)x->in[operand] + i * sm_type_size(x->type);
    return __builtin_complex(sm_scalar_real(part, at),
                             part == x->type ? 0 : sm_scalar_real(part, at + sm_type_size(part)));
}

static void set(const sm_problem *x, int operand, int64_t i, double complex value)
{
    sm_type part = sm_type_component(x->type);
    char *at = (char *)x->in[operand] + i * sm_type_size(x->type);
    sm_scalar_set_real(part, at, creal(value));
    if (part != x->type)
        sm_scalar_set_real(part, at + sm_type_size(part), cimag(value));
}

static double row_size(const double complex *row)
{
    return cabs(row[0]) + cabs(row[1]) + cabs(row[2]);
}

/* Clears the element below pivot k. `scale` is the size of the pivot's row; gives that of the
 * next. */
static double eliminate(const sm_problem *x, int k, double scale)
{
    const double complex rows[2][3] = {
        {get(x, DIAGONAL, k), get(x, ABOVE, k), 0},
        {get(x, BELOW, k + 1), get(x, DIAGONAL, k + 1), k + 2 < x->n ? get(x, ABOVE, k + 1) : 0}};
    int swap = rows[1][0] != 0 &&
               (rows[0][0] == 0 || cabs(rows[1][0]) / row_size(rows[1]) > cabs(rows[0][0]) / scale);
    const double complex *pivot = rows[swap], *other = rows[!swap];
    double complex factor = other[0] == 0 ? 0 : other[0] / pivot[0];
    set(x, DIAGONAL, k, pivot[0]);
    set(x, ABOVE, k, pivot[1]);
    set(x, BELOW, k, pivot[2]);
    set(x, DIAGONAL, k + 1, other[1] - factor * pivot[1]);
    set(x, ABOVE, k + 1, other[2] - factor * pivot[2]);
    for (int64_t i = k; i < (int64_t)x->p * x->n; i += x->n) {
        double complex kept = get(x, RIGHT, i + swap), changed = get(x, RIGHT, i + !swap);
        set(x, RIGHT, i, kept);
        set(x, RIGHT, i + 1, changed - factor * kept);
    }
    return swap ? cabs(get(x, DIAGONAL, k + 1)) + cabs(get(x, ABOVE, k + 1)) : row_size(rows[1]);
}

/* `nudge` is the first step by which the pivot moves, and `least` the least normal number. */
static void substitute(const sm_problem *x, int k, double nudge, double least)
{
    double largest = 0;
    for (int64_t i = k; i < (int64_t)x->p * x->n; i += x->n) {
        double complex rest = get(x, RIGHT, i);
        if (k + 1 < x->n)
            rest -= get(x, ABOVE, k) * get(x, RIGHT, i + 1);
        if (k + 2 < x->n)
            rest -= get(x, BELOW, k) * get(x, RIGHT, i + 2);
        set(x, RIGHT, i, rest);
        largest = fmax(largest, cabs(rest));
    }
    double complex pivot = get(x, DIAGONAL, k);
    nudge = copysign(fmax(nudge, least), creal(pivot));
    while (pivot == 0 || (cabs(pivot) < 1 && largest * least > cabs(pivot))) {
        pivot += nudge;
        nudge *= 2;
    }
    for (int64_t i = k; i < (int64_t)x->p * x->n; i += x->n)
        set(x, RIGHT, i, get(x, RIGHT, i) / pivot);
}

int sm_run_perturbed_gtsv(const sm_problem *x)
{
    if (!x->n)
        return 0;
    double scale = cabs(get(x, DIAGONAL, 0)) + cabs(get(x, ABOVE, 0)), largest = 0;
    for (int k = 0; k + 1 < x->n; k++) {
        scale = eliminate(x, k, scale);
        for (int operand = BELOW; operand <= ABOVE; operand++)
            largest = fmax(largest, cabs(get(x, operand, k)));
    }
    largest = fmax(largest, cabs(get(x, DIAGONAL, x->n - 1)));
    bool single = sm_type_component(x->type) == SM_F32;
    for (int k = x->n - 1; k >= 0; k--)
        substitute(x, k, largest * (single ? FLT_EPSILON : DBL_EPSILON),
                   single ? FLT_MIN : DBL_MIN);
    return 0;
}
