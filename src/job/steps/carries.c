/* The copies that hand a state to the next step, and those that back it up. */
#include "job/steps/carries.h"

#include <string.h>

#include "base/text/names.h"
#include "job/replicas.h"
#include "partition/memory/memory.h"

void sm_copy_tiles(sm_tile_copies copies)
{
    for (int i = 0; i < copies.count; i++)
        sm_view_copy(&copies.at[i].to, &copies.at[i].from);
}

void sm_copy_tiles_back(sm_tile_copies copies)
{
    for (int i = 0; i < copies.count; i++)
        sm_view_copy(&copies.at[i].from, &copies.at[i].to);
}

void sm_add_backups(const sm_job *job, int input, sm_tile_copies *copies)
{
    sm_tiles tiles = sm_job_tiles(job->arena, job, SM_INPUT_SIDE, input);
    sm_tiles backups = sm_tiles_like(job->arena, tiles);
    for (int i = 0; i < tiles.count; i++)
        SM_PUSH(job->arena, *copies, (sm_tile_copy){backups.at[i], tiles.at[i]});
}

sm_status sm_carries_check(const sm_job *job, sm_error *err)
{
    const sm_graph *plan = job->plan->graph;
    for (int i = 0; i < plan->inputs.count; i++) {
        int output = plan->inputs.at[i].fed_by - 1;
        if (output >= 0 &&
            plan->body->results.at[output]->placement != plan->body->parameters.at[i]->placement)
            return sm_fail_at(err, SM_UNSUPPORTED, plan->outputs.at[output].origin,
                              "%s may differ between replicas or devices, so it cannot be carried "
                              "to %s, which is the same in all%s",
                              sm_port_text(job->arena, plan, SM_OUTPUT_SIDE, output),
                              sm_port_text(job->arena, plan, SM_INPUT_SIDE, i),
                              sm_replica_rows(job->plan, SM_OUTPUT_SIDE, output) ==
                                      job->plan->replica_count
                                  ? "; give that a leading axis, with a row for each replica"
                                  : "");
    }
    return SM_OK;
}

/* Gives a name without its first word, or NULL if it has only one. */
static const char *rest_of(const char *normal_name)
{
    const char *dot = normal_name ? strchr(normal_name, '.') : NULL;
    return dot ? dot + 1 : NULL;
}

/* `name` may be NULL. */
static const sm_value *find_input(const sm_map *inputs, const char *name, const sm_shape *shape)
{
    const sm_value *input = name ? sm_map_get(inputs, name, strlen(name)) : NULL;
    return input && sm_shape_equal(&input->shape, shape) ? input : NULL;
}

/* The new value of params['w'] may be result['params']['w'], result['w'] or result[0]['w']. */
void sm_carries_warn_of_forgotten(const sm_job *job)
{
    const sm_graph *program = job->program;
    sm_map inputs = {.arena = job->arena};
    bool *is_carried = SM_NEW(job->arena, bool, program->outputs.count);
    for (int i = 0; i < program->inputs.count; i++) {
        const sm_port *port = &program->inputs.at[i];
        const char *name = port->name ? sm_name_normal(job->arena, port->name) : NULL;
        if (port->fed_by)
            is_carried[port->fed_by - 1] = true;
        for (int words = 0; words < 2 && name && !port->fed_by; words++, name = rest_of(name))
            *sm_map_slot(&inputs, name, strlen(name)) = program->body->parameters.at[i];
    }
    int output = 0, input = 0, count = 0;
    for (int i = program->outputs.count - 1; i >= 0; i--) {
        const char *name = program->outputs.at[i].name;
        const char *stem = name && !is_carried[i] ? sm_result_stem(job->arena, name) : NULL;
        const sm_shape *shape = &program->body->results.at[i]->shape;
        const sm_value *namesake = find_input(&inputs, stem, shape);
        namesake = namesake ? namesake : find_input(&inputs, rest_of(stem), shape);
        output = namesake ? i : output;
        input = namesake ? namesake->index : input;
        count += namesake != NULL;
    }
    if (count)
        sm_job_warn(
            job, "%s is named like %s but is not carried, so each step starts anew from it%s",
            sm_port_text(job->arena, program, SM_OUTPUT_SIDE, output),
            sm_port_text(job->arena, program, SM_INPUT_SIDE, input),
            count > 1 ? sm_format(job->arena, "; the same goes for %d more", count - 1) : "");
}

sm_tile_copies sm_carries_find_copies(const sm_job *job)
{
    sm_tile_copies copies = {0};
    for (int input = 0; input < job->program->inputs.count; input++) {
        int output = job->program->inputs.at[input].fed_by - 1;
        for (int local = 0; output >= 0 && local < sm_job_device_count(job); local++) {
            int device = sm_job_device(job, local);
            sm_tile_copy c;
            sm_arguments_tile(&job->arguments, SM_OUTPUT_SIDE, output, device, &c.from);
            if (sm_arguments_tile(&job->arguments, SM_INPUT_SIDE, input, device, &c.to) &&
                c.to.data != c.from.data)
                SM_PUSH(job->arena, copies, c);
        }
    }
    return copies;
}

typedef struct {
    const sm_memory_plan *memory;
    int position;     /* of the node, in a walk of the plan */
    int last_exit;    /* the position of the last node at which a step can be cut short, or 0 */
    int *first_write; /* by buffer: the position of the first node that writes it, or 0 */
} write_finder;

/* A loop writes its states from its start, and all that its body writes comes before a later
 * trip. */
static sm_status note_writes(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    write_finder *f = context;
    f->position++;
    if (node->op == SM_OP_WHILE || node->op == SM_OP_HOST || node->parent->owner)
        f->last_exit = f->position;
    for (int i = 0; i < node->result_count; i++) {
        const sm_planned_buffer *buffer = f->memory->buffer_of[node->results[i]->id];
        if (buffer && !f->first_write[buffer->id])
            f->first_write[buffer->id] = f->position;
    }
    return SM_OK;
}

sm_snapshot_plan sm_plan_snapshot(const sm_job *job)
{
    enum { SMALL_BYTES = 256 << 10, MAX_BYTES = 256 << 20 };
    const sm_graph *graph = job->plan->graph;
    write_finder f = {.memory = job->plan->memory};
    f.first_write = SM_NEW(job->arena, int, f.memory->buffers.count);
    sm_region_walk(graph->body, note_writes, &f, &(sm_error){0});

    bool *at_risk = SM_NEW(job->arena, bool, graph->inputs.count);
    bool *carried = SM_NEW(job->arena, bool, graph->inputs.count);
    double risked = 0, whole = 0, devices = sm_job_most_devices(job);
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_planned_buffer *buffer = f.memory->buffer_of[graph->body->parameters.at[i]->id];
        carried[i] = graph->inputs.at[i].fed_by;
        if (!carried[i])
            continue;
        at_risk[i] = f.first_write[buffer->id] && f.first_write[buffer->id] <= f.last_exit;
        whole += devices * (double)buffer->bytes;
        risked += at_risk[i] ? devices * (double)buffer->bytes : 0;
    }
    if (risked > SMALL_BYTES && whole <= MAX_BYTES)
        return (sm_snapshot_plan){carried, (int64_t)whole, .is_needed = true, .is_whole = true};
    return (sm_snapshot_plan){at_risk, risked <= MAX_BYTES ? (int64_t)risked : 0,
                              .is_needed = risked > 0, .is_small = risked <= SMALL_BYTES};
}
