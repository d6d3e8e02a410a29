/* Spells the index arithmetic of gathers and scatters in ordinary terms, so that look-ups which
 * share an index share its arithmetic. A start is clamped into the device's box, and a miss is
 * dealt with by a selection, so no access needs a mask. */
#include "exec/kernels/nest/look_up.h"

#include <stdlib.h>

#include "partition/nests/factors.h"

void sm_add_coordinate(const sm_nest_lowering *nest, sm_affine *at, sm_coordinate coordinate,
                       int64_t origin, int64_t stride)
{
    const bool moves = coordinate.loop >= 0;
    at->offset += ((moves ? nest->start[coordinate.loop] : coordinate.index) - origin) * stride;
    if (moves)
        at->stride[coordinate.loop] += stride;
}

/* Offsets take 32 bits where they can, since twice as many then fit in a vector. */
static sm_type offset_type(const sm_shape *shape, const sm_view *table)
{
    int64_t reach = 0;
    for (int d = 0; d < shape->rank; d++)
        reach = sm_max(reach + table->box.span[d].stop * llabs(table->stride[d]), shape->dim[d]);
    return reach <= INT32_MAX ? SM_S32 : SM_S64;
}

/* `low` and `high` are not negative, and the type of x can hold them. */
static sm_term *clamped(sm_terms *terms, sm_term *x, int64_t low, int64_t high)
{
    x = sm_term_op(terms, SM_OP_MAXIMUM, x, sm_term_integer(terms, x->type, low), NULL);
    return sm_term_op(terms, SM_OP_MINIMUM, x, sm_term_integer(terms, x->type, high), NULL);
}

static void require_equal(sm_terms *terms, sm_look_up *found, sm_term *x, sm_term *y)
{
    sm_term *equal = sm_term_equal(terms, x, y);
    found->hits = found->hits ? sm_term_op(terms, SM_OP_AND, found->hits, equal, NULL) : equal;
}

/* Moves a start to the nearest one whose window lies in the device's box. A gather clamps it to the
 * whole tensor first, while a scatter skips a window that starts outside. */
static sm_term *held_start(sm_terms *terms, const sm_node *node, sm_term *start, int64_t last,
                           sm_span held, sm_look_up *found)
{
    const bool clamps = node->op == SM_OP_GATHER;
    if (clamps)
        start = clamped(terms, start, 0, last);
    if (clamps && held.start == 0 && held.stop > last)
        return start;
    sm_term *nearest = clamped(terms, start, held.start, sm_min(held.stop - 1, last));
    require_equal(terms, found, start, nearest);
    return nearest;
}

static void add_offset(sm_terms *terms, sm_look_up *found, sm_term *index, int64_t stride)
{
    if (stride != 1)
        index = sm_term_op(terms, SM_OP_MULTIPLY, index,
                           sm_term_integer(terms, index->type, stride), NULL);
    found->offset =
        found->offset ? sm_term_op(terms, SM_OP_ADD, found->offset, index, NULL) : index;
}

sm_look_up sm_look_up_window(const sm_nest_lowering *nest, const sm_node *node,
                             const sm_coordinate *factors, sm_term *const *starts,
                             const sm_view *table)
{
    sm_terms *terms = nest->terms;
    const sm_shape *shape = &node->operands[0]->shape;
    const sm_nest_factors sizes = sm_nest_factors_of(node);
    const sm_type type = offset_type(shape, table);
    sm_look_up found = {0};
    for (int d = 0; d < shape->rank; d++) {
        const int component = sm_ints_find(sm_attr_list(node, SM_ATTR_INDEX_MAP), d);
        const int followed = sm_followed_factor(node, 0, d), window = sm_window_factor(node, d);
        sm_term *start = component < 0 ? sm_term_integer(terms, type, 0) : starts[component];
        if (sm_type_bits(start->type) < sm_type_bits(type))
            start = sm_term_convert(terms, start, type);
        const int factor = followed >= 0 ? followed : window;
        sm_add_coordinate(nest, &found.at, factor >= 0 ? factors[factor] : (sm_coordinate){-1, 0},
                          table->box.span[d].start, table->stride[d]);
        if (followed >= 0) {
            found.followed |= factors[factor].loop < 0 ? 0 : 1u << factors[factor].loop;
            if (component >= 0 && node->op == SM_OP_SCATTER)
                require_equal(terms, &found, start, sm_term_integer(terms, start->type, 0));
            continue;
        }
        const int64_t last = shape->dim[d] - (window >= 0 ? sizes.split[window]->extent : 1);
        start = held_start(terms, node, start, last, table->box.span[d], &found);
        add_offset(terms, &found, sm_term_convert(terms, start, type), table->stride[d]);
    }
    return found;
}
