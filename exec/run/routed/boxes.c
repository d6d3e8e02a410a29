/* ROUTED_SLICE and ROUTED_UPDATE. Both copy a source into a target at an offset. Once the ranks
 * have agreed on that, each can work out which boxes its devices send and receive. */
#include "base/scalar.h"
#include "exec/run/routed/routed.h"

typedef struct {
    int source, first_start; /* among the operands */
    const sm_axis *instances;
    int rank;
    int wrapped;     /* the dimension along which the source repeats, or -1 */
    int64_t *starts; /* by instance, then dimension */
    char **received; /* by member: where its incoming parcels lie end to end */
} box_state;

/* The elements that one device sends to another. A source that repeats may give two boxes. */
typedef struct {
    int count;
    sm_box in_source[2], in_target[2];
    int64_t bytes;
} shared_boxes;

/* Ranks might round a start differently, so the first device of each instance decides. */
static void agree_on_starts(const sm_routed_op *op)
{
    const box_state *s = op->state;
    int count = sm_axis_size(s->instances) * s->rank;
    for (int i = 0; i < count; i++)
        s->starts[i] = 0;
    const sm_node *node = op->node;
    const sm_shape *whole = &node->operands[0]->shape;
    const sm_shape *part = s->source ? &node->operands[1]->shape : &node->results[0]->shape;
    for (const sm_routed_member *m = op->members; m < op->members + op->member_count; m++) {
        int instance = sm_axis_coord(s->instances, m->device);
        if (!m->active || m->device != sm_axis_first_member(s->instances, instance))
            continue;
        for (int d = 0; d < s->rank; d++) {
            const sm_view *start = &m->operands[s->first_start + d];
            int64_t last = (d == s->wrapped ? 2 : 1) * whole->dim[d] - part->dim[d];
            s->starts[instance * s->rank + d] =
                sm_clamp(sm_scalar_index(start->type, start->data), 0, last);
        }
    }
    sm_world_max(op->executable->world, s->starts, count);
}

static sm_box shifted(sm_box box, const int64_t *by, int sign)
{
    for (int d = 0; d < box.rank; d++)
        box.span[d] = (sm_span){box.span[d].start + sign * by[d], box.span[d].stop + sign * by[d]};
    return box;
}

static shared_boxes boxes_between(const sm_routed_op *op, int sender, int receiver)
{
    const box_state *s = op->state;
    const sm_value *source = op->node->operands[s->source];
    const int64_t *starts = &s->starts[(int64_t)sm_axis_coord(s->instances, receiver) * s->rank];
    sm_box held = sm_placement_box(source->placement, sender);
    sm_box wanted = sm_placement_box(op->node->results[0]->placement, receiver);
    int64_t offset[SM_MAX_RANK] = {0}; /* from the source's indices to the target's */
    for (int d = 0; d < s->rank; d++)
        offset[d] = s->source ? starts[d] : -starts[d];
    shared_boxes shared = {0};
    for (int copy = 0; copy <= (s->wrapped >= 0); copy++) {
        if (copy)
            offset[s->wrapped] += source->shape.dim[s->wrapped];
        sm_box moved = shifted(held, offset, 1), box = sm_box_intersect(&moved, &wanted);
        if (!sm_box_elements(&box))
            continue;
        shared.in_target[shared.count] = box;
        shared.in_source[shared.count++] = shifted(box, offset, -1);
        shared.bytes += sm_box_elements(&box) * sm_type_size(source->shape.type);
    }
    return shared;
}

/* The memory of the boxes if they are one run of `view`, so that they need no packing; or NULL. */
static char *in_place(const sm_view *view, const sm_box *boxes, int count)
{
    sm_view part = sm_view_crop(view, boxes);
    return count == 1 && sm_view_is_dense(&part) ? part.data : NULL;
}

