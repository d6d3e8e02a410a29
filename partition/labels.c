/* Follows the labels of dimensions through views and dots. */
#include "partition/labels.h"

sm_labelled sm_unlabelled(sm_value *value)
{
    sm_labelled x = {.value = value};
    for (int d = 0; d < SM_MAX_RANK; d++)
        x.label[d] = SM_NO_LABEL;
    return x;
}

sm_label_set sm_labels_of(const sm_labelled *x)
{
    sm_label_set set = 0;
    for (int d = 0; d < x->value->shape.rank; d++)
        set |= sm_label_bit(x->label[d]);
    return set;
}

bool sm_labelled_equal(const sm_labelled *a, const sm_labelled *b)
{
    bool equal = a->value == b->value;
    for (int d = 0; equal && d < a->value->shape.rank; d++)
        equal = a->label[d] == b->label[d];
    return equal;
}

int sm_labelled_dimension(const sm_labelled *x, int label)
{
    for (int d = 0; d < x->value->shape.rank; d++)
        if (x->label[d] == label)
            return d;
    return -1;
}

/* The first dimension from `d` on whose size is not 1, or the rank. */
static int next_long(const sm_shape *shape, int d)
{
    while (d < shape->rank && shape->dim[d] == 1)
        d++;
    return d;
}

/* Finds the result's dimension for each of the operand's whose size is not 1. */
static bool find_images(const sm_node *node, int *image)
{
    const sm_shape *from = &node->operands[0]->shape, *to = &node->results[0]->shape;
    sm_ints dimensions = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    int next = 0;
    for (int d = next_long(from, 0); d < from->rank; d = next_long(from, d + 1)) {
        if (node->op == SM_OP_BROADCAST)
            image[d] = (int)dimensions.at[d];
        else if (node->op == SM_OP_TRANSPOSE)
            image[d] = sm_ints_find(dimensions, d);
        else
            image[d] = next_long(to, next);
        next = image[d] + 1;
        if (image[d] == to->rank || to->dim[image[d]] != from->dim[d])
            return false;
    }
    return true;
}

bool sm_keeps_dimensions(const sm_node *node)
{
    int image[SM_MAX_RANK];
    if (node->op == SM_OP_RESHAPE)
        return sm_shape_is_static(&node->results[0]->shape) && node->operand_count == 1 &&
               sm_shape_elements(&node->results[0]->shape) > 0 && find_images(node, image);
    return (node->op == SM_OP_BROADCAST || node->op == SM_OP_TRANSPOSE) && node->operand_count == 1;
}

sm_labelled sm_labelled_operand(const sm_labelled *x, int index)
{
    const sm_node *node = x->value->node;
    sm_labelled operand = *x;
    operand.value = node->operands[index];
    if (!sm_keeps_dimensions(node))
        return operand;
    int image[SM_MAX_RANK] = {0};
    find_images(node, image);
    operand = sm_unlabelled(operand.value);
    for (int d = 0; d < operand.value->shape.rank; d++)
        if (operand.value->shape.dim[d] != 1)
            operand.label[d] = x->label[image[d]];
    return operand;
}

sm_labelled sm_labelled_result(const sm_node *node, const sm_labelled *x)
{
    sm_labelled result = *x;
    result.value = node->results[0];
    if (!sm_keeps_dimensions(node))
        return result;
    int image[SM_MAX_RANK] = {0};
    find_images(node, image);
    result = sm_unlabelled(result.value);
    for (int d = 0; d < x->value->shape.rank; d++)
        if (x->value->shape.dim[d] != 1)
            result.label[image[d]] = x->label[d];
    return result;
}

sm_labelled sm_labelled_source(sm_labelled x)
{
    while (x.value->node && sm_keeps_dimensions(x.value->node))
        x = sm_labelled_operand(&x, 0);
    return x;
}

sm_labelled_dot sm_unlabelled_dot(const sm_node *dot)
{
    return (sm_labelled_dot){{sm_unlabelled(dot->operands[0]), sm_unlabelled(dot->operands[1])},
                             sm_unlabelled(dot->results[0])};
}

/* Gives one label to `count` dimensions of that size. */
static void tie(int *const *labels, int count, int64_t size, int *next)
{
    int label = SM_NO_LABEL;
    for (int i = 0; i < count; i++)
        label = (int)sm_max(label, *labels[i]);
    if (label == SM_NO_LABEL && size != 1 && *next != SM_NO_LABEL)
        label = (*next)++;
    for (int i = 0; i < count; i++)
        *labels[i] = label;
}

void sm_label_dot(sm_labelled_dot *dot, int next)
{
    const sm_node *node = dot->result.value->node;
    const sm_ints batch[] = {sm_attr_list(node, SM_ATTR_LHS_BATCH),
                             sm_attr_list(node, SM_ATTR_RHS_BATCH)};
    const sm_ints summed[] = {sm_attr_list(node, SM_ATTR_LHS_CONTRACTING),
                              sm_attr_list(node, SM_ATTR_RHS_CONTRACTING)};
    int *left = dot->operand[0].label, *right = dot->operand[1].label, *out = dot->result.label;
    const int64_t *sizes = node->operands[0]->shape.dim;
    for (int i = 0; i < batch[0].count; i++)
        tie((int *[]){&left[batch[0].at[i]], &right[batch[1].at[i]], out++}, 3,
            sizes[batch[0].at[i]], &next);
    for (int side = 0; side < 2; side++) {
        const sm_shape *shape = &node->operands[side]->shape;
        for (int d = 0; d < shape->rank; d++)
            if (!sm_ints_has(batch[side], d) && !sm_ints_has(summed[side], d))
                tie((int *[]){&dot->operand[side].label[d], out++}, 2, shape->dim[d], &next);
    }
    for (int i = 0; i < summed[0].count; i++)
        tie((int *[]){&left[summed[0].at[i]], &right[summed[1].at[i]]}, 2, sizes[summed[0].at[i]],
            &next);
}

void sm_append_labels(sm_label_list *list, const sm_labelled *x, sm_label_set wanted)
{
    for (int d = 0; d < x->value->shape.rank; d++)
        if (sm_label_bit(x->label[d]) & wanted)
            list->at[list->count++] = x->label[d];
}

sm_value *sm_emit_arranged(const sm_emitter *e, const sm_labelled *x, const sm_label_list *order,
                           const int64_t *size)
{
    sm_shape squeezed = {0}, arranged = {.rank = order->count};
    int64_t places[SM_MAX_RANK];
    for (int i = 0; i < order->count; i++)
        arranged.dim[i] = size[order->at[i]];
    for (int d = 0; d < x->value->shape.rank; d++)
        for (int i = 0; i < order->count; i++)
            if (order->at[i] == x->label[d]) {
                places[squeezed.rank] = i;
                squeezed.dim[squeezed.rank++] = arranged.dim[i];
            }
    return sm_emit_broadcast(e, sm_emit_reshape(e, x->value, &squeezed), &arranged,
                             (sm_ints){places, squeezed.rank});
}
