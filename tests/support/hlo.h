/* Reading programs in tests. Errors go to fixture_error. */
#ifndef SM_TESTS_SUPPORT_HLO_H
#define SM_TESTS_SUPPORT_HLO_H

#include "tests/support/fixture.h"

#include "formats/program.h"

/* Messages call the program "f". hlo_graph also verifies it, and fails the test on an error. */
sm_status hlo_try(sm_arena *arena, const char *text);
sm_graph *hlo_graph(sm_arena *arena, const char *text);

/* What sm_graph_print writes. */
char *hlo_listing(sm_arena *arena, const sm_graph *graph);

#endif
