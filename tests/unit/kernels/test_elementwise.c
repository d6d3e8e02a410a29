/* Each elementwise op in each type, on every instruction set that is here. */
#include "tests/support/elements.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/loop.h"

/* How far from the reference an op's result may be. */
static int allowed_ulps(sm_op op, sm_type type)
{
    static const bool approximate[SM_OP_COUNT] = {
        [SM_OP_ACOS] = true,  [SM_OP_ACOSH] = true, [SM_OP_ASIN] = true,     [SM_OP_ASINH] = true,
        [SM_OP_ATANH] = true, [SM_OP_CBRT] = true,  [SM_OP_COS] = true,      [SM_OP_COSH] = true,
        [SM_OP_ERF] = true,   [SM_OP_EXP] = true,   [SM_OP_EXPM1] = true,    [SM_OP_LOG] = true,
        [SM_OP_LOG1P] = true, [SM_OP_RSQRT] = true, [SM_OP_LOGISTIC] = true, [SM_OP_SIN] = true,
        [SM_OP_SINH] = true,  [SM_OP_TAN] = true,   [SM_OP_TANH] = true,     [SM_OP_ATAN2] = true,
        [SM_OP_POWER] = true, [SM_OP_EXP2] = true,  [SM_OP_LOG2] = true};
    if (sm_type_kind(type) == SM_KIND_COMPLEX)
        return 4;
    return !approximate[op] ? 0 : sm_type_bits(type) < 32 ? 1 : 4;
}

/* Runs the node on `count` contiguous elements, starting from element `first`. */
static void run_node(sm_arena *arena, sm_isa isa, const sm_node *node, char *const *inputs,
                     char *output, int64_t first, int64_t count)
{
    const sm_box box = {1, {{0, count}}};
    sm_view views[4];
    for (int i = 0; i <= node->operand_count; i++) {
        bool is_result = i == node->operand_count;
        sm_type type = (is_result ? node->results[0] : node->operands[i])->shape.type;
        char *data = is_result ? output : inputs[i];
        views[i] = sm_view_dense(type, &box, data + first * sm_type_size(type));
    }
    const sm_cpu cpu = sm_cpu_plain(isa);
    const sm_call call = {node, views, &views[node->operand_count], &cpu};
    run_loop(arena, &call);
}

static void check_results(const sm_node *node, sm_isa isa, char *const *inputs, const char *output,
                          int count)
{
    sm_type made = node->results[0]->shape.type;
    sm_type type = node->operands[node->operand_count - 1]->shape.type;
    for (int k = 0; k < count; k++) {
        element xs[3];
        for (int i = 0; i < node->operand_count; i++) {
            sm_type own = node->operands[i]->shape.type;
            xs[i] = element_load(own, inputs[i] + k * sm_type_size(own));
        }
        element got = element_load(made, output + k * sm_type_size(made));
        element want = element_evaluate(node, xs);
        if (element_is_close(made, got, want, allowed_ulps(node->op, type)))
            continue;
        print_error("%s: %s of %s %.17g and %.17g\n", sm_isa_name(isa), sm_op_name(node->op),
                    sm_type_name(type), sm_scalar_real(node->operands[0]->shape.type, xs[0].bytes),
                    sm_scalar_real(type, xs[node->operand_count - 1].bytes));
        element_check(made, got, want, 0);
    }
}

/* Also checks that an element's result does not depend on its place or its neighbours. */
static void check_node(sm_arena *parent, const sm_node *node, char *const *inputs, int count)
{
    sm_arena *arena = sm_arena_child(parent);
    sm_type made = node->results[0]->shape.type;
    int size = sm_type_size(made);
    char *whole = SM_NEW(arena, char, count *size), *pieces = SM_NEW(arena, char, count *size);
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        if (!sm_isa_available(isa) || sm_isa_vectors(isa) != isa)
            continue;
        run_node(arena, isa, node, inputs, whole, 0, count);
        check_results(node, isa, inputs, whole, count);
        for (int first = 0, length = 1; first < count; first += length, length = 2 * length + 1)
            run_node(arena, isa, node, inputs, pieces, first, sm_min(length, count - first));
        for (int k = 0; k < count; k++)
            element_check(made, element_load(made, pieces + k * size),
                          element_load(made, whole + k * size), 0);
    }
    sm_arena_destroy(arena);
}

