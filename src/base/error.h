/* Errors. A function that can fail returns a status and fills the caller's sm_error. */
#ifndef SM_BASE_ERROR_H
#define SM_BASE_ERROR_H

#include <stdarg.h>

#define SM_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

typedef enum {
    SM_OK,
    SM_BAD_INPUT,   /* the user's files or arguments are wrong */
    SM_UNSUPPORTED, /* the input is valid, but asks for something that shardmill does not do */
    SM_NO_MEMORY,
    SM_FAILED /* something went wrong while running: I/O, MPI, a failed check */
} sm_status;

/* A place in one of the user's files. Any part may be missing (NULL or 0). */
typedef struct {
    const char *file;
    int line, column;
} sm_loc;

#define SM_NOWHERE ((sm_loc){0})

typedef struct {
    sm_status code;
    char text[1024]; /* "file:line:column: cause", one line with no full stop */
} sm_error;

/* Fills *err. Call it through sm_fail. */
void sm_error_set(sm_error *err, sm_status code, sm_loc at, const char *format, ...)
    SM_PRINTF(4, 5);
void sm_error_vset(sm_error *err, sm_status code, sm_loc at, const char *format, va_list arguments)
    SM_PRINTF(4, 0);

/* Fills *err and gives `code`. A macro, so that compilers and analysers can see the result. */
#define sm_fail(err, code, at, ...) (sm_error_set(err, code, at, __VA_ARGS__), (sm_status)(code))

/* Puts "file:line:column: context: " before the text of an error from a callee. Returns its
 * code. */
sm_status sm_error_wrap(sm_error *err, sm_loc at, const char *format, ...) SM_PRINTF(3, 4);

#define SM_TRY(call)                \
    do {                            \
        sm_status status_ = (call); \
        if (status_ != SM_OK)       \
            return status_;         \
    } while (0)

#endif
