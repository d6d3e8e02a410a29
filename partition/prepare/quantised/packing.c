/* Packs 4-bit tensors. A value that is packed keeps its identity and changes its shape, and each
 * use that needs the other form gets a conversion of its own, so that no converted copy lives
 * long. */
#include "partition/prepare/quantised/packing.h"

#include <string.h>

#include "ir/emit.h"

typedef struct {
    sm_graph *graph;
    int value_count;           /* before the pass */
    const sm_shape **unpacked; /* by value id: the shape of a value before it was packed, or NULL */
} packer;

bool sm_can_pack(const sm_shape *shape)
{
    return sm_type_bits(shape->type) == 4 && shape->rank > 0 && shape->rank < SM_MAX_RANK &&
           sm_shape_is_static(shape) && sm_shape_elements(shape) > 0 &&
           shape->dim[shape->rank - 1] % 2 == 0;
}

/* Bytes cannot be the terms of a sum of their halves, nor follow a tensor of another shape. */
static bool keeps_bytes_whole(const sm_sharding *sharding, const sm_shape *shape)
{
    if (!sharding)
        return true;
    if (sharding->kind == SM_SHARDING_UNREDUCED || sharding->in_group)
        return false;
    int last = shape->rank - 1;
    return sharding->kind != SM_SHARDING_TILED ||
           (sharding->unreduced == 1 &&
            sm_ceil_div(shape->dim[last], sharding->tiles[last]) % 2 == 0);
}

/* Values */

static bool is_packed(const packer *p, const sm_value *value)
{
    return value->id < p->value_count && p->unpacked[value->id];
}

static const sm_shape *program_shape(const packer *p, const sm_value *value)
{
    return is_packed(p, value) ? p->unpacked[value->id] : &value->shape;
}

static sm_shape bytes_of(sm_shape shape)
{
    shape.type = SM_U8;
    shape.dim[shape.rank - 1] /= 2;
    return shape;
}

static sm_shape pairs_of(sm_shape shape)
{
    shape.dim[shape.rank - 1] /= 2;
    shape.dim[shape.rank++] = 2;
    return shape;
}

static void define_packed(const packer *p, sm_value *value)
{
    p->unpacked[value->id] = SM_COPY(p->graph->arena, &value->shape, 1);
    value->shape = bytes_of(value->shape);
}

static sm_value *emit_repack(const sm_emitter *e, sm_value *x, sm_shape shape)
{
    const sm_node model = {.op = SM_OP_REPACK,
                           .origin = e->origin,
                           .operands = &x,
                           .operand_count = 1,
                           .result_count = 1};
    return sm_region_append(e->graph, e->region, &model, &shape)->results[0];
}

/* Gives the value packed or not, as is wanted. A conversion always runs on the devices. */
static sm_value *in_form(const packer *p, sm_region *region, const sm_origin *user, sm_value *value,
                         bool packed)
{
    if (is_packed(p, value) == packed)
        return value;
    sm_origin *origin = SM_COPY(p->graph->arena, user, 1);
    origin->on_host = false;
    const sm_emitter e = {p->graph, region, origin};
    const sm_shape *shape = program_shape(p, value), pairs = pairs_of(*shape);
    if (packed)
        return emit_repack(&e, sm_emit_reshape(&e, value, &pairs), bytes_of(*shape));
    return sm_emit_reshape(&e, emit_repack(&e, value, pairs), shape);
}

/* Ops that move whole bytes */

static int64_t last_of(sm_ints list)
{
    return list.count ? list.at[list.count - 1] : -1;
}

static int64_t last_size(const packer *p, const sm_value *value)
{
    const sm_shape *shape = program_shape(p, value);
    return shape->rank ? shape->dim[shape->rank - 1] : 0;
}

/* Whether the last dimension of a gather's result, or of a scatter's updates, is all of x's. */
static bool takes_whole_rows(const packer *p, const sm_node *node, const sm_value *windows)
{
    int last = node->operands[0]->shape.rank - 1;
    return last_of(sm_attr_list(node, SM_ATTR_WINDOW_DIMS)) == windows->shape.rank - 1 &&
           !sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), last) &&
           !sm_ints_has(sm_attr_list(node, SM_ATTR_OPERAND_BATCH), last) &&
           last_size(p, windows) == last_size(p, node->operands[0]);
}

