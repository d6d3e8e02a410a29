/* Reports the spec that a search has found. */
#include "report/search.h"

#include <string.h>

#include "partition/prepare/directives.h"
#include "report/json_output.h"
#include "report/table.h"

void sm_search_report_text(FILE *stream, const sm_graph *graph)
{
    const sm_directives *directives = graph->directives;
    if (directives && directives->found_spec)
        sm_print_line(stream, "Sharding chosen for %s: %s", directives->found_for,
                      strcmp(directives->found_spec, "{}") ? directives->found_spec
                                                           : "what the annotations give");
}

json_t *sm_search_report_json(sm_arena *arena, const sm_graph *graph)
{
    const sm_directives *directives = graph->directives;
    if (!directives || !directives->found_spec)
        return NULL;
    return json_pack("{so so}", "machine", sm_json_string(arena, directives->found_for), "spec",
                     json_loads(directives->found_spec, 0, NULL));
}
