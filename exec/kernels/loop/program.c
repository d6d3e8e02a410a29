/* Orders a formula's micro-ops by how often they change, and gives them registers. */
#include "exec/kernels/loop/program.h"

#include <limits.h>
#include <string.h>

#include "base/arith.h"

enum { NONE = -1, FOREVER = INT_MAX, LINE = 64, SMALLEST_BLOCK = 256, LARGEST_BLOCK = 1024 };

/* The gap in bytes between registers, without which all would start in the same few cache sets. */
enum { STAGGER = 5 * LINE };

typedef enum { ONCE, SPREAD, TILE, ROW, BLOCKS, STAGE_COUNT } stage;

typedef struct {
    sm_pace pace;
    int spread;   /* the micro-op that repeats this one for faster ones, or NONE */
    int position; /* in its stage */
    int last_use; /* a position in its stage, or FOREVER */
    int slot;
} op_facts;

typedef struct {
    int size, holder; /* the micro-op, or NONE */
    bool in_blocks;
} register_facts;

typedef struct {
    sm_formula *formula;
    const sm_micro_program_options *options;
    op_facts *facts;
    int *uses; /* of each of the formula's own micro-ops */
    SM_LIST(int) order[STAGE_COUNT];
    SM_LIST(register_facts) registers;
    int first_register;
} assembler;

static sm_formula_op *op_at(const assembler *a, int index)
{
    return &a->formula->ops.at[index];
}

static int size_of(const assembler *a, int index)
{
    return sm_type_size(op_at(a, index)->made);
}

static void count_uses(assembler *a)
{
    for (int i = 0; i < a->formula->output_count; i++)
        a->uses[a->formula->outputs[i].formula_op]++;
    for (int i = a->formula->ops.count - 1; i >= 0; i--)
        for (int j = 0; a->uses[i] && j < op_at(a, i)->in_count; j++)
            a->uses[op_at(a, i)->in[j]]++;
}

static op_facts new_facts(sm_pace pace, int position, int last_use, int slot)
{
    return (op_facts){pace, NONE, position, last_use, slot};
}

/* Puts a micro-op at the end of a stage. The values that it reads from other stages keep their
 * registers to the end. */
static void schedule(assembler *a, int index, stage where)
{
    static const sm_pace paces[] = {SM_PER_CALL, SM_PER_CALL, SM_PER_ROW, SM_PER_ELEMENT,
                                    SM_PER_ELEMENT};
    const sm_formula_op *formula_op = op_at(a, index);
    int position = a->order[where].count;
    bool spreads = where == SPREAD || where == ROW;
    a->facts[index] = new_facts(paces[where], position, spreads ? FOREVER : position, NONE);
    for (int j = 0; j < formula_op->in_count; j++) {
        op_facts *in = &a->facts[formula_op->in[j]];
        bool is_near = !spreads && in->pace == paces[where] && in->last_use != FOREVER;
        in->last_use = is_near ? position : FOREVER;
    }
    SM_PUSH(a->formula->arena, a->order[where], index);
}

static int add_move(assembler *a, int code, int from, stage where)
{
    sm_type type = op_at(a, from)->made;
    int index = sm_formula_add(a->formula, &(sm_formula_op){code, 0, type, type, {from}, 1, {0}});
    schedule(a, index, where);
    return index;
}

/* A micro-op with the value of `index` in every element that a micro-op of the given pace reads. */
static int at_pace(assembler *a, int index, sm_pace pace)
{
    op_facts *facts = &a->facts[index];
    if (facts->pace == pace || a->options->single)
        return index;
    if (facts->spread == NONE)
        facts->spread =
            add_move(a, SM_MICRO_SPREAD, index, facts->pace == SM_PER_CALL ? SPREAD : ROW);
    return facts->spread;
}

static void schedule_op(assembler *a, int index)
{
    static const stage stages[] = {ONCE, TILE, BLOCKS};
    sm_formula_op formula_op = *op_at(a, index);
    sm_pace pace = a->options->single ? SM_PER_ELEMENT : SM_PER_CALL;
    for (int j = 0; j < formula_op.in_count; j++)
        pace = (sm_pace)sm_max(pace, a->facts[formula_op.in[j]].pace);
    for (int j = 0; j < formula_op.in_count; j++)
        formula_op.in[j] = at_pace(a, formula_op.in[j], pace);
    *op_at(a, index) = formula_op;
    schedule(a, index, stages[pace]);
}

