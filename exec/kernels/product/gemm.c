/* Runs a planned product: the loops over blocks, packing, and storing the result. */
#include "exec/kernels/product/gemm.h"

#include <string.h>

#include "exec/kernels/product/convert.h"
#include "exec/kernels/product/epilogue.h"
#include "exec/kernels/product/lookahead.h"

enum {
    BATCH, /* one for each side */
    LEFT_ROWS = BATCH + SM_SIDE_COUNT,
    LEFT_DEPTH,
    LEFT_COLUMNS,
    RIGHT_DEPTH,
    RIGHT_COLUMNS,
    RESULT_ROWS,
    RESULT_COLUMNS,
    ADJACENT,    /* 0, 1, 2, ... */
    WIDE_ROWS,   /* of a buffer that is as wide as the block */
    PACKED_ROWS, /* of the packed left matrix */
    CONVERTED_ROWS,
    TRANSPOSED_ROWS,
    TABLE_COUNT
};

enum {
    TRANSPOSED_COLUMNS = 64, /* of a strip at a time, which stay in the first cache */
    EPILOGUE_ELEMENTS = 4096 /* that repay a call */
};

/* One run of a plan. */
typedef struct {
    const sm_gemm_engine *engine;
    const sm_gemm_plan *plan;
    sm_gemm_tensor tensors[SM_SIDE_COUNT];
    char *scratch;
    const sm_gemm_epilogue *epilogue;
    const sm_gemm_source *source;
} job;

/* A block of the result, and the scratch of the thread that makes it. */
typedef struct {
    const job *job;
    int thread;
    sm_offset_table table[TABLE_COUNT];
    char *packed_left, *packed_right, *converted, *sums, *line, *for_unit;
    sm_lookahead ahead;

    sm_offsets left_rows, left_columns, right_columns, result_rows, result_columns;
    int width;                         /* of the block, in whole register blocks */
    int64_t left_pitch;                /* of a strip that the unit reads in place, or 0 */
    bool direct;                       /* sums are kept in the result itself */
    int64_t corner[SM_SIDE_COUNT];     /* the block's offset at the present batch index */
    sm_span unreported[SM_PART_SIDES]; /* where what the epilogue has yet to see starts */
} task;

/* Scratch */

/* A unit that does not read an operand's type reads the sum type. */
static bool unit_reads(const sm_unit *unit, sm_type type)
{
    return type == unit->type[SM_LEFT] || sm_type_size(unit->type[SM_LEFT]) == 1;
}

static bool needs_converting(const sm_gemm_engine *engine)
{
    for (int side = SM_LEFT; side <= SM_RIGHT; side++)
        if (!sm_micro_reads(engine->micro, engine->type[side]) ||
            (engine->unit.multiply && !unit_reads(&engine->unit, engine->type[side])))
            return true;
    return false;
}

static bool looks_ahead(const sm_gemm_plan *plan)
{
    return plan->fetch[SM_LEFT] || plan->fetch[SM_RIGHT] || plan->fetch[SM_RESULT];
}

static int64_t thread_bytes(const sm_gemm_engine *engine)
{
    int64_t elements = 2 * engine->pack_capacity + engine->sum_capacity +
                       (needs_converting(engine) ? engine->pack_capacity + SM_CODE_PADDING : 0);
    return elements * sm_type_size(engine->micro->type) + sm_lookahead_bytes(engine) +
           sm_unit_scratch_bytes(&engine->unit, engine->table_capacity) +
           engine->table_capacity * (TABLE_COUNT * SM_OFFSET_ENTRY_BYTES + SM_MAX_ELEMENT_SIZE);
}

int64_t sm_gemm_scratch_bytes(const sm_gemm_engine *engine)
{
    return engine->threads * thread_bytes(engine);
}

