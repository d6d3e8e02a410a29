/* The factors of each op that a loop nest can hold. */
#include "partition/nests/factors.h"

#include "partition/memory/storage.h"
#include "partition/nests/convolutions.h"

/* The position of `dim` among the dimensions that are in neither list. */
static int position_without(int dim, sm_ints first, sm_ints second)
{
    int position = 0;
    for (int d = 0; d < dim; d++)
        position += !sm_ints_has(first, d) && !sm_ints_has(second, d);
    return position;
}

/* The dimension at a position among those that are not in the list. */
static int dimension_without(int position, sm_ints list)
{
    int dim = 0;
    for (; sm_ints_has(list, dim) || position-- > 0; dim++)
        continue;
    return dim;
}

static int dot_factor(const sm_node *node, int operand, int dim)
{
    const sm_ints batch = sm_attr_list(node, operand ? SM_ATTR_RHS_BATCH : SM_ATTR_LHS_BATCH);
    const sm_ints summed =
        sm_attr_list(node, operand ? SM_ATTR_RHS_CONTRACTING : SM_ATTR_LHS_CONTRACTING);
    if (sm_ints_has(batch, dim))
        return sm_ints_find(batch, dim);
    if (sm_ints_has(summed, dim))
        return node->results[0]->shape.rank + sm_ints_find(summed, dim);
    const int first = operand ? node->operands[0]->shape.rank - summed.count : batch.count;
    return first + position_without(dim, batch, summed);
}

static int reduce_factor(const sm_node *node, int dim)
{
    const sm_ints reduced = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    return sm_ints_has(reduced, dim) ? node->results[0]->shape.rank + sm_ints_find(reduced, dim)
                                     : position_without(dim, reduced, (sm_ints){0});
}

static int indices_factor(const sm_node *node, int dim)
{
    const int64_t vector = sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM);
    return dim == vector
               ? SM_UNROLLED
               : dimension_without(dim - (dim > vector), sm_attr_list(node, SM_ATTR_WINDOW_DIMS));
}

static const sm_value *windows_of(const sm_node *node)
{
    return node->op == SM_OP_SCATTER ? node->operands[2] : node->results[0];
}

int sm_window_factor(const sm_node *node, int dim)
{
    const sm_ints collapsed = sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS);
    const sm_ints batch = sm_attr_list(node, SM_ATTR_OPERAND_BATCH);
    if (sm_ints_has(collapsed, dim) || sm_ints_has(batch, dim))
        return -1;
    return (int)sm_attr_list(node, SM_ATTR_WINDOW_DIMS).at[position_without(dim, collapsed, batch)];
}

static int table_factor(const sm_node *node, int dim)
{
    const int batch = sm_ints_find(sm_attr_list(node, SM_ATTR_OPERAND_BATCH), dim);
    if (batch >= 0)
        return indices_factor(node, (int)sm_attr_list(node, SM_ATTR_INDICES_BATCH).at[batch]);
    const int window = sm_window_factor(node, dim);
    const bool whole =
        window >= 0 && windows_of(node)->shape.dim[window] == node->operands[0]->shape.dim[dim];
    return whole ? window : SM_LOOKED_UP;
}

/* A reshape in a nest only adds and removes dimensions of size 1. */
static int reshape_factor(const sm_node *node, int dim)
{
    const sm_shape *from = &node->operands[0]->shape, *to = &node->results[0]->shape;
    int before = 0;
    for (int d = 0; d < dim; d++)
        before += from->dim[d] != 1;
    for (int d = 0; from->dim[dim] != 1 && d < to->rank; d++)
        if (to->dim[d] != 1 && before-- == 0)
            return d;
    return SM_UNROLLED;
}

/* Whether a slice, crop, reversal or concatenation leaves a dimension as it is. */
static bool passes_through(const sm_node *node, int dim)
{
    if (node->op == SM_OP_CONCATENATE)
        return dim != sm_attr_int(node, SM_ATTR_DIMENSION);
    if (node->op == SM_OP_REVERSE)
        return !sm_ints_has(sm_attr_list(node, SM_ATTR_DIMENSIONS), dim);
    return node->operands[0]->placement->dim[dim] == node->results[0]->placement->dim[dim];
}

static bool picks_indices(sm_op op)
{
    return op == SM_OP_SLICE || op == SM_OP_CROP || op == SM_OP_REVERSE || op == SM_OP_CONCATENATE;
}

int sm_followed_factor(const sm_node *node, int operand, int dim)
{
    if (picks_indices(node->op))
        return passes_through(node, dim) ? dim : SM_UNROLLED;
    switch (node->op) {
    case SM_OP_BROADCAST:
        return node->operands[0]->shape.dim[dim] == 1
                   ? SM_UNROLLED
                   : (int)sm_attr_list(node, SM_ATTR_DIMENSIONS).at[dim];
    case SM_OP_TRANSPOSE:
        return sm_ints_find(sm_attr_list(node, SM_ATTR_DIMENSIONS), dim);
    case SM_OP_RESHAPE:
        return reshape_factor(node, dim);
    case SM_OP_REDUCE:
        return reduce_factor(node, dim);
    case SM_OP_CONVOLUTION:
        return sm_convolution_factor(node, operand, dim);
    case SM_OP_DOT:
        return dot_factor(node, operand, dim);
    case SM_OP_GATHER:
    case SM_OP_SCATTER:
        return operand == 0   ? table_factor(node, dim)
               : operand == 1 ? indices_factor(node, dim)
                              : dim;
    default:
        return dim;
    }
}

