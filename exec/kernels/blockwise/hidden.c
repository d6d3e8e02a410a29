/* Finds the columns of a block that a mask hides. The proof that they are hidden needs the rows'
 * reductions, which are not known beforehand. So the columns are first guessed, and the guess is
 * proved once the other columns are computed. A proof fails if a row sees no column at all, or if a
 * zero would meet an infinity or NaN. The block is then computed in full, so skipping never changes
 * what the program means. */
#include "exec/kernels/blockwise/prepared.h"
#include "exec/kernels/blockwise/scan.h"
#include "partition/blockwise/hiding.h"

typedef struct {
    const sm_block *block;
    sm_span columns;
    bool guesses;
} inquiry;

/* Any thread that finds no magnitude computes it, and all get the same. */
static double magnitude_of(const sm_block *block, int operand)
{
    double bound = atomic_load_explicit(&block->magnitudes[operand], memory_order_relaxed);
    if (bound < 0) {
        const int64_t *length = block->p->length;
        const sm_view all = sm_block_view(block, operand, block->bases[operand],
                                          length[SM_ROW_LOOP], length[SM_COLUMN_LOOP]);
        bound = sm_range_magnitude(&all);
        atomic_store_explicit(&block->magnitudes[operand], bound, memory_order_relaxed);
    }
    return bound;
}

static sm_range product_range(const inquiry *q, int v)
{
    const sm_block_value *value = &q->block->p->op->values.at[v];
    const double depth = (double)sm_axes_size(&q->block->p->sources[v].own);
    const double bound = 2 * depth * magnitude_of(q->block, value->inputs[0]) *
                         magnitude_of(q->block, value->inputs[1]);
    const sm_range range = sm_range_rounded((sm_range){-bound, bound}, value->type);
    return sm_range_is_finite(range) ? range : sm_range_of_type(value->type);
}

static sm_range summarised_range(const inquiry *q, int operand, sm_type type)
{
    const sm_block *block = q->block;
    const sm_prepared_blockwise *p = block->p;
    const sm_block_tensor *tensor = &p->tensors[operand];
    sm_row_summary *summary = (sm_row_summary *)(block->scratch + tensor->summary_at);
    const int64_t all = p->length[SM_COLUMN_LOOP];
    for (int64_t at = 0; summary->of != block->bases[operand] && at < all; at += p->grain)
        summary->grains[at / p->grain] =
            sm_range_of_line(p->cpu.isa, type, sm_block_element(block, operand, 0, at),
                             tensor->stride[SM_COLUMN_LOOP], sm_min(p->grain, all - at));
    summary->of = block->bases[operand];
    const sm_range *grain = &summary->grains[q->columns.start / p->grain];
    sm_range range = *grain;
    while (++grain < &summary->grains[sm_ceil_div(q->columns.stop, p->grain)])
        range = sm_range_union(range, *grain);
    return range;
}

/* A guess reads only the first and last rows of a matrix. */
static sm_range operand_range(const inquiry *q, int operand, sm_type type)
{
    const sm_block *block = q->block;
    const sm_isa isa = block->p->cpu.isa;
    const int64_t *stride = block->p->tensors[operand].stride, start = q->columns.start;
    const char *first = sm_block_element(block, operand, 0, start);
    if (!stride[SM_COLUMN_LOOP])
        return sm_range_of_line(isa, type, first, stride[SM_ROW_LOOP], block->height);
    if (!stride[SM_ROW_LOOP])
        return summarised_range(q, operand, type);
    const int64_t width = sm_span_length(q->columns);
    const int64_t step = q->guesses ? sm_max(block->height - 1, 1) : 1;
    sm_range range = sm_range_of_line(isa, type, first, stride[SM_COLUMN_LOOP], width);
    for (int64_t row = step; row < block->height; row += step) {
        if (type == SM_PRED && range.low < range.high)
            break;
        const char *line = sm_block_element(block, operand, row, start);
        range =
            sm_range_union(range, sm_range_of_line(isa, type, line, stride[SM_COLUMN_LOOP], width));
    }
    return range;
}

static sm_range read_range(const void *context, int v)
{
    const inquiry *q = context;
    const sm_block *block = q->block;
    const sm_block_value *value = &block->p->op->values.at[v];
    if (value->per_row)
        return sm_range_of_line(block->p->cpu.isa, value->type, sm_block_buffer_of(block, v), 1,
                                block->height);
    return value->kind == SM_BLOCK_PRODUCT ? product_range(q, v)
                                           : operand_range(q, value->inputs[0], value->type);
}

static bool is_hidden(const sm_block *block, sm_span columns, bool guesses)
{
    const inquiry q = {block, columns, guesses};
    const sm_hiding_test test = {block->p->op, read_range, &q, guesses,
                                 (sm_known_range *)(block->scratch + block->p->ranges_at)};
    return sm_hides_scores(&test);
}

/* Takes hidden columns off one end of `units`, which counts in grains, and leaves at
 * least `kept`. The steps grow while they succeed, since a long span is as quick to test as a short
 * one, but may be hidden for several reasons, which one test cannot show. */
static sm_span trim(const sm_block *block, sm_span units, bool from_end, int64_t kept, bool guesses)
{
    const int64_t grain = block->p->grain, all = block->p->length[SM_COLUMN_LOOP];
    bool grows = guesses;
    int64_t step = guesses ? 1 : sm_span_length(units);
    while ((step = sm_min(step, sm_span_length(units) - kept)) > 0) {
        const int64_t start = from_end ? units.stop - step : units.start;
        if (!is_hidden(block, (sm_span){start * grain, sm_min((start + step) * grain, all)},
                       guesses)) {
            step /= 2;
            grows = false;
            continue;
        }
        units = from_end ? (sm_span){units.start, start} : (sm_span){start + step, units.stop};
        step *= grows ? 2 : 1;
    }
    return units;
}

sm_span sm_block_guess_columns(const sm_block *block)
{
    const int64_t grain = block->p->grain, all = block->p->length[SM_COLUMN_LOOP];
    sm_span units = {0, sm_ceil_div(all, grain)};
    units = trim(block, trim(block, units, true, 1, true), false, 1, true);
    return (sm_span){units.start * grain, sm_min(units.stop * grain, all)};
}

bool sm_block_rest_is_hidden(const sm_block *block)
{
    const int64_t grain = block->p->grain, all = block->p->length[SM_COLUMN_LOOP];
    const sm_span before = {0, block->columns.start / grain};
    const sm_span after = {sm_ceil_div(block->columns.stop, grain), sm_ceil_div(all, grain)};
    if (sm_span_length(block->columns) == all)
        return true;
    for (int i = 0; i < block->p->op->results.count; i++) {
        const sm_block_result *result = &block->p->op->results.at[i];
        if (result->dot && !isfinite(magnitude_of(block, result->operand)))
            return false;
    }
    return !sm_span_length(trim(block, after, true, 0, false)) &&
           !sm_span_length(trim(block, before, false, 0, false));
}
