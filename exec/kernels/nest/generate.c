/* A loop with vectors is written up to three times: for its full steps, for the whole registers
 * that are left, and for the lanes after those. */
#include "exec/kernels/nest/generate.h"

#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"
#include "exec/kernels/loop/micro_op.h"
#include "exec/kernels/loop/totals.h"

/* A total that rounds takes about this many terms, and is then added to an outer one. */
enum { TERMS_PER_TOTAL = 64 };

enum { LINE = 64 };

typedef struct {
    sm_arena *arena;
    sm_code *code;
    const sm_nest_schedule *schedule;
    bool any_ranges;
    sm_code_pointer *streams, buffers;
    sm_code_value start[SM_MAX_RANK], stop[SM_MAX_RANK], index[SM_MAX_RANK];
    int lanes[SM_MAX_RANK];    /* of each loop's present step */
    sm_code_value *values;     /* by term */
    sm_code_variable **totals; /* by term */
    sm_code_value *run;        /* the values of the interleaved stores at hand */
} generator;

static int lanes_of(const generator *g, sm_loop_set loops)
{
    const int loop = sm_lane_loop(g->schedule, loops);
    return loop < 0 ? 1 : g->lanes[loop];
}

static sm_code_value add(const generator *g, sm_code_value x, sm_code_value y)
{
    return sm_code_binary(g->code, SM_OP_ADD, x, y);
}

static sm_code_value combine(const generator *g, sm_monoid monoid, sm_code_value x, sm_code_value y)
{
    return sm_code_binary(g->code, sm_lane_monoid_op(monoid, x.type), x, y);
}

static sm_code_value identity_of(const generator *g, const sm_term *reduce, int lanes)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_totals_identity(reduce->type, reduce->monoid, element);
    return sm_code_splat(g->code, sm_code_constant(g->code, reduce->type, element), lanes);
}

/* Memory */

/* The constant comes last, so that accesses which differ only in it share the rest. */
static sm_code_pointer address_of(const generator *g, sm_code_pointer base, const sm_affine *at,
                                  sm_type type)
{
    const sm_arrangement *a = &g->schedule->arrangement;
    const int64_t size = sm_type_size(type);
    for (const int *loop = a->order; loop < a->order + a->count; loop++)
        if (at->stride[*loop])
            base = sm_code_offset(g->code, base, g->index[*loop], at->stride[*loop] * size, 0);
    return sm_code_offset(g->code, base, (sm_code_value){0}, 0, at->offset * size);
}

/* 0, step, 2 * step and so on. */
static sm_code_value lane_steps(const generator *g, sm_type type, int64_t step, int lanes)
{
    int64_t *steps = SM_NEW(g->arena, int64_t, lanes);
    for (int lane = 0; lane < lanes; lane++)
        steps[lane] = lane * step;
    return sm_code_integers(g->code, type, steps, lanes);
}

/* Asks for the lines that a later step of an access will touch. */
static void prefetch(const generator *g, const sm_code_access *access)
{
    enum { AHEAD = 4 * LINE };
    for (int at = 0; at < access->lanes * sm_type_size(access->type); at += LINE)
        sm_code_line(g->code, "call void @llvm.prefetch.p0(ptr %s, i32 0, i32 3, i32 1)",
                     sm_code_offset(g->code, access->base, (sm_code_value){0}, 0, AHEAD + at).text);
}

static sm_code_access access_of(const generator *g, const sm_term *term)
{
    const int loop = sm_lane_loop(g->schedule, term->loops);
    const sm_term *offset = sm_term_offset(term);
    sm_code_access access = {.base = address_of(g, g->streams[term->stream], &term->at, term->type),
                             .type = term->type,
                             .lanes = lanes_of(g, term->loops),
                             .stride = loop < 0 ? 0 : term->at.stride[loop]};
    if (!offset && access.stride == 1 && g->schedule->arrangement.prefetches)
        prefetch(g, &access);
    if (!offset)
        return access;
    const sm_code_value offsets = g->values[offset->id];
    if (offsets.lanes == 1)
        access.base = sm_code_offset(g->code, access.base, offsets, sm_type_size(term->type), 0);
    else if (access.stride)
        access.offsets = add(g, offsets, lane_steps(g, offsets.type, access.stride, access.lanes));
    else
        access.offsets = offsets;
    return access;
}