static bool only_assigns(const sm_node *scatter)
{
    const sm_region *combiner = scatter->regions[0];
    return combiner->results.at[0] == combiner->parameters.at[1];
}

/* Whether operand i is one whose elements the op moves. */
static bool is_moved(const sm_node *node, int i)
{
    return i == 0 || node->op == SM_OP_CONCATENATE ||
           (node->op == SM_OP_DYNAMIC_UPDATE && i == 1) || (node->op == SM_OP_SCATTER && i == 2);
}

/* Whether an op whose tensors can all be packed keeps each pair of elements together. */
static bool keeps_pairs(const packer *p, const sm_node *node)
{
    const sm_value *x = node->operands[0], *result = node->results[0];
    int last = result->shape.rank - 1;
    switch (node->op) {
    case SM_OP_RESHAPE:
    case SM_OP_CONCATENATE:
    case SM_OP_RELOCATE:
    case SM_OP_ALL_GATHER:
    case SM_OP_COLLECTIVE_PERMUTE:
    case SM_OP_COLLECTIVE_BROADCAST:
        return true;
    case SM_OP_TRANSPOSE:
    case SM_OP_BROADCAST:
        return last_of(sm_attr_list(node, SM_ATTR_DIMENSIONS)) == last;
    case SM_OP_SLICE:
        return last_of(sm_attr_list(node, SM_ATTR_STRIDES)) == 1 &&
               last_of(sm_attr_list(node, SM_ATTR_STARTS)) % 2 == 0;
    case SM_OP_DYNAMIC_SLICE:
        return last_size(p, result) == last_size(p, x);
    case SM_OP_DYNAMIC_UPDATE:
        return last_size(p, node->operands[1]) == last_size(p, x);
    case SM_OP_GATHER:
        return takes_whole_rows(p, node, result);
    case SM_OP_SCATTER:
        return only_assigns(node) && takes_whole_rows(p, node, node->operands[2]);
    case SM_OP_CONSTRAIN:
        return keeps_bytes_whole(result->sharding, &result->shape);
    case SM_OP_TO_LOCAL:
        return keeps_bytes_whole(node->boundary, program_shape(p, x));
    case SM_OP_TO_GLOBAL:
        return keeps_bytes_whole(node->boundary, &result->shape);
    default:
        return false;
    }
}

/* An op works on bytes if it is given some, or if it may send its operand to other devices. */
static bool works_on_bytes(const packer *p, const sm_node *node)
{
    if (node->result_count != 1 || !node->operand_count || node->origin->on_host ||
        !sm_can_pack(&node->results[0]->shape))
        return false;
    bool gains = node->op == SM_OP_CONSTRAIN || sm_op_describe(node->op)->collective;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_shape *shape = program_shape(p, node->operands[i]);
        if (is_moved(node, i) &&
            (!sm_can_pack(shape) || shape->type != node->results[0]->shape.type))
            return false;
        gains |= is_moved(node, i) && is_packed(p, node->operands[i]);
    }
    return gains && keeps_pairs(p, node);
}

static void rewrite_for_bytes(const packer *p, sm_node *node)
{
    sm_attr *attrs = SM_COPY(p->graph->arena, node->attrs, node->attr_count);
    for (sm_attr *attr = attrs; attr < attrs + node->attr_count; attr++) {
        if (attr->key != SM_ATTR_STARTS && attr->key != SM_ATTR_LIMITS &&
            attr->key != SM_ATTR_SLICE_SIZES)
            continue;
        int64_t *list = SM_COPY(p->graph->arena, attr->value.at, attr->value.count);
        list[attr->value.count - 1] /= 2;
        attr->value.at = list;
    }
    node->attrs = attrs;
    if (node->op == SM_OP_SCATTER) {
        sm_region *combiner = node->regions[0] = sm_region_create(p->graph);
        const sm_shape byte = {.type = SM_U8};
        combiner->owner = node;
        sm_region_add_parameter(p->graph, combiner, &byte);
        sm_region_add_result(p->graph, combiner,
                             sm_region_add_parameter(p->graph, combiner, &byte));
    }
    define_packed(p, node->results[0]);
}

