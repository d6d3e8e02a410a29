/* StableHLO text, in pretty or generic form, with the dialects func, chlo, mhlo and sdy. */
#ifndef SM_FORMATS_STABLEHLO_READER_H
#define SM_FORMATS_STABLEHLO_READER_H

#include "formats/options.h"

/* The graph keeps `file`, but nothing of `text`. */
sm_status sm_stablehlo_read(sm_arena *arena, const char *file, sm_bytes text,
                            const sm_read_options *options, sm_graph **out, sm_error *err);

/* The same for bytecode, as formats/bytecode/bytecode.h finds it. Its places have no lines. */
sm_status sm_stablehlo_read_bytecode(sm_arena *arena, const char *file, sm_bytes bytecode,
                                     const sm_read_options *options, sm_graph **out, sm_error *err);

#endif
