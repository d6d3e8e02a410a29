/* Builds the sketch of a program. */
#include "partition/search/sketch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "partition/rules/reshape.h"

typedef struct {
    sm_arena *arena;
    const sm_prepared_program *program;
    const sm_dimension_classes *classes;
    const sm_mesh *mesh;
    const sm_machine *machine;
    sm_sketch sketch;
    sm_map tensors, ops;
    int *tensor_of;      /* by value id: 1 + its position in the sketch, or 0 */
    int *start, *finish; /* the times of each node's run, by its id */
    int time;
} sketcher;

static const sm_named_sharding *annotation_of(const sketcher *s, const sm_value *value)
{
    bool is_input = !value->node && !value->region->owner;
    const sm_sharding *sharding =
        is_input ? s->program->graph->inputs.at[value->index].sharding : value->sharding;
    return s->mesh && sharding && sharding->named && sharding->named->mesh == s->mesh
               ? sharding->named
               : NULL;
}

static int tensor_of(sketcher *s, const sm_value *value)
{
    if (s->tensor_of[value->id])
        return s->tensor_of[value->id] - 1;
    sm_sketch_tensor tensor = {.shape = value->shape, .annotation = annotation_of(s, value)};
    int64_t key[2 + 2 * SM_MAX_RANK] = {sm_type_size(value->shape.type),
                                        (intptr_t)tensor.annotation};
    for (int d = 0; d < value->shape.rank; d++) {
        key[2 + 2 * d] = value->shape.dim[d];
        key[3 + 2 * d] = tensor.classes[d] = sm_class_of(s->classes, value, d);
    }
    void **slot = sm_map_slot(&s->tensors, key, (size_t)(2 + 2 * value->shape.rank) * sizeof *key);
    if (!*slot) {
        SM_PUSH(s->arena, s->sketch.tensors, SM_COPY(s->arena, &tensor, 1));
        *slot = SM_COPY(s->arena, &s->sketch.tensors.count, 1);
    }
    return (s->tensor_of[value->id] = *(int *)*slot) - 1;
}

/* Fusion */

static bool is_fusible(const sm_node *node)
{
    const sm_op_info *info = sm_op_describe(node->op);
    return info->elementwise || info->view || node->op == SM_OP_PAD ||
           node->op == SM_OP_CONCATENATE || node->op == SM_OP_CONSTRAIN;
}

/* Whether the value is likely to be written to memory. */
static bool is_stored(const sketcher *s, const sm_value *value)
{
    if (!value->node || !is_fusible(value->node))
        return !s->classes->is_free[value->id];
    const sm_uses *uses = &s->program->uses[value->id];
    bool stored = false;
    for (int u = 0; u < uses->count; u++)
        stored |= !uses->at[u].node ||
                  !(is_fusible(uses->at[u].node) || uses->at[u].node->op == SM_OP_REDUCE);
    return stored && !sm_op_describe(value->node->op)->view && !s->classes->is_free[value->id];
}

/* Ops */

static bool is_product(const sm_node *node)
{
    return node && sm_op_describe(node->op)->product;
}

/* Products that read one activation fetch it once, and products that are added are settled once. */
static float share_of(const sketcher *s, const sm_value *value, bool is_result)
{
    const sm_uses *uses = &s->program->uses[value->id];
    if (is_result) {
        const sm_node *sum = uses->count == 1 ? uses->at[0].node : NULL;
        const sm_node *other =
            sum && sum->op == SM_OP_ADD ? sum->operands[!uses->at[0].index]->node : NULL;
        return other && (is_product(other) || other->op == SM_OP_ADD) ? 0.5F : 1;
    }
    int products = 0;
    for (int u = 0; value->node && u < uses->count; u++)
        products += is_product(uses->at[u].node);
    return products > 2 ? 0.5F : 1;
}

