/* Sharding propagation. It terminates because a value's tiling only ever gets finer.
 *
 * The order of the steps resolves conflicts. Tilings first cross the ops that pass them on
 * unchanged, then flow forwards through the rest, then backwards. They flow out of broadcasts last,
 * so that a small operand does not decide the tiling of a large result. */
#include "partition/lower/propagate.h"

#include <limits.h>

#include "partition/lower/flattened.h"
#include "partition/lower/policies.h"
#include "partition/routed/permutations.h"
#include "partition/rules/fft_stages.h"
#include "partition/rules/reshape.h"

typedef enum { PASSING, FORWARDS, BACKWARDS, OUT_OF_BROADCASTS, ACROSS_LOOPS } stage;

typedef struct link link;

/* The propagation state of a value, or of the annotation on an output. */
typedef struct {
    const sm_placement *placement;
    uint32_t closed; /* by dimension, with one more bit for the holders */
    /* Constants and the like can be computed on any device. They take tilings but pass none to
     * their users, since one shared zero would otherwise tie unrelated tensors together. */
    bool adaptable;
    /* If the policy keeps annotated tensors: the one that this is a form of, or NULL. */
    const void *kept_with;
    int depth; /* how many products and look-ups lead to it */
    SM_LIST(link *) links;
    const sm_origin *origin;
    const sm_cause *causes;
} slot;

/* An op or, if `node` is NULL, a set of slots that should have the same tiling. */
struct link {
    const sm_node *node;
    SM_LIST(slot *) tied;
    bool passing, queued;
    stage done; /* it has nothing new for this stage or earlier ones */
};

typedef struct {
    sm_arena *arena;
    const sm_prepared_program *program;
    sm_devices *devices;
    sm_policy policy;
    slot *slots, *outputs;
    SM_LIST(link *) links, queue;
    sm_map groups;
    int priority, next_priority;
    const slot *source; /* whose tiling is on offer; NULL while annotations are applied */
} propagator;

enum { HOLDERS_BIT = 1U << SM_MAX_RANK, MANY_KEYS = 1 << 16 };

static slot *slot_of(const propagator *p, const sm_value *value)
{
    return &p->slots[value->id];
}

static void update(propagator *p, slot *s, const sm_placement *placement)
{
    if (s->placement == placement)
        return;
    s->placement = placement;
    for (int i = 0; i < s->links.count; i++) {
        link *l = s->links.at[i];
        l->done = PASSING;
        if (l->passing && !l->queued)
            SM_PUSH(p->arena, p->queue, l);
        l->queued = l->passing;
    }
}

/* The source's latest cause that has devices in common with `axis`, or else its annotation. */
static const sm_cause *cause_to_follow(const propagator *p, const slot *source, const sm_axis *axis)
{
    const sm_cause *cause = source->causes;
    while (cause && cause->next &&
           !(cause->axis && !sm_axes_independent(p->devices, cause->axis, axis)))
        cause = cause->next;
    return cause;
}

static void note_cause(const propagator *p, slot *s, int d, const sm_axis *axis)
{
    const sm_cause *from = p->source ? cause_to_follow(p, p->source, axis) : NULL;
    const sm_cause *annotation = s->causes;
    while (annotation && annotation->axis)
        annotation = annotation->next;
    const sm_site *site = from ? from->site : annotation ? annotation->site : NULL;
    sm_cause cause = {s->causes, from, site, s->origin, axis, d};
    s->causes = SM_COPY(p->devices->arena, &cause, 1);
}

static void merge_dim(propagator *p, slot *s, int d, const sm_split *split)
{
    const sm_placement *now = s->placement;
    if (split == now->dim[d] || !split->axis)
        return;
    void **merged = sm_devices_memo(p->devices, "merge", now, split, d);
    if (!*merged) {
        const sm_split *whole = sm_split_even(p->devices, NULL, split->extent);
        const sm_axis *taken = sm_placement_with_dim(p->devices, now, d, whole)->tiles;
        split = sm_split_merge(p->devices, now->dim[d], split, taken);
        *merged = (void *)sm_placement_with_dim(p->devices, now, d, split);
    }
    const sm_placement *next = *merged;
    if (next != now)
        note_cause(p, s, d, next->dim[d]->axis);
    update(p, s, next);
}

