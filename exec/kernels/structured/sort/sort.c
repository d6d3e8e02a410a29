/* SORT. Blocks of lines are copied to dense arrays, where their order is found: by radix sort if
 * the comparator has keys, and otherwise by a generated merge sort. Where that does not pay, a
 * sorting network lets the interpreter compare many pairs at once. */
#include <inttypes.h>

#include "exec/kernels/structured/function.h"
#include "exec/kernels/structured/kernels.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/sort/merge_sort.h"
#include "exec/kernels/structured/sort/sort_keys.h"
#include "exec/kernels/structured/views.h"

enum {
    SHORT_LINE = 64,
    LANES = 4,
    DIGIT_BITS = 8,
    DIGITS = 4,
    RADIX = 1 << DIGIT_BITS,
    PAIRS = 512
};

/* An element's position in its block, below the word that it is being sorted by. */
typedef uint64_t item;

typedef struct {
    sm_function function; /* the words, or else the comparator */
    bool has_words;
    const sm_compiled *merge; /* or NULL */
    int order[SM_MAX_RANK];   /* the sorted dimension last */
    int64_t length;
    sm_blocks lines;
    /* In a thread's scratch. The arrays are copies of the operands. array_at is NULL if the results
     * hold those copies, as they can when a block is one line that lies along memory. */
    int64_t items_at, spare_at, arrays_at, *array_at;
} sort_state;

typedef struct {
    const sort_state *sort;
    char *scratch;
    int64_t elements;
    item *items, *spare;
    char **arrays;
} sort_block;

/* Each item goes after as many as precede it. That is quadratic, but has vectors and no
 * branches. */
static void counting_sort(item *items, int64_t count)
{
    typedef int32_t lanes __attribute__((vector_size(LANES * 4)));
    int32_t words[SHORT_LINE + LANES];
    item unsorted[SHORT_LINE];
    for (int64_t i = 0; i < count; i++) {
        unsorted[i] = items[i];
        words[i] = (int32_t)((int64_t)(items[i] >> 32) + INT32_MIN);
    }
    memset(words + count, 0, sizeof(lanes));
    for (int32_t first = 0; first < count; first += LANES) {
        lanes own, places = {0}, positions = first + (lanes){0, 1, 2, 3};
        memcpy(&own, words + first, sizeof own);
        for (int32_t j = 0; j < count; j++)
            places -= (words[j] < own) | ((words[j] == own) & (j < positions));
        for (int i = 0; i < sm_min(LANES, count - first); i++)
            items[places[i]] = unsorted[first + i];
    }
}

static unsigned digit_of(item x, int digit)
{
    return (x >> (32 + digit * DIGIT_BITS)) % RADIX;
}

static void radix_sort(item *items, item *spare, int64_t count)
{
    uint32_t counts[DIGITS][RADIX] = {0};
    for (int64_t i = 0; i < count; i++)
#pragma GCC unroll 4
        for (int digit = 0; digit < DIGITS; digit++)
            counts[digit][digit_of(items[i], digit)]++;
    item *from = items, *to = spare;
    for (int digit = 0; digit < DIGITS; digit++) {
        uint32_t *next = counts[digit];
        if (next[digit_of(*from, digit)] == count)
            continue;
        for (uint32_t value = 0, start = 0; value < RADIX; value++) {
            uint32_t size = next[value];
            next[value] = start;
            start += size;
        }
        for (int64_t i = 0; i < count; i++)
            to[next[digit_of(from[i], digit)]++] = from[i];
        item *filled = to;
        to = from;
        from = filled;
    }
    if (from != items)
        memcpy(items, from, (size_t)count * sizeof *items);
}

/* Computes one word of every element's key into the spare array. The other words go to the
 * function's own buffers, so that the scratch does not grow with their number. */
static const uint32_t *compute_word(const sort_block *block, int wanted)
{
    const sm_function *words = &block->sort->function;
    void **arrays = sm_function_arrays(words, block->scratch);
    uint32_t *word = (uint32_t *)block->spare;
    for (int64_t start = 0; start < block->elements; start += SM_FUNCTION_BLOCK) {
        for (int i = 0; i < words->input_count; i++)
            arrays[i] = block->arrays[i] + start * sm_type_size(words->types[i]);
        for (int i = words->input_count; i < words->input_count + words->output_count; i++)
            arrays[i] = block->scratch + words->buffer_at[i];
        arrays[words->input_count + wanted] = word + start;
        sm_function_run(words, sm_min(SM_FUNCTION_BLOCK, block->elements - start), block->scratch);
    }
    return word;
}

/* Sorts a run of items by their words. If further words follow, it then replaces each word by the
 * place where its ties begin, and gives whether there are any. */
