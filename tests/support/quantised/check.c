/* Compares dots that absorb their weights' ops with the same ops run one by one. */
#include "tests/support/quantised/check.h"

#include "base/scalar.h"
#include "ir/builder.h"
#include "partition/prepare/quantised/quantised.h"
#include "tests/support/hlo.h"
#include "tests/support/quantised/spellings.h"

const char *run_node_by_node(sm_arena *arena, const sm_graph *graph, const void *const *inputs,
                             const sm_cpu *cpu)
{
    const sm_region *body = graph->body;
    const void **data = SM_NEW(arena, const void *, graph->value_count);
    for (int i = 0; i < body->parameters.count; i++)
        data[body->parameters.at[i]->id] = inputs[i];
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        const void **operands = SM_NEW(arena, const void *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = data[node->operands[i]->id];
        void *result = SM_NEW(arena, char, sm_shape_bytes(&node->results[0]->shape));
        assert_done(sm_kernel_run_whole(arena, cpu, node, operands, &result, &fixture_error));
        data[node->results[0]->id] = result;
    }
    return data[body->results.at[0]->id];
}

sm_graph *with_absorbing_dots(sm_arena *arena, const sm_graph *graph)
{
    sm_graph *prepared;
    assert_done(sm_simplify(arena, graph, sm_kernel_evaluate, &prepared, &fixture_error));
    sm_absorb_dequantisation(prepared, sm_kernel_evaluate);
    assert_done(sm_verify(prepared, &fixture_error));
    for (int n = 0; n < prepared->body->nodes.count; n++)
        if (prepared->body->nodes.at[n]->op == SM_OP_DOT)
            fail_msg("a dot absorbs nothing in\n%s", hlo_listing(arena, prepared));
    return prepared;
}

typedef struct {
    sm_graph *graph;
    uint64_t seed;
    SM_LIST(const void *) inputs;
} drawn_product;

static const sm_origin origin = {.name = "product"};

static sm_value *add_input(void *context, const sm_shape *shape, int64_t low, int64_t high)
{
    drawn_product *p = context;
    sm_arena *arena = p->graph->arena;
    char *elements = SM_NEW(arena, char, sm_shape_bytes(shape));
    for (int64_t at = 0; at < sm_shape_bytes(shape); at += sm_type_size(shape->type))
        sm_scalar_set_integer(shape->type, elements + at,
                              low + fixture_draw(&p->seed, high - low + 1));
    SM_PUSH(arena, p->inputs, elements);
    SM_PUSH(arena, p->graph->inputs, (sm_port){.name = "input", .origin = &origin});
    return sm_region_add_parameter(p->graph, p->graph->body, shape);
}

static void check_product(sm_arena *arena, const sm_cpu *cpu, uint64_t seed, int64_t most_weights)
{
    drawn_product p = {sm_graph_create(arena, NULL), .seed = seed};
    sm_value *result = emit_quantised_product(&(sm_emitter){p.graph, p.graph->body, &origin}, seed,
                                              most_weights, add_input, &p);
    sm_region_add_result(p.graph, p.graph->body, result);
    SM_PUSH(arena, p.graph->outputs, (sm_port){.origin = &origin});
    const sm_cpu plain = sm_cpu_plain(SM_ISA_PORTABLE);
    const sm_graph *absorbing = with_absorbing_dots(arena, p.graph);
    const float *expected = (const float *)run_node_by_node(arena, p.graph, p.inputs.at, &plain);
    const float *got = (const float *)run_node_by_node(arena, absorbing, p.inputs.at, cpu);
    for (int64_t i = 0; i < sm_shape_elements(&result->shape); i++)
        if (got[i] != expected[i])
            fail_msg("with %s, element %d is %.9g and not %.9g in\n%s", sm_isa_name(cpu->isa),
                     (int)i, got[i], expected[i], hlo_listing(arena, absorbing));
}

void check_quantised_products(const sm_cpu *cpu, int count, int64_t most_weights)
{
    for (int round = 0; round < fixture_rounds(count); round++) {
        sm_arena *arena = sm_arena_create();
        check_product(arena, cpu, (uint64_t)round << 32 | (uint64_t)(most_weights + cpu->isa),
                      most_weights);
        sm_arena_destroy(arena);
    }
}
