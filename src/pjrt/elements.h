/* Element types as PJRT numbers them, and elements as its callers store them. */
#ifndef SM_PJRT_ELEMENTS_H
#define SM_PJRT_ELEMENTS_H

#include "base/error.h"
#include "base/shape.h"

int sm_pjrt_type_number(sm_type type);

/* A token's shape is pred[0]. */
sm_status sm_pjrt_read_shape(int type, const int64_t *dims, size_t rank, sm_shape *out,
                             sm_error *err);

/* A caller keeps an element of less than 8 bits in the low bits of a byte, and ignores the others.
 * These convert such elements in place, to and from the form that base/type.h describes. */
void sm_pjrt_import_elements(sm_type type, char *elements, int64_t count);
void sm_pjrt_export_elements(sm_type type, char *elements, int64_t count);

#endif
