/* Making up calls of kernels, and running them in awkward layouts. */
#include "tests/support/kernels.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/codegen/compiler.h"
#include "ir/builder.h"
#include "tests/support/hlo.h"

enum { SMALL = 200, MEDIUM = 12000, LARGE = 300000, GARBAGE = 0xA5 };

static sm_isa isa_for(int round)
{
    if (round % 3 == 2 && sm_isa_available(SM_ISA_AVX2))
        return SM_ISA_AVX2;
    return round % 3 ? sm_isa_best() : SM_ISA_PORTABLE;
}

void kernel_cases(void **state)
{
    const kernel_suite *suite = *state;
    static const sm_origin origin = {.name = "tested"};
    sm_arena *arena = sm_arena_create();
    sm_pool *pool;
    assert_done(sm_pool_create(arena, 3, NULL, &pool, &fixture_error));
    for (int round = 0; round < fixture_rounds(suite->count); round++) {
        kernel_case c = {.arena = sm_arena_child(arena), .seed = (uint64_t)round, .round = round};
        c.budget = round % 100 == 9 ? LARGE : round % 8 == 3 ? MEDIUM : SMALL;
        c.cpu = sm_cpu_plain(isa_for(round));
        c.cpu.pool = c.budget == LARGE ? pool : NULL;
        if (round % 13 == 5 && c.cpu.isa != SM_ISA_PORTABLE)
            c.cpu.compiler = sm_compiler_create(c.arena, SM_COMPILE_ALWAYS);
        c.graph = sm_graph_create(c.arena, "f");
        c.node = (sm_node){
            .origin = &origin, .operands = c.values, .regions = c.regions, .attrs = c.attrs};
        suite->test(&c);
        sm_arena_destroy(c.arena);
    }
    sm_arena_destroy(arena);
}

int64_t kernel_draw(kernel_case *c, int64_t low, int64_t high)
{
    return low + fixture_draw(&c->seed, high - low + 1);
}

sm_type kernel_draw_type(kernel_case *c)
{
    return (sm_type)kernel_draw(c, 0, SM_TYPE_COUNT - 1);
}

sm_shape kernel_draw_shape(kernel_case *c, sm_type type, int least_rank)
{
    sm_shape shape = {.type = type, .rank = (int)kernel_draw(c, least_rank, 4)};
    int64_t order[SM_MAX_RANK], room = c->budget;
    kernel_draw_order(c, order, shape.rank);
    for (int i = 0; i < shape.rank; i++) {
        bool is_long = c->budget > SMALL && (i == shape.rank - 1 || !kernel_draw(c, 0, 3));
        int64_t size = kernel_draw(c, 1, is_long ? room : sm_min(room, 7));
        shape.dim[order[i]] = kernel_draw(c, 0, 40) ? size : 0;
        room /= size;
    }
    return shape;
}

sm_span kernel_draw_part(kernel_case *c, int64_t size)
{
    if (!size || kernel_draw(c, 0, 1))
        return (sm_span){0, size};
    int64_t start = kernel_draw(c, 0, size - 1);
    return (sm_span){start, kernel_draw(c, start + 1, size)};
}

void kernel_draw_order(kernel_case *c, int64_t *list, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t other = kernel_draw(c, 0, i);
        list[i] = other < i ? list[other] : i;
        list[other] = i;
    }
}

static sm_view new_dense(kernel_case *c, sm_type type, const sm_box *box)
{
    return sm_view_dense(type, box,
                         SM_NEW(c->arena, char, sm_box_elements(box) * sm_type_size(type)));
}

sm_view *kernel_operand(kernel_case *c, const sm_shape *shape, int64_t low, int64_t high)
{
    int i = c->node.operand_count++;
    sm_box box = sm_box_whole(shape);
    c->values[i] = sm_region_add_parameter(c->graph, c->graph->body, shape);
    c->whole[i] = new_dense(c, shape->type, &box);
    c->needed[i] = (sm_box){.rank = shape->rank};
    sm_type part = sm_type_component(shape->type);
    for (int64_t at = 0, bytes = sm_shape_bytes(shape); at < bytes; at += sm_type_size(part))
        sm_scalar_set_integer(part, c->whole[i].data + at, kernel_draw(c, low, high));
    return &c->whole[i];
}

void kernel_attr(kernel_case *c, sm_attr_key key, const int64_t *list, int count)
{
    c->attrs[c->node.attr_count++] = (sm_attr){key, {SM_COPY(c->arena, list, count), count}};
}

void kernel_number(kernel_case *c, sm_attr_key key, int64_t value)
{
    kernel_attr(c, key, &value, 1);
}

void kernel_function(kernel_case *c, const char *instructions, sm_type type)
{
    const char *text = sm_format(c->arena, "HloModule f\nENTRY f {\n%s\n}", instructions);
    for (const char *mark; (mark = strchr(text, '@'));)
        text = sm_format(c->arena, "%.*s%s[]%s", (int)(mark - text), text, sm_type_name(type),
                         mark + 1);
    c->regions[c->node.region_count++] = sm_region_clone(c->graph, hlo_graph(c->arena, text)->body);
}

bool kernel_build(kernel_case *c, sm_op op, const sm_shape *declared, int declared_count)
{
    sm_node *built;
    c->node.op = op;
    c->node.result_count = declared_count;
    assert_done(sm_build(&(sm_builder){c->graph, c->graph->body}, &c->node, declared, &built,
                         &fixture_error));
    c->node = *built;
    c->node.operands = c->values;
    c->box = sm_box_whole(&built->results[built->result_count - 1]->shape);
    for (int d = 0; d < c->box.rank; d++)
        c->box.span[d] = kernel_draw_part(c, c->box.span[d].stop);
    return sm_box_elements(&c->box) > 0;
}

