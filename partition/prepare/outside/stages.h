/* Orders a region's nodes into alternating stages of device and host work, as few as there can
 * be. */
#ifndef SM_PARTITION_PREPARE_OUTSIDE_STAGES_H
#define SM_PARTITION_PREPARE_OUTSIDE_STAGES_H

#include "partition/prepare/outside/marks.h"

/* What outside compilation knows of a node. */
typedef struct {
    sm_node *node;
    int position;       /* in its region */
    const char *reason; /* why it runs on the host; NULL if it does not */
    sm_values inputs;
    /* The stage is even for host nodes and odd for device nodes. A node depends only on earlier
     * stages and its own. The host nodes of one stage and one manual axis form a cluster. */
    int stage;
    sm_host_phase phase;
    bool feeds_devices;
} sm_staged_node;

/* Assigns a stage and a phase to each node of the region. `nodes` is indexed by node id, and must
 * already hold their reasons and inputs. */
void sm_find_stages(const sm_prepared_program *program, const sm_region *region,
                    sm_staged_node *nodes);

const sm_axis *sm_node_instances(const sm_prepared_program *program, const sm_node *node);

#endif
