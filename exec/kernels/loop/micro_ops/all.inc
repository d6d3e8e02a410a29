/* The vector micro-ops, compiled once for each instruction set. The including file defines:
 *
 * MICRO_OP_SET              the name of its sm_micro_op_set
 * VECTOR_BYTES          the width of a register
 * X86                   on x86, the name of an intrinsic for that width
 * SLEEF_F32, SLEEF_F64  SLEEF's name for a function, unless the C library is to be used. The "finz"
 *                       variants are those whose lanes do not affect each other. */
#if !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#pragma GCC optimize("O3", "no-trapping-math", "fp-contract=off", "schedule-insns", \
                     "sched-pressure")
#endif

#include <float.h>
#include <math.h>
#ifdef __AVX__
#include <immintrin.h>
#endif
#ifdef SLEEF_F32
#include <sleef.h>
#endif

#include "base/arith.h"
#include "exec/kernels/loop/micro_op.h"
#include "exec/kernels/loop/micro_ops/each.h"
#include "exec/kernels/loop/micro_ops/quotient.h"

#include "exec/kernels/loop/micro_ops/vectors.inc"

#include "exec/kernels/loop/micro_ops/maths.inc"
#include "exec/kernels/loop/micro_ops/move.inc"
#include "exec/kernels/loop/micro_ops/resize.inc"

#define NAME(name) name##_32
#define SIGNED int32_t
#define UNSIGNED uint32_t
#include "exec/kernels/loop/micro_ops/integer.inc"

#define NAME(name) name##_64
#define SIGNED int64_t
#define UNSIGNED uint64_t
#include "exec/kernels/loop/micro_ops/integer.inc" // NOLINT(readability-duplicate-include)

#define NAME(name) name##_f32
#define REAL float
#define SIGNED int32_t
#define UNSIGNED uint32_t
#define LIBM(name) name##f
#define SLEEF SLEEF_F32
#define X86_REAL(name) X86(name##_ps)
#define LANES (VECTOR_BYTES / 4)
#include "exec/kernels/loop/micro_ops/real.inc"

#define NAME(name) name##_f64
#define REAL double
#define SIGNED int64_t
#define UNSIGNED uint64_t
#define LIBM(name) name
#define SLEEF SLEEF_F64
#define X86_REAL(name) X86(name##_pd)
#define LANES (VECTOR_BYTES / 8)
#include "exec/kernels/loop/micro_ops/real.inc" // NOLINT(readability-duplicate-include)

#define NAME(name) name##_c64
#define REAL float
#include "exec/kernels/loop/micro_ops/complex_parts.inc"

#define NAME(name) name##_c128
#define REAL double
#include "exec/kernels/loop/micro_ops/complex_parts.inc" // NOLINT(readability-duplicate-include)

#include "exec/kernels/loop/micro_ops/pool.inc"
#include "exec/kernels/loop/micro_ops/transpose.inc"

const sm_micro_op_set MICRO_OP_SET = {
    .s32 = run_signed_32,
    .u32 = run_unsigned_32,
    .s64 = run_signed_64,
    .u64 = run_unsigned_64,
    .f32 = run_real_f32,
    .f64 = run_real_f64,
    .c64 = run_c64,
    .c128 = run_c128,
    .resize = run_resize,
    .move = run_move,
    .pool = pool_windows,
    .pick_even = pick_even_words,
    .transpose = transpose_words,
};
