/* Cuts a product into blocks for the caches and the threads.
 * Nothing that sets the order of a sum depends on the number of threads. */
#include <assert.h>
#include <stdlib.h>

#include "exec/kernels/product/gemm.h"

enum {
    FEW_ROWS = 64,
    LONG_ROW = 512,       /* adjacent columns */
    LANE_BLOCK = 256,     /* columns in a block of SM_BY_LANES */
    TASK_WORK = 1 << 17,  /* multiplications that are worth handing to another thread */
    STRIP_WORK = 1 << 18, /* and those that are worth a strip of their own */
    ELEMENT_WORK = 16,    /* and those that take as long as reading or writing an element */
    LONG_WORK = 1 << 25,
    TASKS_PER_THREAD = 4
};

int sm_gemm_even_block(int64_t size, int64_t limit, int64_t unit)
{
    limit = sm_min(limit, SM_MAX_BLOCK);
    limit = sm_max(limit - limit % unit, unit);
    if (size <= limit)
        return (int)sm_max(size, 1);
    return (int)sm_round_up(sm_ceil_div(size, sm_ceil_div(size, limit)), unit);
}

static int highest_strip(const sm_gemm_plan *plan)
{
    return SM_STRIP_ROWS - SM_STRIP_ROWS % plan->register_rows;
}

/* A low strip is still in the first cache when it has been packed. But whole
 * lines are needed for transposing, and enough work to repay starting the strip. */
static int strip_rows(const sm_gemm_plan *plan)
{
    if (plan->method == SM_BY_LANES && plan->pack_left)
        return 1;
    if (plan->method != SM_BY_REGISTER_BLOCKS || plan->transpose_sums || plan->by_unit ||
        !plan->pack_left || sm_axes_run(&plan->gemm.rows, SM_LEFT) > 1)
        return highest_strip(plan);
    int64_t rows = 2 * (int64_t)plan->register_rows;
    while (rows < SM_STRIP_ROWS && rows * plan->depth_block * plan->column_block < STRIP_WORK)
        rows *= 2;
    return (int)sm_min(rows, highest_strip(plan));
}

/* What one row or column of a block takes when packed, in elements of the sum type. */
static int64_t packed_depth(const sm_gemm_engine *engine, const sm_gemm_plan *plan)
{
    if (!plan->by_unit)
        return plan->depth_block;
    return sm_unit_line_bytes(&engine->unit, plan->depth_block) / sm_type_size(engine->micro->type);
}

static void size_blocks(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    /* The few rows of a skinny product may be long, so that the other matrix is read in order. */
    bool skinny = plan->method == SM_BY_ROWS || plan->method == SM_BY_COLUMNS;
    int64_t per_row = engine->pack_limit / 2 / plan->rows;
    int64_t depth_limit = plan->by_unit ? engine->unit_depth_limit : engine->depth_limit;
    int64_t pack_limit = engine->pack_limit;
    /* With few rows, reading the right matrix takes much of the time. Small blocks leave room in
     * the cache for the next one, and shallow ones read longer runs. */
    if (plan->method == SM_BY_REGISTER_BLOCKS && plan->rows <= FEW_ROWS) {
        pack_limit /= 2;
        if (sm_axes_run(&plan->gemm.columns, SM_RIGHT) >= LONG_ROW)
            depth_limit /= 4;
    }
    plan->depth_block =
        sm_gemm_even_block(plan->depth, skinny ? per_row : depth_limit,
                           plan->by_unit ? sm_max(sm_unit_step(&engine->unit), 16) : 16);

    int64_t column_limit = sm_min(pack_limit / packed_depth(engine, plan),
                                  engine->sum_limit / sm_min(plan->rows, SM_STRIP_ROWS));
    if (skinny)
        column_limit = per_row;
    else if (plan->method == SM_BY_LANES)
        column_limit = sm_min(column_limit, LANE_BLOCK);
    plan->column_block = sm_gemm_even_block(plan->columns, column_limit, plan->register_columns);

    int64_t width = sm_round_up(plan->column_block, plan->register_columns);
    plan->row_block =
        sm_gemm_even_block(plan->rows, engine->sum_limit / width, highest_strip(plan));
    plan->batch_block = sm_gemm_even_block(plan->batch, SM_MAX_BLOCK, 1);
    plan->strip = strip_rows(plan);
}

