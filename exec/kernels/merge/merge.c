/* MERGE, in rounds that stay in the cache. A round looks at a window of each run, and takes the
 * elements up to the least of the windows' last ones. Each becomes an item, which holds the first
 * word of its key. The runs of items are merged in pairs, and the last items say where the results'
 * elements are. */
#include "exec/kernels/merge/merge.h"

#include "exec/kernels/structured/function.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/sort/sort_keys.h"
#include "exec/kernels/structured/views.h"

enum { STREAMS = 4, KEPT_WORDS = 2, BLOCK = 1024, ROUND_ITEMS = 16384, NARROWEST_WINDOW = 1024 };

/* An element's run and its place in the window of that, below a word of its key. */
typedef uint64_t item;

/* It follows each run, so that a merge need not watch for the runs' ends. */
static const item end_mark = UINT64_MAX;

typedef struct {
    const item *at;
    int64_t count;
} item_run;

typedef struct {
    sm_function words, less;
    int word_count;   /* 0 if the comparator has no keys */
    int tie_breaker;  /* an operand, or -1 */
    bool items_agree; /* comparing items gives the whole order */
    int64_t run_count;
    int window_bits;
    int64_t less_at, items_at[2], second_words_at, runs_at, rows_at, taken_at, starts_at,
        lines_at; /* in scratch */
} merge_state;

/* One group of one index of the batch. */
typedef struct {
    const merge_state *state;
    char *scratch;
    sm_view *operands; /* [runs, rows] */
    sm_span *rows;     /* of each run, as far as they are still to be merged */
    int64_t *taken;    /* of those rows, by the round in progress */
    uint32_t *second_words;
} merge_line;

static const char *element_of(const merge_line *line, int operand, item x)
{
    const sm_view *view = &line->operands[operand];
    const int bits = line->state->window_bits;
    const int64_t run = (uint32_t)x >> bits,
                  row = line->rows[run].start + (int64_t)(x & ((1U << bits) - 1));
    return view->data + (run * view->stride[0] + row * view->stride[1]) * sm_type_size(view->type);
}

static uint64_t tie_number(const merge_line *line, item x)
{
    const int operand = line->state->tie_breaker;
    uint64_t number = 0;
    sm_move_bytes(&number, element_of(line, operand, x),
                  sm_type_size(line->operands[operand].type));
    return number;
}

/* Negative if the comparator puts x first, and 0 for a tie. */
static int ask_comparator(const merge_line *line, item x, item y)
{
    const sm_function *less = &line->state->less;
    char *scratch = line->scratch + line->state->less_at;
    void **arrays = sm_function_arrays(less, scratch);
    for (int i = 0; i <= less->input_count; i++)
        arrays[i] = scratch + less->buffer_at[i];
    for (int i = 0; i < less->input_count; i++) {
        const int64_t size = sm_type_size(less->types[i]);
        sm_move_bytes(arrays[i], element_of(line, i / 2, i % 2 ? y : x), size);
        sm_move_bytes((char *)arrays[i] + size, element_of(line, i / 2, i % 2 ? x : y), size);
    }
    sm_function_run(less, 2, scratch);
    const uint8_t *answers = arrays[less->input_count];
    return answers[1] - answers[0];
}

/* Whether x goes before y, when their first words are equal. */
static bool wins_tie(const merge_line *line, item x, item y)
{
    const merge_state *m = line->state;
    if (x == end_mark || y == end_mark)
        return x < y;
    if (m->word_count > 1 && line->second_words[(uint32_t)x] != line->second_words[(uint32_t)y])
        return line->second_words[(uint32_t)x] < line->second_words[(uint32_t)y];
    const int order = m->word_count && m->word_count <= KEPT_WORDS ? 0 : ask_comparator(line, x, y);
    if (order || m->tie_breaker < 0)
        return order ? order < 0 : x < y;
    const uint64_t first = tie_number(line, x), second = tie_number(line, y);
    return first != second ? first < second : x < y;
}

static inline bool precedes(const merge_line *line, item x, item y)
{
    return (x ^ y) >> 32 || line->state->items_agree ? x < y : wins_tie(line, x, y);
}

/* A merge of two runs that has got this far. */
typedef struct {
    const item *a, *b;
} stream;