static void combine_lane(const generator *g, const sm_code_access *access, sm_monoid monoid,
                         sm_code_value x, int lane)
{
    const sm_code_value offset =
        access->offsets.text ? sm_code_slice(g->code, access->offsets, lane, 1) : access->offsets;
    const sm_code_pointer at =
        sm_code_offset(g->code, access->base, offset, sm_type_size(x.type), 0);
    const sm_code_value old = sm_code_load_at(g->code, at, x.type, 1);
    sm_code_store_at(g->code, at, combine(g, monoid, old, sm_code_slice(g->code, x, lane, 1)));
}

/* Lanes that may have one address take turns. Neighbours often have, as in a sum over sorted
 * segments, so they are kept apart to overlap their waits. */
static void combine_by_lanes(const generator *g, const sm_code_access *access, sm_monoid monoid,
                             sm_code_value x)
{
    enum { GAP = 4 };
    for (int first = 0; first < GAP; first++)
        for (int lane = first; lane < access->lanes; lane += GAP)
            combine_lane(g, access, monoid, x, lane);
}

/* Where the run of memory starts that an interleaved access is part of. */
static sm_code_pointer start_of_run(const generator *g, const sm_term *term)
{
    sm_affine at = term->at;
    at.offset -= term->place;
    return address_of(g, g->streams[term->stream], &at, term->type);
}

/* A run of `count` interleaved accesses is taken apart, or put together, in steps of this many.
 * Steps of two need count log2(count) shuffles of registers, and a single step count^2. */
static int shuffle_factor(int count)
{
    return count % 2 ? count : 2;
}

/* Each access of a run loads all of it, and LLVM keeps one of each load and shuffle. */
static sm_code_value load(const generator *g, const sm_term *term)
{
    if (!term->interleaved) {
        const sm_code_access access = access_of(g, term);
        return sm_code_load(g->code, &access);
    }
    const int lanes = lanes_of(g, term->loops);
    sm_code_value run =
        sm_code_load_at(g->code, start_of_run(g, term), term->type, lanes * term->interleaved);
    int *picks = SM_NEW(g->arena, int, run.lanes);
    for (int place = term->place; run.lanes > lanes;) {
        const int factor = shuffle_factor(run.lanes / lanes);
        for (int i = 0; i < run.lanes / factor; i++)
            picks[i] = i * factor + place % factor;
        run = sm_code_shuffle(g->code, run, (sm_code_value){0}, picks, run.lanes / factor);
        place /= factor;
    }
    return run;
}

/* The last store of a run writes all of it. */
static void store_interleaved(generator *g, const sm_term *term)
{
    const int lanes = lanes_of(g, term->loops), count = term->interleaved;
    g->run = term->place ? g->run : SM_NEW(g->arena, sm_code_value, count);
    g->run[term->place] = sm_code_splat(g->code, g->values[term->in[0]->id], lanes);
    if (term->place + 1 < count)
        return;
    sm_code_value run = sm_code_concatenate(g->code, g->run, count);
    int *picks = SM_NEW(g->arena, int, run.lanes);
    for (int left = count; left > 1; left /= shuffle_factor(left)) {
        const int factor = shuffle_factor(left);
        for (int i = 0; i < run.lanes; i++)
            picks[i] = i % factor * (run.lanes / factor) + i / factor;
        run = sm_code_shuffle(g->code, run, (sm_code_value){0}, picks, run.lanes);
    }
    sm_code_store_at(g->code, start_of_run(g, term), run);
}

/* A store can go past the caches if it fills whole lines, and its address turns out aligned. */
static bool try_streaming(const generator *g, const sm_code_access *access, sm_code_value x)
{
    const int size = sm_type_size(x.type), alignment = sm_code_vector_bytes(sm_code_isa(g->code));
    if (!g->schedule->arrangement.streams || access->stride != 1 || size < 4 || x.imaginary ||
        x.lanes * size % LINE)
        return false;
    const sm_code_value address = {
        .type = SM_S64,
        .lanes = 1,
        .text = sm_code_assign(g->code, "ptrtoint ptr %s to i64", access->base.text)};
    const sm_code_value excess =
        sm_code_binary(g->code, SM_OP_AND, address, sm_code_index(g->code, alignment - 1));
    sm_code_if(g->code, sm_code_compare(g->code, SM_EQ, excess, sm_code_index(g->code, 0)));
    sm_code_line(g->code, "store %s %s, ptr %s, align %d, !nontemporal !{i32 1}",
                 sm_code_type(g->code, x.type, x.lanes), x.text, access->base.text, alignment);
    sm_code_else(g->code);
    sm_code_store(g->code, access, x);
    sm_code_end(g->code);
    return true;
}

