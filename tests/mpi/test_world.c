/* The calls that keep ranks in step, and how ranks divide a machine. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/arith.h"
#include "collectives/world/cpu_quota.h"
#include "collectives/world/topology.h"
#include "collectives/world/watch.h"
#include "collectives/world/wiring.h"

typedef struct {
    sm_arena *arena;
    sm_world *world;
    int rank, ranks;
} fixture;

static void agrees_on_the_lowest_failure(void **state)
{
    const fixture *test = *state;
    sm_error err;
    assert_int_equal(sm_world_agree(test->world, SM_OK, &err), SM_OK);
    for (int lowest = 0; lowest < test->ranks; lowest++) {
        sm_status status = SM_OK;
        if (test->rank >= lowest)
            status = sm_fail(&err, test->rank == lowest ? SM_BAD_INPUT : SM_FAILED, SM_NOWHERE,
                             "rank %d", test->rank);
        assert_int_equal(sm_world_agree(test->world, status, &err), SM_BAD_INPUT);
        assert_string_equal(err.text, sm_format(test->arena, "rank %d", lowest));
    }
}

static void takes_maxima(void **state)
{
    const fixture *test = *state;
    int64_t values[] = {test->rank, -test->rank, INT64_MIN + test->rank};
    sm_world_max(test->world, values, SM_COUNT(values));
    assert_int_equal(values[0], test->ranks - 1);
    assert_int_equal(values[1], 0);
    assert_int_equal(values[2], INT64_MIN + test->ranks - 1);
}

static void check_gather_and_broadcast(const fixture *test)
{
    int mine[3] = {test->rank, 7, -test->rank};
    int *all = SM_NEW(test->arena, int, 3 * test->ranks);
    sm_world_gather(test->world, mine, all, sizeof mine);
    for (int rank = 0; rank < test->ranks; rank++)
        assert_memory_equal(&all[3 * rank], ((int[]){rank, 7, -rank}), sizeof mine);
    int root = test->ranks - 1;
    sm_world_broadcast(test->world, root, mine, sizeof mine);
    assert_memory_equal(mine, ((int[]){root, 7, -root}), sizeof mine);
}

static void gathers_and_broadcasts_more_than_one_message_holds(void **state)
{
    const fixture *test = *state;
    check_gather_and_broadcast(test);
    sm_wiring usual = test->world->wiring, tiny = usual;
    tiny.message_bytes = 5;
    sm_error err;
    assert_int_equal(sm_world_rewire(test->world, tiny, &err), SM_OK);
    check_gather_and_broadcast(test);
    assert_int_equal(sm_world_rewire(test->world, usual, &err), SM_OK);
}

typedef struct {
    const sm_topology *topology;
    cpu_set_t allowed;
} bound_thread;

static void *bind_and_look(void *argument)
{
    bound_thread *thread = argument;
    sm_topology_bind_thread(thread->topology, 0);
    sched_getaffinity(0, sizeof thread->allowed, &thread->allowed);
    return NULL;
}

static bool keeps_binding_when_moved(const sm_topology *topology)
{
    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    sm_topology_move_to_first_core(topology);
    sched_getaffinity(0, sizeof after, &after);
    return CPU_EQUAL(&before, &after);
}

/* Moves a thread that is bound to the last core, and then one that only was. Gives NULL if either's
 * binding changes. */
static void *move_from_last_core(void *topology)
{
    cpu_set_t unbound;
    sched_getaffinity(0, sizeof unbound, &unbound);
    sm_topology_bind_thread(topology, ((const sm_topology *)topology)->cores - 1);
    const bool keeps = keeps_binding_when_moved(topology);
    sched_setaffinity(0, sizeof unbound, &unbound);
    return keeps && keeps_binding_when_moved(topology) ? topology : NULL;
}

static void moving_a_thread_leaves_its_binding(void **state)
{
    const fixture *test = *state;
    sm_error err;
    sm_topology whole;
    assert_int_equal(sm_topology_discover(test->arena, sm_world_alone(test->arena), &whole, &err),
                     SM_OK);
    pthread_t handle;
    void *kept = NULL;
    assert_int_equal(pthread_create(&handle, NULL, move_from_last_core, &whole), 0);
    pthread_join(handle, &kept);
    assert_non_null(kept);
}

