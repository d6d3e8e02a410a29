/* Writes the log on a thread of its own, so that a full pipe or a stopped terminal cannot keep a
 * job from saving its state. There is one for the process, since it may never return from a
 * write. */
#ifndef SM_CLI_RUN_WRITER_H
#define SM_CLI_RUN_WRITER_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

sm_status sm_log_writer_start(int descriptor, sm_error *err);

/* Queues as many of the bytes as fit in the writer's buffer, and gives their number. */
size_t sm_log_writer_offer(const char *bytes, size_t size);

/* Waits a tenth of a second at most. Gives whether all is written, or a write has failed. */
bool sm_log_writer_wait(void);

/* The errno of the write that failed, after which all bytes are dropped; or 0. */
int sm_log_writer_error(void);

#endif
