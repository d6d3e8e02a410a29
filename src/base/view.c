/* Views of tensors, and copies between them. */
#include "base/view.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/nibbles.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

sm_view sm_view_dense(sm_type type, const sm_box *box, void *data)
{
    sm_view view = {.type = type, .box = *box, .data = data};
    int64_t stride = 1;
    for (int d = box->rank - 1; d >= 0; d--) {
        view.stride[d] = stride;
        stride *= sm_max(sm_span_length(box->span[d]), 1);
    }
    return view;
}

int64_t sm_view_run(const sm_view *view)
{
    int64_t run = 1;
    for (int d = view->box.rank - 1; d >= 0; d--) {
        int64_t length = sm_span_length(view->box.span[d]);
        if (length != 1 && view->stride[d] != run)
            break;
        run *= length;
    }
    return run;
}

bool sm_view_is_dense(const sm_view *view)
{
    return sm_view_run(view) >= sm_box_elements(&view->box);
}

int64_t sm_view_offset(const sm_view *view, const int64_t *index)
{
    int64_t offset = 0;
    for (int d = 0; d < view->box.rank; d++)
        offset += (index[d] - view->box.span[d].start) * view->stride[d];
    return offset * sm_type_size(view->type);
}

sm_view sm_view_crop(const sm_view *view, const sm_box *box)
{
    assert(sm_box_contains(&view->box, box));
    sm_view part = *view;
    part.box = *box;
    int64_t start[SM_MAX_RANK] = {0};
    if (!view->data || !sm_box_first(box, start))
        return part;
    int64_t offset = sm_view_offset(view, start) + view->starts_high;
    part.data += view->packed ? sm_floor_div(offset, 2) : offset;
    part.starts_high = view->packed && offset & 1;
    return part;
}

/* One dimension of a copy. Strides are in bytes. */
typedef struct {
    int64_t length, to, from;
} axis;

/* Fills `axes` with the dimensions of a copy, from the target's smallest stride up, and returns
 * their number, which is at least 2. Neighbours are merged where both views allow it. */
static int find_axes(const sm_view *to, const sm_view *from, int64_t size, axis *axes)
{
    int count = 0;
    for (int d = to->box.rank - 1; d >= 0; d--) {
        axis next = {sm_span_length(to->box.span[d]), to->stride[d] * size, from->stride[d] * size};
        assert(next.length == sm_span_length(from->box.span[d]));
        if (next.length == 1)
            continue;
        int at = count++;
        for (; at > 0 && llabs(axes[at - 1].to) > llabs(next.to); at--)
            axes[at] = axes[at - 1];
        axes[at] = next;
    }
    int kept = count > 0;
    for (int i = 1; i < count; i++) {
        axis *last = &axes[kept - 1];
        if (axes[i].to == last->to * last->length && axes[i].from == last->from * last->length)
            last->length *= axes[i].length;
        else
            axes[kept++] = axes[i];
    }
    while (kept < 2)
        axes[kept++] = (axis){1, size, size};
    return kept;
}

typedef uint8_t vector8 __attribute__((vector_size(16)));
typedef uint16_t vector16 __attribute__((vector_size(16)));
typedef uint32_t vector32 __attribute__((vector_size(16)));
typedef uint64_t vector64 __attribute__((vector_size(16)));

/* Interleaves the elements of two vectors: out[0] gets their low halves, out[1] their high ones. */
ALWAYS_INLINE void interleave(vector8 *out, vector8 a, vector8 b, int size)
{
    if (size == 1) {
        out[0] =
            __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        out[1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30,
                                         15, 31);
    } else if (size == 2) {
        vector16 x = (vector16)a, y = (vector16)b;
        out[0] = (vector8)__builtin_shufflevector(x, y, 0, 8, 1, 9, 2, 10, 3, 11);
        out[1] = (vector8)__builtin_shufflevector(x, y, 4, 12, 5, 13, 6, 14, 7, 15);
    } else if (size == 4) {
        vector32 x = (vector32)a, y = (vector32)b;
        out[0] = (vector8)__builtin_shufflevector(x, y, 0, 4, 1, 5);
        out[1] = (vector8)__builtin_shufflevector(x, y, 2, 6, 3, 7);
    } else {
        vector64 x = (vector64)a, y = (vector64)b;
        out[0] = (vector8)__builtin_shufflevector(x, y, 0, 2);
        out[1] = (vector8)__builtin_shufflevector(x, y, 1, 3);
    }
}

