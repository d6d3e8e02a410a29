/* shardmill: load or build a tensor program, partition it, and run it on your MPI communicator.
 *
 * Errors. A call that can fail returns a status, and sm_last_error() gives the message. The
 * library never prints. A call that fails to make a handle gives NULL, and a call that is passed
 * this NULL fails with the same message, so a chain of calls needs one check, at its end.
 *
 * Handles. Free them in any order. Text that a call gives lives as long as the handle that was
 * asked, and what you pass in need not outlive the call. A freed handle is always refused. A handle
 * and those made from it are for one thread at a time, but the plans of several threads may share a
 * program, and their executables and sessions may share a plan.
 *
 * Structs. Set `size` to the struct's sizeof, and zero the fields that you do not need. Later
 * versions add fields at the end only. Options may be NULL, for the defaults. */
#ifndef SHARDMILL_H
#define SHARDMILL_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#include "shardmill_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

typedef enum {
    SM_SUCCESS,
    SM_ERR_INPUT,       /* an argument or a file is wrong, or the call comes out of order */
    SM_ERR_UNSUPPORTED, /* it is valid, but asks for something that shardmill does not do */
    SM_ERR_MEMORY,
    SM_ERR_FAILED /* while running: I/O, or a host function's complaint */
} sm_status_t;

/* One line about the last call that failed in this thread. */
const char *sm_last_error(void);

/* The library's version, such as "0.2.0". */
const char *sm_version(void);

/* Programs */

typedef struct sm_program_handle sm_program_t;

/* Each is as the command's option of that name. Lists end with NULL. */
typedef struct {
    size_t size;
    const char *spec;           /* the path of a spec file */
    const char *spec_text;      /* or a spec itself, which is applied after any file */
    const char *const *fetches; /* the results of a TensorFlow graph: "node:0" */
    const char *const *shapes;  /* of the inputs that it leaves open: "x=2,3" */
    const char *signature;      /* of a SavedModel */
    int64_t carry_variables;    /* those that a SavedModel's signature changes feed the next run */
    int64_t ignore_annotations; /* drops the program's own shardings */
    const char *entry;          /* the function or module of StableHLO to read */
} sm_program_options_t;

/* Reads HLO, StableHLO text, a GraphDef or a SavedModel's folder. */
sm_status_t sm_program_load(const char *path, const sm_program_options_t *options,
                            sm_program_t **program);

/* The same from memory. `name` stands for the file in messages. */
sm_status_t sm_program_load_bytes(const char *name, const void *bytes, size_t size,
                                  const sm_program_options_t *options, sm_program_t **program);

typedef enum { SM_INPUT, SM_OUTPUT } sm_side_t;

#define SM_RANK_LIMIT 16

typedef struct {
    size_t size;
    const char *name; /* may be "" */
    const char *type; /* as HLO names it: "f32", "s64", "pred" */
    size_t element_bytes;
    int64_t sizes[SM_RANK_LIMIT]; /* -1 for one that depends on data */
    int rank;
    int donated; /* a run uses this input up, so write it before each */
    int stored;  /* a SavedModel's variable, which a session reads from the checkpoint */
    int reserved;
} sm_tensor_t;

sm_status_t sm_program_count(const sm_program_t *program, sm_side_t side, int *count);
sm_status_t sm_program_tensor(const sm_program_t *program, sm_side_t side, int index,
                              sm_tensor_t *tensor);

/* Here and below, freeing NULL does nothing. */
sm_status_t sm_program_free(sm_program_t *program);

/* Building a program op by op
 *
 * Ops, shapes and attributes are spelt as in HLO text, and each op is checked as it is added. Once
 * a call fails, all later ones on that builder fail alike, so checking sm_builder_finish is
 * enough. */

typedef struct sm_builder_handle sm_builder_t;
typedef uint64_t sm_value_t; /* a tensor of one builder; never 0 */

sm_status_t sm_builder_new(const char *name, sm_builder_t **builder);

/* The next input of the program, or parameter of the open function. `shape` is like "f32[8,4]". */
sm_status_t sm_builder_input(sm_builder_t *builder, const char *name, const char *shape,
                             sm_value_t *value);

sm_status_t sm_builder_constant(sm_builder_t *builder, const char *shape, const void *elements,
                                size_t bytes, sm_value_t *value);

/* `op` is "[NAME =] [SHAPE] OPCODE", such as "tanh" or "bias = f32[8,4] broadcast". It needs a
 * shape only where operands and attributes do not settle it. `attributes` may be NULL, or like
 * "dimensions={1}, to_apply=add". They name functions that you have defined, or binary ops.
 *
 * There are no tuples. A `while` takes and gives its state value by value, and each branch of a
 * `conditional` takes all the operands after the first. */