static void offer_dim(propagator *p, slot *s, int d, const sm_split *split)
{
    if (!(s->closed >> d & 1) && split->extent > 1 &&
        (!s->kept_with || s->kept_with == p->source->kept_with))
        merge_dim(p, s, d, split);
}

static void merge_holders(propagator *p, slot *s, const sm_axis *holders)
{
    const sm_axis *manual = s->placement->manual;
    if (!holders || s->placement->tiles != manual ||
        !sm_axes_independent(p->devices, manual, holders))
        return;
    sm_placement held = *s->placement;
    held.holders = holders;
    update(p, s, sm_placement_intern(p->devices, &held));
}

static void offer_holders(propagator *p, slot *s, const sm_axis *holders)
{
    if (!(s->closed & HOLDERS_BIT))
        merge_holders(p, s, holders);
}

static void offer(propagator *p, const slot *source, slot *s, const sm_placement *placement)
{
    p->source = source;
    for (int d = 0; d < placement->rank; d++)
        offer_dim(p, s, d, placement->dim[d]);
    offer_holders(p, s, placement->holders);
}

static void step_tie(propagator *p, const link *l)
{
    for (int from = 0; from < l->tied.count; from++)
        for (int to = 0; to < l->tied.count && !l->tied.at[from]->adaptable; to++)
            offer(p, l->tied.at[from], l->tied.at[to], l->tied.at[from]->placement);
}

static void step_reshape(propagator *p, const sm_node *node)
{
    const sm_value *ends[] = {node->operands[0], node->results[0]};
    const sm_block_reshape *by_blocks =
        p->policy.flattened ? p->policy.flattened->reshapes[node->id] : NULL;
    for (int from = slot_of(p, ends[0])->adaptable; from < 2; from++) {
        const sm_placement *tiles = slot_of(p, ends[from])->placement;
        if (by_blocks) {
            const sm_reshape_ends fit =
                sm_block_reshape_ends(p->devices, node, by_blocks, tiles, from);
            tiles = from ? fit.operand : fit.result;
        } else {
            tiles = sm_reshape_nearest(p->devices, tiles, &ends[from]->shape, &ends[!from]->shape);
        }
        offer(p, slot_of(p, ends[from]), slot_of(p, ends[!from]), tiles);
    }
}

/* Each side of an FFT gets the tiling that the stages from the other side end in. */
static void step_fft(propagator *p, const sm_node *node)
{
    slot *ends[] = {slot_of(p, node->operands[0]), slot_of(p, node->results[0])};
    for (int from = ends[0]->adaptable; from < 2; from++) {
        const sm_fft_stages stages =
            sm_fft_stages_of(p->devices, node, ends[from]->placement, NULL, from == 1);
        offer(p, ends[from], ends[!from], stages.at[stages.count - 1].result);
    }
}

/* The tiling that is left within a block when the global tensor has `split`. */
static const sm_split *within_block(const propagator *p, const sm_placement *blocks,
                                    const sm_split *split, int64_t extent)
{
    const sm_axis *axis =
        sm_axis_free_part(p->devices, split->axis, sm_blocks_axes(p->devices, blocks));
    bool unchanged = axis == split->axis && extent == split->extent;
    return unchanged ? split : sm_split_even(p->devices, axis, extent);
}

static void step_boundary(propagator *p, const sm_node *node)
{
    bool enters = node->op == SM_OP_TO_LOCAL;
    slot *global = slot_of(p, enters ? node->operands[0] : node->results[0]);
    slot *local = slot_of(p, enters ? node->results[0] : node->operands[0]);
    p->source = global;
    for (int d = 0; d < local->placement->rank && !global->adaptable; d++)
        offer_dim(p, local, d,
                  within_block(p, node->blocks, global->placement->dim[d],
                               local->placement->dim[d]->extent));
    const sm_placement *free_part = sm_placement_avoiding(p->devices, local->placement,
                                                          sm_blocks_axes(p->devices, node->blocks));
    const sm_placement *composed = sm_blocks_compose(p->devices, node->blocks, free_part, NULL);
    p->source = local;
    for (int d = 0; d < composed->rank; d++)
        if (composed->dim[d]->exact)
            offer_dim(p, global, d, composed->dim[d]);
}

