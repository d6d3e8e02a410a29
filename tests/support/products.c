/* Random operands for products, and the comparison of kernels with definitions. */
#include "tests/support/products.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <complex.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/product.h"
#include "ir/builder.h"
#include "tests/support/fixture.h"

enum { UNTOUCHED = 0xff }; /* fills the gaps in a view; as a real number it is mostly a NaN */

static uint64_t draw_bits(product_case *c)
{
    uint64_t x = c->random += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

int64_t product_draw(product_case *c, int64_t low, int64_t high)
{
    return low + (int64_t)(draw_bits(c) % (uint64_t)(high - low + 1));
}

void product_shuffle(product_case *c, int64_t *list, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t other = product_draw(c, 0, i);
        list[i] = i;
        list[i] = list[other];
        list[other] = i;
    }
}

sm_span product_part(product_case *c, int64_t size)
{
    if (size == 0 || product_draw(c, 0, 2))
        return (sm_span){0, size};
    int64_t start = product_draw(c, 0, size - 1);
    return (sm_span){start, product_draw(c, start + 1, size)};
}

void product_set_attr(product_case *c, sm_attr_key key, const int64_t *list, int count)
{
    c->attrs[c->node.attr_count++] = (sm_attr){key, {SM_COPY(c->arena, list, count), count}};
}

sm_shape product_build(product_case *c, sm_op op, const sm_shape *operands, int count,
                       const sm_shape *result)
{
    static const sm_origin origin = {.name = "product"};
    sm_graph *graph = sm_graph_create(c->arena, "test");
    sm_value *values[3];
    for (int i = 0; i < count; i++)
        values[i] = sm_region_add_parameter(graph, graph->body, &operands[i]);
    sm_node model = {.op = op, .origin = &origin, .operands = values, .attrs = c->attrs};
    model.operand_count = count;
    model.attr_count = c->node.attr_count;
    model.result_count = 1;
    sm_node *node;
    sm_error err;
    if (sm_build(&(sm_builder){graph, graph->body}, &model, result, &node, &err) != SM_OK)
        fail_msg("%s", err.text);
    c->node = *node;
    return node->results[0]->shape;
}

/* Views */

static sm_view lay_out(product_case *c, sm_type type, const sm_box *box, bool may_repeat)
{
    sm_view view = {.type = type, .box = *box};
    int64_t order[SM_MAX_RANK] = {0}, step = 1, first = 0, last = 0;
    product_shuffle(c, order, box->rank);
    bool plain = product_draw(c, 0, 1), row_major = c->row_major || product_draw(c, 0, 1);
    for (int i = box->rank - 1; i >= 0; i--) {
        int64_t d = row_major ? i : order[i], size = sm_max(1, sm_span_length(box->span[d]));
        int64_t twist = plain ? -1 : product_draw(c, 0, 9);
        if (twist == 0 && may_repeat)
            continue;
        step += twist == 1 || twist == 2 ? twist : 0;
        view.stride[d] = twist == 3 ? -step : step;
        *(twist == 3 ? &first : &last) += (size - 1) * step;
        step *= size;
    }
    if (sm_box_elements(box) == 0)
        return view;
    size_t bytes = (size_t)((first + last + 1) * sm_type_size(type));
    char *memory = malloc(bytes);
    assert_non_null(memory);
    sm_arena_defer(c->arena, free, memory);
    view.data = (char *)memset(memory, UNTOUCHED, bytes) + first * sm_type_size(type);
    return view;
}

static bool is_inexact(const product_case *c)
{
    return sm_type_is_inexact(c->type[0]) || sm_type_is_inexact(c->type[1]) ||
           sm_type_is_inexact(c->type[2]);
}