sm_status_t sm_builder_op(sm_builder_t *builder, const char *op, const char *attributes,
                          const sm_value_t *operands, int operand_count, sm_value_t *results,
                          int result_count);

/* Calls between these two define a function: a reducer, a loop's body or condition, or a branch.
 * It uses only its own inputs, and its outputs are its results. Definitions may nest. */
sm_status_t sm_builder_begin(sm_builder_t *builder, const char *name);
sm_status_t sm_builder_end(sm_builder_t *builder);

/* `sharding` is an OpSharding in any spelling, such as "{devices=[2,1]<=[2]}". */
sm_status_t sm_builder_shard(sm_builder_t *builder, sm_value_t value, const char *sharding);

/* Has the op that gives `value` run as host code. */
sm_status_t sm_builder_on_host(sm_builder_t *builder, sm_value_t value);

sm_status_t sm_builder_describe(sm_builder_t *builder, sm_value_t value, sm_tensor_t *tensor);

/* The next output of the program, or result of the open function. `name` and `sharding` may be
 * NULL. */
sm_status_t sm_builder_output(sm_builder_t *builder, const char *name, sm_value_t value,
                              const char *sharding);

/* After this the builder can only be freed. A spec in `options` finds ops by their names. */
sm_status_t sm_builder_finish(sm_builder_t *builder, const sm_program_options_t *options,
                              sm_program_t **program);

sm_status_t sm_builder_free(sm_builder_t *builder);

/* Plans, which need neither MPI nor data */

typedef struct sm_plan_handle sm_plan_t;

/* Serves the custom calls of one target, as an op of a plugin does. */
typedef struct {
    const char *target;
    /* Gives NULL, or a message that fails the run on all ranks. It must not use this library. */
    const char *(*run)(const sm_plugin_call *call, void *context);
    void *context; /* must live as long as the plan's sessions */
} sm_host_function_t;

typedef enum {
    SM_MESSAGE_WARNING, /* comes on rank 0 */
    SM_MESSAGE_PRINT    /* from a print op of the program, on the rank that runs it */
} sm_message_t;

/* When to search for the shardings that a program and its spec leave open. */
typedef enum {
    SM_SEARCH_IF_UNANNOTATED, /* and if there is no spec */
    SM_SEARCH_ALWAYS,
    SM_SEARCH_NEVER
} sm_search_t;

typedef struct {
    size_t size;
    int devices; /* 0: as many as the program implies, else `ranks`, else one */
    int ranks;
    const char *machine;                      /* a name or a file, to model the time on */
    const char *const *plugins;               /* paths, ending with NULL */
    const sm_host_function_t *host_functions; /* ending with a NULL target */
    int64_t no_overlap; /* keeps transfers apart from arithmetic, which takes less memory */
    /* Each is "OUT=IN", as for the command's --carry: in a session, those results feed those inputs
     * of the next run. With such a list, which ends with NULL, no other input is donated. */
    const char *const *carries;
    /* Inputs that all replicas get alike, by position, name or pattern, ending with NULL. Each
     * replica may have its own value of any other. */
    const char *const *same_in_replicas;
    /* Gets what the command would print while it runs this plan, on the thread that called the
     * library. It must not use the library. If it is NULL, messages are dropped. */
    void (*on_message)(sm_message_t kind, const char *text, void *context);
    void *message_context; /* must live as long as the plan's sessions and executables */
    /* A search is for `machine` or, if that is NULL, for a cluster of CPUs. */
    int64_t search;     /* an sm_search_t */
    int64_t max_memory; /* in bytes, for the search; 0 for the machine's */
} sm_plan_options_t;

sm_status_t sm_plan_new(const sm_program_t *program, const sm_plan_options_t *options,
                        sm_plan_t **plan);

/* The figures of the worst device, in one run. */
typedef struct {
    size_t size;
    int64_t devices;
    int64_t bytes_sent, temp_bytes, peak_bytes;
    double flops;
    double step_seconds; /* modelled */
} sm_summary_t;

sm_status_t sm_plan_describe(sm_plan_t *plan, sm_summary_t *summary);

typedef enum {
    SM_REPORT_TEXT, /* what `shardmill plan` prints */
    SM_REPORT_JSON,
    SM_REPORT_HTML,
    SM_REPORT_WARNINGS /* what the command would warn of, a line for each */
} sm_report_t;

sm_status_t sm_plan_report(sm_plan_t *plan, sm_report_t kind, const char **text);