/* Copies boxes between a view and packed memory, and gives the end of that memory. */
static char *copy_packed(const sm_view *view, const sm_box *boxes, int count, char *packed,
                         bool unpacks)
{
    for (int i = 0; i < count; i++) {
        sm_view part = sm_view_crop(view, &boxes[i]);
        sm_view dense = sm_view_dense(view->type, &boxes[i], packed);
        sm_view_copy(unpacks ? &part : &dense, unpacks ? &dense : &part);
        packed += sm_box_elements(&boxes[i]) * sm_type_size(view->type);
    }
    return packed;
}

static void copy_own_boxes(const sm_routed_op *op, const sm_routed_member *m, const sm_view *source)
{
    shared_boxes own = boxes_between(op, m->device, m->device);
    for (int i = 0; i < own.count; i++) {
        sm_view from = sm_view_crop(source, &own.in_source[i]);
        sm_view to = sm_view_crop(m->result, &own.in_target[i]);
        sm_view_copy(&to, &from);
    }
}

/* Packs what a member sends, and gives the end of the staging that this takes. */
static char *offer_boxes(const sm_routed_op *op, sm_routed_member *m, const sm_view *source)
{
    char *packed = m->staging;
    for (int to = 0; to < op->group_size; to++) {
        shared_boxes sent = boxes_between(op, m->device, (int)m->group[to]);
        if (!sent.count || to == m->position)
            continue;
        char *direct = in_place(source, sent.in_source, sent.count);
        m->out[to] = (sm_parcel){direct ? direct : packed, sent.bytes};
        if (!direct)
            packed = copy_packed(source, sent.in_source, sent.count, packed, false);
    }
    return packed;
}

/* Sets a member's incoming parcels or, once they have arrived, unpacks them. */
static void take_boxes(const sm_routed_op *op, sm_routed_member *m, char *packed, bool arrived)
{
    for (int from = 0; from < op->group_size; from++) {
        shared_boxes taken = boxes_between(op, (int)m->group[from], m->device);
        if (!taken.count || from == m->position)
            continue;
        char *direct = in_place(m->result, taken.in_target, taken.count);
        if (!arrived)
            m->in[from] = (sm_parcel){direct ? direct : packed, taken.bytes};
        else if (!direct)
            copy_packed(m->result, taken.in_target, taken.count, packed, true);
        packed += direct ? 0 : taken.bytes;
    }
}

static void run_boxes(sm_routed_op *op)
{
    const box_state *s = op->state;
    agree_on_starts(op);
    if (op->node->op == SM_OP_ROUTED_UPDATE)
        sm_routed_keep_operand(op);
    for (int i = 0; i < op->member_count; i++) {
        sm_routed_member *m = &op->members[i];
        if (!m->active)
            continue;
        copy_own_boxes(op, m, &m->operands[s->source]);
        s->received[i] = offer_boxes(op, m, &m->operands[s->source]);
        take_boxes(op, m, s->received[i], false);
    }
    sm_routed_exchange(op);
    for (int i = 0; i < op->member_count; i++)
        if (op->members[i].active)
            take_boxes(op, &op->members[i], s->received[i], true);
}

int64_t sm_prepare_routed_box(sm_arena *arena, sm_routed_op *op)
{
    const sm_node *node = op->node;
    const sm_value *result = node->results[0];
    bool updates = node->op == SM_OP_ROUTED_UPDATE;
    box_state state = {.source = updates,
                       .first_start = 1 + updates,
                       .instances = result->placement->manual,
                       .rank = result->shape.rank,
                       .wrapped = sm_attr_list(node, SM_ATTR_WRAPS).count
                                      ? (int)sm_attr_int(node, SM_ATTR_WRAPS)
                                      : -1,
                       .received = SM_NEW(arena, char *, op->member_count)};
    state.starts = SM_NEW(arena, int64_t, sm_axis_size(state.instances) * state.rank);
    op->run = run_boxes;
    op->state = SM_COPY(arena, &state, 1);
    return sm_placement_bytes(result->placement, result->shape.type);
}
