/* Counts a node's arithmetic and memory traffic from its tiles. */
#include "partition/load.h"

#include <math.h>

#include "partition/memory.h"
#include "partition/rule.h"
#include "sharding/exchange.h"

bool sm_node_runs(const sm_plan *plan, const sm_node *node)
{
    if (sm_op_is_control(node->op))
        return false;
    if (!node->result_count)
        return true;
    sm_buffer *const *buffer_of = plan->memory->buffer_of;
    const sm_buffer *buffer = buffer_of[node->results[0]->id];
    return buffer && (node->op != SM_OP_COPY || buffer != buffer_of[node->operands[0]->id]);
}

const sm_value *sm_node_largest_value(const sm_node *node)
{
    const sm_value *largest = NULL;
    for (int i = 0; i < node->result_count + node->operand_count; i++) {
        const sm_value *value =
            i < node->result_count ? node->results[i] : node->operands[i - node->result_count];
        if (!largest || value->placement->largest > largest->placement->largest)
            largest = value;
    }
    return largest;
}

static const sm_traffic *traffic_of(const sm_plan *plan, const sm_node *node)
{
    return sm_exchange_traffic(plan->devices, node->operands[0]->placement,
                               node->results[0]->placement, node->results[0]->shape.type);
}

const char *sm_node_kind(const sm_plan *plan, const sm_node *node)
{
    return sm_node_is_exchange(node) ? sm_pattern_name(traffic_of(plan, node)->pattern)
                                     : sm_op_name(node->op);
}

/* Arithmetic */

static void shorten_factors(double *lengths, const sm_dim_rule *dims, const sm_value *value)
{
    for (int d = 0; d < value->shape.rank; d++)
        if (dims[d].factor != SM_WHOLE && dims[d].reach == SM_SAME)
            lengths[dims[d].factor] =
                fmin(lengths[dims[d].factor], (double)value->placement->dim[d]->longest);
}

static double flops_by_rule(sm_arena *scratch, const sm_node *node)
{
    const sm_rule *rule = sm_rule_of(scratch, node);
    double lengths[SM_MAX_FACTORS], flops = rule->flops_per_step;
    for (int f = 0; f < rule->factor_count; f++)
        lengths[f] = (double)rule->factors[f].size;
    for (int i = 0; i < node->operand_count; i++)
        shorten_factors(lengths, rule->operands[i], node->operands[i]);
    for (int i = 0; i < node->result_count; i++)
        shorten_factors(lengths, rule->results[i], node->results[i]);
    for (int f = 0; f < rule->factor_count; f++)
        flops *= lengths[f];
    return flops;
}

static bool is_function(sm_op op)
{
    static const bool functions[SM_OP_COUNT] = {
        [SM_OP_ACOS] = true,  [SM_OP_ACOSH] = true,   [SM_OP_ASIN] = true,
        [SM_OP_ASINH] = true, [SM_OP_ATAN2] = true,   [SM_OP_ATANH] = true,
        [SM_OP_CBRT] = true,  [SM_OP_COS] = true,     [SM_OP_COSH] = true,
        [SM_OP_ERF] = true,   [SM_OP_EXP] = true,     [SM_OP_EXP2] = true,
        [SM_OP_EXPM1] = true, [SM_OP_LOG] = true,     [SM_OP_LOG1P] = true,
        [SM_OP_LOG2] = true,  [SM_OP_DIGAMMA] = true, [SM_OP_LGAMMA] = true,
        [SM_OP_POWER] = true, [SM_OP_SIN] = true,     [SM_OP_SINH] = true,
        [SM_OP_TAN] = true,   [SM_OP_TANH] = true,    [SM_OP_LOGISTIC] = true};
    return functions[op];
}

static void count_fusion(const sm_node *node, double elements, sm_load *load)
{
    const sm_region *function = node->regions[0];
    for (int n = 0; n < function->nodes.count; n++) {
        sm_op op = function->nodes.at[n]->op;
        if (op != SM_OP_CONSTANT)
            load->flops_in[is_function(op) ? SM_IN_FUNCTIONS : SM_IN_VECTORS] += elements;
    }
    for (int i = 0; i < node->result_count; i++)
        load->flops_in[SM_IN_VECTORS] += sm_fusion_reduces(node, i) ? elements : 0;
}

static bool is_pair_of(const sm_node *node, sm_attr_key key, int64_t value)
{
    sm_ints list = sm_attr_list(node, key);
    return list.count == 2 && list.at[0] == value && list.at[1] == value;
}

static sm_arithmetic product_kind(const sm_node *node)
{
    if (is_pair_of(node, SM_ATTR_WINDOW_SIZES, 3) && is_pair_of(node, SM_ATTR_STRIDES, 1) &&
        is_pair_of(node, SM_ATTR_BASE_DILATIONS, 1) &&
        is_pair_of(node, SM_ATTR_WINDOW_DILATIONS, 1))
        return SM_IN_SMALL_FILTERS;
    return sm_type_size(node->operands[0]->shape.type) <= 2 ? SM_IN_NARROW_PRODUCTS
                                                            : SM_IN_PRODUCTS;
}

