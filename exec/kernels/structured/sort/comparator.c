/* Recognises a comparator by what it computes, and not by how it is spelt.
 *
 * A key is a function that the comparator applies to both elements. If it only compares keys, tests
 * them for NaN and combines truth values, then its answer follows from whether each key of each
 * element is low, high or NaN. Trying all such cases shows whether it is a lexicographic order. The
 * usual spelling is matched directly, since it may have too many keys for that. */
#include "exec/kernels/structured/sort/comparator.h"

#include <string.h>

#include "exec/kernels/structured/function.h"

enum {
    MATCH_STEPS = 2000, /* bounds a search, which could take exponential time on shared values */
    MOST_KEYS = 7,
    MOST_CASES = 144 /* for one element */
};

static bool same_attrs(const sm_node *a, const sm_node *b)
{
    for (int key = 0; key < SM_ATTR_COUNT; key++)
        if (sm_attr_int(a, key) != sm_attr_int(b, key))
            return false;
    return true;
}

static bool corresponds(const sm_value *left, const sm_value *right, int element, int *steps)
{
    const sm_node *a = left->node, *b = right->node;
    if (--*steps < 0 || left->shape.type != right->shape.type)
        return false;
    if (!a || !b)
        return !a && !b && left->index % 2 == 0 && right->index == left->index + element;
    if (a->op != b->op || !same_attrs(a, b))
        return false;
    if (a->op == SM_OP_CONSTANT)
        return a->literal && b->literal &&
               !memcmp(a->literal, b->literal, (size_t)sm_type_size(left->shape.type));
    for (int i = 0; i < a->operand_count; i++)
        if (!corresponds(a->operands[i], b->operands[i], element, steps))
            return false;
    return true;
}

/* Whether `key` is a function of the first element alone, and `value` is the same function of
 * element 0 or 1. */
static bool is_key_of(const sm_value *key, const sm_value *value, int element)
{
    return corresponds(key, value, element, &(int){MATCH_STEPS});
}

static bool in_total_order(const sm_node *compare)
{
    return sm_attr_int(compare, SM_ATTR_TOTAL_ORDER) &&
           sm_type_kind(compare->operands[0]->shape.type) == SM_KIND_REAL;
}

/* If `test` compares a key of the two elements, gives the operand that has the first; else -1. */
static int side_of_first(const sm_value *test)
{
    sm_value *const *sides = sm_made_by(test, SM_OP_COMPARE);
    if (!sides || sm_type_kind(sides[0]->shape.type) == SM_KIND_COMPLEX)
        return -1;
    return is_key_of(sides[0], sides[1], 1) ? 0 : is_key_of(sides[1], sides[0], 1) ? 1 : -1;
}

/* The usual spelling: less = f(x) < f(y) or (f(x) == f(y) and less), with > allowed for < */

static bool match_less(const sm_value *less, sm_sort_key *key)
{
    const int first = side_of_first(less);
    const int64_t direction = first < 0 ? SM_EQ : sm_attr_int(less->node, SM_ATTR_DIRECTION);
    if (direction != SM_LT && direction != SM_GT)
        return false;
    *key = (sm_sort_key){less->node->operands[first], (direction == SM_GT) != first,
                         in_total_order(less->node), SM_NANS_UNPLACED};
    return true;
}

static bool is_tie(const sm_value *equal, const sm_value *less)
{
    sm_value *const *sides = sm_made_by(equal, SM_OP_COMPARE);
    return sides && sm_attr_int(equal->node, SM_ATTR_DIRECTION) == SM_EQ &&
           sides[0] == less->node->operands[0] && sides[1] == less->node->operands[1] &&
           in_total_order(equal->node) == in_total_order(less->node);
}

static sm_sort_keys match_chain(sm_arena *arena, const sm_value *less)
{
    sm_sort_keys keys = {0};
    sm_sort_key key;
    while (!match_less(less, &key)) {
        sm_value *const *either = sm_made_by(less, SM_OP_OR);
        sm_value *const *both = either ? sm_made_by(either[1], SM_OP_AND) : NULL;
        if (!both || !match_less(either[0], &key) || !is_tie(both[0], either[0]))
            return (sm_sort_keys){0};
        SM_PUSH(arena, keys, key);
        less = both[1];
    }
    SM_PUSH(arena, keys, key);
    return keys;
}

/* Any other spelling */

enum { LOW, HIGH, NOT_A_NUMBER }; /* what a key may be; false and true for a pred */

