/* What the parts of binding share. */
#ifndef SM_EXEC_BIND_BINDER_H
#define SM_EXEC_BIND_BINDER_H

#include "exec/run/instructions.h"
#include "partition/memory/memory.h"

/* A box of a value on one device. */
typedef struct {
    sm_view view;
    sm_slot *slot; /* NULL for a constant */
} sm_patch;

/* Exactly one, which may be empty, unless the value's storage is SM_PATCHES. */
typedef SM_LIST(sm_patch) sm_patches;

typedef struct {
    sm_arena *arena;     /* the executable's */
    sm_arena *temporary; /* goes when binding ends */
    sm_executable *executable;
    sm_patches *patches; /* by value id, then device */
} sm_binder;

/* patches.c */

sm_patches *sm_patches_of(const sm_binder *b, const sm_value *value, int device);

/* Works out where a value lies on each of this rank's devices. An exchange that is left in patches
 * adds them itself. */
void sm_locate(const sm_binder *b, const sm_value *value);

/* The addresses from a view's lowest byte to past its highest. It is not empty. */
sm_span sm_view_extent(const sm_view *view);

sm_patch sm_patch_crop(const sm_patch *patch, const sm_box *box);

/* Sets a view that the executable keeps, so that it follows the patch's buffer. */
void sm_keep_view(const sm_binder *b, sm_view *kept, const sm_patch *patch);

/* exchanges.c */

void sm_bind_exchange(const sm_binder *b, sm_instruction *instruction);

/* routed.c */

void sm_bind_routed(const sm_binder *b, sm_instruction *instruction);

/* pending.c */

/* Adds to the bound instructions one that waits for each exchange. Gives the bytes of staging
 * needed. */
int64_t sm_bind_pending_exchanges(const sm_binder *b, sm_bound_region *region);

/* prefetch.c */

bool sm_is_prefetched(const sm_executable *x, const sm_node *node);

/* Stands in for sm_bind_exchange. */
void sm_bind_prefetch(const sm_binder *b, sm_instruction *instruction);

/* Adds to a loop's body the instructions that start the next trip's exchanges. Their staging comes
 * after the `staging_bytes` that the body needs otherwise. Gives the end of all staging. */
int64_t sm_bind_early_starts(const sm_binder *b, sm_instruction *loop, int64_t staging_bytes);

/* sweeps.c */

/* Comes when all instructions are in their places. */
sm_status sm_bind_sweeps(const sm_binder *b, sm_bound_region *body, sm_error *err);

/* teams.c */

/* Comes first. */
void sm_form_teams(const sm_binder *b);

/* Whether each of the node's tasks is best left to the team of its device. */
bool sm_suits_teams(const sm_executable *x, const sm_node *node);
sm_team *sm_team_of(const sm_executable *x, int device);

/* Makes sure that the task finds that much scratch. */
void sm_need_scratch(sm_executable *x, const sm_task *task, int64_t bytes);

/* Comes after the sweeps. Finds the runs of instructions that teams do on their own. */
void sm_bind_teams(const sm_binder *b, const sm_bound_region *body);

/* bind.c */

sm_status sm_bind_region(const sm_binder *b, const sm_region *region, sm_bound_region *bound,
                         sm_error *err);

#endif
