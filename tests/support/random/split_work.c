/* Steps whose op works along a dimension that is split: sorts, FFTs, factorisations and solves, and
 * flattened blocks. Their sizes are large enough for each method to be chosen. */
#include "base/text/scanner.h"
#include "ir/builder.h"
#include "tests/support/random/generator.h"

/* A new input with a short batch, or none, before these sizes. */
static sm_value *batched_input(generator *g, sm_type type, sm_ints sizes)
{
    sm_shape shape = {.type = type};
    if (one_in(g, 3))
        shape.dim[shape.rank++] = 1 + draw(g, 3);
    for (int i = 0; i < sizes.count; i++)
        shape.dim[shape.rank++] = sizes.at[i];
    sm_value *x = fresh_input(g, &shape, -SMALL, SMALL);
    facts_of(g, x)->used = true;
    return x;
}

static sm_value *split_along(generator *g, sm_value *x, int dim)
{
    return constrained(g, x, draw_tiled_along(g, &x->shape, dim));
}

static sm_value *split_matrix(generator *g, sm_value *x)
{
    return split_along(g, x, x->shape.rank - 2 + one_in(g, 3));
}

static void give(generator *g, sm_value *result, bool approximate)
{
    const int rank = result->shape.rank;
    facts_of(g, result)->as_output = rank && !one_in(g, 3)
                                         ? draw_tiled_along(g, &result->shape, (int)draw(g, rank))
                                         : draw_sharding(g, &result->shape, 0);
    add_output(g, result, approximate);
}

static sm_node *checked(generator *g, sm_node model, const sm_shape *declared)
{
    sm_node *node;
    sm_error err;
    model.origin = g->emit.origin;
    sm_builder builder = {g->emit.graph, g->emit.region};
    return sm_build(&builder, &model, declared, &node, &err) == SM_OK ? node : NULL;
}

/* Sorts */

/* By the first operand, by the first two, or by a difference, in which no key can be seen. */
static sm_region *draw_comparator(generator *g, const sm_type *types, int count)
{
    const sm_emitter e = {g->emit.graph, sm_region_create(g->emit.graph), g->emit.origin};
    for (int i = 0; i < 2 * count; i++)
        sm_region_add_parameter(e.graph, e.region, &(sm_shape){.type = types[i / 2]});
    sm_value *const *p = e.region->parameters.at;
    const sm_direction direction = one_in(g, 2) ? SM_GT : SM_LT;
    sm_value *less = one_in(g, 4) ? sm_emit_compare(&e, direction,
                                                    sm_emit_binary(&e, SM_OP_SUBTRACT, p[0], p[1]),
                                                    sm_emit_splat(&e, &p[0]->shape, 0))
                                  : sm_emit_compare(&e, direction, p[0], p[1]);
    if (count > 1 && one_in(g, 3))
        less = sm_emit_binary(&e, SM_OP_OR, less,
                              sm_emit_binary(&e, SM_OP_AND, sm_emit_compare(&e, SM_EQ, p[0], p[1]),
                                             sm_emit_compare(&e, SM_LT, p[2], p[3])));
    sm_region_add_result(e.graph, e.region, less);
    return e.region;
}

