/* Descriptions of machines, on which plans are priced. docs/dev/time-model.md has the keys. */
#ifndef SM_PARTITION_COST_MACHINE_H
#define SM_PARTITION_COST_MACHINE_H

#include <stdio.h>

#include "partition/cost/load.h"

#define SM_DEFAULT_MACHINE "tpu-v5e"

enum { SM_MAX_TORUS_RANK = 6 };

typedef struct {
    double bytes_per_second; /* one way, for one device */
    double latency_seconds;
} sm_link;

/* What a product takes for each element of its operands, and of its result. */
typedef struct {
    double packing_seconds, storing_seconds;
} sm_handling;

/* One logical device, and how it is joined to the others. */
typedef struct {
    const char *name;
    bool measured; /* by `calibrate`, rather than taken from published peaks */

    double flops_per_second[SM_ARITHMETIC_KINDS];
    double thin_flops_per_second;
    double op_rates[SM_OP_COUNT];          /* for an op that has its own rate; else 0 */
    double op_seconds;                     /* to start one op */
    double row_seconds, edge_seconds;      /* for each row and edge of a fusion; see sm_load */
    sm_handling handling, narrow_handling; /* the second is for 16 bits or fewer */

    double memory_bytes; /* 0 if it is not known */
    double memory_bytes_per_second, transposed_bytes_per_second, reread_bytes_per_second;
    double write_cost;   /* of a byte written to memory, in bytes read */
    double rewrite_cost; /* the same, for a byte that the op has just read there */
    double cache_bytes, cache_bytes_per_second;           /* the last level; 0 bytes if none */
    double near_cache_bytes, near_cache_bytes_per_second; /* the level before the last */
    /* The rates, whatever the tensors' sizes, for data that a chain of ops passes along band by
     * band, and for data that one trip of a loop passes to the next in that way. They are 0 if ops
     * run one after another. */
    double chained_bytes_per_second, looped_bytes_per_second;

    /* Links join the devices of a domain, which is a torus or a host. The network joins
     * domains. */
    sm_link link, network, host;
    double drift_seconds;    /* after computing for t, devices are sqrt(t * this) apart */
    double devices_per_node; /* 0: no limit */
    int torus[SM_MAX_TORUS_RANK], torus_rank;
    double wraparound; /* a side of a slice is a ring if its length is a multiple of this */

    /* Each overlap is from 0 to 1: how much of the shorter of two times is hidden behind the
     * longer. */
    double product_overlap;       /* a product's arithmetic, and storing its result */
    double fetch_overlap;         /* a product's arithmetic, and reading its operands */
    double memory_overlap;        /* any other op's arithmetic, and its memory traffic */
    double communication_overlap; /* a step's ops, and its collectives, whatever their order */
    /* The fraction of an exchange's time on the links, and on the network, that needs no processor,
     * so that ops can run meanwhile. */
    double link_overlap, network_overlap;
} sm_machine;

/* Whether that many bytes fit in the machine's memory. True if its memory is not known. */
static inline bool sm_machine_holds(const sm_machine *machine, int64_t bytes)
{
    return machine->memory_bytes == 0 || (double)bytes <= machine->memory_bytes;
}

/* Loads a machine. `word` is the name of one in configs/machines, which are built in, or the path
 * of a file like them. */
sm_status sm_machine_load(sm_arena *arena, const char *word, sm_machine *out, sm_error *err);

/* Writes a file that sm_machine_load reads, for a machine with no torus. `about` must need no JSON
 * escapes. */
void sm_machine_print(FILE *stream, const sm_machine *machine, const char *about);

/* Lists the built-in machines, as in "a64fx, grace, ...". */
const char *sm_machine_names(sm_arena *arena);

#endif
