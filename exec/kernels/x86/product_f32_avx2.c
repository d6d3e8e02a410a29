/* AVX2 micro-kernels that sum in f32. A 6 x 16 register block takes 15 of the 16 registers. */
#include "exec/kernels/x86/product_f32_avx2.h"

#define MICRO sm_micro_f32_avx2
#define SUM_TYPE SM_F32
#define CODE_KERNELS sm_code_kernels_avx2
enum { REGISTER_ROWS = 6, REGISTER_VECTORS = 2 };

#include "exec/kernels/product/templates/micro_template.h"
