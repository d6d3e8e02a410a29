/* Quantised products with few rows of activations. A task makes a block of columns for one index of
 * the batch. Only the blocks depend on the number of threads, and no sum depends on them. */
#include "exec/kernels/product/quantised/thin.h"

#include <math.h>
#include <string.h>

#include "exec/kernels/product/convert.h"

enum {
    MOST_DOT_ROWS = 32,
    MOST_SWEEP_ROWS = 16,
    MOST_ROWS_IN_REGISTERS = 8, /* with more, dot products decode each line only once */
    DOT_ROW_PADDING = 4,
    CACHED_FLOATS = 6144,   /* that are read again and again, and stay in the first cache */
    SHORTEST_PART = 128,    /* that repays setting it up */
    SUMS_OF_DOTS = 1 << 15, /* in a block */
    SWEPT_DEPTH = 256,      /* whose activations are converted at once */
    TASK_WEIGHTS = 1 << 16, /* that are worth handing to another thread */
    MOST_FACTOR_SETS = SM_MAX_FIELDS
};

struct sm_thin_product {
    const sm_decoder *decoder;
    int threads, rows;
    /* The lines that are taken together, since they are fields of the same codes: along the depth
     * for dot products, and along the columns for sweeps. */
    int fields;
    int part;  /* the most weights of a line that are taken at once */
    int block; /* dot products: the columns of a task */
    int64_t blocks, tasks;
    /* The sizes of a thread's arrays, in floats. */
    int64_t part_floats, activation_floats, sum_floats;
    int factor_sets, table_capacity;
};

typedef struct {
    const sm_thin_product *product;
    const sm_call *call;
    sm_decoding decoding;
    char *scratch;
} job;

/* A block at one index of the batch, and the scratch of the thread that makes it. */
typedef struct {
    const sm_thin_product *product;
    const sm_weight_layout *layout;
    const sm_decoding *decoding;
    sm_weight_offsets origin;
    sm_matrix activations, result; /* with no columns yet */
    sm_offset_table rows[2], columns, dense_rows, adjacent;
    float *line, *weights, *packed, *sums;
    sm_line_factors factors[MOST_FACTOR_SETS];
} task;

/* Planning */

/* Whether the innermost axis of the depth runs through the halves of a byte, in either order. */
static bool has_nibble_pairs(const sm_decoder *decoder)
{
    const sm_weight_layout *layout = &decoder->layout;
    if (decoder->format.reading != SM_BYTE_FIELDS || decoder->format.mask != 15 ||
        !layout->depth.count)
        return false;
    const sm_weight_axis *last = &layout->depth.at[layout->depth.count - 1];
    return last->size == 2 && last->stride.at[SM_IN_FIELDS] == 1 && layout->field_count == 2 &&
           layout->shifts[0] + layout->shifts[1] == 4 && layout->shifts[0] % 4 == 0 &&
           sm_same_step_operands(&last->stride, &(sm_weight_offsets){{0}});
}

/* Where a field's activations and weights go, counted in parts. The low halves come first. */
static int64_t place_of_field(const sm_thin_product *p, int64_t field)
{
    return p->fields == 2 ? p->decoder->layout.shifts[field] / 4 : 0;
}

static int64_t blocks_wanted(const sm_thin_product *p)
{
    const sm_gemm *gemm = &p->decoder->layout.gemm;
    int64_t weights = sm_axes_size(&gemm->columns) * sm_axes_size(&gemm->depth);
    return sm_clamp(weights / TASK_WEIGHTS, 1, sm_ceil_div(p->threads, sm_axes_size(&gemm->batch)));
}

/* A part holds whole groups if it can, so that each starts as the first does. */
static void plan_dots(sm_thin_product *p)
{
    const sm_weight_layout *layout = &p->decoder->layout;
    p->fields = has_nibble_pairs(p->decoder) ? 2 : 1;
    int64_t limit = CACHED_FLOATS / p->fields / sm_min(p->rows, MOST_ROWS_IN_REGISTERS - 2);
    limit = sm_min(limit, SM_LONGEST_PART / p->fields);
    bool in_groups = layout->group <= limit && layout->group % SM_DOT_STEP == 0;
    p->part =
        sm_gemm_even_block(layout->length, limit, in_groups ? layout->group : SM_CODE_PADDING);
    int64_t columns = sm_axes_size(&layout->gemm.columns);
    int64_t rows = sm_round_up(p->rows, DOT_ROW_PADDING);
    p->block = sm_gemm_even_block(
        columns,
        sm_min(SUMS_OF_DOTS / rows, sm_ceil_div(columns, blocks_wanted(p)) + SM_CODE_LINES - 1),
        SM_CODE_LINES);
    p->blocks = sm_ceil_div(columns, p->block);
    p->part_floats = sm_max(sm_gemm_pitch((int64_t)p->part * p->fields) + 2 * SM_CODE_PADDING,
                            2 * SM_DOT_FACTOR_PITCH);
    p->activation_floats = rows * p->part_floats;
    p->sum_floats = sm_round_up(rows * (p->block + SM_CODE_LINES), 16);
    p->factor_sets = 1;
}

