/* Builds NEST nodes, and answers questions about them. */
#include "partition/nests/node.h"

#include <string.h>

#include "base/map.h"

typedef SM_LIST(int64_t) loop_list;

typedef struct {
    sm_arena *arena;
    sm_graph *plan;
    const sm_nest_group *group;
    sm_region *region;
    sm_node **copies; /* by member */
    sm_map parameters;
    sm_values operands, results;
    loop_list operand_loops, result_loops;
} builder;

static void find_operand_loops(const sm_member *member, int operand, int64_t *loops)
{
    for (int d = 0; d < member->node->operands[operand]->shape.rank; d++) {
        const int factor = sm_followed_factor(member->node, operand, d);
        loops[d] = factor < 0 ? factor : member->loop[factor];
    }
}

/* A scatter's table gets a parameter of its own, since the nest writes to it. */
static sm_value *parameter_for(builder *b, const sm_member *member, int operand)
{
    sm_value *value = member->node->operands[operand];
    int64_t key[2 + SM_MAX_RANK] = {value->id, member->node->op == SM_OP_SCATTER && operand == 0};
    find_operand_loops(member, operand, key + 2);
    void **known = sm_map_slot(&b->parameters, key, sizeof key);
    if (*known)
        return *known;
    sm_value *parameter = sm_region_add_parameter(b->plan, b->region, &value->shape);
    parameter->placement = value->placement;
    SM_PUSH(b->arena, b->operands, value);
    for (int d = 0; d < value->shape.rank; d++)
        SM_PUSH(b->arena, b->operand_loops, key[2 + d]);
    return *known = parameter;
}

static sm_value **copy_operands(builder *b, const sm_member *member)
{
    const sm_node *node = member->node;
    sm_value **operands = SM_NEW(b->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        const sm_member *producer = sm_member_behind(b->group, node, i);
        operands[i] =
            producer ? b->copies[producer - b->group->members]->results[node->operands[i]->index]
                     : parameter_for(b, member, i);
    }
    return operands;
}

static sm_node *copy_member(builder *b, const sm_member *member)
{
    const sm_node *node = member->node;
    int64_t loops[SM_MAX_NEST_FACTORS];
    for (int f = 0; f < member->factors.count; f++)
        loops[f] = member->loop[f];
    sm_attr *attrs = SM_NEW(b->arena, sm_attr, node->attr_count + 1);
    for (int i = 0; i < node->attr_count; i++)
        attrs[i] = node->attrs[i];
    attrs[node->attr_count] = (sm_attr){SM_ATTR_LOOPS, {loops, member->factors.count}};
    sm_region *function = node->region_count ? sm_region_clone(b->plan, node->regions[0]) : NULL;
    sm_shape *shapes = SM_NEW(b->arena, sm_shape, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = node->results[i]->shape;
    sm_node model = *node;
    model.operands = copy_operands(b, member);
    model.regions = &function;
    model.attrs = attrs;
    model.attr_count++;
    sm_node *copy = sm_region_append(b->plan, b->region, &model, shapes);
    for (int i = 0; i < node->result_count; i++)
        copy->results[i]->placement = node->results[i]->placement;
    return copy;
}

static void add_results(builder *b, const sm_member *member, const sm_node *copy)
{
    int64_t loops[SM_MAX_RANK] = {0};
    for (int d = 0; d < member->factors.kept; d++)
        loops[d] = member->loop[d];
    if (copy->op == SM_OP_SCATTER)
        find_operand_loops(member, 0, loops);
    for (int i = 0; i < copy->result_count; i++) {
        sm_region_add_result(b->plan, b->region, copy->results[i]);
        SM_PUSH(b->plan->arena, b->results, member->node->results[i]);
        for (int d = 0; d < copy->results[i]->shape.rank; d++)
            SM_PUSH(b->arena, b->result_loops, loops[d]);
    }
}

sm_node *sm_make_nest(sm_arena *temporary, sm_graph *plan, const sm_nest_group *group)
{
    builder b = {.arena = temporary,
                 .plan = plan,
                 .group = group,
                 .region = sm_region_create(plan),
                 .copies = SM_NEW(temporary, sm_node *, group->count),
                 .parameters = {.arena = temporary}};
    for (int m = group->count - 1; m >= 0; m--) {
        b.copies[m] = copy_member(&b, &group->members[m]);
        if (group->members[m].role == SM_MEMBER_STORED)
            add_results(&b, &group->members[m], b.copies[m]);
    }
    for (int i = 0; i < b.result_loops.count; i++)
        SM_PUSH(temporary, b.operand_loops, b.result_loops.at[i]);
    const sm_node *last = group->members[0].node;
    const sm_attr loops = {SM_ATTR_LOOPS, {b.operand_loops.at, b.operand_loops.count}};
    const sm_node model = {.op = SM_OP_NEST,
                           .origin = last->origin,
                           .operands = b.operands.at,
                           .operand_count = b.operands.count,
                           .regions = &b.region,
                           .region_count = 1,
                           .attrs = &loops,
                           .attr_count = 1};
    sm_node *nest = sm_region_append(plan, sm_region_create(plan), &model, NULL);
    nest->parent = last->parent;
    nest->results = b.results.at;
    nest->result_count = b.results.count;
    return nest;
}

static const sm_value *stream_of(const sm_node *nest, int stream)
{
    return stream < nest->operand_count ? nest->operands[stream]
                                        : nest->results[stream - nest->operand_count];
}

sm_ints sm_nest_loops_of(const sm_node *nest, int stream)
{
    int first = 0;
    for (int s = 0; s < stream; s++)
        first += stream_of(nest, s)->shape.rank;
    return (sm_ints){sm_attr_list(nest, SM_ATTR_LOOPS).at + first,
                     stream_of(nest, stream)->shape.rank};
}

int sm_nest_scatter_table(const sm_node *nest)
{
    const sm_node *last = nest->regions[0]->results.at[nest->result_count - 1]->node;
    return last->op == SM_OP_SCATTER ? last->operands[0]->index : -1;
}

/* A kernel stores an element only after all loads that have the same indices of the loops. */
bool sm_nest_can_overwrite(const sm_node *nest, int result, int operand)
{
    const int table = sm_nest_scatter_table(nest);
    if (table >= 0 && (result == nest->result_count - 1 || operand == table))
        return result == nest->result_count - 1 && operand == table;
    const sm_value *from = nest->operands[operand], *to = nest->results[result];
    const sm_ints read = sm_nest_loops_of(nest, operand);
    const sm_ints written = sm_nest_loops_of(nest, nest->operand_count + result);
    const size_t rank = (size_t)read.count;
    return sm_type_size(from->shape.type) == sm_type_size(to->shape.type) &&
           read.count == written.count && !memcmp(read.at, written.at, rank * sizeof *read.at) &&
           !memcmp(from->placement->dim, to->placement->dim, rank * sizeof(sm_split *));
}

bool sm_nest_reduces_over(const sm_node *nest, int64_t loop)
{
    const sm_region *region = nest->regions[0];
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (sm_ints_find(sm_attr_list(node, SM_ATTR_LOOPS), loop) >= sm_nest_factors_of(node).kept)
            return true;
    }
    return false;
}

bool sm_nest_is_shift_invariant(const sm_node *nest)
{
    const sm_region *region = nest->regions[0];
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (node->op == SM_OP_IOTA || sm_needs_memory(node, 0))
            return false;
    }
    return true;
}
