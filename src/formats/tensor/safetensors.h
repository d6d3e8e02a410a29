/* The .safetensors format: a length, a JSON header of that length, and the tensors' bytes. */
#ifndef SM_FORMATS_TENSOR_SAFETENSORS_H
#define SM_FORMATS_TENSOR_SAFETENSORS_H

#include "formats/tensor/tensor.h"

enum { SM_SAFETENSORS_PREFIX = 8 }; /* bytes of the length */

/* Appends the tensors in `file`, which so far says only where its bytes are. */
sm_status sm_safetensors_list(sm_arena *arena, const sm_tensor *file, sm_tensors *list,
                              sm_error *err);

#endif
