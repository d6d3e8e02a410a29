/* Broadcast, reshape, transpose and reverse. Broadcasts move after the other three, so that those
 * work on as few elements as they can. */
#include "ir/simplify/simplifier.h"

static sm_value *make_listed(sm_simplifier *s, sm_op op, sm_value *x, const sm_shape *shape,
                             sm_ints dimensions)
{
    sm_value *operands[] = {x};
    const sm_attr attrs[] = {{SM_ATTR_DIMENSIONS, dimensions}};
    return sm_make_plain(s, SM_MODEL(op, operands, attrs), shape);
}

static sm_ints dimensions_of(const sm_node *node)
{
    return sm_attr_list(node, SM_ATTR_DIMENSIONS);
}

static bool moves_only_ones(const sm_shape *x, const int64_t *permutation)
{
    int64_t last = -1;
    for (int d = 0; d < x->rank; d++) {
        if (x->dim[permutation[d]] == 1)
            continue;
        if (permutation[d] < last)
            return false;
        last = permutation[d];
    }
    return true;
}

sm_value *sm_make_transpose(sm_simplifier *s, sm_value *x, sm_ints permutation)
{
    sm_shape shape = x->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = x->shape.dim[permutation.at[d]];
    int64_t composed[SM_MAX_RANK] = {0};
    const sm_node *inner = sm_producer(s, x, SM_OP_TRANSPOSE);
    if (inner) {
        for (int d = 0; d < shape.rank; d++)
            composed[d] = dimensions_of(inner).at[permutation.at[d]];
        return sm_make_transpose(s, inner->operands[0], (sm_ints){composed, shape.rank});
    }
    inner = sm_producer(s, x, SM_OP_BROADCAST);
    if (inner) {
        sm_ints kept = dimensions_of(inner);
        for (int d = 0; d < kept.count; d++)
            composed[d] = sm_ints_find(permutation, kept.at[d]);
        return sm_make_broadcast(s, inner->operands[0], &shape, (sm_ints){composed, kept.count});
    }
    if (moves_only_ones(&x->shape, permutation.at))
        return sm_make_reshape(s, x, &shape);
    return make_listed(s, SM_OP_TRANSPOSE, x, &shape, permutation);
}

/* Returns x without the dimensions that a broadcast stretches, and with the others sorted by their
 * positions in `shape`. Those positions are written to `rising`. */
static sm_value *align_for_broadcast(sm_simplifier *s, sm_value *x, const sm_shape *shape,
                                     sm_ints dimensions, int64_t *rising)
{
    sm_shape kept = {.type = shape->type};
    int64_t places[SM_MAX_RANK] = {0}, order[SM_MAX_RANK] = {0};
    for (int d = 0; d < dimensions.count; d++)
        if (x->shape.dim[d] == shape->dim[dimensions.at[d]]) {
            places[kept.rank] = dimensions.at[d];
            kept.dim[kept.rank++] = x->shape.dim[d];
        }
    x = sm_make_reshape(s, x, &kept);
    bool ordered = true;
    for (int d = 0; d < kept.rank; d++) {
        int position = 0;
        for (int other = 0; other < kept.rank; other++)
            position += places[other] < places[d];
        order[position] = d;
        rising[position] = places[d];
        ordered &= position == d;
    }
    return ordered ? x : sm_make_transpose(s, x, (sm_ints){order, kept.rank});
}

sm_value *sm_make_broadcast(sm_simplifier *s, sm_value *x, const sm_shape *shape,
                            sm_ints dimensions)
{
    int64_t rising[SM_MAX_RANK] = {0}, composed[SM_MAX_RANK] = {0};
    x = align_for_broadcast(s, x, shape, dimensions, rising);
    if (x->shape.rank == shape->rank)
        return x;
    const sm_node *inner = sm_producer(s, x, SM_OP_BROADCAST);
    if (inner) {
        sm_ints kept = dimensions_of(inner);
        for (int d = 0; d < kept.count; d++)
            composed[d] = rising[kept.at[d]];
        return sm_make_broadcast(s, inner->operands[0], shape, (sm_ints){composed, kept.count});
    }
    if (sm_producer(s, x, SM_OP_RESHAPE) &&
        sm_shape_elements(&x->shape) == sm_shape_elements(shape))
        return sm_make_reshape(s, x, shape);
    return make_listed(s, SM_OP_BROADCAST, x, shape, (sm_ints){rising, x->shape.rank});
}

/* Whether `to` is `from` with more dimensions of size 1. `places` gets the position in `to` of each
 * dimension of `from`. */
static bool adds_only_ones(const sm_shape *from, const sm_shape *to, int64_t *places)
{
    int matched = 0;
    for (int d = 0; d < to->rank; d++)
        if (matched < from->rank && to->dim[d] == from->dim[matched])
            places[matched++] = d;
    return matched == from->rank;
}

/* Moves `*next` past the run of dimensions that are in `kept` (if `among`) or not in it, and
 * returns the product of their sizes. A dimension of size 1 extends either kind of run. */
