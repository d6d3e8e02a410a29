/* The kernels for quantised weights, which are built for each instruction set. They work on lines:
 * one field of each of some adjacent elements of the codes. partition/prepare/quantised/quantised.h
 * describes codes and steps. */
#ifndef SM_EXEC_KERNELS_PRODUCT_QUANTISED_CODE_KERNELS_H
#define SM_EXEC_KERNELS_PRODUCT_QUANTISED_CODE_KERNELS_H

#include <stdint.h>

#include "base/type.h"
#include "ir/ops.h"

enum {
    SM_CODE_LINES = 4,    /* that a product's kernel reads at once */
    SM_CODE_PADDING = 32, /* two vectors on any processor */
    SM_DOT_STEP = 16,     /* codes of a line that dot products take at a time */
    SM_DOT_FACTORS = 256,
    SM_DOT_FACTOR_PITCH = SM_DOT_FACTORS + 3 * SM_DOT_STEP
};

/* How a kernel gets the values of a line's codes. Products read all kinds but the last.
 */
typedef enum {
    SM_DECODED_WEIGHTS, /* the line holds f32 weights, and has no factors */
    SM_SIGNED_BYTES,
    SM_BYTE_FIELDS,
    SM_WORD_FIELDS,
    SM_NIBBLE_PAIRS,         /* both halves of each byte, as two lines with the same factors */
    SM_FLIPPED_NIBBLE_PAIRS, /* the same for codes whose highest bit is flipped */
    SM_NIBBLE_TABLE,         /* fields of bytes, with a table of at most 16 values */
    SM_BYTE_FLOATS,          /* a sign, an exponent and a mantissa */
    SM_ANY_CODES
} sm_code_reading;

typedef struct {
    sm_code_reading reading;
    int element_size;
    int32_t mask, flip;  /* an integer code has the value (field AND mask) XOR flip */
    const float *values; /* by code, for at least 16; NULL for integer codes */
    /* SM_BYTE_FLOATS: a code's magnitude, shifted and added to `base`, is an f32 unless it is less
     * than `first_normal` or more than `last_finite`. */
    int32_t shift, base, first_normal, last_finite;
} sm_code_format;

/* A weight is its code's value times a scale, plus an offset. The weights of a line share these
 * factors in groups. */
typedef struct {
    const char *codes;
    int shift; /* of the field */
    const float *scales, *offsets;
} sm_line_of_codes;

/* The lengths of the first group and of the others. They are multiples of the lanes in a vector, or
 * both 1, and then the factors are padded to SM_CODE_PADDING. */
typedef struct {
    int first, others;
} sm_code_groups;

/* Every `stride`-th element of a step's operand. */
typedef struct {
    sm_type type;
    const char *data;
    int64_t stride;
} sm_step_operand;

/* Dot products of rows of activations with some evenly spaced lines in each of several streams. */
typedef struct {
    sm_line_of_codes streams[SM_CODE_LINES]; /* the codes of their first lines */
    int lines;                               /* 1 for SM_DECODED_WEIGHTS */
    int64_t line_bytes;                      /* from one line to the next */
    int count;                               /* of codes in a line: a multiple of SM_DOT_STEP */
    int64_t ahead; /* bytes from each line to the codes that are worth fetching */
    /* The scales and then the offsets of each stream, SM_DOT_FACTOR_PITCH apart. Each line has
     * `groups` of them, and a group has 2 ^ group_shift codes: SM_DOT_STEP at least. */
    const float *factors;
    int groups, group_shift;
    /* The rows are `pitch` apart, and are padded to a multiple of 4. For pairs of nibbles, the
     * activations of the high halves follow those of the low halves in each row. */
    const float *activations;
    int64_t pitch;
    int rows, padded_rows;
    /* Unless NULL, there is one row, and these are its sums over each group. The factors are then
     * applied to sums and not to weights. A pair's activations l and h must have been replaced by
     * l - h / 16 and h / 16, which go with the low half and with the whole byte. */
    const float *group_sums;
    bool rounds; /* the weights to bf16, which needs a single row and no `group_sums` */
    float *sums[SM_CODE_LINES]; /* by stream, line and padded row. They are added to */
} sm_code_dots;

/* Adds multiples of lines to rows of sums. All lines have the first one's factors, in groups of
 * 1. */
typedef struct {
    sm_line_of_codes lines[SM_CODE_LINES];
    int count;
    int64_t ahead;
    bool rounds;              /* the weights to bf16 */
    const float *activations; /* SM_CODE_LINES for each row */
    int rows;
    float *sums; /* the rows are `pitch` apart, and are padded to SM_CODE_PADDING */
    int64_t pitch;
} sm_code_sweep;

/* Every f32 array that a kernel writes has room for SM_CODE_PADDING elements more. The bits of a
 * sum do not depend on which other lines and rows are multiplied with it. */
typedef struct {
    /* Converts an operand to f32, and multiplies it by `factor` in `multiples` unless that is
     * NULL. */
    void (*widen)(float *to, float *multiples, float factor, const sm_step_operand *from,
                  int count);
    /* Sets each x to `x op operand`, with an operand for each group. */
    void (*apply)(float *xs, sm_op op, const float *operands, sm_code_groups groups, int count);
    /* Converts to bf16 or to an integer type of at most 16 bits, and back. */
    void (*round)(float *xs, sm_type type, int count);
    void (*decode)(float *to, const sm_code_format *format, const sm_line_of_codes *line,
                   sm_code_groups groups, int count);
    void (*dots)(const sm_code_format *format, sm_code_reading reading, const sm_code_dots *dots);
    void (*sweep)(const sm_code_format *format, sm_code_reading reading,
                  const sm_code_sweep *sweep);
} sm_code_kernels;

extern const sm_code_kernels sm_code_kernels_portable, sm_code_kernels_neon;
extern const sm_code_kernels sm_code_kernels_avx2, sm_code_kernels_avx512;

#endif
