/* The elementwise ops in generated code, on every element type. They give the interpreter's bits,
 * except for the payload and sign of a NaN that arithmetic makes, and the last bit of a product of
 * c128. Operands have the same number of lanes, or one. Index arithmetic uses the same functions,
 * on s32 or s64. */
#ifndef SM_EXEC_CODEGEN_ELEMENTWISE_H
#define SM_EXEC_CODEGEN_ELEMENTWISE_H

#include "exec/codegen/code.h"
#include "ir/graph.h"

/* An elementwise node, or a scalar constant. `xs` has a value for each operand. */
sm_code_value sm_code_node(sm_code *code, const sm_node *node, const sm_code_value *xs);

/* A scalar function. A result has one lane if all that it depends on has. */
void sm_code_function(sm_code *code, const sm_region *function, const sm_code_value *parameters,
                      sm_code_value *results);

/* Ops that have no attributes, and whose result's type follows from their operands'. */
sm_code_value sm_code_unary(sm_code *code, sm_op op, sm_code_value x);
sm_code_value sm_code_binary(sm_code *code, sm_op op, sm_code_value x, sm_code_value y);
sm_code_value sm_code_fma(sm_code *code, sm_code_value x, sm_code_value y, sm_code_value z);
sm_code_value sm_code_select(sm_code *code, sm_code_value pred, sm_code_value x, sm_code_value y);

sm_code_value sm_code_compare(sm_code *code, sm_direction direction, sm_code_value x,
                              sm_code_value y);
sm_code_value sm_code_convert(sm_code *code, sm_code_value x, sm_type to);
sm_code_value sm_code_bitcast(sm_code *code, sm_code_value x, sm_type to);

/* The type in which `type` is computed and summed: f32, s32 or u32 for a narrow one, but pred for
 * pred. */
sm_type sm_code_wide_type(sm_type type);

/* Combines the lanes into one, as a tree that first pairs the lower half with the upper. */
sm_code_value sm_code_fold(sm_code *code, sm_monoid monoid, sm_code_value x);

#endif
