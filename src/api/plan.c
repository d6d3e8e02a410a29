/* shardmill.h: planning a program, and reporting on the plan. */
#include <stdlib.h>

#include "api/messages.h"
#include "api/program.h"
#include "job/ports.h"
#include "job/search.h"
#include "report/json_output.h"
#include "report/plan/report.h"

typedef struct {
    sm_api_program *program;
    sm_plan_options_t options;
    sm_api_plan *made;
} request;

static void free_reports(void *resource)
{
    sm_api_plan *p = resource;
    for (int i = 0; i < SM_COUNT(p->reports); i++)
        free(p->reports[i]);
}

/* The loaded program stays as it is, since other plans may share it. */
static sm_status mark_ports(sm_api_plan *p, const request *r, sm_error *err)
{
    sm_arena *arena = p->handle.arena;
    sm_handle_keep(arena, &r->program->handle);
    sm_arena_defer(arena, free_reports, p);
    p->program = sm_ports_copy(arena, r->program->graph);
    sm_port_list same = {0};
    for (const char *const *word = r->options.same_in_replicas; word && *word; word++)
        if (sm_ports_choose(arena, p->program, SM_INPUT_SIDE, *word, &same, err) != SM_OK)
            return sm_error_wrap(err, SM_NOWHERE, "same_in_replicas %s", *word);
    for (int i = 0; i < same.count; i++)
        p->program->inputs.at[same.at[i]].same_in_replicas = true;
    if (!r->options.carries && !sm_ports_have_carries(p->program))
        return SM_OK;
    return sm_ports_carry(arena, p->program, sm_api_words(r->options.carries), err);
}

static sm_status partition(void *context, sm_error *err)
{
    const request *r = context;
    sm_api_plan *p = r->made;
    sm_arena *arena = p->handle.arena;
    const sm_plan_options_t *asked = &r->options;
    SM_TRY(mark_ports(p, r, err));
    p->on_message = asked->on_message;
    p->message_context = asked->message_context;
    p->plugins.print = p->on_message ? sm_api_pass_print : NULL;
    const char *machine = asked->machine ? asked->machine : SM_DEFAULT_MACHINE;
    SM_TRY(sm_machine_load(arena, sm_format(arena, "%s", machine), &p->machine, err));

    sm_planning planning = {.devices = asked->devices,
                            .no_overlap = asked->no_overlap != 0,
                            .search = asked->search == SM_SEARCH_ALWAYS,
                            .no_search = asked->search == SM_SEARCH_NEVER,
                            .max_memory = (double)asked->max_memory,
                            .plugins = sm_api_words(asked->plugins)};
    SM_TRY(sm_planning_load_plugins(arena, &planning, &p->plugins, err));
    for (const sm_host_function_t *f = asked->host_functions; f && f->target; f++)
        SM_TRY(sm_plugins_add(arena, &p->plugins, (sm_foreign_op){f->target, f->run, f->context},
                              SM_NOWHERE, err));

    int ranks = asked->ranks ? asked->ranks : 1;
    sm_machine searched = p->machine;
    if (!asked->machine)
        SM_TRY(sm_machine_load(arena, SM_DEFAULT_CLUSTER, &searched, err));
    SM_TRY(sm_search_if_wanted(&planning, p->program, &p->plugins, ranks, &searched, err));
    p->options = sm_planning_options(&planning, &p->plugins, ranks);
    SM_TRY(sm_plan_create(arena, p->program, &p->options, &p->plan, err));
    p->program->replica_count = p->plan->replica_count;
    return SM_OK;
}

static sm_status make_plan(request *r, const sm_program_t *program,
                           const sm_plan_options_t *options, sm_plan_t **plan, sm_error *err)
{
    SM_NEED(plan, err);
    SM_TRY(sm_handle_find(program, SM_PROGRAM_HANDLE, &r->program, err));
    SM_TRY(sm_api_take_grown(options, &r->options, offsetof(sm_plan_options_t, carries),
                             sizeof r->options, err));
    if (r->options.devices < 0 || r->options.ranks < 0)
        return sm_api_refuse(err, "'devices' and 'ranks' cannot be negative");
    if (r->options.search < 0 || r->options.search > SM_SEARCH_NEVER || r->options.max_memory < 0)
        return sm_api_refuse(
            err, "'search' must be an sm_search_t, and 'max_memory' cannot be negative");
    SM_TRY(sm_handle_create(SM_PLAN_HANDLE, sizeof *r->made, NULL, &r->made, err));
    return sm_handle_enter(&r->made->handle, partition, r, err);
}

