/* The walk over a partitioned graph that gives the code of one device. */
#include "partition/handover/localiser.h"

#include "formats/stablehlo/write/writer.h"
#include "partition/handover/ports.h"
#include "partition/handover/refusals.h"

sm_shape sm_tile_shape(const sm_placement *placement, sm_type type)
{
    sm_shape shape = {type, placement->rank, {0}};
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = placement->dim[d]->longest;
    return shape;
}

sm_value **sm_operand_tiles(const sm_localiser *l, const sm_node *node)
{
    sm_value **tiles = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        tiles[i] = sm_operand_tile(l, node, i);
    return tiles;
}

void sm_set_tiles(const sm_localiser *l, const sm_node *node, sm_value *const *tiles)
{
    for (int i = 0; i < node->result_count; i++)
        l->tiles[node->results[i]->id] = tiles[i];
}

const sm_shape *sm_result_tile_shapes(const sm_localiser *l, const sm_node *node)
{
    sm_shape *shapes = SM_NEW(l->arena, sm_shape, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = sm_tile_shape(node->results[i]->placement, node->results[i]->shape.type);
    return shapes;
}

/* The node's own op, on its operands' tiles. */
static void localise_unchanged(sm_localiser *l, const sm_node *node)
{
    const sm_shape *shapes = sm_result_tile_shapes(l, node);
    const sm_local_draft *draft =
        sm_local_op_like(l, node, sm_operand_tiles(l, node), node->operand_count);
    sm_set_tiles(l, node, sm_emit_node(&l->emit, draft->node, shapes)->results);
}

static sm_value *localise_copy(sm_localiser *l, const sm_node *node)
{
    return sm_operand_tile(l, node, 0);
}

static sm_value *localise_fusion(sm_localiser *l, const sm_node *node)
{
    return *sm_apply_function(l, node->regions[0], sm_operand_tiles(l, node));
}

/* StableHLO's abs and sign take no unsigned integers. */
static void localise_signed_op(sm_localiser *l, const sm_node *node)
{
    sm_value *x = sm_operand_tile(l, node, 0);
    if (sm_type_kind(x->shape.type) != SM_KIND_UNSIGNED) {
        localise_unchanged(l, node);
        return;
    }
    if (node->op == SM_OP_SIGN)
        x = sm_emit_binary(&l->emit, SM_OP_MINIMUM, x, sm_emit_splat(&l->emit, &x->shape, 1));
    l->tiles[node->results[0]->id] = x;
}

static sm_localise_value *const value_rules[SM_OP_COUNT] = {
    [SM_OP_CONSTANT] = sm_localise_constant,
    [SM_OP_IOTA] = sm_localise_iota,
    [SM_OP_RESHAPE] = sm_localise_reshape,
    [SM_OP_REVERSE] = sm_localise_reverse,
    [SM_OP_SLICE] = sm_localise_slice,
    [SM_OP_PAD] = sm_localise_pad,
    [SM_OP_CONCATENATE] = sm_localise_concatenate,
    [SM_OP_DYNAMIC_SLICE] = sm_localise_dynamic_slice,
    [SM_OP_DYNAMIC_UPDATE] = sm_localise_dynamic_update,
    [SM_OP_GATHER] = sm_localise_gather,
    [SM_OP_DOT] = sm_localise_dot,
    [SM_OP_RAGGED_DOT] = sm_localise_ragged_dot,
    [SM_OP_CONVOLUTION] = sm_localise_convolution,
    [SM_OP_CUMULATIVE] = sm_localise_cumulative,
    [SM_OP_SELECT_AND_SCATTER] = sm_localise_select_and_scatter,
    [SM_OP_FFT] = sm_localise_fft,
    [SM_OP_FUSION] = localise_fusion,
    [SM_OP_COPY] = localise_copy,
    [SM_OP_CROP] = sm_localise_crop,
    [SM_OP_RELABEL] = sm_localise_relabel,
    [SM_OP_EXCHANGE] = sm_localise_exchange,
    [SM_OP_SETTLE] = sm_localise_exchange,
};

static sm_localise_node *const node_rules[SM_OP_COUNT] = {
    [SM_OP_ABS] = localise_signed_op,
    [SM_OP_SIGN] = localise_signed_op,
    [SM_OP_BROADCAST] = localise_unchanged,
    [SM_OP_TRANSPOSE] = localise_unchanged,
    [SM_OP_REPACK] = localise_unchanged,
    [SM_OP_SORT] = localise_unchanged,
    [SM_OP_CHOLESKY] = localise_unchanged,
    [SM_OP_TRIANGULAR_SOLVE] = localise_unchanged,
    [SM_OP_BARRIER] = localise_unchanged,
    [SM_OP_RELOCATE] = localise_unchanged,
    [SM_OP_SCATTER] = sm_localise_scatter,
    [SM_OP_REDUCE] = sm_localise_reduce,
    [SM_OP_REDUCE_TILE] = sm_localise_reduce_tile,
    [SM_OP_REDUCE_WINDOW] = sm_localise_reduce_window,
    [SM_OP_TOP_K] = sm_localise_top_k,
    [SM_OP_RNG_BITS] = sm_localise_random_bits,
    [SM_OP_CUSTOM_CALL] = sm_localise_call,
    [SM_OP_WHILE] = sm_localise_while,
    [SM_OP_CONDITIONAL] = sm_localise_conditional,
};

bool sm_can_localise(sm_op op)
{
    return sm_op_describe(op)->elementwise || value_rules[op] || node_rules[op];
}

/* Gives whether no device has an element of any result, in which case nothing is computed. */
static bool localise_if_empty(sm_localiser *l, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++)
        if (node->results[i]->placement->largest)
            return false;
    for (int i = 0; i < node->result_count; i++) {
        const sm_value *result = node->results[i];
        const sm_shape shape = sm_tile_shape(result->placement, result->shape.type);
        l->tiles[result->id] = sm_emit_splat(&l->emit, &shape, 0);
    }
    return true;
}

