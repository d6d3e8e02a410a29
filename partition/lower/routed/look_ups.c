/* Routes gathers and scatters in split tables. By their rules, every device would either have the
 * whole table or go through all the indices. A routed op sends each window once. */
#include "partition/lower/routed/routed.h"

#include <math.h>

#include "partition/routed/constants.h"
#include "partition/routed/owners.h"

/* Finding a window's owner and packing it takes about as long as sending this many bytes, and so
 * does the bookkeeping for each member of a group. */
static const double routing_price = 4, member_price = 16;

/* Holding this much more than a routed op would is worth twice the traffic. */
static const double much_memory = 64 << 20;

/* Counting the routes of constant indices visits each window of each device. */
enum { MAX_COUNTED_WINDOWS = 1 << 22 };

typedef struct {
    const sm_lowering *l;
    const sm_node *node;
    bool gathers;
    const sm_value *windows; /* a gather's result or a scatter's updates */
    const sm_dim_rule *window_rules;
    sm_monoid monoid;

    int64_t routed_dims[SM_MAX_RANK];
    sm_ints routed;
    const sm_axis *axis;  /* of the routed dimensions */
    const sm_axis *fixed; /* of the table's other dimensions, and its instances */

    /* The routed op, with stand-ins for its values. */
    sm_routed_draft draft;
    sm_value table, indices, placed_windows;
    sm_value *operands[3], *result;
    sm_node constant;
} routing;

static bool is_position_dim(const sm_node *node, int d)
{
    return !sm_ints_has(sm_attr_list(node, SM_ATTR_WINDOW_DIMS), d);
}

/* The dimension of the indices that goes with a position dimension of the windows. */
static int indices_dim_of(const sm_node *node, int windows_dim)
{
    int position = 0;
    for (int d = 0; d < windows_dim; d++)
        position += is_position_dim(node, d);
    return position + (position >= sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM));
}

/* The dimension of the windows that has the same indices as one of the table, or -1. */
static int tied_dim(const routing *r, int table_dim)
{
    int factor = r->l->program->rules[r->node->id]->operands[0][table_dim].factor;
    for (int d = 0; factor != SM_WHOLE && d < r->windows->shape.rank; d++)
        if (r->window_rules[d].factor == factor && r->window_rules[d].reach == SM_SAME)
            return d;
    return -1;
}

static int64_t window_length(const routing *r, int table_dim)
{
    sm_ints collapsed = sm_attr_list(r->node, SM_ATTR_COLLAPSED_DIMS);
    sm_ints batch = sm_attr_list(r->node, SM_ATTR_OPERAND_BATCH);
    int next = 0;
    for (int d = 0; d < table_dim; d++)
        next += !sm_ints_has(collapsed, d) && !sm_ints_has(batch, d);
    return sm_ints_has(collapsed, table_dim) || sm_ints_has(batch, table_dim)
               ? 1
               : r->windows->shape.dim[sm_attr_list(r->node, SM_ATTR_WINDOW_DIMS).at[next]];
}

/* Keeps the table where it is, but whole along any dimension in which a window could cross
 * tiles. */
static bool place_table(routing *r)
{
    sm_devices *devices = r->l->devices;
    const sm_value *table = r->node->operands[0], *result = r->node->results[0];
    const sm_lowered_value *tensor = sm_lowered_of(r->l, table);
    if (r->gathers && tensor->anywhere)
        return false;
    bool follows_result = !r->gathers && (tensor->anywhere || tensor->home->partial);
    const sm_placement *resting = sm_resting_placement(r->l, follows_result ? result : table,
                                                       r->l->program->manual[result->id]);
    if (!resting)
        return false;
    sm_placement placement = *resting;
    r->routed = (sm_ints){r->routed_dims, 0};
    for (int d = 0; d < placement.rank; d++) {
        if (!placement.dim[d]->axis || tied_dim(r, d) >= 0)
            continue;
        if (window_length(r, d) == 1)
            r->routed_dims[r->routed.count++] = d;
        else
            placement.dim[d] = sm_split_even(devices, NULL, table->shape.dim[d]);
    }
    if (!r->routed.count)
        return false;
    r->table =
        (sm_value){.shape = table->shape, .placement = sm_placement_intern(devices, &placement)};
    r->axis = sm_dims_axis(devices, r->table.placement, r->routed);
    r->fixed = sm_unrouted_axes(devices, r->table.placement, r->routed);
    return r->table.placement->exact;
}

