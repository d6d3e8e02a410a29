/* Takes a matrix unit through the register blocks of a block.
 *
 * A unit knows one sign of byte on each side. Packing turns a byte x of the other sign into x + c,
 * where c is what the unit reads in 0x80. The unit then sums (x + c)(y + d), and the excess is
 * taken off here. That is a term for each row and each column, which the unit gives against a panel
 * of 0x80. Sums wrap around, so this is exact. */
#include "exec/kernels/product/unit.h"

#include <string.h>

typedef uint32_t words __attribute__((vector_size(16), aligned(sizeof(uint32_t)), may_alias));

/* Scratch */

typedef struct {
    void *register_block; /* of sums that cannot go straight to their places */
    char *constant;       /* a panel of 0x80 for either side */
    uint32_t *columns;    /* their excess */
} workspace;

static int64_t register_pitch(const sm_unit *unit)
{
    return unit->lines[SM_RIGHT] * sm_max(sm_type_size(unit->type[SM_LEFT]), sizeof(uint32_t));
}

static int64_t register_block_bytes(const sm_unit *unit)
{
    return sm_round_up(unit->lines[SM_LEFT] * register_pitch(unit), 64);
}

static int64_t constant_bytes(const sm_unit *unit, int64_t depth)
{
    if (sm_type_size(unit->type[SM_LEFT]) > 1)
        return 0;
    return sm_max(unit->lines[SM_LEFT], unit->lines[SM_RIGHT]) * sm_round_up(depth, 64);
}

int64_t sm_unit_scratch_bytes(const sm_unit *unit, int64_t longest)
{
    if (!unit->multiply)
        return 0;
    return register_block_bytes(unit) + constant_bytes(unit, longest) +
           sm_round_up(longest * (int64_t)sizeof(uint32_t), 64);
}

static workspace workspace_at(const sm_unit *unit, int depth, void *scratch)
{
    char *constant = (char *)scratch + register_block_bytes(unit);
    return (workspace){scratch, constant, (uint32_t *)(constant + constant_bytes(unit, depth))};
}

static void call(void (*hook)(void))
{
    if (hook)
        hook();
}

static void multiply_aside(const sm_unit *unit, sm_unit_block *register_block, const workspace *w)
{
    register_block->sums = w->register_block;
    register_block->pitch = register_pitch(unit);
    unit->multiply(register_block);
}

/* Bytes of the other sign */

/* The shift of a byte's sign (c or d at the head of this file), or 0 for a matrix that was packed
 * as it is. */
static int shift_of(const sm_unit *unit, sm_side side, sm_type type)
{
    return type == unit->type[side] ? 0 : type == SM_S8 ? 128 : -128;
}

void sm_unit_prepare(const sm_unit *unit, sm_type left_type, const sm_matrix *right, void *scratch)
{
    int c = shift_of(unit, SM_LEFT, left_type), d = shift_of(unit, SM_RIGHT, right->type);
    if (!c && !d)
        return;
    int depth = right->rows.count, width = unit->lines[SM_RIGHT];
    workspace w = workspace_at(unit, depth, scratch);
    memset(w.constant, 0x80, (size_t)constant_bytes(unit, depth));
    sm_unit_block register_block = {.left = w.constant, .bytes = sm_unit_line_bytes(unit, depth)};
    uint32_t twice = (uint32_t)(register_block.bytes * c * d); /* in both kinds of term */
    call(unit->start);
    for (int column = 0; column < right->columns.count; column += width) {
        register_block.right = (char *)right->data + column * register_block.bytes;
        if (c)
            multiply_aside(unit, &register_block, &w);
        for (int j = 0; j < width; j++)
            w.columns[column + j] = c ? ((uint32_t *)w.register_block)[j] - twice : 0;
    }
    call(unit->stop);
}

/* Subtracts what shifting the signs added from the sums of one left panel. */
static void take_excess(const sm_unit *unit, const sm_unit_block *register_block,
                        const sm_matrix *sums, bool in_rows, const workspace *w)
{
    enum { LANES = sizeof(words) / sizeof(uint32_t) };
    sm_unit_block against_constant = {.left = register_block->left,
                                      .right = w->constant,
                                      .bytes = register_block->bytes,
                                      .left_pitch = register_block->left_pitch};
    if (in_rows)
        multiply_aside(unit, &against_constant, w);
    const uint32_t *of_columns = w->columns;
    int columns = sums->columns.count;
    for (int64_t i = 0; i < sums->rows.count; i++) {
        uint32_t *row = (uint32_t *)sums->data + sums->rows.at[i];
        uint32_t of_row = in_rows ? ((uint32_t *)w->register_block)[i * unit->lines[SM_RIGHT]] : 0;
        int j = 0;
        for (; j + LANES <= columns; j += LANES)
            *(words *)(row + j) -= *(const words *)(of_columns + j) + of_row;
        for (; j < columns; j++)
            row[j] -= of_columns[j] + of_row;
    }
}

