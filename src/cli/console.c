/* What the command says on standard error. */
#include "cli/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool sm_console_is_first_process(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return !rank || !strcmp(rank, "0");
}

bool sm_console_is_terminal(int descriptor)
{
    if (!getenv("OMPI_COMM_WORLD_RANK"))
        return isatty(descriptor);
    /* mpirun gives a rank a pty and a pipe wherever its own streams lead, so those are asked. */
    char link[64], target[16] = "";
    snprintf(link, sizeof link, "/proc/%d/fd/%d", (int)getppid(), descriptor);
    return readlink(link, target, sizeof target - 1) > 0 &&
           (!strncmp(target, "/dev/pts/", 9) || !strncmp(target, "/dev/tty", 8));
}

void sm_console_error(const char *text)
{
    fprintf(stderr, "shardmill: %s\n", text);
}

void sm_console_warning(const char *text)
{
    fprintf(stderr, "shardmill: warning: %s\n", text);
}
