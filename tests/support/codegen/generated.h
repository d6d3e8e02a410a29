/* What the tests of generated code share. */
#ifndef SM_TESTS_SUPPORT_CODEGEN_GENERATED_H
#define SM_TESTS_SUPPORT_CODEGEN_GENERATED_H

#include "tests/support/fixture.h"

#include "exec/codegen/compiler.h"

/* Whether this processor has the instruction set, and its generated code differs from that of all
 * sets before it. */
bool generates_own_code(sm_isa isa);

/* A node that only names generated code. */
const sm_node *anonymous_node(void);

/* Compiles a function of one pointer. Its code goes with the arena. */
typedef void generated_function(void *argument);
generated_function *compile_now(sm_arena *arena, sm_code *code);

#endif
