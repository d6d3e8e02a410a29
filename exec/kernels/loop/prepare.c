/* Prepares a fusion or an elementwise op: its tiles, its program, its jobs and its scratch. */
#include "exec/kernels/loop.h"
#include "exec/kernels/loop/prepared.h"

enum {
    LINE = 64,
    /* The least work that is worth handing to another thread, counted in micro-ops on one
     * element. */
    TASK_WORK = 1 << 17,
    TASKS_PER_THREAD = 4,
    /* Reductions with fewer jobs than this are cut into parts. */
    ENOUGH_JOBS = 64
};

/* With an empty box there are only reductions of nothing. */
static void run_empty(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    for (int i = 0; i < call->node->result_count; i++) {
        if (sm_box_elements(&call->results[i].box) == 0)
            continue;
        char identity[SM_MAX_ELEMENT_SIZE];
        sm_totals_identity(call->results[i].type, sm_loop_monoid(call, i), identity);
        sm_view_fill(&call->results[i], identity);
    }
}

static sm_micro_program compile(sm_arena *arena, sm_arena *temporary, const sm_call *call,
                                const sm_tiling *t)
{
    const sm_node *node = call->node;
    sm_formula formula = node->op == SM_OP_FUSION
                             ? sm_formula_of_function(temporary, node->regions[0],
                                                      sm_attr_list(node, SM_ATTR_MONOIDS))
                             : sm_formula_of_node(temporary, node);
    sm_pace *paces = SM_NEW(temporary, sm_pace, t->operand_count);
    for (int i = 0; i < t->operand_count; i++)
        paces[i] = t->streams[i].pace;
    sm_micro_program_options options = {call->cpu->isa, paces, t->elements == 1, t->flat, 0};
    if (t->axes[SM_COLUMNS].reduced)
        options.fold =
            t->flat && !t->axes[SM_ROWS].reduced ? SM_MICRO_FOLD_ROWS : SM_MICRO_FOLD_ALL;
    return sm_micro_program_assemble(arena, &formula, &options);
}

static void divide_work(sm_loop *loop, int threads)
{
    const sm_tiling *t = &loop->tiling;
    loop->jobs = loop->reduced_tiles = 1;
    for (int d = 0; d < t->axis_count; d++)
        *(t->axes[d].reduced ? &loop->reduced_tiles : &loop->jobs) *= t->axes[d].tile_count;
    int64_t cost = loop->program.cost + t->stream_count;
    int64_t worthwhile = sm_max(t->elements / sm_ceil_div(TASK_WORK, cost), 1);
    loop->parts = sm_clamp(sm_min(worthwhile, ENOUGH_JOBS) / loop->jobs, 1, loop->reduced_tiles);
    int64_t wanted = threads > 1 ? threads * TASKS_PER_THREAD : 1;
    loop->tasks = sm_min(sm_min(worthwhile, wanted), loop->jobs * loop->parts);
}

static int64_t reserve(int64_t *used, int64_t bytes)
{
    int64_t start = *used;
    *used += sm_round_up(bytes, LINE);
    return start;
}

/* Reduced rows share their accumulators, unless they are joined into one block. */
static sm_access plan_totals(sm_arena *arena, sm_loop *loop, const sm_loop_tensor *stream,
                             sm_isa isa)
{
    const sm_loop_axis *columns = &loop->tiling.axes[SM_COLUMNS], *rows = columns + SM_ROWS;
    int64_t width = columns->reduced ? 1 : columns->tile;
    int64_t height = rows->reduced ? loop->total_rows : rows->tile;
    sm_totals totals = sm_totals_make(isa, stream->type, stream->monoid, width * height,
                                      sm_ceil_div(loop->reduced_tiles, loop->parts));
    int64_t level_bytes = sm_totals_level_bytes(&totals);
    sm_access access = {.row_step = rows->reduced ? 0 : width * totals.size,
                        .column_step = columns->reduced ? 0 : totals.size,
                        .totals = SM_COPY(arena, &totals, 1)};
    access.buffer = reserve(&loop->thread_bytes, totals.levels * level_bytes);
    access.narrowed = reserve(&loop->thread_bytes, totals.count * stream->size);
    access.partial = reserve(&loop->partial_bytes, level_bytes);
    return access;
}

