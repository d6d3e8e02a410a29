/* Moves matrices of any type and layout to and from the dense buffers of a product. */
#include "exec/kernels/product/convert.h"

#include <string.h>

#include "exec/kernels/loop.h"

enum { LONG_RUN = 16 }; /* elements, from which a run is worth a call of its own */

static inline void move_sized(int64_t size, char *dense, char *spread, sm_offsets at, bool gather)
{
    if (gather)
        for (int i = 0; i < at.count; i++)
            memcpy(dense + i * size, spread + at.at[i] * size, (size_t)size);
    else
        for (int i = 0; i < at.count; i++)
            memcpy(spread + at.at[i] * size, dense + i * size, (size_t)size);
}

/* With a constant size, each copy is one instruction. */
static void move_elements(int64_t size, char *dense, char *spread, sm_offsets at, bool gather)
{
    switch (size) {
    case 1:
        move_sized(1, dense, spread, at, gather);
        break;
    case 2:
        move_sized(2, dense, spread, at, gather);
        break;
    case 4:
        move_sized(4, dense, spread, at, gather);
        break;
    case 8:
        move_sized(8, dense, spread, at, gather);
        break;
    default:
        move_sized(SM_MAX_ELEMENT_SIZE, dense, spread, at, gather);
    }
}

static bool has_long_runs(sm_offsets columns)
{
    return sm_offsets_typical_run(columns) >= sm_min(LONG_RUN, columns.count);
}

static void move_matrix(sm_isa isa, const sm_matrix *dense, const sm_matrix *spread, void *line,
                        bool gather)
{
    int64_t dense_size = sm_type_size(dense->type), spread_size = sm_type_size(spread->type);
    sm_offsets columns = spread->columns;
    bool by_runs = has_long_runs(columns);
    for (int i = 0; i < spread->rows.count; i++) {
        char *dense_row = (char *)dense->data + dense->rows.at[i] * dense_size;
        char *spread_row = (char *)spread->data + spread->rows.at[i] * spread_size;
        if (by_runs) {
            for (int j = 0, run = 0; j < columns.count; j += run) {
                char *here = dense_row + j * dense_size;
                char *there = spread_row + columns.at[j] * spread_size;
                run = sm_offsets_run(columns, j);
                if (gather)
                    sm_convert_elements(isa, dense->type, here, spread->type, there, run);
                else
                    sm_convert_elements(isa, spread->type, there, dense->type, here, run);
            }
        } else if (dense->type == spread->type) {
            move_elements(spread_size, dense_row, spread_row, columns, gather);
        } else if (gather) {
            move_elements(spread_size, line, spread_row, columns, true);
            sm_convert_elements(isa, dense->type, dense_row, spread->type, line, columns.count);
        } else {
            sm_convert_elements(isa, spread->type, line, dense->type, dense_row, columns.count);
            move_elements(spread_size, line, spread_row, columns, false);
        }
    }
}

void sm_matrix_gather(sm_isa isa, const sm_matrix *dense, const sm_matrix *from, void *line)
{
    move_matrix(isa, dense, from, line, true);
}

void sm_matrix_scatter(sm_isa isa, const sm_matrix *to, const sm_matrix *dense, void *line)
{
    move_matrix(isa, dense, to, line, false);
}
