/* What the command says on standard error. */
#include "cli/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sm_console_is_first_process(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return !rank || !strcmp(rank, "0");
}

void sm_console_error(const char *text)
{
    fprintf(stderr, "shardmill: %s\n", text);
}

void sm_console_warning(const char *text)
{
    fprintf(stderr, "shardmill: warning: %s\n", text);
}
