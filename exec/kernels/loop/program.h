/* A formula's micro-ops in order, with registers for the values between them. */
#ifndef SM_EXEC_KERNELS_LOOP_PROGRAM_H
#define SM_EXEC_KERNELS_LOOP_PROGRAM_H

#include "exec/kernels/loop/formula.h"

/* How often a value changes, and so how often it is computed. */
typedef enum { SM_PER_CALL, SM_PER_ROW, SM_PER_ELEMENT } sm_pace;

typedef struct {
    sm_isa isa;
    const sm_pace *paces; /* of each input; NULL if all are SM_PER_ELEMENT */
    bool single;          /* no block has more than one element */
    bool flat;            /* blocks may have several rows */
    /* How a reduced output takes a block: SM_MICRO_FOLD_ALL, SM_MICRO_FOLD_ROWS, or 0 if it has an
     * accumulator for each element. */
    int fold;
} sm_micro_program_options;

typedef struct {
    const sm_micro_op *at;
    int count;
} sm_micro_ops;

/* The slots are the inputs, the outputs, the constants and the registers, in that order. An output
 * may be the same memory as an input whose elements have the same size. */
typedef struct {
    sm_micro_ops once;   /* on one element, */
    sm_micro_ops spread; /* which these repeat over a register */
    sm_micro_ops tile;   /* on one element for each row of a tile */
    sm_micro_ops row;    /* which these repeat, for one row or for a flat tile */
    sm_micro_ops blocks; /* on each block */
    int port_count, constant_count, register_count;
    int cost; /* operations on each element */
    char (*constants)[SM_MAX_ELEMENT_SIZE];
    int64_t *register_starts; /* in bytes for each element of a block, as are these: */
    int64_t register_bytes;
    int64_t working_bytes; /* what the micro-ops on a block should keep in cache */
} sm_micro_program;

/* Adds micro-ops to the formula, and takes temporary memory from its arena. */
sm_micro_program sm_micro_program_assemble(sm_arena *arena, sm_formula *formula,
                                           const sm_micro_program_options *options);

/* The most elements that a block should have, to stay in the first-level cache. */
int64_t sm_micro_program_block_limit(const sm_micro_program *program, int64_t l1_bytes);

/* The memory that a thread needs for blocks of up to `capacity` elements: a multiple of 64. */
int64_t sm_micro_program_scratch_bytes(const sm_micro_program *program, int64_t capacity);

/* Lays out the slots at the start of `scratch`, all but the ports. */
char **sm_micro_program_place(const sm_micro_program *program, int64_t capacity, void *scratch);

/* Computes what is the same for all blocks. The SM_PER_CALL inputs must be in their slots. */
void sm_micro_program_begin(const sm_micro_program *program, int64_t capacity, char **slots);

static inline void sm_micro_ops_run(sm_micro_ops micro_ops, const sm_loop_block *block)
{
    for (int i = 0; i < micro_ops.count; i++)
        micro_ops.at[i].run(&micro_ops.at[i], block);
}

#endif
