/* Moves a slice of dequantised weights in front of the ops that make them, so that a dot on one
 * layer of a stack, or on one part of a joined matrix, can absorb those ops too. */
#ifndef SM_PARTITION_PREPARE_QUANTISED_SLICES_H
#define SM_PARTITION_PREPARE_QUANTISED_SLICES_H

#include "ir/emit.h"

/* If the tensor is a view of a slice along one dimension of a computed tensor, emits the same
 * elements from slices of that tensor's sources. Otherwise gives NULL. */
sm_value *sm_slice_sources(sm_arena *arena, const sm_emitter *e, sm_value *tensor);

#endif