static void plan_sweeps(sm_thin_product *p)
{
    const sm_weight_layout *layout = &p->decoder->layout;
    p->fields = 1;
    for (int d = layout->columns.count - 1; d >= 0 && layout->columns.at[d].stride.at[SM_IN_FIELDS];
         d--)
        p->fields *= (int)layout->columns.at[d].size;
    int64_t lines = sm_weight_axes_size(&layout->columns) / p->fields;
    int64_t limit = sm_max(CACHED_FLOATS / p->fields / (p->rows + 2), SHORTEST_PART);
    int64_t share = sm_ceil_div(layout->length, sm_ceil_div(blocks_wanted(p), lines));
    p->part = sm_gemm_even_block(layout->length, sm_min(limit, share + SM_CODE_PADDING - 1),
                                 SM_CODE_PADDING);
    p->blocks = lines * sm_ceil_div(layout->length, p->part);
    p->part_floats = sm_gemm_pitch(p->part) + 2 * SM_CODE_PADDING;
    p->activation_floats = (int64_t)p->rows * SWEPT_DEPTH;
    p->sum_floats = p->part_floats * p->rows * p->fields;
    p->factor_sets = p->fields;
}

const sm_thin_product *sm_thin_product_create(sm_arena *arena, const sm_decoder *decoder,
                                              const sm_cpu *cpu)
{
    const sm_weight_layout *layout = &decoder->layout;
    int64_t rows = sm_axes_size(&layout->gemm.rows), batch = sm_axes_size(&layout->gemm.batch);
    if (rows > (layout->along_depth ? MOST_DOT_ROWS : MOST_SWEEP_ROWS))
        return NULL;
    sm_thin_product p = {
        .decoder = decoder, .threads = sm_pool_threads(cpu->pool), .rows = (int)rows};
    (layout->along_depth ? plan_dots : plan_sweeps)(&p);
    int64_t weights =
        batch * sm_axes_size(&layout->gemm.columns) * sm_axes_size(&layout->gemm.depth);
    p.tasks = sm_clamp(weights / TASK_WEIGHTS, 1, p.threads > 1 ? batch * p.blocks : 1);
    p.table_capacity = (int)sm_round_up(sm_max(sm_max(p.part, p.block), SWEPT_DEPTH), 16);
    return SM_COPY(arena, &p, 1);
}

/* Scratch */

enum { TABLES = 5 };

static int64_t thread_bytes(const sm_thin_product *p)
{
    int64_t floats = p->table_capacity + (SM_CODE_LINES + 2 * p->factor_sets + 1) * p->part_floats +
                     p->activation_floats + p->sum_floats;
    return floats * (int64_t)sizeof(float) +
           (int64_t)TABLES * p->table_capacity * SM_OFFSET_ENTRY_BYTES;
}

int64_t sm_thin_product_scratch_bytes(const sm_thin_product *product)
{
    return product->threads * thread_bytes(product);
}

static void divide_scratch(task *t, char *scratch)
{
    const sm_thin_product *p = t->product;
    sm_offset_table *tables[TABLES] = {t->rows, t->rows + 1, &t->columns, &t->dense_rows,
                                       &t->adjacent};
    for (int i = 0; i < TABLES; i++) {
        *tables[i] = sm_offset_table_at(scratch, p->table_capacity);
        scratch += (int64_t)p->table_capacity * SM_OFFSET_ENTRY_BYTES;
    }
    t->line = (float *)scratch;
    t->weights = t->line + p->table_capacity;
    t->packed = t->weights + SM_CODE_LINES * p->part_floats;
    t->sums = t->packed + p->activation_floats;
    float *spare = t->sums + p->sum_floats;
    for (int64_t i = 0; i < p->factor_sets; i++)
        t->factors[i] = (sm_line_factors){.scales = spare + (2 * i + 1) * p->part_floats,
                                          .offsets = spare + (2 * i + 2) * p->part_floats,
                                          .spare = spare,
                                          .for_each_weight = !t->layout->along_depth};
}

