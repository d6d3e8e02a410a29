/* The work on one block: its steps, and then its share of each result. */
#include <string.h>

#include "base/scalar.h"
#include "collectives/world/spin.h"
#include "exec/kernels/blockwise/prepared.h"
#include "exec/kernels/loop.h"

sm_view sm_block_view(const sm_block *block, int tensor, char *data, int64_t rows, int64_t columns)
{
    const int *label = block->p->op->tensors.at[tensor].label;
    sm_view view = *sm_call_view(block->call, tensor);
    view.data = data;
    for (int d = 0; d < view.box.rank; d++) {
        const int64_t length = label[d] == SM_ROW_LOOP      ? rows
                               : label[d] == SM_COLUMN_LOOP ? columns
                               : label[d] < block->p->op->loop_count
                                   ? 1
                                   : sm_span_length(view.box.span[d]);
        view.box.span[d] = (sm_span){0, length};
    }
    return view;
}

/* Products */

sm_gemm sm_block_source_gemm(const sm_prepared_blockwise *p, int value, int64_t rows,
                             int64_t columns)
{
    const int *operands = p->op->values.at[value].inputs;
    sm_gemm gemm = {.depth = p->sources[value].own};
    sm_axes_add(&gemm.rows, rows, p->tensors[operands[0]].stride[SM_ROW_LOOP], 0, p->pitch);
    sm_axes_add(&gemm.columns, columns, 0, p->tensors[operands[1]].stride[SM_COLUMN_LOOP], 1);
    return gemm;
}

/* The scores are on the left. A result that accumulates is made in the thread's dense share. */
sm_gemm sm_block_sink_gemm(const sm_prepared_blockwise *p, int result, int64_t rows,
                           int64_t columns)
{
    const sm_block_result *r = &p->op->results.at[result];
    const sm_block_tensor *target = &p->tensors[p->operand_count + result];
    const int64_t lengths[] = {rows, columns}, strides[] = {p->pitch, 1};
    const int kept = target->loops & sm_label_bit(SM_ROW_LOOP) ? SM_ROW_LOOP : SM_COLUMN_LOOP;
    const int summed = SM_ROW_LOOP + SM_COLUMN_LOOP - kept;
    sm_gemm gemm = {.columns = p->sinks[result].own};
    sm_axes_add(&gemm.rows, lengths[kept], strides[kept], 0,
                r->accumulates ? sm_axes_size(&gemm.columns) : target->stride[kept]);
    sm_axes_add(&gemm.depth, lengths[summed], strides[summed],
                p->tensors[r->operand].stride[summed], 0);
    return gemm;
}

static void multiply(const sm_block *block, const sm_block_product *product, const sm_gemm *gemm,
                     char *const *data)
{
    sm_view *views = (sm_view *)(block->scratch + block->p->views_at);
    for (int side = 0; side < SM_SIDE_COUNT; side++) {
        views[side].type = product->type[side];
        views[side].data = data[side];
    }
    const sm_call call = {product->dot, views, &views[SM_RESULT], &block->p->cpu};
    sm_gemm_run(&product->engine, gemm, &call, block->scratch + block->p->kernel_at);
}

static void make_scores(const sm_block *block, int value)
{
    const int *operands = block->p->op->values.at[value].inputs;
    const int64_t start = block->columns.start;
    const sm_gemm gemm =
        sm_block_source_gemm(block->p, value, block->height, sm_span_length(block->columns));
    multiply(block, &block->p->sources[value], &gemm,
             (char *[]){sm_block_element(block, operands[0], 0, start),
                        sm_block_element(block, operands[1], 0, start),
                        sm_block_buffer_of(block, value)});
}

/* Fusions */

static char *value_at(const sm_block *block, int v, int64_t column)
{
    const sm_block_value *value = &block->p->op->values.at[v];
    if (value->kind == SM_BLOCK_OPERAND)
        return sm_block_element(block, value->inputs[0], 0, column);
    const int64_t skipped = value->per_row ? 0 : column - block->columns.start;
    return sm_block_buffer_of(block, v) + skipped * sm_type_size(value->type);
}

static void run_piece(const sm_block *block, const sm_block_step *step,
                      const sm_block_fusion *fusion, int64_t column)
{
    const int operands = step->operands.count, count = operands + step->results.count;
    sm_view *views = (sm_view *)(block->scratch + block->p->views_at);
    memcpy(views, fusion->views, (size_t)count * sizeof *views);
    for (int i = 0; i < count; i++)
        views[i].data = value_at(
            block, i < operands ? step->operands.at[i] : step->results.at[i - operands], column);
    const sm_call call = {step->fusion, views, views + operands, &block->p->cpu};
    fusion->kernel.run(fusion->kernel.state, &call, block->scratch + block->p->kernel_at);
}

static void start_reductions(const sm_block *block, const sm_block_step *step,
                             const sm_view *results)
{
    for (int i = 0; i < step->results.count; i++) {
        const sm_block_value *value = &block->p->op->values.at[step->results.at[i]];
        if (value->kind != SM_BLOCK_REDUCTION)
            continue;
        char identity[SM_MAX_ELEMENT_SIZE] = {0};
        if (value->monoid != SM_SUM)
            sm_scalar_set_identity(value->type, identity, value->monoid);
        sm_view totals = results[i];
        totals.data = sm_block_buffer_of(block, step->results.at[i]);
        sm_view_fill(&totals, identity);
    }
}

