/* Keeps the elements of small slots in registers, and loads and stores them only where memory is
 * needed: for a kernel that is called, and for what outlives the procedure. */
#include <stdlib.h>

#include "exec/bind/procedure/writer.h"
#include "exec/codegen/access.h"

enum { MOST_TRACKED_BYTES = 2048 };

sm_code_pointer sm_table_entry(sm_procedure_writer *w, const void *address)
{
    void **known = sm_map_slot(&w->table_entries, (const void *)&address, sizeof address);
    if (!*known) {
        *known = SM_COPY(w->arena, &w->table.count, 1);
        SM_PUSH(w->arena, w->table, address);
    }
    return sm_code_load_pointer(w->code, sm_code_pointer_argument(w->code, 0),
                                *(const int *)*known * (int64_t)sizeof(void *));
}

sm_tracked_slot *sm_track_slot(sm_procedure_writer *w, sm_slot *slot)
{
    if (!slot)
        return NULL;
    void **known = sm_map_slot(&w->tracked_by_slot, (const void *)&slot, sizeof(sm_slot *));
    if (!*known) {
        const sm_executable *x = w->binder->executable;
        const sm_planned_buffer *buffer =
            x->plan->memory->buffers.at[(slot - x->slots.slots) % x->slots.buffer_count];
        const sm_tracked_slot tracked = {.slot = slot,
                                         .buffer = buffer,
                                         .is_in_memory = buffer->cursor_bytes ||
                                                         buffer->bytes > MOST_TRACKED_BYTES};
        *known = SM_COPY(w->arena, &tracked, 1);
        SM_PUSH(w->arena, w->tracked, *known);
    }
    return *known;
}

sm_patch sm_patch_of_view(const sm_procedure_writer *w, const sm_view *kept)
{
    char *const *data = &kept->data;
    return (sm_patch){*kept, sm_map_get(w->slot_of_view, (const void *)&data, sizeof data)};
}

static void change(sm_procedure_writer *w, sm_cell *cell, sm_cell value)
{
    SM_PUSH(w->arena, w->changes, (sm_cell_change){cell, *cell});
    *cell = value;
}

sm_writer_mark sm_writer_enter(const sm_procedure_writer *w)
{
    return (sm_writer_mark){w->changes.count, w->registers.vectors.count};
}

void sm_writer_leave(sm_procedure_writer *w, sm_writer_mark mark)
{
    while (w->changes.count > mark.changes) {
        const sm_cell_change *undone = &w->changes.at[--w->changes.count];
        *undone->cell = undone->before;
    }
    sm_registers_forget(&w->registers, mark.vectors);
}

/* Addresses */

static sm_code_pointer slot_address(sm_procedure_writer *w, sm_slot *slot)
{
    const char *moved = sm_track_slot(w, slot)->cursor.pointer;
    return moved ? (sm_code_pointer){moved}
                 : sm_code_load_pointer(w->code, sm_table_entry(w, slot), offsetof(sm_slot, data));
}

static sm_code_pointer shifted(sm_procedure_writer *w, sm_code_pointer base, int64_t bytes)
{
    return sm_code_offset(w->code, base, (sm_code_value){0}, 0, bytes);
}

sm_code_pointer sm_patch_address(sm_procedure_writer *w, const sm_patch *patch)
{
    if (!patch->slot)
        return sm_table_entry(w, patch->view.data);
    return shifted(w, slot_address(w, patch->slot), patch->view.data - patch->slot->data);
}

void sm_point_cursor(sm_procedure_writer *w, sm_slot *cursor, sm_code_pointer at)
{
    change(w, &sm_track_slot(w, cursor)->cursor, (sm_cell){.pointer = at.text, .is_dirty = true});
}

/* Loads and stores */

/* An element of a tensor, and its offset in bytes. */
typedef struct {
    int64_t offset;
    int element;
} place;

static int by_offset(const void *x, const void *y)
{
    const place *a = x, *b = y;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : a->element - b->element;
}

/* The places of a view's elements, from the lowest up. The first element is at `start`. */
static place *places_of(sm_procedure_writer *w, const sm_view *view, int64_t start)
{
    place *places = SM_NEW(w->arena, place, sm_box_elements(&view->box));
    int64_t index[SM_MAX_RANK];
    int count = 0;
    for (bool more = sm_box_first(&view->box, index); more;
         more = sm_box_next(&view->box, index), count++)
        places[count] = (place){start + sm_view_offset(view, index), count};
    qsort(places, (size_t)count, sizeof *places, by_offset);
    return places;
}

