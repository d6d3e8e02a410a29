/* Follows an index of a tensor back through the ops that only rearrange its elements.
 *
 * An index along a dimension is a number in a mixed radix, and a reshape regroups its digits.
 * Digits are split as finely as the reshapes on the way require, so that at the end every tensor
 * that was reached is indexed by some of one set of digits. */
#ifndef SM_PARTITION_PREPARE_QUANTISED_DIGITS_H
#define SM_PARTITION_PREPARE_QUANTISED_DIGITS_H

#include "partition/prepare/quantised/quantised.h"

/* A digit, or a number that has a major and a minor part. */
typedef struct sm_digit {
    int64_t size;
    struct sm_digit *major, *minor;
    /* A digit that chooses among operands or constants selects a field of the codes. It is not
     * followed as an unknown: each of its values is followed in turn. */
    bool selects_field;
    int64_t value;
} sm_digit;

/* An element of a tensor. */
typedef struct {
    sm_value *tensor;
    sm_digit *index[SM_MAX_RANK];
} sm_traced_element;

/* Digits that have no parts and more than one value, from major to minor. */
typedef SM_LIST(sm_digit *) sm_digits;

typedef struct {
    sm_arena *arena;
    int changes; /* how often a digit was split, or found to select a field */
} sm_digit_tracer;

sm_digit *sm_digit_create(sm_digit_tracer *tracer, int64_t size);

/* Appends the digits of a number, or those of all dimensions of an element. */
void sm_digits_append(sm_arena *arena, sm_digits *digits, sm_digit *number);
sm_digits sm_digits_of(sm_arena *arena, const sm_traced_element *element);

int sm_digits_find(const sm_digits *digits, const sm_digit *digit); /* or -1 */
int64_t sm_digits_size(const sm_digits *digits);
bool sm_same_element(sm_arena *arena, const sm_traced_element *a, const sm_traced_element *b);

/* Makes the digits of a number select fields, and gives its present value. */
int64_t sm_digit_enumerate(sm_digit_tracer *tracer, sm_digit *number);

/* The op that makes a tensor, or SM_OP_COUNT if there is none or it must stay where it is. */
sm_op sm_absorbable_op(const sm_value *tensor);

/* The same element of an operand of an elementwise op. */
sm_traced_element sm_operand_element(const sm_traced_element *element, int operand);

/* Moves the element to the operand of a reshape, transpose or broadcast, if it can. */
bool sm_trace_view(sm_digit_tracer *tracer, sm_traced_element *element);

/* Does the same for a concatenation of a few equal parts, and for a gather that reorders a short
 * dimension. The digits that choose the part then select fields. */
bool sm_trace_choice(sm_digit_tracer *tracer, sm_traced_element *element);

#endif
