/* What every program reader does alike: origins, annotations, manual regions and custom calls. */
#ifndef SM_FORMATS_IMPORT_H
#define SM_FORMATS_IMPORT_H

#include "ir/emit.h"
#include "sharding/syntax/shardy.h"

/* Which of two frames of a call stack to show: the inner, unless only the outer is the user's. */
sm_loc sm_import_user_source(sm_loc inner, sm_loc outer);

/* The origin of an op inlined at `caller`, which may be NULL. The op inherits the caller's host
 * mark, and also its scope and source line if it has none of its own. */
const sm_origin *sm_import_origin(sm_arena *arena, const sm_origin *own, const sm_origin *caller);

/* What an op counts towards SM_MAX_GROWTH: 1, unless it has many results or operands. */
int64_t sm_import_op_size(int64_t results, int64_t operands);

/* The errors for a program that exceeds SM_MAX_GROWTH or SM_MAX_NESTING. */
sm_status sm_import_too_large(sm_loc at, sm_error *err);
sm_status sm_import_too_deep(sm_loc at, sm_error *err);

/* Calls sm_build with an emitter's region and origin. Stores the results, of which there must be
 * model.result_count. */
sm_status sm_import_node(const sm_emitter *e, sm_node model, const sm_shape *declared,
                         sm_value **results, sm_error *err);

/* A CHECK or a PRINT. The message is copied. */
sm_status sm_import_message(const sm_emitter *e, sm_op op, const char *message, sm_values operands,
                            sm_error *err);

/* A new CONSTRAIN of `value`. */
sm_value *sm_import_constrain(const sm_emitter *e, sm_value *value, const sm_sharding *sharding);

/* Annotates `value` itself if a node of the emitter's origin made it and it has no annotation yet.
 * Otherwise other ops share the value, and the annotation goes on a new CONSTRAIN. */
sm_value *sm_import_annotate(const sm_emitter *e, sm_value *value, const sm_sharding *sharding);

void sm_import_join_group(sm_arena *arena, sm_value *value, int64_t group);

/* Replaces `*sharding` by a copy in which the dimensions are open that a backend_config such as
 * "unspecified_dims=[0,1]" lists. */
sm_status sm_import_open_dims(const sm_emitter *e, sm_bytes config, const sm_sharding **sharding,
                              sm_error *err);

/* A TO_LOCAL or TO_GLOBAL whose result has `shape` and whose global side has `boundary`. */
sm_status sm_import_boundary(const sm_emitter *e, sm_op op, sm_value *value, const sm_shape *shape,
                             const sm_sharding *boundary, sm_value **out, sm_error *err);

/* Checks a value at the edge of a Shardy manual region over `axes`, and fills in the sizes that are
 * SM_DYNAMIC on either side. The mesh must have the axes, and the body must see one tile. */
sm_status sm_import_manual_shapes(const sm_emitter *e, const sm_sharding *boundary, sm_names axes,
                                  sm_shape *global, sm_shape *local, sm_error *err);

/* The size of the largest mesh that has axes, or 0. */
int64_t sm_import_mesh_devices(const sm_shardy_scope *scope);

/* A custom call other than a sharding annotation. Tokens are left out. */
typedef struct {
    const char *target;
    sm_bytes config;
    const char *message; /* its error_message, or NULL */
    sm_values operands;
    const sm_shape *shapes;
    int result_count;
    int64_t batch_rank;     /* the frontend attribute num_batch_dims, or 0 */
    sm_bytes memory;        /* the frontend attribute _xla_buffer_placement; may be empty */
    sm_bytes sharding_rule; /* Shardy's; may be empty */
    /* Minor to major, one for each operand and result. NULL, or an empty one, if not stated. */
    const sm_ints *operand_layouts, *result_layouts;
    bool has_side_effect;
    sm_region *function; /* the scalar function that it calls, if sm_import_takes_function */
} sm_custom_call;

bool sm_import_takes_function(const char *target);

sm_status sm_import_custom_call(const sm_emitter *e, const sm_custom_call *call, sm_value **results,
                                sm_error *err);

#endif
