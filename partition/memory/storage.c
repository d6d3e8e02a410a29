/* Decides how each value is stored. A backward walk finds the values whose users can all read
 * patches and those that will be given a halo. A forward walk then gives each value its kind. */
#include "partition/memory/storage.h"

#include "partition/memory/stacks.h"
#include "partition/rules/reshape.h"
#include "sharding/exchange.h"

/* Limits on patches, whose number multiplies with each op that makes them. Each patch costs a
 * kernel call. */
enum { MAX_PATCHES_PER_OP = 16, MAX_JOINED = 32, MAX_PATCHING_OPS = 3 };

/* schedule/assemble.c has counted the patches of a fusion that only copies. */
enum { MAX_ASSEMBLED_OPS = 8 };

typedef struct {
    sm_arena *arena;
    sm_devices *devices;
    const sm_graph *plan;
    const sm_uses *uses;
    int *patching_left;          /* by value id: how many ops may still patch on the way to it */
    const sm_placement **frames; /* by value id */
    sm_storage *storage;
    int *places; /* by node id: its index in its region */
    /* By value id: the place of the last node that reads its memory, if dynamic slices of it are
     * copied, and if they are not. */
    int *needed_until, *sliced_until;
} finder;

bool sm_makes_partial(const sm_node *node)
{
    return node->op == SM_OP_CROP && node->results[0]->placement->partial &&
           !node->operands[0]->placement->partial;
}

bool sm_fusion_reduces(const sm_node *fusion, int result)
{
    sm_ints monoids = sm_attr_list(fusion, SM_ATTR_MONOIDS);
    return result < monoids.count && monoids.at[result] != SM_NO_MONOID;
}

bool sm_is_borrowed(const sm_storage *storage, const sm_value *value)
{
    sm_storage_kind kind = storage[value->id].kind;
    return value->node && (kind == SM_VIEW || kind == SM_PATCHES);
}

bool sm_is_last_in_memory(const sm_storage *storage, const sm_value *value, int dim)
{
    for (; sm_is_borrowed(storage, value); value = value->node->operands[0]) {
        if (value->node->op == SM_OP_TRANSPOSE)
            dim = (int)sm_attr_list(value->node, SM_ATTR_DIMENSIONS).at[dim];
        else if (value->node->operands[0]->shape.rank != value->shape.rank)
            break;
    }
    return dim == value->shape.rank - 1;
}

static bool all_equal(sm_ints list, int64_t value)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] != value)
            return false;
    return true;
}

bool sm_only_moves_units(const sm_node *node)
{
    const sm_shape *from = &node->operands[0]->shape, *to = &node->results[0]->shape;
    const sm_ints kept = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    int at = 0;
    for (int d = 0; d < to->rank; d++) {
        while (at < from->rank && from->dim[at] == 1)
            at++;
        if (to->dim[d] == 1)
            continue;
        if (at == from->rank || from->dim[at] != to->dim[d] || (kept.count && kept.at[at] != d))
            return false;
        at++;
    }
    return sm_shape_elements(from) == sm_shape_elements(to);
}

bool sm_passes_patches(const sm_node *node)
{
    if (node->op == SM_OP_RESHAPE || node->op == SM_OP_BROADCAST)
        return sm_only_moves_units(node);
    if (node->op == SM_OP_SLICE)
        return all_equal(sm_attr_list(node, SM_ATTR_STRIDES), 1);
    return node->op == SM_OP_TRANSPOSE || (node->op == SM_OP_CROP && !sm_makes_partial(node));
}

static bool is_mostly_local(sm_devices *devices, const sm_node *exchange)
{
    const sm_value *result = exchange->results[0];
    const sm_placement *from = exchange->operands[0]->placement, *to = result->placement;
    return 2 * sm_exchange_most_missing(devices, from, to) <= to->largest &&
           sm_exchange_traffic(devices, from, to, result->shape.type)->group_size <=
               MAX_PATCHES_PER_OP;
}

