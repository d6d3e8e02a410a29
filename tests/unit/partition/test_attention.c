/* Attention runs in blocks: it stores no scores, skips hidden columns, and means what it did. */
#include <fenv.h>
#include <float.h>
#include <math.h>

#include "partition/cost/load.h"
#include "tests/support/fixture.h"
#include "tests/support/graphs/whole.h"
#include "tests/support/plans.h"

#define TO_LOCAL "custom_call_target=\"SPMDFullToShardShape\", sharding={manual}\n"
#define TO_GLOBAL "custom_call_target=\"SPMDShardToFullShape\", sharding={devices=[2,1,1]<=[2]}\n"
#define BY_HEAD "lhs_batch_dims={0}, rhs_batch_dims={0}, "

enum { SIDE = 8 };

typedef enum {
    NO_MASK,
    SELECTED,
    CONSTANT,
    ADDED,
    ADDED_INFINITY,
    WINDOW,
    PADDED,
    GIVEN,
    MASKS
} mask_form;

typedef struct {
    mask_form mask;
    sm_type type;
    bool capped, biased, dropped, has_sinks;
} form;

typedef struct {
    whole_program *p;
    form form;
    lettered q, k, v, lengths;
} attention;

/* Batches, heads, queries for each head of keys, queries, keys and features. */
static attention start(void **state, form f, const int64_t *sizes)
{
    attention a = {.p = whole_create(*state), .form = f};
    for (int i = 0; i < 6; i++)
        a.p->e.size[(int)"bhgqkd"[i]] = sizes[i];
    a.q = whole_input(a.p, f.type, "bqhgd", -1, 1);
    a.k = whole_input(a.p, f.type, "bkhd", -1, 1);
    a.v = whole_input(a.p, f.type, "bkhd", -1, 1);
    a.lengths = whole_input(a.p, SM_S32, "b", 1, (double)sizes[4]);
    return a;
}

static lettered visibility(const attention *a)
{
    const einsum *e = &a->p->e;
    const lettered query = einsum_iota(e, "q"), key = einsum_iota(e, "k");
    const lettered causal = einsum_compare(e, SM_GE, query, key);
    if (a->form.mask == WINDOW)
        return einsum_binary(
            e, SM_OP_AND, causal,
            einsum_compare(e, SM_LT, einsum_with(e, SM_OP_SUBTRACT, query, 11), key));
    if (a->form.mask == PADDED)
        return einsum_compare(e, SM_LT, key, a->lengths);
    if (a->form.mask != GIVEN && a->form.mask != CONSTANT)
        return causal;
    lettered given = whole_input(a->p, SM_PRED, "qk", 0, 0);
    for (int64_t i = 0; i < e->size['q'] * e->size['k']; i++)
        ((bool *)whole_elements(a->p, given))[i] = i % e->size['k'] <= i / e->size['k'];
    if (a->form.mask == CONSTANT)
        given.value = sm_emit_constant(&e->emit, &given.value->shape, whole_elements(a->p, given));
    return given;
}

static lettered masked(const attention *a, lettered scores)
{
    const einsum *e = &a->p->e;
    if (a->form.mask == NO_MASK)
        return scores;
    if (a->form.mask != ADDED && a->form.mask != ADDED_INFINITY && a->form.mask != PADDED)
        return einsum_where(e, visibility(a), scores, -FLT_MAX);
    const lettered zero = einsum_number(e, SM_F32, 0);
    return einsum_binary(
        e, SM_OP_ADD, scores,
        einsum_where(e, visibility(a), zero, a->form.mask == ADDED_INFINITY ? -INFINITY : -1e9));
}

/* A hash of each score's index. Like a generator of random bits, it is too long to repeat
 * freely. */
static lettered kept_by_dropout(const einsum *e)
{
    static const char *const loops[] = {"b", "h", "g", "q", "k"};
    lettered bits = einsum_number(e, SM_S32, 1);
    for (int i = 0; i < SM_COUNT(loops); i++)
        bits = einsum_binary(e, SM_OP_ADD, einsum_with(e, SM_OP_MULTIPLY, bits, 7919),
                             einsum_iota(e, loops[i]));
    for (int round = 0; round < 10; round++) {
        bits = einsum_with(e, SM_OP_MULTIPLY, bits, 1103515245);
        bits =
            einsum_binary(e, SM_OP_XOR, bits, einsum_with(e, SM_OP_SHIFT_RIGHT_LOGICAL, bits, 15));
    }
    return einsum_compare(e, SM_GT, bits, einsum_number(e, SM_S32, -1e9));
}

