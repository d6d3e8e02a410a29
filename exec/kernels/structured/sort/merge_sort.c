/* The generated function merges two runs with no branch on what the comparator says. */
#include "exec/kernels/structured/sort/merge_sort.h"

#include <string.h>

#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"

/* Merges from[start, middle) and from[middle, stop) into to[start, stop). Neither run is empty. */
typedef void merger(void *const *arrays, const uint64_t *from, uint64_t *to, int64_t start,
                    int64_t middle, int64_t stop);

static sm_code_pointer element_at(sm_code *code, sm_code_pointer array, sm_code_value index,
                                  sm_type type)
{
    return sm_code_offset(code, array, index, sm_type_size(type), 0);
}

static sm_code_value is_less(sm_code *code, const sm_region *comparator,
                             const sm_code_pointer *arrays, sm_code_value first,
                             sm_code_value second)
{
    sm_code_value *values =
        SM_NEW(sm_code_arena(code), sm_code_value, comparator->parameters.count);
    for (int i = 0; i < comparator->parameters.count; i++) {
        const sm_type type = comparator->parameters.at[i]->shape.type;
        values[i] = sm_code_load_at(
            code, element_at(code, arrays[i / 2], i % 2 ? second : first, type), type, 1);
    }
    sm_code_function(code, comparator, values, values);
    return *values;
}

/* A run that has ended is read at its last position, and then not chosen. The comparator is asked
 * both ways round, to tell ties, which keep their order. */
static void write_merge(sm_code *code, const sm_region *comparator)
{
    sm_code_pointer *arrays =
        SM_NEW(sm_code_arena(code), sm_code_pointer, comparator->parameters.count / 2);
    for (int i = 0; i < comparator->parameters.count / 2; i++)
        arrays[i] = sm_code_load_pointer(code, sm_code_pointer_argument(code, 0),
                                         i * (int64_t)sizeof(void *));
    const sm_code_value start = sm_code_integer_argument(code, 0);
    const sm_code_value ends[] = {sm_code_integer_argument(code, 1),
                                  sm_code_integer_argument(code, 2)};
    const sm_code_variable next[] = {sm_code_declare(code, start), sm_code_declare(code, ends[0])};
    const sm_code_value place = sm_code_for(code, start, ends[1], 1);
    sm_code_value at[2], ended[2], heads[2];
    for (int run = 0; run < 2; run++) {
        at[run] = sm_code_get(code, next[run]);
        ended[run] = sm_code_compare(code, SM_EQ, at[run], ends[run]);
        const sm_code_value last =
            sm_code_binary(code, SM_OP_SUBTRACT, ends[run], sm_code_index(code, 1));
        const sm_code_value index = sm_code_binary(code, SM_OP_MINIMUM, at[run], last);
        heads[run] = sm_code_load_at(
            code, element_at(code, sm_code_pointer_argument(code, 1), index, SM_U64), SM_U64, 1);
    }
    const sm_code_value after = is_less(code, comparator, arrays, heads[1], heads[0]);
    const sm_code_value before = is_less(code, comparator, arrays, heads[0], heads[1]);
    const sm_code_value stays = sm_code_binary(code, SM_OP_OR, before, ended[1]);
    const sm_code_value second =
        sm_code_binary(code, SM_OP_OR, ended[0], sm_code_compare(code, SM_GT, after, stays));
    sm_code_store_at(code, element_at(code, sm_code_pointer_argument(code, 2), place, SM_U64),
                     sm_code_select(code, second, heads[1], heads[0]));
    for (int run = 0; run < 2; run++) {
        const sm_code_value moves = run ? second : sm_code_unary(code, SM_OP_NOT, second);
        sm_code_set(code, next[run],
                    sm_code_binary(code, SM_OP_ADD, at[run], sm_code_convert(code, moves, SM_S64)));
    }
    sm_code_end(code);
}

const sm_compiled *sm_generate_merge(sm_arena *arena, const sm_call *call)
{
    if (!sm_compiler_pays(call->cpu->compiler, call->node,
                          50.0 * (double)sm_box_elements(&call->operands->box)))
        return NULL;
    sm_arena *temporary = sm_arena_child(arena);
    sm_code *code = sm_code_create(temporary, call->cpu->isa, 3, 3);
    write_merge(code, call->node->regions[0]);
    const sm_compiled *merge = sm_compiler_add(call->cpu->compiler, code, call->node);
    sm_arena_destroy(temporary);
    return merge;
}

void sm_merge_sort(const sm_compiled *merge, void *const *arrays, uint64_t *positions,
                   uint64_t *spare, int64_t count)
{
    uint64_t *from = positions, *to = spare;
    for (int64_t width = 1; width < count; width *= 2) {
        int64_t start = 0;
        for (; start + width < count; start += 2 * width)
            ((merger *)merge->entry)(arrays, from, to, start, start + width,
                                     sm_min(start + 2 * width, count));
        if (start < count)
            memcpy(to + start, from + start, (size_t)(count - start) * sizeof *to);
        uint64_t *filled = to;
        to = from;
        from = filled;
    }
    if (from != positions)
        memcpy(positions, from, (size_t)count * sizeof *positions);
}