/* Regions */

static void pack_nodes(const packer *p, sm_region *region);

/* Packs each result of a loop, a conditional or a barrier that can be, and what stands for it. */
static void pack_state(const packer *p, sm_node *node)
{
    bool loops = node->op == SM_OP_WHILE;
    for (int i = 0; i < node->result_count && !node->origin->on_host; i++) {
        if (!sm_can_pack(&node->results[i]->shape) ||
            (node->op == SM_OP_BARRIER && !is_packed(p, node->operands[i])))
            continue;
        define_packed(p, node->results[i]);
        for (int r = 0; loops && r < node->region_count; r++)
            define_packed(p, node->regions[r]->parameters.at[i]);
    }
    for (int i = 0; i < node->operand_count; i++)
        node->operands[i] =
            in_form(p, node->parent, node->origin, node->operands[i],
                    node->op != SM_OP_CONDITIONAL && is_packed(p, node->results[i]));
    for (int r = 0; r < node->region_count; r++) {
        sm_region *region = node->regions[r];
        pack_nodes(p, region);
        for (int i = 0; !(loops && r == 0) && i < region->results.count; i++)
            region->results.at[i] = in_form(p, region, node->origin, region->results.at[i],
                                            is_packed(p, node->results[i]));
    }
}

static void pack_nodes(const packer *p, sm_region *region)
{
    sm_node **nodes = region->nodes.at;
    int count = region->nodes.count;
    memset(&region->nodes, 0, sizeof region->nodes);
    for (int n = 0; n < count; n++) {
        sm_node *node = nodes[n];
        if (sm_op_is_control(node->op) || node->op == SM_OP_BARRIER) {
            pack_state(p, node);
        } else {
            bool on_bytes = works_on_bytes(p, node);
            for (int i = 0; i < node->operand_count; i++)
                node->operands[i] = in_form(p, region, node->origin, node->operands[i],
                                            on_bytes && is_moved(node, i));
            if (on_bytes)
                rewrite_for_bytes(p, node);
        }
        SM_PUSH(p->graph->arena, region->nodes, node);
    }
}

/* Ports */

static const sm_shape *shape_to_pack(sm_arena *arena, const sm_port *port, const sm_value *value)
{
    bool packs = sm_can_pack(&value->shape) && keeps_bytes_whole(port->sharding, &value->shape);
    return packs ? SM_COPY(arena, &value->shape, 1) : NULL;
}

/* A carried result takes the place of its input, so it takes the input's form too. */
static void choose_ports(sm_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.at[i].unpacked =
            shape_to_pack(graph->arena, &graph->outputs.at[i], graph->body->results.at[i]);
    for (int i = 0; i < graph->inputs.count; i++) {
        sm_port *input = &graph->inputs.at[i];
        input->unpacked = shape_to_pack(graph->arena, input, graph->body->parameters.at[i]);
        if (input->fed_by)
            graph->outputs.at[input->fed_by - 1].unpacked = input->unpacked;
    }
}

void sm_pack_narrow_tensors(sm_graph *graph)
{
    sm_arena *temporary = sm_arena_child(graph->arena);
    const packer p = {graph, graph->value_count,
                      SM_NEW(temporary, const sm_shape *, graph->value_count)};
    sm_region *body = graph->body;
    choose_ports(graph);
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.at[i].unpacked)
            define_packed(&p, body->parameters.at[i]);
    pack_nodes(&p, body);
    for (int i = 0; i < graph->outputs.count; i++)
        body->results.at[i] = in_form(&p, body, graph->outputs.at[i].origin, body->results.at[i],
                                      graph->outputs.at[i].unpacked != NULL);
    sm_arena_destroy(temporary);
}
