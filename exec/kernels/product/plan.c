/* Chooses how to do a product: the sum type, the method, the order of axes and the block sizes.
 * Nothing that sets the order of a sum depends on the number of threads. */
#include <assert.h>
#include <stdlib.h>

#include "exec/kernels/product/gemm.h"

enum {
    MAX_BLOCK = 4096,     /* indices along any side of a block */
    STRIP_ROWS = 48,      /* whole tiles and whole vectors on every processor */
    TINY_PRODUCT = 32,    /* multiplications, up to which vectors go across the batch */
    LANE_BLOCK = 256,     /* columns in a block of SM_BY_LANES */
    LONG_RUN = 8,         /* adjacent elements, from which tiles read the left matrix in place */
    TASK_WORK = 1 << 17,  /* multiplications that are worth handing to another thread */
    SET_PERIOD = 4096,    /* bytes between addresses that share a set of the first cache */
    STRIP_WORK = 1 << 18, /* and those that are worth a strip of their own */
    TASKS_PER_THREAD = 4
};

static const sm_micro *const micro_kernels[SM_ISA_COUNT][SM_TYPE_COUNT] = {
    [SM_ISA_PORTABLE] = {[SM_S32] = &sm_micro_s32,
                         [SM_S64] = &sm_micro_s64,
                         [SM_F32] = &sm_micro_f32,
                         [SM_F64] = &sm_micro_f64,
                         [SM_C64] = &sm_micro_c64,
                         [SM_C128] = &sm_micro_c128},
#if defined(__aarch64__)
    [SM_ISA_NEON] = {[SM_F32] = &sm_micro_f32_neon, [SM_F64] = &sm_micro_f64_neon},
#elif defined(__x86_64__)
    [SM_ISA_AVX2] = {[SM_S32] = &sm_micro_s32_avx2,
                     [SM_F32] = &sm_micro_f32_avx2,
                     [SM_F64] = &sm_micro_f64_avx2,
                     [SM_C64] = &sm_micro_c64_avx2},
    [SM_ISA_AVX512] = {[SM_S32] = &sm_micro_s32_avx2,
                       [SM_F32] = &sm_micro_f32_avx512,
                       [SM_F64] = &sm_micro_f64_avx512,
                       [SM_C64] = &sm_micro_c64_avx2},
#endif
};

static sm_type sum_type(const sm_call *call)
{
    sm_type result = call->results[0].type;
    const sm_type types[] = {call->operands[0].type, call->operands[1].type, result};
    bool is_complex = false, is_inexact = false, is_double = false;
    for (int i = 0; i < SM_COUNT(types); i++) {
        is_complex |= sm_type_kind(types[i]) == SM_KIND_COMPLEX;
        is_inexact |= sm_type_is_inexact(types[i]);
        is_double |= sm_type_component(types[i]) == SM_F64;
    }
    if (is_complex)
        return is_double ? SM_C128 : SM_C64;
    if (is_inexact)
        return is_double ? SM_F64 : SM_F32;
    /* A pred is true if its count of true terms is not zero, so that count must not wrap. */
    return result == SM_PRED || sm_type_bits(result) == 64 ? SM_S64 : SM_S32;
}

const sm_micro *sm_micro_choose(const sm_call *call)
{
    sm_type type = sum_type(call);
    const sm_micro *tuned = micro_kernels[sm_isa_vectors(call->cpu->isa)][type];
    return tuned ? tuned : micro_kernels[SM_ISA_PORTABLE][type];
}