void step_split_sort(generator *g)
{
    static const sm_type types[] = {SM_S32, SM_F32, SM_F64, SM_S64, SM_BF16, SM_S8};
    if (g->nesting)
        return;
    const int64_t length = 1 + draw(g, one_in(g, 2)    ? 40
                                       : one_in(g, 24) ? 60000
                                                       : 1500),
                  after = one_in(g, 4) ? 1 + draw(g, 3) : 0;
    sm_value *keys = batched_input(g, types[draw(g, SM_COUNT(types))],
                                   after ? SM_INTS(length, after) : SM_INTS(length));
    const int dim = keys->shape.rank - 1 - (after > 0), count = 1 + (int)draw(g, 3);
    sm_value *operands[3] = {split_along(g, keys, dim)};
    sm_type drawn[3] = {keys->shape.type};
    for (int i = 1; i < count; i++) {
        sm_shape shape = keys->shape;
        shape.type = drawn[i] = types[draw(g, SM_COUNT(types))];
        operands[i] = one_in(g, 2) ? fresh_input(g, &shape, -SMALL, SMALL)
                                   : sm_emit_iota(&g->emit, &shape, dim);
    }
    sm_region *comparator = draw_comparator(g, drawn, count);
    const sm_node *sort = checked(g,
                                  (sm_node){.op = SM_OP_SORT,
                                            .operands = operands,
                                            .operand_count = count,
                                            .regions = &comparator,
                                            .region_count = 1,
                                            .attrs = &(sm_attr){SM_ATTR_DIMENSION, SM_INTS(dim)},
                                            .attr_count = 1},
                                  NULL);
    const int64_t cut = draw(g, 6), kept = sm_min(1 + draw(g, 9), length);
    sm_box box = sm_box_whole(&keys->shape);
    if (cut > 2)
        box.span[dim] = cut == 3 ? (sm_span){length - kept, length} : (sm_span){kept / 4, kept};
    for (int i = count > 1 && one_in(g, 2); sort && i < count; i++) {
        sm_node reverse = {.op = SM_OP_REVERSE,
                           .operands = &sort->results[i],
                           .operand_count = 1,
                           .attrs = &(sm_attr){SM_ATTR_DIMENSIONS, SM_INTS(dim)},
                           .attr_count = 1};
        sm_value *sorted = cut % 3 == 2 ? checked(g, reverse, NULL)->results[0] : sort->results[i];
        give(g, sm_emit_slice(&g->emit, sorted, &box), false);
    }
}

/* FFTs */

void step_split_fft(generator *g)
{
    if (g->nesting)
        return;
    const int64_t type = draw(g, SM_IRFFT + 1), precise = one_in(g, 3);
    const int count = 1 + (int)draw(g, 3);
    int64_t lengths[3], sizes[3];
    for (int i = 0; i < count; i++)
        sizes[i] = lengths[i] = 1 + draw(g, count == 1 ? 1200 : count == 2 ? 40 : 13);
    if (type == SM_IRFFT)
        sizes[count - 1] = lengths[count - 1] / 2 + 1;
    const sm_type part = precise ? SM_F64 : SM_F32, whole = precise ? SM_C128 : SM_C64;
    sm_value *x = batched_input(g, type == SM_RFFT ? part : whole, (sm_ints){sizes, count});
    x = split_along(g, x, x->shape.rank - 1 - (int)draw(g, count));
    const sm_attr attrs[] = {{SM_ATTR_FFT_TYPE, SM_INTS(type)},
                             {SM_ATTR_FFT_LENGTHS, {lengths, count}}};
    const sm_node model = {
        .op = SM_OP_FFT, .operands = &x, .operand_count = 1, .attrs = attrs, .attr_count = 2};
    give(g, checked(g, model, NULL)->results[0], true);
}

/* Linear algebra */

static sm_type draw_matrix_type(generator *g)
{
    static const sm_type types[] = {SM_F32, SM_F64, SM_C64, SM_C128};
    return types[draw(g, SM_COUNT(types))];
}

/* Matrices with one large element in each row and column, as far as there are any, so that rounding
 * decides no pivot and no sign. It lies `shift` places off the diagonal, and grows with its row. */
static sm_value *dominant_input(generator *g, sm_type type, int64_t rows, int64_t columns,
                                int64_t shift)
{
    const sm_emitter *e = &g->emit;
    sm_value *x = batched_input(g, type, SM_INTS(rows, columns));
    sm_shape shape = x->shape;
    shape.type = SM_S32;
    sm_value *row = sm_emit_iota(e, &shape, shape.rank - 2), *place = row;
    if (shift)
        place = sm_emit_binary(
            e, SM_OP_REMAINDER,
            sm_emit_binary(e, SM_OP_ADD, row, sm_emit_splat(e, &shape, (double)shift)),
            sm_emit_splat(e, &shape, (double)rows));
    sm_value *large = sm_emit_binary(e, SM_OP_ADD, row, sm_emit_splat(e, &shape, 4));
    large = sm_emit_binary(e, SM_OP_MULTIPLY, large, sm_emit_splat(e, &shape, 40));
    sm_value *is_large = sm_emit_compare(e, SM_EQ, place, sm_emit_iota(e, &shape, shape.rank - 1));
    return sm_emit_select(e, is_large, sm_emit_convert(e, large, type), x);
}

