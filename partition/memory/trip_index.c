/* Evaluates integer arithmetic on a loop's counters. A value is linear in the trip, so whatever
 * holds of it on the first and the last trip holds on all. */
#include "partition/memory/trip_index.h"

#include <math.h>

#include "base/scalar.h"
#include "sharding/placement.h"

enum { MAX_VISITS = 256 }; /* this keeps the search short */

typedef struct {
    const sm_region *body;
    int64_t last_trip;
    int visits;
    /* While the step of a state is sought: that state, which then counts as the trip's number. */
    const sm_value *counter;
} evaluator;

static bool evaluate(evaluator *e, const sm_value *value, const sm_node *fusion,
                     sm_trip_index *out);

/* Gives the index if no trip's value wraps around in its type. */
static bool checked(const evaluator *e, sm_type type, double first, double step, sm_trip_index *out)
{
    const double ends[] = {first, first + step * (double)e->last_trip};
    for (int i = 0; i < SM_COUNT(ends); i++) {
        char element[SM_MAX_ELEMENT_SIZE];
        if (fabs(ends[i]) > 0x1p50 || fabs(step) > 0x1p50)
            return false;
        sm_scalar_set_integer(type, element, (int64_t)ends[i]);
        if (!e->counter && sm_scalar_index(type, element) != (int64_t)ends[i])
            return false;
    }
    *out = (sm_trip_index){(int64_t)first, (int64_t)step};
    return true;
}

/* A counter starts from a constant, and the body adds a constant to it. */
static bool evaluate_state(evaluator *e, const sm_value *state, sm_trip_index *out)
{
    if (e->counter) {
        *out = (sm_trip_index){0, 1};
        return state == e->counter;
    }
    sm_trip_index initial, next;
    if (!evaluate(e, e->body->owner->operands[state->index], NULL, &initial))
        return false;
    e->counter = state;
    const bool counts = evaluate(e, e->body->results.at[state->index], NULL, &next);
    e->counter = NULL;
    return counts && next.step == 1 &&
           checked(e, state->shape.type, (double)initial.first, (double)next.first, out);
}

/* Whether x compares with y in the same way on all trips. */
static bool compare(const evaluator *e, const sm_node *node, const sm_trip_index *operands,
                    sm_trip_index *out)
{
    const sm_direction direction = (sm_direction)sm_attr_int(node, SM_ATTR_DIRECTION);
    const int64_t first = operands[0].first - operands[1].first;
    const int64_t last = first + (operands[0].step - operands[1].step) * e->last_trip;
    const bool is_strict = direction == SM_LT || direction == SM_GE;
    const bool below = is_strict ? first < 0 : first <= 0;
    *out = (sm_trip_index){below == (direction == SM_LT || direction == SM_LE), 0};
    return direction != SM_EQ && direction != SM_NE && below == (is_strict ? last < 0 : last <= 0);
}

static bool apply(const evaluator *e, const sm_node *node, const sm_trip_index *operands,
                  sm_trip_index *out)
{
    const sm_type type = node->results[0]->shape.type;
    const double a = (double)operands[0].first, da = (double)operands[0].step;
    const double b = (double)operands[1].first, db = (double)operands[1].step;
    switch (node->op) {
    case SM_OP_COPY:
    case SM_OP_CROP:
        return checked(e, type, a, da, out);
    case SM_OP_CONVERT:
        return !e->counter && checked(e, type, a, da, out);
    case SM_OP_ADD:
        return checked(e, type, a + b, da + db, out);
    case SM_OP_SUBTRACT:
        return checked(e, type, a - b, da - db, out);
    case SM_OP_MULTIPLY:
        return (da == 0 || db == 0) && checked(e, type, a * b, a * db + b * da, out);
    case SM_OP_COMPARE:
        return !e->counter && compare(e, node, operands, out);
    case SM_OP_SELECT:
        *out = operands[operands[0].first ? 1 : 2];
        return !operands[0].step;
    default:
        return false;
    }
}

/* `fusion` is the node whose scalar function holds the value, or NULL. */
static bool evaluate(evaluator *e, const sm_value *value, const sm_node *fusion, sm_trip_index *out)
{
    const sm_node *node = value->node;
    if (++e->visits > MAX_VISITS || value->shape.rank || sm_type_is_inexact(value->shape.type) ||
        (value->placement && value->placement->partial))
        return false;
    if (!node)
        return fusion ? evaluate(e, fusion->operands[value->index], NULL, out)
                      : value->region == e->body && evaluate_state(e, value, out);
    if (node->op == SM_OP_FUSION)
        return !sm_attr_present(node, SM_ATTR_MONOIDS) &&
               evaluate(e, node->regions[0]->results.at[value->index], node, out);
    if (node->op == SM_OP_CONSTANT)
        return node->literal &&
               checked(e, value->shape.type,
                       (double)sm_scalar_index(value->shape.type, node->literal), 0, out);
    sm_trip_index operands[3] = {0};
    if (node->operand_count > SM_COUNT(operands))
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!evaluate(e, node->operands[i], fusion, &operands[i]))
            return false;
    return apply(e, node, operands, out);
}

bool sm_find_trip_index(const sm_node *loop, const sm_value *scalar, sm_trip_index *out)
{
    evaluator e = {loop->regions[1], sm_attr_int(loop, SM_ATTR_TRIP_COUNT) - 1, 0, NULL};
    return evaluate(&e, scalar, NULL, out);
}