sm_status_t sm_plan_free(sm_plan_t *plan);

/* Runtimes: the ranks, threads and scratch memory that any number of programs share
 *
 * A call that is marked collective is made by all ranks of the communicator, in the same order, and
 * gives all of them the same status and message. The other calls are local. */

typedef struct sm_runtime_handle sm_runtime_t;

typedef struct {
    size_t size;
    const char *isa; /* NULL: the best instruction set */
    int64_t threads; /* in each rank; 0: one for each of its cores */
} sm_runtime_options_t;

/* Collective. MPI_COMM_SELF works even without MPI_Init. */
sm_status_t sm_runtime_new(MPI_Comm communicator, const sm_runtime_options_t *options,
                           sm_runtime_t **runtime);

/* Collective; call it before MPI_Finalize. Its executables can then only be freed. */
sm_status_t sm_runtime_free(sm_runtime_t *runtime);

/* Executables: a plan, bound to a runtime's ranks. One holds no inputs or outputs. */

typedef struct sm_executable_handle sm_executable_t;

typedef struct {
    size_t size;
    /* The rank of each of the plan's devices, in any order; a rank may get none. NULL gives each
     * rank consecutive devices, as evenly as can be. */
    const int *owners;
} sm_executable_options_t;

/* Collective. Every rank brings a plan of the same program. One that failed to make it still calls
 * this, with the NULL that it got, and so tells the others. */
sm_status_t sm_executable_new(sm_runtime_t *runtime, const sm_plan_t *plan,
                              const sm_executable_options_t *options, sm_executable_t **executable);

/* This rank's devices, in ascending order. */
sm_status_t sm_executable_devices(const sm_executable_t *executable, const int **devices,
                                  int *count);

/* Sets how many runs count as done, from which `rng` ops draw. All ranks must give the same. */
sm_status_t sm_executable_set_step(sm_executable_t *executable, int64_t step);

sm_status_t sm_executable_free(sm_executable_t *executable);

/* Buffers: this rank's tiles of one tensor
 *
 * A buffer outlives the executable that made it. It can be an input of any executable that gives
 * that input the same type, shape and sharding, and its devices the same ranks. */

typedef struct sm_buffer_handle sm_buffer_t;

/* The box of a tensor that a device holds. Its elements are in row-major order, with no gaps. */
typedef struct {
    size_t size;
    size_t bytes; /* 0 if the device holds nothing */
    int64_t start[SM_RANK_LIMIT], stop[SM_RANK_LIMIT];
    int rank;
    /* Set for one holder of each element, over all ranks. Where replicas may have different values,
     * it is set in the first replica only. */
    int primary;
} sm_tile_t;

/* A buffer of zeros that suits an input. */
sm_status_t sm_buffer_new(const sm_executable_t *executable, int input, sm_buffer_t **buffer);

/* The same for a stored input, with its value from the SavedModel's checkpoint. Collective. */
sm_status_t sm_buffer_restore(sm_executable_t *executable, int input, sm_buffer_t **buffer);

/* Another handle for the same memory, which is freed with the last. While there are two, donating
 * one leaves the other unchanged, at the price of a copy. */
sm_status_t sm_buffer_share(const sm_buffer_t *buffer, sm_buffer_t **shared);

sm_status_t sm_buffer_describe(const sm_buffer_t *buffer, sm_tensor_t *tensor);
sm_status_t sm_buffer_tile(const sm_buffer_t *buffer, int device, sm_tile_t *tile);

/* Where a device's tile lies, to be read or written in place between runs. The address is 64-byte
 * aligned, and holds until the buffer is freed or donated. Every holder of a replicated tile needs
 * the same elements. Elements narrower than a byte are checked by the first run after this call. */
sm_status_t sm_buffer_data(sm_buffer_t *buffer, int device, void **data);

sm_status_t sm_buffer_free(sm_buffer_t *buffer);

/* Runs the program once, on a buffer for each input, and makes a buffer for each output.
 * Collective. A donated input is used up, and can then only be freed; an output may have taken over
 * its memory. After a failure the outputs are NULL, and only one during the run has used up any
 * input. */
sm_status_t sm_executable_run(sm_executable_t *executable, sm_buffer_t *const *inputs,
                              int input_count, sm_buffer_t **outputs, int output_count);

/* Sessions: a runtime, one executable and its buffers, for a caller that runs just one program
 *
 * `new`, `run` and `free` are collective. */

typedef struct sm_session_handle sm_session_t;

typedef sm_runtime_options_t sm_session_options_t;

