/* What the reports of a plan say about it, beyond what the plan holds. */
#ifndef SM_REPORT_PLAN_ANALYSIS_H
#define SM_REPORT_PLAN_ANALYSIS_H

#include "partition/cost/cost_model.h"
#include "partition/lower/cause.h"

enum { SM_MAX_SITES = 4 };

typedef struct {
    const sm_site *at[SM_MAX_SITES];
    int count;
} sm_sites;

/* Another placement for an annotation. */
typedef struct {
    const sm_site *site;
    const sm_placement *placement;
} sm_change;

/* A change that has been planned, and the figures of that plan. */
typedef struct {
    const char *change; /* shard input x as P("data", None) */
    const char *spec;   /* the same as JSON, to be applied after the user's spec */
    double step_seconds;
    int64_t peak_bytes, bytes_sent;
} sm_remedy;

/* Why the plan needs a collective. */
typedef struct {
    sm_sites from, to;          /* the annotations behind its two placements */
    bool from_is_chosen;        /* the partitioner chose it for its cost, against the annotations */
    const char *uneven;         /* a remark, if uneven tiles are the cause; else NULL */
    SM_LIST(sm_change) changes; /* that might remove it, the likeliest first */
    int group;
} sm_explanation;

/* Collectives that repeat one another, as those of layers do. */
typedef struct {
    int first; /* among the plan's collectives */
    int members;
    double count, bytes, seconds; /* in all, with the trips of loops */
    const sm_remedy *remedy;      /* or NULL */
} sm_collective_group;

/* The bytes in use once a node has its results. */
typedef struct {
    const sm_node *node; /* NULL at the start */
    int64_t bytes;
} sm_memory_point;

typedef struct {
    const sm_value *value;
    int64_t bytes;
} sm_live_value;

typedef struct {
    sm_arena *arena;
    const sm_plan *plan;
    const sm_machine *machine;
    sm_cost cost;

    sm_explanation *explanations;        /* one for each of the plan's collectives */
    SM_LIST(sm_collective_group) groups; /* in order of appearance */

    SM_LIST(sm_memory_point) memory_curve;
    int peak;                            /* the curve's highest point */
    SM_LIST(sm_live_value) live_at_peak; /* the largest few, largest first */

    SM_LIST(const char *) warnings; /* of waste; the plan's own are in its graph */
} sm_analysis;

sm_analysis sm_analyse(sm_arena *arena, const sm_plan *plan, const sm_machine *machine);

/* Gives the groups of collectives their remedies, the dearest first, by planning `program` with up
 * to `trials` changes. A remedy makes the step 1% quicker, or sends 10% less in no more time. It
 * needs no more than `max_memory`, or the machine's if that is 0, unless the plan does already. */
void sm_plan_remedies(sm_analysis *analysis, const sm_graph *program,
                      const sm_plan_options *options, double max_memory, int trials);

/* As many trials as take a small part of a second. */
int sm_usual_remedy_trials(const sm_graph *program, int devices);

/* "takes 2.20 us (-12%), holds 18.1 KiB and sends 4.00 KiB (-16%)" */
const char *sm_remedy_effect(const sm_analysis *analysis, const sm_remedy *remedy);

/* The parts of sm_analyse, in reasons.c, memory_curve.c and waste.c. */
void sm_explain_collectives(sm_analysis *analysis);
void sm_trace_memory(sm_analysis *analysis);
void sm_find_waste(sm_analysis *analysis);

/* Names an annotation's site, as in "input x", "output 1" or "op y (model.py:7)". */
const char *sm_site_name(sm_arena *arena, const sm_plan *plan, const sm_site *site);

/* An input's name, or that of the op that computed the value. */
const char *sm_value_name(sm_arena *arena, const sm_plan *plan, const sm_value *value);

/* Traces the shardings of the inputs, outputs and ops that match a pattern to their annotations.
 * Prints nothing if it fails. */
sm_status sm_why_report(sm_arena *arena, FILE *stream, const sm_plan *plan, const char *pattern,
                        sm_error *err);

#endif
