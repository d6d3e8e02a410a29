/* An interpreter that steps all devices together. Outside manual regions they share each tensor. */
#include "tests/support/reference.h"

#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/kernel.h"
#include "ir/emit.h"

typedef const void **instances; /* a tensor's elements on each device */

typedef struct {
    sm_arena *arena;
    int devices, partitions;
    instances *values; /* by id */
    sm_error *err;
} interpreter;

static instances new_instances(const interpreter *in)
{
    return SM_NEW(in->arena, const void *, in->devices);
}

static instances of(const interpreter *in, const sm_value *value)
{
    return in->values[value->id];
}

static void *zeros(const interpreter *in, const sm_shape *shape)
{
    return sm_alloc(in->arena, (size_t)sm_shape_bytes(shape), 1);
}

/* The first device that has the same operands as `device`. */
static int first_alike(const interpreter *in, const sm_node *node, int device)
{
    for (int other = 0;; other++) {
        int i = 0;
        while (i < node->operand_count &&
               of(in, node->operands[i])[other] == of(in, node->operands[i])[device])
            i++;
        if (i == node->operand_count)
            return other;
    }
}

static sm_status compute(interpreter *in, const sm_node *node, int device)
{
    const void **operands = SM_NEW(in->arena, const void *, node->operand_count);
    void **results = SM_NEW(in->arena, void *, node->result_count);
    int twin = first_alike(in, node, device);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = of(in, node->operands[i])[device];
    for (int i = 0; i < node->result_count; i++) {
        instances result = of(in, node->results[i]);
        results[i] = twin < device ? NULL : zeros(in, &node->results[i]->shape);
        result[device] = twin < device ? result[twin] : results[i];
    }
    return twin < device ? SM_OK : sm_kernel_evaluate(in->arena, node, operands, results, in->err);
}

/* Replaces `*total` by the reducer's result for it and `term`, or by `term` if it is NULL. A NULL
 * reducer adds. */
static sm_status accumulate(interpreter *in, const sm_node *node, const sm_region *reducer,
                            const void **total, const void *term)
{
    if (!*total) {
        *total = term;
        return SM_OK;
    }
    const sm_shape *shape = &node->operands[0]->shape;
    sm_graph *graph = sm_graph_create(in->arena, NULL);
    sm_emitter e = {graph, graph->body, node->origin};
    sm_region *function = reducer ? sm_region_clone(graph, reducer)
                                  : sm_emit_monoid_function(&e, shape->type, SM_SUM);
    sm_value *x = sm_region_add_parameter(graph, graph->body, shape);
    sm_node model = {.op = SM_OP_FUSION,
                     .origin = node->origin,
                     .operands = (sm_value *[]){x, x},
                     .operand_count = 2,
                     .regions = &function,
                     .region_count = 1,
                     .result_count = 1};
    const void *operands[] = {*total, term};
    void *result = zeros(in, shape);
    *total = result;
    return sm_kernel_evaluate(in->arena, sm_region_append(graph, graph->body, &model, shape),
                              operands, &result, in->err);
}

/* Block `index[d]` along each dimension d, when a tensor is cut into blocks of the given shape. */
static sm_view block_of(const sm_shape *shape, const void *elements, const sm_shape *block,
                        const int64_t *index)
{
    sm_box whole = sm_box_whole(shape), part = whole;
    for (int d = 0; d < shape->rank; d++)
        part.span[d] = (sm_span){index[d] * block->dim[d], (index[d] + 1) * block->dim[d]};
    sm_view view = sm_view_dense(shape->type, &whole, (void *)elements);
    return sm_view_crop(&view, &part);
}

static const int64_t first_block[SM_MAX_RANK];

/* A device's place in a manual region's boundary. */
typedef struct {
    int64_t block[SM_MAX_RANK];
    int64_t manual, term;
} place;

