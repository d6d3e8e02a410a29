/* Divides the users of scores among BLOCKWISE nodes. Users share a node for as long as none needs
 * what is computed outside from another's result. So attention's gradient usually has a node of its
 * own, which makes the scores again and reads the first node's row reductions. */
#include <stdlib.h>

#include "partition/blockwise/boundaries.h"
#include "partition/blockwise/draft.h"
#include "partition/blockwise/sizes.h"

/* Users that are more nodes apart do not share, since what lies between would be reordered. */
enum { FURTHEST_USER = 1024 };

/* A node of the region, with the new nodes that go just before it. */
typedef struct {
    sm_node *node;
    sm_region before;
} entry;

typedef struct {
    sm_blocker *blocker;
    sm_region *region;
    entry *entries;
    int *positions; /* by node id */
} former;

typedef struct {
    int position;
    const sm_score_user *user;
} placed_user;

static int by_position(const void *a, const void *b)
{
    return ((const placed_user *)a)->position - ((const placed_user *)b)->position;
}

/* Dependence on a draft */

static bool any_follows(const sm_block_draft *d, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (sm_score_facts_of(d->blocker, values[i])->follows == d->number)
            return true;
    return false;
}

static bool region_reads_draft(const sm_block_draft *d, const sm_region *region);

static bool reads_draft(const sm_block_draft *d, const sm_node *node)
{
    bool reads = any_follows(d, node->operands, node->operand_count);
    for (int r = 0; !reads && sm_op_is_control(node->op) && r < node->region_count; r++)
        reads = region_reads_draft(d, node->regions[r]);
    return reads;
}

static bool region_reads_draft(const sm_block_draft *d, const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++)
        if (reads_draft(d, region->nodes.at[n]))
            return true;
    return any_follows(d, region->results.at, region->results.count);
}

static void mark_results(const sm_block_draft *d, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++)
        sm_score_facts_of(d->blocker, node->results[i])->follows = d->number;
}

/* Notes whether an entry depends on the draft. Gives false if nothing may move across it. */
static bool pass_over(const sm_block_draft *d, const entry *e)
{
    if (sm_node_has_effect(e->node) || e->node->cluster || !e->node->result_count)
        return false;
    const bool follows = reads_draft(d, e->node) || region_reads_draft(d, &e->before);
    for (int n = 0; follows && n < e->before.nodes.count; n++)
        mark_results(d, e->before.nodes.at[n]);
    if (follows)
        mark_results(d, e->node);
    return true;
}

/* Moves the entries that depend on the draft behind the others. */
static void reorder(const former *f, const sm_block_draft *d, int first, int last)
{
    SM_LIST(entry) later = {0};
    int next = first;
    for (int n = first; n <= last; n++) {
        if (sm_score_facts_of(f->blocker, f->entries[n].node->results[0])->follows == d->number)
            SM_PUSH(f->blocker->arena, later, f->entries[n]);
        else
            f->entries[next++] = f->entries[n];
    }
    for (int i = 0; i < later.count; i++)
        f->entries[next++] = later.at[i];
    for (int n = first; n <= last; n++)
        f->positions[f->entries[n].node->id] = n;
}

/* Emitting */

/* Results are laid out as the kernel makes them: the batch, rows, columns, and then the rest. */
static int layout_rank(const sm_blockwise *op, int label)
{
    if (label >= op->loop_count)
        return 3;
    return label == SM_ROW_LOOP ? 1 : label == SM_COLUMN_LOOP ? 2 : 0;
}

/* Gives `made` the user's result in that layout, and finds where each dimension goes. */
static void lay_out(const former *f, const sm_blockwise *op, const sm_labelled *wanted,
                    sm_labelled *made, int64_t *places)
{
    const sm_value *value = wanted->value;
    sm_placement placement = *value->placement;
    made->value->shape.rank = 0;
    for (int rank = 0; rank <= 3; rank++)
        for (int d = 0; d < value->shape.rank; d++) {
            if (layout_rank(op, wanted->label[d]) != rank)
                continue;
            const int place = made->value->shape.rank++;
            made->value->shape.dim[place] = value->shape.dim[d];
            made->label[place] = wanted->label[d];
            placement.dim[place] = value->placement->dim[d];
            places[d] = place;
        }
    made->value->placement = sm_placement_intern(f->blocker->devices, &placement);
}

static bool keeps_order(const sm_shape *shape, const int64_t *places)
{
    for (int64_t d = 0, last = -1; d < shape->rank; d++) {
        if (shape->dim[d] != 1 && places[d] < last)
            return false;
        last = shape->dim[d] != 1 ? places[d] : last;
    }
    return true;
}

/* Turns a user into a view of the BLOCKWISE node's result, so that its own users need no change. */
static void redirect(const former *f, const sm_block_draft *d, sm_value *result)
{
    sm_graph *plan = f->blocker->plan;
    const sm_score_user *user = d->users.at[result->index];
    sm_node *node = user->node;
    const sm_value *wanted = user->result.value;
    sm_labelled made = sm_unlabelled(result);
    int64_t *places = SM_NEW(plan->arena, int64_t, SM_MAX_RANK);
    lay_out(f, d->op, &user->result, &made, places);
    SM_PUSH(plan->arena, d->op->tensors, made);
    if (result->shape.type != wanted->shape.type) {
        const sm_emitter e = {plan, &f->entries[f->positions[node->id]].before, node->origin};
        result = sm_emit_convert(&e, result, wanted->shape.type);
        result->placement = made.value->placement;
    }
    const sm_attr permutation = {SM_ATTR_DIMENSIONS, {places, wanted->shape.rank}};
    node->op = keeps_order(&wanted->shape, places) ? SM_OP_RESHAPE : SM_OP_TRANSPOSE;
    node->attrs = SM_COPY(plan->arena, &permutation, 1);
    node->attr_count = node->op == SM_OP_TRANSPOSE;
    node->operands = SM_COPY(plan->arena, &result, 1);
    node->operand_count = 1;
    node->region_count = 0;
    sm_score_facts_of(f->blocker, wanted)->exported = true;
    if (node->op == SM_OP_RESHAPE && sm_shape_equal(&result->shape, &wanted->shape))
        result->stands_for = wanted->stands_for;
}

