/* A finished function, as the text of a module of LLVM IR. */
#ifndef SM_EXEC_CODEGEN_MODULE_H
#define SM_EXEC_CODEGEN_MODULE_H

#include "base/text/file.h"
#include "exec/codegen/code.h"

#define SM_CODE_ENTRY "kernel" /* the function's name in the text */

typedef struct {
    const char *name;
    uintptr_t address; /* 0 for a function of one of the libraries that shardmill links */
} sm_code_symbol;

typedef struct {
    sm_isa isa;
    sm_bytes text;
    SM_LIST(sm_code_symbol) imports;
} sm_code_module;

/* The module is a copy in `arena`. */
sm_code_module sm_code_finish(sm_arena *arena, const sm_code *code);

bool sm_code_uses_sve(sm_isa isa);

#endif