static place place_of(const sm_node *node, const sm_shape *global, const sm_shape *local,
                      int device)
{
    const sm_sharding *grid = node->boundary;
    int64_t rest = sm_ints_find(grid->devices, device % grid->devices.count) / grid->replicated;
    place p = {.term = rest % grid->unreduced, .manual = rest / grid->unreduced % grid->manual};
    p.manual += device / grid->devices.count * grid->manual;
    rest /= grid->unreduced * grid->manual;
    for (int d = grid->rank - 1; d >= 0; rest /= grid->tiles[d--])
        if (local->dim[d])
            p.block[d] = rest % grid->tiles[d] * (global->dim[d] / local->dim[d]) / grid->tiles[d];
    return p;
}

static const void *to_local(interpreter *in, const sm_node *node, int device)
{
    const sm_shape *global = &node->operands[0]->shape, *local = &node->results[0]->shape;
    place p = place_of(node, global, local, device);
    sm_view from = block_of(global, of(in, node->operands[0])[device], local, p.block);
    sm_view to = block_of(local, zeros(in, local), local, first_block);
    sm_view_copy(&to, &from);
    return to.data;
}

static sm_status to_global(interpreter *in, const sm_node *node, int device, const void **out)
{
    const sm_shape *local = &node->operands[0]->shape, *global = &node->results[0]->shape;
    place *places = SM_NEW(in->arena, place, in->devices);
    for (int d = 0; d < in->devices; d++)
        places[d] = place_of(node, global, local, d);
    for (int d = 0; d < device; d++)
        if (places[d].manual == places[device].manual) {
            *out = of(in, node->results[0])[d];
            return SM_OK;
        }
    *out = zeros(in, global);
    for (int d = 0; d < in->devices; d++) {
        if (places[d].manual != places[device].manual || places[d].term)
            continue;
        const void *sum = NULL;
        for (place p = places[d]; p.term < node->boundary->unreduced; p.term++) {
            int holder = 0;
            while (memcmp(&places[holder], &p, sizeof p) != 0)
                holder++;
            SM_TRY(accumulate(in, node, NULL, &sum, of(in, node->operands[0])[holder]));
        }
        sm_view from = block_of(local, sum, local, first_block);
        sm_view to = block_of(global, *out, local, places[d].block);
        sm_view_copy(&to, &from);
    }
    return SM_OK;
}

/* Copies piece `from_index` along the node's split dimension, if it has one, to piece `to_index`
 * along its joined one. */
static void copy_piece(const sm_node *node, int size, const void *source, int from_index,
                       const void *result, int to_index)
{
    const sm_shape *x = &node->operands[0]->shape;
    sm_shape piece = *x;
    int64_t from_block[SM_MAX_RANK] = {0}, to_block[SM_MAX_RANK] = {0};
    int64_t dimension = sm_attr_int(node, SM_ATTR_DIMENSION);
    if (node->op != SM_OP_ALL_GATHER) {
        piece.dim[dimension] /= size;
        from_block[dimension] = from_index;
    }
    if (node->op == SM_OP_ALL_TO_ALL)
        dimension = sm_attr_int(node, SM_ATTR_CONCAT_DIMENSION);
    to_block[dimension] = to_index;
    sm_view from = block_of(x, source, &piece, from_block);
    sm_view to = block_of(&node->results[0]->shape, result, &piece, to_block);
    sm_view_copy(&to, &from);
}

/* The node's groups as devices, for the replica or partition that `device` is in. */
static sm_ints groups_around(const interpreter *in, const sm_node *node, int device)
{
    sm_ints ids = sm_attr_list(node, SM_ATTR_GROUPS);
    int64_t *devices = SM_NEW(in->arena, int64_t, ids.count), partition = device % in->partitions;
    for (int i = 0; i < ids.count; i++)
        devices[i] = sm_attr_int(node, SM_ATTR_GROUP_MODE) == SM_CROSS_REPLICA
                         ? ids.at[i] * in->partitions + partition
                         : device - partition + ids.at[i];
    return (sm_ints){devices, ids.count};
}

