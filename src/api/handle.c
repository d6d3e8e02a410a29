/* Handles, errors and structs that carry their size. */
#include "api/handle.h"

#include <string.h>

#include "api/tokens.h"
#include "base/version.h"
#include "job/defaults.h"

static const char *const nouns[SM_HANDLE_KINDS] = {"builder",    "program", "plan",   "runtime",
                                                   "executable", "buffer",  "session"};

static _Thread_local sm_error last_error;

/* Why the last attempt to make each kind of handle gave NULL. The code is SM_OK if it did not. */
static _Thread_local sm_error missing[SM_HANDLE_KINDS];

const char *sm_last_error(void)
{
    return last_error.text;
}

const char *sm_version(void)
{
    return SM_VERSION;
}

sm_status_t sm_api_return(sm_status status, const sm_error *err)
{
    static const sm_status_t statuses[] = {[SM_OK] = SM_SUCCESS,
                                           [SM_BAD_INPUT] = SM_ERR_INPUT,
                                           [SM_UNSUPPORTED] = SM_ERR_UNSUPPORTED,
                                           [SM_NO_MEMORY] = SM_ERR_MEMORY,
                                           [SM_FAILED] = SM_ERR_FAILED};
    if (status != SM_OK)
        last_error = *err;
    return statuses[status];
}

/* Handles */

/* The pointers that calls set have many types, and all have one size. */
static void set_pointer(void *place, const void *value)
{
    memcpy(place, &value, sizeof value);
}

sm_status sm_handle_find(const void *token, sm_handle_kind kind, void *object, sm_error *err)
{
    set_pointer(object, NULL);
    if (!token && missing[kind].code != SM_OK) {
        *err = missing[kind];
        return err->code;
    }
    if (!token)
        return sm_api_refuse(err, "'%s' is NULL", nouns[kind]);
    const sm_handle *handle = sm_token_find((uintptr_t)token);
    if (!handle)
        return sm_api_refuse(err, "'%s' has been freed, or was never a handle", nouns[kind]);
    if (handle->kind != kind)
        return sm_api_refuse(err, "'%s' is a%s %s", nouns[kind],
                             handle->kind == SM_EXECUTABLE_HANDLE ? "n" : "", nouns[handle->kind]);
    set_pointer(object, handle);
    return SM_OK;
}

sm_status sm_handle_enter(const sm_handle *handle, sm_handle_work *work, void *context,
                          sm_error *err)
{
    while (handle->parent) /* the work may allocate in the arena of any of them */
        handle = handle->parent;
    return sm_call_with_defaults(handle->arena, work, context, err);
}

static void release(void *resource)
{
    sm_handle *handle = resource;
    while (handle && atomic_fetch_sub(&handle->references, 1) == 1) {
        sm_handle *parent = handle->parent;
        sm_arena_destroy(handle->arena);
        handle = parent;
    }
}

void sm_handle_keep(sm_arena *arena, sm_handle *used)
{
    atomic_fetch_add(&used->references, 1);
    sm_arena_defer(arena, release, used);
}

typedef struct {
    sm_handle_kind kind;
    size_t size;
    sm_handle *parent;
    sm_arena *arena;
    sm_handle *made;
} creation;

/* The token is taken here, so that delivery cannot fail after the ranks have agreed on success. */
static sm_status allocate(void *context, sm_error *err)
{
    creation *c = context;
    if (c->parent)
        c->arena = sm_arena_child(c->parent->arena);
    sm_handle *handle = sm_alloc(c->arena, 1, c->size);
    *handle = (sm_handle){c->kind, c->arena, sm_token_create(handle), c->parent, 1};
    if (!handle->token)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    if (c->parent)
        atomic_fetch_add(&c->parent->references, 1);
    c->made = handle;
    return SM_OK;
}

sm_status sm_handle_create(sm_handle_kind kind, size_t size, sm_handle *parent, void *object,
                           sm_error *err)
{
    creation c = {kind, size, parent, parent ? NULL : sm_arena_create(), NULL};
    sm_status status = parent    ? sm_handle_enter(parent, allocate, &c, err)
                       : c.arena ? sm_arena_protect(c.arena, allocate, &c, err)
                                 : sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    if (status != SM_OK)
        sm_arena_destroy(c.arena);
    set_pointer(object, c.made);
    return status;
}

void sm_handle_discard(void *object)
{
    sm_handle *handle = object;
    if (handle)
        sm_token_revoke(handle->token);
    release(handle);
}

void sm_handle_note_failure(sm_handle_kind kind, const sm_error *err)
{
    missing[kind] = *err;
}

sm_status_t sm_handle_deliver(void *object, sm_handle_kind kind, void *token, sm_status status,
                              const sm_error *err)
{
    sm_handle *handle = object;
    const uintptr_t given = status == SM_OK ? handle->token : 0;
    if (token)
        memcpy(token, &given, sizeof given);
    missing[kind].code = SM_OK;
    if (status != SM_OK) {
        sm_handle_note_failure(kind, err);
        sm_handle_discard(handle);
    }
    return sm_api_return(status, err);
}

sm_status_t sm_handle_free(const void *token, sm_handle_kind kind)
{
    sm_error err;
    sm_handle *handle = NULL;
    sm_status status = token ? sm_handle_find(token, kind, &handle, &err) : SM_OK;
    sm_handle_discard(handle);
    return sm_api_return(status, &err);
}

/* Structs */

static sm_status stated_size(const void *theirs, size_t least, size_t *out, sm_error *err)
{
    enum { MAX_BYTES = 4096 };
    memcpy(out, theirs, sizeof *out);
    if (*out < least || *out > MAX_BYTES)
        return sm_api_refuse(err, "the struct's 'size' is %zu; set it to its sizeof", *out);
    return SM_OK;
}

sm_status sm_api_take(const void *theirs, void *ours, size_t size, sm_error *err)
{
    return sm_api_take_grown(theirs, ours, size, size, err);
}

sm_status sm_api_take_grown(const void *theirs, void *ours, size_t first_size, size_t size,
                            sm_error *err)
{
    if (!theirs)
        return SM_OK;
    size_t stated;
    SM_TRY(stated_size(theirs, first_size, &stated, err));
    for (size_t at = size; at < stated; at++)
        if (((const char *)theirs)[at])
            return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                           "an option is set that shardmill " SM_VERSION " does not have");
    memcpy(ours, theirs, stated < size ? stated - stated % sizeof stated : size);
    return SM_OK;
}

sm_status sm_api_give(void *theirs, const void *ours, size_t size, sm_error *err)
{
    if (!theirs)
        return sm_api_refuse(err, "the struct for the answer is NULL");
    size_t stated;
    SM_TRY(stated_size(theirs, size, &stated, err));
    memset(theirs, 0, stated);
    memcpy(theirs, ours, size);
    memcpy(theirs, &stated, sizeof stated);
    return SM_OK;
}
