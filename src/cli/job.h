/* One `shardmill run` or `calibrate`, as a rank sees it, and the stages that it goes through. */
#ifndef SM_CLI_JOB_H
#define SM_CLI_JOB_H

#include "cli/destination.h"
#include "cli/planning.h"
#include "exec/executable.h"
#include "formats/tensor/match.h"
#include "report/stats.h"

/* What the user asked for. An absent file is NULL. */
typedef struct {
    sm_planning planning;
    sm_words inputs;
    const char *outputs, *stats, *trace, *expect, *isa;
    double tolerance; /* negative: each type's usual one */
    bool verify, profile;
    bool quick; /* for `calibrate`, whose file is `outputs` */
    int repeat;
    int threads; /* 0: one for each of the rank's cores */
} sm_request;

/* Whether one of the files is standard output, which then carries nothing else. */
bool sm_request_takes_stdout(const sm_request *request);

/* This rank's tiles of one input or output. */
typedef SM_LIST(sm_view) sm_tiles;

typedef struct {
    sm_arena *arena;
    const sm_request *request;
    sm_world *world;
    bool speaks; /* rank 0 prints, and creates files */

    sm_topology topology;
    sm_cpu cpu;
    sm_plugins plugins;
    sm_tensors given; /* in the files of inputs */
    sm_graph *program;
    sm_tensor_match inputs, expected;
    sm_plan *plan;
    sm_device_map map;
    sm_executable *executable;
    sm_tensor_receipt *receipts; /* from reading the inputs, until they are verified */

    sm_stats stats;
    struct sm_recorder *recorder; /* for --profile and --trace; else NULL */
    double worst_error;           /* against the expected outputs */
    sm_destination *outputs_file; /* rank 0's, until it takes its name */
} sm_job;

/* All ranks go through the same stages, and agree after each on whether to go on. So a stage may
 * fail on some ranks only, but not between its own collective calls. */
typedef sm_status sm_stage(sm_job *job, sm_error *err);

/* job.c */

/* Starts MPI if a launcher started this process, and goes through the stages, which end with NULL.
 * It prints the error itself. */
sm_status sm_job_perform(sm_arena *arena, const sm_request *request, sm_stage *const *stages,
                         sm_error *err);

/* Rows for a command's table of options. */
sm_option sm_threads_option(sm_request *request);
sm_option sm_isa_option(sm_request *request);

sm_stage sm_job_find_cpu, sm_job_read_program, sm_job_plan, sm_job_compare_plans, sm_job_bind;

/* The tiles of an output are those that this rank answers for: over all ranks, they cover it once.
 */
sm_tiles sm_job_tiles(sm_arena *arena, const sm_job *job, sm_side side, int port);

/* Views of the same boxes, in new memory. */
sm_tiles sm_tiles_like(sm_arena *arena, sm_tiles tiles);

/* Gives every rank all ranks' `size` bytes, in rank order. */
void *sm_job_gather(sm_arena *arena, const sm_job *job, const void *mine, size_t size);

/* job_inputs.c */
sm_stage sm_job_open_inputs, sm_job_open_tensors, sm_job_read_inputs, sm_job_verify_inputs;

/* job_steps.c */
sm_stage sm_job_run_steps, sm_job_write_stats;

/* job_profile.c */
sm_stage sm_job_prepare_profile, sm_job_write_trace, sm_job_print_profile;

/* Called as each run starts. They count from 0. */
void sm_job_begin_recording(const sm_job *job, int run);

/* job_verify.c */
sm_stage sm_job_verify;

/* job_results.c */
sm_stage sm_job_check_results, sm_job_print_results;

/* job_outputs.c */
sm_stage sm_job_write_outputs, sm_job_commit_outputs;

#endif
