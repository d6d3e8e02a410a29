/* A table of reducers. */
#include "tests/support/reducers.h"

#include <math.h>

#include "base/scalar.h"

#define ONE_PAIR "a = @ parameter(0)\n b = @ parameter(1)\n"
#define TWO_PAIRS \
    "a = @ parameter(0)\n i = u32[] parameter(1)\n b = @ parameter(2)\n j = u32[] parameter(3)\n"
#define ARG_BEST(direction)                                                                     \
    TWO_PAIRS "better = pred[] compare(a, b), direction=" direction "\n"                        \
              "odd = pred[] compare(a, a), direction=NE\n wins = pred[] or(better, odd)\n"      \
              "equal = pred[] compare(a, b), direction=EQ\n earlier = pred[] compare(i, j), "   \
              "direction=LT\n"                                                                  \
              "tie = pred[] and(equal, earlier)\n stays = pred[] or(wins, tie)\n"               \
              "v = @ select(wins, a, b)\n k = u32[] select(stays, i, j)\n ROOT r = (@, u32[]) " \
              "tuple(v, k)"

static void add(double *totals, const double *terms)
{
    *totals += *terms;
}

static void maximum(double *totals, const double *terms)
{
    *totals = fmax(*totals, *terms);
}

static void minimum(double *totals, const double *terms)
{
    *totals = fmin(*totals, *terms);
}

static void last_not_zero(double *totals, const double *terms)
{
    *totals = *terms != 0 ? *terms : *totals;
}

static void replace(double *totals, const double *terms)
{
    *totals = *terms;
}

/* Composes the maps x -> a x + i. */
static void compose(double *totals, const double *terms)
{
    totals[0] = (uint32_t)totals[0] * (uint32_t)terms[0];
    totals[1] = (uint32_t)totals[1] * (uint32_t)terms[0] + (uint32_t)terms[1];
}

static void keep_best(double *totals, const double *terms, bool better)
{
    if (better || isnan(totals[0]))
        return;
    totals[1] = totals[0] == terms[0] ? fmin(totals[1], terms[1]) : terms[1];
    totals[0] = terms[0];
}

static void argmax(double *totals, const double *terms)
{
    keep_best(totals, terms, *totals > *terms);
}

static void argmin(double *totals, const double *terms)
{
    keep_best(totals, terms, *totals < *terms);
}

static const reducer reducers[] = {
    {ONE_PAIR "ROOT r = @ add(a, b)", add, 1, {SM_F32, SM_BF16, SM_S32, SM_F64}},
    {ONE_PAIR "ROOT r = @ maximum(a, b)", maximum, 1, {SM_F32, SM_F16, SM_S8, SM_PRED}},
    {ONE_PAIR "ROOT r = @ minimum(a, b)", minimum, 1, {SM_F32, SM_BF16, SM_U32, SM_S16}},
    {ONE_PAIR "zero = @ constant(0)\n skip = pred[] compare(b, zero), direction=EQ\n"
              "ROOT r = @ select(skip, a, b)",
     last_not_zero,
     1,
     {SM_F32, SM_S4, SM_U16, SM_F8E5M2}},
    {"a = @ parameter(0)\n ROOT b = @ parameter(1)", replace, 1, {SM_F32, SM_U8, SM_S64, SM_BF16}},
    {TWO_PAIRS "v = @ multiply(a, b)\n scaled = @ multiply(i, b)\n k = @ add(scaled, j)\n"
               "ROOT r = (@, @) tuple(v, k)",
     compose,
     2,
     {SM_U32, SM_U32, SM_U32, SM_U32}},
    {ARG_BEST("GT"), argmax, 2, {SM_F32, SM_BF16, SM_S32, SM_PRED}},
    {ARG_BEST("LT"), argmin, 2, {SM_F32, SM_F64, SM_U8, SM_S64}},
};

sm_type reducer_draw(kernel_case *c, int count)
{
    const reducer *r;
    do
        r = &reducers[kernel_draw(c, 0, SM_COUNT(reducers) - 1)];
    while (r->count > count);
    sm_type type = r->types[kernel_draw(c, 0, SM_COUNT(r->types) - 1)];
    kernel_function(c, r->instructions, type);
    c->context = r;
    return type;
}

/* A few NaNs and negative zeros. */
static void sprinkle(kernel_case *c, const sm_view *x)
{
    int64_t count = sm_box_elements(&x->box);
    for (int64_t i = kernel_draw(c, -4, 4); count && i > 0; i--)
        sm_scalar_set_real(x->type, x->data + kernel_draw(c, 0, count - 1) * sm_type_size(x->type),
                           i % 2 ? -0.0 : NAN);
}

void reducer_add_operands(kernel_case *c, sm_shape shape)
{
    const reducer *r = c->context;
    if (r->count == 1) {
        kernel_operand(c, &shape, -3, 3);
        return;
    }
    int64_t reach = kernel_draw(c, 0, 1) ? 2 : 1000;
    const sm_view *x = kernel_operand(c, &shape, -reach, kernel_draw(c, 0, 1) * reach);
    if (sm_type_is_inexact(shape.type))
        sprinkle(c, x);
    for (int64_t i = 0; r->fold == compose && i < sm_shape_elements(&shape); i++)
        ((uint32_t *)x->data)[i] |= 1; /* so that long products do not vanish */
    shape.type = SM_U32;
    kernel_operand(c, &shape, 0, 1000);
}

void reducer_read(kernel_case *c, double *totals, int first, const int64_t *index)
{
    for (int i = 0; i < ((const reducer *)c->context)->count; i++)
        totals[i] = kernel_value(c, first + i, index);
}

void reducer_fold(kernel_case *c, double *totals, int first, const int64_t *index)
{
    double terms[2] = {0};
    reducer_read(c, terms, first, index);
    ((const reducer *)c->context)->fold(totals, terms);
}

void reducer_store(const kernel_case *c, const double *totals, char *const *elements)
{
    for (int i = 0; i < ((const reducer *)c->context)->count; i++)
        sm_scalar_set_real(c->whole[i].type, elements[i], totals[i]);
}
