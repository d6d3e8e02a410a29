/* The options, dumps and warnings that `plan` and `run` share. */
#ifndef SM_CLI_PLANNING_H
#define SM_CLI_PLANNING_H

#include "cli/options.h"
#include "job/files/overwrite.h"
#include "job/pipeline.h"

/* Rows for a command's table of options. */
sm_option sm_devices_option(sm_planning *planning);
sm_option sm_spec_option(sm_planning *planning);
sm_option sm_auto_option(sm_planning *planning);
sm_option sm_no_auto_option(sm_planning *planning);
sm_option sm_ignore_annotations_option(sm_planning *planning);
sm_option sm_plugin_option(sm_planning *planning);
sm_option sm_fetch_option(sm_planning *planning);
sm_option sm_signature_option(sm_planning *planning);
sm_option sm_entry_option(sm_planning *planning);
sm_option sm_no_overlap_option(sm_planning *planning);
sm_option sm_carry_option(sm_planning *planning);

sm_status sm_planning_check(const sm_planning *planning, sm_error *err);

/* The program, the spec and the plugins. The files within a SavedModel are safe as it is, since no
 * command writes any of their kind. */
sm_source_files sm_planning_sources(sm_arena *arena, const sm_planning *planning);

/* `ranks` is the device count if neither the user nor the program gives one. */
sm_status sm_planning_plan(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                           const sm_plugins *plugins, int ranks, sm_plan **out, sm_error *err);

void sm_planning_warn(const sm_plan *plan);

#endif