static void divide_scratch(task *t)
{
    const sm_gemm_engine *engine = t->job->engine;
    int64_t size = sm_type_size(engine->micro->type);
    char *next = t->job->scratch + t->thread * thread_bytes(engine);
    for (int i = 0; i < TABLE_COUNT; i++) {
        t->table[i] = sm_offset_table_at(next, engine->table_capacity);
        next += engine->table_capacity * SM_OFFSET_ENTRY_BYTES;
    }
    if (looks_ahead(t->job->plan))
        sm_lookahead_start(&t->ahead, engine, t->job->plan, t->job->tensors, next);
    t->for_unit = next + sm_lookahead_bytes(engine);
    t->line = t->for_unit + sm_unit_scratch_bytes(&engine->unit, engine->table_capacity);
    t->packed_left = t->line + engine->table_capacity * SM_MAX_ELEMENT_SIZE;
    t->packed_right = t->packed_left + engine->pack_capacity * size;
    t->sums = t->packed_right + engine->pack_capacity * size;
    t->converted = t->sums + engine->sum_capacity * size;
}

/* Matrices */

static inline sm_matrix tensor_matrix(const task *t, sm_side side, int64_t offset, sm_offsets rows,
                                      sm_offsets columns)
{
    const sm_gemm_tensor *tensor = &t->job->tensors[side];
    char *data = tensor->data + (t->corner[side] + offset) * tensor->size;
    return (sm_matrix){tensor->type, data, rows, columns};
}

static inline sm_matrix buffer_matrix(task *t, void *data, int row_table, int pitch, int rows,
                                      int columns)
{
    return (sm_matrix){t->job->engine->micro->type, data,
                       sm_offsets_even(&t->table[row_table], pitch, rows),
                       sm_offsets_even(&t->table[ADJACENT], 1, columns)};
}

static sm_matrix transposed(sm_matrix matrix)
{
    return (sm_matrix){matrix.type, matrix.data, matrix.columns, matrix.rows};
}

static bool comes_from_source(const task *t, const sm_matrix *matrix)
{
    return t->job->source && matrix->type == SM_SOURCE_TYPE;
}

static void read_source(const task *t, sm_matrix *to, const sm_matrix *from)
{
    const job *j = t->job;
    if (j->plan->by_unit)
        to->type = j->engine->unit.type[SM_LEFT];
    const char *start = j->tensors[j->plan->swapped ? SM_LEFT : SM_RIGHT].data;
    j->source->read(j->source->context, to, (const char *)from->data - start, from, t->thread);
}

/* A native copy of a matrix, in the memory order that it has. */
static sm_matrix converted(task *t, sm_matrix from)
{
    bool by_columns = sm_offsets_typical_run(from.rows) > sm_offsets_typical_run(from.columns);
    if (by_columns)
        from = transposed(from);
    sm_matrix copy = buffer_matrix(t, t->converted, CONVERTED_ROWS, from.columns.count,
                                   from.rows.count, from.columns.count);
    if (comes_from_source(t, &from))
        read_source(t, &copy, &from);
    else
        sm_matrix_gather(t->job->engine->isa, &copy, &from, t->line);
    return by_columns ? transposed(copy) : copy;
}

static inline void pack(task *t, void *panels, int width, const sm_matrix *from)
{
    const sm_micro *micro = t->job->engine->micro;
    if (sm_micro_reads(micro, from->type)) {
        micro->pack(panels, width, from);
    } else {
        sm_matrix copy = converted(t, *from);
        micro->pack(panels, width, &copy);
    }
}

static sm_matrix pack_for_unit(task *t, sm_side side, void *panels, sm_matrix lines)
{
    const sm_unit *unit = &t->job->engine->unit;
    if (!unit_reads(unit, lines.type))
        lines = converted(t, lines);
    unit->pack(unit, side, panels, &lines);
    lines.data = panels;
    return lines;
}

static sm_matrix right_in_place(task *t, int64_t first, int depth)
{
    const sm_gemm_plan *plan = t->job->plan;
    sm_offset_table *table = &t->table[RIGHT_DEPTH];
    sm_offsets rows = sm_offsets_along(table, &plan->gemm.depth, SM_RIGHT, first, depth);
    return tensor_matrix(t, SM_RIGHT, table->origin, rows, t->right_columns);
}

