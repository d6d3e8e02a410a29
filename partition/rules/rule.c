/* The table of rules. Each function names an op's loops and ties dimensions to them; a dimension
 * that it leaves alone is needed whole. */
#include "partition/rules/rule.h"

#include <math.h>

#include "base/scalar.h"
#include "ir/matrix_op.h"
#include "partition/rules/fft_stages.h"

static const sm_shape *operand_shape(const sm_node *node, int i)
{
    return &node->operands[i]->shape;
}

static const sm_shape *result_shape(const sm_node *node)
{
    return &node->results[0]->shape;
}

static int add_factor(sm_rule *rule, int64_t size, sm_factor_role role)
{
    rule->factors[rule->factor_count] = (sm_factor){size, role, 1};
    return rule->factor_count++;
}

static sm_dim_rule same(int factor)
{
    return (sm_dim_rule){.factor = factor, .tap_factor = SM_WHOLE};
}

static sm_dim_rule affine(int factor, int64_t stride, int64_t offset, int64_t spacing)
{
    return (sm_dim_rule){factor, SM_WHOLE, SM_WINDOW, stride, offset, 1, 1, spacing, 0};
}

/* Adds a parallel factor for dimension d of every result. */
static int result_factor(sm_rule *rule, const sm_node *node, int d)
{
    int factor = add_factor(rule, result_shape(node)->dim[d], SM_PARALLEL);
    for (int i = 0; i < node->result_count; i++)
        rule->results[i][d] = same(factor);
    return factor;
}

/* Adds a parallel factor for each dimension of the results, so that factor d is dimension d. */
static void result_factors(sm_rule *rule, const sm_node *node)
{
    for (int d = 0; d < result_shape(node)->rank; d++)
        result_factor(rule, node, d);
}

static void tie_operands(sm_rule *rule, int count, int d, sm_dim_rule dim)
{
    for (int i = 0; i < count; i++)
        rule->operands[i][d] = dim;
}

/* The first `count` dimensions of all operands and results move together. */
static void batch_factors(sm_rule *rule, const sm_node *node, int count)
{
    for (int d = 0; d < count; d++)
        tie_operands(rule, node->operand_count, d, same(result_factor(rule, node, d)));
}

static void elementwise_rule(sm_rule *rule, const sm_node *node)
{
    batch_factors(rule, node, result_shape(node)->rank);
    rule->flops_per_step = 1;
}

static void repack_rule(sm_rule *rule, const sm_node *node)
{
    batch_factors(rule, node, (int)sm_min(result_shape(node)->rank, operand_shape(node, 0)->rank));
}

static void broadcast_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints dims = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    result_factors(rule, node);
    for (int d = 0; d < dims.count; d++)
        if (operand_shape(node, 0)->dim[d] == result_shape(node)->dim[dims.at[d]])
            rule->operands[0][d] = same((int)dims.at[d]);
}

static void transpose_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints permutation = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    for (int d = 0; d < permutation.count; d++)
        rule->operands[0][permutation.at[d]] = same(result_factor(rule, node, d));
}

static void reverse_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints dims = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    batch_factors(rule, node, result_shape(node)->rank);
    for (int i = 0; i < dims.count; i++) {
        int d = (int)dims.at[i];
        rule->operands[0][d] = affine(d, -1, result_shape(node)->dim[d] - 1, 1);
    }
}

/* Simplifies an affine map that is the identity, so that uneven cuts pass through it unchanged. */
static sm_dim_rule plainest(sm_dim_rule dim, int64_t extent, int64_t factor_size)
{
    bool identity = dim.stride == 1 && dim.offset == 0 && dim.spacing == 1 && dim.taps == 1;
    return identity && extent == factor_size ? same(dim.factor) : dim;
}

static void tie_affine(sm_rule *rule, const sm_node *node, int operand, int d, sm_dim_rule dim)
{
    rule->operands[operand][d] =
        plainest(dim, operand_shape(node, operand)->dim[d], rule->factors[dim.factor].size);
}

