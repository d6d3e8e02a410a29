/* Prepares a NEST or a FUSION: its terms, its schedule, its code and its tasks. */
#include <math.h>

#include "exec/kernels/loop.h"
#include "exec/kernels/nest/crossed.h"
#include "exec/kernels/nest/generate.h"
#include "exec/kernels/nest/lower.h"
#include "partition/nests/node.h"

enum { LINE = 64, TASKS_PER_THREAD = 4 };

static sm_ranged_loop ranged_loop(const sm_nest_schedule *schedule, int loop)
{
    const int64_t length = schedule->terms->length[loop], width = schedule->width[loop];
    return (sm_ranged_loop){loop, length, width, sm_ceil_div(length, width)};
}

static void add_partials(sm_arena *arena, sm_nest_kernel *k, const sm_terms *terms,
                         const sm_call *call)
{
    for (int s = 0; s < terms->stores.count; s++) {
        const sm_term *store = terms->stores.at[s];
        if (store->apart >> k->split.number & 1 ||
            (s && terms->stores.at[s - 1]->stream == store->stream))
            continue;
        const sm_box *box = &sm_call_view(call, store->stream)->box;
        SM_PUSH(arena, k->partials,
                (sm_partial_result){store->stream, store->monoid,
                                    sm_view_dense(store->type, box, NULL), k->part_bytes});
        k->part_bytes += sm_round_up(sm_box_elements(box) * sm_type_size(store->type), LINE);
    }
}

static void divide_work(sm_nest_kernel *k, const sm_arrangement *a, int threads)
{
    const int64_t parts = sm_max(k->parts, 1);
    const int64_t worthwhile = (int64_t)fmin(a->work / SM_NEST_TASK_WORK, INT32_MAX);
    const int64_t wanted = threads > 1 ? sm_min(worthwhile, threads * TASKS_PER_THREAD) / parts : 1;
    k->cut_steps = 1;
    while (wanted > 1 && k->cut_count < k->loop_count && k->cut_steps < TASKS_PER_THREAD * wanted)
        k->cut_steps *= k->loops[k->cut_count++].steps;
    k->tasks = sm_clamp(wanted, 1, k->cut_steps);
    k->shares = threads > 1 && worthwhile > 1 && k->tasks * parts > 1;
}

static sm_nest_kernel *create_kernel(sm_arena *arena, const sm_nest_schedule *schedule,
                                     const sm_call *call)
{
    const sm_arrangement *a = &schedule->arrangement;
    sm_nest_kernel *k = SM_NEW(arena, sm_nest_kernel, 1);
    k->stream_count = call->node->operand_count + call->node->result_count;
    k->table = call->node->op == SM_OP_NEST ? sm_nest_scatter_table(call->node) : -1;
    for (int position = 0; position < a->count; position++)
        if (a->parallel >> a->order[position] & 1)
            k->loops[k->loop_count++] = ranged_loop(schedule, a->order[position]);
    if (a->split >= 0) {
        k->split = ranged_loop(schedule, a->split);
        k->parts = sm_min(a->parts, k->split.steps);
        add_partials(arena, k, schedule->terms, call);
    }
    divide_work(k, a, sm_pool_threads(call->cpu->pool));
    k->data_bytes = sm_round_up(k->stream_count * (int64_t)sizeof(char *), LINE);
    k->thread_bytes = sm_scratch_pitch(k->data_bytes + schedule->buffer_bytes);
    return k;
}

static sm_nest_kernel *compile(sm_arena *arena, const sm_terms *terms, const sm_arrangement *a,
                               const sm_call *call, bool in_parts)
{
    const sm_isa isa = call->cpu->isa;
    const sm_nest_schedule *schedule = sm_schedule_terms(terms, a, isa, 0);
    sm_nest_kernel *k = create_kernel(arena, schedule, call);
    k->compiled = sm_compiler_add(
        call->cpu->compiler, sm_generate_nest(terms->arena, schedule, isa, in_parts), call->node);
    return k;
}

static sm_kernel kernel_of(const sm_nest_kernel *k, const sm_cpu *cpu)
{
    const int threads = k->shares ? sm_pool_threads(cpu->pool) : 1;
    return (sm_kernel){.run = sm_nest_run,
                       .state = k,
                       .scratch_bytes = sm_nest_totals_bytes(k) + threads * k->thread_bytes};
}

/* Writing past the caches saves reading what is about to be overwritten. That gains nothing if the
 * results would have stayed there, or are an operand's memory. */
static bool should_stream(const sm_call *call)
{
    int64_t bytes = 0;
    for (int r = 0; r < call->node->result_count; r++) {
        for (int i = 0; i < call->node->operand_count; i++)
            if (call->operands[i].data == call->results[r].data)
                return false;
        bytes += sm_box_elements(&call->results[r].box) * sm_type_size(call->results[r].type);
    }
    return bytes >= call->cpu->l3_bytes / 2;
}

