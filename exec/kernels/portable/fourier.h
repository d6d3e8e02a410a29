/* The discrete Fourier transform of one line of any length, in O(n log n) and double precision. */
#ifndef SM_EXEC_KERNELS_PORTABLE_FOURIER_H
#define SM_EXEC_KERNELS_PORTABLE_FOURIER_H

#include <stdint.h>

#include "base/arena.h"

/* The real and the imaginary part. */
typedef double sm_complex __attribute__((vector_size(16)));

typedef struct sm_fourier sm_fourier;

const sm_fourier *sm_fourier_plan(sm_arena *arena, int64_t length);

/* The numbers that the work area must have room for. */
int64_t sm_fourier_room(const sm_fourier *plan);

/* Takes the line at the start of `work`, and gives the place in it of the forward transform. */
sm_complex *sm_fourier_run(const sm_fourier *plan, sm_complex *work);

static inline sm_complex sm_conjugate(sm_complex z)
{
    return z * (sm_complex){1, -1};
}

#endif
