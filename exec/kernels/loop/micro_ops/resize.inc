/* WIDEN, ROUND and NARROW: between types of under 32 bits and their lanes. */

/* The upper half is the nearest bf16. A NaN is made quiet, so that it cannot turn into infinity. */
ALWAYS_INLINE uint32_t round_to_bf16(float x)
{
    uint32_t bits = bits_f32(x);
    return isnan(x) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
}

ALWAYS_INLINE float decode_f16(uint32_t code)
{
    uint32_t magnitude = code & 0x7fff;
    uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255U - 31 : 127U - 15) << 23);
    uint32_t subnormal = bits_f32((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t quiet = magnitude > 0x7c00 ? 0x400000 : 0;
    return from_bits_f32((magnitude < 0x400 ? subnormal : normal) | quiet | (code & 0x8000) << 16);
}

/* A NaN keeps its upper bits and is made quiet, as processors have it. */
ALWAYS_INLINE uint32_t encode_f16(float x)
{
    float size = fabsf(x);
    uint32_t bits = bits_f32(size);
    uint32_t normal = (bits - ((127U - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* The last place of 0.5 is worth as much as that of a subnormal f16. */
    uint32_t subnormal = bits_f32(size + 0.5F) - bits_f32(0.5F);
    uint32_t code = size < 0x1p-14F ? subnormal : normal;
    code = code < 0x7c00 ? code : 0x7c00;
    return (isnan(x) ? 0x7e00 | (bits >> 13 & 0x1ff) : code) | (bits_f32(x) >> 16 & 0x8000);
}

static void resize_bf16(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    if (micro_op->code == SM_MICRO_WIDEN)
        EACH_X(uint32_t, uint16_t, (uint32_t)x << 16);
    else if (micro_op->code == SM_MICRO_ROUND)
        EACH_X(uint32_t, float, round_to_bf16(x) & 0xffff0000);
    else
        EACH_X(uint16_t, float, round_to_bf16(x) >> 16);
}

#ifdef X86
#define ENCODED(x) X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT)

/* The last vector overlaps the one before, which is safe in place as rounding twice changes
 * nothing. */
static void resize_f16_vectors(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const char *from = INPUT(0);
    char *to = OUTPUT;
    const int code = micro_op->code;
    for (int64_t next = 0, count = block->count; next < count; next += WORD_LANES) {
        const int64_t i = sm_min(next, count - WORD_LANES);
        __typeof__(ENCODED((vector_f32){0})) halves;
        if (code == SM_MICRO_WIDEN)
            memcpy(&halves, from + i * 2, sizeof halves);
        else
            halves = ENCODED(*(const unaligned_f32 *)(from + i * 4));
        if (code == SM_MICRO_NARROW)
            memcpy(to + i * 2, &halves, sizeof halves);
        else
            *(unaligned_f32 *)(to + i * 4) = X86(cvtph_ps)(halves);
    }
}
#endif

static void resize_f16(const sm_micro_op *micro_op, const sm_loop_block *block)
{
#ifdef X86
    if (block->count >= WORD_LANES) {
        resize_f16_vectors(micro_op, block);
        return;
    }
#endif
    if (micro_op->code == SM_MICRO_WIDEN)
        EACH_X(float, uint16_t, decode_f16(x));
    else if (micro_op->code == SM_MICRO_ROUND)
        EACH_X(float, float, decode_f16(encode_f16(x)));
    else
        EACH_X(uint16_t, float, encode_f16(x));
}

static void widen_integer(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    if (micro_op->type == SM_S16)
        EACH_X(int32_t, int16_t, x);
    else if (micro_op->type == SM_U16)
        EACH_X(uint32_t, uint16_t, x);
    else if (sm_type_kind(micro_op->type) == SM_KIND_SIGNED)
        EACH_X(int32_t, int8_t, x);
    else
        EACH_X(uint32_t, uint8_t, x);
}

/* Keeps the type's low bits, and extends its sign if it has one. */
static void wrap_integer(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const int bits = sm_type_bits(micro_op->type);
    const uint32_t mask = (1U << bits) - 1;
    const uint32_t sign = sm_type_kind(micro_op->type) == SM_KIND_SIGNED ? 1U << (bits - 1) : 0;
    if (micro_op->code == SM_MICRO_ROUND)
        EACH_X(uint32_t, uint32_t, ((x & mask) ^ sign) - sign);
    else if (bits == 16)
        EACH_X(uint16_t, uint32_t, x);
    else
        EACH_X(uint8_t, uint32_t, ((x & mask) ^ sign) - sign);
}

static void run_resize(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    if (micro_op->type == SM_BF16)
        resize_bf16(micro_op, block);
    else if (micro_op->type == SM_F16)
        resize_f16(micro_op, block);
    else if (sm_type_kind(micro_op->type) == SM_KIND_REAL)
        sm_run_tiny_float_micro_op(micro_op, block);
    else if (micro_op->code == SM_MICRO_WIDEN)
        widen_integer(micro_op, block);
    else
        wrap_integer(micro_op, block);
}