const void *kernel_read(kernel_case *c, int operand, const int64_t *index)
{
    const sm_view *whole = &c->whole[operand];
    for (int d = 0; d < whole->box.rank; d++) {
        sm_span *span = &c->needed[operand].span[d];
        span->start = sm_span_length(*span) ? sm_min(span->start, index[d]) : index[d];
        span->stop = sm_max(span->stop, index[d] + 1);
    }
    return whole->data + sm_view_offset(whole, index);
}

double kernel_value(kernel_case *c, int operand, const int64_t *index)
{
    return sm_scalar_real(c->whole[operand].type, kernel_read(c, operand, index));
}

void kernel_copy(kernel_case *c, char *element, int operand, const int64_t *index)
{
    memcpy(element, kernel_read(c, operand, index), (size_t)sm_type_size(c->whole[operand].type));
}

int64_t kernel_attr_at(const kernel_case *c, sm_attr_key key, int i)
{
    return sm_attr_list(&c->node, key).at[i];
}

double complex kernel_complex(const sm_view *view, const int64_t *index)
{
    sm_type part = sm_type_component(view->type);
    const char *element = view->data + sm_view_offset(view, index);
    double imaginary = part == view->type ? 0 : sm_scalar_real(part, element + sm_type_size(part));
    return sm_scalar_real(part, element) + I * imaginary;
}

/* An allocation of its own, so that the sanitizer sees past its ends. */
static char *new_garbage(kernel_case *c, int64_t bytes)
{
    void *memory;
    assert_int_equal(posix_memalign(&memory, 64, (size_t)bytes), 0);
    sm_arena_defer(c->arena, free, memory);
    return memset(memory, GARBAGE, (size_t)bytes);
}

/* Dense, or else with its dimensions in any order, some reversed, and gaps. */
static sm_view new_layout(kernel_case *c, sm_type type, const sm_box *box)
{
    sm_view view = sm_view_dense(type, box, NULL);
    int64_t order[SM_MAX_RANK], room = sm_box_elements(box), first = 0;
    if (room && !c->dense && kernel_draw(c, 0, 1)) {
        kernel_draw_order(c, order, box->rank);
        room = 1;
        for (int i = 0; i < box->rank; i++) {
            int64_t stride = room + !kernel_draw(c, 0, 3);
            int64_t reach = stride * (sm_span_length(box->span[order[i]]) - 1);
            bool reversed = !kernel_draw(c, 0, 4);
            view.stride[order[i]] = reversed ? -stride : stride;
            first += reversed ? reach : 0;
            room += reach;
        }
    }
    view.data = new_garbage(c, room * sm_type_size(type)) + first * sm_type_size(type);
    return view;
}

sm_view *kernel_run(kernel_case *c, const sm_box *boxes)
{
    sm_view views[KERNEL_OPERANDS + KERNEL_RESULTS] = {0}, bare[SM_COUNT(views)];
    sm_view *results = views + KERNEL_OPERANDS;
    for (int i = 0; i < c->node.operand_count; i++) {
        sm_view part = sm_view_crop(&c->whole[i], &c->needed[i]);
        views[i] = new_layout(c, part.type, &part.box);
        sm_view_copy(&views[i], &part);
    }
    for (int i = 0; i < c->node.result_count; i++)
        results[i] =
            c->in_place && !i ? *views : new_layout(c, c->node.results[i]->shape.type, &boxes[i]);
    for (int i = 0; i < SM_COUNT(views); i++) {
        bare[i] = views[i];
        bare[i].data = NULL;
    }
    sm_kernel kernel;
    assert_done(sm_kernel_prepare(c->arena,
                                  &(sm_call){&c->node, bare, bare + KERNEL_OPERANDS, &c->cpu},
                                  &kernel, &fixture_error));
    assert_done(sm_compiler_finish(c->cpu.compiler, NULL, &fixture_error));
    kernel.run(kernel.state, &(sm_call){&c->node, views, results, &c->cpu},
               new_garbage(c, kernel.scratch_bytes));
    sm_view *dense = SM_NEW(c->arena, sm_view, c->node.result_count);
    for (int i = 0; i < c->node.result_count; i++) {
        dense[i] = new_dense(c, results[i].type, &boxes[i]);
        sm_view_copy(&dense[i], &results[i]);
    }
    return dense;
}

static void compare(const kernel_case *c, const sm_view *got, const sm_view *expected)
{
    int64_t size = sm_type_size(got->type), bytes = sm_box_elements(&got->box) * size;
    for (int64_t at = 0; at < bytes; at += size)
        if (memcmp(got->data + at, expected->data + at, (size_t)size) != 0)
            fail_msg("round %d: element %lld of %s %s is %g, not %g", c->round,
                     (long long)(at / size), sm_type_name(got->type), sm_box_text(&got->box).text,
                     sm_scalar_real(got->type, got->data + at),
                     sm_scalar_real(got->type, expected->data + at));
}

void kernel_check(kernel_case *c, kernel_definition *define)
{
    int count = c->node.result_count;
    sm_view expected[KERNEL_RESULTS];
    for (int i = 0; i < count; i++)
        expected[i] = new_dense(c, c->node.results[i]->shape.type, &c->box);
    int64_t index[SM_MAX_RANK] = {0};
    for (bool more = sm_box_first(&c->box, index); more; more = sm_box_next(&c->box, index)) {
        char *elements[KERNEL_RESULTS];
        for (int i = 0; i < count; i++)
            elements[i] = expected[i].data + sm_view_offset(&expected[i], index);
        define(c, index, elements);
    }
    const sm_view *got = kernel_run(c, (sm_box[KERNEL_RESULTS]){c->box, c->box, c->box});
    for (int i = 0; i < count; i++)
        compare(c, &got[i], &expected[i]);
}