static bool makes_patches(sm_devices *devices, const sm_node *node)
{
    if (node->op == SM_OP_PAD)
        return all_equal(sm_attr_list(node, SM_ATTR_PAD_INTERIOR), 0);
    if (node->op == SM_OP_CONCATENATE)
        return node->operand_count <= MAX_JOINED;
    return node->op == SM_OP_EXCHANGE && is_mostly_local(devices, node);
}

bool sm_may_be_patches(sm_devices *devices, const sm_value *value)
{
    while (value->node && sm_passes_patches(value->node))
        value = value->node->operands[0];
    return value->node && makes_patches(devices, value->node);
}

static bool can_read_patches(const sm_node *fusion)
{
    for (int i = 0; i < fusion->result_count; i++)
        if (sm_fusion_reduces(fusion, i) && !sm_can_reduce_patches(fusion->results[i]->shape.type))
            return false;
    return true;
}

static bool only_copies(const sm_node *fusion)
{
    const sm_region *function = fusion->regions[0];
    return function->nodes.count == 1 && function->nodes.at[0]->op == SM_OP_CONVERT &&
           !sm_fusion_reduces(fusion, 0) && fusion->operand_count == 1 &&
           fusion->operands[0]->shape.type == fusion->results[0]->shape.type;
}

static int patching_allowed_by(const finder *f, const sm_node *user)
{
    if (user && user->op == SM_OP_FUSION && only_copies(user))
        return MAX_ASSEMBLED_OPS;
    if (user && user->op == SM_OP_FUSION)
        return can_read_patches(user) ? MAX_PATCHING_OPS : 0;
    if (!user || user->op == SM_OP_EXCHANGE || user->result_count != 1)
        return 0;
    int left = f->patching_left[user->results[0]->id];
    if (left && sm_passes_patches(user))
        return left;
    return left && makes_patches(f->devices, user) ? left - 1 : 0;
}

/* Frames */

static bool takes_any_strides(const sm_node *node)
{
    return node && sm_op_describe(node->op)->any_strides;
}

static bool can_be_framed(const finder *f, const sm_value *value, const sm_node *user)
{
    if (f->frames[value->id] || value->region != user->parent || !takes_any_strides(value->node))
        return false;
    const sm_uses *uses = &f->uses[value->id];
    for (int u = 0; u < uses->count; u++)
        if (uses->at[u].node != user && !takes_any_strides(uses->at[u].node))
            return false;
    return true;
}

/* Whether an exchange only adds to what each device has, and no more than a quarter. */
static bool adds_halo(const finder *f, const sm_node *exchange)
{
    const sm_placement *from = exchange->operands[0]->placement;
    const sm_placement *to = exchange->results[0]->placement;
    return from->exact && !to->exact && !from->partial && !to->partial &&
           from->manual == to->manual && from->holders == to->holders &&
           4 * (to->largest - from->largest) <= from->largest &&
           sm_placement_covers(f->devices, to, from);
}

/* A fusion passes its frame on to an operand that it could overwrite. */
static void find_frame(const finder *f, const sm_node *node)
{
    const sm_value *result = node->results[0];
    if (node->op == SM_OP_EXCHANGE && !f->patching_left[result->id] &&
        can_be_framed(f, node->operands[0], node) && adds_halo(f, node))
        f->frames[node->operands[0]->id] = f->frames[result->id] = result->placement;
    if (node->op != SM_OP_FUSION || sm_fusion_reduces(node, 0) || !f->frames[result->id])
        return;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        if (f->uses[operand->id].count == 1 && operand->shape.type == result->shape.type &&
            operand->placement == result->placement && can_be_framed(f, operand, node)) {
            f->frames[operand->id] = f->frames[result->id];
            return;
        }
    }
}

/* Cursors */

static bool may_borrow(const finder *f, const sm_node *user)
{
    return sm_op_describe(user->op)->view ||
           (user->result_count == 1 && f->patching_left[user->results[0]->id] &&
            makes_patches(f->devices, user));
}