static stream stream_at(const merge_line *line, item_run a, item_run b, int64_t rank)
{
    int64_t low = sm_max(rank - b.count, 0), high = sm_min(rank, a.count);
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (precedes(line, b.at[rank - middle - 1], a.at[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    return (stream){a.at + low, b.at + rank - low};
}

/* It chooses by a mask, since a branch on the keys could not be predicted. */
static inline item take(stream *s, bool from_b)
{
    const item x = *s->a, y = *s->b;
    const int64_t mask = -(int64_t)from_b;
    s->a += 1 + mask;
    s->b -= mask;
    return x ^ ((x ^ y) & (item)mask);
}

/* Writes a span of the ranks of two runs. Each step waits for the one before, so several parts of
 * the span advance together. */
static void merge_pair(const merge_line *line, item_run a, item_run b, sm_span ranks, item *to)
{
    const int64_t count = sm_span_length(ranks);
    const int64_t part = line->state->items_agree && count >= BLOCK / 8 ? count / STREAMS : 0;
    if (part) {
        stream streams[STREAMS];
#pragma GCC unroll 4
        for (int s = 0; s < STREAMS; s++)
            streams[s] = stream_at(line, a, b, ranks.start + s * part);
        for (int64_t i = 0; i < part; i++)
#pragma GCC unroll 4
            for (int s = 0; s < STREAMS; s++)
                to[s * part + i] = take(&streams[s], *streams[s].b < *streams[s].a);
    }
    stream rest = stream_at(line, a, b, ranks.start + STREAMS * part);
    for (int64_t i = STREAMS * part; i < count; i++)
        to[i] = take(&rest, precedes(line, *rest.b, *rest.a));
}

/* Computes the words of the keys of `count` elements, from the one at `position` on. Gives the
 * first words, and keeps the second. */
static const uint32_t *compute_words(const merge_line *line, item position, int64_t count)
{
    const sm_function *words = &line->state->words;
    void **arrays = sm_function_arrays(words, line->scratch);
    for (int i = 0; i < words->input_count + words->output_count; i++)
        arrays[i] = line->scratch + words->buffer_at[i];
    for (int i = 0; i < words->input_count; i++) {
        const int64_t size = sm_type_size(words->types[i]), stride = line->operands[i].stride[1];
        const char *first = element_of(line, i, position);
        if (stride == 1)
            arrays[i] = (void *)first;
        for (int64_t k = 0; stride != 1 && k < count; k++)
            sm_move_bytes((char *)arrays[i] + k * size, first + k * stride * size, size);
    }
    if (words->output_count > 1)
        arrays[words->input_count + 1] = line->second_words + position;
    sm_function_run(words, count, line->scratch);
    return arrays[words->input_count];
}

/* Makes the items of a span of one run's window. */
static void make_items(const merge_line *line, int64_t run, sm_span span, item *to)
{
    static const uint32_t no_words[BLOCK];
    for (int64_t start = span.start; start < span.stop; start += BLOCK, to += BLOCK) {
        const int64_t count = sm_min(BLOCK, span.stop - start);
        const item first = (item)((run << line->state->window_bits) + start);
        const uint32_t *words =
            line->state->word_count ? compute_words(line, first, count) : no_words;
        for (int64_t i = 0; i < count; i++)
            to[i] = (item)words[i] << 32 | (first + (item)i);
    }
}

static item item_at(const merge_line *line, int64_t run, int64_t place)
{
    item x = 0;
    make_items(line, run, (sm_span){place, place + 1}, &x);
    return x;
}

/* Finds the rows of each run, counted from the start of the box, and gives their elements'
 * ranks. */
static sm_span find_rows(const merge_line *line, const sm_call *call, int64_t group)
{
    const int rank = call->operands->box.rank;
    const int64_t groups = call->node->operands[0]->shape.dim[rank - 3];
    const sm_span box = call->operands->box.span[rank - 1];
    const sm_ints starts = sm_attr_list(call->node, SM_ATTR_STARTS);
    const sm_ints sizes = sm_attr_list(call->node, SM_ATTR_SLICE_SIZES);
    int64_t earlier = 0, present = 0;
    for (int64_t k = 0; k < line->state->run_count; k++) {
        const int64_t start = starts.count ? starts.at[k] : 0;
        const int64_t length = sm_ceil_div(sizes.at[k] - group, groups);
        const sm_span rows = sm_span_intersect(box, (sm_span){start, start + length});
        line->rows[k] = (sm_span){rows.start - box.start, rows.stop - box.start};
        earlier += sm_clamp(box.start - start, 0, length);
        present += sm_span_length(rows);
    }
    return (sm_span){earlier, earlier + present};
}

/* Finds how many elements of each run the next round takes, and gives their sum. */
static int64_t plan_round(const merge_line *line)
{
    const merge_state *m = line->state;
    const int64_t window = (int64_t)1 << m->window_bits;
    int64_t limiting = -1, total = 0;
    item limit = end_mark;
    for (int64_t k = 0; k < m->run_count; k++) {
        if (sm_span_length(line->rows[k]) <= window)
            continue;
        const item last = item_at(line, k, window - 1);
        if (limiting < 0 || precedes(line, last, limit)) {
            limiting = k;
            limit = last;
        }
    }
    for (int64_t k = 0; k < m->run_count; k++) {
        int64_t high = sm_min(sm_span_length(line->rows[k]), window);
        int64_t low = limiting < 0 || k == limiting ? high : 0;
        /* The first probe settles a run that lies wholly beyond the limit. */
        for (int64_t middle = 0; low < high; middle = (low + high) / 2) {
            if (precedes(line, item_at(line, k, middle), limit))
                low = middle + 1;
            else
                high = middle;
        }
        line->taken[k] = low;
        total += low;
    }
    return total;
}

/* Makes the items of a round, and gives a span of their merged order. */
static const item *merge_round(const merge_line *line, item_run *runs, sm_span ranks)
{
    const merge_state *m = line->state;
    const item_run none = {&end_mark, 0};
    item *next = (item *)(line->scratch + m->items_at[0]);
    int64_t count = 0;
    for (int64_t k = 0; k < m->run_count; k++) {
        if (!line->taken[k])
            continue;
        make_items(line, k, (sm_span){0, line->taken[k]}, next);
        runs[count] = (item_run){next, line->taken[k]};
        next += runs[count++].count;
        *next++ = end_mark;
    }
    for (int side = 1;; side = !side, count = (count + 1) / 2) {
        next = (item *)(line->scratch + m->items_at[side]);
        if (count <= 2) {
            merge_pair(line, runs[0], count == 2 ? runs[1] : none, ranks, next);
            return next;
        }
        for (int64_t k = 0; k < count; k += 2) {
            const item_run a = runs[k], b = k + 1 < count ? runs[k + 1] : none;
            runs[k / 2] = (item_run){next, a.count + b.count};
            merge_pair(line, a, b, (sm_span){0, a.count + b.count}, next);
            next += a.count + b.count;
            *next++ = end_mark;
        }
    }
}

static void copy_elements(const merge_line *line, int operand, const item *items, int64_t count,
                          char *to, int64_t step)
{
    const sm_view *from = &line->operands[operand];
    const int bits = line->state->window_bits;
    const int64_t size = sm_type_size(from->type), gap = from->stride[1] * size;
    const char **starts = (const char **)(line->scratch + line->state->starts_at);
    for (int64_t k = 0; k < line->state->run_count; k++)
        starts[k] = line->taken[k] ? element_of(line, operand, (item)k << bits) : NULL;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t position = (uint32_t)items[i];
        sm_move_bytes(to + i * step,
                      starts[position >> bits] + (position & ((1U << bits) - 1)) * gap, size);
    }
}

/* The last dimensions of a view, at one index of those before them, counted from 0. */
static sm_view inner_view(const sm_view *view, const int64_t *index, int first)
{
    sm_view inner = {.type = view->type, .data = view->data};
    for (int d = 0; d < first; d++)
        inner.data +=
            (index[d] - view->box.span[d].start) * view->stride[d] * sm_type_size(view->type);
    for (int d = first; d < view->box.rank; d++) {
        inner.stride[inner.box.rank] = view->stride[d];
        inner.box.span[inner.box.rank++] = (sm_span){0, sm_span_length(view->box.span[d])};
    }
    return inner;
}

static void merge_group(const merge_line *line, const sm_call *call, const int64_t *index)
{
    const int last = call->results->box.rank - 1;
    const int64_t group = index[last - 1];
    item_run *runs = (item_run *)(line->scratch + line->state->runs_at);
    const sm_span ranks = find_rows(line, call, group);
    const sm_span box = call->results->box.span[last];
    const int64_t first = ranks.start + group;
    const sm_span places = sm_span_intersect(box, (sm_span){first, ranks.stop + group});
    for (int i = 0; sm_span_length(places) < sm_span_length(box) && i < call->node->result_count;
         i++) {
        const sm_view result = inner_view(&call->results[i], index, last);
        sm_view_fill(&result, (const uint64_t[2]){0});
    }
    for (int64_t place = first; sm_span_length(places) && place < places.stop;) {
        const sm_span round = {place, place + plan_round(line)};
        const sm_span wanted = sm_span_intersect(round, places);
        if (sm_span_length(wanted)) {
            const item *items =
                merge_round(line, runs, (sm_span){wanted.start - place, wanted.stop - place});
            for (int i = 0; i < call->node->result_count; i++) {
                const sm_view result = inner_view(&call->results[i], index, last);
                const int64_t step = result.stride[0] * sm_type_size(result.type);
                copy_elements(line, i, items, sm_span_length(wanted),
                              result.data + (wanted.start - box.start) * step, step);
            }
        }
        for (int64_t k = 0; k < line->state->run_count; k++)
            line->rows[k].start += line->taken[k];
        place = round.stop;
    }
}

static sm_box groups_of(const sm_call *call)
{
    sm_box groups = call->results->box;
    groups.rank--;
    return groups;
}

static void merge_groups(const void *state, const sm_call *call, sm_span items, char *scratch)
{
    const merge_state *m = state;
    const sm_box groups = groups_of(call);
    const merge_line line = {m,
                             scratch,
                             (sm_view *)(scratch + m->lines_at),
                             (sm_span *)(scratch + m->rows_at),
                             (int64_t *)(scratch + m->taken_at),
                             (uint32_t *)(scratch + m->second_words_at)};
    for (int64_t position = items.start; position < items.stop; position++) {
        int64_t index[SM_MAX_RANK];
        sm_box_index_at(&groups, position, index);
        for (int i = 0; i < call->node->operand_count; i++)
            line.operands[i] = inner_view(&call->operands[i], index, groups.rank);
        merge_group(&line, call, index);
    }
}

static sm_parallel plan_job(merge_state *m, const sm_call *call, int64_t row_count)
{
    const sm_box groups = groups_of(call);
    const int64_t runs = m->run_count;
    const int64_t window = sm_min(sm_max(ROUND_ITEMS / runs, NARROWEST_WINDOW), row_count);
    while ((int64_t)1 << m->window_bits < window)
        m->window_bits++;
    const int64_t items = runs << m->window_bits;
    sm_parallel job = {.work = merge_groups,
                       .items = sm_box_elements(&groups),
                       .item_bytes = runs * row_count * 16};
    int64_t *total = &job.thread_bytes;
    sm_reserve_scratch(total, m->words.scratch_bytes);
    m->less_at = sm_reserve_scratch(total, m->less.scratch_bytes);
    for (int side = 0; side < 2; side++)
        m->items_at[side] = sm_reserve_scratch(total, (items + runs) * (int64_t)sizeof(item));
    m->second_words_at = sm_reserve_scratch(total, m->word_count > 1 ? items * 4 : 0);
    m->runs_at = sm_reserve_scratch(total, runs * (int64_t)sizeof(item_run));
    m->rows_at = sm_reserve_scratch(total, runs * (int64_t)sizeof(sm_span));
    m->taken_at = sm_reserve_scratch(total, runs * (int64_t)sizeof(int64_t));
    m->starts_at = sm_reserve_scratch(total, runs * (int64_t)sizeof(char *));
    m->lines_at = sm_reserve_scratch(total, call->node->operand_count * (int64_t)sizeof(sm_view));
    return job;
}

sm_status sm_prepare_merge(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_node *node = call->node;
    const sm_box *box = &call->operands->box;
    merge_state *m = SM_NEW(arena, merge_state, 1);
    m->run_count = sm_span_length(box->span[box->rank - 2]);
    const sm_region *words = sm_sort_words(arena, node);
    m->word_count = words ? words->results.count : 0;
    m->tie_breaker = (int)sm_attr_int(node, SM_ATTR_K) - 1;
    m->items_agree = m->word_count == 1 && m->tie_breaker < 0;
    if (words) {
        SM_TRY(sm_function_compile(arena, words, call->cpu->isa, BLOCK, &m->words, err));
        sm_function_generate(arena, &m->words, call, (double)sm_box_elements(box));
    }
    if (!words || m->word_count > KEPT_WORDS)
        SM_TRY(sm_function_compile(arena, node->regions[0], call->cpu->isa, 2, &m->less, err));
    const sm_parallel job = plan_job(m, call, sm_span_length(box->span[box->rank - 1]));
    *out = sm_parallel_kernel(arena, &job, m, call->cpu);
    return SM_OK;
}
