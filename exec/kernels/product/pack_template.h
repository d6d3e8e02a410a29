/* Part of micro_template.h: packing, in patches that are one vector wide. */

enum { PATCH_ROWS = LANES > 8 ? LANES : 8 };

SPECIALISED void copy_patch(bool narrow, element *to, int64_t width, const void *data,
                            const int64_t *rows, int height)
{
    if (height == PATCH_ROWS) {
        UNROLLED
        for (int i = 0; i < PATCH_ROWS; i++)
            store(to + i * width, read_vector(narrow, data, rows[i]));
        return;
    }
    for (int i = 0; i < height; i++)
        store(to + i * width, read_vector(narrow, data, rows[i]));
}

SPECIALISED void transpose_square(bool narrow, element *to, int64_t width, const void *data,
                                  const int64_t *columns, int count)
{
    vector square[LANES];
    UNROLLED
    for (int j = 0; j < LANES; j++)
        square[j] = j < count ? read_vector(narrow, data, columns[j]) : splat(0);
    transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        store(to + i * width, square[i]);
}

SPECIALISED void gather_row(bool narrow, element *to, const void *data, const int64_t *columns,
                            int count)
{
    store(to, splat(0));
    for (int j = 0; j < count; j++)
        to[j] = read_element(narrow, data, columns[j]);
}

/* Packs the patch whose corner is (row, column), to `to`. */
SPECIALISED void pack_patch(bool narrow, element *to, int64_t width, const sm_matrix *from, int row,
                            int column)
{
    int height = (int)sm_min(PATCH_ROWS, from->rows.count - row);
    int count = (int)sm_min(LANES, from->columns.count - column);
    const int64_t *columns = from->columns.at + column;
    if (sm_offsets_run(from->columns, column) >= LANES) {
        copy_patch(narrow, to, width, address(narrow, from->data, columns[0]), from->rows.at + row,
                   height);
        return;
    }
    for (int i = 0; i < height;) {
        const void *data = address(narrow, from->data, from->rows.at[row + i]);
        if (i + LANES > height || from->rows.run[row + i] < LANES) {
            gather_row(narrow, to + i * width, data, columns, count);
            i++;
            continue;
        }
        if (count == LANES)
            transpose_square(narrow, to + i * width, width, data, columns, LANES);
        else
            transpose_square(narrow, to + i * width, width, data, columns, count);
        i += LANES;
    }
}

/* Visits the patches in the order in which the source lies in memory. */
SPECIALISED void pack_patches(bool narrow, element *panels, int64_t width, sm_matrix from)
{
    int rows = from.rows.count, columns = from.columns.count;
    int band = sm_offsets_run(from.columns, 0) > 1 ? PATCH_ROWS : rows;
    for (int top = 0; top < rows; top += band) {
        int bottom = (int)sm_min(top + band, rows);
        element *panel = panels;
        for (int column = 0, within = 0; column < columns; column += LANES, within += LANES) {
            if (within == width) {
                panel += rows * width;
                within = 0;
            }
            for (int row = top; row < bottom; row += PATCH_ROWS)
                pack_patch(narrow, panel + row * width + within, width, &from, row, column);
        }
    }
}

static void pack(void *panels, int width, const sm_matrix *from)
{
    if (is_narrow(from))
        pack_patches(true, panels, width, *from);
    else
        pack_patches(false, panels, width, *from);
}
