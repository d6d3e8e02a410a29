/* The order in which an FFT of a split tensor takes its dimensions. Each stage transforms those
 * that are whole, and between stages an axis moves from a dimension that is still to do to another.
 * That gives the usual slab and pencil methods, with a result that is left transposed. */
#ifndef SM_PARTITION_RULES_FFT_STAGES_H
#define SM_PARTITION_RULES_FFT_STAGES_H

#include "ir/graph.h"
#include "sharding/placement.h"

/* The dimension that entry i of an FFT's lengths is for. */
static inline int sm_fft_dimension(const sm_node *fft, int i)
{
    const sm_ints dims = sm_attr_list(fft, SM_ATTR_DIMENSIONS);
    const int count = sm_attr_list(fft, SM_ATTR_FFT_LENGTHS).count;
    return dims.count ? (int)dims.at[i] : fft->operands[0]->shape.rank - count + i;
}

/* Whether the kernel takes the last two transformed dimensions plane by plane. It does not if a few
 * large planes would leave threads idle. `bytes` are those of the whole spectrum's tile. */
static inline bool sm_fft_goes_by_planes(double planes, double bytes)
{
    return planes >= 8 || bytes <= 256 << 10;
}

typedef struct {
    const sm_placement *operand, *result;
    uint32_t dims; /* bit d: the stage transforms dimension d */
    /* Its one dimension stays split, since no other has room for the axis. */
    bool is_long_line;
} sm_fft_stage;

typedef struct {
    sm_fft_stage at[3];
    int count;
} sm_fft_stages;

/* The stages of an FFT whose operand has an exact placement. With `backwards`, they are those of
 * its inverse, from a placement of the result. They end in `wanted`, which may be NULL, if that
 * takes no further move. */
sm_fft_stages sm_fft_stages_of(sm_devices *devices, const sm_node *fft,
                               const sm_placement *placement, const sm_placement *wanted,
                               bool backwards);

#endif