/* An operand or result, with its part of the rule. */
typedef struct {
    slot *slot;
    const sm_dim_rule *dims;
} rule_value;

static void pass_factors(propagator *p, const sm_rule *rule, rule_value from, rule_value to)
{
    const sm_placement *source = from.slot->placement;
    p->source = from.slot;
    for (int i = 0; i < source->rank; i++) {
        int f = sm_rule_leading_factor(rule, &from.dims[i]);
        if (f == SM_WHOLE || !source->dim[i]->axis)
            continue;
        const sm_split *split =
            sm_rule_carry_split(p->devices, &from.dims[i], source->dim[i], rule->factors[f].size);
        for (int d = 0; d < to.slot->placement->rank; d++)
            if (sm_rule_leading_factor(rule, &to.dims[d]) == f)
                offer_dim(p, to.slot, d,
                          sm_rule_carry_split(p->devices, &to.dims[d], split,
                                              to.slot->placement->dim[d]->extent));
    }
}

static rule_value operand_rule_value(const propagator *p, const sm_node *node, int i)
{
    return (rule_value){slot_of(p, node->operands[i]), p->program->rules[node->id]->operands[i]};
}

static int leading_operand(const propagator *p, const sm_node *node)
{
    int best = 0;
    int64_t best_score = -1;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        bool indices = node->op == SM_OP_GATHER && i == 1;
        int64_t score = p->policy.tie_break == SM_FOLLOW_LARGER
                            ? sm_shape_bytes(&operand->shape)
                            : 2 * slot_of(p, operand)->depth + indices;
        if (score > best_score && !slot_of(p, operand)->adaptable) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

/* The holders that an op's result inherits. Work stays on one device if every operand is there or
 * replicated. */
static const sm_axis *common_holders(const propagator *p, const sm_node *node)
{
    const sm_axis *holders = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const slot *s = slot_of(p, node->operands[i]);
        if (!s->adaptable && s->placement->tiles != s->placement->manual && !s->placement->holders)
            return NULL;
        if (!s->adaptable && !holders)
            holders = s->placement->holders;
    }
    return holders;
}

/* Passes the tiling of the dimensions that the rule needs whole, but a method can leave split. */
static void pass_split_work(propagator *p, const sm_rule *rule, const sm_node *node, int r,
                            bool backwards)
{
    for (int i = 0; i < node->operand_count; i++) {
        slot *ends[] = {slot_of(p, node->operands[i]), slot_of(p, node->results[r])};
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
                    offer_dim(p, ends[!from], d, split);
            }
        }
    }
}

static void step_rule(propagator *p, const sm_node *node, bool forwards, bool backwards)
{
    const sm_rule *rule = p->program->rules[node->id];
    int lead = leading_operand(p, node);
    for (int r = 0; r < node->result_count; r++) {
        rule_value result = {slot_of(p, node->results[r]), rule->results[r]};
        for (int i = 0; forwards && i < node->operand_count; i++) {
            rule_value operand = operand_rule_value(p, node, (lead + i) % node->operand_count);
            if (!operand.slot->adaptable)
                pass_factors(p, rule, operand, result);
        }
        if (forwards)
            offer_holders(p, result.slot, common_holders(p, node));
        for (int i = 0; backwards && i < node->operand_count; i++)
            pass_factors(p, rule, result, operand_rule_value(p, node, i));
        pass_split_work(p, rule, node, r, backwards);
    }
    /* Factors that no result has, such as a contraction, pass between the first operands. */
    int sideways = backwards && !sm_op_describe(node->op)->elementwise ? node->operand_count : 0;
    for (int from = 0; from < sideways && from < 3; from++)
        for (int to = 0; to < sideways && !operand_rule_value(p, node, from).slot->adaptable; to++)
            pass_factors(p, rule, operand_rule_value(p, node, from),
                         operand_rule_value(p, node, to));
}

/* A broadcast that only adds dimensions of size 1 is a mere reshape. */
static bool repeats_elements(const sm_node *node)
{
    return node->op == SM_OP_BROADCAST && sm_shape_elements(&node->results[0]->shape) !=
                                              sm_shape_elements(&node->operands[0]->shape);
}