static sm_matrix right_block(task *t, int64_t first, int depth)
{
    const sm_gemm_plan *plan = t->job->plan;
    sm_matrix right = right_in_place(t, first, depth);
    if (plan->by_unit) {
        const sm_unit *unit = &t->job->engine->unit;
        sm_type left = t->job->tensors[SM_LEFT].type;
        right = transposed(pack_for_unit(t, SM_RIGHT, t->packed_right, transposed(right)));
        sm_unit_prepare(unit, unit_reads(unit, left) ? left : unit->type[SM_LEFT], &right,
                        t->for_unit);
        return right;
    }
    if (!plan->pack_right)
        return right;
    int width =
        plan->method == SM_BY_REGISTER_BLOCKS ? t->job->engine->micro->register_columns : t->width;
    pack(t, t->packed_right, width, &right);
    return buffer_matrix(t, t->packed_right, WIDE_ROWS, t->width, depth, right.columns.count);
}

static sm_matrix left_strip(task *t, int top, int height, int64_t first, int depth)
{
    const sm_gemm_plan *plan = t->job->plan;
    sm_offset_table *table = &t->table[LEFT_DEPTH];
    sm_offsets columns = sm_offsets_along(table, &plan->gemm.depth, SM_LEFT, first, depth);
    sm_offsets rows = sm_offsets_slice(t->left_rows, top, height);
    sm_matrix left = tensor_matrix(t, SM_LEFT, table->origin, rows, columns);
    if (plan->by_unit) {
        t->left_pitch = sm_unit_left_pitch(&t->job->engine->unit, &left);
        return t->left_pitch ? left : pack_for_unit(t, SM_LEFT, t->packed_left, left);
    }
    if (!plan->pack_left)
        return left;
    if (plan->method == SM_BY_LANES) {
        /* The strip is one row, each of whose elements has a value for every column. */
        sm_matrix lanes =
            tensor_matrix(t, SM_LEFT, table->origin + rows.at[0], columns, t->left_columns);
        pack(t, t->packed_left, t->width, &lanes);
        return transposed(buffer_matrix(t, t->packed_left, WIDE_ROWS, t->width, depth, 1));
    }
    if (comes_from_source(t, &left) && plan->method == SM_BY_REGISTER_BLOCKS)
        return converted(t, left);
    int pitch = sm_gemm_pitch(plan->depth_block);
    pack(t, t->packed_left, pitch, &left);
    return buffer_matrix(t, t->packed_left, PACKED_ROWS, pitch, height, depth);
}

static inline sm_matrix result_strip(const task *t, int top, int height)
{
    return tensor_matrix(t, SM_RESULT, 0, sm_offsets_slice(t->result_rows, top, height),
                         t->result_columns);
}

/* Sums that are complete after one pass all use the start of the buffer, which stays in cache. */
static sm_matrix sums_strip(task *t, int top, int height, bool one_pass)
{
    if (t->direct)
        return result_strip(t, top, height);
    int start = one_pass ? 0 : top;
    sm_matrix sums =
        buffer_matrix(t, t->sums, WIDE_ROWS, t->width, start + height, t->result_columns.count);
    sums.rows = sm_offsets_slice(sums.rows, start, height);
    return sums;
}

static void scatter(task *t, const sm_matrix *to, const sm_matrix *sums)
{
    const sm_gemm_engine *engine = t->job->engine;
    if (sm_micro_reads(engine->micro, to->type) &&
        sm_offsets_typical_run(to->columns) >= engine->micro->lanes)
        engine->micro->store(to, sums);
    else
        sm_matrix_scatter(engine->isa, to, sums, t->line);
}

/* Every finished sum passes through here once, while it is still in cache. */
static void store_strip(task *t, const sm_matrix *sums, int top)
{
    if (t->direct)
        return;
    const sm_gemm_engine *engine = t->job->engine;
    sm_matrix result = result_strip(t, top, sums->rows.count);
    if (!t->job->plan->transpose_sums) {
        scatter(t, &result, sums);
        return;
    }
    /* The packed left strip has been used up, so its buffer is free. */
    int pitch = (int)sm_round_up(sums->rows.count, engine->micro->lanes);
    int chunk = (int)sm_min(engine->pack_capacity / pitch, TRANSPOSED_COLUMNS);
    for (int column = 0; column < sums->columns.count; column += chunk) {
        int count = (int)sm_min(chunk, sums->columns.count - column);
        sm_matrix from = transposed(*sums), to = transposed(result);
        from.rows = sm_offsets_slice(from.rows, column, count);
        to.rows = sm_offsets_slice(to.rows, column, count);
        engine->micro->pack(t->packed_left, pitch, &from);
        from = buffer_matrix(t, t->packed_left, TRANSPOSED_ROWS, pitch, count, sums->rows.count);
        scatter(t, &to, &from);
    }
}

