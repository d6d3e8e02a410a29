/* Applies the two kinds of recomputation to the regions that suit them. */
#include "partition/recompute/recompute.h"

#include <math.h>

#include "partition/recompute/cuts.h"
#include "partition/recompute/replay.h"

typedef struct {
    sm_recompute_level level;
    sm_replay *replay;
    double leaf_bytes;
    sm_map counted; /* the leaves of the loop's replays so far */
} collector;

static void collect(collector *c, sm_value *value, int depth)
{
    sm_replay *r = c->replay;
    if (!sm_replay_lacks(r, value))
        return;
    if (value->node && depth < SM_DEEPEST_REPEAT && sm_repeats(value->node, c->level)) {
        for (int i = 0; i < value->node->operand_count; i++)
            collect(c, value->node->operands[i], depth + 1);
        sm_replay_add_node(r, value->node);
        return;
    }
    void **counted = sm_map_slot(&c->counted, &value->id, sizeof value->id);
    c->leaf_bytes += *counted                     ? 0
                     : sm_replay_can_stack(value) ? (double)sm_shape_bytes(&value->shape)
                                                  : INFINITY;
    *counted = value;
    sm_replay_add_leaf(r, value);
}

/* Replaces all the loop's stacks by those of their leaves, if that makes them smaller. */
static bool replay_loop(sm_arena *temporary, sm_graph *graph, const sm_uses *uses, sm_node *loop)
{
    collector c = {.level = graph->directives->recompute, .counted = {.arena = temporary}};
    const int count = loop->result_count;
    sm_replay *replays = SM_NEW(temporary, sm_replay, count);
    double stacked_bytes = 0;
    for (int state = 0; state < count; state++) {
        c.replay = &replays[state];
        if (!sm_replay_start(temporary, graph, uses, loop, state, c.replay))
            continue;
        stacked_bytes += (double)sm_shape_bytes(&c.replay->row->shape);
        collect(&c, c.replay->row, 0);
    }
    for (int state = 0; c.leaf_bytes < stacked_bytes && state < count; state++)
        if (replays[state].row)
            sm_replay_at_reads(&replays[state]);
    return c.leaf_bytes < stacked_bytes;
}

/* A scan of layers is cut at each layer already. Any other loop may hold a whole training step. */
static bool cut_regions(sm_arena *temporary, sm_graph *graph, bool in_loops)
{
    const sm_recompute_level level = graph->directives->recompute;
    const sm_loop_list loops = in_loops ? sm_list_loops(temporary, graph) : (sm_loop_list){0};
    bool changed = sm_recompute_between_cuts(temporary, graph, graph->body, level);
    for (int i = 0; i < loops.count; i++)
        changed |= sm_recompute_between_cuts(temporary, graph, loops.at[i]->regions[1], level);
    return changed;
}

sm_status sm_recompute(sm_arena *arena, sm_evaluator evaluate, sm_graph **graph, sm_error *err)
{
    if (!(*graph)->directives || !(*graph)->directives->recompute)
        return SM_OK;
    sm_arena *temporary = sm_arena_child(arena);
    const sm_loop_list loops = sm_list_loops(temporary, *graph);
    const sm_uses *uses = sm_find_uses(temporary, *graph);
    bool changed = false;
    for (int i = 0; i < loops.count; i++)
        changed |= replay_loop(temporary, *graph, uses, loops.at[i]);
    changed |= cut_regions(temporary, *graph, !changed);
    sm_arena_destroy(temporary);
    return changed ? sm_simplify(arena, *graph, evaluate, graph, err) : SM_OK;
}
