/* Shorthands for emitting loops, and the slices that their trips take. */
#ifndef SM_PARTITION_SCANS_LOOPS_H
#define SM_PARTITION_SCANS_LOOPS_H

#include "ir/emit.h"
#include "partition/memory/trip_index.h"

/* An s32 scalar. */
sm_value *sm_emit_index(const sm_emitter *e, int64_t number);

/* The value of a counter of that type on a trip, which is given as an s32. */
sm_value *sm_emit_counter(const sm_emitter *e, sm_type type, sm_trip_index index, sm_value *trip);

/* A reshape, unless x has the dimensions of `like` already. */
sm_value *sm_emit_as(const sm_emitter *e, sm_value *x, const sm_shape *like);

/* A part of a tensor: along each of up to two dimensions, block number `index` of `length`
 * elements. A negative dimension stands for none. */
typedef struct {
    struct {
        int dim;
        int64_t length;
        sm_value *index;
    } along[2];
} sm_tensor_part;

sm_tensor_part sm_row_part(int dim, sm_value *index);

/* Gives the part of x, with the dimensions of `like`. */
sm_value *sm_emit_read(const sm_emitter *e, sm_value *x, sm_tensor_part part, const sm_shape *like);

/* Gives x with the part replaced by the elements of `update`. */
sm_value *sm_emit_write(const sm_emitter *e, sm_value *x, sm_tensor_part part, sm_value *update);

/* A loop with an s32 counter that is being put together. */
typedef struct {
    sm_emitter outer, body;
    sm_values initial; /* the counter's, and then the state's */
    sm_value *counter;
    sm_value **state; /* the body's other parameters. Replace them by their next values. */
    SM_LIST(sm_attr) attrs;
} sm_loop_draft;

sm_loop_draft sm_open_loop(const sm_emitter *e, sm_value *first, sm_values state);
void sm_loop_set_attr(sm_loop_draft *loop, sm_attr_key key, sm_ints value);

/* Ends a loop that runs while its counter is below `limit`, and gives its last state. */
sm_value **sm_close_loop(sm_loop_draft *loop, sm_value *limit);

/* The same for a loop whose counter starts at 0. */
sm_value **sm_close_counted_loop(sm_loop_draft *loop, int64_t trips);

#endif