static int64_t block_count(const sm_gemm_plan *plan)
{
    return sm_ceil_div(plan->batch, plan->batch_block) * sm_ceil_div(plan->rows, plan->row_block) *
           sm_ceil_div(plan->columns, plan->column_block);
}

static int halve(int block, int unit)
{
    return (int)sm_min(block, sm_round_up(sm_ceil_div(block, 2), unit));
}

/* Each cut packs one matrix again, and memory delivers narrow strips of a matrix slowly. */
static bool gains_from_cutting_matrices(const sm_gemm_plan *plan, int threads)
{
    return block_count(plan) % threads != 0 &&
           (plan->method != SM_BY_ROWS || block_count(plan) < threads);
}

/* Cuts blocks until all threads have work: first the batch, which repeats no packing. */
static void share_out(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    double results = (double)(plan->rows * plan->columns), depth = (double)plan->depth;
    double elements = results + (double)(plan->rows + plan->columns) * depth;
    double work = (double)plan->batch * (results * depth + ELEMENT_WORK * elements);
    /* Each task builds its own tables of offsets, so only long work repays several for a thread. */
    int64_t wanted = (int64_t)engine->threads *
                     (work < (double)engine->threads * LONG_WORK ? 1 : TASKS_PER_THREAD);
    if (work < (double)wanted * TASK_WORK)
        wanted = (int64_t)(work / TASK_WORK);
    wanted = engine->threads > 1 ? sm_max(wanted, 1) : 1;
    while (block_count(plan) < wanted) {
        int rows = halve(plan->row_block, highest_strip(plan));
        int columns = halve(plan->column_block, plan->register_columns);
        const bool cuts = gains_from_cutting_matrices(plan, engine->threads);
        if (plan->batch_block > 1)
            plan->batch_block = halve(plan->batch_block, 1);
        else if (cuts && rows < plan->row_block &&
                 (rows >= columns || columns == plan->column_block))
            plan->row_block = rows;
        else if (cuts && columns < plan->column_block)
            plan->column_block = columns;
        else
            break;
    }
    plan->blocks = block_count(plan);
    plan->tasks = sm_min(plan->blocks, wanted > 1 ? TASKS_PER_THREAD * wanted : 1);
}

/* Whether successive rows of the left matrix overlap, as a convolution's windows do. */
static bool rows_overlap(const sm_gemm *gemm)
{
    const sm_gemm_axes *rows = &gemm->rows;
    return rows->count > 0 && sm_axes_run(rows, SM_LEFT) == 1 &&
           llabs(rows->at[rows->count - 1].stride[SM_LEFT]) < sm_axes_run(&gemm->depth, SM_LEFT);
}

/* Chooses which matrices to prefetch. One that is small enough to be in cache already is left
 * out. */
static void choose_fetches(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    if (plan->method != SM_BY_REGISTER_BLOCKS ||
        plan->rows * plan->columns * plan->depth < TASK_WORK)
        return;
    int64_t small = engine->pack_limit / 4 / plan->batch;
    plan->fetch[SM_LEFT] = plan->rows * plan->depth > small && !rows_overlap(&plan->gemm);
    plan->fetch[SM_RIGHT] = plan->columns * plan->depth > small;
    plan->fetch[SM_RESULT] = plan->rows * plan->columns > small;
}

static inline bool fits_scratch(const sm_gemm_engine *engine, const sm_gemm_plan *plan)
{
    int64_t width = sm_round_up(plan->column_block, plan->register_columns);
    int64_t height = sm_min(plan->strip, plan->row_block);
    int64_t right = packed_depth(engine, plan) * width;
    int64_t left = plan->by_unit
                       ? packed_depth(engine, plan) * sm_round_up(height, plan->register_rows)
                   : plan->method == SM_BY_LANES ? right
                                                 : height * sm_gemm_pitch(plan->depth_block);
    return (!(plan->pack_left || plan->by_unit) || left <= engine->pack_capacity) &&
           (!plan->pack_right || right <= engine->pack_capacity) &&
           plan->row_block * width <= engine->sum_capacity;
}

void sm_gemm_size_blocks(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    size_blocks(engine, plan);
    share_out(engine, plan);
    choose_fetches(engine, plan);
    assert(fits_scratch(engine, plan));
}
