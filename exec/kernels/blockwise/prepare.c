/* Prepares a BLOCKWISE node: its loops on this device, its inner kernels and its scratch. */
#include "base/scalar.h"
#include "exec/kernels/blockwise.h"
#include "exec/kernels/blockwise/prepared.h"
#include "exec/kernels/nest.h"
#include "partition/blockwise/hiding.h"

typedef struct {
    sm_arena *arena;
    const sm_call *call;
    sm_prepared_blockwise *p;
    int64_t kernel_bytes, share_bytes;
    int most_views;
} preparer;

/* With no scores on this device, there are only sums and reductions of nothing. */
static void run_empty(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    const sm_blockwise *op = call->node->blockwise;
    for (int i = 0; i < op->results.count; i++) {
        const sm_block_value *value = &op->values.at[op->results.at[i].value];
        if (value->per_row && value->kind != SM_BLOCK_REDUCTION)
            value = &op->values.at[value->inputs[0]];
        char identity[SM_MAX_ELEMENT_SIZE] = {0};
        if (value->monoid == SM_MAX || value->monoid == SM_MIN)
            sm_scalar_set_identity(call->results[i].type, identity, value->monoid);
        if (sm_box_elements(&call->results[i].box))
            sm_view_fill(&call->results[i], identity);
    }
}

static sm_box find_loops(const sm_call *call)
{
    const sm_blockwise *op = call->node->blockwise;
    const sm_block_value *product = sm_first_block_product(op);
    sm_box loops = {.rank = op->loop_count};
    for (int side = 0; side < 2; side++) {
        const sm_box *box = &call->operands[product->inputs[side]].box;
        const int *label = op->tensors.at[product->inputs[side]].label;
        for (int d = 0; d < box->rank; d++)
            if (label[d] != SM_NO_LABEL && label[d] < op->loop_count)
                loops.span[label[d]] = box->span[d];
    }
    return loops;
}

static sm_block_tensor describe_tensor(const sm_view *view, const int *label, const sm_box *loops)
{
    sm_block_tensor tensor = {0};
    for (int d = 0; d < view->box.rank; d++) {
        if (label[d] == SM_NO_LABEL || label[d] >= loops->rank)
            continue;
        tensor.loops |= sm_label_bit(label[d]);
        tensor.stride[label[d]] = view->stride[d];
        tensor.origin += (loops->span[label[d]].start - view->box.span[d].start) * view->stride[d];
    }
    return tensor;
}

/* Products */

/* The axes that a product's tensor has beside the loops. `partner` has the same ones. */
static sm_gemm_axes own_axes(const preparer *r, int tensor, sm_side side, int partner,
                             sm_side its_side)
{
    const sm_blockwise *op = r->p->op;
    const sm_view *view = sm_call_view(r->call, tensor), *other = sm_call_view(r->call, partner);
    sm_gemm_axes axes = {0};
    for (int d = 0; d < view->box.rank; d++) {
        const int label = op->tensors.at[tensor].label[d];
        if (label < op->loop_count)
            continue;
        int64_t stride[SM_SIDE_COUNT] = {0};
        stride[side] = view->stride[d];
        stride[its_side] = other->stride[sm_labelled_dimension(&op->tensors.at[partner], label)];
        sm_axes_add(&axes, sm_span_length(view->box.span[d]), stride[SM_LEFT], stride[SM_RIGHT],
                    stride[SM_RESULT]);
    }
    return axes;
}

static void create_engine(preparer *r, sm_block_product *product, const sm_gemm *largest)
{
    sm_view views[SM_SIDE_COUNT] = {0};
    for (int side = 0; side < SM_SIDE_COUNT; side++)
        views[side].type = product->type[side];
    const sm_call call = {product->dot, views, &views[SM_RESULT], &r->p->cpu};
    product->engine = sm_gemm_engine_create(&call, largest);
    r->kernel_bytes = sm_max(r->kernel_bytes, sm_gemm_scratch_bytes(&product->engine));
}

static void prepare_source(preparer *r, int v)
{
    sm_prepared_blockwise *p = r->p;
    const sm_block_value *value = &p->op->values.at[v];
    const sm_view *operands = r->call->operands;
    p->sources[v] = (sm_block_product){
        .own = own_axes(r, value->inputs[0], SM_LEFT, value->inputs[1], SM_RIGHT),
        .dot = value->node,
        .type = {operands[value->inputs[0]].type, operands[value->inputs[1]].type, value->type}};
    const sm_gemm largest = sm_block_source_gemm(p, v, p->op->height, p->length[SM_COLUMN_LOOP]);
    create_engine(r, &p->sources[v], &largest);
}

