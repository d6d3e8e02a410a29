/* Vectors of VECTOR_BYTES. */

typedef float vector_f32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vector_f64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vector_u32 __attribute__((vector_size(VECTOR_BYTES)));
typedef vector_f32 unaligned_f32 __attribute__((aligned(1), may_alias));

enum { WORD_LANES = VECTOR_BYTES / 4 };
