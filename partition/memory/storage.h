/* Which values of a plan need memory of their own, and which are views of other values' memory. */
#ifndef SM_PARTITION_MEMORY_STORAGE_H
#define SM_PARTITION_MEMORY_STORAGE_H

#include "partition/uses.h"
#include "sharding/placement.h"

typedef enum {
    SM_STORED,  /* row-major in a buffer */
    SM_LITERAL, /* a constant, read where the program keeps it */
    SM_VIEW,    /* its operand's memory, through other strides */
    /* Pieces of its operands' memory, which only fusions read, patch by patch. This lets a stencil
     * run with no padded or shifted copy. An exchange of this kind stores only what it receives. */
    SM_PATCHES
} sm_storage_kind;

typedef struct {
    sm_storage_kind kind;
    bool dense;     /* it is all of one root, in row-major order */
    int64_t bytes;  /* of its own memory, on the device that needs most */
    bool offloaded; /* to host memory */
    /* It is a dynamic slice that stays where it lies. Its buffer is a cursor, and its roots are
     * itself and then those of its operand. */
    bool is_cursor;
    sm_values roots; /* the values whose memory it reads; itself, if it has any */
    /* If not NULL, the buffer holds this placement's larger boxes. An exchange then has only to
     * fill in the halo, and its result, which has the same frame, shares the buffer. */
    const sm_placement *frame;
} sm_storage;

/* Gives the storage of each value, by its id. */
sm_storage *sm_find_storage(sm_arena *arena, sm_devices *devices, const sm_graph *plan,
                            const sm_uses *uses);

/* Whether a reshape or a broadcast only adds and removes dimensions of size 1. */
bool sm_only_moves_units(const sm_node *node);

/* Whether the node is a view that has patches if its operand has. */
bool sm_passes_patches(const sm_node *node);

/* Whether the value would be left in patches if only fusions without reductions read it. */
bool sm_may_be_patches(sm_devices *devices, const sm_value *value);

/* Whether a value reads another's memory, as a view or in patches. */
bool sm_is_borrowed(const sm_storage *storage, const sm_value *value);

/* Whether a dimension of a value is the last one of the memory behind it, seen through
 * transposes. */
bool sm_is_last_in_memory(const sm_storage *storage, const sm_value *value, int dim);

/* Whether a reduction with that result type may read patches. Running totals pass from patch to
 * patch in the result's type, and a narrow type would round them. */
static inline bool sm_can_reduce_patches(sm_type result)
{
    return sm_type_size(result) >= 4;
}

/* Whether the node is a CROP that makes a whole value the first term of a partial one. */
bool sm_makes_partial(const sm_node *node);

bool sm_fusion_reduces(const sm_node *fusion, int result);

#endif