/* Whether a visit to the node can be skipped. Most visits are to an elementwise op whose tensors
 * agree already. */
static bool has_nothing_to_pass(const propagator *p, const sm_node *node)
{
    bool agree = sm_op_describe(node->op)->elementwise;
    for (int i = 0; agree && i < node->operand_count; i++)
        agree = slot_of(p, node->operands[i])->placement == slot_of(p, node->results[0])->placement;
    return agree || node->op == SM_OP_HOST;
}

/* A look-up at constant indices that takes about each row once is a permutation, which can be
 * routed. So its rows are split as the table's are, and the other way round, unless they have been
 * by now. */
static void step_permutation(propagator *p, const sm_node *node)
{
    sm_permuted_rows rows;
    if (!sm_find_permuted_rows(node, &rows) || !slot_of(p, node->operands[1])->adaptable)
        return;
    for (int from = 0; from < 2; from++) {
        p->source = slot_of(p, rows.tensor[from]);
        if (!p->source->adaptable)
            offer_dim(p, slot_of(p, rows.tensor[!from]), rows.dim[!from],
                      sm_split_even(p->devices, p->source->placement->dim[rows.dim[from]]->axis,
                                    rows.tensor[!from]->shape.dim[rows.dim[!from]]));
    }
}

static void step(propagator *p, link *l, stage s)
{
    const sm_node *node = l->node;
    if (node && has_nothing_to_pass(p, node))
        return;
    if (!node && !l->passing && s < ACROSS_LOOPS)
        return;
    if (!node)
        step_tie(p, l);
    else if (node->op == SM_OP_RESHAPE)
        step_reshape(p, node);
    else if (node->op == SM_OP_FFT)
        step_fft(p, node);
    else if (node->blocks)
        step_boundary(p, node);
    else if (repeats_elements(node))
        step_rule(p, node, s >= OUT_OF_BROADCASTS, s >= BACKWARDS);
    else
        step_rule(p, node, true, s != FORWARDS);
    if (node && s == OUT_OF_BROADCASTS)
        step_permutation(p, node);
}

static void drain(propagator *p)
{
    for (int i = 0; i < p->queue.count; i++) {
        p->queue.at[i]->queued = false;
        step(p, p->queue.at[i], PASSING);
    }
    p->queue.count = 0;
}

/* Visits the ops of one stage that have something to pass on, and gives whether there were any. */
static bool visit_stage(propagator *p, stage s)
{
    bool stepped = false;
    for (int i = 0; i < p->links.count; i++) {
        link *l = p->links.at[s == BACKWARDS ? p->links.count - 1 - i : i];
        if (l->passing || l->done >= s)
            continue;
        l->done = s;
        step(p, l, s);
        drain(p);
        stepped = true;
    }
    return stepped;
}

static void run_to_fixed_point(propagator *p)
{
    drain(p);
    const stage last = p->policy.follows_bodies ? ACROSS_LOOPS : OUT_OF_BROADCASTS;
    for (stage s = FORWARDS; s <= last;)
        s = visit_stage(p, s) ? FORWARDS : s + 1;
}

static link *add_link(propagator *p, const sm_node *node, bool passing)
{
    link *l = SM_NEW(p->arena, link, 1);
    *l = (link){.node = node, .passing = passing, .queued = passing};
    SM_PUSH(p->arena, p->links, l);
    if (passing)
        SM_PUSH(p->arena, p->queue, l);
    return l;
}

static void attach(propagator *p, link *l, slot *s)
{
    SM_PUSH(p->arena, s->links, l);
    if (!l->node)
        SM_PUSH(p->arena, l->tied, s);
}

static void start_value(propagator *p, const sm_value *value, int depth)
{
    slot *s = slot_of(p, value);
    s->placement = sm_placement_whole(p->devices, &value->shape, p->program->manual[value->id]);
    s->depth = depth;
    const sm_node *producer = value->node ? value->node : value->region->owner;
    s->origin = producer ? producer->origin : p->program->graph->inputs.at[value->index].origin;
}

