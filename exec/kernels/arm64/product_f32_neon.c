/* NEON micro-kernels that sum in f32, in 8 x 12 register blocks. */
#include "exec/kernels/arm64/product_f32_neon.h"

#define MICRO sm_micro_f32_neon
#define SUM_TYPE SM_F32
#define CODE_KERNELS sm_code_kernels_neon
enum { REGISTER_ROWS = 8, REGISTER_VECTORS = 3 };

#include "exec/kernels/product/templates/micro_template.h"
