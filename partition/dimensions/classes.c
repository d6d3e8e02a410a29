/* Finds the classes by joining sets of dimensions. A join is refused if it would put two dimensions
 * of a tensor in one set, as for the queries and keys of attention scores. So the order matters,
 * and the joins that are most certain come first. */
#include "partition/dimensions/classes.h"

#include "partition/rules/reshape.h"

/* A dimension of a value, as a member of a set. */
typedef struct {
    const sm_value *value;
    int parent, size;
    int next; /* the members of a set form a ring */
} member;

typedef struct {
    sm_arena *arena;
    const sm_prepared_program *program;
    sm_values values;
    SM_LIST(const sm_node *) nodes;
    int *first, *successor;
    bool *is_free;
    member *members;
    int member_count;
    sm_map refused; /* pairs of roots */
} joiner;

static int root_of(const joiner *j, int m)
{
    while (j->members[m].parent != m)
        m = j->members[m].parent = j->members[j->members[m].parent].parent;
    return m;
}

static bool share_a_value(const joiner *j, int small, int large)
{
    int m = small;
    do {
        const sm_value *value = j->members[m].value;
        for (int d = 0; d < value->shape.rank; d++)
            if (root_of(j, j->first[value->id] + d) == large)
                return true;
        m = j->members[m].next;
    } while (m != small);
    return false;
}

static bool join_sets(joiner *j, int a, int b)
{
    a = root_of(j, a);
    b = root_of(j, b);
    const int pair[] = {j->members[a].size < j->members[b].size ? a : b,
                        j->members[a].size < j->members[b].size ? b : a};
    if (a == b || sm_map_get(&j->refused, pair, sizeof pair))
        return a == b;
    if (share_a_value(j, pair[0], pair[1])) {
        *sm_map_slot(&j->refused, pair, sizeof pair) = j;
        return false;
    }
    member *small = &j->members[pair[0]], *large = &j->members[pair[1]];
    int after = large->next;
    large->next = small->next;
    small->next = after;
    small->parent = pair[1];
    large->size += small->size;
    return true;
}

/* The member for a dimension, or -1 if it is in no class. */
static int member_of(const joiner *j, const sm_value *value, int dim)
{
    return j->is_free[value->id] || value->shape.dim[dim] < 2 ? -1 : j->first[value->id] + dim;
}

static void join(joiner *j, int a, int b)
{
    if (a >= 0 && b >= 0)
        join_sets(j, a, b);
}

static void join_values(joiner *j, const sm_value *a, const sm_value *b)
{
    for (int d = 0; d < a->shape.rank; d++)
        join(j, member_of(j, a, d), member_of(j, b, d));
}

/* Joins the dimensions that follow one loop of the op. */
static void join_by_rule(joiner *j, const sm_node *node, const sm_rule *rule)
{
    int seen[SM_MAX_FACTORS];
    for (int f = 0; f < rule->factor_count; f++)
        seen[f] = -1;
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        int result = i - node->operand_count;
        const sm_value *value = result < 0 ? node->operands[i] : node->results[result];
        const sm_dim_rule *dims = result < 0 ? rule->operands[i] : rule->results[result];
        for (int d = 0; d < value->shape.rank; d++) {
            int f = sm_rule_leading_factor(rule, &dims[d]), m = member_of(j, value, d);
            if (f == SM_WHOLE || m < 0)
                continue;
            join(j, seen[f], m);
            seen[f] = m;
        }
    }
}

int sm_major_dimension(const sm_shape *shape, sm_span dims)
{
    for (int64_t d = dims.start; d < dims.stop; d++)
        if (shape->dim[d] > 1)
            return (int)d;
    return -1;
}

static int major_member(const joiner *j, const sm_value *value, sm_span dims)
{
    int d = sm_major_dimension(&value->shape, dims);
    return d < 0 ? -1 : member_of(j, value, d);
}

/* A tiling of the major dimension passes through a reshape that merges or divides dimensions. */
static void join_reshaped(joiner *j, const sm_value *from, const sm_value *to)
{
    sm_dim_group groups[SM_MAX_GROUPS];
    bool has_elements = sm_shape_is_static(&to->shape) && sm_shape_elements(&to->shape) > 0;
    int count = has_elements ? sm_reshape_groups(&from->shape, &to->shape, groups) : 0;
    for (int g = 0; g < count; g++)
        join(j, major_member(j, from, groups[g].from), major_member(j, to, groups[g].to));
}

/* Joins result i of control flow, a barrier or a constraint to every value that can become it. */
static void join_passed_on(joiner *j, const sm_node *node, int i)
{
    if (node->op != SM_OP_CONDITIONAL)
        join_values(j, node->results[i], node->operands[i]);
    for (int r = node->op == SM_OP_WHILE; r < node->region_count; r++)
        join_values(j, node->results[i], node->regions[r]->results.at[i]);
    for (int r = 0; node->op == SM_OP_WHILE && r < node->region_count; r++)
        join_values(j, node->results[i], node->regions[r]->parameters.at[i]);
}

