/* Random products with quantised weights, spelt in the many ways that programs spell them. */
#ifndef SM_TESTS_SUPPORT_QUANTISED_SPELLINGS_H
#define SM_TESTS_SUPPORT_QUANTISED_SPELLINGS_H

#include "ir/emit.h"

/* Adds an input of whole numbers from `low` to `high`. Those of an integer type may wrap around. */
typedef sm_value *input_maker(void *context, const sm_shape *shape, int64_t low, int64_t high);

enum { LARGEST_QUANTISED_TERM = 3 * 7 * (255 + 15 + 1) + 3 * 15 };

/* Emits a dot with an f32 result, whose terms are whole numbers of at most LARGEST_QUANTISED_TERM.
 * The weights have about `most_weights` elements at most. */
sm_value *emit_quantised_product(const sm_emitter *e, uint64_t seed, int64_t most_weights,
                                 input_maker *make_input, void *context);

#endif
