/* A matrix unit that keeps a register block of 24 vectors in registers. The file that includes this
 * one first defines:
 *
 *   UNIT, LEFT_TYPE, RIGHT_TYPE  the sm_unit_maker to define, and its types
 *   GROUP, GAIN, PACK            as in sm_unit; GROUP is the bytes that one instruction sums over
 *   ROWS, LEFT_GROUP             8 and GROUP; or 6 and SM_LINE_BYTES, with rows that lie `apart`
 *   element, vector, LANES       of sums. LANES need not be a constant
 *   zero(), load(p), store(p, v), plus(a, b)
 *   MULTIPLY_ADD(sums, left, row, right, v)
 *                                `sums` plus one group's terms, for constant `row` and vector `v`
 *   upper_row(a, b), lower_row(a, b)
 *                                if an instruction makes squares of 2 x 2 sums: these sort a pair
 *                                of vectors into its two rows
 *
 * SVE's vectors cannot be in arrays, so the sums are named by macros. */
#include "exec/kernels/product/unit.h"

enum { VECTORS = 24 / ROWS, TAKES_ROWS = LEFT_GROUP == SM_LINE_BYTES };

/* Pairs of rows, in an order that keeps few operands in registers; and all sums in memory's
 * order. */
#if ROWS == 8
#define EACH_PAIR_OF(X, v) X(0, 1, v) X(2, 3, v) X(4, 5, v) X(6, 7, v)
#define EACH_PAIR(X) EACH_PAIR_OF(X, 0) EACH_PAIR_OF(X, 1) EACH_PAIR_OF(X, 2)
#define EACH_OF(X, row) X(row, 0) X(row, 1) X(row, 2)
#define EACH_SUM(X) \
    EACH_OF_TWO(X, 0, 1) EACH_OF_TWO(X, 2, 3) EACH_OF_TWO(X, 4, 5) EACH_OF_TWO(X, 6, 7)
#else
#define EACH_PAIR_OF(X, a, b) X(a, b, 0) X(a, b, 1) X(a, b, 2) X(a, b, 3)
#define EACH_PAIR(X) EACH_PAIR_OF(X, 0, 1) EACH_PAIR_OF(X, 2, 3) EACH_PAIR_OF(X, 4, 5)
#define EACH_OF(X, row) X(row, 0) X(row, 1) X(row, 2) X(row, 3)
#define EACH_SUM(X) EACH_OF_TWO(X, 0, 1) EACH_OF_TWO(X, 2, 3) EACH_OF_TWO(X, 4, 5)
#endif
#define EACH_OF_TWO(X, a, b) EACH_OF(X, a) EACH_OF(X, b)

#define SUM(row, v) sum_##row##_##v
#define START(row, v) vector SUM(row, v) = zero();
#define PLACE(row, v) (((v) == 0 ? to = row_at(sums, (row)*pitch) : to) + (v)*LANES)
#define ADD_EARLIER(row, v) SUM(row, v) = plus(SUM(row, v), load(PLACE(row, v)));
#define STORE(row, v) store(PLACE(row, v), SUM(row, v));

/* The barrier keeps gcc from loading all operands early, for which there are no registers. */
#define ADD_TERMS(a, b, v)                                  \
    SUM(a, v) = MULTIPLY_ADD(SUM(a, v), left, a, right, v); \
    SUM(b, v) = MULTIPLY_ADD(SUM(b, v), left, b, right, v); \
    if (GROUP == 2 * sizeof(element) && (b) == ROWS - 1)    \
        __asm__ volatile("");

#define SORT_ROWS(a, b, v)                              \
    {                                                   \
        vector upper = upper_row(SUM(a, v), SUM(b, v)); \
        SUM(b, v) = lower_row(SUM(a, v), SUM(b, v));    \
        SUM(a, v) = upper;                              \
    }

/* Hides from gcc where an address came from. It would otherwise give each vector an address of its
 * own, and pair no loads. */
static inline element *row_at(element *sums, int64_t offset)
{
    sums += offset;
    __asm__("" : "+r"(sums));
    return sums;
}

static void multiply_register_block(sm_unit_block *register_block)
{
    element *sums = (element *)register_block->sums;
    int64_t pitch = register_block->pitch / (int64_t)sizeof(element);
    EACH_SUM(START)
    const char *right = register_block->right;
    const bool in_place = TAKES_ROWS && register_block->left_pitch;
    const int64_t apart __attribute__((unused)) =
        in_place ? register_block->left_pitch : LEFT_GROUP;
    for (int64_t done = 0; done < register_block->bytes; done += SM_LINE_BYTES) {
        sm_fetch_some(&register_block->fetches, VECTORS * LANES * (int64_t)sizeof(element));
        const char *left = register_block->left + done * (in_place ? 1 : ROWS);
        const char *end =
            right + sm_min(register_block->bytes - done, SM_LINE_BYTES) * VECTORS * LANES;
        do {
            EACH_PAIR(ADD_TERMS)
            left += TAKES_ROWS ? GROUP : ROWS * GROUP;
            right += VECTORS * LANES * GROUP;
        } while (right != end);
    }

    element *to;
#ifdef upper_row
    EACH_PAIR(SORT_ROWS)
#endif
    if (register_block->add) {
        EACH_SUM(ADD_EARLIER)
    }
    EACH_SUM(STORE)
}

sm_unit UNIT(void)
{
    return (sm_unit){.type = {LEFT_TYPE, RIGHT_TYPE},
                     .lines = {ROWS, (int)(VECTORS * LANES)},
                     .group = {LEFT_GROUP, GROUP},
                     .gain = GAIN,
                     .takes_rows = TAKES_ROWS,
                     .pack = PACK,
                     .multiply = multiply_register_block};
}
