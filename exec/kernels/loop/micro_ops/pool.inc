/* Pools wide pixels in one pass, with the totals in registers. */

enum { POOLED_VECTORS = 4 };

ALWAYS_INLINE void pool_vectors(sm_monoid monoid, int vectors, float *to, const sm_windows *w,
                                int64_t offset)
{
    vector_f32 totals[POOLED_VECTORS];
    UNROLLED
    for (int k = 0; k < vectors; k++)
        totals[k] = repeat_f32(w->initial);
    for (int t = 0; t < w->tap_count; t++) {
        UNROLLED
        for (int k = 0; k < vectors; k++) {
            const vector_f32 x = load_vector_f32(w->taps[t] + offset + k * WORD_LANES);
            totals[k] =
                monoid == SM_SUM ? totals[k] + x : extreme_f32(totals[k], x, monoid == SM_MAX);
        }
    }
    memcpy(to, totals, (size_t)vectors * sizeof *totals);
}

/* A pixel's last vector may overlap the one before. */
ALWAYS_INLINE void pool_by(sm_monoid monoid, float *to, sm_windows w)
{
    enum { MOST = POOLED_VECTORS * WORD_LANES };
    for (int64_t i = 0; i < w.count; i++, to += w.channels) {
        int64_t c = 0;
        for (; c + MOST <= w.channels; c += MOST)
            pool_vectors(monoid, POOLED_VECTORS, to + c, &w, i * w.stride + c);
        for (; c < w.channels; c += WORD_LANES) {
            const int64_t first = sm_min(c, w.channels - WORD_LANES);
            pool_vectors(monoid, 1, to + first, &w, i * w.stride + first);
        }
    }
}

static void pool_windows(float *to, const sm_windows *windows)
{
    if (windows->monoid == SM_SUM)
        pool_by(SM_SUM, to, *windows);
    else if (windows->monoid == SM_MAX)
        pool_by(SM_MAX, to, *windows);
    else
        pool_by(SM_MIN, to, *windows);
}
