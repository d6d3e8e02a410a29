/* Groups a BLOCKWISE node's values into fusions, and gives them buffers.
 *
 * A value's level counts the row reductions that must end before it. Each level has a fusion over
 * the rows and then one over the block. A value is computed at the last level that suits its
 * users, so that few values are stored between levels. */
#include "partition/blockwise/draft.h"

#include <limits.h>

typedef struct {
    sm_arena *temporary;
    const sm_emitter *holder;
    sm_blockwise *op;
    int *level;
    bool *stored;
} arranger;

/* Gives the highest level. */
static int find_levels(const arranger *a)
{
    const sm_blockwise *op = a->op;
    int *earliest = SM_NEW(a->temporary, int, op->values.count), highest = 0;
    for (int v = 0; v < op->values.count; v++) {
        const sm_block_value *value = &op->values.at[v];
        for (int i = 0; value->kind >= SM_BLOCK_ELEMENTWISE && i < value->input_count; i++) {
            const int input = value->inputs[i];
            earliest[v] = (int)sm_max(
                earliest[v], earliest[input] + (op->values.at[input].kind == SM_BLOCK_REDUCTION));
        }
        highest = (int)sm_max(highest, earliest[v]);
        a->level[v] = value->kind == SM_BLOCK_REDUCTION ? earliest[v] : INT_MAX;
    }
    for (int i = 0; i < op->results.count; i++) {
        const int v = op->results.at[i].value;
        a->level[v] = earliest[v];
        a->stored[v] = true;
    }
    for (int v = op->values.count - 1; v >= 0; v--) {
        const sm_block_value *value = &op->values.at[v];
        for (int i = 0; value->kind >= SM_BLOCK_ELEMENTWISE && i < value->input_count; i++)
            a->level[value->inputs[i]] = (int)sm_min(a->level[value->inputs[i]], a->level[v]);
    }
    return highest;
}

/* Fusions */

typedef struct {
    int level;
    bool per_row;
    sm_block_step step;
    sm_region *function;
    sm_value **scalars; /* by block value */
} fusion;

static bool computes(const arranger *a, const fusion *f, int v)
{
    const sm_block_value *value = &a->op->values.at[v];
    if (value->kind == SM_BLOCK_REDUCTION)
        return a->level[v] == f->level && !f->per_row;
    return value->kind == SM_BLOCK_ELEMENTWISE && a->level[v] == f->level &&
           value->per_row == f->per_row;
}

/* For a reduction that the fusion computes, this gives the element that it takes. */
static sm_value *scalar_of(const arranger *a, fusion *f, int v)
{
    const sm_block_value *value = &a->op->values.at[v];
    const sm_shape shape = {.type = value->type};
    sm_graph *graph = a->holder->graph;
    if (f->scalars[v])
        return f->scalars[v];
    if (value->kind != SM_BLOCK_CONSTANT && !value->repeated && !computes(a, f, v)) {
        a->stored[v] = value->kind != SM_BLOCK_OPERAND;
        SM_PUSH(graph->arena, f->step.operands, v);
        return f->scalars[v] = sm_region_add_parameter(graph, f->function, &shape);
    }
    sm_value *operands[3] = {0};
    for (int i = 0; i < value->input_count; i++)
        operands[i] = scalar_of(a, f, value->inputs[i]);
    if (value->kind == SM_BLOCK_REDUCTION)
        return operands[0];
    sm_node model = *value->node;
    model.operands = operands;
    return f->scalars[v] = sm_region_append(graph, f->function, &model, &shape)->results[0];
}

static sm_shape block_shape(const arranger *a, int v, bool per_row)
{
    const sm_blockwise *op = a->op;
    return (sm_shape){
        op->values.at[v].type, per_row ? 1 : 2, {op->height, op->longest[SM_COLUMN_LOOP]}};
}

