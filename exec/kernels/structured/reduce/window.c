/* REDUCE_WINDOW with any reducer, and SELECT_AND_SCATTER. Both work one tap at a time: the elements
 * that one tap of a block of windows meets form a strided view. */
#include "exec/kernels/structured/reduce/window.h"

#include "base/scalar.h"
#include "exec/kernels/structured/function.h"
#include "exec/kernels/structured/kernels.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/views.h"

enum { SCATTER_BLOCK = 256 * 1024 }; /* elements of the result that are gathered in one go */

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void describe_window(const sm_node *node, sm_window_dim *dims)
{
    const sm_shape *x = &node->operands[0]->shape;
    const sm_value *windows =
        node->op == SM_OP_REDUCE_WINDOW ? node->results[0] : node->operands[1];
    for (int d = 0; d < x->rank; d++) {
        /* A stride or dilation that is never applied may be large enough to overflow. */
        sm_window_dim *w = &dims[d];
        w->size = sm_attr_list(node, SM_ATTR_WINDOW_SIZES).at[d];
        w->low = sm_attr_list(node, SM_ATTR_PAD_LOW).at[d];
        w->stride = windows->shape.dim[d] > 1 ? sm_attr_list(node, SM_ATTR_STRIDES).at[d] : 1;
        w->base_dilation = x->dim[d] > 1 ? sm_attr_list(node, SM_ATTR_BASE_DILATIONS).at[d] : 1;
        w->dilation = w->size > 1 ? sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[d] : 1;
        int64_t divisor = common_divisor(w->stride, w->base_dilation);
        w->window_step = w->base_dilation / divisor;
        w->element_step = w->stride / divisor;
    }
}

/* The counts n within `limits` for which n * step + offset, with some offset from `least` to
 * `most`, is a place between the first and last of `elements` in the padded base. */
static sm_span reaching(const sm_window_dim *w, sm_span elements, int64_t step, int64_t least,
                        int64_t most, sm_span limits)
{
    int64_t first = elements.start * w->base_dilation + w->low;
    int64_t last = (elements.stop - 1) * w->base_dilation + w->low;
    return sm_span_intersect(
        (sm_span){sm_ceil_div(first - most, step), sm_floor_div(last - least, step) + 1}, limits);
}

/* The taps by which some of the windows may meet some of the elements. */
static sm_box taps_between(const sm_window_dim *dims, const sm_box *windows, const sm_box *elements)
{
    sm_box taps = {.rank = windows->rank};
    for (int d = 0; d < taps.rank; d++) {
        const sm_window_dim *w = &dims[d];
        sm_span span = windows->span[d];
        if (sm_span_length(elements->span[d]))
            taps.span[d] = reaching(w, elements->span[d], w->dilation, span.start * w->stride,
                                    (span.stop - 1) * w->stride, (sm_span){0, w->size});
    }
    return taps;
}

/* Windows and the elements that one of their taps meets, as progressions in each dimension. */
typedef struct {
    int rank;
    int64_t window[SM_MAX_RANK], element[SM_MAX_RANK], count[SM_MAX_RANK];
} meeting;

static bool meet(const sm_window_dim *dims, const int64_t *tap, const sm_box *windows,
                 const sm_box *elements, meeting *out)
{
    out->rank = windows->rank;
    for (int d = 0; d < out->rank; d++) {
        const sm_window_dim *w = &dims[d];
        int64_t offset = tap[d] * w->dilation;
        sm_span span = reaching(w, elements->span[d], w->stride, offset, offset, windows->span[d]);
        int64_t first = span.start, stop = sm_min(span.stop, first + w->window_step);
        while (first < stop && (first * w->stride + offset - w->low) % w->base_dilation)
            first++;
        if (first == stop)
            return false;
        out->window[d] = first;
        out->element[d] = (first * w->stride + offset - w->low) / w->base_dilation;
        out->count[d] = sm_ceil_div(span.stop - first, w->window_step);
    }
    return true;
}