static void store(generator *g, const sm_term *term)
{
    if (term->interleaved) {
        store_interleaved(g, term);
        return;
    }
    const sm_code_access access = access_of(g, term);
    sm_code_value x = sm_code_splat(g->code, g->values[term->in[0]->id], access.lanes);
    if (term->monoid && (access.offsets.text || !access.stride)) {
        combine_by_lanes(g, &access, term->monoid, x);
        return;
    }
    if (term->monoid)
        x = combine(g, term->monoid, sm_code_load(g->code, &access), x);
    if (term->monoid || !try_streaming(g, &access, x))
        sm_code_store(g->code, &access, x);
}

static sm_code_pointer buffer_address(const generator *g, const sm_nest_step *step)
{
    const sm_code_pointer base =
        sm_code_offset(g->code, g->buffers, (sm_code_value){0}, 0, step->buffer->offset);
    return address_of(g, base, &step->buffer->at, step->term->type);
}

/* Values */

static sm_code_value index_value(const generator *g, const sm_term *term)
{
    sm_code_value sum = sm_code_index(g->code, term->at.offset);
    for (int loop = 0; loop < g->schedule->terms->loop_count; loop++)
        if (term->at.stride[loop])
            sum = add(g, sum,
                      sm_code_binary(g->code, SM_OP_MULTIPLY, g->index[loop],
                                     sm_code_index(g->code, term->at.stride[loop])));
    sum = sm_code_convert(g->code, sum, term->type);
    const int loop = sm_lane_loop(g->schedule, term->loops);
    return loop < 0 ? sum
                    : add(g, sum, lane_steps(g, term->type, term->at.stride[loop], g->lanes[loop]));
}

static sm_code_value compute(generator *g, const sm_term *term)
{
    sm_code_value in[3], result = {0};
    switch (term->kind) {
    case SM_TERM_CONSTANT:
        return sm_code_constant(g->code, term->type, term->constant);
    case SM_TERM_INDEX:
        return index_value(g, term);
    case SM_TERM_LOAD:
        return load(g, term);
    case SM_TERM_TOTAL:
        return sm_code_get(g->code, g->totals[term->in[0]->id][term->stream]);
    case SM_TERM_STORE:
        store(g, term);
        return result;
    default:
        for (int i = 0; i < term->in_count; i++)
            in[i] = g->values[term->in[i]->id];
        sm_code_function(g->code, sm_term_as_function(g->arena, term), in, &result);
        return result;
    }
}

/* Reductions */

static void begin_totals(const generator *g, const sm_term *reduce)
{
    const int count = sm_term_total_count(reduce),
              across = sm_lane_loop(g->schedule, reduce->reduced);
    const int lanes = across < 0 ? lanes_of(g, reduce->loops) : g->schedule->width[across];
    sm_code_variable *totals = g->totals[reduce->id] = SM_NEW(g->arena, sm_code_variable, count);
    for (int i = 0; i < count; i++)
        totals[i] = sm_code_declare(
            g->code, reduce->reducer
                         ? sm_code_splat(g->code, g->values[reduce->in[count + i]->id], lanes)
                         : identity_of(g, reduce, lanes));
}

static void accumulate_by_function(const generator *g, const sm_term *reduce)
{
    const int count = sm_term_total_count(reduce);
    const sm_code_variable *totals = g->totals[reduce->id];
    sm_code_value *values = SM_NEW(g->arena, sm_code_value, 3 * count), *next = values + 2 * count;
    for (int i = 0; i < count; i++) {
        values[i] = sm_code_get(g->code, totals[i]);
        values[count + i] = g->values[reduce->in[i]->id];
    }
    sm_code_function(g->code, reduce->reducer, values, next);
    for (int i = 0; i < count; i++)
        sm_code_set(g->code, totals[i], sm_code_splat(g->code, next[i], totals[i].lanes));
}

static void accumulate(const generator *g, const sm_term *reduce)
{
    const sm_code_variable total = g->totals[reduce->id][0];
    const int lanes = lanes_of(g, reduce->loops | reduce->reduced);
    const sm_term *term = reduce->in[0];
    if (lanes == total.lanes && reduce->monoid == SM_SUM && sm_term_is_product(term)) {
        sm_code_set(g->code, total,
                    sm_code_fma(g->code, g->values[term->in[0]->id], g->values[term->in[1]->id],
                                sm_code_get(g->code, total)));
        return;
    }
    sm_code_value x = sm_code_splat(g->code, g->values[term->id], lanes);
    if (lanes < total.lanes)
        x = sm_code_concatenate(
            g->code, (sm_code_value[]){x, identity_of(g, reduce, total.lanes - lanes)}, 2);
    sm_code_set(g->code, total, combine(g, reduce->monoid, sm_code_get(g->code, total), x));
}

