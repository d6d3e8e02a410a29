/* The arithmetic of a depthwise convolution on one plane of f32, in which rows are adjacent.
 *
 * A strip of the input is packed with its padding, and dealt into one plane for each phase of the
 * stride. All planes have one pitch, so each tap is a single offset, and a whole strip is one loop
 * with no edges. What that loop computes between the rows is dropped. */
#ifndef SM_EXEC_KERNELS_PRODUCT_CONVOLUTION_PLANES_H
#define SM_EXEC_KERNELS_PRODUCT_CONVOLUTION_PLANES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

enum { SM_MAX_PLANE_TAPS = 81 };

/* Tap k of position q reads the dilated input at origin + q * step + k * dilation. Either `step` or
 * `base_dilation` is 1. */
typedef struct {
    int64_t positions, taps, inputs;
    int64_t origin, step, dilation, base_dilation;
    int64_t input_stride, position_stride, tap_stride; /* in elements, of the three tensors */
} sm_plane_axis;

typedef struct sm_planes sm_planes;

/* `axes` are the rows and the columns. Gives NULL if the planes would not fit a cache. */
const sm_planes *sm_planes_create(sm_arena *arena, const sm_plane_axis *axes);

int64_t sm_planes_scratch_bytes(const sm_planes *planes);

/* Must be called on the scratch before the functions below. They leave it fit for another call. */
void sm_planes_clear(const sm_planes *planes, void *scratch);

/* Sets each position of `result` to the sum of its taps. */
void sm_planes_convolve(const sm_planes *planes, float *result, const float *input,
                        const float *filter, void *scratch);

/* Adds to the total of each tap, in row-major order, its sum over the positions of `gradient`.
 * There must be no base dilation. Unless `exactly`, padding counts as zeros, so that an infinity
 * can spoil totals that it has no part in. */
void sm_planes_correlate(const sm_planes *planes, float *totals, const float *input,
                         const float *gradient, bool exactly, void *scratch);

#endif
