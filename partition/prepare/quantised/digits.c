/* Follows an index of a tensor back through the ops that only rearrange its elements. */
#include "partition/prepare/quantised/digits.h"

#include <string.h>

#include "base/scalar.h"

sm_digit *sm_digit_create(sm_digit_tracer *tracer, int64_t size)
{
    return SM_COPY(tracer->arena, &(sm_digit){.size = size}, 1);
}

static sm_digit *join(sm_digit_tracer *tracer, sm_digit *major, sm_digit *minor)
{
    if (major->size == 1 || minor->size == 1)
        return major->size == 1 ? minor : major;
    sm_digit number = {.size = major->size * minor->size, .major = major, .minor = minor};
    return SM_COPY(tracer->arena, &number, 1);
}

static void split_digit(sm_digit_tracer *tracer, sm_digit *digit, int64_t minor_size)
{
    sm_digit major = {digit->size / minor_size, .selects_field = digit->selects_field,
                      .value = digit->value / minor_size};
    sm_digit minor = {minor_size, .selects_field = digit->selects_field,
                      .value = digit->value % minor_size};
    digit->major = SM_COPY(tracer->arena, &major, 1);
    digit->minor = SM_COPY(tracer->arena, &minor, 1);
    tracer->changes++;
}

/* Removes a minor part of that size from the number, and gives it. Gives NULL if the part would
 * not consist of whole digits. */
static sm_digit *take_minor(sm_digit_tracer *tracer, sm_digit **number, int64_t size)
{
    sm_digit *whole = *number;
    if (size == 1)
        return sm_digit_create(tracer, 1);
    if (whole->size % size)
        return NULL;
    if (size == whole->size) {
        *number = sm_digit_create(tracer, 1);
        return whole;
    }
    if (!whole->major)
        split_digit(tracer, whole, size);
    sm_digit *major = whole->major, *minor = whole->minor, *taken = NULL;
    if (size <= minor->size) {
        taken = take_minor(tracer, &minor, size);
        *number = join(tracer, major, minor);
    } else if (size % minor->size == 0) {
        taken = take_minor(tracer, &major, size / minor->size);
        taken = taken ? join(tracer, taken, minor) : NULL;
        *number = major;
    }
    return taken;
}

void sm_digits_append(sm_arena *arena, sm_digits *digits, sm_digit *number)
{
    if (number->major) {
        sm_digits_append(arena, digits, number->major);
        sm_digits_append(arena, digits, number->minor);
    } else if (number->size > 1) {
        SM_PUSH(arena, *digits, number);
    }
}

sm_digits sm_digits_of(sm_arena *arena, const sm_traced_element *element)
{
    sm_digits digits = {0};
    for (int d = 0; d < element->tensor->shape.rank; d++)
        sm_digits_append(arena, &digits, element->index[d]);
    return digits;
}

int sm_digits_find(const sm_digits *digits, const sm_digit *digit)
{
    for (int i = 0; i < digits->count; i++)
        if (digits->at[i] == digit)
            return i;
    return -1;
}

int64_t sm_digits_size(const sm_digits *digits)
{
    int64_t size = 1;
    for (int i = 0; i < digits->count; i++)
        size *= digits->at[i]->size;
    return size;
}

bool sm_same_element(sm_arena *arena, const sm_traced_element *a, const sm_traced_element *b)
{
    if (a->tensor != b->tensor)
        return false;
    sm_digits first = sm_digits_of(arena, a), second = sm_digits_of(arena, b);
    return first.count == second.count &&
           (!first.count || !memcmp(first.at, second.at, (size_t)first.count * sizeof(sm_digit *)));
}

int64_t sm_digit_enumerate(sm_digit_tracer *tracer, sm_digit *number)
{
    if (number->major)
        return sm_digit_enumerate(tracer, number->major) * number->minor->size +
               sm_digit_enumerate(tracer, number->minor);
    tracer->changes += !number->selects_field && number->size > 1;
    number->selects_field = true;
    return number->value;
}

sm_op sm_absorbable_op(const sm_value *tensor)
{
    const sm_node *node = tensor->node;
    if (!node || node->origin->on_host)
        return SM_OP_COUNT;
    for (int i = 0; i < node->operand_count; i++)
        if (!sm_shape_is_static(&node->operands[i]->shape))
            return SM_OP_COUNT;
    return node->op;
}

sm_traced_element sm_operand_element(const sm_traced_element *element, int operand)
{
    sm_traced_element same = *element;
    same.tensor = element->tensor->node->operands[operand];
    return same;
}