static void find_last_reader(const finder *f, const sm_value *value)
{
    int *needed = &f->needed_until[value->id], *sliced = &f->sliced_until[value->id];
    const sm_uses *uses = &f->uses[value->id];
    for (const sm_use *use = uses->at; use && use < uses->at + uses->count; use++) {
        const sm_node *user = sm_user_within(value->region, use);
        *needed = (int)sm_max(*needed, user ? f->places[user->id] : value->region->nodes.count);
        if (!user || sm_op_is_control(user->op))
            continue;
        const bool borrows = may_borrow(f, user);
        if (!borrows && (user->op != SM_OP_DYNAMIC_SLICE || use->index > 0))
            continue;
        const int id = user->results[user->op == SM_OP_BARRIER ? use->index : 0]->id;
        *needed = (int)sm_max(*needed, borrows ? f->needed_until[id] : 0);
        *sliced = (int)sm_max(*sliced, f->sliced_until[id]);
    }
    *sliced = (int)sm_max(*sliced, *needed);
}

static bool is_kept_input(const finder *f, const sm_value *value)
{
    return !value->node && !value->region->owner && !f->plan->inputs.at[value->index].donated;
}

/* A slice stays where it lies only if that keeps no tensor alive for longer, since the tensor could
 * then be neither freed nor updated in place. */
static bool can_be_cursor(const finder *f, const sm_node *node)
{
    if (node->op != SM_OP_DYNAMIC_SLICE)
        return false;
    const sm_storage *whole = &f->storage[node->operands[0]->id];
    bool can = whole->dense && !whole->offloaded &&
               sm_slice_is_contiguous(node->operands[0], node->results[0]);
    for (int r = 0; can && r < whole->roots.count; r++) {
        const sm_value *root = whole->roots.at[r];
        can = root->region != node->parent || is_kept_input(f, root) ||
              f->storage[root->id].is_cursor ||
              f->sliced_until[node->results[0]->id] < f->needed_until[root->id];
    }
    return can;
}

static void find_last_readers(const finder *f, const sm_region *region)
{
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const sm_node *node = region->nodes.at[n];
        f->places[node->id] = n;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            find_last_readers(f, node->regions[r]);
        for (int i = 0; i < node->result_count; i++)
            find_last_reader(f, node->results[i]);
    }
    for (int i = 0; i < region->parameters.count; i++)
        find_last_reader(f, region->parameters.at[i]);
}

/* Kinds */

static void walk_back(const finder *f, const sm_region *region)
{
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const sm_node *node = region->nodes.at[n];
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            walk_back(f, node->regions[r]);
        if (node->result_count != 1 || !node->results[0]->shape.rank)
            continue;
        const sm_uses *uses = &f->uses[node->results[0]->id];
        int left = MAX_ASSEMBLED_OPS;
        for (int u = 0; left && u < uses->count; u++)
            left = (int)sm_min(left, patching_allowed_by(f, uses->at[u].node));
        f->patching_left[node->results[0]->id] = left;
        find_frame(f, node);
    }
}

static void add_roots(const finder *f, sm_storage *storage, const sm_value *operand)
{
    const sm_values *roots = &f->storage[operand->id].roots;
    for (int i = 0; i < roots->count; i++) {
        bool known = false;
        for (int k = 0; k < storage->roots.count; k++)
            known |= storage->roots.at[k] == roots->at[i];
        if (!known)
            SM_PUSH(f->arena, storage->roots, roots->at[i]);
    }
}

/* A tensor that is filled with offloaded parts, as a scan stacks them, is offloaded itself. */
static bool is_offloaded(const finder *f, const sm_value *value)
{
    const sm_node *node = value->node;
    if (!node)
        return !value->region->owner && f->plan->inputs.at[value->index].in_host_memory;
    if (node->op == SM_OP_DYNAMIC_UPDATE)
        return f->storage[node->operands[1]->id].offloaded;
    const sm_use *use = f->uses[value->id].at;
    if (node->op == SM_OP_COPY && use && !use->node && !use->region->owner)
        return f->plan->outputs.at[use->index].in_host_memory;
    return sm_attr_int(node, SM_ATTR_TO_HOST);
}

static void store(const finder *f, sm_value *value, int64_t elements)
{
    sm_storage *storage = &f->storage[value->id];
    const sm_placement *frame = f->frames[value->id];
    *storage =
        (sm_storage){.kind = SM_STORED,
                     .dense = !frame,
                     .bytes = (frame ? frame->largest : elements) * sm_type_size(value->shape.type),
                     .offloaded = is_offloaded(f, value),
                     .frame = frame};
    SM_PUSH(f->arena, storage->roots, value);
    if (frame && value->node->op == SM_OP_EXCHANGE) {
        storage->bytes = 0;
        add_roots(f, storage, value->node->operands[0]);
    }
}

