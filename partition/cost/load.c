/* Counts a node's arithmetic and memory traffic from its tiles. */
#include "partition/cost/load.h"

#include <math.h>

#include "ir/matrix_op.h"
#include "partition/blockwise/blockwise.h"
#include "partition/memory/memory.h"
#include "partition/nests/factors.h"
#include "partition/routed/routed.h"
#include "partition/rules/rule.h"
#include "sharding/exchange.h"

bool sm_node_runs(const sm_plan *plan, const sm_node *node)
{
    if (sm_op_is_control(node->op) || plan->memory->is_needless[node->id])
        return false;
    if (!node->result_count)
        return true;
    sm_planned_buffer *const *buffer_of = plan->memory->buffer_of;
    const sm_planned_buffer *buffer = buffer_of[node->results[0]->id];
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

static double flops_by_rule(sm_arena *arena, const sm_node *node)
{
    const sm_rule *rule = sm_rule_of(arena, node);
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

static sm_arithmetic arithmetic_of(sm_op op)
{
    if (op == SM_OP_DIVIDE || op == SM_OP_REMAINDER || op == SM_OP_SQRT || op == SM_OP_RSQRT)
        return SM_IN_DIVISIONS;
    if (op == SM_OP_COMPARE || op == SM_OP_SELECT || op == SM_OP_CONVERT)
        return SM_IN_CHOICES;
    return sm_op_describe(op)->costly ? SM_IN_FUNCTIONS : SM_IN_VECTORS;
}

double sm_type_cost(const sm_node *node)
{
    sm_type type = node->operand_count ? node->operands[0]->shape.type : SM_F32;
    return (sm_type_size(sm_type_component(type)) == 8 ? 2 : 1) *
           (sm_type_kind(type) == SM_KIND_COMPLEX && node->op != SM_OP_FFT ? 4 : 1);
}

/* Counts an op within a fusion or a nest. */
static void count_member(const sm_node *op, sm_arithmetic kind, double elements, sm_load *load)
{
    load->flops_in[kind] += elements;
    load->surcharge_in[kind] += elements * (sm_type_cost(op) - 1);
}

/* A multiplication by a constant, which is done within the op that uses it. */
static bool only_scales(const sm_node *op)
{
    for (int i = 0; op->op == SM_OP_MULTIPLY && i < op->operand_count; i++)
        if (op->operands[i]->node && op->operands[i]->node->op == SM_OP_CONSTANT)
            return true;
    return false;
}

static void count_fusion(const sm_node *node, double elements, sm_load *load)
{
    const sm_region *function = node->regions[0];
    for (int n = 0; n < function->nodes.count; n++) {
        const sm_node *op = function->nodes.at[n];
        if (only_scales(op))
            load->flops += elements;
        else if (op->op != SM_OP_CONSTANT)
            count_member(op, arithmetic_of(op->op), elements, load);
    }
    for (int i = 0; i < node->result_count; i++)
        load->flops_in[SM_IN_REDUCTIONS] += sm_fusion_reduces(node, i) ? elements : 0;
}

static bool is_byte(sm_type type)
{
    return type == SM_S8 || type == SM_U8;
}

static sm_arithmetic product_kind(const sm_node *node)
{
    sm_type left = node->operands[0]->shape.type, right = node->operands[1]->shape.type;
    if (left == SM_BF16 && right == SM_BF16 && sm_has_default_precision(node))
        return SM_IN_NARROW_PRODUCTS;
    if (is_byte(left) && is_byte(right))
        return SM_IN_BYTE_PRODUCTS;
    return sm_max(sm_type_size(left), sm_type_size(right)) <= 2 ? SM_IN_HALF_PRODUCTS
                                                                : SM_IN_PRODUCTS;
}

static void count_product(sm_arena *arena, const sm_plan *plan, const sm_node *node, sm_load *load)
{
    double flops = flops_by_rule(arena, node);
    /* A convolution skips the holes of a dilated input. */
    sm_ints dilations = sm_attr_list(node, SM_ATTR_BASE_DILATIONS);
    for (int d = 0; d < dilations.count; d++)
        flops /= (double)dilations.at[d];
    sm_product_part part = sm_largest_product_part(plan, node, flops);
    load->method = sm_choose_product_method(node, &part);
    load->flops_in[load->method == SM_WINOGRAD_PRODUCT ? SM_IN_SMALL_FILTERS : product_kind(node)] =
        flops;
    if (load->method == SM_THIN_PRODUCT)
        return;
    load->packed_elements = (double)node->operands[0]->placement->largest +
                            (double)node->operands[1]->placement->largest;
    load->stored_elements = (double)node->results[0]->placement->largest;
}

/* A factorisation or a solve is mostly products of panels, at about a third of the peak, with some
 * scalar work for each element. The iterations that find singular values and eigenvalues are
 * scalar. */
static void count_matrix_op(sm_arena *arena, const sm_node *node, double elements, sm_load *load)
{
    const sm_matrix_kind kind = sm_matrix_op_of(node).kind;
    const double flops = flops_by_rule(arena, node);
    if (kind != SM_MATRIX_CHOLESKY && kind != SM_MATRIX_LU && kind != SM_MATRIX_SOLVE &&
        kind != SM_MATRIX_QR) {
        load->flops_in[SM_IN_SCALARS] = flops;
        return;
    }
    load->flops_in[SM_IN_PRODUCTS] = flops;
    load->surcharge_in[SM_IN_PRODUCTS] = 2 * flops;
    load->surcharge_in[SM_IN_SCALARS] = 2 * elements;
}

static void count_blockwise(const sm_node *node, sm_load *load)
{
    const sm_blockwise *op = node->blockwise;
    const double scores = sm_blockwise_extent(op, 0) * op->visible_share;
    for (int i = 0; i < op->products.count; i++) {
        const double depth = (double)op->products.at[i].depth;
        load->flops_in[product_kind(op->products.at[i].dot)] += 2 * scores * depth;
        load->packed_elements += scores * depth / op->height;
    }
    for (const sm_block_step *step = op->steps.at; step < op->steps.at + op->steps.count; step++)
        if (step->fusion && step->fusion->operands[0]->shape.rank == 2)
            count_fusion(step->fusion, scores, load);
}

static double count_look_ups(const sm_node *node)
{
    const sm_value *indices = node->operands[node->operand_count / 2];
    return (double)indices->placement->largest /
           fmax(sm_attr_list(node, SM_ATTR_INDEX_MAP).count, 1);
}

static void count_nest(const sm_node *nest, sm_load *load)
{
    for (int n = 0; n < nest->regions[0]->nodes.count; n++) {
        const sm_node *node = nest->regions[0]->nodes.at[n];
        const sm_nest_factors factors = sm_nest_factors_of(node);
        const double elements = sm_factor_elements(&factors, 0, factors.count);
        if (sm_op_describe(node->op)->elementwise)
            count_member(node, arithmetic_of(node->op), elements, load);
        else if (sm_is_table(node, 0))
            *(node->op == SM_OP_GATHER ? &load->look_ups : &load->updates) += count_look_ups(node);
        else if (node->op == SM_OP_REDUCE || sm_node_is_product(node))
            count_member(node, SM_IN_REDUCTIONS, elements, load);
        load->flops += sm_node_is_product(node) ? elements : 0;
        if (factors.count > factors.kept &&
            sm_attr_list(node, SM_ATTR_LOOPS).at[factors.count - 1] >= 0)
            load->rows = fmax(load->rows, sm_factor_elements(&factors, 0, factors.kept));
    }
}

static void count_arithmetic(sm_arena *arena, const sm_plan *plan, const sm_node *node,
                             sm_load *load)
{
    const sm_value *largest = sm_node_largest_value(node);
    if (!largest)
        return;
    double elements = (double)largest->placement->largest;
    if (node->op == SM_OP_BLOCKWISE)
        count_blockwise(node, load);
    else if (sm_node_is_product(node))
        count_product(arena, plan, node, load);
    switch (node->op) {
    case SM_OP_NEST:
        count_nest(node, load);
        break;
    case SM_OP_FUSION:
        count_fusion(node, elements, load);
        break;
    case SM_OP_REDUCE_WINDOW:
    case SM_OP_SELECT_AND_SCATTER:
    case SM_OP_SCATTER:
    case SM_OP_RNG_BITS:
        load->flops_in[SM_IN_VECTORS] = flops_by_rule(arena, node);
        break;
    case SM_OP_SORT:
    case SM_OP_FFT:
        load->flops_in[SM_IN_SCALARS] = flops_by_rule(arena, node);
        break;
    case SM_OP_CHOLESKY:
    case SM_OP_CUSTOM_CALL:
    case SM_OP_TRIANGULAR_SOLVE:
        count_matrix_op(arena, node, elements, load);
        break;
    case SM_OP_MERGE:
        load->flops_in[SM_IN_SCALARS] =
            elements * ceil(log2(sm_attr_list(node, SM_ATTR_SLICE_SIZES).count));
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
    if (node->op == SM_OP_GATHER || node->op == SM_OP_SCATTER)
        load->look_ups = count_look_ups(node);
    for (int kind = 0; kind < SM_ARITHMETIC_KINDS; kind++)
        load->flops += load->flops_in[kind];
}

/* Rows */

/* Whether the node splits rows into patches. A pad does not: its margins are masked. */
static bool cuts_rows(const sm_node *node)
{
    int last = node->results[0]->shape.rank - 1;
    if (node->op == SM_OP_CONCATENATE)
        return sm_attr_int(node, SM_ATTR_DIMENSION) == last;
    return node->op == SM_OP_EXCHANGE &&
           !sm_split_is_whole(node->operands[0]->placement->dim[last]) &&
           node->operands[0]->placement->dim[last] != node->results[0]->placement->dim[last];
}

static bool has_edges(const sm_storage *storage, const sm_value *value)
{
    for (; storage[value->id].kind == SM_PATCHES; value = value->node->operands[0])
        if (cuts_rows(value->node))
            return true;
    return false;
}

/* Whether a value's elements follow each other in memory, or are all the same one. */
static bool is_one_run(const sm_storage *storage, const sm_value *value)
{
    const sm_node *node = value->node;
    return storage[value->id].dense || !sm_is_borrowed(storage, value) ||
           (node->op == SM_OP_BROADCAST && node->operands[0]->placement->largest == 1);
}

static void count_rows(const sm_storage *storage, const sm_node *fusion, sm_load *load)
{
    const sm_placement *box = sm_node_largest_value(fusion)->placement;
    if (box->rank == 0 || box->largest == 0)
        return;
    double rows = (double)box->largest / (double)box->dim[box->rank - 1]->longest;
    int reduced = sm_attr_list(fusion, SM_ATTR_DIMENSIONS).count;
    load->rows = reduced > 0 && reduced < box->rank ? rows : 0;
    for (int i = 0; i < fusion->operand_count; i++) {
        load->rows = is_one_run(storage, fusion->operands[i]) ? load->rows : rows;
        load->edges += has_edges(storage, fusion->operands[i]) ? rows : 0;
    }
}

/* Memory traffic */

/* Whether the value is a view whose last dimension is not the last one in memory. */
static bool is_transposed(const sm_storage *storage, const sm_value *value)
{
    return !sm_is_last_in_memory(storage, value, value->shape.rank - 1);
}

static void touch(sm_arena *arena, const sm_value *value, double bytes, bool writes, sm_load *load)
{
    SM_PUSH(arena, load->touches, (sm_touch){value, bytes, writes});
    load->bytes += bytes;
}

/* Counts a read of a buffer, and returns how many of the bytes are new. Several views of one buffer
 * count as one pass over it. */
static double read_root(sm_arena *arena, const sm_storage *storage, const sm_value *root,
                        double wanted, sm_load *load)
{
    enum { LOOK_BACK = 32 };
    int i = load->touches.count - 1, oldest = (int)sm_max(i - LOOK_BACK, 0);
    while (i >= oldest && load->touches.at[i].value != root)
        i--;
    if (i < oldest) {
        i = load->touches.count;
        touch(arena, root, 0, false, load);
    }
    double fresh = fmin(wanted, (double)storage[root->id].bytes - load->touches.at[i].bytes);
    load->touches.at[i].bytes += fresh;
    load->bytes += fresh;
    return fresh;
}

/* The bytes that an operand reads again after another view of the same memory has. A broadcast
 * rereads so soon that it is free. */
static double reread_bytes(const sm_storage *storage, const sm_value *operand, double fresh)
{
    const sm_values *roots = &storage[operand->id].roots;
    double held = 0, wanted = sm_tile_bytes(operand);
    for (int r = 0; r < roots->count; r++)
        held += (double)storage[roots->at[r]->id].bytes;
    return held > wanted / 2 ? fmin(held, wanted) - fresh : 0;
}

/* The bytes of an operand that a node reads. Of a table, a nest reads only its windows. */
static double bytes_read(const sm_node *node, int operand)
{
    const double all = sm_tile_bytes(node->operands[operand]);
    if (node->op != SM_OP_NEST)
        return all;
    const sm_region *nest = node->regions[0];
    double windows = 0;
    for (int n = 0; n < nest->nodes.count; n++) {
        const sm_node *user = nest->nodes.at[n];
        for (int i = 0; i < user->operand_count; i++) {
            if (user->operands[i] != nest->parameters.at[operand])
                continue;
            if (!sm_is_table(user, i))
                return all;
            windows +=
                sm_tile_bytes(user->op == SM_OP_GATHER ? user->results[0] : user->operands[2]);
        }
    }
    return fmin(windows, all);
}

/* The bytes of a result that a node writes. A nest may scatter into its operand's memory. */
static double bytes_written(const sm_memory_plan *memory, const sm_node *node, int result)
{
    const int id = node->results[result]->id;
    const sm_node *source =
        node->op == SM_OP_NEST ? node->regions[0]->results.at[result]->node : NULL;
    if (source && source->op == SM_OP_SCATTER && !source->operands[0]->node) {
        const int table = source->operands[0]->index;
        if (memory->buffer_of[node->operands[table]->id] == memory->buffer_of[id])
            return bytes_read(node, table);
    }
    return (double)memory->storage[id].bytes;
}

static void count_reads(sm_arena *arena, const sm_storage *storage, const sm_node *node, int first,
                        sm_load *load)
{
    bool packs = sm_node_is_product(node);
    for (int i = first; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        const sm_values *roots = &storage[operand->id].roots;
        double wanted = bytes_read(node, i), fresh = 0;
        for (int r = 0; r < roots->count; r++)
            fresh += read_root(arena, storage, roots->at[r], wanted - fresh, load);
        load->transposed_bytes += !packs && is_transposed(storage, operand) ? fresh : 0;
        if (node->op == SM_OP_FUSION)
            load->reread_bytes += reread_bytes(storage, operand, fresh);
    }
}

/* The value whose memory holds most of this one. */
static const sm_value *main_root(const sm_storage *storage, const sm_value *value)
{
    const sm_values *roots = &storage[value->id].roots;
    return roots->count ? roots->at[0] : value;
}

/* Counts an op's reads and writes. An op that updates part of a tensor in place, or looks up part
 * of one, touches only that part. */
static void count_bytes(sm_arena *arena, const sm_memory_plan *memory, const sm_node *node,
                        sm_load *load)
{
    const sm_storage *storage = memory->storage;
    bool updates =
        (node->op == SM_OP_DYNAMIC_UPDATE || node->op == SM_OP_SCATTER) &&
        memory->buffer_of[node->results[0]->id] == memory->buffer_of[node->operands[0]->id];
    bool looks_up = node->op == SM_OP_GATHER || node->op == SM_OP_DYNAMIC_SLICE;
    count_reads(arena, storage, node, updates || looks_up, load);
    if (looks_up)
        touch(arena, main_root(storage, node->operands[0]),
              (double)storage[node->results[0]->id].bytes, false, load);
    if (updates)
        touch(arena, node->results[0], load->bytes, true, load);
    for (int i = 0; !updates && i < node->result_count; i++)
        touch(arena, node->results[i], bytes_written(memory, node, i), true, load);
}

/* An exchange reads what it sends, writes what it receives, and copies the part that stays on the
 * device, unless its users can read that where it is. */
static void count_exchange(sm_arena *arena, const sm_plan *plan, const sm_node *node, sm_load *load)
{
    const sm_storage *storage = plan->memory->storage;
    const sm_value *operand = node->operands[0], *result = node->results[0];
    const sm_traffic *traffic = traffic_of(plan, node);
    double missing =
        (double)sm_exchange_most_missing(plan->devices, operand->placement, result->placement) *
        sm_type_size(result->shape.type);
    double all = sm_tile_bytes(result), kept = fmax(all - missing, 0);
    if (traffic->pattern == SM_PATTERN_ALL_REDUCE)
        kept = all / traffic->group_size;
    double received = all - kept;
    if (storage[result->id].kind == SM_PATCHES || storage[result->id].frame)
        kept = 0;
    double read = fmin(kept + (double)traffic->most_bytes, sm_tile_bytes(operand));
    touch(arena, main_root(storage, operand), read, false, load);
    touch(arena, result, kept + received, true, load);
    load->bytes_sent = traffic->most_bytes;
    load->crossing_bytes = load->bytes_sent ? fmax(load->bytes - 2 * kept, 0) : 0;
    load->transposed_bytes = is_transposed(storage, operand) ? read : 0;
    const sm_placement *tile = operand->placement;
    if (tile->rank && tile->largest && cuts_rows(node))
        load->edges = (double)tile->largest / (double)tile->dim[tile->rank - 1]->longest;
}

/* A routed op is taken to have evenly spread routes. It packs and unpacks what it moves. */
static void count_routed(sm_arena *arena, const sm_plan *plan, const sm_node *node, sm_load *load)
{
    const sm_value *result = node->results[0];
    const sm_value *moved = sm_is_routed_look_up(node)       ? sm_routed_windows(node)
                            : node->op == SM_OP_ROUTED_SLICE ? result
                                                             : node->operands[1];
    const sm_value *source = moved == result ? node->operands[0] : moved;
    touch(arena, main_root(plan->memory->storage, source), sm_tile_bytes(moved), false, load);
    const bool copies_table = moved != result && plan->memory->buffer_of[result->id] !=
                                                     plan->memory->buffer_of[node->operands[0]->id];
    if (copies_table)
        read_root(arena, plan->memory->storage, main_root(plan->memory->storage, node->operands[0]),
                  sm_tile_bytes(result), load);
    touch(arena, result, sm_tile_bytes(copies_table ? result : moved), true, load);
    load->bytes_sent = sm_attr_int(node, SM_ATTR_USUAL_BYTES);
    if (sm_is_routed_look_up(node))
        load->look_ups = (double)sm_routed_steps_of(node).positions;
}

sm_load sm_node_load(sm_arena *arena, const sm_plan *plan, const sm_node *node)
{
    sm_load load = {0};
    if (!sm_node_runs(plan, node) || node->cluster)
        return load;
    if (sm_node_is_exchange(node)) {
        count_exchange(arena, plan, node, &load);
        return load;
    }
    if (sm_node_is_routed(node)) {
        count_routed(arena, plan, node, &load);
        return load;
    }
    count_arithmetic(arena, plan, node, &load);
    count_bytes(arena, plan->memory, node, &load);
    if (node->op == SM_OP_FUSION)
        count_rows(plan->memory->storage, node, &load);
    return load;
}
