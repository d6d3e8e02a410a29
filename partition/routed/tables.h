/* Splits large tables that a program builds for itself, such as the mesh under particles. */
#ifndef SM_PARTITION_ROUTED_TABLES_H
#define SM_PARTITION_ROUTED_TABLES_H

#include "partition/prepare/program.h"

/* No annotation reaches a table that split updates are scattered into and that is then looked up,
 * so each device would hold all of it. This annotates such a table, if it is large, as split over
 * the axis of its updates. Gives whether it has, in which case the program's instances, uses and
 * rules must be found again. */
bool sm_split_large_tables(const sm_prepared_program *program);

#endif