/* Activations and results */

/* The columns of a tensor's matrix that an interval of some axes names. */
static sm_matrix columns_of(task *t, sm_matrix matrix, const sm_gemm_axes *axes, sm_side side,
                            int64_t first, int count)
{
    matrix.columns = sm_offsets_along(&t->columns, axes, side, first, count);
    matrix.data = (char *)matrix.data + t->columns.origin * sm_type_size(matrix.type);
    t->columns.count = 0; /* the table serves other axes next */
    return matrix;
}

static sm_matrix dense_matrix(task *t, float *data, int64_t pitch, int columns)
{
    return (sm_matrix){SM_F32, data, sm_offsets_even(&t->dense_rows, pitch, t->product->rows),
                       sm_offsets_even(&t->adjacent, 1, columns)};
}

static void pack_activations(task *t, float *to, int64_t pitch, int64_t first, int count)
{
    sm_matrix from = columns_of(t, t->activations, &t->layout->gemm.depth, SM_LEFT, first, count);
    sm_matrix dense = dense_matrix(t, to, pitch, count);
    sm_matrix_gather(t->product->decoder->isa, &dense, &from, t->line);
}

static void store_sums(task *t, float *sums, int64_t pitch, int64_t first, int count)
{
    sm_matrix to = columns_of(t, t->result, &t->layout->gemm.columns, SM_RESULT, first, count);
    sm_matrix dense = dense_matrix(t, sums, pitch, count);
    sm_matrix_scatter(t->product->decoder->isa, &to, &dense, t->line);
}

/* Dot products */

static bool has_plain_groups(const sm_thin_product *p)
{
    int64_t length = p->decoder->layout.length, group = p->decoder->layout.group;
    bool tiles_parts = (group & (group - 1)) == 0 && (p->part % group == 0 || p->part >= length);
    return group % SM_DOT_STEP == 0 && (group == length || tiles_parts);
}

/* Decodes the fields of a part end to end, with zeros up to `padded` weights for each. */
static sm_line_of_codes decode_fields(task *t, sm_line_part part, int padded, int j, int64_t ahead)
{
    float *weights = t->weights + j * t->product->part_floats;
    sm_weight_offsets line = *part.line;
    int64_t first_field = line.at[SM_IN_FIELDS];
    part.line = &line;
    for (int64_t i = 0; i < t->product->fields; i++) { /* in order, since each overruns its place */
        int64_t field = place_of_field(t->product, i);
        line.at[SM_IN_FIELDS] = first_field + field;
        float *to = weights + i * padded;
        sm_decode_part(t->decoding, part, t->factors, i ? 0 : ahead, to);
        for (int k = part.count; k < padded; k++)
            to[k] = 0;
    }
    return (sm_line_of_codes){.codes = (const char *)weights};
}

static void add_decoded_dots(task *t, sm_line_part part, sm_weight_cursor *streams,
                             sm_code_dots *dots)
{
    int padded = (int)sm_round_up(part.count, SM_DOT_STEP);
    dots->count = padded * t->product->fields;
    for (int j = 0; j < SM_CODE_LINES; j++) {
        part.line = &streams[j].offsets;
        dots->streams[j] = decode_fields(t, part, padded, j, dots->ahead);
    }
    t->product->decoder->kernels->dots(&t->product->decoder->format, SM_DECODED_WEIGHTS, dots);
}

/* Readies a single row for the kernel that applies factors to sums, and gives the sums of its
 * groups. Gives NULL if the activations are so large or so small that this might overflow or
 * underflow. */
static const float *prepare_single_row(task *t, int count, int groups)
{
    float *low = t->packed, *high = low + (t->product->fields == 2 ? count : 0), *sums = t->line;
    float magnitude = 0;
    for (int g = 0, k = 0; g < groups; g++) {
        float parts[4] = {0}, sizes[4] = {0};
        for (int stop = k + count / groups; k < stop; k += 4) {
            for (int i = 0; i < 4; i++) {
                parts[i] += low[k + i] + high[k + i];
                sizes[i] += fabsf(low[k + i]) + fabsf(high[k + i]);
            }
        }
        sums[g] = (parts[0] + parts[1] + parts[2] + parts[3]) * (high == low ? 0.5F : 1);
        magnitude += sizes[0] + sizes[1] + sizes[2] + sizes[3];
    }
    if (!(magnitude < 0x1p100F && magnitude > 0x1p-80F))
        return NULL;
    for (int k = 0; high != low && k < count; k++) {
        high[k] *= 0x1p-4F;
        low[k] -= high[k];
    }
    return sums;
}

