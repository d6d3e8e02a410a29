/* Spreads the labels of a product's dimensions over the values that follow from it, and over the
 * other products that those take in, such as the one in attention's gradient. */
#include "partition/blockwise/scores.h"

#include "partition/memory/storage.h"

enum {
    /* A deeper product is costly to repeat, so it needs heads, and far more rows and columns. */
    DEEP = 256,
    DEEPEST = 1024,
    SHORTEST_SIDE = 128,
    MOST_PRODUCTS = 4,
    MOST_MEMBERS = 400,     /* which also bounds the depth of searches */
    LEAST_SCORES = 1 << 18, /* on one device. Fewer stay in its caches anyway */
    /* If rows are split between devices, each reduction needs an exchange, after which the scores
     * are made again. That pays only in memory, and so only for this many. */
    LEAST_SPLIT_SCORES = 1 << 26
};

typedef struct {
    sm_blocker *blocker;
    sm_scores *scores;
    SM_LIST(sm_labelled *) members;
    int number, products;
    bool conflicts, has_heads;
    bool has_mask, has_row_operand;
} search;

sm_score_facts *sm_score_facts_of(sm_blocker *b, const sm_value *value)
{
    while (b->facts.count <= value->id)
        SM_PUSH(b->arena, b->facts, NULL);
    if (!b->facts.at[value->id])
        b->facts.at[value->id] = SM_NEW(b->arena, sm_score_facts, 1);
    return b->facts.at[value->id];
}

sm_labelled sm_uncropped_source(sm_labelled x)
{
    x = sm_labelled_source(x);
    while (x.value->node && x.value->node->op == SM_OP_CROP && !sm_makes_partial(x.value->node))
        x = sm_labelled_source(sm_labelled_operand(&x, 0));
    return x;
}

sm_labelled_dot sm_label_score_product(const sm_scores *scores, const sm_labelled *product)
{
    sm_labelled_dot dot = sm_unlabelled_dot(product->value->node);
    dot.result = *product;
    sm_label_dot(&dot, scores->loop_count);
    if (sm_labelled_dimension(&dot.operand[0], SM_ROW_LOOP) >= 0)
        return dot;
    return (sm_labelled_dot){{dot.operand[1], dot.operand[0]}, dot.result};
}

/* Dimensions of size 1 are no loops, so every device must have them. */
static bool has_whole_units(const sm_value *value)
{
    for (int d = 0; d < value->shape.rank; d++)
        if (value->shape.dim[d] == 1 && !sm_split_is_whole(value->placement->dim[d]))
            return false;
    return true;
}

static bool is_real(const sm_value *value)
{
    return sm_type_kind(value->shape.type) == SM_KIND_REAL;
}

static bool is_real_dot(const sm_node *node)
{
    return node && node->op == SM_OP_DOT && is_real(node->operands[0]) &&
           is_real(node->operands[1]) && is_real(node->results[0]) &&
           has_whole_units(node->operands[0]) && has_whole_units(node->operands[1]);
}

bool sm_product_is_shallow(int64_t depth, int64_t shortest, bool has_heads)
{
    return depth <= DEEP ? 2 * depth <= shortest
                         : has_heads && depth <= DEEPEST && 8 * depth <= shortest;
}

bool sm_scores_are_large(int64_t shortest, int64_t elements)
{
    return shortest >= SHORTEST_SIDE && elements >= LEAST_SCORES;
}

static int64_t size_of(const sm_value *value, sm_ints dimensions)
{
    int64_t size = 1;
    for (int i = 0; i < dimensions.count; i++)
        size *= value->shape.dim[dimensions.at[i]];
    return sm_max(size, 1);
}

bool sm_may_be_keys(const sm_node *dot, int side)
{
    const sm_ints batch = sm_attr_list(dot, SM_ATTR_LHS_BATCH);
    const int64_t heads = size_of(dot->operands[0], batch);
    const int64_t summed = size_of(dot->operands[0], sm_attr_list(dot, SM_ATTR_LHS_CONTRACTING));
    const int64_t kept = sm_shape_elements(&dot->operands[side]->shape) / heads / summed;
    const int64_t queries = sm_shape_elements(&dot->operands[!side]->shape) / heads / summed;
    const int64_t shortest = sm_min(queries, sm_max(summed, kept));
    return batch.count && shortest >= SHORTEST_SIDE &&
           sm_product_is_shallow(sm_min(summed, kept), shortest, true);
}