static sm_shape after_batch(const sm_value *matrix, sm_type type, sm_ints sizes)
{
    sm_shape shape = matrix->shape;
    shape.type = type;
    shape.rank -= 2;
    for (int i = 0; i < sizes.count; i++)
        shape.dim[shape.rank++] = sizes.at[i];
    return shape;
}

/* `routine` is LAPACK's, without the letter of the type, or else XLA's. */
static sm_node *call(generator *g, const char *routine, const char *config, sm_values operands,
                     const sm_shape *results, int count)
{
    static const char letters[SM_TYPE_COUNT] = {
        [SM_F32] = 's', [SM_F64] = 'd', [SM_C64] = 'c', [SM_C128] = 'z'};
    const char *target = *routine < 'a' ? routine
                                        : sm_format(g->arena, "lapack_%c%s_ffi",
                                                    letters[operands.at[0]->shape.type], routine);
    const sm_node model = {.op = SM_OP_CUSTOM_CALL,
                           .operands = operands.at,
                           .operand_count = operands.count,
                           .result_count = count,
                           .target = target,
                           .config = sm_bytes_of(config)};
    return checked(g, model, results);
}

static void give_all(generator *g, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++)
        if (i == 0 || !one_in(g, 4))
            give(g, node->results[i], sm_type_is_inexact(node->results[i]->shape.type));
}

/* Clears a column, so that the matrix is singular and a factorisation reports that column. */
static sm_value *singular(generator *g, sm_value *a)
{
    const sm_emitter *e = &g->emit;
    sm_shape shape = a->shape;
    shape.type = SM_S32;
    sm_value *column = sm_emit_splat(e, &shape, (double)draw(g, shape.dim[shape.rank - 1]));
    column = sm_emit_compare(e, SM_EQ, sm_emit_iota(e, &shape, shape.rank - 1), column);
    return sm_emit_select(e, column, sm_emit_splat(e, &a->shape, 0), a);
}

static void cholesky(generator *g, sm_type type, int64_t order)
{
    const bool fails = one_in(g, 4);
    sm_value *a = dominant_input(g, type, order, order, 0);
    a = split_matrix(g, fails ? singular(g, a) : a);
    const int64_t lower = draw(g, 2);
    const sm_shape results[] = {a->shape, after_batch(a, SM_S32, (sm_ints){0})};
    const sm_node op = {.op = SM_OP_CHOLESKY,
                        .operands = &a,
                        .operand_count = 1,
                        .attrs = &(sm_attr){SM_ATTR_LOWER, {&lower, 1}},
                        .attr_count = 1};
    const sm_node *node = one_in(g, 2) ? checked(g, op, NULL)
                                       : call(g, "potrf", lower ? "uplo = 76" : "uplo = 85",
                                              (sm_values){&a, 1, 1}, results, 2);
    if (fails) /* the op then gives NaNs, but the call's factor is undefined */
        give(g, node->results[node->result_count - 1], false);
    else
        give_all(g, node);
}

static void lu(generator *g, sm_type type, int64_t rows)
{
    const int64_t columns = one_in(g, 3) ? 1 + draw(g, 32) : rows;
    const bool permutes = one_in(g, 2), fails = !permutes && one_in(g, 3);
    sm_value *a = dominant_input(g, type, rows, columns, fails ? 0 : draw(g, rows));
    a = split_matrix(g, fails ? singular(g, a) : a);
    const sm_shape results[] = {a->shape, after_batch(a, SM_S32, SM_INTS(sm_min(rows, columns))),
                                after_batch(a, SM_S32, permutes ? SM_INTS(rows) : (sm_ints){0})};
    const sm_node *node =
        call(g, permutes ? "LuDecomposition" : "getrf", "", (sm_values){&a, 1, 1}, results, 3);
    if (fails) /* rounding may decide the later pivots */
        give(g, node->results[2], false);
    else
        give_all(g, node);
}

