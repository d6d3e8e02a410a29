/* What the parts that write a procedure for one device share. */
#ifndef SM_EXEC_BIND_PROCEDURE_WRITER_H
#define SM_EXEC_BIND_PROCEDURE_WRITER_H

#include "exec/bind/binder.h"
#include "exec/bind/procedure/registers.h"
#include "exec/run/procedure.h"

/* What is known of one element of a slot, or of where a cursor points. */
typedef struct {
    sm_lane lane;        /* that holds the element, if any does */
    const char *pointer; /* of a cursor that the procedure has moved */
    bool is_dirty;       /* memory, or the real cursor, does not have it yet */
} sm_cell;

typedef struct {
    sm_slot *slot;
    const sm_planned_buffer *buffer;
    bool is_inlined;   /* an inlined task reads or writes it */
    bool is_in_memory; /* its elements are loaded and stored at once, and have no cells */
    int written_in;    /* the latest loop that was found to write it */
    sm_cell cursor;
    sm_cell *cells; /* by byte offset */
} sm_tracked_slot;

typedef struct {
    sm_cell *cell, before;
} sm_cell_change;

typedef struct {
    const sm_binder *binder;
    const sm_map *slot_of_view; /* by the address of the view's `data` */
    int device;
    sm_arena *arena;
    sm_code *code;
    sm_registers registers;
    sm_map tracked_by_slot, table_entries;
    SM_LIST(sm_tracked_slot *) tracked;
    SM_LIST(sm_cell_change) changes;
    SM_LIST(const void *) table; /* the function's first argument */
    SM_LIST(sm_swap *) swaps;    /* of the states that stay in memory */
    bool calls_shared_task;      /* one that needs all of the rank's threads */
    sm_code_variable fuel;
    int loops, loop_position; /* how many have been entered, and where the latest is in the plan */
    double trips, cost; /* of the code that is being written, and all instructions times theirs */
} sm_procedure_writer;

/* memory.c */

/* The address that a run of the procedure finds in its table. */
sm_code_pointer sm_table_entry(sm_procedure_writer *w, const void *address);

/* NULL for no slot, as a constant has. */
sm_tracked_slot *sm_track_slot(sm_procedure_writer *w, sm_slot *slot);
sm_patch sm_patch_of_view(const sm_procedure_writer *w, const sm_view *kept);

/* Where the patch's first element is in memory. */
sm_code_pointer sm_patch_address(sm_procedure_writer *w, const sm_patch *patch);
void sm_point_cursor(sm_procedure_writer *w, sm_slot *cursor, sm_code_pointer at);

sm_lane *sm_read_patch(sm_procedure_writer *w, const sm_patch *patch);
void sm_write_patch(sm_procedure_writer *w, const sm_patch *patch, const sm_lane *tensor);

/* The same for a view whose first element is at `at`, straight from and to memory. */
sm_lane *sm_load_view(sm_procedure_writer *w, const sm_view *view, sm_code_pointer at);
void sm_store_view(sm_procedure_writer *w, const sm_view *view, sm_code_pointer at,
                   const sm_lane *tensor);

/* Brings the slot's memory up to date. The slot must be in use at this point of the plan. */
void sm_flush_slot(sm_procedure_writer *w, sm_slot *slot);

/* Says that something else writes the slot's memory. */
void sm_forget_slot(sm_procedure_writer *w, sm_slot *slot);

/* What the code in a loop or branch learns of slots and vectors ends with it. */
typedef struct {
    int changes, vectors;
} sm_writer_mark;

sm_writer_mark sm_writer_enter(const sm_procedure_writer *w);
void sm_writer_leave(sm_procedure_writer *w, sm_writer_mark mark);

/* tasks.c */

/* Whether sm_inline_task takes a task whose node is small enough. */
bool sm_can_inline(const sm_task *task);
void sm_inline_task(sm_procedure_writer *w, const sm_task *task);

/* indexed.c: DYNAMIC_SLICE, DYNAMIC_UPDATE, GATHER and SCATTER. */

/* Whether the device holds all that the indices may point to. */
bool sm_can_inline_indexed(const sm_call *call);

/* Whether the call's result must be a slot that stays in memory. */
bool sm_updates_in_memory(const sm_procedure_writer *w, const sm_call *call);
void sm_inline_indexed(sm_procedure_writer *w, const sm_call *call);

/* arithmetic.c: FUSION or an elementwise op, REDUCE or REDUCE_TILE, and DOT. */

typedef void sm_inline_kernel(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                              sm_lane **results);
sm_inline_kernel sm_inline_fusion, sm_inline_reduce, sm_inline_dot;

/* Applies a scalar function to tensors of one box. `outputs` may be `inputs`. */
void sm_apply_in_registers(sm_registers *r, const sm_region *function, const sm_box *box,
                           sm_lane *const *inputs, sm_lane **outputs);

/* control.c */

/* Writes the function that runs the instructions on w->device. */
void sm_write_procedure(sm_procedure_writer *w, const sm_bound_region *region);

#endif
