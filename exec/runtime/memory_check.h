/* Whether a plan fits in the memory that its ranks can get. Linux promises more than it has, so an
 * allocation that succeeds says nothing: the run would be killed as it touched its pages. */
#ifndef SM_EXEC_RUNTIME_MEMORY_CHECK_H
#define SM_EXEC_RUNTIME_MEMORY_CHECK_H

#include "collectives/world/device_map.h"
#include "exec/runtime/runtime.h"
#include "partition/plan.h"

enum { SM_MAX_RESERVES = 8 };

/* Programs that need less skip the check, since asking the system takes longer than they do. */
enum { SM_UNCHECKED_BYTES = 16 << 20 };

/* Memory that ranks draw on together: a host's, or what a control group may take. */
typedef struct {
    uint64_t id; /* the same for all ranks that share it; 0 for none */
    int64_t free_bytes;
} sm_reserve;

/* The first is the host's. */
typedef struct {
    sm_reserve at[SM_MAX_RESERVES];
} sm_reserves;

/* Those of this process, from /proc and /sys/fs/cgroup below `root`, which is "" but for tests.
 * Swap and the cache of files count as free. */
sm_reserves sm_reserves_find(sm_arena *arena, const char *root);

/* Refuses the plan if the ranks that share a reserve need more than it has, each with its
 * buffers, workspace, fixed buffers for `threads` threads, and `extra_bytes`. Collective, and all
 * ranks get the same answer. It comes before binding. A map of one rank means that each runs the
 * whole plan. */
sm_status sm_memory_check(sm_arena *arena, sm_world *world, sm_device_map map, const sm_plan *plan,
                          int threads, int64_t extra_bytes, sm_error *err);

/* How much of what a plan needs this rank has already, to be taken off `extra_bytes`: the work
 * memory of earlier programs and, if the caller has them, the inputs. */
int64_t sm_memory_in_place(const sm_runtime *runtime, sm_device_map map, int rank,
                           const sm_plan *plan, bool has_inputs);

#endif
