/* FFT, as one pass over the lines of each transformed dimension. */
#include "exec/kernels/portable/fourier.h"
#include "exec/kernels/portable/kernels.h"
#include "exec/kernels/portable/parallel.h"
#include "exec/kernels/portable/views.h"

enum { MOST_PASSES = 3 };

typedef struct {
    const sm_fourier *plan;
    int dimension;
    int64_t length;
    bool inverse;
    sm_job job;
} fft_pass;

typedef struct {
    fft_pass passes[MOST_PASSES];
    int count;
    /* Passes hand on their lines in the result, unless it is real; then at the start of scratch. */
    bool stages;
    int64_t work_at;
} fft_state;

static inline sm_complex load(sm_type type, const void *line, int64_t i)
{
    const float *singles = line;
    const double *doubles = line;
    if (type == SM_C64)
        return (sm_complex){singles[2 * i], singles[2 * i + 1]};
    if (type == SM_C128)
        return (sm_complex){doubles[2 * i], doubles[2 * i + 1]};
    return (sm_complex){type == SM_F32 ? singles[i] : doubles[i], 0};
}

static inline void store(sm_type type, void *line, int64_t i, sm_complex z)
{
    float *singles = line;
    double *doubles = line;
    if (type == SM_C64) {
        singles[2 * i] = (float)z[0];
        singles[2 * i + 1] = (float)z[1];
    } else if (type == SM_C128) {
        doubles[2 * i] = z[0];
        doubles[2 * i + 1] = z[1];
    } else if (type == SM_F32) {
        singles[i] = (float)z[0];
    } else {
        doubles[i] = z[0];
    }
}

/* An inverse is the conjugate of the transform of the conjugate. The half of a real signal's
 * spectrum that is not stored mirrors the other. */
static void transform_lines(const void *state, const sm_call *call, sm_span lines, char *scratch)
{
    const fft_pass *pass = state;
    const sm_view *from = call->operands, *to = call->results;
    int d = pass->dimension;
    int64_t given = sm_span_length(from->box.span[d]), wanted = sm_span_length(to->box.span[d]);
    sm_complex *work = (sm_complex *)scratch, sign = {1, pass->inverse ? -1 : 1};
    sm_complex scale = pass->inverse ? sign / (double)pass->length : sign;
    for (int64_t line = lines.start; line < lines.stop; line++) {
        const char *source = sm_line_start(from, d, line);
        char *target = sm_line_start(to, d, line);
        for (int64_t i = 0; i < given; i++)
            work[i] = load(from->type, source, i * from->stride[d]) * sign;
        for (int64_t i = given; i < pass->length; i++)
            work[i] = sm_conjugate(work[pass->length - i]);
        const sm_complex *result = sm_fourier_run(pass->plan, work);
        for (int64_t i = 0; i < wanted; i++)
            store(to->type, target, i * to->stride[d], result[i] * scale);
    }
}

static void run_fft(const void *state, const sm_call *call, void *scratch)
{
    const fft_state *fft = state;
    const sm_view *x = call->operands;
    sm_view between = fft->stages ? sm_view_dense(x->type, &x->box, scratch) : *call->results;
    for (int i = 0; i < fft->count; i++) {
        const fft_pass *pass = &fft->passes[i];
        sm_call step = {call->node, i ? &between : x, i + 1 < fft->count ? &between : call->results,
                        call->cpu};
        sm_job_run(&pass->job, pass, &step, (char *)scratch + fft->work_at);
    }
}

sm_status sm_prepare_fft(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    (void)err;
    const sm_view *x = call->operands;
    int64_t type = sm_attr_int(call->node, SM_ATTR_FFT_TYPE), work_bytes = 0;
    sm_ints lengths = sm_attr_list(call->node, SM_ATTR_FFT_LENGTHS);
    const sm_box *spectrum = type == SM_IRFFT ? &x->box : &call->results->box;
    fft_state *fft = SM_NEW(arena, fft_state, 1);
    fft->count = lengths.count;
    fft->stages = type == SM_IRFFT && lengths.count > 1;
    for (int i = 0; i < lengths.count; i++) {
        /* The last dimension is the one that may be real: first on the way in, last going out. */
        int which = type == SM_IRFFT ? i : lengths.count - 1 - i;
        fft_pass *pass = &fft->passes[i];
        pass->dimension = x->box.rank - lengths.count + which;
        pass->length = lengths.at[which];
        pass->inverse = type == SM_IFFT || type == SM_IRFFT;
        pass->plan = sm_fourier_plan(arena, pass->length);
        int64_t bytes = sm_round_up(sm_fourier_room(pass->plan) * (int64_t)sizeof(sm_complex), 64);
        pass->job =
            (sm_job){transform_lines, sm_line_count(spectrum, pass->dimension), bytes, bytes};
        work_bytes = sm_max(work_bytes, sm_job_scratch_bytes(&pass->job, call->cpu));
    }
    *out = (sm_kernel){.run = run_fft, .state = fft};
    if (fft->stages)
        sm_reserve(&out->scratch_bytes, sm_box_elements(&x->box) * sm_type_size(x->type));
    fft->work_at = sm_reserve(&out->scratch_bytes, work_bytes);
    return SM_OK;
}
