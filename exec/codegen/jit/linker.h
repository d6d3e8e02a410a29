/* The machine code in this process. LLVM's ORC links each function once, and it stays until its
 * last user lets go. Any thread may call these. */
#ifndef SM_EXEC_CODEGEN_JIT_LINKER_H
#define SM_EXEC_CODEGEN_JIT_LINKER_H

#include "exec/codegen/jit/object.h"

typedef struct sm_linked sm_linked;

/* A new reference to the function, or NULL if it is not linked. */
sm_linked *sm_linker_find(const sm_code_key *key);

/* Links the module's object file, unless another thread just has, and gives a reference. */
sm_status sm_linker_add(const sm_llvm *llvm, const sm_code_key *key, const sm_code_module *module,
                        sm_bytes object, sm_linked **out, sm_error *err);

void (*sm_linked_entry(const sm_linked *linked))(void);
void sm_linked_release(sm_linked *linked);

/* How many functions are linked. */
int sm_linker_count(void);

#endif
