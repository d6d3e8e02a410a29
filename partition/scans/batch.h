/* Finds a batch in a scan: a dimension of its carries along which each index goes through the body
 * independently, apart from sums over the batch that only end in stacks and totals. Such a scan can
 * be cut into microbatches. */
#ifndef SM_PARTITION_SCANS_BATCH_H
#define SM_PARTITION_SCANS_BATCH_H

#include "partition/scans/copier.h"
#include "partition/scans/scan.h"

typedef struct {
    sm_map dims;     /* by value id: its batch dimension, as an int */
    int64_t divisor; /* the greatest that the sizes of all those dimensions have in common */
    bool *sums;      /* by state: it takes sums over the batch */
} sm_scan_batch;

/* Whether dimension `dim` of the scan's state `carry` is a batch. */
bool sm_find_scan_batch(const sm_prepared_program *program, const sm_scan_loop *scan, int carry,
                        int dim, sm_scan_batch *out);

#endif
