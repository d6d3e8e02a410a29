/* Holds tensors of 4-bit types as tensors of bytes, with two neighbours along the last dimension in
 * each. The passes that follow need know nothing of this: they place, price and store the bytes. */
#ifndef SM_PARTITION_PREPARE_QUANTISED_PACKING_H
#define SM_PARTITION_PREPARE_QUANTISED_PACKING_H

#include "ir/graph.h"

/* Whether a tensor has a 4-bit type and a last dimension of even size. */
bool sm_can_pack(const sm_shape *shape);

/* Packs the inputs, the outputs and the state of loops of a simplified graph, unless an annotation
 * would cut a byte in two. A packed port gets its `unpacked` shape. Ops that move whole bytes then
 * work on those, and a REPACK unpacks them for any other op. */
void sm_pack_narrow_tensors(sm_graph *graph);

#endif