sm_gemm_engine sm_gemm_engine_create(const sm_call *call, const sm_micro *micro,
                                     const sm_gemm *largest)
{
    const sm_cpu *cpu = call->cpu;
    int64_t size = sm_type_size(micro->type);
    sm_gemm_engine engine = {
        .micro = micro,
        .type = {call->operands[0].type, call->operands[1].type, call->results[0].type},
        .isa = cpu->isa,
        .threads = sm_pool_threads(cpu->pool),
        .l1_size = sm_clamp(cpu->l1_bytes / size, 64, 2 * (int64_t)MAX_BLOCK),
    };
    /* A tile's rows leave most of the first cache to the panel that streams through it, and the
     * panels leave half of the second to the rows and the sums. */
    engine.depth_limit = sm_clamp(engine.l1_size / 5 / micro->tile_rows, 16, 512);
    int64_t least_pack = sm_max(micro->tile_columns, STRIP_ROWS) *
                         sm_max(micro->tile_columns, sm_gemm_pitch(engine.depth_limit));
    engine.pack_limit = sm_max(cpu->l2_bytes / 2 / size, sm_max(least_pack, engine.l1_size));
    engine.sum_limit = sm_clamp(cpu->l3_bytes / 4 / size, engine.pack_limit, 8 * engine.pack_limit);

    int64_t longest = sm_max(sm_axes_size(&largest->batch),
                             sm_max(sm_axes_size(&largest->rows), sm_axes_size(&largest->columns)));
    int64_t wide = sm_round_up(sm_clamp(longest, 1, MAX_BLOCK), micro->tile_columns);
    int64_t deep = sm_gemm_pitch(sm_clamp(sm_axes_size(&largest->depth), 1, MAX_BLOCK));
    engine.pack_capacity = sm_round_up(sm_min(engine.pack_limit, wide * deep), 16);
    engine.sum_capacity = sm_round_up(sm_min(engine.sum_limit, wide * wide), 16);
    engine.table_capacity = sm_round_up(sm_max(wide, deep), 16);
    return engine;
}

/* The method, and the roles of the axes */

static sm_type side_type(const sm_gemm_engine *engine, const sm_gemm_plan *plan, sm_side side)
{
    return engine->type[plan->swapped ? SM_LEFT + SM_RIGHT - side : side];
}

static void swap_numbers(int64_t *a, int64_t *b)
{
    int64_t first = *a;
    *a = *b;
    *b = first;
}

static void swap_axes(sm_gemm_axes *a, sm_gemm_axes *b)
{
    sm_gemm_axes first = *a;
    *a = *b;
    *b = first;
}

/* Turns left x right into the transpose of right' x left'. */
static void swap_operands(sm_gemm_plan *plan)
{
    sm_gemm *gemm = &plan->gemm;
    sm_gemm_axes *all[] = {&gemm->batch, &gemm->rows, &gemm->columns, &gemm->depth};
    for (int i = 0; i < SM_COUNT(all); i++)
        for (int d = 0; d < all[i]->count; d++)
            swap_numbers(&all[i]->at[d].stride[SM_LEFT], &all[i]->at[d].stride[SM_RIGHT]);
    swap_numbers(&gemm->origin[SM_LEFT], &gemm->origin[SM_RIGHT]);
    swap_axes(&gemm->rows, &gemm->columns);
    swap_numbers(&plan->rows, &plan->columns);
    plan->swapped = !plan->swapped;
}

/* Spans name depth indices, so with them the depth keeps its order. */
static void sort_depth(sm_gemm *gemm, sm_side side)
{
    if (!gemm->spans)
        sm_axes_sort(&gemm->depth, side);
}

static int64_t best_depth_run(const sm_gemm *gemm, sm_side side)
{
    return gemm->spans ? sm_axes_run(&gemm->depth, side) : sm_axes_best_run(&gemm->depth, side);
}