sm_nest_factors sm_nest_factors_of(const sm_node *node)
{
    const sm_placement *lead = windows_of(node)->placement;
    sm_nest_factors factors = {.count = lead->rank, .kept = lead->rank};
    for (int d = 0; d < lead->rank; d++) {
        factors.split[d] = lead->dim[d];
        if (picks_indices(node->op) && !passes_through(node, d))
            factors.unrolled |= 1u << d;
    }
    const sm_ints reduced =
        sm_attr_list(node, node->op == SM_OP_REDUCE ? SM_ATTR_DIMENSIONS : SM_ATTR_LHS_CONTRACTING);
    for (int i = 0; i < reduced.count; i++)
        factors.split[factors.count++] = node->operands[0]->placement->dim[reduced.at[i]];
    if (node->op == SM_OP_CONVOLUTION)
        sm_add_convolution_factors(node, &factors);
    for (int f = 0; f < factors.count; f++)
        factors.unrolled |= (uint32_t)(factors.split[f]->extent == 1) << f;
    return factors;
}

double sm_factor_elements(const sm_nest_factors *factors, int first, int stop)
{
    double elements = 1;
    for (int f = first; f < stop; f++)
        elements *= (double)factors->split[f]->longest;
    return elements;
}

/* A window that is only part of a dimension may lie anywhere in it, so the device must hold all of
 * that dimension. */
static bool holds_its_windows(const sm_node *node)
{
    const sm_value *table = node->operands[0];
    for (int d = 0; d < table->shape.rank; d++) {
        const int window = sm_window_factor(node, d);
        if (window >= 0 && table_factor(node, d) == SM_LOOKED_UP &&
            !sm_split_is_whole(table->placement->dim[d]))
            return false;
    }
    return true;
}

/* Whether the node's function takes and gives the types of its results. */
static bool keeps_types(const sm_node *node, int first_term)
{
    for (int i = 0; i < node->result_count; i++) {
        const sm_type type = node->results[i]->shape.type;
        if (node->regions[0]->results.at[i]->shape.type != type ||
            node->operands[first_term + i]->shape.type != type)
            return false;
    }
    return true;
}

/* Narrow types are left out of dots and scatters, since their totals are kept in a wider type. */
static bool has_supported_form(const sm_node *node)
{
    const sm_type type = node->results[0]->shape.type;
    switch (node->op) {
    case SM_OP_BROADCAST:
    case SM_OP_TRANSPOSE:
    case SM_OP_SLICE:
    case SM_OP_REVERSE:
    case SM_OP_CONCATENATE:
        return true;
    case SM_OP_IOTA:
        return sm_type_bits(type) >= 32 && sm_type_kind(type) != SM_KIND_COMPLEX;
    case SM_OP_CROP:
        return !sm_makes_partial(node);
    case SM_OP_RESHAPE:
        return sm_only_moves_units(node);
    case SM_OP_REDUCE:
        return keeps_types(node, 0);
    case SM_OP_DOT:
        return node->operand_count == 2 && sm_type_bits(type) >= 32 &&
               node->operands[0]->shape.type == type && node->operands[1]->shape.type == type;
    case SM_OP_CONVOLUTION:
        return sm_convolves_planes(node);
    case SM_OP_GATHER:
        return holds_its_windows(node);
    case SM_OP_SCATTER:
        return node->result_count == 1 && sm_region_monoid(node->regions[0]) != SM_NO_MONOID &&
               sm_type_bits(type) >= 32 && keeps_types(node, 2) && holds_its_windows(node) &&
               node->operands[0]->placement == node->results[0]->placement;
    default:
        return sm_op_describe(node->op)->elementwise;
    }
}

static bool fills_every_tile(const sm_value *value, const sm_placement *like)
{
    const sm_placement *placement = value->placement;
    for (int d = 0; d < placement->rank; d++)
        if (placement->dim[d]->filled != sm_axis_size(placement->dim[d]->axis))
            return false;
    return !placement->holders || placement->holders == like->holders;
}

static bool follows_its_factors(const sm_node *node, int operand, const sm_nest_factors *factors)
{
    const sm_placement *placement = node->operands[operand]->placement;
    for (int d = 0; d < placement->rank; d++) {
        const int factor = sm_followed_factor(node, operand, d);
        if (factor >= 0 && factors->split[factor] != placement->dim[d])
            return false;
    }
    return true;
}

bool sm_can_nest(const sm_node *node)
{
    if (!node->result_count || node->cluster || !has_supported_form(node))
        return false;
    const sm_placement *result = node->results[0]->placement;
    const sm_nest_factors factors = sm_nest_factors_of(node);
    for (int f = 0; f < factors.count; f++)
        if (factors.unrolled >> f & 1 &&
            (factors.split[f]->axis || factors.split[f]->longest > SM_LONGEST_UNROLLED))
            return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!fills_every_tile(node->operands[i], result) || !follows_its_factors(node, i, &factors))
            return false;
    return fills_every_tile(node->results[0], result);
}
