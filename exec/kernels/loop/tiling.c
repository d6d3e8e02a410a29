/* Turns a box and its views' strides into a few axes, and cuts them into tiles. */
#include "exec/kernels/loop/tiling.h"

#include <stdlib.h>

enum {
    /* Rows up to the first length are joined into one block even if that takes a copy, and up to
     * the second if it does not. */
    SHORT_ROW = 48,
    SHORT_DENSE_ROW = 256,
    SMALL_PLANE = 64,
    FAR_STRIDE = 2048, /* bytes */
    /* Limits on the size of a tile, in elements. */
    MAX_ROWS = 64,
    PLAIN_TILE = 16384,
    BUFFERED_TILE = 2048,
    CROSSED_ROWS = 512,
    CROSSED_COLUMNS = 128,
    SCATTERED_TILE = 64,
    VECTOR_GROUP = 64
};

/* A dimension, or several that are merged. */
typedef struct {
    int64_t length;
    bool reduced;
    int64_t *stride; /* in bytes, for each stream */
    int first;
} dimension;

typedef struct {
    dimension at[SM_MAX_RANK];
    int count;
} dimensions;

const sm_box *sm_loop_box(const sm_call *call)
{
    return call->node->operand_count ? &call->operands[0].box : &call->results[0].box;
}

sm_monoid sm_loop_monoid(const sm_call *call, int result)
{
    sm_ints monoids = sm_attr_list(call->node, SM_ATTR_MONOIDS);
    return result < monoids.count ? (sm_monoid)monoids.at[result] : SM_NO_MONOID;
}

/* The dimensions that are longer than one, last first. */
static dimensions list_dimensions(sm_arena *arena, const sm_call *call, const sm_tiling *t)
{
    const sm_box *box = sm_loop_box(call);
    sm_ints reduced = t->reduces ? sm_attr_list(call->node, SM_ATTR_DIMENSIONS) : (sm_ints){0};
    dimensions list = {.count = 0};
    for (int d = box->rank - 1, kept = box->rank - reduced.count; d >= 0; d--) {
        dimension next = {sm_span_length(box->span[d]), sm_ints_has(reduced, d), NULL, d};
        kept -= !next.reduced;
        if (next.length == 1)
            continue;
        next.stride = SM_NEW(arena, int64_t, t->stream_count);
        for (int s = 0; s < t->stream_count; s++) {
            const sm_loop_tensor *stream = &t->streams[s];
            if (stream->monoid == SM_NO_MONOID)
                next.stride[s] = sm_call_view(call, s)->stride[d] * stream->size;
            else if (!next.reduced)
                next.stride[s] = sm_call_view(call, s)->stride[kept] * stream->size;
        }
        list.at[list.count++] = next;
    }
    return list;
}

/* The stream whose order in memory the loop follows: a whole result, or else the largest
 * operand. */
static int find_leader(const sm_tiling *t, const dimensions *list)
{
    for (int s = t->operand_count; s < t->stream_count; s++)
        if (t->streams[s].monoid == SM_NO_MONOID)
            return s;
    int leader = 0;
    int64_t most = 0;
    for (int s = 0; s < t->operand_count; s++) {
        int64_t bytes = t->streams[s].size;
        for (int d = 0; d < list->count; d++)
            bytes *= list->at[d].stride[s] ? list->at[d].length : 1;
        if (bytes > most) {
            most = bytes;
            leader = s;
        }
    }
    return leader;
}

static void move_down(dimensions *list, int from, int to)
{
    dimension moved = list->at[from];
    for (; from > to; from--)
        list->at[from] = list->at[from - 1];
    list->at[to] = moved;
}

static int64_t coarseness(const dimension *d, int stream)
{
    return d->stride[stream] ? llabs(d->stride[stream]) : INT64_MAX;
}

static void sort_dimensions(dimensions *list, int leader)
{
    for (int d = 1; d < list->count; d++) {
        int to = d;
        while (to > 0 && coarseness(&list->at[to - 1], leader) > coarseness(&list->at[d], leader))
            to--;
        move_down(list, d, to);
    }
}

