/* Finds a sharding for what a program's annotations leave open. docs/dev/search.md tells how. */
#ifndef SM_PARTITION_SEARCH_SEARCH_H
#define SM_PARTITION_SEARCH_SEARCH_H

#include "partition/cost/machine.h"

/* Gives the spec, as JSON, with the least modelled step time within the machine's memory. If none
 * fits, it gives the one with the least memory. The result depends on the arguments alone. */
sm_status sm_search_sharding(sm_arena *arena, const sm_graph *program,
                             const sm_plan_options *options, const sm_machine *machine,
                             const char **spec, sm_error *err);

#endif