/* The windows, split as the table is along the dimensions that are tied to it. Gives those in
 * `tied`. */
static sm_placement tie_windows(const routing *r, bool *tied)
{
    const sm_placement *table = r->table.placement;
    sm_placement windows = *sm_placement_whole(r->l->devices, &r->windows->shape, table->manual);
    for (int d = 0; d < table->rank; d++) {
        int same = tied_dim(r, d);
        if (same >= 0) {
            windows.dim[same] = table->dim[d];
            tied[same] = true;
        }
    }
    return windows;
}

/* Splits the positions as the windows are, or else as the indices are. Gives the axis of that. */
static const sm_axis *split_positions(const routing *r, const bool *tied, sm_placement *windows)
{
    sm_devices *devices = r->l->devices;
    const sm_placement *own = sm_resting_placement(r->l, r->windows, windows->manual);
    const sm_placement *indices = sm_resting_placement(r->l, r->node->operands[1], windows->manual);
    const sm_axis *axis = NULL;
    for (int by_indices = 0; by_indices < 2; by_indices++) {
        const sm_placement *source = by_indices ? indices : own;
        for (int d = 0; source && d < windows->rank; d++) {
            if (tied[d] || !is_position_dim(r->node, d) || windows->dim[d]->axis)
                continue;
            const sm_split *split = source->dim[by_indices ? indices_dim_of(r->node, d) : d];
            windows->dim[d] = sm_split_merge(devices, windows->dim[d], split,
                                             sm_axis_product(devices, r->fixed, axis));
            axis = sm_axis_product(devices, axis, windows->dim[d]->axis);
        }
    }
    return axis;
}

/* A scatter's groups must each have different updates on all members. If the updates are split more
 * finely than the table, each group adds its own to a term of the result. */
static bool share_updates(routing *r, const sm_axis *positions)
{
    sm_devices *devices = r->l->devices;
    const sm_axis *partial = sm_axis_free_part(devices, positions, r->axis);
    const sm_axis *groups = sm_axis_product(devices, r->fixed, partial);
    if (sm_axis_size(positions) != r->axis->size * sm_axis_size(partial) ||
        !sm_axes_independent(devices, r->fixed, partial) ||
        sm_axis_join(devices, groups, r->axis) != sm_axis_join(devices, r->fixed, positions))
        return false;
    const sm_placement *terms = sm_placement_with_partial(
        devices, r->table.placement, sm_axis_join(devices, partial, NULL), r->monoid);
    if (terms->exact) {
        r->fixed = groups;
        r->table.placement = terms;
    }
    return terms->exact;
}

/* Splits the first position dimension over the routed axis. The members of a group then hold the
 * updates in their row-major order. */
static bool split_in_order(const routing *r, const bool *tied, sm_placement *windows)
{
    for (int d = 0; d < windows->rank; d++) {
        if (tied[d] || !is_position_dim(r->node, d) || r->windows->shape.dim[d] == 1)
            continue;
        windows->dim[d] = sm_split_even(r->l->devices, r->axis, r->windows->shape.dim[d]);
        return true;
    }
    return false;
}

static bool place_windows(routing *r)
{
    sm_devices *devices = r->l->devices;
    bool tied[SM_MAX_RANK] = {0};
    const sm_placement unsplit = tie_windows(r, tied);
    sm_placement windows = unsplit;
    const sm_axis *positions = split_positions(r, tied, &windows);
    if (!positions && !r->l->program->always_methods)
        return false;
    if (!positions ||
        (!r->gathers && (r->monoid == SM_NO_MONOID || !share_updates(r, positions)))) {
        windows = unsplit;
        if (!split_in_order(r, tied, &windows))
            return false;
    }
    const sm_shape *shape = &r->node->operands[1]->shape;
    sm_placement indices = *sm_placement_whole(devices, shape, windows.manual);
    for (int d = 0; d < windows.rank; d++)
        if (is_position_dim(r->node, d))
            indices.dim[indices_dim_of(r->node, d)] = windows.dim[d];
    r->indices = (sm_value){.shape = *shape, .placement = sm_placement_intern(devices, &indices)};
    r->placed_windows =
        (sm_value){.shape = r->windows->shape, .placement = sm_placement_intern(devices, &windows)};
    return r->placed_windows.placement->exact;
}

