/* Copies tiles: the common cases at once, and the rest as views. */
#include "exec/kernels/loop/plane.h"

#include "base/arith.h"
#include "base/view.h"
#include "exec/kernels/loop/micro_ops/each.h"

enum { SHORTEST_ROW_BYTES = 32 }; /* that repays a call */

ALWAYS_INLINE void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t count, size_t size)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static sm_view as_view(sm_type type, const sm_plane *plane, int64_t rows, int64_t columns)
{
    int size = sm_type_size(type);
    return (sm_view){type,
                     {2, {{0, rows}, {0, columns}}},
                     plane->data,
                     .stride = {plane->row_step / size, plane->column_step / size}};
}

static void copy_rows(sm_isa isa, const sm_plane *to, const sm_plane *from, int64_t rows,
                      int64_t row_bytes)
{
    for (int64_t r = 0; r < rows; r++) {
        char *target = to->data + r * to->row_step;
        const char *source = from->data + r * from->row_step;
        if (from->column_step == to->column_step)
            memcpy(target, source, (size_t)row_bytes);
        else
            sm_micro_op_set_of(isa)->pick_even(target, source, row_bytes / 4);
    }
}

void sm_plane_copy(sm_isa isa, sm_type type, const sm_plane *to, const sm_plane *from, int64_t rows,
                   int64_t columns)
{
    if (columns > 1 && to->row_step == columns * to->column_step &&
        from->row_step == columns * from->column_step) {
        columns *= rows;
        rows = 1;
    }
    const int size = sm_type_size(type);
    const bool words = size == 4;
    if (to->column_step == size && columns * size >= SHORTEST_ROW_BYTES &&
        (from->column_step == size || (words && from->column_step == 8))) {
        copy_rows(isa, to, from, rows, columns * size);
    } else if (words && rows == 1) {
        copy_run(to->data, to->column_step, from->data, from->column_step, columns, 4);
    } else if (words && to->column_step == 4 && from->row_step == 4 &&
               sm_min(rows, columns) >= SM_TRANSPOSE_SIDE) {
        sm_micro_op_set_of(isa)->transpose(to->data, to->row_step, from->data, from->column_step,
                                           rows, columns);
    } else if (words && columns * size < SHORTEST_ROW_BYTES) {
        for (int64_t c = 0; c < columns; c++)
            copy_run(to->data + c * to->column_step, to->row_step,
                     from->data + c * from->column_step, from->row_step, rows, 4);
    } else {
        const sm_view target = as_view(type, to, rows, columns);
        const sm_view source = as_view(type, from, rows, columns);
        sm_view_copy(&target, &source);
    }
}