static void run_fusion(const sm_block *block, int s)
{
    const sm_prepared_blockwise *p = block->p;
    const sm_block_step *step = &p->op->steps.at[s];
    const sm_block_fusion *fusions = p->fusions[s][block->height < p->op->height];
    if (step->fusion->operands[0]->shape.rank == 1) {
        run_piece(block, step, fusions, 0);
        return;
    }
    for (int64_t w = 0, column = block->columns.start; column < block->columns.stop; w++)
        for (; p->width[w] && column + p->width[w] <= block->columns.stop; column += p->width[w]) {
            if (column == block->columns.start)
                start_reductions(block, step, fusions[w].views + step->operands.count);
            run_piece(block, step, &fusions[w], column);
        }
}

void sm_block_compute(const sm_block *block)
{
    const sm_blockwise *op = block->p->op;
    for (int s = 0; s < op->steps.count; s++) {
        if (op->steps.at[s].fusion)
            run_fusion(block, s);
        else
            make_scores(block, op->steps.at[s].results.at[0]);
    }
}

/* Results */

static void clear(const sm_block *block, int tensor, sm_span columns)
{
    static const char zero[SM_MAX_ELEMENT_SIZE];
    if (!sm_span_length(columns))
        return;
    const sm_view part =
        sm_block_view(block, tensor, sm_block_element(block, tensor, 0, columns.start),
                      block->height, sm_span_length(columns));
    sm_view_fill(&part, zero);
}

static void clear_hidden(const sm_block *block, int tensor)
{
    if (!(block->p->tensors[tensor].loops & sm_label_bit(SM_COLUMN_LOOP)))
        return;
    clear(block, tensor, (sm_span){0, block->columns.start});
    clear(block, tensor, (sm_span){block->columns.stop, block->p->length[SM_COLUMN_LOOP]});
}

/* The part of a result that the block's columns go to. */
static sm_view target_of(const sm_block *block, int tensor)
{
    return sm_block_view(block, tensor, sm_block_element(block, tensor, 0, block->columns.start),
                         block->height, sm_span_length(block->columns));
}

/* A buffer from one of its rows on, with the dimensions of a result's part. */
static sm_view buffer_like(const sm_block *block, int result, const sm_view *target, int64_t row)
{
    const sm_blockwise *op = block->p->op;
    const int v = op->results.at[result].value;
    const int *label = op->tensors.at[block->p->operand_count + result].label;
    const int64_t pitch = op->values.at[v].per_row ? 1 : block->p->pitch;
    sm_view view = *target;
    view.data = sm_block_buffer_of(block, v) + row * pitch * sm_type_size(view.type);
    for (int d = 0; d < view.box.rank; d++)
        view.stride[d] = label[d] == SM_ROW_LOOP ? pitch : 1;
    return view;
}

static void multiply_scores(const sm_block *block, int result, char *target)
{
    const sm_block_result *r = &block->p->op->results.at[result];
    const sm_gemm gemm =
        sm_block_sink_gemm(block->p, result, block->height, sm_span_length(block->columns));
    multiply(block, &block->p->sinks[result], &gemm,
             (char *[]){sm_block_buffer_of(block, r->value),
                        sm_block_element(block, r->operand, 0, block->columns.start), target});
}

static void write_result(const sm_block *block, int result)
{
    const int tensor = block->p->operand_count + result;
    const sm_view target = target_of(block, tensor);
    if (block->p->op->results.at[result].dot) {
        multiply_scores(block, result, target.data);
        return;
    }
    const sm_view buffer = buffer_like(block, result, &target, 0);
    sm_view_copy(&target, &buffer);
    clear_hidden(block, tensor);
}

static bool adds_first(const sm_block *block, int tensor)
{
    const sm_label_set loops = block->p->tensors[tensor].loops;
    for (int loop = 0; loop < block->p->op->loop_count; loop++)
        if (!(loops & sm_label_bit(loop)) && block->index[loop])
            return false;
    return true;
}

static void await_turn(const sm_block *block, int result)
{
    for (int64_t turn = 0; atomic_load(&block->added[result]) != block->place; turn++)
        sm_spin(turn);
}

static void end_turn(const sm_block *block, int result)
{
    atomic_store(&block->added[result], block->place + 1);
}

/* Blocks add to a result in their series' order, so its bits do not depend on the threads. Only the
 * addition waits for its turn, and the product before it does not. */
static void add_to_result(const sm_block *block, int result)
{
    const sm_prepared_blockwise *p = block->p;
    const int tensor = p->operand_count + result;
    const bool multiplies = p->op->results.at[result].dot;
    sm_view terms[2] = {target_of(block, tensor)};
    if (multiplies && adds_first(block, tensor) && sm_view_is_dense(terms)) {
        multiply_scores(block, result, terms->data);
        clear_hidden(block, tensor);
        await_turn(block, result);
        end_turn(block, result);
        return;
    }
    if (multiplies) {
        terms[1] = sm_view_dense(terms->type, &terms->box, block->scratch + p->share_at);
        multiply_scores(block, result, terms[1].data);
    }
    await_turn(block, result);
    if (adds_first(block, tensor))
        clear(block, tensor, (sm_span){0, p->length[SM_COLUMN_LOOP]});
    const bool sums_rows = !multiplies && !(p->tensors[tensor].loops & sm_label_bit(SM_ROW_LOOP));
    for (int64_t row = 0; row < (sums_rows ? block->height : 1); row++) {
        if (!multiplies)
            terms[1] = buffer_like(block, result, terms, row);
        sm_combine_views(p->cpu.isa, SM_SUM, terms, terms, 2);
    }
    end_turn(block, result);
}

void sm_block_finish(const sm_block *block)
{
    const sm_blockwise *op = block->p->op;
    for (int i = 0; i < op->results.count; i++) {
        if (!sm_box_elements(&block->call->results[i].box))
            continue;
        if (op->results.at[i].accumulates)
            add_to_result(block, i);
        else
            write_result(block, i);
    }
}