static sm_code_value finish_totals(const generator *g, const sm_term *reduce)
{
    const sm_code_value total = sm_code_get(g->code, g->totals[reduce->id][0]);
    return sm_lane_loop(g->schedule, reduce->reduced) < 0
               ? total
               : sm_code_fold(g->code, reduce->monoid, total);
}

/* Loops */

static void write_body(generator *g, const sm_nest_body *body);

static void write_steps(generator *g, const sm_nest_body *body, sm_code_value start,
                        sm_code_value stop, int lanes)
{
    g->index[body->loop] = sm_code_for(g->code, start, stop, lanes);
    g->lanes[body->loop] = lanes;
    write_body(g, body);
    sm_code_end(g->code);
}

/* How many of `count` steps of a loop its sums take before they are added to outer totals, or 0 for
 * all. */
static int64_t steps_per_total(const generator *g, const sm_nest_body *body, int64_t count)
{
    const sm_terms *terms = g->schedule->terms;
    double each = 1;
    if (!body->sums.count)
        return 0;
    for (int loop = 0; loop < terms->loop_count; loop++)
        if ((body->sums.at[0]->reduced & ~body->bound) >> loop & 1)
            each *= (double)sm_ceil_div(terms->length[loop], g->schedule->width[loop]);
    int64_t steps = sm_max((int64_t)(TERMS_PER_TOTAL / each), 1);
    while (count / TERMS_PER_TOTAL > 2 * steps)
        steps *= TERMS_PER_TOTAL;
    return count > 2 * steps || (count > 1 && each > TERMS_PER_TOTAL) ? steps : 0;
}

/* Writes at most `count` steps. Long sums go in levels, which keeps their rounding errors small. */
static void write_full_steps(generator *g, const sm_nest_body *body, sm_code_value start,
                             sm_code_value stop, int64_t count)
{
    const int width = g->schedule->width[body->loop];
    const int64_t steps = steps_per_total(g, body, count), length = steps * width;
    if (!length) {
        write_steps(g, body, start, stop, width);
        return;
    }
    const sm_code_value first = sm_code_for(g->code, start, stop, length);
    sm_code_variable *outer = SM_NEW(g->arena, sm_code_variable, body->sums.count);
    for (int i = 0; i < body->sums.count; i++) {
        sm_code_variable *total = g->totals[body->sums.at[i]->id];
        outer[i] = *total;
        *total = sm_code_declare(g->code, identity_of(g, body->sums.at[i], total->lanes));
    }
    const sm_code_value end = add(g, first, sm_code_index(g->code, length));
    write_full_steps(g, body, first, sm_code_binary(g->code, SM_OP_MINIMUM, end, stop), steps);
    for (int i = 0; i < body->sums.count; i++) {
        sm_code_variable *total = g->totals[body->sums.at[i]->id];
        sm_code_set(g->code, outer[i],
                    add(g, sm_code_get(g->code, outer[i]), sm_code_get(g->code, *total)));
        *total = outer[i];
    }
    sm_code_end(g->code);
}

/* The end of the whole steps of `lanes` between `start` and `stop`. */
static sm_code_value end_of_steps(const generator *g, sm_code_value start, sm_code_value stop,
                                  int lanes)
{
    const sm_code_value length = sm_code_binary(g->code, SM_OP_SUBTRACT, stop, start);
    return sm_code_binary(
        g->code, SM_OP_SUBTRACT, stop,
        sm_code_binary(g->code, SM_OP_REMAINDER, length, sm_code_index(g->code, lanes)));
}

static void write_any_range(generator *g, const sm_nest_body *body)
{
    const int width = g->schedule->width[body->loop];
    const int widths[] = {width, sm_code_vector_bytes(sm_code_isa(g->code)) / 4, 1};
    sm_code_value start = g->start[body->loop];
    for (int i = 0; i < SM_COUNT(widths); i++) {
        if (i > 0 && widths[i] >= width)
            continue;
        const sm_code_value end = end_of_steps(g, start, g->stop[body->loop], widths[i]);
        write_steps(g, body, start, end, widths[i]);
        start = end;
    }
}

