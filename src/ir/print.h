/* A graph as text, for people. */
#ifndef SM_IR_PRINT_H
#define SM_IR_PRINT_H

#include <stdio.h>

#include "ir/graph.h"

/* One line for each node. `note`, which may be NULL, writes what else is known of a value. */
void sm_graph_print(FILE *stream, const sm_graph *graph,
                    void (*note)(FILE *stream, const sm_value *value, const void *context),
                    const void *context);

/* The same for a plan's graph, with each value's placement and the shape of its largest tile. */
void sm_graph_print_tiles(FILE *stream, const sm_graph *graph);

#endif
