#include "collectives/world/launcher.h"

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "collectives/world/window.h"

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* The variable in which the launcher says how many processes it has started, or NULL. An MPI's own
 * launcher comes first, since it may run within a step of a batch system. */
static const char *size_variable(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"};
    for (int i = 0; i < SM_COUNT(names); i++)
        if (getenv(names[i]))
            return names[i];
    /* A command that is typed into the shell of `srun --pty` runs once, whatever the step's
     * size. */
    bool has_tasks = number_in("SLURM_STEP_NUM_TASKS") > 1 && !getenv("SLURM_PTY_PORT");
    return has_tasks ? "SLURM_STEP_NUM_TASKS" : NULL;
}

bool sm_launcher_is_present(void)
{
    return size_variable() || getenv("PMIX_RANK") || getenv("PMI_RANK") || getenv("PMI_ID") ||
           getenv("SMPI_GLOBAL_SIZE");
}

sm_status sm_launcher_check_ranks(int joined, sm_error *err)
{
    /* Launchers that give no size still give a rank, so all copies but the first can tell. */
    const char *const clues[] = {size_variable(), "PMIX_RANK", "PMI_RANK", "PMI_ID"};
    for (int i = 0; joined == 1 && i < SM_COUNT(clues); i++) {
        if (!clues[i] || number_in(clues[i]) <= (i == 0))
            continue;
        char library[MPI_MAX_LIBRARY_VERSION_STRING];
        int length;
        MPI_Get_library_version(library, &length);
        for (char *tab; (tab = strchr(library, '\t'));)
            *tab = ' ';
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "the launcher has started several processes (%s=%ld), but this build's MPI "
                       "(%.*s) cannot join them, so each would run the whole job; use that MPI's "
                       "own mpirun, or srun --mpi=pmix",
                       clues[i], number_in(clues[i]), (int)strcspn(library, ",\n"), library);
    }
    return SM_OK;
}

/* Open MPI keeps a sparse file for each rank in /dev/shm, and dies of SIGBUS if that fills up. */
static void spare_shared_memory(long ranks_here)
{
    const int64_t file_bytes = 16 << 20; /* in version 5; version 4 takes a quarter of that */
    if (sm_window_free_bytes() >= SM_MAX_WINDOW_BYTES + ranks_here * file_bytes)
        return;
    const char *folder = getenv("PMIX_SERVER_TMPDIR"); /* which the launcher removes at the end */
    folder = folder ? folder : P_tmpdir;
    setenv("OMPI_MCA_btl_vader_backing_directory", folder, 0);
}

/* Open MPI spends 0.3 s probing for networks and starting a daemon, unless it is told not to. */
void sm_launcher_tune_mpi(void)
{
    long ranks_here = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    if (ranks_here ? ranks_here == number_in("OMPI_COMM_WORLD_SIZE") : !sm_launcher_is_present()) {
        setenv("OMPI_MCA_pml", "ob1", 0);
        setenv("OMPI_MCA_btl", "self,vader", 0);
    }
    if (ranks_here > 1)
        spare_shared_memory(ranks_here);
}

static bool is_open_mpi(const char *name)
{
    static const char *const starts[] = {"mpirun", "mpiexec", "orterun", "orted", "prte"};
    for (int i = 0; i < SM_COUNT(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* `is_daemon_of_5` tells Open MPI 5's daemon from its mpirun and from version 4. */
static pid_t find_launcher(bool *is_daemon_of_5)
{
    for (pid_t process = getenv("OMPI_COMM_WORLD_SIZE") ? getppid() : 0; process > 0;) {
        char path[32], line[128] = ""; /* "id (name) state parent ..." */
        snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
        FILE *file = fopen(path, "r");
        if (!file)
            return 0;
        const char *name = fgets(line, sizeof line, file) ? strchr(line, '(') : NULL;
        const char *end = strrchr(line, ')');
        fclose(file);
        if (!name || !end)
            return 0;
        *is_daemon_of_5 = strncmp(name, "(prted)", strlen("(prted)")) == 0;
        if (is_open_mpi(name + 1))
            return process;
        process = (pid_t)strtol(end + strlen(") S"), NULL, 10);
    }
    return 0;
}

pid_t sm_launcher_process(void)
{
    bool is_daemon_of_5;
    return find_launcher(&is_daemon_of_5);
}

static bool has_any(const char *const *variables, int count)
{
    for (int i = 0; i < count; i++)
        if (getenv(variables[i]))
            return true;
    return false;
}

/* Open MPI 4 passes the options of its command line on to the ranks. Version 5 does not. */
sm_binding_origin sm_launcher_binding(void)
{
    static const char *const options[] = {
        "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_bind_to_core",
        "OMPI_MCA_hwloc_base_bind_to_socket", "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_hwloc_base_cpu_list",       "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_rmaps_base_cpus_per_rank",  "OMPI_MCA_rmaps_base_cpus_per_proc",
        "OMPI_MCA_rmaps_rank_file_path",      "OMPI_MCA_orte_rankfile"};
    static const char *const batch_jobs[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                             "PE_HOSTFILE"};
    if (!getenv("OMPI_COMM_WORLD_SIZE") || has_any(options, SM_COUNT(options)))
        return SM_BINDING_CHOSEN;
    /* In a batch job, the host's other cores may belong to other jobs. */
    bool is_default =
        getenv("OMPI_MCA_orte_bound_at_launch") && !has_any(batch_jobs, SM_COUNT(batch_jobs));
    return is_default ? SM_BINDING_DEFAULT : SM_BINDING_UNKNOWN;
}

/* As with Ctrl-C, version 4 quits at the second signal and version 5 at the third. Signals of one
 * kind could arrive as one. */
static void make_quit(pid_t launcher)
{
    kill(launcher, SIGTERM);
    kill(launcher, SIGINT);
    kill(launcher, SIGHUP);
}

/* Open MPI 5's mpirun exits with status 0 if it loses a daemon before it hears of a rank that has
 * failed. So the rank exits first, and a child outside its process group stops the daemon. */
static bool make_quit_later(pid_t daemon)
{
    pid_t child = fork();
    if (child != 0)
        return child > 0;
    setsid();
    closefrom(0); /* or the daemon would wait for the end of the rank's output */
    sleep(2);
    make_quit(daemon);
    _exit(0);
}

bool sm_launcher_stop(void)
{
    bool is_daemon_of_5 = false;
    pid_t launcher = find_launcher(&is_daemon_of_5);
    bool is_left_to_child = launcher && is_daemon_of_5 && make_quit_later(launcher);
    sleep(1); /* for the launcher to pass on what this rank has printed */
    if (launcher && !is_left_to_child)
        make_quit(launcher);
    return launcher != 0;
}
