/* Folding rows with a compiled reducer. */
#include "exec/kernels/structured/reduce/rows.h"

enum { WIDEST_ROW = 256, WIDE_ROW = 64, FEW_ROWS = 32, BUFFERS = 3 };

static int64_t array_bytes(const sm_rows *rows, int i)
{
    return sm_round_up(
        rows->kept.elements * rows->reduced.elements * sm_type_size(rows->reducer.types[i]), 64);
}

static void cut_operand(sm_rows *rows, const sm_box *box, sm_ints dimensions)
{
    sm_box reduced = {0}, kept = {0};
    for (int d = 0; d < box->rank; d++) {
        if (sm_ints_has(dimensions, d)) {
            rows->order[reduced.rank] = d;
            reduced.span[reduced.rank++] = box->span[d];
        } else {
            rows->order[dimensions.count + kept.rank] = d;
            kept.span[kept.rank++] = box->span[d];
        }
    }
    int64_t height = sm_box_elements(&reduced);
    rows->kept = sm_blocks_cut(&kept, sm_max(WIDEST_ROW, SM_FUNCTION_BLOCK / height));
    rows->reduced = sm_blocks_cut(&reduced, SM_FUNCTION_BLOCK / rows->kept.elements);
    rows->in_turn = rows->kept.elements >= WIDE_ROW || height <= FEW_ROWS;
}

sm_status sm_rows_plan(sm_arena *arena, const sm_call *call, sm_ints dimensions, sm_rows *out,
                       sm_error *err)
{
    const sm_node *node = call->node;
    const sm_view *x = call->operands;
    *out = (sm_rows){0};
    cut_operand(out, &x->box, dimensions);
    SM_TRY(sm_function_compile(arena, sm_widen_reducer(arena, node, node->regions[0]),
                               call->cpu->isa, out->kept.elements * out->reduced.elements,
                               &out->reducer, err));
    sm_function_generate(arena, &out->reducer, call, (double)sm_box_elements(&x->box));
    int64_t n = node->result_count, bytes = out->reducer.scratch_bytes;
    out->pointers_at = sm_reserve_scratch(&bytes, BUFFERS * n * (int64_t)sizeof(char *));
    out->views_at = sm_reserve_scratch(&bytes, 3 * n * (int64_t)sizeof(sm_view));
    out->buffers_at = bytes;
    for (int i = 0; i < n; i++)
        bytes += BUFFERS * array_bytes(out, i);
    out->job = (sm_parallel){
        .items = out->kept.count,
        .item_bytes = sm_box_elements(&x->box) / out->kept.count * sm_type_size(x->type) * n,
        .thread_bytes = bytes,
    };
    return SM_OK;
}

sm_row_block sm_rows_open(const sm_rows *rows, int64_t index, char *scratch)
{
    int n = rows->reducer.output_count;
    char **arrays = (char **)(scratch + rows->pointers_at), *next = scratch + rows->buffers_at;
    for (int i = 0; i < BUFFERS * n; i++) {
        arrays[i] = next;
        next += array_bytes(rows, i % n);
    }
    sm_box kept = sm_blocks_at(&rows->kept, index);
    return (sm_row_block){rows,   scratch,    kept,          sm_box_elements(&kept),
                          arrays, arrays + n, arrays + n + n};
}

sm_view sm_rows_part(const sm_row_block *block, const sm_view *x, const sm_box *reduced)
{
    sm_view permuted = sm_view_permute(x, block->plan->order);
    sm_box box = *reduced;
    for (int d = 0; d < block->kept.rank; d++)
        box.span[box.rank++] = block->kept.span[d];
    return sm_view_crop(&permuted, &box);
}

void sm_rows_load(const sm_row_block *block, int i, const sm_view *part)
{
    const sm_function *reducer = &block->plan->reducer;
    sm_view terms = sm_view_dense(reducer->types[i], &part->box, block->terms[i]);
    sm_view_convert(reducer->isa, &terms, part);
}

sm_view sm_rows_totals(const sm_row_block *block, int i)
{
    return sm_view_dense(block->plan->reducer.types[i], &block->kept, block->totals[i]);
}

void sm_rows_start(const sm_row_block *block, int i, const sm_view *initial)
{
    sm_view totals = sm_rows_totals(block, i);
    sm_view_fill_with(block->plan->reducer.isa, &totals, initial);
}

void sm_rows_copy(const sm_row_block *block, int64_t count, sm_row to, sm_row from)
{
    const sm_function *reducer = &block->plan->reducer;
    for (int i = 0; i < reducer->output_count; i++) {
        int64_t row_bytes = block->width * sm_type_size(reducer->types[i]);
        memcpy(to.arrays[i] + to.offset * row_bytes, from.arrays[i] + from.offset * row_bytes,
               (size_t)(count * row_bytes));
    }
}

void sm_rows_combine(const sm_row_block *block, int64_t count, sm_row to, sm_row left, sm_row right)
{
    to.offset *= block->width;
    left.offset *= block->width;
    right.offset *= block->width;
    sm_function_combine(&block->plan->reducer, count * block->width, to, left, right,
                        block->scratch);
}

/* Combines each of the `pairs` pairs of neighbours from row `first` on into one row. */
static void fold_pairs(const sm_row_block *block, int64_t first, int64_t pairs)
{
    const sm_function *reducer = &block->plan->reducer;
    int n = reducer->output_count;
    sm_view *views = (sm_view *)(block->scratch + block->plan->views_at);
    sm_box box = {2, {{0, pairs}, {0, block->width}}};
    for (int i = 0; i < n; i++) {
        int64_t row_bytes = block->width * sm_type_size(reducer->types[i]);
        sm_view *even = &views[i], *odd = &views[n + i], *sums = &views[2 * n + i];
        *sums = sm_view_dense(reducer->types[i], &box, block->terms[i] + first * row_bytes);
        *even = *sums;
        even->stride[0] *= 2;
        *odd = *even;
        odd->data += row_bytes;
    }
    sm_function_apply(reducer, views, views + n + n, block->scratch);
}

void sm_rows_fold(const sm_row_block *block, int64_t first, int64_t stop)
{
    while (!block->plan->in_turn && stop - first > 2) {
        int64_t pairs = (stop - first) / 2, left_over = (stop - first) % 2;
        fold_pairs(block, first, pairs);
        sm_rows_copy(block, left_over, (sm_row){block->terms, first + pairs},
                     (sm_row){block->terms, stop - 1});
        stop -= pairs;
    }
    sm_row totals = {block->totals, 0};
    for (int64_t row = first; row < stop; row++)
        sm_rows_combine(block, 1, totals, totals, (sm_row){block->terms, row});
}