static void schedule_reduction(assembler *a, const sm_formula_output *output, int slot)
{
    int x = at_pace(a, output->formula_op, SM_PER_ELEMENT), fold = a->options->fold;
    sm_type lane = output->lane;
    int index = a->formula->ops.count;
    if (fold)
        sm_formula_add(a->formula, &(sm_formula_op){fold, output->reduce, lane, lane, {x}, 1, {0}});
    else /* it reads its own slot */
        sm_formula_add(a->formula,
                       &(sm_formula_op){output->reduce, 0, lane, lane, {index, x}, 2, {0}});
    schedule(a, index, BLOCKS);
    a->facts[index].slot = slot;
}

/* A micro-op's reductions come at once, while its value is in the cache. */
static void schedule_reductions(assembler *a, int index)
{
    const sm_formula *f = a->formula;
    for (int i = 0; i < f->output_count; i++) {
        const sm_formula_output *output = &f->outputs[i];
        if (output->reduce != SM_OP_COUNT && output->formula_op == index)
            schedule_reduction(a, output, f->input_count + i);
    }
}

/* Gives the inputs and constants their slots, and the other micro-ops their stages. */
static void schedule_ops(assembler *a, sm_arena *arena, sm_micro_program *program)
{
    int count = a->formula->ops.count, constants = 0;
    for (int i = 0; i < count; i++)
        constants += a->uses[i] && op_at(a, i)->code == SM_MICRO_CONSTANT;
    program->constants = sm_alloc(arena, (size_t)constants, sizeof *program->constants);
    for (int i = 0; i < count; i++) {
        const sm_formula_op *formula_op = op_at(a, i);
        if (formula_op->code == SM_MICRO_INPUT) {
            sm_pace pace = a->options->paces ? a->options->paces[i] : SM_PER_ELEMENT;
            a->facts[i] = new_facts(pace, NONE, NONE, i);
        } else if (a->uses[i] && formula_op->code == SM_MICRO_CONSTANT) {
            int slot = program->port_count + program->constant_count;
            a->facts[i] = new_facts(SM_PER_CALL, NONE, FOREVER, slot);
            memcpy(program->constants[program->constant_count++], formula_op->constant,
                   sizeof formula_op->constant);
        } else if (a->uses[i]) {
            schedule_op(a, i);
        }
        schedule_reductions(a, i);
    }
}

/* Whether a micro-op can be computed straight into an output, which may be an input's memory. */
static bool can_write_output(const assembler *a, int index)
{
    const op_facts *facts = &a->facts[index];
    if (facts->pace != SM_PER_ELEMENT || facts->last_use == FOREVER || facts->slot != NONE)
        return false;
    for (int i = 0; i < a->formula->input_count; i++)
        if (a->facts[i].pace == SM_PER_ELEMENT && size_of(a, i) == size_of(a, index) &&
            a->facts[i].last_use > facts->position)
            return false;
    return true;
}

static void schedule_outputs(assembler *a)
{
    sm_formula *f = a->formula;
    for (int i = 0; i < f->output_count; i++) {
        sm_formula_output *output = &f->outputs[i];
        if (output->reduce != SM_OP_COUNT)
            continue;
        output->formula_op = at_pace(a, output->formula_op, SM_PER_ELEMENT);
        if (output->formula_op < f->input_count)
            output->formula_op = add_move(a, SM_MICRO_COPY, output->formula_op, BLOCKS);
    }
    for (int i = 0; i < f->output_count; i++) {
        int index = f->outputs[i].formula_op;
        if (f->outputs[i].reduce != SM_OP_COUNT)
            continue;
        if (!can_write_output(a, index))
            index = add_move(a, SM_MICRO_COPY, index, BLOCKS);
        a->facts[index].slot = f->input_count + i;
    }
}

/* The first register of the right size that is free at the micro-op's position. One that the
 * micro-op itself is the last to read will do. */
static int take_register(assembler *a, int index, stage where)
{
    int size = size_of(a, index), position = a->facts[index].position, found = 0;
    for (; found < a->registers.count; found++) {
        const register_facts *r = &a->registers.at[found];
        if (r->size == size && (r->holder == NONE || a->facts[r->holder].last_use <= position))
            break;
    }
    if (found == a->registers.count)
        SM_PUSH(a->formula->arena, a->registers, (register_facts){.size = size});
    a->registers.at[found].holder = index;
    a->registers.at[found].in_blocks |= where != ONCE && where != TILE;
    return a->first_register + found;
}

static sm_micro_op make_micro_op(assembler *a, int index, stage where)
{
    const sm_formula_op *formula_op = op_at(a, index);
    op_facts *facts = &a->facts[index];
    if (facts->slot == NONE)
        facts->slot = take_register(a, index, where);
    sm_micro_op made =
        sm_micro_op_make(a->options->isa, formula_op->code, formula_op->type, formula_op->detail);
    made.out = facts->slot;
    for (int j = 0; j < formula_op->in_count; j++)
        made.in[j] = a->facts[formula_op->in[j]].slot;
    return made;
}

