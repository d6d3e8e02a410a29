/* Draws products with quantised weights, and 4-bit tensors that can be packed. */
#include "tests/support/quantised/spellings.h"
#include "tests/support/random/generator.h"

typedef struct {
    generator *g;
    int64_t depth;
} product_draft;

/* The activations are the last input, and their last dimension is the depth. */
static sm_value *make_input(void *context, const sm_shape *shape, int64_t low, int64_t high)
{
    product_draft *draft = context;
    draft->depth = shape->dim[shape->rank - 1];
    return fresh_input(draft->g, shape, low, high);
}

void step_quantised_dot(generator *g)
{
    product_draft draft = {g, 0};
    sm_value *product = emit_quantised_product(&g->emit, (uint64_t)draw(g, UINT16_MAX) << 32,
                                               most_elements(g), make_input, &draft);
    facts_of(g, product)->bound = (double)(LARGEST_QUANTISED_TERM * draft.depth);
    offer(g, product);
}

void step_four_bits(generator *g)
{
    sm_shape shape = draw_shape(g, one_in(g, 2) ? SM_S4 : SM_U4, 1 + (int)draw(g, 3));
    shape.dim[shape.rank - 1] *= 2;
    offer(g, fresh_input(g, &shape, -8, 7));
}