/* Loops */

/* Tells the epilogue of the block's rows up to `stop` at one batch index, once there are enough.
 * Small blocks wait for those of the next indices. */
static inline void report(task *t, const sm_gemm_step *step, int64_t stop)
{
    if (!t->job->epilogue)
        return;
    const sm_gemm_plan *plan = t->job->plan;
    sm_span *batch = &t->unreported[SM_PART_BATCH], *rows = &t->unreported[SM_PART_ROWS];
    batch->stop = step->batch + 1;
    rows->stop = stop;
    int64_t width = sm_span_length(step->columns);
    bool small = sm_span_length(step->rows) * width < EPILOGUE_ELEMENTS;
    bool enough = sm_span_length(*batch) * sm_span_length(*rows) * width >= EPILOGUE_ELEMENTS;
    bool ends_block = stop == step->rows.stop;
    bool ends_batch = batch->stop == plan->batch || batch->stop % plan->batch_block == 0;
    if (small ? !ends_block || !(enough || ends_batch) : !(enough || ends_block))
        return;
    sm_gemm_epilogue_run(t->job->epilogue, t->unreported, t->thread);
    rows->start = ends_block ? step->rows.start : stop;
    batch->start = ends_block ? batch->stop : batch->start;
}

static void clear_block(task *t)
{
    int64_t size = sm_type_size(t->job->engine->micro->type);
    for (int row = 0; row < t->result_rows.count; row++) {
        sm_matrix sums = sums_strip(t, row, 1, true);
        memset((char *)sums.data + sums.rows.at[0] * size, 0, (size_t)(sums.columns.count * size));
        store_strip(t, &sums, row);
    }
}

/* Adds the terms of one step, after `done` others. */
static void add_terms(task *t, const sm_gemm_step *step, const sm_gemm_step *next, int64_t done)
{
    const sm_gemm_plan *plan = t->job->plan;
    sm_multiply *multiply = t->job->engine->micro->multiply[plan->method];
    int64_t first = step->depth.start;
    int depth = (int)sm_span_length(step->depth);
    bool finishes = done + depth == plan->depth;
    sm_product_block block;
    block.right = right_block(t, first, depth);
    block.add = done > 0;
    block.fetch_sums = plan->fetch[SM_RESULT] && (t->direct || depth < plan->depth);
    block.ahead = (sm_cache_lines){0};
    for (int top = 0; top < t->result_rows.count; top += plan->strip) {
        int height = (int)sm_min(plan->strip, t->result_rows.count - top);
        block.left = left_strip(t, top, height, first, depth);
        block.sums = sums_strip(t, top, height, depth == plan->depth);
        if (looks_ahead(plan)) {
            sm_span strip = {step->rows.start + top, step->rows.start + top + height};
            block.ahead = sm_lookahead_list(&t->ahead, step, next, strip, finishes && !t->direct);
        }
        if (plan->by_unit)
            sm_unit_multiply(&t->job->engine->unit, &block, t->left_pitch, t->for_unit);
        else
            multiply(&block);
        if (finishes) {
            store_strip(t, &block.sums, top);
            report(t, step, step->rows.start + top + height);
        }
    }
}

/* The block of the depth that starts at `first`, within `span`. */
static sm_span depth_from(const sm_gemm_plan *plan, sm_span span, int64_t first)
{
    return (sm_span){first, sm_min(first + plan->depth_block, span.stop)};
}

