/* Steps with masked products: groups of rows, one-hot matrices and attention. */
#include <string.h>

#include "tests/support/graphs/einsum.h"
#include "tests/support/random/generator.h"

/* The letters that have a size, in a random order. */
static const char *shuffled_letters(generator *g, const einsum *e, const char *letters)
{
    char kept[SM_MAX_RANK], *out = SM_NEW(g->arena, char, strlen(letters) + 1);
    int count = 0;
    for (; *letters; letters++)
        if (e->size[(int)*letters])
            kept[count++] = *letters;
    int64_t order[SM_MAX_RANK];
    draw_order(g, count, order);
    for (int i = 0; i < count; i++)
        out[i] = kept[order[i]];
    return out;
}

static lettered input(generator *g, const einsum *e, sm_type type, const char *letters, int64_t low,
                      int64_t high)
{
    letters = shuffled_letters(g, e, letters);
    const sm_shape shape = einsum_shape(e, type, letters);
    return (lettered){fresh_input(g, &shape, low, high), letters};
}

/* Letters of size 0 are left out of all tensors. */
static int64_t optional_size(generator *g)
{
    return one_in(g, 2) ? draw_between(g, 1, 3) : 0;
}

static void offer_bounded(generator *g, lettered x, double bound)
{
    facts_of(g, x.value)->bound = sm_type_is_inexact(x.value->shape.type) ? bound : 0;
    offer(g, x.value);
}

static lettered repeated_in_groups(generator *g, const einsum *e, lettered mask, lettered x)
{
    const char *letters = shuffled_letters(g, e, sm_format(g->arena, "g%s", x.letters));
    return einsum_where(e, mask, einsum_spread(e, x, letters), 0);
}

void step_grouped_dot(generator *g)
{
    const sm_type type = draw_type(g, SM_ON_INTEGER | SM_ON_REAL);
    const int64_t form = draw(g, 3);
    einsum e = {.emit = g->emit};
    e.size['b'] = optional_size(g);
    e.size['o'] = optional_size(g);
    for (const char *letter = "gkn"; *letter; letter++)
        e.size[(int)*letter] = draw_between(g, 1, 4);
    e.size['m'] = draw_between(g, 2, 9);
    static const char *const outer[] = {"g", "bg", "og", "bog"};
    lettered sizes = input(g, &e, SM_S32, outer[draw(g, 4)], 0, 2 * e.size['m'] / e.size['g']);
    if (one_in(g, 4))
        sizes = einsum_with(&e, SM_OP_REMAINDER, einsum_iota(&e, "g"), 3);
    const lettered mask = einsum_group_mask(&e, sizes, 'g', "m");
    lettered sides[2];
    sides[0] = repeated_in_groups(g, &e, mask, input(g, &e, type, "bomk", -SMALL, SMALL));
    sides[1] = input(g, &e, type, form ? "bomn" : "bgkn", -SMALL, SMALL);
    if (form == 2)
        sides[1] = repeated_in_groups(g, &e, mask, sides[1]);
    const int left = one_in(g, 2);
    offer_bounded(g, einsum_dot(&e, sides[left], sides[!left], form ? "om" : "gk"),
                  SMALL * SMALL * 27);
}

void step_one_hot(generator *g)
{
    const sm_type type = draw_type(g, SM_ON_NUMBER);
    einsum e = {.emit = g->emit};
    e.size['b'] = optional_size(g);
    e.size['o'] = optional_size(g);
    e.size['d'] = optional_size(g);
    e.size['s'] = draw_between(g, 1, 9);
    e.size['v'] = draw_between(g, 31, 40);
    const lettered indices = input(g, &e, SM_S32, one_in(g, 4) ? "s" : "bos", -2, e.size['v'] + 1);
    const lettered equal = einsum_compare(&e, SM_EQ, indices, einsum_iota(&e, "v"));
    static const char *const others[] = {"bvd", "vd", "bosd", "sd"};
    const int64_t form = draw(g, 4);
    lettered sides[2];
    sides[0] = einsum_convert(&e, einsum_spread(&e, equal, shuffled_letters(g, &e, "bosv")), type);
    sides[1] = input(g, &e, type, others[form], -SMALL, SMALL);
    const int left = one_in(g, 2);
    offer_bounded(g, einsum_dot(&e, sides[left], sides[!left], "osv"), 2 * SMALL * 27);
}

