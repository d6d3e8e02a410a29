/* Makes the weights of a QUANTISED_DOT from its codes, a part of a line at a time.
 *
 * Where the node allows it, the steps are folded into a scale and an offset for each group.
 * Otherwise they are applied one by one, and round as the program does. */
#ifndef SM_EXEC_KERNELS_PRODUCT_QUANTISED_DECODER_H
#define SM_EXEC_KERNELS_PRODUCT_QUANTISED_DECODER_H

#include "exec/kernels/product/quantised/layout.h"

enum {
    SM_LONGEST_PART = 4096, /* of a line */
    SM_PART_FLOATS = SM_LONGEST_PART + 2 * SM_CODE_PADDING
};

typedef struct {
    sm_op op;
    sm_type type;
    int operand; /* among the step operands; unused for a CONVERT */
} sm_decoding_step;

typedef struct {
    sm_weight_layout layout;
    sm_isa isa;
    const sm_code_kernels *kernels;
    int lanes;
    int side; /* the operand that holds the codes */
    sm_code_format format;
    float bias;            /* which is added to the value of each code that the kernels give */
    float least, greatest; /* of the codes' values */
    sm_decoding_step steps[SM_MAX_DECODING_STEPS];
    int step_count;
    bool may_fold;       /* as long as no step on integers wraps around */
    bool may_scale_sums; /* folded factors may be applied to sums of products with codes */
    sm_type final_type;  /* that the weights are rounded to after folded steps */
} sm_decoder;

/* Gives false if the depth is empty. */
bool sm_decoder_prepare(sm_arena *arena, const sm_call *call, sm_decoder *out);

/* A decoder with the data of one run. */
typedef struct {
    const sm_decoder *decoder;
    const char *codes;
    sm_step_operand operands[SM_MAX_DECODING_STEPS]; /* at offset 0, with the strides of groups */
    int operand_sizes[SM_MAX_DECODING_STEPS];
    bool folds;
} sm_decoding;

sm_decoding sm_decoding_start(const sm_decoder *decoder, const sm_call *call);

/* Whether the kernels for products can make the weights in registers. */
bool sm_decodes_in_registers(const sm_decoding *d);

/* Some adjacent weights of a line, at most SM_LONGEST_PART. */
typedef struct {
    const sm_weight_offsets *line;
    int64_t start;
    int count;
} sm_line_part;

/* The factors of a part, which are kept for as long as the next parts have the same ones. The three
 * arrays have room for the longest part that is asked for, and for 2 * SM_CODE_PADDING more. */
typedef struct {
    float *scales, *offsets, *spare;
    bool for_each_weight; /* the groups are to have the length 1 */
    sm_code_groups groups;
    sm_weight_offsets line;
    int64_t start;
    int count; /* 0 until there are any */
} sm_line_factors;

/* The codes and factors of a part, for a decoding that folds its steps. */
sm_line_of_codes sm_line_of(const sm_decoding *d, sm_line_part part, sm_line_factors *factors);

/* Gives the same part of `lines` lines, `stride` apart, the factors of its `groups` groups. It sets
 * only the arrays of `factors`, in which the lines follow one another. */
void sm_fold_lines(const sm_decoding *d, sm_line_part part, const sm_weight_offsets *stride,
                   int lines, int groups, const sm_line_factors *factors);

static inline sm_line_of_codes sm_codes_of(const sm_decoding *d, sm_line_part part)
{
    const sm_weight_layout *layout = &d->decoder->layout;
    return (sm_line_of_codes){.codes = d->codes + (part.line->at[SM_IN_CODES] + part.start) *
                                                      layout->element_size,
                              .shift = layout->shifts[part.line->at[SM_IN_FIELDS]]};
}

/* Writes a part's weights, and up to SM_CODE_PADDING other values behind them. Meanwhile it fetches
 * the codes that lie `ahead` bytes further on. */
void sm_decode_part(const sm_decoding *d, sm_line_part part, sm_line_factors *factors,
                    int64_t ahead, float *to);

#endif
