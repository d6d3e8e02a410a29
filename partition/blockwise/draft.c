/* Traces each user of scores back to the products and operands that its block needs. */
#include "partition/blockwise/draft.h"

#include "base/scalar.h"

enum {
    GRAIN = 64,
    MOST_VALUES = 512,
    CHEAP_OPS = 24,   /* of a mask that each head and each fusion may compute again */
    COSTLY_OPS = 300, /* of one that differs for each head, such as dropout's */
    FAILED = -1
};

/* What happens to elementwise ops on the way that do not follow from the scores. */
typedef enum { UNDECIDED, REPEAT, COMPUTE_ONCE } treatment;

sm_block_draft sm_block_draft_start(sm_blocker *b, const sm_scores *scores)
{
    sm_blockwise *op = SM_NEW(b->plan->arena, sm_blockwise, 1);
    op->loop_count = scores->loop_count;
    op->grain = b->side ? b->side : GRAIN;
    for (int loop = 0; loop < op->loop_count; loop++)
        op->longest[loop] = scores->longest[loop];
    return (sm_block_draft){.blocker = b, .scores = scores, .number = ++b->last_number, .op = op};
}

static bool follows_draft(const sm_block_draft *d, const sm_value *value)
{
    return sm_score_facts_of(d->blocker, value)->follows == d->number;
}

static int add_value(const sm_block_draft *d, sm_block_value value)
{
    for (int i = 0; i < value.input_count; i++)
        if (value.inputs[i] == FAILED)
            return FAILED;
    sm_arena *arena = d->blocker->plan->arena;
    value.buffer = SM_NO_BUFFER;
    value.node = value.node ? SM_COPY(arena, value.node, 1) : NULL; /* users are rewritten */
    SM_PUSH(arena, d->op->values, value);
    return d->op->values.count - 1;
}

static int add_operand(const sm_block_draft *d, const sm_labelled *x)
{
    if (follows_draft(d, x->value))
        return FAILED;
    for (int i = 0; i < d->op->tensors.count; i++)
        if (sm_labelled_equal(&d->op->tensors.at[i], x))
            return i;
    SM_PUSH(d->blocker->plan->arena, d->op->tensors, *x);
    return d->op->tensors.count - 1;
}

static bool is_elementwise(const sm_value *value)
{
    return value->node && sm_op_describe(value->node->op)->elementwise;
}

/* Adds to `counted` the elementwise ops behind x that have both rows and columns. If they read a
 * temporary as large as the scores, the count is past all limits: keeping that instead of x would
 * save nothing. */
static int count_ops(const sm_block_draft *d, sm_labelled x, int search, int counted)
{
    x = sm_uncropped_source(x);
    sm_score_facts *facts = sm_score_facts_of(d->blocker, x.value);
    if (!sm_has_rows_and_columns(&x) || facts->visited == search)
        return counted;
    facts->visited = search;
    if (!is_elementwise(x.value))
        return x.value->node && sm_labels_of(&x) == sm_all_loops(d->scores) ? MOST_VALUES : counted;
    counted++;
    for (int i = 0; i < x.value->node->operand_count && counted <= COSTLY_OPS; i++)
        counted = count_ops(d, sm_labelled_operand(&x, i), search, counted);
    return counted;
}

/* UNDECIDED here means that x is read from memory. */
static treatment choose_treatment(const sm_block_draft *d, const sm_labelled *x)
{
    const int ops = count_ops(d, *x, ++d->blocker->last_number, 0);
    if (ops <= CHEAP_OPS)
        return REPEAT;
    return ops <= COSTLY_OPS && sm_labels_of(x) == sm_all_loops(d->scores) ? COMPUTE_ONCE
                                                                           : UNDECIDED;
}

static int trace(sm_block_draft *d, sm_labelled x, treatment how);

static int trace_elementwise(sm_block_draft *d, const sm_labelled *x, treatment how)
{
    const sm_node *node = x->value->node;
    sm_block_value value = {.kind = SM_BLOCK_ELEMENTWISE,
                            .type = x->value->shape.type,
                            .node = node,
                            .per_row = sm_labelled_dimension(x, SM_COLUMN_LOOP) < 0,
                            .repeated = how == REPEAT};
    for (; value.input_count < node->operand_count; value.input_count++) {
        value.inputs[value.input_count] = trace(d, sm_labelled_operand(x, value.input_count), how);
        if (value.inputs[value.input_count] == FAILED)
            return FAILED;
    }
    return add_value(d, value);
}

static int trace_product(const sm_block_draft *d, const sm_labelled *x)
{
    const sm_labelled_dot dot = sm_label_score_product(d->scores, x);
    sm_block_value value = {
        .kind = SM_BLOCK_PRODUCT, .type = x->value->shape.type, .node = x->value->node};
    for (; value.input_count < 2; value.input_count++)
        value.inputs[value.input_count] = add_operand(d, &dot.operand[value.input_count]);
    return add_value(d, value);
}

static int trace_constant(const sm_block_draft *d, const sm_node *node)
{
    const sm_type type = node->results[0]->shape.type;
    const double number = sm_scalar_real(type, node->literal);
    return add_value(d,
                     (sm_block_value){.kind = SM_BLOCK_CONSTANT,
                                      .type = type,
                                      .node = node,
                                      .range = sm_range_rounded((sm_range){number, number}, type)});
}

