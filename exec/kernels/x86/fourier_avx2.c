/* The Fourier engines for AVX2. */
#define ENGINES sm_fourier_avx2
#define F32_LANES 8
#define F64_LANES 4

#include "exec/kernels/fourier/engines.inc"
