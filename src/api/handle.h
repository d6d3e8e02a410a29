/* What all calls of shardmill.h share: handles, errors and structs that carry their size. */
#ifndef SM_API_HANDLE_H
#define SM_API_HANDLE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "api/shardmill.h"
#include "base/arena.h"

typedef enum {
    SM_BUILDER_HANDLE,
    SM_PROGRAM_HANDLE,
    SM_PLAN_HANDLE,
    SM_RUNTIME_HANDLE,
    SM_EXECUTABLE_HANDLE,
    SM_BUFFER_HANDLE,
    SM_SESSION_HANDLE,
    SM_HANDLE_KINDS
} sm_handle_kind;

/* The first member of every object that the caller can hold. The caller gets a token for it, not
 * its address, so a freed handle is refused even if its memory has been used again. */
typedef struct sm_handle {
    sm_handle_kind kind;
    sm_arena *arena;
    uintptr_t token;
    struct sm_handle *parent; /* whose arena this one's is a child of, or NULL */
    atomic_int references; /* the caller until it frees the handle, and each object that uses it */
} sm_handle;

/* Sets the pointer at `object` to what a token stands for. Refuses a token that is no live handle
 * of that kind. */
sm_status sm_handle_find(const void *token, sm_handle_kind kind, void *object, sm_error *err);

/* Sets the pointer at `object` to a zeroed struct of `size` bytes that starts with a handle, or to
 * NULL. `parent` may be NULL. */
sm_status sm_handle_create(sm_handle_kind kind, size_t size, sm_handle *parent, void *object,
                           sm_error *err);

/* Keeps `used` alive until the arena is destroyed, and so for all that is added to it later. */
void sm_handle_keep(sm_arena *arena, sm_handle *used);

typedef sm_status sm_handle_work(void *context, sm_error *err);

/* Calls `work` through sm_call_with_defaults, so that running out of memory is an error. */
sm_status sm_handle_enter(const sm_handle *handle, sm_handle_work *work, void *context,
                          sm_error *err);

/* Ends a call that makes a handle. If `status` is SM_OK, it sets the pointer at `token`, which is
 * the caller's. Otherwise it releases the object, if there is one, and sets that pointer to NULL,
 * if there is one. */
sm_status_t sm_handle_deliver(void *object, sm_handle_kind kind, void *token, sm_status status,
                              const sm_error *err);

/* Has calls that are passed a NULL handle of that kind fail with this error. */
void sm_handle_note_failure(sm_handle_kind kind, const sm_error *err);

/* Gives up a reference from sm_handle_create that the caller never got. `object` may be NULL. */
void sm_handle_discard(void *object);

/* A whole sm_*_free. */
sm_status_t sm_handle_free(const void *token, sm_handle_kind kind);

/* Ends any call: keeps the message of a failure for sm_last_error. */
sm_status_t sm_api_return(sm_status status, const sm_error *err);

#define sm_api_refuse(err, ...) sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, __VA_ARGS__)

/* Returns from the calling function if an argument is NULL. */
#define SM_NEED(argument, err)                                    \
    do {                                                          \
        if (!(argument))                                          \
            return sm_api_refuse(err, "'%s' is NULL", #argument); \
    } while (0)

/* The caller may have been compiled with a later header, whose structs are longer. */

/* Copies the caller's options, which may be NULL, over zeroed ones of ours. */
sm_status sm_api_take(const void *theirs, void *ours, size_t size, sm_error *err);

/* The same for a struct that has grown since its first release, in which it had `first_size`. */
sm_status sm_api_take_grown(const void *theirs, void *ours, size_t first_size, size_t size,
                            sm_error *err);

/* Copies an answer into the caller's struct. */
sm_status sm_api_give(void *theirs, const void *ours, size_t size, sm_error *err);

#endif