/* Takes as many lines of each stream as are evenly spaced and have room for their factors, and
 * moves the cursors to the last of them. */
static void add_coded_dots(task *t, sm_line_part part, sm_weight_cursor *streams,
                           int64_t most_lines, sm_code_dots *dots)
{
    const sm_decoder *decoder = t->product->decoder;
    const sm_weight_axes *columns = &t->layout->columns;
    int last = (int)sm_max(columns->count - 1, 0);
    const sm_weight_axis *axis = &columns->at[last];
    int64_t lines = sm_min(most_lines, SM_DOT_FACTORS / dots->groups);
    for (int j = 0; j < SM_CODE_LINES; j++)
        lines = sm_min(lines, axis->size - streams[j].index[last]);
    dots->lines = columns->count && !axis->stride.at[SM_IN_FIELDS] ? (int)lines : 1;
    dots->line_bytes = axis->stride.at[SM_IN_CODES] * t->layout->element_size;
    for (int64_t j = 0; j < SM_CODE_LINES; j++) {
        float *scales = t->weights + 2 * j * SM_DOT_FACTOR_PITCH;
        part.line = &streams[j].offsets;
        dots->streams[j] = sm_codes_of(t->decoding, part);
        sm_fold_lines(t->decoding, part, &axis->stride, dots->lines, dots->groups,
                      &(sm_line_factors){.scales = scales,
                                         .offsets = scales + SM_DOT_FACTOR_PITCH,
                                         .spare = t->factors->spare});
        streams[j].index[last] += dots->lines - 1;
        for (int s = 0; s < SM_WEIGHT_STREAMS; s++)
            streams[j].offsets.at[s] += (dots->lines - 1) * axis->stride.at[s];
    }
    sm_code_reading pairs = decoder->format.flip ? SM_FLIPPED_NIBBLE_PAIRS : SM_NIBBLE_PAIRS;
    decoder->kernels->dots(&decoder->format,
                           t->product->fields == 2 ? pairs : decoder->format.reading, dots);
}

/* Adds the terms of one part of each column's line. The lines that are read together lie far apart,
 * so that each belongs to a long stream through memory. */
static void add_dots(task *t, sm_line_part part, sm_span columns)
{
    const sm_thin_product *p = t->product;
    const sm_weight_axes *axes = &t->layout->columns;
    bool rounds = p->decoder->final_type == SM_BF16;
    bool in_registers = sm_decodes_in_registers(t->decoding) && has_plain_groups(p) &&
                        p->rows <= (rounds                      ? 1
                                    : p->decoder->format.values ? DOT_ROW_PADDING
                                                                : MOST_ROWS_IN_REGISTERS);
    int64_t apart = sm_ceil_div(sm_span_length(columns), SM_CODE_LINES);
    sm_code_dots dots = {.lines = 1,
                         .count = part.count,
                         .ahead = sm_weight_fetch_distance(t->layout, axes, 1, part.count),
                         .factors = t->weights,
                         .activations = t->packed,
                         .pitch = p->part_floats,
                         .rows = p->rows,
                         .rounds = rounds,
                         .padded_rows = (int)sm_round_up(p->rows, DOT_ROW_PADDING)};
    bool several_groups = in_registers && t->layout->group < part.count;
    dots.groups = several_groups ? part.count / (int)t->layout->group : 1;
    dots.group_shift =
        __builtin_ctzll(several_groups ? (uint64_t)t->layout->group : SM_LONGEST_PART);
    if (in_registers && p->rows == 1 && !rounds && p->decoder->may_scale_sums)
        dots.group_sums = prepare_single_row(t, part.count, dots.groups);
    sm_weight_cursor streams[SM_CODE_LINES];
    for (int j = 0; j < SM_CODE_LINES; j++)
        streams[j] = sm_weight_cursor_at(part.line, axes, columns.start + j * apart);
    for (int64_t i = 0; i < apart; i += dots.lines) {
        for (int j = 0; j < SM_CODE_LINES; j++)
            dots.sums[j] = t->sums + (i + j * apart) * dots.padded_rows;
        if (in_registers)
            add_coded_dots(t, part, streams, apart - i, &dots);
        else
            add_decoded_dots(t, part, streams, &dots);
        for (int j = 0; j < SM_CODE_LINES; j++)
            sm_weight_cursor_advance(&streams[j], axes);
    }
}