/* The output of the member at `position`, with the rows that each member sends it. */
static const void *ragged_rows(const interpreter *in, const sm_node *node, const int64_t *members,
                               int position)
{
    const sm_shape *input = &node->operands[1]->shape, *output = &node->results[0]->shape;
    int64_t size = sm_attr_int(node, SM_ATTR_GROUP_SIZE),
            row = sm_shape_bytes(input) / input->dim[0];
    int64_t pieces = node->operands[2]->shape.dim[0] / size;
    char *result = sm_copy(in->arena, of(in, node->operands[0])[members[position]],
                           (size_t)sm_shape_bytes(output), 1);
    for (int64_t i = 0; i < size * pieces; i++) {
        int64_t sender = members[i / pieces], entry = position * pieces + i % pieces;
        const char *rows = of(in, node->operands[1])[sender];
        int64_t from = ((const int32_t *)of(in, node->operands[2])[sender])[entry];
        int64_t count = ((const int32_t *)of(in, node->operands[3])[sender])[entry];
        int64_t to = ((const int32_t *)of(in, node->operands[4])[sender])[entry];
        for (int64_t k = 0; k < count && from + k < input->dim[0]; k++)
            memcpy(result + (to + k) * row, rows + (from + k) * row, (size_t)row);
    }
    return result;
}

static sm_status collective(interpreter *in, const sm_node *node, int device, const void **out)
{
    sm_ints groups = groups_around(in, node, device);
    instances x = of(in, node->operands[0]);
    *out = zeros(in, &node->results[0]->shape);
    if (node->op == SM_OP_COLLECTIVE_PERMUTE) {
        for (int i = 0; i < groups.count; i += 2)
            if (groups.at[i + 1] == device)
                *out = x[groups.at[i]];
        return SM_OK;
    }
    int size = (int)sm_attr_int(node, SM_ATTR_GROUP_SIZE), listed = sm_ints_find(groups, device);
    int position = listed % size;
    const int64_t *members = groups.at + listed - position;
    if (node->op == SM_OP_RAGGED_ALL_TO_ALL) {
        *out = ragged_rows(in, node, members, position);
        return SM_OK;
    }
    const void *total = NULL;
    for (int i = 0; i < size; i++)
        if (node->region_count)
            SM_TRY(accumulate(in, node, node->regions[0], &total, x[members[i]]));
        else if (node->op != SM_OP_COLLECTIVE_BROADCAST)
            copy_piece(node, size, x[members[i]], position, *out, i);
    if (node->op == SM_OP_REDUCE_SCATTER)
        copy_piece(node, size, total, position, *out, 0);
    if (node->op == SM_OP_ALL_REDUCE)
        *out = total;
    if (node->op == SM_OP_COLLECTIVE_BROADCAST)
        *out = x[members[0]];
    return SM_OK;
}

static sm_status run_on_device(interpreter *in, const sm_node *node, int device)
{
    const void **result = &of(in, node->results[0])[device];
    switch (node->op) {
    case SM_OP_CONSTANT:
        *result = node->literal;
        return SM_OK;
    case SM_OP_CONSTRAIN:
    case SM_OP_BARRIER:
    case SM_OP_RELOCATE:
        for (int i = 0; i < node->result_count; i++)
            of(in, node->results[i])[device] = of(in, node->operands[i])[device];
        return SM_OK;
    case SM_OP_PARTITION_ID:
        *result = SM_COPY(in->arena, &(int){device % in->partitions}, 1);
        return SM_OK;
    case SM_OP_REPLICA_ID:
        *result = SM_COPY(in->arena, &(int){device / in->partitions}, 1);
        return SM_OK;
    case SM_OP_TO_LOCAL:
        *result = to_local(in, node, device);
        return SM_OK;
    case SM_OP_TO_GLOBAL:
        return to_global(in, node, device, result);
    default:
        return sm_op_describe(node->op)->collective ? collective(in, node, device, result)
                                                    : compute(in, node, device);
    }
}

static sm_status run_region(interpreter *in, const sm_region *region, sm_value *const *arguments);

static int64_t index_on(const interpreter *in, const sm_value *scalar, int device)
{
    return sm_scalar_index(scalar->shape.type, of(in, scalar)[device]);
}

