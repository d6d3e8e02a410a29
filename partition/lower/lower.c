/* The partitioner's walk over the program. */
#include "ir/matrix_op.h"
#include "partition/handover/ports.h"
#include "partition/lower/flattened.h"
#include "partition/lower/lowering.h"
#include "partition/lower/routed/routed.h"

sm_node *sm_emit_like(sm_lowering *l, const sm_node *model, sm_value **operands, int count)
{
    sm_node node = *model;
    node.operands = operands;
    node.operand_count = count;
    if (node.region_count && !sm_op_is_control(node.op)) {
        node.regions = SM_NEW(l->arena, sm_region *, node.region_count);
        for (int r = 0; r < node.region_count; r++)
            node.regions[r] = sm_region_clone(l->plan, model->regions[r]);
    }
    sm_shape *shapes = SM_NEW(l->arena, sm_shape, node.result_count);
    for (int i = 0; i < node.result_count; i++)
        shapes[i] = model->results[i]->shape;
    return sm_region_append(l->plan, l->scope->region, &node, shapes);
}

sm_value *sm_emit_plain(sm_lowering *l, sm_op op, sm_value *operand, const sm_shape *shape,
                        const sm_placement *placement)
{
    sm_node model = {
        .op = op, .origin = l->origin, .operands = &operand, .operand_count = 1, .result_count = 1};
    sm_value *value = sm_region_append(l->plan, l->scope->region, &model, shape)->results[0];
    value->placement = placement;
    return value;
}

void sm_lowered_start(sm_lowering *l, sm_lowered_value *tensor, sm_value *value)
{
    const sm_placement *home = value->placement;
    *tensor = (sm_lowered_value){
        .shape = value->shape,
        .scope = l->scope,
        .home = home,
        .anywhere = sm_axis_size(home->tiles) == sm_axis_size(home->manual) && !home->holders};
    sm_add_copy(l, tensor, value, false);
}

void sm_define(sm_lowering *l, const sm_value *source, sm_value *value)
{
    sm_lowered_value *tensor = sm_lowered_of(l, source);
    sm_lowered_start(l, tensor, value);
    tensor->stands_for = source->id + 1;
    if (!value->stands_for)
        value->stands_for = tensor->stands_for;
    tensor->one_user = l->program->uses[source->id].count == 1;
}

void sm_count_flops(sm_lowering *l, double flops)
{
    l->scope->flops += l->scope->frequency * flops;
    l->scope->cost += l->scope->frequency * sm_work_price(flops);
}

/* Empties the results of a factorisation that nobody uses, so that they take no memory or time. */
static void spare_results(const sm_lowering *l, const sm_node *node, const sm_node *lowered)
{
    const sm_matrix_op op = sm_matrix_op_of(node);
    uint32_t unused = 0;
    for (int i = 0; op.kind && i < node->result_count; i++)
        unused |= (uint32_t)!l->program->uses[node->results[i]->id].count << i;
    for (uint32_t spared = sm_matrix_op_spares(&op, unused); spared; spared &= spared - 1) {
        sm_value *result = lowered->results[__builtin_ctz(spared)];
        const int last = op.batch_rank + 1;
        if (result->shape.rank != last + 1 || op.sides_dim >= 0)
            continue;
        result->shape.dim[last] = 0;
        result->stands_for = 0;
        result->placement = sm_placement_with_dim(l->devices, result->placement, last,
                                                  sm_split_even(l->devices, NULL, 0));
    }
}