static void slice_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints starts = sm_attr_list(node, SM_ATTR_STARTS);
    sm_ints strides = sm_attr_list(node, SM_ATTR_STRIDES);
    result_factors(rule, node);
    for (int d = 0; d < starts.count; d++)
        tie_affine(rule, node, 0, d, affine(d, strides.at[d], starts.at[d], 1));
}

static void pad_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints low = sm_attr_list(node, SM_ATTR_PAD_LOW);
    sm_ints interior = sm_attr_list(node, SM_ATTR_PAD_INTERIOR);
    result_factors(rule, node);
    for (int d = 0; d < low.count; d++)
        tie_affine(rule, node, 0, d, affine(d, 1, -low.at[d], interior.at[d] + 1));
}

static void concatenate_rule(sm_rule *rule, const sm_node *node)
{
    int d = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    batch_factors(rule, node, result_shape(node)->rank);
    int64_t start = 0;
    for (int i = 0; i < node->operand_count; i++) {
        tie_affine(rule, node, i, d, affine(d, 1, -start, 1));
        start += operand_shape(node, i)->dim[d];
    }
}

/* Lets a look-up split operand 0's remaining dimensions. Each device looks up what it has and
 * leaves zeros for the rest, so that the results add up. The type must have a zero. */
static void lookup_factors(sm_rule *rule, const sm_node *node)
{
    const sm_shape *table = operand_shape(node, 0);
    char zero[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_identity(table->type, zero, SM_SUM);
    if (sm_scalar_real(table->type, zero) != 0)
        return;
    rule->reduction = SM_SUM;
    for (int d = 0; d < table->rank; d++)
        if (rule->operands[0][d].factor == SM_WHOLE)
            rule->operands[0][d] = same(add_factor(rule, table->dim[d], SM_REDUCED));
}

/* Element i of an integer constant, seen through broadcasts that repeat one number or add
 * nothing. */
static bool known_index(const sm_value *indices, int64_t i, int64_t *out)
{
    const sm_node *node = indices->node;
    while (node && node->op == SM_OP_BROADCAST)
        node = node->operands[0]->node;
    if (!node || node->op != SM_OP_CONSTANT || !node->literal)
        return false;
    const sm_shape *shape = &node->results[0]->shape;
    int64_t at = sm_shape_elements(shape) == 1 ? 0 : i;
    *out =
        sm_scalar_index(shape->type, (const char *)node->literal + at * sm_type_size(shape->type));
    return true;
}

/* Finds a window's start if it is a constant. Starts are clamped, so one with no room to move is
 * known too. */
static bool known_start(const sm_value *start, int64_t room, int64_t *out)
{
    *out = 0;
    bool known = !room || known_index(start, 0, out);
    *out = sm_clamp(*out, 0, room);
    return known;
}

static void dynamic_slice_rule(sm_rule *rule, const sm_node *node)
{
    result_factors(rule, node);
    for (int d = 0; d < result_shape(node)->rank; d++) {
        int64_t start;
        if (known_start(node->operands[1 + d],
                        operand_shape(node, 0)->dim[d] - result_shape(node)->dim[d], &start))
            tie_affine(rule, node, 0, d, affine(d, 1, start, 1));
    }
    lookup_factors(rule, node);
}

static void dynamic_update_rule(sm_rule *rule, const sm_node *node)
{
    for (int d = 0; d < result_shape(node)->rank; d++) {
        rule->operands[0][d] = same(result_factor(rule, node, d));
        int64_t start;
        if (known_start(node->operands[2 + d],
                        result_shape(node)->dim[d] - operand_shape(node, 1)->dim[d], &start))
            tie_affine(rule, node, 1, d, affine(d, 1, -start, 1));
    }
}

/* The dimensions that correspond to one dimension of a gather's result or a scatter's updates, or
 * -1 where there is none. */
typedef struct {
    int operand_dim, indices_dim;
    int window_dim; /* the operand's, even if the window is only part of it */
} indexed_dim;

static void find_indexed_dims(const sm_node *node, const sm_shape *slices, indexed_dim *out)
{
    sm_ints window = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    sm_ints collapsed = sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS);
    sm_ints operand_batch = sm_attr_list(node, SM_ATTR_OPERAND_BATCH);
    sm_ints indices_batch = sm_attr_list(node, SM_ATTR_INDICES_BATCH);
    int next_operand = 0, next_index = 0;
    for (int d = 0; d < slices->rank; d++) {
        if (sm_ints_has(window, d)) {
            while (sm_ints_has(collapsed, next_operand) || sm_ints_has(operand_batch, next_operand))
                next_operand++;
            bool full = slices->dim[d] == operand_shape(node, 0)->dim[next_operand];
            out[d] = (indexed_dim){full ? next_operand : -1, -1, next_operand};
            next_operand++;
        } else {
            next_index += next_index == sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM);
            int batch = sm_ints_find(indices_batch, next_index);
            out[d] = (indexed_dim){batch < 0 ? -1 : (int)operand_batch.at[batch], next_index++, -1};
        }
    }
}

