/* The work memory is one mapping, with a margin on either side, that grows and shrinks. */
#include "exec/runtime/runtime.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "exec/runtime/buffer.h"
#include "exec/runtime/compile_mode.h"

/* Work memory below this size is neither given back nor worth huge pages. */
enum { LARGE_BYTES = 2 << 20 };

typedef struct sm_reservation {
    sm_runtime *runtime;
    int64_t bytes;
    struct sm_reservation *next, **link;
} sm_reservation;

static size_t mapped_size(int64_t bytes)
{
    return (size_t)bytes + 2 * (size_t)SM_MARGIN_BYTES;
}

static void unmap(void *resource)
{
    const sm_runtime *runtime = resource;
    if (runtime->work_memory)
        munmap(runtime->work_memory - SM_MARGIN_BYTES, mapped_size(runtime->work_bytes));
}

static bool resize(sm_runtime *runtime, int64_t bytes)
{
    char *start = runtime->work_memory
                      ? mremap(runtime->work_memory - SM_MARGIN_BYTES,
                               mapped_size(runtime->work_bytes), mapped_size(bytes), MREMAP_MAYMOVE)
                      : mmap(NULL, mapped_size(bytes), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return false;
    if (bytes >= LARGE_BYTES)
        madvise(start, mapped_size(bytes), MADV_HUGEPAGE);
    runtime->work_memory = start + SM_MARGIN_BYTES;
    runtime->work_bytes = bytes;
    return true;
}

/* The largest reservation. The search ends at one of `enough` bytes. */
static int64_t largest_reservation(const sm_runtime *runtime, int64_t enough)
{
    int64_t most = 0;
    for (const sm_reservation *r = runtime->reservations; r && most < enough; r = r->next)
        most = sm_max(most, r->bytes);
    return most;
}

static void cancel(void *resource)
{
    const sm_reservation *gone = resource;
    sm_runtime *runtime = gone->runtime;
    *gone->link = gone->next;
    if (gone->next)
        gone->next->link = gone->link;
    if (gone->bytes < runtime->work_bytes || gone->bytes <= LARGE_BYTES)
        return;
    resize(runtime, largest_reservation(runtime, gone->bytes));
}

static sm_status grow(sm_runtime *runtime, int64_t bytes, sm_error *err)
{
    if ((!runtime->work_memory || bytes > runtime->work_bytes) && !resize(runtime, bytes))
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE,
                       "this rank needs %" PRId64
                       " bytes of memory for temporaries and scratch, which the "
                       "system will not give; use more hosts",
                       bytes);
    return SM_OK;
}

sm_status sm_runtime_reserve(sm_runtime *runtime, sm_arena *arena, int64_t bytes, sm_error *err)
{
    sm_reservation *reservation = SM_NEW(arena, sm_reservation, 1);
    SM_TRY(grow(runtime, bytes, err));
    *reservation = (sm_reservation){runtime, bytes, runtime->reservations, &runtime->reservations};
    if (reservation->next)
        reservation->next->link = &reservation->next;
    runtime->reservations = reservation;
    sm_arena_defer(arena, cancel, reservation);
    return SM_OK;
}

sm_work_memory sm_runtime_suspend(sm_runtime *runtime)
{
    const sm_work_memory memory = {runtime->work_memory, runtime->work_bytes};
    runtime->work_memory = NULL;
    runtime->work_bytes = 0;
    runtime->needs_refit = true;
    return memory;
}

void sm_runtime_resume(sm_runtime *runtime, sm_work_memory memory)
{
    unmap(runtime);
    runtime->work_memory = memory.start;
    runtime->work_bytes = memory.bytes;
    runtime->needs_refit = true;
}

sm_status sm_runtime_refit(sm_runtime *runtime, sm_error *err)
{
    if (runtime->needs_refit)
        SM_TRY(grow(runtime, largest_reservation(runtime, INT64_MAX), err));
    runtime->needs_refit = false;
    return SM_OK;
}

sm_runtime *sm_runtime_on_cpu(sm_arena *arena, sm_world *world, sm_cpu cpu)
{
    sm_runtime *runtime = SM_NEW(arena, sm_runtime, 1);
    *runtime = (sm_runtime){.world = world, .cpu = cpu};
    sm_arena_defer(arena, unmap, runtime);
    return runtime;
}

sm_status sm_runtime_create(sm_arena *arena, sm_world *world, const char *isa, int threads,
                            sm_runtime **out, sm_error *err)
{
    sm_topology topology;
    SM_TRY(sm_topology_discover(arena, world, &topology, err));
    sm_isa chosen = sm_isa_best();
    const sm_status named = isa ? sm_isa_from_name(isa, &chosen, err) : SM_OK;
    sm_cpu cpu = sm_cpu_plain(chosen);
    SM_TRY(sm_compile_mode_agree(world, chosen == SM_ISA_PORTABLE, &cpu.compile, err));
    SM_TRY(named);
    cpu.l1_bytes = topology.l1_bytes ? topology.l1_bytes : cpu.l1_bytes;
    cpu.l2_bytes = topology.l2_bytes ? topology.l2_bytes : cpu.l2_bytes;
    cpu.l3_bytes = topology.l3_bytes ? topology.l3_bytes : cpu.l3_bytes;
    sm_runtime *runtime = *out = sm_runtime_on_cpu(arena, world, cpu);
    runtime->topology = topology;
    return sm_pool_create(arena, threads ? threads : topology.cores, &runtime->topology,
                          &runtime->cpu.pool, err);
}
