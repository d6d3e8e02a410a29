/* Finds the loops along which a node is cut into bands: its leading loops, as long as each band
 * then reads only its own part. */
#include "partition/schedule/band_loops.h"

#include "partition/cost/load.h"
#include "partition/nests/node.h"
#include "partition/rules/rule.h"

enum {
    BANDS_IN_CACHE = 4, /* bands of one tensor that fit in the L2 cache */
    MAX_BANDS = 1024,
    /* A convolution packs its filter again for each band, so a band has at least one position for
     * this many bytes of the cache. */
    CACHE_PER_POSITION = 256
};

/* The number of a node's values, which value_of indexes with operands first and then results. */
static int value_count(const sm_node *node)
{
    return node->operand_count + node->result_count;
}

static const sm_value *value_of(const sm_node *node, int index)
{
    return index < node->operand_count ? node->operands[index]
                                       : node->results[index - node->operand_count];
}

static void find_elementwise_loops(const sm_node *node, sm_band_loops *loops)
{
    loops->lead = value_of(node, node->op == SM_OP_COPY);
    sm_ints reduced = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    while (loops->count < loops->lead->shape.rank && !sm_ints_has(reduced, loops->count))
        loops->count++;
    for (int s = 0; s < value_count(node); s++)
        loops->bytes = sm_max(loops->bytes, loops->lead->placement->largest *
                                                sm_type_size(value_of(node, s)->shape.type));
}

/* Adds the loop over the result's next dimension, if every tensor that follows that loop does so
 * index by index. */
static bool add_ruled_loop(const sm_node *node, const sm_rule *rule, sm_band_loops *loops)
{
    int loop = loops->count, factor = rule->results[0][loop].factor;
    if (factor == SM_WHOLE)
        return false;
    for (int s = 0; s < value_count(node); s++) {
        bool is_operand = s < node->operand_count;
        const sm_dim_rule *dims =
            is_operand ? rule->operands[s] : rule->results[s - node->operand_count];
        loops->dim[s][loop] = -1;
        for (int d = 0; d < value_of(node, s)->shape.rank; d++) {
            if (dims[d].factor == factor && dims[d].reach != SM_SAME)
                return false;
            if (dims[d].factor == factor)
                loops->dim[s][loop] = d;
        }
        /* Each band would read all of a tensor that lacks the loop, which is cheap only for a
         * filter or an initial value. */
        if (loops->dim[s][loop] < 0 && (s == 0 || node->op == SM_OP_DOT))
            return false;
    }
    loops->count++;
    return true;
}

static void find_ruled_loops(sm_arena *arena, const sm_node *node, sm_band_loops *loops)
{
    const sm_rule *rule = sm_rule_of(arena, node);
    loops->lead = node->results[0];
    loops->dim = SM_NEW(arena, sm_loop_dims, value_count(node));
    while (loops->count < loops->lead->shape.rank && add_ruled_loop(node, rule, loops))
        continue;
    for (int s = 0; loops->count && s < value_count(node); s++)
        if (loops->dim[s][0] >= 0)
            loops->bytes = sm_max(loops->bytes, (int64_t)sm_tile_bytes(value_of(node, s)));
}

static bool is_repeated(const sm_value *value)
{
    return value->node && value->node->op == SM_OP_BROADCAST;
}

/* Adds the loop over the first result's next dimension, if its parts are independent. */
static bool add_nest_loop(const sm_node *nest, sm_band_loops *loops)
{
    const int at = loops->count;
    const int64_t loop = sm_nest_loops_of(nest, nest->operand_count).at[at];
    if (loop < 0 ? loops->lead->shape.dim[at] > 1 : sm_nest_reduces_over(nest, loop))
        return false;
    for (int s = 0; s < value_count(nest); s++) {
        loops->dim[s][at] = loop < 0 ? -1 : sm_ints_find(sm_nest_loops_of(nest, s), loop);
        if (loop >= 0 && loops->dim[s][at] < 0 && s >= nest->operand_count)
            return false;
    }
    for (int s = 0; s < value_count(nest); s++)
        if (loops->dim[s][at] >= 0 && !is_repeated(value_of(nest, s)))
            loops->bytes = sm_max(loops->bytes, (int64_t)sm_tile_bytes(value_of(nest, s)));
    loops->count++;
    return true;
}

static void find_nest_loops(sm_arena *arena, const sm_node *nest, sm_band_loops *loops)
{
    loops->lead = nest->results[0];
    loops->dim = SM_NEW(arena, sm_loop_dims, value_count(nest));
    while (loops->count < loops->lead->shape.rank && add_nest_loop(nest, loops))
        continue;
}

static int64_t most_convolution_bands(const sm_node *node, int64_t l2_bytes)
{
    const sm_placement *result = node->results[0]->placement;
    int64_t features = result->dim[sm_attr_list(node, SM_ATTR_OUTPUT_DIMS).at[1]]->longest;
    return result->largest / sm_max(features, 1) / sm_max(l2_bytes / CACHE_PER_POSITION, 1);
}

sm_band_loops sm_find_band_loops(sm_arena *arena, const sm_node *node, int64_t l2_bytes)
{
    sm_band_loops loops = {0};
    if (node->op == SM_OP_FUSION || node->op == SM_OP_COPY)
        find_elementwise_loops(node, &loops);
    else if (node->op == SM_OP_NEST && sm_nest_is_shift_invariant(node))
        find_nest_loops(arena, node, &loops);
    else if (node->op == SM_OP_DOT || node->op == SM_OP_CONVOLUTION || node->op == SM_OP_REDUCE ||
             node->op == SM_OP_REDUCE_WINDOW)
        find_ruled_loops(arena, node, &loops);
    int64_t bands = sm_ceil_div(loops.bytes, sm_max(l2_bytes / BANDS_IN_CACHE, 1));
    if (node->op == SM_OP_CONVOLUTION)
        bands = sm_min(bands, most_convolution_bands(node, l2_bytes));
    int64_t indices = 1;
    for (int d = 0; d < loops.count; d++)
        indices *= loops.lead->placement->dim[d]->longest;
    loops.bands = sm_clamp(sm_min(bands, indices), 1, MAX_BANDS);
    return loops;
}
