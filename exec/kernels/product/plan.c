/* Chooses how to do a product: the method, and the roles and order of its axes. */
#include <assert.h>

#include "exec/kernels/product/gemm.h"

enum {
    TINY_PRODUCT = 16,       /* multiplications, up to which vectors go across the batch */
    SMALL_PRODUCT = 1 << 15, /* and up to which register blocks do not repay setting them up */
    LONG_RUN = 8, /* adjacent elements, from which register blocks read the left matrix in place */
    SET_PERIOD = 4096,  /* bytes between addresses that share a set of the first cache */
    UNIT_WORK = 1 << 12 /* multiplications in the time that it takes to set up a matrix unit */
};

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

/* Chooses SM_BY_LANES for depthwise convolutions and tiny products. The right matrix is the larger
 * on entry. */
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

/* Chooses SM_BY_ROWS or SM_BY_COLUMNS for a thin product. The right matrix is the larger on
 * entry. */
static bool try_skinny(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    sm_gemm *gemm = &plan->gemm;
    const sm_micro *micro = engine->micro;
    sm_type type = side_type(engine, plan, SM_RIGHT);
    if (plan->rows > SM_THIN_LINES ||
        !(sm_micro_reads(micro, type) || (type == SM_F16 && micro->streams_f16)))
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

/* Rough cycles for register blocks whose vectors run along `columns`, the free axes of `packed`. */
static double register_blocks_cost(const sm_gemm_engine *engine, const sm_gemm_plan *plan,
                                   const sm_gemm_axes *rows, const sm_gemm_axes *columns,
                                   sm_side packed)
{
    const sm_micro *micro = engine->micro;
    const sm_gemm *gemm = &plan->gemm;
    sm_side other = packed == SM_LEFT ? SM_RIGHT : SM_LEFT;
    int64_t width = sm_axes_size(columns), other_run = best_depth_run(gemm, other);
    double m = (double)sm_axes_size(rows), n = (double)width, k = (double)plan->depth;

    /* With one vector in a row, a register block waits for its loads and its few sums. */
    double cost = m * k * (double)sm_max(sm_ceil_div(width, micro->lanes), 2) / 2;
    cost +=
        n * k * pack_cost(micro, sm_axes_best_run(columns, packed), best_depth_run(gemm, packed));
    /* One panel reads even short runs in place. Single elements cost as much as packing them. */
    if (other_run < (width > micro->register_columns ? LONG_RUN : 2) ||
        side_type(engine, plan, other) != micro->type) {
        int64_t passes = sm_ceil_div(width, engine->pack_limit / engine->depth_limit);
        cost += m * k * (double)passes * pack_cost(micro, other_run, sm_axes_best_run(rows, other));
    }
    if (sm_axes_best_run(columns, SM_RESULT) < sm_min(width, micro->lanes))
        cost += m * n * 2 * pack_cost(micro, 1, sm_axes_best_run(rows, SM_RESULT));
    return cost;
}

/* Whether the rows of the left matrix compete for the same few sets of the first cache. A wide
 * panel sweeps them out of it wherever they lie. */
static bool rows_collide(const sm_gemm_engine *engine, const sm_gemm *gemm)
{
    int64_t size = sm_type_size(engine->micro->type);
    if (gemm->rows.count == 0 || engine->micro->register_columns * size > SM_LINE_BYTES)
        return false;
    int64_t stride = gemm->rows.at[gemm->rows.count - 1].stride[SM_LEFT];
    return stride != 0 && stride * size % SET_PERIOD == 0;
}

static void use_register_blocks(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    sm_gemm *gemm = &plan->gemm;
    if (register_blocks_cost(engine, plan, &gemm->columns, &gemm->rows, SM_LEFT) <
        register_blocks_cost(engine, plan, &gemm->rows, &gemm->columns, SM_RIGHT))
        swap_operands(plan);
    plan->method = SM_BY_REGISTER_BLOCKS;
    bool right_is_source = engine->has_source && !plan->swapped;
    bool follows_result = !right_is_source && sm_axes_best_run(&gemm->columns, SM_RESULT) > 1;
    sm_axes_sort(&gemm->columns, follows_result ? SM_RESULT : SM_RIGHT);
    sm_axes_sort(&gemm->rows, SM_LEFT);
    bool right_needs_depth = best_depth_run(gemm, SM_LEFT) < LONG_RUN &&
                             best_depth_run(gemm, SM_RIGHT) > best_depth_run(gemm, SM_LEFT);
    sort_depth(gemm,
               (engine->has_source ? right_is_source : right_needs_depth) ? SM_RIGHT : SM_LEFT);
    bool scattered = sm_axes_run(&gemm->depth, SM_LEFT) < sm_min(LONG_RUN, plan->depth);
    plan->pack_left = side_type(engine, plan, SM_LEFT) != engine->micro->type ||
                      (scattered && plan->columns > engine->micro->register_columns) ||
                      (rows_collide(engine, gemm) &&
                       plan->columns >= 8 * (int64_t)engine->micro->register_columns);
    plan->pack_right = true;
}

static bool unit_pays(const sm_unit *unit, const sm_gemm_plan *plan)
{
    if (!unit->multiply || plan->method != SM_BY_REGISTER_BLOCKS)
        return false;
    double work = (double)(plan->rows * plan->columns) * (double)plan->depth;
    double padded = (double)sm_round_up(plan->rows, unit->lines[SM_LEFT]) *
                    (double)sm_round_up(plan->columns, unit->lines[SM_RIGHT]) *
                    (double)sm_round_up(plan->depth, sm_unit_step(unit));
    return padded + UNIT_WORK <= unit->gain * work;
}

/* Chooses SM_BY_SMALL_BLOCKS for a small product. The operands keep the roles that were chosen for
 * register blocks. */
static void try_small_blocks(const sm_gemm_engine *engine, sm_gemm_plan *plan)
{
    if (plan->method != SM_BY_REGISTER_BLOCKS || plan->by_unit || plan->depth == 0 ||
        plan->rows * plan->columns > SMALL_PRODUCT / plan->depth)
        return;
    plan->method = SM_BY_SMALL_BLOCKS;
    plan->pack_left = side_type(engine, plan, SM_LEFT) != engine->micro->type;
    plan->pack_right = side_type(engine, plan, SM_RIGHT) != engine->micro->type ||
                       sm_axes_run(&plan->gemm.columns, SM_RIGHT) < plan->columns;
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
    if (plan->depth == 0 || engine->has_source ||
        !(try_lanes(engine, plan) || try_skinny(engine, plan)))
        use_register_blocks(engine, plan);

    sm_axes_sort(&plan->gemm.batch, SM_RESULT);
    sm_axes_sort(&plan->gemm.rows, SM_LEFT);
    sm_axes_merge(&plan->gemm.batch);
    sm_axes_merge(&plan->gemm.rows);
    sm_axes_merge(&plan->gemm.columns);
    sm_axes_merge(&plan->gemm.depth);
    plan->transpose_sums = plan->method == SM_BY_REGISTER_BLOCKS &&
                           sm_axes_run(&plan->gemm.rows, SM_RESULT) >= engine->micro->lanes &&
                           sm_axes_run(&plan->gemm.columns, SM_RESULT) == 1;
    plan->by_unit = unit_pays(&engine->unit, plan);
    try_small_blocks(engine, plan);
    plan->register_rows =
        plan->by_unit ? engine->unit.lines[SM_LEFT] : engine->micro->register_rows;
    plan->register_columns =
        plan->by_unit ? engine->unit.lines[SM_RIGHT] : engine->micro->register_columns;
    sm_gemm_size_blocks(engine, plan);
}
