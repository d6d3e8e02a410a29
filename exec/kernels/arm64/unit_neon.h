/* What the units on NEON's registers share. */
#ifndef SM_EXEC_KERNELS_ARM64_UNIT_NEON_H
#define SM_EXEC_KERNELS_ARM64_UNIT_NEON_H

#include <arm_neon.h>

#define ROWS 8
#define LEFT_GROUP GROUP
#define PACK sm_unit_pack_neon
#define LANES INT64_C(4)
#define zero() ((vector){0})
#define plus(a, b) ((a) + (b))

#define UPPER_ROW(a, b) (vector) vuzp1q_u64((uint64x2_t)(a), (uint64x2_t)(b))
#define LOWER_ROW(a, b) (vector) vuzp2q_u64((uint64x2_t)(a), (uint64x2_t)(b))

#endif
