/* Joins the factors of a group's members into classes, which are either loops or unrolled. */
#include "partition/nests/loops.h"

#include "base/map.h"

enum {
    MAX_CLASSES = 64,
    MAX_UNROLLED_OPS = 2000,
    /* A last dimension up to this long is unrolled, and a longer one if no memory runs along it or
     * a general reducer takes it. */
    SHORT_ROW = 4,
    SHORT_ROW_WITHOUT_LANES = 16,
    SHORTEST_LOOP = 8, /* some loop must be long enough to fill a vector */
    /* A reduction whose result the nest goes on to use cannot be shared among threads, and one
     * with a general reducer cannot be shared among lanes. The other loops must make up for it. */
    FEWEST_ROWS = 16,
    LARGEST_SERIAL_WORK = 1 << 14,
    LONGEST_COLUMN = 256
};

typedef struct {
    int parent;
    bool unrolled;
    bool in_memory; /* an operand or a result of the nest has a dimension that follows it */
    bool streamed;  /* and that one is no broadcast */
    int number;     /* of a class that is not unrolled */
} slot;

typedef struct {
    const sm_nest_group *group;
    slot *slots;
    int *firsts; /* by member: its first slot */
    int class_count;
    int roots[MAX_CLASSES];
    const sm_split *splits[MAX_CLASSES];
    bool shares_reads; /* factors that run along one dimension of one operand are one class */
    sm_map readers;    /* a slot for each such dimension */
    uint64_t looped;   /* the classes that are not unrolled */
} analysis;

sm_member *sm_member_behind(const sm_nest_group *group, const sm_node *user, int operand)
{
    const sm_node *producer = user->operands[operand]->node;
    const int number =
        producer && !sm_needs_memory(user, operand) ? group->numbers[producer->id] : 0;
    return number ? &group->members[number - 1] : NULL;
}

static slot *class_of(const analysis *a, int member, int factor)
{
    int at = a->firsts[member] + factor;
    while (a->slots[at].parent != at)
        at = a->slots[at].parent = a->slots[a->slots[at].parent].parent;
    return &a->slots[at];
}

static void join(slot *to, slot *from)
{
    to->unrolled |= from->unrolled;
    to->in_memory |= from->in_memory;
    to->streamed |= from->streamed;
    from->parent = to->parent;
}

static bool is_short(const sm_split *split)
{
    return !split->axis && split->longest <= SM_LONGEST_UNROLLED;
}

static void share_read(analysis *a, const sm_value *value, int dim, slot *own)
{
    void **reader = sm_map_slot(&a->readers, (int[]){value->id, dim}, 2 * sizeof(int));
    slot *other = *reader ? *reader : own;
    while (&a->slots[other->parent] != other)
        other = &a->slots[other->parent];
    join(other, own);
    *reader = other;
}

static void link_operand(analysis *a, int member, int operand)
{
    const sm_node *node = a->group->members[member].node;
    const sm_value *value = node->operands[operand];
    const sm_member *producer = sm_member_behind(a->group, node, operand);
    for (int d = 0; d < value->shape.rank; d++) {
        const int factor = sm_followed_factor(node, operand, d);
        slot *own = factor >= 0 ? class_of(a, member, factor) : NULL;
        slot *other = producer ? class_of(a, (int)(producer - a->group->members), d) : NULL;
        if (own && other) {
            join(own, other);
        } else if (other) {
            other->unrolled = true;
        } else if (own) {
            own->in_memory = true;
            own->streamed |= !value->node || value->node->op != SM_OP_BROADCAST;
            if (a->shares_reads)
                share_read(a, value, d, own);
        }
    }
}

static void make_slots(sm_arena *arena, analysis *a)
{
    const sm_nest_group *g = a->group;
    int count = 0;
    a->firsts = SM_NEW(arena, int, g->count);
    for (int m = 0; m < g->count; m++) {
        a->firsts[m] = count;
        count += g->members[m].factors.count;
    }
    a->slots = SM_NEW(arena, slot, count);
    for (int m = 0; m < g->count; m++) {
        const sm_member *member = &g->members[m];
        const bool stored = member->role == SM_MEMBER_STORED && member->node->op != SM_OP_SCATTER;
        for (int f = 0; f < member->factors.count; f++)
            a->slots[a->firsts[m] + f] = (slot){.parent = a->firsts[m] + f,
                                                .unrolled = member->factors.unrolled >> f & 1,
                                                .in_memory = stored && f < member->factors.kept,
                                                .streamed = stored && f < member->factors.kept,
                                                .number = -1};
    }
}

/* Joins the slots. A class that one member has twice would need two indices at once, so it is
 * unrolled. */
static void find_classes(analysis *a)
{
    const sm_nest_group *g = a->group;
    for (int m = 0; m < g->count; m++)
        for (int i = 0; i < g->members[m].node->operand_count; i++)
            link_operand(a, m, i);
    for (int m = 0; m < g->count; m++)
        for (int f = 0; f < g->members[m].factors.count; f++)
            for (int other = 0; other < f; other++)
                class_of(a, m, f)->unrolled |= class_of(a, m, f) == class_of(a, m, other);
}

