/* Removes pairs of manual boundaries that undo each other. */
#include "partition/blockwise/boundaries.h"

#include <string.h>

#include "partition/blockwise/scores.h"

typedef struct {
    int *use_counts; /* by value id */
    bool any_size;
} bypasser;

static sm_value *relabelled(const sm_value *value)
{
    return value && value->node && value->node->op == SM_OP_RELABEL ? value->node->operands[0]
                                                                    : NULL;
}

/* The original may be the same for all instances, as a mask is. Only elementwise ops take that in
 * place of a value that may vary. */
static bool can_stand_in(const sm_value *original, const sm_value *value, const sm_node *user)
{
    const sm_placement *a = original->placement, *b = value->placement;
    return sm_shape_equal(&original->shape, &value->shape) &&
           (a == b || (sm_op_describe(user->op)->elementwise && !a->manual && !a->partial &&
                       !b->partial && a->holders == b->holders &&
                       !memcmp(a->dim, b->dim, (size_t)a->rank * sizeof(sm_split *))));
}

static void bypass_operands(const bypasser *b, sm_node *node)
{
    const bool takes_scores = sm_op_describe(node->op)->elementwise || node->op == SM_OP_DOT ||
                              node->op == SM_OP_REDUCE || sm_keeps_dimensions(node);
    for (int i = 0; i < node->operand_count; i++) {
        sm_value *operand = node->operands[i], *original = relabelled(relabelled(operand));
        if (takes_scores && original && can_stand_in(original, operand, node) &&
            (b->any_size || sm_scores_are_large(INT64_MAX, operand->placement->largest)))
            node->operands[i] = original;
        b->use_counts[node->operands[i]->id]++;
    }
}

/* Walks backwards, so that all of a value's uses are counted before its node is met. */
static void bypass_in_region(const bypasser *b, sm_region *region)
{
    for (int i = 0; i < region->results.count; i++)
        b->use_counts[region->results.at[i]->id]++;
    int first = region->nodes.count;
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        sm_node *node = region->nodes.at[n];
        if (node->op == SM_OP_RELABEL && !b->use_counts[node->results[0]->id])
            continue;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            bypass_in_region(b, node->regions[r]);
        bypass_operands(b, node);
        region->nodes.at[--first] = node;
    }
    region->nodes.count -= first;
    for (int n = 0; n < region->nodes.count; n++)
        region->nodes.at[n] = region->nodes.at[first + n];
}

void sm_bypass_boundaries(sm_arena *temporary, sm_graph *plan, bool any_size)
{
    bypass_in_region(&(bypasser){SM_NEW(temporary, int, plan->value_count), any_size}, plan->body);
}
