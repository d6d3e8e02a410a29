#include "pjrt/host_extension.h"

#include <string.h>
#include <unistd.h>

#include "collectives/world/address.h"
#include "job/defaults.h"
#include "pjrt/executable/executable.h"
#include "pjrt/executable/plan_text.h"

static void serve_callbacks(sm_pjrt_callback *run)
{
    atomic_store(&sm_pjrt_client_find()->run_callback, run);
}

typedef struct {
    FILE *stream;
    const sm_plan *plan;
} printing;

static sm_status print_plan(void *context, sm_error *err)
{
    (void)err;
    const printing *p = context;
    sm_pjrt_print_plan(p->stream, p->plan);
    return SM_OK;
}

static bool write_plan(const char *fingerprint, int file_descriptor)
{
    sm_pjrt_client *client = sm_pjrt_client_find();
    FILE *stream = fdopen(dup(file_descriptor), "w");
    if (!stream)
        return false;
    sm_pjrt_lock_acquire(&client->lock);
    const sm_pjrt_executable *x = client->executables;
    while (x && strcmp(x->fingerprint, fingerprint) != 0)
        x = x->next;
    sm_error err;
    printing p = {stream, x ? x->compiled.plan : NULL};
    const bool is_written = x && sm_call_with_defaults(x->arena, print_plan, &p, &err) == SM_OK;
    sm_pjrt_lock_release(&client->lock);
    return fclose(stream) == 0 && is_written;
}

static bool find_service_address(char *text, size_t size)
{
    sm_pjrt_client *client = sm_pjrt_client_find();
    sm_address address;
    sm_error err;
    sm_pjrt_lock_acquire(&client->lock);
    const sm_status status =
        sm_address_of_first_rank(client->arena, client->ranks.all, &address, &err);
    sm_pjrt_lock_release(&client->lock);
    snprintf(text, size, "%s", status == SM_OK ? address.text : err.text);
    return status == SM_OK;
}

static void leave(void)
{
    sm_pjrt_client_leave(sm_pjrt_client_find());
}

static void abort_ranks(int exit_code)
{
    const sm_pjrt_client *client = sm_pjrt_client_find();
    if (client->process == getpid())
        sm_pjrt_ranks_abort(&client->ranks, exit_code);
}

const sm_pjrt_host_extension sm_pjrt_host = {
    {sizeof sm_pjrt_host, SM_PJRT_HOST_EXTENSION, NULL},
    serve_callbacks,
    write_plan,
    find_service_address,
    leave,
    abort_ranks,
};
