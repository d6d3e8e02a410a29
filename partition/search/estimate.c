/* A roofline for each op of the sketch, and the collectives between its tensors' placements. A set
 * of the mesh's axes is a mask. */
#include "partition/search/estimate.h"

#include <math.h>
#include <string.h>

#include "partition/cost/links.h"
#include "partition/dimensions/assign.h"

enum { MASKS = 1 << SM_MAX_STRATEGY_AXES, NO_LOOP = -1 };

typedef enum { RING, ALL_TO_ALL, NEIGHBOURS, EXCHANGE_KINDS } exchange_kind;

/* The devices of each set of axes, and what one byte between them costs. */
typedef struct {
    double devices[MASKS];
    sm_link_cost links[MASKS][EXCHANGE_KINDS];
} mesh_prices;

typedef struct {
    int16_t dim[SM_MAX_STRATEGY_AXES]; /* that each axis splits, or -1 */
    double bytes;
} tile;

struct sm_estimator {
    sm_arena *arena;
    const sm_sketch *sketch;
    const sm_machine *machine;
    const int *mesh_axes;
    sm_map by_strategy, by_effect, meshes;
    int64_t work;
    sm_class_choice *choices[SM_MAX_STRATEGY_AXES]; /* by class */

    /* Of the strategy at hand. */
    const sm_sharding_strategy *strategy;
    const mesh_prices *mesh;
    tile *tiles; /* by tensor */
};

sm_estimator *sm_estimator_create(sm_arena *arena, const sm_sketch *sketch,
                                  const sm_machine *machine, const int *mesh_axes)
{
    const sm_map empty = {.arena = arena};
    sm_estimator e = {arena, sketch, machine, mesh_axes, empty, empty, .meshes = empty};
    e.tiles = SM_NEW(arena, tile, sketch->tensors.count);
    for (int a = 0; a < SM_MAX_STRATEGY_AXES; a++)
        e.choices[a] = SM_NEW(arena, sm_class_choice, sketch->class_count);
    return SM_COPY(arena, &e, 1);
}

int64_t sm_estimator_work(const sm_estimator *e)
{
    return e->work;
}

/* Meshes */

/* The devices that differ from device 0 only along the axes in `mask`. */
static sm_ints group_of(sm_arena *arena, const sm_sharding_strategy *strategy, unsigned mask)
{
    SM_LIST(int64_t) members = {0};
    SM_PUSH(arena, members, 0);
    int64_t stride = 1;
    for (int a = strategy->axis_count - 1; a >= 0; stride *= strategy->axes[a--].size)
        for (int i = 0, count = members.count;
             mask >> a & 1 && i < count * (strategy->axes[a].size - 1); i++) {
            int64_t member = members.at[i] + stride;
            SM_PUSH(arena, members, member);
        }
    return (sm_ints){members.at, members.count};
}

static const mesh_prices *price_mesh(sm_estimator *e, const sm_sharding_strategy *strategy)
{
    int sizes[SM_MAX_STRATEGY_AXES] = {0}, devices = 1;
    for (int a = 0; a < strategy->axis_count; a++)
        devices *= sizes[a] = strategy->axes[a].size;
    void **slot = sm_map_slot(&e->meshes, sizes, sizeof sizes);
    if (*slot)
        return *slot;
    mesh_prices *prices = *slot = SM_NEW(e->arena, mesh_prices, 1);
    sm_arena *scratch = sm_arena_child(e->arena);
    prices->devices[0] = 1;
    for (unsigned mask = 1; mask < 1U << strategy->axis_count; mask++) {
        sm_ints group = group_of(scratch, strategy, mask);
        const sm_ints pair = {group.at + sm_max(group.count / 2 - 1, 0), group.count > 1 ? 2 : 1};
        sm_link_cost *links = prices->links[mask];
        prices->devices[mask] = group.count;
        links[RING] =
            sm_group_link_cost(scratch, e->machine, devices, group, SM_PATTERN_ALL_GATHER);
        links[ALL_TO_ALL] =
            sm_group_link_cost(scratch, e->machine, devices, group, SM_PATTERN_ALL_TO_ALL);
        links[NEIGHBOURS] = sm_group_link_cost(scratch, e->machine, devices, pair, SM_PATTERN_HALO);
        e->work += group.count / 16;
    }
    sm_arena_destroy(scratch);
    return prices;
}

