/* What a spec asks of the planner, apart from the annotations on single tensors. */
#ifndef SM_PARTITION_PREPARE_DIRECTIVES_H
#define SM_PARTITION_PREPARE_DIRECTIVES_H

#include "ir/graph.h"

/* A dimension of an input, or of the first result of each op with a name. It stands for all the
 * dimensions of its class; see partition/dimensions/classes.h. */
typedef struct {
    int input;      /* if `op` is NULL */
    const char *op; /* as in sm_origin.name */
    int dim;
} sm_dimension_name;

typedef SM_LIST(sm_dimension_name) sm_dimension_names;

typedef struct sm_directives {
    const sm_mesh *mesh; /* the spec's own, or that of `dimensions`; else NULL */
    /* By axis of the mesh: the dimensions that it splits, in their order of priority. Or NULL. */
    const sm_dimension_names *dimensions;
    sm_bytes text;                      /* of the first spec that was applied */
    const char *found_spec, *found_for; /* by a search, and the machine's name; or NULL */
} sm_directives;

#endif