/* Goes through the depth, from the block's first step. `after` comes next, unless it is NULL. */
static void make_block(task *t, sm_gemm_step step, const sm_gemm_step *after)
{
    const sm_gemm_plan *plan = t->job->plan;
    if (plan->depth == 0) {
        clear_block(t);
        report(t, &step, step.rows.stop);
        return;
    }
    sm_span whole = {0, plan->depth};
    const sm_span *span = plan->gemm.spans ? plan->gemm.spans : &whole;
    int64_t done = 0;
    while (done + sm_span_length(step.depth) < plan->depth) {
        sm_gemm_step next = step;
        bool in_span = span == &whole || step.depth.stop < span->stop;
        int64_t first = in_span ? step.depth.stop : (++span)->start;
        next.depth = depth_from(plan, *span, first);
        add_terms(t, &step, &next, done);
        done += sm_span_length(step.depth);
        step = next;
    }
    add_terms(t, &step, after, done);
}

/* Takes the least significant digit off a block's number, and gives the indices that it names. */
static sm_span take_digit(int64_t *number, int64_t size, int block)
{
    if (size <= block)
        return (sm_span){0, size};
    int64_t blocks = sm_ceil_div(size, block), start = *number % blocks * block;
    *number /= blocks;
    return (sm_span){start, sm_min(start + block, size)};
}

static sm_gemm_step first_step(const sm_gemm_plan *plan, int64_t number)
{
    sm_gemm_step step;
    step.columns = take_digit(&number, plan->columns, plan->column_block);
    step.rows = take_digit(&number, plan->rows, plan->row_block);
    step.batch = number * plan->batch_block;
    sm_span span =
        plan->gemm.spans && plan->depth ? plan->gemm.spans[0] : (sm_span){0, plan->depth};
    step.depth = depth_from(plan, span, span.start);
    return step;
}

/* The offsets of a block along some axes. This also moves the block's corner to their origin. */
static sm_offsets locate(task *t, int table, const sm_gemm_axes *axes, sm_side side, sm_span span)
{
    sm_offsets offsets =
        sm_offsets_along(&t->table[table], axes, side, span.start, (int)sm_span_length(span));
    t->corner[side] += t->table[table].origin;
    return offsets;
}

static bool has_one_part(const task *t)
{
    const sm_gemm_plan *plan = t->job->plan;
    return plan->method == SM_BY_SMALL_BLOCKS && t->direct && !plan->pack_left &&
           !plan->gemm.spans && plan->depth <= plan->depth_block;
}

/* Blocks that each take one call of the kernel differ only in where they lie. Setting each up
 * anew would take longer than its sums. */
static void make_small_blocks(task *t, sm_gemm_step step, const sm_offsets *members)
{
    const sm_gemm_plan *plan = t->job->plan;
    const sm_gemm_tensor *tensors = t->job->tensors;
    int height = t->result_rows.count, depth = (int)plan->depth;
    sm_matrix right = right_in_place(t, 0, depth);
    sm_product_block block = {.left = left_strip(t, 0, height, 0, depth),
                              .right = right_block(t, 0, depth),
                              .sums = result_strip(t, 0, height)};
    sm_matrix *moving[] = {&block.left, plan->pack_right ? &right : &block.right, &block.sums};
    char *first[] = {block.left.data, right.data, block.sums.data};
    for (int i = 0; i < members->count; i++, step.batch++) {
        for (int side = 0; side < SM_SIDE_COUNT; side++)
            moving[side]->data = first[side] + members[side].at[i] * tensors[side].size;
        if (plan->pack_right && i > 0)
            pack(t, t->packed_right, t->width, &right);
        t->job->engine->micro->multiply[SM_BY_SMALL_BLOCKS](&block);
        report(t, &step, step.rows.stop);
    }
}

