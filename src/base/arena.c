/* Region allocation. */
#include "base/arena.h"

#include <limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* Under AddressSanitizer each allocation is its own block, so that overruns are caught. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { FIRST_BLOCK = 1, LARGEST_BLOCK = 1 };
#else
enum { FIRST_BLOCK = 4096, LARGEST_BLOCK = 1 << 20 };
#endif

typedef struct block {
    struct block *next;
    alignas(max_align_t) char bytes[];
} block;

typedef struct cleanup {
    struct cleanup *next;
    void (*release)(void *resource);
    void *resource;
} cleanup;

struct sm_arena {
    block *blocks;
    char *free;
    size_t left, next_block_size;
    cleanup *cleanups;
    jmp_buf *escape;
    sm_arena *parent, *first_child, *next_sibling;
};

static _Noreturn void exhausted(const sm_arena *arena)
{
    for (; arena; arena = arena->parent)
        if (arena->escape)
            longjmp(*arena->escape, 1);
    abort(); /* an entry point forgot sm_arena_protect */
}

sm_arena *sm_arena_create(void)
{
    sm_arena *arena = calloc(1, sizeof *arena);
    if (arena)
        arena->next_block_size = FIRST_BLOCK;
    return arena;
}

sm_arena *sm_arena_child(sm_arena *parent)
{
    sm_arena *child = sm_arena_create();
    if (!child)
        exhausted(parent);
    child->parent = parent;
    child->next_sibling = parent->first_child;
    parent->first_child = child;
    return child;
}

static void release_arena(sm_arena *arena)
{
    for (sm_arena *child = arena->first_child, *next; child; child = next) {
        next = child->next_sibling;
        release_arena(child);
    }
    for (cleanup *c = arena->cleanups, *next; c; c = next) {
        next = c->next;
        c->release(c->resource);
        free(c);
    }
    for (block *b = arena->blocks, *next; b; b = next) {
        next = b->next;
        free(b);
    }
    free(arena);
}

void sm_arena_destroy(sm_arena *arena)
{
    if (!arena)
        return;
    if (arena->parent) {
        sm_arena **link = &arena->parent->first_child;
        while (*link != arena)
            link = &(*link)->next_sibling;
        *link = arena->next_sibling;
    }
    release_arena(arena);
}

sm_status sm_arena_protect(sm_arena *arena, sm_status (*body)(void *context, sm_error *err),
                           void *context, sm_error *err)
{
    jmp_buf escape;
    jmp_buf *outer = arena->escape;
    arena->escape = &escape;
    if (setjmp(escape)) {
        arena->escape = outer;
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    }
    sm_status status = body(context, err);
    arena->escape = outer;
    return status;
}

void sm_arena_defer(sm_arena *arena, void (*release)(void *resource), void *resource)
{
    cleanup *c = malloc(sizeof *c);
    if (!c) {
        release(resource);
        exhausted(arena);
    }
    *c = (cleanup){arena->cleanups, release, resource};
    arena->cleanups = c;
}

static char *add_block(sm_arena *arena, size_t bytes)
{
    block *b = calloc(1, sizeof *b + bytes);
    if (!b)
        exhausted(arena);
    b->next = arena->blocks;
    arena->blocks = b;
    return b->bytes;
}

void *sm_alloc(sm_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        exhausted(arena);
    if (bytes >= arena->next_block_size / 4)
        return add_block(arena, bytes);
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    if (!arena->free || bytes > arena->left) {
        arena->free = add_block(arena, arena->next_block_size);
        arena->left = arena->next_block_size;
        if (arena->next_block_size < LARGEST_BLOCK)
            arena->next_block_size *= 2;
    }
    char *memory = arena->free;
    arena->free += bytes;
    arena->left -= bytes;
    return memory;
}

void *sm_copy(sm_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = sm_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *sm_copy_text(sm_arena *arena, const char *text, size_t length)
{
    char *copy = sm_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *sm_format(sm_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        exhausted(arena);
    char *text = sm_alloc(arena, (size_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *sm_list_reserve(sm_arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        exhausted(arena);
    *capacity = count < 2 ? 4 : 2 * count;
    void *grown = sm_alloc(arena, (size_t)*capacity, size);
    return count ? memcpy(grown, items, (size_t)count * size) : grown;
}