/* Register blocks */

/* The distance between rows, if they are at least a register block's and evenly spaced; or else
 * 0. */
static int64_t even_pitch(const sm_unit *unit, sm_offsets rows)
{
    if (rows.count < unit->lines[SM_LEFT])
        return 0;
    int64_t pitch = rows.at[1] - rows.at[0];
    for (int i = 2; i < rows.count; i++)
        if (rows.at[i] - rows.at[i - 1] != pitch)
            return 0;
    return pitch;
}

int64_t sm_unit_left_pitch(const sm_unit *unit, const sm_matrix *left)
{
    int depth = left->columns.count;
    if (!unit->takes_rows || left->type != unit->type[SM_LEFT] || depth % sm_unit_step(unit) ||
        sm_offsets_run(left->columns, 0) < depth || left->rows.count % unit->lines[SM_LEFT])
        return 0;
    return even_pitch(unit, left->rows) * sm_type_size(left->type);
}

/* Multiplies a register block that sticks out of the block, or whose rows lie unevenly. */
static void multiply_part(const sm_unit *unit, sm_unit_block *register_block, const sm_matrix *sums,
                          int column, const workspace *w)
{
    int64_t size = sm_type_size(sums->type), pitch = register_pitch(unit);
    size_t bytes = (size_t)sm_min(pitch, (sums->columns.count - column) * size);
    char *first = (char *)sums->data + column * size, *aside = w->register_block;
    for (int i = 0; register_block->add && i < sums->rows.count; i++)
        memcpy(aside + i * pitch, first + sums->rows.at[i] * size, bytes);
    multiply_aside(unit, register_block, w);
    for (int i = 0; i < sums->rows.count; i++)
        memcpy(first + sums->rows.at[i] * size, aside + i * pitch, bytes);
}

/* Takes one left panel through all the right ones. */
static void multiply_row(const sm_unit *unit, sm_unit_block *register_block, const sm_matrix *sums,
                         const workspace *w)
{
    int width = unit->lines[SM_RIGHT];
    int64_t size = sm_type_size(sums->type), pitch = even_pitch(unit, sums->rows) * size;
    char *start = (char *)sums->data + sums->rows.at[0] * size;
    for (int column = 0; column < sums->columns.count; column += width) {
        sm_fetches_aim(&register_block->fetches, start, sums->rows.count, (column + width) * size,
                       sums->columns.count * size);
        if (pitch > 0 && column + width <= sums->columns.count) {
            register_block->sums = start + column * size;
            register_block->pitch = pitch;
            unit->multiply(register_block);
        } else {
            multiply_part(unit, register_block, sums, column, w);
        }
        register_block->right += width * register_block->bytes;
    }
}

void sm_unit_multiply(const sm_unit *unit, const sm_product_block *block, int64_t left_pitch,
                      void *scratch)
{
    int rows = block->sums.rows.count, height = unit->lines[SM_LEFT];
    workspace w = workspace_at(unit, block->right.rows.count, scratch);
    sm_unit_block register_block = {.bytes = sm_unit_line_bytes(unit, block->right.rows.count),
                                    .left_pitch = left_pitch,
                                    .add = block->add};
    register_block.fetches = sm_fetches_for(block, height, unit->lines[SM_RIGHT],
                                            (int)sm_ceil_div(register_block.bytes, SM_LINE_BYTES));
    bool in_columns = block->left.type != unit->type[SM_LEFT];
    bool in_rows = block->right.type != unit->type[SM_RIGHT];
    const char *left = block->left.data;
    if (left_pitch)
        left +=
            (block->left.rows.at[0] + block->left.columns.at[0]) * sm_type_size(block->left.type);
    call(unit->start);
    for (int top = 0; top < rows; top += height) {
        sm_matrix sums = block->sums;
        sums.rows = sm_offsets_slice(sums.rows, top, (int)sm_min(height, rows - top));
        register_block.left = left + top * (left_pitch ? left_pitch : register_block.bytes);
        register_block.right = block->right.data;
        multiply_row(unit, &register_block, &sums, &w);
        if (in_rows || in_columns)
            take_excess(unit, &register_block, &sums, in_rows, &w);
    }
    call(unit->stop);
}
