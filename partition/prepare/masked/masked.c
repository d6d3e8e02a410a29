/* Offers each operand of each DOT to the rewrites of masked products. */
#include "partition/prepare/masked/masked.h"

#include "partition/prepare/masked/product.h"

static sm_masked_product describe(const sm_emitter *e, const sm_labelled_dot *dot, int side)
{
    sm_masked_product p = {.emit = *e,
                           .masked = dot->operand[side],
                           .other = dot->operand[!side],
                           .result = dot->result};
    const sm_label_set own = sm_labels_of(&p.masked), others = sm_labels_of(&p.other);
    const sm_label_set kept = sm_labels_of(&p.result);
    p.batch = own & others & kept;
    p.summed = own & ~kept;
    p.masked_free = own & ~others;
    p.other_free = others & ~own;
    for (const sm_labelled *x = dot->operand; x < dot->operand + 2; x++)
        for (int d = 0; d < x->value->shape.rank; d++)
            if (x->label[d] != SM_NO_LABEL)
                p.size[x->label[d]] = x->value->shape.dim[d];
    return p;
}

static bool is_candidate(const sm_node *node)
{
    if (node->op != SM_OP_DOT || node->origin->on_host)
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!sm_shape_is_static(&node->operands[i]->shape) ||
            !sm_shape_elements(&node->operands[i]->shape))
            return false;
    return true;
}

/* Makes the dot a view of `replacement`, so that its users need no change. */
static void replace(const sm_masked_product *p, sm_node *dot, const sm_labelled *replacement)
{
    sm_label_list order = {0};
    sm_append_labels(&order, &p->result, sm_labels_of(&p->result));
    sm_value *value = sm_emit_arranged(&p->emit, replacement, &order, p->size);
    dot->operands[0] = sm_emit_convert(&p->emit, value, dot->results[0]->shape.type);
    dot->op = SM_OP_RESHAPE;
    dot->operand_count = 1;
    dot->attr_count = 0;
}

static sm_status rewrite_dot(const sm_emitter *e, sm_node *node, bool *changed, sm_error *err)
{
    sm_labelled_dot dot = sm_unlabelled_dot(node);
    sm_label_dot(&dot, 0);
    const sm_label_set all = sm_labels_of(&dot.operand[0]) | sm_labels_of(&dot.operand[1]);
    for (int side = 0; side < 2 && all >> SM_MAX_RANK == 0; side++) {
        const sm_masked_product p = describe(e, &dot, side);
        const int count = e->region->nodes.count;
        sm_labelled replacement = {0};
        SM_TRY(sm_rewrite_as_ragged(&p, &replacement, err));
        if (!replacement.value)
            SM_TRY(sm_rewrite_one_hot(&p, &replacement, err));
        if (replacement.value) {
            replace(&p, node, &replacement);
            *changed = true;
            break;
        }
        e->region->nodes.count = count; /* drops what a partial match has emitted */
    }
    return SM_OK;
}

static sm_status rewrite_region(sm_arena *temporary, sm_graph *graph, sm_region *region,
                                bool *changed, sm_error *err)
{
    const int count = region->nodes.count;
    sm_node **nodes = SM_COPY(temporary, region->nodes.at, count);
    region->nodes.count = 0;
    for (int n = 0; n < count; n++) {
        sm_node *node = nodes[n];
        for (int r = 0;
             sm_op_is_control(node->op) && !node->origin->on_host && r < node->region_count; r++)
            SM_TRY(rewrite_region(temporary, graph, node->regions[r], changed, err));
        if (is_candidate(node))
            SM_TRY(rewrite_dot(&(sm_emitter){graph, region, node->origin}, node, changed, err));
        SM_PUSH(graph->arena, region->nodes, node);
    }
    return SM_OK;
}

sm_status sm_rewrite_masked_products(sm_arena *arena, sm_evaluator evaluate, sm_graph **graph,
                                     sm_error *err)
{
    sm_arena *temporary = sm_arena_child(arena);
    bool changed = false;
    sm_status status = rewrite_region(temporary, *graph, (*graph)->body, &changed, err);
    sm_arena_destroy(temporary);
    return status == SM_OK && changed ? sm_simplify(arena, *graph, evaluate, graph, err) : status;
}
