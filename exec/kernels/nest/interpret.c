/* Each term has a block of lanes in scratch. A term that is the same in all lanes fills its block,
 * so that ops need not tell the two kinds apart. */
#include "exec/kernels/nest/interpret.h"

#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/loop.h"
#include "exec/kernels/loop/totals.h"
#include "ir/emit.h"

enum { LINE = 64, LANES = SM_MOST_NEST_LANES };

typedef struct {
    int64_t block;           /* its offset in scratch; a reduction has one for each total */
    const sm_lanes *applies; /* an op, or what a reduction or a store combines with */
} prepared_term;

struct sm_nest_interpreter {
    const sm_nest_schedule *schedule;
    prepared_term *terms;
    int64_t pointers_at, lanes_at, scratch_bytes;
};

typedef struct {
    const sm_nest_interpreter *prepared;
    char *const *data;
    const sm_span *ranges;
    char *scratch;
    int64_t index[SM_MAX_RANK];
    int lanes[SM_MAX_RANK];
} machine;

static int64_t block_bytes(const sm_term *term)
{
    return LANES * (term->reducer ? SM_MAX_ELEMENT_SIZE : sm_type_size(term->type));
}

static char *block_of(const machine *m, const sm_term *term, int total)
{
    return m->scratch + m->prepared->terms[term->id].block + total * block_bytes(term);
}

static int lanes_of(const machine *m, sm_loop_set loops)
{
    const int loop = sm_lane_loop(m->prepared->schedule, loops);
    return loop < 0 ? 1 : m->lanes[loop];
}

static void fill_block(char *block, sm_type type)
{
    const size_t size = (size_t)sm_type_size(type);
    for (size_t filled = 1; filled < LANES; filled *= 2)
        memcpy(block + filled * size, block, filled * size);
}

static void combine(const machine *m, const sm_term *term, int count, char *total, const char *x)
{
    sm_lanes_run(m->prepared->terms[term->id].applies, count, (const void *[]){total, x},
                 (void *[]){total}, m->scratch + m->prepared->lanes_at);
}

/* The value of `at` in the first lane. */
static int64_t evaluate(const machine *m, const sm_affine *at)
{
    int64_t sum = at->offset;
    for (int loop = 0; loop < m->prepared->schedule->terms->loop_count; loop++)
        sum += at->stride[loop] * m->index[loop];
    return sum;
}

static void run_addressed(const machine *m, const sm_term *term)
{
    const int loop = sm_lane_loop(m->prepared->schedule, term->loops),
              count = lanes_of(m, term->loops);
    const int64_t size = sm_type_size(term->type), first = evaluate(m, &term->at);
    const int64_t stride = loop < 0 ? 0 : term->at.stride[loop];
    const sm_term *offset = sm_term_offset(term);
    const bool stores = term->kind == SM_TERM_STORE;
    const int together = !offset && stride == 1 && term->kind != SM_TERM_INDEX ? count : 1;
    for (int lane = 0; lane < count; lane += together) {
        char *own = block_of(m, stores ? term->in[0] : term, 0) + lane * size;
        int64_t at = first + lane * stride;
        if (term->kind == SM_TERM_INDEX) {
            sm_scalar_set_integer(term->type, own, at);
            continue;
        }
        if (offset)
            at += sm_scalar_index(offset->type,
                                  block_of(m, offset, 0) + lane * sm_type_size(offset->type));
        char *memory = m->data[term->stream] + at * size;
        if (stores && term->monoid)
            combine(m, term, together, memory, own);
        else
            memcpy(stores ? memory : own, stores ? own : memory, (size_t)(together * size));
    }
}

/* Applies an op, or a reducer to its totals and then its inputs. */
static void apply(const machine *m, const sm_term *term)
{
    const int totals = term->reduced ? sm_term_total_count(term) : 0;
    void **pointers = (void **)(m->scratch + m->prepared->pointers_at),
         *result = block_of(m, term, 0);
    for (int i = 0; i < totals; i++)
        pointers[i] = block_of(m, term, i);
    for (int i = 0; i < (totals ? totals : term->in_count); i++)
        pointers[totals + i] = block_of(m, term->in[i], 0);
    sm_lanes_run(m->prepared->terms[term->id].applies, lanes_of(m, term->loops | term->reduced),
                 (const void *const *)pointers, totals ? pointers : &result,
                 m->scratch + m->prepared->lanes_at);
}

static void compute(const machine *m, const sm_term *term)
{
    if (term->kind == SM_TERM_CONSTANT)
        memcpy(block_of(m, term, 0), term->constant, (size_t)sm_type_size(term->type));
    else if (term->kind == SM_TERM_TOTAL)
        memcpy(block_of(m, term, 0), block_of(m, term->in[0], term->stream),
               (size_t)block_bytes(term));
    else if (term->kind == SM_TERM_OP)
        apply(m, term);
    else
        run_addressed(m, term);
}

