/* Part of codes_template.h: products that make their weights in registers. */

/* Dot products, for lines that run along the depth */

enum { MAX_DOT_ROWS = 4 };

/* The sums of some lines with some rows. A single row has too few to hide the time that an addition
 * takes, so there the high halves of pairs have sums of their own, in the place of a second row. */
typedef vector dot_sums[SM_CODE_LINES][MAX_DOT_ROWS];

typedef struct {
    const char *codes[SM_CODE_LINES];
    int shifts[SM_CODE_LINES];
    const float *rows[MAX_DOT_ROWS];
    int64_t high_halves;
} dot_operands;

/* Adds the terms of one vector of each line. `factors` are the first line's. */
SPECIALISED void dot_step(sm_code_reading reading, int width, int height, dot_sums sums,
                          const sm_code_format *format, const dot_operands *in,
                          const float *factors, int64_t k)
{
    bool in_pairs = is_in_pairs(reading);
    UNROLLED_BLOCK
    for (int n = 0; n < width << in_pairs; n++) {
        int64_t j = n >> in_pairs;
        int half = n & in_pairs;
        const char *codes = in->codes[j] + k * element_size(reading, format);
        vector weights = read_values(reading, format, codes, in_pairs ? half : in->shifts[j]);
        if (reading != SM_DECODED_WEIGHTS)
            weights = scale_add(weights, splat(factors[2 * j * SM_DOT_FACTOR_PITCH]),
                                splat(factors[(2 * j + 1) * SM_DOT_FACTOR_PITCH]));
        UNROLLED_BLOCK
        for (int i = 0; i < height; i++) {
            vector *sum = &sums[j][height == 1 ? half : i];
            *sum = multiply_add(weights, load(in->rows[i] + half * in->high_halves + k), *sum);
        }
    }
}

/* A part of a product: some lines of the streams from `stream` on, and the rows from `row` on. */
typedef struct {
    int64_t stream, line, row;
} dot_corner;

/* Multiplies one line of each of `width` streams with `height` rows. */
SPECIALISED void dot_block(sm_code_reading reading, int width, int height, sm_code_format format,
                           const sm_code_dots *dots, dot_corner at)
{
    dot_operands in;
    in.high_halves = dots->count;
    dot_sums sums;
    UNROLLED_BLOCK
    for (int n = 0; n < SM_CODE_LINES * MAX_DOT_ROWS; n++)
        sums[n / MAX_DOT_ROWS][n % MAX_DOT_ROWS] = splat(0);
    UNROLLED_BLOCK
    for (int i = 0; i < height; i++)
        in.rows[i] = dots->activations + (at.row + i) * dots->pitch;
    UNROLLED_BLOCK
    for (int j = 0; j < width; j++) {
        in.codes[j] = dots->streams[at.stream + j].codes + at.line * dots->line_bytes;
        in.shifts[j] = dots->streams[at.stream + j].shift;
    }
    const float *factors =
        dots->factors + 2 * at.stream * SM_DOT_FACTOR_PITCH + at.line * dots->groups;
    int64_t size = element_size(reading, &format);
    for (int64_t k = 0, count = dots->count; k < count; k += SM_DOT_STEP) {
        if (reading != SM_DECODED_WEIGHTS && k * size % SM_LINE_BYTES == 0) {
            UNROLLED_BLOCK
            for (int j = 0; j < width; j++)
                __builtin_prefetch(in.codes[j] + k * size + dots->ahead);
        }
        UNROLLED_BLOCK
        for (int64_t v = 0; v < SM_DOT_STEP; v += LANES)
            dot_step(reading, width, height, sums, &format, &in, factors + (k >> dots->group_shift),
                     k + v);
    }
    UNROLLED_BLOCK
    for (int n = 0; n < width * height; n++) {
        int j = n / height, i = n % height;
        if (height == 1 && is_in_pairs(reading))
            sums[j][0] += sums[j][1];
        dots->sums[at.stream + j][at.line * dots->padded_rows + at.row + i] += total(sums[j][i]);
    }
}

SPECIALISED void dots_of_codes(sm_code_reading reading, const sm_code_format *format,
                               const sm_code_dots *dots)
{
    int width = dots->rows == 1 && !is_in_pairs(reading) ? SM_CODE_LINES : 2;
    for (dot_corner at = {0}; at.line < dots->lines; at.line++) {
        for (at.stream = 0; at.stream < SM_CODE_LINES; at.stream += width) {
            for (at.row = 0; at.row < dots->rows; at.row += MAX_DOT_ROWS) {
                if (dots->rows == 1)
                    dot_block(reading, is_in_pairs(reading) ? 2 : SM_CODE_LINES, 1, *format, dots,
                              at);
                else if (dots->rows - at.row > 2)
                    dot_block(reading, 2, MAX_DOT_ROWS, *format, dots, at);
                else
                    dot_block(reading, 2, 2, *format, dots, at);
            }
        }
    }
}

