/* Loads, stores, lanes and control flow in generated code. */
#include "tests/support/elements.h"

#include <string.h>

#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"
#include "tests/support/codegen/generated.h"

enum { MOST_LANES = 19, ELEMENTS = 400, MIDDLE = 200 };

/* Lanes are loaded from `from` into `loaded`, and stored from `from`'s start into `stored`. */
typedef struct {
    _Alignas(16) char from[ELEMENTS * SM_MAX_ELEMENT_SIZE],
        loaded[MOST_LANES * SM_MAX_ELEMENT_SIZE], stored[ELEMENTS * SM_MAX_ELEMENT_SIZE];
    int32_t offsets[MOST_LANES];
    bool mask[MOST_LANES];
    sm_type type;
    int lanes, stride, offset_lanes, mask_lanes;
} pattern;

static void draw_pattern(uint64_t *seed, pattern *p)
{
    p->type = (sm_type)fixture_draw(seed, SM_TYPE_COUNT);
    p->lanes = 1 + (int)fixture_draw(seed, MOST_LANES);
    p->stride = fixture_draw(seed, 3) ? (int)fixture_draw(seed, 13) - 6 : 1;
    p->offset_lanes = (int[]){0, 0, 0, 1, p->lanes, p->lanes}[fixture_draw(seed, 6)];
    p->mask_lanes = (int[]){0, 0, 1, p->lanes}[fixture_draw(seed, 4)];
    const int size = sm_type_size(p->type);
    for (int k = 0; k < ELEMENTS; k++)
        memcpy(p->from + k * size, element_draw(seed, p->type).bytes, (size_t)size);
    for (int i = 0; i < p->lanes; i++) {
        p->offsets[i] = (int32_t)fixture_draw(seed, 40) - 20;
        p->mask[i] = fixture_draw(seed, 3);
    }
}

static sm_code_pointer field(sm_code *code, int number, size_t offset)
{
    return sm_code_offset(code, sm_code_pointer_argument(code, 0), (sm_code_value){0}, 0,
                          number * (int64_t)sizeof(pattern) + (int64_t)offset);
}

static void write_pattern(sm_code *code, const pattern *p, int n)
{
    const size_t middle = MIDDLE * (size_t)sm_type_size(p->type);
    sm_code_access access = {.type = p->type, .lanes = p->lanes, .stride = p->stride};
    if (p->offset_lanes)
        access.offsets = sm_code_load_at(code, field(code, n, offsetof(pattern, offsets)), SM_S32,
                                         p->offset_lanes);
    if (p->mask_lanes)
        access.mask =
            sm_code_load_at(code, field(code, n, offsetof(pattern, mask)), SM_PRED, p->mask_lanes);
    access.base = field(code, n, offsetof(pattern, from) + middle);
    sm_code_store_at(code, field(code, n, offsetof(pattern, loaded)), sm_code_load(code, &access));
    access.base = field(code, n, offsetof(pattern, stored) + middle);
    sm_code_store(
        code, &access,
        sm_code_load_at(code, field(code, n, offsetof(pattern, from)), p->type, p->lanes));
}

static void check_pattern(const pattern *p)
{
    const size_t size = (size_t)sm_type_size(p->type);
    char loaded[sizeof p->loaded] = {0}, stored[sizeof p->stored] = {0};
    for (size_t i = 0; i < (size_t)p->lanes; i++) {
        const int at = MIDDLE + (p->offset_lanes ? p->offsets[p->offset_lanes > 1 ? i : 0]
                                                 : (int)i * p->stride);
        if (p->mask_lanes && !p->mask[p->mask_lanes > 1 ? i : 0])
            continue;
        memcpy(loaded + i * size, p->from + (size_t)at * size, size);
        memcpy(stored + (size_t)at * size, p->from + i * size, size);
    }
    if (memcmp(loaded, p->loaded, sizeof loaded) != 0 ||
        memcmp(stored, p->stored, sizeof stored) != 0)
        fail_msg("%d lanes of %s, stride %d, %d offsets, a mask of %d", p->lanes,
                 sm_type_name(p->type), p->stride, p->offset_lanes, p->mask_lanes);
}

