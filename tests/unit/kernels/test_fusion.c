/* Random fusions on random layouts, checked element by element on every instruction set here. */
#include "tests/support/elements.h"

#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/codegen/compiler.h"
#include "exec/kernels/loop.h"
#include "exec/kernels/nest.h"
#include "ir/emit.h"

enum { MAX_PORTS = 4, MAX_RANK = 4 };

typedef struct {
    sm_arena *arena;
    uint64_t seed;
    sm_region *function;
    sm_box box;
    int64_t reduced[MAX_RANK], monoids[MAX_PORTS];
    sm_attr attrs[2];
    sm_node node;
    sm_view operands[MAX_PORTS], results[MAX_PORTS];
    bool generated; /* which is slow to prepare, so most are interpreted */
} fusion;

static int64_t draw(fusion *f, int64_t limit)
{
    return fixture_draw(&f->seed, limit);
}

static char *address(const sm_view *view, const int64_t *index)
{
    return view->data + sm_view_offset(view, index);
}

/* Functions */

static sm_type draw_type(fusion *f)
{
    static const sm_type types[] = {SM_F32, SM_F32,  SM_F32,  SM_F32, SM_F32,
                                    SM_F32, SM_BF16, SM_BF16, SM_F16, SM_F64,
                                    SM_S32, SM_U8,   SM_S4,   SM_U64, SM_PRED};
    return types[draw(f, SM_COUNT(types))];
}

/* Quarters, mostly, so that sums stay finite. */
static element draw_element(fusion *f, sm_type type, int64_t rarity)
{
    if (draw(f, rarity) == 0)
        return element_draw(&f->seed, type);
    return element_of(type, (double)(draw(f, 33) - 16) / 4);
}

/* Recent values are favoured, which makes chains. */
static sm_value *draw_value(fusion *f, const sm_values *values)
{
    return values->at[draw(f, 2) ? values->count - 1 : draw(f, values->count)];
}

static sm_value *draw_value_of(fusion *f, const sm_emitter *e, const sm_values *values,
                               sm_type type)
{
    sm_value *x = values->at[draw(f, values->count)];
    if (draw(f, 4) == 0)
        return sm_emit_constant(e, &(sm_shape){.type = type}, draw_element(f, type, 20).bytes);
    return x->shape.type == type ? x : sm_emit_convert(e, x, type);
}

/* Only of ops whose results are exact, and that do not look at a NaN's bits. */
static sm_value *draw_node(fusion *f, sm_builder *builder, const sm_values *values)
{
    static const sm_origin origin = {.name = "test"};
    static const sm_op ops[] = {SM_OP_ADD,      SM_OP_ADD,     SM_OP_SUBTRACT, SM_OP_MULTIPLY,
                                SM_OP_MULTIPLY, SM_OP_DIVIDE,  SM_OP_MAXIMUM,  SM_OP_MINIMUM,
                                SM_OP_NEGATE,   SM_OP_ABS,     SM_OP_FLOOR,    SM_OP_XOR,
                                SM_OP_CONVERT,  SM_OP_COMPARE, SM_OP_SELECT,   SM_OP_CLAMP};
    const sm_emitter e = {builder->graph, builder->region, &origin};
    sm_op op = ops[draw(f, SM_COUNT(ops))];
    int count = sm_op_describe(op)->operand_count;
    sm_value *x = draw_value(f, values), *operands[3] = {x, x, x};
    int place = op == SM_OP_SELECT ? 1 + (int)draw(f, 2) : (int)draw(f, count);
    for (int i = 0; i < count; i++) {
        sm_type type = op == SM_OP_SELECT && i == 0 ? SM_PRED : x->shape.type;
        operands[i] = i == place ? x : draw_value_of(f, &e, values, type);
    }
    if (op == SM_OP_COMPARE)
        return sm_emit_compare(&e, (sm_direction)draw(f, 6), operands[0], operands[1]);
    sm_node *node = scalar_node(builder, &f->seed, op, operands, draw_type(f));
    return node ? node->results[0] : x;
}