/* Every rank brings a plan of the same program. One that failed to make it still calls this, with
 * the NULL that it got, and so tells the others. MPI_COMM_SELF works even without MPI_Init. */
sm_status_t sm_session_new(const sm_plan_t *plan, MPI_Comm communicator,
                           const sm_session_options_t *options, sm_session_t **session);

/* This rank owns the devices first, ..., first + count - 1. */
sm_status_t sm_session_devices(const sm_session_t *session, int *first, int *count);

/* An output whose sizes depend on data lies on device 0, and has its box only after a run. In a
 * program of several replicas, a device's tile is a box of its own replica's tensor. */
sm_status_t sm_session_tile(const sm_session_t *session, sm_side_t side, int index, int device,
                            sm_tile_t *tile);

/* Copies a tile of an input from your buffer to one of this rank's devices, where it stays for all
 * later runs unless the input is donated. `bytes` must be the tile's. A failure leaves the tile
 * unwritten. */
sm_status_t sm_session_write(sm_session_t *session, int input, int device, const void *buffer,
                             size_t bytes);

/* Runs the program once, which is one step, and hands the carried results to their inputs. Every
 * tile of every input must have been written. A failure during the run uses up the carried ones. */
sm_status_t sm_session_run(sm_session_t *session);

/* Copies a tile of an output of the last run to your buffer. Outputs may lie where donated inputs
 * did, so read them before you write one of those. */
sm_status_t sm_session_read(const sm_session_t *session, int output, int device, void *buffer,
                            size_t bytes);

/* The same for an input, such as a carried one, as the next run would get it. */
sm_status_t sm_session_read_input(const sm_session_t *session, int input, int device, void *buffer,
                                  size_t bytes);

/* Call it before MPI_Finalize. */
sm_status_t sm_session_free(sm_session_t *session);

/* Jobs: many steps of a session, with checkpoints, verification and profiles
 *
 * All of these calls but sm_session_step are collective. If one rank of several runs out of memory
 * at a point where it cannot tell the others, it ends the job with MPI_Abort. */

/* The number of steps that are done, including those before a checkpoint. */
sm_status_t sm_session_step(const sm_session_t *session, int64_t *step);

/* `rng` ops draw from that number, so setting it repeats or skips their draws. It is refused once
 * the session has a checkpoint. */
sm_status_t sm_session_set_step(sm_session_t *session, int64_t step);

/* The callbacks may be NULL, and their steps count from 1. They may make the session's local calls,
 * but may not write a carried input. They have the C locale and default arithmetic. */
typedef struct {
    size_t size;
    int64_t last_step; /* counted from the job's first start */
    /* Writes the step's batch. Gives NULL, or a message that fails the call on all ranks. */
    const char *(*before)(sm_session_t *session, int64_t step, void *context);
    /* Reads the step's results. If it gives other than 0 on any rank, this step is the last. */
    int (*after)(sm_session_t *session, int64_t step, void *context);
    void *context;
    int64_t checkpoint_every; /* 0: at the end, on a failure, and now and then if steps are slow */
} sm_steps_options_t;

/* Takes steps until `last_step` is done, and then saves the checkpoint if there is one. */
sm_status_t sm_session_run_steps(sm_session_t *session, const sm_steps_options_t *options);

typedef struct {
    size_t size;
    int resume;              /* from the file, if there is one. Otherwise there must be none. */
    int allow_other_program; /* to have written it */
} sm_checkpoint_options_t;

/* Gives the session a checkpoint in place of any that it had, and locks the path against other jobs
 * until the session is freed. Resuming sets the carried inputs and the step. If there is no file,
 * the carried inputs must have been written. */
sm_status_t sm_session_open_checkpoint(sm_session_t *session, const char *path,
                                       const sm_checkpoint_options_t *options);

/* Saves the carried inputs and the step in the session's checkpoint. */
sm_status_t sm_session_save(sm_session_t *session);

/* Runs the next step both as planned and unsharded, and fails if they differ, naming the first op
 * that does. `tolerance` is a relative error, or negative for each type's usual one. The inputs and
 * the step stay as they were, but the last run's outputs are gone. */
sm_status_t sm_session_verify(sm_session_t *session, double tolerance);

/* Times each op of all later steps, and forgets any earlier times. */
sm_status_t sm_session_start_profile(sm_session_t *session);

/* Gives every rank what `shardmill run --profile` prints. The text holds until the next such
 * call. */
sm_status_t sm_session_profile(sm_session_t *session, const char **text);

/* Has rank 0 write the timeline of the last step, as `shardmill run --trace` does. */
sm_status_t sm_session_write_trace(sm_session_t *session, const char *path);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
