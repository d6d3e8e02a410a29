/* Names for the classes of a program's dimensions, as a spec gives them. */
#ifndef SM_PARTITION_SEARCH_NAMES_H
#define SM_PARTITION_SEARCH_NAMES_H

#include "partition/dimensions/classes.h"
#include "partition/prepare/directives.h"

typedef struct {
    sm_dimension_name dimension;
    const char *text; /* tokens:0, or NULL if no name stands for this class alone */
} sm_class_name;

/* By class. A class is named after its largest input or, if it has none, after an op of `source`,
 * which is the graph that `program` was prepared from. */
sm_class_name *sm_name_classes(sm_arena *arena, const sm_graph *source,
                               const sm_prepared_program *program,
                               const sm_dimension_classes *classes);

#endif
