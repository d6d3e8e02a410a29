/* A local search from several starts, first on estimates and then on plans. Scores are logarithms,
 * so a difference of 0.01 is one percent. */
#include "partition/search/explore.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "partition/search/moves.h"

enum { MOST_CLASSES = 40, MOST_TEMPLATES = 8, MOST_CLIMBS = 12 };

/* The estimates may price this many ops, which takes about a second. */
static const int64_t estimate_budget = 14000000;

/* The plans may take this much work, which is about two seconds, or else that of so many plans, up
 * to about five seconds. */
static const double least_plan_budget = 2e5, plans_in_budget = 40, most_plan_budget = 5e5;

/* Half the memory is worth this much time, so that nothing is replicated for a trifle. */
static const double memory_weight = 0.01;

/* Each class and axis must gain this much, which keeps specs short. */
static const double entry_price = 2e-4;

/* A start is not planned if its estimate is worse than the best by this much. */
static const double start_margin = 0.7;

/* An estimate may be off by this share of its distance from that of a planned strategy. */
static const double uncertainty = 0.8;

/* A smaller gain is not worth a plan, and strategies that are nearer than this count as one. */
static const double least_gain = 0.003;

typedef struct {
    sm_sharding_strategy strategy;
    double score;
    int order; /* breaks ties */
} candidate;

typedef SM_LIST(candidate) candidates;

typedef struct {
    sm_sharding_strategy strategy;
    sm_strategy_cost cost;
    sm_estimate estimate;
    double score;
    candidates neighbours; /* each with the score that it may reach; listed when first needed */
    int tried;             /* of those; -1 until then */
    candidates meshes;     /* all that one move of the mesh gives; listed when first needed */
    int meshes_tried;      /* -1 until then */
} planned;

typedef struct {
    sm_arena *arena;
    const sm_exploration *x;
    sm_move_options moves;
    double max_bytes; /* for estimates, corrected by what plans have shown */
    SM_LIST(planned *) plans;
    double work; /* of those plans */
} explorer;

static double excess_of(sm_strategy_cost cost, double max_bytes)
{
    return max_bytes > 0 ? fmax(log(cost.bytes / max_bytes), 0) : 0;
}

double sm_strategy_score(sm_strategy_cost cost, double max_bytes)
{
    double excess = excess_of(cost, max_bytes);
    return log(fmax(cost.seconds, 1e-15)) + memory_weight * log2(fmax(cost.bytes, 1)) +
           (excess > 0 ? 100 + 50 * excess : 0);
}

static double entries_price(const sm_sharding_strategy *strategy)
{
    int entries = strategy->axis_count;
    for (int a = 0; a < strategy->axis_count; a++)
        for (int i = 0; i < strategy->axes[a].count; i++)
            entries += strategy->axes[a].entries[i].unless ? 8 : 1;
    return entry_price * entries;
}

/* The estimate of memory is rough, so its limit is a slope and not a step. */
static double estimated_score(const explorer *e, const sm_sharding_strategy *strategy)
{
    sm_strategy_cost cost = sm_estimate_strategy(e->x->estimator, strategy).cost;
    return sm_strategy_score(cost, 0) + 5 * excess_of(cost, e->max_bytes) + entries_price(strategy);
}

static int by_score(const void *a, const void *b)
{
    const candidate *x = a, *y = b;
    return x->score < y->score ? -1 : x->score > y->score ? 1 : x->order - y->order;
}

static void add_candidate(const explorer *e, candidates *list, const sm_sharding_strategy *strategy)
{
    candidate added = {*strategy, estimated_score(e, strategy), list->count};
    SM_PUSH(e->arena, *list, added);
}

static void sort_candidates(candidates *list)
{
    if (list->count)
        qsort(list->at, (size_t)list->count, sizeof *list->at, by_score);
}

/* On estimates */

static bool has_budget(const explorer *e, double share)
{
    return (double)sm_estimator_work(e->x->estimator) < share * (double)estimate_budget;
}

/* Lists the moves of the classes of `axis`, or those of the mesh if that is -1. */
static void add_moves(sm_arena *arena, const explorer *e, const sm_sharding_strategy *from,
                      int axis, sm_strategies *out)
{
    if (axis < 0) {
        sm_add_mesh_moves(arena, &e->moves, from, out);
        return;
    }
    sm_add_class_moves(arena, &e->moves, from, axis, out);
    sm_add_exception_moves(arena, &e->moves, from, axis, out);
}

/* Takes the best of those moves, and gives whether there was one that gains. */
static bool step(const explorer *e, sm_sharding_strategy *at, int axis)
{
    sm_arena *scratch = sm_arena_child(e->arena);
    sm_strategies next = {0};
    add_moves(scratch, e, at, axis, &next);
    double start = estimated_score(e, at), best = start;
    for (int i = 0; i < next.count; i++) {
        double score = estimated_score(e, &next.at[i]);
        if (score < best - 1e-9) {
            best = score;
            *at = next.at[i];
        }
    }
    sm_arena_destroy(scratch);
    return best < start;
}

