/* A program in the making, as an HLO module. The HLO reader parses each op, and its importer
 * checks it, so a builder has every op that a file can have. */
#ifndef SM_API_DRAFT_H
#define SM_API_DRAFT_H

#include "formats/hlo/module.h"

typedef SM_LIST(sm_hlo_instruction *) sm_draft_values;

/* The program itself, or a function that is being defined. */
typedef struct sm_draft_function {
    sm_hlo_computation *computation;
    int parameter_count;
    sm_draft_values results;
    struct sm_draft_function *outer;
} sm_draft_function;

typedef struct {
    sm_hlo_module module;
    sm_draft_function *open; /* the innermost */
    sm_map functions;        /* the computations of those that have ended, by name */
    SM_LIST(sm_port) outputs;
    int op_count;
} sm_draft;

/* The graph will refer to `arena`, but not to `scratch`. */
void sm_draft_start(sm_draft *draft, sm_arena *arena, sm_arena *scratch, const char *name);

/* The calls below add to the open function. A value is an instruction that gives one array. */

sm_status sm_draft_begin(sm_draft *draft, const char *name, sm_error *err);
sm_status sm_draft_end(sm_draft *draft, sm_error *err);

/* Reads the shape of one array of fixed size. */
sm_status sm_draft_shape(sm_draft *draft, const char *text, sm_shape *out, sm_error *err);

/* `name` may be NULL. */
sm_hlo_instruction *sm_draft_parameter(sm_draft *draft, const char *name, const sm_shape *shape);
sm_hlo_instruction *sm_draft_constant(sm_draft *draft, const sm_shape *shape, const void *elements);

/* `op` and `attributes` are as sm_builder_op takes them. */
sm_status sm_draft_op(sm_draft *draft, const char *op, const char *attributes,
                      sm_draft_values operands, sm_draft_values *results, sm_error *err);

sm_status sm_draft_shard(sm_draft *draft, sm_hlo_instruction *value, const char *sharding,
                         sm_error *err);
sm_status sm_draft_on_host(sm_draft *draft, sm_hlo_instruction *value, sm_error *err);

/* `name` and `sharding` may be NULL. */
sm_status sm_draft_output(sm_draft *draft, const char *name, sm_hlo_instruction *value,
                          const char *sharding, sm_error *err);

/* Makes the graph in `arena`. */
sm_status sm_draft_finish(sm_draft *draft, sm_arena *arena, sm_graph **out, sm_error *err);

#endif
