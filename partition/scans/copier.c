#include "partition/scans/copier.h"

#include "partition/scans/scan.h"

typedef struct {
    bool given, wanted;
    sm_value *image;
} copy_facts;

int sm_shrunk_dim(const sm_shrinking *shrinking, const sm_value *value)
{
    const int *dim = shrinking ? sm_map_get(&shrinking->dims, &value->id, sizeof value->id) : NULL;
    return dim ? *dim : -1;
}

sm_shape sm_shrunk_shape(const sm_shrinking *shrinking, const sm_value *value)
{
    sm_shape shape = value->shape;
    int dim = sm_shrunk_dim(shrinking, value);
    if (dim >= 0)
        shape.dim[dim] /= shrinking->parts;
    return shape;
}

static copy_facts *facts_of(sm_copier *c, const sm_value *value)
{
    void **slot = sm_map_slot(&c->facts, &value->id, sizeof value->id);
    if (!*slot)
        *slot = SM_NEW(c->arena, copy_facts, 1);
    return *slot;
}

sm_copier sm_copier_start(sm_arena *arena, const sm_region *body, const sm_shrinking *shrinking)
{
    return (sm_copier){arena, body, shrinking, .facts = {.arena = arena}};
}

void sm_copier_give(sm_copier *c, const sm_value *value)
{
    facts_of(c, value)->given = true;
}

static void want_all(sm_copier *c, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        sm_value *value = values[i];
        copy_facts *facts = facts_of(c, value);
        bool is_input = facts->given || (!value->node && value->region == c->body) ||
                        !sm_is_defined_within(value, c->body);
        if (is_input && !facts->wanted)
            SM_PUSH(c->arena, c->inputs, value);
        facts->wanted = true;
    }
}

static bool is_copied(sm_copier *c, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++)
        if (facts_of(c, node->results[i])->wanted && !facts_of(c, node->results[i])->given)
            return true;
    return false;
}

static void want_operands(sm_copier *c, const sm_region *region)
{
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const sm_node *node = region->nodes.at[n];
        if (!is_copied(c, node))
            continue;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++) {
            want_all(c, node->regions[r]->results.at, node->regions[r]->results.count);
            want_operands(c, node->regions[r]);
        }
        want_all(c, node->operands, node->operand_count);
    }
}

void sm_copier_want(sm_copier *c, sm_values wanted)
{
    want_all(c, wanted.at, wanted.count);
    want_operands(c, c->body);
}

bool sm_copier_needs(const sm_copier *c, const sm_value *value)
{
    const copy_facts *facts = sm_map_get(&c->facts, &value->id, sizeof value->id);
    return facts && facts->wanted;
}

void sm_copier_set(sm_copier *c, const sm_value *value, sm_value *image)
{
    facts_of(c, value)->image = image;
}

sm_value *sm_copier_image(const sm_copier *c, sm_value *value)
{
    const copy_facts *facts = sm_map_get(&c->facts, &value->id, sizeof value->id);
    return facts && facts->image ? facts->image : value;
}

/* The attributes that give sizes of operand 0 follow it as it shrinks. */
static void shrink_attrs(const sm_copier *c, const sm_node *original, sm_node *model)
{
    int dim = original->operand_count ? sm_shrunk_dim(c->shrinking, original->operands[0]) : -1;
    if (dim < 0)
        return;
    sm_attr *attrs = SM_COPY(c->arena, original->attrs, original->attr_count);
    for (sm_attr *attr = attrs; attr < attrs + original->attr_count; attr++) {
        if (attr->key != SM_ATTR_LIMITS && attr->key != SM_ATTR_SLICE_SIZES)
            continue;
        int64_t *sizes = SM_COPY(c->arena, attr->value.at, attr->value.count);
        sizes[dim] = sm_min(sizes[dim], model->operands[0]->shape.dim[dim]);
        attr->value.at = sizes;
    }
    model->attrs = attrs;
}

static void copy_nodes(sm_copier *c, const sm_emitter *e, const sm_region *region);

static sm_region *copy_region(sm_copier *c, sm_graph *graph, const sm_region *original)
{
    sm_emitter inside = {graph, sm_region_create(graph), NULL};
    for (int i = 0; i < original->parameters.count; i++) {
        sm_shape shape = sm_shrunk_shape(c->shrinking, original->parameters.at[i]);
        sm_copier_set(c, original->parameters.at[i],
                      sm_region_add_parameter(graph, inside.region, &shape));
    }
    copy_nodes(c, &inside, original);
    for (int i = 0; i < original->results.count; i++)
        sm_region_add_result(graph, inside.region, sm_copier_image(c, original->results.at[i]));
    return inside.region;
}

static void copy_node(sm_copier *c, const sm_emitter *e, const sm_node *node)
{
    sm_node model = *node;
    model.operands = SM_NEW(c->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        model.operands[i] = sm_copier_image(c, node->operands[i]);
    model.regions = SM_NEW(c->arena, sm_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++)
        model.regions[r] = sm_op_is_control(node->op) ? copy_region(c, e->graph, node->regions[r])
                                                      : sm_region_clone(e->graph, node->regions[r]);
    shrink_attrs(c, node, &model);
    sm_shape *shapes = SM_NEW(c->arena, sm_shape, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = sm_shrunk_shape(c->shrinking, node->results[i]);
    const sm_node *copy = sm_region_append(e->graph, e->region, &model, shapes);
    for (int i = 0; i < node->result_count; i++) {
        copy->results[i]->sharding = node->results[i]->sharding;
        if (!facts_of(c, node->results[i])->given)
            sm_copier_set(c, node->results[i], copy->results[i]);
    }
}

static void copy_nodes(sm_copier *c, const sm_emitter *e, const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++)
        if (is_copied(c, region->nodes.at[n]))
            copy_node(c, e, region->nodes.at[n]);
}

void sm_copier_copy(sm_copier *c, const sm_emitter *e)
{
    copy_nodes(c, e, c->body);
}