/* Messages and reports name the node after its first product of scores, if it has one. */
static const sm_origin *origin_of(const sm_block_draft *d)
{
    for (int i = 0; i < d->users.count; i++)
        if (d->users.at[i]->other.value)
            return d->users.at[i]->node->origin;
    return d->users.at[0]->node->origin;
}

static void emit(const former *f, const sm_block_draft *d)
{
    sm_arena *temporary = f->blocker->arena;
    sm_graph *plan = f->blocker->plan;
    sm_blockwise *op = d->op;
    const sm_emitter holder = {plan, sm_region_create(plan), origin_of(d)};
    sm_arrange_block_steps(temporary, &holder, op);
    sm_node model = {.op = SM_OP_BLOCKWISE,
                     .origin = holder.origin,
                     .operands = SM_NEW(temporary, sm_value *, op->tensors.count),
                     .regions = SM_NEW(temporary, sm_region *, holder.region->nodes.count),
                     .result_count = op->results.count,
                     .blockwise = op};
    for (; model.operand_count < op->tensors.count; model.operand_count++)
        model.operands[model.operand_count] = op->tensors.at[model.operand_count].value;
    for (; model.region_count < holder.region->nodes.count; model.region_count++)
        model.regions[model.region_count] = holder.region->nodes.at[model.region_count]->regions[0];
    sm_shape *shapes = SM_NEW(temporary, sm_shape, op->results.count);
    for (int i = 0; i < op->results.count; i++)
        shapes[i].type = sm_block_result_type(d, i);
    entry *first = &f->entries[f->positions[d->users.at[0]->node->id]];
    sm_node *node = sm_region_append(plan, &first->before, &model, shapes);
    holder.region->owner = node;
    for (int i = 0; i < node->result_count; i++)
        redirect(f, d, node->results[i]);
}

/* Makes a node for as many of the users as can share one, and gives how many it has dealt with. A
 * user that no node can take stays as it is, and so do the scores that it reads. */
static int form_node(const former *f, const sm_scores *scores, const placed_user *users, int count)
{
    sm_block_draft draft = sm_block_draft_start(f->blocker, scores);
    int taken = 0;
    for (int n = users->position; taken < count && n - users->position <= FURTHEST_USER; n++) {
        if (n < users[taken].position && pass_over(&draft, &f->entries[n]))
            continue;
        if (n < users[taken].position || !sm_block_draft_add(&draft, users[taken].user))
            break;
        mark_results(&draft, users[taken++].user->node);
    }
    if (!taken)
        return 1;
    sm_size_blocks(&draft);
    if (count == scores->users.count && taken < count && !sm_repeating_pays(&draft))
        return count;
    reorder(f, &draft, users->position, users[taken - 1].position);
    emit(f, &draft);
    return taken;
}

static void form_nodes(const former *f, const sm_scores *scores)
{
    const int count = scores->users.count;
    placed_user *users = SM_NEW(f->blocker->arena, placed_user, count);
    for (int i = 0; i < count; i++)
        users[i] = (placed_user){f->positions[scores->users.at[i].node->id], &scores->users.at[i]};
    qsort(users, (size_t)count, sizeof *users, by_position);
    for (int done = 0; done < count;)
        done += form_node(f, scores, users + done, count - done);
}

static void append(const former *f, sm_node *node)
{
    node->parent = f->region;
    for (int i = 0; i < node->result_count; i++)
        node->results[i]->region = f->region;
    SM_PUSH(f->blocker->plan->arena, f->region->nodes, node);
}

static void form_in_region(sm_blocker *b, sm_region *region, int *positions)
{
    const int count = region->nodes.count;
    const former f = {b, region, SM_NEW(b->arena, entry, count), positions};
    for (int n = 0; n < count; n++) {
        f.entries[n].node = region->nodes.at[n];
        positions[region->nodes.at[n]->id] = n;
    }
    for (int n = 0; n < count; n++) {
        const sm_node *node = region->nodes.at[n];
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            form_in_region(b, node->regions[r], positions);
        const sm_scores *scores = sm_find_scores(b, node);
        if (scores)
            form_nodes(&f, scores);
    }
    region->nodes.count = 0;
    for (const entry *e = f.entries; e < f.entries + count; e++) {
        for (int n = 0; n < e->before.nodes.count; n++)
            append(&f, e->before.nodes.at[n]);
        append(&f, e->node);
    }
}

void sm_form_blockwise(sm_devices *devices, sm_graph *plan, int side)
{
    sm_arena *temporary = sm_arena_child(plan->arena);
    sm_bypass_boundaries(temporary, plan, side > 0);
    sm_blocker b = {temporary, devices, plan, sm_find_uses(temporary, plan), side, {0}, 0};
    form_in_region(&b, plan->body, SM_NEW(temporary, int, plan->node_count));
    sm_arena_destroy(temporary);
}
