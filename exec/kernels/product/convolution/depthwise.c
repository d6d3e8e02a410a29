/* Finds the planes of a depthwise convolution, and shares them among threads. */
#include "exec/kernels/product/convolution/depthwise.h"

#include <math.h>
#include <stdlib.h>

#include "exec/kernels/product/convolution/convolution.h"
#include "exec/kernels/product/convolution/planes.h"

enum {
    /* The roles in KERNEL_DIMS. */
    FILTER_OUTPUT = 0,
    FILTER_INPUT = 1,
    MAX_MULTIPLIER = 2, /* output features for each input feature; more make a fair product */
    MAX_STEP = 4,
    MAX_DILATION = 64,
    MAX_PAD = 1 << 20,
    TASK_POSITIONS = 1 << 13
};

/* The gradient of a filter is a convolution in which the batch is summed, the features are batch
 * groups, and the result's positions are the filter's taps. */
typedef struct {
    const sm_planes *planes;
    sm_plane_axis axes[2];
    bool is_gradient;
    int64_t multiplier;
    int64_t filter_origin; /* in elements, if the window is reversed */
    int64_t task_features, tasks_in_batch, tasks;
} depthwise;

static const sm_view *view_of(const sm_call *call, sm_side side)
{
    return sm_call_view(call, (int)side);
}

static sm_span span_of(const sm_call *call, sm_side side, int role)
{
    return view_of(call, side)->box.span[sm_convolution_dimension(call, side, role)];
}

static int64_t stride_of(const sm_call *call, sm_side side, int role)
{
    return view_of(call, side)->stride[sm_convolution_dimension(call, side, role)];
}

/* The plane of a tensor at two global indices of its first two roles. */
static float *plane_of(const sm_call *call, sm_side side, int64_t first, int64_t second)
{
    return (float *)view_of(call, side)->data +
           (first - span_of(call, side, 0).start) * stride_of(call, side, 0) +
           (second - span_of(call, side, 1).start) * stride_of(call, side, 1);
}

/* Preparing */

static bool find_axis(const sm_call *call, int index, depthwise *d, sm_plane_axis *out)
{
    const sm_convolution_window w = sm_convolution_window_of(call, index);
    if (sm_max(w.stride, w.dilation) > MAX_DILATION || w.base_dilation > MAX_STEP ||
        llabs(w.pad) > MAX_PAD || (d->is_gradient && (w.reversed || w.base_dilation > 1)))
        return false;
    const int role = SM_ROLE_SPATIAL + index;
    const sm_side along = d->is_gradient ? SM_RIGHT : SM_RESULT;
    *out =
        (sm_plane_axis){.positions = sm_span_length(span_of(call, along, role)),
                        .taps = sm_span_length(d->is_gradient ? w.positions : w.taps),
                        .inputs = sm_span_length(w.input),
                        .origin = w.positions.start * w.stride - w.pad + w.taps.start * w.dilation -
                                  w.input.start * w.base_dilation,
                        .step = d->is_gradient ? w.dilation : w.stride,
                        .dilation = d->is_gradient ? w.stride : w.dilation,
                        .base_dilation = w.base_dilation,
                        .input_stride = stride_of(call, SM_LEFT, role),
                        .position_stride = stride_of(call, along, role),
                        .tap_stride = stride_of(call, d->is_gradient ? SM_RESULT : SM_RIGHT, role)};
    if (w.reversed) {
        d->filter_origin += (out->taps - 1) * out->tap_stride;
        out->tap_stride = -out->tap_stride;
    }
    return out->taps <= SM_MAX_PLANE_TAPS && out->step <= (w.base_dilation > 1 ? 1 : MAX_STEP);
}

static bool is_depthwise(const sm_call *call, depthwise *d)
{
    const sm_node *node = call->node;
    for (sm_side side = 0; side < SM_SIDE_COUNT; side++)
        if (view_of(call, side)->type != SM_F32 || !sm_box_elements(&view_of(call, side)->box))
            return false;
    d->is_gradient = sm_attr_int(node, SM_ATTR_BATCH_GROUPS) > 1;
    const int64_t groups =
        sm_attr_int(node, d->is_gradient ? SM_ATTR_BATCH_GROUPS : SM_ATTR_FEATURE_GROUPS);
    const int64_t *inputs = node->operands[0]->shape.dim, *filter = node->operands[1]->shape.dim;
    const int grouped = d->is_gradient ? SM_ROLE_BATCH : SM_ROLE_FEATURE;
    if (groups < 2 || inputs[sm_convolution_dimension(call, SM_LEFT, grouped)] != groups)
        return false;
    d->multiplier = filter[sm_convolution_dimension(call, SM_RIGHT, FILTER_OUTPUT)] / groups;
    return d->multiplier >= 1 && d->multiplier <= MAX_MULTIPLIER;
}

static bool find_axes(const sm_call *call, depthwise *d)
{
    const int spatial = call->results->box.rank - SM_ROLE_SPATIAL;
    d->axes[0] = (sm_plane_axis){1, 1, 1, 0, 1, 1, 1, 0, 0, 0};
    bool found = spatial == 1 || spatial == 2;
    for (int i = 0; found && i < spatial; i++)
        found = find_axis(call, i, d, &d->axes[2 - spatial + i]);
    const sm_plane_axis *columns = &d->axes[1];
    return found && d->axes[0].taps * columns->taps <= SM_MAX_PLANE_TAPS &&
           columns->input_stride == 1 && columns->position_stride == 1 && columns->positions >= 4;
}

