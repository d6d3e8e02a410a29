/* Computes indices that depend on constants alone, but are too large for the simplifier to fold. */
#ifndef SM_PARTITION_ROUTED_CONSTANTS_H
#define SM_PARTITION_ROUTED_CONSTANTS_H

#include "partition/prepare/program.h"

/* The value's row-major elements, which last as long as the devices. NULL if it is not such a
 * value, or would take too long to compute. */
const void *sm_constant_elements(const sm_prepared_program *program, const sm_value *value);

#endif