/* Which keys each query sees: the earlier ones, a window, those before a length, or any. */
static lettered draw_visibility(generator *g, const einsum *e)
{
    const lettered query =
        einsum_with(e, SM_OP_ADD, einsum_iota(e, "q"), (double)draw_between(g, -2, 4));
    const lettered key = einsum_iota(e, "k");
    const lettered causal = einsum_compare(e, one_in(g, 4) ? SM_LE : SM_GE, query, key);
    switch (draw(g, 5)) {
    case 1: {
        const lettered distance = einsum_binary(e, SM_OP_SUBTRACT, query, key);
        const lettered near = einsum_compare(e, SM_LT, distance, einsum_number(e, SM_S32, 4));
        return einsum_binary(e, SM_OP_AND, causal, near);
    }
    case 2:
        return einsum_binary(e, SM_OP_AND, causal,
                             einsum_compare(e, SM_LT, key, input(g, e, SM_S32, "b", 0, 12)));
    case 3:
        return einsum_binary(e, SM_OP_AND, causal, input(g, e, SM_PRED, "bqk", 0, 1));
    case 4:
        return einsum_compare(e, SM_LT, key, input(g, e, SM_S32, "q", 0, 6));
    default:
        return causal;
    }
}

/* Weights of 0, 1 or 2 for the scores nearest the largest. They stand in for a softmax, and keep
 * all sums exact. */
static lettered draw_weights(generator *g, einsum *e, lettered scores, lettered visible)
{
    if (one_in(g, 3))
        scores = einsum_binary(e, SM_OP_ADD, scores, input(g, e, SM_F32, "hqk", -1, 1));
    if (one_in(g, 2))
        scores = einsum_where(e, visible, scores, -1000);
    else
        scores = einsum_binary(
            e, SM_OP_ADD, scores,
            einsum_with(e, SM_OP_MULTIPLY,
                        einsum_convert(e, einsum_unary(e, SM_OP_NOT, visible), SM_F32), -1000));
    scores = einsum_spread(e, scores, shuffled_letters(g, e, scores.letters));
    const bool has_sinks = scores.letters[strlen(scores.letters) - 1] == 'k' && one_in(g, 2);
    if (has_sinks)
        scores = einsum_append_column(e, scores, input(g, e, SM_F32, "h", -1, 1));
    const lettered least = einsum_with(e, SM_OP_SUBTRACT, einsum_reduce(e, scores, "k", SM_MAX), 2);
    scores = einsum_with(e, SM_OP_MAXIMUM, einsum_binary(e, SM_OP_SUBTRACT, scores, least), 0);
    return has_sinks ? einsum_drop_column(e, scores) : scores;
}

enum { BOUND = 1 << 17 }; /* on the results of attention */

static einsum draw_attention_sizes(generator *g)
{
    einsum e = {.emit = g->emit};
    for (const char *letter = "bhg"; *letter; letter++)
        e.size[(int)*letter] = optional_size(g);
    e.size['q'] = draw_between(g, 2, 12);
    e.size['k'] = draw_between(g, 2, 16);
    e.size['d'] = draw_between(g, 1, 2);
    return e;
}