static void prepare_sink(preparer *r, int i)
{
    sm_prepared_blockwise *p = r->p;
    const sm_block_result *result = &p->op->results.at[i];
    sm_block_product *product = &p->sinks[i];
    *product = (sm_block_product){
        .own = own_axes(r, p->operand_count + i, SM_RESULT, result->operand, SM_RIGHT),
        .dot = result->dot,
        .type = {p->op->values.at[result->value].type, r->call->operands[result->operand].type,
                 r->call->results[i].type}};
    int64_t dense = 1;
    for (int d = product->own.count - 1; result->accumulates && d >= 0; d--) {
        product->own.at[d].stride[SM_RESULT] = dense;
        dense *= product->own.at[d].size;
    }
    const bool in_parts = p->tensors[p->operand_count + i].loops & sm_label_bit(SM_COLUMN_LOOP);
    const sm_gemm largest = sm_block_sink_gemm(
        p, i, p->op->height, in_parts ? sm_block_part_width(p->op) : p->length[SM_COLUMN_LOOP]);
    create_engine(r, product, &largest);
    if (result->accumulates)
        r->share_bytes = sm_max(r->share_bytes, sm_axes_size(&largest.rows) * dense *
                                                    sm_type_size(product->type[SM_RESULT]));
}

/* Fusions */

static sm_view piece_view(const sm_prepared_blockwise *p, int v, int rank, int64_t height,
                          int64_t width)
{
    const sm_block_value *value = &p->op->values.at[v];
    sm_view view = {.type = value->type, .box = {rank, {{0, height}, {0, width}}}};
    const bool is_operand = value->kind == SM_BLOCK_OPERAND;
    const int64_t own[] = {value->per_row ? 1 : p->pitch, !value->per_row};
    for (int d = 0; d < rank; d++)
        view.stride[d] = is_operand ? p->tensors[value->inputs[0]].stride[d] : own[d];
    return view;
}

/* About how many pieces of that size a step has. A span has at most three of any but the widest. */
static double expected_runs(const sm_prepared_blockwise *p, int64_t height, int64_t width)
{
    const sm_blockwise *op = p->op;
    const int64_t blocks = height == op->height ? sm_ceil_div(op->longest[SM_ROW_LOOP], height) : 1;
    const double visible = op->visible_share * (double)op->longest[SM_COLUMN_LOOP];
    const double pieces =
        width ? fmin(visible / (double)width, width == p->width[0] ? INFINITY : 1.5) : 1;
    return sm_blockwise_extent(op, SM_FIRST_BATCH_LOOP) * (double)blocks * pieces;
}

static sm_status prepare_piece(preparer *r, const sm_block_step *step, int64_t height,
                               int64_t width, sm_block_fusion *out, sm_error *err)
{
    const sm_node *fusion = step->fusion;
    const int operands = step->operands.count, count = operands + step->results.count;
    out->views = SM_NEW(r->arena, sm_view, count);
    for (int i = 0; i < operands; i++)
        out->views[i] =
            piece_view(r->p, step->operands.at[i], fusion->operands[i]->shape.rank, height, width);
    for (int i = 0; i < step->results.count; i++)
        out->views[operands + i] =
            piece_view(r->p, step->results.at[i], fusion->results[i]->shape.rank, height, width);
    const sm_call call = {fusion, out->views, out->views + operands, &r->p->cpu};
    const bool reduces = sm_attr_list(fusion, SM_ATTR_DIMENSIONS).count > 0;
    SM_TRY(sm_prepare_inner_fusion(r->arena, &call, r->call->node,
                                   expected_runs(r->p, height, width), reduces, &out->kernel, err));
    r->kernel_bytes = sm_max(r->kernel_bytes, out->kernel.scratch_bytes);
    r->most_views = (int)sm_max(r->most_views, count);
    return SM_OK;
}

static sm_status prepare_fusion(preparer *r, int s, sm_error *err)
{
    const sm_prepared_blockwise *p = r->p;
    const sm_block_step *step = &p->op->steps.at[s];
    const int64_t height = p->op->height, rows = p->length[SM_ROW_LOOP];
    const int64_t heights[SM_BLOCK_HEIGHTS] = {rows < height ? 0 : height, rows % height};
    const bool per_row = step->fusion->operands[0]->shape.rank == 1;
    for (int h = 0; h < SM_BLOCK_HEIGHTS; h++)
        for (int w = 0; heights[h] && w < SM_BLOCK_WIDTHS; w++)
            if (per_row ? w == 0 : p->width[w] > 0)
                SM_TRY(prepare_piece(r, step, heights[h], per_row ? 0 : p->width[w],
                                     &p->fusions[s][h][w], err));
    return SM_OK;
}

static sm_status prepare_steps(preparer *r, sm_error *err)
{
    sm_prepared_blockwise *p = r->p;
    const sm_blockwise *op = p->op;
    p->sources = SM_NEW(r->arena, sm_block_product, op->values.count);
    p->sinks = SM_NEW(r->arena, sm_block_product, op->results.count);
    p->fusions = sm_alloc(r->arena, (size_t)op->steps.count, sizeof *p->fusions);
    for (int s = 0; s < op->steps.count; s++) {
        if (op->steps.at[s].fusion)
            SM_TRY(prepare_fusion(r, s, err));
        else
            prepare_source(r, op->steps.at[s].results.at[0]);
    }
    for (int i = 0; i < op->results.count; i++)
        if (op->results.at[i].dot)
            prepare_sink(r, i);
    return SM_OK;
}

