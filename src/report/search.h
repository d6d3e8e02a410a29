/* What a search has chosen for a program. */
#ifndef SM_REPORT_SEARCH_H
#define SM_REPORT_SEARCH_H

#include <jansson.h>
#include <stdio.h>

#include "ir/graph.h"

/* Prints nothing if there was no search. */
void sm_search_report_text(FILE *stream, const sm_graph *graph);

/* Gives NULL if there was no search. */
json_t *sm_search_report_json(sm_arena *arena, const sm_graph *graph);

#endif
