/* Arranges a kernel's loops from the strides of its loads and stores. */
#include "exec/kernels/nest/arrange.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exec/codegen/elementwise.h"

enum {
    LONGEST_SHUFFLED_STRIDE = 4,
    LONGEST_INTERLEAVING = 16,
    LINE_BYTES = 64,
    FOLD_COST = 10,      /* of combining the lanes of one total */
    SCALAR_SUM_COST = 3, /* the latency of an addition that waits for the one before */
    ENOUGH_JOBS = 64,    /* a reduction with fewer rows than this is cut into parts */
    MAX_PARTS = 256,
    FEWEST_PARTS = 16, /* whose totals must fit in the next limit */
    MAX_PARTIAL_BYTES = 2 << 20,
    LONGEST_PART = 64,  /* of a sum that goes row by row, as far as the limits allow */
    LONGEST_COLUMN = 32 /* that is summed in registers; longer ones go row by row */
};

static bool has(sm_loop_set set, int loop)
{
    return set >> loop & 1;
}

static bool is_access(const sm_term *term)
{
    return term->kind == SM_TERM_LOAD || term->kind == SM_TERM_STORE;
}

/* Merging */

static bool can_merge(const sm_terms *terms, int outer, int inner)
{
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        if (term->at.stride[outer] != term->at.stride[inner] * terms->length[inner] ||
            has(term->loops, outer) != has(term->loops, inner) ||
            has(term->reduced, outer) != has(term->reduced, inner) ||
            has(term->apart, outer) != has(term->apart, inner))
            return false;
    }
    return true;
}

static void merge(sm_terms *terms, int outer, int inner)
{
    terms->length[inner] *= terms->length[outer];
    terms->length[outer] = 1;
    for (int t = 0; t < terms->all.count; t++) {
        sm_term *term = terms->all.at[t];
        term->at.stride[outer] = 0;
        term->loops &= ~(1u << outer);
        term->reduced &= ~(1u << outer);
        term->apart &= ~(1u << outer);
    }
}

static void merge_loops(sm_terms *terms)
{
    for (bool merged = true; merged;) {
        merged = false;
        for (int inner = 0; inner < terms->loop_count; inner++)
            for (int outer = 0; outer < terms->loop_count; outer++)
                if (outer != inner && terms->length[outer] > 1 && terms->length[inner] > 1 &&
                    can_merge(terms, outer, inner)) {
                    merge(terms, outer, inner);
                    merged = true;
                }
    }
}

/* Lanes */

/* The instructions of an access for each of `lanes` lanes along a loop. */
static double access_cost(const sm_term *access, int loop, double lanes)
{
    const sm_term *offset = sm_term_offset(access);
    const int64_t stride = llabs(access->at.stride[loop]);
    const bool stores = access->kind == SM_TERM_STORE;
    if (offset && has(offset->loops, loop))
        return stores ? 3 : 2;
    if (stride == 1)
        return 1 / lanes;
    if (stride <= LONGEST_SHUFFLED_STRIDE)
        return (stores ? 3 : 2) * (double)stride / lanes;
    return stride * sm_type_size(access->type) < LINE_BYTES ? 1.5 : 2;
}

/* The instructions for the loads that a term uses more often than they change. One with gaps
 * between its lanes is cheap only if there is room to pack it. */
static double repeated_load_cost(const sm_terms *terms, const sm_term *user, int loop, double lanes)
{
    double cost = 0;
    for (int i = 0; i < user->in_count; i++) {
        const sm_term *in = user->in[i];
        const sm_loop_set others = in->loops & ~(1u << loop);
        if (in->kind != SM_TERM_LOAD || in->in_count || !has(in->loops, loop) ||
            in->loops == (user->loops | user->reduced))
            continue;
        const double steps = fmin((double)terms->length[loop], SM_MOST_NEST_LANES);
        if (sm_terms_trips(terms, others) * steps > SM_MOST_BUFFERED)
            cost += access_cost(in, loop, lanes);
    }
    return cost;
}

