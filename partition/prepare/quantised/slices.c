/* Moves a slice in front of the ops that make its operand. */
#include "partition/prepare/quantised/slices.h"

#include "partition/prepare/quantised/digits.h"

enum { MAX_SLICED_VALUES = 128 };

typedef struct {
    const sm_value *whole;
    int along;
    sm_value *part;
} sliced_value;

typedef struct {
    sm_arena *arena;
    const sm_emitter *e;
    sm_value *dynamic_start; /* or NULL */
    sm_span span;            /* which starts at 0 if the start is dynamic */
    int visits;
    SM_LIST(sliced_value) done;
} slicer;

static sm_value *emit_like(const sm_emitter *e, sm_node model, sm_value **operands,
                           const sm_shape *shape)
{
    model.operands = operands;
    return sm_region_append(e->graph, e->region, &model, shape)->results[0];
}

static sm_value *emit_slice(const slicer *s, sm_value *x, int along, const sm_shape *shape)
{
    sm_box box = sm_box_whole(&x->shape);
    box.span[along] = s->span;
    if (!s->dynamic_start)
        return sm_emit_slice(s->e, x, &box);
    sm_value *operands[1 + SM_MAX_RANK] = {x},
                           *zero = sm_emit_splat(s->e, &s->dynamic_start->shape, 0);
    for (int d = 0; d < shape->rank; d++)
        operands[1 + d] = d == along ? s->dynamic_start : zero;
    const sm_attr sizes = {SM_ATTR_SLICE_SIZES, {shape->dim, shape->rank}};
    const sm_node model = {.op = SM_OP_DYNAMIC_SLICE,
                           .origin = s->e->origin,
                           .operand_count = 1 + shape->rank,
                           .result_count = 1,
                           .attrs = &sizes,
                           .attr_count = 1};
    return emit_like(s->e, model, operands, shape);
}

enum { REPEATED = -1, BLOCKED = -2 };

static int dimension_before_reshape(const sm_shape *from, const sm_shape *to, int along)
{
    int64_t outer = 1;
    for (int d = 0; d < along; d++)
        outer *= to->dim[d];
    for (int64_t d = 0, passed = 1; d < from->rank; passed *= from->dim[d++])
        if (passed == outer && from->dim[d] == to->dim[along])
            return (int)d;
    return BLOCKED;
}

/* The dimension of the operands that becomes dimension `along` of x. */
static int dimension_before(const sm_value *x, int along)
{
    sm_op op = sm_absorbable_op(x);
    if (op == SM_OP_COUNT || !x->node->operand_count)
        return BLOCKED;
    const sm_shape *from = &x->node->operands[0]->shape;
    sm_ints dimensions = sm_attr_list(x->node, SM_ATTR_DIMENSIONS);
    if (op == SM_OP_RESHAPE)
        return dimension_before_reshape(from, &x->shape, along);
    if (op == SM_OP_TRANSPOSE)
        return (int)dimensions.at[along];
    if (op == SM_OP_BROADCAST) {
        int d = sm_ints_find(dimensions, along);
        return d >= 0 && from->dim[d] > 1 ? d : REPEATED;
    }
    bool keeps = sm_op_describe(op)->elementwise || (op == SM_OP_REPACK && along < from->rank) ||
                 (op == SM_OP_CONCATENATE && sm_attr_int(x->node, SM_ATTR_DIMENSION) != along);
    return keeps ? along : BLOCKED;
}

/* Each source is sliced only once, since all fields must come from the same tensor of codes. */
static sm_value *sliced(slicer *s, sm_value *x, int along)
{
    for (int i = 0; i < s->done.count; i++)
        if (s->done.at[i].whole == x && s->done.at[i].along == along)
            return s->done.at[i].part;
    sm_shape shape = x->shape;
    shape.dim[along] = sm_span_length(s->span);
    int before = ++s->visits > MAX_SLICED_VALUES ? BLOCKED : dimension_before(x, along);
    sm_value **operands =
        before == BLOCKED ? NULL : SM_COPY(s->arena, x->node->operands, x->node->operand_count);
    for (int i = 0; before >= 0 && i < x->node->operand_count; i++)
        operands[i] = sliced(s, operands[i], before);
    sm_value *part =
        operands ? emit_like(s->e, *x->node, operands, &shape) : emit_slice(s, x, along, &shape);
    SM_PUSH(s->arena, s->done, (sliced_value){x, along, part});
    return part;
}

/* The only dimension that a slice cuts, or -1. */
static int cut_dimension(const sm_node *slice)
{
    const sm_shape *from = &slice->operands[0]->shape, *to = &slice->results[0]->shape;
    sm_ints strides = sm_attr_list(slice, SM_ATTR_STRIDES);
    int along = -1;
    for (int d = 0; d < to->rank; d++) {
        if (to->dim[d] == from->dim[d])
            continue;
        if (along >= 0 || (strides.count && strides.at[d] != 1))
            return -1;
        along = d;
    }
    return along;
}

sm_value *sm_slice_sources(sm_arena *arena, const sm_emitter *e, sm_value *tensor)
{
    sm_op op = sm_absorbable_op(tensor);
    const sm_node *node = tensor->node;
    if (op == SM_OP_RESHAPE || op == SM_OP_TRANSPOSE || op == SM_OP_BROADCAST) {
        sm_value *operand = sm_slice_sources(arena, e, node->operands[0]);
        return operand ? emit_like(e, *node, &operand, &tensor->shape) : NULL;
    }
    int along = op == SM_OP_SLICE || op == SM_OP_DYNAMIC_SLICE ? cut_dimension(node) : -1;
    if (along < 0 || dimension_before(node->operands[0], along) == BLOCKED)
        return NULL;
    int64_t start = op == SM_OP_SLICE ? sm_attr_list(node, SM_ATTR_STARTS).at[along] : 0;
    slicer s = {arena, e, op == SM_OP_SLICE ? NULL : node->operands[1 + along],
                .span = {start, start + tensor->shape.dim[along]}};
    return sliced(&s, node->operands[0], along);
}
