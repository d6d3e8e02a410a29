/* The engines for one vector width. Takes ENGINES, the name of their array, and the lanes of a
 * vector as F32_LANES and F64_LANES. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "exec/kernels/fourier/engine.h"
#include "exec/kernels/inline.h"

/* Lanes for __builtin_shufflevector. ZIP interleaves within each four lanes, UNZIP undoes that, and
 * SWAP trades blocks of `width` lanes between two vectors. None of these crosses more of a register
 * than it must. */
#define ZIP_LANE(i, high) ((i) / 4 * 4 + (i) % 4 / 2 + 2 * (high) + (i) % 2 * LANES)
#define UNZIP_LANE(i, odd) ((i) / 4 * 4 + (i) % 2 * 2 + (odd) + (i) % 4 / 2 * LANES)
#define SWAP_LANE(i, width, high) \
    ((i) & (width) ? LANES + (i) - !(high) * (width) : (i) + (high) * (width))
#define LANES_2(f, ...) f(0, __VA_ARGS__), f(1, __VA_ARGS__)
#define LANES_4(f, ...) LANES_2(f, __VA_ARGS__), f(2, __VA_ARGS__), f(3, __VA_ARGS__)
#define LANES_8(f, ...)                                                               \
    LANES_4(f, __VA_ARGS__), f(4, __VA_ARGS__), f(5, __VA_ARGS__), f(6, __VA_ARGS__), \
        f(7, __VA_ARGS__)
#define LANES_16(f, ...)                                                                \
    LANES_8(f, __VA_ARGS__), f(8, __VA_ARGS__), f(9, __VA_ARGS__), f(10, __VA_ARGS__),  \
        f(11, __VA_ARGS__), f(12, __VA_ARGS__), f(13, __VA_ARGS__), f(14, __VA_ARGS__), \
        f(15, __VA_ARGS__)
#define LANES_OF(count) LANES_##count
#define EACH_LANE(count, ...) LANES_OF(count)(__VA_ARGS__)
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, EACH_LANE(LANES, __VA_ARGS__))

#define VECTOR NAME(vector)
#define POINT NAME(point)
#define ROOT NAME(root)
#define STAGE NAME(stage)
#define ENDPOINT NAME(endpoint)

#define NAME(name) name##_f32
#define REAL float
#define LANES F32_LANES
#include "exec/kernels/fourier/engine.inc"

#define NAME(name) name##_f64
#define REAL double
#define LANES F64_LANES
#include "exec/kernels/fourier/engine.inc" // NOLINT(readability-duplicate-include)

const sm_fourier_engine ENGINES[2] = {
    {F32_LANES, sizeof(point_f32), load_f32, store_f32, mirror_f32, untangle_f32, transform_f32,
     twist_f32, transform_lines_f32},
    {F64_LANES, sizeof(point_f64), load_f64, store_f64, mirror_f64, untangle_f64, transform_f64,
     twist_f64, transform_lines_f64}};
