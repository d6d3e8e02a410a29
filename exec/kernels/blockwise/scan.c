/* The inner loops here have fixed lengths, so that the compiler turns them into vector code. */
#include "exec/kernels/blockwise/scan.h"

#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/loop.h"

enum { CHUNK = 256, LANES = 8, WORD_LANES = 32 };

static sm_range range_of_chunk(double *x, int64_t count)
{
    double low[LANES], high[LANES], nan[LANES] = {0};
    for (; count % LANES; count++)
        x[count] = x[0];
    for (int lane = 0; lane < LANES; lane++)
        low[lane] = high[lane] = x[0];
    for (const double *at = x; at < x + count; at += LANES)
        for (int lane = 0; lane < LANES; lane++) {
            low[lane] = at[lane] < low[lane] ? at[lane] : low[lane];
            high[lane] = at[lane] > high[lane] ? at[lane] : high[lane];
            nan[lane] = isnan(at[lane]) ? at[lane] : nan[lane];
        }
    sm_range range = {x[0], x[0]};
    for (int lane = 0; lane < LANES; lane++)
        range = sm_range_union(range, (sm_range){low[lane] + nan[lane], high[lane]});
    return range;
}

sm_range sm_range_of_line(sm_isa isa, sm_type type, const char *data, int64_t stride, int64_t count)
{
    const int64_t size = sm_type_size(type);
    if (sm_type_kind(type) == SM_KIND_COMPLEX)
        return sm_range_of_type(type);
    if (type == SM_PRED && stride == 1)
        return memchr(data, !*data, (size_t)count) ? (sm_range){0, 1} : (sm_range){*data, *data};
    sm_range range = {0, 0};
    count = stride ? count : 1;
    for (int64_t done = 0; done < count; done += CHUNK) {
        const int64_t length = sm_min(CHUNK, count - done);
        const char *from = data + done * stride * size;
        double packed[CHUNK], wide[CHUNK];
        for (int64_t i = 0; stride != 1 && i < length; i++)
            memcpy((char *)packed + i * size, from + i * stride * size, (size_t)size);
        sm_convert_elements(isa, SM_F64, wide, type, stride == 1 ? (const void *)from : packed,
                            length);
        const sm_range chunk = range_of_chunk(wide, length);
        range = done ? sm_range_union(range, chunk) : chunk;
    }
    return sm_range_rounded(range, type);
}

/* Magnitudes order as their top 16 bits do, less the sign. This takes the largest of each 16-bit
 * word of the elements, of which only the last of each element is then used. */
static void raise_words(int16_t *restrict largest, const char *data, int64_t words)
{
    int64_t done = 0;
    int16_t x[WORD_LANES];
    for (; done + WORD_LANES <= words; done += WORD_LANES) {
        memcpy(x, data + 2 * done, sizeof x);
        for (int lane = 0; lane < WORD_LANES; lane++) {
            const int16_t word = (int16_t)(x[lane] & INT16_MAX);
            largest[lane] = (int16_t)(word > largest[lane] ? word : largest[lane]);
        }
    }
    memcpy(x, data + 2 * done, (size_t)(2 * (words - done)));
    for (int lane = 0; lane < words - done; lane++)
        largest[lane] = (int16_t)sm_max(largest[lane], x[lane] & INT16_MAX);
}

static double bound_of_words(sm_type type, const int16_t *largest)
{
    const int words = sm_type_size(type) / 2;
    uint16_t element[4] = {UINT16_MAX, UINT16_MAX, UINT16_MAX, UINT16_MAX}, top = 0;
    for (int lane = words - 1; lane < WORD_LANES; lane += words)
        top = (uint16_t)sm_max(top, largest[lane]);
    element[words - 1] = top;
    return sm_scalar_real(type, element);
}

double sm_range_magnitude(const sm_view *view)
{
    const int64_t size = sm_type_size(view->type);
    sm_box lines = view->box;
    int64_t length = 1, index[SM_MAX_RANK];
    for (int d = 0; d < lines.rank; d++)
        if (view->stride[d] == length && sm_span_length(lines.span[d]) > 1) {
            length *= sm_span_length(lines.span[d]);
            lines.span[d].stop = lines.span[d].start + 1;
            d = -1;
        }
    int16_t largest[WORD_LANES] = {0};
    sm_range range = {0, 0};
    for (bool more = sm_box_first(&lines, index); more; more = sm_box_next(&lines, index)) {
        const char *line = view->data + sm_view_offset(view, index);
        if (size > 1)
            raise_words(largest, line, length * size / 2);
        else
            for (int64_t i = 0; i < length; i++) {
                const double x = sm_scalar_real(view->type, line + i);
                range = sm_range_union(range, (sm_range){0, fabs(x)});
            }
    }
    const double bound = size > 1 ? bound_of_words(view->type, largest) : range.high;
    return isnan(bound) ? INFINITY : bound;
}
