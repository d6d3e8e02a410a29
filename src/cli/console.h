/* What the command says on standard error. */
#ifndef SM_CLI_CONSOLE_H
#define SM_CLI_CONSOLE_H

#include <stdbool.h>

/* False in the further copies that mpirun starts. It needs no MPI start-up. */
bool sm_console_is_first_process(void);

/* Whether what is written to that standard stream ends up on a terminal. */
bool sm_console_is_terminal(int descriptor);

void sm_console_error(const char *text);
void sm_console_warning(const char *text);

#endif
