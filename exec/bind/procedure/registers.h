/* Small tensors in vector registers.
 *
 * A tensor is an array that says for each element, in row-major order, which lane of which vector
 * holds it. Slicing, transposing or broadcasting it only rearranges that array. Lanes move when an
 * op needs its operands side by side. */
#ifndef SM_EXEC_BIND_PROCEDURE_REGISTERS_H
#define SM_EXEC_BIND_PROCEDURE_REGISTERS_H

#include "base/map.h"
#include "base/shape.h"
#include "exec/codegen/code.h"

typedef struct {
    int vector, lane; /* vectors count from 1 */
} sm_lane;

/* The row-major number of an index in a box, or -1 if it lies outside. */
int64_t sm_element_number(const sm_box *box, const int64_t *index);

/* How the elements of a tensor are dealt out to vectors. The results do not depend on it. */
typedef enum {
    SM_PACK_DENSELY, /* in row-major order, filling each vector */
    SM_PACK_ROWS,    /* the same, but a vector holds whole rows or a part of one */
    SM_PACK_COLUMNS, /* along the first dimension, which is often a batch */
    SM_PACKING_COUNT
} sm_packing;

/* The elements of one vector, by their row-major numbers. */
typedef struct {
    const int *elements;
    int count;
} sm_lane_group;

typedef SM_LIST(sm_lane_group) sm_lane_groups;

typedef struct {
    sm_arena *arena;
    sm_code *code;
    sm_packing packing;
    SM_LIST(sm_code_value) vectors;
    SM_LIST(bool) is_gone; /* by vector: the loop or branch that made it has ended */
    sm_map gathered, constants;
} sm_registers;

sm_registers sm_registers_create(sm_code *code, sm_packing packing);

/* Gives the number of a new vector. */
int sm_registers_add(sm_registers *r, sm_code_value value);
sm_lane sm_registers_constant(sm_registers *r, sm_type type, const void *element);

/* Says that the vectors from number `first` on can no longer be used. */
void sm_registers_forget(sm_registers *r, int first);

/* A vector of tensor[elements[0]], tensor[elements[1]], ...; or one lane if they are all the
 * same. */
sm_code_value sm_registers_gather(sm_registers *r, const sm_lane *tensor, sm_lane_group group);

/* The reverse: notes that `value` holds those elements. */
void sm_registers_assign(sm_registers *r, sm_lane *tensor, sm_lane_group group,
                         sm_code_value value);

/* The lanes that a register has for a type. */
int sm_lanes_for(sm_isa isa, sm_type type);

/* Deals the elements of a box out to vectors. */
sm_lane_groups sm_registers_pack(const sm_registers *r, const sm_box *box, sm_type type);

#endif
