#include "partition/routed/permutations.h"

/* Fewer rows are gathered more cheaply than they are routed. */
enum { LEAST_ROWS = 64 };

bool sm_find_permuted_rows(const sm_node *node, sm_permuted_rows *out)
{
    bool gathers = node->op == SM_OP_GATHER;
    if (!gathers && (node->op != SM_OP_SCATTER || node->result_count != 1))
        return false;
    const sm_value *table = gathers ? node->operands[0] : node->results[0];
    const sm_value *windows = gathers ? node->results[0] : node->operands[2];
    sm_ints indexed = sm_attr_list(node, SM_ATTR_INDEX_MAP);
    sm_ints window_dims = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    if (indexed.count != 1 || window_dims.count + 1 != windows->shape.rank ||
        !sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), indexed.at[0]))
        return false;
    *out = (sm_permuted_rows){{table, windows}, {(int)indexed.at[0], 0}};
    while (sm_ints_has(window_dims, out->dim[1]))
        out->dim[1]++;
    int64_t rows = table->shape.dim[out->dim[0]], taken = windows->shape.dim[out->dim[1]];
    return rows >= LEAST_ROWS && 2 * taken >= rows && 2 * rows >= taken;
}
