/* Dimensions that the rules tie together form classes. A class is a batch unless some op moves data
 * along it, or needs it whole. */
#include "partition/scans/batch.h"

#include "partition/rules/reshape.h"

typedef struct dim_class dim_class;
struct dim_class {
    dim_class *parent;
    bool is_mixed; /* its indices depend on one another */
};

typedef struct {
    const sm_prepared_program *program;
    const sm_scan_loop *scan;
    sm_arena *arena;
    sm_map classes; /* by value id: one for each dimension */
    SM_LIST(const sm_value *) values;
    sm_scan_batch *batch;
    sm_map sums; /* by value id: it is a sum over the batch */
} batch_finder;

static dim_class *root_of(dim_class *member)
{
    for (; member->parent; member = member->parent)
        if (member->parent->parent)
            member->parent = member->parent->parent;
    return member;
}

static dim_class *class_of(batch_finder *f, const sm_value *value, int dim)
{
    void **slot = sm_map_slot(&f->classes, &value->id, sizeof value->id);
    if (!*slot) {
        *slot = SM_NEW(f->arena, dim_class, value->shape.rank);
        SM_PUSH(f->arena, f->values, value);
    }
    return root_of((dim_class *)*slot + dim);
}

static void unite(dim_class *a, dim_class *b)
{
    a = root_of(a);
    b = root_of(b);
    if (a != b) {
        b->parent = a;
        a->is_mixed |= b->is_mixed;
    }
}

static void tie_values(batch_finder *f, const sm_value *a, const sm_value *b)
{
    for (int d = 0; d < a->shape.rank; d++)
        unite(class_of(f, a, d), class_of(f, b, d));
}

/* Gives the class of the first of the dimensions that is longer than 1. The others are mixed. */
static dim_class *major_class(batch_finder *f, const sm_value *value, sm_span dims)
{
    dim_class *major = NULL;
    for (int d = (int)dims.start; d < dims.stop; d++) {
        if (major || value->shape.dim[d] == 1)
            class_of(f, value, d)->is_mixed = true;
        else
            major = class_of(f, value, d);
    }
    return major;
}

static void tie_reshape(batch_finder *f, const sm_node *node)
{
    sm_dim_group groups[SM_MAX_GROUPS];
    int count = sm_reshape_groups(&node->operands[0]->shape, &node->results[0]->shape, groups);
    for (int g = 0; g < count; g++) {
        dim_class *from = major_class(f, node->operands[0], groups[g].from);
        dim_class *to = major_class(f, node->results[0], groups[g].to);
        if (from && to)
            unite(from, to);
    }
}

static bool can_sum(const sm_node *node)
{
    return node->op == SM_OP_DOT || node->op == SM_OP_CONVOLUTION ||
           (node->op == SM_OP_REDUCE && sm_region_monoid(node->regions[0]) == SM_SUM);
}

/* Whether an op does the same for each index of a factor that operand i has. An update must have
 * the factor itself, or else it lands on certain indices. */
static bool decides_factor(const sm_node *node, int operand)
{
    if (node->op == SM_OP_DYNAMIC_UPDATE || node->op == SM_OP_SCATTER)
        return operand >= node->result_count;
    return node->op != SM_OP_RAGGED_DOT && node->op != SM_OP_CUSTOM_CALL;
}

static void tie_to_factors(batch_finder *f, const sm_value *value, const sm_dim_rule *dims,
                           dim_class *factors)
{
    for (int d = 0; d < value->shape.rank; d++) {
        if (dims[d].factor != SM_WHOLE)
            unite(&factors[dims[d].factor], class_of(f, value, d));
        if (dims[d].tap_factor != SM_WHOLE)
            root_of(&factors[dims[d].tap_factor])->is_mixed = true;
        class_of(f, value, d)->is_mixed |= dims[d].factor == SM_WHOLE || dims[d].reach != SM_SAME;
    }
}

static void tie_by_rule(batch_finder *f, const sm_node *node, const sm_rule *rule)
{
    dim_class *factors = SM_NEW(f->arena, dim_class, rule->factor_count);
    bool decided[SM_MAX_FACTORS] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        tie_to_factors(f, node->operands[i], rule->operands[i], factors);
        for (int d = 0; d < node->operands[i]->shape.rank; d++)
            if (rule->operands[i][d].factor != SM_WHOLE)
                decided[rule->operands[i][d].factor] |= decides_factor(node, i);
    }
    for (int i = 0; i < node->result_count; i++)
        tie_to_factors(f, node->results[i], rule->results[i], factors);
    for (int k = 0; k < rule->factor_count; k++) {
        sm_factor_role role = rule->factors[k].role;
        bool is_alike = decided[k] || node->op == SM_OP_BROADCAST || !node->operand_count;
        root_of(&factors[k])->is_mixed |=
            !is_alike || !(role == SM_PARALLEL || (role == SM_REDUCED && can_sum(node)));
    }
}

/* Ties each result to every value that can become it. */
static void tie_paths(batch_finder *f, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++) {
        if (node->op != SM_OP_CONDITIONAL)
            tie_values(f, node->results[i], node->operands[i]);
        for (int r = 0; r < node->region_count; r++) {
            const sm_region *region = node->regions[r];
            if (node->op == SM_OP_WHILE)
                tie_values(f, node->results[i], region->parameters.at[i]);
            if (node->op != SM_OP_WHILE || r == 1)
                tie_values(f, node->results[i], region->results.at[i]);
        }
    }
}