static int trace_anew(sm_block_draft *d, const sm_labelled *x, treatment how)
{
    const sm_node *node = x->value->node;
    const sm_score_facts *facts = sm_score_facts_of(d->blocker, x->value);
    const sm_type type = x->value->shape.type;
    if (facts->scores == d->scores && !facts->exported && sm_labelled_equal(facts->labelled, x))
        return node->op == SM_OP_DOT ? trace_product(d, x) : trace_elementwise(d, x, UNDECIDED);
    if (is_elementwise(x->value) && follows_draft(d, x->value))
        return trace_elementwise(d, x, UNDECIDED);
    if (is_elementwise(x->value) && sm_has_rows_and_columns(x) && !facts->scores) {
        how = how == UNDECIDED ? choose_treatment(d, x) : how;
        if (how != UNDECIDED)
            return trace_elementwise(d, x, how);
    }
    if (node && node->op == SM_OP_CONSTANT && node->literal && !sm_labels_of(x))
        return trace_constant(d, node);
    return add_value(d, (sm_block_value){.kind = SM_BLOCK_OPERAND,
                                         .type = type,
                                         .inputs = {add_operand(d, x)},
                                         .input_count = 1});
}

/* The block value for x, or FAILED. */
static int trace(sm_block_draft *d, sm_labelled x, treatment how)
{
    x = sm_uncropped_source(x);
    for (int i = d->images.count - 1; i >= 0; i--)
        if (sm_labelled_equal(&d->images.at[i].source, &x))
            return d->images.at[i].value;
    const int value = d->op->values.count < MOST_VALUES ? trace_anew(d, &x, how) : FAILED;
    if (value != FAILED)
        SM_PUSH(d->blocker->arena, d->images, (sm_block_image){x, value});
    return value;
}

static int converted(const sm_block_draft *d, int value, sm_type type, const sm_origin *origin)
{
    if (value == FAILED || d->op->values.at[value].type == type)
        return value;
    const sm_node model = {
        .op = SM_OP_CONVERT, .origin = origin, .operand_count = 1, .result_count = 1};
    return add_value(d, (sm_block_value){.kind = SM_BLOCK_ELEMENTWISE,
                                         .type = type,
                                         .node = &model,
                                         .inputs = {value},
                                         .input_count = 1,
                                         .per_row = d->op->values.at[value].per_row});
}

static sm_type sum_type(sm_type type)
{
    return sm_type_bits(type) < 32 ? SM_F32 : type;
}

/* Reduces over the columns if the user does. The kernel sums over any other loops. */
static int trace_reduction(sm_block_draft *d, const sm_score_user *user, int value,
                           bool accumulates)
{
    const sm_type type = user->result.value->shape.type;
    value = converted(d, value, sum_type(type), user->node->origin);
    if (sm_labelled_dimension(&user->result, SM_COLUMN_LOOP) < 0)
        value = add_value(d, (sm_block_value){.kind = SM_BLOCK_REDUCTION,
                                              .type = sum_type(type),
                                              .inputs = {value},
                                              .input_count = 1,
                                              .monoid = sm_score_monoid(user->node),
                                              .per_row = true});
    if (accumulates)
        return value;
    value = converted(d, value, type, user->node->origin);
    SM_PUSH(d->blocker->arena, d->images, (sm_block_image){user->result, value});
    return value;
}

/* One node runs on one set of devices, and for one set of instances. */
static bool runs_alike(const sm_block_draft *d, const sm_score_user *user)
{
    const sm_placement *own = user->result.value->placement;
    const sm_placement *first = d->users.count ? d->users.at[0]->result.value->placement : own;
    return own->manual == first->manual && own->holders == first->holders;
}

bool sm_block_draft_add(sm_block_draft *draft, const sm_score_user *user)
{
    sm_blockwise *op = draft->op;
    const int images = draft->images.count, values = op->values.count, tensors = op->tensors.count;
    const sm_label_set lacked = sm_all_loops(draft->scores) & ~sm_labels_of(&user->result);
    sm_block_result result = {.value = trace(draft, user->scores, UNDECIDED),
                              .operand = SM_NO_OPERAND,
                              .accumulates = lacked & ~sm_label_bit(SM_COLUMN_LOOP)};
    if (user->other.value) {
        result.dot = SM_COPY(draft->blocker->plan->arena, user->node, 1);
        result.operand = add_operand(draft, &user->other);
    } else if (user->result.value != user->scores.value) {
        result.value = trace_reduction(draft, user, result.value, result.accumulates);
    }
    bool has_product = false;
    for (int i = 0; i < op->values.count; i++)
        has_product |= op->values.at[i].kind == SM_BLOCK_PRODUCT;
    if (result.value == FAILED || (result.dot && result.operand == FAILED) || !has_product ||
        op->values.at[result.value].kind == SM_BLOCK_OPERAND || !runs_alike(draft, user)) {
        draft->images.count = images;
        op->values.count = values;
        op->tensors.count = tensors;
        return false;
    }
    SM_PUSH(draft->blocker->plan->arena, op->results, result);
    SM_PUSH(draft->blocker->arena, draft->users, user);
    return true;
}

sm_type sm_block_result_type(const sm_block_draft *draft, int result)
{
    const sm_type type = draft->users.at[result]->result.value->shape.type;
    return draft->op->results.at[result].accumulates ? sum_type(type) : type;
}
