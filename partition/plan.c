/* The passes that turn a program into a plan, in their order. */
#include "partition/plan.h"

#include <string.h>

#include "base/limits.h"
#include "ir/builder.h"
#include "ir/clone.h"
#include "partition/blockwise/blockwise.h"
#include "partition/blockwise/residuals.h"
#include "partition/blockwise/sinks.h"
#include "partition/cost/load.h"
#include "partition/dimensions/assign.h"
#include "partition/handover/ports.h"
#include "partition/lower/lower.h"
#include "partition/lower/policies.h"
#include "partition/lower/update_tiles.h"
#include "partition/memory/memory.h"
#include "partition/memory/stacks.h"
#include "partition/nests/nests.h"
#include "partition/prepare/directives.h"
#include "partition/prepare/masked/masked.h"
#include "partition/prepare/outside/outside.h"
#include "partition/prepare/quantised/packing.h"
#include "partition/prepare/quantised/quantised.h"
#include "partition/prepared.h"
#include "partition/recompute/recompute.h"
#include "partition/routed/tables.h"
#include "partition/scans/scans.h"
#include "partition/schedule/assemble.h"
#include "partition/schedule/fuse.h"
#include "partition/schedule/overlap.h"
#include "partition/schedule/schedule.h"
#include "partition/summary.h"
#include "partition/verify.h"
#include "sharding/exchange.h"

static sm_status end_pass(const sm_plan_options *options, const char *pass, const sm_graph *graph,
                          sm_error *err)
{
    if (options->dump)
        SM_TRY(options->dump(options->dump_context, pass, graph, err));
    if (options->verify && sm_verify(graph, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "after the pass \"%s\"", pass);
    return SM_OK;
}

/* Ends a pass whose graph has placements. */
static sm_status end_placed_pass(sm_arena *arena, const sm_plan_options *options, const char *pass,
                                 const sm_plan *plan, sm_error *err)
{
    SM_TRY(end_pass(options, pass, plan->graph, err));
    return options->verify ? sm_verify_placements(arena, plan->devices, plan->graph, err) : SM_OK;
}

static sm_status find_rule(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const sm_prepared_program *program = context;
    program->rules[node->id] = sm_rule_of(program->arena, node);
    return SM_OK;
}

static sm_status find_instances(const sm_plan *plan, sm_prepared_program *program, sm_error *err)
{
    program->manual = SM_NEW(program->arena, const sm_axis *, program->graph->value_count);
    return plan->has_instances ? sm_find_instances(program, err) : SM_OK;
}

static sm_status find_uses_and_rules(sm_prepared_program *program, sm_error *err)
{
    program->uses = sm_find_uses(program->arena, program->graph);
    program->rules = SM_NEW(program->arena, const sm_rule *, program->graph->node_count);
    return sm_region_walk(program->graph->body, find_rule, program, err);
}

/* Finds the facts of a graph that has been rewritten, perhaps with new manual regions. */
static sm_status analyse_again(sm_prepared_program *program, sm_error *err)
{
    program->manual = SM_NEW(program->arena, const sm_axis *, program->graph->value_count);
    SM_TRY(sm_find_instances(program, err));
    return find_uses_and_rules(program, err);
}

/* Whether the plan may have ops that only shardmill's own kernels run. */
static bool uses_own_ops(const sm_plan_options *options)
{
    return !options->unsharded && !options->for_handover;
}

static sm_status prepare(const sm_plan *plan, sm_prepared_program *program,
                         const sm_plan_options *options, sm_error *err)
{
    sm_fold_dot_transposes(program);
    if (!options->for_handover)
        sm_pack_narrow_tensors(program->graph);
    SM_TRY(sm_resolve_boundaries(program, err));
    SM_TRY(find_instances(plan, program, err));
    SM_TRY(sm_expand(program, err));
    SM_TRY(find_instances(plan, program, err));
    SM_TRY(end_pass(options, "expand", program->graph, err));
    SM_TRY(sm_extract_host_clusters(program, options, err));
    if (uses_own_ops(options))
        sm_absorb_dequantisation(program->graph, options->evaluate);
    SM_TRY(find_instances(plan, program, err));
    SM_TRY(find_uses_and_rules(program, err));
    if (uses_own_ops(options) && sm_split_large_tables(program))
        SM_TRY(analyse_again(program, err));
    return end_pass(options, "outside", program->graph, err);
}

static bool same_placements(const sm_graph *graph, const sm_preferred_placements *a,
                            const sm_preferred_placements *b)
{
    return a->policy.flattened == b->policy.flattened &&
           !memcmp(a->values, b->values, (size_t)graph->value_count * sizeof(sm_placement *));
}

/* Keeps the cheaper of two partitioned graphs, and gives whether that is the candidate. */
static bool improves(sm_lowered *best, sm_lowered candidate)
{
    bool better = !best->graph || candidate.cost < best->cost;
    const sm_graph *loser = better ? best->graph : candidate.graph;
    if (better)
        *best = candidate;
    if (loser)
        sm_arena_destroy(loser->arena);
    return better;
}

/* Places each carried result as its input is placed. That is impossible for a result that differs
 * between instances which share the input, so such a result is left for the job to refuse. */
static void place_carries(const sm_prepared_program *program,
                          const sm_preferred_placements *preferred)
{
    const sm_graph *graph = program->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        int output = graph->inputs.at[i].fed_by - 1;
        const sm_placement *input = preferred->values[graph->body->parameters.at[i]->id];
        if (output >= 0 &&
            sm_axis_refines(program->devices, input->manual,
                            preferred->values[graph->body->results.at[output]->id]->manual))
            preferred->outputs[output] = input;
    }
}

