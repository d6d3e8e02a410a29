/* Skipping the elements of a line that cannot be among its best. */
#include "exec/kernels/structured/sieve.h"

#include "exec/kernels/structured/order.h"
#include "exec/kernels/structured/views.h"

typedef float floats __attribute__((vector_size(16)));
typedef int32_t masks __attribute__((vector_size(16)));
typedef int64_t mask_halves __attribute__((vector_size(16)));

enum { LANES = 4, GROUP = 8 * LANES };

void sm_sieve_open(sm_sieve *sieve, sm_isa isa, const sm_view *x, int d, int64_t line, bool largest)
{
    sieve->isa = isa;
    sieve->type = x->type;
    sieve->largest = largest;
    sieve->line = sm_line_start(x, d, line);
    sieve->stride = x->stride[d];
    sieve->length = sm_span_length(x->box.span[d]);
    sieve->next = 0;
    sieve->loaded = (sm_span){0, 0};
}

static const char *element_at(const sm_sieve *sieve, int64_t position)
{
    return sieve->line + position * sieve->stride * sm_type_size(sieve->type);
}

static void load_next(sm_sieve *sieve)
{
    const char *first = element_at(sieve, sieve->next);
    if (sieve->type == SM_F32 && sieve->stride == 1) {
        sieve->loaded = (sm_span){sieve->next, sieve->length};
        sieve->values = (const float *)first;
        return;
    }
    sieve->loaded = (sm_span){sieve->next, sm_min(sieve->next + SM_SIEVE_BLOCK, sieve->length)};
    sm_view from = {sieve->type, {1, {sieve->loaded}}, (char *)first, .stride = {sieve->stride}};
    sm_view to = sm_view_dense(SM_F32, &from.box, sieve->buffer);
    sm_view_convert(sieve->isa, &to, &from);
    sieve->values = sieve->buffer;
}

static inline bool all_worse(const float *values, float bar, bool largest)
{
    masks worse = ~(masks){0};
#pragma GCC unroll 8
    for (int i = 0; i < GROUP; i += LANES) {
        floats some;
        memcpy(&some, values + i, sizeof some);
        worse &= largest ? some < bar : some > bar;
    }
    return (((mask_halves)worse)[0] & ((mask_halves)worse)[1]) == -1;
}

/* How many of the first values are worse than `bar`. */
static inline int64_t count_worse(const float *values, int64_t count, float bar, bool largest)
{
    int64_t i = 0;
    while (i + GROUP <= count && all_worse(values + i, bar, largest))
        i += GROUP;
    while (i < count && (largest ? values[i] < bar : values[i] > bar))
        i++;
    return i;
}

static uint64_t exact_rank(const sm_sieve *sieve, int64_t position, float rough)
{
    switch (sieve->type) {
    case SM_S32:
        return sm_rank_s32(*(const int32_t *)element_at(sieve, position));
    case SM_U32:
        return *(const uint32_t *)element_at(sieve, position);
    case SM_S64:
        return sm_rank_s64(*(const int64_t *)element_at(sieve, position));
    case SM_U64:
        return *(const uint64_t *)element_at(sieve, position);
    case SM_F64:
        return sm_rank_f64(*(const double *)element_at(sieve, position));
    default:
        return sm_rank_f32(rough);
    }
}

bool sm_sieve_next(sm_sieve *sieve, float bar, sm_candidate *out)
{
    while (sieve->next < sieve->length) {
        if (sieve->next == sieve->loaded.stop)
            load_next(sieve);
        const float *values = sieve->values + (sieve->next - sieve->loaded.start);
        int64_t count = sieve->loaded.stop - sieve->next;
        int64_t skipped = sieve->largest ? count_worse(values, count, bar, true)
                                         : count_worse(values, count, bar, false);
        sieve->next += skipped;
        if (skipped < count) {
            uint64_t rank = exact_rank(sieve, sieve->next, values[skipped]);
            *out = (sm_candidate){sieve->next++, values[skipped], sieve->largest ? rank : ~rank};
            return true;
        }
    }
    return false;
}