static lettered weights_of(const attention *a, lettered q)
{
    einsum *e = &a->p->e;
    lettered scores = einsum_convert(e, einsum_dot(e, q, a->k, "d"), SM_F32);
    if (a->form.capped)
        scores = einsum_with(e, SM_OP_MULTIPLY, einsum_unary(e, SM_OP_TANH, scores), 3);
    if (a->form.biased)
        scores = einsum_binary(e, SM_OP_ADD, scores, whole_input(a->p, SM_F32, "hqk", -2, 2));
    scores = masked(a, scores);
    if (a->form.has_sinks)
        scores = einsum_append_column(e, scores, whole_input(a->p, SM_F32, "h", -1, 1));
    scores = einsum_binary(e, SM_OP_SUBTRACT, scores, einsum_reduce(e, scores, "k", SM_MAX));
    const lettered raised = einsum_unary(e, SM_OP_EXP, scores);
    lettered weights =
        einsum_binary(e, SM_OP_DIVIDE, raised, einsum_reduce(e, raised, "k", SM_SUM));
    weights = a->form.has_sinks ? einsum_drop_column(e, weights) : weights;
    return a->form.dropped ? einsum_where(e, kept_by_dropout(e), weights, 0) : weights;
}

static lettered mix(const attention *a, lettered weights)
{
    return einsum_dot(&a->p->e, a->v, einsum_convert(&a->p->e, weights, a->form.type), "k");
}

/* The gradient of the scores. */
static lettered slope_of(const attention *a, lettered weights, lettered back)
{
    const einsum *e = &a->p->e;
    const lettered terms = einsum_binary(e, SM_OP_MULTIPLY, weights,
                                         einsum_convert(e, einsum_dot(e, back, a->v, "d"), SM_F32));
    return einsum_binary(
        e, SM_OP_SUBTRACT, terms,
        einsum_binary(e, SM_OP_MULTIPLY, weights, einsum_reduce(e, terms, "k", SM_SUM)));
}

static void add_both_ways(const attention *a)
{
    const einsum *e = &a->p->e;
    const lettered weights = weights_of(a, a->q), mixed = mix(a, weights);
    const lettered back = einsum_unary(e, SM_OP_COS, mixed), slope = slope_of(a, weights, back);
    const lettered narrow = einsum_convert(e, slope, a->form.type);
    whole_output(a->p, mixed);
    whole_output(a->p, einsum_dot(e, narrow, a->k, "k"));
    whole_output(a->p, einsum_dot(e, narrow, a->q, "gq"));
    whole_output(a->p, einsum_dot(e, back, einsum_convert(e, weights, a->form.type), "gq"));
    if (a->form.biased)
        whole_output(a->p, einsum_reduce(e, slope, "bg", SM_SUM));
}

static const sm_plan *plan_in_blocks(const attention *a, int side)
{
    const sm_plan *plan = whole_plan(a->p, (sm_plan_options){.block_side = side});
    assert_int_equal(whole_count(plan, SM_OP_DOT), 0);
    return plan;
}

static void every_form_gives_what_it_gives_whole(void **state)
{
    for (int i = 0; i < 2 * MASKS; i++) {
        const form f = {(mask_form)(i % MASKS),
                        i % 4 == 3 ? SM_BF16 : SM_F32,
                        i % 3 == 1,
                        i % 5 < 2,
                        i % 6 == 2,
                        i % 4 == 1};
        const attention a =
            start(state, f, (int64_t[]){2, 1 + i % 2, 1 + i % 3, 43, 45 + i % 2 * 40, 6});
        if (i >= MASKS)
            whole_split(a.p, a.q, i % 2 ? 'q' : 'b', 3);
        add_both_ways(&a);
        whole_check(a.p, whole_run(a.p, plan_in_blocks(&a, SIDE), 1),
                    f.type == SM_F32 ? 1e-5 : 2e-2);
    }
}

static void the_plan_holds_no_scores(void **state)
{
    enum { LENGTH = 4096, DEVICES = 2, HEAD_BYTES = 4 * LENGTH * LENGTH };
    for (const char *split = "bhq"; *split; split++) {
        const form f = {.mask = *split == 'h' ? ADDED : SELECTED,
                        .type = SM_F32,
                        .capped = *split == 'b',
                        .dropped = *split == 'h',
                        .has_sinks = *split == 'q'};
        const attention a = start(state, f, (int64_t[]){2, 2, 1, LENGTH, LENGTH, 4});
        whole_split(a.p, a.q, *split, DEVICES);
        add_both_ways(&a);
        /* A device would hold the scores of two heads, and as many gradients. */
        assert_true(plan_in_blocks(&a, 0)->summary.peak_bytes < HEAD_BYTES / 16);
    }
}