static void lower_by_rule(sm_lowering *l, const sm_node *node)
{
    const sm_rule *rule = l->program->rules[node->id];
    double price;
    sm_work work = sm_choose_priced_work(l, node, &price);
    if (sm_lower_by_method(l, node, &work, price))
        return;
    sm_count_flops(l, sm_work_flops(rule, &work));
    l->flops_known &= !rule->cost_unknown;
    l->scope->cost += l->scope->frequency * sm_computed_table_price(l, node, &work);
    if (sm_lower_tile_call(l, node, &work))
        return;
    if (sm_work_axis(l->devices, rule, &work, SM_STAGED)) {
        sm_lower_staged(l, node, &work);
        return;
    }
    sm_value **operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = sm_materialise(l, sm_lowered_of(l, node->operands[i]),
                                     sm_operand_need(l, node, &work, i));
    const sm_node *lowered = sm_emit_like(l, node, operands, node->operand_count);
    for (int i = 0; i < node->result_count; i++) {
        lowered->results[i]->placement = sm_result_placement(l, node, &work, i);
        sm_define(l, node->results[i], lowered->results[i]);
    }
    if (!l->program->for_handover)
        spare_results(l, node, lowered);
    for (int i = 0; rule->cost_unknown && i < node->operand_count; i++)
        sm_warn_of_gathering(l, node, node->operands[i]);
}

static bool keeps_annotation(sm_devices *devices, const sm_placement *preferred,
                             const sm_placement *stated)
{
    bool kept = !stated->holders || preferred->holders == stated->holders;
    for (int d = 0; d < preferred->rank; d++)
        kept &= sm_axis_refines(devices, preferred->dim[d]->axis, stated->dim[d]->axis);
    return kept;
}

/* The placement that a constraint imposes: its tiles, and its unreduced axes, which propagation
 * does not carry. */
static const sm_placement *constrained(const sm_lowering *l, const sm_value *value)
{
    const sm_placement *preferred = l->preferred->values[value->id];
    const sm_placement *stated =
        sm_placement_resolve(l->devices, value->sharding, &value->shape, l->program->partitions);
    if (!keeps_annotation(l->devices, preferred, stated))
        sm_graph_warn(
            l->plan, l->origin,
            "the sharding %s is not kept whole, since the devices that it tiles over hold "
            "different instances of this value; it is %s",
            sm_sharding_text(l->arena, value->sharding), sm_placement_text(l->arena, preferred));
    if (stated->reduction == SM_SUM && value->shape.type == SM_F8E8M0FNU)
        return preferred; /* it has no zero for the other terms to be */
    const sm_placement *unreduced = sm_placement_with_partial(
        l->devices, preferred, sm_axis_join(l->devices, stated->partial, NULL), stated->reduction);
    return unreduced->exact ? unreduced : preferred;
}

static bool leaves_all_open(const sm_value *value)
{
    const sm_sharding *sharding = value->sharding;
    if (!sharding || sharding->kind == SM_SHARDING_UNKNOWN)
        return true;
    bool open = value->shape.rank && sharding->kind != SM_SHARDING_MAXIMAL;
    for (int d = 0; open && d < value->shape.rank; d++)
        open = (sharding->open_dims >> d & 1) &&
               (sharding->kind != SM_SHARDING_TILED || sharding->tiles[d] == 1);
    return open;
}

/* Lowers a CONSTRAIN. The result keeps the operand's other copies, since they hold the same
 * values. */
static void lower_constraint(sm_lowering *l, const sm_node *node)
{
    const sm_value *result = node->results[0];
    sm_lowered_value *operand = sm_lowered_of(l, node->operands[0]),
                     *tensor = sm_lowered_of(l, result);
    if (leaves_all_open(result) || l->strategy == SM_UNSPLIT) {
        *tensor = *operand;
        /* So that they never append to shared memory. */
        tensor->copies.capacity = tensor->copies.count;
        tensor->index = NULL;
        tensor->one_user &= l->program->uses[result->id].count == 1;
        tensor->may_accumulate = false;
        return;
    }
    sm_define(l, result, sm_materialise(l, operand, constrained(l, result)));
    for (int i = 0; i < operand->copies.count; i++)
        if (!operand->copies.at[i].value->placement->partial)
            SM_PUSH(l->arena, tensor->copies, operand->copies.at[i]);
    tensor->one_user &= operand->one_user;
    tensor->on_host = operand->on_host;
}