/* For depthwise convolutions and tiny products. The right matrix is the larger on entry. */
static bool try_lanes(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    sm_gemm *gemm = &plan->gemm;
    bool batch_is_inner = plan->rows <= 2 && sm_axes_best_run(&gemm->batch, SM_RIGHT) >= 4;
    bool tiny = plan->batch >= 8 && plan->depth <= TINY_PRODUCT / (plan->rows * plan->columns);
    if (!batch_is_inner && !tiny)
        return false;
    swap_operands(plan);
    swap_axes(&gemm->batch, &gemm->columns);
    swap_numbers(&plan->batch, &plan->columns);
    sm_axes_sort(&gemm->columns, SM_LEFT);
    sort_depth(gemm, SM_LEFT);
    plan->method = SM_BY_LANES;
    plan->pack_left = side_type(engine, plan, SM_LEFT) != engine->micro->type ||
                      sm_axes_run(&gemm->columns, SM_LEFT) < plan->columns;
    plan->pack_right = side_type(engine, plan, SM_RIGHT) != engine->micro->type ||
                       sm_axes_run(&gemm->columns, SM_RIGHT) < plan->columns;
    return true;
}

/* The right matrix is the larger on entry. */
static bool try_skinny(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    sm_gemm *gemm = &plan->gemm;
    const sm_micro *micro = engine->micro;
    if (plan->rows > SM_SKINNY_ROWS || !sm_micro_reads(micro, side_type(engine, plan, SM_RIGHT)))
        return false;
    int64_t across = sm_axes_best_run(&gemm->columns, SM_RIGHT);
    int64_t down = best_depth_run(gemm, SM_RIGHT);
    if (sm_max(across, down) < 2 * (int64_t)micro->lanes)
        return false;
    plan->method = across >= down ? SM_BY_ROWS : SM_BY_COLUMNS;
    sm_axes_sort(&gemm->columns, SM_RIGHT);
    sort_depth(gemm, SM_RIGHT);
    plan->pack_left = side_type(engine, plan, SM_LEFT) != micro->type ||
                      sm_axes_run(&gemm->depth, SM_LEFT) < sm_axes_size(&gemm->depth);
    return true;
}

/* Rough cycles to pack an element, given its runs along and across the packed rows. */
static double pack_cost(const sm_micro *micro, int64_t along, int64_t across)
{
    if (along >= micro->lanes)
        return 2.0 / micro->lanes;
    return across >= micro->lanes ? 4.0 / micro->lanes : 2.0;
}

/* Rough cycles for tiles whose vectors run along `columns`, the free axes of `packed`. */
static double tiles_cost(const sm_gemm_engine *engine, const sm_gemm_plan *plan,
                         const sm_gemm_axes *rows, const sm_gemm_axes *columns, sm_side packed)
{
    const sm_micro *micro = engine->micro;
    const sm_gemm *gemm = &plan->gemm;
    sm_side other = packed == SM_LEFT ? SM_RIGHT : SM_LEFT;
    int64_t width = sm_axes_size(columns), other_run = best_depth_run(gemm, other);
    double m = (double)sm_axes_size(rows), n = (double)width, k = (double)plan->depth;

    double cost = m * k * (double)sm_ceil_div(width, micro->lanes) / 2;
    cost +=
        n * k * pack_cost(micro, sm_axes_best_run(columns, packed), best_depth_run(gemm, packed));
    if (other_run < LONG_RUN || side_type(engine, plan, other) != micro->type) {
        int64_t passes = sm_ceil_div(width, engine->pack_limit / engine->depth_limit);
        cost += m * k * (double)passes * pack_cost(micro, other_run, sm_axes_best_run(rows, other));
    }
    if (sm_axes_best_run(columns, SM_RESULT) < sm_min(width, micro->lanes))
        cost += m * n * 2 * pack_cost(micro, 1, sm_axes_best_run(rows, SM_RESULT));
    return cost;
}

/* Whether the rows of the left matrix compete for the same few sets of the first cache. */
static bool rows_collide(const sm_gemm_engine *engine, const sm_gemm *gemm)
{
    if (gemm->rows.count == 0)
        return false;
    int64_t stride = gemm->rows.at[gemm->rows.count - 1].stride[SM_LEFT];
    return stride != 0 && stride * sm_type_size(engine->micro->type) % SET_PERIOD == 0;
}

