/* Notices ranks that have stalled and hosts that cannot be reached. */
#ifndef SM_COLLECTIVES_WORLD_WATCH_H
#define SM_COLLECTIVES_WORLD_WATCH_H

#include "collectives/world/world.h"

/* `message` is one line that says what was awaited, and which ranks and hosts are missing. It comes
 * on any thread, to rank 0 if that can be reached. The handler ends with sm_world_abort. */
typedef void sm_fault_handler(void *context, const char *message);

/* Collective, and at most once. From here on it is a fault if a host does not answer, or if a wait
 * makes no progress for `timeout` seconds; 0 allows any time. */
void sm_world_watch(sm_arena *arena, sm_world *world, double timeout, sm_fault_handler *handler,
                    void *context);

enum { SM_DELAY_SECONDS = 30 };

/* `message` is one line that says what is awaited, and from which ranks. The job goes on. */
typedef void sm_delay_handler(void *context, const char *message);

/* Local, after sm_world_watch. From here on, when a wait makes no progress for `seconds`, one of
 * the waiting ranks calls `handler` on its waiting thread. The pause before the next call doubles
 * each time. */
void sm_world_report_delays(sm_world *world, double seconds, sm_delay_handler *handler,
                            void *context);

/* Local. Names what the calls of world.h wait for from here on, as in "the reading of inputs". The
 * text is not copied. Channels have labels of their own. */
void sm_world_label(sm_world *world, const char *label);

/* Ends every rank that can be reached, and has the launcher exit with a failure. */
_Noreturn void sm_world_abort(sm_world *world, int exit_code);

/* The same for a failure that says nothing about the network. It leaves the launcher's daemons
 * alive, so that they pass on what this rank has printed. */
_Noreturn void sm_world_abort_connected(sm_world *world, int exit_code);

#endif
