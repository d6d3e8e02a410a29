/* Where values lie in a device's memory. */
#include "base/scalar.h"
#include "exec/bind/binder.h"
#include "exec/kernels/alias.h"
#include "partition/rules/reshape.h"

sm_patches *sm_patches_of(const sm_binder *b, const sm_value *value, int device)
{
    const sm_executable *x = b->executable;
    return &b->patches[(size_t)value->id * (size_t)x->device_count +
                       (size_t)sm_local_index(x->map, device)];
}

sm_patch sm_patch_crop(const sm_patch *patch, const sm_box *box)
{
    return (sm_patch){sm_view_crop(&patch->view, box), patch->slot};
}

sm_span sm_view_extent(const sm_view *view)
{
    int64_t size = sm_type_size(view->type), first = (int64_t)(intptr_t)view->data;
    sm_span extent = {first, first + size};
    for (int d = 0; d < view->box.rank; d++) {
        int64_t reach = (sm_span_length(view->box.span[d]) - 1) * view->stride[d] * size;
        *(reach < 0 ? &extent.start : &extent.stop) += reach;
    }
    return extent;
}

void sm_keep_view(const sm_binder *b, sm_view *kept, const sm_patch *patch)
{
    *kept = patch->view;
    if (patch->slot)
        SM_PUSH(b->arena, patch->slot->pointers, &kept->data);
}

static sm_patch repeated(const sm_patch *element, const sm_box *box)
{
    return (sm_patch){{.type = element->view.type, .box = *box, .data = element->view.data},
                      element->slot};
}

/* The operand is dense, or each of its dimensions is only split. */
static sm_view reshaped(const sm_node *node, const sm_view *operand, const sm_box *box)
{
    sm_view result = sm_view_dense(operand->type, box, operand->data);
    if (sm_view_is_dense(operand))
        return result;
    sm_dim_group groups[SM_MAX_GROUPS];
    int count = sm_reshape_groups(&node->operands[0]->shape, &node->results[0]->shape, groups);
    for (int g = 0; g < count; g++) {
        int64_t stride = sm_span_length(groups[g].from) ? operand->stride[groups[g].from.start] : 0;
        for (int64_t d = groups[g].to.stop - 1; d >= groups[g].to.start; d--) {
            result.stride[d] = stride;
            stride *= sm_span_length(box->span[d]);
        }
    }
    return result;
}

static sm_patch identity_patch(const sm_binder *b, const sm_value *value, const sm_box *box)
{
    sm_patch element = {.view = {.type = value->shape.type}};
    element.view.data = sm_alloc(b->arena, 1, SM_MAX_ELEMENT_SIZE);
    sm_scalar_set_identity(value->shape.type, element.view.data, value->placement->reduction);
    return repeated(&element, box);
}

static sm_patch viewed(const sm_binder *b, const sm_value *value, int device, const sm_box *box)
{
    const sm_node *node = value->node;
    sm_patch patch = *sm_patches_of(b, node->operands[value->index], device)->at;
    if (!sm_placement_elements(value->placement, device))
        patch = repeated(&patch, box);
    else if (sm_makes_partial(node) && sm_axis_coord(value->placement->partial, device) != 0)
        patch = identity_patch(b, value, box);
    else if (node->op == SM_OP_CROP)
        patch = sm_patch_crop(&patch, box);
    else if (node->op == SM_OP_RESHAPE)
        patch.view = reshaped(node, &patch.view, box);
    else if (sm_op_is_alias(node->op))
        patch.view = sm_alias_view(node, &patch.view, box);
    else
        patch.view.box = *box;
    return patch;
}

/* Adds what lies within `box` of an operand's patches, once they are moved by `shift`. */
static void add_shifted(const sm_binder *b, sm_patches *out, const sm_patches *operand,
                        const int64_t *shift, const sm_box *box)
{
    for (int i = 0; i < operand->count; i++) {
        sm_patch patch = operand->at[i];
        for (int d = 0; d < box->rank; d++) {
            patch.view.box.span[d].start += shift[d];
            patch.view.box.span[d].stop += shift[d];
        }
        sm_box shared = sm_box_intersect(&patch.view.box, box);
        if (sm_box_elements(&shared))
            SM_PUSH(b->temporary, *out, sm_patch_crop(&patch, &shared));
    }
}

/* Peels the margins off one dimension after another. */
static void add_margins(const sm_binder *b, sm_patches *out, const sm_node *pad,
                        const sm_patch *filler, sm_box box)
{
    const int64_t *low = sm_attr_list(pad, SM_ATTR_PAD_LOW).at;
    for (int d = 0; d < box.rank; d++) {
        sm_span all = box.span[d];
        int64_t start = sm_clamp(low[d], all.start, all.stop);
        int64_t stop = sm_clamp(low[d] + pad->operands[0]->shape.dim[d], start, all.stop);
        const sm_span margins[] = {{all.start, start}, {stop, all.stop}};
        for (int side = 0; side < 2; side++) {
            box.span[d] = margins[side];
            if (sm_box_elements(&box))
                SM_PUSH(b->temporary, *out, repeated(filler, &box));
        }
        box.span[d] = (sm_span){start, stop};
    }
}