static void begin_totals(const machine *m, const sm_term *reduce)
{
    const int count = sm_term_total_count(reduce);
    if (!reduce->reducer) {
        sm_totals_identity(reduce->type, reduce->monoid, block_of(m, reduce, 0));
        fill_block(block_of(m, reduce, 0), reduce->type);
    }
    for (int i = 0; reduce->reducer && i < count; i++)
        memcpy(block_of(m, reduce, i), block_of(m, reduce->in[count + i], 0),
               (size_t)(LANES * sm_type_size(reduce->in[i]->type)));
}

static void finish_totals(const machine *m, const sm_term *reduce)
{
    char *totals = block_of(m, reduce, 0);
    if (sm_lane_loop(m->prepared->schedule, reduce->reduced) >= 0)
        for (int half = LANES / 2; half > 0; half /= 2)
            combine(m, reduce, half, totals, totals + half * sm_type_size(reduce->type));
}

static void run_value(const machine *m, const sm_nest_step *step)
{
    const sm_term *term = step->term;
    char *block = block_of(m, term, 0);
    const int64_t size = sm_type_size(term->type);
    if (step->kind != SM_NEST_RELOAD)
        (step->kind == SM_NEST_FINISH ? finish_totals : compute)(m, term);
    if (step->buffer) {
        char *kept = m->scratch + step->buffer->offset + evaluate(m, &step->buffer->at) * size;
        const bool loads = step->kind == SM_NEST_RELOAD;
        memcpy(loads ? block : kept, loads ? kept : block,
               (size_t)(lanes_of(m, term->loops) * size));
    }
    if (term->kind != SM_TERM_STORE && sm_lane_loop(m->prepared->schedule, term->loops) < 0)
        fill_block(block, term->type);
}

static void run_body(machine *m, const sm_nest_body *body);

static void run_loop(machine *m, const sm_nest_body *body)
{
    const sm_nest_schedule *schedule = m->prepared->schedule;
    const int loop = body->loop;
    const sm_span range = sm_ranged_loops(&schedule->arrangement) >> loop & 1
                              ? m->ranges[loop]
                              : (sm_span){0, schedule->terms->length[loop]};
    for (int64_t index = range.start; index < range.stop; index += schedule->width[loop]) {
        m->index[loop] = index;
        m->lanes[loop] = (int)sm_min(schedule->width[loop], range.stop - index);
        run_body(m, body);
    }
}

static void run_body(machine *m, const sm_nest_body *body)
{
    for (int i = 0; i < body->steps.count; i++) {
        const sm_nest_step *step = body->steps.at[i];
        if (step->kind == SM_NEST_LOOP)
            run_loop(m, step->body);
        else if (step->kind == SM_NEST_BEGIN)
            begin_totals(m, step->term);
        else if (step->kind == SM_NEST_ACCUMULATE)
            apply(m, step->term);
        else
            run_value(m, step);
    }
}

void sm_nest_interpret(const sm_nest_interpreter *interpreter, char *const *data,
                       const sm_span *ranges, char *scratch)
{
    machine m = {.prepared = interpreter, .data = data, .ranges = ranges, .scratch = scratch};
    run_body(&m, interpreter->schedule->body);
}

int64_t sm_nest_interpreter_scratch_bytes(const sm_nest_interpreter *interpreter)
{
    return interpreter->scratch_bytes;
}

static const sm_region *function_of(sm_arena *arena, const sm_term *term)
{
    static const sm_origin unknown = {0};
    if (term->kind == SM_TERM_OP)
        return sm_term_as_function(arena, term);
    if (!term->monoid)
        return term->reducer;
    sm_graph *graph = sm_graph_create(arena, NULL);
    return sm_emit_monoid_function(&(sm_emitter){graph, graph->body, &unknown}, term->type,
                                   term->monoid);
}

sm_status sm_nest_interpreter_create(sm_arena *arena, const sm_nest_schedule *schedule, sm_isa isa,
                                     const sm_nest_interpreter **out, sm_error *err)
{
    const sm_term_list *all = &schedule->terms->all;
    sm_nest_interpreter *p = SM_NEW(arena, sm_nest_interpreter, 1);
    *p = (sm_nest_interpreter){.schedule = schedule,
                               .terms = SM_NEW(arena, prepared_term, all->count)};
    int64_t used = schedule->buffer_bytes, most_inputs = 2, lanes_bytes = 0;
    for (int t = 0; t < all->count; t++) {
        const sm_term *term = all->at[t];
        const sm_region *function = function_of(arena, term);
        p->terms[t].block = used;
        used += sm_term_total_count(term) * block_bytes(term);
        most_inputs = sm_max(most_inputs, term->in_count);
        if (function) {
            SM_TRY(sm_lanes_compile(arena, function, isa, &p->terms[t].applies, err));
            lanes_bytes = sm_max(lanes_bytes, sm_lanes_scratch_bytes(p->terms[t].applies));
        }
    }
    p->pointers_at = used;
    p->lanes_at = used + sm_round_up(most_inputs * (int64_t)sizeof(void *), LINE);
    p->scratch_bytes = p->lanes_at + lanes_bytes;
    *out = p;
    return SM_OK;
}