static sm_status tie_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    batch_finder *f = context;
    const sm_rule *rule = f->program->rules[node->id];
    if (node->op == SM_OP_RESHAPE)
        tie_reshape(f, node);
    else if (sm_op_is_control(node->op) || node->op == SM_OP_BARRIER || node->op == SM_OP_CONSTRAIN)
        tie_paths(f, node);
    else if (rule)
        tie_by_rule(f, node, rule);
    else
        return SM_UNSUPPORTED;
    return SM_OK;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Lists the dimensions of a class. Fails if a value has two of them. */
static bool list_dims(batch_finder *f, const dim_class *batch)
{
    for (int v = 0; v < f->values.count; v++) {
        const sm_value *value = f->values.at[v];
        for (int d = 0; d < value->shape.rank; d++) {
            if (class_of(f, value, d) != batch)
                continue;
            void **slot = sm_map_slot(&f->batch->dims, &value->id, sizeof value->id);
            if (*slot)
                return false;
            *slot = SM_COPY(f->program->arena, &d, 1);
            f->batch->divisor = common_divisor(value->shape.dim[d], f->batch->divisor);
        }
    }
    return true;
}

/* Sums over the batch */

static bool has_batch(const batch_finder *f, const sm_value *value)
{
    return sm_map_get(&f->batch->dims, &value->id, sizeof value->id);
}

static bool is_sum(const batch_finder *f, const sm_value *value)
{
    return sm_map_get(&f->sums, &value->id, sizeof value->id);
}

/* Whether the op gives a term of its result from terms of the `sums` operands that are sums. */
static bool is_linear(const batch_finder *f, const sm_node *node, int sums)
{
    bool first = is_sum(f, node->operands[0]);
    bool inexact = sm_type_is_inexact(node->operands[0]->shape.type);
    switch (node->op) {
    case SM_OP_ADD:
    case SM_OP_SUBTRACT:
    case SM_OP_CONCATENATE:
    case SM_OP_NEGATE:
    case SM_OP_BROADCAST:
    case SM_OP_RESHAPE:
    case SM_OP_TRANSPOSE:
    case SM_OP_REVERSE:
    case SM_OP_SLICE:
    case SM_OP_CONSTRAIN:
        return sums == node->operand_count;
    case SM_OP_CONVERT:
        return inexact && sm_type_is_inexact(node->results[0]->shape.type) &&
               sm_type_size(node->results[0]->shape.type) > 1;
    case SM_OP_MULTIPLY:
    case SM_OP_DOT:
        return sums == 1 && (inexact || node->op == SM_OP_MULTIPLY);
    case SM_OP_DIVIDE:
        return sums == 1 && first && inexact;
    case SM_OP_REDUCE:
        return sums == 1 && first && can_sum(node);
    default:
        return false;
    }
}

static bool is_state_update(const sm_scan_loop *scan, const sm_node *node)
{
    for (int i = 0; i < scan->loop->result_count; i++)
        if (scan->states[i].update == node &&
            (scan->states[i].role == SM_STACK_STATE || scan->states[i].role == SM_TOTAL_STATE))
            return true;
    return false;
}

/* Marks the sums, and fails at one that the body needs in full. A sum may not arise within control
 * flow of the body's own. */
static sm_status follow_sums(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    batch_finder *f = context;
    int sums = 0, batched = 0;
    for (int i = 0; i < node->operand_count; i++) {
        sums += is_sum(f, node->operands[i]);
        batched += has_batch(f, node->operands[i]);
    }
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
        for (int i = 0; i < node->regions[r]->results.count; i++)
            if (is_sum(f, node->regions[r]->results.at[i]))
                return SM_UNSUPPORTED;
    bool starts = batched && can_sum(node) && !has_batch(f, node->results[0]);
    if ((!sums && !starts) || is_state_update(f->scan, node))
        return SM_OK;
    const sm_value *result = node->results[0];
    if (node->parent != sm_scan_body(f->scan) || result->shape.type == SM_PRED ||
        (sums && (batched || has_batch(f, result) || !is_linear(f, node, sums))))
        return SM_UNSUPPORTED;
    *sm_map_slot(&f->sums, &result->id, sizeof result->id) = node;
    return SM_OK;
}

/* A stack that the microbatches share must not be read, since each would change it in turn. */
static bool settle_states(const batch_finder *f)
{
    for (int i = 0; i < f->scan->loop->result_count; i++) {
        const sm_scan_state *state = &f->scan->states[i];
        f->batch->sums[i] = is_sum(f, state->next);
        if (state->role == SM_STACK_STATE
                ? state->is_read && !has_batch(f, f->scan->loop->results[i])
                : state->role != SM_TOTAL_STATE && f->batch->sums[i])
            return false;
    }
    return true;
}

bool sm_find_scan_batch(const sm_prepared_program *program, const sm_scan_loop *scan, int carry,
                        int dim, sm_scan_batch *out)
{
    sm_arena *temporary = sm_arena_child(program->arena);
    *out = (sm_scan_batch){.dims = {.arena = program->arena},
                           .sums = SM_NEW(program->arena, bool, scan->loop->result_count)};
    batch_finder f = {program,      scan,
                      temporary,    .classes = {.arena = temporary},
                      .batch = out, .sums = {.arena = temporary}};
    const sm_region *body = sm_scan_body(scan);
    tie_paths(&f, scan->loop);
    bool found = sm_region_walk(body, tie_node, &f, NULL) == SM_OK;
    const dim_class *batch = class_of(&f, scan->loop->results[carry], dim);
    found = found && !batch->is_mixed && list_dims(&f, batch) &&
            sm_region_walk(body, follow_sums, &f, NULL) == SM_OK && settle_states(&f);
    sm_arena_destroy(temporary);
    return found;
}
