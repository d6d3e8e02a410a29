/* A pass gives each lane a line of its own. Where lines are few or long, it instead deals the
 * elements of one line out to the lanes. The transforms of these strands are then twisted together
 * by one more stage across the lanes.
 *
 * An inverse is the conjugate of the transform of the conjugate. The half of a real signal's
 * spectrum that is not stored mirrors the other. */
#include "exec/kernels/fourier/pass.h"

#include "exec/kernels/structured/views.h"
#include "partition/rules/fft_stages.h"

enum { FEWEST_STRANDS = 4 };

static bool is_real(sm_type type)
{
    return type == sm_type_component(type);
}

/* Goes through the lines of a view in row-major order. */
typedef struct {
    sm_fourier_lines lines; /* those that were taken last */
    char *data;
    int64_t offset, left;
    int rank;
    int64_t index[SM_MAX_RANK], extent[SM_MAX_RANK], step[SM_MAX_RANK];
} line_walk;

static line_walk start_walk(const sm_fft_pass *pass, const sm_view *view, int64_t first,
                            sm_complex factor)
{
    const int64_t size = sm_type_size(view->type);
    line_walk walk = {.lines = {.count = sm_span_length(view->box.span[pass->dimension]),
                                .step = view->stride[pass->dimension] * size,
                                .is_real = is_real(view->type),
                                .factor = factor},
                      .data = view->data,
                      .left = sm_line_count(&view->box, pass->dimension) - first};
    for (int d = view->box.rank - 1; d >= 0; d--) {
        if (d == pass->dimension || sm_span_length(view->box.span[d]) == 1)
            continue;
        const int k = walk.rank++;
        walk.extent[k] = sm_span_length(view->box.span[d]);
        walk.step[k] = view->stride[d] * size;
        walk.index[k] = first % walk.extent[k];
        walk.offset += walk.index[k] * walk.step[k];
        first /= walk.extent[k];
    }
    if (pass->pair_roots && walk.lines.is_real) {
        walk.lines.count /= 2;
        walk.lines.step *= 2;
        walk.lines.is_real = false;
    }
    return walk;
}

/* Takes a line for each lane. Lanes that are left over repeat the last line. */
static void take_lines(line_walk *walk, int lanes)
{
    if (walk->rank && walk->index[0] + lanes < walk->extent[0]) {
        const int64_t step = walk->step[0];
        char *first = walk->data + walk->offset;
        for (int lane = 0; lane < lanes; lane++)
            walk->lines.start[lane] = first + lane * step;
        walk->index[0] += lanes;
        walk->offset += lanes * step;
        walk->left -= lanes;
        return;
    }
    for (int lane = 0; lane < lanes; lane++) {
        walk->lines.start[lane] = walk->data + walk->offset;
        if (walk->left == 1)
            continue;
        walk->left--;
        int k = 0;
        for (; ++walk->index[k] == walk->extent[k]; k++) {
            walk->offset -= (walk->extent[k] - 1) * walk->step[k];
            walk->index[k] = 0;
        }
        walk->offset += walk->step[k];
    }
}

static void transform_groups(const sm_fft_pass *pass, const sm_call *call, sm_span items,
                             char *scratch)
{
    const sm_fourier_engine *engine = pass->engine;
    const int64_t first = items.start * engine->lanes, half = pass->length / 2;
    const bool to_signal = is_real(call->results->type);
    line_walk from = start_walk(pass, call->operands, first, pass->factor_in);
    line_walk to = start_walk(pass, call->results, first, pass->factor_out);
    for (int64_t i = items.start; i < items.stop; i++) {
        take_lines(&from, engine->lanes);
        take_lines(&to, engine->lanes);
        if (!pass->pair_roots &&
            engine->transform_lines(pass->plan, &from.lines, &to.lines, scratch))
            continue;
        engine->load(scratch, &from.lines);
        if (!pass->pair_roots)
            engine->mirror(scratch, from.lines.count, pass->length);
        else if (to_signal)
            engine->untangle(scratch, pass->pair_roots, half, true);
        void *points = engine->transform(pass->plan, scratch);
        if (pass->pair_roots && !to_signal)
            engine->untangle(points, pass->pair_roots, half, false);
        engine->store(&to.lines, points);
    }
}

/* A group of lines that spans two rows is slow to load. So where the lines cross the rows, the ends
 * of all rows are left to groups of their own. */
