/* The dimensions of a product, and tables of the offsets that they reach. */
#include "exec/kernels/product/axes.h"

#include <assert.h>
#include <stdlib.h>

void sm_axes_add(sm_gemm_axes *axes, int64_t size, int64_t left, int64_t right, int64_t result)
{
    if (size == 1)
        return;
    assert(axes->count < SM_MAX_RANK);
    axes->at[axes->count++] = (sm_gemm_axis){size, {left, right, result}};
}

int64_t sm_axes_size(const sm_gemm_axes *axes)
{
    int64_t size = 1;
    for (int i = 0; i < axes->count; i++)
        size *= axes->at[i].size;
    return size;
}

int64_t sm_axes_offset(const sm_gemm_axes *axes, sm_side side, int64_t index)
{
    int64_t offset = 0;
    for (int d = axes->count - 1; d >= 0; index /= axes->at[d--].size)
        offset += index % axes->at[d].size * axes->at[d].stride[side];
    return offset;
}

/* An axis that repeats an element belongs outermost, where it breaks no run. */
static int64_t spacing(const sm_gemm_axis *axis, sm_side side)
{
    return axis->stride[side] ? llabs(axis->stride[side]) : INT64_MAX;
}

void sm_axes_sort(sm_gemm_axes *axes, sm_side side)
{
    for (int i = 1; i < axes->count; i++) {
        sm_gemm_axis axis = axes->at[i];
        int to = i;
        for (; to > 0 && spacing(&axes->at[to - 1], side) < spacing(&axis, side); to--)
            axes->at[to] = axes->at[to - 1];
        axes->at[to] = axis;
    }
}

static bool continues(const sm_gemm_axis *outer, const sm_gemm_axis *inner)
{
    for (int side = 0; side < SM_SIDE_COUNT; side++)
        if (outer->stride[side] != inner->stride[side] * inner->size)
            return false;
    return true;
}

void sm_axes_merge(sm_gemm_axes *axes)
{
    int kept = 0;
    for (int i = 0; i < axes->count; i++) {
        sm_gemm_axis axis = axes->at[i];
        if (kept > 0 && continues(&axes->at[kept - 1], &axis))
            axis.size *= axes->at[--kept].size;
        axes->at[kept++] = axis;
    }
    axes->count = kept;
}

int64_t sm_axes_run(const sm_gemm_axes *axes, sm_side side)
{
    int64_t run = 1;
    for (int i = axes->count - 1; i >= 0 && axes->at[i].stride[side] == run; i--)
        run *= axes->at[i].size;
    return run;
}

int64_t sm_axes_best_run(const sm_gemm_axes *axes, sm_side side)
{
    if (axes->count < 2)
        return sm_axes_run(axes, side);
    sm_gemm_axes sorted = *axes;
    sm_axes_sort(&sorted, side);
    return sm_axes_run(&sorted, side);
}

sm_offset_table sm_offset_table_create(sm_arena *arena, int capacity)
{
    return sm_offset_table_at(sm_alloc(arena, (size_t)capacity, SM_OFFSET_ENTRY_BYTES), capacity);
}

sm_offsets sm_offsets_create(sm_arena *arena, int64_t stride, int count)
{
    sm_offset_table table = sm_offset_table_create(arena, count);
    return sm_offsets_even(&table, stride, count);
}

void sm_offset_table_space(sm_offset_table *table, int64_t stride, int count)
{
    int64_t *at = table->at;
    int32_t *run = table->run, adjacent = stride == 1;
    for (int i = 0; i < count; i++) {
        at[i] = i * stride;
        run[i] = 1 + adjacent * (count - 1 - i);
    }
    table->even_stride = stride;
    table->even_count = count;
}

/* Fills the table from the position `index`, whose offset counts as 0. */
static void walk(sm_offset_table *table, const sm_gemm_axes *axes, sm_side side, int64_t *index)
{
    const int inner = axes->count - 1, count = table->count;
    const int64_t stride = axes->at[inner].stride[side];
    int64_t *at = table->at, offset = 0;
    for (int i = 0; i < count;) {
        int64_t stop = sm_min(count, i + axes->at[inner].size - index[inner]);
        for (; i < stop; i++, offset += stride)
            at[i] = offset;
        for (int d = inner; d > 0; d--) {
            offset += axes->at[d - 1].stride[side] - axes->at[d].stride[side] * axes->at[d].size;
            index[d] = 0;
            if (++index[d - 1] < axes->at[d - 1].size)
                break;
        }
    }
    int32_t *runs = table->run, run = runs[count - 1] = 1;
    for (int i = count - 2; i >= 0; i--)
        runs[i] = run = at[i + 1] == at[i] + 1 ? run + 1 : 1;
    table->even_count = 0;
}

void sm_offset_table_fill(sm_offset_table *table, const sm_gemm_axes *axes, sm_side side,
                          int64_t first, int count)
{
    table->first = first;
    table->count = count;
    table->origin = 0;
    int64_t index[SM_MAX_RANK];
    for (int d = axes->count - 1; d >= 0; d--) {
        int64_t outer = first < axes->at[d].size ? 0 : first / axes->at[d].size;
        index[d] = first - outer * axes->at[d].size;
        first = outer;
        table->origin += index[d] * axes->at[d].stride[side];
    }
    int inner = axes->count - 1;
    if (inner < 0)
        sm_offsets_even(table, 1, count);
    else if (index[inner] + count <= axes->at[inner].size)
        sm_offsets_even(table, axes->at[inner].stride[side], count);
    else
        walk(table, axes, side, index);
}