static bool passes_unchanged(const sm_node *node)
{
    return sm_op_describe(node->op)->elementwise || node->op == SM_OP_TRANSPOSE ||
           node->op == SM_OP_RESHAPE || node->op == SM_OP_RELOCATE || node->blocks ||
           (node->op == SM_OP_BROADCAST && !repeats_elements(node));
}

static bool is_adaptable(const propagator *p, const sm_node *node)
{
    bool adaptable = node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA ||
                     node->op == SM_OP_BROADCAST || (passes_unchanged(node) && !node->blocks);
    for (int i = 0; adaptable && i < node->operand_count; i++)
        adaptable = slot_of(p, node->operands[i])->adaptable || !node->operands[i]->shape.rank;
    return adaptable;
}

/* Ties result i of control flow, a barrier or a constraint to every value that can become it. */
static void tie_result(propagator *p, const sm_node *node, int i)
{
    const bool waits = node->op == SM_OP_WHILE && p->policy.follows_bodies;
    link *l = add_link(p, NULL, !waits);
    attach(p, l, slot_of(p, node->results[i]));
    if (node->op != SM_OP_CONDITIONAL)
        attach(p, l, slot_of(p, node->operands[i]));
    if (waits) {
        attach(p, l, slot_of(p, node->regions[1]->parameters.at[i]));
        l = add_link(p, NULL, true);
    }
    for (int r = 0; r < node->region_count; r++) {
        const sm_region *region = node->regions[r];
        if (node->op == SM_OP_WHILE) {
            start_value(p, region->parameters.at[i], slot_of(p, node->operands[i])->depth);
            attach(p, l, slot_of(p, region->parameters.at[i]));
        }
        if (node->op != SM_OP_WHILE || r == 1)
            attach(p, l, slot_of(p, region->results.at[i]));
    }
}

static sm_status link_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    propagator *p = context;
    bool heavy = sm_op_describe(node->op)->product || node->op == SM_OP_GATHER;
    int depth = 0;
    for (int i = 0; i < node->operand_count; i++)
        depth = (int)sm_max(depth, slot_of(p, node->operands[i])->depth + heavy);
    bool ties =
        sm_op_is_control(node->op) || node->op == SM_OP_BARRIER || node->op == SM_OP_CONSTRAIN;
    link *l = ties ? NULL : add_link(p, node, passes_unchanged(node) || node->op == SM_OP_FFT);
    for (int i = 0; i < node->result_count; i++) {
        bool own_depth = node->op == SM_OP_BARRIER;
        start_value(p, node->results[i], own_depth ? slot_of(p, node->operands[i])->depth : depth);
        slot_of(p, node->results[i])->adaptable = is_adaptable(p, node);
        if (ties)
            tie_result(p, node, i);
        else
            attach(p, l, slot_of(p, node->results[i]));
    }
    for (int i = 0; !ties && i < node->operand_count; i++)
        attach(p, l, slot_of(p, node->operands[i]));
    return SM_OK;
}

static void join_group(propagator *p, slot *s, int64_t group, const sm_shape *shape)
{
    int64_t key[SM_MAX_RANK + 1] = {group};
    for (int d = 0; d < shape->rank; d++)
        key[d + 1] = shape->dim[d];
    void **l = sm_map_slot(&p->groups, key, (size_t)(shape->rank + 1) * sizeof *key);
    if (!*l)
        *l = add_link(p, NULL, true);
    attach(p, *l, s);
}

/* Applies an annotation to the dimensions whose priority has been reached. The others stay closed
 * until their priority is. */
static void seed(propagator *p, slot *s, sm_site site, const sm_placement *resolved)
{
    const sm_sharding *sharding = site.sharding;
    if (sharding->kind == SM_SHARDING_UNKNOWN)
        return;
    p->source = NULL;
    if (!s->causes) {
        site.origin = s->origin;
        sm_cause annotation = {.site = SM_COPY(p->devices->arena, &site, 1), .origin = s->origin};
        s->causes = SM_COPY(p->devices->arena, &annotation, 1);
    }
    uint32_t open = sharding->open_dims;
    s->closed = open ? 0 : HOLDERS_BIT;
    for (int d = 0; d < resolved->rank; d++) {
        bool due = sharding->priority[d] <= p->priority;
        if (due)
            merge_dim(p, s, d, resolved->dim[d]);
        else if (sharding->priority[d] < p->next_priority)
            p->next_priority = sharding->priority[d];
        s->closed |= (uint32_t)(!due || !(open >> d & 1)) << d;
    }
    merge_holders(p, s, resolved->holders);
}

