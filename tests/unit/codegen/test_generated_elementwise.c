/* Each elementwise op in each type, generated against interpreted. */
#include "tests/support/elements.h"

#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"
#include "tests/support/codegen/generated.h"

typedef struct {
    const sm_node *node;
    char *data[4]; /* the operands and then the result */
} trial;

/* One function computes many ops, since compiling it takes most of the time. */
typedef struct {
    sm_arena *arena;
    sm_isa isa;
    int lanes, count;
    uint64_t *seed;
    SM_LIST(trial) trials;
} trials;

static sm_type type_of(const sm_node *node, int stream)
{
    return (stream < node->operand_count ? node->operands[stream] : node->results[0])->shape.type;
}

/* GCC fuses the interpreter's products of c128, whatever it is told, so those may round
 * otherwise. So may the gamma functions of f32, which both ways compute in f64. */
static bool may_round_otherwise(const sm_node *node)
{
    const sm_type type = node->results[0]->shape.type;
    return (node->op == SM_OP_MULTIPLY && type == SM_C128) ||
           ((node->op == SM_OP_LGAMMA || node->op == SM_OP_DIGAMMA) && type == SM_F32);
}

/* Complex numbers get special parts too, where results must be exact. */
static char *draw_elements(const trials *t, const sm_node *node, sm_type type)
{
    const sm_type part = may_round_otherwise(node) ? type : sm_type_component(type);
    const int size = sm_type_size(part), count = t->count * (part == type ? 1 : 2);
    char *data = SM_NEW(t->arena, char, count *size);
    for (int k = 0; k < count; k++)
        memcpy(data + k * size, element_draw(t->seed, part).bytes, (size_t)size);
    return data;
}

static void add_trial(trials *t, sm_op op, sm_type type, sm_type cast)
{
    sm_builder builder = scalar_function(sm_graph_create(t->arena, "test"));
    sm_value *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = scalar_parameter(&builder, op == SM_OP_SELECT && i == 0 ? SM_PRED : type);
    trial added = {scalar_node(&builder, t->seed, op, operands, cast), {0}};
    for (int i = 0; added.node && i <= added.node->operand_count; i++)
        added.data[i] = draw_elements(t, added.node, type_of(added.node, i));
    if (added.node)
        SM_PUSH(t->arena, t->trials, added);
}

static void write_trial(const trials *t, sm_code *code, int number)
{
    const sm_node *node = t->trials.at[number].node;
    const int64_t first = number * (int64_t)sizeof(trial) + (int64_t)offsetof(trial, data);
    const sm_code_value index =
        sm_code_for(code, sm_code_index(code, 0), sm_code_index(code, t->count), t->lanes);
    sm_code_value xs[3];
    for (int i = 0; i <= node->operand_count; i++) {
        sm_code_pointer at =
            sm_code_load_pointer(code, sm_code_pointer_argument(code, 0), first + 8 * i);
        at = sm_code_offset(code, at, index, sm_type_size(type_of(node, i)), 0);
        if (i < node->operand_count)
            xs[i] = sm_code_load_at(code, at, type_of(node, i), t->lanes);
        else
            sm_code_store_at(code, at, sm_code_splat(code, sm_code_node(code, node, xs), t->lanes));
    }
    sm_code_end(code);
}

static bool agrees(const sm_node *node, element got, element want)
{
    const sm_type made = node->results[0]->shape.type, part = sm_type_component(made);
    if (node->op == SM_OP_BITCAST)
        return memcmp(got.bytes, want.bytes, (size_t)sm_type_size(made)) == 0;
    if (may_round_otherwise(node))
        return element_is_close(made, got, want, 1);
    bool same = true;
    for (int at = 0; at < sm_type_size(made); at += sm_type_size(part))
        same &= element_is_close(part, element_load(part, got.bytes + at),
                                 element_load(part, want.bytes + at), 0);
    return same;
}

static void check_trial(const trials *t, const trial *each)
{
    const sm_node *node = each->node;
    const sm_type made = node->results[0]->shape.type,
                  type = type_of(node, node->operand_count - 1);
    const int size = sm_type_size(made);
    char *expected = SM_NEW(t->arena, char, t->count *size);
    const sm_box box = {1, {{0, t->count}}};
    sm_view views[4];
    for (int i = 0; i <= node->operand_count; i++)
        views[i] = sm_view_dense(type_of(node, i), &box,
                                 i < node->operand_count ? each->data[i] : expected);
    const sm_cpu cpu = sm_cpu_plain(t->isa);
    run_loop(t->arena, &(sm_call){node, views, &views[node->operand_count], &cpu});
    for (int k = 0; k < t->count; k++) {
        const element got = element_load(made, each->data[node->operand_count] + k * size);
        const element want = element_load(made, expected + k * size);
        if (agrees(node, got, want))
            continue;
        fail_msg(
            "%s, %d lanes: %s of %s %.17g and %.17g is %s %.17g, not %.17g", sm_isa_name(t->isa),
            t->lanes, sm_op_name(node->op), sm_type_name(type),
            sm_scalar_real(type_of(node, 0), each->data[0] + k * sm_type_size(type_of(node, 0))),
            sm_scalar_real(type, each->data[node->operand_count - 1] + k * sm_type_size(type)),
            sm_type_name(made), sm_scalar_real(made, got.bytes), sm_scalar_real(made, want.bytes));
    }
}

