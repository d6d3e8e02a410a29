/* Follows ranges through a BLOCKWISE node's values, for the kernel and for the time model. */
#include "partition/blockwise/hiding.h"

#include <string.h>

#include "base/scalar.h"

/* A guess takes the values of rows to be 1, and products to be within this. It is generous, since a
 * bias that only just outweighs the products would make proofs fail. */
enum { TYPICAL_PRODUCT = 4096 };

static sm_range range_of(const sm_hiding_test *t, int v);

static sm_range elementwise_range(const sm_hiding_test *t, const sm_block_value *value)
{
    const int *inputs = value->inputs;
    if (value->node->op == SM_OP_SELECT) {
        const sm_range which = range_of(t, inputs[0]);
        return which.low == which.high
                   ? range_of(t, inputs[which.low > 0 ? 1 : 2])
                   : sm_range_union(range_of(t, inputs[1]), range_of(t, inputs[2]));
    }
    if (!sm_range_follows_operands(value->node->op))
        return sm_range_of_type(value->type);
    sm_range operands[3];
    for (int i = 0; i < value->input_count; i++)
        operands[i] = range_of(t, inputs[i]);
    return sm_range_apply(value->node, t->op->values.at[inputs[0]].type, value->type, operands);
}

static sm_range find_range(const sm_hiding_test *t, int v)
{
    const sm_block_value *value = &t->op->values.at[v];
    if (value->kind == SM_BLOCK_CONSTANT)
        return value->range;
    if (t->guesses && value->per_row)
        return (sm_range){1, 1};
    if (t->guesses && value->kind == SM_BLOCK_PRODUCT)
        return (sm_range){-TYPICAL_PRODUCT, TYPICAL_PRODUCT};
    if (value->kind == SM_BLOCK_ELEMENTWISE && (!value->per_row || value->buffer == SM_NO_BUFFER))
        return elementwise_range(t, value);
    return t->read(t->context, v);
}

static sm_range range_of(const sm_hiding_test *t, int v)
{
    if (!t->ranges[v].known)
        t->ranges[v] = (sm_known_range){find_range(t, v), true};
    return t->ranges[v].range;
}

static bool leaves_reduction(const sm_hiding_test *t, int v)
{
    const sm_block_value *value = &t->op->values.at[v];
    const sm_range taken = range_of(t, value->inputs[0]);
    if (value->monoid == SM_SUM)
        return sm_range_is_zero(taken);
    return value->monoid == SM_MAX ? taken.high <= range_of(t, v).low
                                   : taken.low >= range_of(t, v).high;
}

bool sm_hides_scores(const sm_hiding_test *test)
{
    const sm_blockwise *op = test->op;
    memset(test->ranges, 0, (size_t)op->values.count * sizeof *test->ranges);
    for (int v = 0; v < op->values.count; v++)
        if (op->values.at[v].kind == SM_BLOCK_REDUCTION && !leaves_reduction(test, v))
            return false;
    for (const sm_block_result *r = op->results.at; r < op->results.at + op->results.count; r++)
        if (!op->values.at[r->value].per_row && !sm_range_is_zero(range_of(test, r->value)))
            return false;
    return true;
}

/* The estimate */

typedef struct {
    const sm_blockwise *op;
    sm_span span[SM_FIRST_BATCH_LOOP];
} sample;

/* Takes the corners of a constant's part to stand for all of it, at the first batch index. */
static sm_range corner_range(const sample *s, const sm_labelled *x)
{
    const sm_shape *shape = &x->value->shape;
    sm_range range = {INFINITY, -INFINITY};
    for (int corner = 0; corner <= SM_ROWS_AND_COLUMNS; corner++) {
        int64_t index = 0;
        for (int d = 0; d < shape->rank; d++) {
            const sm_label_set loop = sm_label_bit(x->label[d]) & SM_ROWS_AND_COLUMNS;
            const sm_span span = loop ? s->span[x->label[d]] : (sm_span){0, 1};
            index = index * shape->dim[d] +
                    sm_clamp(loop & (sm_label_set)corner ? span.stop - 1 : span.start, 0,
                             shape->dim[d] - 1);
        }
        const double element = sm_scalar_real(shape->type, (const char *)x->value->node->literal +
                                                               index * sm_type_size(shape->type));
        range = (sm_range){fmin(range.low, element), fmax(range.high, element)};
    }
    return range;
}

static sm_range assume_range(const void *context, int v)
{
    const sample *s = context;
    const sm_block_value *value = &s->op->values.at[v];
    const sm_labelled *x = &s->op->tensors.at[value->inputs[0]];
    if (x->value->node && x->value->node->op == SM_OP_CONSTANT && x->value->node->literal)
        return corner_range(s, x);
    if (x->value->node && x->value->node->op == SM_OP_IOTA) {
        const int loop = x->label[sm_attr_int(x->value->node, SM_ATTR_DIMENSION)];
        if (sm_label_bit(loop) & SM_ROWS_AND_COLUMNS)
            return (sm_range){(double)s->span[loop].start, (double)s->span[loop].stop - 1};
    }
    return sm_type_is_inexact(value->type) ? (sm_range){1, 1} : sm_range_of_type(value->type);
}

static const sm_split *split_of_loop(const sm_blockwise *op, int loop)
{
    const sm_block_value *product = sm_first_block_product(op);
    const sm_labelled *x = &op->tensors.at[product->inputs[loop]];
    return x->value->placement->dim[sm_labelled_dimension(x, loop)];
}

/* Tests a few blocks of the last rows, which see most under a causal mask, by bisection. */
double sm_estimate_visible_share(sm_arena *temporary, const sm_blockwise *op)
{
    enum { SAMPLES = 8 };
    const int64_t rows = op->longest[SM_ROW_LOOP], columns = op->longest[SM_COLUMN_LOOP];
    const int64_t first = split_of_loop(op, SM_ROW_LOOP)->extent - rows;
    const int64_t blocks = sm_ceil_div(rows, op->grain), units = sm_ceil_div(columns, op->grain);
    const int64_t samples = sm_min(blocks, SAMPLES);
    sample s = {.op = op};
    const sm_hiding_test test = {op, assume_range, &s, true,
                                 SM_NEW(temporary, sm_known_range, op->values.count)};
    int64_t visible = 0;
    for (int64_t i = 0; i < samples; i++) {
        const int64_t top = first + (2 * i + 1) * blocks / (2 * samples) * op->grain;
        s.span[SM_ROW_LOOP] = (sm_span){top, top + op->grain};
        int64_t hidden[2] = {0, 0}; /* at the start and at the end */
        for (int end = 0; end < 2; end++)
            for (int64_t step = (int64_t)1 << ilogb((double)units); step; step /= 2) {
                const int64_t start = end ? units - hidden[1] - step : hidden[0];
                s.span[SM_COLUMN_LOOP] = (sm_span){start * op->grain, (start + step) * op->grain};
                hidden[end] +=
                    hidden[0] + hidden[1] + step < units && sm_hides_scores(&test) ? step : 0;
            }
        visible += units - hidden[0] - hidden[1];
    }
    return (double)visible / (double)(samples * units);
}
