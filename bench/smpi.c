/* Fits the command to SimGrid's SMPI, through MPI's profiling interface. It is linked only into the
 * build that the simulated scaling benchmark runs. */
#include <math.h>
#include <mpi.h>
#include <time.h>

/* Every time that the command reports is then simulated. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    double seconds, fraction = modf(MPI_Wtime(), &seconds);
    *now = (struct timespec){.tv_sec = (time_t)seconds, .tv_nsec = (long)(fraction * 1e9)};
    return 0;
}

/* In SMPI each poll is an event that takes a fixed simulated time, which would swamp both the
 * simulator and the result. The command tests a single request only when it cannot go on without
 * it, and with one rank on each host it has no shared windows to serve meanwhile. */
int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    *flag = 1;
    return PMPI_Wait(request, status);
}

/* SMPI's non-blocking collectives send from every rank to every other, and its MPI_Ibarrier lets
 * ranks leave before all have come. Its blocking ones follow the algorithms of real libraries. The
 * command waits for each of these as soon as it has started it. */

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    return PMPI_Barrier(comm);
}

int MPI_Ibcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm,
               MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    return PMPI_Bcast(buffer, count, type, root, comm);
}

int MPI_Iallgather(const void *mine, int count, MPI_Datatype type, void *all, int each_count,
                   MPI_Datatype each_type, MPI_Comm comm, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    return PMPI_Allgather(mine, count, type, all, each_count, each_type, comm);
}

int MPI_Iallreduce(const void *mine, void *result, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    return PMPI_Allreduce(mine, result, count, type, op, comm);
}

int MPI_Ireduce(const void *mine, void *result, int count, MPI_Datatype type, MPI_Op op, int root,
                MPI_Comm comm, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    return PMPI_Reduce(mine, result, count, type, op, root, comm);
}
