/* Integers that differ between devices. A device finds its own from its id: by arithmetic where the
 * numbers follow a mesh axis evenly, and otherwise in the shortest table that repeats. */
#include <assert.h>

#include "base/scalar.h"
#include "partition/handover/localiser.h"

int64_t *sm_blank_numbers(const sm_localiser *l)
{
    int64_t *numbers = SM_NEW(l->arena, int64_t, l->devices->count);
    for (int d = 0; d < l->devices->count; d++)
        numbers[d] = SM_ANY_NUMBER;
    return numbers;
}

sm_per_device sm_per_device_of(const sm_localiser *l, const int64_t *numbers)
{
    sm_per_device found = {numbers, INT64_MAX, INT64_MIN};
    for (int d = 0; d < l->devices->count; d++)
        if (numbers[d] != SM_ANY_NUMBER) {
            found.least = sm_min(found.least, numbers[d]);
            found.most = sm_max(found.most, numbers[d]);
        }
    return found.least < found.most ? found
                                    : sm_uniform(found.least == found.most ? found.most : 0);
}

sm_per_device sm_coordinates(const sm_localiser *l, const sm_axis *axis)
{
    int64_t *numbers = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        numbers[d] = sm_axis_coord(axis, d);
    return sm_per_device_of(l, numbers);
}

sm_per_device sm_span_starts(const sm_localiser *l, const sm_split *split)
{
    if (!split->axis)
        return sm_uniform(split->spans->start);
    int64_t *numbers = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        if (sm_span_length(sm_split_span(split, d)))
            numbers[d] = sm_split_span(split, d).start;
    return sm_per_device_of(l, numbers);
}

sm_per_device sm_span_lengths(const sm_localiser *l, const sm_split *split)
{
    if (!split->axis)
        return sm_uniform(split->longest);
    int64_t *numbers = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        numbers[d] = sm_span_length(sm_split_span(split, d));
    return sm_per_device_of(l, numbers);
}

sm_per_device sm_add_multiple(const sm_localiser *l, sm_per_device a, int64_t factor,
                              sm_per_device b)
{
    if (!a.at && !b.at)
        return sm_uniform(a.least + factor * b.least);
    int64_t *numbers = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        if (sm_number_on(a, d) != SM_ANY_NUMBER && sm_number_on(b, d) != SM_ANY_NUMBER)
            numbers[d] = sm_number_on(a, d) + factor * sm_number_on(b, d);
    return sm_per_device_of(l, numbers);
}

sm_per_device sm_offsets_in(const sm_localiser *l, const sm_split *inner, const sm_split *outer)
{
    return inner == outer
               ? sm_uniform(0)
               : sm_add_multiple(l, sm_span_starts(l, inner), -1, sm_span_starts(l, outer));
}

/* What a hoisted value is, apart from its numbers. */
typedef enum { SCALAR, TABLE, OWN_NUMBER, DEVICE_ID, DIGIT } hoisted_kind;

static sm_value **hoisted_slot(sm_localiser *l, hoisted_kind kind, sm_ints numbers)
{
    int64_t *key = SM_NEW(l->arena, int64_t, numbers.count + 1);
    for (int i = 0; i < numbers.count; i++)
        key[i] = numbers.at[i];
    key[numbers.count] = kind;
    return (sm_value **)sm_map_slot(&l->hoisted, key, (size_t)(numbers.count + 1) * sizeof *key);
}

static sm_emitter outermost(const sm_localiser *l)
{
    return (sm_emitter){l->emit.graph, l->emit.graph->body, l->emit.origin};
}

static sm_value *constant(sm_localiser *l, hoisted_kind kind, sm_ints numbers)
{
    sm_value **slot = hoisted_slot(l, kind, numbers);
    if (!*slot) {
        const int64_t size = sm_type_size(l->index_type);
        char *elements = SM_NEW(l->arena, char, size *numbers.count);
        for (int i = 0; i < numbers.count; i++)
            sm_scalar_set_integer(l->index_type, elements + i * size, numbers.at[i]);
        const sm_emitter e = outermost(l);
        *slot = sm_emit_constant(&e, &(sm_shape){l->index_type, kind == TABLE, {numbers.count}},
                                 elements);
    }
    return *slot;
}

sm_value *sm_index_table(sm_localiser *l, sm_ints numbers)
{
    return constant(l, TABLE, numbers);
}