static void try_placements(sm_arena *arena, const sm_prepared_program *program,
                           sm_preferred_placements preferred, sm_lowered *best,
                           sm_preferred_placements *chosen)
{
    sm_prefer_update_tiles(program, &preferred);
    if (program->for_handover)
        sm_place_ports_on_mesh(program, &preferred);
    place_carries(program, &preferred);
    if (best->graph && same_placements(program->graph, &preferred, chosen))
        return;
    for (sm_strategy strategy = SM_CHEAPEST; strategy <= SM_AS_PREFERRED; strategy++)
        if (improves(best, sm_lower(sm_arena_child(arena), program, &preferred, strategy)))
            *chosen = preferred;
}

/* Partitions with each policy and strategy that could make a difference, and keeps the cheapest
 * result. No one choice suits every program. */
static sm_lowered partition(sm_arena *arena, const sm_prepared_program *program,
                            sm_preferred_placements *chosen)
{
    sm_lowered best = {0};
    if (program->graph->directives && program->graph->directives->dimensions) {
        try_placements(arena, program, sm_place_by_dimensions(program), &best, chosen);
        return best;
    }
    sm_policy policy = {0};
    for (; policy.tie_break < SM_TIE_BREAK_COUNT; policy.tie_break++)
        try_placements(arena, program, sm_propagate(program->arena, program, policy), &best,
                       chosen);
    for (int change = 0; change < SM_POLICY_CHANGES; change++)
        if (sm_change_policy(program, chosen, best.graph, change, &policy))
            try_placements(arena, program, sm_propagate(program->arena, program, policy), &best,
                           chosen);
    return best;
}

/* Moves the trips of scans to their data for as long as that is cheaper. A further round finds
 * scans within those that have moved, and scans over the tensors that they have left split. */
static sm_status move_scans(sm_arena *arena, sm_prepared_program *program,
                            sm_preferred_placements *chosen, sm_lowered *best, sm_error *err)
{
    enum { ROUNDS = 3 };
    for (int round = 0; round < ROUNDS; round++) {
        const sm_scan_rewrite *rewrite = sm_rewrite_scans(program, chosen);
        if (!rewrite)
            break;
        sm_prepared_program moved = *program;
        sm_preferred_placements preferred = {0};
        SM_TRY(analyse_again(&moved, err));
        sm_lowered candidate = partition(arena, &moved, &preferred);
        double saving = best->cost + sm_scan_memory_price(best->graph) - candidate.cost -
                        sm_scan_memory_price(candidate.graph);
        if (saving <= 0 && !program->always_methods) {
            sm_arena_destroy(candidate.graph->arena);
            sm_undo_scan_rewrite(rewrite);
            break;
        }
        sm_arena_destroy(best->graph->arena);
        *best = candidate;
        *program = moved;
        *chosen = preferred;
    }
    return SM_OK;
}

