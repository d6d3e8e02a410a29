/* Deals elements out to vectors, and collects them with shuffles. */
#include "exec/bind/procedure/registers.h"

#include <string.h>

#include "base/text/strbuf.h"
#include "exec/codegen/ops/instructions.h"

int64_t sm_element_number(const sm_box *box, const int64_t *index)
{
    int64_t number = 0;
    for (int d = 0; d < box->rank; d++) {
        if (index[d] < box->span[d].start || index[d] >= box->span[d].stop)
            return -1;
        number = number * sm_span_length(box->span[d]) + index[d] - box->span[d].start;
    }
    return number;
}

sm_registers sm_registers_create(sm_code *code, sm_packing packing)
{
    sm_arena *arena = sm_code_arena(code);
    sm_registers r = {.arena = arena,
                      .code = code,
                      .packing = packing,
                      .gathered = {.arena = arena},
                      .constants = {.arena = arena}};
    SM_PUSH(arena, r.vectors, (sm_code_value){0});
    SM_PUSH(arena, r.is_gone, true);
    return r;
}

int sm_registers_add(sm_registers *r, sm_code_value value)
{
    /* A shuffle keeps the bits of a NaN only if all its sources have them. */
    if (sm_type_is_inexact(value.type) && sm_type_bits(value.type) < 32 && value.type != SM_BF16)
        value.stored = sm_code_to_stored(r->code, value);
    SM_PUSH(r->arena, r->vectors, value);
    SM_PUSH(r->arena, r->is_gone, false);
    return r->vectors.count - 1;
}

static bool is_scalar_constant(sm_code_value x)
{
    return x.lanes == 1 && sm_code_is_constant(x) && (!x.imaginary || x.imaginary[0] != '%') &&
           (!x.stored || x.stored[0] != '%');
}

void sm_registers_forget(sm_registers *r, int first)
{
    for (int i = first; i < r->vectors.count; i++)
        r->is_gone.at[i] = !is_scalar_constant(r->vectors.at[i]);
}

/* The number of the vector that `known` has for a key, which is 0 if there is none. */
static int *number_for(sm_registers *r, sm_map *known, const void *key, size_t size)
{
    void **slot = sm_map_slot(known, key, size);
    if (!*slot)
        *slot = SM_NEW(r->arena, int, 1);
    return *slot;
}

sm_lane sm_registers_constant(sm_registers *r, sm_type type, const void *element)
{
    char key[1 + SM_MAX_ELEMENT_SIZE] = {(char)type};
    memcpy(key + 1, element, (size_t)sm_type_size(type));
    int *number = number_for(r, &r->constants, key, sizeof key);
    if (!*number)
        *number = sm_registers_add(r, sm_code_constant(r->code, type, element));
    return (sm_lane){*number, 0};
}

/* Gathering */

static const char *join_constants(sm_registers *r, const char *type, const char *const *texts,
                                  int count)
{
    sm_strbuf all = {.arena = r->arena};
    for (int i = 0; i < count; i++) {
        if (!texts[i])
            return NULL;
        sm_strbuf_print(&all, "%s%s %s%s", i ? ", " : "<", type, texts[i],
                        i + 1 < count ? "" : ">");
    }
    return all.data;
}

/* One literal for all the lanes that are constants, which it marks as done; or no value. */
static sm_code_value gather_constants(sm_registers *r, const sm_lane *lanes, int count, bool *done)
{
    const sm_code_value *last = NULL;
    for (int i = 0; i < count; i++) {
        done[i] = is_scalar_constant(r->vectors.at[lanes[i].vector]);
        last = done[i] ? &r->vectors.at[lanes[i].vector] : last;
    }
    if (!last)
        return (sm_code_value){0};
    const char **texts = SM_NEW(r->arena, const char *, 3 * count);
    const char **imaginary = texts + count, **stored = imaginary + count;
    for (int i = 0; i < count; i++) {
        const sm_code_value *x = done[i] ? &r->vectors.at[lanes[i].vector] : last;
        texts[i] = x->text;
        imaginary[i] = x->imaginary;
        stored[i] = x->stored;
    }
    const char *type = sm_code_type(r->code, last->type, 1);
    return (sm_code_value){last->type, count, join_constants(r, type, texts, count),
                           join_constants(r, type, imaginary, count),
                           join_constants(r, sm_code_stored_type(last->type), stored, count)};
}