/* The functions from here to `compute` are called while l->emit is the outermost. */

static sm_value *device_id(sm_localiser *l)
{
    sm_value **slot = hoisted_slot(l, DEVICE_ID, (sm_ints){0});
    if (!*slot) {
        const sm_local_draft *id = sm_local_op(l, SM_OP_PARTITION_ID, NULL, 0);
        *slot = sm_as_type(l, *sm_local_emit(l, id, &(sm_shape){.type = SM_U32}), l->index_type);
    }
    return *slot;
}

/* id / stride % size */
static sm_value *digit(sm_localiser *l, int stride, int size)
{
    sm_value **slot = hoisted_slot(l, DIGIT, SM_INTS(stride, size));
    if (!*slot) {
        *slot = device_id(l);
        if (stride > 1)
            *slot = sm_with_number(l, SM_OP_DIVIDE, *slot, sm_uniform(stride));
        if (stride * size < l->devices->count)
            *slot = sm_with_number(l, SM_OP_REMAINDER, *slot, sm_uniform(size));
    }
    return *slot;
}

/* Fills a table with the numbers by digit, and gives whether each digit has only one. */
static bool tabulate(const sm_localiser *l, const int64_t *numbers, int stride, int size,
                     int64_t *table)
{
    for (int i = 0; i < size; i++)
        table[i] = SM_ANY_NUMBER;
    for (int d = 0; d < l->devices->count; d++) {
        int64_t *entry = &table[d / stride % size];
        if (numbers[d] == SM_ANY_NUMBER)
            continue;
        if (*entry != SM_ANY_NUMBER && *entry != numbers[d])
            return false;
        *entry = numbers[d];
    }
    return true;
}

static bool is_linear(const int64_t *table, int size)
{
    bool linear = table[0] != SM_ANY_NUMBER && table[1] != SM_ANY_NUMBER;
    for (int i = 2; linear && i < size; i++)
        linear = table[i] == SM_ANY_NUMBER || table[i] == table[0] + i * (table[1] - table[0]);
    return linear;
}

static sm_value *compute(sm_localiser *l, sm_per_device numbers)
{
    const int count = l->devices->count;
    int64_t *table = SM_NEW(l->arena, int64_t, count);
    int stride = count, size = 2;
    while (stride > 1 &&
           (count % stride || !tabulate(l, numbers.at, stride, count / stride, table)))
        stride--;
    assert(stride > 0);
    while (count / stride % size || !tabulate(l, numbers.at, stride, size, table))
        size++;
    sm_value *index = digit(l, stride, size);
    if (is_linear(table, size))
        return sm_with_number(
            l, SM_OP_ADD, sm_with_number(l, SM_OP_MULTIPLY, index, sm_uniform(table[1] - table[0])),
            sm_uniform(table[0]));
    for (int i = 0; i < size; i++)
        table[i] = table[i] == SM_ANY_NUMBER ? numbers.least : table[i];
    sm_value *entry =
        sm_read_box(l, sm_index_table(l, (sm_ints){table, size}), &index, SM_INTS(1).at);
    return sm_emit_reshape(&l->emit, entry, &index->shape);
}

sm_value *sm_own_number(sm_localiser *l, sm_per_device numbers)
{
    if (!numbers.at)
        return constant(l, SCALAR, SM_INTS(numbers.least));
    sm_value **slot = hoisted_slot(l, OWN_NUMBER, (sm_ints){numbers.at, l->devices->count});
    if (!*slot) {
        const sm_emitter here = l->emit;
        l->emit = outermost(l);
        *slot = compute(l, numbers);
        l->emit = here;
    }
    return *slot;
}

sm_value *sm_with_number(sm_localiser *l, sm_op op, sm_value *indices, sm_per_device numbers)
{
    const bool adds = op == SM_OP_ADD || op == SM_OP_SUBTRACT;
    if (!numbers.at && (adds ? numbers.least == 0 : op == SM_OP_MULTIPLY && numbers.least == 1))
        return indices;
    return sm_emit_binary(&l->emit, op, indices,
                          sm_repeat(l, sm_own_number(l, numbers), &indices->shape));
}

sm_value *sm_compare_with(sm_localiser *l, sm_direction direction, sm_value *indices,
                          sm_per_device numbers)
{
    return sm_emit_compare(&l->emit, direction, indices,
                           sm_repeat(l, sm_own_number(l, numbers), &indices->shape));
}