static void climb(const explorer *e, sm_sharding_strategy *at)
{
    for (bool moved = true; moved && has_budget(e, 1.5);) {
        moved = false;
        for (int a = 0; a < at->axis_count; a++)
            moved |= step(e, at, a);
        moved |= step(e, at, -1);
    }
}

static void choose_classes(explorer *e)
{
    double *weights = sm_estimate_class_weights(e->x->estimator), heaviest = 0;
    while (e->moves.classes.count < MOST_CLASSES) {
        int best = -1;
        for (int c = 0; c < e->x->class_count; c++)
            if (e->x->is_usable[c] && weights[c] > (best < 0 ? heaviest * 1e-5 : weights[best]))
                best = c;
        if (best < 0)
            return;
        heaviest = fmax(heaviest, weights[best]);
        weights[best] = 0;
        SM_PUSH(e->arena, e->moves.classes, best);
    }
}

/* Appends classes to a single axis for as long as that gains. */
static void extend(const explorer *e, sm_sharding_strategy *at)
{
    for (int c = 0; c < e->moves.classes.count; c++) {
        sm_sharding_strategy next = *at;
        sm_strategy_axis *axis = &next.axes[0];
        bool is_absent = axis->count < SM_MAX_AXIS_CLASSES;
        for (int i = 0; i < axis->count; i++)
            is_absent &= axis->entries[i].class != e->moves.classes.at[c];
        if (!is_absent)
            continue;
        axis->entries[axis->count++].class = e->moves.classes.at[c];
        if (estimated_score(e, &next) < estimated_score(e, at))
            *at = next;
    }
}

static int device_count_of(const sm_sharding_strategy *strategy)
{
    int devices = 1;
    for (int a = 0; a < strategy->axis_count; a++)
        devices *= strategy->axes[a].size;
    return devices;
}

static bool place_alike(const explorer *e, const sm_sharding_strategy *a,
                        const sm_sharding_strategy *b)
{
    return sm_estimate_strategy(e->x->estimator, a).op_seconds ==
           sm_estimate_strategy(e->x->estimator, b).op_seconds;
}

/* A template starts with one class, and has those after it that split what it leaves whole. It is
 * made for a small axis, which even a class of few elements can fill. */
static void choose_templates(explorer *e)
{
    double max_bytes = e->max_bytes;
    e->max_bytes = 0;
    candidates found = {0};
    for (int c = 0; c < e->moves.classes.count && c < 2 * MOST_TEMPLATES; c++) {
        sm_sharding_strategy single = {1,
                                       {{(int)sm_min(device_count_of(&e->x->start), 4),
                                         1,
                                         {{.class = e->moves.classes.at[c]}}}}};
        extend(e, &single);
        add_candidate(e, &found, &single);
    }
    sort_candidates(&found);
    for (int i = 0; i < found.count && e->moves.templates.count < MOST_TEMPLATES; i++)
        if (i == 0 || !place_alike(e, &found.at[i].strategy, &found.at[i - 1].strategy))
            SM_PUSH(e->arena, e->moves.templates, found.at[i].strategy.axes[0]);
    e->max_bytes = max_bytes;
}

/* Each template on all devices, and the best mesh that one move makes of that. */
static candidates list_starts(const explorer *e)
{
    candidates starts = {0};
    for (int t = 0; t < e->moves.templates.count; t++) {
        sm_sharding_strategy start = e->x->start;
        for (int a = 0; a < start.axis_count; a++) {
            start.axes[a] = e->moves.templates.at[t];
            start.axes[a].size = e->x->start.axes[a].size;
        }
        add_candidate(e, &starts, &start);
        if (step(e, &start, -1))
            add_candidate(e, &starts, &start);
    }
    add_candidate(e, &starts, &e->x->start);
    sort_candidates(&starts);
    return starts;
}

/* The starts, and where climbing from the best of them ends. */
static candidates list_favourites(const explorer *e)
{
    candidates all = list_starts(e);
    for (int i = 0, starts = all.count; i < starts && i < MOST_CLIMBS && has_budget(e, 1); i++) {
        sm_sharding_strategy top = all.at[i].strategy;
        climb(e, &top);
        add_candidate(e, &all, &top);
    }
    sort_candidates(&all);
    return all;
}

/* On plans */

/* Whether the plans so far have taken less than a share of their budget. */
static bool may_plan(const explorer *e, double share)
{
    enum { FEWEST_PLANS = 4 };
    const double wanted = plans_in_budget * e->work / fmax(e->plans.count, 1);
    const double budget = fmin(fmax(wanted, least_plan_budget), most_plan_budget);
    return e->plans.count < share * FEWEST_PLANS ||
           (e->plans.count < share * e->x->most_plans && e->work < share * budget);
}

/* Whether the estimate differs from that of each planned strategy by more than `least`. */
static bool is_new(const explorer *e, sm_estimate estimate, double least)
{
    for (int i = 0; i < e->plans.count; i++) {
        const planned *p = e->plans.at[i];
        double memory_price = excess_of(p->cost, e->x->max_bytes) > 0 ? 1 : memory_weight;
        if (sm_estimates_distance(e->x->estimator, estimate, p->estimate) <= 2 * least &&
            memory_price * fabs(log2(estimate.cost.bytes / p->estimate.cost.bytes)) <= least)
            return false;
    }
    return true;
}

