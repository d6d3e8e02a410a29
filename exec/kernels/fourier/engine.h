/* Discrete Fourier transforms of any length in O(n log n), one in each lane of a vector.
 *
 * A point is a vector of real parts and then one of imaginary parts, so that no butterfly has to
 * shuffle. Lines are transposed into points when they are loaded, and back when they are stored. */
#ifndef SM_EXEC_KERNELS_FOURIER_ENGINE_H
#define SM_EXEC_KERNELS_FOURIER_ENGINE_H

#include <stdint.h>

#include "base/arena.h"
#include "base/type.h"
#include "exec/runtime/cpu.h"

enum { SM_FOURIER_LANES = 16, SM_LARGEST_RADIX = 31 };

typedef struct {
    double re, im;
} sm_complex;

/* A stage splits each of `stride` interleaved transforms into `radix` of `count` points. */
typedef struct {
    int64_t radix, count, stride;
} sm_fourier_stage;

/* The tables hold complex numbers in the precision of the transform. */
typedef struct {
    int64_t length;
    int64_t size;       /* of the Stockham transform: the length, or else Bluestein's padded one */
    const void *roots;  /* exp(-2 pi i k / size) */
    const void *chirp;  /* exp(-pi i k^2 / length), or NULL if it is not needed */
    const void *filter; /* the transform of the conjugate chirp, over size */
    const sm_fourier_stage *stages;
    int stage_count;
} sm_fourier;

const sm_fourier *sm_fourier_plan(sm_arena *arena, int64_t length, bool precise);

/* A table of the first `count` roots of unity of order n, as c128 if `precise` and else as c64. */
const void *sm_fourier_roots(sm_arena *arena, int64_t count, int64_t n, bool precise);

/* exp(-2 pi i k / n), exact at the quarter turns. */
sm_complex sm_root_of_unity(int64_t k, int64_t n);

/* A line in memory for each lane. Lanes that are left over repeat the last line. */
typedef struct {
    char *start[SM_FOURIER_LANES];
    int64_t count, step; /* of its elements; the step is in bytes */
    bool is_real;
    sm_complex factor; /* for the real and for the imaginary part, on the way in or out */
} sm_fourier_lines;

/* The routines of a transform for one real type and vector width. Points are aligned as vectors
 * are. */
typedef struct {
    int lanes, point_bytes;
    void (*load)(void *points, const sm_fourier_lines *lines);
    void (*store)(const sm_fourier_lines *lines, const void *points);

    /* Completes the spectrum of a real signal, of which the first `given` points are there. */
    void (*mirror)(void *points, int64_t given, int64_t length);

    /* A real signal of even length is transformed as a complex one of half that length. This turns
     * the transform of that into points 0 to `half` of the signal's spectrum, doubled. With
     * `to_signal` it goes the other way, between the conjugates. `roots` are those of the full
     * length. */
    void (*untangle)(void *points, const void *roots, int64_t half, bool to_signal);

    /* Takes the points at the start of `work`, which has room for twice the plan's size, and gives
     * the place in it of the forward transform. */
    void *(*transform)(const sm_fourier *plan, void *work);

    /* Multiplies up to `lanes` points by as many others, and transposes the products: lane i of
     * point j goes to lane j of point i. The last point stands in for those that are missing. */
    void (*twist)(void *to, const void *points, const void *factors, int64_t count);

    /* Loads, transforms and stores in one, with two passes fewer over the points. Returns false and
     * does nothing unless the lines are complex, whole and side by side, and 4 divides the
     * length. */
    bool (*transform_lines)(const sm_fourier *plan, const sm_fourier_lines *from,
                            const sm_fourier_lines *to, void *work);
} sm_fourier_engine;

/* Each array has an engine for f32 and one for f64. NEON uses the portable ones. */
extern const sm_fourier_engine sm_fourier_portable[2], sm_fourier_avx2[2], sm_fourier_avx512[2];

#endif