/* Work and scratch */

static void divide_work(const preparer *r)
{
    sm_prepared_blockwise *p = r->p;
    const sm_blockwise *op = p->op;
    const int64_t columns = p->length[SM_COLUMN_LOOP];
    p->grain = sm_blockwise_reads_columns(op) ? op->grain : columns;
    for (int64_t w = 0, width = 16 * p->grain; w < SM_BLOCK_WIDTHS - 1; w++, width /= 4)
        p->width[w] = width <= columns ? width : 0;
    p->width[SM_BLOCK_WIDTHS - 1] = columns % p->grain;
    p->pitch = sm_block_pitch(columns);
    p->parts = sm_ceil_div(columns, sm_block_part_width(op));
    for (int i = 0; i < op->results.count; i++)
        p->summed |= ~p->tensors[p->operand_count + i].loops;
    p->series_length = p->row_blocks = sm_ceil_div(p->length[SM_ROW_LOOP], op->height);
    p->series_count = 1;
    for (int loop = SM_FIRST_BATCH_LOOP; loop < op->loop_count; loop++)
        *(p->summed & sm_label_bit(loop) ? &p->series_length : &p->series_count) *= p->length[loop];
    p->threads =
        (int)sm_min(sm_min(sm_pool_threads(r->call->cpu->pool), p->series_count * p->series_length),
                    sm_blockwise_most_threads(r->call->node));
}

static int64_t take_scratch(sm_prepared_blockwise *p, int64_t bytes)
{
    const int64_t start = p->thread_bytes;
    p->thread_bytes += sm_round_up(bytes, 64);
    return start;
}

static void lay_out_scratch(const preparer *r)
{
    sm_prepared_blockwise *p = r->p;
    const sm_blockwise *op = p->op;
    p->buffer_at = SM_NEW(r->arena, int64_t, op->buffers.count);
    for (int i = 0; i < op->buffers.count; i++) {
        const sm_block_buffer *buffer = &op->buffers.at[i];
        p->buffer_at[i] =
            take_scratch(p, (buffer->per_row ? 1 : p->pitch) * op->height * buffer->element_size);
    }
    p->share_at = take_scratch(p, r->share_bytes);
    p->views_at = take_scratch(p, r->most_views * (int64_t)sizeof(sm_view));
    p->bases_at = take_scratch(p, op->tensors.count * (int64_t)sizeof(char *));
    p->ranges_at = take_scratch(p, op->values.count * (int64_t)sizeof(sm_known_range));
    for (const sm_block_value *v = op->values.at; v < op->values.at + op->values.count; v++) {
        sm_block_tensor *tensor = v->kind == SM_BLOCK_OPERAND ? &p->tensors[v->inputs[0]] : NULL;
        if (tensor && tensor->stride[SM_COLUMN_LOOP] && !tensor->stride[SM_ROW_LOOP])
            tensor->summary_at =
                take_scratch(p, (int64_t)sizeof(sm_row_summary) +
                                    sm_ceil_div(p->length[SM_COLUMN_LOOP], p->grain) *
                                        (int64_t)sizeof(sm_range));
    }
    p->kernel_at = take_scratch(p, r->kernel_bytes);
    const int64_t batch = p->series_count * p->series_length / p->row_blocks;
    p->shared_bytes =
        sm_round_up(batch * op->tensors.count * p->parts * (int64_t)sizeof(int64_t), 64);
}

sm_status sm_prepare_blockwise(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_blockwise *op = call->node->blockwise;
    const sm_box loops = find_loops(call);
    if (!sm_box_elements(&loops)) {
        *out = (sm_kernel){.run = run_empty};
        return SM_OK;
    }
    sm_prepared_blockwise *p = SM_NEW(arena, sm_prepared_blockwise, 1);
    p->op = op;
    p->operand_count = call->node->operand_count;
    p->cpu = *call->cpu;
    p->cpu.pool = NULL;
    for (int loop = 0; loop < op->loop_count; loop++)
        p->length[loop] = sm_span_length(loops.span[loop]);
    p->tensors = SM_NEW(arena, sm_block_tensor, op->tensors.count);
    for (int t = 0; t < op->tensors.count; t++)
        p->tensors[t] = describe_tensor(sm_call_view(call, t), op->tensors.at[t].label, &loops);
    preparer r = {.arena = arena, .call = call, .p = p, .most_views = SM_SIDE_COUNT};
    divide_work(&r);
    SM_TRY(prepare_steps(&r, err));
    lay_out_scratch(&r);
    *out = (sm_kernel){sm_blockwise_run, p, p->shared_bytes + p->threads * p->thread_bytes};
    return SM_OK;
}
