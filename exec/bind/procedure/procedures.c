/* Finds the runs of instructions that become procedures, and has a function written for each
 * device. */
#include "exec/bind/procedure/procedures.h"

#include "exec/bind/procedure/choice.h"
#include "exec/bind/procedure/writer.h"
#include "exec/codegen/compiler.h"

/* Handing a procedure to other threads takes about this long. */
static const double handover_ns = 2000;

typedef struct {
    const sm_binder *binder;
    sm_map slot_of_view;
} finder;

static void foresee(const sm_executable *x, const sm_region *region, bool is_chosen)
{
    for (int i = 0; i < region->nodes.count; i++) {
        const sm_node *node = region->nodes.at[i];
        if (is_chosen && sm_inlined_size(x, node))
            sm_compiler_exempt(x->cpu.compiler, node);
        const bool chooses =
            is_chosen || (node->op == SM_OP_WHILE && sm_loop_gets_procedures(x, node));
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            foresee(x, node->regions[r], chooses);
    }
}

void sm_foresee_procedures(const sm_binder *b)
{
    if (b->executable->cpu.compiler)
        foresee(b->executable, b->executable->plan->graph->body, false);
}

/* Functions */

static void index_views(finder *f)
{
    const sm_executable *x = f->binder->executable;
    for (int64_t s = 0; s < (int64_t)x->plan->memory->buffers.count * x->device_count; s++) {
        sm_slot *slot = &x->slots.slots[s];
        for (int i = 0; i < slot->pointers.count; i++)
            *sm_map_slot(&f->slot_of_view, (const void *)&slot->pointers.at[i], sizeof(char **)) =
                slot;
    }
}

static sm_procedure_writer write_packed(const finder *f, const sm_bound_region *region, int device,
                                        sm_packing packing)
{
    sm_arena *arena = sm_arena_child(f->binder->temporary);
    sm_code *code = sm_code_create(arena, f->binder->executable->cpu.isa, 3, 0);
    sm_procedure_writer w = {.binder = f->binder,
                             .slot_of_view = &f->slot_of_view,
                             .device = device,
                             .arena = arena,
                             .code = code,
                             .registers = sm_registers_create(code, packing),
                             .tracked_by_slot = {.arena = arena},
                             .table_entries = {.arena = arena}};
    sm_write_procedure(&w, region);
    return w;
}

/* The packing that moves the fewest lanes on the first device serves the others too. */
static sm_packing best_packing(const finder *f, const sm_bound_region *region, int device)
{
    sm_packing best = SM_PACK_DENSELY;
    double least = 0;
    for (sm_packing packing = 0; packing < SM_PACKING_COUNT; packing++) {
        const sm_procedure_writer w = write_packed(f, region, device, packing);
        if (packing == 0 || w.cost < least) {
            best = packing;
            least = w.cost;
        }
        sm_arena_destroy(w.arena);
    }
    return best;
}

static void write_functions(finder *f, sm_procedure *procedure)
{
    const sm_binder *b = f->binder;
    const sm_executable *x = b->executable;
    if (!f->slot_of_view.count)
        index_views(f);
    const sm_packing packing =
        x->device_count ? best_packing(f, &procedure->plain, x->devices[0]) : 0;
    procedure->devices = SM_NEW(b->arena, sm_device_procedure, x->device_count);
    for (int local = 0; local < x->device_count; local++) {
        const sm_procedure_writer w =
            write_packed(f, &procedure->plain, x->devices[local], packing);
        procedure->devices[local] = (sm_device_procedure){
            .function =
                sm_compiler_add(x->cpu.compiler, w.code, procedure->plain.instructions.at[0]->node),
            .table = (const void *const *)SM_COPY(b->arena, w.table.at, w.table.count),
            .swaps = (sm_swap *const *)SM_COPY(b->arena, w.swaps.at, w.swaps.count),
            .table_size = w.table.count,
            .swap_count = w.swaps.count};
        procedure->in_teams &= !w.calls_shared_task;
        sm_arena_destroy(w.arena);
    }
}

static sm_instruction *make_procedure(finder *f, const sm_bound_region *region,
                                      sm_instruction **first, int count)
{
    const sm_binder *b = f->binder;
    const sm_executable *x = b->executable;
    sm_procedure *procedure = SM_NEW(b->arena, sm_procedure, 1);
    *procedure =
        (sm_procedure){.plain = {.instructions = {first, count, count}, .active = region->active},
                       .mask = first[0]->mask,
                       .is_brief = true};
    double time = 0;
    for (int i = 0; i < count; i++) {
        time += sm_node_nanoseconds(x, first[i]->node);
        procedure->is_brief &= sm_is_brief(x, first[i]->node);
    }
    procedure->in_teams = x->team_count && time > handover_ns;
    write_functions(f, procedure);
    const sm_instruction instruction = {.node = first[0]->node, .procedure = procedure};
    return SM_COPY(b->arena, &instruction, 1);
}

/* Runs */

/* Where devices may have gone different ways, the executor keeps control flow, and all instructions
 * of a run must be for the same devices. */
static int run_length(const sm_executable *x, const sm_bound_region *region, int first,
                      bool *inlines)
{
    sm_instruction *const *instructions = region->instructions.at + first;
    int count = 0;
    for (int size = 0; first + count < region->instructions.count; count++) {
        const sm_instruction *next = instructions[count];
        size += sm_procedure_size(x, next->node);
        if (size > SM_MOST_PROCEDURE_SIZE || next->mask != instructions[0]->mask ||
            (next->regions && region->active))
            break;
        *inlines |= next->regions || sm_inlined_size(x, next->node);
    }
    return count;
}

/* Every task that can be inlined in a chosen loop is, wherever the runs happen to end. So no sum
 * depends on where the waits for exchanges stand, which varies with the ranks. */
static void bind_in_region(finder *f, sm_bound_region *region, bool is_chosen)
{
    const sm_executable *x = f->binder->executable;
    const sm_bound_region before = *region;
    region->instructions.count = 0;
    region->instructions.at =
        SM_NEW(f->binder->arena, sm_instruction *, before.instructions.capacity);
    for (int i = 0; is_chosen && i < before.instructions.count; i++)
        before.instructions.at[i]->sweep = NULL;
    for (int i = 0, count; i < before.instructions.count; i += count) {
        sm_instruction *instruction = before.instructions.at[i];
        const sm_node *node = instruction->node;
        const bool chooses =
            is_chosen || (node->op == SM_OP_WHILE && sm_loop_gets_procedures(x, node));
        bool inlines = false;
        count = chooses ? run_length(x, &before, i, &inlines) : 0;
        inlines &= count > 0;
        count = inlines && is_chosen ? count : 1;
        if (chooses)
            instruction->trip_sweep = NULL;
        if (inlines)
            instruction = make_procedure(f, &before, &before.instructions.at[i], count);
        for (int r = 0; instruction->regions && r < node->region_count; r++)
            bind_in_region(f, &instruction->regions[r], chooses);
        SM_PUSH(f->binder->arena, region->instructions, instruction);
    }
}

void sm_bind_procedures(const sm_binder *b, sm_bound_region *body)
{
    if (b->executable->cpu.compiler)
        bind_in_region(&(finder){b, {.arena = b->temporary}}, body, false);
}