static void draw_function(fusion *f, int most_nodes)
{
    sm_builder builder = scalar_function(sm_graph_create(f->arena, "test"));
    sm_values values = {0};
    const int64_t parameters = 1 + draw(f, MAX_PORTS);
    do {
        sm_value *parameter = scalar_parameter(&builder, draw_type(f));
        SM_PUSH(f->arena, values, parameter);
    } while (values.count < parameters);
    for (int64_t i = draw(f, most_nodes + 1); i > 0; i--) {
        sm_value *next = draw_node(f, &builder, &values);
        SM_PUSH(f->arena, values, next);
    }
    for (int64_t i = draw(f, MAX_PORTS); i >= 0; i--)
        sm_region_add_result(builder.graph, builder.region, draw_value(f, &values));
    f->function = builder.region;
}

/* `values` has a place for each id, and the parameters' are filled. */
static void evaluate(const sm_region *function, element *values)
{
    for (int i = 0; i < function->nodes.count; i++) {
        const sm_node *node = function->nodes.at[i];
        element operands[3];
        for (int j = 0; j < node->operand_count; j++)
            operands[j] = values[node->operands[j]->id];
        values[node->results[0]->id] = element_evaluate(node, operands);
    }
}

static element *make_values(const fusion *f)
{
    return SM_NEW(f->arena, element, f->function->parameters.count + f->function->nodes.count);
}

/* Layouts */

static sm_box draw_box(fusion *f, int64_t most_elements)
{
    sm_box box = {.rank = (int)draw(f, MAX_RANK + 1)};
    int64_t room = most_elements, first = draw(f, MAX_RANK);
    for (int i = 0; i < box.rank; i++) {
        const int64_t limits[] = {3, 20, 300, room};
        int64_t length = 1 + draw(f, sm_min(room, limits[i + 1 < box.rank ? draw(f, 4) : 3]));
        int64_t start = draw(f, 3);
        box.span[(first + i) % box.rank] = (sm_span){start, start + (draw(f, 100) ? length : 0)};
        room /= length;
    }
    return box;
}

/* Dense, or with any of permuted, padded, reversed and (for an operand) repeated dimensions. */
static sm_view draw_view(fusion *f, sm_type type, const sm_box *box, bool is_operand)
{
    sm_view view = {.type = type, .box = *box};
    int order[MAX_RANK] = {0}, size = sm_type_size(type);
    bool permuted = draw(f, 4) == 0, padded = draw(f, 4) == 0, reversed = draw(f, 8) == 0;
    bool repeated = is_operand && draw(f, 3) == 0;
    for (int i = 0; i < box->rank; i++) {
        int64_t j = permuted ? draw(f, i + 1) : i;
        order[i] = order[j];
        order[j] = i;
    }
    int64_t stride = 1, extent = 1, origin = 0;
    for (int i = box->rank - 1; i >= 0; i--) {
        int64_t steps = sm_max(sm_span_length(box->span[order[i]]) - 1, 0);
        if (repeated && draw(f, 2))
            continue;
        stride += padded ? draw(f, 2) : 0;
        view.stride[order[i]] = reversed && draw(f, 2) ? -stride : stride;
        origin += view.stride[order[i]] < 0 ? steps * stride : 0;
        extent += steps * stride;
        stride *= steps + 1;
    }
    char *memory = SM_NEW(f->arena, char, extent *size);
    for (int64_t k = 0, rarity = draw(f, 2) ? 10 : 4 * extent; k < extent; k++)
        memcpy(memory + k * size, draw_element(f, type, rarity).bytes, (size_t)size);
    view.data = memory + origin * size;
    return view;
}

static sm_view copy_of(sm_arena *arena, const sm_view *view)
{
    size_t count = (size_t)sm_box_elements(&view->box);
    sm_view copy = sm_view_dense(view->type, &view->box,
                                 sm_alloc(arena, count, (size_t)sm_type_size(view->type)));
    sm_view_copy(&copy, view);
    return copy;
}

/* Fusions */

