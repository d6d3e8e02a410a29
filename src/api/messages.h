/* Hands the caller the text that the command would print. */
#ifndef SM_API_MESSAGES_H
#define SM_API_MESSAGES_H

#include <stdio.h>

#include "api/program.h"

/* For sm_job's `warn`. The context is an sm_api_plan. */
void sm_api_pass_warning(void *plan, const char *text);

/* For sm_plugins' `print`, which has no context: the line goes to the plan that this thread
 * runs. */
void sm_api_pass_print(const char *line);

/* Sets the plan that this thread runs, which may be NULL, and gives the previous one. */
const sm_api_plan *sm_api_direct_prints(const sm_api_plan *plan);

typedef sm_status sm_api_printer(void *context, FILE *stream, sm_error *err);

/* Calls `print` as sm_handle_enter would. On success *text is what it wrote, for free(). */
sm_status sm_api_capture(const sm_handle *handle, sm_api_printer *print, void *context, char **text,
                         sm_error *err);

#endif
