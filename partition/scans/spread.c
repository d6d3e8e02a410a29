/* Spreads one scan over stages, and cuts its batch into microbatches if that is quicker. */
#include "partition/scans/batch.h"
#include "partition/scans/loops.h"
#include "partition/scans/rewrites.h"
#include "partition/scans/stages.h"

enum {
    MICROBATCHES_PER_STAGE = 4, /* more would shrink the bubble little */
    SHORTEST_ROW = 16,          /* shorter rows count as parts of one */
    CUT_ROW_LENGTH = 128,       /* the length that rows count as if they are cut themselves */
    LEAST_ROWS = 8,             /* of a microbatch */
    OVERHEAD_ROWS =
        12 /* reading a layer's weights takes as long as multiplying so many rows by them */
};

/* A batch dimension is cut as [tiles, microbatches, rest], so that a microbatch has a share of each
 * of the batch's own tiles. */
typedef struct {
    sm_scan_batch batch;
    sm_shrinking shrinking;
    int64_t tiles;
} batch_cut;

/* The share of a stage's time that goes into useful work. */
static double efficiency(int stages, int64_t microbatches, double rows)
{
    rows /= (double)microbatches;
    return (double)microbatches / (double)(microbatches + stages - 1) * rows /
           (rows + OVERHEAD_ROWS);
}

static int64_t best_microbatches(int stages, int64_t divisor, double rows)
{
    int64_t best = 1;
    for (int64_t count = 2;
         count <= (int64_t)MICROBATCHES_PER_STAGE * stages && rows >= (double)(LEAST_ROWS * count);
         count++)
        if (divisor % count == 0 &&
            efficiency(stages, count, rows) > efficiency(stages, best, rows))
            best = count;
    return best;
}

static int largest_carry(const sm_scan_loop *scan)
{
    int largest = -1;
    sm_value *const *results = scan->loop->results;
    for (int i = 0; i < scan->loop->result_count; i++)
        if (scan->states[i].role == SM_CARRY_STATE &&
            (largest < 0 ||
             sm_shape_bytes(&results[i]->shape) > sm_shape_bytes(&results[largest]->shape)))
            largest = i;
    return largest;
}

/* Gives whether the scan is to have several microbatches. */
static bool cut_batch(const sm_staging *staging, const sm_preferred_placements *preferred,
                      int carry, batch_cut *out)
{
    const sm_value *value = staging->scan->loop->results[carry];
    const sm_placement *placement = sm_placement_avoiding(
        staging->program->devices, preferred->values[value->id], staging->axis);
    int last = value->shape.rank - 1;
    for (int d = 0; d <= last; d++) {
        if (!sm_find_scan_batch(staging->program, staging->scan, carry, d, &out->batch))
            continue;
        out->tiles = sm_axis_size(placement->dim[d]->axis);
        int64_t row =
            d == last ? CUT_ROW_LENGTH : sm_max(placement->dim[last]->longest, SHORTEST_ROW);
        double rows = (double)placement->largest / (double)row;
        rows *= staging->program->always_methods ? CUT_ROW_LENGTH * OVERHEAD_ROWS : 1;
        int64_t divisor = out->batch.divisor % out->tiles ? 1 : out->batch.divisor / out->tiles;
        out->shrinking =
            (sm_shrinking){best_microbatches(staging->axis->size, divisor, rows), out->batch.dims};
        if (out->shrinking.parts > 1)
            return true;
    }
    return false;
}

static bool is_splat(const sm_value *value)
{
    return value->node && value->node->op == SM_OP_BROADCAST &&
           !value->node->operands[0]->shape.rank;
}

/* `x` has the elements of the scan's value `like`. */
static sm_batched cut_value(const sm_emitter *e, const batch_cut *cut, sm_value *x,
                            const sm_value *like)
{
    int dim = cut ? sm_shrunk_dim(&cut->shrinking, like) : -1;
    if (dim < 0)
        return (sm_batched){x, -1};
    sm_shape shape = {x->shape.type, x->shape.rank + 2, {0}};
    for (int d = 0; d < x->shape.rank; d++)
        shape.dim[d + 2 * (d >= dim)] = x->shape.dim[d];
    shape.dim[dim] = cut->tiles;
    shape.dim[dim + 1] = cut->shrinking.parts;
    shape.dim[dim + 2] /= cut->tiles * cut->shrinking.parts;
    return (sm_batched){is_splat(x)
                            ? sm_emit_broadcast(e, x->node->operands[0], &shape, (sm_ints){0})
                            : sm_emit_reshape(e, x, &shape),
                        dim + 1};
}

/* An input is a value from outside, or else a constant of the body's own that shrinks. */
static sm_batched cut_input(const sm_staging *staging, const sm_emitter *e, const batch_cut *cut,
                            sm_value *input)
{
    const sm_region *body = sm_scan_body(staging->scan);
    if (sm_is_defined_within(input, body))
        return cut_value(
            e, cut, sm_region_append(e->graph, e->region, input->node, &input->shape)->results[0],
            input);
    if (!cut || !is_splat(input))
        return cut_value(e, cut, input, input);
    sm_shape shape = sm_shrunk_shape(&cut->shrinking, input);
    return (sm_batched){sm_emit_broadcast(e, input->node->operands[0], &shape, (sm_ints){0}), -1};
}

static void fill_staging(sm_staging *staging, const sm_emitter *e, const batch_cut *cut)
{
    const sm_scan_loop *scan = staging->scan;
    const sm_node *loop = scan->loop;
    for (int i = 0; cut && i < loop->result_count; i++)
        if (scan->states[i].role == SM_TOTAL_STATE && !cut->batch.sums[i])
            sm_carry_total(scan, i);
    sm_start_staging(staging);
    for (int i = 0; i < loop->result_count; i++)
        staging->states[i] = (sm_staged_state){
            cut_value(e, cut, loop->operands[i], loop->results[i]), cut && cut->batch.sums[i]};
    for (int i = 0; i < staging->copier.inputs.count; i++)
        if (sm_is_staging_input(staging, staging->copier.inputs.at[i]))
            staging->inputs[i] = cut_input(staging, e, cut, staging->copier.inputs.at[i]);
    for (int i = 0; i < scan->reads.count; i++) {
        sm_value *source = scan->reads.at[i].slice->operands[0];
        if (source->region != sm_scan_body(scan))
            staging->stacks[i] = cut_value(e, cut, source, source);
    }
}

sm_value **sm_spread_scan(const sm_prepared_program *program,
                          const sm_preferred_placements *preferred, const sm_emitter *e,
                          const sm_scan_loop *scan)
{
    sm_staging staging = {program, scan, sm_scan_axis(program, preferred, scan), .microbatches = 1};
    if (!staging.axis)
        return NULL;
    int carry = largest_carry(scan);
    batch_cut cut;
    bool cuts = carry >= 0 && cut_batch(&staging, preferred, carry, &cut);
    /* If the stages' devices share each trip's work now, taking turns could only be slower. */
    if (carry >= 0 && !cuts &&
        !sm_axes_independent(program->devices,
                             preferred->values[scan->loop->results[carry]->id]->tiles,
                             staging.axis))
        return NULL;
    if (cuts) {
        staging.microbatches = cut.shrinking.parts;
        staging.shrinking = &cut.shrinking;
    }
    fill_staging(&staging, e, cuts ? &cut : NULL);
    sm_value **results = sm_emit_stages(e, &staging);
    for (int i = 0; i < scan->loop->result_count; i++)
        results[i] = sm_emit_as(e, results[i], &scan->loop->results[i]->shape);
    return results;
}
