/* Shardmill's own extension of PJRT, for what the Python package needs and PJRT lacks.
 * python/shardmill/_plugin.py declares the same struct. Its functions need a client. */
#ifndef SM_PJRT_HOST_EXTENSION_H
#define SM_PJRT_HOST_EXTENSION_H

#include "api/shardmill_plugin.h"
#include "pjrt/abi.h"

enum { SM_PJRT_HOST_EXTENSION = 0x736d }; /* far from the numbers that PJRT assigns */

/* Gives NULL, or a message that ends the run. */
typedef const char *sm_pjrt_callback(const sm_plugin_call *call);

typedef struct {
    sm_pjrt_extension base;
    /* Sets the function that serves callbacks. It is called on the thread that runs the program. */
    void (*serve_callbacks)(sm_pjrt_callback *run);
    /* Writes the plan of the live executable with that fingerprint to a file, as text. Gives false
     * if there is none. */
    bool (*write_plan)(const char *fingerprint, int file_descriptor);
    /* Writes "HOST:PORT", at which rank 0 can serve the others, or else gives false and writes the
     * cause. Collective. */
    bool (*find_service_address)(char *text, size_t size);
    /* Waits for all ranks to do the same, and ends MPI. */
    void (*leave)(void);
    /* Ends all ranks at once. It returns if there are no others. */
    void (*abort)(int exit_code);
} sm_pjrt_host_extension;

extern const sm_pjrt_host_extension sm_pjrt_host;

#endif
