/* SCATTER. */
#include <math.h>

#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"
#include "exec/kernels/inline.h"
#include "exec/kernels/structured/function.h"
#include "exec/kernels/structured/indexing.h"
#include "exec/kernels/structured/kernels.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/views.h"

enum {
    LONG_RUN = 16, /* a run this long is combined where it lies */
    RUNS_AHEAD = 4,
    WRITES_AHEAD = 16,
    PREFETCHED_BYTES = 1024,
    QUEUE = 256,
    MARKS = 4096
};

typedef struct {
    sm_indexing indexing;
    sm_function combiner;
    void (*visit)(void *context, const sm_runs *runs);
    const sm_compiled *generated; /* for generated_runs */
    int count;                    /* of results */
    /* Sums that need a wider type, and several operands that need one set of strides, are done in
     * dense copies. These are their offsets in scratch, results and then updates; or NULL. */
    int64_t *staged_at;
    int64_t job_at, pointers_at;
    int cut_dim; /* each thread takes a slab of the results, and so keeps the order of updates */
    sm_parallel job;
} scatter_state;

typedef struct {
    const scatter_state *scatter;
    const sm_call *call;
    char *staging;
} scatter_run;

/* Scattered elements wait in a queue to be combined together, until two may have one target. */
typedef struct {
    const sm_function *combiner;
    const sm_compiled *generated;
    char *scratch;
    char **targets, **updates, **buffers;
    int queued;
    int64_t target_at[QUEUE], update_at[QUEUE];
    bool marked[MARKS];
} scatter_thread;

static unsigned mark_of(int64_t offset)
{
    return (unsigned)((uint64_t)offset * 0x9E3779B97F4A7C15U >> 40) % MARKS;
}

static void flush(scatter_thread *t)
{
    int n = t->combiner->output_count;
    for (int k = 0; k < n; k++) {
        int64_t size = sm_type_size(t->combiner->types[k]);
        for (int i = 0; i < t->queued; i++) {
            sm_move_bytes(t->buffers[k] + i * size, t->targets[k] + t->target_at[i] * size, size);
            sm_move_bytes(t->buffers[n + k] + i * size, t->updates[k] + t->update_at[i] * size,
                          size);
        }
    }
    sm_row totals = {t->buffers, 0}, terms = {t->buffers + n, 0};
    sm_function_combine(t->combiner, t->queued, totals, totals, terms, t->scratch);
    for (int k = 0; k < n; k++) {
        int64_t size = sm_type_size(t->combiner->types[k]);
        for (int i = 0; i < t->queued; i++)
            sm_move_bytes(t->targets[k] + t->target_at[i] * size, t->buffers[k] + i * size, size);
    }
    for (int i = 0; i < t->queued; i++)
        t->marked[mark_of(t->target_at[i])] = false;
    t->queued = 0;
}

static void enqueue(scatter_thread *t, int64_t target, int64_t update)
{
    unsigned mark = mark_of(target);
    if (t->queued == QUEUE || t->marked[mark])
        flush(t);
    t->marked[mark] = true;
    t->target_at[t->queued] = target;
    t->update_at[t->queued++] = update;
}

static void prefetch_target(const scatter_thread *t, const sm_runs *runs, int i)
{
    const int64_t size = sm_type_size(t->combiner->types[0]);
    const char *target = t->targets[0] + (runs->tensor_base + runs->tensor_at[i]) * size;
    for (int64_t at = 0; at < sm_min(runs->length * size, PREFETCHED_BYTES); at += 64)
        __builtin_prefetch(target + at);
}

static void combine_runs(void *context, const sm_runs *runs)
{
    scatter_thread *t = context;
    if (runs->length >= LONG_RUN && t->queued)
        flush(t);
    for (int i = 0; i < runs->count; i++) {
        if (runs->length >= LONG_RUN && i + RUNS_AHEAD < runs->count)
            prefetch_target(t, runs, i + RUNS_AHEAD);
        sm_row target = {t->targets, runs->tensor_base + runs->tensor_at[i]};
        sm_row update = {t->updates, runs->windows_base + runs->windows_at[i]};
        if (runs->length >= LONG_RUN)
            sm_function_combine(t->combiner, runs->length, target, target, update, t->scratch);
        else
            for (int64_t j = 0; j < runs->length; j++)
                enqueue(t, target.offset + j, update.offset + j);
    }
}

