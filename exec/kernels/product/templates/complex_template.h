/* The vocabulary of micro_template.h for complex numbers of `component`s, one to a vector. */
#include <string.h>

typedef element vector;
enum { LANES = 1, REGISTER_ROWS = 2, REGISTER_VECTORS = 2 };

static inline vector splat(element x)
{
    return x;
}

/* Multiplies by the schoolbook formula, as XLA does. C's own product tries to recover
 * infinities. */
static inline vector multiply_add(vector a, vector b, vector c)
{
    component x[2], y[2];
    memcpy(x, &a, sizeof x);
    memcpy(y, &b, sizeof y);
    component parts[2] = {x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]};
    vector product;
    memcpy(&product, parts, sizeof product);
    return product + c;
}

static inline element total(vector v)
{
    return v;
}

static inline void transpose(vector *v)
{
    (void)v;
}
