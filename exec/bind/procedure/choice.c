/* Estimates the sizes and times of nodes in procedures. */
#include "exec/bind/procedure/choice.h"

#include <math.h>

#include "exec/bind/procedure/solves.h"
#include "exec/codegen/compiler.h"
#include "exec/codegen/elementwise.h"
#include "partition/cost/load.h"

enum {
    MOST_VECTORS =
        16, /* in a tensor that is inlined; the operands of a product may have twice that */
    MOST_INLINED_SIZE = 600,
    CALL_SIZE = 12,
    FUNCTION_SIZE = 20,    /* of exp and the like */
    SMALL_BYTES = 64 << 10 /* beside larger tensors, calling kernels costs nothing */
};

static const double call_ns = 30, brief_ns = 5e6;

static bool runs(const sm_executable *x, const sm_node *node)
{
    const sm_memory_plan *memory = x->plan->memory;
    if (!sm_node_runs(x->plan, node) || memory->is_needless[node->id])
        return false;
    return node->op != SM_OP_COPY ||
           memory->buffer_of[node->operands[0]->id] != memory->buffer_of[node->results[0]->id];
}

/* Operand or result number `stream`, or NULL if the node touches only a part of it. */
static const sm_value *touched(const sm_executable *x, const sm_node *node, int stream)
{
    sm_planned_buffer *const *buffer_of = x->plan->memory->buffer_of;
    const bool is_result = stream >= node->operand_count;
    const bool picks = node->op == SM_OP_DYNAMIC_SLICE || node->op == SM_OP_GATHER;
    const bool updates = (node->op == SM_OP_DYNAMIC_UPDATE || node->op == SM_OP_SCATTER) &&
                         buffer_of[node->operands[0]->id] == buffer_of[node->results[0]->id];
    if (((picks || updates) && stream == 0) || (updates && is_result))
        return NULL;
    return is_result ? node->results[stream - node->operand_count] : node->operands[stream];
}

static double touched_bytes(const sm_executable *x, const sm_node *node)
{
    double most = 0;
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        if (touched(x, node, i))
            most = fmax(most, sm_tile_bytes(touched(x, node, i)));
    return most;
}

/* Sizes */

/* Ranks with different instruction sets must choose alike, so sizes count vectors of 256 bits. */
static int lanes_of(sm_type type)
{
    return sm_lanes_for(SM_ISA_AVX2, type);
}

static int64_t vectors_in(const sm_value *value)
{
    return sm_ceil_div(value->placement->largest, lanes_of(value->shape.type));
}

static int64_t function_size(const sm_region *function)
{
    int64_t size = function->parameters.count;
    for (int i = 0; i < function->nodes.count; i++)
        size += sm_op_describe(function->nodes.at[i]->op)->costly ? FUNCTION_SIZE : 1;
    return size;
}

static int64_t product_size(const sm_node *node)
{
    const sm_type type = sm_code_wide_type(node->results[0]->shape.type);
    if (type == SM_PRED || sm_code_wide_type(node->operands[0]->shape.type) != type ||
        sm_code_wide_type(node->operands[1]->shape.type) != type)
        return 0;
    const sm_box lhs = sm_placement_box(node->operands[0]->placement, 0);
    const sm_ints contracting = sm_attr_list(node, SM_ATTR_LHS_CONTRACTING);
    int64_t terms = node->results[0]->placement->largest;
    for (int i = 0; i < contracting.count; i++)
        terms *= sm_max(sm_span_length(lhs.span[contracting.at[i]]), 1);
    return 4 * sm_ceil_div(terms, lanes_of(type)) + 4;
}

/* A sum of narrow floats is left to the kernel, which rounds it only once. */
static int64_t scatter_size(const sm_node *node, int64_t vectors)
{
    const sm_type type = node->regions[0]->results.at[0]->shape.type;
    if (node->result_count > 1 || node->results[0]->shape.type != type ||
        node->operands[2]->shape.type != type ||
        (sm_type_is_inexact(type) && sm_type_bits(type) < 32 &&
         sm_region_monoid(node->regions[0]) != SM_NO_MONOID))
        return 0;
    const int64_t positions = node->operands[1]->placement->largest;
    return positions * 2 * CALL_SIZE +
           (positions + vectors) * (function_size(node->regions[0]) + 2);
}

static int64_t solve_size(const sm_executable *x, const sm_node *node)
{
    if (!node->result_count)
        return 0;
    sm_arena *arena = sm_arena_child(x->arena);
    const int64_t size = sm_solve_size(arena, node, lanes_of(node->results[0]->shape.type));
    sm_arena_destroy(arena);
    return size;
}

