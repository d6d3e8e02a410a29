/* QR and SVD of a tall matrix whose rows are split, by the local factors of TSQR.
 *
 * The first n rows of an m x n matrix are set aside. The rest are factorised as Q R, each tile on
 * its own and then the triangles in a tree. The op is run on the first rows with R below them, and
 * Q is applied to the lower rows of its result. Householder's method gives the same answer under an
 * orthogonal change of the rows that hold no pivot, so the reflectors and the signs are LAPACK's
 * own. A wide matrix is handled as its transpose. */
#include "partition/lower/methods/matrices.h"

enum { MAX_LEVELS = 32 };

/* The reflectors of one level of the tree, which are [matrices, rows, n]. */
typedef struct {
    const sm_node *factors;
    const sm_axis *axis;
} tree_level;

typedef struct {
    sm_matrices m;
    bool wide;
    int64_t length, n;
    const sm_axis *axis;
    int64_t height; /* of a tile */
    tree_level levels[MAX_LEVELS];
    int level_count;
} tall_matrix;

static sm_value *one_each(const tall_matrix *t, sm_value *x, const sm_axis *axis)
{
    const sm_matrices *m = &t->m;
    const sm_split *by_device = sm_split_even(m->p->devices, axis, sm_axis_size(axis));
    return sm_subplan_place(
        m->p, x,
        sm_placement_with_dim(m->p->devices, sm_matrices_whole(m, x), m->first, by_device));
}

/* The largest major part of the axis that leaves every tile n rows, besides those set aside. */
static const sm_axis *usable_axis(const tall_matrix *t)
{
    const sm_axis *axis = t->m.axis;
    for (int parts = axis->size; parts > 1; parts--) {
        const int64_t height = sm_ceil_div(t->length, parts);
        if (axis->size % parts == 0 && height >= 2 * t->n &&
            t->length - (parts - 1) * height >= t->n)
            return sm_axis_major(t->m.p->devices, axis, parts);
    }
    return NULL;
}

static sm_value *in_first_tile(const tall_matrix *t, sm_value *there, sm_value *elsewhere)
{
    sm_subplan *p = t->m.p;
    sm_value *tile = sm_subplan_index(p, &there->shape, t->m.first, SM_S32);
    return sm_emit_select(&p->emit, sm_subplan_compare(p, SM_EQ, tile, 0), there, elsewhere);
}

/* The rows after the first n, as a matrix for each tile. Zeros fill the short ones from below,
 * where they can never become pivots. */
static sm_value *lower_rows(const tall_matrix *t, sm_value *a)
{
    sm_subplan *p = t->m.p;
    const int first = t->m.first;
    a = sm_subplan_pad(p, a, first, t->axis->size * t->height);
    a = one_each(t, sm_subplan_reshape(p, a, first, 1, SM_INTS(t->axis->size, t->height)), t->axis);
    sm_value *raised = sm_subplan_slice(p, a, first + 1, (sm_span){t->n, t->height});
    return in_first_tile(t, sm_subplan_pad(p, raised, first + 1, t->height), a);
}

/* Gives the last stack of triangles, which every device has. */
static sm_value *factorise_in_tree(tall_matrix *t, sm_value *x)
{
    const sm_matrices *m = &t->m;
    sm_subplan *p = m->p;
    for (const sm_axis *axis = t->axis; axis;) {
        const sm_shape shapes[] = {
            x->shape, sm_matrices_shape(x, m->first + 1, x->shape.type, SM_INTS(t->n))};
        const sm_node *factors = sm_matrices_call(m, "Qr", "", SM_VALUES(x), shapes, 2);
        t->levels[t->level_count++] = (tree_level){factors, axis};
        x = sm_subplan_slice(p, one_each(t, factors->results[0], axis), m->first + 1,
                             (sm_span){0, t->n});
        x = sm_emit_select(&p->emit, sm_matrices_triangle(m, x, SM_LE), x,
                           sm_emit_splat(&p->emit, &x->shape, 0));
        int group = 2;
        while (axis->size % group)
            group++;
        const int groups = axis->size / group;
        x = sm_subplan_reshape(p, one_each(t, x, axis), m->first, 2, SM_INTS(groups, group * t->n));
        axis = groups > 1 ? sm_axis_major(p->devices, axis, groups) : NULL;
    }
    return sm_subplan_reshape(p, x, m->first, 2, SM_INTS(x->shape.dim[m->first + 1]));
}

