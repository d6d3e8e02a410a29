/* Space to depth. A strided convolution of few channels uses little of a TPU's matrix unit, so each
 * block of stride x stride pixels is folded into the channels. The kernel is padded with zeros and
 * folded alike, and the stride becomes 1: 7x7x3x64 by 2 becomes 4x4x12x64. */
#ifndef SM_PARTITION_HANDOVER_SPACE_TO_DEPTH_H
#define SM_PARTITION_HANDOVER_SPACE_TO_DEPTH_H

#include "partition/handover/localiser.h"

/* If `node` is such a convolution or the gradient of its kernel, emits the folded form of `draft`,
 * which is the node on one device and has a result of that shape. Otherwise returns NULL. */
sm_value *sm_space_to_depth(sm_localiser *l, const sm_node *node, sm_local_draft *draft,
                            const sm_shape *result);

#endif
