/* RAGGED_ALL_TO_ALL. The lists name several pieces for each member. For each of them in turn,
 * senders tell receivers where it lands, and then send its rows straight there. A piece is cut
 * short where it would leave the input or the output. */
#include "base/scalar.h"
#include "exec/run/routed/routed.h"

typedef struct {
    int64_t first, count; /* rows of the receiver's output */
} landing;

typedef struct {
    const char *input; /* dense */
    int64_t row_bytes;
    landing *told, *heard; /* by position */
    int64_t *taken_from;   /* the first row of each piece in the input */
} rows_state;

static int64_t list_entry(const sm_routed_member *member, int list, int64_t index)
{
    const sm_view *view = &member->operands[list];
    return sm_scalar_index(view->type, view->data + sm_view_offset(view, &index));
}

static void start_member(const sm_routed_op *op, sm_routed_member *member, rows_state *state)
{
    const sm_view *input = &member->operands[SM_RAGGED_INPUT];
    int64_t bytes = sm_box_elements(&input->box) * sm_type_size(input->type);
    state->row_bytes = bytes / sm_span_length(input->box.span[0]);
    state->input = input->data;
    state->told = sm_routed_take(member, op->group_size * (int64_t)sizeof(landing));
    state->heard = sm_routed_take(member, op->group_size * (int64_t)sizeof(landing));
    state->taken_from = sm_routed_take(member, op->group_size * (int64_t)sizeof(int64_t));
    if (member->active && bytes && !sm_view_is_dense(input)) {
        sm_view dense = sm_view_dense(input->type, &input->box, sm_routed_take(member, bytes));
        sm_view_copy(&dense, input);
        state->input = dense.data;
    }
}

static void describe_pieces(const sm_routed_op *op, sm_routed_member *member, rows_state *state,
                            int64_t piece, int64_t pieces)
{
    int64_t input_rows = op->node->operands[SM_RAGGED_INPUT]->shape.dim[0];
    int64_t output_rows = op->node->results[0]->shape.dim[0];
    for (int to = 0; to < op->group_size; to++) {
        state->told[to] = state->heard[to] = (landing){0};
        state->taken_from[to] = 0;
        if (!member->active || !sm_mask_includes(op->mask, (int)member->group[to]))
            continue;
        int64_t from = list_entry(member, SM_RAGGED_FROM, to * pieces + piece);
        int64_t first = list_entry(member, SM_RAGGED_TO, to * pieces + piece);
        if (from < 0 || from >= input_rows || first < 0 || first >= output_rows)
            continue;
        int64_t room = sm_min(input_rows - from, output_rows - first);
        state->taken_from[to] = from;
        state->told[to] = (landing){
            first, sm_clamp(list_entry(member, SM_RAGGED_SIZES, to * pieces + piece), 0, room)};
    }
    sm_routed_offer_items(op, member, state->told, state->heard, sizeof(landing));
}

static void offer_rows(const sm_routed_op *op, sm_routed_member *member, const rows_state *state)
{
    int64_t row = state->row_bytes;
    for (int other = 0; row && other < op->group_size; other++) {
        member->out[other] = (sm_parcel){(char *)state->input + state->taken_from[other] * row,
                                         state->told[other].count * row};
        member->in[other] = (sm_parcel){member->result->data + state->heard[other].first * row,
                                        state->heard[other].count * row};
    }
}

static void run_rows(sm_routed_op *op)
{
    rows_state *states = op->state;
    int64_t pieces = op->node->operands[SM_RAGGED_SIZES]->shape.dim[0] / op->group_size;
    sm_routed_keep_operand(op);
    for (int i = 0; i < op->member_count; i++)
        start_member(op, &op->members[i], &states[i]);
    for (int64_t piece = 0; piece < pieces; piece++) {
        for (int i = 0; i < op->member_count; i++)
            describe_pieces(op, &op->members[i], &states[i], piece, pieces);
        sm_routed_exchange(op);
        for (int i = 0; i < op->member_count; i++)
            offer_rows(op, &op->members[i], &states[i]);
        sm_routed_exchange(op);
    }
}

int64_t sm_prepare_ragged_rows(sm_arena *arena, sm_routed_op *op)
{
    const sm_value *input = op->node->operands[SM_RAGGED_INPUT];
    op->run = run_rows;
    op->state = SM_NEW(arena, rows_state, op->member_count);
    return sm_max(sm_placement_bytes(input->placement, input->shape.type), sizeof(landing));
}