/* Until the end, a member's `loop` holds the numbers of its classes. */
static bool number_classes(analysis *a)
{
    for (int m = 0; m < a->group->count; m++) {
        sm_member *member = &a->group->members[m];
        for (int f = 0; f < member->factors.count; f++) {
            slot *class = class_of(a, m, f);
            if (class->unrolled ? !is_short(member->factors.split[f])
                                : class->number < 0 && a->class_count == MAX_CLASSES)
                return false;
            if (!class->unrolled && class->number < 0) {
                a->roots[a->class_count] = class->parent;
                a->splits[a->class_count] = member->factors.split[f];
                a->looped |= (uint64_t)1 << a->class_count;
                class->number = a->class_count++;
            }
            member->loop[f] = class->unrolled ? SM_UNROLLED : class->number;
        }
    }
    return true;
}

static bool is_looped(const analysis *a, int class)
{
    return class >= 0 && a->looped >> class & 1;
}

static uint64_t loops_among(const analysis *a, const sm_member *member, int first, int stop)
{
    uint64_t set = 0;
    for (int f = first; f < stop; f++)
        if (is_looped(a, member->loop[f]))
            set |= (uint64_t)1 << member->loop[f];
    return set;
}

static double trips_of(const analysis *a, uint64_t set)
{
    double trips = 1;
    for (; set; set &= set - 1)
        trips *= (double)a->splits[__builtin_ctzll(set)]->longest;
    return trips;
}

static bool is_view(const sm_member *member)
{
    return sm_op_describe(member->node->op)->view;
}

static bool is_within_budget(const analysis *a)
{
    double ops = 0;
    for (int m = 0; m < a->group->count; m++) {
        const sm_member *member = &a->group->members[m];
        const int count = member->factors.count;
        const double copies = sm_factor_elements(&member->factors, 0, count) /
                              trips_of(a, loops_among(a, member, 0, count));
        const bool costly = sm_op_describe(member->node->op)->costly;
        ops += is_view(member) ? copies / 4 : costly ? 8 * copies : copies;
    }
    int64_t longest = a->group->any_size ? SHORTEST_LOOP : 0;
    for (uint64_t set = a->looped; set; set &= set - 1)
        longest = sm_max(longest, a->splits[__builtin_ctzll(set)]->longest);
    return ops <= MAX_UNROLLED_OPS && longest >= SHORTEST_LOOP;
}

/* The class of a value's last dimension that is a loop, or -1. */
static int last_loop(const analysis *a, const sm_node *node, const sm_member *member, int operand)
{
    for (int d = node->operands[operand]->shape.rank - 1; d >= 0; d--) {
        const int factor = sm_followed_factor(node, operand, d);
        if (factor >= 0 && is_looped(a, member->loop[factor]))
            return member->loop[factor];
    }
    return -1;
}

static bool has_general_reducer(const sm_node *node)
{
    return node->op == SM_OP_REDUCE && sm_region_monoid(node->regions[0]) == SM_NO_MONOID;
}

static bool unroll_short_row(analysis *a, int class, const sm_node *user)
{
    if (class < 0 || !is_short(a->splits[class]) || __builtin_popcountll(a->looped) == 1)
        return false;
    const bool suits_lanes = a->slots[a->roots[class]].streamed && !has_general_reducer(user);
    const int64_t limit = suits_lanes ? SHORT_ROW : SHORT_ROW_WITHOUT_LANES;
    if (a->splits[class]->longest > (a->group->any_size ? 2 : limit))
        return false;
    a->looped ^= (uint64_t)1 << class;
    if (is_within_budget(a))
        return true;
    a->looped ^= (uint64_t)1 << class;
    return false;
}

static void unroll_short_rows(analysis *a)
{
    for (int m = 0; m < a->group->count; m++) {
        const sm_member *member = &a->group->members[m];
        const sm_node *node = member->node;
        const int last = node->op == SM_OP_REDUCE ? 0 : node->operand_count - 1;
        for (int i = last; i >= 0 && !is_view(member) && (i == last || node->op == SM_OP_DOT); i--)
            while (unroll_short_row(a, last_loop(a, node, member, i), node))
                continue;
    }
}

/* Finds two loops that occur together, and each also without the other, so that neither can be the
 * outer one. Gives the set of the two, or 0. */
static uint64_t find_conflict(const analysis *a)
{
    uint64_t with[MAX_CLASSES] = {0}, without[MAX_CLASSES] = {0};
    for (int m = 0; m < a->group->count; m++) {
        const sm_member *member = &a->group->members[m];
        const int stops[] = {member->factors.kept, member->factors.count};
        for (int i = 0; !is_view(member) && i < SM_COUNT(stops); i++) {
            const uint64_t set = loops_among(a, member, 0, stops[i]);
            for (uint64_t left = set; left; left &= left - 1) {
                with[__builtin_ctzll(left)] |= set;
                without[__builtin_ctzll(left)] |= ~set;
            }
        }
    }
    for (int x = 0; x < a->class_count; x++)
        for (int y = 0; y < x; y++)
            if ((with[x] & without[x]) >> y & 1 && without[y] >> x & 1)
                return (uint64_t)1 << x | (uint64_t)1 << y;
    return 0;
}