static void count_arithmetic(sm_arena *scratch, const sm_node *node, sm_load *load)
{
    const sm_value *largest = sm_node_largest_value(node);
    if (!largest)
        return;
    double elements = (double)largest->placement->largest;
    switch (node->op) {
    case SM_OP_FUSION:
        count_fusion(node, elements, load);
        break;
    case SM_OP_DOT:
    case SM_OP_RAGGED_DOT:
    case SM_OP_CONVOLUTION:
        load->flops_in[product_kind(node)] = flops_by_rule(scratch, node);
        break;
    case SM_OP_REDUCE_WINDOW:
    case SM_OP_SELECT_AND_SCATTER:
    case SM_OP_SCATTER:
    case SM_OP_RNG_BITS:
        load->flops_in[SM_IN_VECTORS] = flops_by_rule(scratch, node);
        break;
    case SM_OP_SORT:
    case SM_OP_FFT:
    case SM_OP_CHOLESKY:
    case SM_OP_TRIANGULAR_SOLVE:
        load->flops_in[SM_IN_SCALARS] = flops_by_rule(scratch, node);
        break;
    case SM_OP_REDUCE:
    case SM_OP_REDUCE_TILE:
    case SM_OP_CUMULATIVE:
    case SM_OP_TOP_K:
        load->flops_in[SM_IN_VECTORS] = elements;
        break;
    default:
        break;
    }
    for (int kind = 0; kind < SM_ARITHMETIC_KINDS; kind++)
        load->flops += load->flops_in[kind];
}

/* Memory traffic */

/* Whether the value is a view whose last dimension is not the last one in memory. */
static bool is_transposed(const sm_storage *storage, const sm_value *value)
{
    int last = value->shape.rank - 1;
    for (; value->node && storage[value->id].kind == SM_VIEW; value = value->node->operands[0]) {
        if (value->node->op == SM_OP_TRANSPOSE)
            last = (int)sm_attr_list(value->node, SM_ATTR_DIMENSIONS).at[last];
        else if (value->node->operands[0]->shape.rank != value->shape.rank)
            break;
    }
    return last != value->shape.rank - 1;
}

/* Several views of one buffer, as in a stencil, pass over it once. */
static void count_reads(sm_arena *scratch, const sm_storage *storage, const sm_node *node,
                        int first, sm_load *load)
{
    sm_map unread = {.arena = scratch};
    bool packs = node->op == SM_OP_DOT || node->op == SM_OP_CONVOLUTION;
    for (int i = first; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        const sm_values *roots = &storage[operand->id].roots;
        double wanted = sm_tile_bytes(operand), read = 0;
        for (int r = 0; r < roots->count; r++) {
            const sm_value *root = roots->at[r];
            double whole = (double)storage[root->id].bytes, *left = &whole;
            if (node->operand_count > 1) {
                void **slot = sm_map_slot(&unread, &root->id, sizeof root->id);
                left = *slot = *slot ? *slot : SM_COPY(scratch, &whole, 1);
            }
            double part = fmin(wanted - read, *left);
            *left -= part;
            read += part;
            load->input_bytes += !root->node && !root->region->owner ? part : 0;
        }
        load->bytes += read;
        load->transposed_bytes += !packs && is_transposed(storage, operand) ? read : 0;
    }
}

/* An op that works in place on part of a tensor, or looks up part of one, touches only that. */
static void count_bytes(sm_arena *scratch, const sm_memory_plan *memory, const sm_node *node,
                        sm_load *load)
{
    bool updates =
        (node->op == SM_OP_DYNAMIC_UPDATE || node->op == SM_OP_SCATTER) &&
        memory->buffer_of[node->results[0]->id] == memory->buffer_of[node->operands[0]->id];
    bool looks_up = node->op == SM_OP_GATHER || node->op == SM_OP_DYNAMIC_SLICE;
    double written = 0;
    for (int i = 0; i < node->result_count; i++)
        written += (double)memory->storage[node->results[i]->id].bytes;
    count_reads(scratch, memory->storage, node, updates || looks_up, load);
    load->written_bytes = updates ? load->bytes : written;
    load->bytes += load->written_bytes + (looks_up ? written : 0);
}

/* What crosses a link is priced there. This is the rest: the part that stays on the device. */
static void count_exchange(const sm_plan *plan, const sm_node *node, sm_load *load)
{
    const sm_value *operand = node->operands[0], *result = node->results[0];
    const sm_traffic *traffic = traffic_of(plan, node);
    load->bytes_sent = traffic->most_bytes;
    if (plan->memory->storage[result->id].kind == SM_PATCHES)
        return;
    double missing =
        (double)sm_exchange_most_missing(plan->devices, operand->placement, result->placement);
    double kept = sm_tile_bytes(result) - missing * sm_type_size(result->shape.type);
    load->bytes =
        2 * (traffic->pattern == SM_PATTERN_ALL_REDUCE ? kept / traffic->group_size : kept);
    if (is_transposed(plan->memory->storage, operand)) {
        load->transposed_bytes = sm_tile_bytes(operand);
        load->bytes = fmax(load->bytes, 2 * load->transposed_bytes);
    }
    load->written_bytes = load->bytes / 2;
}

sm_load sm_node_load(sm_arena *scratch, const sm_plan *plan, const sm_node *node)
{
    sm_load load = {0};
    if (!sm_node_runs(plan, node) || node->cluster)
        return load;
    if (sm_node_is_exchange(node)) {
        count_exchange(plan, node, &load);
        return load;
    }
    count_arithmetic(scratch, node, &load);
    count_bytes(scratch, plan->memory, node, &load);
    return load;
}
