/* Copies of graphs. */
#ifndef SM_IR_CLONE_H
#define SM_IR_CLONE_H

#include "ir/graph.h"

/* A graph whose ports and annotations can be changed without changing the original's. It shares
 * origins, literals and strings with that. */
sm_graph *sm_graph_clone(sm_arena *arena, const sm_graph *graph);

#endif