/* The time to send `bytes`, as far as computing cannot hide it, and to write them to memory. */
static double send_seconds(const sm_estimator *e, unsigned mask, exchange_kind kind, double bytes)
{
    if (!mask)
        return 0;
    const sm_link_cost *link = &e->mesh->links[mask][kind];
    const sm_machine *machine = e->machine;
    double overlap = link->network_share * machine->network_overlap +
                     (1 - link->network_share) * machine->link_overlap;
    return (link->latency_seconds + bytes * link->transfer_seconds) * (1 - overlap / 2) +
           bytes / machine->memory_bytes_per_second;
}

/* The same for a collective in which each device keeps its own share of `bytes`. */
static double collective_seconds(const sm_estimator *e, unsigned mask, exchange_kind kind,
                                 double bytes)
{
    return send_seconds(e, mask, kind, bytes * (1 - 1 / e->mesh->devices[mask]));
}

/* Tensors */

static int annotated_dimension(const sm_sketch_tensor *tensor, int mesh_axis, int64_t *tiles)
{
    for (int d = 0; d < tensor->shape.rank; d++)
        for (int i = 0; i < tensor->annotation->dim[d].count; i++)
            if (tensor->annotation->dim[d].at[i].axis == mesh_axis) {
                tiles[d] = sm_ceil_div(tiles[d], tensor->annotation->dim[d].at[i].size);
                return d;
            }
    return -1;
}

static void set_choices(sm_estimator *e, bool is_on)
{
    for (int a = 0; a < e->strategy->axis_count; a++) {
        const sm_strategy_axis *axis = &e->strategy->axes[a];
        for (int i = 0; i < axis->count; i++)
            e->choices[a][axis->entries[i].class] =
                (sm_class_choice){is_on ? axis->count - i : 0, axis->entries[i].unless};
    }
}

/* Fills e->tiles, and gives a hash of them. */
static uint64_t place_tensors(sm_estimator *e)
{
    uint64_t hash = (uintptr_t)e->mesh;
    set_choices(e, true);
    for (int t = 0; t < e->sketch->tensors.count; t++) {
        const sm_sketch_tensor *tensor = e->sketch->tensors.at[t];
        int rank = tensor->shape.rank;
        int64_t sizes[SM_MAX_RANK];
        memcpy(sizes, tensor->shape.dim, (size_t)rank * sizeof *sizes);
        tile *own = &e->tiles[t];
        for (int a = 0; a < e->strategy->axis_count; a++)
            own->dim[a] = (int16_t)(tensor->annotation
                                        ? annotated_dimension(tensor, e->mesh_axes[a], sizes)
                                        : sm_choose_dimension(rank, tensor->classes, e->choices[a],
                                                              e->strategy->axes[a].size, sizes));
        own->bytes = sm_type_size(tensor->shape.type);
        for (int d = 0; d < rank; d++)
            own->bytes *= (double)sizes[d];
        hash = sm_hash(hash, own->dim, (size_t)e->strategy->axis_count * sizeof *own->dim);
    }
    set_choices(e, false);
    e->work += e->sketch->tensors.count / 4 + 1;
    return hash;
}

static double held_bytes(const sm_estimator *e)
{
    double held = 1, largest = 0;
    for (int t = 0; t < e->sketch->tensors.count; t++) {
        const sm_sketch_tensor *tensor = e->sketch->tensors.at[t];
        held += tensor->held * e->tiles[t].bytes;
        if (tensor->is_temporary && tensor->held == 0)
            largest = fmax(largest, e->tiles[t].bytes);
    }
    return held + largest;
}

/* Ops. `loops` gives the loop of the op that each axis splits. */

typedef struct {
    double seconds, bytes; /* of moving it, and of the part that one device works on */
} use_price;

/* A dimension's neighbouring tiles lie along the most minor of its axes. Half of a halo is counted,
 * since the slices of a stencil share theirs. */
static double halo_seconds(const sm_estimator *e, const sm_sketch_use *use, const int *loops)
{
    const sm_shape *shape = &e->sketch->tensors.at[use->tensor]->shape;
    const tile *own = &e->tiles[use->tensor];
    double seconds = 0;
    for (int d = 0; d < shape->rank; d++) {
        unsigned axes = 0, minor = 0;
        for (int a = 0; use->halo[d] && a < e->strategy->axis_count; a++)
            if (own->dim[a] == d && loops[a] == use->factor[d])
                axes |= minor = 1U << a;
        double share = (double)use->halo[d] * e->mesh->devices[axes] / (double)shape->dim[d];
        seconds += axes ? send_seconds(e, minor, NEIGHBOURS, own->bytes * fmin(share, 1)) / 2 : 0;
    }
    return seconds;
}