static int64_t size_by_op(const sm_executable *x, const sm_node *node, int64_t vectors)
{
    switch (node->op) {
    case SM_OP_FUSION:
        return vectors * (function_size(node->regions[0]) +
                          3 * sm_attr_list(node, SM_ATTR_MONOIDS).count + 1);
    case SM_OP_REDUCE:
    case SM_OP_REDUCE_TILE:
        return (vectors + 3) * function_size(node->regions[0]);
    case SM_OP_DOT:
        return product_size(node);
    case SM_OP_DYNAMIC_SLICE:
    case SM_OP_DYNAMIC_UPDATE:
        return CALL_SIZE + 2 * vectors;
    case SM_OP_GATHER:
        return node->operands[1]->placement->largest * CALL_SIZE + 2 * vectors;
    case SM_OP_SCATTER:
        return scatter_size(node, vectors);
    case SM_OP_CHOLESKY:
    case SM_OP_TRIANGULAR_SOLVE:
    case SM_OP_CUSTOM_CALL:
        return solve_size(x, node);
    case SM_OP_COPY:
    case SM_OP_RESHAPE:
    case SM_OP_BROADCAST:
    case SM_OP_TRANSPOSE:
    case SM_OP_REVERSE:
    case SM_OP_SLICE:
    case SM_OP_IOTA:
    case SM_OP_PAD:
    case SM_OP_CONCATENATE:
        return vectors;
    default:
        return sm_op_describe(node->op)->elementwise ? vectors * FUNCTION_SIZE : 0;
    }
}

int sm_inlined_size(const sm_executable *x, const sm_node *node)
{
    if (!runs(x, node))
        return 0;
    if (node->op == SM_OP_DYNAMIC_SLICE && x->plan->memory->storage[node->results[0]->id].is_cursor)
        return CALL_SIZE;
    int64_t vectors = 1;
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        if (touched(x, node, i))
            vectors = sm_max(vectors, vectors_in(touched(x, node, i)));
    if (vectors > (node->op == SM_OP_DOT ? 2 * MOST_VECTORS : MOST_VECTORS))
        return 0;
    const int64_t size = size_by_op(x, node, vectors);
    return size <= MOST_INLINED_SIZE ? (int)size : 0;
}

/* Each device decides for itself, so each must have the predicate. */
static bool decides_alone(const sm_node *node)
{
    if (sm_attr_present(node, SM_ATTR_TRIP_COUNT))
        return true;
    const sm_value *predicate =
        node->op == SM_OP_WHILE ? node->regions[0]->results.at[0] : node->operands[0];
    return !predicate->placement->holders && !predicate->placement->partial;
}

int sm_procedure_size(const sm_executable *x, const sm_node *node)
{
    enum { TOO_LARGE = SM_MOST_PROCEDURE_SIZE + 1 };
    if (sm_node_is_exchange(node) || sm_op_describe(node->op)->routed || node->cluster ||
        node->has_side_effect)
        return TOO_LARGE;
    if (!sm_op_is_control(node->op))
        return !runs(x, node) ? 0 : sm_inlined_size(x, node) ? sm_inlined_size(x, node) : CALL_SIZE;
    int size = decides_alone(node) ? CALL_SIZE : TOO_LARGE;
    for (int r = 0; r < node->region_count; r++)
        for (int i = 0; size < TOO_LARGE && i < node->regions[r]->nodes.count; i++)
            size += sm_procedure_size(x, node->regions[r]->nodes.at[i]);
    return size;
}

/* The kernels that a run of the node's regions calls, or -1 if any has a large tensor. */
static double small_kernels(const sm_executable *x, const sm_node *node)
{
    if (!sm_op_is_control(node->op))
        return !runs(x, node) ? 0 : touched_bytes(x, node) > SMALL_BYTES ? -1 : 1;
    double count = 0;
    for (int r = 0; r < node->region_count; r++)
        for (int i = 0; i < node->regions[r]->nodes.count; i++) {
            const double inner = small_kernels(x, node->regions[r]->nodes.at[i]);
            if (inner < 0)
                return -1;
            count += inner;
        }
    return node->op == SM_OP_WHILE ? count * sm_expected_trips(node) : count;
}

bool sm_loop_gets_procedures(const sm_executable *x, const sm_node *loop)
{
    const double kernels = x->cpu.compiler ? small_kernels(x, loop) : -1;
    return kernels > 0 && sm_compiler_pays(x->cpu.compiler, loop, kernels * call_ns);
}

/* Times */

static double regions_nanoseconds(const sm_executable *x, const sm_node *node, bool only_brief)
{
    double time = 1;
    for (int r = 0; r < node->region_count; r++)
        for (int i = 0; i < node->regions[r]->nodes.count; i++) {
            const double each = sm_node_nanoseconds(x, node->regions[r]->nodes.at[i]);
            time += only_brief && each >= brief_ns ? 0 : each;
        }
    return time;
}

double sm_node_nanoseconds(const sm_executable *x, const sm_node *node)
{
    if (node->op == SM_OP_WHILE && !sm_attr_present(node, SM_ATTR_TRIP_COUNT))
        return INFINITY;
    if (node->op == SM_OP_WHILE)
        return regions_nanoseconds(x, node, false) * fmax(sm_expected_trips(node), 1);
    if (node->op == SM_OP_CONDITIONAL)
        return regions_nanoseconds(x, node, false);
    if (!runs(x, node) || sm_inlined_size(x, node))
        return 0.5 * sm_inlined_size(x, node);

    return call_ns + touched_bytes(x, node) * (node->op == SM_OP_FUSION ? 0.25 : 1);
}

double sm_trip_nanoseconds(const sm_executable *x, const sm_node *loop)
{
    return regions_nanoseconds(x, loop, true);
}

bool sm_is_brief(const sm_executable *x, const sm_node *node)
{
    return sm_node_nanoseconds(x, node) < brief_ns;
}