static void gather_rule(sm_rule *rule, const sm_node *node)
{
    indexed_dim dims[SM_MAX_RANK];
    find_indexed_dims(node, result_shape(node), dims);
    result_factors(rule, node);
    for (int d = 0; d < result_shape(node)->rank; d++) {
        if (dims[d].operand_dim >= 0)
            rule->operands[0][dims[d].operand_dim] = same(d);
        if (dims[d].indices_dim >= 0)
            rule->operands[1][dims[d].indices_dim] = same(d);
    }
    lookup_factors(rule, node);
}

/* Finds the start of a scatter of one window at a constant position, as in x.at[1:-1].set(y). */
static bool known_window_start(const sm_node *node, int operand_dim, int64_t *start)
{
    const sm_value *indices = node->operands[node->result_count];
    sm_ints map = sm_attr_list(node, SM_ATTR_INDEX_MAP);
    int position = sm_ints_find(map, operand_dim);
    *start = 0;
    if (position < 0)
        return true;
    return sm_shape_elements(&indices->shape) == map.count &&
           known_index(indices, position, start) && *start >= 0 &&
           *start < result_shape(node)->dim[operand_dim];
}

static void scatter_rule(sm_rule *rule, const sm_node *node)
{
    int count = node->result_count;
    const sm_shape *updates = operand_shape(node, count + 1);
    indexed_dim dims[SM_MAX_RANK];
    find_indexed_dims(node, updates, dims);
    for (int d = 0; d < result_shape(node)->rank; d++)
        tie_operands(rule, count, d, same(result_factor(rule, node, d)));
    rule->reduction = sm_region_monoid(node->regions[0]);
    rule->first_is_addend = true;
    for (int d = 0; d < updates->rank; d++) {
        int factor = dims[d].operand_dim;
        if (factor < 0 && dims[d].indices_dim >= 0 && rule->reduction)
            factor = add_factor(rule, updates->dim[d], SM_REDUCED);
        sm_dim_rule dim = same(factor);
        int64_t start;
        if (factor < 0 && dims[d].window_dim >= 0 &&
            known_window_start(node, dims[d].window_dim, &start))
            dim = affine(dims[d].window_dim, 1, -start, 1);
        for (int i = 0; i < count; i++)
            rule->operands[count + 1 + i][d] = dim;
        if (dims[d].indices_dim >= 0)
            rule->operands[count][dims[d].indices_dim] = same(factor);
    }
}

/* Ties the operand's dimensions that have no factor yet to the result's next dimensions. */
static void free_factors(sm_rule *rule, const sm_node *node, int operand, sm_ints skip, int *next)
{
    for (int d = 0; d < operand_shape(node, operand)->rank; d++)
        if (rule->operands[operand][d].factor == SM_WHOLE && !sm_ints_has(skip, d))
            rule->operands[operand][d] = same(result_factor(rule, node, (*next)++));
}