/* The instructions of all terms, if those that depend on the loop have their lanes along it. */
static double work_with_lanes(const sm_terms *terms, int loop, int vector_bytes)
{
    double work = 0;
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        const sm_loop_set loops = term->loops | term->reduced;
        const double length = (double)terms->length[loop];
        const double full =
            vector_bytes / (double)sm_max(4, sm_type_size(sm_type_component(term->type)));
        const double lanes = has(loops, loop) ? length / ceil(length / full) : 1;
        double cost = sm_term_cost(term) / lanes;
        if (is_access(term) && has(loops, loop))
            cost = access_cost(term, loop, lanes);
        else if (term->kind == SM_TERM_REDUCE && !has(loops, loop))
            cost = SCALAR_SUM_COST;
        work +=
            (cost + repeated_load_cost(terms, term, loop, lanes)) * sm_terms_trips(terms, loops);
        if (has(term->reduced, loop))
            work += FOLD_COST * sm_terms_trips(terms, term->loops);
    }
    return work;
}

static void choose_vectors(const sm_terms *terms, sm_isa isa, sm_arrangement *a)
{
    sm_loop_set open = 0;
    for (int t = 0; t < terms->all.count; t++) {
        open |= terms->all.at[t]->loops | terms->all.at[t]->reduced;
        a->work += sm_term_cost(terms->all.at[t]) *
                   sm_terms_trips(terms, terms->all.at[t]->loops | terms->all.at[t]->reduced);
    }
    for (int t = 0; t < terms->all.count; t++)
        open &= terms->all.at[t]->reducer ? ~terms->all.at[t]->reduced : open;
    while (open) {
        int best = __builtin_ctz(open);
        double least = INFINITY;
        for (int loop = 0; loop < terms->loop_count; loop++) {
            const double work = has(open, loop)
                                    ? work_with_lanes(terms, loop, sm_code_vector_bytes(isa))
                                    : INFINITY;
            best = work < least ? loop : best;
            least = fmin(least, work);
        }
        a->vectors |= 1u << best;
        a->work = fmin(a->work, least);
        for (int t = 0; t < terms->all.count; t++) {
            const sm_loop_set loops = terms->all.at[t]->loops | terms->all.at[t]->reduced;
            open &= has(loops, best) ? ~loops : open;
        }
    }
}

static bool is_crossed(const sm_terms *terms, sm_loop_set vectors)
{
    for (int t = 0; t < terms->all.count; t++)
        for (int loop = 0; loop < terms->loop_count; loop++) {
            const sm_term *term = terms->all.at[t];
            if (is_access(term) && has(vectors, loop) &&
                llabs(term->at.stride[loop]) * sm_type_size(term->type) >= LINE_BYTES)
                return true;
        }
    return false;
}

static bool lies_at(const sm_term *other, const sm_term *first, int64_t distance)
{
    return other->kind == first->kind && other->stream == first->stream && !other->interleaved &&
           !other->monoid && !sm_term_offset(other) &&
           other->at.offset == first->at.offset + distance &&
           !memcmp(other->at.stride, first->at.stride, sizeof first->at.stride);
}

/* Marks the accesses that fill the gaps between the lanes of `first`, if they are all there. */
static void interleave_with(const sm_terms *terms, const sm_term *first, int count)
{
    const bool stores = first->kind == SM_TERM_STORE;
    const sm_term_list *list = stores ? &terms->stores : &terms->all;
    sm_term *found[LONGEST_INTERLEAVING];
    for (int place = 0, at = 0; place < count; place++) {
        const int previous = at;
        for (at = 0; at < list->count && !lies_at(list->at[at], first, place);)
            at++;
        if (at == list->count || (stores && place && at != previous + 1))
            return;
        found[place] = list->at[at];
    }
    for (int place = 0; place < count; place++) {
        found[place]->interleaved = count;
        found[place]->place = place;
    }
}

static void find_interleaved(const sm_terms *terms, sm_loop_set vectors)
{
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        const sm_loop_set lanes = term->loops & vectors;
        const int64_t stride = is_access(term) && lanes ? term->at.stride[__builtin_ctz(lanes)] : 0;
        if (stride > 1 && stride <= LONGEST_INTERLEAVING && lies_at(term, term, 0))
            interleave_with(terms, term, (int)stride);
    }
}

/* Order */

/* A loop must lie outside another if more stores and totals depend on it. */
static int count_dependents(const sm_terms *terms, int loop)
{
    int count = 0;
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        if (term->kind == SM_TERM_STORE || term->kind == SM_TERM_REDUCE)
            count += has(term->loops, loop) + has(term->loops | term->reduced, loop);
    }
    return count;
}

