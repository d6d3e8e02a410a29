/* The header of a memory stands before its data, in the same allocation. Huge memory is mapped, so
 * that its pages cost nothing until they are touched. */
#include "exec/runtime/buffer_memory.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/arith.h"

enum {
    LARGE_BYTES = 64 << 10, /* malloc reuses smaller memory by itself */
    HUGE_PAGE_BYTES = 2 << 20,
    MAX_CACHED = 4096, /* bounds the search for a size */
    BYTES_BEFORE = sizeof(sm_buffer_memory) + SM_MARGIN_BYTES
};

static struct {
    pthread_mutex_t lock;
    sm_buffer_memory *newest, *oldest;
    int count;
    int64_t bytes, bytes_in_use;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The system's memory */

static size_t alignment_of(int64_t bytes)
{
    return bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 64;
}

static size_t allocation_size(int64_t bytes)
{
    return BYTES_BEFORE + alignment_of(bytes) + (size_t)bytes + SM_MARGIN_BYTES;
}

static void *map_pages(size_t size)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static sm_buffer_memory *allocate(int64_t bytes, sm_memory_content content)
{
    const size_t size = allocation_size(bytes);
    sm_buffer_memory *memory = bytes >= HUGE_PAGE_BYTES ? map_pages(size)
                               : content == SM_ZEROED   ? calloc(1, size)
                                                        : malloc(size);
    if (!memory)
        return NULL;
    memory->bytes = bytes;
    memory->data = (char *)memory + BYTES_BEFORE;
    memory->data += -(uintptr_t)memory->data % alignment_of(bytes);
    if (bytes >= HUGE_PAGE_BYTES)
        madvise(memory->data, (size_t)bytes, MADV_HUGEPAGE);
    return memory;
}

static void deallocate(sm_buffer_memory *memory)
{
    if (memory->bytes >= HUGE_PAGE_BYTES)
        munmap(memory, allocation_size(memory->bytes));
    else
        free(memory);
}

/* The cache. Callers hold its lock. */

static sm_buffer_memory *take_out(sm_buffer_memory *memory)
{
    *(memory->newer ? &memory->newer->older : &cache.newest) = memory->older;
    *(memory->older ? &memory->older->newer : &cache.oldest) = memory->newer;
    cache.bytes -= memory->bytes;
    cache.count--;
    return memory;
}

static void put_in(sm_buffer_memory *memory)
{
    memory->newer = NULL;
    memory->older = cache.newest;
    *(cache.newest ? &cache.newest->newer : &cache.oldest) = memory;
    cache.newest = memory;
    cache.bytes += memory->bytes;
    cache.count++;
}

static void shrink_cache(int64_t bytes)
{
    for (sm_buffer_memory *next = cache.oldest;
         next && (cache.bytes > bytes || cache.count > MAX_CACHED);) {
        sm_buffer_memory *evicted = take_out(next);
        next = evicted->newer;
        deallocate(evicted);
    }
}

/* New memory displaces as much cached memory, so that the cache adds at most its least size to the
 * peak of the process. */
static sm_buffer_memory *obtain_large(int64_t bytes, sm_memory_content content)
{
    for (sm_buffer_memory *m = cache.newest; m && content == SM_UNINITIALIZED; m = m->older)
        if (m->bytes == bytes)
            return take_out(m);
    shrink_cache(sm_max(cache.bytes - bytes, SM_CACHED_BUFFER_BYTES));
    sm_buffer_memory *memory = allocate(bytes, content);
    if (memory)
        return memory;
    shrink_cache(0);
    return allocate(bytes, content);
}

/* Counting */

sm_status sm_buffer_memory_create(int64_t bytes, sm_memory_content content, sm_buffer_memory **out,
                                  sm_error *err)
{
    bytes = sm_round_up(bytes, 64);
    if (bytes < LARGE_BYTES) {
        *out = allocate(bytes, content);
    } else {
        pthread_mutex_lock(&cache.lock);
        *out = obtain_large(bytes, content);
        cache.bytes_in_use += *out ? bytes : 0;
        pthread_mutex_unlock(&cache.lock);
    }
    if (!*out)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE,
                       "this rank needs %" PRId64
                       " bytes of memory for inputs and outputs, which the system "
                       "will not give; use more hosts",
                       bytes);
    atomic_init(&(*out)->references, 1);
    return SM_OK;
}

sm_buffer_memory *sm_buffer_memory_retain(sm_buffer_memory *memory)
{
    atomic_fetch_add(&memory->references, 1);
    return memory;
}

void sm_buffer_memory_release(sm_buffer_memory *memory)
{
    if (!memory || atomic_fetch_sub(&memory->references, 1) != 1)
        return;
    if (memory->bytes < LARGE_BYTES) {
        deallocate(memory);
        return;
    }
    pthread_mutex_lock(&cache.lock);
    cache.bytes_in_use -= memory->bytes;
    const int64_t limit = sm_max(cache.bytes_in_use, SM_CACHED_BUFFER_BYTES);
    if (memory->bytes <= limit)
        put_in(memory);
    else
        deallocate(memory);
    shrink_cache(limit);
    pthread_mutex_unlock(&cache.lock);
}

int64_t sm_buffer_cache_bytes(void)
{
    pthread_mutex_lock(&cache.lock);
    const int64_t bytes = cache.bytes;
    pthread_mutex_unlock(&cache.lock);
    return bytes;
}

void sm_buffer_cache_clear(void)
{
    pthread_mutex_lock(&cache.lock);
    shrink_cache(0);
    pthread_mutex_unlock(&cache.lock);
}
