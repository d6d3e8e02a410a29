/* The parts of the sums become one more batch axis, whose results lie in the scratch. */
#include "exec/kernels/product/deep_dot.h"

#include <stdlib.h>

#include "exec/kernels/loop.h"
#include "exec/kernels/product/dot.h"
#include "exec/kernels/structured/views.h"

enum {
    MAX_PARTS = 64,
    MAX_SUM_BYTES = 1 << 20, /* of all parts together */
    LEAST_WORK = 1 << 18,    /* multiplications */
    /* The least depth of a part: for each row of a thin product, and for any other product. Adding
     * up the parts then takes a few percent of the time at most. */
    THIN_DEPTH = 128,
    PACKED_DEPTH = 2048,
    SMALL_RESULT = 1 << 15, /* elements, up to which other products have too few blocks */
    TASK_ELEMENTS = 1 << 13 /* of the parts, that one thread adds up at a time */
};

struct sm_deep_dot {
    sm_gemm_engine engine;
    sm_gemm_plan plan;
    sm_type sum_type;
    int parts;
    int64_t elements, sum_bytes; /* of one part, and of all */
};

static int64_t most_parts(const sm_gemm_plan *whole, int64_t elements, sm_type sum_type)
{
    const bool is_thin = whole->method == SM_BY_ROWS;
    if ((sum_type != SM_F32 && sum_type != SM_F64) || whole->depth < LEAST_WORK / elements ||
        (!is_thin && (whole->method != SM_BY_REGISTER_BLOCKS || elements > SMALL_RESULT)))
        return 1;
    return sm_min(
        sm_min(MAX_PARTS / whole->batch, MAX_SUM_BYTES / elements / sm_type_size(sum_type)),
        whole->depth / (is_thin ? THIN_DEPTH * whole->rows : PACKED_DEPTH));
}

/* Cuts the depth axis that allows the most equal parts, preferring the longest steps in memory.
 * Gives the number of parts. */
static int cut_depth(sm_gemm *gemm, sm_side larger, int64_t most, int64_t elements)
{
    sm_gemm_axis *best = NULL;
    int64_t parts = 1;
    for (sm_gemm_axis *axis = gemm->depth.at; axis < gemm->depth.at + gemm->depth.count; axis++) {
        int64_t count = most;
        while (axis->size % count)
            count--;
        if (!best || count > parts ||
            (count == parts && llabs(axis->stride[larger]) > llabs(best->stride[larger]))) {
            best = axis;
            parts = count;
        }
    }
    if (parts > 1) {
        best->size /= parts;
        sm_axes_add(&gemm->batch, parts, best->size * best->stride[SM_LEFT],
                    best->size * best->stride[SM_RIGHT], elements);
    }
    return (int)parts;
}

const sm_deep_dot *sm_deep_dot_create(sm_arena *arena, const sm_call *call,
                                      const sm_gemm_plan *whole)
{
    sm_deep_dot dot = {.sum_type = sm_sum_type_of(call),
                       .elements = sm_box_elements(&call->results->box)};
    const int64_t most = most_parts(whole, dot.elements, dot.sum_type);
    if (most < 2)
        return NULL;
    const sm_view sums = sm_view_dense(dot.sum_type, &call->results->box, NULL);
    const sm_call into_sums = {call->node, call->operands, &sums, call->cpu};
    sm_gemm gemm = sm_dot_gemm(&into_sums, &call->operands[0].box, 0);
    dot.parts = cut_depth(&gemm, whole->swapped ? SM_LEFT : SM_RIGHT, most, dot.elements);
    if (dot.parts < 2)
        return NULL;
    dot.sum_bytes = sm_round_up(dot.parts * dot.elements * sm_type_size(dot.sum_type), 64);
    dot.engine = sm_gemm_engine_create(&into_sums, &gemm);
    sm_gemm_make_plan(&dot.engine, &gemm, &dot.plan);
    return SM_COPY(arena, &dot, 1);
}

int64_t sm_deep_dot_scratch_bytes(const sm_deep_dot *dot)
{
    return dot->sum_bytes + sm_gemm_scratch_bytes(&dot->engine);
}

typedef struct {
    const sm_deep_dot *dot;
    char *sums;
    int64_t length; /* of the elements of one task */
} adding_job;

/* Adds all parts of some elements to the first part. */
static void add_parts(void *context, int64_t index, int thread)
{
    (void)thread;
    const adding_job *job = context;
    const sm_deep_dot *dot = job->dot;
    const int64_t first = index * job->length, size = sm_type_size(dot->sum_type);
    const sm_box box = {1, {{0, sm_min(job->length, dot->elements - first)}}};
    sm_view terms[MAX_PARTS];
    for (int p = 0; p < dot->parts; p++)
        terms[p] =
            sm_view_dense(dot->sum_type, &box, job->sums + (p * dot->elements + first) * size);
    sm_combine_views(dot->engine.isa, SM_SUM, terms, terms, dot->parts);
}

void sm_deep_dot_run(const sm_deep_dot *dot, const sm_call *call, void *scratch)
{
    const sm_view sums = sm_view_dense(dot->sum_type, &call->results->box, scratch);
    const sm_call into_sums = {call->node, call->operands, &sums, call->cpu};
    sm_gemm_run_plan(&dot->engine, &dot->plan, &into_sums, (char *)scratch + dot->sum_bytes, NULL);
    adding_job job = {dot, scratch, sm_max(TASK_ELEMENTS / dot->parts / 64 * 64, 512)};
    sm_pool_run(call->cpu->pool, sm_ceil_div(dot->elements, job.length), add_parts, &job);
    sm_view_convert(call->cpu->isa, call->results, &sums);
}
