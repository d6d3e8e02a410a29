/* Runs a prepared loop: jobs, their tiles, and the blocks of each. */
#include <string.h>

#include "exec/kernels/loop/plane.h"
#include "exec/kernels/loop/prepared.h"

typedef struct {
    const sm_loop *loop;
    const sm_call *call;
    char *scratch;
} shared;

/* One thread's place in the loop. */
typedef struct {
    const sm_loop *loop;
    const sm_call *call;
    char *scratch; /* its own */
    char **slots;
    sm_cursor *cursors;
    int64_t start[SM_MAX_RANK]; /* of the tile, on each axis */
    int64_t stop[2];            /* of the columns and rows that are to be done */
    int64_t rows, columns;      /* of the tile */
} walker;

static char *data_of(const sm_tiling *t, const sm_call *call, int stream)
{
    return stream < t->operand_count ? call->operands[stream].data
                                     : call->results[stream - t->operand_count].data;
}

static char **begin_program(const sm_loop *loop, const sm_call *call, void *scratch)
{
    char **slots = sm_micro_program_place(&loop->program, loop->capacity, scratch);
    for (int s = 0; s < loop->tiling.stream_count; s++)
        slots[s] = data_of(&loop->tiling, call, s);
    sm_micro_program_begin(&loop->program, loop->capacity, slots);
    return slots;
}

void sm_loop_run_block(const void *state, const sm_call *call, void *scratch)
{
    const sm_loop *loop = state;
    int64_t count = loop->tiling.elements;
    sm_loop_block block = {count, 1, count, 0, begin_program(loop, call, scratch)};
    sm_micro_ops_run(loop->program.blocks, &block);
}

static void begin_walk(walker *w, const shared *all, int thread)
{
    const sm_loop *loop = all->loop;
    w->loop = loop;
    w->call = all->call;
    w->scratch = all->scratch + sm_loop_partials_bytes(loop) + thread * loop->thread_bytes;
    w->cursors = (sm_cursor *)(w->scratch + loop->cursors);
    for (int s = 0; s < loop->tiling.stream_count; s++)
        w->cursors[s].staged = NULL;
    memset(w->start, 0, sizeof w->start);
    for (int d = 0; d < SM_COUNT(w->stop); d++)
        w->stop[d] = loop->tiling.axes[d].length;
}

/* Moves to the tile with the given number, among either the reduced axes or the kept ones. */
static void seek(walker *w, bool reduced, int64_t number)
{
    const sm_tiling *t = &w->loop->tiling;
    for (int d = 0; d < t->axis_count; d++) {
        const sm_loop_axis *axis = &t->axes[d];
        if (axis->reduced != reduced || axis->tile_count == 1)
            continue;
        w->start[d] = number % axis->tile_count * axis->tile;
        number /= axis->tile_count;
    }
}

/* Finds the tile's extents, and its place in each stream. */
static void locate(walker *w)
{
    const sm_tiling *t = &w->loop->tiling;
    const sm_loop_axis *columns = &t->axes[SM_COLUMNS], *rows = &t->axes[SM_ROWS];
    w->columns = sm_min(columns->tile, w->stop[SM_COLUMNS] - w->start[SM_COLUMNS]);
    w->rows = sm_min(rows->tile, w->stop[SM_ROWS] - w->start[SM_ROWS]);
    for (int s = 0; s < t->stream_count; s++) {
        const sm_loop_tensor *stream = &t->streams[s];
        int64_t offset = 0;
        for (int d = 0; d < t->axis_count; d++)
            offset += w->start[d] * stream->stride[d];
        sm_cursor *cursor = &w->cursors[s];
        cursor->memory = data_of(t, w->call, s) + offset;
        bool buffered = stream->staged || stream->monoid != SM_NO_MONOID;
        cursor->start = buffered ? w->scratch + w->loop->accesses[s].buffer : cursor->memory;
    }
}

static void copy_plane(const walker *w, int s, sm_plane to, sm_plane from, int64_t rows,
                       int64_t columns)
{
    sm_plane_copy(w->call->cpu->isa, w->loop->tiling.streams[s].type, &to, &from, rows, columns);
}

static sm_plane memory_plane(const walker *w, int s)
{
    const int64_t *stride = w->loop->tiling.streams[s].stride;
    return (sm_plane){w->cursors[s].memory, stride[SM_ROWS], stride[SM_COLUMNS]};
}

