/* The handles of programs and plans, for the calls that make others from them. */
#ifndef SM_API_PROGRAM_H
#define SM_API_PROGRAM_H

#include "api/handle.h"
#include "job/pipeline.h"
#include "report/plan/analysis.h"

typedef struct {
    sm_handle handle;
    sm_graph *graph;
} sm_api_program;

typedef struct {
    sm_handle handle;
    sm_graph *program; /* with ports of its own, which have the plan's carries */
    void (*on_message)(sm_message_t kind, const char *text, void *context);
    void *message_context;
    sm_plugins plugins;
    sm_plan_options options;
    sm_plan *plan;
    sm_machine machine;
    /* These are made when they are first asked for. */
    sm_analysis *analysis;
    bool has_remedies;
    char *reports[SM_REPORT_WARNINGS + 1];
} sm_api_plan;

/* A list that ends with NULL, or is NULL. It is borrowed. */
sm_words sm_api_words(const char *const *list);

sm_status sm_api_take_program_options(const sm_program_options_t *theirs, sm_planning *planning,
                                      sm_error *err);

/* Refuses a side or an index that the program lacks. */
sm_status sm_api_check_port(const sm_graph *program, sm_side_t side, int index, sm_error *err);

sm_tensor_t sm_api_tensor(const char *name, const sm_shape *shape);

/* Refuses a caller's buffer that is not one of `count` elements. */
sm_status sm_api_check_buffer(sm_type type, int64_t count, const void *elements, size_t bytes,
                              sm_error *err);

/* Kernels trust the spare bits of elements narrower than a byte, so these are checked on entry. */
sm_status sm_api_check_narrow(sm_type type, const void *elements, size_t bytes, sm_error *err);

#endif
