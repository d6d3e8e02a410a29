/* Tries the methods that suit an op, and uses the cheapest if it beats the op's rule. */
#include "partition/lower/methods/methods.h"

#include "ir/matrix_op.h"

enum { MAX_METHODS = 3, ADDED_DIMENSIONS = 3 };

/* Methods pad their tensors a few times over at most, which must leave their shapes valid. */
static const int64_t most_elements = SM_MAX_ELEMENTS / 64;

/* What a byte of an op's largest tile costs, in bytes sent. It is far more than other ops are
 * charged, since gathering here is what keeps a program from fitting. */
static const double largest_tile_price = 0.5;

typedef struct {
    sm_method *at[MAX_METHODS];
} method_list;

static method_list methods_for(const sm_lowering *l, const sm_node *node)
{
    if (node->op == SM_OP_FFT)
        return (method_list){{sm_fft_in_stages}};
    if (l->program->for_handover) /* the others rely on what only our own kernels do */
        return (method_list){{NULL}};
    if (node->op == SM_OP_SORT)
        return (method_list){{sm_sort_by_merging, sm_sort_by_dealing}};
    static const method_list for_matrices[] = {
        [SM_MATRIX_CHOLESKY] = {{sm_cholesky_in_place, sm_cholesky_cyclic}},
        [SM_MATRIX_LU] = {{sm_lu_in_place, sm_lu_cyclic}},
        [SM_MATRIX_SOLVE] = {{sm_solve_by_rows, sm_solve_by_columns, sm_solve_by_sides}},
        [SM_MATRIX_QR] = {{sm_factorise_tall}},
        [SM_MATRIX_SVD] = {{sm_factorise_tall}},
        [SM_MATRIX_OTHER] = {{NULL}}};
    return for_matrices[sm_matrix_op_of(node).kind];
}

static bool have_room(sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t elements = sm_shape_elements(&values[i]->shape);
        if (!elements || elements > most_elements ||
            values[i]->shape.rank > SM_MAX_RANK - ADDED_DIMENSIONS)
            return false;
    }
    return true;
}

/* The tiles of a placement for the leading operand, or NULL if they cut no dimension that the rule
 * needs whole. */
static const sm_placement *tiles_across(const sm_lowering *l, const sm_node *node,
                                        const sm_placement *placement)
{
    const sm_axis *manual = l->program->manual[node->results[0]->id];
    placement = sm_placement_with_partial(l->devices, placement, NULL, SM_NO_MONOID);
    placement = sm_placement_with_manual(l->devices, placement, NULL);
    placement = sm_placement_avoiding(l->devices, placement, manual);
    const sm_dim_rule *dims = l->program->rules[node->id]->operands[0];
    for (int d = 0; d < placement->rank && !placement->holders; d++)
        if (dims[d].factor == SM_WHOLE && placement->dim[d]->axis)
            return sm_placement_with_manual(l->devices, placement, manual);
    return NULL;
}

typedef struct {
    sm_method *method;
    const sm_placement *tiles;
    double price;
} choice;

static void try_method(sm_lowering *l, const sm_node *node, choice tried, choice *best)
{
    sm_subplan trial = sm_subplan_start(l, node, true);
    if (tried.method(&trial, tried.tiles)) {
        tried.price = trial.price + largest_tile_price * trial.held;
        if (tried.price < best->price)
            *best = tried;
    }
    sm_arena_destroy(trial.arena);
}

static double largest_tile(const sm_lowering *l, const sm_node *node, const sm_work *work)
{
    int64_t bytes = 0;
    for (int i = 0; i < node->operand_count; i++)
        bytes = sm_max(bytes, sm_placement_bytes(sm_operand_need(l, node, work, i),
                                                 node->operands[i]->shape.type));
    return (double)bytes;
}

static bool apply(sm_lowering *l, const sm_node *node, sm_method *method, const sm_placement *tiles)
{
    sm_subplan subplan = sm_subplan_start(l, node, false);
    const bool applies = method(&subplan, tiles);
    sm_arena_destroy(subplan.arena);
    return applies;
}

/* LAPACK runs on one thread. By panels, nearly all the work on a large matrix is in products, which
 * use all threads and our own kernels. */
static sm_method *method_for_whole(const sm_lowering *l, const sm_node *node)
{
    enum { LEAST_ORDER = 512, FEWEST_SIDES = 32 };
    const sm_matrix_op op = sm_matrix_op_of(node);
    const bool always = l->program->always_methods;
    if (sm_min(op.rows, op.columns) < (always ? 2 : LEAST_ORDER))
        return NULL;
    if (op.kind == SM_MATRIX_SOLVE)
        return always || node->operands[1]->shape.dim[op.sides_dim] >= FEWEST_SIDES ? sm_solve_whole
                                                                                    : NULL;
    return op.kind == SM_MATRIX_CHOLESKY ? sm_cholesky_in_place
           : op.kind == SM_MATRIX_LU     ? sm_lu_in_place
                                         : NULL;
}

/* Takes panels only where the operands already lie as the rule needs them, so that nothing
 * moves. */
static bool lower_whole(sm_lowering *l, const sm_node *node, const sm_work *work)
{
    sm_method *method = method_for_whole(l, node);
    for (int i = 0; method && i < node->operand_count; i++)
        if (sm_lowered_of(l, node->operands[i])->home != sm_operand_need(l, node, work, i))
            return false;
    const sm_placement *tiles = sm_lowered_of(l, node->operands[0])->home;
    return method && tiles->exact && !tiles->holders && apply(l, node, method, tiles);
}

bool sm_lower_by_method(sm_lowering *l, const sm_node *node, const sm_work *work, double price)
{
    if (node->op == SM_OP_DOT)
        return sm_multiply_by_panels(l, node, work);
    const method_list methods = methods_for(l, node);
    if (!methods.at[0] || !have_room(node->operands, node->operand_count))
        return false;
    const sm_value *leading = node->operands[0];
    const sm_placement *tiles[] = {tiles_across(l, node, sm_lowered_of(l, leading)->home),
                                   tiles_across(l, node, l->preferred->values[leading->id])};
    choice best = {.price = price + largest_tile_price * largest_tile(l, node, work)};
    for (int t = 0; price > 0 && t < (tiles[0] == tiles[1] ? 1 : 2); t++)
        for (int m = 0; tiles[t] && m < MAX_METHODS && methods.at[m]; m++)
            try_method(l, node, (choice){methods.at[m], tiles[t], 0}, &best);
    return best.method ? apply(l, node, best.method, best.tiles) : lower_whole(l, node, work);
}
