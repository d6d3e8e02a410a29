/* The engines for one vector width. Takes ENGINES, the name of their array, and the lanes of a
 * vector as F32_LANES and F64_LANES. */
#include <string.h>

#include "base/arith.h"
#include "exec/kernels/fourier/engine.h"
#include "exec/kernels/inline.h"

/* A stage splits each of `stride` interleaved transforms into `radix` of `count` points. */
typedef struct {
    const sm_complex *roots;
    int64_t radix, count, stride;
} stage;

#define VECTOR NAME(vector)
#define POINT NAME(point)

#define NAME(name) name##_f32
#define REAL float
#define LANES F32_LANES
#include "exec/kernels/fourier/engine.inc"

#define NAME(name) name##_f64
#define REAL double
#define LANES F64_LANES
#include "exec/kernels/fourier/engine.inc" // NOLINT(readability-duplicate-include)

const sm_fourier_engine ENGINES[2] = {
    {F32_LANES, sizeof(point_f32), load_f32, store_f32, mirror_f32, transform_f32, twist_f32},
    {F64_LANES, sizeof(point_f64), load_f64, store_f64, mirror_f64, transform_f64, twist_f64}};
