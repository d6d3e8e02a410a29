/* RAGGED_DOT: a product for each group, planned once its size is known.
 *
 * Groups cut up the left operand's ragged dimension from its start. The sizes may differ along the
 * "outer" dimensions: the batch dimensions, and those of the ragged one's kind that precede it. A
 * negative size counts as 0, and what lies past the last group contributes nothing. */
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/product.h"
#include "exec/kernels/product/dot.h"

typedef struct {
    sm_gemm_engine engine;
    int dimension;
    int outer[SM_MAX_RANK]; /* the left operand's; none if all share one list of sizes */
    int outer_count, batch_count;
} ragged;

static int64_t group_count(const sm_call *call)
{
    const sm_box *sizes = &call->operands[2].box;
    return sizes->span[sizes->rank - 1].stop;
}

/* The group that follows `previous`, at `index` of the outer dimensions. It ends within the box. */
static sm_span next_group(const ragged *r, const sm_call *call, const int64_t *index, int64_t group,
                          sm_span previous)
{
    const sm_view *sizes = &call->operands[2];
    int64_t at[SM_MAX_RANK];
    memcpy(at, index, (size_t)r->outer_count * sizeof *at);
    at[r->outer_count] = group;
    int64_t size = sm_scalar_index(sizes->type, sizes->data + sm_view_offset(sizes, at));
    int64_t room = call->operands[0].box.span[r->dimension].stop - previous.stop;
    return (sm_span){previous.stop, previous.stop + sm_clamp(size, 0, room)};
}

/* The left operand's spans of `count` outer dimensions, from `first` on. */
static sm_box outer_box(const ragged *r, const sm_call *call, int first, int count)
{
    sm_box box = {.rank = count};
    for (int i = 0; i < count; i++)
        box.span[i] = call->operands[0].box.span[r->outer[first + i]];
    return box;
}

/* The left operand's box at one index of the first `count` outer dimensions. */
static sm_box lhs_at(const ragged *r, const sm_call *call, const int64_t *index, int count)
{
    sm_box box = call->operands[0].box;
    for (int i = 0; i < count; i++)
        box.span[r->outer[i]] = (sm_span){index[i], index[i] + 1};
    return box;
}

/* A ragged free dimension */

/* Multiplies some rows by the group's matrix. They are zeros if that is not in the box. */
static void multiply_rows(const ragged *r, const sm_call *call, sm_box lhs, sm_span rows,
                          int64_t group, void *scratch)
{
    lhs.span[r->dimension] = sm_span_intersect(lhs.span[r->dimension], rows);
    if (sm_span_length(lhs.span[r->dimension]) == 0)
        return;
    sm_gemm gemm = sm_dot_gemm(call, &lhs, 0);
    const sm_view *rhs = &call->operands[1];
    int64_t d = sm_attr_int(call->node, SM_ATTR_RHS_GROUP);
    if (rhs->box.span[d].start <= group && group < rhs->box.span[d].stop)
        gemm.origin[SM_RIGHT] += (group - rhs->box.span[d].start) * rhs->stride[d];
    else
        gemm.depth = (sm_gemm_axes){.count = 1};
    sm_gemm_run(&r->engine, &gemm, call, scratch);
}

static void run_ragged_rows(const void *state, const sm_call *call, void *scratch)
{
    const ragged *r = state;
    sm_box outer = outer_box(r, call, 0, r->outer_count);
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&outer, index); more; more = sm_box_next(&outer, index)) {
        sm_box lhs = lhs_at(r, call, index, r->outer_count);
        sm_span rows = {0, 0};
        for (int64_t group = 0; group < group_count(call); group++) {
            rows = next_group(r, call, index, group, rows);
            multiply_rows(r, call, lhs, rows, group, scratch);
        }
        multiply_rows(r, call, lhs, (sm_span){rows.stop, INT64_MAX}, -1, scratch);
    }
}

/* A ragged contracting dimension */

/* The outer contracting dimensions. Each of their indices cuts the ragged one in its own way. */
static sm_box summed_outer_box(const ragged *r, const sm_call *call)
{
    return outer_box(r, call, r->batch_count, r->outer_count - r->batch_count);
}

/* Moves each cut on to `group`. The batch part of `index` is given. */
static void advance_cuts(const ragged *r, const sm_call *call, int64_t *index, int64_t group,
                         sm_span *cuts)
{
    sm_box summed = summed_outer_box(r, call);
    int64_t *rest = index + r->batch_count;
    for (bool more = sm_box_first(&summed, rest); more; more = sm_box_next(&summed, rest), cuts++)
        *cuts = next_group(r, call, index, group, group > 0 ? *cuts : (sm_span){0, 0});
}

