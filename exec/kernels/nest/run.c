/* Runs a prepared nest: shares its loops among tasks, and combines the totals of its parts. */
#include "base/scalar.h"
#include "exec/kernels/loop.h"
#include "exec/kernels/loop/totals.h"
#include "exec/kernels/nest/generate.h"
#include "exec/kernels/nest/prepared.h"

typedef struct {
    const sm_nest_kernel *kernel;
    const sm_call *call;
    char *scratch;
} job;

/* Where share `index` starts, when `count` things are dealt evenly into `shares`. */
static int64_t share_start(int64_t count, int64_t shares, int64_t index)
{
    return count / shares * index + sm_min(index, count % shares);
}

static sm_span span_of_steps(const sm_ranged_loop *loop, int64_t first, int64_t stop)
{
    return (sm_span){first * loop->width, sm_min(stop * loop->width, loop->length)};
}

static sm_view totals_of(const job *j, const sm_partial_result *result, int64_t part)
{
    sm_view view = result->totals;
    view.data = j->scratch + part * j->kernel->part_bytes + result->offset;
    return view;
}

static char **find_streams(const job *j, int thread)
{
    const sm_nest_kernel *k = j->kernel;
    char **data = (char **)(j->scratch + sm_nest_totals_bytes(k) + thread * k->thread_bytes);
    for (int s = 0; s < k->stream_count; s++)
        data[s] = sm_call_view(j->call, s)->data;
    return data;
}

void sm_nest_run_ranges(const sm_nest_kernel *k, char **data, const sm_span *ranges)
{
    char *buffers = (char *)data + k->data_bytes;
    if (k->compiled)
        ((sm_nest_function *)k->compiled->entry)(data, ranges, buffers);
    else
        sm_nest_interpret(k->interpreter, data, ranges, buffers);
}

/* Runs a range of the steps of the loops that are cut, one line of the last of them at a time. */
static void run_steps(const sm_nest_kernel *k, char **data, sm_span *ranges, sm_span steps)
{
    const sm_ranged_loop *last = &k->loops[k->cut_count - 1];
    while (steps.start < steps.stop) {
        const int64_t first = steps.start % last->steps;
        const int64_t count = sm_min(last->steps - first, sm_span_length(steps));
        int64_t line = steps.start / last->steps;
        ranges[last->number] = span_of_steps(last, first, first + count);
        for (const sm_ranged_loop *loop = last; loop-- > k->loops; line /= loop->steps)
            ranges[loop->number] = span_of_steps(loop, line % loop->steps, line % loop->steps + 1);
        sm_nest_run_ranges(k, data, ranges);
        steps.start += count;
    }
}

static void run_task(void *context, int64_t task, int thread)
{
    const job *j = context;
    const sm_nest_kernel *k = j->kernel;
    char **data = find_streams(j, thread);
    sm_span ranges[SM_MAX_RANK];
    for (int i = 0; i < k->loop_count; i++)
        ranges[k->loops[i].number] = (sm_span){0, k->loops[i].length};
    if (k->parts) {
        const int64_t part = task / k->tasks;
        ranges[k->split.number] =
            span_of_steps(&k->split, share_start(k->split.steps, k->parts, part),
                          share_start(k->split.steps, k->parts, part + 1));
        for (int i = 0; i < k->partials.count; i++)
            data[k->partials.at[i].stream] = totals_of(j, &k->partials.at[i], part).data;
        task %= k->tasks;
    }
    if (k->tasks == 1)
        sm_nest_run_ranges(k, data, ranges);
    else
        run_steps(k, data, ranges,
                  (sm_span){share_start(k->cut_steps, k->tasks, task),
                            share_start(k->cut_steps, k->tasks, task + 1)});
}

/* A view of the totals of `count` parts from `first` on, with a row for each. */
static sm_view rows_of_totals(const job *j, const sm_partial_result *result, int64_t first,
                              int64_t count)
{
    const sm_box box = {2, {{0, count}, {0, sm_box_elements(&result->totals.box)}}};
    return (sm_view){result->totals.type, box, totals_of(j, result, first).data,
                     .stride = {j->kernel->part_bytes / sm_type_size(result->totals.type), 1}};
}

static bool scatters_into(const sm_nest_kernel *k, const sm_partial_result *result)
{
    return k->table >= 0 && result->stream == k->stream_count - 1;
}

static void clear_totals(const job *j, const sm_partial_result *result)
{
    char identity[SM_MAX_ELEMENT_SIZE];
    const sm_view all = rows_of_totals(j, result, 0, j->kernel->parts);
    if (scatters_into(j->kernel, result)) /* where a -0 that gets no update must stay */
        sm_scalar_set_identity(all.type, identity, result->monoid);
    else
        sm_totals_identity(all.type, result->monoid, identity);
    sm_view_fill(&all, identity);
}

/* The parts are added as a tree, the upper half onto the lower. */
static void join_totals(const job *j, const sm_partial_result *result)
{
    const sm_isa isa = j->call->cpu->isa;
    const sm_view *target = sm_call_view(j->call, result->stream);
    for (int64_t left = j->kernel->parts; left > 1; left -= left / 2) {
        const sm_view halves[] = {rows_of_totals(j, result, 0, left / 2),
                                  rows_of_totals(j, result, left - left / 2, left / 2)};
        sm_combine_views(isa, result->monoid, halves, halves, 2);
    }
    sm_view terms[] = {*target, totals_of(j, result, 0)};
    if (terms[1].type != target->type) {
        char *spare = totals_of(j, result, j->kernel->parts).data;
        sm_convert_elements(isa, target->type, spare, terms[1].type, terms[1].data,
                            sm_box_elements(&target->box));
        terms[1] = sm_view_dense(target->type, &target->box, spare);
    }
    if (j->kernel->goes_on || scatters_into(j->kernel, result))
        sm_combine_views(isa, result->monoid, target, terms, 2);
    else
        sm_view_copy(target, &terms[1]);
}

void sm_nest_run(const void *state, const sm_call *call, void *scratch)
{
    const sm_nest_kernel *k = state;
    const sm_view *last = &call->results[call->node->result_count - 1];
    job j = {k, call, scratch};
    if (k->table >= 0 && call->operands[k->table].data != last->data)
        sm_view_copy(last, &call->operands[k->table]);
    for (int i = 0; i < k->partials.count; i++)
        clear_totals(&j, &k->partials.at[i]);
    sm_pool_run(k->shares ? call->cpu->pool : NULL, k->tasks * sm_max(k->parts, 1), run_task, &j);
    for (int i = 0; i < k->partials.count; i++)
        join_totals(&j, &k->partials.at[i]);
}

void sm_fusion_run_part(const sm_nest_kernel *kernel, const sm_call *call, const sm_box *part,
                        void *scratch, int thread)
{
    sm_span ranges[SM_MAX_RANK];
    for (int d = 0; d < part->rank; d++) {
        const int64_t first = call->results->box.span[d].start;
        ranges[d] = (sm_span){part->span[d].start - first, part->span[d].stop - first};
    }
    sm_nest_run_ranges(kernel, find_streams(&(job){kernel, call, scratch}, thread), ranges);
}