static void run_trials(const trials *t)
{
    sm_code *code = sm_code_create(t->arena, t->isa, 1, 0);
    for (int i = 0; i < t->trials.count; i++)
        write_trial(t, code, i);
    compile_now(t->arena, code)(t->trials.at);
    for (int i = 0; i < t->trials.count; i++)
        check_trial(t, &t->trials.at[i]);
}

static void add_ops(trials *t, sm_type type)
{
    for (sm_op op = 0; sm_op_describe(op)->elementwise; op++) {
        const int variants = op == SM_OP_COMPARE ? 12 : op == SM_OP_REDUCE_PRECISION ? 3 : 1;
        for (int i = 0; i < variants; i++)
            add_trial(t, op, type, type);
    }
}

static void add_casts(trials *t, sm_type type)
{
    for (sm_type to = 0; to < SM_TYPE_COUNT; to++) {
        add_trial(t, SM_OP_CONVERT, type, to);
        add_trial(t, SM_OP_BITCAST, type, to);
    }
}

/* Each type gets one count of lanes in each round, and a scaled-down run takes only some types. */
static void check_types(sm_arena *arena, void (*add)(trials *, sm_type))
{
    uint64_t seed = 1;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        const int width = generates_own_code(isa) ? sm_code_vector_bytes(isa) / 4 : 0;
        const int lanes[] = {width, 1, 2 * width, 3, width + 2};
        for (int i = 0; width && i < fixture_rounds(SM_TYPE_COUNT); i++) {
            trials t = {.arena = sm_arena_child(arena), .isa = isa, .seed = &seed};
            t.lanes = lanes[(i % SM_TYPE_COUNT + i / SM_TYPE_COUNT) % SM_COUNT(lanes)];
            t.count = (int)sm_round_up(400, t.lanes);
            add(&t, (sm_type)((SM_F32 + 9 * i) % SM_TYPE_COUNT));
            run_trials(&t);
            sm_arena_destroy(t.arena);
        }
    }
}

static void ops_give_the_interpreters_bits(void **state)
{
    check_types(*state, add_ops);
}

static void casts_give_the_interpreters_bits(void **state)
{
    check_types(*state, add_casts);
}

/* Even steps through all bit patterns reach each binade, subnormals included. */
static void f32_functions_agree_over_their_whole_range(void **state)
{
    const sm_op ops[] = {SM_OP_EXP, SM_OP_LOGISTIC, SM_OP_TANH,   SM_OP_LOG,
                         SM_OP_ERF, SM_OP_LGAMMA,   SM_OP_DIGAMMA};
    trials t = {*state, sm_isa_best(), 8, 8 * fixture_rounds(5000), &(uint64_t){2}, {0}};
    for (int i = 0; i < SM_COUNT(ops); i++) {
        add_trial(&t, ops[i], SM_F32, SM_F32);
        for (int k = 0; i < t.trials.count && k < t.count; k++)
            memcpy(t.trials.at[i].data[0] + 4 * k,
                   &(uint32_t){(uint32_t)k * (UINT32_MAX / (uint32_t)t.count)}, 4);
    }
    run_trials(&t);
}

/* The roots are 1 and 2 for lgamma, and 1.4616321 for digamma. */
static void gamma_functions_stay_accurate_near_their_roots(void **state)
{
    const float roots[] = {1, 2, 1.4616321F};
    trials t = {*state, sm_isa_best(), 8, 1024, &(uint64_t){2}, {0}};
    for (int i = 0; i < SM_COUNT(roots); i++) {
        add_trial(&t, i < 2 ? SM_OP_LGAMMA : SM_OP_DIGAMMA, SM_F32, SM_F32);
        for (int k = 0; i < t.trials.count && k < t.count; k++) {
            const float step = (float)(k - 512), x = roots[i] + step * fabsf(step) * 0x1p-23F;
            memcpy(t.trials.at[i].data[0] + 4 * k, &x, 4);
        }
    }
    run_trials(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(ops_give_the_interpreters_bits),
        arena_test(casts_give_the_interpreters_bits),
        arena_test(f32_functions_agree_over_their_whole_range),
        arena_test(gamma_functions_stay_accurate_near_their_roots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