/* The plan forms a nest only where generated code pays, so the compiler is not asked again. */
sm_status sm_prepare_nest(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    sm_arena *own = sm_arena_child(arena);
    sm_terms *terms = sm_terms_of_nest(own, call);
    sm_arrangement a = sm_arrange(terms, call, false);
    a.streams = should_stream(call);
    if (call->cpu->compiler) {
        *out = kernel_of(compile(arena, terms, &a, call, false), call->cpu);
        sm_arena_destroy(own);
        return SM_OK;
    }
    const sm_isa isa = call->cpu->isa;
    const sm_nest_schedule *schedule = sm_schedule_terms(terms, &a, isa, SM_MOST_NEST_LANES);
    sm_nest_kernel *k = create_kernel(arena, schedule, call);
    SM_TRY(sm_nest_interpreter_create(own, schedule, isa, &k->interpreter, err));
    k->thread_bytes =
        k->data_bytes + sm_round_up(sm_nest_interpreter_scratch_bytes(k->interpreter), LINE);
    *out = kernel_of(k, call->cpu);
    return SM_OK;
}

/* The interpreter passes over a block once for each op, and has a fixed cost for each call. It
 * computes gamma functions one element at a time. */
static double saved_nanoseconds(const sm_call *call)
{
    static const double for_each_byte = 0.012, for_each_op = 5, for_each_call = 40,
                        for_each_gamma = 15;
    const sm_region *function = call->node->regions[0];
    const double elements = (double)sm_box_elements(&sm_call_view(call, 0)->box);
    double saved = for_each_call;
    for (int n = 0; n < function->nodes.count; n++) {
        const sm_node *op = function->nodes.at[n];
        const double size = (double)sm_max(4, sm_type_size(op->results[0]->shape.type));
        saved += op->op == SM_OP_CONSTANT ? 0 : for_each_op + for_each_byte * size * elements;
        if ((op->op == SM_OP_LGAMMA || op->op == SM_OP_DIGAMMA) && size == 4)
            saved += for_each_gamma * elements;
    }
    const bool reduces = sm_attr_list(call->node, SM_ATTR_DIMENSIONS).count > 0;
    return saved + (reduces ? 8 * for_each_byte * elements : 0);
}

static bool pays(const sm_call *call, const sm_node *owner, double runs)
{
    return sm_box_elements(&sm_call_view(call, 0)->box) &&
           sm_compiler_pays(call->cpu->compiler, owner, runs * saved_nanoseconds(call));
}

typedef struct {
    bool goes_on, in_parts, streams;
} fusion_form;

/* Gives NULL if the lanes of a tensor would be far apart. */
static sm_nest_kernel *compile_fusion(sm_arena *arena, const sm_call *call, fusion_form form)
{
    sm_arena *temporary = sm_arena_child(arena);
    sm_terms *terms = sm_terms_of_fusion(temporary, call, form.goes_on, form.in_parts);
    sm_arrangement a = sm_arrange(terms, call, form.in_parts);
    a.streams = form.streams;
    sm_nest_kernel *k = a.crossed ? NULL : compile(arena, terms, &a, call, form.in_parts);
    sm_arena_destroy(temporary);
    return k;
}

/* Gives a kernel with no `run` if the interpreter is quicker. */
static sm_kernel generate_fusion(sm_arena *arena, const sm_call *call, bool goes_on)
{
    const bool streams = should_stream(call);
    sm_nest_kernel *k =
        compile_fusion(arena, call, (fusion_form){.goes_on = goes_on, .streams = streams});
    if (k) {
        k->goes_on = goes_on;
        return kernel_of(k, call->cpu);
    }
    sm_call tile;
    sm_crossing *crossing = sm_plan_crossing(arena, call, &tile);
    k = crossing ? compile_fusion(arena, &tile, (fusion_form){.in_parts = true, .streams = streams})
                 : NULL;
    return k ? sm_crossed_kernel(crossing, k, call->cpu) : (sm_kernel){0};
}

sm_status sm_prepare_inner_fusion(sm_arena *arena, const sm_call *call, const sm_node *owner,
                                  double runs, bool goes_on, sm_kernel *out, sm_error *err)
{
    *out = pays(call, owner, runs) ? generate_fusion(arena, call, goes_on) : (sm_kernel){0};
    return out->run ? SM_OK
                    : (goes_on ? sm_prepare_further_loop : sm_prepare_loop)(arena, call, out, err);
}

sm_status sm_prepare_fusion(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    return sm_prepare_inner_fusion(arena, call, call->node, 1, false, out, err);
}

sm_status sm_prepare_further_fusion(sm_arena *arena, const sm_call *call, sm_kernel *out,
                                    sm_error *err)
{
    return sm_prepare_inner_fusion(arena, call, call->node, 1, true, out, err);
}

const sm_nest_kernel *sm_prepare_fusion_parts(sm_arena *arena, const sm_call *call)
{
    return pays(call, call->node, 1) ? compile_fusion(arena, call, (fusion_form){.in_parts = true})
                                     : NULL;
}

int64_t sm_fusion_parts_scratch_bytes(const sm_nest_kernel *kernel, const sm_cpu *cpu)
{
    return sm_pool_threads(cpu->pool) * kernel->thread_bytes;
}
