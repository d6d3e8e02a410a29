/* Localises select-and-scatter, the gradient of pooling. No value of padding is sure never to be
 * selected, so devices whose boxes meet the windows differently get branches of their own, with
 * exact sizes. */
#include "partition/handover/localiser.h"

/* How one dimension of a device's boxes lies. */
typedef struct {
    int64_t elements, windows;
    int64_t low;    /* the padding before the elements */
    int64_t offset; /* of the result's span among the elements */
} geometry;

typedef struct {
    geometry dim[SM_MAX_RANK];
} layout;

static bool is_untouched(const sm_node *node, int d)
{
    const sm_split *split = sm_result_split(node, d);
    return split == sm_operand_split(node, 0, d) && split == sm_operand_split(node, 1, d) &&
           sm_attr_list(node, SM_ATTR_WINDOW_SIZES).at[d] == 1 &&
           sm_attr_list(node, SM_ATTR_STRIDES).at[d] == 1 &&
           !sm_attr_list(node, SM_ATTR_PAD_LOW).at[d];
}

/* It is all zeros if no window touches the device's box. */
static layout layout_on(const sm_node *node, int device)
{
    layout found = {0};
    for (int d = 0; d < node->results[0]->shape.rank; d++) {
        const sm_span x = sm_split_span(sm_operand_split(node, 0, d), device);
        const sm_span windows = sm_split_span(sm_operand_split(node, 1, d), device);
        const int64_t first = windows.start * sm_attr_list(node, SM_ATTR_STRIDES).at[d] -
                              sm_attr_list(node, SM_ATTR_PAD_LOW).at[d];
        const int64_t longest = sm_result_split(node, d)->longest;
        if (is_untouched(node, d))
            found.dim[d] = (geometry){longest, longest, 0, 0};
        else if (sm_span_length(x) && sm_span_length(windows))
            found.dim[d] =
                (geometry){sm_span_length(x), sm_span_length(windows), x.start - first,
                           sm_split_span(sm_result_split(node, d), device).start - x.start};
        else
            return (layout){0};
    }
    return found;
}

static sm_value *emit_exactly(sm_localiser *l, const sm_node *node, const layout *at)
{
    const sm_shape result = *sm_result_tile_shapes(l, node);
    sm_value *initial = sm_operand_tile(l, node, 2);
    if (result.rank && !at->dim[0].elements)
        return sm_repeat(l, initial, &result);
    sm_local_draft *draft = sm_local_op_like(l, node, sm_operand_tiles(l, node), 3);
    sm_value **operands = draft->node.operands;
    int64_t *low = sm_local_edit(l, draft, SM_ATTR_PAD_LOW),
            *high = sm_local_edit(l, draft, SM_ATTR_PAD_HIGH);
    for (int d = 0; d < result.rank; d++) {
        const geometry *g = &at->dim[d];
        operands[0] = sm_resize(l, operands[0], d, g->elements);
        operands[1] = sm_resize(l, operands[1], d, g->windows);
        low[d] = g->low;
        high[d] = (g->windows - 1) * sm_attr_list(node, SM_ATTR_STRIDES).at[d] +
                  sm_attr_list(node, SM_ATTR_WINDOW_SIZES).at[d] - g->elements - g->low;
    }
    sm_value *x = *sm_local_emit(l, draft, NULL);
    for (int d = 0; d < result.rank; d++)
        x = sm_take_window(l, x, d, sm_uniform(at->dim[d].offset), result.dim[d], initial);
    return x;
}

sm_value *sm_localise_select_and_scatter(sm_localiser *l, const sm_node *node)
{
    SM_LIST(layout) layouts = {0};
    sm_map seen = {.arena = l->arena}; /* from a layout to its number */
    int64_t *numbers = sm_blank_numbers(l);
    for (int device = 0; device < l->devices->count; device++) {
        if (!sm_placement_elements(node->results[0]->placement, device))
            continue;
        const layout at = layout_on(node, device);
        void **slot = sm_map_slot(&seen, &at, sizeof at);
        numbers[device] = *slot ? *(const int64_t *)*slot : layouts.count;
        if (!*slot)
            SM_PUSH(l->arena, layouts, at);
        *slot = &numbers[device];
    }
    if (layouts.count < 2)
        return emit_exactly(l, node, layouts.count ? layouts.at : &(layout){0});
    sm_region **branches = SM_NEW(l->arena, sm_region *, layouts.count);
    for (int i = 0; i < layouts.count; i++) {
        sm_region *outer = sm_enter_region(l);
        sm_value *x = emit_exactly(l, node, &layouts.at[i]);
        branches[i] = sm_leave_region(l, outer, &x, 1);
    }
    return *sm_emit_case(l, sm_own_number(l, sm_per_device_of(l, numbers)), branches,
                         layouts.count);
}