/* The part of the op's elements that one device works on or, if `of_indices`, of its indices. */
static double work_share(const sm_estimator *e, const sm_sketch_op *op, const int *loops,
                         bool of_indices)
{
    double share = 1;
    unsigned done = 0;
    for (int a = 0; a < e->strategy->axis_count; a++) {
        if (loops[a] == NO_LOOP || done >> a & 1 ||
            (of_indices && op->loops[loops[a]].is_within_window))
            continue;
        unsigned mask = 0;
        for (int b = a; b < e->strategy->axis_count; b++)
            mask |= (unsigned)(loops[b] == loops[a]) << b;
        double size = (double)op->loops[loops[a]].size;
        share *= ceil(size / e->mesh->devices[mask]) / size;
        done |= mask;
    }
    return share;
}

/* The time to route the windows of a table that `axes` split, or infinity if that cannot be done.
 * A scatter's result shares its operand's routes. */
static double routing_seconds(const sm_estimator *e, const sm_sketch_op *op,
                              const sm_sketch_use *table, const int *loops, unsigned axes)
{
    enum { FURTHER_WAITS = 3 };
    for (int a = 0; a < e->strategy->axis_count; a++)
        if (axes >> a & 1 &&
            (loops[a] == NO_LOOP || !(table->indexed >> e->tiles[table->tensor].dim[a] & 1)))
            return INFINITY;
    if (table->is_result || !axes)
        return 0;
    return FURTHER_WAITS * send_seconds(e, axes, ALL_TO_ALL, 0) +
           collective_seconds(e, axes, ALL_TO_ALL,
                              op->window_bytes * work_share(e, op, loops, false));
}

static bool is_transposed(const sm_sketch_op *op, const sm_sketch_use *use, int dim)
{
    return dim >= 0 && use->factor[dim] >= 0 &&
           op->loops[use->factor[dim]].kind == SM_LOOP_IS_TRANSPOSED;
}

/* Whether an op that must move an axis from dimension `from` leaves it on `to` of its result. */
static bool is_left_transposed(const sm_sketch_op *op, const sm_sketch_use *use, int from, int to)
{
    return use->is_result && is_transposed(op, use, from) && is_transposed(op, use, to);
}

/* Prices the exchanges between a tensor's placement and the boxes that the op works on. */
static use_price price_use(const sm_estimator *e, const sm_sketch_op *op, const sm_sketch_use *use,
                           const int *loops)
{
    const sm_shape *shape = &e->sketch->tensors.at[use->tensor]->shape;
    const tile *own = &e->tiles[use->tensor];
    unsigned whole = 0, moved = 0, cut = 0, scattered = 0, summed = 0, transposed = 0;
    for (int a = 0; a < e->strategy->axis_count; a++) {
        int d = loops[a] == NO_LOOP ? -1 : shape->rank - 1;
        while (d >= 0 && use->factor[d] != loops[a])
            d--;
        unsigned bit = 1U << a;
        if (d < 0 && use->is_result && loops[a] != NO_LOOP &&
            op->loops[loops[a]].kind == SM_LOOP_IS_REDUCED)
            *(own->dim[a] >= 0 ? &scattered : &summed) |= bit;
        else if (d != own->dim[a] && !is_left_transposed(op, use, d, own->dim[a]))
            *(d < 0 ? &whole : own->dim[a] < 0 ? &cut : &moved) |= bit;
        else if (d == own->dim[a] && is_transposed(op, use, d))
            transposed |= bit;
    }
    const double *devices = e->mesh->devices;
    double bytes = own->bytes * devices[whole | scattered] / devices[cut];
    double unsplit = collective_seconds(e, scattered, RING, bytes) +
                     (use->is_result ? 0 : collective_seconds(e, whole, RING, bytes));
    if (use->indexed)
        unsplit = fmin(unsplit, routing_seconds(e, op, use, loops, whole | scattered));
    double seconds =
        unsplit + collective_seconds(e, moved | transposed, ALL_TO_ALL, own->bytes / devices[cut]) +
        (use->is_result ? collective_seconds(e, cut, RING, own->bytes) : 0) +
        2 * collective_seconds(e, summed, RING, bytes / devices[scattered]);
    return (use_price){seconds * use->share + halo_seconds(e, use, loops), bytes};
}