static sm_monoid draw_monoid(fusion *f, sm_type type)
{
    static const sm_monoid for_reals[] = {SM_SUM, SM_SUM, SM_MAX, SM_MIN};
    return sm_type_is_inexact(type) ? for_reals[draw(f, 4)] : (sm_monoid)(1 + draw(f, SM_ODD_BITS));
}

static bool is_reduced(const fusion *f, int dimension)
{
    return sm_ints_has(f->attrs[0].value, dimension);
}

/* Of the function that `f` has. */
static void draw_fusion(fusion *f, int64_t most_elements)
{
    f->box = draw_box(f, most_elements);
    f->attrs[0] = (sm_attr){SM_ATTR_DIMENSIONS, {f->reduced, 0}};
    f->attrs[1] = (sm_attr){SM_ATTR_MONOIDS, {f->monoids, f->function->results.count}};
    f->node = (sm_node){.op = SM_OP_FUSION,
                        .regions = &f->function,
                        .region_count = 1,
                        .attrs = f->attrs,
                        .attr_count = 2,
                        .operand_count = f->function->parameters.count,
                        .result_count = f->function->results.count};
    bool reduces = draw(f, 2);
    sm_box kept = {0};
    for (int d = 0; d < f->box.rank; d++) {
        if (reduces && draw(f, 2))
            f->reduced[f->attrs[0].value.count++] = d;
        else
            kept.span[kept.rank++] = f->box.span[d];
    }
    for (int i = 0; i < f->node.operand_count; i++)
        f->operands[i] = draw_view(f, f->function->parameters.at[i]->shape.type, &f->box, true);
    for (int i = 0; i < f->node.result_count; i++) {
        sm_type type = f->function->results.at[i]->shape.type;
        f->monoids[i] = reduces && draw(f, 3) ? draw_monoid(f, type) : SM_NO_MONOID;
        f->results[i] = draw_view(f, type, f->monoids[i] ? &kept : &f->box, false);
    }
}

/* Makes some operands the memory of a result, with their values kept. */
static void share_memory(fusion *f, const sm_view *values)
{
    for (int i = 0, shift = (int)draw(f, MAX_PORTS); i < f->node.operand_count; i++) {
        int r = (i + shift) % MAX_PORTS;
        if (r >= f->node.result_count || f->monoids[r] ||
            sm_type_size(f->results[r].type) != sm_type_size(values[i].type))
            continue;
        f->operands[i] = f->results[r];
        f->operands[i].type = values[i].type;
        sm_view_copy(&f->operands[i], &values[i]);
    }
}

/* One element of a result, as it should be. Real sums are kept exactly enough to bound the
 * error. */
typedef struct {
    element value;
    double sum, size;
} expected;

static expected *start_expecting(const fusion *f, int r)
{
    const sm_view *view = &f->results[r];
    expected *list = SM_NEW(f->arena, expected, sm_box_elements(&view->box));
    for (int64_t k = 0; f->monoids[r] && k < sm_box_elements(&view->box); k++)
        sm_scalar_set_identity(view->type, list[k].value.bytes, (sm_monoid)f->monoids[r]);
    return list;
}

static void expect(const fusion *f, int r, expected *list, const int64_t *index, element x)
{
    sm_type type = f->results[r].type;
    int64_t k = 0;
    for (int d = 0; d < f->box.rank; d++)
        if (!f->monoids[r] || !is_reduced(f, d))
            k = k * sm_span_length(f->box.span[d]) + index[d] - f->box.span[d].start;
    if (f->monoids[r] == SM_SUM && sm_type_is_inexact(type)) {
        list[k].sum += sm_scalar_real(type, x.bytes);
        list[k].size += fabs(sm_scalar_real(type, x.bytes));
    } else {
        sm_monoid monoid = (sm_monoid)f->monoids[r];
        list[k].value = monoid ? element_combine(sm_monoid_op(monoid), type, list[k].value, x) : x;
    }
}

