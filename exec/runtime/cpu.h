/* What kernels may use of the processor. */
#ifndef SM_EXEC_RUNTIME_CPU_H
#define SM_EXEC_RUNTIME_CPU_H

#include <stdbool.h>

#include "exec/runtime/pool.h"

/* Of those that a processor has, the last is the best. */
typedef enum {
    SM_ISA_PORTABLE,
    SM_ISA_NEON,
    SM_ISA_NEON_DOT,
    SM_ISA_SVE,
    SM_ISA_NEON_MMLA,
    SM_ISA_SVE_MMLA,
    SM_ISA_AVX2,
    SM_ISA_AVX512,
    SM_ISA_AVX512_VNNI,
    SM_ISA_AVX512_BF16,
    SM_ISA_AMX,
    SM_ISA_COUNT
} sm_isa;

const char *sm_isa_name(sm_isa isa);
bool sm_isa_available(sm_isa isa);
sm_isa sm_isa_best(void);

/* The set that does all work but the products of a matrix unit: portable, NEON, AVX2 or AVX-512. */
sm_isa sm_isa_vectors(sm_isa isa);

/* Refuses a name that is unknown or that this processor lacks, and lists those that it has. */
sm_status sm_isa_from_name(const char *name, sm_isa *out, sm_error *err);

/* When to generate machine code. SM_COMPILE_AUTO does so where that pays. */
typedef enum { SM_COMPILE_NEVER, SM_COMPILE_AUTO, SM_COMPILE_ALWAYS } sm_compile_mode;
typedef struct sm_compiler sm_compiler;

typedef struct {
    sm_isa isa;
    sm_pool *pool;
    int64_t l1_bytes, l2_bytes, l3_bytes;
    sm_compile_mode compile;
    sm_compiler *compiler; /* an executable's, while it is bound; if NULL, kernels interpret */
} sm_cpu;

/* One thread, with cache sizes that suit any processor of the last decade. */
sm_cpu sm_cpu_plain(sm_isa isa);

#endif
