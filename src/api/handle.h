/* What all calls of shardmill.h share: handles, errors and structs that carry their size. */
#ifndef SM_API_HANDLE_H
#define SM_API_HANDLE_H

#include <stdbool.h>

#include "api/shardmill.h"
#include "base/arena.h"

typedef enum {
    SM_BUILDER_HANDLE,
    SM_PROGRAM_HANDLE,
    SM_PLAN_HANDLE,
    SM_SESSION_HANDLE,
    SM_HANDLE_KINDS
} sm_handle_kind;

/* The first member of every handle. One that is made from another has a child of that one's arena,
 * and keeps it alive. */
typedef struct sm_handle {
    sm_handle_kind kind;
    sm_arena *arena;
    struct sm_handle *parent;
    int users;              /* the caller until it frees the handle, and each child */
    struct sm_handle *next; /* among those that the caller holds */
} sm_handle;

/* Refuses a pointer that is no live handle of that kind, without following it. */
sm_status sm_handle_check(const void *pointer, sm_handle_kind kind, sm_error *err);

/* A zeroed struct of `size` bytes that starts with a handle. `parent` may be NULL. */
sm_status sm_handle_create(sm_handle_kind kind, size_t size, const sm_handle *parent,
                           sm_handle **out, sm_error *err);

typedef sm_status sm_handle_work(void *context, sm_error *err);

/* Calls `work` so that running out of memory is an error. It has the C locale, since programs and
 * reports have decimal points, and default arithmetic, whatever the caller rounds, flushes or
 * traps.
 */
sm_status sm_handle_enter(const sm_handle *handle, sm_handle_work *work, void *context,
                          sm_error *err);

/* Ends a call that makes a handle: gives it if `status` is SM_OK, and otherwise releases it, if it
 * exists, and gives NULL. */
void *sm_handle_deliver(sm_handle *handle, sm_handle_kind kind, sm_status status,
                        const sm_error *err);

/* A whole sm_*_free. */
sm_status_t sm_handle_free(void *pointer, sm_handle_kind kind);

/* Ends any call: keeps the message of a failure for sm_last_error. */
sm_status_t sm_api_return(sm_status status, const sm_error *err);

#define sm_api_refuse(err, ...) sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, __VA_ARGS__)

/* Returns from the calling function if an argument is NULL. */
#define SM_NEED(argument, err)                                    \
    do {                                                          \
        if (!(argument))                                          \
            return sm_api_refuse(err, "'%s' is NULL", #argument); \
    } while (0)

/* The caller may have been compiled with a later header, whose structs are longer. If a struct of
 * ours grows, these must also accept the sizes that it has had. */

/* Copies the caller's options, which may be NULL, over zeroed ones of ours. */
sm_status sm_api_take(const void *theirs, void *ours, size_t size, sm_error *err);

/* Copies an answer into the caller's struct. */
sm_status sm_api_give(void *theirs, const void *ours, size_t size, sm_error *err);

#endif
