/* Loops over a micro-op's block, for use in a runner with parameters `micro_op` and `block`. The
 * expression names the inputs' elements x, y and z. The compiler turns them into vector code. */
#ifndef SM_EXEC_KERNELS_LOOP_MICRO_OPS_EACH_H
#define SM_EXEC_KERNELS_LOOP_MICRO_OPS_EACH_H

#include <assert.h>
#include <string.h>

#include "exec/kernels/inline.h"
#include "exec/kernels/loop/micro_op.h"

/* An output is an input exactly or not at all, so no iteration depends on another. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define INPUT(index) ((const void *)block->slots[micro_op->in[index]])
#define OUTPUT ((void *)block->slots[micro_op->out])

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarations
#define EACH_ELEMENT(out_type, pointers, elements, expression) \
    do {                                                       \
        out_type *out_ = OUTPUT;                               \
        pointers;                                              \
        const int64_t count_ = block->count;                   \
        INDEPENDENT                                            \
        for (int64_t i_ = 0; i_ < count_; i_++) {              \
            elements;                                          \
            out_[i_] = (out_type)(expression);                 \
        }                                                      \
    } while (0)

#define EACH_X(out_type, type, expression) \
    EACH_ELEMENT(out_type, const type *x_ = INPUT(0), type x = x_[i_], expression)

#define EACH_XY(out_type, type, expression)                                                       \
    EACH_ELEMENT(out_type, const type *x_ = INPUT(0); const type *y_ = INPUT(1), type x = x_[i_]; \
                 type y = y_[i_], expression)

#define EACH_XYZ(type, expression)                                            \
    EACH_ELEMENT(type, const type *x_ = INPUT(0); const type *y_ = INPUT(1);  \
                 const type *z_ = INPUT(2), type x = x_[i_]; type y = y_[i_]; \
                 type z = z_[i_], expression)

/* y where the pred x holds, and z elsewhere. */
#define EACH_CHOICE(type)                                                        \
    EACH_ELEMENT(type, const uint32_t *x_ = INPUT(0); const type *y_ = INPUT(1); \
                 const type *z_ = INPUT(2), type y = y_[i_]; type z = z_[i_], x_[i_] ? y : z)

/* For a FOLD micro-op: `total = expression` for each row, which is the `width` elements at
 * `row`. */
#define EACH_ROW(type, expression)                                  \
    do {                                                            \
        const bool whole_ = micro_op->code == SM_MICRO_FOLD_ALL;    \
        const int64_t rows_ = whole_ ? 1 : block->rows;             \
        const int64_t width = whole_ ? block->count : block->width; \
        const type *row = INPUT(0);                                 \
        type *totals_ = OUTPUT;                                     \
        for (int64_t r_ = 0; r_ < rows_; r_++, row += width) {      \
            type total = totals_[r_];                               \
            totals_[r_] = (expression);                             \
        }                                                           \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

ALWAYS_INLINE uint32_t bits_f32(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

ALWAYS_INLINE float from_bits_f32(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

ALWAYS_INLINE uint64_t bits_f64(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

ALWAYS_INLINE double from_bits_f64(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

#endif