/* The test runner leaves ranks unbound, so all of them may use every core. */
static void unbound_ranks_divide_the_cores(void **state)
{
    const fixture *test = *state;
    sm_error err;
    sm_topology whole, share;
    assert_int_equal(sm_topology_discover(test->arena, sm_world_alone(test->arena), &whole, &err),
                     SM_OK);
    assert_int_equal(sm_topology_discover(test->arena, test->world, &share, &err), SM_OK);
    assert_int_equal(share.cores, sm_max(whole.cores / test->ranks, 1));
    if (isfinite(sm_cpu_quota_find(test->arena, "").cores)) /* threads may then be left unbound */
        return;

    bound_thread thread = {.topology = &share};
    pthread_t handle;
    assert_int_equal(pthread_create(&handle, NULL, bind_and_look, &thread), 0);
    pthread_join(handle, NULL);
    cpu_set_t unbound, common, *all = SM_NEW(test->arena, cpu_set_t, test->ranks);
    sched_getaffinity(0, sizeof unbound, &unbound);
    sm_world_gather(test->world, &thread.allowed, all, sizeof *all);
    for (int rank = 0; rank < test->ranks; rank++) {
        CPU_AND(&common, &all[rank], &thread.allowed);
        if (whole.cores < test->ranks)
            assert_true(CPU_EQUAL(&all[rank], &unbound));
        else
            assert_int_equal(CPU_COUNT(&common) > 0, rank == test->rank);
    }
}

/* A limit on the size of files makes the system refuse the pages, as a full /dev/shm does. */
static void a_host_without_shared_memory_uses_messages(void **state)
{
    const fixture *test = *state;
    if (test->world->host_size == 1 || test->world->host_size < test->ranks)
        return;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    if (test->rank == test->ranks - 1) /* whose rings end the file */
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});
    sm_error err;
    sm_status status = sm_world_rewire(test->world, test->world->wiring, &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(status, SM_OK);
    assert_true(sm_world_has_network(test->world));
    assert_non_null(strstr(sm_world_warning(test->world), "cannot share memory in /dev/shm"));

    assert_int_equal(sm_world_rewire(test->world, test->world->wiring, &err), SM_OK);
    assert_false(sm_world_has_network(test->world));
    assert_null(sm_world_warning(test->world));
}

static void fail_on_fault(void *context, const char *message)
{
    (void)context;
    fail_msg("%s", message);
}

typedef struct {
    const fixture *test;
    sm_error first;
    int64_t count;
} warnings;

/* The first warning lets the last rank go on. */
static void release_last_rank(void *context, const char *message)
{
    warnings *seen = context;
    if (seen->count++ > 0)
        return;
    sm_error_set(&seen->first, SM_FAILED, SM_NOWHERE, "%s", message);
    if (seen->test->rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, seen->test->ranks - 1, 0, MPI_COMM_WORLD);
}

/* Only rank 0 has a handler, so the test does not depend on which rank began to wait first. */
static void a_long_wait_names_the_missing_rank(void **state)
{
    const fixture *test = *state;
    if (test->ranks == 1)
        return;
    warnings *seen = SM_COPY(test->arena, &(warnings){.test = test}, 1);
    sm_world_watch(test->arena, test->world, 0, fail_on_fault, NULL);
    sm_world_label(test->world, "the last rank");
    if (test->rank == 0)
        sm_world_report_delays(test->world, 0.1, release_last_rank, seen);
    if (test->rank == test->ranks - 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sm_world_barrier(test->world);
    if (test->rank != 0)
        return;
    assert_non_null(strstr(seen->first.text, " s for the last rank; missing: rank "));
    assert_non_null(strstr(seen->first.text, sm_format(test->arena, "rank %d (", test->ranks - 1)));
}

static int start(void **state)
{
    sm_arena *arena = sm_arena_create();
    fixture *test = *state = SM_NEW(arena, fixture, 1);
    test->arena = arena;
    sm_error err;
    SM_TRY(sm_world_start(arena, &test->world, &err));
    test->rank = sm_world_rank(test->world);
    test->ranks = sm_world_size(test->world);
    return 0;
}

static int finish(void **state)
{
    fixture *test = *state;
    sm_world_finish(test->world);
    sm_arena_destroy(test->arena);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_on_the_lowest_failure),
        cmocka_unit_test(takes_maxima),
        cmocka_unit_test(gathers_and_broadcasts_more_than_one_message_holds),
        cmocka_unit_test(unbound_ranks_divide_the_cores),
        cmocka_unit_test(moving_a_thread_leaves_its_binding),
        cmocka_unit_test(a_host_without_shared_memory_uses_messages),
        cmocka_unit_test(a_long_wait_names_the_missing_rank),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
