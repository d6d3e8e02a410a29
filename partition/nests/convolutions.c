/* A nest reads a convolution's input from memory, at the sum of a position and a tap. */
#include "partition/nests/convolutions.h"

#include <assert.h>

#include "ir/emit.h"

/* Positions in the lists INPUT_DIMS and OUTPUT_DIMS, and in KERNEL_DIMS. */
enum { BATCH, FEATURE, FIRST_SPATIAL };
enum { FILTER_OUTPUTS, FILTER_INPUTS };

enum { FEW_FEATURES = 4 };

static const sm_split *split_of(const sm_node *node, sm_attr_key dimensions, int role)
{
    const sm_value *value = dimensions == SM_ATTR_OUTPUT_DIMS
                                ? node->results[0]
                                : node->operands[dimensions == SM_ATTR_KERNEL_DIMS];
    return value->placement->dim[sm_attr_list(node, dimensions).at[role]];
}

/* The role of the input's dimension that has a plane for each output feature, or -1. */
static int grouped_role(const sm_node *node)
{
    return sm_attr_int(node, SM_ATTR_FEATURE_GROUPS) > 1 ? FEATURE
           : sm_attr_int(node, SM_ATTR_BATCH_GROUPS) > 1 ? BATCH
                                                         : -1;
}

/* Whether the last dimension that is longer than 1 is spatial. */
static bool has_rows(const sm_node *node)
{
    const sm_shape *input = &node->operands[0]->shape;
    int last = input->rank - 1;
    while (last > 0 && input->dim[last] == 1)
        last--;
    return sm_ints_find(sm_attr_list(node, SM_ATTR_INPUT_DIMS), last) >= FIRST_SPATIAL;
}

bool sm_convolves_planes(const sm_node *node)
{
    const sm_type type = node->results[0]->shape.type;
    if (node->op != SM_OP_CONVOLUTION || node->operands[0]->shape.type != type ||
        node->operands[1]->shape.type != type || sm_type_kind(type) != SM_KIND_REAL ||
        sm_ints_has(sm_attr_list(node, SM_ATTR_WINDOW_REVERSAL), 1) || !has_rows(node))
        return false;
    for (int role = FIRST_SPATIAL; role < node->results[0]->shape.rank; role++)
        if (split_of(node, SM_ATTR_OUTPUT_DIMS, role)->axis &&
            split_of(node, SM_ATTR_KERNEL_DIMS, role)->axis)
            return false;
    const int64_t outputs = split_of(node, SM_ATTR_OUTPUT_DIMS, FEATURE)->extent;
    const int role = grouped_role(node);
    if (role < 0)
        return outputs * split_of(node, SM_ATTR_INPUT_DIMS, FEATURE)->extent <= FEW_FEATURES;
    return split_of(node, SM_ATTR_INPUT_DIMS, role)->extent == outputs &&
           sm_attr_int(node, role == BATCH ? SM_ATTR_BATCH_GROUPS : SM_ATTR_FEATURE_GROUPS) ==
               outputs;
}

bool sm_convolution_pads(const sm_node *node)
{
    for (int i = 0; i < sm_attr_list(node, SM_ATTR_WINDOW_SIZES).count; i++)
        if (sm_attr_list(node, SM_ATTR_PAD_LOW).at[i] ||
            sm_attr_list(node, SM_ATTR_PAD_HIGH).at[i] ||
            sm_attr_list(node, SM_ATTR_BASE_DILATIONS).at[i] != 1)
            return true;
    return false;
}

int sm_convolution_factor(const sm_node *node, int operand, int dim)
{
    const sm_ints results = sm_attr_list(node, SM_ATTR_OUTPUT_DIMS);
    const int role =
        sm_ints_find(sm_attr_list(node, operand ? SM_ATTR_KERNEL_DIMS : SM_ATTR_INPUT_DIMS), dim);
    if (operand ? role == FILTER_OUTPUTS : role == grouped_role(node))
        return (int)results.at[FEATURE];
    if (operand || role == FEATURE)
        return results.count + role - FILTER_INPUTS;
    return role == BATCH ? (int)results.at[BATCH] : SM_LOOKED_UP;
}