static void draw_element(product_case *c, sm_type type, char *element)
{
    sm_type part = sm_type_component(type);
    if (!is_inexact(c) && c->type[2] != SM_PRED) {
        sm_scalar_set_integer(type, element, (int64_t)draw_bits(c));
        return;
    }
    /* The second operand has more bits than a bf16 or an f16 holds, where its type allows. */
    int64_t limit = c->operands[0].data && part == SM_F32 && product_draw(c, 0, 63) == 0 ? 4099 : 3;
    for (int at = 0; at < sm_type_size(type); at += sm_type_size(part))
        sm_scalar_set_real(part, element + at, (double)product_draw(c, -limit, limit));
}

sm_view product_operand(product_case *c, sm_type type, const sm_box *box)
{
    sm_view view = lay_out(c, type, box, true);
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(box, index); more; more = sm_box_next(box, index))
        draw_element(c, type, view.data + sm_view_offset(&view, index));
    return view;
}

sm_view product_result(product_case *c, const sm_box *box)
{
    return lay_out(c, c->type[2], box, false);
}

/* Definitions */

static const char *element_at(const sm_view *view, const int64_t *index)
{
    int64_t offset = 0;
    for (int d = 0; d < view->box.rank; d++) {
        if (index[d] < view->box.span[d].start || index[d] >= view->box.span[d].stop)
            return NULL;
        offset += (index[d] - view->box.span[d].start) * view->stride[d];
    }
    return view->data + offset * sm_type_size(view->type);
}

static double _Complex number_of(sm_type type, const char *element)
{
    sm_type part = sm_type_component(type);
    return CMPLX(sm_scalar_real(part, element),
                 part == type ? 0 : sm_scalar_real(part, element + sm_type_size(part)));
}

static uint64_t bits_of(sm_type type, const char *element)
{
    return (uint64_t)sm_scalar_index(type == SM_U64 ? SM_S64 : type, element);
}

void product_add_term(const product_case *c, product_sum *sum, const int64_t *left,
                      const int64_t *right)
{
    const char *x = element_at(&c->operands[0], left), *y = element_at(&c->operands[1], right);
    if (!x || !y)
        return;
    if (sm_type_kind(c->type[2]) == SM_KIND_COMPLEX)
        sum->number += number_of(c->type[0], x) * number_of(c->type[1], y);
    else if (is_inexact(c))
        sum->number += sm_scalar_real(c->type[0], x) * sm_scalar_real(c->type[1], y);
    else
        sum->bits += bits_of(c->type[0], x) * bits_of(c->type[1], y);
}

static bool holds(const product_case *c, const char *element, product_sum sum)
{
    sm_type type = c->type[2], part = sm_type_component(type);
    char expected[SM_MAX_ELEMENT_SIZE];
    if (!is_inexact(c)) {
        sm_scalar_set_integer(type, expected, type == SM_PRED ? sum.bits != 0 : (int64_t)sum.bits);
        return memcmp(element, expected, (size_t)sm_type_size(type)) == 0;
    }
    sm_scalar_set_real(part, expected, creal(sum.number));
    if (part != type)
        sm_scalar_set_real(part, expected + sm_type_size(part), cimag(sum.number));
    double _Complex got = number_of(type, element), wanted = number_of(type, expected);
    return got == wanted || (isnan(creal(got)) && isnan(creal(wanted)));
}

/* Running */

typedef struct {
    sm_view result, taken;
    atomic_llong count;
} collector;

/* Moves the box out of the result, so that one that comes early or twice gives wrong values. */
static void collect_box(void *context, const sm_box *box, int thread)
{
    (void)thread;
    collector *all = context;
    sm_view from = sm_view_crop(&all->result, box), to = sm_view_crop(&all->taken, box);
    char untouched[SM_MAX_ELEMENT_SIZE];
    sm_view_copy(&to, &from);
    sm_view_fill(&from, memset(untouched, UNTOUCHED, sizeof untouched));
    all->count += sm_box_elements(box);
}

