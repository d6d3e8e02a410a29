#include "tests/support/graphs/whole.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/arguments.h"
#include "exec/kernels/kernel.h"
#include "tests/support/hlo.h"
#include "tests/support/plans.h"
#include "tests/support/reference.h"

static const sm_origin by_hand = {.name = "test"};

whole_program *whole_create(sm_arena *arena)
{
    whole_program *p = SM_NEW(arena, whole_program, 1);
    sm_graph *graph = sm_graph_create(arena, NULL);
    p->e.emit = (sm_emitter){graph, graph->body, &by_hand};
    p->seed = 1;
    return p;
}

lettered whole_input(whole_program *p, sm_type type, const char *letters, double low, double high)
{
    sm_graph *graph = p->e.emit.graph;
    const sm_shape shape = einsum_shape(&p->e, type, letters);
    const int64_t steps = sm_type_is_inexact(type) ? 1000 : (int64_t)fmax(high - low, 1);
    char *elements = SM_NEW(graph->arena, char, sm_shape_bytes(&shape));
    for (int64_t at = 0; at < sm_shape_bytes(&shape); at += sm_type_size(type))
        sm_scalar_set_real(type, elements + at,
                           low + (double)fixture_draw(&p->seed, steps + 1) * (high - low) /
                                     (double)steps);
    SM_PUSH(graph->arena, p->inputs, elements);
    SM_PUSH(graph->arena, graph->inputs, (sm_port){.name = letters, .origin = &by_hand});
    return (lettered){sm_region_add_parameter(graph, graph->body, &shape), letters};
}

void *whole_elements(const whole_program *p, lettered input)
{
    return (void *)p->inputs.at[input.value->index];
}

void whole_split(const whole_program *p, lettered input, char letter, int devices)
{
    sm_graph *graph = p->e.emit.graph;
    const char *tiles = "";
    for (const char *own = input.letters; *own; own++)
        tiles = sm_format(graph->arena, "%s%s%d", tiles, *tiles ? "," : "",
                          *own == letter ? devices : 1);
    const char *text = sm_format(
        graph->arena,
        "HloModule m\nENTRY e { ROOT x = %s parameter(0), sharding={devices=[%s]<=[%d]} }",
        sm_shape_text(&input.value->shape).text, tiles, devices);
    graph->inputs.at[input.value->index].sharding =
        hlo_graph(graph->arena, text)->inputs.at[0].sharding;
}

void whole_output(const whole_program *p, lettered x)
{
    sm_graph *graph = p->e.emit.graph;
    sm_region_add_result(graph, graph->body, x.value);
    SM_PUSH(graph->arena, graph->outputs, (sm_port){.origin = &by_hand});
}

const sm_plan *whole_plan(const whole_program *p, sm_plan_options options)
{
    sm_plan *plan;
    options.default_device_count = 1;
    options.verify = true;
    options.evaluate = sm_kernel_evaluate;
    assert_done(
        sm_plan_create(p->e.emit.graph->arena, p->e.emit.graph, &options, &plan, &fixture_error));
    return plan;
}

static int count_in(const sm_region *region, sm_op op)
{
    int count = 0;
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        count += node->op == op;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            count += count_in(node->regions[r], op);
    }
    return count;
}

int whole_count(const sm_plan *plan, sm_op op)
{
    return count_in(plan->graph->body, op);
}

/* Copies between a whole tensor and the tiles of an input or output. */
static void copy_tiles(const sm_plan *plan, const sm_arguments *arguments, sm_port_side side,
                       int port, const sm_shape *shape, void *elements)
{
    const sm_box all = sm_box_whole(shape);
    const sm_view whole = sm_view_dense(shape->type, &all, elements);
    for (int device = 0; device < plan->device_count; device++) {
        sm_view tile;
        if (!sm_arguments_tile(arguments, side, port, device, &tile))
            continue;
        const sm_view part = sm_view_crop(&whole, &tile.box);
        sm_view_copy(side == SM_INPUT_SIDE ? &tile : &part, side == SM_INPUT_SIDE ? &part : &tile);
    }
}

const void *const *whole_run(const whole_program *p, const sm_plan *plan, int threads)
{
    const sm_graph *graph = p->e.emit.graph;
    sm_arena *arena = sm_arena_child(graph->arena);
    sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    assert_done(sm_pool_create(arena, threads, NULL, &cpu.pool, &fixture_error));
    assert_done(check_scratch(arena, plan, &cpu, &fixture_error));
    sm_device_map map;
    assert_done(sm_device_map_create(plan->device_count, 1, &map, &fixture_error));
    sm_executable *x;
    sm_runtime *runtime = sm_runtime_on_cpu(arena, sm_world_alone(arena), cpu);
    assert_done(sm_executable_bind(arena, runtime, plan, map, NULL, &x, &fixture_error));
    sm_arguments arguments;
    assert_done(sm_arguments_create(arena, x, &arguments, &fixture_error));
    for (int i = 0; i < p->inputs.count; i++)
        copy_tiles(plan, &arguments, SM_INPUT_SIDE, i, &graph->body->parameters.at[i]->shape,
                   (void *)p->inputs.at[i]);
    assert_done(sm_execute(x, &arguments, &fixture_error));
    void **outputs = SM_NEW(graph->arena, void *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        const sm_shape *shape = &graph->body->results.at[i]->shape;
        outputs[i] = SM_NEW(graph->arena, char, sm_shape_bytes(shape));
        copy_tiles(plan, &arguments, SM_OUTPUT_SIDE, i, shape, outputs[i]);
    }
    sm_arena_destroy(arena);
    return (const void *const *)outputs;
}

static void check_output(const sm_shape *shape, const char *got, const char *wanted,
                         double tolerance)
{
    const int size = sm_type_size(shape->type);
    double largest = 0;
    for (int64_t at = 0; at < sm_shape_bytes(shape); at += size)
        if (isfinite(sm_scalar_real(shape->type, wanted + at)))
            largest = fmax(largest, fabs(sm_scalar_real(shape->type, wanted + at)));
    for (int64_t at = 0; at < sm_shape_bytes(shape); at += size) {
        const double a = sm_scalar_real(shape->type, got + at);
        const double b = sm_scalar_real(shape->type, wanted + at);
        if (isnan(b) ? !isnan(a) : !(a == b || fabs(a - b) <= tolerance * largest))
            fail_msg("element %" PRId64 " of %s is %g, but should be %g", at / size,
                     sm_shape_text(shape).text, a, b);
    }
}

void whole_check(const whole_program *p, const void *const *outputs, double tolerance)
{
    const sm_graph *graph = p->e.emit.graph;
    const void **expected;
    assert_done(reference_run(graph->arena, graph, 1, p->inputs.at, &expected, &fixture_error));
    for (int i = 0; i < graph->outputs.count; i++)
        check_output(&graph->body->results.at[i]->shape, outputs[i], expected[i], tolerance);
}
