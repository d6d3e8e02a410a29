/* A micro-op applies one operation to a block of contiguous elements.
 *
 * Arithmetic is done in eight lane types: s32, u32, s64, u64, f32, f64, c64 and c128. A narrower
 * type is widened to 32 bits, a pred to a u32 that is 0 or 1. Arithmetic on it gives a raw lane,
 * which is rounded (or wrapped) before it is used again, or else narrowed to be stored. */
#ifndef SM_EXEC_KERNELS_LOOP_MICRO_OP_H
#define SM_EXEC_KERNELS_LOOP_MICRO_OP_H

#include <stdint.h>

#include "base/type.h"
#include "exec/runtime/cpu.h"
#include "ir/ops.h"

/* A micro-op's code is an elementwise sm_op or one of these. CONVERT has its target type as
 * `detail`, and gives a raw lane. CLZ and MULHI have the width of the element type. */
enum {
    SM_MICRO_EQ = SM_OP_SELECT + 1,
    SM_MICRO_NE,
    SM_MICRO_LT,
    SM_MICRO_LE,
    SM_MICRO_ORDER_KEY, /* the signed integer that sorts as a float does in the total order */
    SM_MICRO_FOLD_ALL,  /* combines the block into the output's one element; `detail` is the op */
    SM_MICRO_FOLD_ROWS, /* the same for each row of the block */

    /* The next codes take their type from memory, and not from a lane. */
    SM_MICRO_WIDEN,
    SM_MICRO_ROUND, /* `detail` is set, here and in NARROW, if a NaN came from the type itself */
    SM_MICRO_NARROW,
    SM_MICRO_COPY,
    SM_MICRO_SPREAD, /* fills row r of the block with element first_row + r */

    /* The last two codes name values, and are never run. */
    SM_MICRO_INPUT,
    SM_MICRO_CONSTANT
};

/* The `detail` of REDUCE_PRECISION, which works on the bits of a float as an unsigned integer. */
typedef union {
    struct {
        uint8_t exponent, mantissa, kept_exponent, kept_mantissa;
    } bits;
    int detail;
} sm_precision_change;

/* The block that micro-ops work on: `count` elements, in `rows` rows of `width`. */
typedef struct {
    int64_t count, rows, width;
    int64_t first_row; /* in its tile */
    char **slots;      /* where the inputs, outputs and registers are */
} sm_loop_block;

typedef struct sm_micro_op sm_micro_op;
typedef void sm_micro_op_runner(const sm_micro_op *micro_op, const sm_loop_block *block);

/* The output may be the same memory as an input whose elements have the same size. */
struct sm_micro_op {
    sm_micro_op_runner *run;
    int code, detail;
    sm_type type;   /* of the last input */
    int out, in[3]; /* slots */
};

enum { SM_TRANSPOSE_SIDE = 16, SM_FEWEST_CHANNELS = 16 };

/* A run of pooling windows over f32 pixels of at least SM_FEWEST_CHANNELS. */
typedef struct {
    sm_monoid monoid; /* a sum, maximum or minimum */
    float initial;
    const float *const *taps; /* the pixels under the first window */
    int tap_count;
    int64_t count, channels;
    int64_t stride; /* in elements, from a window to the next */
} sm_windows;

/* One instruction set's runners. Each passes the codes that it lacks on to a more general one. */
typedef struct {
    sm_micro_op_runner *s32, *u32, *s64, *u64, *f32, *f64, *c64, *c128, *resize, *move;
    void (*pool)(float *to, const sm_windows *windows);
    /* Copies every other 32-bit element. */
    void (*pick_even)(void *to, const void *from, int64_t count);
    /* Fills rows of 32-bit elements from columns, with at least SM_TRANSPOSE_SIDE of each. Strides
     * are in bytes. */
    void (*transpose)(char *to, int64_t row_step, const char *from, int64_t column_step,
                      int64_t rows, int64_t columns);
} sm_micro_op_set;

extern const sm_micro_op_set sm_micro_ops_portable, sm_micro_ops_neon, sm_micro_ops_avx2,
    sm_micro_ops_avx512;
const sm_micro_op_set *sm_micro_op_set_of(sm_isa isa);

/* The micro-ops that gain nothing from wider vectors. */
sm_micro_op_runner sm_run_complex_micro_op, sm_run_serial_integer_micro_op,
    sm_run_tiny_float_micro_op, sm_run_gamma_micro_op;

sm_type sm_lane_type(sm_type type);

/* The op that applies a monoid to lanes of `type`. */
sm_op sm_lane_monoid_op(sm_monoid monoid, sm_type type);

/* A micro-op that writes slot 0 and reads slots 1 to 3. */
sm_micro_op sm_micro_op_make(sm_isa isa, int code, sm_type type, int detail);

/* Runs such a micro-op, of one or two inputs. */
void sm_micro_op_apply(const sm_micro_op *micro_op, int64_t count, void *out, const void *x,
                       const void *y);

/* The types that a lane of type `from` passes through on its way to a raw lane of type `to`, one
 * for each CONVERT micro-op. Returns their number, which is 0 if the bits stay the same. */
int sm_conversion_route(sm_type from, sm_type to, sm_type route[2]);

#endif
