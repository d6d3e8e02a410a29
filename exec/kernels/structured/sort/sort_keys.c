/* Turns each key of a comparator into words that sort as unsigned numbers. */
#include "exec/kernels/structured/sort/sort_keys.h"

#include "exec/kernels/structured/function.h"
#include "exec/kernels/structured/sort/comparator.h"

static sm_value *with_number(const sm_emitter *e, sm_op op, sm_value *x, double number)
{
    return sm_emit_binary(e, op, x, sm_emit_splat(e, &x->shape, number));
}

static sm_value *bitcast(const sm_emitter *e, sm_value *x, sm_type type)
{
    sm_node model = {.op = SM_OP_BITCAST,
                     .origin = e->origin,
                     .operands = &x,
                     .operand_count = 1,
                     .result_count = 1};
    return sm_region_append(e->graph, e->region, &model, &(sm_shape){.type = type})->results[0];
}

/* The key as a u32 or u64 in the same order. A comparator that gives NaNs no place is no ordering
 * if there are any; they go to the end that their sign says. */
static sm_value *emit_rank(const sm_emitter *e, const sm_sort_key *key)
{
    sm_value *x = key->value;
    bool wide = sm_type_bits(x->shape.type) > 32;
    sm_type word = wide ? SM_U64 : SM_U32;
    sm_kind kind = sm_type_kind(x->shape.type);
    if (kind == SM_KIND_PRED || kind == SM_KIND_UNSIGNED)
        return sm_emit_convert(e, x, word);
    sm_value *flip = sm_emit_splat(e, &(sm_shape){.type = word}, wide ? 0x1p63 : 0x1p31);
    if (kind == SM_KIND_SIGNED) {
        x = bitcast(e, sm_emit_convert(e, x, wide ? SM_S64 : SM_S32), word);
    } else {
        x = sm_emit_convert(e, x, wide ? SM_F64 : SM_F32);
        if (!key->total_order) {
            sm_value *zero = sm_emit_splat(e, &x->shape, 0);
            x = sm_emit_select(e, sm_emit_compare(e, SM_EQ, x, zero), zero, x);
        }
        x = bitcast(e, x, word);
        sm_value *if_negative = with_number(e, SM_OP_SHIFT_RIGHT_ARITHMETIC, x, wide ? 63 : 31);
        flip = sm_emit_binary(e, SM_OP_OR, flip, if_negative);
    }
    return sm_emit_binary(e, SM_OP_XOR, x, flip);
}

static void add_words(const sm_emitter *e, const sm_sort_key *key)
{
    sm_value *rank = emit_rank(e, key);
    if (key->descending)
        rank = sm_emit_unary(e, SM_OP_NOT, rank);
    if (key->nans != SM_NANS_UNPLACED) {
        sm_value *end = sm_emit_splat(e, &rank->shape, key->nans == SM_NANS_LAST ? 0x1p64 : 0);
        rank = sm_emit_select(e, sm_emit_compare(e, SM_NE, key->value, key->value), end, rank);
    }
    if (rank->shape.type == SM_U64) {
        sm_value *high = with_number(e, SM_OP_SHIFT_RIGHT_LOGICAL, rank, 32);
        sm_region_add_result(e->graph, e->region, sm_emit_convert(e, high, SM_U32));
    }
    sm_region_add_result(e->graph, e->region, sm_emit_convert(e, rank, SM_U32));
}

/* Drops the nodes that no result needs, and then the parameters of the second element. */
static void prune(sm_arena *arena, const sm_emitter *e)
{
    sm_region *function = e->region;
    bool *needed = SM_NEW(arena, bool, e->graph->value_count);
    for (int i = 0; i < function->results.count; i++)
        needed[function->results.at[i]->id] = true;
    for (int i = function->nodes.count - 1; i >= 0; i--) {
        const sm_node *node = function->nodes.at[i];
        for (int j = 0; needed[node->results[0]->id] && j < node->operand_count; j++)
            needed[node->operands[j]->id] = true;
    }
    int kept = 0;
    for (int i = 0; i < function->nodes.count; i++)
        if (needed[function->nodes.at[i]->results[0]->id])
            function->nodes.at[kept++] = function->nodes.at[i];
    function->nodes.count = kept;
    function->parameters.count /= 2;
    for (int i = 0; i < function->parameters.count; i++) {
        function->parameters.at[i] = function->parameters.at[i + i];
        function->parameters.at[i]->index = i;
    }
}

const sm_region *sm_sort_words(sm_arena *arena, const sm_node *sort)
{
    sm_emitter e = sm_function_draft(arena, sort, sort->regions[0]);
    const sm_sort_keys keys = sm_comparator_keys(arena, e.graph, e.region);
    if (!keys.count)
        return NULL;
    e.region->results.count = 0;
    for (int i = 0; i < keys.count; i++)
        add_words(&e, &keys.at[i]);
    prune(arena, &e);
    return e.region;
}