ALWAYS_INLINE void replace_each(const scatter_thread *t, sm_runs runs, int64_t size, int64_t bytes)
{
    char *targets = t->targets[0] + runs.tensor_base * size;
    const char *updates = t->updates[0] + runs.windows_base * size;
    for (int i = 0; i < runs.count; i++) {
        if (i + WRITES_AHEAD < runs.count)
            __builtin_prefetch(targets + runs.tensor_at[i + WRITES_AHEAD] * size, 1);
        sm_move_bytes(targets + runs.tensor_at[i] * size, updates + runs.windows_at[i] * size,
                      bytes);
    }
}

/* Single elements of the usual sizes get loops of their own. */
static void replace_runs(void *context, const sm_runs *runs)
{
    const scatter_thread *t = context;
    const int64_t size = sm_type_size(t->combiner->types[0]);
    if (runs->length == 1 && size == 4)
        replace_each(t, *runs, 4, 4);
    else if (runs->length == 1 && size == 8)
        replace_each(t, *runs, 8, 8);
    else
        replace_each(t, *runs, size, runs->length * size);
}

/* As MAXIMUM and MINIMUM: a NaN wins, and +0 is above -0. */
static inline float extreme(float a, float b, bool largest)
{
    bool keeps = a == b ? !signbit(a) == largest : largest ? a > b : a < b;
    return keeps || isnan(a) ? a : b;
}

static inline void fold_element(sm_type type, sm_monoid monoid, void *target, const void *update)
{
    if (type == SM_F32 && monoid != SM_SUM)
        *(float *)target = extreme(*(float *)target, *(const float *)update, monoid == SM_MAX);
    else if (type == SM_F32)
        *(float *)target += *(const float *)update;
    else if (type == SM_F64)
        *(double *)target += *(const double *)update;
    else if (type == SM_U64)
        *(uint64_t *)target += *(const uint64_t *)update;
    else
        *(uint32_t *)target += *(const uint32_t *)update;
}

/* Two runs are the same or apart, so each element still takes its updates in order. */
ALWAYS_INLINE void fold_each(sm_type type, sm_monoid monoid, const scatter_thread *t, sm_runs runs)
{
    char *targets = t->targets[0];
    const char *updates = t->updates[0];
    const int64_t size = type == SM_F64 || type == SM_U64 ? 8 : 4;
    for (int64_t j = 0; j < runs.length; j++)
#pragma GCC unroll 4
        for (int i = 0; i < runs.count; i++)
            fold_element(type, monoid, targets + (runs.tensor_base + j + runs.tensor_at[i]) * size,
                         updates + (runs.windows_base + j + runs.windows_at[i]) * size);
}

/* Histograms and segment sums hit the same few targets, which would keep the queue short. Each case
 * is compiled with its type and monoid known. */
static void fold_runs(void *context, const sm_runs *runs)
{
    const scatter_thread *t = context;
    if (runs->length >= LONG_RUN)
        combine_runs(context, runs);
    else if (t->combiner->types[0] == SM_F64)
        fold_each(SM_F64, SM_SUM, t, *runs);
    else if (sm_type_bits(t->combiner->types[0]) == 64)
        fold_each(SM_U64, SM_SUM, t, *runs);
    else if (t->combiner->types[0] != SM_F32)
        fold_each(SM_U32, SM_SUM, t, *runs);
    else if (t->combiner->monoid == SM_SUM)
        fold_each(SM_F32, SM_SUM, t, *runs);
    else if (t->combiner->monoid == SM_MAX)
        fold_each(SM_F32, SM_MAX, t, *runs);
    else
        fold_each(SM_F32, SM_MIN, t, *runs);
}

static void generated_runs(void *context, const sm_runs *runs)
{
    const scatter_thread *t = context;
    if (runs->length >= LONG_RUN)
        combine_runs(context, runs);
    else
        ((void (*)(char **, const sm_runs *))t->generated->entry)(t->targets, runs);
}

static sm_code_value field_of_runs(sm_code *code, size_t offset, sm_type type)
{
    const sm_code_pointer runs = sm_code_pointer_argument(code, 1);
    return sm_code_load_at(code, sm_code_offset(code, runs, (sm_code_value){0}, 0, (int64_t)offset),
                           type, 1);
}