static void run_with_epilogue(product_case *c, const sm_kernel *kernel, const sm_call *call,
                              void *scratch)
{
    int64_t count = sm_box_elements(&c->result.box);
    void *memory = sm_alloc(c->arena, (size_t)count, (size_t)sm_type_size(c->result.type));
    collector all = {c->result, sm_view_dense(c->result.type, &c->result.box, memory), 0};
    sm_product_run(kernel, call, scratch, &(sm_epilogue){collect_box, &all});
    assert_int_equal(all.count, count);
    sm_view_copy(&c->result, &all.taken);
}

void product_run(product_case *c)
{
    sm_prepare *prepare = c->node.op == SM_OP_DOT          ? sm_prepare_dot
                          : c->node.op == SM_OP_RAGGED_DOT ? sm_prepare_ragged_dot
                                                           : sm_prepare_convolution;
    sm_call call = {&c->node, c->operands, &c->result, &c->cpu};
    sm_kernel kernel;
    sm_error err;
    assert_int_equal(prepare(c->arena, &call, &kernel, &err), SM_OK);
    void *scratch = NULL;
    assert_int_equal(posix_memalign(&scratch, 64, (size_t)kernel.scratch_bytes), 0);
    memset(scratch, UNTOUCHED, (size_t)kernel.scratch_bytes);
    if (sm_product_takes_epilogue(&c->node) && product_draw(c, 0, 1))
        run_with_epilogue(c, &kernel, &call, scratch);
    else
        kernel.run(kernel.state, &call, scratch);
    free(scratch);
}

/* Whether the gaps between the result's elements are as they were. Overwrites the elements. */
static bool gaps_are_untouched(const sm_view *view)
{
    int64_t size = sm_type_size(view->type), low = 0, high = 0, index[SM_MAX_RANK];
    for (bool more = sm_box_first(&view->box, index); more; more = sm_box_next(&view->box, index)) {
        int64_t offset = sm_view_offset(view, index);
        memset(view->data + offset, UNTOUCHED, (size_t)size);
        low = sm_min(low, offset);
        high = sm_max(high, offset);
    }
    for (int64_t at = low; at < high; at++)
        if ((unsigned char)view->data[at] != UNTOUCHED)
            return false;
    return true;
}

static void compare_result(const product_case *c, int seed)
{
    const sm_view *result = &c->result;
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&result->box, index); more;
         more = sm_box_next(&result->box, index)) {
        product_sum sum =
            c->node.op == SM_OP_CONVOLUTION ? convolution_element(c, index) : dot_element(c, index);
        if (!holds(c, element_at(result, index), sum))
            fail_msg("seed %d on %s: %s%s x %s%s gives a wrong %s%s", seed, sm_isa_name(c->cpu.isa),
                     sm_type_name(c->type[0]), sm_box_text(&c->operands[0].box).text,
                     sm_type_name(c->type[1]), sm_box_text(&c->operands[1].box).text,
                     sm_type_name(c->type[2]), sm_box_text(&result->box).text);
    }
    if (!gaps_are_untouched(result))
        fail_msg("seed %d on %s: a write outside the result", seed, sm_isa_name(c->cpu.isa));
}

static void draw_types(product_case *c)
{
    bool mixed = product_draw(c, 0, 1);
    for (int i = 0; i < 3; i++)
        c->type[i] = mixed || i == 0 ? (sm_type)product_draw(c, 0, SM_TYPE_COUNT - 1) : c->type[0];
    if (sm_type_kind(c->type[0]) == SM_KIND_COMPLEX || sm_type_kind(c->type[1]) == SM_KIND_COMPLEX)
        c->type[2] = product_draw(c, 0, 1) ? SM_C64 : SM_C128;
}

