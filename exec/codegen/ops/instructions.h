/* Single instructions of LLVM on values, and the forms of narrow types. The files that spell out
 * elementwise ops and accesses share these. */
#ifndef SM_EXEC_CODEGEN_OPS_INSTRUCTIONS_H
#define SM_EXEC_CODEGEN_OPS_INSTRUCTIONS_H

#include "exec/codegen/code.h"

static inline bool sm_code_is_constant(sm_code_value x)
{
    return x.text[0] != '%';
}

/* The same register, seen as another type. For a complex `x` it is the real part. */
static inline sm_code_value sm_code_retype(sm_code_value x, sm_type type)
{
    return (sm_code_value){.type = type, .lanes = x.lanes, .text = x.text};
}

/* "<8 x i16>" or "i16" */
const char *sm_code_vector_of(sm_code *code, const char *element, int lanes);

/* The suffix of an intrinsic's name for that type: "v8i16". */
const char *sm_code_mangled(sm_code *code, const char *element, int lanes);

/* Gives all values the most lanes that any has, and returns that number. */
int sm_code_match_lanes(sm_code *code, sm_code_value *xs, int count);

/* Picks lanes from two operands of `from` lanes each. `y` may be NULL. */
const char *sm_code_pick(sm_code *code, const char *element, int from, const char *x, const char *y,
                         const int *picks, int lanes);

/* "fadd", "lshr" and the like. The result has x's type, and is not rounded to it. */
sm_code_value sm_code_instruction(sm_code *code, const char *name, sm_code_value x,
                                  sm_code_value y);

/* The same with an integer constant as the second operand. */
sm_code_value sm_code_immediate(sm_code *code, const char *name, sm_code_value x, int64_t y);

/* An icmp or fcmp, by x's type, with a predicate such as "slt" or "oeq". */
sm_code_value sm_code_test(sm_code *code, const char *predicate, sm_code_value x, sm_code_value y);

/* "sitofp", "bitcast" and the like. */
sm_code_value sm_code_cast(sm_code *code, const char *name, sm_code_value x, sm_type to);

/* Calls llvm.NAME, whose operands and result have one type. */
sm_code_value sm_code_intrinsic(sm_code *code, const char *name, const sm_code_value *xs,
                                int count);

/* Narrow types, from narrow.c */

/* LLVM's type for an element in memory, or for each part of a complex one. */
const char *sm_code_stored_type(sm_type type);

/* Between a value of any type but a complex one, and an operand that has its stored type. */
sm_code_value sm_code_from_stored(sm_code *code, sm_type type, int lanes, const char *stored);
const char *sm_code_to_stored(sm_code *code, sm_code_value x);

/* Rounds or wraps the result of arithmetic to `type`. `own_nans` says that any NaN in it came from
 * operands of that type, or from the processor. */
sm_code_value sm_code_round(sm_code *code, sm_code_value x, sm_type type, bool own_nans);

#endif