/* Writes what fold_each does, for any combiner. The updates' addresses follow the targets'. */
static void write_short_runs(sm_code *code, const sm_function *combiner)
{
    const int n = combiner->output_count;
    const sm_code_value zero = sm_code_index(code, 0);
    const sm_code_value bases[] = {field_of_runs(code, offsetof(sm_runs, tensor_base), SM_S64),
                                   field_of_runs(code, offsetof(sm_runs, windows_base), SM_S64)};
    const sm_code_pointer runs = sm_code_pointer_argument(code, 1);
    const sm_code_pointer lists[] = {
        sm_code_load_pointer(code, runs, offsetof(sm_runs, tensor_at)),
        sm_code_load_pointer(code, runs, offsetof(sm_runs, windows_at))};
    const sm_code_value count = field_of_runs(code, offsetof(sm_runs, count), SM_S32);
    const sm_code_value j =
        sm_code_for(code, zero, field_of_runs(code, offsetof(sm_runs, length), SM_S64), 1);
    sm_code_pointer *at = SM_NEW(sm_code_arena(code), sm_code_pointer, 2 * n);
    sm_code_value *values = SM_NEW(sm_code_arena(code), sm_code_value, 2 * n);
    for (int k = 0; k < 2 * n; k++) {
        at[k] = sm_code_load_pointer(code, sm_code_pointer_argument(code, 0),
                                     k * (int64_t)sizeof(char *));
        at[k] = sm_code_offset(code, at[k], sm_code_binary(code, SM_OP_ADD, bases[k >= n], j),
                               sm_type_size(combiner->types[k]), 0);
    }
    const sm_code_value i = sm_code_for(code, zero, count, 1);
    for (int k = 0; k < 2 * n; k++) {
        const sm_code_value offset = sm_code_load_at(
            code, sm_code_offset(code, lists[k >= n], i, sizeof(int64_t), 0), SM_S64, 1);
        at[k] = sm_code_offset(code, at[k], offset, sm_type_size(combiner->types[k]), 0);
        values[k] = sm_code_load_at(code, at[k], combiner->types[k], 1);
    }
    sm_code_function(code, combiner->region, values, values);
    for (int k = 0; k < n; k++)
        sm_code_store_at(code, at[k], values[k]);
    sm_code_end(code);
    sm_code_end(code);
}

/* Result i, or update i - count, as the call has it. */
static const sm_view *given_view(const scatter_run *run, int i)
{
    return i < run->scatter->count ? &run->call->results[i] : &run->call->operands[i + 1];
}

/* Result i, or update i - count, where the work is done: in scratch if it is staged there. */
static sm_view working_view(const scatter_run *run, int i)
{
    const scatter_state *scatter = run->scatter;
    if (!scatter->staged_at)
        return *given_view(run, i);
    return sm_view_dense(scatter->combiner.types[i], &given_view(run, i)->box,
                         run->staging + scatter->staged_at[i]);
}

static sm_view slab_of(const scatter_run *run, int i, sm_span parts)
{
    sm_view view = working_view(run, i);
    int64_t count = run->scatter->job.items;
    if (count == 1)
        return view;
    sm_box box = view.box;
    sm_span *span = &box.span[run->scatter->cut_dim];
    int64_t length = sm_span_length(*span);
    span->stop = span->start + sm_span_tile(length, count, parts.stop - 1).stop;
    span->start += sm_span_tile(length, count, parts.start).start;
    return sm_view_crop(&view, &box);
}

static void scatter_slab(const void *state, const sm_call *call, sm_span parts, char *scratch)
{
    const scatter_run *run = state;
    const scatter_state *scatter = run->scatter;
    int n = scatter->count;
    char **pointers = (char **)(scratch + scatter->pointers_at);
    scatter_thread t = {.combiner = &scatter->combiner,
                        .generated = scatter->generated,
                        .scratch = scratch,
                        .targets = pointers,
                        .updates = pointers + n,
                        .buffers = pointers + n + n};
    for (int i = 0; i < 2 * n; i++) {
        pointers[i] = i < n ? slab_of(run, i, parts).data : working_view(run, i).data;
        t.buffers[i] = scratch + scatter->combiner.buffer_at[i];
    }
    sm_view slab = slab_of(run, 0, parts), updates = working_view(run, n);
    sm_index_walk walk = {&slab, &call->operands[n], &updates, scatter->visit, &t};
    sm_indexing_walk(&scatter->indexing, &walk,
                     (sm_span){0, sm_box_elements(&scatter->indexing.positions)});
    if (t.queued)
        flush(&t);
}

