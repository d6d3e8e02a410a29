/* Tries a property on many seeds, and reports those that break it. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ir/print.h"
#include "tests/support/fixture.h"
#include "tests/support/random/check.h"

enum { MAX_REPORTS = 3, HANG_SECONDS = 60 };

/* Lies in memory that a child process shares. */
typedef struct {
    property *holds;
    sm_world *world;
    int64_t seed, stop;
    const recipe *candidate; /* if not NULL, it is tried in place of the seeds */
    sm_error err;
} search;

static recipe recipe_of(const search *s)
{
    return recipe_from_seed((uint64_t)s->seed, s->world ? sm_world_size(s->world) : 1);
}

static bool fails_here(search *s, const recipe *source)
{
    sm_arena *arena = sm_arena_create();
    sm_world *world = s->world ? s->world : sm_world_alone(arena);
    if (!s->world)
        alarm(HANG_SECONDS);
    sm_status status = s->holds(arena, random_program_create(arena, source), world, &s->err);
    sm_arena_destroy(arena);
    return status != SM_OK;
}

/* Leaves s->seed at the one that fails. */
static bool work_fails(search *s)
{
    if (s->candidate)
        return fails_here(s, s->candidate);
    for (; s->seed < s->stop; s->seed++) {
        recipe source = recipe_of(s);
        if (fails_here(s, &source))
            return true;
    }
    return false;
}

/* The child leaves cmocka's signal handlers behind, and is silent while a failure shrinks. */
static _Noreturn void work_as_child(search *s)
{
    static const int caught[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};
    for (int i = 0; i < SM_COUNT(caught); i++)
        signal(caught[i], SIG_DFL);
    if (s->candidate)
        close(STDERR_FILENO);
    _exit(work_fails(s));
}

static bool finds_failure(search *s)
{
    if (s->world)
        return work_fails(s);
    sm_error_set(&s->err, SM_FAILED, SM_NOWHERE, "the process ended early");
    pid_t child = fork();
    if (child == 0)
        work_as_child(s);
    int status = 0;
    assert_true(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        sm_error_set(&s->err, SM_FAILED, SM_NOWHERE, "%s", strsignal(WTERMSIG(status)));
    return status != 0;
}

static bool candidate_fails(const recipe *candidate, void *context)
{
    search *s = context;
    s->candidate = candidate;
    bool fails = finds_failure(s);
    s->candidate = NULL;
    return fails;
}

static void report(search *s)
{
    bool speaks = !s->world || sm_world_rank(s->world) == 0;
    if (speaks)
        fprintf(stderr, "SM_RANDOM_SEED=%" PRId64 " fails: %s\n", s->seed, s->err.text);
    recipe smallest = recipe_shrink(recipe_of(s), candidate_fails, s);
    candidate_fails(&smallest, s);
    if (!speaks)
        return;
    sm_arena *arena = sm_arena_create();
    const random_program *program = random_program_create(arena, &smallest);
    fprintf(stderr, "It shrinks to this, on %d devices: %s\n", program->device_count, s->err.text);
    sm_graph_print(stderr, program->graph, NULL, NULL);
    sm_arena_destroy(arena);
}

static int64_t setting(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

int search_seeds(property *holds, sm_world *world, int64_t first, int64_t count)
{
    search *s = mmap(NULL, sizeof *s, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(s != MAP_FAILED);
    *s = (search){.holds = holds, .world = world, .seed = first, .stop = first + count};
    int failures = 0;
    for (; failures < MAX_REPORTS && finds_failure(s); s->seed++, failures++)
        report(s);
    munmap(s, sizeof *s);
    return failures;
}

int search_programs(property *holds, sm_world *world, int count)
{
    return search_seeds(holds, world, setting("SM_RANDOM_SEED", 1),
                        setting("SM_RANDOM_COUNT", fixture_rounds(count)));
}