static void check_sum(sm_type type, element got, const expected *want)
{
    double slack = want->size * (type == SM_F64 ? 1e-12 : 4e-6);
    double low = sm_scalar_real(type, element_of(type, want->sum - slack).bytes);
    double high = sm_scalar_real(type, element_of(type, want->sum + slack).bytes);
    double value = sm_scalar_real(type, got.bytes);
    /* Near the largest float, the order of the terms decides whether a sum overflows. */
    if (want->size < 1e38 && !(low <= value && value <= high))
        element_check(type, got, element_of(type, want->sum), 0);
}

static void check_result(const fusion *f, int r, const expected *want)
{
    const sm_view *view = &f->results[r];
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&view->box, index); more; more = sm_box_next(&view->box, index)) {
        element got = element_load(view->type, address(view, index));
        if (f->monoids[r] == SM_SUM && sm_type_is_inexact(view->type))
            check_sum(view->type, got, want);
        else
            element_check(view->type, got, want->value, 0);
        want++;
    }
}

static void run_generated(sm_arena *arena, sm_call call)
{
    static const sm_origin origin = {.name = "test"};
    sm_cpu cpu = *call.cpu;
    sm_node node = *call.node;
    sm_kernel kernel;
    node.origin = &origin;
    cpu.compiler = cpu.isa == SM_ISA_PORTABLE ? NULL : sm_compiler_create(arena, SM_COMPILE_ALWAYS);
    call.node = &node;
    call.cpu = &cpu;
    assert_done(sm_prepare_fusion(arena, &call, &kernel, &fixture_error));
    assert_done(sm_compiler_finish(cpu.compiler, NULL, &fixture_error));
    kernel.run(kernel.state, &call, dirty_scratch(arena, kernel.scratch_bytes));
}

static void run_fusion(fusion *f, sm_isa isa, sm_pool *pool)
{
    sm_cpu cpu = sm_cpu_plain(isa);
    cpu.pool = pool;
    cpu.l3_bytes = 1 << 12; /* so that results are streamed */
    const sm_call call = {&f->node, f->operands, f->results, &cpu};
    if (f->generated)
        run_generated(f->arena, call);
    else
        run_loop(f->arena, &call);
}

static void check_fusion(fusion *f)
{
    const sm_region *function = f->function;
    sm_view inputs[MAX_PORTS] = {0};
    expected *wanted[MAX_PORTS];
    for (int i = 0; i < f->node.operand_count; i++)
        inputs[i] = copy_of(f->arena, &f->operands[i]);
    for (int r = 0; r < MAX_PORTS; r++)
        wanted[r] = start_expecting(f, r);
    element *values = make_values(f);
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&f->box, index); more; more = sm_box_next(&f->box, index)) {
        for (int i = 0; i < f->node.operand_count; i++)
            values[i] = element_load(inputs[i].type, address(&inputs[i], index));
        evaluate(function, values);
        for (int r = 0; r < f->node.result_count; r++)
            expect(f, r, wanted[r], index, values[function->results.at[r]->id]);
    }

    const fusion apart = *f;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        if (!sm_isa_available(isa) || sm_isa_vectors(isa) != isa)
            continue;
        memcpy(f->operands, apart.operands, sizeof f->operands);
        for (int r = 0; r < f->node.result_count; r++)
            sm_view_fill(&f->results[r], element_of(f->results[r].type, 77).bytes);
        if (draw(f, 2))
            share_memory(f, inputs);
        run_fusion(f, isa, NULL);
        for (int r = 0; r < f->node.result_count; r++)
            check_result(f, r, wanted[r]);
    }
}

static void check_fusions(sm_arena *arena, int count, int most_nodes, int64_t most_elements)
{
    for (int i = 0; i < fixture_rounds(count); i++) {
        fusion f = {.arena = sm_arena_child(arena), .seed = (uint64_t)(most_elements + i) << 32};
        f.generated = i % (count / 30) == 0;
        draw_function(&f, most_nodes);
        draw_fusion(&f, most_elements);
        check_fusion(&f);
        sm_arena_destroy(f.arena);
    }
}

static void long_functions_match_their_definitions(void **state)
{
    check_fusions(*state, 3000, 24, 200);
}

static void large_boxes_match_their_definitions(void **state)
{
    check_fusions(*state, 400, 5, 6000);
    check_fusions(*state, 30, 2, 150000);
}

