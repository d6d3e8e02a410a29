/* Decides what is worth compiling, and turns written functions into machine code.
 *
 * A kernel finds the compiler in its call's sm_cpu. While it is prepared it asks sm_compiler_pays,
 * writes its function, and hands it to sm_compiler_add. The binder then compiles all functions of
 * a program at once. Equal functions share their code, in the process and through a cache on
 * disk. */
#ifndef SM_EXEC_CODEGEN_COMPILER_H
#define SM_EXEC_CODEGEN_COMPILER_H

#include <stdio.h>

#include "exec/codegen/code.h"
#include "ir/graph.h"

/* The processor's mode, but SM_COMPILE_NEVER for the portable instruction set, and for a program
 * that is too short to be worth loading LLVM. */
sm_compile_mode sm_compile_mode_for(const sm_cpu *cpu, const sm_graph *program);

/* A WHILE's count of trips, or a guess if that depends on data. */
double sm_expected_trips(const sm_node *loop);

/* Gives NULL for SM_COMPILE_NEVER. All code is freed with the arena. */
sm_compiler *sm_compiler_create(sm_arena *arena, sm_compile_mode mode);

/* Whether to generate code that would save about `nanoseconds` each time that `node` runs on one
 * device. The compiler adds the trips of the loops around the node. The estimate must follow from
 * the plan alone, so that each run makes the same choice. False for a NULL compiler. */
bool sm_compiler_pays(const sm_compiler *compiler, const sm_node *node, double nanoseconds);

/* Makes sm_compiler_pays false for a node, because other generated code will do its work. */
void sm_compiler_exempt(sm_compiler *compiler, const sm_node *node);

typedef struct {
    void (*entry)(void); /* to be cast to its true type; NULL until sm_compiler_finish */
} sm_compiled;

/* Ends the function and copies it, so `code` may be in a temporary arena. `node` names it in dumps
 * and errors. */
const sm_compiled *sm_compiler_add(sm_compiler *compiler, sm_code *code, const sm_node *node);

/* The functions that have been added and not yet compiled. A NULL compiler has none. */
int sm_compiler_count(const sm_compiler *compiler);
void sm_compiler_print(FILE *stream, const sm_compiler *compiler);

/* Compiles what was added since the last call. Loads LLVM only if that is anything. `pool` lends
 * its threads. Either may be NULL. */
sm_status sm_compiler_finish(sm_compiler *compiler, sm_pool *pool, sm_error *err);

#endif