static sm_status show_preferred(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const sm_preferred_placements *preferred = context;
    for (int i = 0; i < node->result_count; i++)
        node->results[i]->placement = preferred->values[node->results[i]->id];
    return SM_OK;
}

static sm_status dump_preferred(const sm_plan_options *options, const sm_graph *graph,
                                sm_preferred_placements *preferred, sm_error *err)
{
    if (!options->dump)
        return SM_OK;
    for (int i = 0; i < graph->inputs.count; i++)
        graph->body->parameters.at[i]->placement =
            preferred->values[graph->body->parameters.at[i]->id];
    SM_TRY(sm_region_walk(graph->body, show_preferred, preferred, err));
    return end_pass(options, "propagate", graph, err);
}

static sm_status note_instances(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    sm_plan *plan = context;
    plan->has_instances |=
        node->boundary || sm_op_describe(node->op)->collective || node->op == SM_OP_PARTITION_ID;
    return SM_OK;
}

static void find_open_outputs(sm_arena *arena, const sm_graph *graph, sm_plan *plan)
{
    for (int i = 0; i < graph->outputs.count; i++)
        if (!sm_shape_is_static(&graph->body->results.at[i]->shape))
            SM_PUSH(arena, plan->open_outputs, (sm_open_output){i, graph->body->results.at[i]});
}

const sm_shape *sm_plan_input_shape(const sm_plan *plan, int input)
{
    const sm_shape *unpacked = plan->graph->inputs.at[input].unpacked;
    return unpacked ? unpacked : &plan->graph->body->parameters.at[input]->shape;
}

const sm_shape *sm_plan_output_shape(const sm_plan *plan, int output)
{
    for (int i = 0; i < plan->open_outputs.count; i++)
        if (plan->open_outputs.at[i].output == output)
            return &plan->open_outputs.at[i].value->shape;
    const sm_shape *unpacked = plan->graph->outputs.at[output].unpacked;
    return unpacked ? unpacked : &plan->graph->body->results.at[output]->shape;
}

/* Memoises what sm_node_load asks of the devices, so that it needs no view of the plan. */
static sm_status cache_traffic(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    if (sm_node_is_exchange(node)) {
        const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
        sm_exchange_traffic(context, from, to, node->results[0]->shape.type);
        sm_exchange_most_missing(context, from, to);
    }
    return SM_OK;
}

const sm_plan *sm_plan_view(sm_arena *arena, const sm_plan *plan)
{
    sm_plan *view = SM_COPY(arena, plan, 1);
    view->devices = sm_devices_layer(arena, plan->devices);
    return view;
}

static sm_status finish(sm_arena *arena, sm_plan *plan, const sm_plan_options *options,
                        sm_error *err)
{
    if (uses_own_ops(options)) {
        sm_form_blockwise(plan->devices, plan->graph, options->block_side);
        sm_form_nests(plan->devices, plan->graph, options->small_nests);
        sm_assemble_patches(plan->devices, plan->graph, options->small_nests);
    }
    sm_fuse(plan->devices, plan->graph, !options->unsharded);
    sm_merge_stacks(plan->graph);
    SM_TRY(end_placed_pass(arena, options, "fuse", plan, err));
    const sm_uses *uses = sm_find_uses(arena, plan->graph);
    const sm_storage *storage = sm_find_storage(arena, plan->devices, plan->graph, uses);
    sm_schedule(plan->graph, uses, storage);
    plan->memory = sm_assign_buffers(arena, plan->graph, uses, storage);
    plan->pending = SM_NEW(arena, sm_pending_exchange, plan->graph->node_count);
    if (options->verify)
        SM_TRY(sm_verify_schedule(arena, plan, err));
    if (!options->no_overlap)
        sm_overlap(plan, options->small_bytes);
    SM_TRY(end_placed_pass(arena, options, "schedule", plan, err));
    sm_place_memory(arena, plan->graph, plan->memory);
    if (sm_max(plan->memory->bytes, plan->memory->offloaded_bytes) >= SM_MAX_PLAN_BYTES)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = plan->graph->file},
                       "the tensors of one device reach the limit of 2^61 bytes");
    sm_plan_summarize(arena, plan);
    plan->hash = sm_plan_hash(plan);
    SM_TRY(sm_region_walk(plan->graph->body, cache_traffic, plan->devices, err));
    sm_devices_freeze(plan->devices);
    if (options->dump_memory)
        SM_TRY(options->dump_memory(options->dump_context, plan, err));
    if (options->verify) {
        SM_TRY(sm_verify_schedule(arena, plan, err));
        SM_TRY(sm_verify_offsets(arena, plan, err));
    }
    return SM_OK;
}

