/* What the functions of the table share: errors, events, answers, and their way into the table. */
#ifndef SM_PJRT_CALLS_H
#define SM_PJRT_CALLS_H

#include "base/error.h"
#include "pjrt/abi.h"

/* Each file lists its functions in rows, and ends the list with one that has no function. */
typedef struct {
    sm_pjrt_slot slot;
    sm_pjrt_function *function;
} sm_pjrt_row;

#define SM_PJRT_ROW(name, function)                    \
    {                                                  \
        SM_PJRT_##name, (sm_pjrt_function *)(function) \
    }

extern const sm_pjrt_row sm_pjrt_error_rows[], sm_pjrt_client_rows[], sm_pjrt_device_rows[],
    sm_pjrt_buffer_rows[], sm_pjrt_transfer_rows[], sm_pjrt_executable_rows[],
    sm_pjrt_answer_rows[], sm_pjrt_execute_rows[];

/* What a function returns for a status: NULL, or an error that the caller destroys. */
sm_pjrt_error *sm_pjrt_return(sm_status status, const sm_error *err);
sm_pjrt_error *sm_pjrt_refuse(sm_status code, const char *format, ...) SM_PRINTF(2, 3);

/* Writes a warning to the standard error, since PJRT has no way to pass one on. */
void sm_pjrt_warn(const char *text);

/* Every call finishes its work before it returns, so this one event, which is always ready, serves
 * them all. */
void *sm_pjrt_ready_event(void);

/* These fill in an answer, and return NULL. */
sm_pjrt_error *sm_pjrt_give_list(sm_pjrt_list_args *args, const void *items, int count);
sm_pjrt_error *sm_pjrt_give_text(sm_pjrt_list_args *args, const char *text);
sm_pjrt_error *sm_pjrt_lend_list(sm_pjrt_owned_list_args *args, const void *items, size_t count);

/* The function for a call that has no work to do here. */
sm_pjrt_error *sm_pjrt_succeed(void *args);

/* A named value with its name and type, and a count of 1. */
sm_pjrt_named_value sm_pjrt_name_value(const char *name, sm_pjrt_value_type type);

#endif