static sm_status plan_if_new(explorer *e, const sm_sharding_strategy *strategy, double least,
                             sm_error *err)
{
    planned p = {*strategy, .estimate = sm_estimate_strategy(e->x->estimator, strategy),
                 .tried = -1, .meshes_tried = -1};
    if (!is_new(e, p.estimate, least))
        return SM_OK;
    SM_TRY(e->x->plan(e->x->context, strategy, &p.cost, err));
    e->work += p.cost.work;
    p.score = sm_strategy_score(p.cost, e->x->max_bytes) + entries_price(strategy);
    SM_PUSH(e->arena, e->plans, SM_COPY(e->arena, &p, 1));
    return SM_OK;
}

/* Lists the moves of the axes from -1 to `last`, if they may change the score by less than
 * `most`. */
static candidates list_hopes(explorer *e, const planned *p, int last, double most)
{
    sm_arena *scratch = sm_arena_child(e->arena);
    sm_strategies next = {0};
    for (int a = -1; a <= last; a++)
        add_moves(scratch, e, &p->strategy, a, &next);
    e->max_bytes = e->x->max_bytes * p->estimate.cost.bytes / fmax(p->cost.bytes, 1);
    double own = estimated_score(e, &p->strategy);
    candidates hopes = {0};
    for (int i = 0; i < next.count; i++) {
        sm_estimate estimate = sm_estimate_strategy(e->x->estimator, &next.at[i]);
        double distance = sm_estimates_distance(e->x->estimator, estimate, p->estimate);
        double change = estimated_score(e, &next.at[i]) - own - uncertainty * distance;
        if (change < most)
            SM_PUSH(e->arena, hopes, (candidate){next.at[i], p->score + change, i});
    }
    sort_candidates(&hopes);
    sm_arena_destroy(scratch);
    return hopes;
}

static planned *best_plan(const explorer *e)
{
    planned *best = e->plans.at[0];
    for (int i = 1; i < e->plans.count; i++)
        best = e->plans.at[i]->score < best->score ? e->plans.at[i] : best;
    return best;
}

/* The plan to go on from. The best has its neighbours listed first. After that, it is the one whose
 * next neighbour may be best, or one that is nearly as good and has no list yet. */
static planned *most_promising(const explorer *e)
{
    const double lowest = best_plan(e)->score;
    planned *best = NULL;
    double best_hope = lowest - least_gain;
    for (int i = 0; i < e->plans.count; i++) {
        planned *p = e->plans.at[i];
        double hope = INFINITY;
        if (p->tried < 0 && has_budget(e, 2))
            hope = p->score == lowest ? -INFINITY : p->score - 10 * least_gain;
        else if (p->tried >= 0 && p->tried < p->neighbours.count)
            hope = p->neighbours.at[p->tried].score + 2 * (p->score - lowest);
        if (hope < best_hope) {
            best = p;
            best_hope = hope;
        }
    }
    return best;
}

static sm_status plan_favourites(explorer *e, sm_error *err)
{
    candidates favourites = list_favourites(e);
    for (int i = 0; i < favourites.count && may_plan(e, 1.0 / 3); i++)
        if (favourites.at[i].score < favourites.at[0].score + start_margin)
            SM_TRY(plan_if_new(e, &favourites.at[i].strategy, least_gain, err));
    return SM_OK;
}

static sm_status try_neighbour(explorer *e, planned *p, sm_error *err)
{
    if (p->tried >= 0)
        return plan_if_new(e, &p->neighbours.at[p->tried++].strategy, least_gain, err);
    p->neighbours = list_hopes(e, p, p->strategy.axis_count - 1, -least_gain);
    p->tried = 0;
    return SM_OK;
}

/* Estimates miss some costs altogether, so plans that are left over go to meshes that they do not
 * favour. */
static sm_status try_mesh(explorer *e, planned *p, sm_error *err)
{
    if (p->meshes_tried >= 0)
        return plan_if_new(e, &p->meshes.at[p->meshes_tried++].strategy, least_gain / 10, err);
    p->meshes = list_hopes(e, p, -1, start_margin);
    p->meshes_tried = 0;
    return SM_OK;
}

sm_status sm_explore(sm_arena *arena, const sm_exploration *x, sm_sharding_strategy *best,
                     sm_strategy_cost *cost, sm_error *err)
{
    explorer e = {arena, x, .moves.keeps_mesh = x->keeps_mesh, .max_bytes = x->max_bytes};
    choose_classes(&e);
    choose_templates(&e);
    SM_TRY(plan_favourites(&e, err));
    assert(e.plans.count > 0);
    while (may_plan(&e, 1)) {
        planned *promising = most_promising(&e), *leader = best_plan(&e);
        if (promising)
            SM_TRY(try_neighbour(&e, promising, err));
        else if (leader->meshes_tried < leader->meshes.count)
            SM_TRY(try_mesh(&e, leader, err));
        else
            break;
    }
    *best = best_plan(&e)->strategy;
    *cost = best_plan(&e)->cost;
    return SM_OK;
}
