/* The commands. Each gets the words after its name, and runs under sm_arena_protect. */
#ifndef SM_CLI_COMMANDS_H
#define SM_CLI_COMMANDS_H

#include "base/arena.h"

/* main prints the error of a failed command, unless the command has emptied its text. */
sm_status sm_command_tiles(int argc, char **argv, sm_arena *arena, sm_error *err);
sm_status sm_command_plan(int argc, char **argv, sm_arena *arena, sm_error *err);
sm_status sm_command_diff(int argc, char **argv, sm_arena *arena, sm_error *err);
sm_status sm_command_calibrate(int argc, char **argv, sm_arena *arena, sm_error *err);
sm_status sm_command_run(int argc, char **argv, sm_arena *arena, sm_error *err);

#endif
