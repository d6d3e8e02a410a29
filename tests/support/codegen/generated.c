/* What the tests of generated code share. */
#include "tests/support/codegen/generated.h"

bool generates_own_code(sm_isa isa)
{
    return isa != SM_ISA_PORTABLE && sm_isa_available(isa) &&
           (sm_isa_vectors(isa) == isa || isa == SM_ISA_SVE);
}

const sm_node *anonymous_node(void)
{
    static const sm_origin origin = {.name = "test"};
    static const sm_node node = {.origin = &origin};
    return &node;
}

generated_function *compile_now(sm_arena *arena, sm_code *code)
{
    sm_compiler *compiler = sm_compiler_create(arena, SM_COMPILE_ALWAYS);
    const sm_compiled *compiled = sm_compiler_add(compiler, code, anonymous_node());
    assert_done(sm_compiler_finish(compiler, NULL, &fixture_error));
    return (generated_function *)compiled->entry;
}
