/* SORT and TOP_K, against qsort. */
#include "tests/support/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/structured/sort/sort_keys.h"

typedef struct {
    double x, y;
    int64_t tie_break, position;
} entry;

static int sign_of(double a, double b)
{
    return (a > b) - (a < b);
}

/* The tests' only NaN is positive. */
static int nan_last(double a, double b)
{
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : sign_of(a, b);
}

static int total_order(double a, double b)
{
    return a == b ? !!signbit(b) - !!signbit(a) : nan_last(a, b);
}

static int ascending(const entry *a, const entry *b)
{
    return nan_last(a->x, b->x);
}

static int descending(const entry *a, const entry *b)
{
    return nan_last(b->x, a->x);
}

static int total_ascending(const entry *a, const entry *b)
{
    return total_order(a->x, b->x);
}

static int total_descending(const entry *a, const entry *b)
{
    return total_order(b->x, a->x);
}

static int y_then_x_down(const entry *a, const entry *b)
{
    return a->y != b->y ? sign_of(a->y, b->y) : descending(a, b);
}

typedef struct {
    const char *instructions;
    int (*compare)(const entry *a, const entry *b);
    bool has_keys, takes_nan;
} comparator;

#define PAIRS \
    "a = @ parameter(0)\n b = @ parameter(1)\n i = s32[] parameter(2)\n j = s32[] parameter(3)\n"
#define CANONICAL(x)                                                                      \
    x "_odd = pred[] compare(" x ", " x "), direction=NE\n" x "_zero = pred[] compare(" x \
      ", zero), direction=EQ\n" x "_plain = @ select(" x "_zero, zero, " x ")\n" x        \
      "_key = @ select(" x "_odd, nan, " x "_plain)\n"

/* Those that take NaN are for reals only. */
static const comparator comparators[] = {
    {PAIRS "ROOT r = pred[] compare(a, b), direction=LT", ascending, true, false},
    {PAIRS "ROOT r = pred[] compare(b, a), direction=LT", descending, true, false},
    {PAIRS "ROOT r = pred[] compare(a, b), direction=GT, type=TOTALORDER", total_descending, true,
     true},
    {PAIRS "zero = @ constant(0)\n nan = @ constant(nan)\n" CANONICAL("a")
         CANONICAL("b") "ROOT r = pred[] compare(a_key, b_key), direction=LT, type=TOTALORDER",
     ascending, true, true},
    {PAIRS "less = pred[] compare(i, j), direction=LT\n same = pred[] compare(i, j), direction=EQ\n"
           "more = pred[] compare(a, b), direction=GT\n then = pred[] and(same, more)\n"
           "ROOT r = pred[] or(less, then)",
     y_then_x_down, true, false},
    {PAIRS "less = pred[] compare(i, j), direction=LT\n same = pred[] compare(i, j), direction=EQ\n"
           "more = pred[] compare(a, b), direction=GT\n"
           "ROOT r = pred[] select(same, more, less)",
     y_then_x_down, true, false},
    {PAIRS "ROOT r = pred[] compare(a, b), direction=GE", descending, true, false},
    {PAIRS "up = pred[] compare(j, i), direction=GE\n same = pred[] compare(i, j), direction=EQ\n"
           "less = pred[] compare(b, a), direction=GE\n bad = pred[] and(less, same)\n"
           "good = pred[] not(bad)\n ROOT r = pred[] and(good, up)",
     y_then_x_down, true, false},
    {PAIRS "less = pred[] compare(a, b), direction=LT\n odd = pred[] compare(b, b), direction=NE\n"
           "plain = pred[] compare(a, a), direction=EQ\n last = pred[] and(odd, plain)\n"
           "ROOT r = pred[] or(last, less)",
     ascending, true, true},
    {PAIRS "same = pred[] compare(i, j), direction=EQ\n gap = s32[] subtract(i, j)\n"
           "zero = s32[] constant(0)\n less = pred[] compare(gap, zero), direction=LT\n"
           "more = pred[] compare(a, b), direction=GT\n ROOT r = pred[] select(same, more, less)",
     y_then_x_down, false, false},
};

static int compare_stably(const void *a, const void *b, void *context)
{
    const entry *left = a, *right = b;
    int order = ((const comparator *)context)->compare(left, right);
    return order ? order : sign_of((double)left->tie_break, (double)right->tie_break);
}

static sm_shape add_operands(kernel_case *c, bool with_nan)
{
    static const sm_type types[] = {SM_F32, SM_BF16, SM_F64, SM_F16, SM_F8E5M2, SM_S32,
                                    SM_U32, SM_S64,  SM_U64, SM_S8,  SM_U4,     SM_PRED};
    c->budget = sm_min(c->budget, 100000);
    sm_shape x =
        kernel_draw_shape(c, types[kernel_draw(c, 0, with_nan ? 4 : SM_COUNT(types) - 1)], 1);
    int64_t reach = (int64_t)1 << kernel_draw(c, 1, sm_min(sm_type_bits(x.type) + 1, 29));
    int64_t base = kernel_draw(c, 0, 1) * (sm_type_bits(x.type) == 64 ? (int64_t)1 << 40 : 0);
    const sm_view *view =
        kernel_operand(c, &x, x.type == SM_U64 ? base : base - reach, base + reach);
    for (int64_t at = 0; sm_type_is_inexact(x.type) && at < sm_shape_bytes(&x);
         at += sm_type_size(x.type))
        if (!kernel_draw(c, 0, 30))
            sm_scalar_set_real(x.type, view->data + at,
                               with_nan && !kernel_draw(c, 0, 3) ? NAN : -0.0);
    return x;
}

