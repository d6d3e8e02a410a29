/* Runs the steps of one block, which fill its buffers. */
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/blockwise/prepared.h"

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

void sm_block_multiply(const sm_block *block, const sm_block_product *product, const sm_gemm *gemm,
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
    sm_block_multiply(block, &block->p->sources[value], &gemm,
                      (char *[]){sm_block_element(block, operands[0], 0, start),
                                 sm_block_element(block, operands[1], 0, start),
                                 sm_block_buffer_of(block, value)});
}

/* Fusions */

char *sm_block_value_at(const sm_block *block, int v, int64_t column)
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
        views[i].data = sm_block_value_at(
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
