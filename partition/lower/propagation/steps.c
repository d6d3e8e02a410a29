/* How tilings cross each kind of op. */
#include "partition/lower/flattened.h"
#include "partition/lower/propagation/propagator.h"
#include "partition/routed/permutations.h"
#include "partition/rules/fft_stages.h"
#include "partition/rules/reshape.h"

enum { MANY_KEYS = 1 << 16 };

static void step_tie(sm_propagator *p, const sm_tiling_link *l)
{
    for (int from = 0; from < l->tied.count; from++)
        for (int to = 0; to < l->tied.count && !l->tied.at[from]->adaptable; to++)
            sm_offer_tiling(p, l->tied.at[from], l->tied.at[to], l->tied.at[from]->placement);
}

static void step_reshape(sm_propagator *p, const sm_node *node)
{
    const sm_value *ends[] = {node->operands[0], node->results[0]};
    const sm_block_reshape *by_blocks =
        p->policy.flattened ? p->policy.flattened->reshapes[node->id] : NULL;
    for (int from = sm_tiling_of(p, ends[0])->adaptable; from < 2; from++) {
        const sm_placement *tiles = sm_tiling_of(p, ends[from])->placement;
        if (by_blocks) {
            const sm_reshape_ends fit =
                sm_block_reshape_ends(p->devices, node, by_blocks, tiles, from);
            tiles = from ? fit.operand : fit.result;
        } else {
            tiles = sm_reshape_nearest(p->devices, tiles, &ends[from]->shape, &ends[!from]->shape);
        }
        sm_offer_tiling(p, sm_tiling_of(p, ends[from]), sm_tiling_of(p, ends[!from]), tiles);
    }
}

/* Each side of an FFT gets the tiling that the stages from the other side end in. */
static void step_fft(sm_propagator *p, const sm_node *node)
{
    sm_value_tiling *ends[] = {sm_tiling_of(p, node->operands[0]),
                               sm_tiling_of(p, node->results[0])};
    for (int from = ends[0]->adaptable; from < 2; from++) {
        const sm_fft_stages stages =
            sm_fft_stages_of(p->devices, node, ends[from]->placement, NULL, from == 1);
        sm_offer_tiling(p, ends[from], ends[!from], stages.at[stages.count - 1].result);
    }
}

const sm_split *sm_split_within_block(const sm_propagator *p, const sm_placement *blocks,
                                      const sm_split *split, int64_t extent)
{
    const sm_axis *axis =
        sm_axis_free_part(p->devices, split->axis, sm_blocks_axes(p->devices, blocks));
    bool unchanged = axis == split->axis && extent == split->extent;
    return unchanged ? split : sm_split_even(p->devices, axis, extent);
}

static void step_boundary(sm_propagator *p, const sm_node *node)
{
    bool enters = node->op == SM_OP_TO_LOCAL;
    sm_value_tiling *global = sm_tiling_of(p, enters ? node->operands[0] : node->results[0]);
    sm_value_tiling *local = sm_tiling_of(p, enters ? node->results[0] : node->operands[0]);
    p->source = global;
    for (int d = 0; d < local->placement->rank && !global->adaptable; d++)
        sm_offer_dim(p, local, d,
                     sm_split_within_block(p, node->blocks, global->placement->dim[d],
                                           local->placement->dim[d]->extent));
    const sm_placement *free_part = sm_placement_avoiding(p->devices, local->placement,
                                                          sm_blocks_axes(p->devices, node->blocks));
    const sm_placement *composed = sm_blocks_compose(p->devices, node->blocks, free_part, NULL);
    p->source = local;
    for (int d = 0; d < composed->rank; d++)
        if (composed->dim[d]->exact)
            sm_offer_dim(p, global, d, composed->dim[d]);
}

/* An operand or result, with its part of the rule. */
typedef struct {
    sm_value_tiling *tiling;
    const sm_dim_rule *dims;
} rule_value;

static void pass_factors(sm_propagator *p, const sm_rule *rule, rule_value from, rule_value to)
{
    const sm_placement *source = from.tiling->placement;
    p->source = from.tiling;
    for (int i = 0; i < source->rank; i++) {
        int f = sm_rule_leading_factor(rule, &from.dims[i]);
        if (f == SM_WHOLE || !source->dim[i]->axis)
            continue;
        const sm_split *split =
            sm_rule_carry_split(p->devices, &from.dims[i], source->dim[i], rule->factors[f].size);
        for (int d = 0; d < to.tiling->placement->rank; d++)
            if (sm_rule_leading_factor(rule, &to.dims[d]) == f)
                sm_offer_dim(p, to.tiling, d,
                             sm_rule_carry_split(p->devices, &to.dims[d], split,
                                                 to.tiling->placement->dim[d]->extent));
    }
}

static rule_value operand_rule_value(const sm_propagator *p, const sm_node *node, int i)
{
    return (rule_value){sm_tiling_of(p, node->operands[i]),
                        p->program->rules[node->id]->operands[i]};
}

