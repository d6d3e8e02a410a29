/* Puts each term in the outermost body in which its loops have their indices.
 *
 * A body runs in rounds. A round has a loop for the reductions whose inputs are ready, and then the
 * terms that waited for those. Stores come in the last round and at the end of their body, so that
 * a result can overwrite an operand. */
#include "exec/kernels/nest/schedule.h"

#include "exec/codegen/code.h"

enum { LEAST_KEPT_COST = 10, MAX_BUFFERS_ELEMENTS = 1 << 19, LINE = 64 };

typedef struct {
    bool available;
    int visit, round;
    int depth;                /* the longest chain of terms that leads to it */
    int cost;                 /* of computing it again, with the terms that it shares loops with */
    const sm_nest_body *home; /* where it was computed last */
    sm_nest_step *step;
    sm_row_buffer *packed; /* that holds it for the loop at hand */
} term_facts;

typedef struct {
    const sm_term *term;
    sm_row_buffer *buffer;
} kept_term;

typedef struct {
    sm_arena *arena;
    sm_nest_schedule *out;
    term_facts *facts;
    int visit;
    SM_LIST(kept_term) kept;
    double kept_elements;
} scheduler;

typedef struct {
    sm_term *term;
    int round;
    sm_row_buffer *reload;
} needed_term;

typedef SM_LIST(needed_term) needed_terms;

static bool is_within(sm_loop_set set, sm_loop_set bound)
{
    return !(set & ~bound);
}

static const sm_nest_body *common_outer(const sm_nest_body *a, const sm_nest_body *b)
{
    while (a != b) {
        a = a->outer;
        b = b->outer;
    }
    return a;
}

/* Gives NULL if the buffer would be too large. `outer` has the loops that stay fixed while it is in
 * use. */
static sm_row_buffer *add_buffer(scheduler *s, const sm_term *term, sm_loop_set outer)
{
    const sm_loop_set loops = term->loops & ~outer;
    const double elements =
        sm_terms_trips(s->out->terms, loops) *
        (sm_lane_loop(s->out, term->loops & outer) < 0 ? 1 : SM_MOST_NEST_LANES);
    if (elements > SM_MOST_BUFFERED || s->kept_elements + elements > MAX_BUFFERS_ELEMENTS)
        return NULL;
    s->kept_elements += elements;
    sm_row_buffer *buffer = SM_COPY(s->arena, &(sm_row_buffer){.loops = loops}, 1);
    SM_PUSH(s->arena, s->kept, (kept_term){term, buffer});
    return buffer;
}

/* Gives the buffer from which a term that an earlier loop computed can be loaded, or NULL. */
static sm_row_buffer *find_buffer(scheduler *s, const sm_term *term, const sm_nest_body *body)
{
    term_facts *facts = &s->facts[term->id];
    if (facts->packed || !facts->home || facts->home->bound != body->bound ||
        facts->cost < LEAST_KEPT_COST || term->reducer || sm_term_is_product(term))
        return facts->packed;
    const sm_loop_set outer = common_outer(facts->home, body)->bound;
    if (!facts->step->buffer)
        facts->step->buffer = add_buffer(s, term, outer);
    sm_row_buffer *buffer = facts->step->buffer;
    return buffer && buffer->loops == (term->loops & ~outer) ? buffer : NULL;
}

static int visit_inputs(scheduler *s, const sm_term *term, const sm_nest_body *body,
                        needed_terms *needed);

/* Lists the terms that the body must compute for `term`, inputs first. Gives the round after which
 * all of those are there. */
static int visit(scheduler *s, sm_term *term, const sm_nest_body *body, needed_terms *needed)
{
    term_facts *facts = &s->facts[term->id];
    if (facts->available || facts->visit == s->visit)
        return facts->available ? 0 : facts->round;
    facts->visit = s->visit;
    const bool here = is_within(term->loops, body->bound);
    sm_row_buffer *reload = here ? find_buffer(s, term, body) : NULL;
    facts->round =
        reload ? 0 : visit_inputs(s, term, body, needed) + (here && term->kind == SM_TERM_REDUCE);
    if (here)
        SM_PUSH(s->arena, *needed, (needed_term){term, facts->round, reload});
    return facts->round;
}

static int visit_inputs(scheduler *s, const sm_term *term, const sm_nest_body *body,
                        needed_terms *needed)
{
    /* The deepest input goes first, so that the others need no registers meanwhile. */
    int round = 0, deepest = 0;
    for (int i = 1; i < term->in_count; i++)
        deepest =
            s->facts[term->in[i]->id].depth > s->facts[term->in[deepest]->id].depth ? i : deepest;
    for (int i = 0; i < term->in_count; i++)
        round =
            (int)sm_max(round, visit(s, term->in[(deepest + i) % term->in_count], body, needed));
    return round;
}