static sm_view at_windows(const sm_window_dim *dims, const meeting *m, sm_view view)
{
    for (int d = 0; d < m->rank; d++)
        sm_view_select(&view, d, m->window[d], m->count[d], dims[d].window_step);
    return view;
}

static sm_view at_elements(const sm_window_dim *dims, const meeting *m, sm_view view)
{
    for (int d = 0; d < m->rank; d++)
        sm_view_select(&view, d, m->element[d], m->count[d], dims[d].element_step);
    return view;
}

typedef struct {
    sm_window_dim dims[SM_MAX_RANK];
    sm_function reducer;
    sm_blocks blocks;
    int64_t views_at, *totals_at; /* in a thread's scratch */
} reduction;

static void reduce_block(const reduction *p, const sm_call *call, const sm_box *windows,
                         char *scratch)
{
    int n = p->reducer.output_count;
    sm_view *totals = (sm_view *)(scratch + p->views_at), *parts = totals + n;
    for (int i = 0; i < n; i++) {
        totals[i] = sm_view_dense(p->reducer.types[i], windows, scratch + p->totals_at[i]);
        sm_view_fill_with(p->reducer.isa, &totals[i], &call->operands[n + i]);
    }
    const sm_box *elements = &call->operands->box;
    sm_box taps = taps_between(p->dims, windows, elements);
    int64_t tap[SM_MAX_RANK];
    for (bool more = sm_box_first(&taps, tap); more; more = sm_box_next(&taps, tap)) {
        meeting m;
        if (!meet(p->dims, tap, windows, elements, &m))
            continue;
        for (int i = 0; i < n; i++) {
            parts[i] = at_windows(p->dims, &m, totals[i]);
            parts[n + i] = at_elements(p->dims, &m, call->operands[i]);
        }
        sm_function_fold(&p->reducer, parts, scratch);
    }
    for (int i = 0; i < n; i++) {
        sm_view target = sm_view_crop(&call->results[i], windows);
        sm_view_convert(p->reducer.isa, &target, &totals[i]);
    }
}

static void reduce_blocks(const void *state, const sm_call *call, sm_span items, char *scratch)
{
    const reduction *p = state;
    for (int64_t i = items.start; i < items.stop; i++) {
        sm_box windows = sm_blocks_at(&p->blocks, i);
        reduce_block(p, call, &windows, scratch);
    }
}

static int64_t tap_count(const sm_window_dim *dims, int rank)
{
    int64_t count = 1;
    for (int d = 0; d < rank; d++)
        count *= dims[d].size;
    return count;
}

sm_status sm_prepare_reduce_window(sm_arena *arena, const sm_call *call, sm_kernel *out,
                                   sm_error *err)
{
    const sm_node *node = call->node;
    const sm_view *result = call->results;
    reduction *p = SM_NEW(arena, reduction, 1);
    describe_window(node, p->dims);
    if (sm_suits_pooling(call, p->dims))
        return sm_prepare_pooling(arena, call, p->dims, out, err);
    p->blocks = sm_blocks_cut(&result->box, SM_FUNCTION_BLOCK);
    SM_TRY(sm_function_compile(arena, sm_widen_reducer(arena, node, node->regions[0]),
                               call->cpu->isa, p->blocks.elements, &p->reducer, err));
    int64_t n = node->result_count, taps = sm_min(tap_count(p->dims, result->box.rank), INT32_MAX);
    sm_function_generate(arena, &p->reducer, call,
                         (double)sm_box_elements(&result->box) * (double)taps);
    sm_parallel job = {.work = reduce_blocks,
                       .items = p->blocks.count,
                       .item_bytes = p->blocks.elements * sm_type_size(result->type) * taps,
                       .thread_bytes = p->reducer.scratch_bytes};
    p->views_at = sm_reserve_scratch(&job.thread_bytes, 3 * n * (int64_t)sizeof(sm_view));
    p->totals_at = SM_NEW(arena, int64_t, n);
    for (int i = 0; i < n; i++)
        p->totals_at[i] = sm_reserve_scratch(
            &job.thread_bytes, p->blocks.elements * sm_type_size(p->reducer.types[i]));
    *out = sm_parallel_kernel(arena, &job, p, call->cpu);
    return SM_OK;
}

