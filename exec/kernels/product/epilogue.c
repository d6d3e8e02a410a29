/* Turns the finished parts of a product back into boxes of its result, for an epilogue. */
#include "exec/kernels/product/epilogue.h"

#include <assert.h>

/* No two dimensions with several indices have one stride, since a result does not overlap
 * itself. */
static int dimension_with_stride(const sm_view *result, const sm_box *box, int64_t stride)
{
    int d = 0;
    while (d < box->rank && (result->stride[d] != stride || sm_span_length(box->span[d]) == 1))
        d++;
    assert(d < box->rank);
    return d;
}

sm_gemm_epilogue sm_gemm_epilogue_of(const sm_epilogue *epilogue, const sm_gemm *gemm,
                                     const sm_view *result, const sm_box *box)
{
    sm_gemm_epilogue e = {.epilogue = epilogue, .box = *box};
    const sm_gemm_axes *sides[] = {&gemm->batch, &gemm->rows, &gemm->columns};
    for (int side = 0; side < SM_PART_SIDES; side++) {
        for (int i = sides[side]->count - 1; i >= 0; i--) {
            const sm_gemm_axis *axis = &sides[side]->at[i];
            for (int64_t merged = 1; merged < axis->size;) {
                int d = dimension_with_stride(result, box, merged * axis->stride[SM_RESULT]);
                e.dimensions[side][e.count[side]++] = d;
                merged *= sm_span_length(box->span[d]);
            }
        }
    }
    return e;
}

/* Narrows `box` to the longest start of `indices` that is a box, and gives its length. */
static int64_t take_box(const sm_gemm_epilogue *e, int side, sm_span indices, sm_box *box)
{
    int64_t index = indices.start, room = sm_span_length(indices), taken = 1;
    for (int i = 0; i < e->count[side]; i++) {
        int d = e->dimensions[side][i];
        sm_span whole = e->box.span[d];
        int64_t size = sm_span_length(whole), first = index % size;
        int64_t count = sm_min(size - first, room);
        box->span[d] = (sm_span){whole.start + first, whole.start + first + count};
        taken *= count;
        room = count == size ? room / size : 1;
        index /= size;
    }
    return taken;
}

static void run_boxes(const sm_gemm_epilogue *e, const sm_span *part, int side, sm_box *box,
                      int thread)
{
    for (sm_span rest = part[side]; rest.start < rest.stop;) {
        rest.start += take_box(e, side, rest, box);
        if (side + 1 < SM_PART_SIDES)
            run_boxes(e, part, side + 1, box, thread);
        else
            e->epilogue->run(e->epilogue->context, box, thread);
    }
}

void sm_gemm_epilogue_run(const sm_gemm_epilogue *e, const sm_span *part, int thread)
{
    sm_box box = e->box;
    run_boxes(e, part, 0, &box, thread);
}