/* Writes the last `left` lanes of a loop, from `start` on, if its range has them. */
static void write_rest(generator *g, const sm_nest_body *body, sm_code_value start, int left)
{
    const int loop = body->loop, lanes = g->schedule->register_lanes;
    sm_code_if(g->code, sm_code_compare(g->code, SM_LT, start, g->stop[loop]));
    if (left > lanes && left & (left - 1)) {
        const sm_code_value end = add(g, start, sm_code_index(g->code, left - left % lanes));
        write_steps(g, body, start, end, lanes);
        start = end;
        left %= lanes;
    }
    g->index[loop] = start;
    g->lanes[loop] = left;
    if (left)
        write_body(g, body);
    sm_code_end(g->code);
}

static void write_loop(generator *g, const sm_nest_body *body)
{
    const int loop = body->loop, width = g->schedule->width[loop];
    const int left = (int)(g->schedule->terms->length[loop] % width);
    const bool ranged = sm_ranged_loops(&g->schedule->arrangement) >> loop & 1;
    if (g->any_ranges && width > 1) {
        write_any_range(g, body);
        return;
    }
    const sm_code_value end = !left ? g->stop[loop]
                              : ranged
                                  ? end_of_steps(g, g->start[loop], g->stop[loop], width)
                                  : sm_code_index(g->code, g->schedule->terms->length[loop] - left);
    write_full_steps(g, body, g->start[loop], end, g->schedule->terms->length[loop] / width);
    if (left)
        write_rest(g, body, end, left);
}

static void write_step(generator *g, const sm_nest_step *step)
{
    const sm_term *term = step->term;
    switch (step->kind) {
    case SM_NEST_LOOP:
        write_loop(g, step->body);
        return;
    case SM_NEST_BEGIN:
        begin_totals(g, term);
        return;
    case SM_NEST_ACCUMULATE:
        (term->reducer ? accumulate_by_function : accumulate)(g, term);
        return;
    case SM_NEST_RELOAD:
        g->values[term->id] =
            sm_code_load_at(g->code, buffer_address(g, step), term->type, lanes_of(g, term->loops));
        return;
    case SM_NEST_FINISH:
    case SM_NEST_COMPUTE:
        g->values[term->id] =
            step->kind == SM_NEST_FINISH ? finish_totals(g, term) : compute(g, term);
        if (step->buffer)
            sm_code_store_at(g->code, buffer_address(g, step),
                             sm_code_splat(g->code, g->values[term->id], lanes_of(g, term->loops)));
    }
}

static void write_body(generator *g, const sm_nest_body *body)
{
    for (int i = 0; i < body->steps.count; i++)
        write_step(g, body->steps.at[i]);
}

static void load_arguments(generator *g)
{
    const sm_terms *terms = g->schedule->terms;
    const sm_code_pointer data = sm_code_pointer_argument(g->code, 0);
    const sm_code_pointer ranges = sm_code_pointer_argument(g->code, 1);
    const int streams = terms->stores.at[terms->stores.count - 1]->stream + 1;
    g->buffers = sm_code_pointer_argument(g->code, 2);
    g->streams = SM_NEW(g->arena, sm_code_pointer, streams);
    for (int s = 0; s < streams; s++)
        g->streams[s] = sm_code_load_pointer(g->code, data, s * (int64_t)sizeof(char *));
    for (int loop = 0; loop < terms->loop_count; loop++) {
        const bool ranged = sm_ranged_loops(&g->schedule->arrangement) >> loop & 1;
        sm_code_value *ends[] = {&g->start[loop], &g->stop[loop]};
        for (int end = 0; end < SM_COUNT(ends); end++) {
            const int64_t at = (2 * loop + end) * (int64_t)sizeof(int64_t);
            *ends[end] =
                ranged ? sm_code_load_at(g->code,
                                         sm_code_offset(g->code, ranges, (sm_code_value){0}, 0, at),
                                         SM_S64, 1)
                       : sm_code_index(g->code, end * terms->length[loop]);
        }
    }
}

sm_code *sm_generate_nest(sm_arena *arena, const sm_nest_schedule *schedule, sm_isa isa,
                          bool any_ranges)
{
    generator g = {.arena = arena,
                   .code = sm_code_create(arena, isa, 3, 0),
                   .schedule = schedule,
                   .any_ranges = any_ranges,
                   .values = SM_NEW(arena, sm_code_value, schedule->terms->all.count),
                   .totals = SM_NEW(arena, sm_code_variable *, schedule->terms->all.count)};
    load_arguments(&g);
    write_body(&g, schedule->body);
    if (schedule->arrangement.streams) /* such stores are not ordered by themselves */
        sm_code_line(g.code, "fence seq_cst");
    return g.code;
}
