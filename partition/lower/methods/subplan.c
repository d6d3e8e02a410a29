/* Turns a subplan's nodes into nodes of the plan, as their values are asked for. */
#include "partition/lower/methods/subplan.h"

#include <assert.h>
#include <math.h>

#include "partition/rules/reshape.h"

typedef struct {
    const sm_placement *placement;
    sm_value *value; /* of the plan, or a stand-in during a trial */
} form;

typedef struct sm_subplan_value {
    sm_lowered_value *tensor; /* NULL unless the value is placed, or is an operand */
    SM_LIST(form) forms;
} subplan_value;

sm_subplan sm_subplan_start(sm_lowering *l, const sm_node *node, bool is_trial)
{
    sm_arena *arena = sm_arena_child(l->arena);
    sm_graph *graph = sm_graph_create(arena, NULL);
    return (sm_subplan){.l = l,
                        .arena = arena,
                        .devices = l->devices,
                        .node = node,
                        .manual = l->program->manual[node->results[0]->id],
                        .emit = {graph, graph->body, node->origin},
                        .is_trial = is_trial};
}

static subplan_value *facts_of(sm_subplan *p, const sm_value *value)
{
    while (p->values.count <= value->id)
        SM_PUSH(p->arena, p->values, SM_NEW(p->arena, subplan_value, 1));
    return p->values.at[value->id];
}

sm_value *sm_subplan_operand(sm_subplan *p, int i)
{
    const sm_value *operand = p->node->operands[i];
    sm_value *value = sm_region_add_parameter(p->emit.graph, p->emit.region, &operand->shape);
    facts_of(p, value)->tensor = sm_lowered_of(p->l, operand);
    return value;
}

sm_node *sm_subplan_node(sm_subplan *p, sm_node model, const sm_shape *shapes)
{
    model.origin = p->emit.origin;
    return sm_region_append(p->emit.graph, p->emit.region, &model, shapes);
}

sm_value *sm_subplan_apply(sm_subplan *p, sm_op op, sm_values operands, const sm_attr *attrs,
                           int attr_count, const sm_shape *shape)
{
    const sm_node model = {.op = op,
                           .operands = operands.at,
                           .operand_count = operands.count,
                           .result_count = 1,
                           .attrs = attrs,
                           .attr_count = attr_count};
    return sm_subplan_node(p, model, shape)->results[0];
}

static sm_value *stand_in(const sm_subplan *p, const sm_value *value, const sm_placement *placement)
{
    sm_value *copy = SM_COPY(p->arena, value, 1);
    copy->placement = placement;
    return copy;
}

static sm_value *add_form(sm_subplan *p, const sm_value *value, const sm_placement *placement,
                          sm_value *planned)
{
    subplan_value *facts = facts_of(p, value);
    SM_PUSH(p->arena, facts->forms, (form){placement, planned});
    return planned;
}

static void note_held(sm_subplan *p, const sm_value *value, const sm_placement *placement)
{
    p->held = fmax(p->held, (double)sm_placement_bytes(placement, value->shape.type));
}

/* Adds a node to the plan, and records its results as forms of the subplan's. */
static void add_node(sm_subplan *p, const sm_node *node, sm_value **operands,
                     const sm_placement *const *results, double flops)
{
    const sm_node *planned = NULL;
    p->price += sm_work_price(flops);
    if (!p->is_trial) {
        sm_node model = *node;
        if (node->literal)
            model.literal = sm_copy(p->l->plan->arena, node->literal,
                                    (size_t)sm_shape_bytes(&node->results[0]->shape), 1);
        planned = sm_emit_like(p->l, &model, operands, node->operand_count);
        sm_count_flops(p->l, flops);
    }
    for (int i = 0; i < node->result_count; i++) {
        sm_value *result = planned ? planned->results[i] : stand_in(p, node->results[i], NULL);
        result->placement = results[i];
        add_form(p, node->results[i], results[i], result);
    }
}

static sm_value *latest_form(sm_subplan *p, const sm_value *value)
{
    const subplan_value *facts = facts_of(p, value);
    return facts->forms.at[facts->forms.count - 1].value;
}

/* Makes a value's latest form the one that later boxes are fetched from. */
static void set_home(sm_subplan *p, const sm_value *value)
{
    sm_value *planned = latest_form(p, value);
    sm_lowered_value *tensor = SM_NEW(p->arena, sm_lowered_value, 1);
    sm_lowered_start(p->l, tensor, planned);
    tensor->anywhere &= planned->placement->exact;
    facts_of(p, value)->tensor = tensor;
    note_held(p, planned, planned->placement);
}

static void set_homes(sm_subplan *p, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++)
        set_home(p, node->results[i]);
}

static sm_value *fetch(sm_subplan *p, const sm_value *value, const sm_placement *need);

