/* Scalar functions applied to whole views: reducers, combiners and the like. */
#ifndef SM_EXEC_KERNELS_STRUCTURED_FUNCTION_H
#define SM_EXEC_KERNELS_STRUCTURED_FUNCTION_H

#include "exec/codegen/compiler.h"
#include "exec/kernels/loop.h"
#include "ir/emit.h"

/* The most elements that one application takes. A few such blocks fit the first-level cache. */
enum { SM_FUNCTION_BLOCK = 4096 };

typedef struct {
    const sm_region *region;
    const sm_lanes *lanes;
    const sm_compiled *generated; /* runs in place of `lanes`, if it is not NULL */
    sm_isa isa;
    sm_monoid monoid;
    int input_count, output_count;
    const sm_type *types; /* of the inputs, then of the outputs */
    int64_t scratch_bytes;
    int64_t lanes_at, pointers_at; /* in scratch */
    const int64_t *buffer_at;      /* for each input and output */
} sm_function;

/* `block` is the most elements that a view will have, and the size of each buffer. */
sm_status sm_function_compile(sm_arena *arena, const sm_region *region, sm_isa isa, int64_t block,
                              sm_function *out, sm_error *err);

/* Generates code for the function if that pays for a call that applies it to so many elements. */
void sm_function_generate(sm_arena *arena, sm_function *function, const sm_call *call,
                          double elements);

/* Where the caller of sm_function_run puts the addresses of the inputs and then the outputs. */
static inline void **sm_function_arrays(const sm_function *function, char *scratch)
{
    return (void **)(scratch + function->pointers_at);
}

/* Applies the function to any number of contiguous elements of its own types. */
void sm_function_run(const sm_function *function, int64_t count, char *scratch);

/* The views have equal extents, and are converted from and to the function's types. An output may
 * be the same view as an input. */
void sm_function_apply(const sm_function *function, const sm_view *inputs, const sm_view *outputs,
                       char *scratch);

/* For a reducer of n operands: `views` holds n totals and then n terms, which are folded in. */
void sm_function_fold(const sm_function *reducer, const sm_view *views, char *scratch);

/* For a reducer: to[i] = left[i] (+) right[i] over `count` contiguous elements of its own types.
 * Each side is given as a row, an element offset into one array for each operand. */
typedef struct {
    char *const *arrays;
    int64_t offset;
} sm_row;

void sm_function_combine(const sm_function *reducer, int64_t count, sm_row to, sm_row left,
                         sm_row right, char *scratch);

/* The reducer, or its f32 form if it sums or multiplies narrower reals. */
const sm_region *sm_widen_reducer(sm_arena *arena, const sm_node *node, const sm_region *reducer);

/* Starts a scalar function for a kernel's own use: a copy of `model`, or empty if that is NULL. */
sm_emitter sm_function_draft(sm_arena *arena, const sm_node *node, const sm_region *model);
sm_value *sm_function_add_parameter(const sm_emitter *draft, sm_type type);

/* The operands of `value` if it is the result of `op`; else NULL. */
sm_value *const *sm_made_by(const sm_value *value, sm_op op);

#endif
