/* Counted memory for tiles. Large memory that is released goes to a bounded cache, because a run
 * usually needs outputs of the sizes that the last run's had, and new pages cost more than most
 * kernels that fill them. All calls are safe between threads. */
#ifndef SM_EXEC_RUNTIME_BUFFER_MEMORY_H
#define SM_EXEC_RUNTIME_BUFFER_MEMORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Kernels may read, and then ignore, this many bytes on either side of any device memory. */
enum { SM_MARGIN_BYTES = 64 };

/* The cache holds no more than this, or than the large memory in use if that is more. */
enum { SM_CACHED_BUFFER_BYTES = 256 << 20 };

typedef struct sm_buffer_memory {
    atomic_int references;
    char *data;                             /* 64-byte aligned, with a margin on either side */
    int64_t bytes;                          /* a multiple of 64 */
    struct sm_buffer_memory *newer, *older; /* while it is in the cache */
} sm_buffer_memory;

typedef enum { SM_ZEROED, SM_UNINITIALIZED } sm_memory_content;

/* Gives memory of at least `bytes`, with one reference. */
sm_status sm_buffer_memory_create(int64_t bytes, sm_memory_content content, sm_buffer_memory **out,
                                  sm_error *err);

sm_buffer_memory *sm_buffer_memory_retain(sm_buffer_memory *memory);
void sm_buffer_memory_release(sm_buffer_memory *memory); /* it may be NULL */

/* The bytes that the cache holds now. */
int64_t sm_buffer_cache_bytes(void);

/* Gives all cached memory back to the system. */
void sm_buffer_cache_clear(void);

#endif
