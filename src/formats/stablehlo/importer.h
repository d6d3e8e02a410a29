/* The parts of the importer, which turns a tree of MLIR ops into a graph. */
#ifndef SM_FORMATS_STABLEHLO_IMPORTER_H
#define SM_FORMATS_STABLEHLO_IMPORTER_H

#include "formats/expand.h"
#include "formats/import.h"
#include "formats/known.h"
#include "formats/stablehlo/forms.h"

typedef struct {
    sm_mlir_file *file;
    sm_map functions; /* name -> sm_mlir_op */
    sm_map places;    /* for sm_mlir_read_location */
    sm_known known;
    bool is_packed; /* Shardy's annotations are strings among the frontend attributes */
} sm_mlir_module;

/* entry.c: finds the module and the function that `wanted` names, which may be NULL if the file
 * leaves no choice. Functions with no module around them are given one. */
sm_status sm_mlir_choose_entry(sm_mlir_file *file, const char *path, const char *wanted,
                               const sm_mlir_op **module, sm_mlir_op **function, sm_error *err);

/* Refuses a function that inlining would make too large. */
sm_status sm_mlir_check_size(const sm_mlir_module *module, sm_mlir_op *entry, sm_error *err);

/* Where a region is being inlined. An inner scope starts as a copy of the outer. */
typedef struct {
    sm_mlir_module *module;
    sm_emitter at; /* with the origin of the call, or NULL in the entry */
    sm_shardy_scope shardy;
    sm_map *shardings;              /* by their text, under these manual axes */
    bool in_function;               /* in a scalar function, where shardings mean nothing */
    const sm_sharding *manual_mark; /* of the values that the calls on the way here took */
    int depth;
} sm_mlir_scope;

/* The import of one op. Its lists have tuples flattened and tokens left out. */
struct sm_mlir_context {
    const sm_mlir_scope *scope;
    sm_mlir_file *file;
    sm_mlir_op *op;
    const sm_mlir_region *region; /* the region that holds the op */
    int position;
    sm_emitter emit;
    sm_values operands;
    SM_LIST(sm_shape) declared;
    sm_values results;  /* set by the handler */
    bool sharding_used; /* the handler has dealt with the op's sharding */
};

/* import.c */

/* Inlines a region at scope->at, and appends what it returns to `results`. */
sm_status sm_mlir_inline(const sm_mlir_scope *scope, const sm_mlir_region *region,
                         sm_values arguments, sm_values *results, sm_error *err);

/* The scope of a region of the current op, or of a function that it calls, emitting into `into`. */
sm_mlir_scope sm_mlir_inner_scope(const sm_mlir_context *ctx, sm_region *into);

/* A region of the graph, with a parameter for each array that `region` takes. */
sm_status sm_mlir_import_region(const sm_mlir_context *ctx, const sm_mlir_region *region,
                                sm_region **out, sm_error *err);

/* The function that a symbol names. It has a body. */
sm_status sm_mlir_find_function(const sm_mlir_module *module, sm_scanner symbol, sm_mlir_op **out,
                                sm_error *err);

/* Checks the numbers of arrays that the op takes and gives, and of its regions. SM_VARIADIC allows
 * any. */
sm_status sm_mlir_expect(const sm_mlir_context *ctx, int operands, int results, int regions,
                         sm_error *err);

/* An attribute that the op must have. */
sm_status sm_mlir_require(const sm_mlir_context *ctx, const char *name, sm_scanner *out,
                          sm_error *err);
sm_status sm_mlir_require_number(const sm_mlir_context *ctx, const char *name, int64_t *out,
                                 sm_error *err);

/* Optional attributes: `*out` is unchanged if the attribute is absent. */
sm_status sm_mlir_get_number(sm_mlir_file *file, const sm_mlir_attrs *attrs, const char *name,
                             int64_t *out, sm_error *err);
sm_status sm_mlir_get_text(const sm_mlir_attrs *attrs, const char *name, sm_bytes *out,
                           sm_error *err);

