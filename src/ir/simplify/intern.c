/* Common subexpression elimination: a node is looked up by a key that encodes all that it does. */
#include <string.h>

#include "ir/simplify/simplifier.h"

/* Literals longer than this are compared by address, which saves reading a model's weights. */
enum { MAX_COMPARED_BYTES = 1 << 16 };

static void put(sm_simplifier *s, int64_t word)
{
    SM_PUSH(s->scratch, s->key, word);
}

static void put_address(sm_simplifier *s, const void *address)
{
    put(s, (int64_t)(intptr_t)address);
}

static void put_ints(sm_simplifier *s, sm_ints list)
{
    put(s, list.count);
    for (int i = 0; i < list.count; i++)
        put(s, list.at[i]);
}

static void put_bytes(sm_simplifier *s, const void *bytes, size_t size)
{
    put(s, (int64_t)size);
    for (size_t at = 0; at < size; at += sizeof(int64_t)) {
        int64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        put(s, word);
    }
}

static void **slot_of_key(sm_simplifier *s, sm_map *map)
{
    size_t size = (size_t)s->key.count * sizeof *s->key.at;
    s->key.count = 0;
    return sm_map_slot(map, s->key.at, size);
}

static void put_axes(sm_simplifier *s, const sm_mesh *mesh, sm_axis_refs axes)
{
    put(s, axes.count);
    for (int i = 0; i < axes.count; i++) {
        const char *name = mesh->axes[axes.at[i].axis].name;
        put_bytes(s, name, name ? strlen(name) : 0);
        put_ints(s, SM_INTS(axes.at[i].pre_size, axes.at[i].size));
    }
}

static void put_sharding(sm_simplifier *s, const sm_sharding *sharding)
{
    put_ints(s, SM_INTS(sharding->kind, sharding->manual, sharding->unreduced, sharding->replicated,
                        sharding->reduction, sharding->open_dims, sharding->in_group,
                        sharding->group));
    put_ints(s, (sm_ints){sharding->tiles, sharding->rank});
    put_ints(s, sharding->devices);
    put_bytes(s, sharding->priority, sizeof sharding->priority);
    put_address(s, sharding->elements);
    const sm_named_sharding *named = sharding->named;
    if (!named)
        return;
    for (int d = 0; d < sharding->rank; d++)
        put_axes(s, named->mesh, named->dim[d]);
    put_axes(s, named->mesh, named->manual);
    put_axes(s, named->mesh, named->unreduced);
}

/* The first sharding that was seen with this content. This function uses s->key, so call it before
 * starting another key. */
static const sm_sharding *representative(sm_simplifier *s, const sm_sharding *sharding)
{
    if (!sharding)
        return NULL;
    put_address(s, sharding);
    void **by_address = slot_of_key(s, &s->shardings);
    if (!*by_address) {
        put_sharding(s, sharding);
        void **by_content = slot_of_key(s, &s->shardings);
        if (!*by_content)
            *by_content = (void *)sharding;
        *by_address = *by_content;
    }
    return *by_address;
}

static void put_attrs(sm_simplifier *s, const sm_node *node)
{
    uint64_t keys[SM_ATTR_COUNT / 64 + 1] = {0};
    for (int i = 0; i < node->attr_count; i++) {
        unsigned key = node->attrs[i].key;
        keys[key / 64] |= (uint64_t)(node->attrs[i].value.count > 0) << key % 64;
    }
    for (int word = 0; word < SM_COUNT(keys); word++) {
        put(s, (int64_t)keys[word]);
        for (uint64_t rest = keys[word]; rest; rest &= rest - 1)
            put_ints(s, sm_attr_list(node, (sm_attr_key)(64 * word + __builtin_ctzll(rest))));
    }
}

static void put_result(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    put(s, shape->type);
    put_ints(s, (sm_ints){shape->dim, shape->rank});
    if (node->op != SM_OP_CONSTANT)
        return;
    int64_t size = sm_shape_bytes(shape);
    if (size > MAX_COMPARED_BYTES)
        put_address(s, node->literal);
    else
        put_bytes(s, node->literal, (size_t)size);
}

/* Adds a scalar function to the key. Its values have consecutive ids, so equal functions have equal
 * offsets from their first parameter. */