/* For each element of x: the position along the line that its place is filled from. */
static int64_t *sources;

static int64_t *source_at(const kernel_case *c, const int64_t *index)
{
    return sources + sm_view_offset(c->whole, index) / sm_type_size(c->whole->type);
}

/* Sorts the part `span` of each line of c->box, and puts it at the line's start. */
static void sort_lines(kernel_case *c, int d, sm_span span, const comparator *by)
{
    int64_t length = sm_span_length(span), line[SM_MAX_RANK] = {0}, index[SM_MAX_RANK];
    entry *entries = SM_NEW(c->arena, entry, length);
    sources = SM_NEW(c->arena, int64_t, sm_box_elements(&c->whole->box));
    sm_box lines = c->box;
    lines.span[d] = (sm_span){0, 1};
    for (bool more = sm_box_first(&lines, line); more; more = sm_box_next(&lines, line)) {
        memcpy(index, line, sizeof index);
        for (index[d] = span.start; index[d] < span.stop; index[d]++) {
            double y = c->node.operand_count > 1 ? kernel_value(c, 1, index) : (double)index[d];
            entries[index[d] - span.start] =
                (entry){kernel_value(c, 0, index), y,
                        c->node.op == SM_OP_SORT ? index[d] : (int64_t)y, index[d]};
        }
        qsort_r(entries, (size_t)length, sizeof *entries, compare_stably, (void *)by);
        for (index[d] = 0; index[d] < length; index[d]++)
            *source_at(c, index) = entries[index[d]].position;
    }
}

static void sorted_element(kernel_case *c, const int64_t *index, char *const *elements)
{
    int64_t from[SM_MAX_RANK];
    int64_t d =
        c->node.op == SM_OP_SORT ? kernel_attr_at(c, SM_ATTR_DIMENSION, 0) : c->box.rank - 1;
    memcpy(from, index, sizeof from);
    from[d] -= c->box.span[d].start;
    from[d] = *source_at(c, from);
    kernel_copy(c, elements[0], 0, from);
    if (c->node.operand_count > 1)
        kernel_copy(c, elements[1], 1, from);
    else
        sm_scalar_set_integer(SM_S32, elements[1], from[d]);
}

static void sort(kernel_case *c)
{
    const comparator *by = &comparators[kernel_draw(c, 0, SM_COUNT(comparators) - 1)];
    c->budget = by->has_keys ? c->budget : sm_min(c->budget, 5000);
    sm_shape x = add_operands(c, by->takes_nan), y = x;
    y.type = SM_S32;
    kernel_operand(c, &y, -5, 5);
    kernel_function(c, by->instructions, x.type);
    int d = (int)kernel_draw(c, 0, x.rank - 1);
    kernel_number(c, SM_ATTR_DIMENSION, d);
    if (!kernel_build(c, SM_OP_SORT, NULL, 0))
        return;
    assert_int_equal(sm_sort_words(c->arena, &c->node) != NULL, by->has_keys);
    c->box.span[d] = c->whole->box.span[d];
    sort_lines(c, d, c->box.span[d], by);
    kernel_check(c, sorted_element);
}

static void top_k(kernel_case *c)
{
    sm_shape x = add_operands(c, kernel_draw(c, 0, 1));
    int d = x.rank - 1;
    sm_span held = kernel_draw_part(c, x.dim[d]);
    int64_t k = sm_min(sm_span_length(held), kernel_draw(c, 1, c->round % 5 ? 8 : 2000));
    bool largest = kernel_draw(c, 0, 1);
    kernel_number(c, SM_ATTR_K, k);
    kernel_number(c, SM_ATTR_LARGEST, largest);
    if (!kernel_build(c, SM_OP_TOP_K, NULL, 0))
        return;
    c->box.span[d] = (sm_span){3, 3 + k};
    if (kernel_draw(c, 0, 1)) {
        x.type = SM_S32;
        int32_t *reported = (int32_t *)kernel_operand(c, &x, 0, 0)->data;
        for (int64_t i = 0; i < sm_shape_elements(&x); i++)
            reported[i] = (int32_t)(i ^ 21);
    }
    sort_lines(c, d, held, &(comparator){.compare = largest ? total_descending : total_ascending});
    kernel_check(c, sorted_element);
}

int main(void)
{
    const struct CMUnitTest tests[] = {kernel_test(sort, 1000), kernel_test(top_k, 1000)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