static bool unroll_conflicts(analysis *a)
{
    for (uint64_t pair; (pair = find_conflict(a));) {
        const int x = __builtin_ctzll(pair), y = __builtin_ctzll(pair & (pair - 1));
        const bool first =
            !is_short(a->splits[y]) ||
            (is_short(a->splits[x]) && a->splits[x]->longest < a->splits[y]->longest);
        if (!is_short(a->splits[first ? x : y]))
            return false;
        a->looped ^= (uint64_t)1 << (first ? x : y);
    }
    return true;
}

static bool is_used_inside(const sm_nest_group *g, const sm_member *member)
{
    for (const sm_member *user = g->members; user < member; user++)
        for (int i = 0; i < user->node->operand_count; i++)
            if (sm_member_behind(g, user->node, i) == member)
                return true;
    return false;
}

static bool reduces_quickly(const analysis *a, const sm_member *member)
{
    const sm_node *node = member->node;
    const uint64_t kept = loops_among(a, member, 0, member->factors.kept);
    const double rows = trips_of(a, kept);
    const double length =
        trips_of(a, loops_among(a, member, member->factors.kept, member->factors.count));
    if (has_general_reducer(node))
        return length == 1 || (rows >= FEWEST_ROWS && length <= LONGEST_COLUMN);
    if (length == 1 || !is_used_inside(a->group, member))
        return true;
    const int last = last_loop(a, node, member, 0);
    if (last >= 0 && kept >> last & 1 && length > LONGEST_COLUMN)
        return false;
    return rows >= FEWEST_ROWS || rows * length <= LARGEST_SERIAL_WORK;
}

/* Whether a view leaves the innermost loop innermost. Otherwise the nest would read or write across
 * rows. */
static bool keeps_rows(const analysis *a, const sm_member *member)
{
    int last = member->factors.kept - 1;
    while (last >= 0 && !is_looped(a, member->loop[last]))
        last--;
    return member->node->op != SM_OP_TRANSPOSE || last < 0 ||
           member->loop[last] == last_loop(a, member->node, member, 0);
}

static bool is_quick(const analysis *a)
{
    for (int m = 0; m < a->group->count; m++)
        if (!reduces_quickly(a, &a->group->members[m]) || !keeps_rows(a, &a->group->members[m]))
            return false;
    return true;
}

/* A kernel learns a split loop's span on its device from a view, so there must be one. */
static bool number_loops(const analysis *a)
{
    int numbers[MAX_CLASSES], count = 0;
    for (int class = 0; class < a->class_count; class ++) {
        if (is_looped(a, class) && a->splits[class]->axis && !a->slots[a->roots[class]].in_memory)
            return false;
        numbers[class] = is_looped(a, class) ? count++ : SM_UNROLLED;
    }
    for (int m = 0; m < a->group->count; m++) {
        sm_member *member = &a->group->members[m];
        for (int f = 0; f < member->factors.count; f++)
            member->loop[f] = member->loop[f] < 0 ? SM_UNROLLED : numbers[member->loop[f]];
    }
    return count <= SM_MAX_NEST_LOOPS;
}

static bool assign(sm_arena *arena, analysis *a)
{
    make_slots(arena, a);
    find_classes(a);
    if (!number_classes(a))
        return false;
    unroll_short_rows(a);
    return unroll_conflicts(a) && is_within_budget(a) && (a->group->any_size || is_quick(a)) &&
           number_loops(a);
}

/* Gives how many factors are unrolled, or -1 if the loops cannot be assigned. */
static int try_assigning(sm_arena *arena, const sm_nest_group *group, bool shares_reads)
{
    sm_arena *temporary = sm_arena_child(arena);
    analysis a = {.group = group, .shares_reads = shares_reads, .readers = {.arena = temporary}};
    int unrolled = assign(temporary, &a) ? 0 : -1;
    for (int m = 0; unrolled >= 0 && m < group->count; m++)
        for (int f = 0; f < group->members[m].factors.count; f++)
            unrolled += group->members[m].loop[f] < 0;
    sm_arena_destroy(temporary);
    return unrolled;
}

bool sm_has_loops(sm_arena *arena, const sm_nest_group *group)
{
    return try_assigning(arena, group, false) >= 0;
}

/* Members that read one operand share their loops and so their loads, unless that does harm. */
bool sm_assign_loops(sm_arena *arena, const sm_nest_group *group)
{
    const int apart = try_assigning(arena, group, false);
    const int together = apart < 0 ? -1 : try_assigning(arena, group, true);
    return (together >= 0 && together <= apart) || sm_has_loops(arena, group);
}