static void the_time_model_leaves_out_hidden_scores(void **state)
{
    double flops[2] = {0};
    for (mask_form mask = NO_MASK; mask <= SELECTED; mask++) {
        const attention a =
            start(state, (form){.mask = mask, .type = SM_F32}, (int64_t[]){1, 1, 1, 1024, 1024, 4});
        whole_output(a.p, mix(&a, weights_of(&a, a.q)));
        const sm_plan *plan = plan_in_blocks(&a, 0);
        for (int n = 0; n < plan->graph->body->nodes.count; n++)
            flops[mask] +=
                sm_node_load(*state, plan, plan->graph->body->nodes.at[n]).flops_in[SM_IN_PRODUCTS];
    }
    assert_true(flops[NO_MASK] == 2.0 * 2 * 1024 * 1024 * 4);
    assert_true(flops[SELECTED] > 0.5 * flops[NO_MASK] && flops[SELECTED] < 0.6 * flops[NO_MASK]);
}

static void short_rows_and_decoding_keep_their_products(void **state)
{
    static const int64_t sizes[][6] = {{16, 8, 1, 64, 64, 8}, {8, 8, 4, 1, 2048, 8}};
    for (int i = 0; i < SM_COUNT(sizes); i++) {
        const attention a = start(state, (form){.mask = PADDED, .type = SM_F32}, sizes[i]);
        whole_output(a.p, mix(&a, weights_of(&a, a.q)));
        assert_int_equal(whole_count(whole_plan(a.p, (sm_plan_options){0}), SM_OP_BLOCKWISE), 0);
    }
}

static void short_gradients_repeat_products_only_if_they_skip_more(void **state)
{
    for (mask_form mask = NO_MASK; mask <= ADDED; mask++) {
        const attention a =
            start(state, (form){.mask = mask, .type = SM_F32}, (int64_t[]){2, 4, 1, 256, 256, 8});
        add_both_ways(&a);
        assert_int_equal(whole_count(whole_plan(a.p, (sm_plan_options){0}), SM_OP_BLOCKWISE),
                         mask == NO_MASK ? 0 : 2);
    }
}

/* JAX derives the key of a dropout mask in a small loop, between the softmax and the product. */
static void a_loop_between_two_users_does_not_part_them(void **state)
{
    const attention a =
        start(state, (form){.mask = SELECTED, .type = SM_F32}, (int64_t[]){1, 2, 1, 30, 30, 4});
    einsum *e = &a.p->e;
    e->size['l'] = 20;
    const lettered weights = weights_of(&a, a.q);
    lettered scale = whole_input(a.p, SM_F32, "h", 1, 2),
             stack = whole_input(a.p, SM_F32, "l", 0, 1);
    einsum_scan scan = einsum_begin_scan(e, &scale, &stack);
    scale = einsum_binary(e, SM_OP_ADD, scale, einsum_row(e, stack, scan.trip));
    einsum_end_scan(e, &scan, &scale, &stack);
    whole_output(a.p, mix(&a, einsum_binary(e, SM_OP_MULTIPLY, weights, scale)));
    const sm_plan *plan = plan_in_blocks(&a, SIDE);
    assert_int_equal(whole_count(plan, SM_OP_WHILE), 1);
    assert_int_equal(whole_count(plan, SM_OP_BLOCKWISE), 1);
    whole_check(a.p, whole_run(a.p, plan, 1), 1e-5);
}

static void a_quantised_cache_is_read_in_blocks(void **state)
{
    attention a =
        start(state, (form){.mask = SELECTED, .type = SM_F32}, (int64_t[]){1, 2, 1, 512, 512, 64});
    const einsum *e = &a.p->e;
    for (int i = 0; i < 2; i++) {
        const lettered codes =
            einsum_convert(e, whole_input(a.p, SM_S8, "bkhd", -127, 127), SM_F32);
        *(i ? &a.v : &a.k) =
            einsum_binary(e, SM_OP_MULTIPLY, codes, whole_input(a.p, SM_F32, "bkh", 0, 1));
    }
    whole_output(a.p, mix(&a, weights_of(&a, a.q)));
    assert_int_equal(whole_count(plan_in_blocks(&a, 0), SM_OP_BLOCKWISE), 1);
}

