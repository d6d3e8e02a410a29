/* StableHLO's portable artifacts: MLIR bytecode in the dialects builtin, vhlo and sdy. */
#ifndef SM_FORMATS_BYTECODE_BYTECODE_H
#define SM_FORMATS_BYTECODE_BYTECODE_H

#include <stdbool.h>

#include "base/text/file.h"

/* The newest version of StableHLO whose ops and attributes are known. */
enum { SM_STABLEHLO_MAJOR = 1, SM_STABLEHLO_MINOR = 27, SM_STABLEHLO_PATCH = 4 };

/* Whether the content is bytecode, or a serialized jax.export. If so, `*bytecode` is that part. */
bool sm_bytecode_find(sm_bytes content, sm_bytes *bytecode);

/* Writes the module as generic StableHLO text, all on one line. */
sm_status sm_bytecode_to_text(sm_arena *arena, const char *path, sm_bytes bytecode, sm_bytes *out,
                              sm_error *err);

#endif
