/* Portable kernels for quantised weights. */

#define CODE_KERNELS sm_code_kernels_portable
#define SUMS_IN_F32
typedef float element;
enum { LANES = 4 };

#include "exec/kernels/product/templates/lanes_template.h"

#define scale_add multiply_add

typedef int32_t four_words __attribute__((vector_size(sizeof(vector))));

static inline four_words widen_u8(const char *from)
{
    const uint8_t *bytes = (const uint8_t *)from;
    return (four_words){bytes[0], bytes[1], bytes[2], bytes[3]};
}

static inline four_words widen_s8(const char *from)
{
    return (widen_u8(from) ^ 128) - 128;
}

#include "exec/kernels/product/templates/codes_template.h"
