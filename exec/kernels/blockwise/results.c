/* Writes or adds a block's share of each result. */
#include "collectives/world/spin.h"
#include "exec/kernels/blockwise/prepared.h"
#include "exec/kernels/loop.h"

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

/* Some of the columns of one result. A result that lacks the column loop is one part. */
typedef struct {
    const sm_block *block;
    const sm_block_result *result;
    int index, tensor;
    sm_span columns, computed;
} part;

static bool has_loop(const part *p, int loop)
{
    return p->block->p->tensors[p->tensor].loops & sm_label_bit(loop);
}

static sm_view target_of(const part *p, sm_span columns)
{
    char *data = sm_block_element(p->block, p->tensor, 0, columns.start);
    return sm_block_view(p->block, p->tensor, data, p->block->height, sm_span_length(columns));
}

static void clear(const part *p, sm_span columns)
{
    static const char zero[SM_MAX_ELEMENT_SIZE];
    if (sm_span_length(columns) <= 0)
        return;
    const sm_view target = target_of(p, columns);
    sm_view_fill(&target, zero);
}

static void clear_hidden(const part *p)
{
    if (!has_loop(p, SM_COLUMN_LOOP))
        return;
    clear(p, (sm_span){p->columns.start, p->computed.start});
    clear(p, (sm_span){p->computed.stop, p->columns.stop});
}

/* The result's value from one of its rows on, with the dimensions of `target`. */
static sm_view value_like(const part *p, const sm_view *target, int64_t row)
{
    const sm_blockwise *op = p->block->p->op;
    const int *label = op->tensors.at[p->tensor].label;
    const int64_t pitch = op->values.at[p->result->value].per_row ? 1 : p->block->p->pitch;
    sm_view view = *target;
    view.data = sm_block_value_at(p->block, p->result->value, p->computed.start) +
                row * pitch * sm_type_size(view.type);
    for (int d = 0; d < view.box.rank; d++)
        view.stride[d] = label[d] == SM_ROW_LOOP ? pitch : 1;
    return view;
}

static void multiply_scores(const part *p, char *target)
{
    const sm_block *block = p->block;
    const sm_gemm gemm =
        sm_block_sink_gemm(block->p, p->index, block->height, sm_span_length(p->computed));
    sm_block_multiply(block, &block->p->sinks[p->index], &gemm,
                      (char *[]){sm_block_value_at(block, p->result->value, p->computed.start),
                                 sm_block_element(block, p->result->operand, 0, p->computed.start),
                                 target});
}

static void write_part(const part *p)
{
    const sm_view target = target_of(p, p->computed);
    if (p->result->dot) {
        multiply_scores(p, target.data);
    } else {
        const sm_view value = value_like(p, &target, 0);
        sm_view_copy(&target, &value);
    }
    clear_hidden(p);
}

static bool adds_first(const part *p)
{
    for (int loop = 0; loop < p->block->p->op->loop_count; loop++)
        if (!has_loop(p, loop) && p->block->index[loop])
            return false;
    return true;
}

static void await_turn(const sm_block *block, _Atomic int64_t *added)
{
    for (int64_t turn = 0; atomic_load(added) != block->place; turn++)
        sm_spin(turn);
}

/* Only the addition waits for its turn, and the product before it does not. */
static void add_computed(const part *p, _Atomic int64_t *added)
{
    const sm_block *block = p->block;
    const bool multiplies = p->result->dot, first = adds_first(p);
    sm_view terms[2] = {target_of(p, p->computed)};
    if (multiplies && first && sm_view_is_dense(terms)) {
        write_part(p);
        return;
    }
    if (multiplies) {
        terms[1] = sm_view_dense(terms->type, &terms->box, block->scratch + block->p->share_at);
        multiply_scores(p, terms[1].data);
    }
    await_turn(block, added);
    if (first)
        clear(p, p->columns);
    const bool sums_rows = !multiplies && !has_loop(p, SM_ROW_LOOP);
    for (int64_t row = 0; row < (sums_rows ? block->height : 1); row++) {
        if (!multiplies)
            terms[1] = value_like(p, terms, row);
        sm_combine_views(block->p->cpu.isa, SM_SUM, terms, terms, 2);
    }
}

/* Blocks add to each part in their series' order, so its bits do not depend on the threads. */
static void add_parts(part p)
{
    const sm_block *block = p.block;
    const int64_t all = p.columns.stop;
    const int64_t width = has_loop(&p, SM_COLUMN_LOOP) ? sm_block_part_width(block->p->op) : all;
    _Atomic int64_t *added = block->added + p.index * block->p->parts;
    for (int64_t start = 0; start < all; start += width, added++) {
        p.columns = (sm_span){start, sm_min(start + width, all)};
        p.computed = sm_span_intersect(p.columns, block->columns);
        if (sm_span_length(p.computed))
            add_computed(&p, added);
        else if (adds_first(&p))
            clear(&p, p.columns);
        await_turn(block, added);
        atomic_store(added, block->place + 1);
    }
}

void sm_block_finish(const sm_block *block)
{
    const sm_blockwise *op = block->p->op;
    for (int i = 0; i < op->results.count; i++) {
        const part whole = {.block = block,
                            .result = &op->results.at[i],
                            .index = i,
                            .tensor = block->p->operand_count + i,
                            .columns = {0, block->p->length[SM_COLUMN_LOOP]},
                            .computed = block->columns};
        if (!sm_box_elements(&block->call->results[i].box))
            continue;
        if (whole.result->accumulates)
            add_parts(whole);
        else
            write_part(&whole);
    }
}