static void seed_value(propagator *p, slot *s, sm_site site, const sm_shape *shape)
{
    const sm_sharding *sharding = site.sharding;
    if (!sharding)
        return;
    if (sharding->in_group && p->priority == 0)
        join_group(p, s, sharding->group, shape);
    seed(p, s, site, sm_placement_resolve(p->devices, sharding, shape, p->program->partitions));
}

static sm_status seed_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    propagator *p = context;
    if (node->op != SM_OP_CONSTRAIN && !node->boundary)
        return SM_OK;
    const sm_value *result = node->results[0];
    sm_site site = {SM_ON_OP, .sharding = node->boundary ? node->boundary : result->sharding};
    if (node->op != SM_OP_TO_LOCAL) {
        seed_value(p, slot_of(p, result), site, &result->shape);
        return SM_OK;
    }
    const sm_placement *global = sm_placement_resolve(
        p->devices, node->boundary, &node->operands[0]->shape, p->program->partitions);
    sm_placement local = {.rank = global->rank};
    for (int d = 0; d < local.rank; d++)
        local.dim[d] = within_block(p, node->blocks, global->dim[d], result->shape.dim[d]);
    seed(p, slot_of(p, result), site, &local);
    return SM_OK;
}

static void link_graph(propagator *p)
{
    const sm_graph *graph = p->program->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        start_value(p, graph->body->parameters.at[i], 0);
    sm_region_walk(graph->body, link_node, p, NULL);
    for (int i = 0; i < graph->outputs.count; i++) {
        const sm_value *value = graph->body->results.at[i];
        p->outputs[i].placement = slot_of(p, value)->placement;
        p->outputs[i].origin = graph->outputs.at[i].origin;
        link *l = add_link(p, NULL, true);
        attach(p, l, slot_of(p, value));
        attach(p, l, &p->outputs[i]);
    }
}

/* Whether a node's first result is its first operand, changed in a part or only rearranged. */
static bool keeps_tensor(const sm_node *node)
{
    return node->op == SM_OP_DYNAMIC_UPDATE || node->op == SM_OP_SCATTER ||
           node->op == SM_OP_RESHAPE || node->op == SM_OP_TRANSPOSE || node->op == SM_OP_CONVERT ||
           (node->op == SM_OP_BROADCAST && !repeats_elements(node));
}

typedef SM_LIST(slot *) slot_list;

static void keep(const propagator *p, slot_list *kept, slot *s, const void *annotated)
{
    if (s->kept_with)
        return;
    s->kept_with = annotated;
    SM_PUSH(p->arena, *kept, s);
}

/* Marks the tensors that have a closed annotation, with their slices and other forms. */
static void keep_annotated(const propagator *p)
{
    const sm_graph *graph = p->program->graph;
    slot_list kept = {0};
    for (int i = 0; i < graph->value_count + graph->outputs.count; i++) {
        slot *s = i < graph->value_count ? &p->slots[i] : &p->outputs[i - graph->value_count];
        if (s->closed & HOLDERS_BIT)
            keep(p, &kept, s, s);
    }
    for (int k = 0; k < kept.count; k++) {
        const slot *s = kept.at[k];
        for (int i = 0; i < s->links.count; i++) {
            const link *l = s->links.at[i];
            const sm_node *node = l->node;
            for (int t = 0; t < l->tied.count; t++)
                keep(p, &kept, l->tied.at[t], s->kept_with);
            const bool slices =
                node && (node->op == SM_OP_SLICE || node->op == SM_OP_DYNAMIC_SLICE);
            if (!slices && !(node && keeps_tensor(node)))
                continue;
            if (s == slot_of(p, node->operands[0]))
                keep(p, &kept, slot_of(p, node->results[0]), s->kept_with);
            else if (!slices && s == slot_of(p, node->results[0]))
                keep(p, &kept, slot_of(p, node->operands[0]), s->kept_with);
        }
    }
}

