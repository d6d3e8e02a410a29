/* MERGE. Each element becomes an item, which holds the first word of its key. The runs of items are
 * merged in pairs, and the last items say where the results' elements are. */
#include "exec/kernels/merge/merge.h"

#include <inttypes.h>

#include "base/scalar.h"
#include "exec/kernels/structured/function.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/sort/sort_keys.h"
#include "exec/kernels/structured/views.h"

enum { STREAMS = 4, KEPT_WORDS = 2, BLOCK = 1024, MERGED_BLOCK = 2048 };

/* An element's position among the runs and rows of the box, below a word of its key. */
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
    int64_t run_count, row_count;
    int64_t less_at, items_at[2], second_words_at, runs_at, rows_at, lines_at,
        inputs_at; /* in scratch */
} merge_state;

/* One group of one index of the batch. */
typedef struct {
    const merge_state *state;
    char *scratch;
    sm_view *operands; /* [runs, rows] */
    sm_span *rows;     /* of each run, as far as they are still to be merged */
    uint32_t *second_words;
} merge_line;

static const char *element_of(const merge_line *line, int operand, item x)
{
    const sm_view *view = &line->operands[operand];
    const int64_t position = (uint32_t)x, rows = line->state->row_count;
    return view->data + (position / rows * view->stride[0] + position % rows * view->stride[1]) *
                            sm_type_size(view->type);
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
    const sm_type type = line->operands[m->tie_breaker].type;
    const int64_t first = sm_scalar_index(type, element_of(line, m->tie_breaker, x));
    const int64_t second = sm_scalar_index(type, element_of(line, m->tie_breaker, y));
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

/* Makes the items of some rows of one run, which are counted from the start of the box. */
static void make_items(const merge_line *line, int64_t run, sm_span rows, item *to)
{
    const merge_state *m = line->state;
    const sm_function *words = &m->words;
    sm_view *inputs = (sm_view *)(line->scratch + m->inputs_at);
    sm_view *outputs = inputs + words->input_count;
    for (int64_t start = rows.start; start < rows.stop; start += BLOCK, to += BLOCK) {
        const int64_t count = sm_min(BLOCK, rows.stop - start);
        const item first = (item)(run * m->row_count + start);
        const sm_box block = {2, {{run, run + 1}, {start, start + count}}};
        uint32_t first_words[BLOCK];
        for (int i = 0; i < words->input_count; i++)
            inputs[i] = sm_view_crop(&line->operands[i], &block);
        for (int w = 0; w < m->word_count; w++) {
            void *data = w == 0   ? (void *)first_words
                         : w == 1 ? (void *)(line->second_words + first)
                                  : line->scratch + words->buffer_at[words->input_count + w];
            outputs[w] = sm_view_dense(SM_U32, &block, data);
        }
        if (m->word_count)
            sm_function_apply(words, inputs, outputs, line->scratch);
        else
            memset(first_words, 0, (size_t)count * sizeof *first_words);
        for (int64_t i = 0; i < count; i++)
            to[i] = (item)first_words[i] << 32 | (first + (item)i);
    }
}

/* Finds the rows of each run, counted from the start of the box, and gives their elements' ranks.
 */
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

/* Makes a run of items of at most `most` of the rows that are left in run k. */
static item_run make_run(const merge_line *line, int64_t k, int64_t most, item *to)
{
    const sm_span rows = line->rows[k];
    const int64_t count = sm_min(sm_span_length(rows), most);
    make_items(line, k, (sm_span){rows.start, rows.start + count}, to);
    to[count] = end_mark;
    return (item_run){to, count};
}

/* Drops the first `count` elements of the merge of two runs from their rows. */
static void skip_ranks(const merge_line *line, int64_t count)
{
    sm_span *a = &line->rows[0], *b = &line->rows[1];
    int64_t low = sm_max(count - sm_span_length(*b), 0), high = sm_min(count, sm_span_length(*a));
    while (low < high) {
        const int64_t middle = (low + high) / 2, i = a->start + middle,
                      j = b->start + count - middle;
        item x, y;
        make_items(line, 0, (sm_span){i, i + 1}, &x);
        make_items(line, 1, (sm_span){j - 1, j}, &y);
        if (precedes(line, y, x))
            high = middle;
        else
            low = middle + 1;
    }
    a->start += low;
    b->start += count - low;
}

/* Merges the next `count` elements of two runs. Their items are made as they are needed, and so
 * never leave the cache. */
static void merge_next(const merge_line *line, int64_t count, item *to)
{
    item *items = (item *)(line->scratch + line->state->items_at[0]);
    const item_run a = make_run(line, 0, count, items),
                   b = make_run(line, 1, count, items + count + 1);
    merge_pair(line, a, b, (sm_span){0, count}, to);
    const stream end = stream_at(line, a, b, count);
    line->rows[0].start += end.a - a.at;
    line->rows[1].start += end.b - b.at;
}

/* Makes the items of more than two runs, and merges pairs of them until two are left. */
static void merge_to_two(const merge_line *line, item_run *runs)
{
    const merge_state *m = line->state;
    const item_run none = {&end_mark, 0};
    int64_t count = m->run_count;
    item *made = (item *)(line->scratch + m->items_at[0]);
    for (int64_t k = 0; k < count; made += runs[k++].count + 1)
        runs[k] = make_run(line, k, m->row_count, made);
    for (int side = 1; count > 2; side = !side, count = (count + 1) / 2) {
        item *next = (item *)(line->scratch + m->items_at[side]);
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
    const int64_t size = sm_type_size(from->type);
    const char *elements = from->data;
    if (!sm_view_is_dense(from))
        for (int64_t i = 0; i < count; i++)
            sm_move_bytes(to + i * step, element_of(line, operand, items[i]), size);
    else if (size == 4)
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * step, elements + (int64_t)(uint32_t)items[i] * 4, 4);
    else
        for (int64_t i = 0; i < count; i++)
            sm_move_bytes(to + i * step, elements + (uint32_t)items[i] * size, size);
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
    const bool has_two = line->state->run_count == 2;
    if (has_two)
        skip_ranks(line, sm_min(places.start - first, sm_span_length(ranks)));
    else
        merge_to_two(line, runs);
    for (int64_t start = places.start; start < places.stop; start += MERGED_BLOCK) {
        item items[MERGED_BLOCK];
        const int64_t count = sm_min(MERGED_BLOCK, places.stop - start);
        if (has_two)
            merge_next(line, count, items);
        else
            merge_pair(line, runs[0], runs[1], (sm_span){start - first, start - first + count},
                       items);
        for (int i = 0; i < call->node->result_count; i++) {
            const sm_view result = inner_view(&call->results[i], index, last);
            const int64_t step = result.stride[0] * sm_type_size(result.type);
            copy_elements(line, i, items, count, result.data + (start - box.start) * step, step);
        }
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
    const merge_line line = {m, scratch, (sm_view *)(scratch + m->lines_at),
                             (sm_span *)(scratch + m->rows_at),
                             (uint32_t *)(scratch + m->second_words_at)};
    for (int64_t position = items.start; position < items.stop; position++) {
        int64_t index[SM_MAX_RANK];
        sm_box_index_at(&groups, position, index);
        for (int i = 0; i < call->node->operand_count; i++)
            line.operands[i] = inner_view(&call->operands[i], index, groups.rank);
        merge_group(&line, call, index);
    }
}

static sm_parallel plan_job(merge_state *m, const sm_call *call)
{
    const sm_box groups = groups_of(call);
    const int64_t elements = m->run_count * m->row_count, operands = call->node->operand_count;
    const int64_t item_bytes = (elements + m->run_count) * (int64_t)sizeof(item);
    sm_parallel job = {.work = merge_groups, .items = sm_box_elements(&groups)};
    int64_t *total = &job.thread_bytes;
    sm_reserve_scratch(total, m->words.scratch_bytes);
    m->less_at = sm_reserve_scratch(total, m->less.scratch_bytes);
    m->items_at[0] = sm_reserve_scratch(
        total, m->run_count > 2 ? item_bytes : 2 * (MERGED_BLOCK + 1) * (int64_t)sizeof(item));
    m->items_at[1] = sm_reserve_scratch(total, m->run_count > 2 ? item_bytes : 0);
    m->second_words_at = sm_reserve_scratch(total, m->word_count > 1 ? elements * 4 : 0);
    m->runs_at = sm_reserve_scratch(total, m->run_count * (int64_t)sizeof(item_run));
    m->rows_at = sm_reserve_scratch(total, m->run_count * (int64_t)sizeof(sm_span));
    m->lines_at = sm_reserve_scratch(total, operands * (int64_t)sizeof(sm_view));
    m->inputs_at = sm_reserve_scratch(total, (operands + m->word_count) * (int64_t)sizeof(sm_view));
    job.item_bytes = 2 * item_bytes;
    return job;
}

sm_status sm_prepare_merge(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_node *node = call->node;
    const sm_box *box = &call->operands->box;
    merge_state *m = SM_NEW(arena, merge_state, 1);
    m->run_count = sm_span_length(box->span[box->rank - 2]);
    m->row_count = sm_span_length(box->span[box->rank - 1]);
    if (m->run_count * m->row_count >= UINT32_MAX)
        return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                          "one device cannot merge %" PRId64
                          " elements of a sort; the most is 2^32-2",
                          m->run_count * m->row_count);
    const sm_region *words = sm_sort_words(arena, node);
    m->word_count = words ? words->results.count : 0;
    m->tie_breaker = (int)sm_attr_int(node, SM_ATTR_K) - 1;
    m->items_agree = m->word_count == 1 && m->tie_breaker < 0;
    if (words)
        SM_TRY(sm_function_compile(arena, words, call->cpu->isa, BLOCK, &m->words, err));
    if (!words || m->word_count > KEPT_WORDS)
        SM_TRY(sm_function_compile(arena, node->regions[0], call->cpu->isa, 2, &m->less, err));
    const sm_parallel job = plan_job(m, call);
    *out = sm_parallel_kernel(arena, &job, m, call->cpu);
    return SM_OK;
}
