/* Moves the trips of a scan to the devices that hold its slices. docs/dev/routing.md describes the
 * rewrites. They are spelled as manual regions around ordinary loops, with these attributes:
 *
 * TRIP_BOUND  The instances of a loop make different numbers of trips, but no more than this.
 * BUSY_SHARE  (n, d): a device makes any trips in only n of every d runs of the loop.
 * PIPELINE    (stages, microbatches, states...), on the loop whose trips are the ticks of a
 * pipeline. The loop overwrites all that is used of those states, and never reads them. */
#ifndef SM_PARTITION_SCANS_SCANS_H
#define SM_PARTITION_SCANS_SCANS_H

#include "partition/lower/propagate.h"

typedef struct sm_scan_rewrite sm_scan_rewrite;

/* Rewrites the outermost scans over split tensors in place, or returns NULL if there are none. The
 * program's instances, uses and rules are then those of the graph as it was. */
sm_scan_rewrite *sm_rewrite_scans(const sm_prepared_program *program,
                                  const sm_preferred_placements *preferred);

/* Puts the graph back as it was. */
void sm_undo_scan_rewrite(const sm_scan_rewrite *rewrite);

/* What a partitioned program's memory is worth in bytes sent, as far as moving scans changes it. */
double sm_scan_memory_price(const sm_graph *plan);

/* The most trips of a loop, or -1 if that is not known. */
static inline int64_t sm_most_trips(const sm_node *loop)
{
    return sm_attr_present(loop, SM_ATTR_TRIP_COUNT)   ? sm_attr_int(loop, SM_ATTR_TRIP_COUNT)
           : sm_attr_present(loop, SM_ATTR_TRIP_BOUND) ? sm_attr_int(loop, SM_ATTR_TRIP_BOUND)
                                                       : -1;
}

static inline bool sm_pipeline_overwrites(const sm_node *loop, int state)
{
    sm_ints list = sm_attr_list(loop, SM_ATTR_PIPELINE);
    return list.count > 2 && sm_ints_has((sm_ints){list.at + 2, list.count - 2}, state);
}

/* The share of a loop's runs in which a device has work. */
static inline double sm_busy_share(const sm_node *loop)
{
    sm_ints share = sm_attr_list(loop, SM_ATTR_BUSY_SHARE);
    return share.count ? (double)share.at[0] / (double)share.at[1] : 1;
}

#endif
