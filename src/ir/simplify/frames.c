/* Spells a gather of evenly spaced windows, such as the frames of a spectrogram, with slices. A
 * split signal then needs only a halo, where a gather would need all of it. */
#include "ir/simplify/simplifier.h"

enum { MAX_OVERLAP = 8 }; /* how many frames may share an element */

typedef struct {
    int dim; /* of the table */
    int64_t first, count, hop, length;
    /* For each dimension of the result: that of the table once `dim` has become two, or -1. */
    int source[SM_MAX_RANK];
} framing;

/* Gives false if the gather takes only part of another dimension, or none of it. */
static bool trace_windows(const sm_node *node, framing *f)
{
    const sm_shape *table = &node->operands[0]->shape;
    const sm_ints sizes = sm_attr_list(node, SM_ATTR_SLICE_SIZES);
    const sm_ints window = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    for (int d = 0, next = 0; d < table->rank; d++) {
        if (d != f->dim && sizes.at[d] != table->dim[d])
            return false;
        if (sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), d))
            continue;
        const int64_t at = window.at[next++];
        f->source[at] = sizes.at[d] > 1 ? d + (d >= f->dim) : -1;
    }
    f->length = sizes.at[f->dim];
    return true;
}

/* One dimension of the positions counts the frames. Another may run along each, if no window
 * does. */
static bool trace_positions(const sm_node *node, const sm_shape *shape,
                            const sm_affine_tensor *starts, framing *f)
{
    for (int d = shape->rank - 1, position = d - sm_attr_list(node, SM_ATTR_WINDOW_DIMS).count;
         d >= 0; d--) {
        if (sm_ints_has(sm_attr_list(node, SM_ATTR_WINDOW_DIMS), d))
            continue;
        const double step =
            starts->step[position + (position >= sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM))];
        position--;
        f->source[d] = -1;
        if (shape->dim[d] == 1)
            continue;
        if (step == 1 && f->length == 1) {
            f->source[d] = f->dim + 1;
            f->length = shape->dim[d];
        } else if (step >= 1 && !f->count) {
            f->source[d] = f->dim;
            f->count = shape->dim[d];
            f->hop = (int64_t)step;
        } else {
            return false;
        }
    }
    return true;
}

static bool find_framing(const sm_simplifier *s, const sm_node *node, const sm_shape *shape,
                         framing *f)
{
    const sm_shape *table = &node->operands[0]->shape;
    const sm_ints indexed = sm_attr_list(node, SM_ATTR_INDEX_MAP);
    sm_affine_tensor starts;
    if (indexed.count != 1 || sm_attr_list(node, SM_ATTR_OPERAND_BATCH).count ||
        table->rank == SM_MAX_RANK || !sm_find_affine(s, node->operands[1], &starts))
        return false;
    *f = (framing){.dim = (int)indexed.at[0], .first = (int64_t)starts.first};
    return trace_windows(node, f) && trace_positions(node, shape, &starts, f) && f->count &&
           f->length > 1 && f->length <= MAX_OVERLAP * f->hop && f->hop <= 2 * f->length &&
           f->first >= 0 && f->first + (f->count - 1) * f->hop + f->length <= table->dim[f->dim];
}

static sm_shape with_rows(const sm_shape *table, int dim, int64_t rows, int64_t columns)
{
    sm_shape shape = *table;
    for (int d = shape.rank++; d > dim; d--)
        shape.dim[d] = shape.dim[d - 1];
    shape.dim[dim] = rows;
    shape.dim[dim + 1] = columns;
    return shape;
}

/* The table from its first frame on, in rows of one hop. No frame reads what fills the last row. */
static sm_value *make_rows(sm_simplifier *s, sm_value *table, const framing *f, int64_t rows)
{
    sm_shape shape = table->shape;
    int64_t low[SM_MAX_RANK] = {0};
    shape.dim[f->dim] = rows * f->hop;
    low[f->dim] = -f->first;
    sm_value *fill =
        sm_make_constant(s, &(sm_shape){.type = shape.type}, (char[SM_MAX_ELEMENT_SIZE]){0});
    sm_value *line = sm_make_pad(s, table, fill, &shape, low, NULL);
    shape = with_rows(&table->shape, f->dim, rows, f->hop);
    return sm_make_reshape(s, line, &shape);
}

/* Frame i is rows i, i + 1 and so on, end to end. */
static sm_value *make_frames(sm_simplifier *s, sm_value *table, const framing *f)
{
    const int count = (int)sm_ceil_div(f->length, f->hop);
    sm_value *rows = make_rows(s, table, f, f->count + count - 1), *pieces[MAX_OVERLAP];
    for (int i = 0; i < count; i++) {
        const sm_shape piece =
            with_rows(&table->shape, f->dim, f->count, sm_min(f->hop, f->length - i * f->hop));
        int64_t starts[SM_MAX_RANK] = {0};
        starts[f->dim] = i;
        pieces[i] = sm_make_slice(s, rows, &piece, starts, NULL);
    }
    const sm_shape shape = with_rows(&table->shape, f->dim, f->count, f->length);
    return sm_make_concatenate(s, pieces, count, &shape, f->dim + 1);
}

sm_value *sm_rewrite_frames(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    framing f;
    if (!find_framing(s, node, shape, &f))
        return NULL;
    sm_value *frames = make_frames(s, node->operands[0], &f);
    int64_t order[SM_MAX_RANK];
    int count = 0;
    for (int d = 0; d < frames->shape.rank; d++)
        if (frames->shape.dim[d] == 1)
            order[count++] = d;
    for (int d = 0; d < shape->rank; d++)
        if (f.source[d] >= 0)
            order[count++] = f.source[d];
    return sm_make_reshape(s, sm_make_transpose(s, frames, (sm_ints){order, count}), shape);
}
