/* Chooses the stages of an FFT, and the dimension that each axis moves to. */
#include "partition/rules/fft_stages.h"

#include <math.h>

/* An axis moves only to a dimension where the largest tile grows by less than this factor. */
static const double worst_imbalance = 2;

/* What makes a dimension a worse place for an axis, in the units of imbalance. */
static const double second_move_penalty = 0.5, unwanted_penalty = 0.25,
                    distance_penalty = 1.0 / 1024;

typedef struct {
    sm_devices *devices;
    const sm_shape *result;
    const sm_placement *start, *wanted;
    sm_placement tiles;
    uint32_t left; /* the dimensions that are still to do */
    /* Whether the last dimension must be the first to be transformed, or the last. */
    bool from_real, to_real;
    bool inverse;
    int count; /* of the transformed dimensions, which are the last */
} stager;

static uint32_t ready_dims(const stager *s)
{
    const uint32_t last = 1U << (s->tiles.rank - 1);
    uint32_t ready = 0;
    for (int d = 0; d < s->tiles.rank; d++)
        ready |= (uint32_t)sm_split_is_whole(s->tiles.dim[d]) << d & s->left;
    if (s->from_real && (s->left & ~ready & last))
        return 0;
    return s->to_real && ready != s->left ? ready & ~last : ready;
}

/* A transform moves an axis round its dimensions in one direction and an inverse in the other, so
 * that the axis ends where it began. Batch dimensions come last. */
static int distance_of(const stager *s, int from, int to)
{
    if (to < s->tiles.rank - s->count)
        return s->count + from - to;
    return (s->count + (s->inverse ? from - to : to - from)) % s->count;
}

/* Moves the axis of dimension `from` to the best other dimension, and gives whether one had
 * room. */
static bool move_axis(stager *s, int from)
{
    const sm_axis *axis = s->tiles.dim[from]->axis;
    const double share = (double)s->tiles.dim[from]->longest / (double)s->tiles.dim[from]->extent;
    double best_score = INFINITY;
    int best = -1;
    for (int d = 0; d < s->tiles.rank; d++) {
        const sm_split *split = s->tiles.dim[d];
        const bool is_left = s->left >> d & 1;
        const double imbalance =
            (double)sm_ceil_div(split->longest, axis->size) / (double)split->longest / share;
        const bool is_wanted =
            s->wanted && !is_left && sm_axis_refines(s->devices, s->wanted->dim[d]->axis, axis);
        const double score = imbalance + (is_left && !split->axis ? second_move_penalty : 0) +
                             (is_wanted ? 0 : unwanted_penalty) +
                             distance_penalty * distance_of(s, from, d);
        if (d != from && split->longest > 1 && imbalance < worst_imbalance && score < best_score) {
            best_score = score;
            best = d;
        }
    }
    if (best < 0)
        return false;
    /* A part of the axis that cut the dimension at first leads, so that it need not move back. */
    const sm_axis *former = s->start->dim[best]->axis;
    const sm_axis *rest = former ? sm_axis_free_part(s->devices, axis, former) : NULL;
    if (rest && rest->size * former->size == axis->size &&
        sm_axis_refines(s->devices, axis, former))
        axis = sm_axis_product(s->devices, former, rest);
    s->tiles.dim[best] = sm_split_subdivide(s->devices, s->tiles.dim[best], axis);
    s->tiles.dim[from] = sm_split_even(s->devices, NULL, s->tiles.dim[from]->extent);
    return true;
}

sm_fft_stages sm_fft_stages_of(sm_devices *devices, const sm_node *fft,
                               const sm_placement *placement, const sm_placement *wanted,
                               bool backwards)
{
    const int64_t type = sm_attr_int(fft, SM_ATTR_FFT_TYPE);
    const int rank = placement->rank, count = sm_attr_list(fft, SM_ATTR_FFT_LENGTHS).count;
    const bool inverse = (type == SM_IFFT || type == SM_IRFFT) != backwards;
    const bool real = type == SM_RFFT || type == SM_IRFFT;
    stager s = {.devices = devices,
                .result = &(backwards ? fft->operands : fft->results)[0]->shape,
                .start = placement,
                .wanted = wanted,
                .tiles = *placement,
                .left = ((1U << count) - 1) << (rank - count),
                .from_real = real && !inverse,
                .to_real = real && inverse,
                .inverse = inverse,
                .count = count};
    sm_fft_stages stages = {0};
    while (s.left) {
        /* An inverse undoes the moves of the transform, in the opposite order. */
        const int next = inverse ? __builtin_ctz(s.left) : 31 - __builtin_clz(s.left);
        sm_fft_stage *stage = &stages.at[stages.count++];
        stage->is_long_line = !ready_dims(&s) && !move_axis(&s, next);
        stage->dims = stage->is_long_line ? 1U << next : ready_dims(&s);
        stage->operand = sm_placement_intern(devices, &s.tiles);
        if (real && stage->dims >> (rank - 1))
            s.tiles.dim[rank - 1] =
                sm_split_even(devices, s.tiles.dim[rank - 1]->axis, s.result->dim[rank - 1]);
        stage->result = sm_placement_intern(devices, &s.tiles);
        s.left &= ~stage->dims;
    }
    return stages;
}