static void use_tiles(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    sm_gemm *gemm = &plan->gemm;
    if (tiles_cost(engine, plan, &gemm->columns, &gemm->rows, SM_LEFT) <
        tiles_cost(engine, plan, &gemm->rows, &gemm->columns, SM_RIGHT))
        swap_operands(plan);
    plan->method = SM_BY_TILES;
    sm_axes_sort(&gemm->columns,
                 sm_axes_best_run(&gemm->columns, SM_RESULT) > 1 ? SM_RESULT : SM_RIGHT);
    sm_axes_sort(&gemm->rows, SM_LEFT);
    bool right_needs_depth = best_depth_run(gemm, SM_LEFT) < LONG_RUN &&
                             best_depth_run(gemm, SM_RIGHT) > best_depth_run(gemm, SM_LEFT);
    sort_depth(gemm, right_needs_depth ? SM_RIGHT : SM_LEFT);
    bool scattered = sm_axes_run(&gemm->depth, SM_LEFT) < sm_min(LONG_RUN, plan->depth);
    plan->pack_left =
        side_type(engine, plan, SM_LEFT) != engine->micro->type ||
        (scattered && plan->columns > engine->micro->tile_columns) ||
        (rows_collide(engine, gemm) && plan->columns >= 8 * (int64_t)engine->micro->tile_columns);
    plan->pack_right = true;
}

/* Block sizes */

int sm_gemm_even_block(int64_t size, int64_t limit, int64_t unit)
{
    limit = sm_min(limit, MAX_BLOCK);
    limit = sm_max(limit - limit % unit, unit);
    if (size <= limit)
        return (int)sm_max(size, 1);
    return (int)sm_round_up(sm_ceil_div(size, sm_ceil_div(size, limit)), unit);
}

/* A low strip is still in the first cache when it has been packed, or is to be stored. But whole
 * lines are needed for transposing, and enough work to repay starting the strip. */
static int strip_rows(const sm_gemm_engine *engine, const sm_gemm_plan *plan)
{
    if (plan->method == SM_BY_LANES && plan->pack_left)
        return 1;
    if (plan->method != SM_BY_TILES || plan->transpose_sums ||
        sm_axes_run(&plan->gemm.rows, SM_LEFT) > 1)
        return STRIP_ROWS;
    int rows = 2 * engine->micro->tile_rows;
    while (rows < STRIP_ROWS && rows * plan->depth_block * plan->column_block < STRIP_WORK)
        rows *= 2;
    return (int)sm_min(rows, STRIP_ROWS);
}

