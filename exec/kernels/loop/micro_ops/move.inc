/* Micro-ops that move elements without looking at them. */

ALWAYS_INLINE vector_f32 repeat_element(const char *element, int size)
{
    uint32_t words[SM_MAX_ELEMENT_SIZE / 4] = {0};
    memcpy(words, element, (size_t)size);
    if (size <= 4)
        return (vector_f32)((vector_u32){0} + words[0] * (size == 1   ? 0x1010101
                                                          : size == 2 ? 0x10001
                                                                      : 1));
    vector_u32 pattern = {0};
    for (int lane = 0; lane < WORD_LANES; lane++)
        pattern[lane] = words[lane % (size / 4)];
    return (vector_f32)pattern;
}

/* Each row is filled in whole vectors, of which the last may overlap the one before. A row that is
 * shorter than a vector spills into the next ones, which are filled later. */
ALWAYS_INLINE void spread(const sm_micro_op *micro_op, const sm_loop_block *block, int size)
{
    const char *from = (const char *)INPUT(0) + block->first_row * size;
    char *to = OUTPUT;
    const int64_t rows = block->rows;
    const int64_t bytes = block->width * size;
    for (int64_t r = 0; r < rows; r++, from += size, to += bytes) {
        const vector_f32 pattern = repeat_element(from, size);
        if (bytes < VECTOR_BYTES && (rows - r) * bytes >= VECTOR_BYTES) {
            *(unaligned_f32 *)to = pattern;
            continue;
        }
        if (bytes < VECTOR_BYTES) {
            for (int64_t at = 0; at < bytes; at += size)
                memcpy(to + at, from, (size_t)size);
            continue;
        }
        for (int64_t at = 0; at + VECTOR_BYTES < bytes; at += VECTOR_BYTES)
            *(unaligned_f32 *)(to + at) = pattern;
        *(unaligned_f32 *)(to + bytes - VECTOR_BYTES) = pattern;
    }
}

static void run_move(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const int size = micro_op->type == SM_F32 ? 4 : sm_type_size(micro_op->type);
    if (micro_op->code == SM_MICRO_COPY)
        memmove(OUTPUT, INPUT(0), (size_t)(block->count * size));
    else if (size == 4)
        spread(micro_op, block, 4);
    else if (size == 8)
        spread(micro_op, block, 8);
    else if (size == 2)
        spread(micro_op, block, 2);
    else if (size == 1)
        spread(micro_op, block, 1);
    else
        spread(micro_op, block, SM_MAX_ELEMENT_SIZE);
}

static void pick_even_words(void *to, const void *from, int64_t count)
{
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        ((uint32_t *)to)[i] = ((const uint32_t *)from)[2 * i];
}