static sm_micro_ops emit_stage(assembler *a, sm_arena *arena, stage where)
{
    int count = a->order[where].count;
    if (count == 0)
        return (sm_micro_ops){0};
    sm_micro_op *micro_ops = SM_NEW(arena, sm_micro_op, count);
    for (int i = 0; i < count; i++)
        micro_ops[i] = make_micro_op(a, a->order[where].at[i], where);
    for (int i = 0; i < a->registers.count; i++) {
        register_facts *r = &a->registers.at[i];
        if (r->holder != NONE && a->facts[r->holder].last_use != FOREVER)
            r->holder = NONE;
    }
    return (sm_micro_ops){micro_ops, count};
}

/* Whether no later micro-op returns to the inputs and outputs, so that they need not stay in cache.
 * Such a block is soon done, and must be longer to repay its start. */
static bool is_one_pass(const sm_micro_program *program)
{
    return program->blocks.count == 1;
}

static void measure(const assembler *a, sm_arena *arena, sm_micro_program *program)
{
    program->register_count = a->registers.count;
    program->register_starts = SM_NEW(arena, int64_t, a->registers.count);
    for (int i = 0; i < a->registers.count; i++) {
        program->register_starts[i] = program->register_bytes;
        program->register_bytes += a->registers.at[i].size;
        program->working_bytes += a->registers.at[i].in_blocks ? a->registers.at[i].size : 0;
    }
    if (is_one_pass(program))
        return;
    for (int i = 0; i < a->formula->input_count; i++)
        program->working_bytes += a->facts[i].pace == SM_PER_ELEMENT ? size_of(a, i) : 0;
    for (int i = 0; i < a->formula->output_count; i++)
        program->working_bytes += size_of(a, a->formula->outputs[i].formula_op);
}

sm_micro_program sm_micro_program_assemble(sm_arena *arena, sm_formula *formula,
                                           const sm_micro_program_options *options)
{
    /* Each micro-op may be spread, and each output copied twice. */
    int most_ops = 2 * (formula->ops.count + formula->output_count);
    assembler a = {.formula = formula,
                   .options = options,
                   .uses = SM_NEW(formula->arena, int, formula->ops.count),
                   .facts = SM_NEW(formula->arena, op_facts, most_ops)};
    sm_micro_program program = {.port_count = formula->input_count + formula->output_count};
    count_uses(&a);
    schedule_ops(&a, arena, &program);
    schedule_outputs(&a);

    a.first_register = program.port_count + program.constant_count;
    program.once = emit_stage(&a, arena, ONCE);
    program.spread = emit_stage(&a, arena, SPREAD);
    program.tile = emit_stage(&a, arena, TILE);
    program.row = emit_stage(&a, arena, ROW);
    program.blocks = emit_stage(&a, arena, BLOCKS);
    program.cost = a.order[BLOCKS].count;
    measure(&a, arena, &program);
    return program;
}

int64_t sm_micro_program_block_limit(const sm_micro_program *program, int64_t l1_bytes)
{
    int64_t fits = l1_bytes * 3 / 4 / sm_max(program->working_bytes, 1);
    int64_t most = is_one_pass(program) ? 2 * LARGEST_BLOCK : LARGEST_BLOCK;
    return sm_clamp(fits / SMALLEST_BLOCK * SMALLEST_BLOCK, SMALLEST_BLOCK, most);
}

static int64_t slot_bytes(const sm_micro_program *program)
{
    int64_t count = program->port_count + program->constant_count + program->register_count;
    return sm_round_up(count * (int64_t)sizeof(char *), LINE);
}

int64_t sm_micro_program_scratch_bytes(const sm_micro_program *program, int64_t capacity)
{
    return slot_bytes(program) + program->register_bytes * sm_round_up(capacity, LINE) +
           program->register_count * (int64_t)STAGGER;
}

char **sm_micro_program_place(const sm_micro_program *program, int64_t capacity, void *scratch)
{
    char **slots = scratch, **next = slots + program->port_count;
    char *registers = (char *)scratch + slot_bytes(program);
    capacity = sm_round_up(capacity, LINE);
    for (int i = 0; i < program->constant_count; i++)
        *next++ = program->constants[i];
    for (int i = 0; i < program->register_count; i++)
        *next++ = registers + program->register_starts[i] * capacity + i * (int64_t)STAGGER;
    return slots;
}

void sm_micro_program_begin(const sm_micro_program *program, int64_t capacity, char **slots)
{
    sm_loop_block block = {.count = 1, .rows = 1, .width = 1, .slots = slots};
    sm_micro_ops_run(program->once, &block);
    block.count = block.width = capacity;
    sm_micro_ops_run(program->spread, &block);
}