/* The sums of dot products lie column by column. */
static void store_dots(task *t, sm_span columns)
{
    const sm_thin_product *p = t->product;
    int64_t rows = sm_round_up(p->rows, DOT_ROW_PADDING), length = p->part_floats;
    for (int64_t first = 0; first < sm_span_length(columns); first += length) {
        int count = (int)sm_min(length, sm_span_length(columns) - first);
        for (int64_t i = 0; i < p->rows; i++)
            for (int64_t j = 0; j < count; j++)
                t->packed[i * length + j] = t->sums[(first + j) * rows + i];
        store_sums(t, t->packed, length, columns.start + first, count);
    }
}

static void make_dots(task *t, int64_t block)
{
    const sm_thin_product *p = t->product;
    const sm_weight_layout *layout = t->layout;
    sm_span columns = {block * p->block,
                       sm_min((block + 1) * p->block, sm_axes_size(&layout->gemm.columns))};
    memset(t->sums, 0, (size_t)p->sum_floats * sizeof(float));
    for (int64_t k = 0; k < sm_weight_axes_size(&layout->depth); k += p->fields) {
        sm_weight_offsets line = t->origin;
        sm_weight_offsets_add(&line, &layout->depth, k);
        for (int64_t start = 0; start < layout->length; start += p->part) {
            int count = (int)sm_min(p->part, layout->length - start);
            int padded = (int)sm_round_up(count, SM_DOT_STEP);
            if (padded > count || p->rows % DOT_ROW_PADDING)
                memset(t->packed, 0, (size_t)p->activation_floats * sizeof(float));
            for (int64_t field = 0; field < p->fields; field++)
                pack_activations(t, t->packed + place_of_field(p, field) * padded, p->part_floats,
                                 (k + field) * layout->length + start, count);
            add_dots(t, (sm_line_part){&line, start, count}, columns);
        }
    }
    store_dots(t, columns);
}

/* Sweeps */

/* Takes the next lines of the depth, at most `limit`, as long as they have the same factors. */
static int take_lines(const task *t, sm_weight_cursor *cursor, int limit, sm_weight_offsets *lines)
{
    int count = 0;
    do {
        lines[count++] = cursor->offsets;
        sm_weight_cursor_advance(cursor, &t->layout->depth);
    } while (count < limit && (!sm_decodes_in_registers(t->decoding) ||
                               sm_same_step_operands(lines, &cursor->offsets)));
    return count;
}

/* Adds the terms of `count` lines in one field. The sweep's other lines and activations are
 * zeros. */
static void sweep_field(task *t, sm_code_sweep *sweep, const sm_weight_offsets *lines, int count,
                        int64_t start, int field)
{
    const sm_thin_product *p = t->product;
    bool in_registers = sm_decodes_in_registers(t->decoding);
    for (int k = 0; k < SM_CODE_LINES; k++) {
        sm_line_part part = {&lines[k], start, sweep->count};
        float *weights = t->weights + k * p->part_floats;
        sweep->lines[k] = (sm_line_of_codes){(const char *)weights, 0, weights, weights};
        if (k >= count)
            memset(weights, 0, (size_t)sweep->count * sizeof(float));
        else if (!in_registers)
            sm_decode_part(t->decoding, part, &t->factors[field], sweep->ahead, weights);
        else
            sweep->lines[k] = k ? sm_codes_of(t->decoding, part)
                                : sm_line_of(t->decoding, part, &t->factors[field]);
    }
    sweep->sums = t->sums + (int64_t)field * p->rows * p->part_floats;
    p->decoder->kernels->sweep(
        &p->decoder->format, in_registers ? p->decoder->format.reading : SM_DECODED_WEIGHTS, sweep);
}

