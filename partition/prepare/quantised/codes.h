/* Finds which bits of which tensor an element is computed from, and its value for each setting of
 * those bits. The values come from running the program's own ops, so it does not matter how the
 * program spells the unpacking. */
#ifndef SM_PARTITION_PREPARE_QUANTISED_CODES_H
#define SM_PARTITION_PREPARE_QUANTISED_CODES_H

#include "partition/prepare/quantised/digits.h"

typedef struct {
    sm_traced_element source;
    int shift, bits;
    float values[1 << SM_MAX_CODE_BITS]; /* by code; the rest are 0 */
} sm_code_field;

/* How far back to look for the codes. */
typedef struct {
    int choices;  /* concatenations and reorderings to pass on any one path */
    bool unpacks; /* if not, the first tensor of at most 8 bits holds the codes */
} sm_code_search;

/* Gives false unless the element depends on at most 8 adjacent bits of one element of one tensor.
 * `evaluate` may be NULL to find only the source and the digits that select fields. */
bool sm_find_code_field(sm_digit_tracer *tracer, const sm_traced_element *element,
                        sm_code_search search, sm_evaluator evaluate, sm_code_field *out);

#endif