static bool draft_node(routing *r)
{
    sm_ints groups = sm_axis_groups(r->l->devices, r->axis, r->fixed);
    r->operands[0] = &r->table;
    r->operands[1] = &r->indices;
    r->operands[2] = &r->placed_windows;
    r->result = r->gathers ? &r->placed_windows : &r->table;
    r->draft.node = (sm_node){.op = r->gathers ? SM_OP_ROUTED_GATHER : SM_OP_ROUTED_SCATTER,
                              .operands = r->operands,
                              .operand_count = r->node->operand_count,
                              .results = &r->result};
    for (int i = 0; i < r->node->attr_count; i++)
        sm_routed_set(r->l, &r->draft, r->node->attrs[i].key, r->node->attrs[i].value);
    sm_routed_set(r->l, &r->draft, SM_ATTR_DIMENSIONS, r->routed);
    sm_routed_set(r->l, &r->draft, SM_ATTR_GROUPS, groups);
    sm_routed_set_int(r->l, &r->draft, SM_ATTR_GROUP_SIZE, r->axis->size);
    if (!r->gathers)
        sm_routed_set_int(r->l, &r->draft, SM_ATTR_MONOIDS, r->monoid);
    return groups.count && sm_routed_steps_of(&r->draft.node).chunk <= INT32_MAX;
}

/* Traffic */

static int64_t whole_bytes(double bytes)
{
    return (int64_t)fmin(ceil(bytes), (double)SM_MAX_PLAN_BYTES);
}

/* In a gather's worst case, one device owns all that its group asks for. For each chunk, members
 * also tell each other a count and perhaps a place in a queue. */
static void bound_bytes(routing *r)
{
    const sm_lowering *l = r->l;
    sm_routed_steps steps = sm_routed_steps_of(&r->draft.node);
    double others = r->axis->size - 1, positions = (double)steps.positions;
    double offsets = positions * steps.offset_bytes;
    double windows = positions * (double)steps.window_bytes;
    double counts = (double)steps.chunks * others * sizeof(int32_t);
    int64_t *most = SM_NEW(l->arena, int64_t, l->devices->count);
    for (int d = 0; d < l->devices->count; d++)
        most[d] = whole_bytes(offsets + (r->gathers ? others : 1) * windows + 3 * counts);
    sm_routed_set(l, &r->draft, SM_ATTR_MOST_BYTES, (sm_ints){most, l->devices->count});
    sm_routed_set_int(l, &r->draft, SM_ATTR_USUAL_BYTES,
                      whole_bytes((offsets + windows) * others / r->axis->size + counts));
}

/* The bytes that constant indices make each device send, and the windows that it owns. */
typedef struct {
    int64_t *sent, *owned;
    int64_t *queued; /* in the chunk at hand */
} constant_routes;

static void count_windows(const routing *r, const int64_t *group, int position, sm_span chunk,
                          constant_routes routes)
{
    enum { BLOCK = 1024 };
    const sm_node *node = &r->draft.node;
    int device = (int)group[position];
    int64_t bytes = sm_placement_elements(r->placed_windows.placement, device) *
                    sm_type_size(r->windows->shape.type);
    sm_addressing a = sm_addressing_of(node, device);
    sm_view indices = sm_constant_indices_view(node);
    int64_t count = bytes ? sm_box_elements(&a.positions) : 0, offsets[BLOCK];
    int32_t owners[BLOCK];
    for (int64_t done = chunk.start, stop = sm_min(chunk.stop, count); done < stop; done += BLOCK) {
        sm_span block = {done, sm_min(done + BLOCK, stop)};
        sm_find_owners(&a, &indices, block, owners, offsets);
        for (int i = 0; i < sm_span_length(block); i++) {
            if (owners[i] < 0)
                continue;
            routes.queued[group[owners[i]]]++;
            if (owners[i] != position)
                routes.sent[r->gathers ? group[owners[i]] : device] += bytes / count;
        }
    }
}