typedef enum { UNUSED, LOGIC, COMPARISON, NAN_TEST, PREDICATE } role;

/* What a value of the comparator is. `element` is the one that it tests, or else that which the
 * comparison's left operand belongs to. */
typedef struct {
    role role;
    int key, element;
    bool holds; /* in the case that is being tried */
} term;

typedef struct {
    const sm_region *comparator;
    term *terms; /* by value id */
    sm_sort_key keys[MOST_KEYS];
    bool meets_nans[MOST_KEYS]; /* the comparator tests the key for NaN */
    int key_count, cases;
} analysis;

static bool is_logic(const sm_value *value)
{
    const sm_node *node = value->node;
    const sm_op op = node ? node->op : SM_OP_COUNT;
    if (op == SM_OP_COMPARE)
        return node->operands[0]->shape.type == SM_PRED;
    return op == SM_OP_AND || op == SM_OP_OR || op == SM_OP_XOR || op == SM_OP_NOT ||
           op == SM_OP_SELECT || (op == SM_OP_CONSTANT && node->literal);
}

static bool is_nan_test(const sm_value *test)
{
    sm_value *const *sides = sm_made_by(test, SM_OP_COMPARE);
    return sides && sides[0] == sides[1] && sm_type_kind(sides[0]->shape.type) == SM_KIND_REAL &&
           !in_total_order(test->node);
}

/* Finds the key that `value` is of either element. Only the first element's can start a new key. */
static bool find_key(analysis *a, sm_value *value, bool total_order, term *found)
{
    for (found->key = 0; found->key < a->key_count; found->key++)
        for (found->element = 0; found->element < 2; found->element++)
            if (a->keys[found->key].total_order == total_order &&
                is_key_of(a->keys[found->key].value, value, found->element))
                return true;
    if (a->key_count == MOST_KEYS || !is_key_of(value, value, 0))
        return false;
    found->element = 0;
    a->keys[a->key_count++] = (sm_sort_key){.value = value, .total_order = total_order};
    return true;
}

/* Gives a role to a pred and to those that it is made of. */
static bool classify(analysis *a, sm_value *value)
{
    term *t = &a->terms[value->id];
    const int first = side_of_first(value);
    bool known = true;
    if (is_logic(value)) {
        t->role = LOGIC;
        for (int i = 0; i < value->node->operand_count; i++)
            a->terms[value->node->operands[i]->id].role = PREDICATE;
    } else if (is_nan_test(value)) {
        t->role = NAN_TEST;
        known = find_key(a, value->node->operands[0], false, t);
        if (known)
            a->meets_nans[t->key] = true;
    } else if (first >= 0) {
        t->role = COMPARISON;
        known = find_key(a, value->node->operands[first], in_total_order(value->node), t);
        t->element = first;
    } else {
        known = find_key(a, value, false, t);
    }
    return known;
}

static bool classify_all(analysis *a)
{
    const sm_region *function = a->comparator;
    bool known = true;
    a->terms[function->results.at[0]->id].role = PREDICATE;
    for (int i = function->nodes.count + function->parameters.count - 1; i >= 0; i--) {
        const int n = i - function->parameters.count;
        sm_value *value = n >= 0 ? function->nodes.at[n]->results[0] : function->parameters.at[i];
        if (a->terms[value->id].role != UNUSED) {
            a->terms[value->id].role = PREDICATE;
            known &= classify(a, value);
        }
    }
    return known;
}

static int levels_of(const analysis *a, int key)
{
    return a->meets_nans[key] ? 3 : 2;
}

static int level_of(const analysis *a, int which_case, int key)
{
    for (int k = 0; k < key; k++)
        which_case /= levels_of(a, k);
    return which_case % levels_of(a, key);
}

static bool compares(const sm_node *compare, int left, int right)
{
    const bool outcomes[] = {[SM_EQ] = left == right,
                             [SM_NE] = left != right,
                             [SM_LT] = left<right, [SM_LE] = left <= right, [SM_GT] = left> right,
                             [SM_GE] = left >= right};
    const int64_t direction = sm_attr_int(compare, SM_ATTR_DIRECTION);
    return left == NOT_A_NUMBER || right == NOT_A_NUMBER ? direction == SM_NE : outcomes[direction];
}