static void patch(const finder *f, const sm_node *node)
{
    sm_value *result = node->results[0];
    sm_storage *storage = &f->storage[result->id];
    if (node->op == SM_OP_EXCHANGE)
        store(
            f, result,
            sm_exchange_most_missing(f->devices, node->operands[0]->placement, result->placement));
    storage->kind = SM_PATCHES;
    storage->dense = false;
    for (int i = 0; i < node->operand_count; i++)
        add_roots(f, storage, node->operands[i]);
}

/* Whether a reshape merges dimensions. Strides can split a dimension, but only dense memory can
 * merge two. */
static bool merges_dimensions(const sm_node *reshape)
{
    sm_dim_group groups[SM_MAX_GROUPS];
    int count =
        sm_reshape_groups(&reshape->operands[0]->shape, &reshape->results[0]->shape, groups);
    for (int g = 0; g < count; g++)
        if (sm_span_length(groups[g].from) > 1)
            return true;
    return false;
}

static bool keeps_order(const sm_node *node)
{
    if (node->op != SM_OP_BROADCAST)
        return node->op == SM_OP_RESHAPE || node->op == SM_OP_RELABEL || node->op == SM_OP_BARRIER;
    const sm_placement *placement = node->results[0]->placement;
    sm_ints kept = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    for (int d = 0; d < placement->rank; d++)
        if (!sm_ints_has(kept, d) &&
            (placement->dim[d]->extent != 1 || !sm_split_is_whole(placement->dim[d])))
            return false;
    return true;
}

static bool is_view(const finder *f, const sm_node *node)
{
    if (node->op == SM_OP_RESHAPE)
        return f->storage[node->operands[0]->id].dense || !merges_dimensions(node) ||
               f->storage[node->operands[0]->id].kind == SM_PATCHES;
    return sm_op_describe(node->op)->view;
}

static void classify(const finder *f, const sm_node *node, int i)
{
    sm_value *result = node->results[i];
    if (node->op == SM_OP_CONSTANT) {
        f->storage[result->id].kind = SM_LITERAL;
    } else if (is_view(f, node)) {
        const sm_storage *operand = &f->storage[node->operands[i]->id];
        f->storage[result->id] =
            (sm_storage){.kind = operand->kind == SM_PATCHES ? SM_PATCHES : SM_VIEW,
                         .dense = operand->dense && keeps_order(node),
                         .offloaded = operand->offloaded,
                         .roots = operand->roots};
    } else if (can_be_cursor(f, node)) {
        store(f, result, 0);
        f->storage[result->id].is_cursor = true;
        add_roots(f, &f->storage[result->id], node->operands[0]);
    } else if (f->patching_left[result->id] && makes_patches(f->devices, node)) {
        patch(f, node);
    } else {
        store(f, result, result->placement->largest);
    }
}

static void classify_region(const finder *f, const sm_region *region)
{
    for (int i = 0; i < region->parameters.count; i++)
        store(f, region->parameters.at[i], region->parameters.at[i]->placement->largest);
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            classify_region(f, node->regions[r]);
        for (int i = 0; i < node->result_count; i++)
            classify(f, node, i);
    }
}

sm_storage *sm_find_storage(sm_arena *arena, sm_devices *devices, const sm_graph *plan,
                            const sm_uses *uses)
{
    finder f = {arena,
                devices,
                plan,
                uses,
                SM_NEW(arena, int, plan->value_count),
                SM_NEW(arena, const sm_placement *, plan->value_count),
                SM_NEW(arena, sm_storage, plan->value_count),
                SM_NEW(arena, int, plan->node_count),
                SM_NEW(arena, int, plan->value_count),
                SM_NEW(arena, int, plan->value_count)};
    walk_back(&f, plan->body);
    find_last_readers(&f, plan->body);
    classify_region(&f, plan->body);
    return f.storage;
}