static void compute_by_rule(sm_subplan *p, const sm_value *value, const sm_placement *placement,
                            const sm_split *summed)
{
    const sm_node *node = value->node;
    const sm_rule *rule = sm_rule_of(p->arena, node);
    sm_work work = sm_work_whole(p->devices, rule);
    for (int f = 0; summed && f < rule->factor_count; f++)
        if (rule->factors[f].role == SM_REDUCED)
            work.split[f] = summed;
    for (int k = 0; k < placement->rank; k++) {
        int factor = rule->results[value->index][k].factor;
        assert(factor != SM_WHOLE || sm_split_is_whole(placement->dim[k]));
        if (factor != SM_WHOLE)
            work.split[factor] = placement->dim[k];
    }
    sm_value **operands = SM_NEW(p->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = fetch(p, node->operands[i],
                            sm_rule_boxes(p->devices, rule->operands[i], &node->operands[i]->shape,
                                          p->manual, &work));
    const sm_axis *partial = summed ? sm_axis_join(p->devices, summed->axis, NULL) : NULL;
    const sm_placement **results = SM_NEW(p->arena, const sm_placement *, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        results[i] = sm_placement_with_partial(
            p->devices,
            sm_rule_boxes(p->devices, rule->results[i], &node->results[i]->shape, p->manual, &work),
            partial, rule->reduction);
    add_node(p, node, operands, results, sm_work_flops(rule, &work));
}

/* An exact placement on the axes of one that may have gaps or overlaps. */
static const sm_placement *evened(const sm_subplan *p, const sm_placement *placement)
{
    sm_placement even = *placement;
    for (int k = 0; k < even.rank; k++)
        if (!even.dim[k]->exact)
            even.dim[k] = sm_split_even(p->devices, even.dim[k]->axis, even.dim[k]->extent);
    return sm_placement_avoiding(p->devices, sm_placement_intern(p->devices, &even), NULL);
}

/* Computes a reshape in `placement` or, if its tiles are no boxes of the operand, in the nearest
 * tiles that are. Gives whether it was the former. */
static bool compute_reshape(sm_subplan *p, const sm_value *value, const sm_placement *placement)
{
    const sm_value *operand = value->node->operands[0];
    const sm_shape *from = &operand->shape, *to = &value->shape;
    const sm_placement *need = sm_reshape_image(p->devices, placement, to, from);
    bool fits = need != NULL;
    if (!fits) {
        need = sm_reshape_nearest(p->devices, evened(p, placement), to, from);
        placement = sm_reshape_image(p->devices, need, from, to);
    }
    add_node(p, value->node, (sm_value *[]){fetch(p, operand, need)}, &placement, 0);
    return fits;
}

static sm_value *move(sm_subplan *p, const sm_value *value, const sm_placement *need)
{
    sm_lowered_value *tensor = facts_of(p, value)->tensor;
    if (!p->is_trial)
        return sm_materialise(p->l, tensor, need);
    p->price += sm_materialise_price(p->l, p->l->scope, tensor, need) / p->l->scope->frequency;
    note_held(p, value, need);
    return stand_in(p, value, need);
}

static sm_value *fetch(sm_subplan *p, const sm_value *value, const sm_placement *need)
{
    const subplan_value *facts = facts_of(p, value);
    for (int i = facts->forms.count - 1; i >= 0; i--)
        if (facts->forms.at[i].placement == need)
            return facts->forms.at[i].value;
    if (facts->tensor)
        return add_form(p, value, need, move(p, value, need));
    if (value->node->op != SM_OP_RESHAPE) {
        compute_by_rule(p, value, need, NULL);
    } else if (!compute_reshape(p, value, need)) {
        set_homes(p, value->node);
        return fetch(p, value, need);
    }
    return latest_form(p, value);
}

sm_value *sm_subplan_place(sm_subplan *p, sm_value *value, const sm_placement *placement)
{
    sm_value *planned = fetch(p, value, placement);
    if (planned != latest_form(p, value))
        add_form(p, value, placement, planned);
    if (!facts_of(p, value)->tensor)
        set_homes(p, value->node);
    else if (placement->exact)
        set_home(p, value);
    return value;
}

sm_value *sm_subplan_place_terms(sm_subplan *p, sm_value *value, const sm_placement *placement,
                                 const sm_split *summed)
{
    compute_by_rule(p, value, placement, summed);
    set_homes(p, value->node);
    return value;
}

void sm_subplan_place_node(sm_subplan *p, const sm_node *node, const sm_placement *operands,
                           const sm_placement *results, double flops)
{
    sm_value **fetched = SM_NEW(p->arena, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        fetched[i] = fetch(p, node->operands[i], operands);
    const sm_placement **placements = SM_NEW(p->arena, const sm_placement *, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        placements[i] = results;
    add_node(p, node, fetched, placements, flops);
    set_homes(p, node);
}

const sm_placement *sm_subplan_home(const sm_subplan *p, const sm_value *value)
{
    return p->values.at[value->id]->tensor->home;
}

void sm_subplan_define(sm_subplan *p, const sm_value *result, sm_value *value)
{
    sm_value *planned = latest_form(p, value);
    assert(sm_shape_equal(&result->shape, &value->shape) && planned->placement->exact);
    if (!p->is_trial) {
        sm_define(p->l, result, planned);
        sm_lowered_of(p->l, result)->defined_early = result->node != p->node;
    } else if (p->l->program->uses[result->id].count) {
        p->price += sm_move_price(p->devices, planned->placement,
                                  sm_expected_placement(p->l, result), result->shape.type);
    }
}

const sm_placement *sm_subplan_respan(const sm_subplan *p, const sm_placement *placement, int first,
                                      int count, const sm_split *const *splits, int added)
{
    sm_placement changed = {.manual = p->manual};
    for (int k = 0; k < first; k++)
        changed.dim[changed.rank++] = placement->dim[k];
    for (int k = 0; k < added; k++)
        changed.dim[changed.rank++] = splits[k];
    for (int k = first + count; k < placement->rank; k++)
        changed.dim[changed.rank++] = placement->dim[k];
    return sm_placement_intern(p->devices, &changed);
}