static void localise_node(sm_localiser *l, const sm_node *node)
{
    if (localise_if_empty(l, node))
        return;
    if (value_rules[node->op])
        l->tiles[node->results[0]->id] = value_rules[node->op](l, node);
    else if (node_rules[node->op])
        node_rules[node->op](l, node);
    else
        localise_unchanged(l, node);
}

void sm_localise_region(sm_localiser *l, const sm_region *region)
{
    sm_arena *outer = l->arena;
    const sm_origin *origin = l->emit.origin;
    for (int n = 0; n < region->nodes.count; n++) {
        l->arena = sm_arena_child(outer);
        l->emit.origin = region->nodes.at[n]->origin;
        localise_node(l, region->nodes.at[n]);
        sm_arena_destroy(l->arena);
    }
    l->arena = outer;
    l->emit.origin = origin;
}

static void widen_index_type(sm_type *type, const sm_value *value)
{
    for (int d = 0; d < value->shape.rank; d++)
        if (value->shape.dim[d] > INT32_MAX / 4)
            *type = SM_S64;
}

static sm_status note_sizes(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    for (int i = 0; i < node->operand_count; i++)
        widen_index_type(context, node->operands[i]);
    for (int i = 0; i < node->result_count; i++)
        widen_index_type(context, node->results[i]);
    return SM_OK;
}

/* Gives a graph of tiles, whose ports have the shardings of the whole tensors. */
static sm_graph *localise(sm_arena *arena, const sm_plan *plan, sm_handover_options options)
{
    const sm_graph *global = plan->partitioned;
    sm_graph *local = sm_graph_create_like(arena, global);
    sm_localiser l = {.arena = arena,
                      .devices = plan->devices,
                      .options = options,
                      .emit = {local, local->body, NULL},
                      .tiles = SM_NEW(arena, sm_value *, global->value_count),
                      .index_type = SM_S32,
                      .hoisted = {.arena = arena}};
    sm_region_walk(global->body, note_sizes, &l.index_type, NULL);
    for (int i = 0; i < global->inputs.count; i++) {
        const sm_value *input = global->body->parameters.at[i];
        const sm_shape shape = sm_tile_shape(input->placement, input->shape.type);
        l.tiles[input->id] = sm_region_add_parameter(local, local->body, &shape);
        local->inputs.at[i].sharding =
            sm_port_sharding(arena, l.devices, plan->mesh, input->placement);
    }
    sm_localise_region(&l, global->body);
    for (int i = 0; i < global->outputs.count; i++) {
        const sm_value *output = global->body->results.at[i];
        sm_region_add_result(local, local->body, l.tiles[output->id]);
        local->outputs.at[i].sharding =
            sm_port_sharding(arena, l.devices, plan->mesh, output->placement);
    }
    return local;
}

sm_status sm_hand_over(sm_arena *arena, const sm_plan *plan, sm_handover_options options,
                       sm_bytes *text, sm_error *err)
{
    SM_TRY(sm_check_handover(plan, err));
    sm_arena *temporary = sm_arena_child(arena);
    const sm_graph *local = localise(temporary, sm_plan_view(temporary, plan), options);
    *text = sm_stablehlo_write(arena, local, plan->mesh);
    sm_arena_destroy(temporary);
    return SM_OK;
}
