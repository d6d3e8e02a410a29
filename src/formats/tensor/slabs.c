/* Cuts boxes into slabs. */
#include "formats/tensor/slabs.h"

sm_slabs sm_slabs_of(const sm_shape *shape, const sm_box *box, int64_t gap_bytes, void *buffer)
{
    sm_box whole = sm_box_whole(shape);
    sm_slabs slabs = {.tensor = sm_view_dense(shape->type, &whole, buffer), .box = *box};
    slabs.grid.rank = box->rank;

    /* A slab grows outwards from one element, until a dimension has to be cut. */
    int64_t element = sm_type_size(shape->type), extent = element;
    bool growing = true;
    for (int d = box->rank - 1; d >= 0; d--) {
        int64_t length = sm_span_length(box->span[d]), stride = slabs.tensor.stride[d] * element;
        int64_t step = 1;
        if (growing && length > 1 && stride - extent <= gap_bytes)
            step = sm_min(length, (SM_SLAB_BYTES - extent) / stride + 1);
        growing &= step == length;
        extent += (step - 1) * stride;
        slabs.step[d] = step;
        slabs.grid.span[d].stop = sm_ceil_div(length, step);
    }
    slabs.more = sm_box_first(&slabs.grid, slabs.index);
    return slabs;
}

bool sm_slabs_next(sm_slabs *slabs, sm_slab *out)
{
    if (!slabs->more)
        return false;
    int64_t first[SM_MAX_RANK], last[SM_MAX_RANK];
    out->view = slabs->tensor;
    for (int d = 0; d < slabs->box.rank; d++) {
        first[d] = slabs->box.span[d].start + slabs->index[d] * slabs->step[d];
        last[d] = sm_min(first[d] + slabs->step[d], slabs->box.span[d].stop) - 1;
        out->view.box.span[d] = (sm_span){first[d], last[d] + 1};
    }
    out->offset = sm_view_offset(&slabs->tensor, first);
    out->size = sm_view_offset(&out->view, last) + sm_type_size(out->view.type);
    slabs->more = sm_box_next(&slabs->grid, slabs->index);
    return true;
}

int64_t sm_slabs_count(const sm_slabs *slabs)
{
    return sm_box_elements(&slabs->grid);
}

void sm_copy_overlap(const sm_view *to, const sm_view *from)
{
    sm_box common = sm_box_intersect(&to->box, &from->box);
    if (sm_box_elements(&common) == 0)
        return;
    sm_view target = sm_view_crop(to, &common), source = sm_view_crop(from, &common);
    sm_view_copy(&target, &source);
}
