/* Steps that move elements without looking at them. */

/* Each row is filled in whole vectors, of which the last may overlap the one before. */
ALWAYS_INLINE void spread(const sm_step *step, const sm_block *block, int size)
{
    const char *from = (const char *)INPUT(0) + block->first_row * size;
    char *to = OUTPUT;
    const int64_t rows = block->rows, bytes = block->width * size;
    for (int64_t r = 0; r < rows; r++, from += size, to += bytes) {
        char pattern[VECTOR_BYTES];
        for (int at = 0; at < VECTOR_BYTES; at += size)
            memcpy(pattern + at, from, (size_t)size);
        if (bytes < VECTOR_BYTES) {
            for (int64_t at = 0; at < bytes; at += size)
                memcpy(to + at, pattern, (size_t)size);
            continue;
        }
        for (int64_t at = 0; at + VECTOR_BYTES < bytes; at += VECTOR_BYTES)
            memcpy(to + at, pattern, VECTOR_BYTES);
        memcpy(to + bytes - VECTOR_BYTES, pattern, VECTOR_BYTES);
    }
}

static void run_move(const sm_step *step, const sm_block *block)
{
    int size = sm_type_size(step->type);
    if (step->code == SM_STEP_COPY)
        memmove(OUTPUT, INPUT(0), (size_t)(block->count * size));
    else if (size == 4)
        spread(step, block, 4);
    else if (size == 8)
        spread(step, block, 8);
    else if (size == 2)
        spread(step, block, 2);
    else if (size == 1)
        spread(step, block, 1);
    else
        spread(step, block, SM_MAX_ELEMENT_SIZE);
}