/* PyTorch's softmax gives zeros for a row that sees no key. */
static void rows_of_predicates_are_reduced_in_blocks(void **state)
{
    const attention a =
        start(state, (form){.mask = WINDOW, .type = SM_F32}, (int64_t[]){1, 2, 1, 60, 30, 4});
    const einsum *e = &a.p->e;
    const lettered scores = masked(&a, einsum_dot(e, a.q, a.k, "d"));
    const lettered seen = einsum_compare(e, SM_NE, scores, einsum_number(e, SM_F32, -FLT_MAX));
    whole_output(a.p, mix(&a, einsum_where(e, einsum_reduce(e, seen, "k", SM_ANY_BITS),
                                           weights_of(&a, a.q), 0)));
    const sm_plan *plan = plan_in_blocks(&a, SIDE);
    assert_int_equal(whole_count(plan, SM_OP_BLOCKWISE), 1);
    whole_check(a.p, whole_run(a.p, plan, 1), 1e-5);
}

static void scores_cross_from_one_manual_region_to_the_next(void **state)
{
    static const char entry[] =
        "q = f32[2,1024,4] parameter(0), sharding={devices=[2,1,1]<=[2]}\n"
        "l = f32[1,1024,4] custom-call(q), " TO_LOCAL "s = f32[1,1024,1024] dot(l, l), " BY_HEAD
        "lhs_contracting_dims={2}, rhs_contracting_dims={2}\n"
        "z = f32[] constant(0)\n"
        "e = f32[1,1024,1024] exponential(s)\n"
        "t = f32[1,1024] reduce(e, z), dimensions={2}, to_apply=add\n"
        "total = f32[2,1024] custom-call(t), custom_call_target=\"SPMDShardToFullShape\", "
        "sharding={devices=[2,1]<=[2]}\n"
        "out = f32[2,1024,1024] custom-call(e), " TO_GLOBAL
        "in = f32[1,1024,1024] custom-call(out), " TO_LOCAL "m = f32[1,1024,4] dot(in, l), " BY_HEAD
        "lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"
        "mixed = f32[2,1024,4] custom-call(m), " TO_GLOBAL
        "ROOT r = (f32[2,1024], f32[2,1024,4]) tuple(total, mixed)\n";
    const sm_plan *plan = plan_with(
        *state,
        "\nadd { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }",
        entry);
    assert_true(plan->summary.peak_bytes < 1 << 20);
}

static void threads_change_no_bit(void **state)
{
    for (int64_t heads = 1; heads <= 3; heads += 2) {
        const form f = {.mask = SELECTED, .type = SM_F32, .biased = heads > 1};
        const attention a = start(state, f, (int64_t[]){1, heads, 2, 90, 90, 8});
        add_both_ways(&a);
        const sm_plan *plan = plan_in_blocks(&a, SIDE);
        const void *const *alone = whole_run(a.p, plan, 1);
        for (int threads = 2; threads <= 5; threads++) {
            const void *const *shared = whole_run(a.p, plan, threads);
            for (int i = 0; i < plan->graph->outputs.count; i++)
                assert_memory_equal(alone[i], shared[i],
                                    (size_t)sm_shape_bytes(sm_plan_output_shape(plan, i)));
        }
    }
}

/* Whether a run multiplies any of the later keys, whose products overflow. An added mask could not
 * hide such keys, so with that they underflow. It hides whole blocks, so exp does not. */
static bool multiplies_later_keys(void **state, mask_form mask, int32_t length)
{
    enum { KEYS = 6 * SIDE, DEPTH = 4 };
    const attention a =
        start(state, (form){.mask = mask, .type = SM_F32}, (int64_t[]){1, 1, 1, SIDE, KEYS, DEPTH});
    *(int32_t *)whole_elements(a.p, a.lengths) = length;
    for (int i = 2 * SIDE * DEPTH; i < KEYS * DEPTH; i++)
        ((float *)whole_elements(a.p, a.k))[i] = mask == PADDED ? FLT_MIN : FLT_MAX;
    for (int i = 0; i < SIDE * DEPTH; i++)
        ((float *)whole_elements(a.p, a.q))[i] = 0.3F;
    whole_output(a.p, mix(&a, weights_of(&a, a.q)));
    const sm_plan *plan = plan_in_blocks(&a, SIDE);
    feclearexcept(FE_ALL_EXCEPT);
    whole_run(a.p, plan, 1);
    return fetestexcept(mask == PADDED ? FE_UNDERFLOW : FE_OVERFLOW);
}

