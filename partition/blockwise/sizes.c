/* A tall block packs the keys and values, and adds to their gradients, less often. A low one skips
 * more of a triangle, stays in cache, and gives more threads work. */
#include "partition/blockwise/sizes.h"

#include "partition/blockwise/hiding.h"

enum {
    TALLEST = 256,
    MOST_SCORES = 1 << 18,    /* in a block that is taller than a grain */
    LONGEST_FULL_ROW = 15000, /* beyond which a block is half a grain high */
    ENOUGH_BLOCKS = 16,
    HEIGHTS_IN_TRIANGLE = 8, /* visible columns for each row of a block */
    LONG_ROW = 1024          /* from which memory counts for more than a repeated product */
};

static void list_products(sm_arena *arena, sm_blockwise *op)
{
    for (const sm_block_value *v = op->values.at; v < op->values.at + op->values.count; v++)
        if (v->kind == SM_BLOCK_PRODUCT)
            SM_PUSH(arena, op->products,
                    (sm_block_cost){v->node,
                                    sm_block_depth(&op->tensors.at[v->inputs[0]], op->loop_count)});
    for (const sm_block_result *r = op->results.at; r < op->results.at + op->results.count; r++)
        if (r->dot)
            SM_PUSH(arena, op->products,
                    (sm_block_cost){r->dot,
                                    sm_block_depth(&op->tensors.at[r->operand], op->loop_count)});
}

/* Whether rows may see different columns. */
static bool has_matrix_mask(const sm_blockwise *op)
{
    for (const sm_block_value *v = op->values.at; v < op->values.at + op->values.count; v++)
        if (v->repeated ||
            (v->kind == SM_BLOCK_OPERAND && sm_has_rows_and_columns(&op->tensors.at[v->inputs[0]])))
            return true;
    return false;
}

static int choose_height(const sm_blockwise *op)
{
    const int64_t rows = op->longest[SM_ROW_LOOP], columns = op->longest[SM_COLUMN_LOOP];
    if (columns > LONGEST_FULL_ROW)
        return op->grain / 2;
    const double lines = (double)rows * sm_blockwise_extent(op, SM_FIRST_BATCH_LOOP);
    double most = fmin(fmin(TALLEST, (double)MOST_SCORES / (double)columns), lines / ENOUGH_BLOCKS);
    if (has_matrix_mask(op))
        most = fmin(most, op->visible_share * (double)columns / HEIGHTS_IN_TRIANGLE);
    return (int)sm_max((int64_t)most / op->grain, 1) * op->grain;
}

void sm_size_blocks(const sm_block_draft *draft)
{
    sm_blockwise *op = draft->op;
    list_products(draft->blocker->plan->arena, op);
    op->visible_share = sm_estimate_visible_share(draft->blocker->arena, op);
    op->height = draft->blocker->side ? draft->blocker->side : choose_height(op);
}

/* The gradient has seven products in place of six, which short rows must make up for by
 * skipping. */
bool sm_repeating_pays(const sm_block_draft *draft)
{
    return draft->blocker->side || draft->op->longest[SM_COLUMN_LOOP] >= LONG_ROW ||
           draft->op->visible_share <= 0.7;
}