static void run_scatter(const void *state, const sm_call *call, void *scratch)
{
    const scatter_state *scatter = state;
    scatter_run run = {scatter, call, scratch};
    for (int i = 0; i < 2 * scatter->count; i++) {
        const sm_view *source = &call->operands[i + (i >= scatter->count)];
        sm_view view = working_view(&run, i);
        if (view.data != source->data)
            sm_transfer(call->cpu, &view, source);
    }
    sm_parallel_run(&scatter->job, &run, call, run.staging + scatter->job_at);
    for (int i = 0; scatter->staged_at && i < scatter->count; i++) {
        sm_view view = working_view(&run, i);
        sm_transfer(call->cpu, &call->results[i], &view);
    }
}

static void choose_visitor(scatter_state *scatter, const sm_region *combiner)
{
    sm_type type = scatter->combiner.types[0];
    scatter->visit = combine_runs;
    if (scatter->count == 1 && combiner->results.at[0] == combiner->parameters.at[1])
        scatter->visit = replace_runs;
    sm_monoid monoid = scatter->combiner.monoid;
    if ((monoid == SM_SUM && sm_type_bits(type) >= 32 && sm_type_kind(type) != SM_KIND_COMPLEX) ||
        ((monoid == SM_MAX || monoid == SM_MIN) && type == SM_F32))
        scatter->visit = fold_runs;
}

/* The queue takes about 10 ns for each element. */
static void generate_visitor(sm_arena *arena, scatter_state *scatter, const sm_call *call)
{
    const int64_t elements = sm_box_elements(&call->operands[scatter->count + 1].box);
    if (scatter->indexing.window_elements >= LONG_RUN)
        sm_function_generate(arena, &scatter->combiner, call, (double)elements);
    if (scatter->visit != combine_runs ||
        !sm_compiler_pays(call->cpu->compiler, call->node, 10.0 * (double)elements))
        return;
    sm_arena *temporary = sm_arena_child(arena);
    sm_code *code = sm_code_create(temporary, call->cpu->isa, 2, 0);
    write_short_runs(code, &scatter->combiner);
    scatter->generated = sm_compiler_add(call->cpu->compiler, code, call->node);
    scatter->visit = generated_runs;
    sm_arena_destroy(temporary);
}

/* Every thread reads all the indices, which only pays if the windows are large. */
static void plan_job(scatter_state *scatter, const sm_call *call)
{
    const sm_box *box = &call->results->box;
    const sm_view *updates = &call->operands[scatter->count + 1];
    int64_t threads = sm_pool_threads(call->cpu->pool);
    while (scatter->cut_dim < box->rank && sm_span_length(box->span[scatter->cut_dim]) < threads)
        scatter->cut_dim++;
    bool cut = scatter->cut_dim < box->rank && scatter->indexing.window_elements >= LONG_RUN;
    sm_parallel *job = &scatter->job;
    *job = (sm_parallel){.work = scatter_slab,
                         .items = cut ? threads : 1,
                         .thread_bytes = scatter->combiner.scratch_bytes};
    job->item_bytes = sm_box_elements(&updates->box) * sm_type_size(updates->type) / job->items;
    scatter->pointers_at =
        sm_reserve_scratch(&job->thread_bytes, (int64_t)sizeof(char *) * 4 * scatter->count);
}

sm_status sm_prepare_scatter(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_node *node = call->node;
    scatter_state *scatter = SM_NEW(arena, scatter_state, 1);
    int n = scatter->count = node->result_count;
    scatter->indexing = sm_indexing_describe(node, &call->results->box, &call->operands[n + 1].box);
    const sm_region *combiner = sm_widen_reducer(arena, node, node->regions[0]);
    SM_TRY(sm_function_compile(arena, combiner, call->cpu->isa, QUEUE, &scatter->combiner, err));
    choose_visitor(scatter, combiner);
    generate_visitor(arena, scatter, call);
    plan_job(scatter, call);

    *out = (sm_kernel){.run = run_scatter, .state = scatter};
    if (n > 1 || scatter->combiner.types[0] != call->results->type ||
        scatter->combiner.types[0] != call->operands[2].type) {
        scatter->staged_at = SM_NEW(arena, int64_t, 2 * n);
        for (int i = 0; i < 2 * n; i++) {
            int64_t elements = sm_box_elements(&call->operands[i + (i >= n)].box);
            scatter->staged_at[i] = sm_reserve_scratch(
                &out->scratch_bytes, elements * sm_type_size(scatter->combiner.types[i]));
        }
    }
    scatter->job_at = sm_reserve_scratch(&out->scratch_bytes,
                                         sm_parallel_scratch_bytes(&scatter->job, call->cpu));
    return SM_OK;
}