static const sm_node *append_fusion(const arranger *a, fusion *f)
{
    const sm_emitter *e = a->holder;
    const sm_block_values *operands = &f->step.operands, *results = &f->step.results;
    sm_value **values = SM_NEW(a->temporary, sm_value *, operands->count);
    for (int i = 0; i < operands->count; i++) {
        const sm_shape shape = block_shape(a, operands->at[i], f->per_row);
        values[i] = sm_region_add_parameter(e->graph, e->region, &shape);
    }
    sm_shape *shapes = SM_NEW(a->temporary, sm_shape, results->count);
    int64_t *monoids = SM_NEW(a->temporary, int64_t, results->count);
    bool reduces = false;
    for (int i = 0; i < results->count; i++) {
        const sm_block_value *value = &a->op->values.at[results->at[i]];
        shapes[i] = block_shape(a, results->at[i], value->per_row);
        monoids[i] = value->monoid;
        reduces |= value->monoid != SM_NO_MONOID;
    }
    const sm_attr attrs[] = {{SM_ATTR_DIMENSIONS, SM_INTS(SM_COLUMN_LOOP)},
                             {SM_ATTR_MONOIDS, {monoids, results->count}}};
    const sm_node model = {.op = SM_OP_FUSION,
                           .origin = e->origin,
                           .operands = values,
                           .operand_count = operands->count,
                           .result_count = results->count,
                           .regions = &f->function,
                           .region_count = 1,
                           .attrs = attrs,
                           .attr_count = reduces ? SM_COUNT(attrs) : 0};
    return sm_region_append(e->graph, e->region, &model, shapes);
}

/* Makes the fusion that stores what later steps read. Its `fusion` is NULL if that is nothing. */
static sm_block_step make_fusion(const arranger *a, int level, bool per_row)
{
    sm_graph *graph = a->holder->graph;
    fusion f = {.level = level,
                .per_row = per_row,
                .function = sm_region_create(graph),
                .scalars = SM_NEW(a->temporary, sm_value *, a->op->values.count)};
    for (int v = 0; v < a->op->values.count; v++)
        if (a->stored[v] && computes(a, &f, v)) {
            sm_region_add_result(graph, f.function, scalar_of(a, &f, v));
            SM_PUSH(graph->arena, f.step.results, v);
        }
    f.step.fusion = f.step.results.count ? append_fusion(a, &f) : NULL;
    return f.step;
}

static void add_products(const arranger *a, int level)
{
    sm_arena *arena = a->holder->graph->arena;
    for (int v = 0; v < a->op->values.count; v++) {
        if (a->op->values.at[v].kind != SM_BLOCK_PRODUCT || a->level[v] != level)
            continue;
        sm_block_step step = {0};
        SM_PUSH(arena, step.results, v);
        SM_PUSH(arena, a->op->steps, step);
    }
}

/* Buffers */

/* A buffer that no value needs after step `now`. A fusion may write over its own operands. */
static int take_buffer(const arranger *a, const sm_block_value *value, int *busy_until, int now)
{
    sm_blockwise *op = a->op;
    const sm_block_buffer wanted = {sm_type_size(value->type), value->per_row};
    for (int i = 0; !value->per_row && i < op->buffers.count; i++)
        if (busy_until[i] <= now && op->buffers.at[i].element_size == wanted.element_size)
            return i;
    SM_PUSH(a->holder->graph->arena, op->buffers, wanted);
    return op->buffers.count - 1;
}

static void assign_buffers(const arranger *a)
{
    sm_blockwise *op = a->op;
    int *last_read = SM_NEW(a->temporary, int, op->values.count);
    int *busy_until = SM_NEW(a->temporary, int, op->values.count);
    for (int s = 0; s < op->steps.count; s++)
        for (int i = 0; i < op->steps.at[s].operands.count; i++)
            last_read[op->steps.at[s].operands.at[i]] = s;
    for (int i = 0; i < op->results.count; i++)
        last_read[op->results.at[i].value] = INT_MAX;
    for (int s = 0; s < op->steps.count; s++)
        for (int i = 0; i < op->steps.at[s].results.count; i++) {
            const int v = op->steps.at[s].results.at[i];
            sm_block_value *value = &op->values.at[v];
            value->buffer = take_buffer(a, value, busy_until, s);
            /* The values of rows are kept, to check what was skipped. */
            busy_until[value->buffer] = value->per_row ? INT_MAX : last_read[v];
        }
}

void sm_arrange_block_steps(sm_arena *temporary, const sm_emitter *holder, sm_blockwise *op)
{
    const arranger a = {temporary, holder, op, SM_NEW(temporary, int, op->values.count),
                        SM_NEW(temporary, bool, op->values.count)};
    const int count = 2 * (find_levels(&a) + 1);
    sm_block_step *fusions = SM_NEW(temporary, sm_block_step, count);
    for (int i = count - 1; i >= 0; i--)
        fusions[i] = make_fusion(&a, i / 2, i % 2 == 0);
    for (int i = 0; i < count; i++) {
        if (i % 2)
            add_products(&a, i / 2);
        if (fusions[i].fusion)
            SM_PUSH(holder->graph->arena, op->steps, fusions[i]);
    }
    assign_buffers(&a);
}
