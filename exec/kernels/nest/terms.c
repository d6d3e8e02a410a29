/* Makes terms, each distinct one once. */
#include "exec/kernels/nest/terms.h"

#include <string.h>

#include "base/scalar.h"
#include "base/text/strbuf.h"
#include "partition/memory/storage.h"

static sm_term *append(sm_terms *terms, const sm_term *model)
{
    sm_term *term = SM_COPY(terms->arena, model, 1);
    term->id = terms->all.count;
    term->in = SM_COPY(terms->arena, model->in, model->in_count);
    term->loops |= sm_affine_loops(&term->at);
    for (int i = 0; i < term->in_count; i++)
        term->loops |= term->in[i]->loops & ~term->reduced;
    SM_PUSH(terms->arena, terms->all, term);
    return term;
}

static sm_term *intern(sm_terms *terms, sm_term model)
{
    for (int loop = 0; loop < terms->loop_count; loop++)
        model.at.stride[loop] *= terms->length[loop] > 1;
    const int64_t fields[] = {model.kind,   model.type,    model.op,    model.stream,
                              model.monoid, model.reduced, model.loops, (intptr_t)model.reducer};
    sm_strbuf key = {.arena = terms->arena};
    sm_strbuf_append(&key, fields, sizeof fields);
    sm_strbuf_append(&key, model.constant, sizeof model.constant);
    sm_strbuf_append(&key, &model.at, (size_t)(1 + terms->loop_count) * sizeof(int64_t));
    for (int i = 0; i < model.in_count; i++)
        sm_strbuf_append(&key, &model.in[i]->id, sizeof(int));
    static const sm_attr_key attrs[] = {SM_ATTR_DIRECTION, SM_ATTR_TOTAL_ORDER,
                                        SM_ATTR_EXPONENT_BITS, SM_ATTR_MANTISSA_BITS};
    for (int i = 0; model.model && i < SM_COUNT(attrs); i++)
        sm_strbuf_append(&key, &(int64_t){sm_attr_int(model.model, attrs[i])}, sizeof(int64_t));
    void **known = sm_map_slot(&terms->known, key.data, key.size);
    if (!*known)
        *known = append(terms, &model);
    return *known;
}

sm_term *sm_term_constant(sm_terms *terms, sm_type type, const void *element)
{
    sm_term model = {.kind = SM_TERM_CONSTANT, .type = type};
    memcpy(model.constant, element, (size_t)sm_type_size(type));
    return intern(terms, model);
}

sm_term *sm_term_integer(sm_terms *terms, sm_type type, int64_t value)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_integer(type, element, value);
    return sm_term_constant(terms, type, element);
}

sm_term *sm_term_index(sm_terms *terms, sm_type type, const sm_affine *at)
{
    return sm_terms_moving(terms, sm_affine_loops(at))
               ? intern(terms, (sm_term){.kind = SM_TERM_INDEX, .type = type, .at = *at})
               : sm_term_integer(terms, type, at->offset);
}

/* A view of a literal points into the program, so it can be read while a kernel is prepared. */
static bool is_literal(const sm_value *value)
{
    while (value->node && sm_op_describe(value->node->op)->view &&
           value->node->op != SM_OP_RESHAPE && !sm_makes_partial(value->node))
        value = value->node->operands[value->index];
    return value->node && value->node->op == SM_OP_CONSTANT && value->node->literal;
}

sm_term *sm_term_load(sm_terms *terms, const sm_call *call, int operand, const sm_affine *at,
                      sm_term *offset)
{
    const sm_view *view = &call->operands[operand];
    if (call->node->op == SM_OP_NEST && !offset && view->data && !sm_affine_loops(at) &&
        is_literal(call->node->operands[operand]))
        return sm_term_constant(terms, view->type,
                                view->data + at->offset * sm_type_size(view->type));
    return intern(terms, (sm_term){.kind = SM_TERM_LOAD,
                                   .type = view->type,
                                   .in = &offset,
                                   .in_count = offset != NULL,
                                   .stream = operand,
                                   .at = *at});
}

sm_term *sm_term_store(sm_terms *terms, int stream, const sm_affine *at, sm_term *offset,
                       sm_monoid monoid, sm_term *x)
{
    sm_term model = {.kind = SM_TERM_STORE,
                     .type = x->type,
                     .in = (sm_term *[]){x, offset},
                     .in_count = offset ? 2 : 1,
                     .stream = stream,
                     .at = *at,
                     .monoid = monoid};
    for (int loop = 0; loop < terms->loop_count; loop++)
        model.at.stride[loop] *= terms->length[loop] > 1;
    sm_term *store = append(terms, &model);
    store->apart = sm_affine_loops(&store->at);
    SM_PUSH(terms->arena, terms->stores, store);
    return store;
}

sm_term *sm_term_node(sm_terms *terms, const sm_node *node, sm_term *const *xs)
{
    const sm_type type = node->results[0]->shape.type;
    if (node->op == SM_OP_CONSTANT)
        return sm_term_constant(terms, type, node->literal);
    return intern(terms, (sm_term){.kind = SM_TERM_OP,
                                   .type = type,
                                   .in = (sm_term **)xs,
                                   .in_count = node->operand_count,
                                   .op = node->op,
                                   .model = node});
}

