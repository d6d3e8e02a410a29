/* Lets a dot absorb the ops that make its weights from narrow codes, so that the weights are never
 * stored, and travel between devices as codes.
 *
 * QUANTISED_DOT (lhs, rhs, step operands...) has a DOT's attributes and its result. Operand number
 * CODES_OPERAND, which is 0 or 1, holds codes in place of the weights, and the other one holds the
 * activations. The codes and the step operands have the weights' rank, and they repeat along each
 * dimension in which their size is 1. A weight is made in three stages:
 *
 * 1. Its code is a field of CODE_BITS bits, 8 at most, in an element of the codes. FIELD_SHIFTS
 *    gives the lowest bit of the field for each index of the weights' FIELD_DIMS, in row-major
 * order.
 * 2. The code's value is (code XOR CODE_FLIP) + CODE_BIAS. If CODE_VALUES is present, the value is
 *    instead the f32 whose bits that list holds for the code.
 * 3. Step i applies STEP_OPS[i] in f32, and converts the result to STEP_TYPES[i] and back. That
 *    rounds for a real type, and wraps around for an integer type. The op is ADD, SUBTRACT,
 * MULTIPLY or DIVIDE, whose second operand is the next step operand, or it is CONVERT, which takes
 * none.
 *
 * The step operands are f32, bf16, f16, s8 or u8, and the products are summed in f32. At the
 * default precision, a step need not round to a type that is at least as precise as the
 * result's. */
#ifndef SM_PARTITION_PREPARE_QUANTISED_QUANTISED_H
#define SM_PARTITION_PREPARE_QUANTISED_QUANTISED_H

#include "ir/simplify.h"

enum {
    SM_MAX_CODE_BITS = 8,
    SM_MAX_FIELDS = 32, /* in an element of the codes */
    SM_MAX_DECODING_STEPS = 6
};

/* Turns each DOT of a simplified graph whose weights can be described so into a QUANTISED_DOT. */
void sm_absorb_dequantisation(sm_graph *graph, sm_evaluator evaluate);

#endif