void sm_add_convolution_factors(const sm_node *node, sm_nest_factors *factors)
{
    const sm_ints results = sm_attr_list(node, SM_ATTR_OUTPUT_DIMS);
    double taps = 1, positions = 1;
    for (int role = FILTER_INPUTS; role < results.count; role++)
        factors->split[factors->count++] = split_of(node, SM_ATTR_KERNEL_DIMS, role);
    for (int role = FIRST_SPATIAL; role < results.count; role++) {
        taps *= (double)split_of(node, SM_ATTR_KERNEL_DIMS, role)->longest;
        positions *= (double)split_of(node, SM_ATTR_OUTPUT_DIMS, role)->longest;
    }
    int64_t copies = 1;
    for (int role = results.count - 1; role >= FIRST_SPATIAL; role--) {
        const int64_t f = taps <= positions
                              ? sm_convolution_factor(
                                    node, 1, (int)sm_attr_list(node, SM_ATTR_KERNEL_DIMS).at[role])
                              : results.at[role];
        assert(f >= 0);
        if (!factors->split[f]->axis &&
            factors->split[f]->longest <= SM_LONGEST_UNROLLED / copies) {
            copies *= sm_max(factors->split[f]->longest, 1);
            factors->unrolled |= 1u << f;
        }
    }
}

/* What each device's windows cover of a padded dimension. */
static const sm_split *covered_split(sm_devices *devices, sm_arena *arena, const sm_node *node,
                                     int role, int64_t extent)
{
    const sm_split *positions = split_of(node, SM_ATTR_OUTPUT_DIMS, role);
    const sm_split *taps = split_of(node, SM_ATTR_KERNEL_DIMS, role);
    const sm_axis *axis = positions->axis ? positions->axis : taps->axis;
    const int64_t stride = sm_attr_list(node, SM_ATTR_STRIDES).at[role - FIRST_SPATIAL];
    const int64_t dilation = sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[role - FIRST_SPATIAL];
    sm_span *spans = SM_NEW(arena, sm_span, sm_axis_size(axis));
    for (int i = 0; i < sm_axis_size(axis); i++) {
        const sm_span at = positions->spans[positions->axis ? i : 0],
                      tap = taps->spans[taps->axis ? i : 0];
        spans[i] = (sm_span){at.start * stride + tap.start * dilation,
                             (at.stop - 1) * stride + (tap.stop - 1) * dilation + 1};
    }
    return sm_split_from(devices, axis, extent, spans);
}

static void remove_padding(sm_arena *arena, sm_node *node)
{
    sm_attr *attrs = SM_COPY(arena, node->attrs, node->attr_count);
    for (sm_attr *attr = attrs; attr < attrs + node->attr_count; attr++) {
        if (attr->key != SM_ATTR_PAD_LOW && attr->key != SM_ATTR_PAD_HIGH &&
            attr->key != SM_ATTR_BASE_DILATIONS)
            continue;
        int64_t *plain = SM_NEW(arena, int64_t, attr->value.count);
        for (int i = 0; i < attr->value.count; i++)
            plain[i] = attr->key == SM_ATTR_BASE_DILATIONS;
        attr->value.at = plain;
    }
    node->attrs = attrs;
}

void sm_split_off_padding(sm_devices *devices, sm_graph *plan, sm_node *node)
{
    sm_value *input = node->operands[0];
    sm_shape shape = input->shape;
    sm_placement placement = *input->placement;
    int64_t low[SM_MAX_RANK] = {0}, high[SM_MAX_RANK] = {0}, holes[SM_MAX_RANK] = {0};
    for (int role = FIRST_SPATIAL; role < shape.rank; role++) {
        const int64_t d = sm_attr_list(node, SM_ATTR_INPUT_DIMS).at[role], i = role - FIRST_SPATIAL;
        low[d] = sm_attr_list(node, SM_ATTR_PAD_LOW).at[i];
        high[d] = sm_attr_list(node, SM_ATTR_PAD_HIGH).at[i];
        holes[d] = sm_attr_list(node, SM_ATTR_BASE_DILATIONS).at[i] - 1;
        shape.dim[d] += low[d] + high[d] + holes[d] * (shape.dim[d] - 1);
        placement.dim[d] = covered_split(devices, plan->arena, node, role, shape.dim[d]);
    }
    const sm_shape scalar = {.type = shape.type};
    sm_value *zero = sm_emit_splat(&(sm_emitter){plan, node->parent, node->origin}, &scalar, 0);
    zero->placement = sm_placement_whole(devices, &scalar, NULL);
    const sm_attr attrs[] = {{SM_ATTR_PAD_LOW, {low, shape.rank}},
                             {SM_ATTR_PAD_HIGH, {high, shape.rank}},
                             {SM_ATTR_PAD_INTERIOR, {holes, shape.rank}}};
    const sm_node pad = {.op = SM_OP_PAD,
                         .origin = node->origin,
                         .operands = (sm_value *[]){input, zero},
                         .operand_count = 2,
                         .result_count = 1,
                         .attrs = attrs,
                         .attr_count = SM_COUNT(attrs)};
    node->operands[0] = sm_region_append(plan, node->parent, &pad, &shape)->results[0];
    node->operands[0]->placement = sm_placement_intern(devices, &placement);
    remove_padding(plan->arena, node);
}