static void dot_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints lhs = sm_attr_list(node, SM_ATTR_LHS_CONTRACTING);
    sm_ints rhs = sm_attr_list(node, SM_ATTR_RHS_CONTRACTING);
    for (int i = 0; i < lhs.count; i++)
        rule->operands[0][lhs.at[i]] = rule->operands[1][rhs.at[i]] =
            same(add_factor(rule, operand_shape(node, 0)->dim[lhs.at[i]], SM_REDUCED));
    /* A ragged contraction puts its groups first in the result. */
    sm_ints ragged = sm_attr_list(node, SM_ATTR_LHS_RAGGED);
    int next = ragged.count && sm_ints_has(lhs, ragged.at[0]);
    lhs = sm_attr_list(node, SM_ATTR_LHS_BATCH);
    rhs = sm_attr_list(node, SM_ATTR_RHS_BATCH);
    for (int i = 0; i < lhs.count; i++)
        rule->operands[0][lhs.at[i]] = rule->operands[1][rhs.at[i]] =
            same(result_factor(rule, node, next++));
    free_factors(rule, node, 0, (sm_ints){0}, &next);
    free_factors(rule, node, 1, sm_attr_list(node, SM_ATTR_RHS_GROUP), &next);
    rule->reduction = SM_SUM;
    rule->flops_per_step = 2;
}

/* The groups are a loop too, so experts can stay on their devices. Each row belongs to one group,
 * and is priced as if the groups were equal. */
static void ragged_dot_rule(sm_rule *rule, const sm_node *node)
{
    dot_rule(rule, node);
    const sm_shape *sizes = operand_shape(node, 2);
    int64_t groups = sizes->dim[sizes->rank - 1], ragged = sm_attr_int(node, SM_ATTR_LHS_RAGGED);
    if (sm_ints_has(sm_attr_list(node, SM_ATTR_LHS_BATCH), ragged) || groups == 0)
        return;
    if (sm_ints_has(sm_attr_list(node, SM_ATTR_LHS_CONTRACTING), ragged))
        result_factor(rule, node, 0);
    else
        rule->operands[1][sm_attr_int(node, SM_ATTR_RHS_GROUP)] =
            same(add_factor(rule, groups, SM_REDUCED));
    rule->flops_per_step /= (double)groups;
}

/* The codes and the step operands follow the weights, except where they repeat. */
static void quantised_dot_rule(sm_rule *rule, const sm_node *node)
{
    dot_rule(rule, node);
    int codes = (int)sm_attr_int(node, SM_ATTR_CODES_OPERAND);
    for (int d = 0; d < operand_shape(node, !codes)->rank; d++)
        rule->factors[rule->operands[!codes][d].factor].size = operand_shape(node, !codes)->dim[d];
    for (int d = 0; d < operand_shape(node, codes)->rank; d++) {
        sm_dim_rule weights = rule->operands[codes][d];
        for (int i = 0; i < node->operand_count; i++)
            if (i != !codes)
                rule->operands[i][d] =
                    operand_shape(node, i)->dim[d] > 1 ? weights : same(SM_WHOLE);
    }
}

static sm_dim_rule window(const sm_node *node, int i, int factor)
{
    sm_dim_rule dim = affine(factor, sm_attr_list(node, SM_ATTR_STRIDES).at[i],
                             -sm_attr_list(node, SM_ATTR_PAD_LOW).at[i],
                             sm_attr_list(node, SM_ATTR_BASE_DILATIONS).at[i]);
    dim.taps = sm_attr_list(node, SM_ATTR_WINDOW_SIZES).at[i];
    dim.dilation = sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[i];
    sm_ints reversal = sm_attr_list(node, SM_ATTR_WINDOW_REVERSAL);
    if (reversal.count && reversal.at[i]) {
        dim.offset += (dim.taps - 1) * dim.dilation;
        dim.dilation = -dim.dilation;
    }
    return dim;
}

/* A dimension of `extent` that is cut into as many groups as the factor is. */
static sm_dim_rule grouped(const sm_rule *rule, int factor, int64_t extent, int64_t groups)
{
    int64_t size = rule->factors[factor].size;
    sm_dim_rule dim = affine(factor, extent / groups, 0, size / groups);
    dim.reach = SM_GROUPS;
    return plainest(dim, extent, size);
}

