/* Which nodes go into procedures, and which of them are inlined. All of it follows from the plan,
 * so every rank chooses alike. */
#ifndef SM_EXEC_BIND_PROCEDURE_CHOICE_H
#define SM_EXEC_BIND_PROCEDURE_CHOICE_H

#include "exec/run/instructions.h"

/* The most instructions of LLVM, as estimated here, that one procedure gets. */
enum { SM_MOST_PROCEDURE_SIZE = 8000 };

/* About how many instructions the node takes if it is inlined, or 0 if its kernel is called. */
int sm_inlined_size(const sm_executable *x, const sm_node *node);

/* The same for any node in a procedure, with what is in its regions. It is above the most if no
 * procedure can hold the node. */
int sm_procedure_size(const sm_executable *x, const sm_node *node);

/* Whether a WHILE has only small tensors, and so many trips that procedures pay. */
bool sm_loop_gets_procedures(const sm_executable *x, const sm_node *loop);

/* A rough time for one trip, without the loops in it that are not brief. */
double sm_trip_nanoseconds(const sm_executable *x, const sm_node *loop);

/* Whether the node is sure to end so soon that it need not look for requests to stop. */
bool sm_is_brief(const sm_executable *x, const sm_node *node);

/* A rough time, which is infinite if the node has a loop whose trips depend on data. */
double sm_node_nanoseconds(const sm_executable *x, const sm_node *node);

#endif