/* Running */

typedef struct {
    const depthwise *plan;
    const sm_call *call;
    char *scratch;
    const sm_epilogue *epilogue;
} plane_job;

static void convolve_features(const plane_job *job, int64_t image, sm_span features, void *scratch)
{
    const depthwise *d = job->plan;
    const sm_call *call = job->call;
    const int64_t inputs = stride_of(call, SM_LEFT, SM_ROLE_FEATURE);
    const int64_t filters = stride_of(call, SM_RIGHT, FILTER_OUTPUT);
    const int64_t results = stride_of(call, SM_RESULT, SM_ROLE_FEATURE);
    const float *input = plane_of(call, SM_LEFT, image, features.start / d->multiplier);
    const float *filter = plane_of(call, SM_RIGHT, features.start, 0) + d->filter_origin;
    float *result = plane_of(call, SM_RESULT, image, features.start);
    for (int64_t i = 0; i < sm_span_length(features); i++) {
        const int64_t group = (features.start + i) / d->multiplier - features.start / d->multiplier;
        sm_planes_convolve(d->planes, result + i * results, input + group * inputs,
                           filter + i * filters, scratch);
    }
}

/* Sums one feature's gradient over the batch. Gives whether all of it is finite. */
static bool correlate_feature(const plane_job *job, int64_t feature, bool exactly, void *scratch)
{
    const depthwise *d = job->plan;
    const sm_call *call = job->call;
    const sm_span images = span_of(call, SM_RIGHT, FILTER_INPUT);
    const int64_t inputs = stride_of(call, SM_LEFT, SM_ROLE_FEATURE);
    const int64_t gradients = stride_of(call, SM_RIGHT, FILTER_INPUT);
    const float *input = plane_of(call, SM_LEFT, feature / d->multiplier, images.start);
    const float *gradient = plane_of(call, SM_RIGHT, feature, images.start);
    float totals[SM_MAX_PLANE_TAPS] = {0}, *result = plane_of(call, SM_RESULT, 0, feature);
    for (int64_t i = 0; i < sm_span_length(images); i++)
        sm_planes_correlate(d->planes, totals, input + i * inputs, gradient + i * gradients,
                            exactly, scratch);
    bool finite = true;
    for (int64_t i = 0, t = 0; i < d->axes[0].taps; i++)
        for (int64_t j = 0; j < d->axes[1].taps; j++, t++) {
            result[i * d->axes[0].tap_stride + j * d->axes[1].tap_stride] = totals[t];
            finite &= isfinite(totals[t]) != 0;
        }
    return finite;
}

static void run_task(void *context, int64_t index, int thread)
{
    const plane_job *job = context;
    const depthwise *d = job->plan;
    sm_box box = job->call->results->box;
    sm_span *images = &box.span[sm_convolution_dimension(job->call, SM_RESULT, SM_ROLE_BATCH)];
    sm_span *features = &box.span[sm_convolution_dimension(job->call, SM_RESULT, SM_ROLE_FEATURE)];
    images->start += index / d->tasks_in_batch;
    images->stop = images->start + 1;
    features->start += index % d->tasks_in_batch * d->task_features;
    features->stop = sm_min(features->stop, features->start + d->task_features);

    void *scratch = job->scratch + thread * sm_planes_scratch_bytes(d->planes);
    sm_planes_clear(d->planes, scratch);
    if (!d->is_gradient)
        convolve_features(job, images->start, *features, scratch);
    for (int64_t f = features->start; d->is_gradient && f < features->stop; f++)
        if (!correlate_feature(job, f, false, scratch))
            correlate_feature(job, f, true, scratch);
    if (job->epilogue)
        job->epilogue->run(job->epilogue->context, &box, thread);
}

static void run_planes(const void *state, const sm_call *call, void *scratch)
{
    const depthwise *d = state;
    sm_pool_run(call->cpu->pool, d->tasks, run_task, &(plane_job){d, call, scratch, NULL});
}

bool sm_try_running_planes(const sm_kernel *kernel, const sm_call *call, void *scratch,
                           const sm_epilogue *epilogue)
{
    const depthwise *d = kernel->state;
    if (kernel->run == run_planes)
        sm_pool_run(call->cpu->pool, d->tasks, run_task, &(plane_job){d, call, scratch, epilogue});
    return kernel->run == run_planes;
}

sm_kernel sm_convolution_by_planes(sm_arena *arena, const sm_call *call)
{
    depthwise d = {0};
    if (is_depthwise(call, &d) && find_axes(call, &d))
        d.planes = sm_planes_create(arena, d.axes);
    if (!d.planes)
        return (sm_kernel){0};
    const int64_t summed = sm_span_length(span_of(call, SM_RIGHT, FILTER_INPUT));
    d.task_features =
        sm_ceil_div(TASK_POSITIONS, summed * d.axes[0].positions * d.axes[1].positions);
    d.tasks_in_batch =
        sm_ceil_div(sm_span_length(span_of(call, SM_RESULT, SM_ROLE_FEATURE)), d.task_features);
    d.tasks = d.tasks_in_batch * sm_span_length(span_of(call, SM_RESULT, SM_ROLE_BATCH));
    return (sm_kernel){run_planes, SM_COPY(arena, &d, 1),
                       sm_pool_threads(call->cpu->pool) * sm_planes_scratch_bytes(d.planes)};
}