/* Random layouts seldom give a large transpose, or several operands with a line for each
 * element. */
static void crossed_and_scattered_operands_match(void **state)
{
    for (int i = 0; i < fixture_rounds(30); i++) {
        fusion f = {.arena = sm_arena_child(*state), .seed = (uint64_t)(i + 1) << 40};
        f.generated = i % 4 < 2;
        draw_function(&f, 3);
        do
            draw_fusion(&f, 1);
        while (f.box.rank != 2 || f.attrs[0].value.count > 0);
        const int64_t rows = i % 2 ? 1 : 16 + draw(&f, 300), columns = 16 + draw(&f, 150);
        const sm_box stored = {2, {{0, columns}, {0, i % 2 ? 520 : rows}}};
        f.box = (sm_box){2, {{0, rows}, {0, columns}}};
        for (int k = 0; k < f.node.operand_count; k++) {
            sm_view drawn = draw_view(&f, f.operands[k].type, &stored, false);
            f.operands[k] = (sm_view){drawn.type, f.box, drawn.data,
                                      .stride = {drawn.stride[1], drawn.stride[0]}};
        }
        for (int r = 0; r < f.node.result_count; r++)
            f.results[r] = draw_view(&f, f.results[r].type, &f.box, false);
        check_fusion(&f);
        sm_arena_destroy(f.arena);
    }
}

static void threads_change_no_bit(void **state)
{
    sm_pool *pool;
    assert_done(sm_pool_create(*state, 3, NULL, &pool, &fixture_error));
    for (int i = 0; i < fixture_rounds(30); i++) {
        fusion f = {.arena = sm_arena_child(*state), .seed = (uint64_t)i << 32};
        f.generated = i % 2;
        draw_function(&f, 12);
        draw_fusion(&f, 200000);
        sm_view alone[MAX_PORTS] = {0};
        run_fusion(&f, sm_isa_best(), NULL);
        for (int r = 0; r < f.node.result_count; r++) {
            alone[r] = copy_of(f.arena, &f.results[r]);
            sm_view_fill(&f.results[r], element_of(alone[r].type, 77).bytes);
        }
        run_fusion(&f, sm_isa_best(), pool);
        for (int r = 0; r < f.node.result_count; r++)
            assert_memory_equal(copy_of(f.arena, &f.results[r]).data, alone[r].data,
                                sm_box_elements(&alone[r].box) * sm_type_size(alone[r].type));
        sm_arena_destroy(f.arena);
    }
}

/* Added one at a time, these sums would be off by several percent. */
static void long_sums_stay_accurate(void **state)
{
    const int64_t rows = fixture_rounds(1 << 22), first = 0, sum = SM_SUM;
    sm_builder builder = scalar_function(sm_graph_create(*state, "test"));
    sm_region_add_result(builder.graph, builder.region, scalar_parameter(&builder, SM_F32));
    const sm_attr attrs[] = {{SM_ATTR_DIMENSIONS, {&first, 1}}, {SM_ATTR_MONOIDS, {&sum, 1}}};
    const sm_node node = {.op = SM_OP_FUSION,
                          .regions = &builder.region,
                          .region_count = 1,
                          .attrs = attrs,
                          .attr_count = 2,
                          .operand_count = 1,
                          .result_count = 1};
    const sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    float tenths[] = {0.1F, 0.1F, 0.1F}, totals[3];
    for (int64_t columns = 1; columns <= 3; columns += 2) {
        sm_view x = {SM_F32, {2, {{0, rows}, {0, columns}}}, (char *)tenths, .stride = {0, 1}};
        sm_view result = sm_view_dense(SM_F32, &(sm_box){1, {{0, columns}}}, totals);
        run_loop(*state, &(sm_call){&node, &x, &result, &cpu});
        assert_true(fabs(totals[columns - 1] / (0.1 * (double)rows) - 1) < 2e-6);
        totals[columns - 1] = 0;
        run_generated(*state, (sm_call){&node, &x, &result, &cpu});
        assert_true(fabs(totals[columns - 1] / (0.1 * (double)rows) - 1) < 2e-6);
    }
}

