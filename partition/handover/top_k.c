/* Localises both stages of a top-k. Padding follows the elements and ties go to the lower index, so
 * padding that is as bad as any element is never picked before one. */
#include <string.h>

#include "partition/handover/localiser.h"

/* The element that comes last. In the total order of reals, that is a NaN. */
static sm_value *worst(const sm_localiser *l, const sm_value *x, bool largest)
{
    if (sm_type_kind(x->shape.type) != SM_KIND_REAL)
        return sm_identity_for(l, x, largest ? SM_MAX : SM_MIN);
    unsigned char bits[SM_MAX_ELEMENT_SIZE];
    memset(bits, 0xFF, sizeof bits);
    bits[sm_type_size(x->shape.type) - 1] = largest ? 0xFF : 0x7F;
    return sm_emit_constant(&l->emit, &(sm_shape){.type = x->shape.type}, bits);
}

static sm_region *better_value(sm_localiser *l, sm_type type, bool largest)
{
    sm_region *outer = sm_enter_region(l);
    sm_value *parameters[4];
    for (int i = 0; i < SM_COUNT(parameters); i++)
        parameters[i] = sm_region_add_parameter(l->emit.graph, l->emit.region,
                                                &(sm_shape){.type = i < 2 ? type : SM_S32});
    sm_local_draft *compare = sm_local_op(l, SM_OP_COMPARE, parameters, 2);
    sm_local_set(l, compare, SM_ATTR_DIRECTION, SM_INTS(largest ? SM_GT : SM_LT));
    sm_local_set(l, compare, SM_ATTR_TOTAL_ORDER, SM_INTS(true));
    return sm_leave_region(l, outer, sm_local_emit(l, compare, NULL), 1);
}

/* The second stage's candidates come in the order of their tiles, so a stable sort breaks ties. */
static sm_value **sort_best_first(sm_localiser *l, sm_value *x, sm_value *indices, bool largest)
{
    const int last = x->shape.rank - 1;
    sm_shape shape = x->shape;
    shape.type = SM_S32;
    sm_value *operands[] = {x, indices ? indices : sm_emit_iota(&l->emit, &shape, last)};
    sm_local_draft *sort = sm_local_op(l, SM_OP_SORT, operands, 2);
    sm_local_set(l, sort, SM_ATTR_DIMENSION, SM_INTS(last));
    sm_local_set_function(l, sort, better_value(l, x->shape.type, largest));
    return sm_local_emit(l, sort, NULL);
}

void sm_localise_top_k(sm_localiser *l, const sm_node *node)
{
    sm_value *x = sm_operand_tile(l, node, 0);
    sm_value *indices = node->operand_count > 1 ? sm_operand_tile(l, node, 1) : NULL, **best;
    const sm_type type = x->shape.type;
    const int last = x->shape.rank - 1;
    const int64_t k = sm_result_split(node, last)->longest;
    const bool largest = sm_attr_int(node, SM_ATTR_LARGEST);
    const sm_split *split = sm_operand_split(node, 0, last);
    if (sm_span_lengths(l, split).at) {
        if (sm_type_kind(type) == SM_KIND_REAL &&
            sm_type_bits(type) < 16) /* it may lack such a NaN */
            x = sm_as_type(l, x, SM_F32);
        x = sm_mask(l, x, last, split, worst(l, x, largest));
    }
    if (largest && !indices) {
        sm_local_draft *top = sm_local_op_like(l, node, &x, 1);
        sm_local_set(l, top, SM_ATTR_K, SM_INTS(k));
        best = sm_local_emit(l, top, NULL);
    } else {
        best = sort_best_first(l, x, indices, largest);
    }
    l->tiles[node->results[0]->id] = sm_as_type(l, sm_resize(l, best[0], last, k), type);
    indices = sm_resize(l, best[1], last, k);
    if (split->axis) {
        sm_value *start = sm_as_type(l, sm_own_number(l, sm_span_starts(l, split)), SM_S32);
        indices =
            sm_emit_binary(&l->emit, SM_OP_ADD, indices, sm_repeat(l, start, &indices->shape));
    }
    l->tiles[node->results[1]->id] = indices;
}
