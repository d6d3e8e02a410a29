/* A product of two split matrices needs all of one of them on each device. If that is far larger
 * than the device's own tiles, it passes by a panel at a time, which sends the same bytes. */
#include "partition/lower/methods/methods.h"

enum { MOST_PANELS = 64 };

typedef struct {
    int operand, operand_dim, result_dim;
    int64_t count;
} panels;

/* The operand's longest dimension that the result has whole and the other operand lacks. */
static bool find_free_dim(const sm_node *node, const sm_rule *rule, const sm_work *work,
                          panels *out)
{
    const sm_shape *shape = &node->operands[out->operand]->shape;
    const sm_ints batch = sm_attr_list(node, out->operand ? SM_ATTR_RHS_BATCH : SM_ATTR_LHS_BATCH);
    int64_t longest = 1;
    for (int d = 0; d < shape->rank; d++) {
        const int factor = rule->operands[out->operand][d].factor;
        if (sm_ints_has(batch, d) || work->split[factor]->axis || shape->dim[d] <= longest)
            continue;
        for (int r = 0; r < node->results[0]->shape.rank; r++)
            if (rule->results[0][r].factor == factor) {
                *out = (panels){out->operand, d, r, out->count};
                longest = shape->dim[d];
            }
    }
    return longest > 1;
}

/* Panels are about as large as the device's other tiles together. */
static bool find_panels(const sm_lowering *l, const sm_node *node, const sm_work *work, panels *out)
{
    enum { LARGE_BYTES = 1 << 30, FEWEST_PANELS = 4 };
    const bool always = l->program->always_methods;
    const sm_value *result = node->results[0];
    const sm_placement *needs[2];
    int64_t bytes[2];
    for (int i = 0; i < 2; i++) {
        needs[i] = sm_operand_need(l, node, work, i);
        bytes[i] = sm_placement_bytes(needs[i], node->operands[i]->shape.type);
    }
    const int larger = bytes[1] >= bytes[0];
    const int64_t rest = bytes[!larger] + sm_placement_bytes(sm_result_placement(l, node, work, 0),
                                                             result->shape.type);
    *out = (panels){.operand = larger,
                    .count = always ? 3 : sm_min(bytes[larger] / sm_max(rest, 1), MOST_PANELS)};
    return (always || (bytes[larger] >= LARGE_BYTES && out->count >= FEWEST_PANELS)) &&
           sm_materialise_price(l, l->scope, sm_lowered_of(l, node->operands[larger]),
                                needs[larger]) > 0 &&
           find_free_dim(node, l->program->rules[node->id], work, out);
}

static void multiply(sm_subplan *p, const panels *f, const sm_placement *tiles)
{
    const sm_node *node = p->node;
    sm_value *operands[] = {sm_subplan_operand(p, 0), sm_subplan_operand(p, 1)};
    sm_value *passing = operands[f->operand];
    sm_shape shape = node->results[0]->shape;
    const int64_t extent = shape.dim[f->result_dim], width = sm_ceil_div(extent, f->count);
    sm_values parts = {0};
    for (int64_t start = 0; start < extent; start += width) {
        const sm_span span = {start, sm_min(start + width, extent)};
        operands[f->operand] = sm_subplan_slice(p, passing, f->operand_dim, span);
        shape.dim[f->result_dim] = sm_span_length(span);
        sm_value *part = sm_subplan_apply(p, SM_OP_DOT, (sm_values){operands, 2, 0}, node->attrs,
                                          node->attr_count, &shape);
        sm_subplan_place(p, part,
                         sm_subplan_respan(p, tiles, f->result_dim, 1,
                                           SM_SPLITS(sm_subplan_whole(p, sm_span_length(span)))));
        SM_PUSH(p->arena, parts, part);
    }
    sm_value *all = sm_emit_concatenate(&p->emit, parts.at, parts.count, f->result_dim);
    sm_subplan_define(p, node->results[0], sm_subplan_place(p, all, tiles));
}

bool sm_multiply_by_panels(sm_lowering *l, const sm_node *node, const sm_work *work)
{
    const sm_placement *tiles = sm_result_placement(l, node, work, 0);
    panels f;
    if (tiles->partial || tiles->holders || !sm_shape_elements(&node->results[0]->shape) ||
        !find_panels(l, node, work, &f))
        return false;
    sm_subplan subplan = sm_subplan_start(l, node, false);
    multiply(&subplan, &f, tiles);
    sm_arena_destroy(subplan.arena);
    return true;
}
