/* A fusion that takes each block of a product's result as it is finished: a bias, an activation, a
 * residual or a cast. */
#ifndef SM_EXEC_EPILOGUE_H
#define SM_EXEC_EPILOGUE_H

#include "exec/binder.h"

typedef struct sm_fused sm_fused;

/* Whether that gives the same as running one task and then the other. */
bool sm_can_fuse(const sm_task *product, const sm_task *fusion);

const sm_fused *sm_fuse_tasks(const sm_binder *b, const sm_task *product, const sm_task *fusion);

void sm_run_fused(const sm_fused *fused, void *scratch);

#endif