/* Takes in one source after another. picks[i] is where `so_far` has lane i, or -1. */
static sm_code_value gather_lanes(sm_registers *r, const sm_lane *lanes, int count)
{
    bool *done = SM_NEW(r->arena, bool, count);
    int *picks = SM_NEW(r->arena, int, count);
    sm_code_value so_far = gather_constants(r, lanes, count, done);
    for (int i = 0; i < count; i++)
        picks[i] = done[i] ? i : -1;
    for (int first = 0; first < count; first++) {
        if (picks[first] >= 0)
            continue;
        const sm_code_value source = r->vectors.at[lanes[first].vector];
        for (int i = first; i < count; i++)
            if (lanes[i].vector == lanes[first].vector)
                picks[i] = so_far.lanes + lanes[i].lane;
        if (!so_far.text) {
            so_far = source;
            continue;
        }
        so_far = sm_code_shuffle(r->code, so_far, source, picks, count);
        for (int i = 0; i < count; i++)
            picks[i] = picks[i] < 0 ? -1 : i;
    }
    return sm_code_shuffle(r->code, so_far, (sm_code_value){0}, picks, count);
}

sm_code_value sm_registers_gather(sm_registers *r, const sm_lane *tensor, sm_lane_group group)
{
    sm_lane *lanes = SM_NEW(r->arena, sm_lane, group.count);
    bool uniform = true;
    for (int i = 0; i < group.count; i++) {
        lanes[i] = tensor[group.elements[i]];
        uniform &= lanes[i].vector == lanes->vector && lanes[i].lane == lanes->lane;
    }
    if (uniform && r->vectors.at[lanes->vector].lanes == 1)
        return r->vectors.at[lanes->vector];
    int *number = number_for(r, &r->gathered, lanes, (size_t)group.count * sizeof *lanes);
    if (r->is_gone.at[*number])
        *number = sm_registers_add(r, gather_lanes(r, lanes, uniform ? 1 : group.count));
    return r->vectors.at[*number];
}

void sm_registers_assign(sm_registers *r, sm_lane *tensor, sm_lane_group group, sm_code_value value)
{
    const int vector = sm_registers_add(r, value);
    for (int i = 0; i < group.count; i++)
        tensor[group.elements[i]] = (sm_lane){vector, value.lanes > 1 ? i : 0};
}

/* Packing */

int sm_lanes_for(sm_isa isa, sm_type type)
{
    return sm_code_vector_bytes(isa) / (int)sm_max(4, sm_type_size(sm_type_component(type)));
}

sm_lane_groups sm_registers_pack(const sm_registers *r, const sm_box *box, sm_type type)
{
    const int count = (int)sm_box_elements(box), width = sm_lanes_for(sm_code_isa(r->code), type);
    const bool by_columns = r->packing == SM_PACK_COLUMNS;
    int line = 1;
    for (int i = 0; i < box->rank && line == 1; i++)
        line = (int)sm_span_length(box->span[by_columns ? i : box->rank - 1 - i]);
    int *elements = SM_NEW(r->arena, int, count);
    for (int i = 0; i < count; i++)
        elements[i] = by_columns ? i % line * (count / line) + i / line : i;
    if (r->packing == SM_PACK_DENSELY)
        line = count;
    sm_lane_groups groups = {0};
    for (int first = 0, lanes; first < count; first += lanes) {
        lanes = (int)(line <= width ? sm_min(width / line * line, count - first)
                                    : sm_min(width, line - first % line));
        SM_PUSH(r->arena, groups, (sm_lane_group){elements + first, lanes});
    }
    return groups;
}