static void lower_barrier(sm_lowering *l, const sm_node *node)
{
    sm_value **operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = sm_materialise(l, sm_lowered_of(l, node->operands[i]),
                                     sm_expected_placement(l, node->results[i]));
    const sm_node *barrier = sm_emit_like(l, node, operands, node->operand_count);
    for (int i = 0; i < node->result_count; i++) {
        barrier->results[i]->placement = operands[i]->placement;
        sm_define(l, node->results[i], barrier->results[i]);
    }
}

static void lower_boundary(sm_lowering *l, const sm_node *node)
{
    sm_devices *devices = l->devices;
    const sm_value *result = node->results[0];
    sm_lowered_value *operand = sm_lowered_of(l, node->operands[0]);
    bool enters = node->op == SM_OP_TO_LOCAL;
    const sm_placement *local = enters ? l->preferred->values[result->id] : operand->home;
    local = sm_placement_with_partial(devices, local, NULL, SM_NO_MONOID);
    local = sm_placement_avoiding(devices, local, sm_blocks_axes(devices, node->blocks));
    const sm_placement *global =
        sm_blocks_compose(devices, node->blocks, local, l->program->manual[result->id]);
    global = sm_placement_with_partial(
        devices, global, sm_axis_join(devices, global->partial, NULL), global->reduction);
    sm_value *before = sm_materialise(l, operand, enters ? global : local);
    sm_define(l, result,
              sm_emit_plain(l, SM_OP_RELABEL, before, &result->shape, enters ? local : global));
}

static void (*const special[SM_OP_COUNT])(sm_lowering *l, const sm_node *node) = {
    [SM_OP_WHILE] = sm_lower_while,       [SM_OP_CONDITIONAL] = sm_lower_conditional,
    [SM_OP_CONSTRAIN] = lower_constraint, [SM_OP_BARRIER] = lower_barrier,
    [SM_OP_TO_LOCAL] = lower_boundary,    [SM_OP_TO_GLOBAL] = lower_boundary,
    [SM_OP_HOST] = sm_lower_host,
};

static bool keeps_weight(const sm_node *node)
{
    return node->op == SM_OP_CONVERT || node->op == SM_OP_RESHAPE || node->op == SM_OP_TRANSPOSE ||
           node->op == SM_OP_SLICE || node->op == SM_OP_DYNAMIC_SLICE;
}

/* Lowers a reshape into or out of a dimension that is numbered by blocks, if it is one. */
static bool lower_block_reshape(sm_lowering *l, const sm_node *node)
{
    const sm_flattened *flattened = l->preferred->policy.flattened;
    if (!flattened || !flattened->reshapes[node->id])
        return false;
    sm_lowered_value *operand = sm_lowered_of(l, node->operands[0]);
    const sm_reshape_ends ends = sm_block_reshape_ends(
        l->devices, node, flattened->reshapes[node->id], operand->home, false);
    sm_define(l, node->results[0],
              sm_emit_plain(l, SM_OP_RESHAPE, sm_materialise(l, operand, ends.operand),
                            &node->results[0]->shape, ends.result));
    return true;
}

/* A value whose elements are numbered by blocks is not the program's, and is not compared with
 * it. */
static void disown_renumbered(const sm_flattened *flattened, const sm_region *region)
{
    for (int n = -1; n < region->nodes.count; n++) {
        const sm_node *node = n < 0 ? NULL : region->nodes.at[n];
        sm_value *const *values = node ? node->results : region->parameters.at;
        for (int i = 0; i < (node ? node->result_count : region->parameters.count); i++)
            if (values[i]->stands_for && flattened->renumbered[values[i]->stands_for - 1])
                values[i]->stands_for = 0;
        for (int r = 0; node && sm_op_is_control(node->op) && r < node->region_count; r++)
            disown_renumbered(flattened, node->regions[r]);
    }
}

