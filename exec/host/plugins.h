/* Users' own host ops, from shared libraries. */
#ifndef SM_EXEC_HOST_PLUGINS_H
#define SM_EXEC_HOST_PLUGINS_H

#include "exec/host/interpret.h"
#include "partition/plan.h"

/* Starts as all zeros. */
typedef struct {
    SM_LIST(const struct sm_plugin_op *) ops;
} sm_plugins;

/* The library stays loaded as long as the arena lives. */
sm_status sm_plugins_load(sm_arena *arena, sm_plugins *plugins, const char *path, sm_error *err);

/* For sm_plan_options. The context is an sm_plugins, or NULL for none. */
sm_server sm_server_of(const void *plugins, const char *target);

/* The context is an sm_plugins that has the node's target. */
sm_foreign_call sm_plugins_call;

#endif