static int64_t shortest_side(const sm_scores *scores)
{
    return sm_min(scores->longest[SM_ROW_LOOP], scores->longest[SM_COLUMN_LOOP]);
}

static bool is_shallow(const search *s, int64_t depth)
{
    return s->blocker->side || sm_product_is_shallow(depth, shortest_side(s->scores), s->has_heads);
}

static bool makes_scores(const search *s, const sm_labelled *x)
{
    if (!is_real_dot(x->value->node) || x->value->region != s->scores->region ||
        sm_labels_of(x) != sm_all_loops(s->scores))
        return false;
    const sm_labelled_dot dot = sm_label_score_product(s->scores, x);
    return sm_labelled_dimension(&dot.operand[0], SM_COLUMN_LOOP) < 0 &&
           sm_labelled_dimension(&dot.operand[1], SM_ROW_LOOP) < 0 &&
           is_shallow(s, sm_block_depth(&dot.operand[0], s->scores->loop_count));
}

static void add_member(search *s, const sm_labelled *x)
{
    sm_score_facts *facts = sm_score_facts_of(s->blocker, x->value);
    if (facts->scores) {
        s->conflicts |= facts->scores != s->scores || !sm_labelled_equal(facts->labelled, x);
        return;
    }
    sm_labelled *member = SM_COPY(s->blocker->arena, x, 1);
    facts->scores = s->scores;
    facts->labelled = member;
    s->conflicts |= !has_whole_units(x->value);
    s->products += x->value->node->op == SM_OP_DOT;
    SM_PUSH(s->blocker->arena, s->members, member);
}

static bool is_elementwise(const sm_node *node)
{
    return node && sm_op_describe(node->op)->elementwise;
}

/* Looks for further products, and for masks, behind an operand of scores. */
static void look_behind(search *s, sm_labelled x, int reach)
{
    x = sm_labelled_source(x);
    sm_score_facts *facts = sm_score_facts_of(s->blocker, x.value);
    s->has_row_operand |=
        (sm_labels_of(&x) | sm_label_bit(SM_COLUMN_LOOP)) == sm_all_loops(s->scores) &&
        !sm_has_rows_and_columns(&x);
    if (!sm_has_rows_and_columns(&x) || facts->scores || facts->visited == s->number || !reach)
        return;
    facts->visited = s->number;
    s->has_mask |= sm_labels_of(&x) != sm_all_loops(s->scores);
    if (makes_scores(s, &x))
        add_member(s, &x);
    for (int i = 0; is_elementwise(x.value->node) && i < x.value->node->operand_count; i++)
        look_behind(s, sm_labelled_operand(&x, i), reach - 1);
}

/* Whether a use of x gives scores again. The user may since have become a view of something
 * else. */
static bool continues(const search *s, const sm_labelled *x, const sm_use *use)
{
    const sm_node *user = use->node;
    return user && use->region == s->scores->region && use->index < user->operand_count &&
           user->operands[use->index] == x->value &&
           (is_elementwise(user) ||
            (sm_keeps_dimensions(user) && sm_shape_elements(&user->results[0]->shape) ==
                                              sm_shape_elements(&user->operands[0]->shape)));
}

static void spread(search *s)
{
    for (int next = 0; next < s->members.count; next++) {
        const sm_labelled *x = s->members.at[next];
        const sm_node *node = x->value->node;
        for (int i = 0; is_elementwise(node) && i < node->operand_count; i++)
            look_behind(s, sm_labelled_operand(x, i), MOST_MEMBERS);
        const sm_uses *uses = &s->blocker->uses[x->value->id];
        for (const sm_use *use = uses->at; use < uses->at + uses->count; use++)
            if (continues(s, x, use)) {
                const sm_labelled result = sm_labelled_result(use->node, x);
                add_member(s, &result);
            }
    }
}

/* Users */

