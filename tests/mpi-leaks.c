/* Linked into sanitized programs, so that LeakSanitizer can tell Open MPI's leaks from ours without
 * unwinding a whole stack at each allocation, which makes a short job three times as slow.
 * mpi-leaks.supp has the few that remain. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

#include "exec/runtime/buffer_memory.h"

/* As in sanitizer/lsan_interface.h, which not every linter's package has. */
void __lsan_disable(void); // NOLINT(bugprone-reserved-identifier)
void __lsan_enable(void);  // NOLINT(bugprone-reserved-identifier)

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    __lsan_disable();
    int result = PMPI_Init_thread(argc, argv, required, provided);
    __lsan_enable();
    return result;
}

int MPI_Finalize(void)
{
    __lsan_disable();
    int result = PMPI_Finalize();
    __lsan_enable();
    return result;
}

/* A library that is unloaded has no name to suppress its leaks by. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    (void)handle;
    return 0;
}

/* The cache's list runs through mapped memory, where LeakSanitizer does not follow it. */
__attribute__((constructor)) static void clear_cache_at_exit(void)
{
    atexit(sm_buffer_cache_clear);
}
