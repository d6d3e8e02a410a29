/* The routines for one type. Takes NAME, REAL, an INTEGER of its size and its square ROOT, and
 * undefines them. */

#define VECTOR NAME(vector)
#define MASK NAME(mask)
#define MATRIX NAME(matrix)
#define LANES (SM_SMALL_VECTOR_BYTES / (int)sizeof(REAL))
#define AT(a, row, column) (a).first[(row) * (a).row_step + (column) * (a).column_step]

typedef REAL VECTOR __attribute__((vector_size(SM_SMALL_VECTOR_BYTES)));
typedef INTEGER MASK __attribute__((vector_size(SM_SMALL_VECTOR_BYTES)));

typedef struct {
    VECTOR *first;
    int64_t row_step, column_step;
} MATRIX;

static MATRIX NAME(matrix_at)(void *array, int64_t member, int64_t pitch, int rows, bool transposed)
{
    const int64_t step = pitch / LANES;
    return (MATRIX){(VECTOR *)((REAL *)array + member), transposed ? rows * step : step,
                    transposed ? step : rows * step};
}

static inline VECTOR NAME(choose)(MASK which, VECTOR x, VECTOR y)
{
    return (VECTOR)((which & (MASK)x) | (~which & (MASK)y));
}

static inline VECTOR NAME(magnitude)(VECTOR x)
{
    return (VECTOR)((MASK)x & ~(MASK)(-(VECTOR){0}));
}

static void NAME(store_integers)(void *array, int64_t at, MASK numbers)
{
    for (int lane = 0; lane < LANES; lane++)
        ((int32_t *)array)[at + lane] = (int32_t)numbers[lane];
}

/* Swaps the largest element of column k onto the diagonal, and gives its row. */
static MASK NAME(pivot)(MATRIX a, int rows, int columns, int k)
{
    MASK best = (MASK){0} + k;
    VECTOR largest = NAME(magnitude)(AT(a, k, k));
    for (int i = k + 1; i < rows; i++) {
        const MASK larger = NAME(magnitude)(AT(a, i, k)) > largest;
        largest = NAME(choose)(larger, NAME(magnitude)(AT(a, i, k)), largest);
        best = (larger & i) | (~larger & best);
    }
    for (int lane = 0; lane < LANES; lane++) {
        for (int j = 0; best[lane] != k && j < columns; j++) {
            REAL *own = (REAL *)&AT(a, k, j) + lane, *other = (REAL *)&AT(a, best[lane], j) + lane;
            const REAL kept = *own;
            *own = *other;
            *other = kept;
        }
    }
    return best;
}

/* Stores the pivots, counted from `base`, and gives the status. */
static MASK NAME(eliminate)(const sm_problem *x, int64_t member, int64_t pitch, int base)
{
    const int rows = x->m, columns = x->n;
    const MATRIX a = NAME(matrix_at)(x->in[0], member, pitch, rows, false);
    MASK status = {0};
    for (int k = 0; k < sm_min(rows, columns); k++) {
        NAME(store_integers)
        (x->out[1], k * pitch + member, NAME(pivot)(a, rows, columns, k) + base);
        const MASK is_zero = AT(a, k, k) == 0;
        status |= is_zero & (status == 0) & (k + 1);
        const VECTOR divisor = NAME(choose)(is_zero, (VECTOR){0} + 1, AT(a, k, k));
        for (int i = k + 1; i < rows; i++) {
            const VECTOR factor = AT(a, i, k) /= divisor;
            for (int j = k + 1; j < columns; j++)
                AT(a, i, j) -= factor * AT(a, k, j);
        }
    }
    return status;
}

static void NAME(getrf)(const sm_problem *x, int64_t member, int64_t pitch)
{
    NAME(store_integers)(x->out[2], member, NAME(eliminate)(x, member, pitch, 1));
}

static void NAME(lu)(const sm_problem *x, int64_t member, int64_t pitch)
{
    NAME(eliminate)(x, member, pitch, 0);
    for (int64_t lane = member; lane < member + LANES; lane++)
        sm_permutation_of_pivots((int *)x->out[2] + lane, x->m, (const int *)x->out[1] + lane,
                                 (int)sm_min(x->m, x->n), pitch);
}

static MASK NAME(factorise)(MATRIX a, int order)
{
    MASK status = {0};
    for (int j = 0; j < order; j++) {
        for (int i = j; i < order; i++) {
            VECTOR rest = AT(a, i, j);
            for (int k = 0; k < j; k++)
                rest -= AT(a, i, k) * AT(a, j, k);
            if (i == j)
                status |= ~(rest > 0) & (status == 0) & (j + 1);
            for (int lane = 0; i == j && lane < LANES; lane++)
                rest[lane] = ROOT(rest[lane]);
            AT(a, i, j) = i == j ? rest : rest / AT(a, j, j);
        }
    }
    return status;
}

static void NAME(potrf)(const sm_problem *x, int64_t member, int64_t pitch)
{
    const MATRIX a = NAME(matrix_at)(x->in[0], member, pitch, x->n, x->option[0] == 'U');
    NAME(store_integers)(x->out[1], member, NAME(factorise)(a, x->n));
}

static void NAME(cholesky)(const sm_problem *x, int64_t member, int64_t pitch)
{
    const MATRIX a = NAME(matrix_at)(x->in[0], member, pitch, x->n, x->option[0] == 'U');
    const MASK failed = NAME(factorise)(a, x->n) != 0;
    for (int j = 0; j < x->n; j++)
        for (int i = 0; i < x->n; i++)
            AT(a, i, j) =
                NAME(choose)(failed, (VECTOR){0} + NAN, i < j ? (VECTOR){0} : AT(a, i, j));
}

/* A solve from the right is one from the left between the transposes. */
static void NAME(trsm)(const sm_problem *x, int64_t member, int64_t pitch)
{
    const bool left = x->option[0] == 'L', transposed = left != (x->option[2] == 'N');
    const bool lower = (x->option[1] == 'L') != transposed, unit = x->option[3] == 'U';
    const int order = x->p, sides = left ? x->n : x->m;
    const MATRIX a = NAME(matrix_at)(x->in[0], member, pitch, order, transposed);
    const MATRIX b = NAME(matrix_at)(x->in[1], member, pitch, x->m, !left);
    for (int step = 0; step < order; step++) {
        const int i = lower ? step : order - 1 - step, first = lower ? 0 : i + 1;
        for (int j = 0; j < sides; j++) {
            VECTOR rest = AT(b, i, j);
            for (int k = first; k < first + step; k++)
                rest -= AT(a, i, k) * AT(b, k, j);
            AT(b, i, j) = unit ? rest : rest / AT(a, i, i);
        }
    }
}

#undef AT
#undef LANES
#undef MATRIX
#undef MASK
#undef VECTOR
#undef NAME
#undef REAL
#undef INTEGER
#undef ROOT