/* How many of the first places lie in one run of adjacent elements that fits a register. */
static int run_of(const sm_procedure_writer *w, const place *places, int count, sm_type type)
{
    const int64_t size = sm_type_size(type), width = sm_lanes_for(sm_code_isa(w->code), type);
    int length = 1;
    while (length < count && places[length].offset - places[length - 1].offset <= size &&
           places[length].offset - places->offset < width * size)
        length++;
    return length;
}

static void load_places(sm_procedure_writer *w, sm_code_pointer base, sm_type type,
                        const place *places, int count, sm_lane *tensor)
{
    const int size = sm_type_size(type);
    for (int length; count > 0; places += length, count -= length) {
        length = run_of(w, places, count, type);
        const int lanes = (int)(places[length - 1].offset - places->offset) / size + 1;
        const int vector = sm_registers_add(
            &w->registers, sm_code_load_at(w->code, shifted(w, base, places->offset), type, lanes));
        for (int i = 0; i < length; i++)
            tensor[places[i].element] =
                (sm_lane){vector, (int)(places[i].offset - places->offset) / size};
    }
}

/* No two of the places are the same. */
static void store_places(sm_procedure_writer *w, sm_code_pointer base, sm_type type,
                         const place *places, int count, const sm_lane *tensor)
{
    for (int length; count > 0; places += length, count -= length) {
        length = run_of(w, places, count, type);
        int *elements = SM_NEW(w->arena, int, length);
        for (int i = 0; i < length; i++)
            elements[i] = places[i].element;
        const sm_code_value x =
            sm_registers_gather(&w->registers, tensor, (sm_lane_group){elements, length});
        sm_code_store_at(w->code, shifted(w, base, places->offset),
                         sm_code_splat(w->code, x, length));
    }
}

sm_lane *sm_load_view(sm_procedure_writer *w, const sm_view *view, sm_code_pointer at)
{
    const int count = (int)sm_box_elements(&view->box);
    sm_lane *tensor = SM_NEW(w->arena, sm_lane, count);
    load_places(w, at, view->type, places_of(w, view, 0), count, tensor);
    return tensor;
}

void sm_store_view(sm_procedure_writer *w, const sm_view *view, sm_code_pointer at,
                   const sm_lane *tensor)
{
    store_places(w, at, view->type, places_of(w, view, 0), (int)sm_box_elements(&view->box),
                 tensor);
}

/* Cells */

/* NULL outside the slot, where a fusion may read a margin that it then masks. */
static sm_cell *cell_at(sm_procedure_writer *w, sm_tracked_slot *tracked, int64_t offset)
{
    if (!tracked->cells)
        tracked->cells = SM_NEW(w->arena, sm_cell, tracked->buffer->bytes);
    return offset >= 0 && offset < tracked->buffer->bytes ? &tracked->cells[offset] : NULL;
}

static sm_type type_in(const sm_procedure_writer *w, const sm_cell *cell)
{
    return w->registers.vectors.at[cell->lane.vector].type;
}

static void flush_cursor(sm_procedure_writer *w, sm_tracked_slot *tracked)
{
    sm_code_global(w->code, "declare void @sm_slot_move(ptr, ptr) nounwind");
    sm_code_import(w->code, "sm_slot_move", (uintptr_t)sm_slot_move);
    const sm_code_pointer arguments[] = {sm_table_entry(w, tracked->slot),
                                         {tracked->cursor.pointer}};
    sm_code_call(w->code, (sm_code_pointer){"@sm_slot_move"}, arguments, 2, NULL, 0);
    change(w, &tracked->cursor, (sm_cell){.pointer = tracked->cursor.pointer});
}

/* Stores the dirty cells from `first` on that have its type. */
static void flush_cells(sm_procedure_writer *w, sm_tracked_slot *tracked, int first)
{
    const int bytes = (int)tracked->buffer->bytes;
    const sm_type type = type_in(w, &tracked->cells[first]);
    place *places = SM_NEW(w->arena, place, bytes / sm_type_size(type));
    sm_lane *tensor = SM_NEW(w->arena, sm_lane, bytes / sm_type_size(type));
    int count = 0;
    for (int offset = first; offset < bytes; offset += sm_type_size(type)) {
        sm_cell *cell = &tracked->cells[offset];
        if (!cell->is_dirty || type_in(w, cell) != type)
            continue;
        places[count] = (place){offset, count};
        tensor[count++] = cell->lane;
        change(w, cell, (sm_cell){.lane = cell->lane});
    }
    store_places(w, slot_address(w, tracked->slot), type, places, count, tensor);
}

