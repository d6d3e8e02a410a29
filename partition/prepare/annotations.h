/* A program's annotations, as specs and reports need them. */
#ifndef SM_PARTITION_PREPARE_ANNOTATIONS_H
#define SM_PARTITION_PREPARE_ANNOTATIONS_H

#include <jansson.h>

#include "ir/graph.h"

/* Whether the program has a sharding, a manual region or a collective, or reads a device's id. */
bool sm_is_annotated(const sm_graph *graph);

/* The mesh of the program's spec, else the first that an annotation names, else NULL. */
const sm_mesh *sm_find_mesh(const sm_graph *graph);

/* Drops the annotations that only say where a value lies. Those of manual regions and of unreduced
 * values stay, since they say what the program computes. So does the device count. */
void sm_drop_annotations(sm_graph *graph);

/* Whether a list of whole mesh axes for each dimension says all that the annotation does. */
bool sm_is_partition_spec(const sm_sharding *sharding);

/* Such a list, as a spec has it. */
json_t *sm_axis_list_json(const sm_named_sharding *named, int rank);

#endif