static void transform_side_by_side(const void *state, const sm_call *call, sm_span items,
                                   char *scratch)
{
    const sm_fft_pass *pass = state;
    const int last = call->operands->box.rank - 1, lanes = pass->engine->lanes;
    const sm_span row = call->operands->box.span[last];
    const int64_t ends = sm_span_length(row) % lanes;
    if (pass->dimension != last - 1 || !ends) {
        transform_groups(pass, call, items, scratch);
        return;
    }
    const sm_span parts[] = {{row.start, row.stop - ends}, {row.stop - ends, row.stop}};
    int64_t first = 0;
    for (int i = 0; i < 2; i++) {
        sm_view views[] = {*call->operands, *call->results};
        for (int v = 0; v < 2; v++)
            sm_view_select(&views[v], last, parts[i].start, sm_span_length(parts[i]), 1);
        const int64_t count = sm_fft_pass_items(pass, &views->box);
        const sm_span own = sm_span_intersect(items, (sm_span){first, first + count});
        if (sm_span_length(own))
            transform_groups(pass, &(sm_call){call->node, views, views + 1, call->cpu},
                             (sm_span){own.start - first, own.stop - first}, scratch);
        first += count;
    }
}

/* Strands */

/* Up to `lanes` neighbours from element `first` of a line on, each with every `gap`th after it. */
static sm_fourier_lines strands_of(const sm_fft_pass *pass, const sm_fourier_lines *line,
                                   int64_t first, int64_t lanes, int64_t gap)
{
    sm_fourier_lines strands = *line;
    for (int lane = 0; lane < pass->engine->lanes; lane++)
        strands.start[lane] = line->start[0] + (first + sm_min(lane, lanes - 1)) * line->step;
    strands.count = pass->length / gap;
    strands.step *= gap;
    return strands;
}

static void transform_in_strands(const sm_fft_pass *pass, const sm_fourier_lines *from,
                                 const sm_fourier_lines *to, char *scratch)
{
    const sm_fourier_engine *engine = pass->engine;
    const int64_t points = pass->plan->length;
    sm_fourier_lines strands = strands_of(pass, from, 0, pass->strands, pass->strands);
    engine->load(scratch, &strands);
    const char *spectra = engine->transform(pass->plan, scratch);
    for (int64_t k = 0; k < points; k += engine->lanes) {
        const int64_t count = sm_min(engine->lanes, points - k), at = k * engine->point_bytes;
        engine->twist(scratch + pass->square_at, spectra + at, pass->twists + at, count);
        strands = strands_of(pass, to, k, count, points);
        engine->store(&strands, engine->transform(pass->across, scratch + pass->square_at));
    }
}

static void copy_line(const sm_fourier_lines *to, const sm_fourier_lines *from, int64_t count,
                      int64_t size)
{
    for (int64_t i = 0; i < count; i++)
        sm_move_bytes(to->start[0] + i * to->step, from->start[0] + i * from->step, size);
}

/* Completes the spectrum of a real signal, which is dense and has its first `given` elements. */
static void mirror_line(const sm_fourier_lines *spectrum, int64_t given)
{
    const int64_t size = spectrum->step, length = spectrum->count;
    for (int64_t i = given; i < length; i++) {
        char *element = spectrum->start[0] + i * size;
        sm_move_bytes(element, spectrum->start[0] + (length - i) * size, size);
        if (size == 2 * sizeof(float))
            ((float *)element)[1] *= -1;
        else
            ((double *)element)[1] *= -1;
    }
}

/* Half a spectrum goes through a whole one in scratch. */
static void transform_one_by_one(const void *state, const sm_call *call, sm_span items,
                                 char *scratch)
{
    const sm_fft_pass *pass = state;
    const int64_t size = pass->engine->point_bytes / pass->engine->lanes;
    line_walk operand = start_walk(pass, call->operands, items.start, pass->factor_in);
    line_walk result = start_walk(pass, call->results, items.start, pass->factor_out);
    for (int64_t i = items.start; i < items.stop; i++) {
        take_lines(&operand, 1);
        take_lines(&result, 1);
        const sm_fourier_lines from = operand.lines, to = result.lines;
        const bool widens = from.count < pass->length, narrows = to.count < pass->length;
        const sm_fourier_lines whole = {
            {scratch + pass->line_at}, pass->length, size, false, widens ? from.factor : to.factor};
        if (widens) {
            copy_line(&whole, &from, from.count, size);
            mirror_line(&whole, from.count);
        }
        transform_in_strands(pass, widens ? &whole : &from, narrows ? &whole : &to, scratch);
        if (narrows)
            copy_line(&to, &whole, to.count, size);
    }
}

static const char *make_twists(sm_arena *arena, const sm_fft_pass *pass)
{
    const int lanes = pass->engine->lanes, point_bytes = pass->engine->point_bytes;
    char *twists = SM_NEW(arena, char, (pass->plan->length + 1) * point_bytes);
    twists += -(uintptr_t)twists % (uintptr_t)point_bytes;
    for (int64_t k = 0; k < pass->plan->length; k++) {
        for (int lane = 0; lane < pass->strands; lane++) {
            const sm_complex root = sm_root_of_unity(k * lane, pass->length);
            for (int part = 0; part < 2; part++) {
                const int64_t at = (2 * k + part) * lanes + lane;
                if (point_bytes == 2 * lanes * (int)sizeof(float))
                    ((float *)twists)[at] = (float)(part ? root.im : root.re);
                else
                    ((double *)twists)[at] = part ? root.im : root.re;
            }
        }
    }
    return twists;
}