/* The other entry points */

static void check_lanes(fusion *f, int64_t count)
{
    const sm_values *parameters = &f->function->parameters, *results = &f->function->results;
    const sm_box box = {1, {{0, count}}};
    sm_view inputs[MAX_PORTS] = {0};
    const void *from[MAX_PORTS];
    void *to[MAX_PORTS];
    for (int i = 0; i < parameters->count; i++) {
        sm_view drawn = draw_view(f, parameters->at[i]->shape.type, &box, true);
        inputs[i] = copy_of(f->arena, &drawn);
        from[i] = copy_of(f->arena, &drawn).data;
    }
    for (int r = 0; r < results->count; r++) {
        int i = parameters->count - 1 - r;
        bool shares = i >= 0 && inputs[i].type == results->at[r]->shape.type;
        to[r] = shares ? (void *)from[i] : SM_NEW(f->arena, element, count);
    }
    const sm_lanes *lanes;
    assert_done(sm_lanes_compile(f->arena, f->function, sm_isa_best(), &lanes, &fixture_error));
    sm_lanes_run(lanes, count, from, to, dirty_scratch(f->arena, sm_lanes_scratch_bytes(lanes)));

    element *values = make_values(f);
    for (int64_t k = 0; k < count; k++) {
        for (int i = 0; i < parameters->count; i++)
            values[i] = element_load(inputs[i].type, address(&inputs[i], &k));
        evaluate(f->function, values);
        for (int r = 0; r < results->count; r++) {
            sm_type type = results->at[r]->shape.type;
            element_check(type, element_load(type, (char *)to[r] + k * sm_type_size(type)),
                          values[results->at[r]->id], 0);
        }
    }
}

static void lanes_match_their_definitions(void **state)
{
    for (int i = 0; i < fixture_rounds(300); i++) {
        fusion f = {.arena = sm_arena_child(*state), .seed = (uint64_t)i << 32};
        draw_function(&f, 8);
        check_lanes(&f, draw(&f, i % 4 ? 40 : 2500));
        sm_arena_destroy(f.arena);
    }
}

static void check_combination(fusion *f, sm_type type, int count)
{
    const sm_box box = draw_box(f, 5000);
    sm_monoid monoid = draw(f, 4) ? draw_monoid(f, type) : SM_PRODUCT;
    sm_view target = draw_view(f, type, &box, false), terms[MAX_PORTS] = {0};
    for (int i = 0; i < count; i++)
        terms[i] = i == 0 && draw(f, 2) ? target : draw_view(f, type, &box, true);
    const sm_view first = copy_of(f->arena, &terms[0]);
    sm_combine_views(sm_isa_best(), monoid, &target, terms, count);

    sm_type wide = sm_type_kind(type) == SM_KIND_REAL && type != SM_F64 ? SM_F32 : type;
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&box, index); more; more = sm_box_next(&box, index)) {
        element want = element_convert(wide, type, element_load(type, address(&first, index)));
        for (int i = 1; i < count; i++) {
            element x = element_load(type, address(&terms[i], index));
            want =
                element_combine(sm_monoid_op(monoid), wide, want, element_convert(wide, type, x));
        }
        element_check(type, element_load(type, address(&target, index)),
                      element_convert(type, wide, want), type >= SM_C64);
    }
}

static void views_combine_in_order(void **state)
{
    for (int i = 0; i < fixture_rounds(300); i++) {
        fusion f = {.arena = sm_arena_child(*state), .seed = (uint64_t)i << 32};
        sm_type type = (sm_type)draw(&f, SM_TYPE_COUNT);
        check_combination(&f, type, 1 + (int)draw(&f, MAX_PORTS));
        sm_arena_destroy(f.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(long_functions_match_their_definitions),
        arena_test(large_boxes_match_their_definitions),
        arena_test(crossed_and_scattered_operands_match),
        arena_test(threads_change_no_bit),
        arena_test(long_sums_stay_accurate),
        arena_test(lanes_match_their_definitions),
        arena_test(views_combine_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
