/* Pairs the tensors of files with the inputs or outputs of a program. */
#ifndef SM_FORMATS_TENSOR_MATCH_H
#define SM_FORMATS_TENSOR_MATCH_H

#include "formats/tensor/tensor.h"
#include "ir/graph.h"

typedef enum { SM_INPUT_SIDE, SM_OUTPUT_SIDE } sm_side;

typedef struct {
    const sm_tensor **tensors; /* one for each port, checked against its shape */
    const char *note;          /* which tensors no port wanted, or NULL */
} sm_tensor_match;

/* arr_K is for port K. Any other tensor is for the port of exactly its name or, failing that, of
 * its name as base/names.h compares them. Each port must get one tensor, or have a stored one. */
sm_status sm_tensors_match(sm_arena *arena, const sm_graph *graph, sm_side side,
                           const sm_tensors *tensors, sm_tensor_match *out, sm_error *err);

#endif