static void convolution_rule(sm_rule *rule, const sm_node *node)
{
    const int64_t *in = sm_attr_list(node, SM_ATTR_INPUT_DIMS).at;
    const int64_t *kernel = sm_attr_list(node, SM_ATTR_KERNEL_DIMS).at;
    const int64_t *out = sm_attr_list(node, SM_ATTR_OUTPUT_DIMS).at;
    const int64_t *input_size = operand_shape(node, 0)->dim;
    const int64_t *kernel_size = operand_shape(node, 1)->dim;
    int64_t batch_groups = sm_attr_int(node, SM_ATTR_BATCH_GROUPS);
    int64_t feature_groups = sm_attr_int(node, SM_ATTR_FEATURE_GROUPS);
    int features = result_factor(rule, node, (int)out[1]);
    rule->reduction = SM_SUM;
    rule->flops_per_step = 2;
    rule->operands[1][kernel[0]] = same(features);
    if (batch_groups > 1) {
        rule->operands[0][in[0]] = grouped(rule, features, input_size[in[0]], batch_groups);
        rule->flops_per_step *= (double)result_shape(node)->dim[out[0]];
    } else {
        rule->operands[0][in[0]] = same(result_factor(rule, node, (int)out[0]));
    }
    if (feature_groups > 1) {
        rule->operands[0][in[1]] = grouped(rule, features, input_size[in[1]], feature_groups);
        rule->flops_per_step *= (double)kernel_size[kernel[1]];
    } else {
        rule->operands[0][in[1]] = rule->operands[1][kernel[1]] =
            same(add_factor(rule, input_size[in[1]], SM_REDUCED));
    }
    for (int i = 2; i < result_shape(node)->rank; i++) {
        sm_dim_rule dim = window(node, i - 2, result_factor(rule, node, (int)out[i]));
        dim.tap_factor = add_factor(rule, kernel_size[kernel[i]], SM_REDUCED);
        rule->operands[0][in[i]] = dim;
        rule->operands[1][kernel[i]] = same(dim.tap_factor);
    }
}

static void reduce_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints dims = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    const sm_shape *input = operand_shape(node, 0);
    rule->reduction = sm_region_monoid(node->regions[0]);
    rule->flops_per_step = node->regions[0]->nodes.count;
    for (int d = 0, kept = 0; d < input->rank; d++) {
        int factor = sm_ints_has(dims, d)
                         ? add_factor(rule, input->dim[d], rule->reduction ? SM_REDUCED : SM_STAGED)
                         : result_factor(rule, node, kept++);
        tie_operands(rule, node->result_count, d, same(factor));
    }
}

static void reduce_window_rule(sm_rule *rule, const sm_node *node)
{
    result_factors(rule, node);
    rule->flops_per_step = 1;
    for (int d = 0; d < result_shape(node)->rank; d++) {
        for (int i = 0; i < node->result_count; i++)
            tie_affine(rule, node, i, d, window(node, d, d));
        rule->flops_per_step *= (double)window(node, d, d).taps;
    }
}

static void select_and_scatter_rule(sm_rule *rule, const sm_node *node)
{
    result_factors(rule, node);
    rule->flops_per_step = 2;
    for (int d = 0; d < result_shape(node)->rank; d++) {
        sm_dim_rule dim = window(node, d, d);
        dim.windows = operand_shape(node, 1)->dim[d];
        dim.reach = SM_WINDOWS_OVER;
        tie_affine(rule, node, 1, d, dim);
        dim.reach = SM_WINDOWS_HULL;
        rule->operands[0][d] = rule->operands[1][d].reach == SM_SAME ? same(d) : dim;
    }
}

static void cumulative_rule(sm_rule *rule, const sm_node *node)
{
    for (int d = 0; d < result_shape(node)->rank; d++)
        rule->operands[0][d] = same(result_factor(rule, node, d));
    rule->factors[sm_attr_int(node, SM_ATTR_DIMENSION)].role = SM_STAGED;
    rule->flops_per_step = node->regions[0]->nodes.count;
}

/* The flops of comparing and moving each element about log2(length) times. */
static double sorting_flops(int64_t length)
{
    return (double)length * ceil(log2((double)length + 1));
}