static bool sort_run(const sort_block *block, sm_span run, item *spare, bool is_last)
{
    item *items = block->items;
    const int64_t count = sm_span_length(run);
    if (count <= SHORT_LINE)
        counting_sort(items + run.start, count);
    else
        radix_sort(items + run.start, spare, count);
    bool has_ties = false;
    item previous = ~(item)0, label = 0;
    for (int64_t i = run.start; !is_last && i < run.stop; i++) {
        const bool ties = items[i] >> 32 == previous;
        has_ties |= ties;
        previous = items[i] >> 32;
        label = ties ? label : (item)i;
        items[i] = label << 32 | (uint32_t)items[i];
    }
    return has_ties;
}

/* The items from `start` on that word `w` must tell apart: a line, or ties in the words before. */
static sm_span run_at(const sort_block *block, int w, int64_t start)
{
    int64_t stop = start + (w == 0 ? block->sort->length : 1);
    while (w > 0 && stop < block->elements && block->items[stop] >> 32 == (item)start)
        stop++;
    return (sm_span){start, stop};
}

/* Later words only break ties, so a 64-bit key costs little more than a 32-bit one. The words take
 * half of the spare array, so a run that needs more than the other half waits until they are
 * used. */
static void order_by_words(const sort_block *block)
{
    const int words = block->sort->function.output_count;
    const int64_t half = block->elements / 2;
    bool has_ties = true;
    for (int w = 0; w < words && has_ties; w++) {
        const uint32_t *word = compute_word(block, w);
        sm_span waiting = {0};
        has_ties = false;
        for (sm_span run = {0}; run.stop < block->elements;) {
            run = run_at(block, w, run.stop);
            if (sm_span_length(run) == 1)
                continue;
            for (item *at = block->items + run.start; at < block->items + run.stop; at++)
                *at = (item)word[(uint32_t)*at] << 32 | (uint32_t)*at;
            if (sm_span_length(run) > half)
                waiting = run;
            else
                has_ties |=
                    sort_run(block, run, block->spare + block->elements - half, w == words - 1);
        }
        has_ties |= sort_run(block, waiting, block->spare, w == words - 1);
    }
}

static void permute(char *to, const char *from, const item *items, int64_t count, int64_t size)
{
    for (int64_t i = 0; i < count; i++)
        sm_move_bytes(to + i * size, from + (uint32_t)items[i] * size, size);
}

/* Puts each item at places[i] in order with the one `distance` after it. The comparator is asked
 * both ways round, to tell ties, which keep their first order. */
static void exchange_pairs(const sort_block *block, const int64_t *places, int64_t count,
                           int64_t distance)
{
    const sm_function *less = &block->sort->function;
    item *items = block->items, asked[3 * PAIRS] = {0};
    for (int64_t i = 0; i < count; i++) {
        asked[i] = asked[2 * count + i] = items[places[i]];
        asked[count + i] = items[places[i] + distance];
    }
    void **arrays = sm_function_arrays(less, block->scratch);
    for (int i = 0; i <= less->input_count; i++)
        arrays[i] = block->scratch + less->buffer_at[i];
    for (int i = 0; i < less->input_count; i++)
        permute(arrays[i], block->arrays[i / 2], asked + i % 2 * count, 2 * count,
                sm_type_size(less->types[i]));
    sm_function_run(less, 2 * count, block->scratch);
    const uint8_t *before = arrays[less->input_count], *after = before + count;
    for (int64_t i = 0; i < count; i++) {
        item first = asked[i], second = asked[count + i];
        bool swap = before[i] == after[i] ? second < first : after[i];
        items[places[i]] = swap ? second : first;
        items[places[i] + distance] = swap ? first : second;
    }
}

/* One layer of the network: the pairs whose first place has `bit` set as in `pattern`. */
static void exchange_layer(const sort_block *block, int64_t bit, int64_t pattern, int64_t distance)
{
    int64_t length = block->sort->length, places[PAIRS], count = 0;
    for (int64_t start = 0; start < block->elements; start += length) {
        for (int64_t i = 0; i + distance < length; i++) {
            if ((i & bit) != pattern)
                continue;
            places[count++] = start + i;
            if (count == PAIRS) {
                exchange_pairs(block, places, count, distance);
                count = 0;
            }
        }
    }
    if (count)
        exchange_pairs(block, places, count, distance);
}

/* Batcher's merge exchange: Knuth, The Art of Computer Programming, 5.2.2, algorithm M. */
static void order_by_network(const sort_block *block)
{
    int64_t top = 1;
    while (2 * top < block->sort->length)
        top *= 2;
    for (int64_t p = top; p > 0; p /= 2) {
        exchange_layer(block, p, 0, p);
        for (int64_t q = top; q > p; q /= 2)
            exchange_layer(block, p, p, q - p);
    }
}

static void order_by_merging(const sort_block *block)
{
    const sort_state *sort = block->sort;
    void **arrays = sm_function_arrays(&sort->function, block->scratch);
    for (int i = 0; i < sort->function.input_count / 2; i++)
        arrays[i] = block->arrays[i];
    for (int64_t start = 0; start < block->elements; start += sort->length)
        sm_merge_sort(sort->merge, arrays, block->items + start, block->spare, sort->length);
}