/* Transposes a square of n = 16 / size vectors in registers, by log2(n) perfect shuffles. */
ALWAYS_INLINE void transpose_square(char *to, int64_t to_stride, const char *from,
                                    int64_t from_stride, int size)
{
    const int n = 16 / size;
    vector8 rows[16], mixed[16];
#pragma GCC unroll 16
    for (int i = 0; i < n; i++)
        memcpy(&rows[i], from + i * from_stride, sizeof *rows);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz((unsigned)n); round++) {
#pragma GCC unroll 8
        for (int i = 0; i < n; i += 2)
            interleave(&mixed[i], rows[i / 2], rows[i / 2 + n / 2], size);
#pragma GCC unroll 16
        for (int i = 0; i < n; i++)
            rows[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; i++)
        memcpy(to + i * to_stride, &rows[i], sizeof *rows);
}

ALWAYS_INLINE void copy_elements(char *to, const char *from, axis inner, axis outer, int size)
{
    for (int64_t j = 0; j < outer.length; j++)
#pragma GCC unroll 4
        for (int64_t i = 0; i < inner.length; i++)
            memcpy(to + j * outer.to + i * inner.to, from + j * outer.from + i * inner.from,
                   (size_t)size);
}

/* Copies short rows column by column, taking as many rows at a time as stay in cache. */
ALWAYS_INLINE void copy_short_rows(char *to, const char *from, axis inner, axis outer, int size)
{
    const int64_t rows = 128;
    for (int64_t j = 0; j < outer.length; j += rows)
        copy_elements(to + j * outer.to, from + j * outer.from,
                      (axis){sm_min(rows, outer.length - j), outer.to, outer.from}, inner, size);
}

/* Transposes one block. The target's smallest stride is along `inner`, and the source's along
 * `outer`. */
ALWAYS_INLINE void transpose_block(char *to, const char *from, axis inner, axis outer, int size)
{
    const int n = 16 / size;
    int64_t width = 0, height = 0;
    if (inner.to == size && outer.from == size) {
        width = inner.length / n * n;
        height = outer.length / n * n;
    }
    for (int64_t j = 0; j < height; j += n)
        for (int64_t i = 0; i < width; i += n)
            transpose_square(to + j * outer.to + i * size, outer.to,
                             from + j * size + i * inner.from, inner.from, size);
    if (width < inner.length)
        copy_elements(to + width * inner.to, from + width * inner.from,
                      (axis){inner.length - width, inner.to, inner.from}, outer, size);
    if (height < outer.length && width > 0)
        copy_elements(to + height * outer.to, from + height * outer.from,
                      (axis){width, inner.to, inner.from},
                      (axis){outer.length - height, outer.to, outer.from}, size);
}

/* Transposes in blocks of one cache line each way. Each is finished before the next is touched, so
 * strides that map every row to one cache set do no harm. Larger panels keep the pages in the
 * TLB. */
ALWAYS_INLINE void transpose_plane(char *to, const char *from, axis inner, axis outer, int size)
{
    const int64_t line = 64 / size, panel = 256;
    for (int64_t start = 0; start < inner.length; start += panel)
        for (int64_t j = 0; j < outer.length; j += line)
            for (int64_t i = start; i < sm_min(start + panel, inner.length); i += line)
                transpose_block(to + j * outer.to + i * inner.to,
                                from + j * outer.from + i * inner.from,
                                (axis){sm_min(line, inner.length - i), inner.to, inner.from},
                                (axis){sm_min(line, outer.length - j), outer.to, outer.from}, size);
}

ALWAYS_INLINE void fill_row(char *to, const char *element, int64_t bytes, int size)
{
    char pattern[32];
#pragma GCC unroll 32
    for (int at = 0; at < 32; at += size)
        memcpy(pattern + at, element, (size_t)size);
    int64_t done = 0;
    for (; done + 32 <= bytes; done += 32)
        memcpy(to + done, pattern, 32);
    for (; done < bytes; done += size)
        memcpy(to + done, pattern, (size_t)size);
}