/* Each block of the result is made on its own, from the windows that touch it. Windows first
 * choose a tap, and then each tap's choosers add their source. */
typedef struct {
    sm_window_dim dims[SM_MAX_RANK];
    sm_function choose;  /* (best, x, chosen, tap) -> (best, chosen) */
    sm_function deposit; /* (total, source, chosen, tap) -> total */
    sm_type tap_type;
    sm_blocks blocks;
    int64_t totals_at, best_at, chosen_at; /* in a thread's scratch */
} unpooling;

enum { NO_TAP = -1 };

/* A view of the tap's row-major number, which is stored in `element`. */
static sm_view tap_view(const unpooling *u, const int64_t *tap, const sm_box *box, int64_t *element)
{
    int64_t number = 0;
    for (int d = 0; d < box->rank; d++)
        number = number * u->dims[d].size + tap[d];
    sm_scalar_set_integer(u->tap_type, element, number);
    return sm_view_splat(u->tap_type, box, element);
}

static sm_view choose_taps(const unpooling *u, const sm_view *x, const sm_box *windows,
                           char *scratch)
{
    sm_view best = sm_view_dense(x->type, windows, scratch + u->best_at);
    sm_view chosen = sm_view_dense(u->tap_type, windows, scratch + u->chosen_at);
    int64_t tap[SM_MAX_RANK], number = NO_TAP;
    memset(best.data, 0, (size_t)(sm_box_elements(windows) * sm_type_size(x->type)));
    sm_view_fill(&chosen, &number);
    sm_box taps = taps_between(u->dims, windows, &x->box);
    for (bool more = sm_box_first(&taps, tap); more; more = sm_box_next(&taps, tap)) {
        meeting m;
        if (!meet(u->dims, tap, windows, &x->box, &m))
            continue;
        sm_view outputs[] = {at_windows(u->dims, &m, best), at_windows(u->dims, &m, chosen)};
        sm_view inputs[] = {outputs[0], at_elements(u->dims, &m, *x), outputs[1],
                            tap_view(u, tap, &outputs->box, &number)};
        sm_function_apply(&u->choose, inputs, outputs, scratch);
    }
    return chosen;
}

/* Later taps belong to earlier windows, so going backwards keeps the order of the source. */
static void deposit(const unpooling *u, const sm_view *totals, const sm_view *source,
                    const sm_view *chosen, char *scratch)
{
    sm_box taps = taps_between(u->dims, &chosen->box, &totals->box);
    for (int64_t i = sm_box_elements(&taps) - 1; i >= 0; i--) {
        int64_t tap[SM_MAX_RANK], number;
        meeting m;
        sm_box_index_at(&taps, i, tap);
        if (!meet(u->dims, tap, &chosen->box, &totals->box, &m))
            continue;
        sm_view target = at_elements(u->dims, &m, *totals);
        sm_view inputs[] = {target, at_windows(u->dims, &m, *source),
                            at_windows(u->dims, &m, *chosen),
                            tap_view(u, tap, &target.box, &number)};
        sm_function_apply(&u->deposit, inputs, &target, scratch);
    }
}

static void unpool_blocks(const void *state, const sm_call *call, sm_span items, char *scratch)
{
    const unpooling *u = state;
    const sm_view *source = &call->operands[1];
    for (int64_t i = items.start; i < items.stop; i++) {
        sm_box elements = sm_blocks_at(&u->blocks, i), touching = source->box;
        sm_view totals = sm_view_dense(u->deposit.types[0], &elements, scratch + u->totals_at);
        sm_view_fill_with(call->cpu->isa, &totals, &call->operands[2]);
        for (int d = 0; d < touching.rank; d++) {
            const sm_window_dim *w = &u->dims[d];
            touching.span[d] = reaching(w, elements.span[d], w->stride, 0,
                                        (w->size - 1) * w->dilation, touching.span[d]);
        }
        sm_blocks blocks = sm_blocks_cut(&touching, SM_FUNCTION_BLOCK);
        for (int64_t j = 0; j < blocks.count; j++) {
            sm_box windows = sm_blocks_at(&blocks, j);
            sm_view chosen = choose_taps(u, call->operands, &windows, scratch);
            deposit(u, &totals, source, &chosen, scratch);
        }
        sm_view target = sm_view_crop(call->results, &elements);
        sm_view_convert(call->cpu->isa, &target, &totals);
    }
}