static sm_plane buffer_plane(const walker *w, int s)
{
    const sm_access *access = &w->loop->accesses[s];
    return (sm_plane){w->cursors[s].start, access->row_step, access->column_step};
}

/* An operand that repeats over the rows is staged for a full tile, and kept while it fits. */
static void stage_operand(walker *w, int s)
{
    const sm_tiling *t = &w->loop->tiling;
    const sm_loop_tensor *stream = &t->streams[s];
    sm_cursor *cursor = &w->cursors[s];
    bool repeats = t->flat && stream->stride[SM_ROWS] == 0;
    if (repeats && cursor->staged == cursor->memory)
        return;
    cursor->staged = cursor->memory;
    sm_plane to = buffer_plane(w, s);
    if (stream->pace == SM_PER_ROW)
        to.row_step = stream->size;
    copy_plane(w, s, to, memory_plane(w, s), repeats ? t->axes[SM_ROWS].tile : w->rows,
               stream->pace == SM_PER_ROW ? 1 : w->columns);
}

static void run_flat_tile(const walker *w)
{
    const sm_loop_block block = {w->rows * w->columns, w->rows, w->columns, 0, w->slots};
    sm_micro_ops_run(w->loop->program.row, &block);
    sm_micro_ops_run(w->loop->program.blocks, &block);
}

/* Runs the program on each row of a tile. On entry, the slots point at the tile's start. */
static void run_rows(const walker *w)
{
    const sm_micro_program *program = &w->loop->program;
    const sm_access *accesses = w->loop->accesses;
    const int64_t limit = w->loop->tiling.block, columns = w->columns;
    const int streams = w->loop->tiling.stream_count;
    char **slots = w->slots;
    sm_loop_block block = {.rows = 1, .slots = slots};
    for (;;) {
        block.count = block.width = sm_min(limit, columns);
        sm_micro_ops_run(program->row, &block);
        int64_t column = 0;
        for (; column + limit < columns; column += limit) {
            sm_micro_ops_run(program->blocks, &block);
            for (int s = 0; s < streams; s++)
                slots[s] += limit * accesses[s].column_step;
        }
        block.count = block.width = columns - column;
        sm_micro_ops_run(program->blocks, &block);
        if (++block.first_row == w->rows)
            break;
        for (int s = 0; s < streams; s++)
            slots[s] += accesses[s].row_step - column * accesses[s].column_step;
    }
}

static void run_tile(walker *w)
{
    const sm_tiling *t = &w->loop->tiling;
    const sm_micro_program *program = &w->loop->program;
    locate(w);
    for (int s = 0; s < t->stream_count; s++) {
        if (s < t->operand_count && t->streams[s].staged)
            stage_operand(w, s);
        w->slots[s] = w->cursors[s].start;
    }
    sm_micro_ops_run(program->tile, &(sm_loop_block){w->rows, 1, w->rows, 0, w->slots});
    if (t->flat)
        run_flat_tile(w);
    else
        run_rows(w);
    for (int s = t->operand_count; s < t->stream_count; s++)
        if (t->streams[s].staged)
            copy_plane(w, s, memory_plane(w, s), buffer_plane(w, s), w->rows, w->columns);
}

/* Stores a job's finished totals in result stream `s`. */
static void store_totals(const walker *w, int s, char *lanes)
{
    const sm_tiling *t = &w->loop->tiling;
    const sm_loop_tensor *stream = &t->streams[s];
    const sm_access *access = &w->loop->accesses[s];
    const sm_totals *totals = access->totals;
    sm_plane from = {lanes, access->row_step / totals->size * stream->size, stream->size};
    int64_t rows = t->axes[SM_ROWS].reduced ? 1 : w->rows;
    int64_t columns = t->axes[SM_COLUMNS].reduced ? 1 : w->columns;
    int64_t count = totals->count / w->loop->total_rows;
    if (stream->size != totals->size) {
        from.data = w->scratch + access->narrowed;
        sm_micro_op_apply(&totals->narrow, count, from.data, lanes, NULL);
    } else if (w->loop->goes_on) {
        from.data = w->scratch + access->narrowed;
        copy_plane(w, s, from, memory_plane(w, s), rows, columns);
        sm_micro_op_apply(&totals->combine, count, from.data, from.data, lanes);
    }
    copy_plane(w, s, memory_plane(w, s), from, rows, columns);
}

static char *partial_of(const shared *all, int64_t piece, int s)
{
    return all->scratch + piece * all->loop->partial_bytes + all->loop->accesses[s].partial;
}