/* If a chunk takes several rounds, owners also tell each member its place in their queues. */
static void count_chunk(const routing *r, const sm_routed_steps *steps, int64_t chunk,
                        constant_routes routes)
{
    int devices = r->l->devices->count, size = r->axis->size;
    sm_ints groups = sm_attr_list(&r->draft.node, SM_ATTR_GROUPS);
    for (int i = 0; i < devices; i++)
        count_windows(r, &groups.at[i - i % size], i % size,
                      (sm_span){chunk * steps->chunk, (chunk + 1) * steps->chunk}, routes);
    bool overflows = false;
    for (int d = 0; d < devices; d++)
        overflows |= routes.queued[d] > steps->capacity;
    for (int d = 0; d < devices; d++) {
        routes.sent[d] += overflows ? (size - 1) * (int64_t)sizeof(int64_t) : 0;
        routes.owned[d] += routes.queued[d];
        routes.queued[d] = 0;
    }
}

/* Gives whether the indices are constants. If so, their routes are counted exactly. */
static bool count_constant_bytes(routing *r)
{
    const sm_lowering *l = r->l;
    int devices = l->devices->count;
    sm_routed_steps steps = sm_routed_steps_of(&r->draft.node);
    if (steps.positions > MAX_COUNTED_WINDOWS / devices)
        return false;
    r->constant = (sm_node){.op = SM_OP_CONSTANT,
                            .origin = l->origin,
                            .result_count = 1,
                            .literal = sm_constant_elements(l->program, r->node->operands[1])};
    if (!r->constant.literal)
        return false;
    r->indices.node = &r->constant;
    constant_routes routes = {SM_NEW(l->arena, int64_t, devices),
                              SM_NEW(l->arena, int64_t, devices),
                              SM_NEW(l->arena, int64_t, devices)};
    for (int64_t chunk = 0; chunk < steps.chunks; chunk++)
        count_chunk(r, &steps, chunk, routes);
    int64_t most_owned = 0;
    for (int d = 0; d < devices; d++)
        most_owned = sm_max(most_owned, routes.owned[d]);
    sm_routed_set(l, &r->draft, SM_ATTR_MOST_BYTES, (sm_ints){routes.sent, devices});
    sm_routed_set_int(l, &r->draft, SM_ATTR_USUAL_BYTES, sm_routed_most_bytes(&r->draft.node));
    sm_routed_set_int(l, &r->draft, SM_ATTR_K, most_owned);
    return true;
}

/* The choice */

static const sm_node *next_scatter(const sm_lowering *l, const sm_node *node)
{
    const sm_uses *uses = &l->program->uses[node->results[0]->id];
    const sm_node *user = uses->count == 1 && uses->at->index == 0 ? uses->at->node : NULL;
    return user && user->op == SM_OP_SCATTER ? user : NULL;
}

/* How many look-ups would share one whole table: the gathers from it, or a chain of scatters. */
static double table_sharers(const routing *r)
{
    enum { FARTHEST = 64 };
    const sm_uses *uses = &r->l->program->uses[r->node->operands[0]->id];
    int count = 0;
    for (int u = 0; r->gathers && u < uses->count && u < FARTHEST; u++)
        count += uses->at[u].node && uses->at[u].node->op == SM_OP_GATHER && !uses->at[u].index;
    for (const sm_node *n = r->node; n && n->op == SM_OP_SCATTER && count < FARTHEST; count++)
        n = n->operands[0]->node;
    for (const sm_node *n = r->node;
         !r->gathers && count < FARTHEST && (n = next_scatter(r->l, n));)
        count++;
    return fmax(count, 1);
}

/* No other work overlaps with a routed op, so it must be clearly cheaper. Routes that are only
 * expected to be evenly spread must halve the price. */