/* Lists the depth indices that the cuts select, and gives the number of spans. */
static int64_t select_depth(const ragged *r, const sm_call *call, const sm_span *cuts,
                            sm_span *spans)
{
    const sm_box *lhs = &call->operands[0].box;
    sm_ints summed = sm_attr_list(call->node, SM_ATTR_LHS_CONTRACTING);
    int position = sm_ints_find(summed, r->dimension);
    int64_t before = 1, after = 1, count = 0;
    for (int i = 0; i < summed.count; i++)
        if (i != position)
            *(i < position ? &before : &after) *= sm_span_length(lhs->span[summed.at[i]]);
    sm_span held = lhs->span[r->dimension];
    for (int64_t i = 0; i < before && after > 0; i++) {
        sm_span cut = sm_span_intersect(cuts[r->outer_count > 0 ? i : 0], held);
        int64_t shift = i * sm_span_length(held) - held.start;
        if (sm_span_length(cut) > 0)
            spans[count++] = (sm_span){(cut.start + shift) * after, (cut.stop + shift) * after};
    }
    return count;
}

/* How many spans a group can have: one for each index of the earlier contracting dimensions. */
static int64_t most_spans(const ragged *r, const sm_call *call)
{
    sm_ints summed = sm_attr_list(call->node, SM_ATTR_LHS_CONTRACTING);
    int64_t count = 1;
    for (int i = 0; summed.at[i] != r->dimension; i++)
        count *= sm_span_length(call->operands[0].box.span[summed.at[i]]);
    return sm_max(count, 1);
}

static void run_ragged_depth(const void *state, const sm_call *call, void *scratch)
{
    const ragged *r = state;
    const sm_view *result = &call->results[0];
    sm_span groups = result->box.span[0];
    sm_span *cuts = (sm_span *)((char *)scratch + sm_gemm_scratch_bytes(&r->engine));
    sm_span *spans = cuts + most_spans(r, call);
    sm_box batch = outer_box(r, call, 0, r->batch_count);
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&batch, index); more; more = sm_box_next(&batch, index)) {
        sm_box lhs = lhs_at(r, call, index, r->batch_count);
        for (int64_t group = 0; group < groups.stop; group++) {
            advance_cuts(r, call, index, group, cuts);
            if (group < groups.start)
                continue;
            sm_gemm gemm = sm_dot_gemm(call, &lhs, 1);
            gemm.origin[SM_RESULT] += (group - groups.start) * result->stride[0];
            gemm.spans = spans;
            gemm.span_count = select_depth(r, call, cuts, spans);
            sm_gemm_run(&r->engine, &gemm, call, scratch);
        }
    }
}

static void find_outer_dimensions(ragged *r, sm_ints batch, sm_ints summed)
{
    for (int i = 0; i < batch.count; i++)
        r->outer[r->outer_count++] = (int)batch.at[i];
    r->batch_count = batch.count;
    int position = sm_ints_find(summed, r->dimension);
    for (int i = 0; i < position; i++)
        r->outer[r->outer_count++] = (int)summed.at[i];
    for (int d = 0; position < 0 && d < r->dimension; d++)
        if (!sm_ints_has(batch, d) && !sm_ints_has(summed, d))
            r->outer[r->outer_count++] = d;
}

sm_status sm_prepare_ragged_dot(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    sm_ints batch = sm_attr_list(call->node, SM_ATTR_LHS_BATCH);
    sm_ints summed = sm_attr_list(call->node, SM_ATTR_LHS_CONTRACTING);
    int dimension = (int)sm_attr_int(call->node, SM_ATTR_LHS_RAGGED);
    if (sm_ints_has(batch, dimension)) /* grouping the batch changes no product */
        return sm_prepare_dot(arena, call, out, err);

    ragged *r = SM_NEW(arena, ragged, 1);
    r->dimension = dimension;
    if (call->operands[2].box.rank > 1)
        find_outer_dimensions(r, batch, summed);
    bool in_depth = sm_ints_has(summed, dimension);
    sm_gemm largest = sm_dot_gemm(call, &call->operands[0].box, in_depth ? 1 : 0);
    r->engine = sm_gemm_engine_create(call, &largest);
    *out = (sm_kernel){in_depth ? run_ragged_depth : run_ragged_rows, r,
                       sm_gemm_scratch_bytes(&r->engine)};
    if (in_depth)
        out->scratch_bytes += 2 * most_spans(r, call) * (int64_t)sizeof(sm_span);
    return SM_OK;
}
