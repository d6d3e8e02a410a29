/* Cuts one task into the bands that were chosen for its node, and prepares their kernels. */
#include "exec/bind/bands.h"

#include <stdlib.h>

#include "partition/schedule/sweeps.h"

static int view_count(const sm_node *node)
{
    return node->operand_count + node->result_count;
}

static void choose_cut(sm_bands *b, const sm_band_loops *loops, const sm_box *box)
{
    int last = 0;
    int64_t lines = 1;
    while (last + 1 < loops->count && lines * sm_span_length(b->tile.span[last]) < loops->bands)
        lines *= sm_span_length(b->tile.span[last++]);
    sm_span all = b->tile.span[last], own = box->span[last];
    b->box = *box;
    b->tile.rank = b->box.rank = last + 1;
    b->length = sm_ceil_div(sm_span_length(all), sm_ceil_div(loops->bands, lines));
    b->first = (own.start - all.start) / b->length;
    b->per_line = sm_ceil_div(own.stop - all.start, b->length) - b->first;
    b->count = sm_box_elements(&b->box) / sm_span_length(own) * b->per_line;
}

/* Whether bands would take only a few elements of each run in a tensor's memory, as they would of a
 * transposed one. */
static bool cuts_across(const sm_bands *b, const sm_view *view, const int *dim)
{
    bool cuts_runs = false;
    int moving = 0;
    for (int d = 0; d < view->box.rank; d++)
        moving += view->stride[d] && sm_span_length(view->box.span[d]) > 1;
    for (int d = 0; d < b->box.rank; d++) {
        if (dim[d] < 0 || !view->stride[dim[d]] || sm_span_length(b->box.span[d]) == 1)
            continue;
        moving--;
        cuts_runs |= llabs(view->stride[dim[d]]) == 1 && (moving > 0 || d + 1 < b->box.rank);
    }
    return cuts_runs;
}

static bool suits(const sm_bands *b, const sm_call *call)
{
    for (int s = 0; s < b->view_count; s++) {
        const sm_view *view = sm_call_view(call, s);
        if (!sm_box_elements(&view->box) || cuts_across(b, view, b->dim[s]))
            return false;
    }
    return true;
}

static sm_status prepare_kernel(sm_arena *arena, sm_bands *b, const sm_task *task, int64_t number,
                                sm_band_kernel *out, sm_error *err)
{
    const sm_call *whole = &task->call;
    out->views = SM_NEW(arena, sm_view, b->view_count);
    for (int s = 0; s < b->view_count; s++) {
        sm_box box = sm_call_view(whole, s)->box;
        for (int d = 0; d < b->box.rank; d++) {
            sm_span first = {b->box.span[d].start, b->box.span[d].start + 1};
            if (b->dim[s][d] >= 0)
                box.span[b->dim[s][d]] = d + 1 < b->box.rank ? first : sm_band_span(b, number);
        }
        out->views[s] = sm_view_crop(sm_call_view(whole, s), &box);
    }
    const sm_call call = {whole->node, out->views, out->views + whole->node->operand_count,
                          &b->cpu};
    SM_TRY(task->prepare(arena, &call, &out->kernel, err));
    b->thread_bytes =
        sm_max(b->thread_bytes, sm_scratch_pitch(b->views_bytes + out->kernel.scratch_bytes));
    return SM_OK;
}

static sm_status prepare_kernels(sm_arena *arena, sm_bands *b, const sm_task *task, sm_error *err)
{
    const int64_t numbers[SM_BAND_PLACES] = {0, sm_min(1, b->per_line - 1), b->per_line - 1};
    for (int p = 0; p < SM_BAND_PLACES; p++) {
        if (p > 0 && sm_span_length(sm_band_span(b, numbers[p])) ==
                         sm_span_length(sm_band_span(b, numbers[p - 1])))
            b->kernels[p] = b->kernels[p - 1];
        else
            SM_TRY(prepare_kernel(arena, b, task, numbers[p], &b->kernels[p], err));
    }
    return SM_OK;
}

static sm_loop_dims *copy_dimensions(sm_arena *arena, const sm_band_loops *loops, int streams)
{
    sm_loop_dims *dim = SM_NEW(arena, sm_loop_dims, streams);
    for (int s = 0; s < streams; s++)
        for (int d = 0; d < loops->count; d++)
            dim[s][d] = loops->dim ? loops->dim[s][d] : d;
    return dim;
}

sm_status sm_cut_bands(sm_arena *arena, const sm_band_loops *loops, sm_task *task, sm_error *err)
{
    const sm_call *call = &task->call;
    const sm_node *node = call->node;
    sm_bands cut = {.dim = copy_dimensions(arena, loops, view_count(node)),
                    .view_count = view_count(node),
                    .tile = sm_placement_box(loops->lead->placement, task->device),
                    .cpu = *call->cpu,
                    .threads = 1,
                    .views_bytes = sm_round_up(view_count(node) * (int64_t)sizeof(sm_view), 64)};
    const sm_box *box =
        &sm_call_view(call, node->op == SM_OP_FUSION ? 0 : node->operand_count)->box;
    if (!sm_box_elements(box))
        return SM_OK;
    choose_cut(&cut, loops, box);
    if (!suits(&cut, call))
        return SM_OK;
    sm_bands *b = SM_COPY(arena, &cut, 1);
    int threads = sm_pool_threads(call->cpu->pool);
    if (sm_threads_take_bands(node, loops, b->count, threads)) {
        b->threads = threads;
        b->cpu.pool = NULL;
    }
    SM_TRY(prepare_kernels(arena, b, task, err));
    task->kernel = (sm_kernel){sm_bands_run_all, b, b->threads * b->thread_bytes};
    task->bands = b;
    return SM_OK;
}
