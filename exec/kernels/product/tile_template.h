/* Part of micro_template.h: SM_BY_TILES. A few rows of the left matrix stay in the first cache
 * while the panels stream past them from the second. */

/* A row of tiles. Rows past `count` repeat the last one, and are not stored. */
typedef struct {
    const element *left[TILE_ROWS];
    element *sums[TILE_ROWS];
    int count;
    sm_offsets depth;
    bool add;
} tile_row;

typedef vector tile_sums[TILE_ROWS][TILE_VECTORS];

SPECIALISED void tile_step(int height, int vectors, tile_sums sums, const element *const *left,
                           int64_t k, const element *panel)
{
    vector right[TILE_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        right[v] = load(panel + v * LANES);
    UNROLLED
    for (int i = 0; i < height; i++) {
        vector factor = splat(left[i][k]);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[i][v] = multiply_add(right[v], factor, sums[i][v]);
    }
}

SPECIALISED void tile_sum(int height, int vectors, tile_sums sums, const tile_row *row,
                          const element *panel)
{
    const element *left[TILE_ROWS];
    UNROLLED
    for (int i = 0; i < height; i++)
        left[i] = row->left[i];
    bool whole = height == TILE_ROWS && vectors == TILE_VECTORS;
    for (int done = 0; done < row->depth.count;) {
        int run = sm_offsets_run(row->depth, done);
        int64_t k = row->depth.at[done], stop = k + run;
        done += run;
        for (; whole && k + 4 <= stop; k += 4) {
            UNROLLED
            for (int step = 0; step < 4; step++, panel += TILE_COLUMNS)
                tile_step(height, vectors, sums, left, k + step, panel);
        }
        for (; k < stop; k++, panel += TILE_COLUMNS)
            tile_step(height, vectors, sums, left, k, panel);
    }
}

/* The tile at `column`, whose last vector has `last_lanes` columns. */
SPECIALISED void tile(int height, int vectors, const tile_row *row, const element *panel,
                      int column, int last_lanes)
{
    tile_sums sums;
    UNROLLED
    for (int i = 0; i < height; i++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = splat(0);
            __builtin_prefetch(row->sums[i] + column + v * LANES, 1);
        }
    }
    tile_sum(height, vectors, sums, row, panel);

    bool add = row->add, ragged = last_lanes < LANES;
    int count = row->count;
    vector last[TILE_ROWS];
    UNROLLED
    for (int i = 0; i < height; i++) {
        element *to = row->sums[i] + column;
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            if (v == vectors - 1 && ragged)
                last[i] = sums[i][v];
            else if (i < count)
                update(to + v * LANES, sums[i][v], add);
        }
    }
    int last_column = column + (vectors - 1) * LANES;
    for (int i = 0; ragged && i < count; i++)
        update_lanes(row->sums[i] + last_column, last[i], 0, last_lanes, add);
}

SPECIALISED void tiles_of_height(int height, const tile_row *row, const element *panel, int columns)
{
    int column = 0;
    for (; columns - column > TILE_COLUMNS - LANES; column += TILE_COLUMNS) {
        int last_lanes = (int)sm_min(LANES, columns - column - (TILE_COLUMNS - LANES));
        tile(height, TILE_VECTORS, row, panel, column, last_lanes);
        panel += (int64_t)row->depth.count * TILE_COLUMNS;
    }
    int rest = columns - column;
    if (TILE_VECTORS > 3 && rest > 2 * LANES)
        tile(height, 3, row, panel, column, rest - 2 * LANES);
    else if (TILE_VECTORS > 2 && rest > LANES)
        tile(height, 2, row, panel, column, rest - LANES);
    else if (TILE_VECTORS > 1 && rest > 0)
        tile(height, 1, row, panel, column, rest);
}

static __attribute__((noinline)) void tiles(const tile_row *row, const element *panels, int columns)
{
    if (TILE_ROWS > 2 && row->count <= 2)
        tiles_of_height(2, row, panels, columns);
    else if (TILE_ROWS > 4 && row->count <= 4)
        tiles_of_height(4, row, panels, columns);
    else if (TILE_ROWS > 6 && row->count <= 6)
        tiles_of_height(6, row, panels, columns);
    else
        tiles_of_height(TILE_ROWS, row, panels, columns);
}

static void multiply_by_tiles(const sm_matrix *left, const sm_matrix *right, const sm_matrix *sums,
                              bool add)
{
    tile_row row;
    row.depth = left->columns;
    row.add = add;
    for (int top = 0; top < sums->rows.count; top += TILE_ROWS) {
        row.count = (int)sm_min(TILE_ROWS, sums->rows.count - top);
        for (int i = 0; i < TILE_ROWS; i++) {
            int index = top + (int)sm_min(i, row.count - 1);
            row.left[i] = row_of(left, index);
            row.sums[i] = row_of(sums, index);
        }
        tiles(&row, right->data, sums->columns.count);
    }
}
