/* One pass of an FFT: the transforms of all lines along one dimension. */
#ifndef SM_EXEC_KERNELS_FOURIER_PASS_H
#define SM_EXEC_KERNELS_FOURIER_PASS_H

#include "exec/kernels/fourier/engine.h"
#include "exec/kernels/structured/parallel.h"

typedef struct {
    int dimension;
    int64_t length;
    sm_complex factor_in, factor_out;
    const sm_fourier_engine *engine;
    const sm_fourier *plan; /* of a line, of its pairs or of a strand */
    const void *pair_roots; /* NULL unless real elements are transformed in pairs */
    int strands;            /* of a line, or 0 */
    const sm_fourier *across;
    const char *twists;         /* points: exp(-2 pi i k lane / length) */
    int64_t square_at, line_at; /* in a thread's scratch */
    /* Its state is the pass, and its call has one operand and one result. */
    sm_parallel job;
} sm_fft_pass;

/* Plans the pass for entry i of the node's lengths, to run on `lines` lines at a time. */
sm_fft_pass sm_plan_fft_pass(sm_arena *arena, const sm_call *call, int i, int64_t lines);

/* The items of the pass's job for a box. */
int64_t sm_fft_pass_items(const sm_fft_pass *pass, const sm_box *box);

#endif
