/* Counts the patches behind each value in a forward walk. */
#include "partition/schedule/assemble.h"

#include "partition/memory/storage.h"

enum { MOST_PATCHES = 1024, FEWEST_ELEMENTS_PER_PATCH = 256 };

typedef struct {
    sm_arena *arena;
    sm_devices *devices;
    sm_graph *plan;
    const sm_uses *uses;
    int64_t *patches; /* by value id: about how many it would have, or 0 for one */
    bool any_size;
} assembler;

static bool joins(const sm_node *node)
{
    return node->op == SM_OP_CONCATENATE || node->op == SM_OP_PAD;
}

/* Whether some user would need the value as one view. */
static bool must_be_stored(const assembler *a, const sm_value *value)
{
    const sm_uses *uses = &a->uses[value->id];
    for (int u = 0; u < uses->count; u++) {
        const sm_node *user = uses->at[u].node;
        if (user && sm_passes_patches(user) ? must_be_stored(a, user->results[0])
                                            : !user || !(joins(user) || user->op == SM_OP_REDUCE ||
                                                         sm_op_describe(user->op)->elementwise))
            return true;
    }
    return false;
}

/* Gives whether an operand is itself in patches. */
static bool count_patches(const assembler *a, const sm_node *node)
{
    int64_t count = node->op == SM_OP_PAD ? 2 * node->results[0]->shape.rank : 0;
    bool nested = false;
    for (int i = 0; i < node->operand_count; i++) {
        count += sm_max(a->patches[node->operands[i]->id], 1);
        nested |= sm_may_be_patches(a->devices, node->operands[i]);
    }
    a->patches[node->results[0]->id] = sm_min(count, MOST_PATCHES);
    return nested;
}

/* The node keeps its result, so that its users need no change, and a copy of it does the
 * joining. */
static void split_off(const assembler *a, sm_node *node)
{
    sm_value *joined =
        sm_region_append(a->plan, node->parent, node, &node->results[0]->shape)->results[0];
    joined->placement = node->results[0]->placement;
    node->op = SM_OP_CONVERT;
    node->operands[0] = joined;
    node->operand_count = 1;
    node->attr_count = 0;
    a->patches[node->results[0]->id] = 0;
}

static void assemble_in_region(const assembler *a, sm_region *region)
{
    const int count = region->nodes.count;
    sm_node **nodes = SM_COPY(a->arena, region->nodes.at, count);
    region->nodes.count = 0;
    for (int n = 0; n < count; n++) {
        sm_node *node = nodes[n];
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            assemble_in_region(a, node->regions[r]);
        if ((joins(node) || sm_passes_patches(node)) && count_patches(a, node) && joins(node)) {
            const sm_value *result = node->results[0];
            const int64_t patches = a->patches[result->id];
            if (patches < MOST_PATCHES && sm_may_be_patches(a->devices, result) &&
                (a->any_size ||
                 result->placement->largest >= FEWEST_ELEMENTS_PER_PATCH * patches) &&
                must_be_stored(a, result))
                split_off(a, node);
        }
        SM_PUSH(a->plan->arena, region->nodes, node);
    }
}

void sm_assemble_patches(sm_devices *devices, sm_graph *plan, bool any_size)
{
    sm_arena *arena = sm_arena_child(plan->arena);
    const assembler a = {arena,
                         devices,
                         plan,
                         sm_find_uses(arena, plan),
                         SM_NEW(arena, int64_t, plan->value_count),
                         any_size};
    assemble_in_region(&a, plan->body);
    sm_arena_destroy(arena);
}
