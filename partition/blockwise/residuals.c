/* Replaces each read of a stack of scores by the ops that made them, applied to smaller stacks. */
#include "partition/blockwise/residuals.h"

#include "partition/blockwise/scores.h"
#include "partition/recompute/replay.h"

enum { MOST_OPS = 400 };

typedef struct {
    sm_replay replay;
    bool any_size;
    int64_t shortest; /* of the rows and the columns */
    sm_label_set all;
} recipe;

static bool is_attention_product(const recipe *c, const sm_node *node)
{
    if (node->op != SM_OP_DOT || !sm_attr_list(node, SM_ATTR_LHS_BATCH).count)
        return false;
    const sm_ints summed = sm_attr_list(node, SM_ATTR_LHS_CONTRACTING);
    int64_t depth = 1;
    for (int i = 0; i < summed.count; i++)
        depth *= node->operands[0]->shape.dim[summed.at[i]];
    return c->any_size || sm_product_is_shallow(depth, c->shortest, true);
}

static bool is_repeated(const recipe *c, const sm_labelled *x)
{
    const sm_node *node = x->value->node;
    if (!node || node->origin->on_host)
        return false;
    if (node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA ||
        (sm_keeps_dimensions(node) && sm_labels_of(x)))
        return true;
    return sm_has_rows_and_columns(x) &&
           (sm_op_describe(node->op)->elementwise || node->op == SM_OP_CONSTRAIN ||
            is_attention_product(c, node));
}

/* Gives false if x cannot be had from anything much smaller than the scores. */
static bool collect(recipe *c, const sm_labelled *x, int depth)
{
    sm_node *node = x->value->node;
    if (!sm_replay_lacks(&c->replay, x->value))
        return true;
    if (!is_repeated(c, x)) {
        sm_replay_add_leaf(&c->replay, x->value);
        return sm_labels_of(x) != c->all && sm_replay_can_stack(x->value);
    }
    for (int i = 0; i < node->operand_count; i++) {
        const sm_labelled operand =
            node->op == SM_OP_DOT ? sm_unlabelled(node->operands[i]) : sm_labelled_operand(x, i);
        if (depth + c->replay.nodes.count >= MOST_OPS || !collect(c, &operand, depth + 1))
            return false;
    }
    sm_replay_add_node(&c->replay, node);
    return true;
}

/* Takes the two longest dimensions of the stacked value as the rows and the columns. */
static bool find_recipe(recipe *c)
{
    sm_labelled x = sm_unlabelled(c->replay.row);
    const sm_shape *shape = &x.value->shape;
    for (int label = 0;; label++) {
        int longest = -1;
        for (int d = 0; d < shape->rank; d++)
            if (shape->dim[d] > 1 && x.label[d] == SM_NO_LABEL &&
                (longest < 0 || shape->dim[d] >= shape->dim[longest]))
                longest = d;
        if (longest < 0)
            break;
        x.label[longest] = label;
        c->shortest = label == SM_COLUMN_LOOP ? shape->dim[longest] : c->shortest;
    }
    c->all = sm_labels_of(&x);
    return sm_has_rows_and_columns(&x) &&
           (c->any_size || sm_scores_are_large(c->shortest, sm_shape_elements(shape))) &&
           collect(c, &x, 0);
}

sm_status sm_recompute_stacked_scores(sm_arena *arena, const sm_plan_options *options,
                                      sm_graph **graph, sm_error *err)
{
    sm_arena *temporary = sm_arena_child(arena);
    const sm_loop_list loops = sm_list_loops(temporary, *graph);
    const sm_uses *uses = loops.count ? sm_find_uses(temporary, *graph) : NULL;
    bool changed = false;
    for (int i = 0; i < loops.count; i++)
        for (int state = 0, count = loops.at[i]->result_count; state < count; state++) {
            recipe c = {.any_size = options->block_side > 0};
            if (!sm_replay_start(temporary, *graph, uses, loops.at[i], state, &c.replay) ||
                !find_recipe(&c))
                continue;
            sm_replay_at_reads(&c.replay);
            changed = true;
        }
    sm_arena_destroy(temporary);
    return changed ? sm_simplify(arena, *graph, options->evaluate, graph, err) : SM_OK;
}