/* Tiny caches give small cases several blocks along every side. */
static void start_case(product_case *c, product_maker *make, sm_isa isa, const sm_type *types,
                       int seed)
{
    *c = (product_case){.arena = sm_arena_create(), .cpu = sm_cpu_plain(isa)};
    c->random = (uint64_t)seed << 32;
    if (product_draw(c, 0, 1)) {
        c->cpu.l1_bytes = product_draw(c, 0, 4096);
        c->cpu.l2_bytes = product_draw(c, 0, 32768);
        c->cpu.l3_bytes = product_draw(c, 0, 65536);
    }
    if (types)
        memcpy(c->type, types, sizeof c->type);
    else
        draw_types(c);
    make(c);
}

void check_products(product_maker *make, sm_isa isa, const sm_type *types, int count)
{
    static int seed; /* goes on from call to call, so that each tries new shapes */
    for (int i = 0; i < fixture_rounds(count); i++, seed++) {
        product_case c;
        start_case(&c, make, isa, types, seed);
        product_run(&c);
        compare_result(&c, seed);
        sm_arena_destroy(c.arena);
    }
}

/* Runs the case, and moves its result to a dense copy. */
static sm_view take_result(product_case *c)
{
    product_run(c);
    const sm_view *result = &c->result;
    void *elements = sm_alloc(c->arena, (size_t)sm_box_elements(&result->box),
                              (size_t)sm_type_size(result->type));
    sm_view copy = sm_view_dense(result->type, &result->box, elements);
    sm_view_copy(&copy, result);
    assert_true(gaps_are_untouched(result));
    return copy;
}

/* The order of a sum may change the sign of a zero or a NaN. */
static bool same_value(sm_type type, const char *a, const char *b)
{
    if (memcmp(a, b, (size_t)sm_type_size(type)) == 0)
        return true;
    double x = sm_scalar_real(type, a), y = sm_scalar_real(type, b);
    return sm_type_kind(type) == SM_KIND_REAL && (x == y || (isnan(x) && isnan(y)));
}

void check_products_against_portable(product_maker *make, sm_isa isa, const sm_type *types,
                                     int count)
{
    static int seed;
    for (int i = 0; i < fixture_rounds(count); i++, seed++) {
        product_case c;
        start_case(&c, make, isa, types, seed);
        sm_view got = take_result(&c);
        c.cpu = sm_cpu_plain(SM_ISA_PORTABLE);
        sm_view wanted = take_result(&c);
        int64_t size = sm_type_size(got.type);
        for (int64_t at = 0; at < sm_box_elements(&got.box) * size; at += size)
            if (!same_value(got.type, got.data + at, wanted.data + at))
                fail_msg("seed %d on %s: %s%s x %s%s differs from the portable kernel's", seed,
                         sm_isa_name(isa), sm_type_name(types[0]),
                         sm_box_text(&c.operands[0].box).text, sm_type_name(types[1]),
                         sm_box_text(&c.operands[1].box).text);
        sm_arena_destroy(c.arena);
    }
}

static void make_inexact(product_case *c, const sm_view *view)
{
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&view->box, index); more; more = sm_box_next(&view->box, index))
        sm_scalar_set_real(view->type, view->data + sm_view_offset(view, index),
                           (double)product_draw(c, -9999, 9999) / 777);
}

static void *result_on_threads(product_case *c, int threads)
{
    sm_error err;
    assert_int_equal(sm_pool_create(c->arena, threads, NULL, &c->cpu.pool, &err), SM_OK);
    return take_result(c).data;
}

void check_products_on_threads(product_maker *make, sm_isa isa, sm_type type, int count)
{
    for (int seed = 0; seed < fixture_rounds(count); seed++) {
        product_case c;
        start_case(&c, make, isa, (sm_type[]){type, type, SM_F32}, seed);
        make_inexact(&c, &c.operands[0]);
        make_inexact(&c, &c.operands[1]);
        void *alone = result_on_threads(&c, 1), *shared = result_on_threads(&c, 2 + seed % 4);
        assert_memory_equal(alone, shared, (size_t)sm_box_elements(&c.result.box) * sizeof(float));
        sm_arena_destroy(c.arena);
    }
}
