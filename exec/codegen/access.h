/* Loads and stores of any element type in generated code. */
#ifndef SM_EXEC_CODEGEN_ACCESS_H
#define SM_EXEC_CODEGEN_ACCESS_H

#include "exec/codegen/code.h"

/* Lane i is the element at base[i * stride], or at base[offsets[i]] if there are offsets. No other
 * memory is written, and none is read outside the range from the first lane to the last. */
typedef struct {
    sm_code_pointer base; /* aligned for the type */
    sm_type type;
    int lanes;
    int64_t stride;        /* in elements; 0 repeats an element, and negative reverses */
    sm_code_value offsets; /* s32 or s64, in elements; or no value */
    /* A pred, or no value. A lane that it turns off touches no memory, and loads as zero bits. An
     * access with fewer lanes is quicker than one with a constant mask. */
    sm_code_value mask;
} sm_code_access;

sm_code_value sm_code_load(sm_code *code, const sm_code_access *access);

/* `value` has the access's type. Where lanes have the same address, the last one wins. */
void sm_code_store(sm_code *code, const sm_code_access *access, sm_code_value value);

/* The same for adjacent elements, with no mask. */
sm_code_value sm_code_load_at(sm_code *code, sm_code_pointer at, sm_type type, int lanes);
void sm_code_store_at(sm_code *code, sm_code_pointer at, sm_code_value value);

#endif
