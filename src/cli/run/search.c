/* Rank 0 searches for all, since other hosts might round the model's figures differently. */
#include "cli/run/search.h"

#include <string.h>

#include "base/text/json.h"
#include "base/text/scanner.h"
#include "job/search.h"
#include "partition/prepare/program.h"

typedef struct {
    const char *spec, *machine;
} finding;

/* A checkpoint's note is JSON with the device count, the machine's name and the spec. */
static const char *note_of(sm_arena *arena, int devices, finding found)
{
    json_t *note = json_pack("{si ss ss}", "devices", devices, "machine",
                             sm_text_as_utf8(arena, found.machine), "spec", found.spec);
    const char *text = sm_json_text(arena, note).data;
    json_decref(note);
    return text;
}

/* The checkpoint's spec holds for the same program and device count. */
static sm_status read_note(const sm_run *run, int devices, finding *out, sm_error *err)
{
    const sm_job_checkpoint *checkpoint = &run->checkpoint;
    const sm_safetensors_metadata *resumed = &checkpoint->resumed;
    json_t *note;
    finding kept;
    int kept_devices;
    if (!resumed->search || !resumed->program ||
        strcmp(resumed->program, checkpoint->notes.program) != 0)
        return SM_OK;
    SM_TRY(
        sm_json_parse(run->job->arena, checkpoint->path, sm_bytes_of(resumed->search), &note, err));
    if (json_unpack(note, "{si ss ss}", "devices", &kept_devices, "machine", &kept.machine, "spec",
                    &kept.spec))
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = checkpoint->path},
                       "its note of a search is damaged");
    if (kept_devices == devices)
        *out = kept;
    return SM_OK;
}

static void broadcast_text(const sm_job *job, const char **text)
{
    uint64_t size = sm_job_is_first(job) ? strlen(*text) : 0;
    sm_world_broadcast(job->world, 0, &size, sizeof size);
    char *copy = sm_job_is_first(job) ? sm_copy_text(job->arena, *text, size)
                                      : SM_NEW(job->arena, char, size + 1);
    sm_world_broadcast(job->world, 0, copy, size);
    *text = copy;
}

/* Leaves the spec empty if there is nothing to search for. */
static sm_status find(const sm_run *run, int *devices, finding *out, sm_error *err)
{
    const sm_job *job = run->job;
    const sm_request *request = &run->request;
    int ranks = sm_world_size(job->world);
    sm_machine machine;
    sm_device_count count;
    bool is_wanted;
    SM_TRY(sm_machine_load(job->arena, request->machine ? request->machine : SM_DEFAULT_CLUSTER,
                           &machine, err));
    SM_TRY(sm_search_is_wanted(&request->planning, job->program, ranks, &is_wanted, err));
    SM_TRY(sm_count_devices(job->program, request->planning.devices, ranks, &count, err));
    *devices = count.devices;
    if (is_wanted)
        SM_TRY(read_note(run, count.devices, out, err));
    if (!is_wanted || *out->spec || !sm_job_is_first(job))
        return SM_OK;
    out->machine = machine.name;
    return sm_search_run(job->arena, &request->planning, job->program, job->plugins, ranks,
                         &machine, &out->spec, err);
}

sm_status sm_run_search(sm_run *run, sm_error *err)
{
    sm_job *job = run->job;
    finding found = {"", ""};
    int devices = 0;
    sm_world_label(job->world, "the search for a sharding");
    SM_TRY(sm_world_agree(job->world, find(run, &devices, &found, err), err));
    broadcast_text(job, &found.spec);
    if (!*found.spec)
        return SM_OK;
    broadcast_text(job, &found.machine);
    run->checkpoint.notes.search = note_of(job->arena, devices, found);
    return sm_search_apply(job->program, found.spec, found.machine, err);
}