static void add_transposed(const sm_binder *b, sm_patches *out, const sm_patches *operand,
                           const sm_node *transpose, const sm_box *box)
{
    sm_ints permutation = sm_attr_list(transpose, SM_ATTR_DIMENSIONS);
    for (int i = 0; i < operand->count; i++) {
        const sm_patch *patch = &operand->at[i];
        sm_box part = *box;
        for (int d = 0; d < box->rank; d++)
            part.span[d] = sm_span_intersect(box->span[d], patch->view.box.span[permutation.at[d]]);
        if (sm_box_elements(&part))
            SM_PUSH(b->temporary, *out,
                    (sm_patch){sm_alias_view(transpose, &patch->view, &part), patch->slot});
    }
}

/* For a reshape or a broadcast that only adds and removes dimensions of size 1. */
static void add_with_other_units(const sm_binder *b, sm_patches *out, const sm_patches *operand,
                                 const sm_node *node, const sm_box *box)
{
    const sm_shape *from = &node->operands[0]->shape, *to = &node->results[0]->shape;
    for (const sm_patch *old = operand->at; old && old < operand->at + operand->count; old++) {
        sm_patch patch = {{old->view.type, sm_box_whole(to), .data = old->view.data}, old->slot};
        for (int d = 0, at = 0; d < to->rank; d++) {
            if (to->dim[d] == 1)
                continue;
            while (from->dim[at] == 1)
                at++;
            patch.view.box.span[d] = old->view.box.span[at];
            patch.view.stride[d] = old->view.stride[at++];
        }
        const sm_box shared = sm_box_intersect(&patch.view.box, box);
        if (sm_box_elements(&old->view.box) && sm_box_elements(&shared))
            SM_PUSH(b->temporary, *out, sm_patch_crop(&patch, &shared));
    }
}

static void patch_together(const sm_binder *b, const sm_node *node, int device, const sm_box *box,
                           sm_patches *out)
{
    if (node->op == SM_OP_TRANSPOSE) {
        add_transposed(b, out, sm_patches_of(b, node->operands[0], device), node, box);
        return;
    }
    if (node->op == SM_OP_RESHAPE || node->op == SM_OP_BROADCAST) {
        add_with_other_units(b, out, sm_patches_of(b, node->operands[0], device), node, box);
        return;
    }
    int64_t shift[SM_MAX_RANK] = {0};
    for (int d = 0; d < box->rank; d++) {
        if (node->op == SM_OP_SLICE)
            shift[d] = -sm_attr_list(node, SM_ATTR_STARTS).at[d];
        if (node->op == SM_OP_PAD)
            shift[d] = sm_attr_list(node, SM_ATTR_PAD_LOW).at[d];
    }
    int64_t joined = sm_attr_int(node, SM_ATTR_DIMENSION);
    for (int i = 0; i < (node->op == SM_OP_PAD ? 1 : node->operand_count); i++) {
        add_shifted(b, out, sm_patches_of(b, node->operands[i], device), shift, box);
        shift[joined] += node->operands[i]->shape.dim[joined];
    }
    if (node->op == SM_OP_PAD)
        add_margins(b, out, node, sm_patches_of(b, node->operands[1], device)->at, *box);
}

static sm_patch single_patch(const sm_binder *b, const sm_value *value, int device,
                             sm_storage_kind kind, const sm_box *box)
{
    if (kind == SM_VIEW)
        return viewed(b, value, device, box);
    if (kind == SM_STORED)
        return (sm_patch){sm_stored_view(b->executable, value, device),
                          sm_slot_of(b->executable, value, device)};
    sm_box whole = sm_box_whole(&value->shape);
    sm_patch literal = {sm_view_dense(value->shape.type, &whole, (void *)value->node->literal),
                        NULL};
    return sm_patch_crop(&literal, box);
}

static void note_use(const sm_executable *x, const sm_value *value, int device)
{
    sm_slot *slot = sm_slot_of(x, value, device);
    int64_t tile =
        sm_placement_elements(value->placement, device) * sm_type_size(value->shape.type);
    slot->used_bytes =
        sm_max(slot->used_bytes, sm_min(tile, x->plan->memory->storage[value->id].bytes));
}

void sm_locate(const sm_binder *b, const sm_value *value)
{
    const sm_executable *x = b->executable;
    sm_storage_kind kind = x->plan->memory->storage[value->id].kind;
    for (int local = 0; local < x->device_count; local++) {
        const int device = x->devices[local];
        sm_box box = sm_placement_box(value->placement, device);
        sm_patches *patches = sm_patches_of(b, value, device);
        if (x->plan->memory->buffer_of[value->id])
            note_use(x, value, device);
        if (kind != SM_PATCHES) {
            sm_patch patch = single_patch(b, value, device, kind, &box);
            *patches = (sm_patches){SM_COPY(b->temporary, &patch, 1), 1, 1};
        } else if (value->node->op != SM_OP_EXCHANGE &&
                   sm_placement_holds(value->placement, device)) {
            patch_together(b, value->node, device, &box, patches);
        }
    }
}
