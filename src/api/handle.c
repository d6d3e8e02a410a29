/* Handles, errors and structs that carry their size. */
#include "api/handle.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>

#include "base/version.h"

static const char *const nouns[SM_HANDLE_KINDS] = {"builder", "program", "plan", "session"};

static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;
static sm_handle *held;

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

/* The link to that handle, or the list's last. The caller has the lock. */
static sm_handle **link_to(const void *pointer)
{
    sm_handle **link = &held;
    while (*link && *link != pointer)
        link = &(*link)->next;
    return link;
}

sm_status sm_handle_check(const void *pointer, sm_handle_kind kind, sm_error *err)
{
    if (!pointer && missing[kind].code != SM_OK) {
        *err = missing[kind];
        return err->code;
    }
    if (!pointer)
        return sm_api_refuse(err, "'%s' is NULL", nouns[kind]);
    pthread_mutex_lock(&held_lock);
    const sm_handle *handle = *link_to(pointer);
    pthread_mutex_unlock(&held_lock);
    if (!handle)
        return sm_api_refuse(err, "'%s' has been freed, or was never a handle", nouns[kind]);
    if (handle->kind != kind)
        return sm_api_refuse(err, "'%s' is a %s", nouns[kind], nouns[handle->kind]);
    return SM_OK;
}

sm_status sm_handle_enter(const sm_handle *handle, sm_handle_work *work, void *context,
                          sm_error *err)
{
    while (handle->parent) /* the work may allocate in the arena of any of them */
        handle = handle->parent;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    locale_t callers = uselocale(plain);
    fenv_t arithmetic;
    fegetenv(&arithmetic);
    fesetenv(FE_DFL_ENV);
    sm_status status = sm_arena_protect(handle->arena, work, context, err);
    fesetenv(&arithmetic);
    uselocale(callers);
    freelocale(plain);
    return status;
}

typedef struct {
    sm_handle model;
    size_t size;
    sm_handle *made;
} creation;

static sm_status allocate(void *context, sm_error *err)
{
    (void)err;
    creation *c = context;
    if (c->model.parent)
        c->model.arena = sm_arena_child(c->model.parent->arena);
    c->made = sm_alloc(c->model.arena, 1, c->size);
    *c->made = c->model;
    if (c->model.parent)
        c->model.parent->users++;
    return SM_OK;
}

sm_status sm_handle_create(sm_handle_kind kind, size_t size, const sm_handle *parent,
                           sm_handle **out, sm_error *err)
{
    creation c = {{kind, parent ? NULL : sm_arena_create(), (sm_handle *)parent, 1, NULL},
                  .size = size};
    if (!parent && !c.model.arena)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    sm_status status = sm_handle_enter(&c.model, allocate, &c, err);
    if (status != SM_OK)
        sm_arena_destroy(c.model.arena);
    *out = c.made;
    return status;
}

static void release(sm_handle *handle)
{
    while (handle && --handle->users == 0) {
        sm_handle *parent = handle->parent;
        sm_arena_destroy(handle->arena);
        handle = parent;
    }
}

void *sm_handle_deliver(sm_handle *handle, sm_handle_kind kind, sm_status status,
                        const sm_error *err)
{
    if (status != SM_OK) {
        missing[kind] = *err;
        release(handle);
        return NULL;
    }
    missing[kind].code = SM_OK;
    pthread_mutex_lock(&held_lock);
    handle->next = held;
    held = handle;
    pthread_mutex_unlock(&held_lock);
    return handle;
}

sm_status_t sm_handle_free(void *pointer, sm_handle_kind kind)
{
    sm_error err;
    sm_status status = pointer ? sm_handle_check(pointer, kind, &err) : SM_OK;
    if (pointer && status == SM_OK) {
        sm_handle *handle = pointer;
        pthread_mutex_lock(&held_lock);
        *link_to(handle) = handle->next;
        pthread_mutex_unlock(&held_lock);
        release(handle);
    }
    return sm_api_return(status, &err);
}

/* Structs */

static sm_status stated_size(const void *theirs, size_t least, size_t *out, sm_error *err)
{
    enum { MOST_BYTES = 4096 };
    memcpy(out, theirs, sizeof *out);
    if (*out < least || *out > MOST_BYTES)
        return sm_api_refuse(err, "the struct's 'size' is %zu; set it to its sizeof", *out);
    return SM_OK;
}

sm_status sm_api_take(const void *theirs, void *ours, size_t size, sm_error *err)
{
    if (!theirs)
        return SM_OK;
    size_t stated;
    SM_TRY(stated_size(theirs, size, &stated, err));
    for (size_t at = size; at < stated; at++)
        if (((const char *)theirs)[at])
            return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                           "an option is set that shardmill " SM_VERSION " does not have");
    memcpy(ours, theirs, size);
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
