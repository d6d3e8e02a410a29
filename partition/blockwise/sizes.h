/* How large a BLOCKWISE node's blocks are, and what its work costs. */
#ifndef SM_PARTITION_BLOCKWISE_SIZES_H
#define SM_PARTITION_BLOCKWISE_SIZES_H

#include "partition/blockwise/draft.h"

/* Sets the op's height, products and visible share, once the draft has all its results. */
void sm_size_blocks(const sm_block_draft *draft);

/* Whether it is better that a later node makes the draft's scores again, than that none of them are
 * kept in blocks. */
bool sm_repeating_pays(const sm_block_draft *draft);

#endif
