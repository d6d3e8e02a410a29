/* From a program's file to its plan: the part that `plan` and `run` share. */
#ifndef SM_CLI_PLANNING_H
#define SM_CLI_PLANNING_H

#include "cli/options.h"
#include "exec/host/plugins.h"
#include "formats/tensor/tensor.h"

typedef struct {
    const char *program;
    const char *spec; /* or NULL */
    const char *dump; /* a folder, or NULL */
    int devices;      /* or 0 */
    sm_words plugins;
    sm_words fetches, shapes; /* of a TensorFlow graph; a shape is NAME=2,3 */
    const char *signature;
} sm_planning;

/* Rows for a command's table of options. */
sm_option sm_devices_option(sm_planning *planning);
sm_option sm_spec_option(sm_planning *planning);
sm_option sm_plugin_option(sm_planning *planning);
sm_option sm_fetch_option(sm_planning *planning);
sm_option sm_signature_option(sm_planning *planning);

sm_status sm_planning_load_plugins(sm_arena *arena, const sm_planning *planning, sm_plugins *out,
                                   sm_error *err);

/* Reads the program, and applies the spec to it. `inputs` settle the shapes that it leaves open. */
sm_status sm_planning_read(sm_arena *arena, const sm_planning *planning, sm_tensors inputs,
                           sm_graph **out, sm_error *err);

/* `ranks` is the device count if neither the user nor the program gives one. */
sm_status sm_planning_plan(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                           const sm_plugins *plugins, int ranks, sm_plan **out, sm_error *err);

void sm_planning_warn(const sm_plan *plan);

#endif