sm_monoid sm_score_monoid(const sm_node *reduce)
{
    const sm_monoid monoid = sm_region_monoid(reduce->regions[0]);
    if (reduce->results[0]->shape.type == SM_PRED)
        return monoid == SM_ALL_BITS ? SM_MIN : monoid == SM_ANY_BITS ? SM_MAX : SM_NO_MONOID;
    return is_real(reduce->results[0]) ? monoid : SM_NO_MONOID;
}

/* Labels the result of a REDUCE by a monoid that blocks can apply. */
static bool label_reduction(const sm_node *node, const sm_labelled *x, sm_labelled *result)
{
    if (node->op != SM_OP_REDUCE || node->result_count != 1)
        return false;
    const sm_monoid monoid = sm_score_monoid(node);
    const sm_ints reduced = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    *result = sm_unlabelled(node->results[0]);
    for (int d = 0, kept = 0; d < x->value->shape.rank; d++)
        if (!sm_ints_has(reduced, d))
            result->label[kept++] = x->label[d];
    const sm_label_set gone = sm_labels_of(x) & ~sm_labels_of(result);
    return monoid == SM_SUM ||
           ((monoid == SM_MAX || monoid == SM_MIN) && gone == sm_label_bit(SM_COLUMN_LOOP));
}

/* Labels a DOT that sums over either the rows or the columns of scores. */
static bool label_product(const search *s, const sm_use *use, sm_score_user *user)
{
    if (!is_real_dot(use->node) ||
        sm_score_facts_of(s->blocker, use->node->operands[!use->index])->scores == s->scores)
        return false;
    sm_labelled_dot dot = sm_unlabelled_dot(use->node);
    dot.operand[use->index] = user->scores;
    sm_label_dot(&dot, s->scores->loop_count);
    user->other = dot.operand[!use->index];
    user->result = dot.result;
    const sm_label_set summed = sm_labels_of(&user->other) & SM_ROWS_AND_COLUMNS;
    const sm_label_set kept = sm_labels_of(&user->result) & SM_ROWS_AND_COLUMNS;
    return summed && kept && !(summed & kept) &&
           is_shallow(s, sm_block_depth(&user->other, s->scores->loop_count) / 2);
}

static void add_user(const search *s, const sm_labelled *x, const sm_use *use)
{
    sm_score_user user = {.node = use->node, .scores = *x};
    if (!use->node || use->region != s->scores->region ||
        !(label_reduction(use->node, x, &user.result) || label_product(s, use, &user))) {
        const sm_labelled stored = sm_labelled_source(*x);
        sm_score_facts *facts = sm_score_facts_of(s->blocker, stored.value);
        if (facts->escapes)
            return;
        facts->escapes = true;
        user = (sm_score_user){.node = stored.value->node, .scores = stored, .result = stored};
    }
    SM_PUSH(s->blocker->arena, s->scores->users, user);
}

/* How many more reductions run along the rows alone than along the columns alone. */
static int lean_of_reductions(const search *s)
{
    int lean = 0;
    for (int i = 0; i < s->members.count; i++) {
        const sm_labelled *x = s->members.at[i];
        const sm_uses *uses = &s->blocker->uses[x->value->id];
        for (const sm_use *use = uses->at; use < uses->at + uses->count; use++) {
            if (!use->node || use->node->op != SM_OP_REDUCE)
                continue;
            const sm_ints reduced = sm_attr_list(use->node, SM_ATTR_DIMENSIONS);
            lean += sm_ints_has(reduced, sm_labelled_dimension(x, SM_ROW_LOOP)) -
                    sm_ints_has(reduced, sm_labelled_dimension(x, SM_COLUMN_LOOP));
        }
    }
    return lean;
}

static void swap_rows_and_columns(const search *s)
{
    for (int i = 0; i < s->members.count; i++)
        for (int *label = s->members.at[i]->label, d = 0; d < SM_MAX_RANK; d++)
            if (sm_label_bit(label[d]) & SM_ROWS_AND_COLUMNS)
                label[d] = SM_ROW_LOOP + SM_COLUMN_LOOP - label[d];
    int64_t *longest = s->scores->longest, rows = longest[SM_ROW_LOOP];
    longest[SM_ROW_LOOP] = longest[SM_COLUMN_LOOP];
    longest[SM_COLUMN_LOOP] = rows;
}