static double price_work(sm_estimator *e, const sm_sketch_op *op, const int *loops)
{
    double moving = 0, bytes = 0;
    for (const sm_sketch_use *use = op->uses; use < op->uses + op->use_count; use++) {
        use_price price = price_use(e, op, use, loops);
        moving += price.seconds;
        bytes += use->is_stored && !use->is_table ? price.bytes : 0;
    }
    double arithmetic = op->arithmetic_seconds * work_share(e, op, loops, true);
    double memory = op->count * bytes / e->machine->memory_bytes_per_second;
    e->work++;
    return op->count * moving + fmax(arithmetic, memory) + fmin(arithmetic, memory) / 4;
}

/* The loop that an axis splits if the op follows this use's tensor. */
static int loop_for(const sm_estimator *e, const sm_sketch_use *use, int axis)
{
    int d = e->tiles[use->tensor].dim[axis];
    return d < 0 ? NO_LOOP : use->factor[d];
}

/* Each axis starts on the loop that the last tensor to have it suggests, and then tries the loops
 * that the others suggest. */
static double price_op(sm_estimator *e, const sm_sketch_op *op)
{
    int loops[SM_MAX_STRATEGY_AXES];
    for (int a = 0; a < e->strategy->axis_count; a++) {
        loops[a] = NO_LOOP;
        for (int u = op->use_count - 1; u >= 0 && loops[a] == NO_LOOP; u--)
            loops[a] = loop_for(e, &op->uses[u], a);
    }
    double best = price_work(e, op, loops);
    for (int a = 0; a < e->strategy->axis_count; a++) {
        uint64_t tried = (uint64_t)1 << (loops[a] & 63);
        for (int u = 0; u < op->use_count; u++) {
            int kept = loops[a], other = loop_for(e, &op->uses[u], a);
            if (tried >> (other & 63) & 1)
                continue;
            tried |= (uint64_t)1 << (other & 63);
            loops[a] = other;
            double price = price_work(e, op, loops);
            loops[a] = price < best ? other : kept;
            best = fmin(best, price);
        }
    }
    return best;
}

sm_estimate sm_estimate_strategy(sm_estimator *e, const sm_sharding_strategy *strategy)
{
    void **known = sm_map_slot(&e->by_strategy, strategy,
                               sizeof(int) + (size_t)strategy->axis_count * sizeof *strategy->axes);
    if (*known)
        return *(sm_estimate *)*known;
    e->strategy = strategy;
    e->mesh = price_mesh(e, strategy);
    uint64_t effect = place_tensors(e);
    void **alike = sm_map_slot(&e->by_effect, &effect, sizeof effect);
    if (!*alike) {
        float *seconds = SM_NEW(e->arena, float, e->sketch->ops.count);
        sm_estimate estimate = {{.seconds = 1e-12, .bytes = held_bytes(e)}, seconds};
        for (int i = 0; i < e->sketch->ops.count; i++)
            estimate.cost.seconds += seconds[i] = (float)price_op(e, e->sketch->ops.at[i]);
        *alike = SM_COPY(e->arena, &estimate, 1);
    }
    return *(sm_estimate *)(*known = *alike);
}

double sm_estimates_distance(const sm_estimator *e, sm_estimate a, sm_estimate b)
{
    double sum = 0;
    for (int i = 0; i < e->sketch->ops.count; i++)
        sum += fabsf(a.op_seconds[i] - b.op_seconds[i]);
    return sum / fmax(a.cost.seconds, b.cost.seconds);
}

double *sm_estimate_class_weights(const sm_estimator *e)
{
    const sm_sketch *sketch = e->sketch;
    double *weights = SM_NEW(e->arena, double, sketch->class_count);
    for (int i = 0; i < sketch->ops.count; i++) {
        const sm_sketch_op *op = sketch->ops.at[i];
        for (int u = 0; u < op->use_count; u++) {
            const sm_sketch_tensor *tensor = sketch->tensors.at[op->uses[u].tensor];
            double runs = op->uses[u].is_table ? 1 : op->count;
            double seconds =
                op->arithmetic_seconds / op->use_count +
                runs * (double)sm_shape_bytes(&tensor->shape) / e->machine->memory_bytes_per_second;
            for (int d = 0; d < tensor->shape.rank; d++)
                if (tensor->classes[d] != SM_NO_CLASS)
                    weights[tensor->classes[d]] += seconds;
        }
    }
    return weights;
}