static bool continues(const dimension *inner, const dimension *outer, int stream_count)
{
    for (int s = 0; s < stream_count; s++)
        if (outer->stride[s] != inner->stride[s] * inner->length)
            return false;
    return inner->reduced == outer->reduced;
}

static void merge_dimensions(dimensions *list, int stream_count)
{
    int count = list->count > 0;
    for (int d = 1; d < list->count; d++) {
        if (continues(&list->at[count - 1], &list->at[d], stream_count))
            list->at[count - 1].length *= list->at[d].length;
        else
            list->at[count++] = list->at[d];
    }
    list->count = count;
}

/* A dimension along which a stream lies that does not lie along the columns, or 0. */
static int find_crossing(const sm_tiling *t, const dimensions *list)
{
    for (int s = 0; s < t->stream_count; s++) {
        const sm_loop_tensor *stream = &t->streams[s];
        for (int d = 1; d < list->count && stream->monoid == SM_NO_MONOID; d++)
            if (llabs(list->at[d].stride[s]) == stream->size &&
                llabs(list->at[0].stride[s]) > stream->size)
                return d;
    }
    return 0;
}

/* The rows are the next dimension, unless a transpose needs another or tiles would be tiny. */
static void choose_rows(sm_tiling *t, dimensions *list)
{
    if (list->count < 2)
        return;
    int rows = find_crossing(t, list);
    t->crossed = rows > 0;
    rows = t->crossed ? rows : SM_ROWS;
    if (list->at[SM_COLUMNS].length * list->at[rows].length < SMALL_PLANE)
        for (int d = 1; d < list->count; d++)
            rows = list->at[d].length > list->at[rows].length ? d : rows;
    move_down(list, rows, SM_ROWS);
}

static void keep_axes(sm_arena *arena, sm_tiling *t, const dimensions *list)
{
    t->axis_count = (int)sm_max(list->count, 2);
    t->axes = SM_NEW(arena, sm_loop_axis, t->axis_count);
    for (int d = 0; d < t->axis_count; d++) {
        dimension from = d < list->count ? list->at[d] : (dimension){.length = 1, .first = -1};
        t->axes[d] = (sm_loop_axis){from.length, 1, from.length, from.reduced, from.first};
    }
    int64_t *strides = SM_NEW(arena, int64_t, t->axis_count * t->stream_count);
    for (int s = 0; s < t->stream_count; s++, strides += t->axis_count) {
        strides[SM_COLUMNS] = t->streams[s].size;
        for (int d = 0; d < list->count; d++)
            strides[d] = list->at[d].stride[s];
        t->streams[s].stride = strides;
    }
}

static sm_pace find_pace(const sm_tiling *t, const sm_loop_tensor *stream)
{
    if (stream->stride[SM_COLUMNS] || stream->monoid != SM_NO_MONOID)
        return SM_PER_ELEMENT;
    for (int d = 1; d < t->axis_count; d++)
        if (stream->stride[d])
            return SM_PER_ROW;
    return SM_PER_CALL;
}

static bool needs_staging(const sm_tiling *t, const sm_loop_tensor *stream, bool flat)
{
    if (stream->pace == SM_PER_CALL || stream->monoid != SM_NO_MONOID)
        return false;
    if (stream->pace == SM_PER_ROW)
        return stream->stride[SM_ROWS] != stream->size;
    return stream->stride[SM_COLUMNS] != stream->size ||
           (flat && stream->stride[SM_ROWS] != stream->size * t->axes[SM_COLUMNS].length);
}

/* Whether to join a tile's rows into one block. An operand that is the same in all rows costs
 * nothing, being staged once. */
static bool is_flat(const sm_tiling *t)
{
    int64_t limit = SHORT_DENSE_ROW;
    for (const sm_loop_tensor *s = t->streams; s < t->streams + t->stream_count; s++) {
        if (s->pace == SM_PER_ROW ||
            (s->stride[SM_ROWS] && needs_staging(t, s, true) && !needs_staging(t, s, false)))
            limit = SHORT_ROW;
    }
    return t->axes[SM_ROWS].length > 1 && t->axes[SM_COLUMNS].length <= limit;
}

