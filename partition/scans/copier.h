/* Copies the part of a loop's body that some of its values need. */
#ifndef SM_PARTITION_SCANS_COPIER_H
#define SM_PARTITION_SCANS_COPIER_H

#include "base/map.h"
#include "ir/emit.h"

/* How the copies' shapes differ from the originals': one dimension of some is `parts` times
 * shorter.
 */
typedef struct {
    int64_t parts;
    sm_map dims; /* by value id: that dimension, as an int */
} sm_shrinking;

/* The dimension that shrinks, or -1. `shrinking` may be NULL. */
int sm_shrunk_dim(const sm_shrinking *shrinking, const sm_value *value);
sm_shape sm_shrunk_shape(const sm_shrinking *shrinking, const sm_value *value);

typedef struct {
    sm_arena *arena;
    const sm_region *body;
    const sm_shrinking *shrinking; /* or NULL */
    sm_map facts;                  /* by value id */
    /* What the copies read but do not compute: values that are given, the body's parameters, and
     * values from outside. */
    sm_values inputs;
} sm_copier;

sm_copier sm_copier_start(sm_arena *arena, const sm_region *body, const sm_shrinking *shrinking);

/* First, name the values of the body that the caller will give instead of having them copied. */
void sm_copier_give(sm_copier *c, const sm_value *value);

/* Second, name the values that are wanted. This fills `inputs`. */
void sm_copier_want(sm_copier *c, sm_values wanted);

/* Whether the value is wanted, or is needed for one that is. */
bool sm_copier_needs(const sm_copier *c, const sm_value *value);

/* Third, say what stands for each input. A value from outside stands for itself by default. */
void sm_copier_set(sm_copier *c, const sm_value *value, sm_value *image);

/* Last, copy the nodes. The last two steps may be repeated. */
void sm_copier_copy(sm_copier *c, const sm_emitter *e);

sm_value *sm_copier_image(const sm_copier *c, sm_value *value);

#endif