static sm_nest_step *add_step(const scheduler *s, sm_nest_body *body, sm_nest_step step)
{
    SM_PUSH(s->arena, body->steps, SM_COPY(s->arena, &step, 1));
    return body->steps.at[body->steps.count - 1];
}

static void add_value(const scheduler *s, sm_nest_body *body, const needed_term *needed)
{
    term_facts *facts = &s->facts[needed->term->id];
    const sm_nest_step_kind kind = needed->reload                         ? SM_NEST_RELOAD
                                   : needed->term->kind == SM_TERM_REDUCE ? SM_NEST_FINISH
                                                                          : SM_NEST_COMPUTE;
    sm_nest_step *step =
        add_step(s, body, (sm_nest_step){kind, needed->term, needed->reload, NULL});
    facts->available = true;
    if (!needed->reload) {
        facts->home = body;
        facts->step = step;
    }
}

/* A goal is a store, a reduction that is to take a term, or a load that is to be packed. */
static sm_loop_set loops_of_goal(const sm_term *goal)
{
    return goal->loops | goal->reduced;
}

static int next_loop(const scheduler *s, const sm_term *goal, sm_loop_set bound)
{
    const int *loop = s->out->arrangement.order;
    while (!((loops_of_goal(goal) & ~bound) >> *loop & 1))
        loop++;
    return *loop;
}

static void fill_body(scheduler *s, sm_nest_body *body, sm_term_list goals);

static void add_loops(scheduler *s, sm_nest_body *body, sm_term_list goals);

/* Lists the loads with gaps between their lanes that each step of `inner` would repeat. */
static void find_packed(scheduler *s, sm_term *term, const sm_nest_body *inner,
                        sm_term_list *packed)
{
    term_facts *facts = &s->facts[term->id];
    if (facts->available || facts->packed || facts->visit == s->visit)
        return;
    facts->visit = s->visit;
    for (int i = 0; i < term->in_count; i++)
        find_packed(s, term->in[i], inner, packed);
    const int lanes = sm_lane_loop(s->out, term->loops);
    if (term->kind == SM_TERM_LOAD && !term->in_count && lanes >= 0 &&
        term->at.stride[lanes] != 1 && !(term->loops >> inner->loop & 1) &&
        (facts->packed = add_buffer(s, term, inner->outer->bound)))
        SM_PUSH(s->arena, *packed, term);
}

/* Loads that the loop would repeat are first packed into buffers, by a loop of their own. */
static void add_loop(scheduler *s, sm_nest_body *body, int loop, sm_term_list goals)
{
    sm_nest_body *inner = SM_NEW(s->arena, sm_nest_body, 1);
    sm_term_list packed = {0};
    *inner = (sm_nest_body){.outer = body, .loop = loop, .bound = body->bound | 1u << loop};
    s->visit++;
    for (int g = 0; g < goals.count; g++) {
        sm_term *goal = goals.at[g];
        find_packed(s, goal, inner, &packed);
        if (goal->reduced >> loop & 1 && goal->monoid == SM_SUM && sm_type_is_inexact(goal->type))
            SM_PUSH(s->arena, inner->sums, goal);
    }
    add_loops(s, body, packed);
    fill_body(s, inner, goals);
    add_step(s, body, (sm_nest_step){.kind = SM_NEST_LOOP, .body = inner});
    for (int p = 0; p < packed.count; p++)
        s->facts[packed.at[p]->id].packed = NULL;
}

static void add_loops(scheduler *s, sm_nest_body *body, sm_term_list goals)
{
    for (int position = 0; position < s->out->arrangement.count; position++) {
        const int loop = s->out->arrangement.order[position];
        sm_term_list own = {0};
        for (int g = 0; g < goals.count; g++)
            if (next_loop(s, goals.at[g], body->bound) == loop)
                SM_PUSH(s->arena, own, goals.at[g]);
        if (own.count)
            add_loop(s, body, loop, own);
    }
}

static void add_round(scheduler *s, sm_nest_body *body, const needed_terms *needed, int round,
                      sm_term_list goals)
{
    for (const needed_term *n = needed->at; n < needed->at + needed->count; n++)
        if (n->round == round && n->term->kind == SM_TERM_REDUCE && !n->reload) {
            add_step(s, body, (sm_nest_step){.kind = SM_NEST_BEGIN, .term = n->term});
            SM_PUSH(s->arena, goals, n->term);
        }
    add_loops(s, body, goals);
    for (const needed_term *n = needed->at; n < needed->at + needed->count; n++)
        if (n->round == round)
            add_value(s, body, n);
}

