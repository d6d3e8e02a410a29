/* A tree of loops, and the terms that each one's body computes. Generated code and the interpreter
 * both follow it. */
#ifndef SM_EXEC_KERNELS_NEST_SCHEDULE_H
#define SM_EXEC_KERNELS_NEST_SCHEDULE_H

#include "exec/kernels/nest/arrange.h"

/* Scratch that holds a costly term from one pass over a row until the next, or a load with its
 * lanes made adjacent. */
typedef struct {
    sm_loop_set loops; /* that index it */
    int64_t offset;    /* in bytes */
    sm_affine at;      /* in elements */
} sm_row_buffer;

typedef enum {
    SM_NEST_COMPUTE,    /* a term that is no reduction; and fills `buffer`, if there is one */
    SM_NEST_RELOAD,     /* a term from `buffer` */
    SM_NEST_BEGIN,      /* a reduction's totals */
    SM_NEST_ACCUMULATE, /* folds a reduction's inputs into its totals */
    SM_NEST_FINISH,     /* gives a reduction its value; and fills `buffer`, if there is one */
    SM_NEST_LOOP
} sm_nest_step_kind;

typedef struct sm_nest_body sm_nest_body;

typedef struct {
    sm_nest_step_kind kind;
    const sm_term *term;
    sm_row_buffer *buffer;
    const sm_nest_body *body;
} sm_nest_step;

struct sm_nest_body {
    const sm_nest_body *outer;
    int loop;          /* -1 for the whole kernel */
    sm_loop_set bound; /* its loop and those around it */
    SM_LIST(sm_nest_step *) steps;
    sm_term_list sums; /* the reductions over its loop that round */
};

typedef struct {
    const sm_terms *terms;
    sm_arrangement arrangement;
    const sm_nest_body *body;
    int width[SM_MAX_RANK]; /* the lanes of each loop's full step: 1 unless it has vectors */
    /* The lanes of the widest term that fit in a register. A step of more lanes has a power of two,
     * since LLVM would carry any other vector from block to block one element at a time. */
    int register_lanes;
    int64_t buffer_bytes;
} sm_nest_schedule;

/* `lanes` is the width of the vector loops, or 0 to suit the registers of `isa`. */
const sm_nest_schedule *sm_schedule_terms(const sm_terms *terms, const sm_arrangement *arrangement,
                                          sm_isa isa, int lanes);

/* The loop that has the lanes of a term or of its totals, or -1. */
static inline int sm_lane_loop(const sm_nest_schedule *schedule, sm_loop_set loops)
{
    return __builtin_ffs((int)(loops & schedule->arrangement.vectors)) - 1;
}

#endif