static void hidden_columns_are_not_computed(void **state)
{
    assert_true(multiplies_later_keys(state, NO_MASK, 0));
    assert_false(multiplies_later_keys(state, SELECTED, 0));
    assert_false(multiplies_later_keys(state, WINDOW, 0));
    assert_false(multiplies_later_keys(state, GIVEN, 0));
    assert_true(multiplies_later_keys(state, PADDED, 3 * SIDE));
    assert_false(multiplies_later_keys(state, PADDED, 2 * SIDE));
}

static void hidden_columns_that_matter_are_computed(void **state)
{
    enum { LENGTH = 4 * SIDE, DEPTH = 4, LAST = LENGTH * DEPTH - 1 };
    for (int fault = 0; fault < 4; fault++) {
        const form f = {.mask = fault == 0   ? SELECTED
                                : fault == 3 ? PADDED
                                             : ADDED,
                        .type = SM_F32};
        const attention a = start(state, f, (int64_t[]){1, 1, 1, LENGTH, LENGTH, DEPTH});
        float *keys = whole_elements(a.p, a.k), *values = whole_elements(a.p, a.v);
        values[LAST] = fault == 0 ? INFINITY : 1;               /* zero times this is NaN */
        keys[LAST] = fault == 1 ? NAN : fault == 2 ? 1e12F : 1; /* these outweigh the mask */
        *(int32_t *)whole_elements(a.p, a.lengths) = 0;         /* so all keys weigh the same */
        whole_output(a.p, mix(&a, weights_of(&a, a.q)));
        whole_check(a.p, whole_run(a.p, plan_in_blocks(&a, SIDE), 1), 1e-5);
    }
}

/* One scan stacks each layer's weights, and a second reads them in reverse. */
static attention scanned(void **state, int64_t length)
{
    enum { LAYERS = 3 };
    const attention a = start(state, (form){.mask = SELECTED, .type = SM_F32},
                              (int64_t[]){2, 2, 1, length, length, 4});
    einsum *e = &a.p->e;
    e->size['l'] = LAYERS;
    whole_split(a.p, a.q, 'b', 2);
    lettered x = a.q, stack = einsum_spread(e, einsum_number(e, SM_F32, 0), "lbhgqk");
    einsum_scan scan = einsum_begin_scan(e, &x, &stack);
    lettered weights = weights_of(&a, x);
    stack = einsum_set_row(e, stack, scan.trip, weights);
    x = einsum_binary(e, SM_OP_ADD, x, mix(&a, weights));
    einsum_end_scan(e, &scan, &x, &stack);

    scan = einsum_begin_scan(e, &x, &stack);
    weights = einsum_row(
        e, stack,
        einsum_binary(e, SM_OP_SUBTRACT, einsum_number(e, SM_S32, LAYERS - 1), scan.trip));
    x = einsum_binary(e, SM_OP_ADD, x, einsum_dot(e, slope_of(&a, weights, x), a.k, "k"));
    einsum_end_scan(e, &scan, &x, &stack);
    whole_output(a.p, x);
    return a;
}

static void scanned_layers_stack_no_scores(void **state)
{
    enum { LENGTH = 2048, HEAD_BYTES = 4 * LENGTH * LENGTH };
    const attention large = scanned(state, LENGTH), small = scanned(state, 30);
    assert_true(plan_in_blocks(&large, 0)->summary.peak_bytes < HEAD_BYTES / 8);
    whole_check(small.p, whole_run(small.p, plan_in_blocks(&small, SIDE), 1), 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(every_form_gives_what_it_gives_whole),
        arena_test(the_plan_holds_no_scores),
        arena_test(the_time_model_leaves_out_hidden_scores),
        arena_test(short_rows_and_decoding_keep_their_products),
        arena_test(short_gradients_repeat_products_only_if_they_skip_more),
        arena_test(rows_of_predicates_are_reduced_in_blocks),
        arena_test(scores_cross_from_one_manual_region_to_the_next),
        arena_test(a_loop_between_two_users_does_not_part_them),
        arena_test(a_quantised_cache_is_read_in_blocks),
        arena_test(threads_change_no_bit),
        arena_test(hidden_columns_are_not_computed),
        arena_test(hidden_columns_that_matter_are_computed),
        arena_test(scanned_layers_stack_no_scores)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