static int leading_operand(const sm_propagator *p, const sm_node *node)
{
    int best = 0;
    int64_t best_score = -1;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        bool indices = node->op == SM_OP_GATHER && i == 1;
        int64_t score = p->policy.tie_break == SM_FOLLOW_LARGER
                            ? sm_shape_bytes(&operand->shape)
                            : 2 * sm_tiling_of(p, operand)->depth + indices;
        if (score > best_score && !sm_tiling_of(p, operand)->adaptable) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

/* The holders that an op's result inherits. Work stays on one device if every operand is there or
 * replicated. */
static const sm_axis *common_holders(const sm_propagator *p, const sm_node *node)
{
    const sm_axis *holders = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value_tiling *s = sm_tiling_of(p, node->operands[i]);
        if (!s->adaptable && s->placement->tiles != s->placement->manual && !s->placement->holders)
            return NULL;
        if (!s->adaptable && !holders)
            holders = s->placement->holders;
    }
    return holders;
}

/* Passes the tiling of the dimensions that the rule needs whole, but a method can leave split. */
static void pass_split_work(sm_propagator *p, const sm_rule *rule, const sm_node *node, int r,
                            bool backwards)
{
    for (int i = 0; i < node->operand_count; i++) {
        sm_value_tiling *ends[] = {sm_tiling_of(p, node->operands[i]),
                                   sm_tiling_of(p, node->results[r])};
        /* Few keys are better sorted on every device than split for what they carry along. */
        const bool returns =
            backwards && (node->op != SM_OP_SORT || i == r ||
                          sm_shape_elements(&node->operands[i]->shape) >= MANY_KEYS);
        for (int from = ends[0]->adaptable; from <= returns && sm_shapes_result(node, i, r);
             from++) {
            p->source = ends[from];
            for (int d = 0; d < ends[from]->placement->rank; d++) {
                const sm_split *split = ends[from]->placement->dim[d];
                if (rule->results[r][d].factor == SM_WHOLE &&
                    split->extent == ends[!from]->placement->dim[d]->extent)
                    sm_offer_dim(p, ends[!from], d, split);
            }
        }
    }
}

static void step_rule(sm_propagator *p, const sm_node *node, bool forwards, bool backwards)
{
    const sm_rule *rule = p->program->rules[node->id];
    int lead = leading_operand(p, node);
    for (int r = 0; r < node->result_count; r++) {
        rule_value result = {sm_tiling_of(p, node->results[r]), rule->results[r]};
        for (int i = 0; forwards && i < node->operand_count; i++) {
            rule_value operand = operand_rule_value(p, node, (lead + i) % node->operand_count);
            if (!operand.tiling->adaptable)
                pass_factors(p, rule, operand, result);
        }
        if (forwards)
            sm_offer_holders(p, result.tiling, common_holders(p, node));
        for (int i = 0; backwards && i < node->operand_count; i++)
            pass_factors(p, rule, result, operand_rule_value(p, node, i));
        pass_split_work(p, rule, node, r, backwards);
    }
    /* Factors that no result has, such as a contraction, pass between the first operands. */
    int sideways = backwards && !sm_op_describe(node->op)->elementwise ? node->operand_count : 0;
    for (int from = 0; from < sideways && from < 3; from++)
        for (int to = 0; to < sideways && !operand_rule_value(p, node, from).tiling->adaptable;
             to++)
            pass_factors(p, rule, operand_rule_value(p, node, from),
                         operand_rule_value(p, node, to));
}

/* Whether a visit to the node can be skipped. Most visits are to an elementwise op whose tensors
 * agree already. */
static bool has_nothing_to_pass(const sm_propagator *p, const sm_node *node)
{
    bool agree = sm_op_describe(node->op)->elementwise;
    for (int i = 0; agree && i < node->operand_count; i++)
        agree = sm_tiling_of(p, node->operands[i])->placement ==
                sm_tiling_of(p, node->results[0])->placement;
    return agree || node->op == SM_OP_HOST;
}

/* A look-up at constant indices that takes about each row once is a permutation, which can be
 * routed. So its rows are split as the table's are, and the other way round, unless they have been
 * by now. */
static void step_permutation(sm_propagator *p, const sm_node *node)
{
    sm_permuted_rows rows;
    if (!sm_find_permuted_rows(node, &rows) || !sm_tiling_of(p, node->operands[1])->adaptable)
        return;
    for (int from = 0; from < 2; from++) {
        p->source = sm_tiling_of(p, rows.tensor[from]);
        if (!p->source->adaptable)
            sm_offer_dim(p, sm_tiling_of(p, rows.tensor[!from]), rows.dim[!from],
                         sm_split_even(p->devices, p->source->placement->dim[rows.dim[from]]->axis,
                                       rows.tensor[!from]->shape.dim[rows.dim[!from]]));
    }
}

void sm_cross_link(sm_propagator *p, sm_tiling_link *l, sm_propagation_stage s)
{
    const sm_node *node = l->node;
    if (node && has_nothing_to_pass(p, node))
        return;
    if (!node && !l->passing && s < SM_ACROSS_LOOPS)
        return;
    if (!node)
        step_tie(p, l);
    else if (node->op == SM_OP_RESHAPE)
        step_reshape(p, node);
    else if (node->op == SM_OP_FFT)
        step_fft(p, node);
    else if (node->blocks)
        step_boundary(p, node);
    else if (sm_repeats_elements(node))
        step_rule(p, node, s >= SM_OUT_OF_BROADCASTS, s >= SM_BACKWARDS);
    else
        step_rule(p, node, true, s != SM_FORWARDS);
    if (node && s == SM_OUT_OF_BROADCASTS)
        step_permutation(p, node);
}