/* Adds the terms of `depth` lines from the cursor on, whose activations are packed. */
static void add_sweeps(task *t, sm_weight_cursor *cursor, int depth, sm_span part,
                       const sm_weight_offsets *fields)
{
    const sm_thin_product *p = t->product;
    float activations[MOST_SWEEP_ROWS][SM_CODE_LINES];
    sm_code_sweep sweep = {.count = (int)sm_span_length(part),
                           .ahead = sm_weight_fetch_distance(t->layout, &t->layout->depth,
                                                             SM_CODE_LINES, sm_span_length(part)),
                           .rounds = p->decoder->final_type == SM_BF16,
                           .activations = activations[0],
                           .rows = p->rows,
                           .pitch = p->part_floats};
    for (int done = 0, count; done < depth; done += count) {
        sm_weight_offsets lines[SM_CODE_LINES];
        count = take_lines(t, cursor, (int)sm_min(SM_CODE_LINES, depth - done), lines);
        for (int i = 0; i < p->rows; i++)
            for (int k = 0; k < SM_CODE_LINES; k++)
                activations[i][k] = k < count ? t->packed[i * SWEPT_DEPTH + done + k] : 0;
        for (int field = 0; field < p->fields; field++) {
            for (int k = 0; field > 0 && k < count; k++)
                for (int s = 0; s < SM_WEIGHT_STREAMS; s++)
                    lines[k].at[s] += fields[field].at[s] - fields[field - 1].at[s];
            sweep_field(t, &sweep, lines, count, part.start, field);
        }
    }
}

static void make_sweeps(task *t, int64_t block)
{
    const sm_thin_product *p = t->product;
    const sm_weight_layout *layout = t->layout;
    int64_t parts = sm_ceil_div(layout->length, p->part), first_line = block / parts * p->fields;
    sm_span part = {block % parts * p->part, sm_min((block % parts + 1) * p->part, layout->length)};
    sm_weight_offsets fields[MOST_FACTOR_SETS];
    for (int field = 0; field < p->fields; field++) {
        fields[field] = t->origin;
        sm_weight_offsets_add(&fields[field], &layout->columns, first_line + field);
    }
    memset(t->sums, 0, (size_t)p->sum_floats * sizeof(float));
    sm_weight_cursor cursor = sm_weight_cursor_at(fields, &layout->depth, 0);
    int64_t depth = sm_weight_axes_size(&layout->depth);
    for (int64_t first = 0; first < depth; first += SWEPT_DEPTH) {
        int count = (int)sm_min(SWEPT_DEPTH, depth - first);
        pack_activations(t, t->packed, SWEPT_DEPTH, first, count);
        add_sweeps(t, &cursor, count, part, fields);
    }
    for (int64_t field = 0; field < p->fields; field++)
        store_sums(t, t->sums + field * p->rows * p->part_floats, p->part_floats,
                   (first_line + field) * layout->length + part.start, (int)sm_span_length(part));
}

/* Tasks */

static sm_matrix rows_of(task *t, const sm_view *view, sm_side side, int64_t batch)
{
    const sm_gemm *gemm = &t->layout->gemm;
    return (sm_matrix){
        .type = view->type,
        .data = view->data + sm_axes_offset(&gemm->batch, side, batch) * sm_type_size(view->type),
        .rows =
            sm_offsets_along(&t->rows[side == SM_RESULT], &gemm->rows, side, 0, t->product->rows)};
}

static void run_task(void *context, int64_t index, int thread)
{
    const job *j = context;
    const sm_thin_product *p = j->product;
    task t;
    t.product = p;
    t.layout = &p->decoder->layout;
    t.decoding = &j->decoding;
    divide_scratch(&t, j->scratch + thread * thread_bytes(p));
    sm_span numbers =
        sm_span_tile(sm_axes_size(&t.layout->gemm.batch) * p->blocks, p->tasks, index);
    for (int64_t number = numbers.start; number < numbers.stop; number++) {
        int64_t batch = number / p->blocks;
        t.origin = t.layout->origin;
        sm_weight_offsets_add(&t.origin, &t.layout->batch, batch);
        t.activations = rows_of(&t, &j->call->operands[!p->decoder->side], SM_LEFT, batch);
        t.result = rows_of(&t, j->call->results, SM_RESULT, batch);
        (t.layout->along_depth ? make_dots : make_sweeps)(&t, number % p->blocks);
    }
}

void sm_thin_product_run(const sm_thin_product *product, const sm_call *call, void *scratch)
{
    job j = {product, call, sm_decoding_start(product->decoder, call), scratch};
    sm_pool_run(product->tasks > 1 ? call->cpu->pool : NULL, product->tasks, run_task, &j);
}
