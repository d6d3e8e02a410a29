/* Writes one function of LLVM IR as text: its values, addresses, variables and control flow.
 * elementwise.h adds arithmetic, access.h adds loads and stores, and compiler.h makes machine code.
 * Writing needs no LLVM and cannot fail.
 *
 * The text is the key under which code is shared and cached, so it must hold no address and nothing
 * else that differs from run to run. Pass such things as arguments. */
#ifndef SM_EXEC_CODEGEN_CODE_H
#define SM_EXEC_CODEGEN_CODE_H

#include "base/arena.h"
#include "base/type.h"
#include "exec/runtime/cpu.h"

typedef struct sm_code sm_code;

/* `lanes` elements of one type, where `lanes` is any positive number. One lane is a scalar of LLVM,
 * and wherever values meet, it stands for the same element in every lane. A value can be used only
 * inside the loop or branch that made it. All zeros is no value.
 *
 * In registers a pred is an i1, a narrower integer is extended to an i32, a narrower float is a
 * float that has been rounded to the type, and a complex number is two reals. */
typedef struct {
    sm_type type;
    int lanes;
    const char *text;      /* an operand of LLVM: a name or a constant */
    const char *imaginary; /* of a complex number, whose real part is `text` */
    /* For a narrow float, the bits that memory holds, if they are at hand. They keep a NaN
     * whole. */
    const char *stored;
} sm_code_value;

typedef struct {
    const char *text;
} sm_code_pointer;

/* Starts `void f(void *, ..., int64_t, ...)`, with that many pointers and then integers. */
sm_code *sm_code_create(sm_arena *arena, sm_isa isa, int pointer_count, int integer_count);
sm_code_pointer sm_code_pointer_argument(sm_code *code, int index);
sm_code_value sm_code_integer_argument(sm_code *code, int index); /* an s64 */

sm_arena *sm_code_arena(const sm_code *code);
sm_isa sm_code_isa(const sm_code *code);

/* The instructions written so far. The time to compile grows with them. */
int sm_code_size(const sm_code *code);

/* The width and the number of the vector registers that generated code uses. */
int sm_code_vector_bytes(sm_isa isa);
int sm_code_vector_registers(sm_isa isa);

/* Constants, all of one lane but for the iota */

sm_code_value sm_code_constant(sm_code *code, sm_type type, const void *element);
sm_code_value sm_code_integer(sm_code *code, sm_type type, int64_t value);
sm_code_value sm_code_real(sm_code *code, sm_type type, double value);
sm_code_value sm_code_index(sm_code *code, int64_t value); /* an s64 */

/* A lane for each number, in an integer type of 32 or 64 bits or in pred. */
sm_code_value sm_code_integers(sm_code *code, sm_type type, const int64_t *values, int lanes);
sm_code_value sm_code_iota(sm_code *code, sm_type type, int lanes); /* 0, 1, 2, ... */

/* Lanes */

/* `x` has one lane, or `lanes` already. */
sm_code_value sm_code_splat(sm_code *code, sm_code_value x, int lanes);

/* Lane i is lane picks[i] of x followed by y. Their lane counts may differ, and y may be no
 * value. */
sm_code_value sm_code_shuffle(sm_code *code, sm_code_value x, sm_code_value y, const int *picks,
                              int lanes);
sm_code_value sm_code_slice(sm_code *code, sm_code_value x, int first, int lanes);
sm_code_value sm_code_concatenate(sm_code *code, const sm_code_value *xs, int count);

/* Addresses */

/* base + index * step + bytes. `index` is one lane of any integer type, or no value. */
sm_code_pointer sm_code_offset(sm_code *code, sm_code_pointer base, sm_code_value index,
                               int64_t step, int64_t bytes);

/* The pointer that is stored `bytes` after `base`. */
sm_code_pointer sm_code_load_pointer(sm_code *code, sm_code_pointer base, int64_t bytes);
void sm_code_store_pointer(sm_code *code, sm_code_pointer base, int64_t bytes,
                           sm_code_pointer value);

/* Stack memory, aligned to 64 bytes, that lasts until the function returns. Keep it to a few KiB.
 * If all its offsets are constants, it ends up in registers. */
sm_code_pointer sm_code_stack(sm_code *code, int64_t bytes);

/* A read-only copy of the bytes, aligned to 64. */
sm_code_pointer sm_code_table(sm_code *code, const void *bytes, int64_t size);

/* Variables carry values out of branches and around loops, and end up in registers. */

typedef struct {
    sm_type type;
    int lanes;
    const char *text, *imaginary;
} sm_code_variable;

/* A new variable that is set to `initial` here, and has its type and lanes. */
sm_code_variable sm_code_declare(sm_code *code, sm_code_value initial);
sm_code_value sm_code_get(sm_code *code, sm_code_variable variable);
void sm_code_set(sm_code *code, sm_code_variable variable, sm_code_value value);

/* Control flow. Loops and branches nest, and sm_code_end closes the innermost. A condition is one
 * lane of pred. */

/* for (i = start; i < stop; i += step), on s64 values. Gives i. LLVM does not unroll it. */
sm_code_value sm_code_for(sm_code *code, sm_code_value start, sm_code_value stop, int64_t step);
void sm_code_loop(sm_code *code); /* runs until it is left */
void sm_code_break_if(sm_code *code, sm_code_value condition);
void sm_code_return_if(sm_code *code, sm_code_value condition);
void sm_code_if(sm_code *code, sm_code_value condition);
void sm_code_else(sm_code *code);
void sm_code_end(sm_code *code);

/* Calls `void function(void *, ..., int64_t, ...)`. */
void sm_code_call(sm_code *code, sm_code_pointer function, const sm_code_pointer *pointers,
                  int pointer_count, const sm_code_value *integers, int integer_count);

/* Any other IR */

/* Writes "%name = <instruction>", and gives "%name". */
const char *sm_code_assign(sm_code *code, const char *format, ...) SM_PRINTF(2, 3);
void sm_code_line(sm_code *code, const char *format, ...) SM_PRINTF(2, 3);

/* Adds a line outside the function, such as a declaration, unless it is there already. LLVM's
 * intrinsics need no declaration. */
void sm_code_global(sm_code *code, const char *format, ...) SM_PRINTF(2, 3);

/* Says where a declared function or table is. A name must always stand for the same address. */
void sm_code_import(sm_code *code, const char *name, uintptr_t address);

/* LLVM's type for a value in registers, or for each part of a complex one: "<8 x float>". */
const char *sm_code_type(sm_code *code, sm_type type, int lanes);

#endif