static void fill_body(scheduler *s, sm_nest_body *body, sm_term_list goals)
{
    needed_terms needed = {0};
    sm_term_list deeper = {0};
    int last = 0;
    s->visit++;
    for (int g = 0; g < goals.count; g++) {
        const bool here = is_within(loops_of_goal(goals.at[g]), body->bound);
        last = (int)sm_max(last, visit_inputs(s, goals.at[g], body, &needed) + !here);
        if (!here)
            SM_PUSH(s->arena, deeper, goals.at[g]);
    }
    for (int round = 0; round <= last; round++)
        add_round(s, body, &needed, round, round == last ? deeper : (sm_term_list){0});
    for (int g = 0; g < goals.count; g++) {
        const sm_term *goal = goals.at[g];
        if (is_within(loops_of_goal(goal), body->bound))
            add_step(s, body,
                     (sm_nest_step){.kind = goal->reduced ? SM_NEST_ACCUMULATE : SM_NEST_COMPUTE,
                                    .term = goal,
                                    .buffer = s->facts[goal->id].packed});
    }
    for (int n = 0; n < needed.count; n++)
        s->facts[needed.at[n].term->id].available = false;
}

static void find_costs(const scheduler *s, const sm_terms *terms)
{
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        const bool slow =
            term->kind == SM_TERM_REDUCE || (term->kind == SM_TERM_LOAD && term->in_count);
        int cost = slow ? LEAST_KEPT_COST : sm_term_cost(term);
        for (int i = 0; i < term->in_count; i++) {
            const term_facts *in = &s->facts[term->in[i]->id];
            cost += term->in[i]->loops == term->loops ? in->cost : 0;
            s->facts[t].depth = (int)sm_max(s->facts[t].depth, in->depth + 1);
        }
        s->facts[t].cost = (int)sm_min(cost, LEAST_KEPT_COST);
    }
}

/* Widths */

static int lane_bytes(const sm_term *term)
{
    return (int)sm_max(4, sm_type_size(term->type));
}

/* The most bytes for each lane that a body with vectors keeps in registers at once. */
static int live_bytes(const scheduler *s, const sm_nest_body *body, int loop)
{
    enum { FUNCTION_TEMPORARIES = 3 };
    int *last_use = SM_NEW(s->arena, int, s->out->terms->all.count);
    int *freed = SM_NEW(s->arena, int, body->steps.count);
    int live = 0, most = 0;
    for (int i = body->steps.count - 1; i >= 0; i--) {
        const sm_nest_step *step = body->steps.at[i];
        for (int k = 0; step->term && k < step->term->in_count; k++) {
            const sm_term *in = step->term->in[k];
            if (!last_use[in->id]++ && in->loops >> loop & 1 && in->loops >> body->loop & 1)
                freed[i] += lane_bytes(in);
        }
        live += step->term && step->kind == SM_NEST_ACCUMULATE ? lane_bytes(step->term) : 0;
    }
    for (int i = 0; i < body->steps.count; i++) {
        const sm_term *term = body->steps.at[i]->term;
        if (!term) {
            most = (int)sm_max(most, live_bytes(s, body->steps.at[i]->body, loop));
            continue;
        }
        const bool costly = term->kind == SM_TERM_OP && sm_op_describe(term->op)->costly;
        live += (last_use[term->id] && term->loops >> loop & 1 ? lane_bytes(term) : 0) - freed[i];
        most = (int)sm_max(most, live + (costly ? FUNCTION_TEMPORARIES * lane_bytes(term) : 0));
    }
    return most;
}

/* How many vectors the terms along a loop need to keep the processor busy, if their longest chain
 * is too long for it to overlap one step with the next. */
static int vectors_for_latency(const scheduler *s, int loop)
{
    enum { LONG_CHAIN = 20, LARGEST_BODY = 600, CHAINS_IN_FLIGHT = 10 };
    const sm_term_list *all = &s->out->terms->all;
    int *chain = SM_NEW(s->arena, int, all->count), longest = 0, total = 0;
    for (int t = 0; t < all->count; t++) {
        const sm_term *term = all->at[t];
        if (!(term->loops >> loop & 1))
            continue;
        for (int i = 0; i < term->in_count; i++)
            chain[t] = (int)sm_max(chain[t], chain[term->in[i]->id]);
        chain[t] += sm_term_cost(term);
        total += sm_term_cost(term);
        longest = (int)sm_max(longest, chain[t]);
    }
    return longest < LONG_CHAIN
               ? 1
               : (int)sm_min(CHAINS_IN_FLIGHT * longest / total, 2 * LARGEST_BODY / total);
}