typedef struct {
    sm_sketch_loop loops[SM_MAX_FACTORS + SM_MAX_RANK];
    int loop_count;
    SM_LIST(sm_sketch_use) uses;
} op_draft;

static int add_loop(op_draft *op, int64_t size, sm_sketch_loop_kind kind)
{
    op->loops[op->loop_count].size = sm_max(size, 1);
    op->loops[op->loop_count].kind = kind;
    return op->loop_count++;
}

/* The use has all its bytes set, since it becomes part of a key. */
static sm_sketch_use *add_use(sketcher *s, op_draft *op, const sm_value *value, bool is_result)
{
    SM_PUSH(s->arena, op->uses, (sm_sketch_use){0});
    sm_sketch_use *use = &op->uses.at[op->uses.count - 1];
    memset(use, 0, sizeof *use);
    memset(use->factor, SM_WHOLE, sizeof use->factor);
    use->tensor = tensor_of(s, value);
    use->is_result = is_result;
    use->is_stored = is_stored(s, value);
    use->share = share_of(s, value, is_result);
    return use;
}

static bool is_table(const sm_node *node, int position)
{
    bool reads = node->op == SM_OP_GATHER || node->op == SM_OP_DYNAMIC_SLICE;
    bool writes = node->op == SM_OP_SCATTER || node->op == SM_OP_DYNAMIC_UPDATE;
    return ((reads || writes) && position == 0) || (writes && position >= node->operand_count);
}

/* A gather's result, a scatter's updates, or NULL for any other op. */
static const sm_value *windows_of(const sm_node *node)
{
    if (node->op == SM_OP_SCATTER && node->result_count == 1)
        return node->operands[2];
    return node->op == SM_OP_GATHER ? node->results[0] : NULL;
}

static void describe_table(const sm_node *node, op_draft *op, sm_sketch_use *table)
{
    const sm_ints collapsed = sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS);
    const sm_ints batch = sm_attr_list(node, SM_ATTR_OPERAND_BATCH);
    for (int d = 0; d < node->operands[0]->shape.rank; d++)
        if (sm_ints_has(collapsed, d))
            table->indexed |= 1U << d;
        else if (table->factor[d] >= 0 && !sm_ints_has(batch, d))
            op->loops[table->factor[d]].is_within_window = true;
}

/* A slice or a pad shifts a dimension, and a window reaches beyond its start. */
static int64_t halo_of(const sm_node *node, const sm_dim_rule *dim)
{
    if (dim->reach != SM_WINDOW || node->op == SM_OP_CONCATENATE)
        return 0;
    return dim->taps > 1 ? (dim->taps - 1) * dim->dilation : llabs(dim->offset);
}

/* Whether the op has a method for dimensions that its rule needs whole, and results of its
 * operands' rank. */
static bool works_along_split_dimensions(const sm_node *node)
{
    return node->op == SM_OP_FFT || node->op == SM_OP_SORT || node->op == SM_OP_CHOLESKY;
}

static void draft_by_rule(sketcher *s, const sm_node *node, const sm_rule *rule, op_draft *op)
{
    for (int f = 0; f < rule->factor_count; f++)
        add_loop(op, rule->factors[f].size,
                 rule->factors[f].role == SM_REDUCED ? SM_LOOP_IS_REDUCED : SM_LOOP_IS_PARALLEL);
    int transposed[SM_MAX_RANK] = {0};
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        int result = i - node->operand_count;
        const sm_value *value = result < 0 ? node->operands[i] : node->results[result];
        const sm_dim_rule *dims = result < 0 ? rule->operands[i] : rule->results[result];
        if (s->classes->is_free[value->id] || !value->shape.rank)
            continue;
        sm_sketch_use *use = add_use(s, op, value, result >= 0);
        use->is_table = is_table(node, i);
        for (int d = 0; d < value->shape.rank; d++) {
            int f = sm_rule_leading_factor(rule, &dims[d]);
            if (f == SM_WHOLE && works_along_split_dimensions(node) && !transposed[d])
                transposed[d] = 1 + add_loop(op, value->shape.dim[d], SM_LOOP_IS_TRANSPOSED);
            use->factor[d] = (int8_t)(f == SM_WHOLE ? transposed[d] - 1 : f);
            use->halo[d] = f == SM_WHOLE ? 0 : halo_of(node, &dims[d]);
        }
        if (use->is_table && windows_of(node))
            describe_table(node, op, use);
    }
}

