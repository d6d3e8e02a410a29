/* QUANTISED_DOT: a thin product if there are few rows of activations, and otherwise a GEMM that
 * decodes each block of the weights as it packs it. */
#include <string.h>

#include "exec/kernels/loop.h"
#include "exec/kernels/product.h"
#include "exec/kernels/product/quantised/thin.h"

typedef struct {
    sm_decoder decoder;
    const sm_thin_product *thin; /* or NULL */
    sm_gemm_engine engine;
    sm_gemm_plan plan;
    sm_weight_axes lines;         /* which number the lines of the GEMM's right matrix */
    const sm_weight_axes *across; /* those that lead from one line of a block to the next */
} quantised_dot;

typedef struct {
    float scales[SM_PART_FLOATS], offsets[SM_PART_FLOATS], spare[SM_PART_FLOATS];
    float weights[SM_PART_FLOATS];
} thread_scratch;

typedef struct {
    const quantised_dot *dot;
    sm_decoding decoding;
    thread_scratch *scratch;
} job;

/* An sm_gemm_source. A row's weights are decoded in place, unless they are to be narrower. */
static void read_weights(void *context, const sm_matrix *to, int64_t origin, const sm_matrix *from,
                         int thread)
{
    const job *j = context;
    const sm_weight_layout *layout = &j->dot->decoder.layout;
    thread_scratch *scratch = &j->scratch[thread];
    sm_line_factors factors = {
        .scales = scratch->scales, .offsets = scratch->offsets, .spare = scratch->spare};
    int64_t ahead = sm_weight_fetch_distance(layout, j->dot->across, 8, from->columns.count);
    int64_t size = sm_type_size(to->type);
    for (int i = 0; i < from->rows.count; i++) {
        for (int done = 0, count; done < from->columns.count; done += count) {
            int64_t place = origin + from->rows.at[i] + from->columns.at[done];
            int64_t start = place % layout->length;
            count = (int)sm_min(sm_offsets_run(from->columns, done), layout->length - start);
            sm_weight_offsets line = layout->origin;
            sm_weight_offsets_add(&line, &j->dot->lines, place / layout->length);
            char *weights = (char *)to->data + (to->rows.at[i] + done) * size;
            sm_decode_part(&j->decoding, (sm_line_part){&line, start, count}, &factors, ahead,
                           to->type == SM_F32 ? (float *)weights : scratch->weights);
            if (to->type != SM_F32)
                sm_convert_elements(j->dot->decoder.isa, to->type, weights, SM_F32,
                                    scratch->weights, count);
        }
    }
}

static void run_gemm(const void *state, const sm_call *call, void *scratch)
{
    const quantised_dot *d = state;
    job j = {d, sm_decoding_start(&d->decoder, call),
             (thread_scratch *)((char *)scratch + sm_gemm_scratch_bytes(&d->engine))};
    sm_view operands[] = {call->operands[!d->decoder.side], call->operands[d->decoder.side]};
    operands[SM_RIGHT].type = SM_SOURCE_TYPE;
    sm_call product = {call->node, operands, call->results, call->cpu};
    sm_gemm_run_from(&d->engine, &d->plan, &product, scratch, &(sm_gemm_source){read_weights, &j});
}

static void run_thin(const void *state, const sm_call *call, void *scratch)
{
    sm_thin_product_run(((const quantised_dot *)state)->thin, call, scratch);
}

static void run_empty(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    char zero[SM_MAX_ELEMENT_SIZE];
    sm_convert_elements(call->cpu->isa, call->results->type, zero, SM_F32, &(float){0}, 1);
    sm_view_fill(call->results, zero);
}

/* Whether the program's weights are bf16, or fit it, so that a matrix unit may multiply them. */
static bool has_bf16_weights(const sm_decoder *decoder)
{
    if (decoder->step_count)
        return decoder->steps[decoder->step_count - 1].type == SM_BF16;
    return decoder->format.reading == SM_BYTE_FLOATS ||
           (decoder->least >= -256 && decoder->greatest <= 256);
}

static void append_axes(sm_weight_axes *all, const sm_weight_axes *axes)
{
    for (int d = 0; d < axes->count; d++)
        all->at[all->count++] = axes->at[d];
}

static void plan_gemm(quantised_dot *d, const sm_call *call)
{
    const sm_weight_layout *layout = &d->decoder.layout;
    d->across = layout->along_depth ? &layout->columns : &layout->depth;
    append_axes(&d->lines, &layout->batch);
    append_axes(&d->lines, d->across);
    append_axes(&d->lines, layout->along_depth ? &layout->depth : &layout->columns);
    sm_view operands[] = {call->operands[!d->decoder.side],
                          {.type = has_bf16_weights(&d->decoder) ? SM_BF16 : SM_F32}};
    d->engine = sm_gemm_engine_create(&(sm_call){call->node, operands, call->results, call->cpu},
                                      &layout->gemm);
    d->engine.type[SM_RIGHT] = SM_SOURCE_TYPE;
    d->engine.has_source = true;
    sm_gemm_make_plan(&d->engine, &layout->gemm, &d->plan);
    d->plan.fetch[d->plan.swapped ? SM_LEFT : SM_RIGHT] = false;
}

sm_status sm_prepare_quantised_dot(sm_arena *arena, const sm_call *call, sm_kernel *out,
                                   sm_error *err)
{
    (void)err;
    quantised_dot *d = SM_NEW(arena, quantised_dot, 1);
    *out = (sm_kernel){run_empty, d, 0};
    if (!sm_decoder_prepare(arena, call, &d->decoder))
        return SM_OK;
    d->thin = sm_thin_product_create(arena, &d->decoder, call->cpu);
    if (d->thin) {
        *out = (sm_kernel){run_thin, d, sm_thin_product_scratch_bytes(d->thin)};
        return SM_OK;
    }
    plan_gemm(d, call);
    int64_t own_bytes = d->engine.threads * (int64_t)sizeof(thread_scratch);
    *out = (sm_kernel){run_gemm, d, sm_gemm_scratch_bytes(&d->engine) + own_bytes};
    return SM_OK;
}
