/* NEON kernels for quantised weights. */
#include <string.h>

#include "exec/kernels/arm64/product_f32_neon.h"

#define CODE_KERNELS sm_code_kernels_neon
#define scale_add multiply_add

/* Moves four bytes to the places in a vector that `places` names, and clears the other bytes. */
static inline uint8x16_t spread_bytes(const char *from, uint32x4_t places)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vqtbl1q_u8(vreinterpretq_u8_u32(vdupq_n_u32(bytes)), vreinterpretq_u8_u32(places));
}

#define widen_u8(from) \
    spread_bytes(from, (uint32x4_t){0xffffff00, 0xffffff01, 0xffffff02, 0xffffff03})
#define widen_s8(from)                                                                        \
    ((int32x4_t)spread_bytes(from,                                                            \
                             (uint32x4_t){0x00ffffff, 0x01ffffff, 0x02ffffff, 0x03ffffff}) >> \
     24)

static inline vector look_up_nibbles(const float *table, uint32x4_t codes)
{
    uint32x4_t places = vmlaq_n_u32(vdupq_n_u32(0x03020100), codes, 0x04040404);
    return vreinterpretq_f32_u8(
        vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), vreinterpretq_u8_u32(places)));
}

#define look_up_16(table, codes) look_up_nibbles(table, (uint32x4_t)(codes))

#include "exec/kernels/product/templates/codes_template.h"
