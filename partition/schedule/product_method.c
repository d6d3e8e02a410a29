/* Chooses a product's method from its attributes, types and the sizes of one device's part. */
#include "partition/schedule/product_method.h"

#include <math.h>

#include "partition/memory/memory.h"

/* Positions in the lists INPUT_DIMS and OUTPUT_DIMS, and in KERNEL_DIMS. */
enum { BATCH, FEATURE, FIRST_SPATIAL };
enum { FILTER_OUTPUTS, FILTER_INPUTS };

const char *sm_product_method_name(sm_product_method method)
{
    static const char *const names[] = {"packed", "thin", "winograd"};
    return names[method];
}

bool sm_has_default_precision(const sm_node *node)
{
    sm_ints precision = sm_attr_list(node, SM_ATTR_PRECISION);
    return !sm_ints_has(precision, SM_PRECISION_HIGH) &&
           !sm_ints_has(precision, SM_PRECISION_HIGHEST);
}

bool sm_product_takes_epilogue(const sm_node *node)
{
    if (node->op != SM_OP_CONVOLUTION)
        return node->op == SM_OP_DOT;
    sm_ints dilations = sm_attr_list(node, SM_ATTR_BASE_DILATIONS);
    for (int d = 0; d < dilations.count; d++)
        if (dilations.at[d] != 1)
            return false;
    int64_t groups =
        sm_max(sm_attr_int(node, SM_ATTR_FEATURE_GROUPS), sm_attr_int(node, SM_ATTR_BATCH_GROUPS));
    int64_t feature = sm_attr_list(node, SM_ATTR_OUTPUT_DIMS).at[1];
    return groups <= 1 || groups == node->results[0]->shape.dim[feature];
}

static bool is_all_ones(const sm_node *node, sm_attr_key key)
{
    sm_ints list = sm_attr_list(node, key);
    for (int i = 0; i < list.count; i++)
        if (list.at[i] != 1)
            return false;
    return true;
}

static int64_t length_along(const sm_node *node, const sm_box *box, sm_attr_key dimensions,
                            int role)
{
    return sm_span_length(box->span[sm_attr_list(node, dimensions).at[role]]);
}

static bool has_winograd_types(const sm_node *node)
{
    for (int i = 0; i < 2; i++)
        if (node->operands[i]->shape.type != SM_F32 && node->operands[i]->shape.type != SM_BF16)
            return false;
    sm_type result = node->results[0]->shape.type;
    return sm_type_kind(result) != SM_KIND_COMPLEX && result != SM_F64;
}

/* Whether the window suits Winograd's method. It computes results in squares of 2 x 2, which must
 * be many, and more than half full. */
static bool has_winograd_window(const sm_node *node, const sm_product_part *part)
{
    enum { MIN_SQUARES = 12 }; /* enough to repay transforming the filter */
    if (part->result.rank != FIRST_SPATIAL + 2 || !is_all_ones(node, SM_ATTR_STRIDES) ||
        !is_all_ones(node, SM_ATTR_BASE_DILATIONS) || !is_all_ones(node, SM_ATTR_WINDOW_DILATIONS))
        return false;
    int64_t positions = 1, squares = 1;
    for (int role = FIRST_SPATIAL; role < part->result.rank; role++) {
        if (length_along(node, &part->filter, SM_ATTR_KERNEL_DIMS, role) != 3)
            return false;
        int64_t length = length_along(node, &part->result, SM_ATTR_OUTPUT_DIMS, role);
        positions *= length;
        squares *= sm_ceil_div(length, 2);
    }
    return positions > 2 * squares &&
           squares * length_along(node, &part->result, SM_ATTR_OUTPUT_DIMS, BATCH) >= MIN_SQUARES;
}

/* Whether the features suit Winograd's method. The part's output features must all belong to one
 * group, as its columns do. */
static bool has_winograd_features(const sm_node *node, const sm_product_part *part)
{
    enum { MAX_INPUTS = 2048 };
    int64_t inputs = length_along(node, &part->filter, SM_ATTR_KERNEL_DIMS, FILTER_INPUTS);
    int64_t outputs = length_along(node, &part->result, SM_ATTR_OUTPUT_DIMS, FEATURE);
    return part->has_adjacent_features && (double)outputs == part->columns &&
           sm_min(inputs, outputs) >= SM_WINOGRAD_LEAST_FEATURES && inputs <= MAX_INPUTS;
}

sm_product_method sm_choose_product_method(const sm_node *node, const sm_product_part *part)
{
    if (node->op == SM_OP_CONVOLUTION && sm_has_default_precision(node) &&
        has_winograd_types(node) && has_winograd_window(node, part) &&
        has_winograd_features(node, part))
        return SM_WINOGRAD_PRODUCT;
    bool is_thin = node->op != SM_OP_RAGGED_DOT && fmin(part->rows, part->columns) <= SM_THIN_LINES;
    return is_thin ? SM_THIN_PRODUCT : SM_PACKED_PRODUCT;
}

static sm_box largest_tile(const sm_value *value)
{
    sm_box box = {.rank = value->shape.rank};
    for (int d = 0; d < box.rank; d++)
        box.span[d].stop = value->placement->dim[d]->longest;
    return box;
}

/* The rows and columns follow from the flops: each element of the right operand is multiplied once
 * for every row, and each of the left operand once for every column. */
sm_product_part sm_largest_product_part(const sm_plan *plan, const sm_node *node, double flops)
{
    const sm_value *left = node->operands[0], *right = node->operands[1],
                   *result = node->results[0];
    sm_product_part part = {.rows = flops / 2 / fmax((double)right->placement->largest, 1),
                            .columns = flops / 2 / fmax((double)left->placement->largest, 1)};
    if (node->op == SM_OP_QUANTISED_DOT) /* whose codes hold several weights each */
        *(sm_attr_int(node, SM_ATTR_CODES_OPERAND) ? &part.rows : &part.columns) /=
            sm_attr_list(node, SM_ATTR_FIELD_SHIFTS).count;
    if (node->op != SM_OP_CONVOLUTION)
        return part;
    const sm_split *outputs =
        right->placement->dim[sm_attr_list(node, SM_ATTR_KERNEL_DIMS).at[FILTER_OUTPUTS]];
    int64_t groups =
        sm_attr_int(node, SM_ATTR_FEATURE_GROUPS) * sm_attr_int(node, SM_ATTR_BATCH_GROUPS);
    const sm_storage *storage = plan->memory->storage;
    part.columns = (double)sm_min(outputs->longest, outputs->extent / groups);
    part.filter = largest_tile(right);
    part.result = largest_tile(result);
    part.has_adjacent_features =
        sm_is_last_in_memory(storage, left,
                             (int)sm_attr_list(node, SM_ATTR_INPUT_DIMS).at[FEATURE]) &&
        sm_is_last_in_memory(storage, result,
                             (int)sm_attr_list(node, SM_ATTR_OUTPUT_DIMS).at[FEATURE]);
    return part;
}