static sm_access plan_access(sm_loop *loop, const sm_loop_tensor *stream)
{
    const sm_loop_axis *axes = loop->tiling.axes;
    sm_access access = {.row_step = stream->stride[SM_ROWS],
                        .column_step = stream->stride[SM_COLUMNS]};
    if (stream->staged) {
        access.column_step = stream->size;
        access.row_step = (stream->pace == SM_PER_ROW ? 1 : axes[SM_COLUMNS].tile) * stream->size;
        /* An odd number of lines for each row keeps a transpose from writing all rows to a few
         * cache sets. */
        if (loop->tiling.crossed && !loop->tiling.flat && stream->pace == SM_PER_ELEMENT)
            access.row_step = sm_round_up(access.row_step, LINE) | LINE;
        access.buffer = reserve(&loop->thread_bytes, axes[SM_ROWS].tile * access.row_step);
    }
    if (stream->pace == SM_PER_ROW)
        access.row_step = access.column_step = 0; /* SPREAD finds the row */
    return access;
}

static void plan_scratch(sm_arena *arena, sm_loop *loop, sm_isa isa)
{
    const sm_tiling *t = &loop->tiling;
    const sm_loop_axis *columns = &t->axes[SM_COLUMNS], *rows = &t->axes[SM_ROWS];
    loop->capacity = sm_max(t->block, rows->tile);
    loop->total_rows = t->flat && rows->reduced && !columns->reduced ? rows->tile : 1;
    loop->thread_bytes = sm_micro_program_scratch_bytes(&loop->program, loop->capacity);
    loop->cursors = reserve(&loop->thread_bytes, t->stream_count * (int64_t)sizeof(sm_cursor));
    loop->accesses = SM_NEW(arena, sm_access, t->stream_count);
    for (int s = 0; s < t->stream_count; s++) {
        const sm_loop_tensor *stream = &t->streams[s];
        loop->accesses[s] = stream->monoid == SM_NO_MONOID ? plan_access(loop, stream)
                                                           : plan_totals(arena, loop, stream, isa);
    }
}

static bool is_one_block(const sm_loop *loop)
{
    const sm_tiling *t = &loop->tiling;
    for (int s = 0; s < t->stream_count; s++)
        if (t->streams[s].staged || t->streams[s].pace == SM_PER_ROW)
            return false;
    return !t->reduces && t->block == t->elements;
}

static sm_loop *create_loop(sm_arena *arena, const sm_call *call, bool in_parts)
{
    sm_loop *loop = SM_NEW(arena, sm_loop, 1);
    sm_arena *temporary = sm_arena_child(arena);
    loop->tiling = sm_tiling_arrange(arena, temporary, call, in_parts);
    loop->program = compile(arena, temporary, call, &loop->tiling);
    sm_arena_destroy(temporary);

    sm_tiling_cut(&loop->tiling, sm_micro_program_block_limit(&loop->program, call->cpu->l1_bytes));
    divide_work(loop, sm_pool_threads(call->cpu->pool));
    plan_scratch(arena, loop, call->cpu->isa);
    return loop;
}

const sm_loop *sm_prepare_loop_parts(sm_arena *arena, const sm_call *call)
{
    return create_loop(arena, call, true);
}

int64_t sm_loop_parts_scratch_bytes(const sm_loop *loop, const sm_cpu *cpu)
{
    return sm_pool_threads(cpu->pool) * loop->thread_bytes;
}

static sm_kernel kernel_of(const sm_loop *loop, const sm_cpu *cpu)
{
    int threads = loop->tasks > 1 ? sm_pool_threads(cpu->pool) : 1;
    return (sm_kernel){.run = is_one_block(loop) ? sm_loop_run_block : sm_loop_run,
                       .state = loop,
                       .scratch_bytes =
                           sm_loop_partials_bytes(loop) + threads * loop->thread_bytes};
}

sm_status sm_prepare_loop(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    (void)err;
    *out = sm_box_elements(sm_loop_box(call))
               ? kernel_of(create_loop(arena, call, false), call->cpu)
               : (sm_kernel){.run = run_empty};
    return SM_OK;
}

sm_status sm_prepare_further_loop(sm_arena *arena, const sm_call *call, sm_kernel *out,
                                  sm_error *err)
{
    (void)err;
    sm_loop *loop = create_loop(arena, call, false);
    loop->goes_on = true;
    *out = kernel_of(loop, call->cpu);
    return SM_OK;
}
