/* Quantised products with few rows of activations. They read the codes once, where they lie, and
 * make the weights in registers or in the first cache. */
#ifndef SM_EXEC_KERNELS_PRODUCT_QUANTISED_THIN_H
#define SM_EXEC_KERNELS_PRODUCT_QUANTISED_THIN_H

#include "exec/kernels/product/quantised/decoder.h"

typedef struct sm_thin_product sm_thin_product;

/* Gives NULL if there are too many rows. */
const sm_thin_product *sm_thin_product_create(sm_arena *arena, const sm_decoder *decoder,
                                              const sm_cpu *cpu);

int64_t sm_thin_product_scratch_bytes(const sm_thin_product *product);
void sm_thin_product_run(const sm_thin_product *product, const sm_call *call, void *scratch);

#endif