static bool was_defined_early(const sm_lowering *l, const sm_node *node)
{
    sm_lowered_value *tensor = node->result_count ? sm_lowered_of(l, node->results[0]) : NULL;
    if (!tensor || !tensor->defined_early)
        return false;
    tensor->defined_early = false;
    return true;
}

void sm_lower_region(sm_lowering *l, const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        l->origin = node->origin;
        if (was_defined_early(l, node) || lower_block_reshape(l, node))
            continue;
        sm_open_accumulator(l, node);
        if (special[node->op])
            special[node->op](l, node);
        else if (!sm_defer(l, node) && !sm_lower_routed(l, node))
            lower_by_rule(l, node);
        if (keeps_weight(node))
            sm_lowered_of(l, node->results[0])->is_weight =
                sm_lowered_of(l, node->operands[0])->is_weight;
        l->products += sm_op_describe(node->op)->product;
    }
}

static void lower_inputs(sm_lowering *l)
{
    const sm_values *parameters = &l->program->graph->body->parameters;
    int64_t bytes = 0;
    for (int i = 0; i < parameters->count; i++) {
        const sm_value *parameter = parameters->at[i];
        sm_value *input = sm_region_add_parameter(l->plan, l->plan->body, &parameter->shape);
        input->placement = l->preferred->values[parameter->id];
        sm_define(l, parameter, input);
        sm_lowered_of(l, parameter)->is_weight = true;
        bytes = sm_min(bytes + sm_placement_bytes(input->placement, input->shape.type),
                       SM_MAX_ELEMENTS);
    }
    l->keeping_budget = sm_keeping_budget(bytes);
}

static void lower_output(sm_lowering *l, int i)
{
    const sm_graph *graph = l->program->graph;
    const sm_value *value = graph->body->results.at[i];
    sm_lowered_value *tensor = sm_lowered_of(l, value);
    const sm_placement *placement = l->preferred->outputs[i];
    sm_value *on_host =
        placement || !value->node || !value->node->cluster ? NULL : tensor->on_host.value;
    if (on_host)
        placement = on_host->placement;
    else if (!placement)
        placement = tensor->home->partial || tensor->deferred ? l->preferred->values[value->id]
                                                              : tensor->home;
    if (l->preferred->mesh && !on_host)
        placement = sm_port_placement(l->devices, l->preferred->mesh, placement);
    l->origin = graph->outputs.at[i].origin;
    sm_value *source = on_host ? on_host : sm_materialise(l, tensor, placement);
    sm_region_add_result(l->plan, l->plan->body,
                         sm_emit_plain(l, SM_OP_COPY, source, &value->shape, placement));
}

sm_lowered sm_lower(sm_arena *arena, const sm_prepared_program *program,
                    const sm_preferred_placements *preferred, sm_strategy strategy)
{
    const sm_graph *graph = program->graph;
    sm_graph *plan = sm_graph_create_like(arena, graph);
    sm_lowered_region top = {.region = plan->body, .frequency = 1};
    sm_arena *temporary = sm_arena_child(arena);
    sm_lowering l = {.arena = temporary,
                     .program = program,
                     .preferred = preferred,
                     .devices = program->devices,
                     .plan = plan,
                     .tensors = SM_NEW(temporary, sm_lowered_value, graph->value_count),
                     .scope = &top,
                     .strategy = strategy,
                     .flops_known = true};
    lower_inputs(&l);
    sm_lower_region(&l, graph->body);
    for (int i = 0; i < graph->outputs.count; i++)
        lower_output(&l, i);
    if (preferred->policy.flattened)
        disown_renumbered(preferred->policy.flattened, plan->body);
    sm_arena_destroy(temporary);
    return (sm_lowered){plan, top.cost, top.flops, l.flops_known};
}
