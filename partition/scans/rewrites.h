/* The two ways to rewrite a scan. Each emits what takes the loop's place and gives its results, or
 * emits nothing and returns NULL. */
#ifndef SM_PARTITION_SCANS_REWRITES_H
#define SM_PARTITION_SCANS_REWRITES_H

#include "ir/emit.h"
#include "partition/scans/scan.h"

/* For a scan over split tensors. A pipeline gets its microbatches by cutting the carries' batch. */
sm_value **sm_spread_scan(const sm_prepared_program *program,
                          const sm_preferred_placements *preferred, const sm_emitter *e,
                          const sm_scan_loop *scan);

/* For a scan with independent trips whose body holds scans over split tensors. Its trips become the
 * microbatches of their pipelines. */
sm_value **sm_pipeline_trips(const sm_prepared_program *program,
                             const sm_preferred_placements *preferred, const sm_emitter *e,
                             const sm_scan_loop *scan);

#endif
