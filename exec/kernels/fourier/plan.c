/* The tables of a transform: Stockham's for lengths with small factors, and Bluestein's for the
 * rest. */
#include <math.h>

#include "exec/kernels/fourier/engine.h"

sm_complex sm_root_of_unity(int64_t k, int64_t n)
{
    double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    sm_complex root = {cos(angle), -sin(angle)};
    for (int64_t quarters = 4 * k / n; quarters > 0; quarters--)
        root = (sm_complex){root.im, -root.re};
    return root;
}

/* The radix of the next stage, or 0 if `n` has none that is small. Powers of two come first, except
 * for a single two, which comes last. */
static int next_radix(int64_t n)
{
    if (n % 8 == 0 && (n % 16 != 0 || n % 32 == 0))
        return 8;
    if (n % 4 == 0)
        return 4;
    for (int radix = 3; radix <= SM_LARGEST_RADIX; radix += 2)
        if (n % radix == 0)
            return radix;
    return n == 2 ? 2 : 0;
}

/* Transforms a table in place, by a plan that has no chirp yet. */
static void transform_table(sm_arena *arena, const sm_fourier *plan, sm_complex *table)
{
    const sm_fourier_engine *engine = &sm_fourier_portable[1];
    sm_fourier_lines line = {.count = plan->size, .step = sizeof *table, .factor = {1, 1}};
    for (int lane = 0; lane < engine->lanes; lane++)
        line.start[lane] = (char *)table;
    void *work = sm_alloc(arena, 2 * (size_t)plan->size, (size_t)engine->point_bytes);
    engine->load(work, &line);
    engine->store(&line, engine->transform(plan, work));
}

static void set_entry(void *table, int64_t k, sm_complex z, bool precise)
{
    if (precise) {
        ((sm_complex *)table)[k] = z;
    } else {
        ((float *)table)[2 * k] = (float)z.re;
        ((float *)table)[2 * k + 1] = (float)z.im;
    }
}

static void *new_table(sm_arena *arena, int64_t count, bool precise)
{
    return sm_alloc(arena, (size_t)count, precise ? sizeof(sm_complex) : 2 * sizeof(float));
}

const void *sm_fourier_roots(sm_arena *arena, int64_t count, int64_t n, bool precise)
{
    void *roots = new_table(arena, count, precise);
    for (int64_t k = 0; k < count; k++)
        set_entry(roots, k, sm_root_of_unity(k, n), precise);
    return roots;
}

/* The filter is transformed in f64, whatever the plan's precision. */
static void plan_chirp(sm_arena *arena, sm_fourier *plan, bool precise)
{
    const int64_t n = plan->length;
    const double size = (double)plan->size;
    sm_arena *temporary = sm_arena_child(arena);
    void *chirp = new_table(arena, n, precise), *filter = new_table(arena, plan->size, precise);
    sm_complex *taps = SM_NEW(temporary, sm_complex, plan->size);
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        const sm_complex root = sm_root_of_unity(square, 2 * n);
        set_entry(chirp, k, root, precise);
        taps[k] = taps[k ? plan->size - k : 0] = (sm_complex){root.re / size, -root.im / size};
    }
    transform_table(temporary, precise ? plan : sm_fourier_plan(temporary, plan->size, true), taps);
    for (int64_t k = 0; k < plan->size; k++)
        set_entry(filter, k, taps[k], precise);
    sm_arena_destroy(temporary);
    plan->chirp = chirp;
    plan->filter = filter;
}

const sm_fourier *sm_fourier_plan(sm_arena *arena, int64_t length, bool precise)
{
    sm_fourier *plan = SM_NEW(arena, sm_fourier, 1);
    int64_t rest = length;
    for (int radix; (radix = next_radix(rest));)
        rest /= radix;
    plan->length = plan->size = length;
    if (rest > 1)
        for (plan->size = 1; plan->size < 2 * length - 1;)
            plan->size *= 2;
    SM_LIST(sm_fourier_stage) stages = {0};
    for (sm_fourier_stage s = {1, plan->size, 1}; s.count > 1; s.stride *= s.radix) {
        s.radix = next_radix(s.count);
        s.count /= s.radix;
        SM_PUSH(arena, stages, s);
    }
    plan->stages = stages.at;
    plan->stage_count = stages.count;
    plan->roots = sm_fourier_roots(arena, plan->size, plan->size, precise);
    if (rest > 1)
        plan_chirp(arena, plan, precise);
    return plan;
}