static void sort_rule(sm_rule *rule, const sm_node *node)
{
    int64_t sorted = sm_attr_int(node, SM_ATTR_DIMENSION);
    int64_t run = sm_attr_int(node, SM_ATTR_SLICE_SIZES); /* of a plan's sort of each tile */
    for (int d = 0; d < result_shape(node)->rank; d++)
        if (d != sorted || run)
            tie_operands(rule, node->operand_count, d, same(result_factor(rule, node, d)));
    rule->flops_per_step =
        run ? sorting_flops(run) / (double)run : sorting_flops(result_shape(node)->dim[sorted]);
}

static void top_k_rule(sm_rule *rule, const sm_node *node)
{
    int last = result_shape(node)->rank - 1;
    batch_factors(rule, node, last);
    int factor = add_factor(rule, operand_shape(node, 0)->dim[last], SM_STAGED);
    rule->factors[factor].candidates = result_shape(node)->dim[last];
    tie_operands(rule, node->operand_count, last, same(factor));
    rule->flops_per_step = 1;
}

static void fft_rule(sm_rule *rule, const sm_node *node)
{
    sm_ints lengths = sm_attr_list(node, SM_ATTR_FFT_LENGTHS);
    int64_t points = 1;
    uint32_t transformed = 0;
    for (int i = 0; i < lengths.count; i++) {
        points *= lengths.at[i];
        transformed |= 1U << sm_fft_dimension(node, i);
    }
    for (int d = 0; d < result_shape(node)->rank; d++)
        if (!(transformed >> d & 1))
            rule->operands[0][d] = same(result_factor(rule, node, d));
    rule->flops_per_step = 5 * sorting_flops(points);
}

static void matrix_rule(sm_rule *rule, const sm_node *node)
{
    const sm_matrix_op op = sm_matrix_op_of(node);
    batch_factors(rule, node, op.batch_rank);
    if (op.kind && op.sides_dim >= 0) {
        const int last = node->operand_count - 1;
        rule->operands[last][op.sides_dim] = rule->results[op.sides_result][op.sides_dim] =
            same(add_factor(rule, operand_shape(node, last)->dim[op.sides_dim], SM_PARALLEL));
    }
    rule->flops_per_step = op.flops;
}

static void random_bits_rule(sm_rule *rule, const sm_node *node)
{
    const sm_shape *bits = &node->results[1]->shape;
    for (int d = 0; d < bits->rank; d++)
        rule->results[1][d] = same(add_factor(rule, bits->dim[d], SM_PARALLEL));
    rule->flops_per_step = 20;
}

/* The rows go where the data says, but parts of rows are independent. */
static void ragged_rows_rule(sm_rule *rule, const sm_node *node)
{
    for (int d = 1; d < result_shape(node)->rank; d++)
        tie_operands(rule, 2, d, same(result_factor(rule, node, d)));
}

/* Ties dimensions to the factors that a call's own sharding rule gives them. */
static void stated_rule(sm_rule *rule, const sm_node *node)
{
    const int64_t *name = sm_attr_list(node, SM_ATTR_DIMENSIONS).at;
    int factor_of[SM_MAX_FACTORS] = {0}; /* counted from 1 */
    rule->reduction = SM_SUM;
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        const int r = i - node->operand_count;
        const sm_shape *shape = r < 0 ? operand_shape(node, i) : &node->results[r]->shape;
        for (int d = 0; d < shape->rank; d++, name++) {
            if (*name < 0)
                continue;
            const bool summed = sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), *name);
            if (!factor_of[*name])
                factor_of[*name] =
                    1 + add_factor(rule, shape->dim[d], summed ? SM_REDUCED : SM_PARALLEL);
            (r < 0 ? rule->operands[i] : rule->results[r])[d] = same(factor_of[*name] - 1);
        }
    }
}

static void custom_call_rule(sm_rule *rule, const sm_node *node)
{
    if (sm_matrix_op_of(node).kind) {
        matrix_rule(rule, node);
        return;
    }
    if (sm_attr_present(node, SM_ATTR_DIMENSIONS))
        stated_rule(rule, node);
    else
        batch_factors(rule, node,
                      node->result_count ? (int)sm_attr_int(node, SM_ATTR_BATCH_RANK) : 0);
    rule->cost_unknown = true;
}

