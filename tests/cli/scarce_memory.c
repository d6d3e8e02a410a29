/* Linked into a copy of the command, whose rank 1 then runs out of memory after $SM_TEST_BLOCKS
 * blocks, or else prints how many it took. The linker sends the project's calls of calloc here. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic long blocks;

static bool is_rank_1(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return rank && strcmp(rank, "1") == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size)
{
    const char *limit = getenv("SM_TEST_BLOCKS");
    const long taken = ++blocks;
    if (limit && is_rank_1() && taken > strtol(limit, NULL, 10))
        return NULL;
    return __real_calloc(count, size);
}
// NOLINTEND(bugprone-reserved-identifier)

__attribute__((destructor)) static void print_blocks(void)
{
    if (is_rank_1() && !getenv("SM_TEST_BLOCKS"))
        fprintf(stderr, "blocks: %ld\n", blocks);
}
