/* Part of codes_template.h: products that make their weights in registers. */

/* Rounds to the nearest bf16 by Veltkamp's splitting, which takes far fewer steps than working on
 * the bits. Ties go to even, since the last bit of 65536 x is then 0. It overflows from 2^112
 * on. */
SPECIALISED vector split_off_bf16(vector x)
{
    return scale_add(x, splat(-65536), x * splat(65537));
}

/* Dot products, for lines that run along the depth */

enum { MAX_DOT_ROWS = 4 };

/* What the factors are applied to. */
typedef enum { SCALES_WEIGHTS, SCALES_AND_ROUNDS_WEIGHTS, SCALES_SUMS } scaling;

typedef vector dot_sums[SM_CODE_LINES][MAX_DOT_ROWS];

typedef struct {
    const char *codes[SM_CODE_LINES];
    int shifts[SM_CODE_LINES];
    const float *rows[MAX_DOT_ROWS];
    int64_t high_halves;
} dot_operands;

/* Adds the terms of one vector of each line. `factors` are the first line's. */
SPECIALISED void dot_step(sm_code_reading reading, scaling how, int width, int height,
                          dot_sums sums, const sm_code_format *format, const dot_operands *in,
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
        if (how == SCALES_AND_ROUNDS_WEIGHTS)
            weights = split_off_bf16(weights);
        UNROLLED_BLOCK
        for (int i = 0; i < height; i++)
            sums[j][i] =
                multiply_add(weights, load(in->rows[i] + half * in->high_halves + k), sums[j][i]);
    }
}

/* Adds the terms of a whole step of each line with a single row, and scales them together. In the
 * place of its high half, a pair gives its whole byte. */
SPECIALISED void single_row_step(sm_code_reading reading, dot_sums sums,
                                 const sm_code_format *format, const dot_operands *in,
                                 const float *scales, int64_t k)
{
    UNROLLED_BLOCK
    for (int64_t j = 0; j < SM_CODE_LINES; j++) {
        vector terms = splat(0);
        UNROLLED_BLOCK
        for (int64_t v = 0; v < SM_DOT_STEP; v += LANES) {
            const char *codes = in->codes[j] + (k + v) * element_size(reading, format);
            vector row = load(in->rows[0] + k + v);
            vector values =
                read_values(reading, format, codes, is_in_pairs(reading) ? 0 : in->shifts[j]);
            if (v == 0)
                terms = values * row;
            else
                terms = scale_add(values, row, terms);
            if (is_in_pairs(reading))
                terms = scale_add(real_of(read_pairs(reading, codes)),
                                  load(in->rows[0] + in->high_halves + k + v), terms);
        }
        sums[j][0] = multiply_add(terms, splat(scales[2 * j * SM_DOT_FACTOR_PITCH]), sums[j][0]);
    }
}

/* Adds what the offsets of a line give with a single row. */
SPECIALISED vector add_offsets(vector sum, const float *offsets, const sm_code_dots *dots)
{
    int64_t g = 0;
    for (; g + LANES <= dots->groups; g += LANES)
        sum = multiply_add(load(offsets + g), load(dots->group_sums + g), sum);
    float rest = 0;
    for (; g < dots->groups; g++)
        rest += offsets[g] * dots->group_sums[g];
    return sum + (vector){rest};
}

/* A part of a product: some lines of the streams from `stream` on, and the rows from `row` on. */
typedef struct {
    int64_t stream, line, row;
} dot_corner;

