/* Your own host ops for shardmill. Build a shared library that defines sm_plugin_ops_v1, and name
 * it with --plugin. configs/plugin/ has an example.
 *
 * An op serves the custom calls of one target. It gets whole tensors, or one tile at a time inside
 * a manual region or for a call with a sharding rule. A rank calls it from one thread. */
#ifndef SHARDMILL_PLUGIN_H
#define SHARDMILL_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *type; /* as HLO names it: "f32", "s64", "pred" */
    int rank;
    const int64_t *sizes;
    void *data; /* row-major. Operands are read-only; results start as zeros. */
} sm_plugin_tensor;

typedef struct {
    const sm_plugin_tensor *operands, *results;
    int operand_count, result_count;
    const char *config; /* the call's backend_config, which need not end in a NUL */
    size_t config_size;
} sm_plugin_call;

typedef struct sm_plugin_op {
    const char *target;
    /* Gives NULL, or a message that ends the run. The message is copied at once. */
    const char *(*run)(const sm_plugin_call *call);
} sm_plugin_op;

/* Ends with a row whose target is NULL. */
#ifdef __cplusplus
extern "C"
#else
extern
#endif
    const sm_plugin_op sm_plugin_ops_v1[];

#endif
