/* A plan: one graph for all devices, in which every value has a placement and a place in memory.
 * It depends on the program and the device count alone. */
#ifndef SM_PARTITION_PLAN_H
#define SM_PARTITION_PLAN_H

#include <stdio.h>

#include "ir/simplify.h"

typedef struct {
    int device_count;         /* 0: what the program implies */
    int default_device_count; /* if it implies none */
    sm_evaluator evaluate;    /* for folding constants */
    /* Called with the graph after each pass, if not NULL. Print it with sm_plan_print. */
    sm_status (*dump)(void *context, const char *pass, const sm_graph *graph, sm_error *err);
    void *dump_context;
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
} sm_collective;

/* Each is that of the worst device. */
typedef struct {
    int64_t bytes_sent, temp_bytes, peak_bytes, input_bytes, output_bytes;
    double flops;
    double memory_traffic; /* bytes that kernels read and write */
    bool flops_known;      /* false if the program has a custom call of unknown cost */
    bool counts_known;     /* false if it has a loop of unknown length */
} sm_plan_summary;

typedef struct {
    sm_graph *graph; /* its ports and warnings are the program's */
    int device_count;
    struct sm_devices *devices;
    struct sm_memory_plan *memory;
    SM_LIST(sm_collective) collectives;
    sm_plan_summary summary;
    uint64_t hash; /* equal on ranks that derived the same plan */
} sm_plan;

sm_status sm_plan_create(sm_arena *arena, const sm_graph *program, const sm_plan_options *options,
                         sm_plan **out, sm_error *err);

/* A placement as text: "[2,1] x2 copies". The value is one of plan->graph's. */
const char *sm_plan_placement_text(sm_arena *arena, const sm_plan *plan, const sm_value *value);

/* Prints a graph from any pass, with the placements that it has so far. */
void sm_plan_print(FILE *stream, const sm_graph *graph);

#endif