static bool is_worth_routing(const routing *r, sm_method_cost by_rule)
{
    const sm_lowering *l = r->l;
    const sm_node *node = &r->draft.node;
    sm_method_cost cost = {0};
    for (int i = 0; i < node->operand_count; i++)
        sm_add_operand_cost(l, r->node->operands[i], r->operands[i]->placement, 1, &cost);
    sm_add_result_cost(l, r->node->results[0], r->result->placement, 1, &cost);
    cost.price += (double)sm_attr_int(node, SM_ATTR_USUAL_BYTES) + member_price * r->axis->size +
                  routing_price * (double)sm_routed_steps_of(node).positions;
    bool saves_memory = by_rule.held > much_memory + 1.5 * cost.held;
    return cost.price < (saves_memory ? 2 : sm_constant_indices(node) ? 0.75 : 0.5) * by_rule.price;
}

static sm_value *materialise_indices(sm_lowering *l, const routing *r)
{
    const sm_value *indices = r->node->operands[1];
    if (!r->indices.node) {
        sm_value *tile = sm_materialise(l, sm_lowered_of(l, indices), r->indices.placement);
        /* A constant would stand for routes that the plan has counted. */
        return tile->node && tile->node->op == SM_OP_CONSTANT
                   ? sm_emit_plain(l, SM_OP_CROP, tile, &tile->shape, tile->placement)
                   : tile;
    }
    sm_value *whole =
        sm_region_append(l->plan, l->scope->region, &r->constant, &indices->shape)->results[0];
    whole->placement = sm_placement_whole(l->devices, &indices->shape, NULL);
    return whole;
}

/* Narrow reals are summed in f32 and rounded once, as a scatter's kernel does. */
static bool sums_in_f32(const routing *r)
{
    sm_type type = r->table.shape.type;
    return (r->monoid == SM_SUM || r->monoid == SM_PRODUCT) && sm_type_kind(type) == SM_KIND_REAL &&
           sm_type_size(type) < 4;
}

static sm_value *converted(sm_lowering *l, sm_value *value, sm_type type)
{
    sm_shape shape = value->shape;
    shape.type = type;
    return type == value->shape.type
               ? value
               : sm_emit_plain(l, SM_OP_CONVERT, value, &shape, value->placement);
}

static void emit(sm_lowering *l, routing *r)
{
    const sm_node *node = r->node;
    const sm_placement *placement = r->result->placement;
    sm_value **operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    operands[0] = sm_materialise(l, sm_lowered_of(l, node->operands[0]), r->table.placement);
    if (sums_in_f32(r))
        operands[0] = converted(l, operands[0], SM_F32);
    operands[1] = materialise_indices(l, r);
    if (!r->gathers)
        operands[2] = sm_materialise(l, sm_lowered_of(l, r->windows), r->placed_windows.placement);
    r->draft.node.operands = operands;
    sm_value *result = sm_emit_routed(
        l, &r->draft, r->gathers ? &r->windows->shape : &operands[0]->shape, placement);
    sm_define(l, node->results[0], converted(l, result, r->windows->shape.type));
}

static bool overwrites(const sm_region *combiner)
{
    return combiner->results.at[0] == combiner->parameters.at[1];
}

bool sm_route_look_up(sm_lowering *l, const sm_node *node)
{
    const sm_rule *rule = l->program->rules[node->id];
    bool gathers = node->op == SM_OP_GATHER;
    routing r = {.l = l,
                 .node = node,
                 .gathers = gathers,
                 .windows = gathers ? node->results[0] : node->operands[2],
                 .window_rules = gathers ? rule->results[0] : rule->operands[2],
                 .monoid = gathers ? SM_NO_MONOID : sm_region_monoid(node->regions[0])};
    if ((!gathers && r.monoid == SM_NO_MONOID && !overwrites(node->regions[0])) ||
        r.windows->shape.type != node->operands[0]->shape.type ||
        !sm_shape_elements(&r.windows->shape) || !sm_shape_elements(&node->operands[0]->shape) ||
        !sm_shape_elements(&node->operands[1]->shape))
        return false;
    if (!place_table(&r) || !place_windows(&r) || !draft_node(&r))
        return false;
    sm_method_cost by_rule = sm_cost_by_rule(l, node, table_sharers(&r));
    if (by_rule.price == 0 && !l->program->always_methods)
        return false;
    if (!count_constant_bytes(&r))
        bound_bytes(&r);
    if (!is_worth_routing(&r, by_rule) && !l->program->always_methods)
        return false;
    emit(l, &r);
    return true;
}