static bool trace_reshape(sm_digit_tracer *tracer, const sm_traced_element *element,
                          sm_traced_element *operand)
{
    sm_digit *flat = sm_digit_create(tracer, 1);
    for (int d = 0; d < element->tensor->shape.rank; d++)
        flat = join(tracer, flat, element->index[d]);
    const sm_shape *shape = &operand->tensor->shape;
    for (int d = shape->rank - 1; d >= 0; d--) {
        operand->index[d] = take_minor(tracer, &flat, shape->dim[d]);
        if (!operand->index[d])
            return false;
    }
    return true;
}

bool sm_trace_view(sm_digit_tracer *tracer, sm_traced_element *element)
{
    sm_op op = sm_absorbable_op(element->tensor);
    if (op != SM_OP_RESHAPE && op != SM_OP_TRANSPOSE && op != SM_OP_BROADCAST)
        return false;
    sm_traced_element operand = sm_operand_element(element, 0);
    if (op == SM_OP_RESHAPE && !trace_reshape(tracer, element, &operand))
        return false;
    sm_ints dimensions = sm_attr_list(element->tensor->node, SM_ATTR_DIMENSIONS);
    for (int d = 0; op == SM_OP_TRANSPOSE && d < dimensions.count; d++)
        operand.index[dimensions.at[d]] = element->index[d];
    for (int d = 0; op == SM_OP_BROADCAST && d < dimensions.count; d++)
        operand.index[d] = operand.tensor->shape.dim[d] == 1 ? sm_digit_create(tracer, 1)
                                                             : element->index[dimensions.at[d]];
    *element = operand;
    return true;
}

static bool trace_concatenate(sm_digit_tracer *tracer, sm_traced_element *element)
{
    const sm_node *node = element->tensor->node;
    int64_t along = sm_attr_int(node, SM_ATTR_DIMENSION);
    int64_t length = node->operands[0]->shape.dim[along];
    for (int i = 1; i < node->operand_count; i++)
        if (node->operands[i]->shape.dim[along] != length)
            return false;
    sm_digit *part = element->index[along];
    sm_digit *within =
        node->operand_count <= SM_MAX_FIELDS ? take_minor(tracer, &part, length) : NULL;
    if (!within)
        return false;
    *element = sm_operand_element(element, (int)sm_digit_enumerate(tracer, part));
    element->index[along] = within;
    return true;
}

/* The dimension that a gather reorders by a short list of constants, or -1. */
static int reordered_dimension(const sm_node *gather)
{
    const sm_shape *from = &gather->operands[0]->shape, *to = &gather->results[0]->shape;
    const sm_node *list = gather->operands[1]->node;
    sm_ints map = sm_attr_list(gather, SM_ATTR_INDEX_MAP);
    sm_ints kept = sm_attr_list(gather, SM_ATTR_WINDOW_DIMS);
    if (!list || list->op != SM_OP_CONSTANT || !list->literal || map.count != 1 ||
        !sm_shape_same_dims(from, to) || kept.count != from->rank - 1 ||
        sm_ints_has(kept, map.at[0]) || from->dim[map.at[0]] > SM_MAX_FIELDS ||
        !sm_ints_has(sm_attr_list(gather, SM_ATTR_COLLAPSED_DIMS), map.at[0]))
        return -1;
    return (int)map.at[0];
}

static bool trace_reordering(sm_digit_tracer *tracer, sm_traced_element *element)
{
    int along = reordered_dimension(element->tensor->node);
    if (along < 0)
        return false;
    const sm_value *list = element->tensor->node->operands[1];
    int64_t place = sm_digit_enumerate(tracer, element->index[along]);
    const char *entry = (const char *)list->node->literal + place * sm_type_size(list->shape.type);
    sm_digit *known = sm_digit_create(tracer, element->index[along]->size);
    known->selects_field = true;
    known->value = sm_clamp(sm_scalar_index(list->shape.type, entry), 0, known->size - 1);
    *element = sm_operand_element(element, 0);
    element->index[along] = known;
    return true;
}

bool sm_trace_choice(sm_digit_tracer *tracer, sm_traced_element *element)
{
    sm_op op = sm_absorbable_op(element->tensor);
    return op == SM_OP_CONCATENATE ? trace_concatenate(tracer, element)
                                   : op == SM_OP_GATHER && trace_reordering(tracer, element);
}
