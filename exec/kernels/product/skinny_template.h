/* Part of micro_template.h: the methods for products that use an element too few times to repay
 * packing it. They read the right matrix once, where it lies. */

/* SM_BY_ROWS */

enum { SWEEP_ROWS = 8 };

SPECIALISED vector combine(int height, const element *factors, const vector *rows)
{
    vector sum = splat(0);
    UNROLLED
    for (int k = 0; k < height; k++)
        sum = multiply_add(rows[k], splat(factors[k]), sum);
    return sum;
}

/* Rows of the right matrix that are swept together, and the later ones to fetch meanwhile. */
typedef struct {
    const sm_matrix *left, *sums;
    int top;
    const void *rows[SWEEP_ROWS];
    int64_t ahead;
    bool add;
} sweep;

/* The last, partial vector of a run of `run` columns that starts at `column` and `offset`. */
SPECIALISED void sweep_tail(bool narrow, int height, const sweep *s, int column, int64_t offset,
                            int run)
{
    int count = run % LANES, first = run > LANES ? LANES - count : 0;
    vector rows[SWEEP_ROWS];
    UNROLLED
    for (int k = 0; k < height; k++)
        rows[k] = first ? read_vector(narrow, s->rows[k], offset + run - LANES)
                        : read_lanes(narrow, s->rows[k], offset, count);
    for (int i = 0; i < s->sums->rows.count; i++)
        update_lanes(row_of(s->sums, i) + column + run - count,
                     combine(height, row_of(s->left, i) + s->top, rows), first, count, s->add);
}

SPECIALISED void sweep_run(bool narrow, int height, int count, const sweep *s, int column,
                           int64_t offset, int run)
{
    sm_matrix left = *s->left, sums = *s->sums;
    element first_factors[SWEEP_ROWS];
    memcpy(first_factors, row_of(&left, 0) + s->top, (size_t)height * sizeof(element));
    element *first_sums = row_of(&sums, 0) + column;
    for (int j = 0; j + LANES <= run; j += LANES) {
        vector rows[SWEEP_ROWS];
        UNROLLED
        for (int k = 0; k < height; k++) {
            rows[k] = read_vector(narrow, s->rows[k], offset + j);
            __builtin_prefetch(address(narrow, s->rows[k], offset + j + s->ahead));
        }
        update(first_sums + j, combine(height, first_factors, rows), s->add);
        for (int i = 1; i < count; i++)
            update(row_of(&sums, i) + column + j, combine(height, row_of(&left, i) + s->top, rows),
                   s->add);
    }
}

/* Adds the share of `height` rows of the right matrix, from `top` on. */
SPECIALISED void sweep_rows(bool narrow, int height, const sm_matrix *left, const sm_matrix *right,
                            const sm_matrix *sums, int top, bool add)
{
    const int64_t *at = right->rows.at + top;
    sweep s = {.left = left, .sums = sums, .top = top, .add = add || top > 0};
    s.ahead = top + height < right->rows.count ? at[height] - at[0] : 0;
    UNROLLED
    for (int k = 0; k < height; k++)
        s.rows[k] = address(narrow, right->data, at[k]);
    for (int column = 0; column < right->columns.count;) {
        int run = sm_offsets_run(right->columns, column);
        int64_t offset = right->columns.at[column];
        if (height == SWEEP_ROWS && sums->rows.count == 1)
            sweep_run(narrow, height, 1, &s, column, offset, run);
        else
            sweep_run(narrow, height, sums->rows.count, &s, column, offset, run);
        if (run % LANES)
            sweep_tail(narrow, height, &s, column, offset, run);
        column += run;
    }
}

SPECIALISED void sweep_all(bool narrow, const sm_matrix *left, const sm_matrix *right,
                           const sm_matrix *sums, bool add)
{
    int top = 0, depth = right->rows.count;
    for (; top + SWEEP_ROWS <= depth; top += SWEEP_ROWS)
        sweep_rows(narrow, SWEEP_ROWS, left, right, sums, top, add);
    for (; top + 3 <= depth; top += 3)
        sweep_rows(narrow, 3, left, right, sums, top, add);
    for (; top < depth; top++)
        sweep_rows(narrow, 1, left, right, sums, top, add);
}

static void multiply_by_rows(const sm_block *b)
{
    if (is_narrow(&b->right))
        sweep_all(true, &b->left, &b->right, &b->sums, b->add);
    else
        sweep_all(false, &b->left, &b->right, &b->sums, b->add);
}

/* SM_BY_COLUMNS */

enum { DOT_ROWS = 2, DOT_COLUMNS = 4 };