/* Whether the source is better read along `outer` than along `inner`. */
static bool is_crossed(axis inner, axis outer)
{
    return outer.length > 1 && outer.from != 0 && llabs(outer.from) < llabs(inner.from);
}

ALWAYS_INLINE void copy_plane_of(char *to, const char *from, axis inner, axis outer, int size)
{
    int64_t row_bytes = inner.length * size;
    if (inner.to == size && inner.from == size && row_bytes >= 16)
        for (int64_t j = 0; j < outer.length; j++)
            memcpy(to + j * outer.to, from + j * outer.from, (size_t)row_bytes);
    else if (inner.to == size && inner.from == 0)
        for (int64_t j = 0; j < outer.length; j++)
            fill_row(to + j * outer.to, from + j * outer.from, row_bytes, size);
    else if (inner.length <= 4 && outer.length > 16)
        copy_short_rows(to, from, inner, outer, size);
    else if (is_crossed(inner, outer))
        transpose_plane(to, from, inner, outer, size);
    else
        copy_elements(to, from, inner, outer, size);
}

/* Dispatches on the element size, so that each case is compiled with a constant size. */
static void copy_plane(char *to, const char *from, axis inner, axis outer, int size)
{
    switch (size) {
    case 1:
        copy_plane_of(to, from, inner, outer, 1);
        break;
    case 2:
        copy_plane_of(to, from, inner, outer, 2);
        break;
    case 4:
        copy_plane_of(to, from, inner, outer, 4);
        break;
    case 8:
        copy_plane_of(to, from, inner, outer, 8);
        break;
    default:
        copy_plane_of(to, from, inner, outer, 16);
    }
}

/* Chooses axes[1], the second dimension of the planes that are copied: the one with the source's
 * smallest stride, unless that is axes[0]. If the plane would have only a few elements, the longest
 * dimension is chosen instead. */
static void pair_finest(axis *axes, int count)
{
    int finest = 0;
    for (int i = 1; i < count; i++)
        if (is_crossed(axes[finest], axes[i]))
            finest = i;
    if (axes[0].length * axes[finest ? finest : 1].length < 16)
        for (int i = finest = 1; i < count; i++)
            finest = axes[i].length > axes[finest].length ? i : finest;
    for (int i = finest; i > 1; i--) {
        axis moved = axes[i];
        axes[i] = axes[i - 1];
        axes[i - 1] = moved;
    }
}

void sm_view_copy(const sm_view *to, const sm_view *from)
{
    int size = sm_type_size(to->type);
    assert(size == sm_type_size(from->type) && to->box.rank == from->box.rank);
    if (sm_box_elements(&to->box) == 0)
        return;
    axis axes[SM_MAX_RANK];
    int count = find_axes(to, from, size, axes);
    pair_finest(axes, count);

    int64_t index[SM_MAX_RANK] = {0}, to_offset = 0, from_offset = 0;
    for (;;) {
        if (!to->packed && !from->packed)
            copy_plane(to->data + to_offset, from->data + from_offset, axes[0], axes[1], size);
        else
            for (int64_t i = 0; i < axes[1].length; i++)
                sm_copy_nibbles(
                    (sm_nibble_line){to, to_offset + i * axes[1].to, axes[0].to},
                    (sm_nibble_line){from, from_offset + i * axes[1].from, axes[0].from},
                    axes[0].length);
        int d = 2;
        for (; d < count && index[d] + 1 == axes[d].length; d++) {
            to_offset -= index[d] * axes[d].to;
            from_offset -= index[d] * axes[d].from;
            index[d] = 0;
        }
        if (d == count)
            return;
        index[d]++;
        to_offset += axes[d].to;
        from_offset += axes[d].from;
    }
}

sm_view sm_view_unpacked(sm_arena *arena, const sm_view *view)
{
    if (!view->packed)
        return *view;
    sm_view copy =
        sm_view_dense(view->type, &view->box, SM_NEW(arena, char, sm_box_elements(&view->box)));
    sm_view_copy(&copy, view);
    return copy;
}

void sm_view_fill(const sm_view *to, const void *element)
{
    char value[SM_MAX_ELEMENT_SIZE];
    memcpy(value, element, (size_t)sm_type_size(to->type));
    sm_view_copy(to, &(sm_view){.type = to->type, .box = to->box, .data = value});
}