/* Attention with grouped queries, and the products of its gradient. */
void step_attention(generator *g)
{
    einsum e = draw_attention_sizes(g);
    const lettered q = input(g, &e, SM_F32, "bhgqd", -1, 1),
                   k = input(g, &e, SM_F32, "bhkd", -1, 1);
    const lettered v = input(g, &e, SM_F32, "bhkd", -1, 1), visible = draw_visibility(g, &e);
    const lettered scores = one_in(g, 2) ? einsum_dot(&e, k, q, "d") : einsum_dot(&e, q, k, "d");
    const lettered weights = draw_weights(g, &e, scores, visible);
    const lettered mixed = einsum_dot(&e, v, weights, "k");
    offer_bounded(g, mixed, BOUND);
    if (one_in(g, 8))
        offer_bounded(g, einsum_reduce(&e, weights, one_in(g, 2) ? "bg" : "q", SM_SUM), BOUND);
    if (one_in(g, 3))
        return;
    const lettered back =
        one_in(g, 2) ? einsum_unary(&e, SM_OP_SIGN, mixed) : input(g, &e, SM_F32, "bhgqd", -1, 1);
    const lettered terms = einsum_binary(&e, SM_OP_MULTIPLY, weights, einsum_dot(&e, back, v, "d"));
    const lettered total = einsum_reduce(&e, terms, "k", SM_SUM);
    const lettered slope =
        einsum_binary(&e, SM_OP_SUBTRACT, terms, einsum_binary(&e, SM_OP_MULTIPLY, weights, total));
    offer_bounded(g, einsum_dot(&e, slope, k, "k"), BOUND);
    offer_bounded(g, einsum_dot(&e, slope, q, "gq"), BOUND);
    offer_bounded(g, einsum_dot(&e, back, weights, "gq"), BOUND);
}

/* Layers of attention whose weights are stacked, and a second scan that reads them. */
void step_scanned_attention(generator *g)
{
    einsum e = draw_attention_sizes(g);
    e.size['l'] = draw_between(g, 1, 3);
    lettered x = input(g, &e, SM_F32, "bhgqd", -1, 1);
    const lettered k = input(g, &e, SM_F32, "bhkd", -1, 1);
    const char *letters = sm_format(g->arena, "l%s", shuffled_letters(g, &e, "bhgqk"));
    lettered stack = einsum_spread(&e, einsum_number(&e, SM_F32, 1), letters);
    const lettered last = einsum_number(&e, SM_S32, (double)(e.size['l'] - 1 + one_in(g, 8)));
    for (int pass = 0; pass < 2; pass++) {
        einsum_scan scan = einsum_begin_scan(&e, &x, &stack);
        const lettered layer =
            one_in(g, 2) ? einsum_binary(&e, SM_OP_SUBTRACT, last, scan.trip) : scan.trip;
        lettered weights;
        if (pass == 0) {
            const lettered scores = einsum_dot(&e, x, k, "d");
            weights = draw_weights(g, &e, scores, draw_visibility(g, &e));
            stack = einsum_set_row(&e, stack, layer, weights);
        } else {
            weights = einsum_row(&e, stack, layer);
        }
        x = einsum_binary(&e, SM_OP_ADD, x, einsum_dot(&e, weights, k, "k"));
        x = pass ? x : einsum_unary(&e, SM_OP_SIGN, x);
        einsum_end_scan(&e, &scan, &x, &stack);
    }
    offer_bounded(g, x, BOUND);
}

/* Unrolled layers, and then a pass that needs each layer's inner values in reverse. */
void step_layers_and_back(generator *g)
{
    enum { MOST_LAYERS = 8 };
    einsum e = {.emit = g->emit};
    for (const char *letter = "bmh"; *letter; letter++)
        e.size[(int)*letter] = draw_between(g, 2, *letter == 'h' ? 20 : 4);
    lettered x = input(g, &e, SM_S32, "bm", -9, 9), inner[MOST_LAYERS];
    const lettered w = input(g, &e, SM_S32, "mh", -9, 9);
    const int layers = (int)draw_between(g, 2, MOST_LAYERS);
    for (int i = 0; i < layers; i++) {
        inner[i] = einsum_with(&e, SM_OP_MAXIMUM, einsum_dot(&e, x, w, "m"), i);
        if (one_in(g, 3))
            inner[i] = einsum_binary(&e, SM_OP_SUBTRACT, inner[i],
                                     einsum_reduce(&e, inner[i], "h", SM_MAX));
        x = einsum_binary(&e, SM_OP_ADD, x, einsum_dot(&e, inner[i], w, "h"));
    }
    for (int i = layers - 1; i >= 0; i--)
        x = einsum_dot(&e, einsum_binary(&e, SM_OP_XOR, inner[i], einsum_dot(&e, x, w, "m")), w,
                       "h");
    offer_bounded(g, x, 0);
}
