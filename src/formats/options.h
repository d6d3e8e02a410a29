/* What a TensorFlow graph leaves to its user: which values are results, and the inputs' shapes. */
#ifndef SM_FORMATS_OPTIONS_H
#define SM_FORMATS_OPTIONS_H

#include "ir/simplify.h"

/* The shape of an input, which is named as in a tensor file. The element type plays no part. */
typedef struct {
    const char *name;
    sm_shape shape;
    bool from_file; /* so it may be one that the program does not want */
} sm_feed;

typedef struct {
    SM_LIST(const char *) fetches; /* node or node:k */
    SM_LIST(sm_feed) feeds;
    const char *signature; /* of a SavedModel; NULL for its default */
    sm_evaluator evaluate; /* computes the shapes that the graph computes */
} sm_read_options;

#endif
