/* Masks that cut a dimension into consecutive groups. */
#ifndef SM_PARTITION_PREPARE_MASKED_GROUPS_H
#define SM_PARTITION_PREPARE_MASKED_GROUPS_H

#include "partition/prepare/masked/product.h"

/* The mask holds where the index along `ragged` lies in the group that `group` numbers. */
typedef struct {
    int group, ragged; /* labels */
    sm_labelled sizes; /* has `group`, and lacks `ragged` */
} sm_group_mask;

/* Recognises start <= index < end, where the ends are running sums of sizes. The mask or its bounds
 * may have been folded to constants, and then a constant is emitted for the sizes. */
bool sm_find_group_mask(const sm_emitter *e, sm_labelled mask, sm_group_mask *out);

#endif
