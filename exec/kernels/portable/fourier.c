/* The Fourier engines for any processor. */
#define ENGINES sm_fourier_portable
#define F32_LANES 4
#define F64_LANES 2

#include "exec/kernels/fourier/engines.inc"
