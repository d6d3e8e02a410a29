/* Copies tiles: the common cases at once, and the rest as views. */
#include "exec/kernels/loop/plane.h"

#include "base/view.h"
#include "exec/kernels/loop/each.h"

ALWAYS_INLINE void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t count, size_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static sm_view as_view(sm_type type, const sm_plane *plane, int64_t rows, int64_t columns)
{
    int size = sm_type_size(type);
    return (sm_view){type,
                     {2, {{0, rows}, {0, columns}}},
                     plane->data,
                     {plane->row_step / size, plane->column_step / size}};
}

void sm_plane_copy(sm_isa isa, sm_type type, const sm_plane *to, const sm_plane *from, int64_t rows,
                   int64_t columns)
{
    const bool words = sm_type_size(type) == 4;
    if (words && rows == 1) {
        copy_run(to->data, to->column_step, from->data, from->column_step, columns, 4);
    } else if (words && columns == 1) {
        copy_run(to->data, to->row_step, from->data, from->row_step, rows, 4);
    } else if (words && to->column_step == 4 && from->row_step == 4 &&
               sm_min(rows, columns) >= SM_TRANSPOSE_SIDE) {
        sm_step_set_of(isa)->transpose(to->data, to->row_step, from->data, from->column_step, rows,
                                       columns);
    } else {
        const sm_view target = as_view(type, to, rows, columns);
        const sm_view source = as_view(type, from, rows, columns);
        sm_view_copy(&target, &source);
    }
}
