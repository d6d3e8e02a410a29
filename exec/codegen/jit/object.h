/* Compiles a module to an object file. Any thread may do so. */
#ifndef SM_EXEC_CODEGEN_JIT_OBJECT_H
#define SM_EXEC_CODEGEN_JIT_OBJECT_H

#include "exec/codegen/jit/llvm_api.h"
#include "exec/codegen/module.h"

/* Stands for a module's text together with all else that decides its machine code. It is also the
 * name of the compiled function. */
typedef struct {
    char text[33]; /* hexadecimal digits */
} sm_code_key;

/* The processor that code is compiled for: this one, less what an instruction set leaves out. */
typedef struct {
    const sm_llvm *llvm;
    const char *name, *features;
    uint64_t hash; /* of these, of LLVM's version and of the passes */
} sm_code_target;

sm_code_target sm_code_target_create(sm_arena *arena, const sm_llvm *llvm, sm_isa isa);
sm_code_key sm_code_key_of(const sm_code_target *target, sm_bytes text);

/* The caller frees out->data. */
sm_status sm_object_compile(const sm_code_target *target, sm_bytes text, const sm_code_key *key,
                            sm_bytes *out, sm_error *err);

#endif