static void draft_reshape(sketcher *s, const sm_node *node, op_draft *op)
{
    const sm_value *from = node->operands[0], *to = node->results[0];
    if (s->classes->is_free[to->id] || !sm_shape_elements(&to->shape))
        return;
    sm_dim_group groups[SM_MAX_GROUPS];
    int count = sm_reshape_groups(&from->shape, &to->shape, groups);
    add_use(s, op, from, false);
    add_use(s, op, to, true);
    for (int g = 0; g < count; g++) {
        int a = sm_major_dimension(&from->shape, groups[g].from);
        int b = sm_major_dimension(&to->shape, groups[g].to);
        if (a >= 0 && b >= 0)
            op->uses.at[0].factor[a] = op->uses.at[1].factor[b] = (int8_t)add_loop(
                op, sm_min(from->shape.dim[a], to->shape.dim[b]), SM_LOOP_IS_PARALLEL);
    }
}

static sm_arithmetic arithmetic_of(const sm_node *node)
{
    if (is_product(node))
        return sm_type_size(node->operands[0]->shape.type) <= 2 ? SM_IN_NARROW_PRODUCTS
                                                                : SM_IN_PRODUCTS;
    if (works_along_split_dimensions(node))
        return SM_IN_SCALARS;
    return sm_op_describe(node->op)->costly ? SM_IN_FUNCTIONS : SM_IN_VECTORS;
}

static double arithmetic_seconds(const sketcher *s, const sm_node *node, const sm_rule *rule)
{
    if (!rule)
        return 0;
    double own_rate = s->machine->op_rates[node->op];
    if (own_rate > 0 && (node->op == SM_OP_GATHER || node->op == SM_OP_SCATTER)) {
        const sm_value *indices = node->operands[node->op == SM_OP_GATHER ? 1 : node->result_count];
        return (double)sm_shape_elements(&indices->shape) / own_rate;
    }
    sm_work whole = sm_work_whole(s->program->devices, rule);
    return sm_work_flops(rule, &whole) /
           (own_rate > 0 ? own_rate : s->machine->flops_per_second[arithmetic_of(node)]);
}

static void add_op(sketcher *s, const sm_node *node, double count)
{
    const sm_rule *rule = s->program->rules[node->id];
    op_draft draft;
    memset(&draft, 0, sizeof draft);
    if (node->op == SM_OP_RESHAPE)
        draft_reshape(s, node, &draft);
    else if (rule)
        draft_by_rule(s, node, rule, &draft);
    if (!draft.uses.count)
        return;
    uint64_t key = sm_hash(
        sm_hash(is_product(node), draft.loops, (size_t)draft.loop_count * sizeof *draft.loops),
        draft.uses.at, (size_t)draft.uses.count * sizeof *draft.uses.at);
    void **slot = sm_map_slot(&s->ops, &key, sizeof key);
    if (!*slot) {
        const sm_value *windows = windows_of(node);
        sm_sketch_op op = {.window_bytes = windows ? (double)sm_shape_bytes(&windows->shape) : 0,
                           .loops = SM_COPY(s->arena, draft.loops, draft.loop_count),
                           .uses = draft.uses.at,
                           .loop_count = draft.loop_count,
                           .use_count = draft.uses.count};
        *slot = SM_COPY(s->arena, &op, 1);
        SM_PUSH(s->arena, s->sketch.ops, *slot);
    }
    sm_sketch_op *op = *slot;
    op->count += count;
    op->arithmetic_seconds += count * arithmetic_seconds(s, node, rule);
}

