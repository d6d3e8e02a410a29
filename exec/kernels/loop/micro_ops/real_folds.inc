/* The FOLD micro-ops on one real type: a part of real.inc. */

ALWAYS_INLINE VECTOR NAME(load_vector)(const REAL *from)
{
    VECTOR x;
    memcpy(&x, from, sizeof x);
    return x;
}

ALWAYS_INLINE VECTOR NAME(gather_vector)(bool multiply, VECTOR total, const REAL *from)
{
    return multiply ? total * NAME(load_vector)(from) : total + NAME(load_vector)(from);
}

ALWAYS_INLINE REAL NAME(join_lanes)(bool multiply, VECTOR x)
{
    REAL lanes[LANES];
    memcpy(lanes, &x, sizeof lanes);
    UNROLLED
    for (int64_t half = LANES / 2; half > 0; half /= 2)
        for (int64_t j = 0; j < half; j++)
            lanes[j] = multiply ? lanes[j] * lanes[j + half] : lanes[j] + lanes[j + half];
    return lanes[0];
}

/* The sum or product of a row. Four vectors gather it, to hide latency and to lose less. */
ALWAYS_INLINE REAL NAME(gather_row)(bool multiply, const REAL *row, int64_t width)
{
    REAL total = multiply ? 1 : 0;
    int64_t i = 0;
    if (width >= LANES) {
        VECTOR a = (VECTOR){0} + total, b = a, c = a, d = a;
        for (; i + 4 * LANES <= width; i += 4 * LANES) {
            a = NAME(gather_vector)(multiply, a, row + i);
            b = NAME(gather_vector)(multiply, b, row + i + LANES);
            c = NAME(gather_vector)(multiply, c, row + i + 2 * LANES);
            d = NAME(gather_vector)(multiply, d, row + i + 3 * LANES);
        }
        for (; i + LANES <= width; i += LANES)
            a = NAME(gather_vector)(multiply, a, row + i);
        total = NAME(join_lanes)(multiply, multiply ? (a * b) * (c * d) : (a + b) + (c + d));
    }
    for (int64_t left = width % LANES; left > 0; left--)
        total = multiply ? total * row[width - left] : total + row[width - left];
    return total;
}

ALWAYS_INLINE VECTOR NAME(repeat)(REAL x)
{
    return (VECTOR)((MASK){0} + (SIGNED)NAME(bits)(x));
}

/* Gives x in the lanes where it is strictly greater than y (or less, if not `up`), and y
 * elsewhere. */
ALWAYS_INLINE MASK NAME(further)(VECTOR x, VECTOR y, bool up)
{
#ifdef X86
    return (MASK)(up ? X86_REAL(max)(x, y) : X86_REAL(min)(x, y));
#else
    const MASK beyond = up ? x > y : x < y;
    return ((MASK)x & beyond) | ((MASK)y & ~beyond);
#endif
}

/* As `maximum` or `minimum`. The two choices differ only for zeros and NaNs, and OR keeps a NaN and
 * prefers -0. */
ALWAYS_INLINE VECTOR NAME(extreme)(VECTOR x, VECTOR y, bool up)
{
    const MASK a = NAME(further)(x, y, up), b = NAME(further)(y, x, up);
    return (VECTOR)(up ? (a & b) | ((a | b) & (SIGNED)((UNSIGNED)-1 >> 1)) : a | b);
}

ALWAYS_INLINE REAL NAME(extreme_lane)(VECTOR x, bool up)
{
    UNROLLED
    for (int left = LANES; left > 1; left /= 2)
        x = NAME(extreme)(NAME(unzip)(x, x, false), NAME(unzip)(x, x, true), up);
    return x[0];
}

/* A row of less than a vector, and `filler` in the other lanes. Memory is readable up to `end`. */
ALWAYS_INLINE VECTOR NAME(load_short_row)(const REAL *row, int64_t width, const REAL *end,
                                          REAL filler)
{
    static const SIGNED numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    MASK lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    REAL last[LANES];
    if (end - row < LANES)
        row = memcpy(memset(last, 0, sizeof last), row, (size_t)width * sizeof *row);
    const MASK inside = lanes < (SIGNED)width;
    return (VECTOR)(((MASK)NAME(load_vector)(row) & inside) |
                    ((MASK)NAME(repeat)(filler) & ~inside));
}

/* The maximum or minimum of a row. The last vectors may overlap those before. */
ALWAYS_INLINE REAL NAME(extreme_of_row)(bool up, REAL start, const REAL *row, int64_t width,
                                        const REAL *end)
{
    if (width < LANES)
        return NAME(extreme_lane)(NAME(load_short_row)(row, width, end, start), up);
    VECTOR a = NAME(repeat)(start), b = NAME(load_vector)(row + width - LANES);
    for (int64_t i = 0; i + LANES < width; i += 2 * LANES) {
        a = NAME(extreme)(a, NAME(load_vector)(row + i), up);
        b = NAME(extreme)(b, NAME(load_vector)(row + sm_min(i + LANES, width - LANES)), up);
    }
    return NAME(extreme_lane)(NAME(extreme)(a, b, up), up);
}

/* Each width is compiled on its own, so that a vector holds several rows. */
ALWAYS_INLINE void NAME(add_tiny_rows)(const sm_micro_op *micro_op, const sm_loop_block *block,
                                       int width)
{
    const REAL *from = INPUT(0);
    REAL *totals = OUTPUT;
    INDEPENDENT
    for (int64_t r = 0, rows = block->rows; r < rows; r++) {
        REAL sum = from[r * width];
        for (int i = 1; i < width; i++)
            sum += from[r * width + i];
        totals[r] += sum;
    }
}

static void NAME(fold)(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const bool by_rows = micro_op->code == SM_MICRO_FOLD_ROWS, adds = micro_op->detail == SM_OP_ADD;
    const int64_t length = by_rows ? block->width : block->count;
    const REAL *end = (const REAL *)INPUT(0) + block->count;
    if (adds && by_rows && length == 2)
        NAME(add_tiny_rows)(micro_op, block, 2);
    else if (adds && by_rows && length == 3)
        NAME(add_tiny_rows)(micro_op, block, 3);
    else if (adds && by_rows && length == 4)
        NAME(add_tiny_rows)(micro_op, block, 4);
    else if (adds && by_rows && length < LANES)
        EACH_ROW(REAL, total + NAME(join_lanes)(false, NAME(load_short_row)(row, width, end, 0)));
    else if (adds)
        EACH_ROW(REAL, total + NAME(gather_row)(false, row, width));
    else if (micro_op->detail == SM_OP_MULTIPLY)
        EACH_ROW(REAL, total * NAME(gather_row)(true, row, width));
    else if (micro_op->detail == SM_OP_MAXIMUM)
        EACH_ROW(REAL, NAME(extreme_of_row)(true, total, row, width, end));
    else
        EACH_ROW(REAL, NAME(extreme_of_row)(false, total, row, width, end));
}