static const sm_region *draft_choose(sm_arena *arena, const sm_node *node, sm_type tap_type)
{
    sm_emitter e = sm_function_draft(arena, node, node->regions[0]);
    sm_value *best = e.region->parameters.at[0], *x = e.region->parameters.at[1];
    sm_value *chosen = sm_function_add_parameter(&e, tap_type);
    sm_value *tap = sm_function_add_parameter(&e, tap_type);
    sm_value *started = sm_emit_compare(&e, SM_NE, chosen, sm_emit_splat(&e, &tap->shape, NO_TAP));
    sm_value *stays = sm_emit_binary(&e, SM_OP_AND, started, e.region->results.at[0]);
    e.region->results.at[0] = sm_emit_select(&e, stays, best, x);
    sm_region_add_result(e.graph, e.region, sm_emit_select(&e, stays, chosen, tap));
    return e.region;
}

static const sm_region *draft_deposit(sm_arena *arena, const sm_node *node, sm_type tap_type)
{
    sm_emitter e = sm_function_draft(arena, node, sm_widen_reducer(arena, node, node->regions[1]));
    sm_value *chosen = sm_function_add_parameter(&e, tap_type);
    sm_value *tap = sm_function_add_parameter(&e, tap_type);
    e.region->results.at[0] = sm_emit_select(&e, sm_emit_compare(&e, SM_EQ, chosen, tap),
                                             e.region->results.at[0], e.region->parameters.at[0]);
    return e.region;
}

sm_status sm_prepare_select_and_scatter(sm_arena *arena, const sm_call *call, sm_kernel *out,
                                        sm_error *err)
{
    const sm_node *node = call->node;
    const sm_view *result = call->results;
    unpooling *u = SM_NEW(arena, unpooling, 1);
    describe_window(node, u->dims);
    u->tap_type = tap_count(u->dims, result->box.rank) <= INT32_MAX ? SM_S32 : SM_S64;
    u->blocks = sm_blocks_cut(&result->box, SCATTER_BLOCK);
    int64_t block = sm_min(SM_FUNCTION_BLOCK, sm_box_elements(&call->operands[1].box));
    SM_TRY(sm_function_compile(arena, draft_choose(arena, node, u->tap_type), call->cpu->isa, block,
                               &u->choose, err));
    SM_TRY(sm_function_compile(arena, draft_deposit(arena, node, u->tap_type), call->cpu->isa,
                               block, &u->deposit, err));
    sm_function_generate(arena, &u->choose, call, (double)sm_box_elements(&call->operands->box));
    sm_function_generate(arena, &u->deposit, call, (double)sm_box_elements(&call->operands->box));
    sm_parallel job = {.work = unpool_blocks,
                       .items = u->blocks.count,
                       .item_bytes = u->blocks.elements * sm_type_size(u->deposit.types[0]),
                       .thread_bytes = sm_max(u->choose.scratch_bytes, u->deposit.scratch_bytes)};
    u->totals_at = sm_reserve_scratch(&job.thread_bytes, job.item_bytes);
    u->best_at = sm_reserve_scratch(&job.thread_bytes, block * sm_type_size(result->type));
    u->chosen_at = sm_reserve_scratch(&job.thread_bytes, block * sm_type_size(u->tap_type));
    *out = sm_parallel_kernel(arena, &job, u, call->cpu);
    return SM_OK;
}