static sm_status seed_batch(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    propagator *p = context;
    const sm_preferred_placements *before = p->policy.batches_first;
    for (int i = 0; node->op == SM_OP_DOT && i < 2; i++) {
        const int id = node->operands[i]->id;
        const sm_placement *moved = sm_batch_first(p->devices, node, i, before->values[id]);
        const slot source = {.causes = before->provenance[id].causes};
        if (moved)
            offer(p, &source, &p->slots[id], moved);
        p->source = NULL;
    }
    return SM_OK;
}

static void seed_graph(propagator *p)
{
    const sm_graph *graph = p->program->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const sm_value *value = graph->body->parameters.at[i];
        seed_value(p, slot_of(p, value),
                   (sm_site){SM_ON_INPUT, i, .sharding = graph->inputs.at[i].sharding},
                   &value->shape);
    }
    sm_region_walk(graph->body, seed_node, p, NULL);
    for (int i = 0; i < graph->outputs.count; i++)
        seed_value(p, &p->outputs[i],
                   (sm_site){SM_ON_OUTPUT, i, .sharding = graph->outputs.at[i].sharding},
                   &graph->body->results.at[i]->shape);
}

static propagator start(sm_arena *arena, const sm_prepared_program *program, sm_policy policy)
{
    sm_arena *temporary = sm_arena_child(arena);
    propagator p = {.arena = temporary,
                    .program = program,
                    .devices = program->devices,
                    .policy = policy,
                    .slots = SM_NEW(temporary, slot, program->graph->value_count),
                    .outputs = SM_NEW(temporary, slot, program->graph->outputs.count),
                    .groups = {.arena = temporary}};
    link_graph(&p);
    return p;
}

/* The partitioner places a loop's state as the loop's result is preferred. */
static sm_status take_state_from_body(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const sm_preferred_placements *preferred = context;
    for (int i = 0; node->op == SM_OP_WHILE && i < node->result_count; i++)
        preferred->values[node->results[i]->id] =
            preferred->values[node->regions[1]->parameters.at[i]->id];
    return SM_OK;
}

static sm_preferred_placements preferred_placements_of(sm_arena *arena, const propagator *p)
{
    const sm_graph *graph = p->program->graph;
    sm_provenance *provenance = SM_NEW(p->devices->arena, sm_provenance, graph->value_count);
    sm_preferred_placements preferred = {SM_NEW(arena, const sm_placement *, graph->value_count),
                                         SM_NEW(arena, const sm_placement *, graph->outputs.count),
                                         provenance, .policy = p->policy};
    for (int v = 0; v < graph->value_count; v++) {
        const slot *s = &p->slots[v];
        preferred.values[v] = s->placement;
        provenance[v] = (sm_provenance){s->origin, s->placement, s->causes};
    }
    if (p->policy.follows_bodies)
        sm_region_walk(graph->body, take_state_from_body, &preferred, NULL);
    for (int i = 0; i < graph->outputs.count; i++)
        preferred.outputs[i] = graph->outputs.at[i].sharding ? p->outputs[i].placement : NULL;
    return preferred;
}

sm_preferred_placements sm_propagate(sm_arena *arena, const sm_prepared_program *program,
                                     sm_policy policy)
{
    propagator p = start(arena, program, policy);
    for (; p.priority < INT_MAX; p.priority = p.next_priority) {
        p.next_priority = INT_MAX;
        seed_graph(&p);
        if (policy.keeps_annotated)
            keep_annotated(&p);
        if (policy.batches_first && p.next_priority == INT_MAX)
            sm_region_walk(program->graph->body, seed_batch, &p, NULL);
        run_to_fixed_point(&p);
    }
    sm_preferred_placements preferred = preferred_placements_of(arena, &p);
    sm_arena_destroy(p.arena);
    return preferred;
}

sm_preferred_placements sm_prefer_whole(sm_arena *arena, const sm_prepared_program *program)
{
    const sm_graph *graph = program->graph;
    propagator p = start(arena, program, (sm_policy){0});
    sm_preferred_placements preferred = preferred_placements_of(arena, &p);
    for (int i = 0; i < graph->outputs.count; i++)
        preferred.outputs[i] = p.outputs[i].placement;
    sm_arena_destroy(p.arena);
    return preferred;
}