/* Whether the op is an FFT that moves a split from one of its dimensions to another. */
static bool transposes(const sm_node *node)
{
    return node->op == SM_OP_FFT && sm_attr_list(node, SM_ATTR_FFT_LENGTHS).count > 1;
}

/* Joins the dimensions that the rule needs whole, but that a method leaves split alike. */
static void join_by_method(joiner *j, const sm_node *node, const sm_rule *rule)
{
    for (int r = 0; r < node->result_count; r++)
        for (int i = 0; i < node->operand_count; i++) {
            const sm_value *operand = node->operands[i], *result = node->results[r];
            for (int d = 0; sm_shapes_result(node, i, r) && d < result->shape.rank; d++)
                if (rule->results[r][d].factor == SM_WHOLE &&
                    operand->shape.dim[d] == result->shape.dim[d])
                    join(j, member_of(j, result, d), member_of(j, operand, d));
        }
}

static void join_node(joiner *j, const sm_node *node)
{
    if (sm_op_is_control(node->op) || node->op == SM_OP_BARRIER || node->op == SM_OP_CONSTRAIN)
        for (int i = 0; i < node->result_count; i++)
            join_passed_on(j, node, i);
    else if (node->op == SM_OP_RESHAPE)
        join_reshaped(j, node->operands[0], node->results[0]);
    else if (j->program->rules[node->id])
        join_by_rule(j, node, j->program->rules[node->id]);
    if (node->op == SM_OP_FFT && !transposes(node))
        join_values(j, node->results[0], node->operands[0]);
    else if (j->program->rules[node->id])
        join_by_method(j, node, j->program->rules[node->id]);
}

/* Spectra. A split FFT leaves its result transposed, so a spectrum has classes of its own. */

static bool is_inverse(const sm_node *fft)
{
    const int64_t type = sm_attr_int(fft, SM_ATTR_FFT_TYPE);
    return type == SM_IFFT || type == SM_IRFFT;
}

/* Joins the spectra of signals that are in one set or, with `of_spectra`, their signals. */
static void join_transformed(joiner *j, bool of_spectra)
{
    sm_map counterparts = {.arena = j->arena};
    for (int n = 0; n < j->nodes.count; n++) {
        const sm_node *node = j->nodes.at[n];
        if (!transposes(node))
            continue;
        const sm_value *ends[] = {node->operands[0], node->results[0]};
        const bool known = is_inverse(node) != of_spectra;
        for (int d = 0; d < ends[0]->shape.rank; d++) {
            const int from = member_of(j, ends[known], d), to = member_of(j, ends[!known], d);
            if (from < 0 || to < 0)
                continue;
            const int root = root_of(j, from);
            void **first = sm_map_slot(&counterparts, &root, sizeof root);
            *first = *first ? *first : SM_COPY(j->arena, &to, 1);
            join(j, *(const int *)*first, to);
        }
    }
}

/* Repeated layers */

typedef SM_LIST(int) int_list;

/* Sets repeat each other if they are the same dimensions of inputs of the same shapes. For sets
 * with no input, the values' shapes and ops count. A spectrum does not repeat a signal. */
static uint64_t signature_of(const joiner *j, int root)
{
    uint64_t of_inputs = 0, of_all = 0;
    bool has_spectrum = false;
    int m = root;
    do {
        const sm_value *value = j->members[m].value;
        const int64_t role[] = {value->node ? value->node->op : SM_OP_COUNT,
                                m - j->first[value->id]};
        uint64_t hash = sm_hash(sm_hash(0, role, sizeof role), value->shape.dim,
                                (size_t)value->shape.rank * sizeof(int64_t));
        of_all += hash;
        has_spectrum |= value->node && transposes(value->node) && !is_inverse(value->node);
        of_inputs += !value->node && !value->region->owner ? hash : 0;
        m = j->members[m].next;
    } while (m != root);
    return of_inputs ? of_inputs + has_spectrum : of_all;
}

/* A set that cannot join the first of its kind starts another. So the layers of a chain of square
 * matrices alternate between two classes. */
static void join_repeated(joiner *j)
{
    enum { MOST_KINDS = 8 };
    int_list roots = {0};
    SM_LIST(uint64_t) signatures = {0};
    for (int m = 0; m < j->member_count; m++)
        if (j->members[m].parent == m && !j->is_free[j->members[m].value->id]) {
            SM_PUSH(j->arena, roots, m);
            SM_PUSH(j->arena, signatures, signature_of(j, m));
        }
    sm_map by_signature = {.arena = j->arena};
    for (int i = 0; i < roots.count; i++) {
        void **slot = sm_map_slot(&by_signature, &signatures.at[i], sizeof(uint64_t));
        int_list *kinds = *slot = *slot ? *slot : SM_NEW(j->arena, int_list, 1);
        int k = 0;
        while (k < kinds->count && !join_sets(j, kinds->at[k], roots.at[i]))
            k++;
        if (k == kinds->count && k < MOST_KINDS)
            SM_PUSH(j->arena, *kinds, roots.at[i]);
    }
}

/* Setting up */

typedef struct {
    sm_arena *arena;
    sm_values values;
} value_lister;

