/* Works out how a dot's operand is made from codes, in the terms of quantised.h. */
#ifndef SM_PARTITION_PREPARE_QUANTISED_RECIPE_H
#define SM_PARTITION_PREPARE_QUANTISED_RECIPE_H

#include "partition/prepare/quantised/codes.h"

/* The operand of a step, such as a scale: an element of a smaller tensor, or an elementwise op on
 * several. */
typedef struct sm_step_term {
    sm_traced_element element;
    struct sm_step_term *operands[3]; /* of the op that makes the element, or all NULL */
} sm_step_term;

typedef struct {
    sm_op op;
    sm_traced_element result;
    sm_step_term *operand; /* NULL for a CONVERT */
} sm_recipe_step;

typedef struct {
    sm_traced_element weight;
    sm_digits digits;   /* of the weight, which are the dimensions of the QUANTISED_DOT's weights */
    sm_code_field code; /* of the first field */
    int64_t shifts[SM_MAX_FIELDS];
    int field_count;
    sm_recipe_step steps[SM_MAX_DECODING_STEPS];
    int step_count;
} sm_weight_recipe;

/* Gives false if the tensor is not made from codes in a way that a QUANTISED_DOT can describe. */
bool sm_find_weight_recipe(sm_arena *arena, sm_value *weights, sm_evaluator evaluate,
                           sm_weight_recipe *out);

/* Adds the digits that a term varies with to a set of digits. */
void sm_step_term_digits(sm_arena *arena, const sm_step_term *term, sm_digits *digits);

#endif
