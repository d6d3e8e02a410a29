/* Finds the traits of each node in one forward walk. */
#include "partition/nests/traits.h"

#include <math.h>

#include "partition/memory/storage.h"
#include "partition/nests/convolutions.h"

enum {
    SHORT_SUM = 4,      /* a dot with so few terms is a few multiplications, whatever its size */
    NARROW_OPERAND = 4, /* as is one with so few rows or columns, if its sums can be unrolled */
    SHORT_LAST_DIMENSION = 8, /* a longer one is worth keeping for the lanes, so is not unrolled */
    FEWEST_ELEMENTS = 4096,   /* a smaller tensor costs too little to store */
    LARGEST_GROWTH = 8,       /* of a broadcast whose new dimensions a nest is likely to unroll */
    MAX_DEPTH = 40
};

typedef struct {
    sm_devices *devices;
    sm_nest_traits *traits;
    bool any_size;
} finder;

/* The traits of an operand's node if the two could be in one nest, or else NULL. */
static const sm_nest_traits *traits_behind(const finder *f, const sm_node *node, int operand)
{
    const sm_node *producer = node->operands[operand]->node;
    const bool joins = producer && producer->parent == node->parent &&
                       producer->op != SM_OP_SCATTER && !sm_needs_memory(node, operand) &&
                       f->traits[producer->id].wanted;
    return joins ? &f->traits[producer->id] : NULL;
}

static bool is_literal(const sm_value *value)
{
    while (value->node && sm_op_describe(value->node->op)->view)
        value = value->node->operands[value->index];
    return value->node && value->node->op == SM_OP_CONSTANT;
}

static bool is_cheap(const sm_node *node)
{
    const sm_op_info *info = sm_op_describe(node->op);
    if (node->op == SM_OP_DIVIDE || node->op == SM_OP_REMAINDER)
        return sm_type_is_integer(node->results[0]->shape.type) && is_literal(node->operands[1]);
    return info->elementwise && !info->costly && node->op != SM_OP_SQRT && node->op != SM_OP_RSQRT;
}

bool sm_is_cheap_on_one_tensor(const sm_node *node)
{
    const sm_value *tensor = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        if (is_literal(node->operands[i]))
            continue;
        if (tensor && tensor != node->operands[i])
            return false;
        tensor = node->operands[i];
    }
    return is_cheap(node);
}

/* A product that uses no element of its larger operand twice gains from computing that operand in
 * place, and loses nothing. */
static bool wants_dot(const finder *f, const sm_node *dot)
{
    const sm_nest_factors factors = sm_nest_factors_of(dot);
    const int batch = sm_attr_list(dot, SM_ATTR_LHS_BATCH).count;
    const int middle = dot->operands[0]->shape.rank - (factors.count - factors.kept);
    const double rows = sm_factor_elements(&factors, batch, middle);
    const double columns = sm_factor_elements(&factors, middle, factors.kept);
    const double terms = sm_factor_elements(&factors, factors.kept, factors.count);
    if (terms <= SHORT_SUM ||
        (fmin(rows, columns) <= NARROW_OPERAND && terms <= SM_LONGEST_UNROLLED) ||
        (fmin(rows, columns) < SHORT_LAST_DIMENSION && terms < SHORT_LAST_DIMENSION))
        return true;
    return fmin(rows, columns) == 1 && (rows == columns || traits_behind(f, dot, columns > rows));
}

static bool unrolls_long_row(const sm_node *node)
{
    const sm_value *longer = node->op == SM_OP_CONCATENATE ? node->results[0] : node->operands[0];
    const int last = node->operands[0]->shape.rank - 1;
    return last >= 0 && sm_followed_factor(node, 0, last) == SM_UNROLLED &&
           longer->placement->dim[last]->longest > SHORT_LAST_DIMENSION;
}

/* A nest holds a view only between two of its nodes. What a broadcast repeats along a long loop is
 * small, and would only constrain the order of the loops, unless it is a row's total. */
static bool wants_view(const finder *f, const sm_node *view)
{
    const sm_nest_traits *source = traits_behind(f, view, 0);
    const int64_t from = view->operands[0]->placement->largest;
    const int64_t to = view->results[0]->placement->largest;
    if (!source || f->any_size)
        return source != NULL;
    if (view->op == SM_OP_BROADCAST && to > from)
        return source->from_reduction || (from >= FEWEST_ELEMENTS && to <= LARGEST_GROWTH * from);
    return !unrolls_long_row(view);
}

