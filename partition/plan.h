/* A plan: one graph for all devices, in which every value has a placement and a place in memory.
 * It depends on the program and the device count alone, and is read-only once made. */
#ifndef SM_PARTITION_PLAN_H
#define SM_PARTITION_PLAN_H

#include <stdio.h>

#include "ir/simplify.h"

struct sm_plan;

/* What runs a custom call. */
typedef enum { SM_HANDLER_NONE, SM_HANDLER_KERNEL, SM_HANDLER_PLUGIN } sm_call_handler;

typedef struct {
    int device_count;         /* 0: what the program implies */
    int default_device_count; /* if it implies none */
    /* Ignores the annotations and fuses nothing, to give a run to compare with. Manual regions
     * still need their devices. */
    bool unsharded;
    int replica_count;     /* of an unsharded plan; 0 for the program's own */
    bool for_handover;     /* makes a plan that partition/handover/handover.h can write */
    bool no_overlap;       /* every exchange ends before the next node, which can save memory */
    int64_t small_bytes;   /* exchanges that send no more are joined; 0 for the usual limit */
    bool small_nests;      /* for tests: makes loop nests however little work they have */
    int block_side;        /* for tests: runs attention of any size in blocks of this many rows */
    bool always_methods;   /* for tests: takes routes, pipelines and panels wherever it can */
    sm_evaluator evaluate; /* for folding constants */
    /* Says what runs a custom call's target. If it is NULL, kernels run every target. */
    sm_call_handler (*handler_of)(const void *context, const char *target);
    const void *handler_context;
    /* Called with the graph after each pass, if not NULL. Print it with sm_plan_print. */
    sm_status (*dump)(void *context, const char *pass, const sm_graph *graph, sm_error *err);
    /* Called with the finished plan, if not NULL. Print it with sm_plan_print_memory. */
    sm_status (*dump_memory)(void *context, const struct sm_plan *plan, sm_error *err);
    void *dump_context;
    bool verify; /* checks the result of each pass, as partition/verify.h describes */
} sm_plan_options;

/* Data that the plan moves between devices. */
typedef struct {
    const char *kind; /* all-reduce, all-gather, reduce-scatter, all-to-all, broadcast, ... */
    int64_t bytes;    /* that the busiest device sends, each time */
    int group_size;
    int64_t count;           /* the trips of the loops around it */
    bool count_known;        /* if not, a loop of unknown length was taken as one trip */
    const sm_origin *origin; /* the op that needs it */
    sm_shape shape;
    const char *from, *to; /* placements, as text */
    const char *reason;
    const sm_node *node;
} sm_collective;

/* An exchange starts where its node stands, and may go on while later nodes of its region run. No
 * control flow, host code or side effect is among those. */
typedef struct {
    const sm_node *until; /* the last of them; itself or NULL if there are none */
    /* The exchange is small, and so is the next node that runs. The two start and end together. */
    bool joins_next;
    const struct sm_prefetch *prefetch; /* if not NULL, it may start during the trip before */
} sm_pending_exchange;

/* When a host cluster runs. A cluster at the head needs only the program's inputs, and only outputs
 * need one at the tail, so no device waits for either in mid-run. */
typedef enum { SM_IN_MID_RUN, SM_AT_HEAD, SM_AT_TAIL } sm_host_phase;

/* Ops that run together on a host. Its nodes and values are those of the simplified program. */
typedef struct sm_host_cluster {
    int number;
    sm_host_phase phase;
    SM_LIST(sm_node *) nodes;
    SM_LIST(const char *) reasons; /* for each node; NULL for a constant that the rest need */
    sm_values inputs, outputs;     /* the HOST node's operands and results */
} sm_host_cluster;

/* A tensor that goes between devices and a host. */
typedef struct {
    const sm_host_cluster *cluster;
    const char *key; /* matches the sending end with the receiving end */
    bool to_host;
    int64_t count; /* the trips of the loops around it */
    const char *value;
    sm_shape shape;
} sm_host_transfer;

/* An output whose sizes depend on data. The graph has an empty tensor for it. */
typedef struct {
    int output;
    const sm_value *value; /* among a cluster's outputs */
} sm_open_output;

/* The memory that a device needs beside its buffers, as far as it grows with the tensors. */
typedef struct {
    int64_t scratch_bytes;    /* of the kernel that needs most; a thread's devices share it */
    int64_t table_bytes;      /* that all prepared kernels keep */
    int64_t staging_bytes;    /* for messages between hosts */
    int64_t host_value_bytes; /* of the host cluster that needs most */
} sm_workspace;

/* A plan's totals. Each figure is the largest over the devices. */
typedef struct {
    int64_t bytes_sent, temp_bytes, peak_bytes, input_bytes, output_bytes;
    sm_workspace workspace;  /* part of the peak, but not of the temporaries */
    int64_t offloaded_bytes; /* in host memory, and so in none of the above */
    double flops;
    double memory_traffic; /* bytes that kernels read and write */
    bool flops_known;      /* false if the program has a custom call of unknown cost */
    bool counts_known;     /* false if it has a loop of unknown length */
} sm_plan_summary;

typedef struct sm_plan {
    sm_graph *graph; /* its ports and warnings are the program's */
    int device_count, replica_count;
    bool has_instances; /* manual regions or replicas */
    struct sm_devices *devices;
    struct sm_memory_plan *memory;
    sm_pending_exchange *pending; /* by node id */
    SM_LIST(sm_collective) collectives;
    SM_LIST(const sm_host_cluster *) clusters;
    SM_LIST(sm_host_transfer) transfers;
    SM_LIST(sm_open_output) open_outputs;
    /* By the id of a value of the simplified program, which sm_value.stands_for gives. */
    const struct sm_provenance *provenance;
    int provenance_count;
    /* For a hand-over: the graph before any op is fused, and the mesh of its ports. Else NULL. */
    const sm_graph *partitioned;
    const sm_mesh *mesh;
    sm_plan_summary summary;
    uint64_t hash; /* equal on ranks that derived the same plan */
} sm_plan;

sm_status sm_plan_create(sm_arena *arena, const sm_graph *program, const sm_plan_options *options,
                         sm_plan **out, sm_error *err);

/* Returns the same plan, with `devices` that memoise new results in `arena`. Code that derives
 * placements or routes from a finished plan, as binding and reports do, must use a view of its own,
 * so that threads can share the plan. The plan must outlive the view. */
const sm_plan *sm_plan_view(sm_arena *arena, const sm_plan *plan);

/* An input's shape as the program has it. The plan's graph may hold its elements packed. */
const sm_shape *sm_plan_input_shape(const sm_plan *plan, int input);

/* The same for an output, with SM_DYNAMIC for the sizes that depend on data. */
const sm_shape *sm_plan_output_shape(const sm_plan *plan, int output);

/* Prints a graph from any pass, with the placements that it has so far. */
void sm_plan_print(FILE *stream, const sm_graph *graph);

/* Prints the final graph with each value's storage, and then the buffers, the pending exchanges,
 * and what runs together. */
void sm_plan_print_memory(FILE *stream, const sm_plan *plan);

#endif