sm_tiling sm_tiling_arrange(sm_arena *arena, sm_arena *temporary, const sm_call *call,
                            bool in_parts)
{
    sm_tiling t = {.operand_count = call->node->operand_count,
                   .stream_count = call->node->operand_count + call->node->result_count,
                   .elements = sm_box_elements(sm_loop_box(call))};
    t.streams = SM_NEW(arena, sm_loop_tensor, t.stream_count);
    for (int s = 0; s < t.stream_count; s++) {
        sm_type type = sm_call_view(call, s)->type;
        t.streams[s] = (sm_loop_tensor){.type = type, .size = sm_type_size(type)};
        if (s >= t.operand_count)
            t.streams[s].monoid = sm_loop_monoid(call, s - t.operand_count);
        t.reduces |= t.streams[s].monoid != SM_NO_MONOID;
    }

    dimensions list = list_dimensions(temporary, call, &t);
    sort_dimensions(&list, find_leader(&t, &list));
    if (!in_parts)
        merge_dimensions(&list, t.stream_count);
    choose_rows(&t, &list);
    keep_axes(arena, &t, &list);

    for (int s = 0; s < t.stream_count; s++)
        t.streams[s].pace = find_pace(&t, &t.streams[s]);
    t.flat = !in_parts && is_flat(&t);
    for (int s = 0; s < t.stream_count; s++)
        t.streams[s].staged = needs_staging(&t, &t.streams[s], t.flat);
    return t;
}

/* The size of even pieces of at most `limit`, in whole groups of vectors where that fits. */
static int64_t even_piece(int64_t length, int64_t limit)
{
    int64_t piece = sm_ceil_div(length, sm_ceil_div(length, limit));
    return sm_min(sm_round_up(piece, VECTOR_GROUP), sm_min(length, limit));
}

static void cut_axis(sm_loop_axis *axis, int64_t limit)
{
    axis->tile = even_piece(axis->length, sm_max(limit, 1));
    axis->tile_count = sm_ceil_div(axis->length, axis->tile);
}

static bool has_staged_tile(const sm_tiling *t)
{
    for (int s = 0; s < t->stream_count; s++)
        if (t->streams[s].staged && t->streams[s].pace == SM_PER_ELEMENT)
            return true;
    return false;
}

/* Whether several operands have a cache line for each element. They often share those lines, as at
 * the edge of a stencil, but only few of them stay in cache. */
static bool is_scattered(const sm_tiling *t)
{
    int count = 0;
    for (int s = 0; s < t->operand_count; s++)
        count += llabs(t->streams[s].stride[SM_COLUMNS]) >= FAR_STRIDE;
    return count > 1;
}

void sm_tiling_cut(sm_tiling *t, int64_t block_limit)
{
    sm_loop_axis *columns = &t->axes[SM_COLUMNS], *rows = &t->axes[SM_ROWS];
    if (t->flat) {
        cut_axis(columns, columns->length);
        cut_axis(rows, block_limit / columns->length);
        t->block = rows->tile * columns->tile;
        return;
    }
    if (t->crossed) {
        cut_axis(columns, CROSSED_COLUMNS);
        cut_axis(rows, CROSSED_ROWS);
    } else if (is_scattered(t)) {
        cut_axis(columns, SCATTERED_TILE);
        cut_axis(rows, 1);
    } else {
        /* Buffers and accumulators that span the tile should stay in cache. */
        bool accumulates = t->reduces && !columns->reduced, staged = has_staged_tile(t);
        cut_axis(columns, staged || accumulates ? BUFFERED_TILE : PLAIN_TILE);
        int64_t area = staged || (accumulates && !rows->reduced) ? BUFFERED_TILE : PLAIN_TILE;
        cut_axis(rows, sm_min(area / columns->tile, MAX_ROWS));
    }
    t->block = even_piece(columns->tile, block_limit);
}