/* A step takes several vectors if they fit in the registers, or if spilling them costs less than
 * waiting for a long chain. */
static int fitting_lanes(const scheduler *s, const sm_nest_body *body, sm_isa isa)
{
    enum { MOST_VECTORS = 4, SPARE_REGISTERS = 3 };
    const int lanes = sm_code_vector_bytes(isa) / 4, live = live_bytes(s, body, body->loop);
    const int wanted = vectors_for_latency(s, body->loop);
    int vectors = MOST_VECTORS;
    while (vectors > sm_max(wanted, 1) &&
           vectors * live > 4 * (sm_code_vector_registers(isa) - SPARE_REGISTERS))
        vectors /= 2;
    return vectors * lanes;
}

static int count_register_lanes(const sm_terms *terms, sm_isa isa)
{
    int64_t widest = 4;
    for (int t = 0; t < terms->all.count; t++)
        widest = sm_max(widest, sm_type_size(sm_type_component(terms->all.at[t]->type)));
    return (int)(sm_code_vector_bytes(isa) / widest);
}

/* Many interleaved accesses leave registers for only one vector of each. */
static bool interleaves_many(const sm_terms *terms)
{
    enum { FEW = 4 };
    for (int t = 0; t < terms->all.count; t++)
        if (terms->all.at[t]->interleaved > FEW)
            return true;
    return false;
}

static void choose_widths(const scheduler *s, const sm_nest_body *body, sm_isa isa, int lanes)
{
    for (int i = 0; i < body->steps.count; i++) {
        const sm_nest_body *inner = body->steps.at[i]->body;
        if (!inner)
            continue;
        choose_widths(s, inner, isa, lanes);
        int *width = &s->out->width[inner->loop];
        if (*width > 1)
            *width = (int)sm_min(*width, lanes ? lanes : fitting_lanes(s, inner, isa));
        while (*width > s->out->register_lanes && *width & (*width - 1))
            *width &= *width - 1;
    }
}

/* The lanes of a buffer are adjacent. If their loop is outside it, it holds just one step's. */
static void place_buffers(const scheduler *s)
{
    sm_nest_schedule *out = s->out;
    for (const kept_term *k = s->kept.at; k < s->kept.at + s->kept.count; k++) {
        const int lanes = sm_lane_loop(out, k->term->loops);
        int64_t elements = 1;
        if (lanes >= 0) {
            k->buffer->at.stride[lanes] = k->buffer->loops >> lanes & 1;
            elements = k->buffer->at.stride[lanes] ? out->terms->length[lanes] : out->width[lanes];
        }
        for (int position = out->arrangement.count - 1; position >= 0; position--) {
            const int loop = out->arrangement.order[position];
            if (loop != lanes && k->buffer->loops >> loop & 1) {
                k->buffer->at.stride[loop] = elements;
                elements *= out->terms->length[loop];
            }
        }
        k->buffer->offset = out->buffer_bytes;
        out->buffer_bytes += sm_round_up(elements * sm_type_size(k->term->type), LINE);
    }
}

const sm_nest_schedule *sm_schedule_terms(const sm_terms *terms, const sm_arrangement *arrangement,
                                          sm_isa isa, int lanes)
{
    sm_nest_schedule *out = SM_NEW(terms->arena, sm_nest_schedule, 1);
    sm_nest_body *body = SM_COPY(terms->arena, &(sm_nest_body){.loop = -1}, 1);
    *out = (sm_nest_schedule){.terms = terms, .arrangement = *arrangement, .body = body};
    scheduler s = {.arena = terms->arena,
                   .out = out,
                   .facts = SM_NEW(terms->arena, term_facts, terms->all.count)};
    find_costs(&s, terms);
    fill_body(&s, body, terms->stores);
    for (int loop = 0; loop < terms->loop_count; loop++)
        out->width[loop] = arrangement->vectors >> loop & 1
                               ? (int)sm_min(terms->length[loop], SM_MOST_NEST_LANES)
                               : 1;
    out->register_lanes = count_register_lanes(terms, isa);
    choose_widths(&s, body, isa, !lanes && interleaves_many(terms) ? out->register_lanes : lanes);
    place_buffers(&s);
    return out;
}
