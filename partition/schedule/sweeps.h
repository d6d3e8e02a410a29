/* Which nodes of a plan run together, to keep their data in cache. The binder, the time model and
 * --dump all read this one choice.
 *
 * A sweep cuts several nodes into bands, and takes each band through them all. An epilogue is a
 * fusion that takes each block of a product's result as it is finished. A loop's trips can overlap,
 * each one band behind the one before. */
#ifndef SM_PARTITION_SCHEDULE_SWEEPS_H
#define SM_PARTITION_SCHEDULE_SWEEPS_H

#include "partition/plan.h"
#include "partition/schedule/band_loops.h"

/* The processor that sweeps are chosen for. A cut may change how a sum rounds, so cuts do not
 * depend on `threads` or `l3_bytes`. Those decide only how many trips overlap. */
typedef struct {
    int64_t l1_bytes, l2_bytes, l3_bytes;
    int threads;
    bool has_network; /* see sm_pending_until */
} sm_sweep_target;

typedef struct {
    const sm_band_loops *cut; /* NULL if the node runs whole */
    /* The first and last nodes of this node's sweep, or the product and its epilogue. Both are NULL
     * if the node runs alone. */
    const sm_node *first, *last;
    bool has_epilogue;
    int overlapped_trips; /* of a loop: an even number, or 0 */
} sm_sweep_choice;

/* Returns the choice for each node, by node id. */
const sm_sweep_choice *sm_choose_sweeps(sm_arena *arena, const sm_plan *plan,
                                        const sm_sweep_target *target);

/* Whether each thread takes whole bands, when `count` bands of the node's `cut` are available.
 * Threads share each band only if bands are few and long. */
bool sm_threads_take_bands(const sm_node *node, const sm_band_loops *cut, int64_t count,
                           int threads);

/* How many bands run together, to keep that many threads busy. */
static inline int64_t sm_bands_together(int threads)
{
    return threads > 1 ? 2 * (int64_t)threads : 1;
}

/* Whether what a device sends in the exchange fits in the ring buffers between a host's ranks. */
bool sm_fits_rings(const sm_plan *plan, const sm_node *exchange);

/* The last node that runs before an exchange or host transfer is waited for. That is the node
 * itself if waiting later would gain nothing on ranks that share one host. */
const sm_node *sm_pending_until(const sm_plan *plan, const sm_node *node, bool has_network);

#endif