static sm_status list_values(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    value_lister *l = context;
    for (int r = 0; node->op == SM_OP_WHILE && r < node->region_count; r++)
        for (int i = 0; i < node->regions[r]->parameters.count; i++)
            SM_PUSH(l->arena, l->values, node->regions[r]->parameters.at[i]);
    for (int i = 0; i < node->result_count; i++)
        SM_PUSH(l->arena, l->values, node->results[i]);
    return SM_OK;
}

sm_values sm_all_values(sm_arena *arena, const sm_graph *graph)
{
    value_lister l = {arena, {0}};
    for (int i = 0; i < graph->body->parameters.count; i++)
        SM_PUSH(arena, l.values, graph->body->parameters.at[i]);
    sm_region_walk(graph->body, list_values, &l, NULL);
    return l.values;
}

static bool is_free(const joiner *j, const sm_value *value)
{
    const sm_node *node = value->node;
    if (j->program->manual[value->id] || !sm_shape_is_static(&value->shape))
        return true;
    if (!node || node->op == SM_OP_CONSTRAIN)
        return false;
    if (node->blocks || node->cluster)
        return true;
    const sm_op_info *info = sm_op_describe(node->op);
    bool computable =
        node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA || info->elementwise || info->view;
    /* Elementwise work on an iota may be the bulk of a program, as when it draws random numbers. */
    if (info->elementwise && sm_shape_elements(&value->shape) > 1 << 20)
        return false;
    for (int i = 0; computable && i < node->operand_count; i++)
        computable = j->is_free[node->operands[i]->id] || !node->operands[i]->shape.rank;
    return computable;
}

static void add_members(joiner *j)
{
    for (int v = 0; v < j->values.count; v++) {
        const sm_value *value = j->values.at[v];
        j->first[value->id] = j->member_count;
        j->member_count += value->shape.rank;
        j->is_free[value->id] = is_free(j, value);
    }
    j->members = SM_NEW(j->arena, member, j->member_count);
    for (int v = 0, m = 0; v < j->values.count; v++)
        for (int d = 0; d < j->values.at[v]->shape.rank; d++, m++)
            j->members[m] = (member){j->values.at[v], .parent = m, .size = 1, .next = m};
}

/* As in JAX, a donated input goes to the first output of its shape that has none yet. */
static void find_successors(joiner *j)
{
    const sm_graph *graph = j->program->graph;
    const sm_values *inputs = &graph->body->parameters, *outputs = &graph->body->results;
    bool *taken = SM_NEW(j->arena, bool, outputs->count);
    for (int i = 0; i < inputs->count; i++)
        if ((j->successor[i] = graph->inputs.at[i].fed_by - 1) >= 0)
            taken[j->successor[i]] = true;
    for (int i = 0; i < inputs->count; i++)
        for (int k = 0; graph->inputs.at[i].donated && j->successor[i] < 0 && k < outputs->count;
             k++)
            if (!taken[k] && sm_shape_equal(&inputs->at[i]->shape, &outputs->at[k]->shape))
                taken[j->successor[i] = k] = true;
}

static sm_status list_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    joiner *j = context;
    SM_PUSH(j->arena, j->nodes, node);
    return SM_OK;
}

static void join_all(joiner *j)
{
    const sm_region *body = j->program->graph->body;
    sm_region_walk(body, list_node, j, NULL);
    for (int products = 0; products < 2; products++)
        for (int n = 0; n < j->nodes.count; n++)
            if (sm_op_describe(j->nodes.at[n]->op)->product == products)
                join_node(j, j->nodes.at[n]);
    for (int i = 0; i < body->parameters.count; i++)
        if (j->successor[i] >= 0 && sm_shape_equal(&body->parameters.at[i]->shape,
                                                   &body->results.at[j->successor[i]]->shape))
            join_values(j, body->parameters.at[i], body->results.at[j->successor[i]]);
    join_transformed(j, false);
    join_transformed(j, true);
    join_repeated(j);
}

sm_dimension_classes sm_find_dimension_classes(sm_arena *arena, const sm_prepared_program *program)
{
    const sm_graph *graph = program->graph;
    sm_arena *scratch = sm_arena_child(arena);
    joiner j = {.arena = scratch,
                .program = program,
                .values = sm_all_values(scratch, graph),
                .first = SM_NEW(arena, int, graph->value_count),
                .successor = SM_NEW(arena, int, graph->inputs.count),
                .is_free = SM_NEW(arena, bool, graph->value_count),
                .refused = {.arena = scratch}};
    add_members(&j);
    find_successors(&j);
    join_all(&j);

    int *class_at = SM_NEW(arena, int, j.member_count),
        *number = SM_NEW(scratch, int, j.member_count);
    int count = 0;
    for (int m = 0; m < j.member_count; m++) {
        const sm_value *value = j.members[m].value;
        int *own =
            member_of(&j, value, m - j.first[value->id]) < 0 ? NULL : &number[root_of(&j, m)];
        if (own && !*own)
            *own = ++count;
        class_at[m] = own ? *own - 1 : SM_NO_CLASS;
    }
    sm_arena_destroy(scratch);
    return (sm_dimension_classes){count, j.first, class_at, j.is_free, j.successor};
}