void sm_flush_slot(sm_procedure_writer *w, sm_slot *slot)
{
    sm_tracked_slot *tracked = sm_track_slot(w, slot);
    if (tracked && tracked->cursor.is_dirty)
        flush_cursor(w, tracked);
    for (int offset = 0; tracked && tracked->cells && offset < tracked->buffer->bytes; offset++)
        if (tracked->cells[offset].is_dirty)
            flush_cells(w, tracked, offset);
}

void sm_forget_slot(sm_procedure_writer *w, sm_slot *slot)
{
    sm_tracked_slot *tracked = sm_track_slot(w, slot);
    if (tracked && tracked->cursor.pointer)
        change(w, &tracked->cursor, (sm_cell){0});
    for (int offset = 0; tracked && tracked->cells && offset < tracked->buffer->bytes; offset++)
        if (tracked->cells[offset].lane.vector)
            change(w, &tracked->cells[offset], (sm_cell){0});
}

/* A buffer may go on to hold a value of another type. Only a value with elements of the same size
 * takes over the cells; in any other case the two meet in memory. */
static void settle_types(sm_procedure_writer *w, sm_tracked_slot *tracked, sm_type type,
                         bool writes)
{
    for (int offset = 0; tracked->cells && offset < tracked->buffer->bytes; offset++) {
        const sm_cell *cell = &tracked->cells[offset];
        if (!cell->lane.vector || type_in(w, cell) == type ||
            (writes && sm_type_size(type_in(w, cell)) == sm_type_size(type)))
            continue;
        sm_flush_slot(w, tracked->slot);
        sm_forget_slot(w, tracked->slot);
    }
}

static sm_lane *read_cells(sm_procedure_writer *w, sm_tracked_slot *tracked, const sm_view *view)
{
    const int count = (int)sm_box_elements(&view->box);
    sm_lane *tensor = SM_NEW(w->arena, sm_lane, count);
    place *places = places_of(w, view, view->data - tracked->slot->data);
    settle_types(w, tracked, view->type, false);
    int missing = 0;
    for (int i = 0; i < count; i++) {
        const sm_cell *cell = cell_at(w, tracked, places[i].offset);
        if (cell && cell->lane.vector)
            tensor[places[i].element] = cell->lane;
        else
            places[missing++] = places[i];
    }
    if (missing)
        load_places(w, slot_address(w, tracked->slot), view->type, places, missing, tensor);
    for (int i = 0; i < missing; i++) {
        sm_cell *cell = cell_at(w, tracked, places[i].offset);
        if (cell)
            change(w, cell, (sm_cell){.lane = tensor[places[i].element]});
    }
    return tensor;
}

sm_lane *sm_read_patch(sm_procedure_writer *w, const sm_patch *patch)
{
    const sm_view *view = &patch->view;
    const int count = (int)sm_box_elements(&view->box);
    sm_tracked_slot *tracked = sm_track_slot(w, patch->slot);
    if (tracked && count)
        return tracked->is_in_memory ? sm_load_view(w, view, sm_patch_address(w, patch))
                                     : read_cells(w, tracked, view);
    sm_lane *tensor = SM_NEW(w->arena, sm_lane, count);
    const place *places = places_of(w, view, 0);
    for (int i = 0; i < count; i++)
        tensor[places[i].element] =
            sm_registers_constant(&w->registers, view->type, view->data + places[i].offset);
    return tensor;
}

void sm_write_patch(sm_procedure_writer *w, const sm_patch *patch, const sm_lane *tensor)
{
    const sm_view *view = &patch->view;
    const int count = (int)sm_box_elements(&view->box);
    sm_tracked_slot *tracked = sm_track_slot(w, patch->slot);
    if (!count)
        return;
    if (tracked->is_in_memory) {
        sm_store_view(w, view, sm_patch_address(w, patch), tensor);
        return;
    }
    settle_types(w, tracked, view->type, true);
    const place *places = places_of(w, view, view->data - patch->slot->data);
    for (int i = 0; i < count; i++)
        change(w, cell_at(w, tracked, places[i].offset),
               (sm_cell){.lane = tensor[places[i].element], .is_dirty = true});
}