static char *draw_elements(sm_arena *arena, uint64_t *seed, sm_type type, int count)
{
    int size = sm_type_size(type);
    char *data = SM_NEW(arena, char, count *size);
    for (int k = 0; k < count; k++)
        memcpy(data + k * size, element_draw(seed, type).bytes, (size_t)size);
    return data;
}

static void check_op(sm_arena *arena, uint64_t *seed, sm_op op, sm_type type, sm_type cast,
                     int count)
{
    sm_builder builder = scalar_function(sm_graph_create(arena, "test"));
    sm_value *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = scalar_parameter(&builder, op == SM_OP_SELECT && i == 0 ? SM_PRED : type);
    const sm_node *node = scalar_node(&builder, seed, op, operands, cast);
    if (!node)
        return;
    char *inputs[3];
    for (int i = 0; i < node->operand_count; i++)
        inputs[i] = draw_elements(arena, seed, operands[i]->shape.type, count);
    check_node(arena, node, inputs, count);
}

static void ops_match_their_definitions(void **state)
{
    uint64_t seed = 1;
    for (sm_op op = 0; sm_op_describe(op)->elementwise; op++) {
        if (op == SM_OP_DIGAMMA) /* the C library has none to compare with */
            continue;
        int variants = op == SM_OP_COMPARE || op == SM_OP_REDUCE_PRECISION ? 30 : 1;
        for (sm_type type = 0; type < SM_TYPE_COUNT; type++)
            for (int i = 0; i < variants; i++)
                check_op(*state, &seed, op, type, type, fixture_rounds(variants > 1 ? 200 : 1100));
    }
}

static void total_order_tells_signalling_nans_from_quiet_ones(void **state)
{
    uint16_t x[] = {0x7c01, 0x7dff, 0xfc01, 0x7f81, 0xff81};
    uint16_t y[] = {0x7e01, 0x7e00, 0xfe01, 0x7fc1, 0xffc1};
    uint64_t seed = 4;
    int tried = 0;
    for (int i = 0; i < 60; i++) {
        sm_builder builder = scalar_function(sm_graph_create(*state, "test"));
        sm_type type = i % 2 ? SM_F16 : SM_BF16;
        sm_value *operands[3];
        for (int k = 0; k < 3; k++)
            operands[k] = scalar_parameter(&builder, type);
        const sm_node *node = scalar_node(&builder, &seed, SM_OP_COMPARE, operands, type);
        if (!node || !sm_attr_int(node, SM_ATTR_TOTAL_ORDER))
            continue;
        check_node(*state, node, (char *[3]){(char *)x, (char *)y}, SM_COUNT(x));
        tried++;
    }
    assert_true(tried > 10);
}

static void casts_match_their_definitions(void **state)
{
    uint64_t seed = 2;
    for (sm_type from = 0; from < SM_TYPE_COUNT; from++)
        for (sm_type to = 0; to < SM_TYPE_COUNT; to++) {
            check_op(*state, &seed, SM_OP_CONVERT, from, to, fixture_rounds(400));
            check_op(*state, &seed, SM_OP_BITCAST, from, to, fixture_rounds(100));
        }
}

static void direct_conversions_match_their_definitions(void **state)
{
    uint64_t seed = 3;
    const int count = 520 + fixture_rounds(30);
    char *got = SM_NEW(*state, char, count *SM_MAX_ELEMENT_SIZE);
    for (sm_type from = 0; from < SM_TYPE_COUNT; from++) {
        const char *input = draw_elements(*state, &seed, from, count);
        for (sm_type to = 0; to < SM_TYPE_COUNT; to++) {
            sm_convert_elements(sm_isa_best(), to, got, from, input, count);
            for (int k = 0; k < count; k += 1 + k / 16) {
                element x = element_load(from, input + k * sm_type_size(from));
                element_check(to, element_load(to, got + k * sm_type_size(to)),
                              element_convert(to, from, x), 0);
            }
        }
    }
}

