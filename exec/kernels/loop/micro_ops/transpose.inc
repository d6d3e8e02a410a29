/* Transposes 32-bit elements, a block of SQUARES_WIDTH by SQUARES_HEIGHT at a time. */

#if VECTOR_BYTES == 64

/* A vector is a cache line, so none is needed twice even if all share a set. */
enum { SQUARES_WIDTH = WORD_LANES, SQUARES_HEIGHT = WORD_LANES };

ALWAYS_INLINE void transpose_squares(char *to, int64_t to_step, const char *from, int64_t from_step)
{
    vector_f32 square[WORD_LANES];
    UNROLLED
    for (int i = 0; i < WORD_LANES; i++)
        square[i] = *(const unaligned_f32 *)(from + i * from_step);
    transpose_f32(square);
    UNROLLED
    for (int i = 0; i < WORD_LANES; i++)
        *(unaligned_f32 *)(to + i * to_step) = square[i];
}

#else

/* One or two squares of four lie side by side in a vector. Shuffles then stay within 128 bits,
 * where they are cheap. */
enum { SQUARES_WIDTH = WORD_LANES, SQUARES_HEIGHT = 4 };

typedef uint32_t quad __attribute__((vector_size(16), aligned(1), may_alias));

#if VECTOR_BYTES == 32
typedef uint32_t squares __attribute__((vector_size(32), aligned(1), may_alias));
#define LOAD_SQUARES(at, stride)                                                                   \
    __builtin_shufflevector(*(const quad *)(at), *(const quad *)((at) + 4 * (stride)), 0, 1, 2, 3, \
                            4, 5, 6, 7)
#define ZIP_LOW(x, y) __builtin_shufflevector(x, y, 0, 8, 1, 9, 4, 12, 5, 13)
#define ZIP_HIGH(x, y) __builtin_shufflevector(x, y, 2, 10, 3, 11, 6, 14, 7, 15)
#else
typedef quad squares;
#define LOAD_SQUARES(at, stride) (*(const quad *)(at))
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

#endif

/* Fetches the next few lines of a strip, in the order of their addresses, which memory serves
 * fastest. `ahead` is the start of a run, and `done` the bytes of it that are on their way. */
ALWAYS_INLINE void fetch_lines(uintptr_t *ahead, int64_t *done, int64_t run_bytes, int64_t stride,
                               int lines)
{
    for (int i = 0; i < lines; i++) {
        __builtin_prefetch((const void *)(*ahead + (uintptr_t)*done), 0, 2);
        *done += 64;
        if (*done >= run_bytes) {
            *done = 0;
            *ahead += (uintptr_t)stride;
        }
    }
}

/* The source is read in strips of sixteen runs, while the next is fetched. The last squares each
 * way may overlap those before. */
static void transpose_words(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t rows, int64_t columns)
{
    enum { STRIP = SM_TRANSPOSE_SIDE, HEIGHT = SQUARES_HEIGHT > 8 ? SQUARES_HEIGHT : 8 };
    for (int64_t strip = 0; strip < columns; strip += STRIP) {
        uintptr_t ahead = (uintptr_t)from + (uintptr_t)((strip + STRIP) * from_step);
        for (int64_t band = 0, fetched = 0; band < rows; band += HEIGHT) {
            int64_t column = sm_min(strip, columns - STRIP), row = sm_min(band, rows - HEIGHT);
            char *target = to + row * to_step + column * 4;
            const char *source = from + column * from_step + row * 4;
            fetch_lines(&ahead, &fetched, rows * 4, from_step, STRIP * HEIGHT * 4 / 64);
            for (int64_t i = 0; i < STRIP; i += SQUARES_WIDTH)
                for (int64_t j = 0; j < HEIGHT; j += SQUARES_HEIGHT)
                    transpose_squares(target + j * to_step + i * 4, to_step,
                                      source + i * from_step + j * 4, from_step);
        }
    }
}