/* Every device runs a region, and those that it was meant for keep its results. */
static void keep_results(interpreter *in, const sm_node *node, const sm_region *region, int device)
{
    for (int i = 0; i < node->result_count; i++)
        of(in, node->results[i])[device] = of(in, region->results.at[i])[device];
}

static sm_status run_while(interpreter *in, const sm_node *node)
{
    const sm_region *condition = node->regions[0], *body = node->regions[1];
    for (int i = 0; i < node->result_count; i++)
        in->values[node->results[i]->id] =
            SM_COPY(in->arena, of(in, node->operands[i]), in->devices);
    for (int64_t trips = 0;; trips++) {
        SM_TRY(run_region(in, condition, node->results));
        bool any = false;
        for (int d = 0; d < in->devices; d++)
            any |= index_on(in, condition->results.at[0], d) != 0;
        if (sm_attr_present(node, SM_ATTR_TRIP_COUNT) &&
            any != (trips < sm_attr_int(node, SM_ATTR_TRIP_COUNT)))
            return sm_fail_at(in->err, SM_FAILED, node->origin, "the trip count is wrong");
        if (!any)
            return SM_OK;
        SM_TRY(run_region(in, body, node->results));
        for (int d = 0; d < in->devices; d++)
            if (index_on(in, condition->results.at[0], d))
                keep_results(in, node, body, d);
    }
}

static sm_status run_conditional(interpreter *in, const sm_node *node)
{
    for (int r = 0, last = node->region_count - 1; r <= last; r++) {
        SM_TRY(run_region(in, node->regions[r], NULL));
        for (int d = 0; d < in->devices; d++) {
            int64_t index = index_on(in, node->operands[0], d);
            if (r == (index < 0 || index > last ? last : index))
                keep_results(in, node, node->regions[r], d);
        }
    }
    return SM_OK;
}

static sm_status run_region(interpreter *in, const sm_region *region, sm_value *const *arguments)
{
    for (int i = 0; arguments && i < region->parameters.count; i++)
        in->values[region->parameters.at[i]->id] =
            SM_COPY(in->arena, of(in, arguments[i]), in->devices);
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        for (int i = 0; i < node->result_count; i++)
            in->values[node->results[i]->id] = new_instances(in);
        if (sm_op_is_control(node->op))
            SM_TRY(node->op == SM_OP_WHILE ? run_while(in, node) : run_conditional(in, node));
        for (int d = 0; !sm_op_is_control(node->op) && d < in->devices; d++)
            SM_TRY(run_on_device(in, node, d));
    }
    return SM_OK;
}

const void *reference_input(sm_arena *arena, const sm_graph *graph, const void *const *inputs,
                            int input, int replica)
{
    const sm_shape *shape = &graph->body->parameters.at[input]->shape;
    const int64_t bytes = sm_shape_bytes(shape);
    if (!replica || !bytes || graph->inputs.at[input].same_in_replicas)
        return inputs[input];
    char *rotated = SM_NEW(arena, char, bytes);
    for (int64_t i = 0; i < bytes; i++)
        rotated[i] = ((
            const char *)inputs[input])[(i + (int64_t)replica * sm_type_size(shape->type)) % bytes];
    return rotated;
}

sm_status reference_run(sm_arena *arena, const sm_graph *graph, int devices,
                        const void *const *inputs, const void ***outputs, sm_error *err)
{
    interpreter in = {arena, devices, devices / graph->replica_count,
                      SM_NEW(arena, instances, graph->value_count), err};
    const sm_region *body = graph->body;
    for (int i = 0; i < body->parameters.count; i++) {
        instances input = in.values[body->parameters.at[i]->id] = new_instances(&in);
        for (int d = 0; d < devices; d++)
            input[d] =
                reference_input(arena, graph, inputs, i, d / (devices / graph->replica_count));
    }
    SM_TRY(run_region(&in, body, NULL));
    const void **next = *outputs = SM_NEW(arena, const void *, devices * body->results.count);
    for (int d = 0; d < devices; d++)
        for (int i = 0; i < body->results.count; i++)
            *next++ = of(&in, body->results.at[i])[d];
    return SM_OK;
}