/* Multiplies one line of each of `width` streams with `height` rows. */
SPECIALISED void dot_block(sm_code_reading reading, scaling how, int width, int height,
                           sm_code_format format, const sm_code_dots *dots, dot_corner at)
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
        if (how == SCALES_SUMS) {
            single_row_step(reading, sums, &format, &in, factors + (k >> dots->group_shift), k);
            continue;
        }
        UNROLLED_BLOCK
        for (int64_t v = 0; v < SM_DOT_STEP; v += LANES)
            dot_step(reading, how, width, height, sums, &format, &in,
                     factors + (k >> dots->group_shift), k + v);
    }
    UNROLLED_BLOCK
    for (int n = 0; n < width * height; n++) {
        int j = n / height, i = n % height;
        if (how == SCALES_SUMS)
            sums[j][0] =
                add_offsets(sums[j][0], factors + (2 * j + 1) * (int64_t)SM_DOT_FACTOR_PITCH, dots);
        dots->sums[at.stream + j][at.line * dots->padded_rows + at.row + i] += total(sums[j][i]);
    }
}

/* Two lines at a time go with all rows. */
SPECIALISED void dots_of_rows(sm_code_reading reading, scaling how, int height,
                              const sm_code_format *format, const sm_code_dots *dots)
{
    for (dot_corner at = {0}; at.line < dots->lines; at.line++)
        for (at.stream = 0; at.stream < SM_CODE_LINES; at.stream += 2)
            for (at.row = 0; at.row < dots->rows; at.row += height)
                dot_block(reading, how, 2, height, *format, dots, at);
}

SPECIALISED void dots_of_one_row(sm_code_reading reading, scaling how, const sm_code_format *format,
                                 const sm_code_dots *dots)
{
    for (dot_corner at = {0}; at.line < dots->lines; at.line++)
        dot_block(reading, how, SM_CODE_LINES, 1, *format, dots, at);
}

SPECIALISED void dots_of_codes(sm_code_reading reading, const sm_code_format *format,
                               const sm_code_dots *dots)
{
    if (dots->group_sums)
        dots_of_one_row(reading, SCALES_SUMS, format, dots);
    else if (dots->rounds)
        dots_of_one_row(reading, SCALES_AND_ROUNDS_WEIGHTS, format, dots);
    else if (dots->rows <= 2)
        dots_of_rows(reading, SCALES_WEIGHTS, 2, format, dots);
    else
        dots_of_rows(reading, SCALES_WEIGHTS, MAX_DOT_ROWS, format, dots);
}

/* Three rows of four lines leave just enough of 16 registers for the operands. */
static void dots_of_weights(const sm_code_format *format, const sm_code_dots *dots)
{
    dot_corner at = {0};
    for (; dots->rows - at.row >= 3 && dots->rows - at.row != 4; at.row += 3)
        dot_block(SM_DECODED_WEIGHTS, SCALES_WEIGHTS, SM_CODE_LINES, 3, *format, dots, at);
    for (; dots->rows - at.row >= 2; at.row += 2)
        dot_block(SM_DECODED_WEIGHTS, SCALES_WEIGHTS, SM_CODE_LINES, 2, *format, dots, at);
    if (at.row < dots->rows)
        dot_block(SM_DECODED_WEIGHTS, SCALES_WEIGHTS, SM_CODE_LINES, 1, *format, dots, at);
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
    else if (reading == SM_NIBBLE_TABLE)
        dots_of_codes(SM_NIBBLE_TABLE, format, dots);
    else if (reading == SM_BYTE_FLOATS)
        dots_of_codes(SM_BYTE_FLOATS, format, dots);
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
    if (reading != SM_DECODED_WEIGHTS && s->rounds) {
        UNROLLED_BLOCK
        for (int n = 0; n < SM_CODE_LINES * SWEEP_VECTORS; n++)
            weights[n / SWEEP_VECTORS][n % SWEEP_VECTORS] =
                split_off_bf16(weights[n / SWEEP_VECTORS][n % SWEEP_VECTORS]);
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

/* The copies of the arguments cannot be changed by stores to the sums, so they stay in
 * registers. */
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
    else if (reading == SM_NIBBLE_TABLE)
        sweep_as(SM_NIBBLE_TABLE, *format, *sweep);
    else if (reading == SM_BYTE_FLOATS)
        sweep_as(SM_BYTE_FLOATS, *format, *sweep);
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
