/* FFT, as one pass over the lines of each transformed dimension. The passes of the last two
 * dimensions run together on a few planes at a time, which then stay in the cache. */
#include "exec/kernels/fourier/pass.h"
#include "exec/kernels/structured/kernels.h"
#include "exec/kernels/structured/views.h"
#include "partition/rules/fft_stages.h"

enum { MAX_PASSES = 3, BLOCK_BYTES = 128 << 10 };

typedef struct {
    sm_fft_pass passes[MAX_PASSES]; /* in the order in which they run */
    int count;
    int paired; /* the first of two passes that run plane by plane, or -1 */
    sm_blocks planes;
    sm_parallel plane_job;
    /* Passes hand on their lines in the result, unless that is real. They then use scratch for the
     * whole spectrum or, if the only two run plane by plane, for a thread's planes. */
    bool stages_all, stages_planes;
    int64_t work_at, planes_at;
} fft_state;

static sm_view planes_of(const sm_view *view, const sm_box *planes)
{
    sm_box box = view->box;
    memcpy(box.span, planes->span, (size_t)planes->rank * sizeof *box.span);
    return sm_view_crop(view, &box);
}

static void transform_planes(const void *state, const sm_call *call, sm_span items, char *scratch)
{
    const fft_state *fft = state;
    for (int64_t i = items.start; i < items.stop; i++) {
        const sm_box planes = sm_blocks_at(&fft->planes, i);
        sm_view views[] = {planes_of(call->operands, &planes), planes_of(call->results, &planes),
                           planes_of(call->results, &planes)};
        if (fft->stages_planes)
            views[1] = sm_view_dense(views->type, &views->box, scratch + fft->planes_at);
        else if (fft->stages_all)
            views[1] = views[0];
        for (int k = 0; k < 2; k++) {
            const sm_fft_pass *pass = &fft->passes[fft->paired + k];
            const sm_call step = {call->node, &views[k], &views[k + 1], call->cpu};
            pass->job.work(pass, &step, (sm_span){0, sm_fft_pass_items(pass, &views[1].box)},
                           scratch);
        }
    }
}

static void run_fft(const void *state, const sm_call *call, void *scratch)
{
    const fft_state *fft = state;
    const sm_view *x = call->operands;
    sm_view between = fft->stages_all ? sm_view_dense(x->type, &x->box, scratch) : *call->results;
    char *work = (char *)scratch + fft->work_at;
    for (int i = 0; i < fft->count; i += 1 + (i == fft->paired)) {
        const bool paired = i == fft->paired, ends = i + 1 + paired == fft->count;
        const sm_call step = {call->node, i ? &between : x, ends ? call->results : &between,
                              call->cpu};
        if (paired)
            sm_parallel_run(&fft->plane_job, fft, &step, work);
        else
            sm_parallel_run(&fft->passes[i].job, &fft->passes[i], &step, work);
    }
}

/* Cuts the spectrum into blocks of planes, and gives whether the passes should go block by
 * block. */
static bool cut_planes(fft_state *fft, const sm_node *node, const sm_view *spectrum)
{
    sm_box planes = spectrum->box;
    planes.rank = sm_fft_dimension(node, fft->count - 2);
    const int64_t count = sm_box_elements(&planes);
    const int64_t bytes = sm_box_elements(&spectrum->box) * sm_type_size(spectrum->type);
    fft->planes = sm_blocks_cut(&planes, sm_max(BLOCK_BYTES / (bytes / count), 1));
    fft->plane_job = (sm_parallel){.work = transform_planes,
                                   .items = fft->planes.count,
                                   .item_bytes = bytes / count * fft->planes.elements};
    return sm_fft_goes_by_planes((double)count, (double)bytes);
}

sm_status sm_prepare_fft(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    (void)err;
    const bool to_real = sm_attr_int(call->node, SM_ATTR_FFT_TYPE) == SM_IRFFT;
    const sm_view *spectrum = to_real ? call->operands : call->results;
    fft_state *fft = SM_NEW(arena, fft_state, 1);
    fft->count = sm_attr_list(call->node, SM_ATTR_FFT_LENGTHS).count;
    const bool by_planes = fft->count > 1 && cut_planes(fft, call->node, spectrum);
    fft->paired = !by_planes ? -1 : to_real ? fft->count - 2 : 0;
    fft->stages_planes = to_real && fft->paired == 0;
    fft->stages_all = to_real && fft->count > 1 && !fft->stages_planes;
    const sm_box first_planes = by_planes ? sm_blocks_at(&fft->planes, 0) : (sm_box){0};
    const sm_box block = planes_of(spectrum, &first_planes).box;
    int64_t work_bytes = 0, *plane_bytes = &fft->plane_job.thread_bytes;
    for (int i = 0; i < fft->count; i++) {
        /* The last dimension is the one that may be real: first on the way in, last going out. */
        const int which = to_real ? i : fft->count - 1 - i;
        const bool paired = by_planes && which >= fft->count - 2;
        const sm_box *box = paired ? &block : &spectrum->box;
        sm_fft_pass *pass = &fft->passes[i];
        *pass = sm_plan_fft_pass(arena, call, which,
                                 sm_line_count(box, sm_fft_dimension(call->node, which)));
        pass->job.items = sm_fft_pass_items(pass, box);
        if (paired)
            *plane_bytes = sm_max(*plane_bytes, pass->job.thread_bytes);
        else
            work_bytes = sm_max(work_bytes, sm_parallel_scratch_bytes(&pass->job, call->cpu));
    }
    if (fft->stages_planes)
        fft->planes_at = sm_reserve_scratch(plane_bytes, fft->plane_job.item_bytes);
    if (by_planes)
        work_bytes = sm_max(work_bytes, sm_parallel_scratch_bytes(&fft->plane_job, call->cpu));
    *out = (sm_kernel){.run = run_fft, .state = fft};
    if (fft->stages_all)
        sm_reserve_scratch(&out->scratch_bytes,
                           sm_box_elements(&spectrum->box) * sm_type_size(spectrum->type));
    fft->work_at = sm_reserve_scratch(&out->scratch_bytes, work_bytes);
    return SM_OK;
}
