/* Lists the neighbours of a strategy. */
#include "partition/search/moves.h"

/* Only a mesh that the program brings has more axes than this. */
enum { MOST_NEW_AXES = 4 };

static void remove_class(sm_strategy_axis *axis, int position)
{
    for (int i = position; i + 1 < axis->count; i++)
        axis->entries[i] = axis->entries[i + 1];
    axis->entries[--axis->count] = (sm_strategy_entry){0};
}

static void insert_class(sm_strategy_axis *axis, int position, int class)
{
    for (int i = axis->count++; i > position; i--)
        axis->entries[i] = axis->entries[i - 1];
    axis->entries[position] = (sm_strategy_entry){.class = class};
}

static int position_of(const sm_strategy_axis *axis, int class)
{
    for (int i = 0; i < axis->count; i++)
        if (axis->entries[i].class == class)
            return i;
    return -1;
}

void sm_add_class_moves(sm_arena *arena, const sm_move_options *options,
                        const sm_sharding_strategy *from, int axis, sm_strategies *out)
{
    for (int c = 0; c < options->classes.count; c++) {
        int class = options->classes.at[c], position = position_of(&from->axes[axis], class);
        sm_sharding_strategy without = *from;
        if (position >= 0) {
            remove_class(&without.axes[axis], position);
            SM_PUSH(arena, *out, without);
        }
        int count = without.axes[axis].count;
        const int places[] = {count, 0, position > 1 ? position - 1 : count - 1};
        for (int p = 0; p < SM_COUNT(places) && count < SM_MAX_AXIS_CLASSES; p++) {
            if (places[p] == position || places[p] < 0)
                continue;
            SM_PUSH(arena, *out, without);
            insert_class(&out->at[out->count - 1].axes[axis], places[p], class);
        }
    }
}

void sm_add_exception_moves(sm_arena *arena, const sm_move_options *options,
                            const sm_sharding_strategy *from, int axis, sm_strategies *out)
{
    enum { MOST_EXCEPTIONS = 12 };
    for (int i = 0; i + 1 < from->axes[axis].count; i++)
        for (int c = -1; c < options->classes.count && c < MOST_EXCEPTIONS; c++) {
            sm_sharding_strategy next = *from;
            sm_strategy_entry *entry = &next.axes[axis].entries[i];
            entry->unless = c < 0 ? 0 : 1 + options->classes.at[c];
            if (entry->unless != 1 + entry->class)
                SM_PUSH(arena, *out, next);
        }
}

/* Drops axes of one device, and merges neighbours that split nothing. */
static sm_sharding_strategy tidied(const sm_sharding_strategy *from)
{
    sm_sharding_strategy tidy = {0};
    for (int a = 0; a < from->axis_count; a++) {
        const sm_strategy_axis *axis = &from->axes[a];
        sm_strategy_axis *last = tidy.axis_count ? &tidy.axes[tidy.axis_count - 1] : NULL;
        if (last && last->count == 0 && axis->count == 0)
            last->size *= axis->size;
        else if (axis->size > 1)
            tidy.axes[tidy.axis_count++] = *axis;
    }
    return tidy;
}

static void add_new_axis(sm_arena *arena, const sm_sharding_strategy *from, int after,
                         sm_strategy_axis axis, sm_strategies *out)
{
    sm_sharding_strategy next = *from;
    for (int a = next.axis_count++; a > after + 1; a--)
        next.axes[a] = next.axes[a - 1];
    next.axes[after + 1] = axis;
    SM_PUSH(arena, *out, tidied(&next));
}

/* Takes a factor `part` of an axis's devices, and gives it to each other axis and to new ones. */
static void add_handovers(sm_arena *arena, const sm_move_options *options,
                          const sm_sharding_strategy *from, int axis, int part, sm_strategies *out)
{
    sm_sharding_strategy rest = *from;
    rest.axes[axis].size /= part;
    for (int other = 0; other < from->axis_count; other++) {
        sm_sharding_strategy next = rest;
        next.axes[other].size *= part;
        if (other != axis)
            SM_PUSH(arena, *out, tidied(&next));
    }
    if (from->axis_count >= MOST_NEW_AXES || rest.axes[axis].size == 1)
        return;
    for (int t = -2; t < options->templates.count; t++) {
        sm_strategy_axis added = t >= 0    ? options->templates.at[t]
                                 : t == -1 ? from->axes[axis]
                                           : (sm_strategy_axis){0};
        added.size = part;
        add_new_axis(arena, &rest, axis, added, out);
    }
}

void sm_add_mesh_moves(sm_arena *arena, const sm_move_options *options,
                       const sm_sharding_strategy *from, sm_strategies *out)
{
    for (int a = 0; a < from->axis_count; a++) {
        int size = from->axes[a].size;
        for (int t = 0; t < options->templates.count; t++) {
            SM_PUSH(arena, *out, *from);
            out->at[out->count - 1].axes[a] = options->templates.at[t];
            out->at[out->count - 1].axes[a].size = size;
        }
        for (int part = 2; part <= size && !options->keeps_mesh; part++)
            if (size % part == 0)
                add_handovers(arena, options, from, a, part, out);
        for (int b = a + 1; b < from->axis_count && !options->keeps_mesh; b++) {
            SM_PUSH(arena, *out, *from);
            out->at[out->count - 1].axes[a] = from->axes[b];
            out->at[out->count - 1].axes[b] = from->axes[a];
        }
    }
}