static sm_status rewrite_for_kernels(sm_arena *arena, const sm_plan_options *options,
                                     sm_graph **graph, sm_error *err)
{
    SM_TRY(sm_rewrite_masked_products(arena, options->evaluate, graph, err));
    SM_TRY(sm_separate_sinks(arena, options, graph, err));
    SM_TRY(sm_recompute_stacked_scores(arena, options, graph, err));
    return SM_OK;
}

static sm_status start(sm_arena *arena, const sm_graph *program, const sm_plan_options *options,
                       sm_plan *plan, sm_prepared_program *out, sm_error *err)
{
    SM_TRY(end_pass(options, "import", program, err));
    sm_device_count count = {options->device_count, options->replica_count
                                                        ? options->replica_count
                                                        : program->replica_count};
    if (!options->unsharded)
        SM_TRY(sm_count_devices(program, options->device_count, options->default_device_count,
                                &count, err));
    plan->device_count = count.devices;
    plan->replica_count = count.replicas;
    plan->devices = sm_devices_create(arena, plan->device_count);
    plan->devices->pads_tiles = options->for_handover;
    sm_prepared_program ready = {.arena = sm_arena_child(arena),
                                 .devices = plan->devices,
                                 .evaluate = options->evaluate,
                                 .always_methods = options->always_methods,
                                 .for_handover = options->for_handover,
                                 .partitions = count.devices / count.replicas};
    SM_TRY(sm_simplify(arena, program, options->evaluate, &ready.graph, err));
    if (!options->for_handover)
        SM_TRY(rewrite_for_kernels(arena, options, &ready.graph, err));
    SM_TRY(sm_recompute(arena, options->evaluate, &ready.graph, err));
    SM_TRY(end_pass(options, "simplify", ready.graph, err));
    plan->has_instances = count.replicas > 1;
    SM_TRY(sm_region_walk(ready.graph->body, note_instances, plan, err));
    find_open_outputs(arena, ready.graph, plan);
    *out = ready;
    return prepare(plan, out, options, err);
}

sm_status sm_plan_prepare(sm_arena *arena, const sm_graph *program, const sm_plan_options *options,
                          sm_prepared_program *out, sm_error *err)
{
    return start(arena, program, options, SM_NEW(arena, sm_plan, 1), out, err);
}

sm_status sm_plan_create(sm_arena *arena, const sm_graph *program, const sm_plan_options *options,
                         sm_plan **out, sm_error *err)
{
    sm_plan *plan = SM_NEW(arena, sm_plan, 1);
    sm_prepared_program ready;
    SM_TRY(start(arena, program, options, plan, &ready, err));
    sm_preferred_placements preferred =
        options->unsharded ? sm_prefer_whole(ready.arena, &ready) : (sm_preferred_placements){0};
    sm_lowered lowered = options->unsharded ? sm_lower(arena, &ready, &preferred, SM_UNSPLIT)
                                            : partition(arena, &ready, &preferred);
    if (!options->unsharded)
        SM_TRY(move_scans(arena, &ready, &preferred, &lowered, err));
    SM_TRY(dump_preferred(options, ready.graph, &preferred, err));
    plan->provenance = preferred.provenance;
    plan->provenance_count = ready.graph->value_count;
    sm_arena_destroy(ready.arena);
    plan->graph = lowered.graph;
    plan->summary.flops = lowered.flops;
    plan->summary.flops_known = lowered.flops_known;
    SM_TRY(end_placed_pass(arena, options, "partition", plan, err));
    if (options->for_handover) {
        plan->mesh = preferred.mesh;
        plan->partitioned = sm_graph_clone(arena, plan->graph);
        sm_warn_of_moved_ports(plan->devices, plan->mesh, plan->graph);
    }
    SM_TRY(finish(arena, plan, options, err));
    *out = plan;
    return SM_OK;
}