/* Turns a result for the short matrix into that for the tall one. */
static sm_value *lengthen(const tall_matrix *t, sm_value *result)
{
    const sm_matrices *m = &t->m;
    sm_subplan *p = m->p;
    const int first = m->first;
    sm_value *x = sm_subplan_slice(p, result, first, (sm_span){t->n, result->shape.dim[first]});
    x = sm_matrices_repeat(m, x, first, 1);
    for (const tree_level *level = t->levels + t->level_count; level-- > t->levels;) {
        const sm_node *factors = level->factors;
        sm_value *q = sm_matrices_call(m, "ProductOfElementaryHouseholderReflectors", "",
                                       SM_VALUES(factors->results[0], factors->results[1]),
                                       &factors->results[0]->shape, 1)
                          ->results[0];
        x = sm_subplan_reshape(p, x, first, 2, SM_INTS(level->axis->size * t->n));
        x = sm_subplan_reshape(p, x, first, 1, SM_INTS(level->axis->size, t->n));
        x = one_each(t, sm_matrices_product(m, first + 1, q, first + 2, x, first + 1), level->axis);
    }
    sm_value *top = sm_subplan_slice(p, result, first, (sm_span){0, t->n});
    sm_value *parts[] = {sm_matrices_repeat(m, top, first, t->axis->size),
                         sm_subplan_slice(p, x, first + 1, (sm_span){0, t->height - t->n})};
    x = one_each(t, in_first_tile(t, sm_emit_concatenate(&p->emit, parts, 2, first + 1), x),
                 t->axis);
    x = sm_subplan_reshape(p, x, first, 2, SM_INTS(t->axis->size * t->height));
    return sm_subplan_slice(p, x, first, (sm_span){0, t->length});
}

static sm_value *upright(const tall_matrix *t, sm_value *x)
{
    return t->wide ? sm_matrices_transpose(&t->m, x) : x;
}

static bool is_long(const tall_matrix *t, int result)
{
    return result == 0 || (t->m.op.kind == SM_MATRIX_SVD && result == (t->wide ? 3 : 2));
}

/* Runs the op on the short matrix. */
static const sm_node *apply_to(const tall_matrix *t, sm_value *matrix)
{
    const sm_matrices *m = &t->m;
    const sm_node *node = m->p->node;
    const int64_t length = matrix->shape.dim[m->first];
    sm_node model = *node;
    model.operands = SM_NEW(m->p->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        model.operands[i] = i ? sm_subplan_operand(m->p, i) : upright(t, matrix);
    sm_shape *shapes = SM_NEW(m->p->arena, sm_shape, node->result_count);
    for (int i = 0; i < node->result_count; i++) {
        shapes[i] = node->results[i]->shape;
        for (int d = m->first; is_long(t, i) && d < shapes[i].rank; d++)
            if (shapes[i].dim[d] == t->length)
                shapes[i].dim[d] = length;
    }
    const sm_node *call = sm_subplan_node(m->p, model, shapes);
    sm_subplan_place(m->p, call->results[0], sm_matrices_whole(m, call->results[0]));
    return call;
}

bool sm_factorise_tall(sm_subplan *p, const sm_placement *tiles)
{
    tall_matrix t = {.m = sm_matrices_start(p, tiles)};
    const sm_matrices *m = &t.m;
    t.wide = m->op.kind == SM_MATRIX_SVD && m->op.columns > m->op.rows;
    t.length = t.wide ? m->op.columns : m->op.rows;
    t.n = t.wide ? m->op.rows : m->op.columns;
    t.axis = usable_axis(&t);
    const bool gives_square = m->op.kind == SM_MATRIX_SVD && m->op.mode != 'S' &&
                              p->l->program->uses[p->node->results[2 + t.wide]->id].count;
    if (!t.axis || gives_square || sm_type_bits(p->node->operands[0]->shape.type) < 32)
        return false;
    t.height = sm_ceil_div(t.length, t.axis->size);
    sm_value *a = upright(&t, sm_subplan_operand(p, 0));
    sm_value *parts[] = {sm_subplan_slice(p, a, m->first, (sm_span){0, t.n}),
                         factorise_in_tree(&t, lower_rows(&t, a))};
    const sm_node *call = apply_to(&t, sm_emit_concatenate(&p->emit, parts, 2, m->first));
    const sm_split *rows = sm_split_even(p->devices, t.axis, t.length),
                   *n = sm_subplan_whole(p, t.n);
    const sm_placement *long_tiles =
        sm_matrices_tiles(m, SM_SPLITS(t.wide ? n : rows, t.wide ? rows : n));
    for (int i = 0; i < call->result_count; i++) {
        sm_value *result = call->results[i];
        if (!is_long(&t, i))
            sm_matrices_define(m, i, result, sm_matrices_whole(m, result));
        else if (p->l->program->uses[p->node->results[i]->id].count)
            sm_matrices_define(m, i, upright(&t, lengthen(&t, upright(&t, result))), long_tiles);
    }
    return true;
}
