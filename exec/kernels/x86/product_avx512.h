/* The AVX-512 register tile, which a test shares: 24 sums, 4 vectors of a panel and a factor. */
#ifndef SM_EXEC_KERNELS_X86_PRODUCT_AVX512_H
#define SM_EXEC_KERNELS_X86_PRODUCT_AVX512_H

enum { VECTOR_BYTES = 64, TILE_ROWS = 6, TILE_VECTORS = 4 };

#endif
