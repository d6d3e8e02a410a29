#include "pjrt/calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Errors */

struct sm_pjrt_error {
    const void *methods; /* NULL, so that the caller uses the table's functions */
    sm_error cause;
};

static sm_pjrt_error out_of_memory = {NULL, {SM_NO_MEMORY, "out of memory"}};

/* The caller's program is in no file, so a place in it would tell the user nothing. */
static const char *without_place(const char *message)
{
    int length = 0;
    sscanf(message, "column %*[0-9]: %n", &length);
    return message + length;
}

void sm_pjrt_warn(const char *text)
{
    fprintf(stderr, "shardmill: warning: %s\n", without_place(text));
}

sm_pjrt_error *sm_pjrt_return(sm_status status, const sm_error *err)
{
    if (status == SM_OK)
        return NULL;
    sm_pjrt_error *error = malloc(sizeof *error);
    if (!error)
        return &out_of_memory;
    *error = (sm_pjrt_error){NULL, *err};
    error->cause.code = status;
    return error;
}

sm_pjrt_error *sm_pjrt_refuse(sm_status code, const char *format, ...)
{
    sm_error err;
    va_list arguments;
    va_start(arguments, format);
    sm_error_vset(&err, code, SM_NOWHERE, format, arguments);
    va_end(arguments);
    return sm_pjrt_return(code, &err);
}

static void destroy_error(sm_pjrt_object_args *args)
{
    if (args->object != &out_of_memory)
        free(args->object);
}

static void error_message(sm_pjrt_list_args *args)
{
    sm_pjrt_give_text(args, without_place(((const sm_pjrt_error *)args->object)->cause.text));
}

static sm_pjrt_error *error_code(sm_pjrt_int_args *args)
{
    static const sm_pjrt_error_code codes[] = {[SM_BAD_INPUT] = SM_PJRT_INVALID_ARGUMENT,
                                               [SM_UNSUPPORTED] = SM_PJRT_UNIMPLEMENTED,
                                               [SM_NO_MEMORY] = SM_PJRT_RESOURCE_EXHAUSTED,
                                               [SM_FAILED] = SM_PJRT_INTERNAL};
    args->answer = (int)codes[((const sm_pjrt_error *)args->object)->cause.code];
    return NULL;
}

/* Events */

void *sm_pjrt_ready_event(void)
{
    static char event;
    return &event;
}

static sm_pjrt_error *event_is_ready(sm_pjrt_bool_args *args)
{
    args->answer = true;
    return NULL;
}

static sm_pjrt_error *call_when_ready(sm_pjrt_on_ready_args *args)
{
    args->callback(NULL, args->context);
    return NULL;
}

/* Answers */

sm_pjrt_error *sm_pjrt_give_list(sm_pjrt_list_args *args, const void *items, int count)
{
    args->items = items;
    args->count = (size_t)count;
    return NULL;
}

sm_pjrt_error *sm_pjrt_give_text(sm_pjrt_list_args *args, const char *text)
{
    return sm_pjrt_give_list(args, text, (int)strlen(text));
}

static void keep(void *owner)
{
    (void)owner;
}

/* The items live as long as the object, so the caller has nothing to release. */
sm_pjrt_error *sm_pjrt_lend_list(sm_pjrt_owned_list_args *args, const void *items, size_t count)
{
    args->items = items;
    args->count = count;
    args->owner = args->object;
    args->release = keep;
    return NULL;
}

sm_pjrt_error *sm_pjrt_succeed(void *args)
{
    (void)args;
    return NULL;
}

sm_pjrt_named_value sm_pjrt_name_value(const char *name, sm_pjrt_value_type type)
{
    return (sm_pjrt_named_value){.header.size = sizeof(sm_pjrt_named_value),
                                 .name = name,
                                 .name_size = strlen(name),
                                 .type = type,
                                 .count = 1};
}

const sm_pjrt_row sm_pjrt_error_rows[] = {
    SM_PJRT_ROW(Error_Destroy, destroy_error),   SM_PJRT_ROW(Error_Message, error_message),
    SM_PJRT_ROW(Error_GetCode, error_code),      SM_PJRT_ROW(Error_ForEachPayload, sm_pjrt_succeed),
    SM_PJRT_ROW(Event_Destroy, sm_pjrt_succeed), SM_PJRT_ROW(Event_IsReady, event_is_ready),
    SM_PJRT_ROW(Event_Error, sm_pjrt_succeed),   SM_PJRT_ROW(Event_Await, sm_pjrt_succeed),
    SM_PJRT_ROW(Event_OnReady, call_when_ready), {0},
};
