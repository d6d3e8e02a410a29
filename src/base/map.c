/* A chained hash map. */
#include "base/map.h"

#include <string.h>

typedef struct sm_map_entry {
    struct sm_map_entry *next;
    void *value;
    uint64_t hash;
    size_t size;
    char key[];
} entry;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U; /* 2^64 over the golden ratio */
    return hash ^ hash >> 29;
}

uint64_t sm_hash(uint64_t seed, const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t hash = mix(seed + 1, size);
    for (; size >= 8; size -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, 8);
        hash = mix(hash, word);
    }
    uint64_t tail = 0;
    if (size)
        memcpy(&tail, at, size);
    return mix(mix(hash, tail), 0);
}

static entry *find(const sm_map *map, uint64_t hash, const void *key, size_t size)
{
    if (!map->capacity)
        return NULL;
    for (entry *e = map->buckets[hash & (map->capacity - 1)]; e; e = e->next)
        if (e->hash == hash && e->size == size && (!size || !memcmp(e->key, key, size)))
            return e;
    return NULL;
}

static void link_entry(sm_map *map, entry *e)
{
    entry **bucket = &map->buckets[e->hash & (map->capacity - 1)];
    e->next = *bucket;
    *bucket = e;
}

static void grow(sm_map *map)
{
    sm_map old = *map;
    map->capacity = old.capacity ? 4 * old.capacity : 16;
    map->buckets = SM_NEW(map->arena, entry *, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        for (entry *e = old.buckets[i], *next; e; e = next) {
            next = e->next;
            link_entry(map, e);
        }
}

void *sm_map_get(const sm_map *map, const void *key, size_t size)
{
    const entry *e = find(map, sm_hash(0, key, size), key, size);
    return e ? e->value : NULL;
}

void **sm_map_slot(sm_map *map, const void *key, size_t size)
{
    uint64_t hash = sm_hash(0, key, size);
    entry *e = find(map, hash, key, size);
    if (e)
        return &e->value;
    if (map->count == map->capacity)
        grow(map);
    e = sm_alloc(map->arena, 1, sizeof *e + size);
    e->hash = hash;
    e->size = size;
    if (size)
        memcpy(e->key, key, size);
    link_entry(map, e);
    map->count++;
    return &e->value;
}
