/* A program reduced to what its cost depends on. Tensors with the same shape and classes count as
 * one, and so do ops that treat the same tensors alike. So repeated layers take no more room. */
#ifndef SM_PARTITION_SEARCH_SKETCH_H
#define SM_PARTITION_SEARCH_SKETCH_H

#include "partition/cost/machine.h"
#include "partition/dimensions/classes.h"

typedef struct {
    sm_shape shape;
    int classes[SM_MAX_RANK];
    const sm_named_sharding *annotation; /* on the search's mesh, or NULL */
    double held;                         /* how many there are when most memory is in use */
    bool is_temporary;                   /* some of them are stored for a time */
} sm_sketch_tensor;

/* An operand or a result. */
typedef struct {
    int tensor;
    bool is_result;
    bool is_table;    /* the op reads or writes only some of its elements */
    bool is_stored;   /* it passes through memory, and is not fused away */
    float share;      /* of the cost of moving it, which other ops bear the rest of */
    uint32_t indexed; /* a bit for each dimension of a table along which windows can be routed */
    int8_t factor[SM_MAX_RANK];
    int64_t halo[SM_MAX_RANK]; /* the elements beyond its own tile that a device needs */
} sm_sketch_use;

typedef enum {
    SM_LOOP_IS_PARALLEL,
    SM_LOOP_IS_REDUCED,   /* splitting it leaves partial results */
    SM_LOOP_IS_TRANSPOSED /* splitting it costs all-to-alls, as for an FFT */
} sm_sketch_loop_kind;

typedef struct {
    int64_t size;
    sm_sketch_loop_kind kind;
    bool is_within_window; /* of a look-up, so splitting it leaves each device all the indices */
} sm_sketch_loop;

typedef struct {
    double count;              /* of its runs in a step */
    double arithmetic_seconds; /* of all those runs, on one device */
    double window_bytes;       /* that one run of a gather or a scatter moves */
    const sm_sketch_loop *loops;
    const sm_sketch_use *uses;
    int loop_count, use_count;
} sm_sketch_op;

typedef struct {
    SM_LIST(sm_sketch_tensor *) tensors;
    SM_LIST(sm_sketch_op *) ops;
    int class_count;
} sm_sketch;

/* `mesh` is that of the program's annotations, if the search keeps it; else NULL. */
sm_sketch sm_sketch_program(sm_arena *arena, const sm_prepared_program *program,
                            const sm_dimension_classes *classes, const sm_mesh *mesh,
                            const sm_machine *machine);

#endif
