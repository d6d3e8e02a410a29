/* AVX-512 micro-kernels that sum in f32. A 6 x 64 register block takes 29 of the 32 registers. */
#include "exec/kernels/x86/product_f32_avx512.h"

#define MICRO sm_micro_f32_avx512
#define SUM_TYPE SM_F32
#define CODE_KERNELS sm_code_kernels_avx512
enum { REGISTER_ROWS = 6, REGISTER_VECTORS = 4 };

#include "exec/kernels/product/templates/micro_template.h"