static void (*const rules[SM_OP_COUNT])(sm_rule *rule, const sm_node *node) = {
    [SM_OP_CONSTANT] = result_factors,
    [SM_OP_IOTA] = result_factors,
    [SM_OP_BROADCAST] = broadcast_rule,
    [SM_OP_TRANSPOSE] = transpose_rule,
    [SM_OP_REVERSE] = reverse_rule,
    [SM_OP_SLICE] = slice_rule,
    [SM_OP_PAD] = pad_rule,
    [SM_OP_CONCATENATE] = concatenate_rule,
    [SM_OP_REPACK] = repack_rule,
    [SM_OP_DYNAMIC_SLICE] = dynamic_slice_rule,
    [SM_OP_DYNAMIC_UPDATE] = dynamic_update_rule,
    [SM_OP_GATHER] = gather_rule,
    [SM_OP_SCATTER] = scatter_rule,
    [SM_OP_DOT] = dot_rule,
    [SM_OP_RAGGED_DOT] = ragged_dot_rule,
    [SM_OP_QUANTISED_DOT] = quantised_dot_rule,
    [SM_OP_CONVOLUTION] = convolution_rule,
    [SM_OP_REDUCE] = reduce_rule,
    [SM_OP_REDUCE_WINDOW] = reduce_window_rule,
    [SM_OP_CUMULATIVE] = cumulative_rule,
    [SM_OP_SELECT_AND_SCATTER] = select_and_scatter_rule,
    [SM_OP_SORT] = sort_rule,
    [SM_OP_TOP_K] = top_k_rule,
    [SM_OP_FFT] = fft_rule,
    [SM_OP_CHOLESKY] = matrix_rule,
    [SM_OP_TRIANGULAR_SOLVE] = matrix_rule,
    [SM_OP_RNG_BITS] = random_bits_rule,
    [SM_OP_CUSTOM_CALL] = custom_call_rule,
    [SM_OP_RAGGED_ALL_TO_ALL] = ragged_rows_rule,
    [SM_OP_RELOCATE] = repack_rule,
    [SM_OP_FUSION] = elementwise_rule,
};

static sm_dim_rule **whole_dims(sm_arena *arena, sm_value *const *values, int count)
{
    sm_dim_rule **dims = SM_NEW(arena, sm_dim_rule *, count);
    for (int i = 0; i < count; i++) {
        dims[i] = SM_NEW(arena, sm_dim_rule, values[i]->shape.rank);
        for (int d = 0; d < values[i]->shape.rank; d++)
            dims[i][d] = same(SM_WHOLE);
    }
    return dims;
}

const sm_rule *sm_rule_of(sm_arena *arena, const sm_node *node)
{
    void (*fill)(sm_rule *, const sm_node *) =
        sm_op_describe(node->op)->elementwise ? elementwise_rule : rules[node->op];
    if (!fill)
        return NULL;
    sm_factor factors[SM_MAX_FACTORS];
    sm_rule rule = {.factors = factors,
                    .operands = whole_dims(arena, node->operands, node->operand_count),
                    .results = whole_dims(arena, node->results, node->result_count)};
    fill(&rule, node);
    rule.factors = SM_COPY(arena, factors, rule.factor_count);
    return SM_COPY(arena, &rule, 1);
}

bool sm_shapes_result(const sm_node *node, int operand, int r)
{
    if (node->op == SM_OP_SORT)
        return operand == 0 || operand == r;
    const sm_matrix_op op = sm_matrix_op_of(node);
    if (op.kind == SM_MATRIX_SOLVE)
        return operand == 1;
    /* Of an SVD's results, only the vectors of the longer side are as large as the matrix. */
    const int largest = op.kind == SM_MATRIX_SVD ? 2 + (op.columns > op.rows) : 0;
    const bool is_long = sm_max(op.rows, op.columns) >= 4 * sm_min(op.rows, op.columns);
    const bool has_method = op.kind == SM_MATRIX_CHOLESKY || op.kind == SM_MATRIX_LU ||
                            (op.kind == SM_MATRIX_QR && is_long && op.rows > op.columns) ||
                            (op.kind == SM_MATRIX_SVD && is_long && op.mode == 'S');
    return has_method && operand == 0 && r == largest;
}
