/* Portable micro-kernels that sum in f32. */

#define MICRO sm_micro_f32
#define SUM_TYPE SM_F32
#define CODE_KERNELS sm_code_kernels_portable
#define SUMS_IN_F32
typedef float element;
enum { LANES = 4, REGISTER_ROWS = 4, REGISTER_VECTORS = 2 };

#include "exec/kernels/product/templates/lanes_template.h"

#include "exec/kernels/product/templates/micro_template.h"