static void size_blocks(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    const sm_micro *micro = engine->micro;
    /* The few rows of a skinny product may be long, so that the other matrix is read in order. */
    bool skinny = plan->method == SM_BY_ROWS || plan->method == SM_BY_COLUMNS;
    int64_t per_row = engine->pack_limit / 2 / plan->rows;
    plan->depth_block = sm_gemm_even_block(plan->depth, skinny ? per_row : engine->depth_limit, 16);

    int64_t column_limit = sm_min(engine->pack_limit / plan->depth_block,
                                  engine->sum_limit / sm_min(plan->rows, STRIP_ROWS));
    if (skinny)
        column_limit = per_row;
    else if (plan->method == SM_BY_LANES)
        column_limit = sm_min(column_limit, LANE_BLOCK);
    plan->column_block = sm_gemm_even_block(plan->columns, column_limit, micro->tile_columns);

    int64_t width = sm_round_up(plan->column_block, micro->tile_columns);
    plan->row_block = sm_gemm_even_block(plan->rows, engine->sum_limit / width, STRIP_ROWS);
    plan->strip = strip_rows(engine, plan);
    plan->batch_block = sm_gemm_even_block(plan->batch, MAX_BLOCK, 1);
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

/* Cuts blocks until all threads have work: first the batch, which repeats no packing. */
static void share_out(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    double work = (double)(plan->batch * plan->rows * plan->columns) * (double)plan->depth;
    int64_t wanted = (int64_t)engine->threads * TASKS_PER_THREAD;
    if (work < (double)wanted * TASK_WORK)
        wanted = (int64_t)(work / TASK_WORK);
    wanted = engine->threads > 1 ? sm_max(wanted, 1) : 1;
    while (block_count(plan) < wanted) {
        int rows = halve(plan->row_block, STRIP_ROWS);
        int columns = halve(plan->column_block, engine->micro->tile_columns);
        if (plan->batch_block > 1)
            plan->batch_block = halve(plan->batch_block, 1);
        else if (rows < plan->row_block && (rows >= columns || columns == plan->column_block))
            plan->row_block = rows;
        else if (columns < plan->column_block)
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

/* A matrix that is small enough to be in cache already is not worth listing. */
static void choose_fetches(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    if (plan->method != SM_BY_TILES || plan->rows * plan->columns * plan->depth < TASK_WORK)
        return;
    int64_t small = engine->pack_limit / 4 / plan->batch;
    plan->fetch[SM_LEFT] = plan->rows * plan->depth > small && !rows_overlap(&plan->gemm);
    plan->fetch[SM_RIGHT] = plan->columns * plan->depth > small;
    plan->fetch[SM_RESULT] = plan->rows * plan->columns > small;
}

static inline bool fits_scratch(const sm_gemm_engine *engine, const sm_gemm_plan *plan)
{
    int64_t width = sm_round_up(plan->column_block, engine->micro->tile_columns);
    int64_t right = plan->depth_block * width;
    int64_t left = plan->method == SM_BY_LANES
                       ? right
                       : sm_min(plan->strip, plan->row_block) * sm_gemm_pitch(plan->depth_block);
    return (!plan->pack_left || left <= engine->pack_capacity) &&
           (!plan->pack_right || right <= engine->pack_capacity) &&
           plan->row_block * width <= engine->sum_capacity;
}

static int64_t summed_depth(const sm_gemm *gemm)
{
    if (!gemm->spans)
        return sm_axes_size(&gemm->depth);
    int64_t depth = 0;
    for (int64_t i = 0; i < gemm->span_count; i++)
        depth += sm_span_length(gemm->spans[i]);
    return depth;
}

void sm_gemm_make_plan(const sm_gemm_engine *engine, const sm_gemm *gemm, sm_gemm_plan *plan)
{
    *plan = (sm_gemm_plan){.gemm = *gemm,
                           .batch = sm_axes_size(&gemm->batch),
                           .rows = sm_axes_size(&gemm->rows),
                           .columns = sm_axes_size(&gemm->columns),
                           .depth = summed_depth(gemm)};
    assert(plan->batch > 0 && plan->rows > 0 && plan->columns > 0);
    if (plan->rows > plan->columns)
        swap_operands(plan);
    if (plan->depth == 0 || !(try_lanes(engine, plan) || try_skinny(engine, plan)))
        use_tiles(engine, plan);

    sm_axes_sort(&plan->gemm.batch, SM_RESULT);
    sm_axes_sort(&plan->gemm.rows, SM_LEFT);
    sm_axes_merge(&plan->gemm.batch);
    sm_axes_merge(&plan->gemm.rows);
    sm_axes_merge(&plan->gemm.columns);
    sm_axes_merge(&plan->gemm.depth);
    plan->transpose_sums = plan->method == SM_BY_TILES &&
                           sm_axes_run(&plan->gemm.rows, SM_RESULT) >= engine->micro->lanes &&
                           sm_axes_run(&plan->gemm.columns, SM_RESULT) == 1;
    choose_fetches(engine, plan);
    size_blocks(engine, plan);
    share_out(engine, plan);
    assert(fits_scratch(engine, plan));
}