static const sm_region *region_of_source(const sm_value *value)
{
    while (value->node && sm_passes_patches(value->node))
        value = value->node->operands[0];
    return value->region;
}

/* A fusion reads a pad, a roll or a halo in patches, where a nest would need a copy of it. A copy
 * before the loop around the node costs little. */
static bool reads_patches(const finder *f, const sm_node *node)
{
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        if (!traits_behind(f, node, i) && sm_may_be_patches(f->devices, operand) &&
            operand->placement->largest >= FEWEST_ELEMENTS &&
            region_of_source(operand) == node->parent)
            return true;
    }
    return false;
}

/* Whether an elementwise op reads patches, or only the results of such ops. A fusion that goes on
 * to combine those has fewer tensors to store for the nest. */
static bool is_stencil(const finder *f, const sm_node *node)
{
    if (!sm_op_describe(node->op)->elementwise)
        return false;
    int stencils = 0, others = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_node *producer = node->operands[i]->node;
        if (producer && producer->parent == node->parent && f->traits[producer->id].is_stencil)
            stencils++;
        else
            others += !is_literal(node->operands[i]);
    }
    return (stencils && !others) || reads_patches(f, node);
}

static bool is_wanted(const finder *f, const sm_node *node)
{
    if (!sm_can_nest(node))
        return false;
    if (sm_op_describe(node->op)->view)
        return wants_view(f, node);
    if (node->op == SM_OP_DOT)
        return f->any_size || wants_dot(f, node);
    if (node->op == SM_OP_CONVOLUTION)
        return !sm_convolution_pads(node);
    if (node->op == SM_OP_CONCATENATE)
        return f->any_size || !unrolls_long_row(node);
    return node->op == SM_OP_GATHER || node->op == SM_OP_SCATTER || !reads_patches(f, node);
}

static bool only_rearranges(const sm_node *node)
{
    return sm_op_describe(node->op)->view || node->op == SM_OP_CONCATENATE;
}

static bool is_short_reduction(const sm_node *node)
{
    return node->op == SM_OP_REDUCE && sm_region_monoid(node->regions[0]) != SM_NO_MONOID &&
           node->operands[0]->placement->largest <=
               SHORT_SUM * node->results[0]->placement->largest;
}

static int64_t tile_bytes(const sm_value *value)
{
    return sm_placement_bytes(value->placement, value->shape.type);
}

static void find_expansion(const finder *f, const sm_node *node, sm_nest_traits *own)
{
    const bool repeats =
        node->op == SM_OP_BROADCAST &&
        node->results[0]->placement->largest >= 2 * node->operands[0]->placement->largest;
    own->expanded = repeats || node->op == SM_OP_CONSTANT ||
                    (own->wanted && (is_cheap(node) || only_rearranges(node) ||
                                     is_short_reduction(node) || node->op == SM_OP_IOTA));
    for (int i = 0; own->expanded && i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        const sm_nest_traits *source = operand->node ? &f->traits[operand->node->id] : NULL;
        const bool derived = source && source->expanded && source->depth < MAX_DEPTH;
        own->expanded = derived || repeats;
        own->source_bytes =
            sm_max(own->source_bytes, derived ? source->source_bytes : tile_bytes(operand));
        own->depth = (int)sm_max(own->depth, derived ? source->depth + !only_rearranges(node) : 0);
    }
}

static sm_status find_traits(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const finder *f = context;
    sm_nest_traits *own = &f->traits[node->id];
    own->is_stencil = is_stencil(f, node);
    own->wanted = !own->is_stencil && is_wanted(f, node);
    own->heavy = sm_op_is_control(node->op) || (sm_op_describe(node->op)->product && !own->wanted);
    own->from_reduction = node->op == SM_OP_REDUCE || node->op == SM_OP_DOT;
    own->beyond_fusion = !sm_op_describe(node->op)->elementwise;
    for (int i = 0; own->wanted && i < node->operand_count; i++) {
        const sm_nest_traits *source = traits_behind(f, node, i);
        own->from_reduction |= source && source->from_reduction;
        own->beyond_fusion |= source && source->beyond_fusion;
    }
    find_expansion(f, node, own);
    return SM_OK;
}

const sm_nest_traits *sm_find_nest_traits(sm_arena *arena, sm_devices *devices,
                                          const sm_graph *plan, bool any_size)
{
    finder f = {devices, SM_NEW(arena, sm_nest_traits, plan->node_count), any_size};
    sm_region_walk(plan->body, find_traits, &f, NULL);
    return f.traits;
}
