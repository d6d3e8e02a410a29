/* The part of an exchange that stays within a rank. */
#ifndef SM_COLLECTIVES_CHANNEL_LOCAL_WORK_H
#define SM_COLLECTIVES_CHANNEL_LOCAL_WORK_H

#include "collectives/channel/round.h"

/* Does some items of a round's early or late work, on `workers` unless that is NULL. An item may
 * read what a fold among them writes only if it is a copy. */
void sm_do_local_work(const sm_local_work *work, int count, const sm_workers *workers);

#endif