static void solve(generator *g, sm_type type, int64_t order)
{
    const int64_t left = draw(g, 2), sides = one_in(g, 2) ? 1 : 1 + draw(g, 40);
    sm_value *a = dominant_input(g, type, order, order, 0);
    const bool unit = one_in(g, 3);
    if (unit)
        a = sm_emit_binary(&g->emit, SM_OP_MULTIPLY, a,
                           sm_emit_splat(&g->emit, &a->shape, 1.0 / 128));
    const sm_shape b = after_batch(a, type, SM_INTS(left ? order : sides, left ? sides : order));
    sm_value *operands[] = {split_matrix(g, a), fresh_input(g, &b, -SMALL, SMALL)};
    const int64_t lower = draw(g, 2), transpose = draw(g, 3);
    const sm_attr attrs[] = {{SM_ATTR_LEFT_SIDE, {&left, 1}},
                             {SM_ATTR_LOWER, {&lower, 1}},
                             {SM_ATTR_UNIT_DIAGONAL, SM_INTS(unit)},
                             {SM_ATTR_TRANSPOSE_A, SM_INTS(SM_NO_TRANSPOSE + transpose)}};
    const sm_node op = {.op = SM_OP_TRIANGULAR_SOLVE,
                        .operands = operands,
                        .operand_count = 2,
                        .attrs = attrs,
                        .attr_count = SM_COUNT(attrs)};
    const char *config = sm_format(g->arena, "side = %d, uplo = %d, diag = %d, trans_x = %d",
                                   "RL"[left], "UL"[lower], "NU"[unit], "NTC"[transpose]);
    give_all(g, one_in(g, 2) ? checked(g, op, NULL)
                             : call(g, "trsm", config, (sm_values){operands, 2, 2}, &b, 1));
}

static void tridiagonal_solve(generator *g, sm_type type, int64_t order)
{
    sm_value *b = split_matrix(g, batched_input(g, type, SM_INTS(order, 1 + draw(g, 20))));
    const sm_shape line = after_batch(b, type, SM_INTS(order));
    sm_value *operands[] = {fresh_input(g, &line, -SMALL, SMALL),
                            sm_emit_splat(&g->emit, &line, 20),
                            fresh_input(g, &line, -SMALL, SMALL), b};
    const sm_shape results[] = {line, line, line, b->shape, after_batch(b, SM_S32, (sm_ints){0})};
    give_all(g, call(g, "gtsv", "", (sm_values){operands, 4, 4}, results, 5));
}

static void tall_qr(generator *g, sm_type type, int64_t rows)
{
    const int64_t columns = sm_min(1 + draw(g, 5), rows);
    sm_value *a = split_matrix(g, dominant_input(g, type, rows, columns, 0));
    const sm_shape results[] = {a->shape, after_batch(a, type, SM_INTS(columns))};
    const sm_node *qr =
        call(g, one_in(g, 2) ? "Qr" : "geqrf", "", (sm_values){&a, 1, 1}, results, 2);
    give_all(g, qr);
    const int64_t left = draw(g, 2), sides = 1 + draw(g, 9);
    const sm_shape c = after_batch(a, type, SM_INTS(left ? rows : sides, left ? sides : rows));
    sm_value *operands[] = {qr->results[0], qr->results[1], fresh_input(g, &c, -SMALL, SMALL)};
    if (one_in(g, 3))
        give_all(g, call(g, sm_type_kind(type) == SM_KIND_COMPLEX ? "unmqr" : "ormqr",
                         left ? "left = true, transpose = true" : "left = false, transpose = false",
                         (sm_values){operands, 3, 3}, &c, 1));
    give_all(g, call(g, "ProductOfElementaryHouseholderReflectors", "",
                     (sm_values){qr->results, 2, 2}, results, 1));
}