/* The mean number of bytes that a step along the loop moves the accesses that it moves. */
static double mean_step(const sm_terms *terms, int loop)
{
    double bytes = 0, weight = 0;
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        const double trips = sm_terms_trips(terms, term->loops);
        if (is_access(term) && term->at.stride[loop]) {
            bytes += trips * (double)(llabs(term->at.stride[loop]) * sm_type_size(term->type));
            weight += trips;
        }
    }
    return weight > 0 ? bytes / weight : 0;
}

static void order_loops(const sm_terms *terms, sm_arrangement *a)
{
    int dependents[SM_MAX_RANK];
    double steps[SM_MAX_RANK];
    a->count = 0;
    for (int loop = 0; loop < terms->loop_count; loop++) {
        dependents[loop] = count_dependents(terms, loop);
        steps[loop] = has(a->vectors, loop) ? -1 : mean_step(terms, loop);
        if (!dependents[loop])
            continue;
        int at = a->count++;
        for (; at > 0; at--) {
            const int other = a->order[at - 1];
            if (dependents[other] != dependents[loop] ? dependents[other] > dependents[loop]
                                                      : steps[other] >= steps[loop])
                break;
            a->order[at] = other;
        }
        a->order[at] = loop;
    }
}

/* Whether the kernel goes through more runs of memory at once than the processor's prefetchers
 * follow. Each index of a loop that lies inside the lanes' loop has runs of its own. */
static bool has_many_runs(const sm_terms *terms, const sm_arrangement *a, int64_t cache_bytes)
{
    enum { FOLLOWED_RUNS = 16, SHORTEST_RUN = 1024 };
    sm_loop_set inside = 0;
    double runs = 0, bytes = 0;
    int position = a->count - 1;
    for (; position >= 0 && !has(a->vectors, a->order[position]); position--)
        inside |= 1u << a->order[position];
    for (int t = 0; position >= 0 && t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        const int loop = a->order[position], size = sm_type_size(term->type);
        if (is_access(term) && term->at.stride[loop] == 1 &&
            terms->length[loop] * size >= SHORTEST_RUN) {
            runs += sm_terms_trips(terms, term->loops & inside);
            bytes += sm_terms_trips(terms, term->loops) * size;
        }
    }
    return runs > FOLLOWED_RUNS && bytes > 2 * (double)cache_bytes;
}

/* Threads */

static sm_loop_set find_parallel(const sm_terms *terms)
{
    sm_loop_set parallel = sm_terms_moving(terms, (1u << terms->loop_count) - 1);
    for (int t = 0; t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        parallel &= ~term->reduced;
        if (term->kind == SM_TERM_STORE)
            parallel &= term->apart;
    }
    return parallel;
}

/* Marks each store of a total that nothing else uses. */
static void find_totals(sm_terms *terms)
{
    int *users = SM_NEW(terms->arena, int, terms->all.count);
    for (int t = 0; t < terms->all.count; t++)
        for (int i = 0; i < terms->all.at[t]->in_count; i++)
            users[terms->all.at[t]->in[i]->id]++;
    for (int s = 0; s < terms->stores.count; s++) {
        sm_term *store = terms->stores.at[s], *x = store->in[0];
        if (x->kind == SM_TERM_OP && x->op == SM_OP_CONVERT && users[x->id] == 1 &&
            x->in[0]->type == sm_code_wide_type(x->type))
            x = x->in[0];
        if (x->kind == SM_TERM_REDUCE && !x->reducer && users[x->id] == 1 &&
            !sm_term_offset(store) && (!store->monoid || store->monoid == x->monoid))
            store->total = x;
    }
}

static bool mixes_monoids(const sm_terms *terms, int position)
{
    const sm_term *store = terms->stores.at[position];
    const sm_term *before = position ? terms->stores.at[position - 1] : store;
    return before->stream == store->stream && before->total->monoid != store->total->monoid;
}

/* The bytes of one part's totals if the loop can be cut into parts, or else 0. A part that scatters
 * has a table of its own. */