static void put_function(sm_simplifier *s, const sm_region *function)
{
    int base = function->parameters.at[0]->id;
    put(s, function->nodes.count);
    for (int i = 0; i < function->nodes.count; i++) {
        const sm_node *node = function->nodes.at[i];
        put(s, node->op);
        for (int j = 0; j < node->operand_count; j++)
            put(s, node->operands[j]->id - base);
        put_attrs(s, node);
        put_result(s, node, &node->results[0]->shape);
    }
    for (int i = 0; i < function->results.count; i++)
        put(s, function->results.at[i]->id - base);
}

static bool commutes(sm_op op)
{
    return op == SM_OP_ADD || op == SM_OP_MULTIPLY || op == SM_OP_AND || op == SM_OP_OR ||
           op == SM_OP_XOR;
}

static void put_node(sm_simplifier *s, const sm_node *node, const sm_shape *shapes)
{
    const sm_scope *root = s->scope;
    while (root->outer)
        root = root->outer;
    put_address(s, root->region);
    put(s, 2 * node->op + node->origin->on_host);
    put(s, node->operand_count);
    int swap = commutes(node->op) && node->operands[0]->id > node->operands[1]->id;
    for (int i = 0; i < node->operand_count; i++)
        put(s, node->operands[i ^ swap]->id);
    put_attrs(s, node);
    put(s, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        put_result(s, node, &shapes[i]);
    for (int r = 0; r < node->region_count; r++)
        put_function(s, node->regions[r]);
    if (node->op == SM_OP_CUSTOM_CALL) {
        put_bytes(s, node->target, strlen(node->target));
        put_bytes(s, node->config.data, node->config.size);
    }
}

static bool in_scope(const sm_simplifier *s, const sm_node *node)
{
    for (const sm_scope *scope = s->scope; scope; scope = scope->outer)
        if (scope->region == node->parent)
            return true;
    return false;
}

/* Interns a node whose identity includes `annotation`: its boundary, or the sharding that its
 * result is to carry. */
static sm_node *intern_annotated(sm_simplifier *s, const sm_node *model, const sm_shape *shapes,
                                 const sm_sharding *annotation)
{
    bool unknown_constant = model->op == SM_OP_CONSTANT && !model->literal;
    if (!s->rewrites || model->has_side_effect || unknown_constant)
        return sm_region_append(s->graph, s->scope->region, model, shapes);
    put_address(s, representative(s, annotation));
    put_node(s, model, shapes);
    void **slot = slot_of_key(s, &s->nodes);
    if (!*slot || !in_scope(s, *slot))
        *slot = sm_region_append(s->graph, s->scope->region, model, shapes);
    return *slot;
}

sm_node *sm_intern(sm_simplifier *s, const sm_node *model, const sm_shape *shapes)
{
    return intern_annotated(s, model, shapes, model->boundary);
}

sm_value *sm_make_constraint(sm_simplifier *s, sm_value *x, const sm_sharding *sharding)
{
    if (s->rewrites && sm_producer(s, x, SM_OP_CONSTRAIN) &&
        representative(s, x->sharding) == representative(s, sharding))
        return x;
    sm_node model = {.op = SM_OP_CONSTRAIN,
                     .origin = s->origin,
                     .operands = &x,
                     .operand_count = 1,
                     .result_count = 1};
    sm_value *result = intern_annotated(s, &model, &x->shape, sharding)->results[0];
    if (!result->sharding)
        result->sharding = sharding;
    return result;
}

bool sm_node_is_static(const sm_node *node)
{
    for (int i = 0; i < node->operand_count; i++)
        if (!sm_shape_is_static(&node->operands[i]->shape))
            return false;
    for (int i = 0; i < node->result_count; i++)
        if (!sm_shape_is_static(&node->results[i]->shape))
            return false;
    return true;
}

const sm_node *sm_producer(const sm_simplifier *s, const sm_value *value, sm_op op)
{
    const sm_node *node = value->node;
    bool matches = node && node->op == op && node->origin->on_host == s->origin->on_host;
    return matches && sm_node_is_static(node) ? node : NULL;
}

const sm_value *sm_unconstrained(const sm_value *value)
{
    while (value->node && value->node->op == SM_OP_CONSTRAIN)
        value = value->node->operands[0];
    return value;
}
