/* Recognises gathers and scatters that could reorder the rows of a tensor. */
#ifndef SM_PARTITION_ROUTED_PERMUTATIONS_H
#define SM_PARTITION_ROUTED_PERMUTATIONS_H

#include "ir/graph.h"

/* The table and the windows, each with the dimension that counts its rows. */
typedef struct {
    const sm_value *tensor[2];
    int dim[2];
} sm_permuted_rows;

/* Whether the node is a gather or scatter of whole rows, by one list of indices that is about as
 * long as the table. */
bool sm_find_permuted_rows(const sm_node *node, sm_permuted_rows *out);

#endif