static void find_users(const search *s)
{
    for (int i = 0; i < s->members.count; i++) {
        const sm_uses *uses = &s->blocker->uses[s->members.at[i]->value->id];
        for (const sm_use *use = uses->at; use < uses->at + uses->count; use++)
            if (!continues(s, s->members.at[i], use))
                add_user(s, s->members.at[i], use);
    }
}

/* A dense layer and its activation have the same form, but gain nothing from blocks. Attention is
 * told from them by its reductions or its mask, and if it stores any scores, by its heads. */
static bool is_worth_blocks(const search *s)
{
    const sm_labelled *first = s->members.at[0];
    bool reduces = false, multiplies = false, stores = false;
    for (int i = 0; i < s->scores->users.count; i++) {
        const sm_score_user *user = &s->scores->users.at[i];
        const bool stored = user->scores.value == user->result.value;
        stores |= stored;
        multiplies |= user->other.value != NULL;
        reduces |= !stored && !user->other.value;
    }
    reduces |= s->has_heads && s->has_row_operand; /* as when a gradient is given the reductions */
    const sm_placement *placement = first->value->placement;
    const bool splits_rows = placement->dim[sm_labelled_dimension(first, SM_COLUMN_LOOP)]->axis;
    return s->blocker->side ||
           (multiplies && (reduces || s->has_mask) && (s->has_heads || !stores) &&
            (!splits_rows || placement->largest >= LEAST_SPLIT_SCORES));
}

/* The longest of the dimensions from `start` to `stop` on a device, or -1 if all have size 1. */
static int longest_dimension(const sm_value *value, int start, int stop)
{
    int best = -1;
    for (int d = start; d < stop; d++)
        if (value->shape.dim[d] > 1 &&
            (best < 0 || value->placement->dim[d]->longest >= value->placement->dim[best]->longest))
            best = d;
    return best;
}

/* Takes the longest free dimension of each operand as the rows and the columns. */
static bool label_first_product(const sm_node *dot, sm_scores *scores, sm_labelled *out)
{
    sm_value *result = dot->results[0];
    const int middle =
        dot->operands[0]->shape.rank - sm_attr_list(dot, SM_ATTR_LHS_CONTRACTING).count;
    const int rows = longest_dimension(result, sm_attr_list(dot, SM_ATTR_LHS_BATCH).count, middle);
    const int columns = longest_dimension(result, middle, result->shape.rank);
    *out = sm_unlabelled(result);
    scores->loop_count = SM_FIRST_BATCH_LOOP;
    if (rows < 0 || columns < 0 || !result->placement->largest)
        return false;
    for (int d = 0; d < result->shape.rank; d++) {
        if (result->shape.dim[d] == 1)
            continue;
        out->label[d] = d == rows      ? SM_ROW_LOOP
                        : d == columns ? SM_COLUMN_LOOP
                                       : scores->loop_count++;
        scores->longest[out->label[d]] = result->placement->dim[d]->longest;
    }
    return true;
}

sm_scores *sm_find_scores(sm_blocker *b, const sm_node *node)
{
    if (!is_real_dot(node) || sm_score_facts_of(b, node->results[0])->scores)
        return NULL;
    search s = {.blocker = b, .scores = SM_NEW(b->arena, sm_scores, 1), .number = ++b->last_number};
    s.scores->region = node->parent;
    s.has_heads = sm_attr_list(node, SM_ATTR_LHS_BATCH).count > 0;
    sm_labelled first;
    if (!label_first_product(node, s.scores, &first) ||
        !(b->side ||
          sm_scores_are_large(shortest_side(s.scores), first.value->placement->largest)) ||
        !makes_scores(&s, &first))
        return NULL;
    add_member(&s, &first);
    spread(&s);
    if (s.conflicts || s.products > MOST_PRODUCTS || s.members.count > MOST_MEMBERS)
        return NULL;
    if (lean_of_reductions(&s) > 0)
        swap_rows_and_columns(&s);
    find_users(&s);
    return is_worth_blocks(&s) ? s.scores : NULL;
}