/* Planning */

static const sm_fourier_engine *engines_of(sm_isa isa)
{
    static const sm_fourier_engine *const engines[SM_ISA_COUNT] = {
        [SM_ISA_PORTABLE] = sm_fourier_portable,
        [SM_ISA_NEON] = sm_fourier_portable,
#ifdef __x86_64__
        [SM_ISA_AVX2] = sm_fourier_avx2,
        [SM_ISA_AVX512] = sm_fourier_avx512,
#endif
    };
    return engines[sm_isa_vectors(isa)];
}

/* Whether the pass reads or writes real lines that can be taken as complex ones of half the
 * length. */
static bool has_pairs(const sm_fft_pass *pass, const sm_call *call)
{
    const sm_view *signal = is_real(call->operands->type) ? call->operands : call->results;
    return is_real(signal->type) && pass->dimension == signal->box.rank - 1 &&
           signal->stride[pass->dimension] == 1 && pass->length % 2 == 0;
}

/* A length that cannot be dealt out well gets the narrowest vectors if it is long, to save
 * memory. */
static void choose_lanes(sm_fft_pass *pass, const sm_call *call, int64_t lines)
{
    const bool precise = sm_type_component(call->operands->type) == SM_F64;
    pass->engine = &engines_of(call->cpu->isa)[precise];
    int strands = pass->engine->lanes;
    while (pass->length % strands)
        strands--;
    const int64_t bytes = 2 * pass->length * pass->engine->point_bytes;
    const bool is_long = bytes > call->cpu->l2_bytes;
    const bool is_last = pass->dimension == call->operands->box.rank - 1;
    /* Strands take a real line as a whole complex one, which costs more than the cache gains. */
    const bool gains = strands == pass->engine->lanes && is_last &&
                       bytes > 2 * call->cpu->l1_bytes && !has_pairs(pass, call);
    if (strands < FEWEST_STRANDS && (is_long || lines == 1))
        pass->engine = &sm_fourier_portable[precise];
    else if (is_long || gains || (lines < strands && pass->length >= (int64_t)strands * strands))
        pass->strands = strands;
}

static void plan_side_by_side(sm_arena *arena, sm_fft_pass *pass, const sm_call *call, bool precise)
{
    int64_t length = pass->length;
    if (has_pairs(pass, call)) {
        length /= 2;
        pass->pair_roots = sm_fourier_roots(arena, length / 2 + 1, pass->length, precise);
        if (is_real(call->operands->type))
            pass->factor_out = (sm_complex){0.5, 0.5};
    }
    pass->plan = sm_fourier_plan(arena, length, precise);
    pass->job.work = transform_side_by_side;
    sm_reserve_scratch(&pass->job.thread_bytes,
                       (2 * pass->plan->size + 1) * pass->engine->point_bytes);
    pass->job.item_bytes = pass->job.thread_bytes;
}

static void plan_strands(sm_arena *arena, sm_fft_pass *pass, const sm_call *call, bool precise)
{
    const int64_t lanes = pass->engine->lanes, point_bytes = pass->engine->point_bytes;
    sm_parallel *job = &pass->job;
    pass->plan = sm_fourier_plan(arena, pass->length / pass->strands, precise);
    pass->across = sm_fourier_plan(arena, pass->strands, precise);
    pass->twists = make_twists(arena, pass);
    job->work = transform_one_by_one;
    sm_reserve_scratch(&job->thread_bytes, 2 * pass->plan->size * point_bytes);
    job->item_bytes = job->thread_bytes;
    pass->square_at = sm_reserve_scratch(&job->thread_bytes, 2 * lanes * point_bytes);
    if (is_real(call->operands->type) || is_real(call->results->type))
        pass->line_at = sm_reserve_scratch(&job->thread_bytes, pass->length * point_bytes / lanes);
}

sm_fft_pass sm_plan_fft_pass(sm_arena *arena, const sm_call *call, int i, int64_t lines)
{
    const int64_t type = sm_attr_int(call->node, SM_ATTR_FFT_TYPE);
    const int64_t length = sm_attr_list(call->node, SM_ATTR_FFT_LENGTHS).at[i];
    const bool inverse = type == SM_IFFT || type == SM_IRFFT;
    const bool precise = sm_type_component(call->operands->type) == SM_F64;
    const double scale = inverse ? 1 / (double)length : 1;
    sm_fft_pass pass = {.dimension = sm_fft_dimension(call->node, i),
                        .length = length,
                        .factor_in = {1, inverse ? -1 : 1},
                        .factor_out = {scale, inverse ? -scale : scale}};
    choose_lanes(&pass, call, lines);
    (pass.strands ? plan_strands : plan_side_by_side)(arena, &pass, call, precise);
    return pass;
}

int64_t sm_fft_pass_items(const sm_fft_pass *pass, const sm_box *box)
{
    return sm_ceil_div(sm_line_count(box, pass->dimension),
                       pass->strands ? 1 : pass->engine->lanes);
}
