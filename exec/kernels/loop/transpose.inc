/* Transposes 32-bit elements in squares of four, one or two of which lie side by side in a vector.
 * Shuffles then stay within 128 bits, where they are cheap. */

typedef uint32_t quad __attribute__((vector_size(16), aligned(1), may_alias));

#if VECTOR_BYTES >= 32
typedef uint32_t squares __attribute__((vector_size(32), aligned(1), may_alias));
#define LOAD_SQUARES(at, step)                                                                   \
    __builtin_shufflevector(*(const quad *)(at), *(const quad *)((at) + 4 * (step)), 0, 1, 2, 3, \
                            4, 5, 6, 7)
#define ZIP_LOW(x, y) __builtin_shufflevector(x, y, 0, 8, 1, 9, 4, 12, 5, 13)
#define ZIP_HIGH(x, y) __builtin_shufflevector(x, y, 2, 10, 3, 11, 6, 14, 7, 15)
#else
typedef quad squares;
#define LOAD_SQUARES(at, step) (*(const quad *)(at))
#define ZIP_LOW(x, y) __builtin_shufflevector(x, y, 0, 4, 1, 5)
#define ZIP_HIGH(x, y) __builtin_shufflevector(x, y, 2, 6, 3, 7)
#endif

ALWAYS_INLINE void transpose_squares(char *to, int64_t to_step, const char *from, int64_t from_step)
{
    squares a = LOAD_SQUARES(from, from_step), b = LOAD_SQUARES(from + from_step, from_step);
    squares c = LOAD_SQUARES(from + 2 * from_step, from_step);
    squares d = LOAD_SQUARES(from + 3 * from_step, from_step);
    squares ac_low = ZIP_LOW(a, c), ac_high = ZIP_HIGH(a, c);
    squares bd_low = ZIP_LOW(b, d), bd_high = ZIP_HIGH(b, d);
    *(squares *)to = ZIP_LOW(ac_low, bd_low);
    *(squares *)(to + to_step) = ZIP_HIGH(ac_low, bd_low);
    *(squares *)(to + 2 * to_step) = ZIP_LOW(ac_high, bd_high);
    *(squares *)(to + 3 * to_step) = ZIP_HIGH(ac_high, bd_high);
}

/* The source is read in strips of sixteen runs, which hardware prefetchers can follow. The last
 * squares each way may overlap those before. */
static void transpose_words(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t rows, int64_t columns)
{
    enum { STRIP = SM_TRANSPOSE_SIDE, WIDTH = sizeof(squares) / 4, HEIGHT = 8 };
    for (int64_t strip = 0; strip < columns; strip += STRIP) {
        for (int64_t band = 0; band < rows; band += HEIGHT) {
            int64_t column = sm_min(strip, columns - STRIP), row = sm_min(band, rows - HEIGHT);
            char *target = to + row * to_step + column * 4;
            const char *source = from + column * from_step + row * 4;
            for (int64_t i = 0; i < STRIP; i += WIDTH)
                for (int64_t j = 0; j < HEIGHT; j += 4)
                    transpose_squares(target + j * to_step + i * 4, to_step,
                                      source + i * from_step + j * 4, from_step);
        }
    }
}
