#include "collectives/watch.h"

#include <unistd.h>

#include "collectives/wiring.h"

void sm_world_watch(sm_arena *arena, sm_world *world, double timeout, sm_fault_handler *handler,
                    void *context)
{
    (void)arena;
    world->timeout = timeout;
    world->handler = handler;
    world->handler_context = context;
}

void sm_world_label(sm_world *world, const char *label)
{
    world->label = label;
}

void sm_world_abort(sm_world *world, int exit_code)
{
    MPI_Abort(world->all, exit_code);
    _exit(exit_code);
}
