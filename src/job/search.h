/* When a program's sharding is searched for, and the spec that says what is then in force. */
#ifndef SM_JOB_SEARCH_H
#define SM_JOB_SEARCH_H

#include "job/pipeline.h"
#include "partition/cost/machine.h"

/* What runs are searched for, unless the user names a machine. */
#define SM_DEFAULT_CLUSTER "cpu-cluster"

/* Whether the user asks for a search, or leaves a program on several devices with no annotation and
 * no spec. `ranks` is as for sm_planning_options. */
sm_status sm_search_is_wanted(const sm_planning *planning, const sm_graph *program, int ranks,
                              bool *out, sm_error *err);

/* Searches within the machine's memory, or within the user's limit if there is one. */
sm_status sm_search_run(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                        const sm_plugins *plugins, int ranks, const sm_machine *machine,
                        const char **spec, sm_error *err);

/* Applies what a search for the named machine has found. Only the graph's directives change. */
sm_status sm_search_apply(sm_graph *program, const char *spec, const char *machine, sm_error *err);

/* All three, for a caller that has no other ranks to agree with. */
sm_status sm_search_if_wanted(const sm_planning *planning, sm_graph *program,
                              const sm_plugins *plugins, int ranks, const sm_machine *machine,
                              sm_error *err);

/* A spec that gives the same plan with no search. It holds the user's spec and what a search has
 * found or, if there is neither, the annotations of the program's ports. */
sm_status sm_spec_in_force(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                           const char **text, sm_error *err);

#endif