/* The text of an entry of mhlo.frontend_attributes; empty if there is none. */
sm_status sm_mlir_frontend(const sm_mlir_file *file, const sm_mlir_attrs *attrs, const char *name,
                           sm_bytes *out, sm_error *err);

/* import_attrs.c */

/* The attributes of a node being built. */
typedef struct {
    sm_ints lists[SM_ATTR_COUNT];
    int64_t dot_algorithm;
} sm_mlir_draft;

void sm_mlir_set_number(sm_arena *arena, sm_mlir_draft *draft, sm_attr_key key, int64_t value);

/* Reads what `attrs` say of a node of `op`. */
sm_status sm_mlir_read_attrs(const sm_mlir_context *ctx, const sm_mlir_attrs *attrs, sm_op op,
                             sm_mlir_draft *draft, sm_error *err);

/* import_ops.c: ops that the graph has too. */
sm_mlir_handler sm_mlir_import_op, sm_mlir_import_constant, sm_mlir_import_constant_like,
    sm_mlir_import_if;

/* As sm_mlir_import_op, with some attributes given. */
sm_status sm_mlir_build(sm_mlir_context *ctx, sm_mlir_draft *draft, sm_error *err);

/* Broadcasts the operands of an op for which sm_mlir_broadcasts holds. */
sm_mlir_handler sm_mlir_broadcast_operands;

/* import_expanded.c: ops that the graph lacks. */
sm_mlir_handler sm_mlir_import_operands, sm_mlir_import_tuple_element, sm_mlir_import_function,
    sm_mlir_import_batch_norm, sm_mlir_import_rng, sm_mlir_import_dimension_size,
    sm_mlir_import_map, sm_mlir_import_scan;

/* import_sizes.c: shape-polymorphic programs. Operands are static, since the inputs are. */

/* Every `stride`-th element, from `first` on, of a value that does not depend on data. */
sm_status sm_mlir_read_sizes(const sm_mlir_context *ctx, const sm_value *value, int first,
                             int stride, sm_ints *out, sm_error *err);

/* Fills in those dynamic sizes of the declared results that inference cannot find. */
sm_mlir_handler sm_mlir_resolve_sizes;

/* Ops whose attributes are operands, and the custom calls that stand for such ops. */
sm_mlir_handler sm_mlir_import_sized, sm_mlir_import_sized_window, sm_mlir_import_sized_top_k,
    sm_mlir_import_sized_bits;

/* import_calls.c */

/* The scalar function that a custom call names. */
sm_status sm_mlir_import_called_function(const sm_mlir_context *ctx, sm_region **out,
                                         sm_error *err);

sm_mlir_handler sm_mlir_import_call, sm_mlir_import_composite, sm_mlir_import_custom_call;

/* import_sharding.c: annotations, and the ops that carry them. */
sm_mlir_handler sm_mlir_annotate, sm_mlir_import_constraint, sm_mlir_import_group,
    sm_mlir_import_propagation_barrier, sm_mlir_import_manual_computation,
    sm_mlir_import_named_computation, sm_mlir_import_full_to_shard, sm_mlir_import_shard_to_full,
    sm_mlir_import_packed_boundary, sm_mlir_import_packed_group;

/* If the op calls the body of a manual region of a packed module, adds its axes to `scope`. */
sm_status sm_mlir_enter_packed_region(sm_mlir_context *ctx, sm_bytes callee, sm_mlir_scope *scope,
                                      sm_error *err);

/* The sharding in the attributes of an op, argument or result, or NULL. Shardy's takes priority
 * over mhlo.sharding. */
sm_status sm_mlir_sharding_of(const sm_mlir_scope *scope, const sm_mlir_attrs *attrs,
                              const sm_sharding **out, sm_error *err);

/* Applies the shardings of a function's arguments or results to their arrays. */
sm_status sm_mlir_constrain_signature(const sm_mlir_context *ctx, const sm_mlir_values *signature,
                                      sm_values arrays, sm_error *err);

#endif