static void add_region(sketcher *s, const sm_region *region, double count)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        bool counts = sm_attr_present(node, SM_ATTR_TRIP_COUNT);
        s->start[node->id] = s->time++;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            add_region(s, node->regions[r],
                       counts ? count * (double)sm_attr_int(node, SM_ATTR_TRIP_COUNT) : count);
        add_op(s, node, count);
        s->finish[node->id] = s->time++;
    }
}

/* Memory */

/* Whether the value lies in memory that another value has brought. */
static bool takes_over(const sketcher *s, const sm_value *value)
{
    const sm_node *node = value->node;
    if (!node)
        return value->region->owner != NULL;
    if (is_table(node, node->operand_count))
        return true;
    const sm_graph *graph = s->program->graph;
    const sm_uses *uses = &s->program->uses[value->id];
    for (int u = 0; u < uses->count; u++)
        for (int i = 0;
             !uses->at[u].node && uses->at[u].region == graph->body && i < graph->inputs.count; i++)
            if (s->classes->successor[i] == uses->at[u].index)
                return true;
    return false;
}

static sm_span lifetime_of(const sketcher *s, const sm_value *value)
{
    if (!value->node)
        return (sm_span){0, s->time};
    sm_span life = {s->start[value->node->id], s->finish[value->node->id]};
    const sm_uses *uses = &s->program->uses[value->id];
    const sm_node *owner = value->region->owner;
    for (int u = 0; u < uses->count; u++) {
        const sm_node *user = sm_user_within(value->region, &uses->at[u]);
        life.stop = sm_max(life.stop, user    ? s->finish[user->id]
                                      : owner ? s->finish[owner->id]
                                              : s->time);
    }
    return life;
}

/* Counts the tensors that are alive when the unsplit program holds most. */
static void count_held(sketcher *s, sm_values values)
{
    sm_span *lives = SM_NEW(s->arena, sm_span, values.count);
    double *change = SM_NEW(s->arena, double, s->time + 1), held = 0, most = -1;
    for (int v = 0; v < values.count; v++) {
        if (!is_stored(s, values.at[v]) || takes_over(s, values.at[v]))
            continue;
        lives[v] = lifetime_of(s, values.at[v]);
        change[lives[v].start] += (double)sm_shape_bytes(&values.at[v]->shape);
        change[lives[v].stop] -= (double)sm_shape_bytes(&values.at[v]->shape);
    }
    int peak = 0;
    for (int time = 0; time < s->time; time++) {
        held += change[time];
        peak = held > most ? time : peak;
        most = fmax(most, held);
    }
    for (int v = 0; v < values.count; v++) {
        if (!sm_span_length(lives[v]))
            continue;
        int position = tensor_of(s, values.at[v]);
        sm_sketch_tensor *tensor = s->sketch.tensors.at[position];
        tensor->held += lives[v].start <= peak && peak < lives[v].stop;
        tensor->is_temporary |= values.at[v]->node != NULL;
    }
}

sm_sketch sm_sketch_program(sm_arena *arena, const sm_prepared_program *program,
                            const sm_dimension_classes *classes, const sm_mesh *mesh,
                            const sm_machine *machine)
{
    const sm_graph *graph = program->graph;
    sketcher s = {.arena = arena,
                  .program = program,
                  .classes = classes,
                  .mesh = mesh,
                  .machine = machine,
                  .sketch.class_count = classes->count,
                  .tensors = {.arena = arena},
                  .ops = {.arena = arena},
                  .tensor_of = SM_NEW(arena, int, graph->value_count),
                  .start = SM_NEW(arena, int, graph->node_count),
                  .finish = SM_NEW(arena, int, graph->node_count),
                  .time = 1};
    add_region(&s, graph->body, 1);
    count_held(&s, sm_all_values(arena, graph));
    return s.sketch;
}
