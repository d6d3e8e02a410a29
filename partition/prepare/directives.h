/* What a spec asks of the planner, apart from the annotations on single tensors. */
#ifndef SM_PARTITION_PREPARE_DIRECTIVES_H
#define SM_PARTITION_PREPARE_DIRECTIVES_H

#include "ir/graph.h"

/* A dimension of an input, or of the first result of the first op with a name. It stands for all
 * the dimensions of its class; see partition/dimensions/classes.h. */
typedef struct {
    int input;      /* if `op` is NULL */
    const char *op; /* as in sm_origin.name */
    int dim;
} sm_dimension_name;

/* An axis splits this dimension of the tensors that have it, except those that also have
 * `unless`. */
typedef struct {
    sm_dimension_name dimension, unless;
    bool has_exception;
} sm_dimension_entry;

typedef SM_LIST(sm_dimension_entry) sm_dimension_entries;

/* What a gradient computes again in place of keeping it. These are the numbers of a spec. */
typedef enum { SM_RECOMPUTE_NOTHING, SM_RECOMPUTE_CHEAP, SM_RECOMPUTE_PRODUCTS } sm_recompute_level;

typedef struct sm_directives {
    const sm_mesh *mesh; /* the spec's own, or that of `dimensions`; else NULL */
    /* By axis of the mesh: the dimensions that it splits, in their order of priority. Or NULL. */
    const sm_dimension_entries *dimensions;
    sm_recompute_level recompute;
    bool fixes_recompute;               /* a spec gives the level, so a search keeps it */
    sm_bytes text;                      /* of the first spec that was applied */
    const char *found_spec, *found_for; /* by a search, and the machine's name; or NULL */
} sm_directives;

#endif