/* Where share `index` starts, when `count` things are dealt evenly into `shares`. */
static int64_t share_start(int64_t count, int64_t shares, int64_t index)
{
    return count / shares * index + sm_min(index, count % shares);
}

/* A piece is one part of one job. */
static void reduce_piece(walker *w, const shared *all, int64_t piece)
{
    const sm_loop *loop = w->loop;
    const sm_access *results = loop->accesses + loop->tiling.operand_count;
    const sm_access *end = loop->accesses + loop->tiling.stream_count;
    int64_t first = share_start(loop->reduced_tiles, loop->parts, piece % loop->parts);
    int64_t last = share_start(loop->reduced_tiles, loop->parts, piece % loop->parts + 1);
    for (const sm_access *a = results; a < end; a++)
        if (a->totals)
            sm_totals_clear(a->totals, w->scratch + a->buffer);
    for (int64_t tile = first; tile < last; tile++) {
        seek(w, true, tile);
        run_tile(w);
        for (const sm_access *a = results; a < end; a++)
            if (a->totals)
                sm_totals_carry(a->totals, w->scratch + a->buffer, tile + 1 - first);
    }
    for (const sm_access *a = results; a < end; a++) {
        if (!a->totals)
            continue;
        int s = (int)(a - loop->accesses);
        char *lanes = w->scratch + a->buffer;
        sm_totals_collect(a->totals, lanes, loop->total_rows);
        if (loop->parts > 1)
            memcpy(partial_of(all, piece, s), lanes, (size_t)(a->totals->count * a->totals->size));
        else
            store_totals(w, s, lanes);
    }
}

static void run_task(void *context, int64_t task, int thread)
{
    const shared *all = context;
    const sm_loop *loop = all->loop;
    walker w;
    begin_walk(&w, all, thread);
    w.slots = begin_program(loop, all->call, w.scratch);
    int64_t pieces = loop->jobs * loop->parts, last = share_start(pieces, loop->tasks, task + 1);
    for (int64_t piece = share_start(pieces, loop->tasks, task); piece < last; piece++) {
        seek(&w, false, piece / loop->parts);
        if (loop->tiling.reduces)
            reduce_piece(&w, all, piece);
        else
            run_tile(&w);
    }
}

void sm_loop_run_part(const sm_loop *loop, const sm_call *call, const sm_box *part, void *scratch,
                      int thread)
{
    const sm_tiling *t = &loop->tiling;
    sm_span spans[SM_MAX_RANK] = {0};
    for (int d = 0; d < t->axis_count; d++) {
        int along = t->axes[d].dimension;
        int64_t first = along < 0 ? 0 : call->results->box.span[along].start;
        spans[d] = along < 0 ? (sm_span){0, 1} : part->span[along];
        spans[d] = (sm_span){spans[d].start - first, spans[d].stop - first};
    }
    walker w;
    begin_walk(&w, &(shared){loop, call, scratch}, thread);
    w.slots = begin_program(loop, call, w.scratch);
    for (int d = 0; d < t->axis_count; d++)
        w.start[d] = spans[d].start;
    for (int d = 0; d < SM_COUNT(w.stop); d++)
        w.stop[d] = spans[d].stop;
    for (int d = 0; d < t->axis_count;) {
        run_tile(&w);
        for (d = 0; d < t->axis_count && (w.start[d] += t->axes[d].tile) >= spans[d].stop; d++)
            w.start[d] = spans[d].start;
    }
}

static void join_parts(const shared *all)
{
    const sm_loop *loop = all->loop;
    walker w;
    begin_walk(&w, all, 0);
    for (int64_t job = 0; job < loop->jobs; job++) {
        seek(&w, false, job);
        locate(&w);
        for (int s = loop->tiling.operand_count; s < loop->tiling.stream_count; s++) {
            const sm_totals *totals = loop->accesses[s].totals;
            if (!totals)
                continue;
            char *lanes = partial_of(all, job * loop->parts, s);
            for (int64_t part = 1; part < loop->parts; part++)
                sm_micro_op_apply(&totals->combine, totals->count / loop->total_rows, lanes, lanes,
                                  partial_of(all, job * loop->parts + part, s));
            store_totals(&w, s, lanes);
        }
    }
}

void sm_loop_run(const void *state, const sm_call *call, void *scratch)
{
    shared all = {state, call, scratch};
    sm_pool_run(call->cpu->pool, all.loop->tasks, run_task, &all);
    if (all.loop->parts > 1)
        join_parts(&all);
}