/* Adds the dot products of `height` rows and `width` columns over one run of the depth. */
SPECIALISED void dot_run(bool narrow, int height, int width, element dots[][DOT_COLUMNS],
                         const element *const *rows, const void *const *columns, int run,
                         int64_t ahead)
{
    vector sums[DOT_ROWS][DOT_COLUMNS];
    UNROLLED
    for (int n = 0; n < height * width; n++)
        sums[n / width][n % width] = splat(0);
    int k = 0;
    for (; k + LANES <= run; k += LANES) {
        UNROLLED
        for (int j = 0; j < width; j++) {
            vector column = read_vector(narrow, columns[j], k);
            __builtin_prefetch(address(narrow, columns[j], k + ahead));
            UNROLLED
            for (int i = 0; i < height; i++)
                sums[i][j] = multiply_add(column, load(rows[i] + k), sums[i][j]);
        }
    }
    UNROLLED
    for (int n = 0; n < height * width; n++)
        dots[n / width][n % width] += total(sums[n / width][n % width]);
    for (; k < run; k++) {
        UNROLLED
        for (int n = 0; n < height * width; n++)
            dots[n / width][n % width] +=
                rows[n / width][k] * read_element(narrow, columns[n % width], k);
    }
}

SPECIALISED void dot_patch(bool narrow, int height, int width, const sm_matrix *left,
                           const sm_matrix *right, const sm_matrix *sums, int row, int column,
                           bool add)
{
    const int64_t *at = right->columns.at + column;
    int64_t ahead = column + width < right->columns.count ? at[width] - at[0] : 0;
    element dots[DOT_ROWS][DOT_COLUMNS] = {{0}};
    for (int k = 0; k < right->rows.count;) {
        const element *rows[DOT_ROWS];
        const void *columns[DOT_COLUMNS];
        UNROLLED
        for (int i = 0; i < height; i++)
            rows[i] = row_of(left, row + i) + k;
        UNROLLED
        for (int j = 0; j < width; j++)
            columns[j] = address(narrow, right->data, right->rows.at[k] + at[j]);
        int run = sm_offsets_run(right->rows, k);
        dot_run(narrow, height, width, dots, rows, columns, run, ahead);
        k += run;
    }
    UNROLLED
    for (int n = 0; n < height * width; n++) {
        element *to = row_of(sums, row + n / width) + column + n % width;
        *to = add ? *to + dots[n / width][n % width] : dots[n / width][n % width];
    }
}

SPECIALISED void dot_all(bool narrow, const sm_matrix *left, const sm_matrix *right,
                         const sm_matrix *sums, bool add)
{
    int rows = sums->rows.count, column = 0;
    for (; column + DOT_COLUMNS <= sums->columns.count; column += DOT_COLUMNS) {
        int row = 0;
        for (; row + DOT_ROWS <= rows; row += DOT_ROWS)
            dot_patch(narrow, DOT_ROWS, DOT_COLUMNS, left, right, sums, row, column, add);
        for (; row < rows; row++)
            dot_patch(narrow, 1, DOT_COLUMNS, left, right, sums, row, column, add);
    }
    for (; column < sums->columns.count; column++)
        for (int row = 0; row < rows; row++)
            dot_patch(narrow, 1, 1, left, right, sums, row, column, add);
}

static void multiply_by_columns(const sm_block *b)
{
    if (is_narrow(&b->right))
        dot_all(true, &b->left, &b->right, &b->sums, b->add);
    else
        dot_all(false, &b->left, &b->right, &b->sums, b->add);
}

/* SM_BY_LANES */

enum { LANE_VECTORS = 4 };

/* Sums `vectors` vectors of columns, each with `count` lanes in use. */
SPECIALISED void sum_lanes(int vectors, int count, vector *sums, const element *row,
                           const int64_t *depth, const sm_matrix *right, int column)
{
    UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[v] = splat(0);
    for (int k = 0; k < right->rows.count; k++) {
        const element *a = row + depth[k] + column, *b = row_of(right, k) + column;
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = count == LANES
                          ? multiply_add(load(a + v * LANES), load(b + v * LANES), sums[v])
                          : multiply_add(read_lanes(false, a, 0, count),
                                         read_lanes(false, b, 0, count), sums[v]);
    }
}

static void multiply_by_lanes(const sm_block *block)
{
    const sm_matrix *left = &block->left, *right = &block->right, *sums = &block->sums;
    bool add = block->add;
    const int64_t *depth = left->columns.at;
    int columns = sums->columns.count;
    for (int i = 0; i < sums->rows.count; i++) {
        const element *row = row_of(left, i);
        element *to = row_of(sums, i);
        vector part[LANE_VECTORS];
        int j = 0;
        for (; j + LANE_VECTORS * LANES <= columns; j += LANE_VECTORS * LANES) {
            sum_lanes(LANE_VECTORS, LANES, part, row, depth, right, j);
            UNROLLED
            for (int64_t v = 0; v < LANE_VECTORS; v++)
                update(to + j + v * LANES, part[v], add);
        }
        for (; j + LANES <= columns; j += LANES) {
            sum_lanes(1, LANES, part, row, depth, right, j);
            update(to + j, part[0], add);
        }
        if (j == columns)
            continue;
        int start = (int)sm_max(0, columns - LANES);
        sum_lanes(1, columns - start, part, row, depth, right, start);
        update_lanes(to + j, part[0], j - start, columns - j, add);
    }
}
