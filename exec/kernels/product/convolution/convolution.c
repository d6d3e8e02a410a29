/* CONVOLUTION, as matrix products that read the input in place.
 *
 * Along each spatial dimension, the result's positions fall into intervals whose windows have the
 * same taps on real input, rather than on padding or the holes of a dilation. Within an interval
 * the input's offset is linear in both position and tap. So one interval from each dimension makes
 * a product whose left matrix, the im2col, is just overlapping strides, and no zero is
 * multiplied. */
#include "exec/kernels/product/convolution/convolution.h"

#include <string.h>

#include "exec/kernels/product/convolution/depthwise.h"
#include "exec/kernels/product/convolution/winograd.h"
#include "exec/kernels/product/epilogue.h"

enum { OUTPUT_FEATURE, INPUT_FEATURE }; /* in KERNEL_DIMS */

/* Evenly spaced positions, and the evenly spaced taps that they use. */
typedef struct {
    int64_t positions, taps;
    int64_t position, tap, input; /* the first of each, from the start of its box */
} interval;

typedef struct {
    SM_LIST(interval) intervals;
    int64_t position_step, tap_step;
    int64_t input_per_position, input_per_tap;
    int64_t stride[SM_SIDE_COUNT];
} spatial;

typedef struct {
    sm_gemm_engine engine;
    /* The batch and feature axes: of whole groups, and of the parts of one on either side. */
    sm_gemm features[3];
    int feature_count;
    spatial *spatial;
    sm_box intervals;            /* how many there are in each spatial dimension */
    const sm_winograd *winograd; /* or NULL */
} convolution;

static int64_t attribute_or(const sm_node *node, sm_attr_key key, int index, int64_t fallback)
{
    sm_ints list = sm_attr_list(node, key);
    return index < list.count ? list.at[index] : fallback;
}

int64_t sm_convolution_dimension(const sm_call *call, sm_side side, int role)
{
    static const sm_attr_key keys[] = {SM_ATTR_INPUT_DIMS, SM_ATTR_KERNEL_DIMS,
                                       SM_ATTR_OUTPUT_DIMS};
    return sm_attr_list(call->node, keys[side]).at[role];
}

static const sm_view *view_of(const sm_call *call, sm_side side)
{
    return side == SM_RESULT ? &call->results[0] : &call->operands[side];
}

static sm_span span_of(const sm_call *call, sm_side side, int role)
{
    return view_of(call, side)->box.span[sm_convolution_dimension(call, side, role)];
}

static int64_t stride_of(const sm_call *call, sm_side side, int role)
{
    return view_of(call, side)->stride[sm_convolution_dimension(call, side, role)];
}

static int64_t offset_of(const sm_call *call, sm_side side, int role, int64_t index)
{
    return (index - span_of(call, side, role).start) * stride_of(call, side, role);
}

static int64_t whole_size(const sm_call *call, sm_side side, int role)
{
    const sm_value *value = side == SM_RESULT ? call->node->results[0] : call->node->operands[side];
    int64_t size = value->shape.dim[sm_convolution_dimension(call, side, role)];
    return size == SM_DYNAMIC ? span_of(call, side, role).stop : size;
}

/* Spatial dimensions */

