/* A tile is long along the crossed operands' memory, and all its staged copies fit in the
 * second-level cache. */
#include "exec/kernels/nest/crossed.h"

#include <stdlib.h>

#include "exec/kernels/loop/plane.h"

enum { LINE = 64, TILE_COLUMNS = 128, MOST_TILE_ROWS = 512, FEWEST_TILE_ROWS = 16 };

struct sm_crossing {
    const sm_nest_kernel *code;
    int along[2];    /* the dimensions of the rows and of the columns */
    int64_t side[2]; /* of a tile */
    sm_box tiles;    /* how many there are in each dimension */
    int64_t *staged; /* by operand: the offset of its copy in a thread's buffers, or -1 */
    int64_t *pitch;  /* by operand: the bytes of a row of that copy */
    int64_t buffer_bytes, thread_bytes;
};

/* The dimension with the shortest steps other than none, leaving out `but`; or -1. */
static int finest_dimension(const sm_view *view, int but)
{
    int finest = -1;
    for (int d = 0; d < view->box.rank; d++)
        if (d != but && view->stride[d] && sm_span_length(view->box.span[d]) > 1 &&
            (finest < 0 || llabs(view->stride[d]) < llabs(view->stride[finest])))
            finest = d;
    return finest;
}

static bool is_crossed(const sm_view *view, int columns)
{
    return llabs(view->stride[columns]) * sm_type_size(view->type) >= LINE;
}

/* Gives the bytes of one element of each crossed operand, or 0 if the fusion cannot run in
 * tiles. */
static int64_t choose_dimensions(sm_crossing *c, const sm_call *call)
{
    const int columns = c->along[1] = finest_dimension(call->results, -1);
    int64_t bytes = 0;
    if (columns < 0 || sm_attr_list(call->node, SM_ATTR_DIMENSIONS).count)
        return 0;
    for (int r = 0; r < call->node->result_count; r++)
        if (call->results[r].stride[columns] != 1)
            return 0;
    c->along[0] = -1;
    for (const sm_view *view = call->operands; view < call->operands + call->node->operand_count;
         view++)
        if (is_crossed(view, columns)) {
            bytes += sm_type_size(view->type);
            c->along[0] = c->along[0] < 0 ? finest_dimension(view, columns) : c->along[0];
        }
    return c->along[0] < 0 ? 0 : bytes;
}

static sm_view view_of_tile(sm_crossing *c, const sm_call *call, int stream)
{
    const sm_view *whole = sm_call_view(call, stream);
    const int64_t size = sm_type_size(whole->type);
    sm_view view = {whole->type,
                    {2, {{0, c->side[0]}, {0, c->side[1]}}},
                    NULL,
                    .stride = {whole->stride[c->along[0]], whole->stride[c->along[1]]}};
    if (stream >= call->node->operand_count)
        return view;
    c->staged[stream] = is_crossed(whole, c->along[1]) ? c->buffer_bytes : -1;
    if (c->staged[stream] >= 0) {
        /* An odd number of lines for each row keeps the rows in different cache sets. */
        c->pitch[stream] = sm_round_up(c->side[1] * size, LINE) | LINE;
        c->buffer_bytes += c->side[0] * c->pitch[stream];
        view.stride[0] = c->pitch[stream] / size;
        view.stride[1] = 1;
    }
    return view;
}

sm_crossing *sm_plan_crossing(sm_arena *arena, const sm_call *call, sm_call *tile)
{
    const int operands = call->node->operand_count, streams = operands + call->node->result_count;
    const sm_box *box = &call->results->box;
    sm_crossing *c = SM_NEW(arena, sm_crossing, 1);
    const int64_t bytes = choose_dimensions(c, call);
    if (!bytes)
        return NULL;
    const int64_t rows = call->cpu->l2_bytes / 2 / (TILE_COLUMNS * bytes) / FEWEST_TILE_ROWS;
    const int64_t most[] = {sm_clamp(rows * FEWEST_TILE_ROWS, FEWEST_TILE_ROWS, MOST_TILE_ROWS),
                            TILE_COLUMNS};
    c->tiles.rank = box->rank;
    for (int d = 0; d < box->rank; d++)
        c->tiles.span[d].stop = sm_span_length(box->span[d]);
    for (int i = 0; i < SM_COUNT(most); i++) {
        int64_t *count = &c->tiles.span[c->along[i]].stop;
        c->side[i] = sm_min(most[i], *count);
        *count = sm_ceil_div(*count, c->side[i]);
    }
    c->staged = SM_NEW(arena, int64_t, operands);
    c->pitch = SM_NEW(arena, int64_t, operands);
    sm_view *views = SM_NEW(arena, sm_view, streams);
    for (int s = 0; s < streams; s++)
        views[s] = view_of_tile(c, call, s);
    *tile = (sm_call){call->node, views, views + operands, call->cpu};
    return c;
}

typedef struct {
    const sm_crossing *crossing;
    const sm_call *call;
    char *scratch;
} job;

static void run_tile(void *context, int64_t number, int thread)
{
    const job *j = context;
    const sm_crossing *c = j->crossing;
    const sm_box *box = &j->call->results->box;
    char *buffers = j->scratch + thread * c->thread_bytes,
         **data = (char **)(buffers + c->buffer_bytes);
    int64_t first[SM_MAX_RANK] = {0};
    sm_span ranges[SM_COUNT(c->side)];
    for (int d = box->rank - 1; d >= 0; number /= c->tiles.span[d--].stop)
        first[d] = number % c->tiles.span[d].stop;
    for (int i = 0; i < SM_COUNT(ranges); i++) {
        const int d = c->along[i];
        first[d] *= c->side[i];
        ranges[i] = (sm_span){0, sm_min(c->side[i], sm_span_length(box->span[d]) - first[d])};
    }
    for (int s = 0; s < c->code->stream_count; s++) {
        const sm_view *view = sm_call_view(j->call, s);
        const int64_t size = sm_type_size(view->type);
        data[s] = view->data;
        for (int d = 0; d < box->rank; d++)
            data[s] += first[d] * view->stride[d] * size;
        if (s >= j->call->node->operand_count || c->staged[s] < 0)
            continue;
        const sm_plane from = {data[s], view->stride[c->along[0]] * size,
                               view->stride[c->along[1]] * size};
        data[s] = buffers + c->staged[s];
        sm_plane_copy(j->call->cpu->isa, view->type, &(sm_plane){data[s], c->pitch[s], size}, &from,
                      ranges[0].stop, ranges[1].stop);
    }
    sm_nest_run_ranges(c->code, data, ranges);
}

static void run_tiles(const void *state, const sm_call *call, void *scratch)
{
    job j = {state, call, scratch};
    sm_pool_run(call->cpu->pool, sm_box_elements(&j.crossing->tiles), run_tile, &j);
}

sm_kernel sm_crossed_kernel(sm_crossing *crossing, const sm_nest_kernel *code, const sm_cpu *cpu)
{
    crossing->code = code;
    crossing->thread_bytes = crossing->buffer_bytes + code->thread_bytes;
    return (sm_kernel){run_tiles, crossing, sm_pool_threads(cpu->pool) * crossing->thread_bytes};
}
