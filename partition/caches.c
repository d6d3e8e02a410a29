/* Keeps the stretches of a device's memory in the order of their last use. What has been touched
 * since a stretch was is its distance, and that decides which cache still has it. */
#include "partition/caches.h"

#include <math.h>
#include <string.h>

#include "partition/memory.h"

enum { MOST_STRETCHES = 256 };

typedef struct {
    int64_t start, stop;
    double bytes; /* of it that were touched */
} stretch;

struct sm_caches {
    const sm_machine *machine;
    const sm_memory_plan *memory;
    stretch recent[MOST_STRETCHES + 1]; /* the latest first */
    int count;
};

sm_caches *sm_caches_create(sm_arena *arena, const sm_plan *plan, const sm_machine *machine)
{
    sm_caches *caches = SM_NEW(arena, sm_caches, 1);
    caches->machine = machine;
    caches->memory = plan->memory;
    return caches;
}

/* A cache serves all the data at a distance up to its size, and none from twice that. */
static double miss_share(double cache_bytes, double distance)
{
    return cache_bytes > 0 ? fmin(fmax(distance / cache_bytes - 1, 0), 1) : 1;
}

static double seconds_per_byte(const sm_machine *machine, double distance, bool writes)
{
    double beyond_near = miss_share(machine->near_cache_bytes, distance);
    double beyond_last = fmin(miss_share(machine->cache_bytes, distance), beyond_near);
    return (1 - beyond_near) / machine->near_cache_bytes_per_second +
           (beyond_near - beyond_last) / machine->cache_bytes_per_second +
           beyond_last * (writes ? machine->write_cost : 1) / machine->memory_bytes_per_second;
}

/* Empty if no cache could hold the value. */
static stretch stretch_of(const sm_caches *caches, const sm_touch *touch)
{
    const sm_buffer *buffer = caches->memory->buffer_of[touch->value->id];
    if (!buffer || buffer->offloaded || !sm_machine_has_caches(caches->machine))
        return (stretch){0};
    int64_t size = caches->memory->storage[touch->value->id].bytes;
    return (stretch){buffer->offset, buffer->offset + size, fmin(touch->bytes, (double)size)};
}

/* An op goes through all its tensors side by side, so none is nearer than their `footprint`. Where
 * it touches part of a tensor, that may be any part. */
static double touch_seconds(const sm_caches *caches, const sm_touch *touch, double footprint)
{
    stretch wanted = stretch_of(caches, touch);
    double size = (double)(wanted.stop - wanted.start), least = fmax(footprint, size);
    double missing = 1, distance = 0, seconds = 0;
    for (const stretch *s = caches->recent; missing > 0 && s < caches->recent + caches->count;
         s++) {
        int64_t common = sm_min(s->stop, wanted.stop) - sm_max(s->start, wanted.start);
        distance += s->bytes;
        if (common <= 0)
            continue;
        double share = fmin((double)common / size, missing);
        seconds += share * seconds_per_byte(caches->machine, fmax(distance, least), touch->writes);
        missing -= share;
    }
    seconds += missing * seconds_per_byte(caches->machine, INFINITY, touch->writes);
    return touch->bytes * seconds;
}

/* Older stretches lose what they share with the latest, or their share of it if it lies inside. */
static void remember(sm_caches *caches, stretch latest)
{
    if (latest.start == latest.stop)
        return;
    int kept = 0;
    for (int i = 0; i < caches->count; i++) {
        stretch s = caches->recent[i];
        int64_t common = sm_min(s.stop, latest.stop) - sm_max(s.start, latest.start);
        s.bytes *= 1 - (double)sm_max(common, 0) / (double)(s.stop - s.start);
        if (common > 0 && latest.start <= s.start)
            s.start = latest.stop;
        else if (common > 0 && latest.stop >= s.stop)
            s.stop = latest.start;
        if (s.start < s.stop)
            caches->recent[kept++] = s;
    }
    memmove(caches->recent + 1, caches->recent, (size_t)kept * sizeof latest);
    caches->recent[0] = latest;
    caches->count = (int)sm_min(kept + 1, MOST_STRETCHES);
}

/* Writing in place brings in nothing more. */
static double footprint_of(const sm_caches *caches, const sm_load *load)
{
    sm_buffer *const *buffer_of = caches->memory->buffer_of;
    const sm_touch *touches = load->touches.at;
    double footprint = 0;
    for (int i = 0; i < load->touches.count; i++) {
        bool again = false;
        for (int k = 0; touches[i].writes && k < i; k++)
            again |= buffer_of[touches[k].value->id] == buffer_of[touches[i].value->id];
        footprint += again ? 0 : touches[i].bytes;
    }
    return footprint;
}

sm_memory_time sm_caches_serve(sm_caches *caches, const sm_load *load)
{
    double footprint = footprint_of(caches, load);
    sm_memory_time time = {0};
    for (int i = 0; i < load->touches.count; i++) {
        const sm_touch *touch = &load->touches.at[i];
        *(touch->writes ? &time.writing : &time.reading) += touch_seconds(caches, touch, footprint);
    }
    for (int i = 0; i < load->touches.count; i++)
        remember(caches, stretch_of(caches, &load->touches.at[i]));
    return time;
}
