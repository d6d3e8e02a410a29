/* Each instruction set's product kernels against the portable ones: natively where this processor
 * has the instructions, and those for AVX-512 and AMX also on a scalar model, on every processor.
 *
 * $SM_TEST_FILTER, a pattern, picks tests by name.
 * The linker sends the library's look-ups of kernels here; see tests/kernels/rules.mk. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "exec/kernels/product/gemm.h"
#include "tests/support/fixture.h"
#include "tests/support/products.h"
#include "tests/support/quantised/check.h"

extern const sm_micro model_sm_micro_f32_avx512, model_sm_micro_f64_avx512;
sm_unit_maker model_sm_unit_s8_vnni, model_sm_unit_bf16_avx512;
sm_unit_maker model_sm_unit_s8_amx, model_sm_unit_bf16_amx;

static struct {
    const sm_micro *micro; /* these two stand in for the tuned kernels, unless they are NULL */
    sm_unit_maker *unit;
    void (*multiply)(sm_unit_block *register_block);
    atomic_llong register_blocks;
} hooks;

static void count_tile(sm_unit_block *register_block)
{
    hooks.register_blocks++;
    hooks.multiply(register_block);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(sm_micro_of) __real_sm_micro_of, __wrap_sm_micro_of;
__typeof__(sm_unit_of) __real_sm_unit_of, __wrap_sm_unit_of;

const sm_micro *__wrap_sm_micro_of(sm_isa isa, sm_type type)
{
    bool replaced = hooks.micro && hooks.micro->type == type && isa != SM_ISA_PORTABLE;
    return replaced ? hooks.micro : __real_sm_micro_of(isa, type);
}

/* Units take on small products too, which have the most edges. */
sm_unit __wrap_sm_unit_of(sm_isa isa, sm_type type)
{
    if (isa == SM_ISA_PORTABLE || hooks.micro)
        return (sm_unit){0};
    sm_unit unit = hooks.unit ? hooks.unit() : __real_sm_unit_of(isa, type);
    if (!unit.multiply || unit.type[SM_RIGHT] != type)
        return (sm_unit){0};
    hooks.multiply = unit.multiply;
    unit.multiply = count_tile;
    unit.gain = 64;
    return unit;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const struct {
    sm_type kernel; /* that serves them */
    sm_type types[3];
} cases[] = {
    {SM_F32, {SM_F32, SM_F32, SM_F32}},     {SM_F32, {SM_BF16, SM_F32, SM_BF16}},
    {SM_F32, {SM_F16, SM_F16, SM_F16}},     {SM_F64, {SM_F64, SM_F64, SM_F64}},
    {SM_BF16, {SM_BF16, SM_BF16, SM_BF16}}, {SM_BF16, {SM_BF16, SM_BF16, SM_F32}},
    {SM_S8, {SM_S8, SM_S8, SM_S32}},        {SM_S8, {SM_U8, SM_S8, SM_S32}},
    {SM_S8, {SM_S8, SM_U8, SM_S8}},         {SM_S8, {SM_U8, SM_U8, SM_U32}},
};

/* Gives the number of register blocks that units made. */
static int64_t check_kernel(sm_isa isa, sm_type kernel)
{
    hooks.register_blocks = 0;
    for (int i = 0; i < SM_COUNT(cases); i++) {
        if (cases[i].kernel != kernel)
            continue;
        const sm_type *types = cases[i].types;
        check_products_against_portable(make_matrix_dot, isa, types, 20);
        check_products_against_portable(make_dot, isa, types, 50);
        check_products_against_portable(make_ragged_dot, isa, types, 10);
        check_products_against_portable(make_convolution, isa, types, 20);
        check_products_against_portable(make_image_convolution, isa, types, 2);
    }
    return hooks.register_blocks;
}

static void check_unit(sm_isa isa, sm_type type)
{
    assert_true(check_kernel(isa, type) > 0);
    if (type == SM_BF16 || type == SM_F32)
        check_products_on_threads(make_matrix_dot, isa, type, 10);
}

static const sm_type unit_types[] = {SM_S8, SM_BF16, SM_F32, SM_F64};

static bool tested_earlier(sm_isa isa, sm_type type)
{
    for (sm_isa other = 0; other < isa; other++)
        if (sm_isa_available(other) &&
            __real_sm_unit_of(other, type).multiply == __real_sm_unit_of(isa, type).multiply)
            return true;
    return false;
}

static void native_kernels_equal_the_portable_ones(void **state)
{
    (void)state;
    for (sm_isa isa = SM_ISA_PORTABLE + 1; isa < SM_ISA_COUNT; isa++) {
        for (int i = 0; i < SM_COUNT(unit_types) && sm_isa_available(isa); i++) {
            sm_type type = unit_types[i];
            if (isa == sm_isa_vectors(isa))
                check_kernel(isa, type);
            else if (!tested_earlier(isa, type))
                check_unit(isa, type);
            else
                continue;
            print_message("%s %s equals portable\n", sm_isa_name(isa), sm_type_name(type));
        }
    }
}

/* An instruction set whose other kernels run here: that of the model itself, if possible. */
static sm_isa host_for(sm_isa modelled)
{
    return sm_isa_available(sm_isa_vectors(modelled)) ? modelled : sm_isa_best();
}

static void modelled_micro_kernels_equal_the_portable_ones(void **state)
{
    (void)state;
    const sm_micro *const micros[] = {&model_sm_micro_f32_avx512, &model_sm_micro_f64_avx512};
    for (int i = 0; i < SM_COUNT(micros); i++) {
        hooks.micro = micros[i];
        check_kernel(host_for(SM_ISA_AVX512), micros[i]->type);
    }
}

static void modelled_units_equal_the_portable_kernels(void **state)
{
    (void)state;
    sm_unit_maker *const makers[] = {model_sm_unit_s8_vnni, model_sm_unit_bf16_avx512,
                                     model_sm_unit_s8_amx, model_sm_unit_bf16_amx};
    for (int i = 0; i < SM_COUNT(makers); i++) {
        hooks.unit = makers[i];
        check_unit(host_for(SM_ISA_AMX), makers[i]().type[SM_RIGHT]);
    }
}

static void modelled_kernels_multiply_quantised_weights(void **state)
{
    (void)state;
    hooks.micro = &model_sm_micro_f32_avx512;
    const sm_cpu cpu = sm_cpu_plain(host_for(SM_ISA_AMX));
    check_quantised_products(&cpu, 150, 4000);
    hooks.micro = NULL;
    hooks.unit = model_sm_unit_bf16_amx;
    hooks.register_blocks = 0;
    check_quantised_products(&cpu, 150, 4000);
    assert_true(hooks.register_blocks > 0 || fixture_rounds(150) < 150 ||
                cpu.isa == SM_ISA_PORTABLE);
}

static int64_t tiles_at(sm_type type, sm_precision precision)
{
    hooks.register_blocks = 0;
    product_case c = {.arena = sm_arena_create(),
                      .cpu = sm_cpu_plain(host_for(SM_ISA_AMX)),
                      .type = {type, type, SM_F32}};
    product_set_attr(&c, SM_ATTR_PRECISION, (int64_t[]){precision}, 1);
    make_matrix_dot(&c);
    product_run(&c);
    sm_arena_destroy(c.arena);
    return hooks.register_blocks;
}

static void only_bf16_at_the_default_precision_goes_to_a_bf16_unit(void **state)
{
    (void)state;
    if (sm_isa_best() == SM_ISA_PORTABLE)
        skip();
    hooks.unit = model_sm_unit_bf16_amx;
    assert_true(tiles_at(SM_BF16, SM_PRECISION_DEFAULT) > 0);
    assert_int_equal(tiles_at(SM_BF16, SM_PRECISION_HIGH), 0);
    assert_int_equal(tiles_at(SM_BF16, SM_PRECISION_HIGHEST), 0);
    assert_int_equal(tiles_at(SM_F32, SM_PRECISION_DEFAULT), 0);
    assert_int_equal(tiles_at(SM_F16, SM_PRECISION_DEFAULT), 0);
}

static void every_instruction_set_has_every_sum_type(void **state)
{
    (void)state;
    static const sm_type types[] = {SM_S32, SM_S64, SM_F32, SM_F64, SM_C64, SM_C128};
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++)
        for (int i = 0; i < SM_COUNT(types); i++)
            assert_int_equal(sm_micro_of(isa, types[i])->type, types[i]);
}

static int remove_hooks(void **state)
{
    (void)state;
    hooks.micro = NULL;
    hooks.unit = NULL;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(native_kernels_equal_the_portable_ones),
        cmocka_unit_test_teardown(modelled_micro_kernels_equal_the_portable_ones, remove_hooks),
        cmocka_unit_test_teardown(modelled_units_equal_the_portable_kernels, remove_hooks),
        cmocka_unit_test_teardown(modelled_kernels_multiply_quantised_weights, remove_hooks),
        cmocka_unit_test_teardown(only_bf16_at_the_default_precision_goes_to_a_bf16_unit,
                                  remove_hooks),
        cmocka_unit_test(every_instruction_set_has_every_sum_type),
    };
    cmocka_set_test_filter(getenv("SM_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
