#include "exec/run/routed/windows.h"

#include <string.h>

enum { PREFETCH_DISTANCE = 16, COMBINED_ELEMENTS = 256 };

sm_window_layout sm_window_layout_of(const sm_view *view, const int64_t *lengths)
{
    sm_window_layout layout = {view->type, sm_type_size(view->type), .run = 1, .runs = 1};
    for (int d = view->box.rank - 1; d >= 0; d--) {
        if (lengths[d] == 1)
            continue;
        if (!layout.rank && view->stride[d] == layout.run) {
            layout.run *= lengths[d];
            continue;
        }
        layout.length[layout.rank] = lengths[d];
        layout.stride[layout.rank++] = view->stride[d];
        layout.runs *= lengths[d];
    }
    return layout;
}

/* The elements from a window's start to one of its runs. */
static int64_t run_offset(const sm_window_layout *layout, int64_t run)
{
    int64_t offset = 0;
    for (int d = 0; d + 1 < layout->rank; d++) {
        offset += run % layout->length[d] * layout->stride[d];
        run /= layout->length[d];
    }
    return layout->rank ? offset + run * layout->stride[layout->rank - 1] : 0;
}

static void prefetch_window(const sm_window_list *list, int64_t i)
{
    if (i + PREFETCH_DISTANCE < list->count)
        __builtin_prefetch(list->data + list->offsets[i + PREFETCH_DISTANCE] * list->layout->size);
}

/* It is inlined so that runs of the usual sizes are copied without a call. */
static inline __attribute__((always_inline)) void
copy_runs(const sm_window_list *list, char *packed, bool unpacks, int64_t run_bytes)
{
    const sm_window_layout *layout = list->layout;
    for (int64_t i = 0; i < list->count; i++) {
        int64_t place = list->places ? list->places[i] : i;
        prefetch_window(list, i);
        for (int64_t r = 0; place >= 0 && r < layout->runs; r++) {
            char *run = list->data + (list->offsets[i] + run_offset(layout, r)) * layout->size;
            char *flat = packed + (place * layout->runs + r) * run_bytes;
            memcpy(unpacks ? run : flat, unpacks ? flat : run, (size_t)run_bytes);
        }
    }
}

static void copy_windows(const sm_window_list *list, char *packed, bool unpacks)
{
    int64_t run_bytes = list->layout->run * list->layout->size;
    if (run_bytes == 4)
        copy_runs(list, packed, unpacks, 4);
    else if (run_bytes == 8)
        copy_runs(list, packed, unpacks, 8);
    else if (run_bytes)
        copy_runs(list, packed, unpacks, run_bytes);
}

void sm_pack_windows(const sm_window_list *list, char *packed)
{
    copy_windows(list, packed, false);
}

void sm_unpack_windows(const sm_window_list *list, const char *packed)
{
    copy_windows(list, (char *)packed, true);
}

/* Adds windows of one element, if their type is a usual one, and gives whether it is. */
static bool add_elements(const sm_window_list *list, const void *packed)
{
    sm_type type = list->layout->type;
    if (type != SM_F32 && type != SM_F64 && type != SM_S32 && type != SM_U32)
        return false;
    void *data = list->data;
    for (int64_t i = 0; i < list->count; i++) {
        prefetch_window(list, i);
        if (type == SM_F32)
            ((float *)data)[list->offsets[i]] += ((const float *)packed)[i];
        else if (type == SM_F64)
            ((double *)data)[list->offsets[i]] += ((const double *)packed)[i];
        else
            ((uint32_t *)data)[list->offsets[i]] += ((const uint32_t *)packed)[i];
    }
    return true;
}

static void combine_run(const sm_window_layout *layout, char *target, const char *update,
                        sm_type update_type, const sm_combiner *c)
{
    _Alignas(64) char wide_target[COMBINED_ELEMENTS * sizeof(float)];
    _Alignas(64) char wide_update[COMBINED_ELEMENTS * sizeof(float)];
    for (int64_t done = 0; done < layout->run; done += COMBINED_ELEMENTS) {
        int64_t count = sm_min(layout->run - done, COMBINED_ELEMENTS);
        char *total = target + done * layout->size;
        const char *term = update + done * sm_type_size(update_type);
        if (update_type != c->lane) {
            c->widen(c, count, wide_update, term);
            term = wide_update;
        }
        if (layout->type == c->lane) {
            c->combine(c, count, total, total, term);
            continue;
        }
        c->widen(c, count, wide_target, total);
        c->combine(c, count, wide_target, wide_target, term);
        c->narrow(c, count, total, wide_target);
    }
}

void sm_combine_windows(const sm_window_list *list, const char *packed, sm_type packed_type,
                        sm_monoid monoid, const sm_combiner *combiner)
{
    const sm_window_layout *layout = list->layout;
    if (monoid == SM_SUM && layout->run * layout->runs == 1 && packed_type == layout->type &&
        add_elements(list, packed))
        return;
    int64_t run_bytes = layout->run * sm_type_size(packed_type);
    for (int64_t i = 0; i < list->count; i++) {
        prefetch_window(list, i);
        for (int64_t r = 0; r < layout->runs; r++, packed += run_bytes)
            combine_run(layout,
                        list->data + (list->offsets[i] + run_offset(layout, r)) * layout->size,
                        packed, packed_type, combiner);
    }
}