sm_status_t sm_plan_new(const sm_program_t *program, const sm_plan_options_t *options,
                        sm_plan_t **plan)
{
    sm_error err;
    request r = {0};
    sm_status status = make_plan(&r, program, options, plan, &err);
    return sm_handle_deliver(r.made, SM_PLAN_HANDLE, plan, status, &err);
}

sm_status_t sm_plan_free(sm_plan_t *plan)
{
    return sm_handle_free(plan, SM_PLAN_HANDLE);
}

/* Reports */

static sm_status analyse(void *context, sm_error *err)
{
    (void)err;
    sm_api_plan *p = context;
    if (!p->analysis) {
        sm_analysis analysis = sm_analyse(p->handle.arena, p->plan, &p->machine);
        p->analysis = SM_COPY(p->handle.arena, &analysis, 1);
    }
    return SM_OK;
}

static sm_status summarize(const sm_plan_t *token, sm_summary_t *summary, sm_error *err)
{
    sm_api_plan *plan;
    SM_TRY(sm_handle_find(token, SM_PLAN_HANDLE, &plan, err));
    SM_TRY(sm_handle_enter(&plan->handle, analyse, plan, err));
    const sm_plan_summary *totals = &plan->plan->summary;
    sm_summary_t answer = {.devices = plan->plan->device_count,
                           .bytes_sent = totals->bytes_sent,
                           .temp_bytes = totals->temp_bytes,
                           .peak_bytes = totals->peak_bytes,
                           .flops = totals->flops,
                           .step_seconds = plan->analysis->cost.step_seconds};
    return sm_api_give(summary, &answer, sizeof answer, err);
}

sm_status_t sm_plan_describe(sm_plan_t *plan, sm_summary_t *summary)
{
    sm_error err;
    return sm_api_return(summarize(plan, summary, &err), &err);
}

typedef struct {
    sm_api_plan *plan;
    sm_report_t kind;
} report_request;

static sm_status print_report(void *context, FILE *stream, sm_error *err)
{
    const report_request *r = context;
    SM_TRY(analyse(r->plan, err));
    sm_api_plan *p = r->plan;
    if (r->kind != SM_REPORT_WARNINGS && !p->has_remedies)
        sm_plan_remedies(p->analysis, p->program, &p->options, 0,
                         sm_usual_remedy_trials(p->program, p->plan->device_count));
    p->has_remedies |= r->kind != SM_REPORT_WARNINGS;
    const sm_analysis *analysis = p->analysis;
    const sm_graph *graph = analysis->plan->graph;
    switch (r->kind) {
    case SM_REPORT_TEXT:
        sm_plan_report_text(stream, analysis);
        return SM_OK;
    case SM_REPORT_JSON:
        return sm_json_print(stream, sm_plan_report_json(analysis), err);
    case SM_REPORT_HTML:
        return sm_plan_report_html(stream, analysis, err);
    default:
        for (int i = 0; i < graph->warnings.count; i++)
            fprintf(stream, "%s\n", graph->warnings.at[i]);
        return SM_OK;
    }
}

static sm_status report(const sm_plan_t *token, sm_report_t kind, const char **text, sm_error *err)
{
    SM_NEED(text, err);
    *text = "";
    sm_api_plan *plan;
    SM_TRY(sm_handle_find(token, SM_PLAN_HANDLE, &plan, err));
    if ((unsigned)kind >= (unsigned)SM_COUNT(plan->reports))
        return sm_api_refuse(err, "'kind' is no sm_report_t");
    if (!plan->reports[kind])
        SM_TRY(sm_api_capture(&plan->handle, print_report, &(report_request){plan, kind},
                              &plan->reports[kind], err));
    *text = plan->reports[kind];
    return SM_OK;
}

sm_status_t sm_plan_report(sm_plan_t *plan, sm_report_t kind, const char **text)
{
    sm_error err;
    return sm_api_return(report(plan, kind, text, &err), &err);
}
