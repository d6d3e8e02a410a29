/* Writes the code of one device as StableHLO text, within a manual computation. */
#ifndef SM_FORMATS_STABLEHLO_WRITE_WRITER_H
#define SM_FORMATS_STABLEHLO_WRITE_WRITER_H

#include "ir/graph.h"

/* The first line, by which such a file is known. */
#define SM_STABLEHLO_OPENING "// Partitioned by shardmill.\n"

/* The graph's ports are tiles. Each has a sharding in whole axes of `mesh`, which gives the tensor
 * that the written function takes or returns. The ops must be StableHLO's or CHLO's, the
 * collectives must list devices, and the custom calls must be those of ir/matrix_op.h. */
sm_bytes sm_stablehlo_write(sm_arena *arena, const sm_graph *graph, const sm_mesh *mesh);

#endif
