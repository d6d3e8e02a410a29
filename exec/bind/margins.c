/* Stretches patches over margins, and adds a mask for each operand that has them. */
#include "exec/bind/margins.h"

#include <stdlib.h>
#include <string.h>

#include "exec/kernels/structured/function.h"

enum {
    FEWEST_ROWS = 4,  /* or a mask is about as large as the work that it saves */
    ROWS_IN_CACHE = 8 /* of the first level. In longer rows, masks cost more than cells do. */
};

static bool is_zeros(const sm_patch *patch)
{
    static const char zero[SM_MAX_ELEMENT_SIZE];
    for (int d = 0; d < patch->view.box.rank; d++)
        if (patch->view.stride[d])
            return false;
    return !patch->slot && !memcmp(patch->view.data, zero, (size_t)sm_type_size(patch->view.type));
}

/* The columns outside which an operand is all zeros, if it can be stretched from them to the
 * tile's; else the tile's. */
static sm_span find_inside(const sm_patches *patches, const sm_box *tile, sm_type type)
{
    const int last = tile->rank - 1;
    const sm_span all = tile->span[last];
    sm_span inside = {all.stop, all.start};
    for (int i = 0; i < patches->count; i++) {
        const sm_patch *patch = &patches->at[i];
        const sm_span columns = sm_span_intersect(patch->view.box.span[last], all);
        if (is_zeros(patch) || !sm_span_length(columns))
            continue;
        if (!patch->slot || (llabs(patch->view.stride[last]) > 1 && sm_span_length(columns) > 1))
            return all;
        inside = (sm_span){sm_min(inside.start, columns.start), sm_max(inside.stop, columns.stop)};
    }
    const int64_t margin = sm_max(inside.start - all.start, all.stop - inside.stop);
    return inside.start < inside.stop && margin <= SM_MARGIN_BYTES / sm_type_size(type) ? inside
                                                                                        : all;
}

static sm_patches stretch(const sm_binder *b, const sm_patches *patches, sm_span inside,
                          const sm_box *tile)
{
    const int last = tile->rank - 1;
    sm_box kept = *tile;
    kept.span[last] = inside;
    sm_patches stretched = {0};
    for (int i = 0; i < patches->count; i++) {
        const sm_box box = sm_box_intersect(&patches->at[i].view.box, &kept);
        if (!sm_box_elements(&box))
            continue;
        sm_patch patch = sm_patch_crop(&patches->at[i], &box);
        sm_span *columns = &patch.view.box.span[last];
        if (sm_span_length(*columns) == 1)
            patch.view.stride[last] = 0;
        if (columns->stop == inside.stop)
            columns->stop = tile->span[last].stop;
        if (columns->start == inside.start) {
            columns->start = tile->span[last].start;
            patch.view.data -= (inside.start - columns->start) * patch.view.stride[last] *
                               sm_type_size(patch.view.type);
        }
        SM_PUSH(b->temporary, stretched, patch);
    }
    return stretched;
}

/* A mask that has all bits set in the columns `inside`, and none in the rest. */
static sm_patches make_mask(const sm_binder *b, sm_type type, sm_span inside, const sm_box *tile)
{
    const sm_span all = tile->span[tile->rank - 1];
    const int64_t size = sm_type_size(type);
    char *row = SM_NEW(b->arena, char, sm_span_length(all) * size + 64);
    row += -(uintptr_t)row % 64;
    memset(row + (inside.start - all.start) * size, 0xff, (size_t)(sm_span_length(inside) * size));
    sm_patch mask = {.view = {.type = type, .box = *tile, .data = row}};
    mask.view.stride[tile->rank - 1] = 1;
    return (sm_patches){SM_COPY(b->temporary, &mask, 1), 1, 1};
}

static sm_value *emit_bitcast(const sm_emitter *e, sm_value *x, sm_type type)
{
    const sm_node model = {.op = SM_OP_BITCAST,
                           .origin = e->origin,
                           .operands = &x,
                           .operand_count = 1,
                           .result_count = 1};
    return sm_region_append(e->graph, e->region, &model, &(sm_shape){.type = type})->results[0];
}

/* Adds a mask as the last parameter of a drafted function, and applies it to the given
 * parameter. */
static void apply_mask(sm_arena *arena, const sm_emitter *e, int parameter)
{
    sm_region *function = e->region;
    sm_value *x = function->parameters.at[parameter];
    const sm_type type = x->shape.type, bits = sm_type_size(type) == 4 ? SM_U32 : SM_U64;
    const int count = function->nodes.count;
    sm_node **nodes = SM_COPY(arena, function->nodes.at, count);
    function->nodes.count = 0;
    sm_value *mask = emit_bitcast(e, sm_function_add_parameter(e, type), bits);
    sm_value *masked =
        emit_bitcast(e, sm_emit_binary(e, SM_OP_AND, emit_bitcast(e, x, bits), mask), type);
    for (int n = 0; n < count; n++) {
        for (int i = 0; i < nodes[n]->operand_count; i++)
            nodes[n]->operands[i] = nodes[n]->operands[i] == x ? masked : nodes[n]->operands[i];
        SM_PUSH(arena, function->nodes, nodes[n]);
    }
    for (int i = 0; i < function->results.count; i++)
        function->results.at[i] = function->results.at[i] == x ? masked : function->results.at[i];
}

static bool can_mask(const sm_cpu *cpu, sm_type type, const sm_box *tile)
{
    const int64_t columns = sm_span_length(tile->span[tile->rank - 1]), size = sm_type_size(type);
    return (size == 4 || type == SM_F64) && sm_box_elements(tile) / columns >= FEWEST_ROWS &&
           columns * size <= cpu->l1_bytes / ROWS_IN_CACHE;
}

sm_patched_fusion sm_mask_margins(const sm_binder *b, const sm_node *fusion, int device,
                                  const sm_box *tile)
{
    sm_patches *operands = SM_NEW(b->temporary, sm_patches, 2 * fusion->operand_count);
    sm_node *masked = NULL;
    sm_emitter draft = {0};
    for (int i = 0; i < fusion->operand_count; i++) {
        const sm_type type = fusion->operands[i]->shape.type;
        operands[i] = *sm_patches_of(b, fusion->operands[i], device);
        if (!can_mask(&b->executable->cpu, type, tile))
            continue;
        const sm_span inside = find_inside(&operands[i], tile, type);
        if (sm_span_length(inside) == sm_span_length(tile->span[tile->rank - 1]))
            continue;
        if (!masked) {
            draft = sm_function_draft(b->arena, fusion, fusion->regions[0]);
            masked = SM_COPY(b->arena, fusion, 1);
            masked->regions = SM_COPY(b->arena, &draft.region, 1);
            masked->operands = SM_NEW(b->arena, sm_value *, 2 * fusion->operand_count);
            memcpy(masked->operands, fusion->operands,
                   (size_t)fusion->operand_count * sizeof *fusion->operands);
        }
        operands[i] = stretch(b, &operands[i], inside, tile);
        operands[masked->operand_count] = make_mask(b, type, inside, tile);
        masked->operands[masked->operand_count++] = fusion->operands[i];
        apply_mask(b->arena, &draft, i);
    }
    return (sm_patched_fusion){masked ? masked : fusion, operands};
}