static void accesses_move_bits_unchanged(void **state)
{
    enum { BATCH = 10 };
    uint64_t seed = 1;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++)
        for (int round = 0; generates_own_code(isa) && round < fixture_rounds(20); round++) {
            pattern *patterns = SM_NEW(*state, pattern, BATCH);
            sm_code *code = sm_code_create(*state, isa, 1, 0);
            for (int i = 0; i < BATCH; i++) {
                draw_pattern(&seed, &patterns[i]);
                write_pattern(code, &patterns[i], i);
            }
            compile_now(*state, code)(patterns);
            for (int i = 0; i < BATCH; i++)
                check_pattern(&patterns[i]);
        }
}

static void lanes_are_joined_picked_and_folded(void **state)
{
    sm_code *code = sm_code_create(*state, sm_isa_best(), 1, 0);
    const sm_code_pointer out = sm_code_pointer_argument(code, 0);
    const sm_code_value x = sm_code_load_at(code, out, SM_S32, 7);
    const sm_code_value pieces[] = {
        sm_code_fold(code, SM_SUM, x), sm_code_slice(code, x, 2, 3),
        sm_code_shuffle(code, sm_code_fold(code, SM_MAX, x), sm_code_iota(code, SM_S32, 4),
                        (int[]){4, 0}, 2),
        sm_code_load_at(code, sm_code_table(code, (int32_t[]){-5}, 4), SM_S32, 1)};
    sm_code_store_at(code, out, sm_code_concatenate(code, pieces, SM_COUNT(pieces)));
    int32_t data[] = {1, 20, 300, 4, 50, 6, 7};
    compile_now(*state, code)(data);
    assert_memory_equal(data, ((int32_t[]){388, 300, 4, 50, 3, 300, -5}), sizeof data);
}

/* Adds up the steps of Collatz's sequences from the odd numbers below the argument. */
static void loops_and_branches_nest(void **state)
{
    sm_code *code = sm_code_create(*state, sm_isa_best(), 1, 0);
    const sm_code_pointer out = sm_code_pointer_argument(code, 0);
    const sm_code_value one = sm_code_index(code, 1);
    const sm_code_variable steps = sm_code_declare(code, sm_code_index(code, 0));
    const sm_code_variable n =
        sm_code_declare(code, sm_code_for(code, one, sm_code_load_at(code, out, SM_S64, 1), 2));
    sm_code_loop(code);
    const sm_code_value x = sm_code_get(code, n);
    sm_code_break_if(code, sm_code_compare(code, SM_EQ, x, one));
    sm_code_if(code, sm_code_convert(code, sm_code_binary(code, SM_OP_AND, x, one), SM_PRED));
    sm_code_set(code, n,
                sm_code_binary(code, SM_OP_ADD,
                               sm_code_binary(code, SM_OP_MULTIPLY, x, sm_code_index(code, 3)),
                               one));
    sm_code_else(code);
    sm_code_set(code, n, sm_code_binary(code, SM_OP_DIVIDE, x, sm_code_index(code, 2)));
    sm_code_end(code);
    sm_code_set(code, steps, sm_code_binary(code, SM_OP_ADD, sm_code_get(code, steps), one));
    sm_code_end(code);
    sm_code_end(code);
    sm_code_store_at(code, out, sm_code_get(code, steps));
    generated_function *count_steps = compile_now(*state, code);
    int64_t some = 8, none = 1;
    count_steps(&some);
    count_steps(&none);
    assert_int_equal(some, 0 + 7 + 5 + 16);
    assert_int_equal(none, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(accesses_move_bits_unchanged),
        arena_test(lanes_are_joined_picked_and_folded),
        arena_test(loops_and_branches_nest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
