/* The Fourier engines for AVX-512. */
#define ENGINES sm_fourier_avx512
#define F32_LANES 16
#define F64_LANES 8

#include "exec/kernels/fourier/engines.inc"