static double partial_bytes(const sm_terms *terms, const sm_call *call, int loop)
{
    int reductions = 0;
    double bytes = 0;
    for (int t = 0; t < terms->all.count; t++)
        reductions += has(terms->all.at[t]->reduced, loop);
    for (int s = 0; s < terms->stores.count; s++) {
        const sm_term *store = terms->stores.at[s], *total = store->total;
        const sm_view *view = sm_call_view(call, store->stream);
        const bool scatters = sm_term_offset(store) && has(store->loops, loop);
        if (has(store->apart, loop))
            continue;
        if (!sm_view_is_dense(view) ||
            !(scatters || (total && has(total->reduced, loop) && !mixes_monoids(terms, s))))
            return 0;
        reductions -= !scatters;
        if (!s || terms->stores.at[s - 1]->stream != store->stream)
            bytes +=
                (double)sm_box_elements(&view->box) * sm_type_size(sm_code_wide_type(view->type));
    }
    return reductions ? 0 : bytes;
}

/* Makes a store add to the totals of a part. With `by_rows` it adds each term as it comes, so that
 * a sum down columns can read memory in order. */
static void store_partial(sm_term *store, bool by_rows)
{
    sm_term *total = store->total;
    store->type = total->type;
    store->monoid = total->monoid;
    store->in[0] = by_rows ? total->in[0] : total;
    if (by_rows) {
        store->loops |= total->reduced;
        *total = (sm_term){.kind = SM_TERM_CONSTANT, .type = total->type, .id = total->id};
    }
}

/* Whether the lanes run along the rows of a tensor that is reduced down its columns. */
static bool sums_columns(const sm_terms *terms, const sm_arrangement *a, int loop)
{
    const sm_loop_set along = a->vectors & a->parallel;
    for (int t = 0; along && t < terms->all.count; t++) {
        const sm_term *term = terms->all.at[t];
        if (is_access(term) && term->at.stride[loop] && term->at.stride[__builtin_ctz(along)] == 1)
            return terms->length[loop] > LONGEST_COLUMN &&
                   sm_terms_trips(terms, along) * sm_type_size(term->type) > 2 * LINE_BYTES;
    }
    return false;
}

/* Clearing and adding the parts' totals must stay a small share of the work. */
static int64_t count_parts(const sm_terms *terms, const sm_arrangement *a, sm_isa isa, double bytes)
{
    const double lanes = a->vectors & a->parallel ? sm_code_vector_bytes(isa) : 1;
    const double jobs = ceil(sm_terms_trips(terms, a->parallel) / lanes);
    return (int64_t)fmin(fmin(a->work / (4 * SM_NEST_TASK_WORK), ENOUGH_JOBS) / jobs,
                         a->work / (4 * bytes));
}

static void choose_split(sm_terms *terms, const sm_call *call, sm_arrangement *a)
{
    int position = 0;
    while (position < a->count && has(a->parallel, a->order[position]))
        position++;
    const int loop = position < a->count ? a->order[position] : -1;
    const double bytes = loop < 0 ? 0 : partial_bytes(terms, call, loop);
    if (bytes == 0 || bytes * FEWEST_PARTS > MAX_PARTIAL_BYTES)
        return;
    const bool by_rows =
        !sm_term_offset(terms->stores.at[terms->stores.count - 1]) && sums_columns(terms, a, loop);
    /* A part that goes row by row has one total for each column, so it must stay short. */
    const int64_t wanted =
        by_rows ? terms->length[loop] / LONGEST_PART : count_parts(terms, a, call->cpu->isa, bytes);
    a->parts = sm_clamp(sm_min(wanted, (int64_t)(MAX_PARTIAL_BYTES / bytes)), 1,
                        sm_min(MAX_PARTS, terms->length[loop]));
    if (a->parts == 1 && !by_rows)
        return;
    a->split = loop;
    for (int s = 0; s < terms->stores.count; s++)
        if (!has(terms->stores.at[s]->apart, loop) && terms->stores.at[s]->total)
            store_partial(terms->stores.at[s], by_rows);
    order_loops(terms, a);
}

sm_arrangement sm_arrange(sm_terms *terms, const sm_call *call, bool in_parts)
{
    sm_arrangement a = {.split = -1, .parts = 1};
    if (!in_parts)
        merge_loops(terms);
    choose_vectors(terms, call->cpu->isa, &a);
    a.crossed = is_crossed(terms, a.vectors);
    a.parallel = find_parallel(terms);
    order_loops(terms, &a);
    find_totals(terms);
    choose_split(terms, call, &a);
    find_interleaved(terms, a.vectors);
    a.prefetches = has_many_runs(terms, &a, call->cpu->l2_bytes);
    return a;
}