sm_term *sm_term_op(sm_terms *terms, sm_op op, sm_term *x, sm_term *y, sm_term *z)
{
    return intern(terms, (sm_term){.kind = SM_TERM_OP,
                                   .type = y->type,
                                   .in = (sm_term *[]){x, y, z},
                                   .in_count = z ? 3 : 2,
                                   .op = op});
}

sm_term *sm_term_product(sm_terms *terms, sm_term *x, sm_term *y)
{
    return intern(
        terms, (sm_term){.kind = SM_TERM_OP,
                         .type = x->type,
                         .in = (sm_term *[]){x, y},
                         .in_count = 2,
                         .op = SM_OP_MULTIPLY,
                         .monoid = sm_type_kind(x->type) == SM_KIND_REAL ? SM_SUM : SM_NO_MONOID});
}

/* A comparison with no attributes tests for equality. */
sm_term *sm_term_equal(sm_terms *terms, sm_term *x, sm_term *y)
{
    return intern(terms, (sm_term){.kind = SM_TERM_OP,
                                   .type = SM_PRED,
                                   .in = (sm_term *[]){x, y},
                                   .in_count = 2,
                                   .op = SM_OP_COMPARE});
}

sm_term *sm_term_convert(sm_terms *terms, sm_term *x, sm_type type)
{
    const sm_term model = {
        .kind = SM_TERM_OP, .type = type, .in = &x, .in_count = 1, .op = SM_OP_CONVERT};
    return x->type == type ? x : intern(terms, model);
}

void sm_term_function(sm_terms *terms, const sm_region *function, sm_term *const *parameters,
                      sm_term **results)
{
    sm_map made = {.arena = terms->arena};
    for (int i = 0; i < function->parameters.count; i++)
        *sm_map_slot(&made, &function->parameters.at[i], sizeof(sm_value *)) = parameters[i];
    for (int n = 0; n < function->nodes.count; n++) {
        const sm_node *node = function->nodes.at[n];
        sm_term *xs[3];
        for (int i = 0; i < node->operand_count; i++)
            xs[i] = sm_map_get(&made, &node->operands[i], sizeof(sm_value *));
        *sm_map_slot(&made, &node->results[0], sizeof(sm_value *)) = sm_term_node(terms, node, xs);
    }
    for (int i = 0; i < function->results.count; i++)
        results[i] = sm_map_get(&made, &function->results.at[i], sizeof(sm_value *));
}

sm_term *sm_term_reduce(sm_terms *terms, const sm_term *model, sm_loop_set kept)
{
    sm_term reduce = *model;
    reduce.kind = SM_TERM_REDUCE;
    reduce.type = model->in[0]->type;
    reduce.loops = sm_terms_moving(terms, kept);
    return intern(terms, reduce);
}

sm_term *sm_term_total(sm_terms *terms, sm_term *reduce, int number)
{
    const sm_term model = {.kind = SM_TERM_TOTAL,
                           .type = reduce->in[number]->type,
                           .in = &reduce,
                           .in_count = 1,
                           .stream = number};
    return number ? intern(terms, model) : reduce;
}

sm_loop_set sm_terms_moving(const sm_terms *terms, sm_loop_set set)
{
    for (int loop = 0; loop < terms->loop_count; loop++)
        if (terms->length[loop] == 1)
            set &= ~(1u << loop);
    return set;
}

sm_loop_set sm_affine_loops(const sm_affine *at)
{
    sm_loop_set set = 0;
    for (int loop = 0; loop < SM_MAX_RANK; loop++)
        set |= (sm_loop_set)(at->stride[loop] != 0) << loop;
    return set;
}

double sm_terms_trips(const sm_terms *terms, sm_loop_set set)
{
    double trips = 1;
    for (; set; set &= set - 1)
        trips *= (double)terms->length[__builtin_ctz(set)];
    return trips;
}

int sm_term_cost(const sm_term *term)
{
    enum { FUNCTION = 16, DIVISION = 6 };
    if (term->kind != SM_TERM_OP)
        return term->kind != SM_TERM_CONSTANT;
    const bool divides = term->op == SM_OP_DIVIDE || term->op == SM_OP_REMAINDER ||
                         term->op == SM_OP_SQRT || term->op == SM_OP_RSQRT;
    const int cost = sm_op_describe(term->op)->costly ? FUNCTION : divides ? DIVISION : 1;
    return sm_type_kind(term->type) == SM_KIND_COMPLEX ? 3 * cost : cost;
}

const sm_region *sm_term_as_function(sm_arena *arena, const sm_term *op)
{
    static const sm_origin unknown = {0};
    sm_graph *graph = sm_graph_create(arena, NULL);
    sm_value *operands[3];
    for (int i = 0; i < op->in_count; i++)
        operands[i] =
            sm_region_add_parameter(graph, graph->body, &(sm_shape){.type = op->in[i]->type});
    sm_node model = op->model ? *op->model : (sm_node){.op = op->op, .origin = &unknown};
    model.operands = operands;
    model.operand_count = op->in_count;
    model.result_count = 1;
    const sm_node *node =
        sm_region_append(graph, graph->body, &model, &(sm_shape){.type = op->type});
    sm_region_add_result(graph, graph->body, node->results[0]);
    return graph->body;
}