sm_convolution_window sm_convolution_window_of(const sm_call *call, int index)
{
    const sm_node *node = call->node;
    int role = SM_ROLE_SPATIAL + index;
    sm_convolution_window w = {
        .stride = attribute_or(node, SM_ATTR_STRIDES, index, 1),
        .pad = attribute_or(node, SM_ATTR_PAD_LOW, index, 0),
        .dilation = attribute_or(node, SM_ATTR_WINDOW_DILATIONS, index, 1),
        .base_dilation = attribute_or(node, SM_ATTR_BASE_DILATIONS, index, 1),
        .reversed = attribute_or(node, SM_ATTR_WINDOW_REVERSAL, index, 0) != 0,
        .input = span_of(call, SM_LEFT, role),
        .positions = span_of(call, SM_RESULT, role),
        .taps = span_of(call, SM_RIGHT, role)};
    int64_t size = whole_size(call, SM_RIGHT, role);
    if (w.reversed)
        w.taps = (sm_span){size - w.taps.stop, size - w.taps.start};
    return w;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The positions of one phase of the base dilation, and the taps that miss its holes. `input` may
 * lie outside the box, and `tap` counts in the window's order. */
static interval phase_from(const sm_convolution_window *w, const spatial *s, int64_t position)
{
    interval phase = {.positions = sm_ceil_div(w->positions.stop - position, s->position_step),
                      .position = position - w->positions.start};
    for (int64_t i = 0; i < sm_min(s->tap_step, sm_span_length(w->taps)); i++) {
        int64_t dilated = position * w->stride + (w->taps.start + i) * w->dilation - w->pad;
        if (dilated % w->base_dilation == 0) {
            phase.taps = sm_ceil_div(sm_span_length(w->taps) - i, s->tap_step);
            phase.tap = i;
            phase.input = dilated / w->base_dilation - w->input.start;
            break;
        }
    }
    return phase;
}

/* Which of a phase's taps fall in the input's box at its position `index`: {0, 0} if none do. */
static sm_span taps_inside(const sm_convolution_window *w, const spatial *s, const interval *phase,
                           int64_t index)
{
    int64_t input = phase->input + index * s->input_per_position;
    int64_t start = sm_max(0, sm_ceil_div(-input, s->input_per_tap));
    int64_t stop =
        sm_min(phase->taps, sm_ceil_div(sm_span_length(w->input) - input, s->input_per_tap));
    return start < stop ? (sm_span){start, stop} : (sm_span){0, 0};
}

static void cut_phase(sm_arena *arena, const sm_convolution_window *w, spatial *s,
                      const interval *phase)
{
    for (int64_t first = 0, stop = 0; first < phase->positions; first = stop) {
        sm_span taps = taps_inside(w, s, phase, first);
        for (stop = first + 1; stop < phase->positions; stop++) {
            sm_span next = taps_inside(w, s, phase, stop);
            if (next.start != taps.start || next.stop != taps.stop)
                break;
        }
        interval part = {.positions = stop - first,
                         .taps = sm_span_length(taps),
                         .position = phase->position + first * s->position_step};
        if (part.taps > 0) {
            int64_t tap = phase->tap + taps.start * s->tap_step;
            part.tap = w->reversed ? sm_span_length(w->taps) - 1 - tap : tap;
            part.input =
                phase->input + first * s->input_per_position + taps.start * s->input_per_tap;
        }
        SM_PUSH(arena, s->intervals, part);
    }
}

static spatial cut_dimension(sm_arena *arena, const sm_call *call, int index)
{
    sm_convolution_window w = sm_convolution_window_of(call, index);
    int64_t position_divisor = common_divisor(w.stride, w.base_dilation);
    int64_t tap_divisor = common_divisor(w.dilation, w.base_dilation);
    spatial s = {.position_step = w.base_dilation / position_divisor,
                 .tap_step = w.base_dilation / tap_divisor,
                 .input_per_position = w.stride / position_divisor,
                 .input_per_tap = w.dilation / tap_divisor};
    for (int side = 0; side < SM_SIDE_COUNT; side++)
        s.stride[side] = stride_of(call, (sm_side)side, SM_ROLE_SPATIAL + index);
    for (int64_t i = 0; i < sm_min(s.position_step, sm_span_length(w.positions)); i++) {
        interval phase = phase_from(&w, &s, w.positions.start + i);
        cut_phase(arena, &w, &s, &phase);
    }
    if (w.reversed)
        s.tap_step = -s.tap_step;
    return s;
}

/* A step is scaled only where it is taken, since one that is not may be of any size. */
static void add_interval(sm_gemm *gemm, const spatial *s, const interval *part)
{
    const int64_t *stride = s->stride;
    gemm->origin[SM_LEFT] += part->input * stride[SM_LEFT];
    gemm->origin[SM_RIGHT] += part->tap * stride[SM_RIGHT];
    gemm->origin[SM_RESULT] += part->position * stride[SM_RESULT];
    if (part->positions > 1)
        sm_axes_add(&gemm->rows, part->positions,
                    part->taps > 0 ? s->input_per_position * stride[SM_LEFT] : 0, 0,
                    s->position_step * stride[SM_RESULT]);
    if (part->taps > 1)
        sm_axes_add(&gemm->depth, part->taps, s->input_per_tap * stride[SM_LEFT],
                    s->tap_step * stride[SM_RIGHT], 0);
    else if (part->taps == 0)
        sm_axes_add(&gemm->depth, 0, 0, 0, 0);
}

/* Batch and features */

static int64_t group_count(const sm_call *call, sm_attr_key key)
{
    return sm_max(1, sm_attr_int(call->node, key));
}

/* The product for `groups` groups of `width` output features, from feature `first` on. */
static sm_gemm feature_gemm(const sm_call *call, int64_t group, int64_t groups, int64_t first,
                            int64_t width)
{
    /* Each group moves on in the input, by its share of either the features or the batch. */
    int64_t feature_shift = group_count(call, SM_ATTR_FEATURE_GROUPS) > 1
                                ? whole_size(call, SM_RIGHT, INPUT_FEATURE)
                                : 0;
    int64_t batch_shift = group_count(call, SM_ATTR_BATCH_GROUPS) > 1
                              ? whole_size(call, SM_RESULT, SM_ROLE_BATCH)
                              : 0;
    sm_span batch = span_of(call, SM_RESULT, SM_ROLE_BATCH),
            summed = span_of(call, SM_RIGHT, INPUT_FEATURE);
    int64_t input_batch = stride_of(call, SM_LEFT, SM_ROLE_BATCH);
    int64_t input_feature = stride_of(call, SM_LEFT, SM_ROLE_FEATURE);
    int64_t kernel_feature = stride_of(call, SM_RIGHT, OUTPUT_FEATURE);
    int64_t result_feature = stride_of(call, SM_RESULT, SM_ROLE_FEATURE);

    sm_gemm gemm = {0};
    gemm.origin[SM_LEFT] =
        offset_of(call, SM_LEFT, SM_ROLE_BATCH, group * batch_shift + batch.start) +
        offset_of(call, SM_LEFT, SM_ROLE_FEATURE, group * feature_shift + summed.start);
    gemm.origin[SM_RIGHT] = offset_of(call, SM_RIGHT, OUTPUT_FEATURE, first);
    gemm.origin[SM_RESULT] = offset_of(call, SM_RESULT, SM_ROLE_FEATURE, first);
    sm_axes_add(&gemm.batch, groups, batch_shift * input_batch + feature_shift * input_feature,
                width * kernel_feature, width * result_feature);
    sm_axes_add(&gemm.rows, sm_span_length(batch), input_batch, 0,
                stride_of(call, SM_RESULT, SM_ROLE_BATCH));
    sm_axes_add(&gemm.columns, width, 0, kernel_feature, result_feature);
    /* An empty input box means that no window touches the tensor. */
    bool reads =
        sm_box_elements(&call->operands[0].box) > 0 && sm_box_elements(&call->operands[1].box) > 0;
    sm_axes_add(&gemm.depth, reads ? sm_span_length(summed) : 0, input_feature,
                stride_of(call, SM_RIGHT, INPUT_FEATURE), 0);
    return gemm;
}

static void cut_features(convolution *c, const sm_call *call)
{
    int64_t per_group = whole_size(call, SM_RESULT, SM_ROLE_FEATURE) /
                        group_count(call, SM_ATTR_FEATURE_GROUPS) /
                        group_count(call, SM_ATTR_BATCH_GROUPS);
    sm_span features = span_of(call, SM_RESULT, SM_ROLE_FEATURE);
    for (int64_t first = features.start; first < features.stop;) {
        int64_t width = sm_min(per_group - first % per_group, features.stop - first);
        int64_t groups = width == per_group ? (features.stop - first) / per_group : 1;
        c->features[c->feature_count++] =
            feature_gemm(call, first / per_group, groups, first, width);
        first += groups * width;
    }
}

/* Bounds on the sizes of all the products. */
static sm_gemm largest_gemm(const convolution *c, const sm_call *call)
{
    int64_t groups = 1, width = 1;
    for (int i = 0; i < c->feature_count; i++) {
        groups = sm_max(groups, sm_axes_size(&c->features[i].batch));
        width = sm_max(width, sm_axes_size(&c->features[i].columns));
    }
    int64_t features = sm_span_length(span_of(call, SM_RESULT, SM_ROLE_FEATURE));
    sm_gemm gemm = {0};
    sm_axes_add(&gemm.batch, groups, 0, 0, 0);
    sm_axes_add(&gemm.rows, sm_box_elements(&call->results[0].box) / features, 0, 0, 0);
    sm_axes_add(&gemm.columns, width, 0, 0, 0);
    sm_axes_add(&gemm.depth, sm_box_elements(&call->operands[1].box) / features, 0, 0, 0);
    return gemm;
}

static sm_product_method method_of(const convolution *c, const sm_call *call)
{
    const sm_gemm *first = &c->features[0];
    sm_product_part part = {.rows =
                                (double)sm_box_elements(&call->results->box) /
                                (double)sm_span_length(span_of(call, SM_RESULT, SM_ROLE_FEATURE)),
                            .columns = (double)sm_axes_size(&first->columns),
                            .filter = call->operands[1].box,
                            .result = call->results->box,
                            .has_adjacent_features = sm_axes_run(&first->depth, SM_LEFT) > 1 &&
                                                     sm_axes_run(&first->columns, SM_RESULT) > 1};
    return sm_choose_product_method(call->node, &part);
}

static const sm_winograd *try_winograd(sm_arena *arena, const convolution *c, const sm_call *call)
{
    if (method_of(c, call) != SM_WINOGRAD_PRODUCT)
        return NULL;
    sm_winograd_axis axes[2];
    for (int d = 0; d < 2; d++) {
        sm_convolution_window w = sm_convolution_window_of(call, d);
        axes[d] = (sm_winograd_axis){.positions = sm_span_length(w.positions),
                                     .inputs = sm_span_length(w.input),
                                     .first_input =
                                         w.positions.start + w.taps.start - w.pad - w.input.start,
                                     .reversed = w.reversed};
        memcpy(axes[d].stride, c->spatial[d].stride, sizeof axes[d].stride);
    }
    return sm_winograd_create(arena, &c->engine, &c->features[0], axes);
}

/* The box of the result that one interval from each dimension fills, if none skips positions. */
static sm_box box_of_intervals(const convolution *c, const sm_call *call, const int64_t *choice)
{
    sm_box box = call->results[0].box;
    for (int d = 0; d < c->intervals.rank; d++) {
        const interval *part = &c->spatial[d].intervals.at[choice[d]];
        sm_span *span = &box.span[sm_convolution_dimension(call, SM_RESULT, SM_ROLE_SPATIAL + d)];
        span->start += part->position;
        span->stop = span->start + part->positions;
    }
    return box;
}

static void run_intervals(const convolution *c, const sm_call *call, const int64_t *choice,
                          void *scratch, const sm_epilogue *epilogue)
{
    for (int i = 0; i < c->feature_count; i++) {
        sm_gemm gemm = c->features[i];
        for (int d = 0; d < c->intervals.rank; d++)
            add_interval(&gemm, &c->spatial[d], &c->spatial[d].intervals.at[choice[d]]);
        sm_gemm_plan plan;
        sm_gemm_make_plan(&c->engine, &gemm, &plan);
        sm_gemm_epilogue boxes;
        if (epilogue) {
            sm_box box = box_of_intervals(c, call, choice);
            boxes = sm_gemm_epilogue_of(epilogue, &plan.gemm, &call->results[0], &box);
        }
        sm_gemm_run_plan(&c->engine, &plan, call, scratch, epilogue ? &boxes : NULL);
    }
}

static void run_positions(const convolution *c, const sm_call *call, void *scratch,
                          const sm_epilogue *epilogue)
{
    if (c->winograd) {
        sm_winograd_run(c->winograd, call, scratch, epilogue);
        return;
    }
    const sm_box *choices = &c->intervals;
    int64_t choice[SM_MAX_RANK];
    for (bool more = sm_box_first(choices, choice); more; more = sm_box_next(choices, choice))
        run_intervals(c, call, choice, scratch, epilogue);
}

static void run_convolution(const void *state, const sm_call *call, void *scratch)
{
    run_positions(state, call, scratch, NULL);
}

void sm_convolution_run(const sm_kernel *kernel, const sm_call *call, void *scratch,
                        const sm_epilogue *epilogue)
{
    if (kernel->run == run_convolution) {
        run_positions(kernel->state, call, scratch, epilogue);
        return;
    }
    if (sm_try_running_planes(kernel, call, scratch, epilogue))
        return;
    kernel->run(kernel->state, call, scratch);
    if (epilogue) /* a sum over intervals of taps is finished only at the end, and is small */
        epilogue->run(epilogue->context, &call->results[0].box, 0);
}

sm_kernel sm_convolution_by_positions(sm_arena *arena, const sm_call *call)
{
    convolution *c = SM_NEW(arena, convolution, 1);
    cut_features(c, call);
    c->intervals.rank = call->results[0].box.rank - SM_ROLE_SPATIAL;
    c->spatial = SM_NEW(arena, spatial, c->intervals.rank);
    for (int d = 0; d < c->intervals.rank; d++) {
        c->spatial[d] = cut_dimension(arena, call, d);
        c->intervals.span[d] = (sm_span){0, c->spatial[d].intervals.count};
    }
    sm_gemm largest = largest_gemm(c, call);
    c->engine = sm_gemm_engine_create(call, &largest);
    c->winograd = try_winograd(arena, c, call);
    return (sm_kernel){run_convolution, c,
                       c->winograd ? sm_winograd_scratch_bytes(c->winograd)
                                   : sm_gemm_scratch_bytes(&c->engine)};
}

sm_status sm_prepare_convolution(sm_arena *arena, const sm_call *call, sm_kernel *out,
                                 sm_error *err)
{
    (void)err;
    *out = sm_convolution_by_planes(arena, call);
    if (!out->run)
        *out = sm_convolution_by_taps(arena, call);
    if (!out->run)
        *out = sm_convolution_by_positions(arena, call);
    return SM_OK;
}
