/* The elementwise ops on each kind of wide type. `xs` has the op's operands, and the result is not
 * yet rounded to a narrower type. */
#ifndef SM_EXEC_CODEGEN_OPS_ARITHMETIC_H
#define SM_EXEC_CODEGEN_OPS_ARITHMETIC_H

#include "exec/codegen/elementwise.h"
#include "exec/codegen/ops/instructions.h"

/* The operands keep their own type, which may be narrow or pred. */
sm_code_value sm_code_integer_op(sm_code *code, sm_op op, const sm_code_value *xs);

sm_code_value sm_code_real_op(sm_code *code, sm_op op, const sm_code_value *xs);
sm_code_value sm_code_complex_op(sm_code *code, sm_op op, const sm_code_value *xs);
sm_code_value sm_code_complex_compare(sm_code *code, sm_direction direction, sm_code_value x,
                                      sm_code_value y);

/* exp, sin, pow and the like, on reals. */
sm_code_value sm_code_real_function(sm_code *code, sm_op op, const sm_code_value *xs);

/* Calls sm_scalar_maths on all lanes. */
sm_code_value sm_code_scalar_maths(sm_code *code, sm_op op, const sm_code_value *xs);

/* `usual`, but for the lanes where `rare` holds, which sm_scalar_maths computes. */
sm_code_value sm_code_unless(sm_code *code, sm_code_value usual, sm_code_value rare, sm_op op,
                             const sm_code_value *xs);

#endif
