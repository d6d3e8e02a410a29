/* The mesh of a hand-over, and its inputs and outputs. JAX and Shardy want those in equal tiles
 * over whole axes of one mesh. */
#ifndef SM_PARTITION_HANDOVER_PORTS_H
#define SM_PARTITION_HANDOVER_PORTS_H

#include "partition/lower/propagate.h"

/* Chooses preferred->mesh, and moves the inputs and the annotated outputs onto it. It is the
 * program's own mesh if that suits their annotations, and otherwise has axes of prime sizes. */
void sm_place_ports_on_mesh(const sm_prepared_program *program, sm_preferred_placements *preferred);

/* The nearest placement that a port can have. One with several instances has none, and is returned
 * as it is. */
const sm_placement *sm_port_placement(sm_devices *devices, const sm_mesh *mesh,
                                      const sm_placement *placement);

/* A result of sm_port_placement, in the mesh's axes. */
const sm_sharding *sm_port_sharding(sm_arena *arena, sm_devices *devices, const sm_mesh *mesh,
                                    const sm_placement *placement);

/* Warns of each port of a partitioned graph that does not lie as its annotation says. */
void sm_warn_of_moved_ports(sm_devices *devices, const sm_mesh *mesh, sm_graph *graph);

#endif
