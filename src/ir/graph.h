/* The graph that every reader builds, every pass rewrites, and a plan is made of. */
#ifndef SM_IR_GRAPH_H
#define SM_IR_GRAPH_H

#include "base/arena.h"
#include "base/shape.h"
#include "base/text/file.h"
#include "ir/ops.h"
#include "sharding/annotation.h"

typedef struct sm_node sm_node;
typedef struct sm_region sm_region;
typedef struct sm_placement sm_placement;

/* A tensor. Its shape is global, or that of one instance inside a manual region. */
typedef struct {
    int id; /* dense in its graph, so passes keep their facts in arrays */
    sm_shape shape;
    sm_node *node;                 /* NULL for a region's parameter */
    sm_region *region;             /* where it is defined */
    int index;                     /* among its node's results or its region's parameters */
    const sm_sharding *sharding;   /* the user's annotation, or NULL */
    const sm_placement *placement; /* set by the partitioner */
    int stands_for;                /* in a plan: 1 + the id of the program's value, or 0 */
} sm_value;

typedef SM_LIST(sm_value *) sm_values;

typedef struct {
    sm_attr_key key;
    sm_ints value;
} sm_attr;

/* Where a node comes from. Nodes that a pass derives share the original's. Strings may be NULL. */
typedef struct {
    const char *name;  /* the instruction's: dot_general.7 */
    const char *scope; /* the framework's: jit(step)/mlp/dot_general */
    sm_loc at;         /* in the program file */
    sm_loc source;     /* in the user's Python */
    bool on_host;      /* marked for outside compilation */
} sm_origin;

struct sm_node {
    int id; /* dense in its graph */
    sm_op op;
    sm_region *parent;
    const sm_origin *origin; /* never NULL */

    sm_value **operands;
    sm_value **results;
    sm_region **regions;
    const sm_attr *attrs;
    int operand_count, result_count, region_count, attr_count;

    const void *literal; /* CONSTANT: row-major elements; NULL if the file left them out */
    const char *target;  /* CUSTOM_CALL */
    sm_bytes config;     /* CUSTOM_CALL: its backend_config. PRINT, CHECK: the message */
    bool has_side_effect;
    /* TO_LOCAL, TO_GLOBAL: the sharding of the global side. Its manual subgroup is that of the
     * regions further out. */
    const sm_sharding *boundary;
    const sm_placement *blocks;            /* `boundary` as a placement, set by the partitioner */
    const struct sm_host_cluster *cluster; /* HOST, and the SEND or RECEIVE made for it */
    const struct sm_blockwise *blockwise;  /* BLOCKWISE */
};

/* Nodes in an order in which they can run. The regions of WHILE and CONDITIONAL use values from
 * the regions around them directly. All others are scalar functions: they hold only scalar
 * constants and elementwise ops on scalars, and use nothing from outside. */
struct sm_region {
    sm_node *owner; /* NULL for the graph's body, and until its node is built */
    sm_values parameters;
    SM_LIST(sm_node *) nodes;
    sm_values results;
};

typedef enum { SM_INPUT_SIDE, SM_OUTPUT_SIDE } sm_port_side;

/* An input or output of the program. */
typedef struct {
    const char *name;            /* params['mlp']['up']; an output's may be NULL */
    const sm_sharding *sharding; /* may be NULL. The port's value does not carry this annotation. */
    const sm_origin *origin;     /* never NULL */
    bool donated;                /* an input whose memory may be reused */
    bool in_host_memory;
    bool same_in_replicas; /* an input that is known to have one value in all replicas */
    /* For an input: 1 + the index of the output that is its value in the next step, or 0. The plan
     * delivers that output in the input's placement and, where it can, in the input's memory, which
     * no other value then uses. */
    int fed_by;
    /* In a plan: the shape of a 4-bit tensor that the graph holds as bytes, or NULL. */
    const sm_shape *unpacked;
    const struct sm_tensor *stored; /* an input's value in a checkpoint, or NULL */
} sm_port;

typedef struct {
    sm_arena *arena;
    const char *file;
    const char *name;
    sm_region *body;
    SM_LIST(sm_port) inputs;  /* one for each parameter of the body */
    SM_LIST(sm_port) outputs; /* one for each result of the body */
    int partition_count;      /* as the file states it or its meshes imply; else 0 */
    int replica_count;        /* as the file states it; else 1 */
    bool replica_count_open;  /* the file's format has a count, but this file gives none */
    const struct sm_directives *directives; /* what a spec says besides annotations, or NULL */
    SM_LIST(const char *) warnings;
    int value_count, node_count;
    int draw_count; /* while reading: the ops so far that draw random numbers with no key */
} sm_graph;

sm_graph *sm_graph_create(sm_arena *arena, const char *file);

/* A graph with the names, ports, counts and warnings of `model` and an empty body. */
sm_graph *sm_graph_create_like(sm_arena *arena, const sm_graph *model);

/* Adds a warning for the user, unless the graph already has the same one. */
void sm_graph_warn(sm_graph *graph, const sm_origin *origin, const char *format, ...)
    SM_PRINTF(3, 4);

sm_region *sm_region_create(sm_graph *graph);
sm_value *sm_region_add_parameter(sm_graph *graph, sm_region *region, const sm_shape *shape);
void sm_region_add_result(sm_graph *graph, sm_region *region, sm_value *value);

/* Appends a node without checking it; ir/builder.h is the checked way. Takes `model`'s op, origin,
 * operands, regions, attributes and op-specific fields, copying the arrays and attribute lists, and
 * makes model->result_count new values of the given shapes. */
sm_node *sm_region_append(sm_graph *graph, sm_region *region, const sm_node *model,
                          const sm_shape *shapes);

/* A copy of a scalar function, which may come from another graph. */
sm_region *sm_region_clone(sm_graph *graph, const sm_region *function);

/* The monoid if the scalar function is just that op on its two parameters; else SM_NO_MONOID. */
sm_monoid sm_region_monoid(const sm_region *function);
sm_op sm_monoid_op(sm_monoid monoid);

/* Whether a custom call's target stands for a Python function, whose code is in no file. */
bool sm_is_python_callback(const char *target);

bool sm_op_is_control(sm_op op); /* WHILE or CONDITIONAL */

/* Calls `visit` on each node in order, an owner before the nodes of its control-flow regions.
 * Scalar functions are not entered. Stops at the first failure. */
sm_status sm_region_walk(const sm_region *region,
                         sm_status (*visit)(void *context, sm_node *node, sm_error *err),
                         void *context, sm_error *err);

bool sm_attr_present(const sm_node *node, sm_attr_key key);
sm_ints sm_attr_list(const sm_node *node, sm_attr_key key);
int64_t sm_attr_int(const sm_node *node, sm_attr_key key);

/* "dot_general.7 (model.py:12)", for messages. */
sm_text sm_origin_text(const sm_origin *origin);

/* As sm_fail, with the text "file:line:column: dot_general.7 (model.py:12): cause". */
void sm_origin_set_error(sm_error *err, sm_status code, const sm_origin *origin, const char *format,
                         ...) SM_PRINTF(4, 5);
#define sm_fail_at(err, code, origin, ...) \
    (sm_origin_set_error(err, code, origin, __VA_ARGS__), (sm_status)(code))

#endif