static bool apply_logic(const analysis *a, const sm_node *node)
{
    bool x[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        x[i] = a->terms[node->operands[i]->id].holds;
    switch (node->op) {
    case SM_OP_AND:
        return x[0] && x[1];
    case SM_OP_OR:
        return x[0] || x[1];
    case SM_OP_XOR:
        return x[0] != x[1];
    case SM_OP_NOT:
        return !x[0];
    case SM_OP_SELECT:
        return x[0] ? x[1] : x[2];
    case SM_OP_COMPARE:
        return compares(node, x[0], x[1]);
    default:
        return *(const char *)node->literal;
    }
}

static void evaluate_term(const analysis *a, const sm_value *value, const int cases[2])
{
    term *t = &a->terms[value->id];
    if (t->role == UNUSED || t->role == LOGIC) {
        t->holds = t->role == LOGIC && apply_logic(a, value->node);
        return;
    }
    const int own = level_of(a, cases[t->element], t->key);
    const int other = t->role == NAN_TEST ? own : level_of(a, cases[!t->element], t->key);
    t->holds = t->role == PREDICATE ? own == HIGH : compares(value->node, own, other);
}

static bool evaluate(const analysis *a, int first, int second)
{
    const sm_region *function = a->comparator;
    for (int i = 0; i < function->parameters.count; i++)
        evaluate_term(a, function->parameters.at[i], (int[]){first, second});
    for (int i = 0; i < function->nodes.count; i++)
        evaluate_term(a, function->nodes.at[i]->results[0], (int[]){first, second});
    return a->terms[function->results.at[0]->id].holds;
}

static int rank_of(const sm_sort_key *key, int level)
{
    if (level == NOT_A_NUMBER)
        return key->nans == SM_NANS_FIRST ? -1 : 2;
    return key->descending ? !level : level;
}

/* order[i * cases + j] is negative if case i goes before case j, and `open` says that the keys so
 * far do not tell them apart. If key k decides all open pairs in which it differs, closes those. */
static bool decides(const analysis *a, int k, const signed char *order, bool *open)
{
    for (int closes = 0; closes < 2; closes++)
        for (int pair = 0; pair < a->cases * a->cases; pair++) {
            const int difference = rank_of(&a->keys[k], level_of(a, pair / a->cases, k)) -
                                   rank_of(&a->keys[k], level_of(a, pair % a->cases, k));
            if (open[pair] && difference && difference * order[pair] <= 0)
                return false;
            open[pair] &= !closes || !difference;
        }
    return true;
}

/* Gives the most significant key among those not yet taken, or -1. */
static int next_key(analysis *a, const bool *taken, const signed char *order, bool *open)
{
    for (int k = 0; k < a->key_count; k++)
        for (int way = 0; !taken[k] && way < (a->meets_nans[k] ? 4 : 2); way++) {
            a->keys[k].descending = way % 2;
            a->keys[k].nans = !a->meets_nans[k] ? SM_NANS_UNPLACED
                              : way / 2         ? SM_NANS_FIRST
                                                : SM_NANS_LAST;
            if (decides(a, k, order, open))
                return k;
        }
    return -1;
}

/* As in the sort itself, elements tie if the comparator gives one answer both ways round. */
static sm_sort_keys order_keys(sm_arena *arena, analysis *a)
{
    const int pairs = a->cases * a->cases;
    signed char *order = SM_NEW(arena, signed char, pairs);
    bool *open = memset(SM_NEW(arena, bool, pairs), true, (size_t)pairs), taken[MOST_KEYS] = {0};
    for (int i = 0; i < a->cases; i++)
        for (int j = 0; j < a->cases; j++)
            order[i * a->cases + j] = (signed char)(evaluate(a, j, i) - evaluate(a, i, j));
    sm_sort_keys keys = {0};
    for (int k; (k = next_key(a, taken, order, open)) >= 0; taken[k] = true)
        SM_PUSH(arena, keys, a->keys[k]);
    for (int pair = 0; pair < pairs; pair++)
        if (open[pair] && order[pair])
            return (sm_sort_keys){0};
    return keys;
}

sm_sort_keys sm_comparator_keys(sm_arena *arena, const sm_graph *graph, const sm_region *comparator)
{
    const sm_sort_keys usual = match_chain(arena, comparator->results.at[0]);
    if (usual.count)
        return usual;
    analysis a = {
        .comparator = comparator, .terms = SM_NEW(arena, term, graph->value_count), .cases = 1};
    /* A test of the second element may come before the key that it belongs to is known. */
    classify_all(&a);
    if (!classify_all(&a))
        return usual;
    for (int k = 0; k < a.key_count; k++)
        a.cases *= levels_of(&a, k);
    return a.cases <= MOST_CASES ? order_keys(arena, &a) : usual;
}