/* Three rows of four lines leave just enough of 16 registers for the operands. */
static void dots_of_weights(const sm_code_format *format, const sm_code_dots *dots)
{
    dot_corner at = {0};
    for (; dots->rows - at.row >= 3 && dots->rows - at.row != 4; at.row += 3)
        dot_block(SM_DECODED_WEIGHTS, SM_CODE_LINES, 3, *format, dots, at);
    for (; dots->rows - at.row >= 2; at.row += 2)
        dot_block(SM_DECODED_WEIGHTS, SM_CODE_LINES, 2, *format, dots, at);
    if (at.row < dots->rows)
        dot_block(SM_DECODED_WEIGHTS, SM_CODE_LINES, 1, *format, dots, at);
}

static void multiply_by_dots(const sm_code_format *format, sm_code_reading reading,
                             const sm_code_dots *dots)
{
    if (reading == SM_NIBBLE_PAIRS)
        dots_of_codes(SM_NIBBLE_PAIRS, format, dots);
    else if (reading == SM_FLIPPED_NIBBLE_PAIRS)
        dots_of_codes(SM_FLIPPED_NIBBLE_PAIRS, format, dots);
    else if (reading == SM_SIGNED_BYTES)
        dots_of_codes(SM_SIGNED_BYTES, format, dots);
    else if (reading == SM_BYTE_FIELDS)
        dots_of_codes(SM_BYTE_FIELDS, format, dots);
    else if (reading == SM_WORD_FIELDS)
        dots_of_codes(SM_WORD_FIELDS, format, dots);
    else
        dots_of_weights(format, dots);
}

/* Sweeps, for lines that run along the columns */

enum { SWEEP_VECTORS = 2, SWEEP_LENGTH = SWEEP_VECTORS * LANES };

SPECIALISED void sweep_step(sm_code_reading reading, const sm_code_format *format,
                            const sm_code_sweep *s, int rows, int64_t column)
{
    vector weights[SM_CODE_LINES][SWEEP_VECTORS];
    UNROLLED_BLOCK
    for (int n = 0; n < SM_CODE_LINES * SWEEP_VECTORS; n++) {
        int k = n % SM_CODE_LINES, v = n / SM_CODE_LINES;
        int64_t j = column + (int64_t)v * LANES;
        const char *codes = s->lines[k].codes + j * element_size(reading, format);
        weights[k][v] = read_values(reading, format, codes, s->lines[k].shift);
        if (reading == SM_DECODED_WEIGHTS)
            continue;
        weights[k][v] =
            scale_add(weights[k][v], load(s->lines[0].scales + j), load(s->lines[0].offsets + j));
        if (v == 0)
            __builtin_prefetch(codes + s->ahead);
    }
    for (int64_t i = 0; i < rows; i++) {
        float *to = s->sums + i * s->pitch + column;
        vector sums[SWEEP_VECTORS] = {load(to), load(to + LANES)};
        UNROLLED_BLOCK
        for (int k = 0; k < SM_CODE_LINES; k++) {
            vector activation = splat(s->activations[i * SM_CODE_LINES + k]);
            sums[0] = multiply_add(weights[k][0], activation, sums[0]);
            sums[1] = multiply_add(weights[k][1], activation, sums[1]);
        }
        store(to, sums[0]);
        store(to + LANES, sums[1]);
    }
}

/* The copies of the arguments cannot be changed by stores to the sums, so they stay in registers.
 */
SPECIALISED void sweep_as(sm_code_reading reading, sm_code_format format, sm_code_sweep s)
{
    for (int64_t j = 0; s.rows == 1 && j + SWEEP_LENGTH <= s.count; j += SWEEP_LENGTH)
        sweep_step(reading, &format, &s, 1, j);
    for (int64_t j = 0; s.rows > 1 && j + SWEEP_LENGTH <= s.count; j += SWEEP_LENGTH)
        sweep_step(reading, &format, &s, s.rows, j);
}

static void sweep_vectors(const sm_code_format *format, sm_code_reading reading,
                          const sm_code_sweep *sweep)
{
    if (reading == SM_SIGNED_BYTES)
        sweep_as(SM_SIGNED_BYTES, *format, *sweep);
    else if (reading == SM_BYTE_FIELDS)
        sweep_as(SM_BYTE_FIELDS, *format, *sweep);
    else if (reading == SM_WORD_FIELDS)
        sweep_as(SM_WORD_FIELDS, *format, *sweep);
    else
        sweep_as(SM_DECODED_WEIGHTS, *format, *sweep);
}

/* The last codes are copied, so that no memory behind them is read. */
static void multiply_by_sweep(const sm_code_format *format, sm_code_reading reading,
                              const sm_code_sweep *sweep)
{
    sweep_vectors(format, reading, sweep);
    int64_t size = element_size(reading, format);
    int64_t rest = sweep->count % SWEEP_LENGTH, done = sweep->count - rest;
    if (!rest)
        return;
    uint32_t codes[SM_CODE_LINES][SWEEP_LENGTH] = {{0}};
    sm_code_sweep last = *sweep;
    last.count = SWEEP_LENGTH;
    last.ahead = 0;
    last.sums += done;
    last.lines[0].scales += done;
    last.lines[0].offsets += done;
    for (int k = 0; k < SM_CODE_LINES; k++) {
        memcpy(codes[k], sweep->lines[k].codes + done * size, (size_t)(rest * size));
        last.lines[k].codes = (char *)codes[k];
    }
    sweep_vectors(format, reading, &last);
}
