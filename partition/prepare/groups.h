/* The groups of devices that take part in one of the program's own collectives. */
#ifndef SM_PARTITION_PREPARE_GROUPS_H
#define SM_PARTITION_PREPARE_GROUPS_H

#include "partition/prepare/program.h"

typedef struct {
    /* For all-reduce, all-gather, reduce-scatter and all-to-all. */
    int size;
    const sm_axis *position;  /* each device's position in its group */
    const sm_axis *instances; /* tells apart groups whose members bring different instances */
    sm_ints members;          /* for a ragged all-to-all: the groups' devices end to end */

    /* For permute and broadcast: the instance of the operand that each device gets, or -1 for
     * zeros. `instances` is then the operand's axis of instances. */
    const int64_t *source;
} sm_groups;

/* Finds a collective's groups. program->manual must be known for the node's operands. */
sm_status sm_groups_of(const sm_prepared_program *program, const sm_node *node, sm_groups *out,
                       sm_error *err);

/* The axis whose coordinate on each device is the result of PARTITION_ID or REPLICA_ID there. */
const sm_axis *sm_id_axis(const sm_prepared_program *program, sm_op op);

#endif