/* Even steps through all bit patterns reach each binade, subnormals included. */
static void f32_functions_hold_over_their_whole_range(void **state)
{
    const sm_op ops[] = {SM_OP_EXP, SM_OP_LOGISTIC, SM_OP_TANH, SM_OP_LOG, SM_OP_ERF};
    const int count = fixture_rounds(100000);
    uint32_t *bits = SM_NEW(*state, uint32_t, count);
    for (int k = 0; k < count; k++)
        bits[k] = (uint32_t)k * (UINT32_MAX / (uint32_t)count);
    sm_builder builder = scalar_function(sm_graph_create(*state, "test"));
    sm_value *x = scalar_parameter(&builder, SM_F32);
    for (int i = 0; i < SM_COUNT(ops); i++)
        check_node(*state, scalar_node(&builder, &(uint64_t){0}, ops[i], &x, SM_F32),
                   (char *[3]){(char *)bits}, count);
}

static void f64_tanh_holds_from_tiny_to_saturated(void **state)
{
    const int count = fixture_rounds(100000);
    double *x = SM_NEW(*state, double, count);
    for (int k = 0; k < count; k++)
        x[k] = k % 2 ? 25.0 * k / count : -exp2(2 - 60.0 * k / count);
    sm_builder builder = scalar_function(sm_graph_create(*state, "test"));
    sm_value *operand = scalar_parameter(&builder, SM_F64);
    check_node(*state, scalar_node(&builder, &(uint64_t){0}, SM_OP_TANH, &operand, SM_F64),
               (char *[3]){(char *)x}, count);
}

/* Just below a multiple, the quotient rounds up to it. */
static void remainders_are_exact_near_multiples(void **state)
{
    const int count = fixture_rounds(30000);
    float *x = SM_NEW(*state, float, count), *y = SM_NEW(*state, float, count);
    for (int k = 0; k < count; k++) {
        y[k] = 0.1F * (float)(1 + k % 97);
        const float multiple = y[k] * rintf(exp2f(26.0F * (float)k / (float)count));
        x[k] = k % 3 ? nextafterf(multiple, k % 3 == 1 ? 0 : INFINITY) : -multiple;
    }
    sm_builder builder = scalar_function(sm_graph_create(*state, "test"));
    sm_value *operands[] = {scalar_parameter(&builder, SM_F32), scalar_parameter(&builder, SM_F32)};
    check_node(*state, scalar_node(&builder, &(uint64_t){0}, SM_OP_REMAINDER, operands, SM_F32),
               (char *[3]){(char *)x, (char *)y}, count);
}

static void digamma_has_its_known_values(void **state)
{
    const double euler = 0.57721566490153286, half = -euler - 2 * M_LN2;
    double x[] = {1, 0.5, -0.5, 0.25, 4, 1e15}, got[SM_COUNT(x)] = {0};
    const double want[] = {-euler,          half,     half + 2, half - M_LN2 - M_PI_2,
                           11. / 6 - euler, log(1e15)};
    sm_builder builder = scalar_function(sm_graph_create(*state, "test"));
    sm_value *operand = scalar_parameter(&builder, SM_F64);
    const sm_node *node = scalar_node(&builder, &(uint64_t){0}, SM_OP_DIGAMMA, &operand, SM_F64);
    run_node(*state, sm_isa_best(), node, (char *[3]){(char *)x}, (char *)got, 0, SM_COUNT(x));
    for (int i = 0; i < SM_COUNT(x); i++)
        assert_true(fabs(got[i] - want[i]) < 1e-14);
}

/* Rounding by way of the nearest f32 would make a tie of this, and round it down. */
static void f64_rounds_once_to_narrow_floats(void **state)
{
    (void)state;
    const double above_tie = 1 + 0x1p-8 + 0x1p-40;
    uint16_t got;
    sm_convert_elements(sm_isa_best(), SM_BF16, &got, SM_F64, &above_tie, 1);
    assert_true(sm_scalar_real(SM_BF16, &got) == 1 + 0x1p-7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(ops_match_their_definitions),
        arena_test(total_order_tells_signalling_nans_from_quiet_ones),
        arena_test(casts_match_their_definitions),
        arena_test(direct_conversions_match_their_definitions),
        arena_test(f32_functions_hold_over_their_whole_range),
        arena_test(f64_tanh_holds_from_tiny_to_saturated),
        arena_test(remainders_are_exact_near_multiples),
        arena_test(digamma_has_its_known_values),
        cmocka_unit_test(f64_rounds_once_to_narrow_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