/* Makes a block for each of its batch indices. */
static void make_batch(task *t, sm_gemm_step step, const sm_gemm_step *after)
{
    const job *j = t->job;
    const sm_gemm_plan *plan = j->plan;
    const sm_gemm *gemm = &plan->gemm;
    memcpy(t->corner, gemm->origin, sizeof t->corner);
    t->left_rows = locate(t, LEFT_ROWS, &gemm->rows, SM_LEFT, step.rows);
    t->result_rows = locate(t, RESULT_ROWS, &gemm->rows, SM_RESULT, step.rows);
    t->right_columns = locate(t, RIGHT_COLUMNS, &gemm->columns, SM_RIGHT, step.columns);
    t->result_columns = locate(t, RESULT_COLUMNS, &gemm->columns, SM_RESULT, step.columns);
    if (plan->method == SM_BY_LANES)
        t->left_columns = locate(t, LEFT_COLUMNS, &gemm->columns, SM_LEFT, step.columns);
    t->width = (int)sm_round_up(t->result_columns.count, plan->register_columns);
    t->direct = j->tensors[SM_RESULT].type == j->engine->micro->type &&
                sm_offsets_run(t->result_columns, 0) == t->result_columns.count;
    t->unreported[SM_PART_BATCH].start = step.batch;
    t->unreported[SM_PART_ROWS] = step.rows;
    t->unreported[SM_PART_COLUMNS] = step.columns;
    if (plan->batch == 1) {
        make_block(t, step, after);
        return;
    }

    sm_span batch = {step.batch, sm_min(step.batch + plan->batch_block, plan->batch)};
    sm_offsets members[SM_SIDE_COUNT];
    int64_t first_corner[SM_SIDE_COUNT];
    for (int side = 0; side < SM_SIDE_COUNT; side++) {
        members[side] = locate(t, BATCH + side, &gemm->batch, (sm_side)side, batch);
        first_corner[side] = t->corner[side];
    }
    if (has_one_part(t)) {
        make_small_blocks(t, step, members);
        return;
    }
    for (; step.batch < batch.stop; step.batch++) {
        for (int side = 0; side < SM_SIDE_COUNT; side++)
            t->corner[side] = first_corner[side] + members[side].at[step.batch - batch.start];
        sm_gemm_step next = step;
        next.batch++;
        make_block(t, step, next.batch < batch.stop ? &next : after);
    }
}

static void make_blocks(const job *j, sm_span numbers, int thread)
{
    task t;
    t.job = j;
    t.thread = thread;
    divide_scratch(&t);
    sm_gemm_step step = first_step(j->plan, numbers.start);
    for (int64_t number = numbers.start + 1; number < numbers.stop; number++) {
        sm_gemm_step next = first_step(j->plan, number);
        make_batch(&t, step, &next);
        step = next;
    }
    make_batch(&t, step, NULL);
}

static void run_task(void *context, int64_t index, int thread)
{
    const job *j = context;
    int64_t blocks = j->plan->blocks, tasks = j->plan->tasks;
    make_blocks(j, (sm_span){blocks * index / tasks, blocks * (index + 1) / tasks}, thread);
}

static void run_job(job *j, const sm_call *call)
{
    const sm_gemm_plan *plan = j->plan;
    const sm_view *views[] = {&call->operands[plan->swapped], &call->operands[!plan->swapped],
                              &call->results[0]};
    for (int side = 0; side < SM_SIDE_COUNT; side++) {
        sm_type type = views[side]->type;
        j->tensors[side] = (sm_gemm_tensor){type, sm_type_size(type), views[side]->data};
    }
    if (plan->tasks > 1)
        sm_pool_run(call->cpu->pool, plan->tasks, run_task, j);
    else
        make_blocks(j, (sm_span){0, plan->blocks}, 0);
}

void sm_gemm_run_plan(const sm_gemm_engine *engine, const sm_gemm_plan *plan, const sm_call *call,
                      void *scratch, const sm_gemm_epilogue *epilogue)
{
    run_job(&(job){.engine = engine, .plan = plan, .scratch = scratch, .epilogue = epilogue}, call);
}

void sm_gemm_run_from(const sm_gemm_engine *engine, const sm_gemm_plan *plan, const sm_call *call,
                      void *scratch, const sm_gemm_source *source)
{
    run_job(&(job){.engine = engine, .plan = plan, .scratch = scratch, .source = source}, call);
}

void sm_gemm_run(const sm_gemm_engine *engine, const sm_gemm *gemm, const sm_call *call,
                 void *scratch)
{
    sm_gemm_plan plan;
    sm_gemm_make_plan(engine, gemm, &plan);
    sm_gemm_run_plan(engine, &plan, call, scratch, NULL);
}
