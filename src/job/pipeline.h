/* From a program's file to a plan: what the command and the C API do alike. */
#ifndef SM_JOB_PIPELINE_H
#define SM_JOB_PIPELINE_H

#include "base/text/words.h"
#include "exec/host/plugins.h"
#include "formats/tensor/tensor.h"

/* What the user said of a program. An absent text is NULL. */
typedef struct {
    const char *program; /* its path, or only its name if there is `content` */
    sm_bytes content;
    const char *spec, *spec_text;
    const char *dump; /* a folder, for the command */
    sm_words carries; /* each is OUT=IN */
    int devices;      /* or 0 */
    sm_words plugins;
    sm_words fetches, shapes; /* of a TensorFlow graph; a shape is NAME=2,3 */
    const char *signature;
    const char *entry;
    bool carries_variables; /* as in sm_read_options */
    bool no_overlap;
    bool for_handover;                          /* as in sm_plan_options */
    bool search, no_search, ignore_annotations; /* see job/search.h */
    double max_memory;                          /* of a device, for the search; if above 0 */
} sm_planning;

sm_status sm_planning_load_plugins(sm_arena *arena, const sm_planning *planning, sm_plugins *out,
                                   sm_error *err);

/* Reads the program, and applies the spec to it. `inputs` settle the shapes that it leaves open. */
sm_status sm_planning_read(sm_arena *arena, const sm_planning *planning, sm_tensors inputs,
                           sm_graph **out, sm_error *err);

sm_status sm_planning_apply_spec(const sm_planning *planning, sm_graph *program, sm_error *err);

/* `ranks` is the device count if neither the user nor the program gives one. */
sm_plan_options sm_planning_options(const sm_planning *planning, const sm_plugins *plugins,
                                    int ranks);

#endif