/* The given lines of `view`, with the sorted dimension last. */
static sm_view lines_of(const sort_state *sort, const sm_view *view, sm_box lines)
{
    sm_view permuted = sm_view_permute(view, sort->order);
    lines.span[lines.rank] = permuted.box.span[lines.rank];
    lines.rank++;
    return sm_view_crop(&permuted, &lines);
}

static void sort_blocks(const void *state, const sm_call *call, sm_span indices, char *scratch)
{
    const sort_state *sort = state;
    for (int64_t index = indices.start; index < indices.stop; index++) {
        sm_box lines = sm_blocks_at(&sort->lines, index);
        sort_block block = {sort,
                            scratch,
                            sm_box_elements(&lines) * sort->length,
                            (item *)(scratch + sort->items_at),
                            (item *)(scratch + sort->spare_at),
                            (char **)(scratch + sort->arrays_at)};
        for (int i = 0; i < call->node->operand_count; i++) {
            block.arrays[i] = sort->array_at ? scratch + sort->array_at[i]
                                             : lines_of(sort, &call->results[i], lines).data;
            sm_view part = lines_of(sort, &call->operands[i], lines);
            sm_view dense = sm_view_dense(part.type, &part.box, block.arrays[i]);
            sm_view_copy(&dense, &part);
        }
        for (int64_t i = 0; i < block.elements; i++)
            block.items[i] = (item)i;
        (sort->has_words ? order_by_words
         : sort->merge   ? order_by_merging
                         : order_by_network)(&block);
        for (int i = 0; i < call->node->operand_count; i++) {
            sm_view part = lines_of(sort, &call->results[i], lines);
            sm_view dense = sm_view_dense(part.type, &part.box, block.spare);
            permute(dense.data, block.arrays[i], block.items, block.elements,
                    sm_type_size(part.type));
            sm_view_copy(&part, &dense);
        }
    }
}

static bool results_hold_copies(const sort_state *sort, const sm_call *call)
{
    const int sorted = sort->order[call->operands->box.rank - 1];
    bool hold = sort->lines.elements == 1;
    for (int i = 0; i < call->node->result_count; i++)
        hold &= call->results[i].stride[sorted] == 1;
    return hold;
}

static sm_parallel plan_job(sm_arena *arena, sort_state *sort, const sm_call *call)
{
    int n = call->node->operand_count;
    int64_t elements = sort->lines.elements * sort->length, widest = sizeof(item);
    sm_parallel job = {.work = sort_blocks,
                       .items = sort->lines.count,
                       .thread_bytes = sort->function.scratch_bytes};
    sort->array_at = results_hold_copies(sort, call) ? NULL : SM_NEW(arena, int64_t, n);
    sort->arrays_at = sm_reserve_scratch(&job.thread_bytes, n * (int64_t)sizeof(char *));
    for (int i = 0; i < n; i++) {
        int64_t size = sm_type_size(call->operands[i].type);
        if (sort->array_at)
            sort->array_at[i] = sm_reserve_scratch(&job.thread_bytes, elements * size);
        widest = sm_max(widest, size);
    }
    sort->items_at = sm_reserve_scratch(&job.thread_bytes, elements * (int64_t)sizeof(item));
    sort->spare_at = sm_reserve_scratch(&job.thread_bytes, elements * widest);
    job.item_bytes = job.thread_bytes;
    return job;
}

sm_status sm_prepare_sort(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_node *node = call->node;
    const sm_view *x = call->operands;
    int sorted = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    sort_state *sort = SM_NEW(arena, sort_state, 1);
    sort->length = sm_span_length(x->box.span[sorted]);
    if (sort->length > UINT32_MAX)
        return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                          "cannot sort %" PRId64
                          " elements along one dimension; the most is 2^32-1",
                          sort->length);
    sm_box lines = sm_view_without(x, SM_INTS(sorted)).box;
    for (int d = 0; d < lines.rank; d++)
        sort->order[d] = d + (d >= sorted);
    sort->order[lines.rank] = sorted;
    sort->lines = sm_blocks_cut(&lines, SM_FUNCTION_BLOCK / sort->length);

    const sm_region *words = sm_sort_words(arena, node);
    sort->has_words = words != NULL;
    SM_TRY(sm_function_compile(arena, words ? words : node->regions[0], call->cpu->isa,
                               words ? SM_FUNCTION_BLOCK : 2 * PAIRS, &sort->function, err));
    if (words)
        sm_function_generate(arena, &sort->function, call, (double)sm_box_elements(&x->box));
    else
        sort->merge = sm_generate_merge(arena, call);
    sm_parallel job = plan_job(arena, sort, call);
    *out = sm_parallel_kernel(arena, &job, sort, call->cpu);
    return SM_OK;
}