static int64_t take_run(const sm_shape *shape, sm_ints kept, bool among, int *next)
{
    int64_t size = 1;
    while (*next < shape->rank && (shape->dim[*next] == 1 || sm_ints_has(kept, *next) == among))
        size *= shape->dim[(*next)++];
    return size;
}

/* Moves a reshape before the broadcast that feeds it. Returns NULL if the reshape mixes dimensions
 * of the broadcast's operand with new ones. */
static sm_value *reshape_before_broadcast(sm_simplifier *s, const sm_node *broadcast,
                                          const sm_shape *shape)
{
    const sm_shape *from = &broadcast->results[0]->shape;
    sm_shape kept = {.type = shape->type};
    int64_t places[SM_MAX_RANK] = {0};
    bool among = true;
    for (int source = 0, d = 0; source < from->rank; among = !among) {
        int64_t run = take_run(from, dimensions_of(broadcast), among, &source), size = 1;
        for (; size < run; size *= shape->dim[d++])
            if (among && shape->dim[d] > 1) {
                places[kept.rank] = d;
                kept.dim[kept.rank++] = shape->dim[d];
            }
        if (size != run)
            return NULL;
    }
    return sm_make_broadcast(s, sm_make_reshape(s, broadcast->operands[0], &kept), shape,
                             (sm_ints){places, kept.rank});
}

/* Each element's row-major position, which any device can work out for its own tile. */
static sm_value *make_positions(sm_simplifier *s, const sm_shape *shape)
{
    sm_value *sum = sm_make_integer(s, shape, 0);
    int64_t stride = sm_shape_elements(shape);
    for (int d = 0; d < shape->rank; d++) {
        stride /= shape->dim[d];
        sm_value *term = sm_make_binary(s, SM_OP_MULTIPLY, sm_make_iota(s, shape, d),
                                        sm_make_integer(s, shape, stride));
        sum = sm_make_binary(s, SM_OP_ADD, sum, term);
    }
    return sum;
}

sm_value *sm_make_reshape(sm_simplifier *s, sm_value *x, const sm_shape *shape)
{
    if (sm_shape_same_dims(&x->shape, shape))
        return x;
    const sm_node *inner = sm_producer(s, x, SM_OP_RESHAPE);
    if (inner)
        return sm_make_reshape(s, inner->operands[0], shape);
    inner = sm_producer(s, x, SM_OP_BROADCAST);
    sm_value *broadcast = inner ? reshape_before_broadcast(s, inner, shape) : NULL;
    if (broadcast)
        return broadcast;
    int64_t places[SM_MAX_RANK] = {0};
    if (adds_only_ones(&x->shape, shape, places))
        return sm_make_broadcast(s, x, shape, (sm_ints){places, x->shape.rank});
    if (sm_producer(s, x, SM_OP_IOTA) && sm_type_is_integer(shape->type))
        return make_positions(s, shape);
    return sm_make_plain(s, (sm_node){.op = SM_OP_RESHAPE, .operands = &x, .operand_count = 1},
                         shape);
}

static sm_value *make_reverse(sm_simplifier *s, sm_value *x, sm_ints dimensions)
{
    const sm_node *inner = sm_producer(s, x, SM_OP_REVERSE);
    sm_ints undone = inner ? dimensions_of(inner) : (sm_ints){0};
    int64_t flipped[SM_MAX_RANK];
    int count = 0;
    for (int d = 0; d < x->shape.rank; d++)
        if (x->shape.dim[d] > 1 && sm_ints_has(dimensions, d) != sm_ints_has(undone, d))
            flipped[count++] = d;
    if (inner)
        x = inner->operands[0];
    if (!count)
        return x;
    if (sm_producer(s, x, SM_OP_IOTA) && sm_type_is_integer(x->shape.type))
        return sm_make_binary(s, SM_OP_SUBTRACT, sm_make_integer(s, &x->shape, x->shape.dim[0] - 1),
                              x);
    return make_listed(s, SM_OP_REVERSE, x, &x->shape, (sm_ints){flipped, count});
}

sm_value *sm_rewrite_reverse(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    const sm_node *inner = sm_producer(s, node->operands[0], SM_OP_BROADCAST);
    if (!inner)
        return make_reverse(s, node->operands[0], dimensions_of(node));
    sm_ints kept = dimensions_of(inner);
    int64_t flipped[SM_MAX_RANK];
    int count = 0;
    for (int d = 0; d < kept.count; d++)
        if (sm_ints_has(dimensions_of(node), kept.at[d]))
            flipped[count++] = d;
    return sm_make_broadcast(s, make_reverse(s, inner->operands[0], (sm_ints){flipped, count}),
                             shape, kept);
}

sm_value *sm_rewrite_broadcast(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    return sm_make_broadcast(s, node->operands[0], shape, dimensions_of(node));
}

sm_value *sm_rewrite_reshape(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    return sm_make_reshape(s, node->operands[0], shape);
}

sm_value *sm_rewrite_transpose(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    (void)shape;
    return sm_make_transpose(s, node->operands[0], dimensions_of(node));
}