/* The signs of singular vectors are arbitrary, so only their magnitudes are compared. */
static void thin_svd(generator *g, bool is_complex, int64_t length)
{
    const sm_type type = is_complex ? SM_C128 : SM_F64;
    const int64_t k = sm_min(1 + draw(g, 4), length), wide = draw(g, 2), vectors = draw(g, 2);
    const int64_t rows = wide ? k : length, columns = wide ? length : k;
    sm_value *a = dominant_input(g, type, rows, columns, 0);
    a = split_along(g, a, a->shape.rank - 2 + (int)wide);
    const sm_shape results[] = {
        a->shape, after_batch(a, SM_F64, SM_INTS(k)), after_batch(a, type, SM_INTS(rows, k)),
        after_batch(a, type, SM_INTS(k, columns)), after_batch(a, SM_S32, (sm_ints){0})};
    const sm_node *svd =
        call(g, "gesdd", vectors ? "mode = 83" : "mode = 78", (sm_values){&a, 1, 1}, results, 5);
    give(g, svd->results[1], true);
    for (int i = 2; vectors && i < 4; i++)
        if (!one_in(g, 4))
            give(g, sm_emit_unary(&g->emit, SM_OP_ABS, svd->results[i]), true);
}

void step_split_matrix(generator *g)
{
    if (g->nesting)
        return;
    const sm_type type = draw_matrix_type(g);
    const int64_t kind = draw(g, 7), size = 1 + draw(g, kind < 4 ? 32 : 200);
    if (kind == 6)
        tridiagonal_solve(g, type, size);
    else if (kind == 5)
        thin_svd(g, sm_type_kind(type) == SM_KIND_COMPLEX, size);
    else
        (kind == 0 ? cholesky : kind == 1 ? lu : kind == 4 ? tall_qr : solve)(g, type, size);
}

/* Flattens blocks, works on them, and sums or unflattens them. Sometimes the work depends on the
 * order, or later steps may use the flat tensor. */
void step_flatten(generator *g)
{
    if (g->nesting)
        return;
    const sm_emitter *e = &g->emit;
    sm_value *x = batched_input(g, SM_S32, SM_INTS(2 + draw(g, 7), 2 + draw(g, 7), 1 + draw(g, 3)));
    x = split_along(g, x, x->shape.rank - 2);
    const int dim = x->shape.rank - 3, merged = 2 + (int)draw(g, 2);
    sm_shape shape = x->shape;
    shape.rank -= merged - 1;
    shape.dim[dim] *= x->shape.dim[dim + 1] * (merged == 3 ? x->shape.dim[dim + 2] : 1);
    shape.dim[dim + 1] = x->shape.dim[dim + 2];
    sm_value *flat = sm_emit_reshape(e, x, &shape);
    const int64_t kind = draw(g, 4);
    sm_value *other = kind == 0
                          ? sm_emit_reshape(e, fresh_input(g, &x->shape, -SMALL, SMALL), &shape)
                      : kind == 1 ? sm_emit_iota(e, &shape, (int)draw(g, shape.rank))
                                  : flat;
    flat = sm_emit_binary(e, SM_OP_MULTIPLY, flat, other);
    if (one_in(g, 2))
        give(g, sm_emit_reduce(e, flat, SM_INTS(dim), SM_SUM), false);
    if (one_in(g, 4))
        offer(g, flat);
    sm_value *table = sm_emit_broadcast(e, sm_emit_reduce(e, flat, SM_INTS(dim), SM_MAX), &shape,
                                        shape.rank == 1   ? (sm_ints){0}
                                        : shape.rank == 2 ? SM_INTS(!dim)
                                                          : SM_INTS(0, 2));
    give(g, sm_emit_reshape(e, sm_emit_binary(e, SM_OP_SUBTRACT, flat, table), &x->shape), false);
}
