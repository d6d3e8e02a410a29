/* Callbacks are host code: custom calls that the client passes on to a function of its caller. */
#ifndef SM_PJRT_CALLBACKS_H
#define SM_PJRT_CALLBACKS_H

#include "pjrt/client.h"

/* Adds the op for SM_PJRT_CALLBACK_TARGET to the client's plugins. */
sm_status sm_pjrt_add_callbacks(sm_pjrt_client *client, sm_error *err);

/* Calls the caller's function, and gives NULL or its message. The client's lock must not be
 * held. */
const char *sm_pjrt_call_back(sm_pjrt_client *client, const sm_plugin_call *call);

#endif
